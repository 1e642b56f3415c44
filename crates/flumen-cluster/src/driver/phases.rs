//! Cuts a plan into phases at its exchanges, and encodes what each task needs of it.

use std::path::Path;
use std::sync::Arc;

use ballista_core::config::BALLISTA_SHUFFLE_COMPRESSION_CODEC;
use ballista_core::extension::SessionConfigHelperExt;
use ballista_core::serde::protobuf::KeyValuePair;
use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    ExecutionPlanProperties, Partitioning, replace_children_if_necessary,
};
use flumen_engine::{from_datafusion, local_paths};

use super::exchanges::{partitions, spell_out};
use crate::Plan;
use crate::inlet::InletExec;
use crate::messages::{Input, Job, Phase, Task};
use crate::wire::Wire;

/// `is_local` if all the workers are on this machine.
pub(super) fn cut(job: &Plan, context: &TaskContext, is_local: bool) -> flumen_graph::Result<Job> {
    let mut cutter = Cutter {
        wire: Wire::new(&Arc::default()),
        is_local,
        phases: Vec::new(),
    };
    spell_out(job)
        .and_then(|job| cutter.add(&job, None))
        .map_err(from_datafusion)?;
    let mut options = context.session_config().to_key_value_pairs();
    let compression = if is_local { "none" } else { "lz4" };
    options.push(KeyValuePair {
        key: BALLISTA_SHUFFLE_COMPRESSION_CODEC.into(),
        value: Some(compression.into()),
    });
    Ok(Job {
        options,
        phases: cutter.phases,
    })
}

struct Cutter {
    wire: Wire,
    is_local: bool,
    phases: Vec<Phase>,
}

impl Cutter {
    /// Adds a phase whose rows are those of `body`, to be hashed by `repartition` if there is one, after the phases
    /// that it reads. Returns its number.
    fn add(&mut self, body: &Plan, repartition: Option<&Plan>) -> Result<u32> {
        let mut inputs = Vec::new();
        let body = self.detach(body, 0, &mut inputs)?;
        let tasks = (0..partitions(&body)).map(|partition| {
            let own = narrow(&body, partition)?;
            self.task(&match repartition {
                Some(repartition) => {
                    replace_children_if_necessary(Arc::clone(repartition), vec![own])?
                }
                None => own,
            })
        });
        let tasks = tasks.collect::<Result<_>>()?;
        let fan_out = repartition.map(|repartition| partitions(repartition) as u32);
        self.phases.push(Phase {
            tasks,
            inputs,
            fan_out,
        });
        Ok(self.phases.len() as u32 - 1)
    }

    /// Puts an inlet where `plan` reads another phase. Its first partition is that of `first_task`.
    fn detach(&mut self, plan: &Plan, first_task: usize, inputs: &mut Vec<Input>) -> Result<Plan> {
        let mut inlet = |phase: u32, known: EquivalenceProperties, rows: &Plan| -> Plan {
            inputs.push(Input {
                phase,
                first_task: first_task as u32,
            });
            Arc::new(InletExec::new(
                Some(inputs.len() as u32 - 1),
                known,
                partitions(rows),
            ))
        };
        let children = match plan.children()[..] {
            [input] if partitions(input) == 0 => return Ok(Arc::clone(plan)),
            [input] if plan.is::<RepartitionExec>() => {
                let Partitioning::Hash(..) = plan.output_partitioning() else {
                    return internal_err!(
                        "a cluster cannot repartition by {}",
                        plan.output_partitioning()
                    );
                };
                let mut known = plan.equivalence_properties().clone();
                known.clear_orderings();
                return Ok(inlet(self.add(input, Some(plan))?, known, plan));
            }
            [input]
                if plan.is::<CoalescePartitionsExec>() || plan.is::<SortPreservingMergeExec>() =>
            {
                vec![inlet(
                    self.add(input, None)?,
                    input.equivalence_properties().clone(),
                    input,
                )]
            }
            _ => lanes(plan)
                .map(|(input, first)| self.detach(input, first_task + first, inputs))
                .collect::<Result<_>>()?,
        };
        replace_children_if_necessary(Arc::clone(plan), children)
    }

    fn task(&self, plan: &Plan) -> Result<Task> {
        let paths = if self.is_local {
            Ok(Vec::new())
        } else {
            local_paths(plan)
        };
        let paths = paths.map_err(|error| DataFusionError::External(error.into()))?;
        let seen = paths.iter().filter_map(|path| {
            path.ancestors()
                .find(|path| path.exists())
                .and_then(Path::to_str)
        });
        Ok(Task {
            plan: self.wire.encode(plan)?.into(),
            paths: seen.map(String::from).collect(),
        })
    }
}

/// Each input of a node, and the node's partition that the input's first one feeds.
fn lanes(plan: &Plan) -> impl Iterator<Item = (&Plan, usize)> {
    let is_merge = plan.is::<UnionExec>();
    plan.children().into_iter().scan(0, move |next, input| {
        let first = *next;
        *next += if is_merge { partitions(input) } else { 0 };
        Some((input, first))
    })
}

/// Leaves out what one partition has no use for: the other branches of a merge, and the other tasks' lists of files.
/// Every partition keeps its number.
fn narrow(plan: &Plan, partition: usize) -> Result<Plan> {
    let table = plan
        .downcast_ref::<DataSourceExec>()
        .and_then(|source| source.data_source().downcast_ref());
    if let Some(table) = table.filter(|table: &&MemorySourceConfig| table.partitions().len() > 1) {
        let own = |(index, rows): (usize, &Vec<_>)| {
            if index == partition {
                rows.clone()
            } else {
                Vec::new()
            }
        };
        let rows: Vec<_> = table.partitions().iter().enumerate().map(own).collect();
        let table = MemorySourceConfig::try_new(
            &rows,
            table.original_schema(),
            table.projection().clone(),
        )?;
        return Ok(DataSourceExec::from_data_source(
            table.with_limit(plan.fetch()),
        ));
    }
    let inputs = lanes(plan).map(|(input, first)| {
        if !plan.is::<UnionExec>() || (first..first + partitions(input)).contains(&partition) {
            return narrow(input, partition - first);
        }
        Ok(Arc::new(InletExec::new(
            None,
            input.equivalence_properties().clone(),
            partitions(input),
        )) as Plan)
    });
    replace_children_if_necessary(Arc::clone(plan), inputs.collect::<Result<_>>()?)
}
