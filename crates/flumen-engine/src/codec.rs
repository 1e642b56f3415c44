//! Our operators and functions, to bytes and back.

use std::fmt;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::{PhysicalExprNode, PhysicalPlanNode};
use prost::Message;

use crate::error::to_datafusion;
use crate::exec::{Operator, OperatorExec};
use crate::functions::FunctionKey;
use crate::{Services, tune};

/// Encodes what DataFusion's own codec does not know. Code travels as its key, and is found in the [`Services`].
pub struct Codec(Arc<Services>);

impl Codec {
    /// A codec that finds operations in `services`.
    pub fn new(services: Arc<Services>) -> Self {
        Self(services)
    }
}

#[derive(Message)]
struct Encoded {
    #[prost(bytes, tag = "1")]
    operator: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    exprs: Vec<PhysicalExprNode>,
    #[prost(message, repeated, tag = "3")]
    branches: Vec<PhysicalPlanNode>,
    /// Whether each branch [`is_tuned`].
    #[prost(bool, repeated, tag = "4")]
    tuned: Vec<bool>,
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(exec) = node.downcast_ref::<OperatorExec>() else {
            return internal_err!("`{}` cannot be encoded", node.name());
        };
        let encoded = Encoded {
            operator: serde_json::to_vec(exec.operator()).map_err(external)?,
            exprs: exec
                .exprs()
                .iter()
                .map(|expr| converter.physical_expr_to_proto(expr, self))
                .collect::<Result<_>>()?,
            branches: exec
                .branches()
                .iter()
                .map(|plan| converter.execution_plan_to_proto(plan, self))
                .collect::<Result<_>>()?,
            tuned: exec.branches().iter().map(is_tuned).collect(),
        };
        encoded.encode(bytes).map_err(external)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let encoded = Encoded::decode(bytes).map_err(external)?;
        let operator: Operator = serde_json::from_slice(&encoded.operator).map_err(external)?;
        let (context, schema) = (
            PhysicalPlanDecodeContext::new(context, self),
            operator.expr_schema(inputs),
        );
        let exprs = encoded
            .exprs
            .iter()
            .map(|expr| converter.proto_to_physical_expr(expr, &schema, &context));
        let branches = encoded
            .branches
            .iter()
            .zip(&encoded.tuned)
            .map(|(plan, &tuned)| {
                converter
                    .proto_to_execution_plan(plan, &context)
                    .and_then(if tuned { tune } else { Ok })
            });
        let (exprs, branches) = (
            exprs.collect::<Result<_>>()?,
            branches.collect::<Result<_>>()?,
        );
        OperatorExec::build(operator, inputs.to_vec(), exprs, branches).map_err(to_datafusion)
    }

    // Ours are always spelled out: by its name alone, another process would find DataFusion's `sum`, which wraps.
    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        FunctionKey::of_scalar(function).map_or(Ok(()), |key| {
            serde_json::to_writer(bytes, &key).map_err(external)
        })
    }

    fn try_decode_udf(&self, _: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        serde_json::from_slice::<FunctionKey>(bytes)
            .map_err(external)?
            .scalar(&self.0.operations)
            .map_err(to_datafusion)
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, bytes: &mut Vec<u8>) -> Result<()> {
        FunctionKey::of_aggregate(function).map_or(Ok(()), |key| {
            serde_json::to_writer(bytes, &key).map_err(external)
        })
    }

    fn try_decode_udaf(&self, _: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        serde_json::from_slice::<FunctionKey>(bytes)
            .map_err(external)?
            .aggregate(&self.0.operations)
            .map_err(to_datafusion)
    }
}

/// A plan is encoded as its plain twin. If it was tuned, whoever decodes it should [`tune`] it again.
pub fn is_tuned(plan: &Arc<dyn ExecutionPlan>) -> bool {
    plan.downcast_delegate().is_some() || plan.children().into_iter().any(is_tuned)
}

fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

impl fmt::Debug for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Codec")
    }
}
