//! An operator as a node of DataFusion's physical plan.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::OrderingRequirements;
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::InvariantLevel;
use datafusion::physical_plan::projection::{
    EmbeddedProjection, ProjectionExec, try_embed_projection,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, InputDistributionRequirements,
    PhysicalExpr, PlanProperties,
};
use futures::{FutureExt, StreamExt, TryStreamExt, future};
use tokio::task::yield_now;

use super::{Each, Operator, Plan, Shape, Size, Task};
use crate::error::to_datafusion;

#[derive(Clone, Debug)]
pub(crate) struct OperatorExec {
    operator: Operator,
    inputs: Vec<Plan>,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    /// Plans that run inside this operator's tasks. They are not its children, so no rule rearranges them.
    branches: Vec<Plan>,
    shape: Shape,
    properties: Arc<PlanProperties>,
}

impl OperatorExec {
    pub(crate) fn build(
        operator: impl Into<Operator>,
        inputs: Vec<Plan>,
        exprs: Vec<Arc<dyn PhysicalExpr>>,
        branches: Vec<Plan>,
    ) -> flumen_graph::Result<Plan> {
        Ok(Arc::new(Self::new(
            operator.into(),
            inputs,
            exprs,
            branches,
        )?))
    }

    /// An operator with one input and no expressions.
    pub(crate) fn over(operator: impl Into<Operator>, input: Plan) -> flumen_graph::Result<Plan> {
        Self::build(operator, vec![input], Vec::new(), Vec::new())
    }

    fn new(
        operator: Operator,
        inputs: Vec<Plan>,
        exprs: Vec<Arc<dyn PhysicalExpr>>,
        branches: Vec<Plan>,
    ) -> flumen_graph::Result<Self> {
        let shape = operator.shape(&inputs, &exprs)?;
        let properties = match operator {
            // It is added to a finished plan, whose order and partitioning must show through it.
            Operator::Probe(_) => Arc::clone(inputs[0].properties()),
            _ => Arc::new(shape.properties()),
        };
        Ok(Self {
            operator,
            inputs,
            exprs,
            branches,
            shape,
            properties,
        })
    }

    /// The operator of a node that is ours.
    pub(crate) fn operator_of(plan: &Plan) -> Option<&Operator> {
        plan.downcast_ref::<Self>().map(Self::operator)
    }

    pub(crate) fn operator(&self) -> &Operator {
        &self.operator
    }

    pub(crate) fn exprs(&self) -> &[Arc<dyn PhysicalExpr>] {
        &self.exprs
    }

    pub(crate) fn branches(&self) -> &[Plan] {
        &self.branches
    }

    pub(super) fn size(&self) -> Size {
        self.shape.size
    }

    pub(crate) fn describe(&self) -> String {
        self.operator.describe(
            &self
                .exprs
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>(),
        )
    }

    /// The same, with inputs and branches that yield what its own do.
    pub(crate) fn with_plans(&self, inputs: Vec<Plan>, branches: Vec<Plan>) -> Plan {
        Arc::new(Self {
            inputs,
            branches,
            ..self.clone()
        })
    }

    fn rebuilt(&self, operator: Operator, inputs: Vec<Plan>) -> Result<Self> {
        Self::new(operator, inputs, self.exprs.clone(), self.branches.clone())
            .map_err(to_datafusion)
    }
}

impl DisplayAs for OperatorExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe())
    }
}

impl ExecutionPlan for OperatorExec {
    fn name(&self) -> &str {
        self.operator.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    /// DataFusion would check the inputs' partitioning before our rules have arranged it. They check it last.
    fn check_invariants(&self, _: InvariantLevel) -> Result<()> {
        Ok(())
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(self.rebuilt(self.operator.clone(), inputs)?))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.exprs.iter().apply_until_stop(visit)
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let inputs = self.inputs.iter().enumerate();
        let needs: Vec<_> = inputs
            .map(|(index, input)| {
                self.operator
                    .arrangement(index)
                    .distribution(&input.schema())
            })
            .collect();
        match needs.as_slice() {
            [Distribution::KeyPartitioned(_), _, ..] => {
                InputDistributionRequirements::co_partitioned(needs)
            }
            _ => InputDistributionRequirements::new(needs),
        }
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        let inputs = self.inputs.iter().enumerate();
        inputs
            .map(|(index, input)| {
                self.operator
                    .arrangement(index)
                    .ordering(&input.schema())
                    .map(Into::into)
            })
            .collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.inputs.len()]
    }

    fn try_swapping_with_projection(&self, projection: &ProjectionExec) -> Result<Option<Plan>> {
        match &self.operator {
            Operator::Each(each) if each.kept.is_none() => try_embed_projection(projection, self),
            _ => Ok(None),
        }
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let task = Task::new(
            partition,
            context,
            self.schema(),
            &self.inputs,
            &self.exprs,
            &self.branches,
        );
        let rows = task
            .and_then(|task| self.operator.start(task))
            .map_err(to_datafusion)?;
        let rows = RecordBatchStreamAdapter::new(self.schema(), rows.map_err(to_datafusion));
        // A source yields after each batch, even an empty one. Only then can its task be cancelled, or an idle thread take
        // over a task that this one has woken.
        let yielding = match self.operator {
            Operator::Scan(_) | Operator::Unspool(_) => {
                rows.then(|rows| yield_now().map(|()| rows)).left_stream()
            }
            _ => cooperative(rows).right_stream(),
        };
        let filled = yielding.try_filter(|rows| future::ready(rows.num_rows() > 0));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            filled,
        )))
    }
}

/// An Each drops the columns that nothing reads before it repeats or filters them.
impl EmbeddedProjection for OperatorExec {
    fn with_projection(&self, kept: Option<Vec<usize>>) -> Result<Self> {
        match &self.operator {
            Operator::Each(each) => self.rebuilt(
                Each {
                    kept,
                    ..Each::clone(each)
                }
                .into(),
                self.inputs.clone(),
            ),
            _ => Ok(self.clone()),
        }
    }
}
