//! The queries inside an expression. Each is joined to the rows, and a column takes its place.

use std::sync::Arc;

use datafusion::common::{Column, JoinType, ScalarValue};
use datafusion::functions_aggregate::expr_fn::{array_agg, count, first_value, max, min};
use datafusion::logical_expr::utils::{conjunction, disjunction};
use datafusion::logical_expr::{
    Aggregate, Expr, LogicalPlan, Operator, binary_expr, col, lit, when,
};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, FunctionArguments, Spanned};
use flumen_exec::Required;
use flumen_graph::Error;

use super::context::QueryBinder;
use super::decorrelate::{OuterRow, dependent_join, has_one_row, only_for_existence};
use super::scope::{ScopeField, is_same_name};
use super::state::{SelectState, resolved};
use crate::bind::primitives::{add_column, aggregate, filter};
use crate::bind::relation::{Relation, RelationField};
use crate::bound::WideOperator;
use crate::restart::AttemptResult;
use crate::syntax::{mentions, unparenthesized};

/// `values comparison ANY (query)`. `IN` is `= ANY`, and `> ALL` is `NOT <= ANY`.
struct AnyComparison<'t> {
    values: &'t [ast::Expr],
    comparison: Operator,
    query: &'t ast::Query,
    is_negated: bool,
}

impl<'t> AnyComparison<'t> {
    fn of(node: &'t ast::Expr) -> Option<Self> {
        let (value, comparison, query, is_negated) = match node {
            ast::Expr::InSubquery {
                expr,
                subquery,
                negated,
            } => (expr, Operator::Eq, subquery, *negated),
            ast::Expr::AnyOp {
                left,
                compare_op,
                right,
                ..
            } if let ast::Expr::Subquery(query) = &**right => {
                (left, comparison_of(compare_op)?, query, false)
            }
            ast::Expr::AllOp {
                left,
                compare_op,
                right,
            } if let ast::Expr::Subquery(query) = &**right => {
                (left, comparison_of(compare_op)?.negate()?, query, true)
            }
            _ => return None,
        };
        let values = match &**value {
            ast::Expr::Tuple(values) if comparison == Operator::Eq => values,
            value => std::slice::from_ref(value),
        };
        Some(Self {
            values,
            comparison,
            query,
            is_negated,
        })
    }
}

fn comparison_of(operator: &BinaryOperator) -> Option<Operator> {
    Some(match operator {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        _ => return None,
    })
}

impl QueryBinder<'_, '_, '_> {
    /// If a node is a subquery or a test of one, computes it, and puts its column in its place.
    pub(super) fn replace_subquery(
        &mut self,
        select: &mut SelectState,
        node: &mut ast::Expr,
    ) -> AttemptResult<()> {
        let value = match &*node {
            ast::Expr::Subquery(query) => self.scalar_subquery(select, query),
            ast::Expr::Exists { subquery, negated } => self
                .bind_subquery(select, subquery, None)
                .and_then(|rows| self.has_rows(select, rows))
                .map(|has_rows| if *negated { !has_rows } else { has_rows }),
            ast::Expr::Function(call) if let FunctionArguments::Subquery(query) = &call.args => {
                self.list_of_subquery(select, query)
            }
            other => match AnyComparison::of(other) {
                Some(test) => self.compare_with_any(select, &test),
                None => return Ok(()),
            },
        };
        let column = value.and_then(|value| match value {
            Expr::Column(column) => Ok(column),
            value => {
                let name = self.binder.hidden_names.labelled("subquery");
                select.add_column(self.binder, value, name)
            }
        });
        let span = node.span();
        *node = resolved(&column.map_err(|error| self.at(span, error))?, span);
        Ok(())
    }

    /// Applies a condition as a semi or an anti join, if it is one. Returns whether it is.
    pub(super) fn filter_by_join(
        &mut self,
        select: &mut SelectState,
        condition: &ast::Expr,
    ) -> AttemptResult<bool> {
        let (rows, join_type, on) = match unparenthesized(condition) {
            ast::Expr::Exists { subquery, negated } => {
                let rows = only_for_existence(self.bind_subquery(select, subquery, None)?);
                let join_type = if *negated {
                    JoinType::LeftAnti
                } else {
                    JoinType::LeftSemi
                };
                (rows, join_type, None)
            }
            other => match AnyComparison::of(other) {
                Some(test) if test.comparison == Operator::Eq && !test.is_negated => {
                    let (values, members) = self.bind_operands(select, &test)?;
                    let on = all_equal(values, &members);
                    (members, JoinType::LeftSemi, Some(on))
                }
                Some(test) if test.comparison == Operator::Eq && test.values.len() == 1 => {
                    self.filter_by_not_in(select, &test)?;
                    return Ok(true);
                }
                _ => return Ok(false),
            },
        };
        select.rows = dependent_join(self, select.rows.clone(), rows, join_type, on)?;
        Ok(true)
    }

    /// `NOT IN` is an anti join, followed by a filter for the rows whose result is null: those for
    /// which the subquery has a row, and either the value or some member is null.
    fn filter_by_not_in(
        &mut self,
        select: &mut SelectState,
        test: &AnyComparison,
    ) -> AttemptResult<()> {
        let (values, mut members) = self.bind_operands(select, test)?;
        members.plan = self.shares.share(self.binder.context, members.plan)?;
        let is_null = values[0].clone().is_null();
        let on = Some(all_equal(values, &members));
        let rows = select.rows.clone();
        select.rows = dependent_join(self, rows, members.clone(), JoinType::LeftAnti, on)?;

        let calls = vec![count(lit(1i64)), count(members.fields[0].expr())];
        let counts = self.join_total(select, members, calls)?;
        // Every comparison must be known. Written with `OR`, this condition would have a part of it
        // copied beneath the join by each pass of the optimiser.
        let known = when(is_null, lit(0i64)).otherwise(counts[1].clone())?;
        let is_known = counts[0].clone().lt_eq(known);
        select.rows = filter(self.binder, select.rows.clone(), is_known)?;
        Ok(())
    }

    /// Binds a subquery, which must have `width` fields if that is given.
    fn bind_subquery(
        &mut self,
        select: &mut SelectState,
        query: &ast::Query,
        width: Option<usize>,
    ) -> AttemptResult<Relation> {
        let mut scope = select.scope.clone();
        // The subquery may name the outer items that are bound already. Any other could hold an
        // aggregate or a window, which cannot be computed yet.
        for position in 0..select.usable_items {
            let name = select.items[position].name.clone();
            if select.items[position].value.is_some()
                && !scope.has(&name)
                && mentions(query, |used| is_same_name(used, &name))
            {
                let value = self.alias_value(select, position)?;
                let column = match value {
                    Expr::Column(column) => column,
                    Expr::Literal(..) => {
                        let name = self.binder.hidden_names.labelled(&name);
                        select.add_column(self.binder, value, name)?
                    }
                    _ => continue,
                };
                let data_type = select.rows.type_of(&column.clone().into())?;
                scope.fields.push(ScopeField::new(name, column, data_type));
            }
        }
        if let Some(groups) = &mut scope.grouped {
            *groups = Arc::clone(select.rows.plan.schema());
        }
        let around = select.around.inside(scope, &select.rows);
        let table = self.without_traps(|this| this.bind_query(query, &around))?;
        select.lineage.add_lookup(&table.lineage);
        let found = table.rows.fields.len();
        match width {
            Some(wanted) if wanted != found => {
                let wanted = match wanted {
                    1 => "one field".into(),
                    count => format!("{count} fields"),
                };
                let message = format!("this subquery must have {wanted}, and has {found}");
                Err(Error::mistake(message).into())
            }
            _ => Ok(table.rows),
        }
    }

    /// Joins a subquery that has one row for each outer row, and returns its fields.
    fn join_one_row(
        &mut self,
        select: &mut SelectState,
        mut row: Relation,
    ) -> AttemptResult<Vec<Expr>> {
        let fields = row.exprs();
        row.order.keys.clear();
        select.rows = dependent_join(self, select.rows.clone(), row, JoinType::Inner, None)?;
        Ok(fields)
    }

    /// Computes aggregates of a subquery for each outer row, and returns their columns.
    fn join_total(
        &mut self,
        select: &mut SelectState,
        rows: Relation,
        calls: Vec<Expr>,
    ) -> AttemptResult<Vec<Expr>> {
        let names = &mut self.binder.hidden_names;
        let calls = calls.into_iter();
        let calls = calls.map(|call| call.alias(names.labelled("subquery")));
        let calls = calls.collect();
        let total = self.without_traps(|this| aggregate(this.binder, rows, Vec::new(), calls))?;
        self.join_one_row(select, total)
    }

    /// A join would repeat the outer row for each row of the subquery, so a second is an error.
    fn scalar_subquery(
        &mut self,
        select: &mut SelectState,
        query: &ast::Query,
    ) -> AttemptResult<Expr> {
        let mut rows = self.bind_subquery(select, query, Some(1))?;
        if !has_one_row(&rows.plan) {
            let RelationField { column, ambiguity } = rows.fields.remove(0);
            let first = self.binder.hidden_names.fresh();
            let rows_name = self.binder.hidden_names.fresh();
            // The call has no order, since it matters only if there is one row.
            let calls = vec![
                first_value(column.into(), Vec::new()).alias(&first),
                count(lit(1i64)).alias(&rows_name),
            ];
            let total = Aggregate::try_new(Arc::new(rows.plan), Vec::new(), calls)?;
            self.binder.record(WideOperator::Aggregate);
            rows = Relation::unordered(LogicalPlan::Aggregate(total));
            rows.fields.clear();
            rows.order.keys.clear();
            let only_value = Required::expr(
                Column::new_unqualified(first).into(),
                col(Column::new_unqualified(rows_name)).lt_eq(lit(1i64)),
                "a subquery that stands for one value has several rows",
            );
            let only_value = only_value.alias(self.binder.hidden_names.labelled("subquery"));
            rows = self.without_traps(|this| add_column(this.binder, rows, only_value))?;
            rows.fields[0].ambiguity = ambiguity;
        }
        Ok(self.join_one_row(select, rows)?.remove(0))
    }

    /// `ARRAY(SELECT …)`, which is an empty list if there are no rows.
    fn list_of_subquery(
        &mut self,
        select: &mut SelectState,
        query: &ast::Query,
    ) -> AttemptResult<Expr> {
        let rows = self.bind_subquery(select, query, Some(1))?;
        let element = rows.fields[0].expr();
        let empty = ScalarValue::new_list_nullable(&[], &rows.type_of(&element)?);
        let list = self.join_total(select, rows, vec![array_agg(element)])?;
        let is_empty = list[0].clone().is_null();
        let list = when(is_empty, lit(ScalarValue::List(empty))).otherwise(list[0].clone())?;
        let name = self.binder.hidden_names.labelled("subquery");
        Ok(select.add_column(self.binder, list, name)?.into())
    }

    fn has_rows(&mut self, select: &mut SelectState, rows: Relation) -> AttemptResult<Expr> {
        let calls = vec![count(lit(1i64))];
        let mut counts = self.join_total(select, only_for_existence(rows), calls)?;
        Ok(counts.remove(0).gt(lit(0i64)))
    }

    fn has_rows_where(
        &mut self,
        select: &mut SelectState,
        rows: &Relation,
        condition: Expr,
    ) -> AttemptResult<Expr> {
        let rows = self.without_traps(|this| filter(this.binder, rows.clone(), condition))?;
        self.has_rows(select, rows)
    }

    fn bind_operands(
        &mut self,
        select: &mut SelectState,
        test: &AnyComparison,
    ) -> AttemptResult<(Vec<Expr>, Relation)> {
        let mut values = Vec::new();
        for value in test.values {
            let mut value = self.bind_value(select, value)?;
            if value.is_volatile() {
                let name = self.binder.hidden_names.fresh();
                value = select.add_column(self.binder, value, name)?.into();
            }
            values.push(value);
        }
        let members = self.bind_subquery(select, test.query, Some(values.len()))?;
        Ok((values, members))
    }

    /// The result is true if some row compares so. Otherwise it is null if some comparison is, and
    /// else false. No pair of rows is formed to find that out, unless the values are several.
    fn compare_with_any(
        &mut self,
        select: &mut SelectState,
        test: &AnyComparison,
    ) -> AttemptResult<Expr> {
        let (values, mut members) = self.bind_operands(select, test)?;
        let mut found = None;
        let row = OuterRow::of(&select.rows.plan);
        let outer = values
            .iter()
            .map(|value| row.seen_from_subquery(value.clone()));
        let outer = outer.collect::<Result<Vec<_>, _>>()?;
        if test.comparison == Operator::Eq {
            members.plan = self.shares.share(self.binder.context, members.plan)?;
            let is_equal = all_equal(outer.clone(), &members);
            found = Some(self.has_rows_where(select, &members, is_equal)?);
        }
        let (found, unknown) = match (&values[..], found) {
            ([_, _, ..], Some(found)) => (found, self.may_be_equal(select, outer, &members)?),
            (_, found) => {
                let value = &values[0];
                let member = members.fields[0].expr();
                let mut calls = vec![count(lit(1i64)), count(member.clone())];
                // The least or the greatest row decides an inequality.
                calls.extend(match test.comparison {
                    Operator::Eq => Vec::new(),
                    Operator::NotEq => vec![min(member.clone()), max(member)],
                    Operator::Gt | Operator::GtEq => vec![min(member)],
                    _ => vec![max(member)],
                });
                let total = self.join_total(select, members, calls)?;
                let bounds = total[2..].iter().cloned();
                let passed = bounds.map(|bound| binary_expr(value.clone(), test.comparison, bound));
                let known = when(value.clone().is_null(), lit(0i64)).otherwise(total[1].clone())?;
                let found = found.or(disjunction(passed)).unwrap_or(lit(false));
                (found, total[0].clone().gt(known))
            }
        };
        Ok(when(found, lit(!test.is_negated))
            .when(unknown, lit(ScalarValue::Boolean(None)))
            .otherwise(lit(test.is_negated))?)
    }

    /// Whether comparing `values` with some member gives null. Either the values or the member must
    /// hold a null for that. Few rows do, so each case is searched separately, among only those rows.
    fn may_be_equal(
        &mut self,
        select: &mut SelectState,
        values: Vec<Expr>,
        members: &Relation,
    ) -> AttemptResult<Expr> {
        let is_unknown = all_equal(values.clone(), members).is_null();
        let mut found = lit(false);
        for side in [values, members.exprs()] {
            let has_null = disjunction(side.into_iter().map(Expr::is_null));
            let condition = has_null.unwrap_or(lit(false)).and(is_unknown.clone());
            found = found.or(self.has_rows_where(select, members, condition)?);
        }
        Ok(found)
    }
}

fn all_equal(values: Vec<Expr>, members: &Relation) -> Expr {
    let pairs = values.into_iter().zip(members.exprs());
    conjunction(pairs.map(|(value, member)| value.eq(member))).unwrap_or(lit(true))
}
