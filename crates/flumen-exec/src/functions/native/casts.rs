//! The parts of casts that Arrow would get wrong. Only the binder calls these functions.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, IntervalMonthDayNanoArray, ListArray,
    StringArray, StructArray, UInt64Array,
};
use arrow::compute::kernels::cast_utils::{
    IntervalParseConfig, IntervalUnit, parse_interval_month_day_nano_config,
    string_to_time_nanoseconds,
};
use arrow::compute::{CastOptions, cast, cast_with_options, nullif, take};
use arrow::datatypes::{
    DataType, Decimal128Type, Float64Type, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType,
};
use datafusion::common::format::DEFAULT_FORMAT_OPTIONS;
use flumen_base::{Error, Result};

use super::call::NativeCall;
use super::overload::Takes::{Any, Text};
use super::overload::{Gives, Overload, overload};
use crate::functions::scalar::{Rounding, round_float};
use crate::types::{MAX_EXACT_FLOAT, digits, text_for_message};

pub(super) const OVERLOADS: &[Overload] = &[
    overload("cast_time", &[Text], Gives::TimeOfDay, cast_time),
    overload("try_cast_time", &[Text], Gives::TimeOfDay, try_cast_time),
    overload("cast_interval", &[Text], Gives::Interval, cast_interval),
    overload(
        "try_cast_interval",
        &[Text],
        Gives::Interval,
        try_cast_interval,
    ),
    overload("list_as_text", &[Any], Gives::Text, |call| {
        lists_as_text(&call.arguments[0])
    }),
    // The second argument of these is a null of the type that the first will be cast to.
    overload("round_for_cast", &[Any, Any], Gives::SameAs(0), |call| {
        prepare_argument(call, round_for_cast)
    }),
    overload("check_long_ints", &[Any, Any], Gives::SameAs(0), |call| {
        // A slice of lists still holds the items of the other rows, and a copy does not.
        let rows = UInt64Array::from_iter_values(0..call.arguments[0].len() as u64);
        let values = take(call.arguments[0].as_ref(), &rows, None)?;
        prepare_inside(&values, call.arguments[1].data_type(), check_long_ints)
    }),
    overload("check_times", &[Any, Any], Gives::SameAs(0), |call| {
        prepare_argument(call, check_times)
    }),
    overload("null_unless_times", &[Any, Any], Gives::SameAs(0), |call| {
        prepare_argument(call, null_unless_times)
    }),
    overload("with_seconds", &[Any, Any], Gives::SameAs(0), |call| {
        prepare_argument(call, with_seconds_in_each_row)
    }),
    overload(
        "with_interval_units",
        &[Any, Any],
        Gives::SameAs(0),
        |call| prepare_argument(call, with_interval_units),
    ),
];

/// Reads a time of day. Arrow's cast would also take a whole number, as nanoseconds.
fn parse_time(text: &str) -> Result<i64> {
    string_to_time_nanoseconds(text).map_err(|_| {
        Error::data(format!("'{}' is no time of day", text_for_message(text)))
            .with_hint("`to_time(text, format)` reads other forms than 14:05:09")
    })
}

fn cast_time(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let texts = call.texts(0);
    call.map::<Int64Type>(|row| parse_time(texts.at(row)))
}

fn try_cast_time(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let texts = call.texts(0);
    call.map_optional::<Int64Array, _>(|row| Ok(string_to_time_nanoseconds(texts.at(row)).ok()))
}

/// Reads an interval, in which a number with no unit is seconds. Arrow's cast would take months.
fn parse_interval(text: &str) -> Option<IntervalMonthDayNano> {
    parse_interval_month_day_nano_config(text, IntervalParseConfig::new(IntervalUnit::Second)).ok()
}

fn cast_interval(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let texts = call.texts(0);
    call.map::<IntervalMonthDayNanoType>(|row| {
        let text = texts.at(row);
        parse_interval(text).ok_or_else(|| {
            Error::data(format!("'{}' is no interval", text_for_message(text)))
                .with_hint("write each number with its unit, as in '1 day 2 hours'")
        })
    })
}

fn try_cast_interval(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let texts = call.texts(0);
    call.map_optional::<IntervalMonthDayNanoArray, _>(|row| Ok(parse_interval(texts.at(row))))
}

/// Prints lists. Arrow's cast would print a null item as nothing, so `[NULL]` would be `[]`.
pub(super) fn lists_as_text(lists: &ArrayRef) -> Result<ArrayRef> {
    let options = CastOptions {
        safe: false,
        format_options: DEFAULT_FORMAT_OPTIONS.with_null("NULL"),
    };
    Ok(cast_with_options(lists, &DataType::Utf8, &options)?)
}

/// Changes a column, given the type that it will be cast to. The column keeps its own type.
type Prepare = fn(&ArrayRef, &DataType) -> Result<ArrayRef>;

/// Prepares the values inside the first argument for a cast to the type of the second.
fn prepare_argument(call: &NativeCall<'_>, prepare: Prepare) -> Result<ArrayRef> {
    prepare_inside(&call.arguments[0], call.arguments[1].data_type(), prepare)
}

fn prepare_inside(values: &ArrayRef, to: &DataType, prepare: Prepare) -> Result<ArrayRef> {
    match (values.data_type(), to) {
        (DataType::List(item), DataType::List(wanted)) => {
            let lists = values.as_list::<i32>();
            Ok(Arc::new(ListArray::try_new(
                Arc::clone(item),
                lists.offsets().clone(),
                prepare_inside(lists.values(), wanted.data_type(), prepare)?,
                lists.nulls().cloned(),
            )?))
        }
        (DataType::Struct(members), DataType::Struct(wanted)) if !members.is_empty() => {
            let structs = values.as_struct();
            let mut columns = Vec::new();
            for (member, column) in members.iter().zip(structs.columns()) {
                columns.push(match wanted.find(member.name()) {
                    Some((_, wanted)) => prepare_inside(column, wanted.data_type(), prepare)?,
                    None => Arc::clone(column),
                });
            }
            let nulls = structs.nulls().cloned();
            Ok(Arc::new(StructArray::try_new(
                members.clone(),
                columns,
                nulls,
            )?))
        }
        _ => prepare(values, to),
    }
}

/// Rounds numbers to the digits that they have in the type `to`. Arrow's cast would cut a fraction
/// off to make an int.
fn round_for_cast(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    const ROUNDING: Rounding = Rounding::HalfAwayFromZero;
    Ok(match values.data_type() {
        DataType::Float64 if let Some((_, scale)) = digits(to) => {
            let floats = values.as_primitive::<Float64Type>();
            Arc::new(
                floats.unary::<_, Float64Type>(|float| round_float(float, scale.into(), ROUNDING)),
            )
        }
        &DataType::Decimal128(_, scale @ 1..) if to.is_integer() => {
            let unit = 10i128.pow(scale.unsigned_abs().into());
            let decimals = values.as_primitive::<Decimal128Type>();
            let rounded = decimals.unary::<_, Decimal128Type>(|decimal| {
                ROUNDING.divide(decimal, unit).saturating_mul(unit)
            });
            Arc::new(rounded.with_data_type(values.data_type().clone()))
        }
        _ => Arc::clone(values),
    })
}

/// Refuses a whole number that is to become a float, and would lose digits.
fn check_long_ints(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let is_long = |whole: &i128| whole.unsigned_abs() >= u128::from(MAX_EXACT_FLOAT);
    let long = match (values.data_type(), to) {
        (DataType::Int64, _) if to.is_floating() => {
            let ints = values.as_primitive::<Int64Type>();
            ints.iter().flatten().map(i128::from).find(is_long)
        }
        (DataType::Decimal128(_, 0), _) if to.is_floating() => {
            let decimals = values.as_primitive::<Decimal128Type>();
            decimals.iter().flatten().find(is_long)
        }
        (DataType::Map(..), DataType::Map(entry, _)) => {
            let entries: ArrayRef = Arc::new(values.as_map().entries().clone());
            prepare_inside(&entries, entry.data_type(), check_long_ints)?;
            None
        }
        _ => None,
    };
    if let Some(long) = long {
        let message = format!("{long} in a list, a struct or a map would lose digits among floats");
        return Err(Error::data(message).with_hint("`CAST` the whole numbers or the floats"));
    }
    Ok(Arc::clone(values))
}

/// The values as text, if they are text that is to become times of day.
fn texts_of_times(values: &ArrayRef, to: &DataType) -> Result<Option<StringArray>> {
    if !values.data_type().is_string() || !matches!(to, DataType::Time32(_) | DataType::Time64(_)) {
        return Ok(None);
    }
    let texts = cast(values, &DataType::Utf8)?;
    Ok(Some(texts.as_string::<i32>().clone()))
}

fn check_times(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if let Some(texts) = texts_of_times(values, to)? {
        for text in texts.iter().flatten() {
            parse_time(text)?;
        }
    }
    Ok(Arc::clone(values))
}

fn null_unless_times(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let Some(texts) = texts_of_times(values, to)? else {
        return Ok(Arc::clone(values));
    };
    let is_no_time = |text: &str| string_to_time_nanoseconds(text).is_err();
    Ok(nullif(
        values,
        &BooleanArray::from_unary(&texts, is_no_time),
    )?)
}

/// The length of a timestamp's text up to the end of its minutes.
const LENGTH_TO_MINUTES: usize = "2024-12-31 23:59".len();

/// Whether the text of a timestamp has nothing after its minutes but perhaps a zone.
fn lacks_seconds(time: &str) -> bool {
    matches!(
        time.as_bytes().get(LENGTH_TO_MINUTES - ":59".len()..),
        Some([b':', _, _] | [b':', _, _, b'Z' | b'z' | b'+' | b'-' | b' ', ..])
    )
}

/// Adds `:00` to a timestamp that has no seconds, which Arrow would not read.
pub fn with_seconds(time: &str) -> String {
    match time.split_at_checked(LENGTH_TO_MINUTES) {
        Some((clock, zone)) if lacks_seconds(time) => format!("{clock}:00{zone}"),
        _ => time.to_owned(),
    }
}

fn with_seconds_in_each_row(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if !values.data_type().is_string() || !matches!(to, DataType::Date32 | DataType::Timestamp(..))
    {
        return Ok(Arc::clone(values));
    }
    let texts = cast(values, &DataType::Utf8)?;
    let texts = texts.as_string::<i32>();
    if !texts.iter().flatten().any(lacks_seconds) {
        return Ok(Arc::clone(values));
    }
    let texts: StringArray = texts.iter().map(|text| text.map(with_seconds)).collect();
    Ok(cast(&texts, values.data_type())?)
}

/// Adds its unit to the last number of a text that is to become an interval, if it has none.
fn with_interval_units(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if !values.data_type().is_string() || !matches!(to, DataType::Interval(_)) {
        return Ok(Arc::clone(values));
    }
    let with_unit = |text: &str| {
        let lacks_unit = !text.trim_end().ends_with(char::is_alphabetic);
        if lacks_unit && parse_interval(text).is_some() {
            format!("{text} seconds")
        } else {
            text.to_owned()
        }
    };
    let texts = cast(values, &DataType::Utf8)?;
    let texts = texts.as_string::<i32>().iter();
    let texts: StringArray = texts.map(|text| text.map(with_unit)).collect();
    Ok(cast(&texts, values.data_type())?)
}
