//! Prepares a plan for Ballista's scheduler, by sealing what it must leave as it is.
//!
//! The scheduler chooses the sides and the kinds of joins again, answers aggregates from
//! statistics, and adds and removes sorts by what its shuffle reader declares. It also lacks the
//! functions of the user's program. So it gets these as they are:
//!
//! - hash repartitions and gathers, at which it cuts stages;
//! - unions and tables in memory, which it narrows to a task's partitions;
//! - projections and filters that call no function.
//!
//! Every other operator keeps its place in the plan, inside a [`SealedExec`].

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::{Result, internal_err};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    ExecutionPlanProperties, Partitioning, replace_children_if_necessary,
};
use flumen_exec::ExecutionPlanRef;

use super::exchanges::calls_function;
use super::operator_codec::OperatorCodec;
use super::partitions::{as_memory_source, empty_partitions, partition_count};
use super::sealed::{Seal, SealedContent, SealedExec};
use super::spreading::{ignores_partitioning, is_spreadable_join};

/// Seals a job whose exchanges are [explicit](super::add_exchanges).
pub(crate) fn seal(job: &ExecutionPlanRef) -> Result<ExecutionPlanRef> {
    let codec = OperatorCodec::new(Arc::default());
    Sealer { codec }.seal_stage(job)
}

struct Sealer {
    codec: OperatorCodec,
}

impl Sealer {
    fn seal_stage(&self, top: &ExecutionPlanRef) -> Result<ExecutionPlanRef> {
        let may_move_rows = true;
        self.seal(top, may_move_rows)
    }

    /// `may_move_rows` says that nothing above `plan` in its stage minds which partition has a row.
    fn seal(&self, plan: &ExecutionPlanRef, may_move_rows: bool) -> Result<ExecutionPlanRef> {
        let partitions = partition_count(plan);
        let is_gather = plan.is::<CoalescePartitionsExec>() || plan.is::<SortPreservingMergeExec>();
        let mut inputs = Vec::new();
        match plan.children()[..] {
            _ if partitions == 0 => return sealed(plan, None, Vec::new(), false),
            // An input with no partitions would make a stage with no tasks.
            [input] if partition_count(input) == 0 => inputs.push(self.seal_stage(input)?),
            [input] if plan.is::<RepartitionExec>() => return self.seal_repartition(plan, input),
            [input] if is_gather => inputs.push(self.seal_gathered(input)?),
            [] if is_plain_table(plan) => {
                let content = Some(SealedContent::Table(()));
                return sealed(plan, content, vec![(Arc::clone(plan), false)], false);
            }
            _ => {
                for (index, input) in plan.children().into_iter().enumerate() {
                    let may_move_rows = may_move_rows && ignores_partitioning(plan, index);
                    inputs.push(self.seal(input, may_move_rows)?);
                }
            }
        }
        if stays_open(plan) {
            return replace_children_if_necessary(Arc::clone(plan), inputs);
        }
        let with_reach = |input| {
            let is_whole = partition_count(&input) != partitions;
            (input, is_whole)
        };
        sealed(
            plan,
            Some(SealedContent::Operator(self.codec.encode(plan)?)),
            inputs.into_iter().map(with_reach).collect(),
            may_move_rows && is_spreadable_join(plan),
        )
    }

    fn seal_repartition(
        &self,
        repartition: &ExecutionPlanRef,
        input: &ExecutionPlanRef,
    ) -> Result<ExecutionPlanRef> {
        let partitioning = repartition.output_partitioning();
        if !matches!(partitioning, Partitioning::Hash(..)) {
            return internal_err!("a cluster cannot repartition by {partitioning}");
        }
        let exchange = RepartitionExec::try_new(self.seal_stage(input)?, partitioning.clone())?;
        // A shuffle keeps no order. Where one is needed, `add_exchanges` has added a sort.
        let mut equivalences = repartition.equivalence_properties().clone();
        equivalences.clear_orderings();
        let properties = self
            .codec
            .encode_properties(equivalences, partitioning.partition_count())?;
        let content = Some(SealedContent::Shuffle(properties));
        let inputs = vec![(Arc::new(exchange) as ExecutionPlanRef, false)];
        sealed(repartition, content, inputs, false)
    }

    /// Seals the input of a gather. The gather itself may have a limit or an order, and is sealed,
    /// so a plain one below it tells Ballista where to cut.
    fn seal_gathered(&self, input: &ExecutionPlanRef) -> Result<ExecutionPlanRef> {
        let exchange: ExecutionPlanRef =
            Arc::new(CoalescePartitionsExec::new(self.seal_stage(input)?));
        let equivalences = input.equivalence_properties().clone();
        let properties = self
            .codec
            .encode_properties(equivalences, partition_count(input))?;
        let content = Some(SealedContent::Shuffle(properties));
        let inputs = vec![(Arc::clone(&exchange), true)];
        sealed(&exchange, content, inputs, false)
    }
}

/// A sealed node with the name, the schema and the partitions of `plan`. Each input comes with
/// whether every task reads all of it.
fn sealed(
    plan: &ExecutionPlanRef,
    content: Option<SealedContent>,
    inputs: Vec<(ExecutionPlanRef, bool)>,
    may_spread: bool,
) -> Result<ExecutionPlanRef> {
    let partitions = partition_count(plan);
    let (mut children, whole_inputs): (Vec<_>, Vec<_>) = inputs.into_iter().unzip();
    // Ballista cannot narrow a shuffle before it has run, and would give each branch of a union
    // that reads one a stage of its own.
    let is_shuffle = matches!(content, Some(SealedContent::Shuffle(_)));
    if is_shuffle || whole_inputs.last() != Some(&false) {
        children.push(empty_partitions(Arc::new(Schema::empty()), partitions)?);
    }
    let seal = Seal {
        name: plan.name().into(),
        schema: plan.schema().as_ref().try_into()?,
        partitions: partitions as u32,
        whole_inputs,
        may_spread,
        content,
    };
    Ok(SealedExec::build(Arc::new(seal), plan.schema(), children))
}

/// Whether `plan` is a table that Ballista can narrow, which loses a table's limit and order.
fn is_plain_table(plan: &ExecutionPlanRef) -> bool {
    as_memory_source(plan).is_some() && plan.fetch().is_none() && plan.output_ordering().is_none()
}

/// Whether Ballista can decode the operator at the top of `plan`, and has no rule to change it.
fn stays_open(plan: &ExecutionPlanRef) -> bool {
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let mut columns = projection.expr().iter();
        !columns.any(|column| calls_function(&column.expr))
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        plan.fetch().is_none() && !calls_function(filter.predicate())
    } else {
        plan.is::<UnionExec>()
    }
}
