//! Keeps the optimiser from making expressions of exponential size.
//!
//! To move a filter below a projection, DataFusion replaces each column in the filter by the
//! expression that computes it. A recoding such as `CASE WHEN town = 'a' THEN 'b' ELSE town END`
//! reads its column twice, so the filter doubles with each recoding that it passes. A *fence* is a
//! node that filters on such columns cannot pass. Fences stand only while the optimiser runs.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchemaRef, Result};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

/// The most nodes that a column's expression may have with all its own columns replaced.
const MAX_INLINED_NODES: usize = 500;

/// Calls `optimize` on the plan with its fences, and takes them out of the result.
pub(crate) fn with_inlining_fences(
    plan: &LogicalPlan,
    optimize: impl FnOnce(&LogicalPlan) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    let (fenced, _) = add_fences(plan.clone())?;
    let optimized = optimize(&fenced.data)?;
    if !fenced.transformed {
        return Ok(optimized);
    }
    let unfenced = optimized.transform_up_with_subqueries(|node| {
        if let LogicalPlan::Extension(extension) = &node
            && let Some(fence) = extension.node.as_any().downcast_ref::<InliningFence>()
        {
            return Ok(Transformed::yes(fence.input.clone()));
        }
        Ok(Transformed::no(node))
    });
    Ok(unfenced?.data)
}

/// For each column that is computed, the size of its expression with all columns replaced.
type InlinedSizes = HashMap<Column, usize>;

fn add_fences(plan: LogicalPlan) -> Result<(Transformed<LogicalPlan>, InlinedSizes)> {
    let mut sizes = InlinedSizes::new();
    let passes_by_position = matches!(plan, LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_));
    let schema = Arc::clone(plan.schema());
    let plan = plan.map_children(|input| {
        let (input, input_sizes) = add_fences(input)?;
        if !passes_by_position {
            sizes.extend(input_sizes);
            return Ok(input);
        }
        for (inner, outer) in input.data.schema().columns().iter().zip(schema.columns()) {
            if let Some(&size) = input_sizes.get(inner) {
                let largest = sizes.entry(outer).or_default();
                *largest = size.max(*largest);
            }
        }
        Ok(input)
    })?;
    let LogicalPlan::Projection(projection) = &plan.data else {
        return Ok((plan, sizes));
    };

    let mut projected = InlinedSizes::new();
    let mut too_large = BTreeSet::new();
    for (expr, column) in projection.expr.iter().zip(schema.columns()) {
        match inlined_size(expr, &sizes)? {
            ..=1 => {}
            size @ ..=MAX_INLINED_NODES => {
                projected.insert(column, size);
            }
            _ => {
                too_large.insert(column.name);
            }
        }
    }
    if too_large.is_empty() {
        return Ok((plan, projected));
    }
    let fence = InliningFence {
        input: plan.data,
        columns: too_large,
    };
    let node = Arc::new(fence);
    Ok((
        Transformed::yes(LogicalPlan::Extension(Extension { node })),
        projected,
    ))
}

fn inlined_size(expr: &Expr, sizes: &InlinedSizes) -> Result<usize> {
    let mut size = 0;
    expr.apply(|node| {
        size += match node {
            Expr::Alias(_) => 0,
            Expr::Column(column) => sizes.get(column).copied().unwrap_or(1),
            _ => 1,
        };
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(size)
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct InliningFence {
    input: LogicalPlan,
    /// The names of the columns whose filters stay above the fence.
    columns: BTreeSet<String>,
}

impl UserDefinedLogicalNodeCore for InliningFence {
    fn name(&self) -> &str {
        "InliningFence"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self {
            input: inputs.remove(0),
            columns: self.columns.clone(),
        })
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        self.columns.iter().cloned().collect()
    }

    fn necessary_children_exprs(&self, wanted: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![wanted.to_vec()])
    }

    fn supports_limit_pushdown(&self) -> bool {
        true
    }
}
