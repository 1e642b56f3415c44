//! A task's plan, to bytes and back.
//!
//! DataFusion's encoding drops some things in silence. Each is put back here, or else refused.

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
use datafusion::physical_plan::{PhysicalExpr, WindowExpr};
use datafusion_proto::physical_plan::{
    ComposedPhysicalExtensionCodec, DefaultPhysicalProtoConverter, PhysicalExtensionCodec,
    PhysicalPlanDecodeContext, PhysicalPlanNodeExt, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::physical_plan_node::PhysicalPlanType;
use datafusion_proto::protobuf::{PhysicalExprNode, PhysicalPlanNode, WindowAggExecNode};
use flumen_engine::{Codec, Services, is_tuned, tune};
use flumen_graph::Error;
use prost::Message;

use crate::Plan;
use crate::inlet::InletCodec;

#[derive(Message)]
struct Encoded {
    #[prost(message, required, tag = "1")]
    plan: PhysicalPlanNode,
    #[prost(bool, tag = "2")]
    tuned: bool,
}

/// Finds the operations that plans name in some services.
pub(crate) struct Wire(ComposedPhysicalExtensionCodec);

impl Wire {
    pub(crate) fn new(services: &Arc<Services>) -> Self {
        let engine = || Codec::new(Arc::clone(services));
        Self(ComposedPhysicalExtensionCodec::new(vec![
            Arc::new(engine()),
            Arc::new(InletCodec(engine())),
        ]))
    }

    pub(crate) fn encode(&self, plan: &Plan) -> Result<Vec<u8>> {
        Ok(Encoded {
            plan: Faithful.execution_plan_to_proto(plan, &self.0)?,
            tuned: is_tuned(plan),
        }
        .encode_to_vec())
    }

    pub(crate) fn decode(&self, bytes: &[u8], context: &TaskContext) -> Result<Plan> {
        let Encoded { plan, tuned } =
            Encoded::decode(bytes).map_err(|error| internal_datafusion_err!("{error}"))?;
        let plan = Faithful
            .proto_to_execution_plan(&plan, &PhysicalPlanDecodeContext::new(context, &self.0))?;
        if tuned { tune(plan) } else { Ok(plan) }
    }
}

struct Faithful;

impl PhysicalProtoConverterExtension for Faithful {
    fn execution_plan_to_proto(
        &self,
        plan: &Plan,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalPlanNode> {
        let mut encoded =
            PhysicalPlanNode::try_from_physical_plan_with_converter(Arc::clone(plan), codec, self)?;
        complete(plan, &mut encoded)?;
        Ok(encoded)
    }

    fn proto_to_execution_plan(
        &self,
        encoded: &PhysicalPlanNode,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Plan> {
        let plan = self.default_proto_to_execution_plan(encoded, context)?;
        match &encoded.physical_plan_type {
            Some(PhysicalPlanType::Window(window)) => restore_reversals(plan, window),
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
        encoded: &PhysicalExprNode,
        schema: &Schema,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        self.default_proto_to_physical_expr(encoded, schema, context)
    }
}

/// Adds what the encoding of one node lacks.
fn complete(plan: &Plan, encoded: &mut PhysicalPlanNode) -> Result<()> {
    let skipped = plan.downcast_ref().map(GlobalLimitExec::skip);
    if plan.fetch().max(skipped) > Some(u32::MAX as usize) {
        return refuse("a limit or an offset over 4,294,967,295", "leave it out");
    }
    match &mut encoded.physical_plan_type {
        // DataFusion encodes these inputs without asking the converter.
        Some(PhysicalPlanType::Extension(ours)) => plan
            .children()
            .into_iter()
            .zip(&mut ours.inputs)
            .try_for_each(|(input, encoded)| complete(input, encoded)),
        // These fields are private, and show only in `Debug`.
        Some(PhysicalPlanType::Window(window)) => {
            calls(plan)
                .iter()
                .zip(&mut window.window_expr)
                .try_for_each(|(call, encoded)| {
                    if let Some(function) = function(call).map(|function| format!("{function:?}")) {
                        encoded.ignore_nulls = function.ends_with("ignore_nulls: true }");
                        // Only an aggregate can be distinct, so the field is free to say that the function is reversed.
                        encoded.distinct = function
                            .rsplit_once("is_reversed: ")
                            .is_some_and(|(_, end)| end.starts_with("true"));
                    } else if format!("{call:?}").contains(" filter: Some(") {
                        return refuse(
                            "`FILTER` on a window function",
                            "write `sum(CASE WHEN c THEN x END) OVER …` instead",
                        );
                    }
                    Ok(())
                })
        }
        _ => Ok(()),
    }
}

fn refuse(what: &str, hint: &str) -> Result<()> {
    Err(DataFusionError::External(
        Error::mistake(format!("a cluster cannot run {what}"))
            .with_hint(hint)
            .into(),
    ))
}

/// The planner turns a window function around so that two windows can share a sort. `lag` then looks ahead.
fn restore_reversals(plan: Plan, encoded: &WindowAggExecNode) -> Result<Plan> {
    let input = Arc::clone(plan.children()[0]);
    let restored = calls(&plan)
        .iter()
        .zip(&encoded.window_expr)
        .map(|(call, encoded)| {
            let Some(function) = function(call).filter(|_| encoded.distinct) else {
                return Ok(Arc::clone(call));
            };
            let original = match function.fun().reverse_expr() {
                ReversedUDWF::Reversed(opposite) => opposite,
                ReversedUDWF::Identical | ReversedUDWF::NotSupported => Arc::clone(function.fun()),
            };
            let name = call.name().into();
            let original = create_udwf_window_expr(
                &original,
                function.args(),
                &input.schema(),
                name,
                encoded.ignore_nulls,
            )?;
            let reversed = original
                .reverse_expr()
                .ok_or_else(|| internal_datafusion_err!("a window has no reverse"))?;
            let frame = Arc::clone(call.get_window_frame());
            Ok(Arc::new(StandardWindowExpr::new(
                reversed,
                call.partition_by(),
                call.order_by(),
                frame,
            )) as _)
        });
    let (restored, is_partitioned) = (
        restored.collect::<Result<_>>()?,
        !encoded.partition_keys.is_empty(),
    );
    Ok(
        match plan
            .downcast_ref::<BoundedWindowAggExec>()
            .map(|window| window.input_order_mode.clone())
        {
            Some(mode) => Arc::new(BoundedWindowAggExec::try_new(
                restored,
                input,
                mode,
                is_partitioned,
            )?),
            None => Arc::new(WindowAggExec::try_new(restored, input, is_partitioned)?),
        },
    )
}

fn calls(window: &Plan) -> &[Arc<dyn WindowExpr>] {
    let bounded = window.downcast_ref().map(BoundedWindowAggExec::window_expr);
    bounded
        .or(window.downcast_ref().map(WindowAggExec::window_expr))
        .unwrap_or_default()
}

/// None for an aggregate.
fn function(call: &Arc<dyn WindowExpr>) -> Option<&WindowUDFExpr> {
    call.as_any()
        .downcast_ref::<StandardWindowExpr>()?
        .get_standard_func_expr()
        .as_any()
        .downcast_ref()
}
