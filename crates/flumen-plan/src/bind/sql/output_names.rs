//! Names the fields of a query's result after what the user wrote, and not after DataFusion's plan.

use std::collections::HashSet;

use datafusion::sql::sqlparser::ast::{Expr, SelectItem, SetExpr};

use crate::bind::relation::Relation;

/// Gives each cast in the result its own text as an alias. DataFusion would name it after its
/// field, and so refuse `SELECT a, CAST(a AS text)`.
pub(super) fn name_casts(body: &mut SetExpr) {
    let SetExpr::Select(select) = body else {
        return;
    };
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr @ Expr::Cast { .. }) = item {
            *item = SelectItem::ExprWithAlias {
                alias: expr.to_string().as_str().into(),
                expr: expr.clone(),
            };
        }
    }
}

/// A name for each field of `rows`: an alias as it was spelled, an expression as it was written,
/// and `_2` after a name that repeats. `body` must not have been respelled or rewritten.
pub(super) fn output_names(body: &SetExpr, rows: &Relation) -> Vec<String> {
    let mut names: Vec<String> = rows.names().map(String::from).collect();
    // A wildcard stands for any number of fields, so the items are matched with the fields from
    // each end as far as one.
    let items = select_items(body);
    rename_up_to_wildcard(names.iter_mut().zip(items));
    rename_up_to_wildcard(names.iter_mut().rev().zip(items.iter().rev()));

    let mut taken = HashSet::new();
    for name in &mut names {
        let stem = name.clone();
        let mut number = 1;
        while !taken.insert(name.clone()) {
            number += 1;
            *name = format!("{stem}_{number}");
        }
    }
    names
}

fn rename_up_to_wildcard<'a>(fields: impl Iterator<Item = (&'a mut String, &'a SelectItem)>) {
    for (name, item) in fields {
        match item {
            // A plain field keeps the spelling that it has in its table.
            SelectItem::UnnamedExpr(Expr::Identifier(_) | Expr::CompoundIdentifier(_)) => {}
            SelectItem::UnnamedExpr(expr) => *name = expr.to_string(),
            SelectItem::ExprWithAlias { alias, .. } => name.clone_from(&alias.value),
            _ => break,
        }
    }
}

/// The items of the first SELECT, which names the fields of a set operation.
fn select_items(body: &SetExpr) -> &[SelectItem] {
    match body {
        SetExpr::Select(select) => &select.projection,
        SetExpr::Query(query) => select_items(&query.body),
        SetExpr::SetOperation { left, .. } => select_items(left),
        _ => &[],
    }
}
