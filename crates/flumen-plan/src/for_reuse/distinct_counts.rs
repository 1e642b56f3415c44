//! Rewrites several `count(DISTINCT …)` so that they can be redone by key.
//!
//! The state of such a count is the set of a group's values, so one new row would have the whole
//! set merged again. Instead the values themselves become keys, and are then counted:
//!
//! ```sql
//! SELECT k, count(a), count(b) FROM (SELECT k, a, b FROM t GROUP BY GROUPING SETS ((k, a), (k, b))) GROUP BY k
//! ```
//!
//! In the rows of one set the other's value is null, which `count` leaves out. DataFusion's own
//! rule does the like where there is only one such value.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, grouping_set, ident,
};

use super::lower_aggregate::{LOWER_KEY, LOWER_VALUE};
use crate::context::PlanContext;
use crate::scan::reads_source_that_changes_in_part;

/// Each value is one more pass over the rows, and DataFusion allows 64 columns in grouping sets.
const MAX_COLUMNS: usize = 12;

/// Rewrites the aggregates of a bound plan that read a source of several segments.
pub(super) fn with_distinct_values_as_keys(
    plan: LogicalPlan,
    context: &PlanContext<'_>,
) -> Result<LogicalPlan> {
    let mut has_changed = false;
    let rewritten = plan.transform_up(|node| {
        if let LogicalPlan::Aggregate(aggregate) = &node
            && let Some(values) = counted_values(aggregate)
            && reads_source_that_changes_in_part(&node, context)?
        {
            has_changed = true;
            return count_as_keys(aggregate, &values).map(Transformed::yes);
        }
        // The keys have become nullable.
        if has_changed {
            return node.recompute_schema().map(Transformed::yes);
        }
        Ok(Transformed::no(node))
    })?;
    Ok(rewritten.data)
}

/// The value of each call, if all are plain distinct counts, and not all of one value.
fn counted_values(aggregate: &Aggregate) -> Option<Vec<Expr>> {
    let value_of = |call: &Expr| {
        let Expr::AggregateFunction(call) = call.clone().unalias_nested().data else {
            return None;
        };
        let params = call.params;
        let [value] = <[Expr; 1]>::try_from(params.args).ok()?;
        let data_type = value.get_type(aggregate.input.schema()).ok()?;
        // A group and a count may disagree on which floats are equal.
        let is_plain_key = !data_type.is_floating() && !data_type.is_nested();
        let is_plain_count = call.func.name() == "count" && params.filter.is_none();
        (is_plain_count && params.distinct && is_plain_key).then_some(value)
    };
    let values: Vec<Expr> = aggregate
        .aggr_expr
        .iter()
        .map(value_of)
        .collect::<Option<_>>()?;
    let keys = &aggregate.group_expr;
    let has_sets = keys.iter().any(|key| matches!(key, Expr::GroupingSet(_)));
    let differ = values.iter().any(|value| *value != values[0]);
    (differ && !has_sets && keys.len() + values.len() <= MAX_COLUMNS).then_some(values)
}

fn count_as_keys(aggregate: &Aggregate, values: &[Expr]) -> Result<LogicalPlan> {
    let key_count = aggregate.group_expr.len();
    let exprs = aggregate.group_expr.iter().chain(values);
    let names: Vec<String> = (0..key_count + values.len())
        .map(|index| match index.checked_sub(key_count) {
            None => format!("{LOWER_KEY}{}", index + 1),
            Some(value) => format!("{LOWER_VALUE}{}", value + 1),
        })
        .collect();
    let named = exprs
        .zip(&names)
        .map(|(it, name)| it.clone().unalias().alias(name));
    let columns: Vec<Expr> = names.iter().map(ident).collect();
    let (keys, values) = columns.split_at(key_count);

    let sets = values
        .iter()
        .map(|it| [keys, std::slice::from_ref(it)].concat());
    let upper_keys = (1..)
        .zip(keys)
        .map(|(number, key)| key.clone().alias(format!("group {number}")));
    let counted = LogicalPlanBuilder::from(aggregate.input.clone())
        .project(named)?
        .aggregate([grouping_set(sets.collect())], Vec::<Expr>::new())?
        .aggregate(upper_keys, values.iter().cloned().map(count))?;
    let results = counted.schema().columns().into_iter();
    let renamed = results
        .zip(aggregate.schema.iter())
        .map(|(column, (qualifier, field))| {
            Expr::from(column).alias_qualified(qualifier.cloned(), field.name())
        });
    let renamed = Vec::from_iter(renamed);
    counted.project(renamed)?.build()
}
