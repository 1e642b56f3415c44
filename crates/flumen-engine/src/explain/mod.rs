//! A flow's steps, and the stages that run them.

mod describe;
mod outline;

use std::collections::HashMap;
use std::fmt;

use flumen_graph::{Flow, Pipe, Result};
use serde::{Deserialize, Serialize};

use self::describe::list;
pub(crate) use self::outline::{Outline, Role};
use crate::Backend;
use crate::exec::Plan;

/// How a flow would run.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    /// The flow's name.
    pub name: String,
    /// Its logical graph, inputs first.
    pub steps: Vec<LogicalStep>,
    /// How many times its rows pass through memory, with a stop on disk between each and the next.
    pub phases: usize,
    /// Its physical stages, upstream first.
    pub stages: Vec<Stage>,
    #[serde(skip)]
    jobs: Vec<Plan>,
}

/// A step of the logical graph.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogicalStep {
    /// Its number, from 1.
    pub id: usize,
    /// What it does.
    pub step: String,
    /// The steps that it reads.
    pub inputs: Vec<usize>,
}

/// A chain of narrow operators, which runs as one task per partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stage {
    /// Its number, from 1.
    pub id: usize,
    /// Its partitions.
    pub tasks: usize,
    /// What each task does, in order.
    pub operators: Vec<String>,
    /// The stages whose rows it reads.
    pub depends_on: Vec<usize>,
    /// Whether it ends by sending rows between partitions. If not, they go to a sink or wait on disk.
    pub is_wide: bool,
}

impl LogicalStep {
    /// The steps of a flow, inputs first.
    pub fn all_of(flow: &Flow) -> Vec<Self> {
        let pipes = flow.pipes();
        #[expect(clippy::mutable_key_type, reason = "a pipe is hashed by its address")]
        let ids: HashMap<&Pipe, usize> = pipes.iter().copied().zip(1..).collect();
        let step = |pipe: &&Pipe| Self {
            id: ids[pipe],
            step: pipe.step().to_string(),
            inputs: pipe.inputs().iter().map(|input| ids[input]).collect(),
        };
        pipes.iter().map(step).collect()
    }
}

impl Stage {
    fn all_of(jobs: &[Plan]) -> Result<Vec<Self>> {
        let mut outline = Outline::default();
        jobs.iter().try_for_each(|job| outline.add(job).map(drop))?;
        Ok(outline
            .stages(0..outline.operators.len())
            .into_iter()
            .map(|(stage, _)| stage)
            .collect())
    }
}

impl Explanation {
    pub(crate) fn new(flow: &Flow, waves: &[Vec<Plan>]) -> Result<Self> {
        let (name, steps, jobs) = (
            flow.name().into(),
            LogicalStep::all_of(flow),
            waves.concat(),
        );
        Ok(Self {
            name,
            steps,
            phases: waves.len(),
            stages: Stage::all_of(&jobs)?,
            jobs,
        })
    }

    /// With the stages and phases that this backend would run. On a cluster, each stage is a phase.
    pub fn on(self, backend: &dyn Backend) -> Result<Self> {
        let jobs = self
            .jobs
            .iter()
            .map(|job| backend.in_phases(job))
            .collect::<Result<Option<Vec<_>>>>()?;
        Ok(match jobs.map(|jobs| Stage::all_of(&jobs)).transpose()? {
            Some(stages) => Self {
                phases: stages.len(),
                stages,
                ..self
            },
            None => self,
        })
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |count: usize, noun: &str| {
            format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
        };
        writeln!(f, "flow {}\n\n  steps", self.name)?;
        for LogicalStep { id, step, inputs } in &self.steps {
            let from = if inputs.is_empty() || *inputs == [id - 1] {
                String::new()
            } else {
                format!("  (from {})", list(inputs))
            };
            writeln!(f, "    {id}. {step}{from}")?;
        }
        writeln!(
            f,
            "\n  {} in {}",
            plural(self.stages.len(), "stage"),
            plural(self.phases, "phase")
        )?;
        for Stage {
            id,
            tasks,
            operators,
            depends_on,
            ..
        } in &self.stages
        {
            let after = if depends_on.is_empty() {
                String::new()
            } else {
                format!(", after {}", list(depends_on))
            };
            writeln!(f, "    stage {id}: {}{after}", plural(*tasks, "task"))?;
            operators
                .iter()
                .try_for_each(|operator| writeln!(f, "      {operator}"))?;
        }
        Ok(())
    }
}
