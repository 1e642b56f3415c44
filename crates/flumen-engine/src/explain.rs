//! A flow's steps, and the stages that run them.

use std::collections::HashMap;
use std::fmt;
use std::sync::LazyLock;

use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning, displayable};
use flumen_graph::Result;
use flumen_taps::Address;
use regex::Regex;
use serde::Serialize;

use crate::Backend;
use crate::bind::Graph;
use crate::exec::{Operator, OperatorExec, Plan};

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
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LogicalStep {
    /// Its number, from 1.
    pub id: usize,
    /// What it does.
    pub step: String,
    /// The steps that it reads.
    pub inputs: Vec<usize>,
}

/// A chain of narrow operators, which runs as one task per partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Stage {
    /// Its number, from 1.
    pub id: usize,
    /// Its partitions.
    pub tasks: usize,
    /// What each task does, in order.
    pub operators: Vec<String>,
    /// The stages whose rows it reads.
    pub depends_on: Vec<usize>,
}

impl Explanation {
    pub(crate) fn new(name: &str, graph: &Graph, waves: &[Vec<Plan>]) -> Self {
        let steps = (1..).zip(&graph.nodes).map(|(id, node)| LogicalStep {
            id,
            step: node.pipe.step().to_string(),
            inputs: node.inputs.iter().map(|input| input + 1).collect(),
        });
        let jobs = waves.concat();
        Self { name: name.into(), steps: steps.collect(), phases: waves.len(), stages: Stages::of(&jobs), jobs }
    }

    /// With the stages and phases that this backend would run. On a cluster, each stage is a phase.
    pub fn on(self, backend: &dyn Backend) -> Result<Self> {
        let jobs = self.jobs.iter().map(|job| backend.in_phases(job)).collect::<Result<Option<Vec<_>>>>()?;
        Ok(match jobs.map(|jobs| Stages::of(&jobs)) {
            Some(stages) => Self { phases: stages.len(), stages, ..self },
            None => self,
        })
    }
}

#[derive(Default)]
struct Stages {
    done: Vec<Stage>,
    /// The stage that writes each spool.
    spools: HashMap<Address, usize>,
}

impl Stages {
    fn of(jobs: &[Plan]) -> Vec<Stage> {
        let mut stages = Self::default();
        for job in jobs {
            stages.add(job, None);
        }
        stages.done
    }

    /// Adds the stage that ends in `plan`, and then in an `exchange` of its rows. Returns its number.
    fn add(&mut self, plan: &Plan, exchange: Option<String>) -> usize {
        let (mut stage, mut spools) =
            (Stage { tasks: plan.output_partitioning().partition_count(), ..Stage::default() }, Vec::new());
        self.walk(plan, &mut stage, &mut spools);
        stage.operators.extend(exchange);
        stage.id = self.done.len() + 1;
        self.spools.extend(spools.into_iter().map(|spool| (spool, stage.id)));
        self.done.push(stage);
        self.done.len()
    }

    fn walk(&mut self, plan: &Plan, stage: &mut Stage, spools: &mut Vec<Address>) {
        if let Some(exchange) = exchange(plan) {
            return stage.depends_on.push(self.add(plan.children()[0], Some(tidy(&exchange))));
        }
        match OperatorExec::operator_of(plan) {
            Some(Operator::Scan(_)) => {}
            Some(Operator::Unspool(unspool)) => {
                let writer = self.spools.get(&unspool.folder).filter(|writer| !stage.depends_on.contains(writer));
                stage.depends_on.extend(writer);
            }
            operator => {
                if let Some(Operator::Spool(spool)) = operator {
                    spools.push(spool.folder.clone());
                }
                plan.children().into_iter().for_each(|input| self.walk(input, stage, spools));
            }
        }
        stage.operators.extend(describe(plan).map(|text| tidy(&text)));
        for branch in plan.downcast_ref::<OperatorExec>().map(OperatorExec::branches).unwrap_or_default() {
            self.walk(branch, stage, spools);
        }
    }
}

/// How a node moves rows between tasks, if it does.
fn exchange(plan: &Plan) -> Option<String> {
    if plan.is::<CoalescePartitionsExec>() {
        return Some("gather".into());
    }
    if plan.is::<SortPreservingMergeExec>() {
        return Some("gather in order".into());
    }
    match plan.downcast_ref::<RepartitionExec>()?.partitioning() {
        Partitioning::Hash(keys, count) => Some(format!("repartition by {} into {count}", list(keys))),
        other => Some(format!("repartition into {}", other.partition_count())),
    }
}

/// None for a node that only renames and drops columns.
fn describe(plan: &Plan) -> Option<String> {
    if let Some(ours) = plan.downcast_ref::<OperatorExec>() {
        Some(ours.describe())
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let computed: Vec<_> = projection.expr().iter().filter(|column| !column.expr.children().is_empty()).collect();
        (!computed.is_empty()).then(|| {
            format!("derive {}", list(computed.iter().map(|column| format!("{} = {}", column.alias, column.expr))))
        })
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        Some(format!("filter {}", filter.predicate()))
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let step = if *aggregate.mode() == AggregateMode::Partial { "partial" } else { "final" };
        let keys = aggregate.group_expr().expr().iter().map(|(_, name)| name);
        let by = if aggregate.group_expr().is_empty() { String::new() } else { format!(" by {}", list(keys)) };
        Some(
            format!("{step} group{by}: {}", list(aggregate.aggr_expr().iter().map(|call| call.fun().name())))
                .trim_end_matches(": ")
                .into(),
        )
    } else if let Some(sort) = plan.downcast_ref::<SortExec>() {
        let keys =
            sort.expr().iter().map(|key| format!("{}{}", key.expr, if key.options.descending { " desc" } else { "" }));
        Some(format!(
            "sort by {}{}",
            list(keys),
            sort.fetch().map(|rows| format!(", first {rows}")).unwrap_or_default()
        ))
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        let how = if *join.partition_mode() == PartitionMode::CollectLeft { "broadcast" } else { "partitioned" };
        Some(format!("{how} hash join ({})", join.join_type()).to_lowercase())
    } else {
        let line = displayable(plan.as_ref()).one_line().to_string();
        Some(match line.split(':').next().unwrap_or_default().trim() {
            "UnionExec" => "merge".into(),
            "GlobalLimitExec" | "LocalLimitExec" => "limit".into(),
            "BoundedWindowAggExec" | "WindowAggExec" => "window".into(),
            "CrossJoinExec" | "NestedLoopJoinExec" => "cross join".into(),
            other => other.trim_end_matches("Exec").to_lowercase(),
        })
    }
}

fn list(items: impl IntoIterator<Item: fmt::Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Drops the places of columns, and shortens the names of hidden ones.
fn tidy(text: &str) -> String {
    static NOISE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\b@\d+").ok());
    NOISE.as_ref().map_or(text.into(), |noise| noise.replace_all(text, "")).replace("__flumen_", "#")
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        writeln!(f, "flow {}\n\n  steps", self.name)?;
        for LogicalStep { id, step, inputs } in &self.steps {
            let from = if inputs.is_empty() || *inputs == [id - 1] {
                String::new()
            } else {
                format!("  (from {})", list(inputs))
            };
            writeln!(f, "    {id}. {step}{from}")?;
        }
        writeln!(f, "\n  {} in {}", plural(self.stages.len(), "stage"), plural(self.phases, "phase"))?;
        for Stage { id, tasks, operators, depends_on } in &self.stages {
            let after = if depends_on.is_empty() { String::new() } else { format!(", after {}", list(depends_on)) };
            writeln!(f, "    stage {id}: {}{after}", plural(*tasks, "task"))?;
            operators.iter().try_for_each(|operator| writeln!(f, "      {operator}"))?;
        }
        Ok(())
    }
}
