//! DataFusion's type coercion, less its silent conversions of text.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRewriter};
use datafusion::logical_expr::{Expr, lit};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use flumen_exec::hidden::plain_names;
use flumen_exec::workarounds::with_plain_intervals;
use flumen_graph::{Error, type_name};

use super::casts::make_exact;
use crate::bind::relation::Relation;
use crate::restart::AttemptResult;

/// Lets DataFusion cast a node's operands, but not a call's text argument to a number or a date.
pub(super) fn coerce(rows: &Relation, node: Expr) -> AttemptResult<Expr> {
    let given =
        call_of(&node).map(|(function, arguments)| (function.to_owned(), arguments.to_vec()));
    let node = TypeCoercionRewriter::new(rows.plan.schema())
        .f_up(node)?
        .data;
    let node = node
        .map_children(|operand| Ok(Transformed::yes(make_exact(rows, operand)?)))?
        .data;
    // A literal can decide a type, as the digits of `round` do, so it must not hide in a cast until
    // the optimiser runs.
    let folded = node.map_children(|operand| {
        Ok(match fold_cast_of_number(&operand) {
            Some(number) => Transformed::yes(number),
            None => Transformed::no(operand),
        })
    });
    let node = folded?.data;

    if let Some((function, given)) = given
        && let Some((_, coerced)) = call_of(&node)
    {
        for (given, coerced) in given.iter().zip(coerced) {
            let wanted = rows.type_of(coerced)?;
            if (wanted.is_numeric() || wanted.is_temporal())
                && is_computed_text(given, &rows.type_of(given)?)
            {
                let but = format!("`{function}` takes {}", type_name(&wanted));
                return Err(text_not_allowed(given, &but).into());
            }
        }
    }
    Ok(node)
}

/// The name and the arguments of a scalar or an aggregate call.
fn call_of(node: &Expr) -> Option<(&str, &[Expr])> {
    match node {
        Expr::ScalarFunction(call) => Some((call.func.name(), &call.args)),
        Expr::AggregateFunction(call) => Some((call.func.name(), &call.params.args)),
        _ => None,
    }
}

fn fold_cast_of_number(expr: &Expr) -> Option<Expr> {
    let Expr::Cast(cast) = expr else { return None };
    let number = cast
        .expr
        .as_literal()
        .filter(|value| value.data_type().is_numeric())?;
    number.cast_to(cast.field.data_type()).ok().map(lit)
}

/// Whether a value is text and no literal. Only a literal may be read as another type, because
/// only then can a mistake be found before the rows are read.
pub(super) fn is_computed_text(value: &Expr, data_type: &DataType) -> bool {
    data_type.is_string() && !matches!(value, Expr::Literal(..))
}

pub(super) fn text_not_allowed(value: &Expr, but: &str) -> Error {
    Error::mistake(format!("{} is text, but {but}", describe_value(value)))
        .with_hint("quote the other side, or give the field a type with `types` or `cast`")
}

/// What a message calls a value.
pub(super) fn describe_value(value: &Expr) -> String {
    match value {
        Expr::Column(column) => format!("`{}`", plain_names(&column.name)),
        Expr::Literal(value, _) => with_plain_intervals(&value.to_string()),
        _ => "a computed value".into(),
    }
}
