//! Reorders a chain of inner joins whose written order would multiply rows only to drop them later.
//!
//! Customers joined to suppliers by their country are far more than either, though the orders that
//! link both then leave few. Text has no statistics, so a key is taken to have as many values as
//! the smallest table that it is joined to has rows, as is so for a foreign key.
//!
//! The first input stays first, since an archive's parts follow its files. A chain that multiplies
//! nothing keeps its order, so that saved work does not depend on the sizes of tables.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, JoinConstraint, JoinType, NullEquality, Result};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Projection};
use flumen_exec::{RowEstimate, to_datafusion};

use crate::estimate::RowEstimator;

/// A join multiplies if it yields so many times the rows of the chain's largest input.
const MIN_GROWTH: f64 = 2.0;
/// Finding an order takes time that grows with the cube of the inputs.
const MAX_INPUTS: usize = 64;

/// The plan with such chains reordered, or `None` if it has none.
pub(crate) fn with_ordered_joins(
    plan: &LogicalPlan,
    estimator: &mut RowEstimator<'_>,
) -> Result<Option<LogicalPlan>> {
    let ordered = plan.clone().transform_down(|node| {
        if let Some(chain) = JoinChain::under(&node, estimator)?
            && let Some(order) = chain.better_order()
        {
            return chain.in_order(&order, &node).map(Transformed::yes);
        }
        Ok(Transformed::no(node))
    })?;
    Ok(ordered.transformed.then_some(ordered.data))
}

/// A column of one of a chain's inputs.
#[derive(Clone, PartialEq)]
struct ChainColumn {
    input: usize,
    column: Column,
}

impl ChainColumn {
    fn expr(&self) -> Expr {
        self.column.clone().into()
    }
}

#[derive(Default)]
struct JoinChain {
    inputs: Vec<LogicalPlan>,
    rows: Vec<RowEstimate>,
    /// Each has columns that the joins make equal.
    keys: Vec<Vec<ChainColumn>>,
    /// The inputs below each join, as it is written.
    written_joins: Vec<BTreeSet<usize>>,
}

impl JoinChain {
    /// The chain whose last join is `node`, if there is more than one way to order it.
    fn under(node: &LogicalPlan, estimator: &mut RowEstimator<'_>) -> Result<Option<Self>> {
        let mut chain = Self::default();
        let is_chain = matches!(node, LogicalPlan::Join(_))
            && chain.gather(node).is_some()
            && (3..=MAX_INPUTS).contains(&chain.inputs.len());
        if !is_chain || chain.has_shared_names() {
            return Ok(None);
        }
        for input in &chain.inputs {
            let rows = estimator.rows(input).map_err(to_datafusion)?;
            chain.rows.push(rows);
        }
        Ok(Some(chain))
    }

    /// Takes in the inputs and the keys of `plan`. `None` if a key is of no input.
    fn gather(&mut self, plan: &LogicalPlan) -> Option<()> {
        let Some(join) = plain_inner_join(plan) else {
            self.inputs.push(plan.clone());
            return Some(());
        };
        let first = self.inputs.len();
        self.gather(&join.left)?;
        let middle = self.inputs.len();
        self.gather(&join.right)?;
        let end = self.inputs.len();
        for (left, right) in &join.on {
            let sides = [(left, first..middle), (right, middle..end)];
            let [left, right] = sides.map(|(key, mut inputs)| {
                let column = key.try_as_col()?.clone();
                let input = inputs.find(|&at| self.inputs[at].schema().has_column(&column))?;
                Some(ChainColumn { input, column })
            });
            self.make_equal([left?, right?]);
        }
        self.written_joins.push((first..end).collect());
        Some(())
    }

    fn make_equal(&mut self, pair: [ChainColumn; 2]) {
        let has_either = |key: &mut Vec<ChainColumn>| pair.iter().any(|it| key.contains(it));
        let mut merged = Vec::from_iter(self.keys.extract_if(.., has_either).flatten());
        for column in pair {
            if !merged.contains(&column) {
                merged.push(column);
            }
        }
        self.keys.push(merged);
    }

    /// Projections between the joins may have kept apart columns that would meet in another order.
    fn has_shared_names(&self) -> bool {
        let mut qualified = HashSet::new();
        let columns = Vec::from_iter(self.inputs.iter().flat_map(|it| it.schema().columns()));
        let is_repeated = columns.iter().any(|column| !qualified.insert(column));
        let bare = columns.iter().filter(|column| column.relation.is_none());
        let bare: HashSet<&str> = bare.map(Column::name).collect();
        let hides_bare =
            |column: &Column| column.relation.is_some() && bare.contains(column.name());
        is_repeated || columns.iter().any(hides_bare)
    }

    /// Takes at each step the input that leaves the fewest rows. `None` unless the written order
    /// multiplies, and this one does so much less.
    fn better_order(&self) -> Option<Vec<usize>> {
        let written = self.written_joins.iter().map(|inputs| self.rows_of(inputs));
        let most_as_written = written.fold(0.0, f64::max);
        let largest = self.rows.iter().map(|rows| rows.unfiltered_rows());
        if most_as_written <= MIN_GROWTH * largest.fold(1.0, f64::max) {
            return None;
        }
        let mut order = vec![0];
        let mut most: f64 = 0.0;
        while order.len() < self.inputs.len() {
            let joined = BTreeSet::from_iter(order.iter().copied());
            let others = (0..self.inputs.len()).filter(|input| !joined.contains(input));
            let linked = others.filter(|&input| !self.links(&joined, input).is_empty());
            let with_rows = |input| (input, self.rows_of(&(&joined | &[input].into())));
            let (next, rows) = linked.map(with_rows).min_by(|a, b| a.1.total_cmp(&b.1))?;
            order.push(next);
            most = most.max(rows);
        }
        (MIN_GROWTH * most <= most_as_written).then_some(order)
    }

    /// The pairs of columns that must be equal when `input` meets the `joined` inputs.
    fn links(&self, joined: &BTreeSet<usize>, input: usize) -> Vec<(Expr, Expr)> {
        let mut pairs = Vec::new();
        for key in &self.keys {
            let mut left = Vec::from_iter(key.iter().filter(|it| joined.contains(&it.input)));
            // If they are of several inputs, an earlier join has made them equal.
            if left.iter().any(|it| it.input != left[0].input) {
                left.truncate(1);
            }
            for right in key.iter().filter(|it| it.input == input) {
                let pair = |left: &&ChainColumn| (left.expr(), right.expr());
                pairs.extend(left.iter().map(pair));
            }
        }
        pairs
    }

    /// The rows of the join of some inputs, which is the same in any order.
    fn rows_of(&self, inputs: &BTreeSet<usize>) -> f64 {
        let size = |input: usize| self.rows[input].unfiltered_rows().max(1.0);
        let has = |key: &[ChainColumn], input: usize| key.iter().any(|it| it.input == input);
        let mut smallest_first = Vec::from_iter(inputs.iter().copied());
        smallest_first.sort_by(|&a, &b| size(a).total_cmp(&size(b)));
        let mut rows = 1.0;
        for (place, &input) in smallest_first.iter().enumerate() {
            // For each smaller input that it meets, the combinations of the keys that they share.
            let mut combinations = BTreeMap::new();
            for key in self.keys.iter().filter(|key| has(key, input)) {
                if let Some(&other) = smallest_first[..place].iter().rfind(|&&it| has(key, it)) {
                    let values = key.iter().map(|it| size(it.input)).fold(f64::MAX, f64::min);
                    let count = combinations.entry(other).or_insert(1.0);
                    *count = size(other).min(*count * values);
                }
            }
            rows *= self.rows[input].rows() / combinations.values().product::<f64>();
        }
        rows
    }

    /// The joins in an order, with the columns of the `written` chain.
    fn in_order(&self, order: &[usize], written: &LogicalPlan) -> Result<LogicalPlan> {
        let mut plan = self.inputs[order[0]].clone();
        for (place, &input) in order.iter().enumerate().skip(1) {
            let joined = BTreeSet::from_iter(order[..place].iter().copied());
            plan = LogicalPlan::Join(Join::try_new(
                Arc::new(plan),
                Arc::new(self.inputs[input].clone()),
                self.links(&joined, input),
                None,
                JoinType::Inner,
                JoinConstraint::On,
                NullEquality::NullEqualsNothing,
                false,
            )?);
        }
        let columns = written.schema().columns().into_iter().map(Expr::from);
        let restored = Projection::try_new(columns.collect(), Arc::new(plan))?;
        Ok(LogicalPlan::Projection(restored))
    }
}

/// The join that a plan is, or only selects columns of, if all that it asks is that columns are
/// equal. Any other condition might fail on rows that the written order never shows it.
fn plain_inner_join(plan: &LogicalPlan) -> Option<&Join> {
    let is_column = |expr: &Expr| matches!(expr, Expr::Column(_));
    match plan {
        LogicalPlan::Projection(projection) if projection.expr.iter().all(is_column) => {
            plain_inner_join(&projection.input)
        }
        LogicalPlan::Join(join) => {
            let is_plain = join.join_type == JoinType::Inner
                && join.null_equality == NullEquality::NullEqualsNothing
                && join.filter.is_none()
                && !join.on.is_empty()
                && join.on.iter().all(|(a, b)| is_column(a) && is_column(b));
            is_plain.then_some(join)
        }
        _ => None,
    }
}
