//! Spells out `USING` and `NATURAL` joins with `ON`.
//!
//! In SQL such a join makes one field of its two keys: a bare `k` is the key of whichever side has
//! a row, and `*` shows it once, while `a.k` is still that of one side alone. DataFusion has no
//! such field, and takes one of the two sides for it. So each bare key and each `*` is rewritten in
//! the syntax tree, for which the names of every table's fields are worked out from the leaves up.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, OrderByKind, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr,
    SetQuantifier, TableAlias, TableFactor, TableWithJoins, VisitMut, VisitorMut,
};
use flumen_graph::{Error, Result};

use super::from_scope::{FromScope, excluded_names, is_merging};
use crate::syntax::{join_constraint, visit_own_exprs};

/// The names of the fields of a table, as far as SQL can refer to them.
type FieldNames = Vec<String>;

/// Rewrites a query that reads `tables`, which have those fields.
pub(super) fn spell_out_using(query: &mut Query, tables: Vec<(String, FieldNames)>) -> Result<()> {
    let mut speller = UsingSpeller {
        tables,
        ..UsingSpeller::default()
    };
    query.visit(&mut speller).break_value().map_or(Ok(()), Err)
}

/// Nodes are known by their addresses, which do not change during the visit.
#[derive(Default)]
struct UsingSpeller {
    /// The query's inputs, and then the `WITH` queries that are in scope.
    tables: Vec<(String, FieldNames)>,
    /// For each query that is being visited, how many `tables` were in scope before it.
    scope_starts: Vec<usize>,
    cte_aliases: HashMap<*const Query, TableAlias>,
    query_fields: HashMap<*const Query, FieldNames>,
    selects: HashMap<*const Select, (FromScope, FieldNames)>,
    unnamed_tables: usize,
}

impl VisitorMut for UsingSpeller {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.scope_starts.push(self.tables.len());
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            let body = &raw const *cte.query;
            self.cte_aliases.insert(body, cte.alias.clone());
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.tables
            .truncate(self.scope_starts.pop().unwrap_or_default());
        self.rewrite_order(query);
        let fields = self.fields_of_body(&query.body);
        if let Some(alias) = self.cte_aliases.remove(&(&raw const *query)) {
            let fields = renamed(fields.clone(), Some(&alias));
            self.tables.push((alias.name.value, fields));
        }
        self.query_fields.insert(&raw const *query, fields);
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        match self.rewrite_select(select) {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => ControlFlow::Break(error),
        }
    }
}

impl UsingSpeller {
    fn rewrite_select(&mut self, select: &mut Select) -> Result<()> {
        let mut from = std::mem::take(&mut select.from);
        let needs_names = from.iter().any(has_merging_join);
        let mut scope = FromScope::default();
        for table in &mut from {
            scope.append(self.scope_of_joins(table, needs_names)?);
        }
        let fields = select_fields(select, &scope);
        if needs_names {
            scope.name_keys(&mut select.projection);
            visit_own_exprs(select, |expr| scope.resolve_key(expr));
            scope.expand_wildcards(&mut select.projection)?;
        }
        select.from = from;
        self.selects.insert(&raw const *select, (scope, fields));
        Ok(())
    }

    /// In `ORDER BY`, a field of the result hides a key of the same name.
    fn rewrite_order(&self, query: &mut Query) {
        if let SetExpr::Select(select) = &*query.body
            && let Some((scope, fields)) = self.selects.get(&(&raw const **select))
            && let Some(OrderByKind::Expressions(keys)) =
                query.order_by.as_mut().map(|order| &mut order.kind)
        {
            for key in keys {
                if !matches!(&key.expr, Expr::Identifier(name) if fields.contains(&name.value)) {
                    visit_own_exprs(key, |expr| scope.resolve_key(expr));
                }
            }
        }
    }

    fn scope_of_joins(
        &mut self,
        table: &mut TableWithJoins,
        needs_names: bool,
    ) -> Result<FromScope> {
        let mut scope = self.scope_of_table(&mut table.relation, needs_names)?;
        for join in &mut table.joins {
            let right = self.scope_of_table(&mut join.relation, needs_names)?;
            scope.join(right, join)?;
        }
        Ok(scope)
    }

    /// With `needs_names`, a table that has no name is given one.
    fn scope_of_table(&mut self, table: &mut TableFactor, needs_names: bool) -> Result<FromScope> {
        let (alias, own_name, fields) = match table {
            TableFactor::Table { name, alias, .. } => {
                let name = name.0.last().and_then(|part| part.as_ident());
                let mut tables = self.tables.iter().rev();
                let found = tables.find(|(known, _)| {
                    name.is_some_and(|name| known.eq_ignore_ascii_case(&name.value))
                });
                let fields = found.map(|(_, fields)| fields.clone());
                (alias, name.cloned(), fields.unwrap_or_default())
            }
            TableFactor::Derived {
                subquery, alias, ..
            } => (alias, None, self.fields_of_query(subquery)),
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => {
                if alias.is_some() && has_merging_join(table_with_joins) {
                    return Err(Error::mistake("a join with `USING` cannot have an alias")
                        .with_hint("write `(SELECT * FROM a JOIN b USING (k)) AS name`"));
                }
                let scope = self.scope_of_joins(table_with_joins, needs_names)?;
                if alias.is_none() {
                    return Ok(scope);
                }
                (alias, None, scope.visible_names())
            }
            TableFactor::UNNEST { alias, .. } => (alias, None, Vec::new()),
            _ => return Ok(FromScope::default()),
        };
        let fields = renamed(fields, alias.as_ref());
        let name = alias.as_ref().map(|alias| alias.name.clone()).or(own_name);
        let name = name.unwrap_or_else(|| {
            self.unnamed_tables += 1;
            let name = Ident::new(format!("__table_{}", self.unnamed_tables));
            if needs_names {
                *alias = Some(TableAlias {
                    explicit: true,
                    name: name.clone(),
                    columns: Vec::new(),
                    at: None,
                });
            }
            name
        });
        Ok(FromScope::of_table(name, fields))
    }

    fn fields_of_query(&self, query: &Query) -> FieldNames {
        let fields = self.query_fields.get(&(&raw const *query));
        fields.cloned().unwrap_or_default()
    }

    fn fields_of_body(&self, mut body: &SetExpr) -> FieldNames {
        // A long chain of unions is deep on its left, so that side is followed in a loop.
        let mut added_by_name = Vec::new();
        let mut fields = loop {
            match body {
                SetExpr::Select(select) => {
                    let visited = self.selects.get(&(&raw const **select));
                    break visited
                        .map(|(_, fields)| fields.clone())
                        .unwrap_or_default();
                }
                SetExpr::Query(query) => break self.fields_of_query(query),
                SetExpr::Values(values) => {
                    let width = values.rows.first().map_or(0, |row| row.len());
                    break (1..=width).map(|at| format!("column{at}")).collect();
                }
                SetExpr::SetOperation {
                    left,
                    set_quantifier,
                    right,
                    ..
                } => {
                    use SetQuantifier::{AllByName, ByName, DistinctByName};
                    if matches!(set_quantifier, ByName | AllByName | DistinctByName) {
                        added_by_name.extend(self.fields_of_body(right));
                    }
                    body = left;
                }
                _ => break Vec::new(),
            }
        };
        for name in added_by_name {
            if !fields.contains(&name) {
                fields.push(name);
            }
        }
        fields
    }
}

fn has_merging_join(table: &TableWithJoins) -> bool {
    let joined = table.joins.iter().map(|join| &join.relation);
    let mut constraints = table.joins.iter().filter_map(join_constraint);
    constraints.any(is_merging)
        || joined.chain([&table.relation]).any(|factor| {
            matches!(factor, TableFactor::NestedJoin { table_with_joins, .. }
                if has_merging_join(table_with_joins))
        })
}

fn renamed(fields: FieldNames, alias: Option<&TableAlias>) -> FieldNames {
    match alias {
        Some(alias) if !alias.columns.is_empty() => {
            let columns = alias.columns.iter();
            columns.map(|column| column.name.value.clone()).collect()
        }
        _ => fields,
    }
}

fn select_fields(select: &Select, scope: &FromScope) -> FieldNames {
    let mut fields = Vec::new();
    for item in &select.projection {
        let (names, options) = match item {
            SelectItem::Wildcard(options) => (scope.visible_names(), options),
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(table),
                options,
            ) => (scope.names_of(table), options),
            SelectItem::ExprWithAlias { alias: name, .. }
            | SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
                fields.push(name.value.clone());
                continue;
            }
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => {
                fields.extend(parts.last().map(|name| name.value.clone()));
                continue;
            }
            _ => continue,
        };
        let excluded = excluded_names(options);
        fields.extend(names.into_iter().filter(|name| !excluded.contains(name)));
    }
    fields
}
