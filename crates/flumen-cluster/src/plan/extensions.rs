//! Encodes the parts of a sealed operator that are not DataFusion's own.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, HigherOrderUDF, ScalarUDF};
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{
    ComposedPhysicalExtensionCodec, PhysicalExtensionCodec, PhysicalProtoConverterExtension,
};
use flumen_exec::Codec;
use flumen_tables::Services;

use super::placeholder::PlaceholderCodec;

/// Operators are the engine's or placeholders, and all functions are the engine's. DataFusion's
/// composed codec alone would not hand on the functions that take a lambda.
#[derive(Debug)]
pub(super) struct OperatorExtensions {
    operators: ComposedPhysicalExtensionCodec,
    functions: Codec,
}

impl OperatorExtensions {
    /// `inputs` are what the placeholders for an operator's inputs are decoded as.
    pub(super) fn new(services: &Arc<Services>, inputs: Vec<Arc<dyn ExecutionPlan>>) -> Self {
        let engine_codec = || Codec::new(Arc::clone(services));
        Self {
            operators: ComposedPhysicalExtensionCodec::new(vec![
                Arc::new(engine_codec()),
                Arc::new(PlaceholderCodec::new(engine_codec(), inputs)),
            ]),
            functions: engine_codec(),
        }
    }
}

impl PhysicalExtensionCodec for OperatorExtensions {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        self.operators.try_encode(node, bytes, converter)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.operators.try_decode(bytes, inputs, context, converter)
    }

    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        self.functions.try_encode_udf(function, bytes)
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        self.functions.try_decode_udf(name, bytes)
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, bytes: &mut Vec<u8>) -> Result<()> {
        self.functions.try_encode_udaf(function, bytes)
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        self.functions.try_decode_udaf(name, bytes)
    }

    fn try_encode_higher_order_function(
        &self,
        function: &HigherOrderUDF,
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        self.functions
            .try_encode_higher_order_function(function, bytes)
    }

    fn try_decode_higher_order_function(
        &self,
        name: &str,
        bytes: &[u8],
    ) -> Result<Arc<HigherOrderUDF>> {
        self.functions.try_decode_higher_order_function(name, bytes)
    }
}
