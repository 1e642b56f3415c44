//! Joins each row with the row of another relation that is nearest to it in time.
//!
//! Pairing all the rows of a key would take time by the square of their number. Instead the times
//! of both sides are sorted together, and a running maximum gives each left row the latest right
//! time so far. That time is then one more key of an ordinary join.

use std::sync::Arc;

use datafusion::common::{Column, JoinConstraint, JoinType, NullEquality, ScalarValue};
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    BinaryExpr, Expr, Filter, LogicalPlan, Operator, Projection, Union, Window, WindowFrame, lit,
};
use flumen_graph::Error;

use super::join::{JoinSpec, join, side_by_side};
use super::limit::first_rows;
use super::materialize::share;
use super::project::project_checked;
use crate::bind::binder::Binder;
use crate::bind::expr::{check_expr, normalize_zero};
use crate::bind::relation::Relation;
use crate::bound::WideOperator;
use crate::restart::AttemptResult;

/// The unchecked conditions of an as-of join. Each has its left side's value first.
pub(crate) struct AsofSpec {
    pub(crate) keys: Vec<(Expr, Expr)>,
    /// An inequality. With `>=`, the match is the latest right row that is not later.
    pub(crate) time: BinaryExpr,
    /// Inner or left.
    pub(crate) join_type: JoinType,
    /// This is for the keys. A null time matches nothing.
    pub(crate) null_equality: NullEquality,
}

/// Of several right rows with the same keys and time, the last is the match. The columns of the two
/// sides must have different names.
pub(crate) fn asof_join(
    binder: &mut Binder,
    left: Relation,
    right: Relation,
    spec: AsofSpec,
) -> AttemptResult<Relation> {
    let both = side_by_side(&left, &right)?;
    let comparison = spec.time.op;
    let keys = spec.keys.into_iter().map(|(left, right)| left.eq(right));
    let mut left_keys = Vec::new();
    let mut right_keys = Vec::new();
    for condition in keys.chain([Expr::BinaryExpr(spec.time)]) {
        let Expr::BinaryExpr(mut checked) = check_expr(binder, &both, condition)?.unalias() else {
            return Err(Error::mistake("an as-of join cannot compare these values").into());
        };
        normalize_zero(&both, &mut checked.left)?;
        normalize_zero(&both, &mut checked.right)?;
        let data_type = both.type_of(&checked.left)?;
        right_keys.push(both.cast(*checked.right, &data_type)?);
        left_keys.push(*checked.left);
    }
    let fields = [left.fields.clone(), right.fields.clone()].concat();
    let (mut left, mut left_keys) = with_keys(binder, left, left_keys)?;
    let (right, right_keys) = with_keys(binder, right, right_keys)?;
    let right = last_of_each_time(binder, right, &right_keys)?;

    let nearest = Column::new_unqualified(binder.hidden_names.labelled("nearest"));
    binder.auxiliary_columns.insert(nearest.name.clone());
    left.plan = with_nearest_time(
        binder,
        [(&left.plan, &left_keys), (&right.plan, &right_keys)],
        comparison,
        &nearest,
    )?;
    left_keys.pop();
    left_keys.push(nearest.into());
    let spec = JoinSpec {
        on: left_keys.into_iter().zip(right_keys).collect(),
        filter: None,
        join_type: spec.join_type,
        constraint: JoinConstraint::On,
        null_equality: spec.null_equality,
    };
    let order = left.order.keys.clone();
    let mut rows = join(binder, left, right, spec)?;
    rows.fields = fields;
    rows.order.keys = order;
    Ok(rows)
}

/// Computes checked keys into more fields.
fn with_keys(
    binder: &mut Binder,
    rows: Relation,
    keys: Vec<Expr>,
) -> AttemptResult<(Relation, Vec<Expr>)> {
    let width = rows.fields.len();
    let mut exprs = rows.exprs();
    for key in keys {
        exprs.push(key.alias(binder.hidden_names.fresh()));
    }
    let rows = project_checked(binder, rows.without_origin(), exprs)?;
    let keys = rows.exprs().split_off(width);
    Ok((rows, keys))
}

/// The right rows that can match, shared between the search for the time and the join.
fn last_of_each_time(
    binder: &mut Binder,
    mut rows: Relation,
    keys: &[Expr],
) -> AttemptResult<Relation> {
    let has_time = keys[keys.len() - 1].clone().is_not_null();
    rows.plan = LogicalPlan::Filter(Filter::try_new(has_time, Arc::new(rows.plan))?);
    for key in &mut rows.order.keys {
        key.direction.descending ^= true;
        key.direction.nulls_first ^= true;
    }
    let mut rows = first_rows(binder, rows, keys.to_vec(), 1)?;
    rows.order.keys.clear();
    share(binder, rows)
}

/// The left plan with one more column: the nearest time among the right rows of the same keys.
/// Each side comes with its keys, of which the last is its time.
fn with_nearest_time(
    binder: &mut Binder,
    [(left, left_keys), (right, right_keys)]: [(&LogicalPlan, &Vec<Expr>); 2],
    comparison: Operator,
    nearest: &Column,
) -> AttemptResult<LogicalPlan> {
    let is_left = Column::new_unqualified(binder.hidden_names.fresh());
    binder.auxiliary_columns.insert(is_left.name.clone());
    let candidate = Column::new_unqualified(binder.hidden_names.fresh());
    let time = left_keys.len() - 1;
    let left_time = &left_keys[time];

    // The right rows get the columns of the left, all null but for the keys.
    let mut of_left = Vec::new();
    let mut of_right = Vec::new();
    for (column, field) in left
        .schema()
        .columns()
        .into_iter()
        .zip(left.schema().fields())
    {
        let null = lit(ScalarValue::try_from(field.data_type())?);
        let own = Expr::from(column);
        if own == *left_time {
            of_left.push(null.clone().alias(&candidate.name));
            of_right.push(right_keys[time].clone().alias(&candidate.name));
        }
        let key = left_keys.iter().position(|key| *key == own);
        let value = key.map_or(null, |key| right_keys[key].clone());
        of_right.push(value.alias(field.name()));
        of_left.push(own);
    }
    of_left.push(lit(true).alias(&is_left.name));
    of_right.push(lit(false).alias(&is_left.name));
    let mut branches = Vec::new();
    for (exprs, side) in [(of_left, left), (of_right, right)] {
        let projection = Projection::try_new(exprs, Arc::new(side.clone()))?;
        branches.push(Arc::new(LogicalPlan::Projection(projection)));
    }
    let all = LogicalPlan::Union(Union::try_new_with_loose_types(branches)?);

    // Null times come first, where no right row is before them. At one time, the right row comes
    // first if that is a match.
    let looks_back = matches!(comparison, Operator::Gt | Operator::GtEq);
    let is_inclusive = matches!(comparison, Operator::GtEq | Operator::LtEq);
    let function = if looks_back { max_udaf() } else { min_udaf() };
    let mut search = WindowFunction::new(function, vec![candidate.into()]);
    search.params.partition_by = left_keys[..time].to_vec();
    search.params.order_by = vec![
        left_time.clone().sort(looks_back, true),
        Expr::from(is_left.clone()).sort(is_inclusive, true),
    ];
    search.params.window_frame = WindowFrame::new(Some(true));
    binder.record(WideOperator::Window);
    let search = Window::try_new(vec![Expr::from(search).alias(&nearest.name)], Arc::new(all))?;
    let rows = Filter::try_new(is_left.into(), Arc::new(LogicalPlan::Window(search)))?;
    Ok(LogicalPlan::Filter(rows))
}
