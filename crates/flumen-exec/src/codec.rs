//! Encodes Flumen's operators and functions, so that a plan can be sent to another process.
//!
//! This is the only place that lists every operator. A new one must be added to the list.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, internal_datafusion_err, internal_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, HigherOrderUDF, ScalarUDF};
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::{PhysicalExprNode, PhysicalPlanNode};
use flumen_tables::Services;
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::error::to_datafusion;
use crate::fast_path::{self, uses_fast_path};
use crate::functions::{FunctionKey, LambdaFunction};
use crate::operators::{
    CacheWriteExec, ChunkScanExec, ChunkWriteExec, CoGroupExec, CommandExec, EachExec, FanoutExec,
    FeedExec, InstrumentExec, KeyLogExec, PartialTopNExec, PartitionExec, PropertyFenceExec,
    ScanExec, SegmentedExec, SortFenceExec, SpoolExec, UnspoolExec, WriteExec,
};
use crate::operators::{HeadExec, WholeGroupsExec};
use crate::plan::{ExecutionPlanRef, OperatorExec, OperatorRef};

macro_rules! tagged_operators {
    ($($tag:ident($operator:ty)),* $(,)?) => {
        /// An operator with the tag that says which type to decode it as.
        #[derive(Serialize, Deserialize)]
        enum TaggedOperator {
            $($tag(Arc<$operator>)),*
        }

        impl TaggedOperator {
            /// Returns `None` for an operator that is not in the list.
            fn new(operator: OperatorRef) -> Option<Self> {
                let operator: Arc<dyn Any + Send + Sync> = operator;
                $(if let Ok(operator) = Arc::clone(&operator).downcast() {
                    return Some(Self::$tag(operator));
                })*
                None
            }

            fn into_operator(self) -> OperatorRef {
                match self {
                    $(Self::$tag(operator) => operator),*
                }
            }
        }
    };
}

tagged_operators!(
    CacheWrite(CacheWriteExec),
    ChunkScan(ChunkScanExec),
    ChunkWrite(ChunkWriteExec),
    CoGroup(CoGroupExec),
    Command(CommandExec),
    Each(EachExec),
    Fanout(FanoutExec),
    Feed(FeedExec),
    Head(HeadExec),
    Instrument(InstrumentExec),
    KeyLog(KeyLogExec),
    PartialTopN(PartialTopNExec),
    Partition(PartitionExec),
    PropertyFence(PropertyFenceExec),
    Scan(ScanExec),
    Segmented(SegmentedExec),
    SortFence(SortFenceExec),
    Spool(SpoolExec),
    Unspool(UnspoolExec),
    WholeGroups(WholeGroupsExec),
    Write(WriteExec),
);

/// An [`OperatorExec`] without its inputs, which DataFusion encodes itself.
#[derive(Message)]
struct EncodedOperator {
    /// A [`TaggedOperator`] as JSON.
    #[prost(bytes, tag = "1")]
    operator: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    exprs: Vec<PhysicalExprNode>,
    #[prost(message, repeated, tag = "3")]
    branches: Vec<PhysicalPlanNode>,
    /// For each branch, whether it [uses a fast path](uses_fast_path).
    #[prost(bool, repeated, tag = "4")]
    fast_branches: Vec<bool>,
}

/// Encodes what DataFusion's own codec does not know. A user's code travels as its key, by which
/// the receiver finds it in its own [`Services`].
pub struct Codec {
    services: Arc<Services>,
}

impl Codec {
    /// A codec that finds operations in `services`.
    pub fn new(services: Arc<Services>) -> Self {
        Self { services }
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: ExecutionPlanRef,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(exec) = node.downcast_ref::<OperatorExec>() else {
            return internal_err!("`{}` cannot be encoded", node.name());
        };
        let Some(operator) = TaggedOperator::new(Arc::clone(exec.operator())) else {
            return internal_err!("`{}` is not in the codec's list", node.name());
        };
        let mut encoded = EncodedOperator {
            operator: serde_json::to_vec(&operator).map_err(external)?,
            ..EncodedOperator::default()
        };
        for expr in exec.exprs() {
            let expr = converter.physical_expr_to_proto(expr, self)?;
            encoded.exprs.push(expr);
        }
        for branch in exec.branches() {
            let plan = converter.execution_plan_to_proto(branch, self)?;
            encoded.branches.push(plan);
            encoded.fast_branches.push(uses_fast_path(branch));
        }
        encoded.encode(bytes).map_err(external)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[ExecutionPlanRef],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<ExecutionPlanRef> {
        let encoded = EncodedOperator::decode(bytes).map_err(external)?;
        let tagged: TaggedOperator = serde_json::from_slice(&encoded.operator).map_err(external)?;
        let operator = tagged.into_operator();
        let context = PhysicalPlanDecodeContext::new(context, self);

        let schema = operator.expr_schema(inputs);
        let mut exprs = Vec::new();
        for expr in &encoded.exprs {
            exprs.push(converter.proto_to_physical_expr(expr, &schema, &context)?);
        }
        let mut branches = Vec::new();
        for (branch, &is_fast) in encoded.branches.iter().zip(&encoded.fast_branches) {
            let mut branch = converter.proto_to_execution_plan(branch, &context)?;
            if is_fast {
                branch = fast_path::apply(branch)?;
            }
            branches.push(branch);
        }
        Ok(OperatorExec::build(
            operator,
            inputs.to_vec(),
            exprs,
            branches,
        ))
    }

    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        encode_function(FunctionKey::of_scalar(function), bytes)
    }

    fn try_decode_udf(&self, _: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        let key: FunctionKey = serde_json::from_slice(bytes).map_err(external)?;
        key.scalar(&self.services.operations).map_err(to_datafusion)
    }

    /// With no bytes, a worker would take DataFusion's function of the same name.
    fn try_encode_higher_order_function(
        &self,
        function: &HigherOrderUDF,
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        if LambdaFunction::named(function.name()).is_some() {
            bytes.extend(function.name().as_bytes());
        }
        Ok(())
    }

    fn try_decode_higher_order_function(
        &self,
        name: &str,
        _: &[u8],
    ) -> Result<Arc<HigherOrderUDF>> {
        LambdaFunction::named(name).ok_or_else(|| internal_datafusion_err!("no function `{name}`"))
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, bytes: &mut Vec<u8>) -> Result<()> {
        encode_function(FunctionKey::of_aggregate(function), bytes)
    }

    fn try_decode_udaf(&self, _: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        let key: FunctionKey = serde_json::from_slice(bytes).map_err(external)?;
        key.aggregate(&self.services.operations)
            .map_err(to_datafusion)
    }
}

/// DataFusion's functions have no key, and travel by name. Ours always travel by key: by the name
/// `sum` alone, another process would find DataFusion's function, which wraps on overflow.
fn encode_function(key: Option<FunctionKey>, bytes: &mut Vec<u8>) -> Result<()> {
    match key {
        Some(key) => serde_json::to_writer(bytes, &key).map_err(external),
        None => Ok(()),
    }
}

fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

impl fmt::Debug for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Codec")
    }
}
