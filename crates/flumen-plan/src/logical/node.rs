//! One of Flumen's operators as a node of DataFusion's logical plan.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::Fields;
use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use flumen_exec::{ExecutionPlanRef, OperatorRef, PhysicalOperator};

use crate::graph::StepId;

/// The only extension node in Flumen's logical plans. It holds a physical operator, which the
/// optimiser cannot see into, and tells the optimiser which columns and filters may pass.
#[derive(Clone, Debug)]
pub struct OperatorNode {
    /// The address is also the node's identity, since two steps are different even if their
    /// operators and inputs are alike. Copies that the optimiser makes keep it.
    kind: Arc<OperatorNodeKind>,
    inputs: Vec<LogicalPlan>,
    exprs: Vec<Expr>,
    schema: DFSchemaRef,
}

#[derive(Debug)]
enum OperatorNodeKind {
    /// Passes its input's columns on, followed by `appended`. It reads columns only through its
    /// expressions, so the others can be pruned.
    Extending {
        /// None for an operator that the optimiser has inserted.
        step: Option<StepId>,
        operator: OperatorRef,
        appended: Fields,
        pushdown: FilterPushdown,
    },
    /// Finds its inputs' columns by position, so it needs them all.
    Positional { step: StepId, operator: OperatorRef },
    /// A leaf that has its physical plan already.
    Planned(ExecutionPlanRef),
}

/// Whether the optimiser may move a filter on the input's columns to before an operator.
#[derive(Clone, Copy, Debug)]
pub(crate) enum FilterPushdown {
    Allowed,
    Blocked,
}

impl OperatorNode {
    /// A plan that ends in an operator that takes all the columns of `input`, and yields nothing.
    pub fn sink(step: StepId, operator: impl PhysicalOperator, input: LogicalPlan) -> LogicalPlan {
        let kind = OperatorNodeKind::Positional {
            step,
            operator: Arc::new(operator),
        };
        Self::plan(kind, vec![input], Vec::new(), Arc::new(DFSchema::empty()))
    }

    /// A leaf that stands for a physical plan, whose columns are those of `schema`.
    pub fn planned(plan: ExecutionPlanRef, schema: DFSchemaRef) -> LogicalPlan {
        Self::plan(
            OperatorNodeKind::Planned(plan),
            Vec::new(),
            Vec::new(),
            schema,
        )
    }

    /// An operator that reads `exprs`, and yields the columns of `input` and then `appended`.
    pub(crate) fn extending(
        step: StepId,
        operator: impl PhysicalOperator,
        input: LogicalPlan,
        exprs: Vec<Expr>,
        appended: Fields,
        pushdown: FilterPushdown,
    ) -> Result<LogicalPlan> {
        let schema = extended_schema(&input, &appended)?;
        let kind = OperatorNodeKind::Extending {
            step: Some(step),
            operator: Arc::new(operator),
            appended,
            pushdown,
        };
        Ok(Self::plan(kind, vec![input], exprs, schema))
    }

    /// An operator that belongs to no step, reads `exprs`, and yields the columns of `input`.
    pub(crate) fn inserted(
        operator: impl PhysicalOperator,
        input: LogicalPlan,
        exprs: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        let schema = extended_schema(&input, &Fields::empty())?;
        let kind = OperatorNodeKind::Extending {
            step: None,
            operator: Arc::new(operator),
            appended: Fields::empty(),
            pushdown: FilterPushdown::Blocked,
        };
        Ok(Self::plan(kind, vec![input], exprs, schema))
    }

    /// An operator that takes all the columns of its inputs, and yields `fields`.
    pub(crate) fn positional(
        step: StepId,
        operator: impl PhysicalOperator,
        inputs: Vec<LogicalPlan>,
        fields: Fields,
    ) -> Result<LogicalPlan> {
        let schema = Arc::new(DFSchema::from_unqualified_fields(fields, HashMap::new())?);
        let kind = OperatorNodeKind::Positional {
            step,
            operator: Arc::new(operator),
        };
        Ok(Self::plan(kind, inputs, Vec::new(), schema))
    }

    /// An operator that takes all the columns of `input`, and yields the same ones.
    pub fn passing_on(
        step: StepId,
        operator: impl PhysicalOperator,
        input: LogicalPlan,
    ) -> Result<LogicalPlan> {
        let fields = input.schema().fields().clone();
        Self::positional(step, operator, vec![input], fields)
    }

    /// The node at the top of a plan, if it is one of these.
    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
            _ => None,
        }
    }

    /// The operator, unless the node is a [planned](Self::planned) leaf.
    pub fn operator(&self) -> Option<&OperatorRef> {
        match &*self.kind {
            OperatorNodeKind::Extending { operator, .. }
            | OperatorNodeKind::Positional { operator, .. } => Some(operator),
            OperatorNodeKind::Planned(_) => None,
        }
    }

    /// The step that made the node, if one did.
    pub fn step(&self) -> Option<StepId> {
        match &*self.kind {
            OperatorNodeKind::Extending { step, .. } => *step,
            OperatorNodeKind::Positional { step, .. } => Some(*step),
            OperatorNodeKind::Planned(_) => None,
        }
    }

    /// The physical plan, if the node is a [planned](Self::planned) leaf.
    pub fn physical_plan(&self) -> Option<&ExecutionPlanRef> {
        match &*self.kind {
            OperatorNodeKind::Planned(plan) => Some(plan),
            _ => None,
        }
    }

    /// The expressions that the operator is given, over the columns of its first input.
    pub fn exprs(&self) -> &[Expr] {
        &self.exprs
    }

    fn plan(
        kind: OperatorNodeKind,
        inputs: Vec<LogicalPlan>,
        exprs: Vec<Expr>,
        schema: DFSchemaRef,
    ) -> LogicalPlan {
        let node = Self {
            kind: Arc::new(kind),
            inputs,
            exprs,
            schema,
        };
        LogicalPlan::Extension(Extension {
            node: Arc::new(node),
        })
    }

    fn identity(&self) -> (usize, &[LogicalPlan], &[Expr]) {
        (Arc::as_ptr(&self.kind).addr(), &self.inputs, &self.exprs)
    }
}

fn extended_schema(input: &LogicalPlan, appended: &Fields) -> Result<DFSchemaRef> {
    if appended.is_empty() && input.schema().functional_dependencies().is_empty() {
        return Ok(Arc::clone(input.schema()));
    }
    let passed = input
        .schema()
        .iter()
        .map(|(qualifier, field)| (qualifier.cloned(), Arc::clone(field)));
    let appended = appended.iter().map(|field| (None, Arc::clone(field)));
    let schema = DFSchema::new_with_metadata(passed.chain(appended).collect(), HashMap::new())?;
    Ok(Arc::new(schema))
}

impl UserDefinedLogicalNodeCore for OperatorNode {
    fn name(&self) -> &str {
        match &*self.kind {
            OperatorNodeKind::Extending { operator, .. }
            | OperatorNodeKind::Positional { operator, .. } => operator.name(),
            OperatorNodeKind::Planned(plan) => plan.name(),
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
        f.write_str(self.name())
    }

    fn with_exprs_and_inputs(&self, exprs: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let schema = match &*self.kind {
            // The optimiser rebuilds every node in each pass, and a wide schema is slow to make.
            OperatorNodeKind::Extending { appended, .. }
                if !Arc::ptr_eq(inputs[0].schema(), self.inputs[0].schema()) =>
            {
                extended_schema(&inputs[0], appended)?
            }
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
            OperatorNodeKind::Extending {
                appended,
                pushdown: FilterPushdown::Allowed,
                ..
            } => appended,
            _ => self.schema.fields(),
        };
        fields.iter().map(|field| field.name().clone()).collect()
    }

    fn necessary_children_exprs(&self, wanted: &[usize]) -> Option<Vec<Vec<usize>>> {
        let needed_of = |input: &LogicalPlan| {
            let width = input.schema().fields().len();
            match &*self.kind {
                OperatorNodeKind::Extending { .. } => wanted
                    .iter()
                    .copied()
                    .filter(|&column| column < width)
                    .collect(),
                _ => (0..width).collect(),
            }
        };
        Some(self.inputs.iter().map(needed_of).collect())
    }
}

impl PartialEq for OperatorNode {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for OperatorNode {}

impl PartialOrd for OperatorNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.identity().partial_cmp(&other.identity())
    }
}

impl Hash for OperatorNode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
