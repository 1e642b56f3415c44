//! Turns the plan that Ballista has handed to a task back into the engine's operators.
//!
//! Ballista narrows a stage's plan to the task's partitions, and numbers those from 0. But the
//! engine's operators name their files and reports after their partitions. So each leaf gets all
//! its partitions back, of which only the task's own have rows.

use std::collections::HashMap;
use std::sync::Arc;

use ballista_core::execution_plans::ShuffleReaderExec;
use ballista_core::serde::scheduler::PartitionLocation;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};
use flumen_exec::ExecutionPlanRef;

use super::operator_codec::OperatorCodec;
use super::partitions::as_memory_source;
use super::placeholder::PlaceholderExec;
use super::sealed::{SealedContent, SealedExec};

/// The shuffle blocks that each partition of an input is to read.
pub(crate) type BlocksByPartition = HashMap<usize, Vec<PartitionLocation>>;

pub(crate) struct Unsealer<'a> {
    pub(crate) codec: OperatorCodec,
    pub(crate) context: &'a TaskContext,
    /// Makes the leaf that reads a shuffle.
    pub(crate) read_shuffle: &'a dyn Fn(&PlaceholderExec, BlocksByPartition) -> ExecutionPlanRef,
}

impl Unsealer<'_> {
    /// `partitions` are those of the whole plan that Ballista has narrowed it to, in that order.
    pub(crate) fn unseal(
        &self,
        plan: &ExecutionPlanRef,
        partitions: &[usize],
    ) -> Result<ExecutionPlanRef> {
        let Some(sealed) = plan.downcast_ref::<SealedExec>() else {
            return self.unseal_inputs(plan, partitions);
        };
        let count = sealed.seal.partitions as usize;
        match &sealed.seal.content {
            None => {
                let equivalences = EquivalenceProperties::new(plan.schema());
                Ok(Arc::new(PlaceholderExec::new(equivalences, count)))
            }
            Some(SealedContent::Table(())) => widen_table(plan.children()[0], partitions, count),
            Some(SealedContent::Shuffle(properties)) => {
                let leaf = self.codec.decode_properties(properties, self.context)?;
                let blocks = shuffle_blocks(sealed, partitions)?;
                Ok((self.read_shuffle)(&leaf, blocks))
            }
            Some(SealedContent::Operator(encoded)) => {
                let mut inputs = Vec::new();
                for (input, is_whole) in sealed.inputs() {
                    inputs.push(if is_whole {
                        self.unseal(input, &Vec::from_iter(0..count_before_narrowing(input)))?
                    } else {
                        self.unseal(input, partitions)?
                    });
                }
                self.codec.decode(encoded, inputs, self.context)
            }
        }
    }

    /// Unseals what is below an operator that is not sealed itself.
    fn unseal_inputs(
        &self,
        plan: &ExecutionPlanRef,
        partitions: &[usize],
    ) -> Result<ExecutionPlanRef> {
        if plan.children().is_empty() {
            return internal_err!("the scheduler has added a `{}`", plan.name());
        }
        // Only a union has several inputs here. It numbers their partitions one after another.
        let mut inputs = Vec::new();
        let mut first = 0;
        for input in plan.children() {
            let range = first..first + count_before_narrowing(input);
            let own = partitions.iter().filter(|number| range.contains(*number));
            let own: Vec<usize> = own.map(|number| number - first).collect();
            inputs.push(self.unseal(input, &own)?);
            first = range.end;
        }
        replace_children_if_necessary(Arc::clone(plan), inputs)
    }
}

fn count_before_narrowing(plan: &ExecutionPlanRef) -> usize {
    if let Some(sealed) = plan.downcast_ref::<SealedExec>() {
        return sealed.seal.partitions as usize;
    }
    let mut counts = plan.children().into_iter().map(count_before_narrowing);
    if plan.is::<UnionExec>() {
        counts.sum()
    } else {
        counts.next().unwrap_or(0)
    }
}

/// A table of `count` partitions, in which those of `narrowed` have the given numbers.
fn widen_table(
    narrowed: &ExecutionPlanRef,
    numbers: &[usize],
    count: usize,
) -> Result<ExecutionPlanRef> {
    let table = as_memory_source(narrowed)
        .filter(|table| table.partitions().len() == numbers.len())
        .ok_or_else(|| internal_datafusion_err!("a task has the wrong part of a table"))?;
    let mut partitions = vec![Vec::new(); count];
    for (&number, batches) in numbers.iter().zip(table.partitions()) {
        partitions[number] = batches.clone();
    }
    let projection = table.projection().clone();
    Ok(MemorySourceConfig::try_new_exec(
        &partitions,
        table.original_schema(),
        projection,
    )?)
}

/// The blocks that Ballista's reader below `shuffle` lists.
fn shuffle_blocks(shuffle: &SealedExec, partitions: &[usize]) -> Result<BlocksByPartition> {
    let mut exchange = shuffle.children()[0];
    if let Some(gather) = exchange.downcast_ref::<CoalescePartitionsExec>() {
        exchange = gather.input();
    }
    let Some(reader) = exchange.downcast_ref::<ShuffleReaderExec>() else {
        return internal_err!("the scheduler has added a `{}`", exchange.name());
    };
    let blocks = reader.partition.iter().cloned();
    if shuffle.inputs().any(|(_, is_whole)| is_whole) {
        Ok(blocks.enumerate().collect())
    } else if blocks.len() == partitions.len() {
        Ok(partitions.iter().copied().zip(blocks).collect())
    } else {
        internal_err!("a task has the wrong part of a shuffle")
    }
}
