//! Spells out `IN`, `ANY` and `ALL` over a subquery in three-valued logic. DataFusion's own forms
//! lose the nulls, or take time in the product of the rows.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Query, SelectItem, SetExpr};
use flumen_graph::{Result, sql_name};

use super::template::fill_template;

/// `value comparison ANY (subquery)`, or its negation. `None` for an operator that is no
/// comparison.
///
/// The result is true if some row compares so, which for an inequality the least or the greatest
/// row decides. Otherwise it is null if there is a row and either side has a null, and else false.
pub(super) fn compare_with_any(
    value: &Expr,
    comparison: &BinaryOperator,
    subquery: &Query,
    negated: bool,
) -> Result<Option<Expr>> {
    let mut subquery = subquery.clone();
    // Under a table's alias a subquery cannot refer to the outer row, so the alias is a last
    // resort.
    let (member, alias) = match name_only_column(&mut subquery) {
        Some(name) => (name, ""),
        None => ("member".into(), "AS members (member)"),
    };
    let aggregate = |function: &str, argument: &str| {
        format!("(SELECT {function}({argument}) FROM (SELECT $subquery) {alias})")
    };
    let least = aggregate("min", &member);
    let greatest = aggregate("max", &member);
    let is_found = match comparison {
        BinaryOperator::Eq => "$0 IN (SELECT $subquery)".into(),
        BinaryOperator::NotEq => format!("$0 <> {least} OR $0 <> {greatest}"),
        BinaryOperator::Gt | BinaryOperator::GtEq => format!("$0 {comparison} {least}"),
        BinaryOperator::Lt | BinaryOperator::LtEq => format!("$0 {comparison} {greatest}"),
        _ => return Ok(None),
    };
    let rows = aggregate("count", "*");
    let values = aggregate("count", &member);
    let is_unknown = format!("{rows} > CASE WHEN $0 IS NULL THEN 0 ELSE {values} END");
    let if_found = !negated;
    let template = format!(
        "CASE WHEN {is_found} THEN {if_found} WHEN {is_unknown} THEN NULL ELSE {negated} END"
    );
    fill_template(&template, std::slice::from_ref(value), Some(&subquery)).map(Some)
}

/// `value comparison ALL (subquery)`, which holds unless the opposite holds for some row.
pub(super) fn compare_with_all(
    value: &Expr,
    comparison: &BinaryOperator,
    subquery: &Query,
) -> Result<Option<Expr>> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let opposite = match comparison {
        Eq => NotEq,
        NotEq => Eq,
        Gt => LtEq,
        LtEq => Gt,
        Lt => GtEq,
        GtEq => Lt,
        _ => return Ok(None),
    };
    compare_with_any(value, &opposite, subquery, true)
}

/// Gives the one column of a simple SELECT a name, if it has none, and returns the name as SQL.
fn name_only_column(query: &mut Query) -> Option<String> {
    let SetExpr::Select(select) = &mut *query.body else {
        return None;
    };
    let [item] = &mut select.projection[..] else {
        return None;
    };
    if let SelectItem::UnnamedExpr(expr) = item {
        *item = SelectItem::ExprWithAlias {
            expr: expr.clone(),
            alias: "__member".into(),
        };
    }
    let SelectItem::ExprWithAlias { alias, .. } = item else {
        return None;
    };
    Some(sql_name(&alias.value))
}
