//! [`SealedExec`]: an operator that Ballista's scheduler carries without looking inside.

use std::fmt;
use std::sync::Arc;

use ballista_core::serde::{
    BallistaCodec, BallistaLogicalExtensionCodec, BallistaPhysicalExtensionCodec,
};
use bytes::Bytes;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, InputDistributionRequirements,
    PhysicalExpr, PlanProperties,
};
use datafusion_proto::physical_plan::{
    ComposedPhysicalExtensionCodec, PhysicalExtensionCodec, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf;
use flumen_exec::ExecutionPlanRef;
use prost::{Message, Oneof};

use super::partitions::{partition_count, unknown_partitioning};

/// The codec of the plans that the scheduler gets and hands out.
pub(crate) fn ballista_codec() -> BallistaCodec {
    let operators = ComposedPhysicalExtensionCodec::new(vec![
        Arc::new(SealedCodec),
        Arc::new(BallistaPhysicalExtensionCodec::default()),
    ]);
    let logical = BallistaLogicalExtensionCodec::default();
    BallistaCodec::new(Arc::new(logical), Arc::new(operators))
}

/// Stands for one operator, with that operator's inputs as its children.
///
/// The node has as many partitions as its last child, so it narrows as Ballista narrows the leaves.
/// Where no input narrows in that way, an empty table is added as a last child.
#[derive(Debug)]
pub(crate) struct SealedExec {
    pub(super) seal: Arc<Seal>,
    children: Vec<ExecutionPlanRef>,
    properties: Arc<PlanProperties>,
}

/// What is known of a sealed operator.
#[derive(Message)]
pub(super) struct Seal {
    #[prost(string, tag = "1")]
    pub(super) name: String,
    #[prost(message, required, tag = "2")]
    pub(super) schema: protobuf::Schema,
    /// The number of partitions before Ballista narrowed the plan.
    #[prost(uint32, tag = "3")]
    pub(super) partitions: u32,
    /// For each input, whether every task reads all of its partitions.
    #[prost(bool, repeated, tag = "4")]
    pub(super) whole_inputs: Vec<bool>,
    /// Whether this is a join whose hot keys may be spread over several tasks.
    #[prost(bool, tag = "5")]
    pub(super) may_spread: bool,
    /// `None` for an operator of which the task executes no partition.
    #[prost(oneof = "SealedContent", tags = "6, 7, 8")]
    pub(super) content: Option<SealedContent>,
}

#[derive(Oneof)]
pub(super) enum SealedContent {
    /// An encoded operator, without its inputs.
    #[prost(bytes = "bytes", tag = "6")]
    Operator(Bytes),
    /// The input is an exchange. These are the encoded properties of its rows, which Ballista's
    /// shuffle reader does not declare.
    #[prost(bytes = "bytes", tag = "7")]
    Shuffle(Bytes),
    /// The input is a table in memory, whose partitions Ballista numbers anew in each task.
    #[prost(message, tag = "8")]
    Table(()),
}

impl SealedExec {
    pub(super) fn build(
        seal: Arc<Seal>,
        schema: SchemaRef,
        children: Vec<ExecutionPlanRef>,
    ) -> ExecutionPlanRef {
        let partitions = children.last().map_or(0, partition_count);
        Arc::new(Self {
            seal,
            children,
            properties: unknown_partitioning(EquivalenceProperties::new(schema), partitions),
        })
    }

    /// The name of the operator inside, or `None` for the node above an exchange or a table.
    pub(crate) fn operator_name(&self) -> Option<&str> {
        let is_operator = matches!(self.seal.content, Some(SealedContent::Operator(_)));
        is_operator.then_some(&self.seal.name)
    }

    /// Whether this is a hash join whose result is the same in whichever task a row of its probe
    /// side meets the build side's partition of that row.
    pub(crate) fn may_spread(&self) -> bool {
        self.seal.may_spread
    }

    /// The operator's inputs, each with whether every task reads all of it.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = (&ExecutionPlanRef, bool)> {
        let whole_inputs = self.seal.whole_inputs.iter().copied();
        self.children.iter().zip(whole_inputs)
    }
}

impl DisplayAs for SealedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SealedExec: {}", self.seal.name)
    }
}

impl ExecutionPlan for SealedExec {
    fn name(&self) -> &str {
        "SealedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&ExecutionPlanRef> {
        self.children.iter().collect()
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<ExecutionPlanRef>,
    ) -> Result<ExecutionPlanRef> {
        if children.last().map_or(0, partition_count) > 0 {
            return Ok(Self::build(Arc::clone(&self.seal), self.schema(), children));
        }
        // A task is not sent the branches of a union that it has no part in.
        let seal = Seal {
            schema: self.seal.schema.clone(),
            partitions: self.seal.partitions,
            ..Seal::default()
        };
        Ok(Self::build(Arc::new(seal), self.schema(), Vec::new()))
    }

    /// Ballista does not narrow an input of which a single partition is required.
    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let mut distributions = vec![Distribution::UnspecifiedDistribution; self.children.len()];
        for (distribution, (_, is_whole)) in distributions.iter_mut().zip(self.inputs()) {
            if is_whole {
                *distribution = Distribution::SinglePartition;
            }
        }
        InputDistributionRequirements::new(distributions)
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children.len()]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("`{}` was not unsealed", self.seal.name)
    }
}

#[derive(Debug)]
struct SealedCodec;

impl PhysicalExtensionCodec for SealedCodec {
    fn try_encode(
        &self,
        node: ExecutionPlanRef,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(sealed) = node.downcast_ref::<SealedExec>() else {
            return internal_err!("`{}` is not sealed", node.name());
        };
        bytes.extend(sealed.seal.encode_to_vec());
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[ExecutionPlanRef],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<ExecutionPlanRef> {
        let seal = Seal::decode(bytes).map_err(|error| internal_datafusion_err!("{error}"))?;
        let schema = Arc::new(Schema::try_from(&seal.schema)?);
        Ok(SealedExec::build(Arc::new(seal), schema, inputs.to_vec()))
    }
}
