//! The pipe operators, such as `|> WHERE`. Each is one clause of a `SELECT`.

use datafusion::sql::sqlparser::ast::{
    ExprWithAlias, GroupByExpr, OrderByKind, PipeOperator, Query, SelectItem, SetOperator,
    SetQuantifier,
};
use flumen_graph::Error;

use super::context::QueryBinder;
use super::scope::{BoundTable, Surroundings};
use super::select::SelectClauses;
use super::set_operations::{check_width, set_operation};
use super::state::{Clause, SelectState};
use crate::restart::AttemptResult;

impl QueryBinder<'_, '_, '_> {
    pub(super) fn bind_pipes(
        &mut self,
        mut table: BoundTable,
        operators: &[PipeOperator],
        around: &Surroundings,
    ) -> AttemptResult<BoundTable> {
        if operators.is_empty() {
            return Ok(table);
        }
        for operator in operators {
            table = self.bind_pipe(table, operator, around)?;
        }
        self.bind_select(table, SelectClauses::default(), around)
    }

    fn bind_pipe(
        &mut self,
        mut table: BoundTable,
        operator: &PipeOperator,
        around: &Surroundings,
    ) -> AttemptResult<BoundTable> {
        let mut clauses = SelectClauses::default();
        match operator {
            PipeOperator::Where { expr } => {
                let mut select = SelectState::new(table, around, Clause::Plain("WHERE"));
                self.apply_condition(&mut select, expr)?;
                Ok(select.into_table())
            }
            PipeOperator::Select { exprs } => {
                clauses.items = exprs;
                self.bind_select(table, clauses, around)
            }
            PipeOperator::Extend { exprs } => {
                let items = [&[SelectItem::Wildcard(Default::default())], &exprs[..]].concat();
                clauses.items = &items;
                self.bind_select(table, clauses, around)
            }
            PipeOperator::Aggregate {
                full_table_exprs: calls,
                group_by_expr: keys,
            } => {
                let items = keys.iter().chain(calls).map(|item| item_of(&item.expr));
                let items: Vec<_> = items.collect();
                let keys = keys.iter().map(|key| key.expr.expr.clone()).collect();
                let group_by = GroupByExpr::Expressions(keys, Vec::new());
                clauses.items = &items;
                clauses.group_by = Some(&group_by);
                self.bind_select(table, clauses, around)
            }
            PipeOperator::OrderBy { exprs } => {
                let order = OrderByKind::Expressions(exprs.clone());
                clauses.order = Some(&order);
                self.bind_select(table, clauses, around)
            }
            PipeOperator::Limit { expr, offset } => {
                self.bind_limit(table, Some(expr), offset.as_ref())
            }
            PipeOperator::As { alias } => {
                for field in &mut table.scope.fields {
                    field.table = Some(alias.value.clone());
                }
                Ok(table)
            }
            PipeOperator::Join(join) => self.bind_join(table, join, around),
            PipeOperator::Union {
                set_quantifier,
                queries,
            } => self.pipe_into_set(table, SetOperator::Union, *set_quantifier, queries, around),
            PipeOperator::Intersect {
                set_quantifier,
                queries,
            } => self.pipe_into_set(
                table,
                SetOperator::Intersect,
                *set_quantifier,
                queries,
                around,
            ),
            PipeOperator::Except {
                set_quantifier,
                queries,
            } => self.pipe_into_set(table, SetOperator::Except, *set_quantifier, queries, around),
            _ => Err(Error::mistake(format!("a query cannot hold `|> {operator}`")).into()),
        }
    }

    fn pipe_into_set(
        &mut self,
        table: BoundTable,
        operator: SetOperator,
        quantifier: SetQuantifier,
        queries: &[Query],
        around: &Surroundings,
    ) -> AttemptResult<BoundTable> {
        let table = self.bind_select(table, SelectClauses::default(), around)?;
        let mut others = Vec::new();
        for query in queries {
            let other = self.bind_query(query, around)?;
            check_width(&table, &other, operator, quantifier)?;
            others.push(other);
        }
        set_operation(self.binder, table, others, operator, quantifier)
    }
}

fn item_of(item: &ExprWithAlias) -> SelectItem {
    let expr = item.expr.clone();
    match item.alias.clone() {
        Some(alias) => SelectItem::ExprWithAlias { expr, alias },
        None => SelectItem::UnnamedExpr(expr),
    }
}
