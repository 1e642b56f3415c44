//! Follows rows and values back through a logical plan, one node at a time.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result};
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan};
use flumen_exec::{EachExec, Operation};

use super::binder::Binder;
use crate::context::SharedPlan;
use crate::logical::{LeafRows, LeafTable, OperatorNode};

/// A field is not followed through a larger expression, since each step may double its size.
const MAX_EXPR_NODES: usize = 200;

/// For each of a sink's fields, its value over the columns of some node, if it is known.
pub(super) type FieldValues = Vec<Option<Expr>>;

/// The plans that a node's rows stem from. The right side of a join is a lookup, unless all its rows
/// are wanted.
pub(super) fn own_inputs<'p>(binder: &'p Binder, node: &'p LogicalPlan) -> Vec<&'p LogicalPlan> {
    if let Some((leaf, _)) = LeafTable::of(node) {
        let spooled = match &leaf.rows {
            LeafRows::Source { .. } => return Vec::new(),
            LeafRows::Spooled(spooled) => spooled,
            LeafRows::Shared(id) => match &binder.context.shared[*id] {
                SharedPlan::Pending(plan) => return vec![plan],
                SharedPlan::Spooled(spooled) => spooled,
            },
        };
        return Vec::from_iter(binder.context.spooled_plans.get(&spooled.folder));
    }
    match node {
        LogicalPlan::Join(join) if !matches!(join.join_type, JoinType::Right | JoinType::Full) => {
            vec![&join.left]
        }
        // An as-of join merges its two sides to search them.
        LogicalPlan::Union(union)
            if (union.schema.fields().iter())
                .any(|field| binder.auxiliary_columns.contains(field.name())) =>
        {
            vec![&union.inputs[0]]
        }
        _ => node.inputs(),
    }
}

/// The keys in an aggregate's leading columns, with none for a key that some grouping set lacks.
pub(super) fn group_keys(aggregate: &Aggregate) -> Vec<Option<&Expr>> {
    match &aggregate.group_expr[..] {
        [Expr::GroupingSet(all @ GroupingSet::GroupingSets(sets))] => {
            let is_common = |key: &Expr| sets.iter().all(|set| set.contains(key));
            let keys = all.distinct_expr().into_iter();
            keys.map(|key| is_common(key).then_some(key)).collect()
        }
        keys => keys.iter().map(Some).collect(),
    }
}

/// Rewrites a value over a node's columns as one over those of its `input`. It has none if it needs
/// a column that the node works out from several rows, or that the input does not give.
pub(super) fn over_input(
    value: Expr,
    node: &LogicalPlan,
    input: &LogicalPlan,
) -> Result<Option<Expr>> {
    let rewritten = value.transform_up(|expr| {
        let position = (expr.try_as_col()).and_then(|it| node.schema().maybe_index_of_column(it));
        Ok(match position.map(|it| column_value(node, it, input)) {
            None => Transformed::no(expr),
            Some(Some(value)) => Transformed::yes(value.unalias_nested().data),
            Some(None) => Transformed::new(expr, false, TreeNodeRecursion::Stop),
        })
    })?;
    let mut nodes = 0;
    let is_unusable = rewritten.tnr == TreeNodeRecursion::Stop
        || rewritten.data.exists(|expr| {
            nodes += 1;
            let column = expr.try_as_col();
            Ok(nodes > MAX_EXPR_NODES || column.is_some_and(|it| !input.schema().has_column(it)))
        })?;
    Ok((!is_unusable).then_some(rewritten.data))
}

/// The value of one of a node's columns, over the columns of its `input`.
fn column_value(node: &LogicalPlan, position: usize, input: &LogicalPlan) -> Option<Expr> {
    let width = input.schema().fields().len();
    match node {
        LogicalPlan::Projection(projection) => Some(projection.expr[position].clone()),
        LogicalPlan::Aggregate(aggregate) => group_keys(aggregate)
            .get(position)
            .copied()
            .flatten()
            .cloned(),
        LogicalPlan::Union(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::TableScan(_) => {
            (position < width).then(|| input.schema().qualified_field(position).into())
        }
        _ if let Some(node) = OperatorNode::of(node)
            && let Some(each) = node.operator().and_then(|it| it.downcast_ref::<EachExec>())
            && let Operation::Compute | Operation::InTurn(_) | Operation::Cast(_) =
                each.operation
            && position >= width =>
        {
            node.exprs().get(position - width).cloned()
        }
        _ => Some(node.schema().qualified_field(position).into()),
    }
}

pub(super) fn all_over_input(
    values: &[Option<Expr>],
    node: &LogicalPlan,
    input: &LogicalPlan,
) -> Result<FieldValues> {
    let mut below = FieldValues::new();
    for value in values {
        let value = value.clone().map(|value| over_input(value, node, input));
        below.push(value.transpose()?.flatten());
    }
    Ok(below)
}
