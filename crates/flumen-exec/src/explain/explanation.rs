//! What `explain` says of a flow.

use std::collections::HashMap;
use std::fmt;

use flumen_base::Result;
use flumen_graph::{Flow, Pipe};
use serde::{Deserialize, Serialize};

use super::describe::comma_list;
use super::outline::Outline;
use super::stage::Stage;
use crate::backend::Backend;
use crate::plan::ExecutionPlanRef;

/// How a flow would run.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    /// The flow's name.
    pub name: String,
    /// The flow's logical graph, inputs first.
    pub steps: Vec<LogicalStep>,
    /// How many times the rows pass through memory, with a stop on disk between each and the next.
    pub phases: usize,
    /// The physical stages, upstream first.
    pub stages: Vec<Stage>,
    /// For each wide step over several files, what it does when one of them has changed.
    pub on_change: Vec<String>,
    #[serde(skip)]
    jobs: Vec<ExecutionPlanRef>,
}

/// A step of the logical graph.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogicalStep {
    /// The step's number, from 1.
    pub id: usize,
    /// What the step does.
    pub step: String,
    /// The steps that it reads.
    pub inputs: Vec<usize>,
}

impl LogicalStep {
    /// The steps of a flow, inputs first.
    pub fn all_of(flow: &Flow) -> Vec<Self> {
        let pipes = flow.pipes();
        #[expect(clippy::mutable_key_type, reason = "a pipe is hashed by its address")]
        let ids: HashMap<&Pipe, usize> = pipes.iter().copied().zip(1..).collect();
        let step = |pipe: &&Pipe| Self {
            id: ids[pipe],
            step: format!("{:#}", pipe.step()),
            inputs: pipe.inputs().iter().map(|input| ids[input]).collect(),
        };
        pipes.iter().map(step).collect()
    }
}

impl Explanation {
    /// Explains a flow that has been planned into these phases, each a list of jobs.
    pub fn new(
        flow: &Flow,
        phases: &[Vec<ExecutionPlanRef>],
        on_change: Vec<String>,
    ) -> Result<Self> {
        let jobs = phases.concat();
        Ok(Self {
            name: flow.name().into(),
            steps: LogicalStep::all_of(flow),
            phases: phases.len(),
            stages: stages_of(&jobs)?,
            on_change,
            jobs,
        })
    }

    /// With the stages and phases that this backend would run. On a cluster, each stage is a phase.
    pub fn on(self, backend: &dyn Backend) -> Result<Self> {
        let mut jobs = Vec::new();
        for job in &self.jobs {
            match backend.in_phases(job)? {
                Some(job) => jobs.push(job),
                None => return Ok(self),
            }
        }
        let stages = stages_of(&jobs)?;
        Ok(Self {
            phases: stages.len(),
            stages,
            ..self
        })
    }
}

fn stages_of(jobs: &[ExecutionPlanRef]) -> Result<Vec<Stage>> {
    let mut outline = Outline::default();
    for job in jobs {
        outline.add_job(job)?;
    }
    let stages = outline.stages(outline.nodes.indices());
    Ok(stages.into_iter().map(|outlined| outlined.stage).collect())
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "flow {}\n\n  steps", self.name)?;
        for LogicalStep { id, step, inputs } in &self.steps {
            write!(f, "    {id}. {step}")?;
            if !inputs.is_empty() && *inputs != [id - 1] {
                write!(f, "  (from {})", comma_list(inputs))?;
            }
            writeln!(f)?;
        }
        if !self.on_change.is_empty() {
            writeln!(f, "\n  when a file changes")?;
            for line in &self.on_change {
                writeln!(f, "    {line}")?;
            }
        }
        let stages = count_of(self.stages.len(), "stage");
        let phases = count_of(self.phases, "phase");
        writeln!(f, "\n  {stages} in {phases}")?;
        for stage in &self.stages {
            let tasks = count_of(stage.tasks, "task");
            write!(f, "    stage {}: {tasks}", stage.id)?;
            if !stage.depends_on.is_empty() {
                write!(f, ", after {}", comma_list(&stage.depends_on))?;
            }
            writeln!(f)?;
            for operator in &stage.operators {
                writeln!(f, "      {operator}")?;
            }
        }
        Ok(())
    }
}

fn count_of(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}
