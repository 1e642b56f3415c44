//! The state of binding one `SELECT`.

use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{self, Ident, UnaryOperator, Value};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::scope::{BoundTable, NameScope, Surroundings, TableLineage, is_same_name};
use crate::bind::binder::Binder;
use crate::bind::primitives::add_column;
use crate::bind::relation::Relation;
use crate::restart::AttemptResult;

/// The quote of a name that has been resolved. No name in a query can have it.
pub(super) const RESOLVED: char = '[';

/// Binding an expression may add to the rows: a column for a subquery, a window or an alias. Those
/// count as fields until the items are projected, so that they are carried along.
pub(super) struct SelectState<'s> {
    pub(super) rows: Relation,
    pub(super) scope: NameScope,
    pub(super) lineage: TableLineage,
    pub(super) around: &'s Surroundings,
    pub(super) items: Vec<OutputItem>,
    /// How many of the first items the current expression may name.
    pub(super) usable_items: usize,
    pub(super) clause: Clause,
    /// The computed keys of the groups, and the window calls so far, each with its column.
    pub(super) computed: Vec<(Expr, Column)>,
}

/// One field of the result.
#[derive(Clone)]
pub(super) struct OutputItem {
    pub(super) name: String,
    pub(super) written: ast::Expr,
    /// The value over the current rows, once it has been bound. It has not been checked.
    pub(super) value: Option<Expr>,
    /// Whether `value` is a column that `random()` or the like has filled. Binding the item again
    /// would give other values.
    pub(super) is_drawn: bool,
}

/// Where an expression stands, which decides what it may call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Clause {
    /// A clause of this name that is computed before the windows.
    Plain(&'static str),
    /// A call of an aggregate.
    Aggregate,
    /// The items, and the clauses that follow them.
    Result,
}

impl<'s> SelectState<'s> {
    pub(super) fn new(table: BoundTable, around: &'s Surroundings, clause: Clause) -> Self {
        Self {
            rows: Relation {
                outer_ambiguities: around.ambiguities.clone(),
                ..table.rows
            },
            scope: table.scope,
            lineage: table.lineage,
            around,
            items: Vec::new(),
            usable_items: 0,
            clause,
            computed: Vec::new(),
        }
    }

    pub(super) fn into_table(self) -> BoundTable {
        BoundTable {
            rows: self.rows,
            scope: self.scope,
            lineage: self.lineage,
        }
    }

    /// The position of the first item of this name that may be used.
    pub(super) fn item_named(&self, name: &str) -> Option<usize> {
        let items = &self.items[..self.usable_items];
        let exact = items.iter().position(|item| item.name == name);
        exact.or_else(|| items.iter().position(|item| is_same_name(&item.name, name)))
    }

    /// The item that an expression is the alias of, if it is a name that no field has.
    pub(super) fn aliased_by(&self, expr: &ast::Expr) -> Option<usize> {
        match expr {
            ast::Expr::Identifier(name) if !self.scope.has(&name.value) => {
                self.item_named(&name.value)
            }
            _ => None,
        }
    }

    /// Computes an unchecked value into a column.
    pub(super) fn add_column(
        &mut self,
        binder: &mut Binder,
        value: Expr,
        name: String,
    ) -> AttemptResult<Column> {
        self.rows = add_column(binder, self.rows.clone(), value.alias(&name))?;
        Ok(Column::new_unqualified(name))
    }
}

impl OutputItem {
    pub(super) fn new(name: &str, written: ast::Expr) -> Self {
        Self {
            name: name.into(),
            written,
            value: None,
            is_drawn: false,
        }
    }
}

/// The syntax for a column of the rows.
pub(super) fn resolved(column: &Column, span: Span) -> ast::Expr {
    ast::Expr::Identifier(Ident::with_quote_and_span(RESOLVED, span, &column.name))
}

/// The number in `GROUP BY 2` or `ORDER BY 2`. A negative number counts, so that it is refused
/// and not taken for a constant.
pub(super) fn ordinal_of(expr: &ast::Expr) -> Option<String> {
    match expr {
        ast::Expr::Value(value) if let Value::Number(number, _) = &value.value => {
            Some(number.clone())
        }
        ast::Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } => ordinal_of(expr).map(|number| format!("-{number}")),
        _ => None,
    }
}
