//! The primitives that bring rows together.

use std::sync::Arc;

use arrow::datatypes::Fields;
use datafusion::common::Column;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Aggregate, Expr, Filter, Limit, LogicalPlan, Sort, SortExpr, Window, WindowFrame,
    WindowFrameBound, WindowFrameUnits, lit,
};

use super::relation::Key;
use super::{Binder, Field, Order, Promise, Relation};
use crate::exec::{Partition, Prune};
use crate::plan::Node;
use crate::run::Outcome;

/// Aggregates whose value depends on the order of the rows.
const ORDERED_AGGREGATES: [&str; 6] = [
    "first_value",
    "last_value",
    "nth_value",
    "array_agg",
    "string_agg",
    "any_value",
];
/// Window functions whose value depends on the order of tied rows, whatever their frame.
const ORDERED_WINDOWS: [&str; 5] = ["row_number", "lag", "lead", "ntile", "first_value"];

impl Binder<'_, '_> {
    /// The fields are the keys, then the aggregates.
    pub(super) fn aggregate(
        &mut self,
        mut rows: Relation,
        keys: Vec<Expr>,
        aggregates: Vec<Expr>,
    ) -> Outcome<Relation> {
        let is_set = |key: &Expr| matches!(key, Expr::GroupingSet(_));
        let prepared = keys.into_iter().map(|key| match &key {
            Expr::GroupingSet(set) => {
                set.distinct_expr()
                    .into_iter()
                    .try_for_each(|member| self.prepare(&rows, member.clone()).map(drop))?;
                Ok(key)
            }
            _ => self.prepare(&rows, key),
        });
        let mut keys = prepared.collect::<Outcome<Vec<_>>>()?;
        rows = self.guard(rows, keys.iter_mut().filter(|key| !is_set(key)))?;
        let mut calls = Vec::new();
        for aggregate in aggregates {
            let name = NamePreserver::new_for_projection().save(&aggregate);
            let mut call = self.prepare(&rows, aggregate)?.unalias_nested().data;
            if let Expr::AggregateFunction(call) = &mut call {
                if call.func.name() == "any_value" {
                    call.func = first_value_udaf();
                    call.params.null_treatment = Some(NullTreatment::IgnoreNulls);
                }
                if ORDERED_AGGREGATES.contains(&call.func.name()) {
                    let distinct = call.params.distinct.then(|| {
                        call.params
                            .args
                            .iter()
                            .take(1)
                            .map(|value| value.clone().sort(true, false))
                    });
                    match distinct {
                        Some(values) if call.params.order_by.is_empty() => {
                            call.params.order_by = values.collect()
                        }
                        Some(_) => {}
                        None => rows.break_ties(&mut call.params.order_by),
                    }
                }
                // Under FILTER, a row that is left out must not be trapped for an argument that it never gives.
                if call.params.filter.is_none() && !call.params.distinct {
                    rows = self.guard(rows, &mut call.params.args)?;
                }
            }
            calls.push(name.restore(call));
        }

        let passed = |expr: &Expr| match expr.clone().unalias() {
            Expr::AggregateFunction(call) if call.func.name().ends_with("_value") => {
                rows.field_of(call.params.args.first()?)
            }
            key => rows.field_of(&key),
        };
        let traces: Vec<_> = keys
            .iter()
            .chain(&calls)
            .map(|expr| {
                passed(expr)
                    .map(|field| field.traces.clone())
                    .unwrap_or_default()
            })
            .collect();
        let (has_sets, aggregates) = (keys.iter().any(is_set), calls.len());
        let is_grouping = |call: &Expr| matches!(call.clone().unalias(), Expr::AggregateFunction(call) if call.func.name() == "grouping");
        let groupings: Vec<bool> = calls.iter().map(is_grouping).collect();
        let plan = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(rows.plan), keys, calls)?);
        let mut columns = plan.schema().columns();
        // DataFusion turns its column that tells the sets apart into the calls of `grouping`, if there are any.
        columns.retain(|column| {
            column.name != Aggregate::INTERNAL_GROUPING_ID || !groupings.contains(&true)
        });
        let (keys, values) = columns.split_at(columns.len() - aggregates);
        let sets = values
            .iter()
            .zip(groupings)
            .filter_map(|(column, is_grouping)| is_grouping.then_some(column));
        let order = Order::by(keys.iter().chain(sets).cloned(), Promise::Keyed);
        let mut fields: Vec<Field> = columns.into_iter().map(Field::new).collect();
        if !has_sets {
            fields
                .iter_mut()
                .zip(traces)
                .for_each(|(field, traces)| field.traces = traces);
        }
        Ok(Relation {
            plan,
            fields,
            order,
            origin: Vec::new(),
        })
    }

    /// Adds the column of one window function, whose ties follow the order of the rows.
    pub(super) fn window(
        &mut self,
        mut rows: Relation,
        window: Expr,
    ) -> Outcome<(Relation, Column)> {
        let name = NamePreserver::new_for_projection().save(&window);
        let mut window = self.prepare(&rows, window)?.unalias_nested().data;
        if let Expr::WindowFunction(call) = &mut window {
            let mut keys = call
                .params
                .order_by
                .iter_mut()
                .map(|key| &mut key.expr)
                .chain(&mut call.params.partition_by);
            keys.try_for_each(|key| rows.with_one_zero(key))?;
            let (frame, function) = (&call.params.window_frame, call.fun.name());
            let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
            let counts_rows = frame.units == WindowFrameUnits::Rows
                && (!is_whole || ORDERED_AGGREGATES.contains(&function));
            // A range with an offset is measured along a single key.
            let has_offset = [&frame.start_bound, &frame.end_bound]
                .iter()
                .any(|bound| !bound.is_unbounded() && **bound != WindowFrameBound::CurrentRow);
            if counts_rows || ORDERED_WINDOWS.contains(&function) && !has_offset {
                rows.break_ties(&mut call.params.order_by);
            }
            rows = self.guard(rows, &mut call.params.args)?;
        }
        let plan = LogicalPlan::Window(Window::try_new(
            vec![name.restore(window)],
            Arc::new(rows.plan),
        )?);
        let column = Column::from(
            plan.schema()
                .qualified_field(plan.schema().fields().len() - 1),
        );
        Ok((
            Relation {
                plan,
                order: rows.order.disturbed(),
                ..rows
            },
            column,
        ))
    }

    /// Adds each row's number in its group, from 1.
    pub(super) fn number(&mut self, rows: Relation, keys: Vec<Expr>) -> Outcome<(Relation, Expr)> {
        let mut numbering = WindowFunction::new(row_number_udwf(), Vec::new());
        numbering.params.partition_by = keys;
        numbering.params.window_frame = WindowFrame::new(Some(true));
        let name = self.hidden() + "_row_number";
        let (rows, number) = self.window(rows, Expr::from(numbering).alias(name))?;
        Ok((rows, number.into()))
    }

    /// Changes the order, and sorts nothing yet.
    pub(super) fn sort(&mut self, mut rows: Relation, by: Vec<SortExpr>) -> Outcome<Relation> {
        self.order_by_all(&rows, by.iter().map(|key| &key.expr))?;
        let mut columns: Option<Vec<Column>> =
            by.iter().map(|key| rows.column_of(&key.expr)).collect();
        if columns.is_none() {
            let (width, computed) = (
                rows.fields.len(),
                by.iter()
                    .map(|key| key.expr.clone().unalias().alias(self.hidden())),
            );
            let exprs = rows.exprs().into_iter().chain(computed).collect();
            rows = self.project(rows, exprs)?;
            columns = Some(
                rows.fields
                    .split_off(width)
                    .into_iter()
                    .map(|field| field.column)
                    .collect(),
            );
        }
        let keys = columns
            .into_iter()
            .flatten()
            .zip(by)
            .map(|(column, key)| Key {
                column,
                descending: !key.asc,
                nulls_first: key.nulls_first,
            });
        rows.order = rows.order.under(keys.collect(), Promise::Sorted);
        Ok(rows)
    }

    pub(super) fn limit(
        mut rows: Relation,
        skip: Option<Box<Expr>>,
        fetch: Option<Box<Expr>>,
    ) -> Relation {
        if !rows.order.keys.is_empty() {
            rows.plan = LogicalPlan::Sort(Sort {
                expr: rows.order.sort_exprs(),
                input: Arc::new(rows.plan),
                fetch: None,
            });
        }
        rows.plan = LogicalPlan::Limit(Limit {
            skip,
            fetch,
            input: Arc::new(rows.plan),
        });
        rows.order.promise = Promise::Sorted;
        rows
    }

    /// The first `count` rows of each group, in the order of the rows.
    pub(super) fn firsts(
        &mut self,
        mut rows: Relation,
        keys: Vec<Expr>,
        count: usize,
    ) -> Outcome<Relation> {
        let most = lit(i64::try_from(count).unwrap_or(i64::MAX));
        if keys.is_empty() {
            return Ok(Self::limit(rows, None, Some(Box::new(most))));
        }
        if !rows.order.keys.is_empty() {
            let order = rows
                .order
                .keys
                .iter()
                .map(|key| (key.descending, key.nulls_first))
                .collect();
            let exprs = keys
                .iter()
                .cloned()
                .chain(rows.order.keys.iter().map(|key| key.column.clone().into()))
                .collect();
            rows.plan = Node::through(
                Prune {
                    count,
                    keys: keys.len(),
                    order,
                },
                rows.plan,
                exprs,
                Fields::empty(),
                false,
            )?;
        }
        let (mut rows, number) = self.number(rows, keys)?;
        rows.plan = LogicalPlan::Filter(Filter::try_new(number.lt_eq(most), Arc::new(rows.plan))?);
        Ok(rows)
    }

    /// Repartitions by `keys` into `count` partitions; with no count, declares that the rows are so already.
    pub(super) fn partition(
        mut rows: Relation,
        keys: Vec<Expr>,
        count: Option<usize>,
    ) -> Outcome<Relation> {
        rows.plan = Node::through(Partition { count }, rows.plan, keys, Fields::empty(), true)?;
        rows.order.promise = Promise::Free;
        Ok(rows)
    }
}
