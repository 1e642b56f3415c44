//! Faster ways to run some of DataFusion's operators.
//!
//! A tuned node is its plain twin in every respect but how it executes: it is planned, explained and encoded as that.

mod extremes;
mod group;
mod handover;
mod sort;

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::OrderingRequirements;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::proto::ExecutionPlanEncodeCtx;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements, PhysicalExpr,
    PlanProperties, replace_children_if_necessary,
};
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use self::group::TextGroups;
use self::sort::MemorySort;
use crate::exec::Plan;

type Batches = BoxStream<'static, Result<RecordBatch>>;

/// The same plan, with each operator that has a faster way taking it.
pub fn tune(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    Ok(plan
        .transform_up(|node| {
            Ok(TunedExec::of(&node).map_or(Transformed::no(node), Transformed::yes))
        })?
        .data)
}

#[derive(Debug)]
struct TunedExec {
    twin: Plan,
    way: Way,
    metrics: ExecutionPlanMetricsSet,
}

#[derive(Debug)]
enum Way {
    Groups(TextGroups),
    Sort(MemorySort),
}

impl TunedExec {
    fn of(twin: &Plan) -> Option<Plan> {
        let way = TextGroups::of(twin)
            .map(Way::Groups)
            .or_else(|| MemorySort::of(twin).map(Way::Sort))?;
        Some(Arc::new(Self {
            twin: Arc::clone(twin),
            way,
            metrics: ExecutionPlanMetricsSet::new(),
        }))
    }
}

impl DisplayAs for TunedExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.twin.fmt_as(format, f)
    }
}

impl ExecutionPlan for TunedExec {
    fn name(&self) -> &str {
        self.twin.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(self.twin.as_ref())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.twin.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.twin.children()
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        let twin = replace_children_if_necessary(Arc::clone(&self.twin), inputs)?;
        Ok(Self::of(&twin).unwrap_or(twin))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.twin.apply_expressions(visit)
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        self.twin.input_distribution_requirements()
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        self.twin.required_input_ordering()
    }

    fn try_to_proto(
        &self,
        context: &ExecutionPlanEncodeCtx<'_>,
    ) -> Result<Option<PhysicalPlanNode>> {
        self.twin.try_to_proto(context)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let busy = metrics.elapsed_compute().clone();
        let rows = match &self.way {
            Way::Groups(groups) => groups.run(partition, context, busy)?,
            Way::Sort(sort) if sort.is_likely_to_fit(&context) => {
                sort.run(partition, context, busy)?
            }
            Way::Sort(_) => Box::pin(self.twin.execute(partition, context)?),
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            rows.map_ok(move |rows| rows.record_output(&metrics)),
        )))
    }
}
