//! The joins of a query, among them those that stand for `USING`, `INTERSECT` and `EXCEPT`.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::common::{JoinConstraint, JoinType, NullEquality};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::{Expr, Join, LogicalPlan};
use datafusion::sql::sqlparser::ast::{self, SelectItem, Visit, Visitor};
use flumen_graph::Error;

use super::join::Matching;
use super::{Binder, Relation};
use crate::run::Outcome;

const EVERY_FIELD: &str = "*";

/// How a query names fields, in lower case. Its plan no longer shows that.
#[derive(Default)]
pub(super) struct Mentions {
    bare: HashSet<String>,
    with_table: HashSet<String>,
}

impl Mentions {
    pub(super) fn of(query: &ast::Query) -> Self {
        let mut mentions = Self::default();
        let _ = query.visit(&mut mentions);
        mentions
    }

    /// Whether the key of a `USING` stands for both sides' keys as one, rather than for each side's own.
    fn merges(&self, key: &str) -> Outcome<bool> {
        let [bare, with_table] = [&self.bare, &self.with_table]
            .map(|names| names.contains(&key.to_lowercase()) || names.contains(EVERY_FIELD));
        if bare && with_table {
            let error = Error::mistake(format!(
                "the key `{key}` of a right or full join is named both with a table and without"
            ));
            return Err(error
                .with_hint(format!(
                    "join with `ON`, and write `coalesce(a.{key}, b.{key})` for both"
                ))
                .into());
        }
        Ok(bare)
    }
}

impl Visitor for Mentions {
    type Break = ();

    fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<()> {
        for item in &select.projection {
            match item {
                SelectItem::Wildcard(_) => self.bare.insert(EVERY_FIELD.into()),
                SelectItem::QualifiedWildcard(..) => self.with_table.insert(EVERY_FIELD.into()),
                _ => continue,
            };
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<()> {
        match expr {
            ast::Expr::Identifier(name) => self.bare.extend([name.value.to_lowercase()]),
            ast::Expr::CompoundIdentifier(names) => self
                .with_table
                .extend(names[1..].iter().map(|name| name.value.to_lowercase())),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

impl Binder<'_, '_> {
    pub(super) fn lift_join(
        &mut self,
        join: &Join,
        mut left: Relation,
        mut right: Relation,
    ) -> Outcome<Relation> {
        let Join {
            join_type,
            join_constraint: constraint,
            null_equality: nulls,
            ..
        } = *join;
        let mut on = join.on.clone();
        let is_set_operation = nulls == NullEquality::NullEqualsNull
            && matches!(join_type, JoinType::LeftSemi | JoinType::LeftAnti);
        // With ALL, the second of equal rows matches only a second one.
        if is_set_operation && !matches!(*join.left, LogicalPlan::Distinct(_)) {
            let (left_keys, right_keys) = on.iter().cloned().unzip();
            let (left_number, right_number);
            (left, left_number) = self.number(left, left_keys)?;
            (right, right_number) = self.number(right, right_keys)?;
            on.push((left_number, right_number));
        }
        let rows = self.join(
            left,
            right,
            Matching {
                on,
                filter: join.filter.clone(),
                join_type,
                constraint,
                nulls,
            },
        )?;
        match (constraint, join_type) {
            (JoinConstraint::Using, JoinType::Right | JoinType::Full) => {
                self.merge_keys(rows, &join.on)
            }
            _ => Ok(rows),
        }
    }

    /// DataFusion takes a bare key for that of one side, which is null where only the other has a row.
    fn merge_keys(&mut self, rows: Relation, on: &[(Expr, Expr)]) -> Outcome<Relation> {
        let mut exprs = rows.exprs();
        for (left, right) in on {
            for (expr, field) in exprs.iter_mut().zip(&rows.fields) {
                if [left, right].contains(&&field.expr()) && self.mentions.merges(field.name())? {
                    let either = coalesce(vec![left.clone(), right.clone()]);
                    *expr = either.alias_qualified(field.column.relation.clone(), field.name());
                }
            }
        }
        self.project(rows, exprs)
    }
}
