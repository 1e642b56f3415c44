//! Collects the calls and the names in the syntax trees of expressions and queries.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, JoinConstraint, ObjectName,
    Query, Select, SelectItem, SetExpr, TableFactor, TableWithJoins, TrimWhereField, Visit,
    Visitor,
};
use flumen_graph::Result;

use crate::syntax::{file_stem, join_constraint};

/// What some SQL refers to.
#[derive(Default)]
pub(super) struct SqlReferences {
    /// The names of the functions that are called, in lower case.
    pub(super) functions: BTreeSet<String>,
    /// Every name that may be a field's. Without a schema, `a.b` may be a table's field or a
    /// struct's member, so both parts count.
    pub(super) fields: BTreeSet<String>,
    /// Whether fields may be read without being named.
    pub(super) takes_all_fields: bool,
    pub(super) calls_window: bool,
    /// The names of tables, and the names that stand by themselves, in lower case. One that is both
    /// may mean a whole row.
    tables: BTreeSet<String>,
    bare_names: BTreeSet<String>,
}

impl SqlReferences {
    /// Adds the references in a tree. SQL that does not parse fails when it is bound, and until
    /// then no field may be taken from it.
    pub(super) fn add(&mut self, tree: Result<impl Visit>) {
        match tree {
            Ok(tree) => {
                let ControlFlow::Continue(()) = tree.visit(self);
                self.takes_all_fields |= !self.tables.is_disjoint(&self.bare_names);
            }
            Err(_) => self.takes_all_fields = true,
        }
    }

    fn add_fields(&mut self, name: &ObjectName) {
        let parts = name.0.iter().filter_map(|part| part.as_ident());
        self.fields.extend(parts.map(|part| part.value.clone()));
    }

    fn add_function(&mut self, name: &str) {
        self.functions.insert(name.to_lowercase());
    }

    fn add_call(&mut self, call: &Function) {
        match &call.name.0[..] {
            [part] if let Some(name) = part.as_ident() => self.add_function(&name.value),
            _ => self.add_function(&call.name.to_string()),
        }
        self.calls_window |= call.over.is_some();
        self.takes_all_fields |= call.name.to_string().eq_ignore_ascii_case("columns");
        match &call.args {
            // The parser takes a bare `user` or `localtime` for a call. DataFusion has no such
            // function, and reads the field of that name.
            FunctionArguments::None => self.add_fields(&call.name),
            FunctionArguments::Subquery(_) => {}
            FunctionArguments::List(list) => {
                // `count(*)` counts rows, and reads no field.
                let counts_rows = list.duplicate_treatment.is_none()
                    && list.args == [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)];
                self.takes_all_fields |= !counts_rows && list.args.iter().any(is_wildcard);
            }
        }
    }

    fn add_joins(&mut self, table: &TableWithJoins) {
        for constraint in table.joins.iter().filter_map(join_constraint) {
            match constraint {
                JoinConstraint::Using(keys) => {
                    for key in keys {
                        self.add_fields(key);
                    }
                }
                JoinConstraint::Natural => self.takes_all_fields = true,
                JoinConstraint::On(_) | JoinConstraint::None => {}
            }
        }
    }
}

impl Visitor for SqlReferences {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Infallible> {
        // Most pipe operators pass on the fields that they do not name.
        self.takes_all_fields |= !query.pipe_operators.is_empty() || has_whole_table(&query.body);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Infallible> {
        let is_wildcard = |item: &SelectItem| {
            matches!(
                item,
                SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)
            )
        };
        // A query that is only `FROM t` has no items.
        self.takes_all_fields |=
            select.projection.is_empty() || select.projection.iter().any(is_wildcard);
        for table in &select.from {
            self.add_joins(table);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<Infallible> {
        let alias = match table {
            TableFactor::Table {
                name,
                alias,
                args: None,
                ..
            } => {
                let own = name.0.last().and_then(|part| part.as_ident());
                if let Some(name) = alias.as_ref().map(|alias| &alias.name).or(own) {
                    self.tables.insert(file_stem(&name.value).to_lowercase());
                }
                alias
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => {
                self.add_joins(table_with_joins);
                alias
            }
            // These keep, or group by, the fields that they do not name.
            TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => {
                self.takes_all_fields = true;
                &None
            }
            _ => &None,
        };
        // `FROM t AS u (a, b)` names the fields of `t` by their positions.
        self.takes_all_fields |= alias
            .as_ref()
            .is_some_and(|alias| !alias.columns.is_empty());
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Infallible> {
        match expr {
            Expr::Identifier(name) => {
                self.fields.insert(name.value.clone());
                self.bare_names
                    .insert(file_stem(&name.value).to_lowercase());
            }
            Expr::CompoundIdentifier(parts) => {
                self.fields
                    .extend(parts.iter().map(|part| part.value.clone()));
            }
            Expr::Wildcard(_) | Expr::QualifiedWildcard(..) => self.takes_all_fields = true,
            Expr::Function(call) => self.add_call(call),
            // These have a syntax of their own, but DataFusion looks them up by name all the same.
            Expr::Ceil { .. } => self.add_function("ceil"),
            Expr::Floor { .. } => self.add_function("floor"),
            Expr::Trim { trim_where, .. } => self.add_function(match trim_where {
                Some(TrimWhereField::Leading) => "ltrim",
                Some(TrimWhereField::Trailing) => "rtrim",
                Some(TrimWhereField::Both) => "btrim",
                None => "trim",
            }),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

fn is_wildcard(argument: &FunctionArg) -> bool {
    let (FunctionArg::Named { arg, .. }
    | FunctionArg::ExprNamed { arg, .. }
    | FunctionArg::Unnamed(arg)) = argument;
    !matches!(arg, FunctionArgExpr::Expr(_))
}

/// Whether `TABLE t` is the body, or an operand of its set operations.
fn has_whole_table(body: &SetExpr) -> bool {
    // A long chain of unions is a deep tree, so this does not recurse.
    let mut pending = vec![body];
    while let Some(body) = pending.pop() {
        match body {
            SetExpr::Table(_) => return true,
            SetExpr::SetOperation { left, right, .. } => pending.extend([&**left, &**right]),
            _ => {}
        }
    }
    false
}
