//! Decides what the key of a right or full join with `USING` or `NATURAL` stands for.
//!
//! In SQL a bare `k` is the key of whichever side has a row, while `a.k` is that of one side alone.
//! DataFusion plans both as `a.k`, which is null where only the other side has a row. Since the
//! plan no longer shows the difference, the binder looks at the syntax tree: if the key is named
//! bare, both sides' columns are replaced by their `coalesce`, and if it is named both ways, the
//! query is refused.
//!
//! Only the SELECT that holds the join can name the join's own columns, together with its ORDER BY
//! and its subqueries. The plan does not say which SELECT a join came from, though, so the names of
//! all the SELECTs that hold such a join count for each of them. And where a key can be read
//! without being named, as by a second `USING`, every name in the query counts.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, JoinConstraint, Query, Select, SelectItem, SetExpr, TableFactor, TableWithJoins, Visit,
    Visitor,
};
use flumen_graph::Error;

use crate::bind::query_scope::KeyReferences;
use crate::syntax::join_constraint;

/// The names in a query that may refer to the key of a join.
pub(super) fn key_references(query: &Query) -> KeyReferences {
    let mut finder = UsingJoinFinder::default();
    let ControlFlow::Continue(()) = query.visit(&mut finder);
    if finder.may_read_unnamed_key {
        finder.names.add(query);
    }
    finder.names.0
}

/// Whether `key` stands for both sides' keys as one, rather than for each side's own.
pub(super) fn is_merged(references: &KeyReferences, key: &str) -> Result<bool, Error> {
    let is_bare = references.unqualified.contains(key);
    if is_bare && references.qualified.contains(key) {
        return Err(Error::mistake(format!(
            "the key `{key}` of a right or full join is named both with a table and without"
        ))
        .with_hint(format!(
            "join with `ON`, and write `coalesce(a.{key}, b.{key})` for both"
        )));
    }
    Ok(is_bare)
}

/// Collects the names in each SELECT that has a `USING` or `NATURAL` join.
#[derive(Default)]
struct UsingJoinFinder {
    names: KeyNameCollector,
    may_read_unnamed_key: bool,
}

impl Visitor for UsingJoinFinder {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Infallible> {
        self.may_read_unnamed_key |= !query.pipe_operators.is_empty();
        let mut body = &*query.body;
        while let SetExpr::Query(in_parentheses) = body {
            body = &in_parentheses.body;
        }
        if body
            .as_select()
            .is_some_and(|select| count_using_joins(select) > 0)
        {
            self.names.add(&query.order_by);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Infallible> {
        let joins = count_using_joins(select);
        if joins > 0 {
            self.names.add(select);
            self.may_read_unnamed_key |= joins > 1 || select.projection.is_empty();
        }
        ControlFlow::Continue(())
    }
}

fn count_using_joins(select: &Select) -> usize {
    select.from.iter().map(count_using_joins_in).sum()
}

fn count_using_joins_in(table: &TableWithJoins) -> usize {
    let constraints = table.joins.iter().filter_map(join_constraint);
    let mut count = constraints
        .filter(|constraint| {
            matches!(
                constraint,
                JoinConstraint::Using(_) | JoinConstraint::Natural
            )
        })
        .count();
    let joined = table.joins.iter().map(|join| &join.relation);
    for factor in joined.chain([&table.relation]) {
        if let TableFactor::NestedJoin {
            table_with_joins, ..
        } = factor
        {
            count += count_using_joins_in(table_with_joins);
        }
    }
    count
}

#[derive(Default)]
struct KeyNameCollector(KeyReferences);

impl KeyNameCollector {
    fn add(&mut self, tree: &impl Visit) {
        let ControlFlow::Continue(()) = tree.visit(self);
    }
}

impl Visitor for KeyNameCollector {
    type Break = Infallible;

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Infallible> {
        for item in &select.projection {
            match item {
                SelectItem::Wildcard(_) => self.0.unqualified.insert_wildcard(),
                SelectItem::QualifiedWildcard(..) => self.0.qualified.insert_wildcard(),
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Infallible> {
        match expr {
            Expr::Identifier(name) => self.0.unqualified.insert(&name.value),
            Expr::CompoundIdentifier(parts) => {
                for part in &parts[1..] {
                    self.0.qualified.insert(&part.value);
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
