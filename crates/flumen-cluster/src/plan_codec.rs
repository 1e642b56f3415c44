//! Encodes a task's plan as bytes, and decodes it on a worker.
//!
//! `datafusion-proto` silently drops a few properties of a plan, which would change its result.
//! This module carries each of them across by other means, or refuses the plan:
//!
//! | Lost in DataFusion's encoding | What is done here |
//! |---|---|
//! | A limit or offset over 32 bits | Refused |
//! | `FILTER` on an aggregate over a window | Refused |
//! | `IGNORE NULLS` on a window function | Set in the encoded call |
//! | That the planner has reversed a window function | Flagged, and reversed again when decoded |

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::ReversedUDWF;
use datafusion::physical_expr::window::StandardWindowExpr;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::windows::{
    BoundedWindowAggExec, WindowAggExec, WindowUDFExpr, create_udwf_window_expr,
};
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr, WindowExpr};
use datafusion_proto::physical_plan::{
    DefaultPhysicalProtoConverter, PhysicalExtensionCodec, PhysicalPlanDecodeContext,
    PhysicalPlanNodeExt, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::physical_plan_node::PhysicalPlanType;
use datafusion_proto::protobuf::{
    PhysicalExprNode, PhysicalPlanNode, PhysicalWindowExprNode, WindowAggExecNode,
};
use flumen_base::Error;
use flumen_exec::{fast_path, workarounds};
use flumen_tables::Services;
use prost::Message;

use crate::task_extensions::TaskExtensions;

#[derive(Message)]
struct TaskPlanProto {
    #[prost(message, required, tag = "1")]
    plan: PhysicalPlanNode,
    /// The engine encodes a fast path as the DataFusion operators that it replaces. This flag tells
    /// the worker to put the fast paths back.
    #[prost(bool, tag = "2")]
    has_fast_paths: bool,
    /// The queries that web addresses hide, without which the worker could not request them.
    #[prost(string, repeated, tag = "3")]
    queries: Vec<String>,
}

/// Encodes and decodes plans of DataFusion's operators, the engine's, and shuffle inputs.
pub(crate) struct TaskPlanCodec {
    extensions: TaskExtensions,
}

impl TaskPlanCodec {
    /// Decoding looks up the operations that a plan names in `services`. Encoding needs none.
    pub(crate) fn new(services: &Arc<Services>) -> Self {
        Self {
            extensions: TaskExtensions::new(services),
        }
    }

    pub(crate) fn encode(&self, plan: &Arc<dyn ExecutionPlan>) -> Result<Vec<u8>> {
        let proto = TaskPlanProto {
            plan: LosslessConverter.execution_plan_to_proto(plan, &self.extensions)?,
            has_fast_paths: fast_path::uses_fast_path(plan),
            queries: flumen_taps::hidden_queries(),
        };
        Ok(proto.encode_to_vec())
    }

    pub(crate) fn decode(
        &self,
        bytes: &[u8],
        context: &TaskContext,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let proto =
            TaskPlanProto::decode(bytes).map_err(|error| internal_datafusion_err!("{error}"))?;
        for query in &proto.queries {
            flumen_taps::remember_query(query);
        }
        let context = PhysicalPlanDecodeContext::new(context, &self.extensions);
        let plan = LosslessConverter.proto_to_execution_plan(&proto.plan, &context)?;
        if proto.has_fast_paths {
            fast_path::apply(plan)
        } else {
            Ok(plan)
        }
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
    let limit = plan.fetch().unwrap_or(0);
    let offset = plan.downcast_ref().map_or(0, GlobalLimitExec::skip);
    if limit.max(offset) > u32::MAX as usize {
        return Err(unsupported(
            "a limit or an offset over 4,294,967,295",
            "leave it out",
        ));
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
                add_window_flags(call, call_proto)?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn add_window_flags(call: &Arc<dyn WindowExpr>, proto: &mut PhysicalWindowExprNode) -> Result<()> {
    if let Some(function) = window_function(call) {
        proto.ignore_nulls = workarounds::ignores_nulls(function);
        // Only an aggregate can be distinct, so for a window function that field is free.
        proto.distinct = workarounds::is_reversed(function);
    } else if workarounds::has_filter(call.as_ref()) {
        return Err(unsupported(
            "`FILTER` on a window function",
            "write `sum(CASE WHEN c THEN x END) OVER …` instead",
        ));
    }
    Ok(())
}

fn unsupported(what: &str, hint: &str) -> DataFusionError {
    let error = Error::mistake(format!("a cluster cannot run {what}")).with_hint(hint);
    DataFusionError::External(error.into())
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
