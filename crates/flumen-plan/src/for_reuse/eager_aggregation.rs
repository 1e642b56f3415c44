//! Aggregates the large side of a join before it meets the small one.
//!
//! Nearly every file of facts looks up some row of a dimension that has changed, and would be read
//! again. Their totals by the join's key do not depend on the dimension, and are kept:
//!
//! ```sql
//! SELECT category, sum(amount) FROM sales JOIN items USING (item) GROUP BY category
//! SELECT category, sum(amount)
//! FROM (SELECT item, sum(amount) AS amount FROM sales GROUP BY item) JOIN items USING (item)
//! GROUP BY category
//! ```
//!
//! The lower aggregate also sees rows that the join drops. If one of those fails, the next attempt
//! does without this rewrite.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result};
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, Join, LogicalPlan, Projection};

use super::filters::inlined;
use super::split_calls::{CallSplitter, SplitAggregate};
use crate::context::{PlanContext, SharedPlan};
use crate::logical::{LeafRows, LeafTable};
use crate::scan::changes_in_part;

/// With fewer facts than this for each row of the dimension, their totals are nearly as many.
const MIN_FACTS_PER_KEY: u64 = 20;
/// The same for the facts of one file, if they are also grouped by something like their day.
const MIN_FACTS_PER_KEY_IN_SEGMENT: u64 = 4;

/// The largest source that a plan reads.
#[derive(Clone, Copy, Default)]
struct LargestSource {
    rows: u64,
    segments: u64,
    changes_in_part: bool,
}

pub(super) fn aggregate_below_join(
    aggregate: &Aggregate,
    context: &PlanContext<'_>,
) -> Result<Option<LogicalPlan>> {
    let mut exprs = [&aggregate.group_expr[..], &aggregate.aggr_expr].concat();
    let mut input = &*aggregate.input;
    while let LogicalPlan::Projection(projection) = input {
        let below = exprs.into_iter().map(|expr| inlined(expr, projection));
        exprs = below.collect::<Result<_>>()?;
        input = &projection.input;
    }
    let LogicalPlan::Join(join) = input else {
        return Ok(None);
    };
    let is_unfit = |expr: &Expr| expr.is_volatile() || matches!(expr, Expr::GroupingSet(_));
    let join_keys = join.on.iter().flat_map(|(left, right)| [left, right]);
    if join.on.is_empty() || join.filter.is_some() || exprs.iter().chain(join_keys).any(is_unfit) {
        return Ok(None);
    }

    let left = largest_source(&join.left, context)?;
    let right = largest_source(&join.right, context)?;
    let facts_are_left = left.rows > right.rows;
    let (facts, dimension) = if facts_are_left {
        (left, right)
    } else {
        (right, left)
    };
    let keeps_only_facts = match join.join_type {
        JoinType::Inner => true,
        JoinType::Left => facts_are_left,
        JoinType::Right => !facts_are_left,
        _ => false,
    };
    let is_large = dimension.rows > 0 && facts.rows >= dimension.rows * MIN_FACTS_PER_KEY;
    if !(keeps_only_facts && facts.changes_in_part && is_large) {
        return Ok(None);
    }
    let (keys, calls) = exprs.split_at(aggregate.group_expr.len());
    let rewrite = EagerAggregation {
        join,
        facts_are_left,
        repeats_in_segment: facts.rows / facts.segments
            >= dimension.rows * MIN_FACTS_PER_KEY_IN_SEGMENT,
    };
    rewrite.of(aggregate, keys, calls)
}

fn largest_source(plan: &LogicalPlan, context: &PlanContext<'_>) -> Result<LargestSource> {
    let mut largest = LargestSource::default();
    let mut pending = vec![plan];
    let mut seen = Vec::new();
    while let Some(plan) = pending.pop() {
        plan.apply(|node| {
            match LeafTable::of(node).map(|(leaf, _)| &leaf.rows) {
                Some(LeafRows::Source { source, .. }) => {
                    let table = &context.catalog[*source];
                    if table.estimated_rows() > largest.rows {
                        largest = LargestSource {
                            rows: table.estimated_rows(),
                            segments: table.segment_count() as u64,
                            changes_in_part: changes_in_part(table),
                        };
                    }
                }
                // Whether another flow shares a source must not change the plan, or work is lost.
                Some(LeafRows::Shared(id)) if !seen.contains(id) => {
                    seen.push(*id);
                    if let SharedPlan::Pending(shared) = &context.shared[*id] {
                        pending.push(shared);
                    }
                }
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(largest)
}

struct EagerAggregation<'a> {
    join: &'a Join,
    facts_are_left: bool,
    /// Whether one segment has many facts for each row of the dimension.
    repeats_in_segment: bool,
}

impl EagerAggregation<'_> {
    /// A plan with the columns of `aggregate`, whose `keys` and `calls` are over the join's.
    fn of(
        &self,
        aggregate: &Aggregate,
        keys: &[Expr],
        calls: &[Expr],
    ) -> Result<Option<LogicalPlan>> {
        let mut join = self.join.clone();
        let (facts, dimension) = if self.facts_are_left {
            (&self.join.left, &self.join.right)
        } else {
            (&self.join.right, &self.join.left)
        };
        let mut splitter = CallSplitter::new(facts.schema(), dimension.schema());
        for (left, right) in &mut join.on {
            let key = if self.facts_are_left { left } else { right };
            if !is_plain_key(key, facts)? {
                return Ok(None);
            }
            *key = splitter.lower_key(key.clone());
        }
        let mut upper_keys = Vec::new();
        for (index, key) in keys.iter().enumerate() {
            let mut key = key.clone().unalias();
            if !splitter.is_of_dimension(&key) {
                if !splitter.is_of_facts(&key) || !self.adds_few_groups(&key, facts)? {
                    return Ok(None);
                }
                key = splitter.lower_key(key);
            }
            upper_keys.push(key.alias(format!("group {}", index + 1)));
        }
        let Some(values) = splitter.split_all(calls)? else {
            return Ok(None);
        };
        let SplitAggregate {
            lower_keys,
            lower_calls,
            upper_calls,
        } = splitter.finish();

        let lower = Aggregate::try_new(Arc::clone(facts), lower_keys, lower_calls)?;
        let lower = Arc::new(LogicalPlan::Aggregate(lower));
        let (left, right) = if self.facts_are_left {
            (lower, join.right)
        } else {
            (join.left, lower)
        };
        let join = Join::try_new(
            left,
            right,
            join.on,
            None,
            join.join_type,
            join.join_constraint,
            join.null_equality,
            join.null_aware,
        )?;
        let upper = Aggregate::try_new(Arc::new(LogicalPlan::Join(join)), upper_keys, upper_calls)?;
        let key_columns = upper.schema.columns().into_iter().take(keys.len());
        let results = key_columns.map(Expr::from).chain(values);
        let mut named = Vec::new();
        for (result, (qualifier, field)) in results.zip(aggregate.schema.iter()) {
            if result.get_type(&upper.schema)? != *field.data_type() {
                return Ok(None);
            }
            named.push(result.alias_qualified(qualifier.cloned(), field.name()));
        }
        let upper = Arc::new(LogicalPlan::Aggregate(upper));
        Ok(Some(LogicalPlan::Projection(Projection::try_new(
            named, upper,
        )?)))
    }

    /// Dates and numbers tend to differ from file to file, and text and flags do not.
    fn adds_few_groups(&self, key: &Expr, facts: &LogicalPlan) -> Result<bool> {
        let data_type = key.get_type(facts.schema())?;
        let varies = data_type.is_temporal() || data_type.is_numeric();
        Ok(is_plain_key(key, facts)? && (self.repeats_in_segment || !varies))
    }
}

/// A group and a join may disagree on which floats are equal.
fn is_plain_key(key: &Expr, facts: &LogicalPlan) -> Result<bool> {
    let data_type = key.get_type(facts.schema())?;
    Ok(!data_type.is_floating() && !data_type.is_nested())
}
