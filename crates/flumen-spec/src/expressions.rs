//! Reading SQL expressions from YAML, with hints for the ways in which YAML spoils them.

use flumen_graph::{Expr, Result};

use crate::yaml::{YamlNode, cut_at_comma};

/// Reads an expression, and checks its syntax.
pub(crate) fn read_expr(node: &YamlNode) -> Result<Expr> {
    let text = node.text()?;
    if node.is_null() && text != "null" {
        return Err(node.mistake("an expression is missing here"));
    }
    // YAML turns `'007'` into `007`, which SQL would read as 7.
    if text.len() > 1 && text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(node
            .mistake(format!("`{text}` would be a number, without its zeros"))
            .with_hint(format!(
                "YAML takes one pair of quotes for itself, so for text write `\"'{text}'\"`"
            )));
    }
    let expr = Expr::at(text, node.location.clone()).within(node.file_text());
    expr.tree(&|_| None)?;
    Ok(expr)
}

/// Reads a map of `name: EXPR` pairs.
pub(crate) fn read_named_exprs(node: &YamlNode) -> Result<Vec<(String, Expr)>> {
    let entries = node.entries()?;
    // YAML reads `{b: coalesce(b, 0)}` as a broken expression, then a key `0)` without a value.
    for [entry, next] in entries.array_windows() {
        if next.value.is_null() && read_expr(&entry.value).is_err() {
            return Err(cut_at_comma(&entry.value));
        }
    }
    entries
        .iter()
        .map(|entry| Ok((entry.name.clone(), read_expr(&entry.value)?)))
        .collect()
}
