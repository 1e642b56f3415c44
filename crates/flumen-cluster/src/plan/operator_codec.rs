//! Encodes one operator as bytes, and decodes it on a worker.
//!
//! `datafusion-proto` silently drops a few properties of a plan, which would change its result.
//! This module carries each of them across by other means:
//!
//! | Lost in DataFusion's encoding | What is done here |
//! |---|---|
//! | A limit or offset over 32 bits | Sent beside the operator |
//! | `FILTER` on an aggregate over a window | Nothing: the binder makes it an argument |
//! | `IGNORE NULLS` on a window function | Set in the encoded call |
//! | That the planner has reversed a window function | Flagged, and reversed again when decoded |

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::ReversedUDWF;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_expr::window::StandardWindowExpr;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::windows::{
    BoundedWindowAggExec, WindowAggExec, WindowUDFExpr, create_udwf_window_expr,
};
use datafusion::physical_plan::{
    ExecutionPlan, PhysicalExpr, WindowExpr, replace_children_if_necessary,
};
use datafusion_proto::physical_plan::{
    DefaultPhysicalProtoConverter, PhysicalExtensionCodec, PhysicalPlanDecodeContext,
    PhysicalPlanNodeExt, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::physical_plan_node::PhysicalPlanType;
use datafusion_proto::protobuf::{
    PhysicalExprNode, PhysicalPlanNode, PhysicalWindowExprNode, WindowAggExecNode,
};
use flumen_exec::{ExecutionPlanRef, workarounds};
use flumen_tables::Services;
use prost::Message;

use super::extensions::OperatorExtensions;
use super::placeholder::PlaceholderExec;

#[derive(Message)]
struct OperatorProto {
    #[prost(message, required, tag = "1")]
    operator: PhysicalPlanNode,
    /// The operator's limit and offset, if they are too large for `operator`.
    #[prost(message, optional, tag = "2")]
    large_limit: Option<LimitProto>,
}

#[derive(Clone, Copy, Message)]
struct LimitProto {
    #[prost(uint64, tag = "1")]
    offset: u64,
    #[prost(uint64, optional, tag = "2")]
    limit: Option<u64>,
}

/// Encodes and decodes DataFusion's operators and the engine's, one at a time.
pub(crate) struct OperatorCodec {
    services: Arc<Services>,
}

impl OperatorCodec {
    /// Decoding looks up the operations that a plan names in `services`. Encoding needs none.
    pub(crate) fn new(services: Arc<Services>) -> Self {
        Self { services }
    }

    /// Encodes the operator at the top of `plan`, without its inputs.
    pub(super) fn encode(&self, plan: &ExecutionPlanRef) -> Result<Bytes> {
        let mut inputs: Vec<ExecutionPlanRef> = Vec::new();
        for (index, input) in plan.children().into_iter().enumerate() {
            inputs.push(Arc::new(PlaceholderExec::for_input(index, input)));
        }
        let mut operator = replace_children_if_necessary(Arc::clone(plan), inputs)?;
        let large_limit = large_limit(plan);
        if large_limit.is_some() {
            let small = LimitProto {
                offset: 0,
                limit: Some(1),
            };
            operator = with_limit(&operator, small)?;
        }
        let extensions = OperatorExtensions::new(&self.services, Vec::new());
        let proto = OperatorProto {
            operator: LosslessConverter.execution_plan_to_proto(&operator, &extensions)?,
            large_limit,
        };
        Ok(proto.encode_to_vec().into())
    }

    pub(super) fn decode(
        &self,
        bytes: &[u8],
        inputs: Vec<ExecutionPlanRef>,
        context: &TaskContext,
    ) -> Result<ExecutionPlanRef> {
        let proto =
            OperatorProto::decode(bytes).map_err(|error| internal_datafusion_err!("{error}"))?;
        let extensions = OperatorExtensions::new(&self.services, inputs);
        let context = PhysicalPlanDecodeContext::new(context, &extensions);
        let operator = LosslessConverter.proto_to_execution_plan(&proto.operator, &context)?;
        match proto.large_limit {
            Some(limit) => with_limit(&operator, limit),
            None => Ok(operator),
        }
    }

    /// Encodes what is known of some rows, for the leaf that reads them in another stage.
    pub(super) fn encode_properties(
        &self,
        equivalences: EquivalenceProperties,
        partitions: usize,
    ) -> Result<Bytes> {
        let leaf: ExecutionPlanRef = Arc::new(PlaceholderExec::new(equivalences, partitions));
        self.encode(&leaf)
    }

    pub(super) fn decode_properties(
        &self,
        bytes: &[u8],
        context: &TaskContext,
    ) -> Result<PlaceholderExec> {
        let decoded = self.decode(bytes, Vec::new(), context)?;
        let leaf = decoded.downcast_ref::<PlaceholderExec>().cloned();
        leaf.ok_or_else(|| internal_datafusion_err!("a shuffle has no properties"))
    }
}

/// The limit and the offset of an operator, if either takes more than 32 bits.
fn large_limit(operator: &ExecutionPlanRef) -> Option<LimitProto> {
    let limit = operator.fetch().map(|limit| limit as u64);
    let offset = operator.downcast_ref().map_or(0, GlobalLimitExec::skip) as u64;
    let is_large = offset.max(limit.unwrap_or(0)) > u64::from(u32::MAX);
    is_large.then_some(LimitProto { offset, limit })
}

fn with_limit(operator: &ExecutionPlanRef, limit: LimitProto) -> Result<ExecutionPlanRef> {
    let fetch = limit.limit.map(|limit| limit as usize);
    if let Some(global) = operator.downcast_ref::<GlobalLimitExec>() {
        let input = Arc::clone(global.input());
        let skip = limit.offset as usize;
        Ok(Arc::new(GlobalLimitExec::new(input, skip, fetch)))
    } else if let Some(local) = operator.downcast_ref::<LocalLimitExec>()
        && let Some(fetch) = fetch
    {
        let input = Arc::clone(local.input());
        Ok(Arc::new(LocalLimitExec::new(input, fetch)))
    } else {
        let limited = operator.with_fetch(fetch);
        limited.ok_or_else(|| internal_datafusion_err!("`{}` takes no limit", operator.name()))
    }
}

/// DataFusion's conversion to and from protobuf, with the corrections that this module lists.
struct LosslessConverter;

impl PhysicalProtoConverterExtension for LosslessConverter {
    fn execution_plan_to_proto(
        &self,
        plan: &Arc<dyn ExecutionPlan>,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalPlanNode> {
        let mut proto =
            PhysicalPlanNode::try_from_physical_plan_with_converter(Arc::clone(plan), codec, self)?;
        add_lost_properties(plan, &mut proto)?;
        Ok(proto)
    }

    fn proto_to_execution_plan(
        &self,
        proto: &PhysicalPlanNode,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = self.default_proto_to_execution_plan(proto, context)?;
        match &proto.physical_plan_type {
            Some(PhysicalPlanType::Window(window)) => restore_reversed_calls(&plan, window),
            _ => Ok(plan),
        }
    }

    fn physical_expr_to_proto(
        &self,
        expr: &Arc<dyn PhysicalExpr>,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalExprNode> {
        DefaultPhysicalProtoConverter {}.physical_expr_to_proto(expr, codec)
    }

    fn proto_to_physical_expr(
        &self,
        proto: &PhysicalExprNode,
        schema: &Schema,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        self.default_proto_to_physical_expr(proto, schema, context)
    }
}

/// Adds to `proto` what DataFusion's encoding of the node `plan` has left out.
fn add_lost_properties(plan: &Arc<dyn ExecutionPlan>, proto: &mut PhysicalPlanNode) -> Result<()> {
    if large_limit(plan).is_some() {
        // Only an operator inside another's branch gets here with one.
        return internal_err!("the limit of `{}` cannot be encoded", plan.name());
    }
    match &mut proto.physical_plan_type {
        // DataFusion encodes the inputs of an extension node without calling the converter.
        Some(PhysicalPlanType::Extension(extension)) => {
            for (input, input_proto) in plan.children().into_iter().zip(&mut extension.inputs) {
                add_lost_properties(input, input_proto)?;
            }
        }
        Some(PhysicalPlanType::Window(window)) => {
            for (call, call_proto) in window_calls(plan).iter().zip(&mut window.window_expr) {
                add_window_flags(call, call_proto);
            }
        }
        _ => {}
    }
    Ok(())
}

fn add_window_flags(call: &Arc<dyn WindowExpr>, proto: &mut PhysicalWindowExprNode) {
    if let Some(function) = window_function(call) {
        proto.ignore_nulls = workarounds::ignores_nulls(function);
        // Only an aggregate can be distinct, so for a window function that field is free.
        proto.distinct = workarounds::is_reversed(function);
    }
}

/// Rebuilds a decoded window operator with the calls that were flagged as reversed.
///
/// The planner reverses a window function when that lets two windows share a sort. A reversed `lag`
/// looks ahead, for example. Decoding alone would give a function that looks the wrong way.
fn restore_reversed_calls(
    window: &Arc<dyn ExecutionPlan>,
    proto: &WindowAggExecNode,
) -> Result<Arc<dyn ExecutionPlan>> {
    let input = Arc::clone(window.children()[0]);
    let mut calls = Vec::new();
    for (call, call_proto) in window_calls(window).iter().zip(&proto.window_expr) {
        let is_reversed = call_proto.distinct;
        calls.push(match window_function(call) {
            Some(function) if is_reversed => {
                reversed_call(call, function, &input, call_proto.ignore_nulls)?
            }
            _ => Arc::clone(call),
        });
    }
    let is_partitioned = !proto.partition_keys.is_empty();
    if let Some(bounded) = window.downcast_ref::<BoundedWindowAggExec>() {
        let mode = bounded.input_order_mode.clone();
        let bounded = BoundedWindowAggExec::try_new(calls, input, mode, is_partitioned)?;
        Ok(Arc::new(bounded))
    } else {
        let unbounded = WindowAggExec::try_new(calls, input, is_partitioned)?;
        Ok(Arc::new(unbounded))
    }
}

/// Makes a call with the same function as `call`, but marked as reversed. DataFusion sets that mark
/// only in `reverse_expr`, so this goes back to the function that the user wrote, and reverses it.
fn reversed_call(
    call: &Arc<dyn WindowExpr>,
    function: &WindowUDFExpr,
    input: &Arc<dyn ExecutionPlan>,
    ignore_nulls: bool,
) -> Result<Arc<dyn WindowExpr>> {
    let original = match function.fun().reverse_expr() {
        ReversedUDWF::Reversed(opposite) => opposite,
        ReversedUDWF::Identical | ReversedUDWF::NotSupported => Arc::clone(function.fun()),
    };
    let original = create_udwf_window_expr(
        &original,
        function.args(),
        &input.schema(),
        call.name().into(),
        ignore_nulls,
    )?;
    let reversed = original
        .reverse_expr()
        .ok_or_else(|| internal_datafusion_err!("a window has no reverse"))?;
    Ok(Arc::new(StandardWindowExpr::new(
        reversed,
        call.partition_by(),
        call.order_by(),
        Arc::clone(call.get_window_frame()),
    )))
}

/// The calls of a window operator of either kind.
fn window_calls(plan: &Arc<dyn ExecutionPlan>) -> &[Arc<dyn WindowExpr>] {
    if let Some(window) = plan.downcast_ref::<BoundedWindowAggExec>() {
        window.window_expr()
    } else if let Some(window) = plan.downcast_ref::<WindowAggExec>() {
        window.window_expr()
    } else {
        &[]
    }
}

/// The window function that is called, such as `lag`, or `None` for an aggregate such as `sum`.
fn window_function(call: &Arc<dyn WindowExpr>) -> Option<&WindowUDFExpr> {
    let standard = call.as_any().downcast_ref::<StandardWindowExpr>()?;
    standard.get_standard_func_expr().as_any().downcast_ref()
}
