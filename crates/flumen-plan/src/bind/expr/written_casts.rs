//! The casts that a user writes: which are refused, and how a value is prepared for one.

use std::sync::Arc;

use arrow::compute::can_cast_types;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions::expr_fn::round;
use datafusion::logical_expr::{Cast, Expr, TryCast, lit};
use flumen_exec::types::digits;
use flumen_exec::{NativeFunction, with_seconds};
use flumen_graph::{Error, type_name};

use super::casts::{has_offset, is_date_or_timestamp, is_time_of_day, literal_text, make_exact};
use super::coerce::coerce;
use crate::bind::relation::Relation;
use crate::restart::AttemptResult;

/// Checks `node` if it is a cast that the user wrote.
///
/// Any rounding is done before the cast, so that the cast itself loses nothing. The optimiser drops
/// casts from comparisons, which would change their meaning.
pub(super) fn check_cast(rows: &Relation, mut node: Expr) -> AttemptResult<Expr> {
    let gives_null = matches!(node, Expr::TryCast(_));
    let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) =
        &mut node
    else {
        return Ok(node);
    };
    let from = rows.type_of(value)?;
    let to = field.data_type().clone();
    if let Some(hint) = hint_if_refused(&from, &to) {
        let message = format!("{} cannot be cast to {}", type_name(&from), type_name(&to));
        return Err(Error::mistake(message).with_hint(hint).into());
    }
    let parts = parts_of_cast(&from, &to);
    let reads_timestamp =
        |from: &DataType, to: &DataType| from.is_string() && is_date_or_timestamp(to);
    if reads_timestamp(&from, &to) || parts.iter().any(|&(from, to)| reads_timestamp(from, to)) {
        **value = match literal_text(value) {
            Some(text) => lit(with_seconds(text)),
            None => prepare_for_cast(rows, "with_seconds", value, &to)?,
        };
    }
    // Even where it is asked for a null, Arrow fails to find the day or the hour of infinity.
    let needs_calendar = to.is_string() || to == DataType::Date32 || is_time_of_day(&to);
    if gives_null && is_date_or_timestamp(&from) && needs_calendar && from != to {
        let finite = NativeFunction::call("null_if_infinite", vec![*value.clone()])?;
        **value = coerce(rows, finite)?;
    }
    if parts
        .iter()
        .any(|(from, to)| from.is_string() && is_time_of_day(to))
    {
        let function = if gives_null {
            "null_unless_times"
        } else {
            "check_times"
        };
        **value = prepare_for_cast(rows, function, value, &to)?;
    }
    if parts
        .iter()
        .any(|(from, to)| from.is_string() && matches!(to, DataType::Interval(_)))
    {
        **value = prepare_for_cast(rows, "with_interval_units", value, &to)?;
    }
    if let (DataType::Timestamp(unit, _), DataType::Timestamp(_, zone)) = (&from, &to) {
        Arc::make_mut(field).set_data_type(DataType::Timestamp(*unit, zone.clone()));
    } else if let Some(scale) = scale_to_round_to(&from, &to) {
        **value = round(vec![*value.clone(), lit(i32::from(scale))]);
    } else if parts.iter().any(|(from, to)| cuts_digits(from, to)) {
        **value = prepare_for_cast(rows, "round_for_cast", value, &to)?;
    } else if let (DataType::Timestamp(unit, Some(_)), Some(text)) = (&to, literal_text(value))
        && !has_offset(text)
    {
        **value = rows.cast(*value.clone(), &DataType::Timestamp(*unit, None))?;
    }
    make_exact(rows, node)
}

/// Has a native function go through a value, or those inside a list or a struct, before its cast.
pub(super) fn prepare_for_cast(
    rows: &Relation,
    function: &str,
    value: &Expr,
    to: &DataType,
) -> AttemptResult<Expr> {
    let arguments = vec![value.clone(), lit(ScalarValue::try_new_null(to)?)];
    coerce(rows, NativeFunction::call(function, arguments)?)
}

/// What to do instead of a cast to which Arrow gives no meaning, or one that nobody intends.
fn hint_if_refused(from: &DataType, to: &DataType) -> Option<&'static str> {
    let mut casts = parts_of_cast(from, to);
    casts.push((from, to));
    if casts.iter().any(|(from, to)| {
        (from.is_numeric() && is_date_or_timestamp(to))
            || (is_date_or_timestamp(from) && to.is_numeric())
    }) {
        Some("`to_unixtime` and `from_unixtime` convert to and from seconds since 1970")
    } else if to.is_list() && !from.is_list() && !from.is_null() {
        Some(
            "`string_to_array` cuts text into a list, `text::json::int[]` reads JSON, and `[value]` is a list of one value",
        )
    } else if casts
        .iter()
        .any(|(from, to)| from.is_numeric() && is_time_of_day(to))
    {
        Some("`make_time(hour, minute, seconds)` makes a time of day from numbers")
    } else if can_cast_types(from, to) || (from.is_nested() && to.is_nested()) {
        // DataFusion has rules of its own for casts between structs.
        None
    } else if from.is_nested() && to.is_string() {
        Some("`to_json(value)` writes any value as text")
    } else {
        Some("compute the value that you mean with a function")
    }
}

/// The scale of `to`, if Arrow's cast to it would cut digits off the fraction.
fn scale_to_round_to(from: &DataType, to: &DataType) -> Option<i8> {
    let (_, to_scale) = digits(to)?;
    let cuts_digits = match digits(from) {
        Some((_, from_scale)) => from_scale > to_scale,
        None => from.is_floating() && to.is_integer(),
    };
    cuts_digits.then_some(to_scale)
}

/// Whether Arrow's cast would lose digits of a number, or round it by other rules than Flumen's.
fn cuts_digits(from: &DataType, to: &DataType) -> bool {
    scale_to_round_to(from, to).is_some() || (from.is_floating() && to.is_decimal())
}

/// The casts of items and members, at any depth, that a cast of a list or a struct is made of.
fn parts_of_cast<'t>(from: &'t DataType, to: &'t DataType) -> Vec<(&'t DataType, &'t DataType)> {
    let mut parts = Vec::new();
    match (from, to) {
        (DataType::List(from), DataType::List(to)) => {
            parts.push((from.data_type(), to.data_type()))
        }
        (DataType::Struct(members), DataType::Struct(wanted)) => {
            for member in members {
                if let Some((_, wanted)) = wanted.find(member.name()) {
                    parts.push((member.data_type(), wanted.data_type()));
                }
            }
        }
        _ => {}
    }
    for (from, to) in parts.clone() {
        parts.extend(parts_of_cast(from, to));
    }
    parts
}
