//! The references of a subquery to one outer row.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchemaRef, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, out_ref_col};

/// The columns of an outer row. Names are unique, so a reference belongs to the row that has it.
pub(in crate::bind::sql) struct OuterRow(DFSchemaRef);

impl OuterRow {
    pub(in crate::bind::sql) fn of(rows: &LogicalPlan) -> Self {
        Self(Arc::clone(rows.schema()))
    }

    /// Whether a plan refers to this row anywhere.
    pub(in crate::bind::sql) fn ties(&self, plan: &LogicalPlan) -> bool {
        self.ties_node(plan) || plan.inputs().into_iter().any(|input| self.ties(input))
    }

    /// Whether a node's own expressions refer to this row.
    pub(super) fn ties_node(&self, node: &LogicalPlan) -> bool {
        node.contains_outer_reference() && node.expressions().iter().any(|expr| self.is_in(expr))
    }

    pub(super) fn is_in(&self, expr: &Expr) -> bool {
        let found = expr.exists(|node| Ok(self.column_of(node).is_some()));
        found.unwrap_or_default()
    }

    /// The columns that a plan refers to.
    pub(super) fn columns_in(&self, plan: &LogicalPlan) -> Vec<Column> {
        let references = plan.all_out_ref_exprs();
        let columns = references.iter().filter_map(|node| self.column_of(node));
        let used: BTreeSet<&Column> = columns.collect();
        let mut columns = self.0.columns();
        columns.retain(|column| used.contains(column));
        columns
    }

    /// Replaces each reference to this row by a column.
    pub(super) fn replace(&self, expr: Expr, by: impl Fn(&Column) -> Column) -> Result<Expr> {
        let replaced = expr.transform_up(|node| {
            Ok(match self.column_of(&node) {
                Some(column) => Transformed::yes(by(column).into()),
                None => Transformed::no(node),
            })
        })?;
        Ok(replaced.data)
    }

    /// An expression for rows that have the outer columns themselves.
    pub(super) fn resolve(&self, expr: Expr) -> Result<Expr> {
        self.replace(expr, Column::clone)
    }

    /// An expression over the outer row, as a subquery refers to it.
    pub(in crate::bind::sql) fn seen_from_subquery(&self, expr: Expr) -> Result<Expr> {
        let replaced = expr.transform_up(|node| match &node {
            Expr::Column(column) => {
                let reference = out_ref_col(node.get_type(&self.0)?, column.clone());
                Ok(Transformed::yes(reference))
            }
            _ => Ok(Transformed::no(node)),
        })?;
        Ok(replaced.data)
    }

    fn column_of<'e>(&self, node: &'e Expr) -> Option<&'e Column> {
        match node {
            Expr::OuterReferenceColumn(_, column) if self.0.has_column(column) => Some(column),
            _ => None,
        }
    }
}
