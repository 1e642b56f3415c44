//! Casts, where Arrow's would lose something in silence, or fail on a change of the clocks.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Cast, Expr, TryCast, lit};
use flumen_exec::{NativeFunction, Scalar};

use crate::bind::relation::Relation;
use crate::restart::AttemptResult;

/// A float holds any number of this many digits.
pub(super) const MAX_FLOAT_DIGITS: u8 = 15;

/// `value` as another type, by Flumen's rules.
pub(super) fn convert(rows: &Relation, value: Expr, to: &DataType) -> AttemptResult<Expr> {
    if rows.type_of(&value)? == *to {
        return Ok(value);
    }
    make_exact(rows, rows.cast(value, to)?)
}

pub(crate) fn is_date_or_timestamp(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Date32 | DataType::Timestamp(..))
}

pub(super) fn is_time_of_day(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Time32(_) | DataType::Time64(_))
}

/// Whether Arrow would read this text as a time of day by taking it for a count of ticks.
pub(super) fn is_count(text: &str) -> bool {
    text.parse::<i64>().is_ok()
}

/// Whether the last number in the text of an interval has a unit, as all the others must.
pub(super) fn ends_with_unit(text: &str) -> bool {
    text.ends_with(char::is_alphabetic)
}

/// The text of a literal, unless the expression is anything else or is null.
pub(super) fn literal_text(expr: &Expr) -> Option<&str> {
    expr.as_literal().and_then(ScalarValue::try_as_str)?
}

/// If `node` is a cast that Arrow would get wrong, whoever made it, returns what computes it
/// rightly. Any other node stays as it is.
pub(super) fn make_exact(rows: &Relation, node: Expr) -> AttemptResult<Expr> {
    let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) =
        &node
    else {
        return Ok(node);
    };
    let to = field.data_type();
    let in_zone = |zone: &str, time| Scalar::Timezone.call(vec![lit(zone), time]);
    let exact = match (rows.type_of(value)?, to) {
        (from, &DataType::Decimal128(precision, scale)) if from.is_floating() => {
            let function = Scalar::FloatToDecimal {
                precision,
                scale,
                or_null: matches!(node, Expr::TryCast(_)),
            };
            function.call(vec![rows.cast(*value.clone(), &DataType::Float64)?])
        }
        (DataType::Decimal128(precision, _), DataType::Float64) if precision > MAX_FLOAT_DIGITS => {
            Scalar::DecimalToFloat.call(vec![*value.clone()])
        }
        (from, _)
            if from.is_string()
                && is_time_of_day(to)
                && literal_text(value).is_none_or(is_count) =>
        {
            let function = match node {
                Expr::TryCast(_) => "try_cast_time",
                _ => "cast_time",
            };
            NativeFunction::call(function, vec![rows.cast(*value.clone(), &DataType::Utf8)?])?
        }
        (from, DataType::Interval(_))
            if from.is_string() && !literal_text(value).is_some_and(ends_with_unit) =>
        {
            let function = match node {
                Expr::TryCast(_) => "try_cast_interval",
                _ => "cast_interval",
            };
            NativeFunction::call(function, vec![rows.cast(*value.clone(), &DataType::Utf8)?])?
        }
        (DataType::List(_), _) if to.is_string() => {
            NativeFunction::call("list_as_text", vec![*value.clone()])?
        }
        (DataType::Timestamp(_, Some(zone)), DataType::Timestamp(_, None)) => {
            in_zone(&zone, *value.clone())
        }
        (
            DataType::Date32 | DataType::Timestamp(_, None),
            DataType::Timestamp(unit, Some(zone)),
        ) => {
            let clock = rows.cast(*value.clone(), &DataType::Timestamp(*unit, None))?;
            if &**zone == "UTC" {
                clock
            } else {
                in_zone(zone, clock)
            }
        }
        _ => return Ok(node),
    };
    rows.cast(exact, to)
}

/// Whether the text of a timestamp says its own offset, and so is the same instant in any zone.
pub(super) fn has_offset(text: &str) -> bool {
    let instant_in = |zone: &str| {
        let to = DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into()));
        match ScalarValue::from(text).cast_to(&to) {
            Ok(ScalarValue::TimestampMicrosecond(instant, _)) => instant,
            _ => None,
        }
    };
    instant_in("+00:00") == instant_in("+01:00")
}
