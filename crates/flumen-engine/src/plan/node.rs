//! An operator as a node of DataFusion's logical plan.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::Fields;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};

use crate::error::to_datafusion;
use crate::exec::{Operator, OperatorExec, Plan};

#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// Also its identity: nodes of one kind and the same inputs are still different steps.
    kind: Arc<Kind>,
    inputs: Vec<LogicalPlan>,
    exprs: Vec<Expr>,
    schema: DFSchemaRef,
}

#[derive(Debug)]
enum Kind {
    /// Passes its input's columns on, and finds those that it needs through its expressions.
    Through {
        operator: Operator,
        appended: Fields,
        lets_filters_pass: bool,
    },
    /// Finds its inputs' columns by position, so it needs them all.
    Closed(Operator),
    /// A leaf that has been planned.
    Ready(Plan),
}

impl Node {
    pub(crate) fn through(
        operator: impl Into<Operator>,
        input: LogicalPlan,
        exprs: Vec<Expr>,
        appended: Fields,
        lets_filters_pass: bool,
    ) -> Result<LogicalPlan> {
        let schema = extended(&input, &appended)?;
        Ok(Self::plan(
            Kind::Through {
                operator: operator.into(),
                appended,
                lets_filters_pass,
            },
            vec![input],
            exprs,
            schema,
        ))
    }

    pub(crate) fn closed(
        operator: impl Into<Operator>,
        inputs: Vec<LogicalPlan>,
        fields: Fields,
    ) -> Result<LogicalPlan> {
        let schema = Arc::new(DFSchema::from_unqualified_fields(fields, HashMap::new())?);
        Ok(Self::plan(
            Kind::Closed(operator.into()),
            inputs,
            Vec::new(),
            schema,
        ))
    }

    pub(crate) fn sink(operator: impl Into<Operator>, input: LogicalPlan) -> LogicalPlan {
        Self::plan(
            Kind::Closed(operator.into()),
            vec![input],
            Vec::new(),
            Arc::new(DFSchema::empty()),
        )
    }

    pub(super) fn ready(plan: Plan, schema: DFSchemaRef) -> LogicalPlan {
        Self::plan(Kind::Ready(plan), Vec::new(), Vec::new(), schema)
    }

    fn plan(
        kind: Kind,
        inputs: Vec<LogicalPlan>,
        exprs: Vec<Expr>,
        schema: DFSchemaRef,
    ) -> LogicalPlan {
        LogicalPlan::Extension(Extension {
            node: Arc::new(Self {
                kind: Arc::new(kind),
                inputs,
                exprs,
                schema,
            }),
        })
    }

    fn identity(&self) -> (usize, &[LogicalPlan], &[Expr]) {
        (Arc::as_ptr(&self.kind).addr(), &self.inputs, &self.exprs)
    }
}

fn extended(input: &LogicalPlan, appended: &Fields) -> Result<DFSchemaRef> {
    let passed = input
        .schema()
        .iter()
        .map(|(qualifier, field)| (qualifier.cloned(), Arc::clone(field)));
    let fields = passed
        .chain(appended.iter().map(|field| (None, Arc::clone(field))))
        .collect();
    Ok(Arc::new(DFSchema::new_with_metadata(
        fields,
        HashMap::new(),
    )?))
}

impl UserDefinedLogicalNodeCore for Node {
    fn name(&self) -> &str {
        match &*self.kind {
            Kind::Through { operator, .. } | Kind::Closed(operator) => operator.name(),
            Kind::Ready(plan) => plan.name(),
        }
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.exprs.clone()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(UserDefinedLogicalNodeCore::name(self))
    }

    fn with_exprs_and_inputs(&self, exprs: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let schema = match &*self.kind {
            Kind::Through { appended, .. } => extended(&inputs[0], appended)?,
            _ => Arc::clone(&self.schema),
        };
        Ok(Self {
            kind: Arc::clone(&self.kind),
            inputs,
            exprs,
            schema,
        })
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        let fields = match &*self.kind {
            Kind::Through {
                appended,
                lets_filters_pass: true,
                ..
            } => appended,
            _ => self.schema.fields(),
        };
        fields.iter().map(|field| field.name().clone()).collect()
    }

    fn necessary_children_exprs(&self, wanted: &[usize]) -> Option<Vec<Vec<usize>>> {
        let needed = self
            .inputs
            .iter()
            .map(|input| input.schema().fields().len())
            .map(|width| match &*self.kind {
                Kind::Through { .. } => wanted
                    .iter()
                    .copied()
                    .filter(|&column| column < width)
                    .collect(),
                _ => (0..width).collect(),
            });
        Some(needed.collect())
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Node {}

impl PartialOrd for Node {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.identity().partial_cmp(&other.identity())
    }
}

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

pub(super) struct NodePlanner;

#[async_trait]
impl ExtensionPlanner for NodePlanner {
    async fn plan_extension(
        &self,
        planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        logical_inputs: &[&LogicalPlan],
        inputs: &[Plan],
        session: &dyn Session,
        context: &PhysicalPlanningContext,
    ) -> Result<Option<Plan>> {
        let Some(node) = node.as_any().downcast_ref::<Node>() else {
            return Ok(None);
        };
        let operator = match &*node.kind {
            Kind::Ready(plan) => return Ok(Some(Arc::clone(plan))),
            Kind::Through { operator, .. } | Kind::Closed(operator) => operator.clone(),
        };
        let exprs = node.exprs.iter().map(|expr| {
            planner.create_physical_expr(expr, logical_inputs[0].schema(), session, context)
        });
        OperatorExec::build(
            operator,
            inputs.to_vec(),
            exprs.collect::<Result<_>>()?,
            Vec::new(),
        )
        .map(Some)
        .map_err(to_datafusion)
    }
}
