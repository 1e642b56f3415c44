//! The rules for values that meet: operands that are compared, and alternatives for one result.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};
use flumen_exec::types::{MAX_DIGITS, digits};
use flumen_exec::{Scalar, with_seconds};
use flumen_graph::{Error, FieldType, Value, type_name};

use super::casts::{convert, has_offset, is_count, is_date_or_timestamp, is_time_of_day};
use super::coerce::{describe_value, is_computed_text, text_not_allowed};
use super::comparable::{has_order_key, normalize_floats, order_key};
use super::conversions::{
    check_nested_ints, common_type, convert_whole, interval_to_duration, may_be_long_whole,
    widen_nested_decimals,
};
use crate::bind::ambiguity::check_orderable;
use crate::bind::binder::Binder;
use crate::bind::relation::Relation;
use crate::restart::AttemptResult;

const DATE_LENGTH: usize = "2024-12-31".len();

/// Refuses to order by a value that is an ambiguous field.
pub(crate) fn check_orderable_exprs<'e>(
    binder: &mut Binder,
    rows: &Relation,
    values: impl IntoIterator<Item = &'e Expr>,
) -> AttemptResult<()> {
    for value in values {
        check_orderable(binder.context, &rows.ambiguity_of(value))?;
    }
    Ok(())
}

/// Prepares values to be compared by `<` and the like.
pub(super) fn check_ordering(
    binder: &mut Binder,
    rows: &Relation,
    values: Vec<&mut Expr>,
) -> AttemptResult<()> {
    check_orderable_exprs(binder, rows, values.iter().map(|value| &**value))?;
    let types = values.iter().map(|value| rows.type_of(value));
    let types = types.collect::<AttemptResult<Vec<_>>>()?;
    let Some(nested) = common_type(&types).filter(has_order_key) else {
        return check_equality(rows, values);
    };
    for value in values {
        let checked = check_nested_ints(rows, value.clone(), &nested)?;
        *value = order_key(rows, rows.cast(checked, &nested)?)?;
    }
    Ok(())
}

/// Prepares values to be compared by `=` and the like.
pub(super) fn check_equality(rows: &Relation, mut values: Vec<&mut Expr>) -> AttemptResult<()> {
    for value in &mut values {
        interval_to_duration(rows, value)?;
        if rows.type_of(value)?.is_nested() {
            normalize_floats(rows, value)?;
        }
    }
    let types = conform_to_model(rows, &mut values)?;
    if !needs_comparison_keys(&values, &types) {
        return convert_to_common(rows, values, &types);
    }
    let zone = types.iter().find_map(zone_of);
    for (value, data_type) in values.into_iter().zip(&types) {
        let exact_type = match data_type {
            DataType::Null => continue,
            DataType::Date32 => DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
            DataType::Timestamp(unit, _) => DataType::Timestamp(*unit, zone.clone()),
            whole if matches!(digits(whole), Some((_, 0))) => whole.clone(),
            _ => DataType::Float64,
        };
        let exact = convert(rows, value.clone(), &exact_type)?;
        *value = Scalar::ComparisonKey.call(vec![rows.cast_to_canonical(exact)?]);
    }
    Ok(())
}

/// Whether no one type holds all the values: long whole numbers and floats, or nanoseconds, which
/// end in the year 2262, and a field of dates or coarser timestamps.
fn needs_comparison_keys(values: &[&mut Expr], types: &[DataType]) -> bool {
    let mut typed = values.iter().zip(types);
    let is_nanoseconds =
        |data_type: &DataType| matches!(data_type, DataType::Timestamp(TimeUnit::Nanosecond, _));
    if types.iter().any(DataType::is_floating) {
        typed.any(|(value, data_type)| may_be_long_whole(value, data_type))
    } else {
        types.iter().any(is_nanoseconds)
            && types.iter().all(is_date_or_timestamp)
            && typed.any(|(value, data_type)| !is_nanoseconds(data_type) && value.any_column_refs())
    }
}

/// Brings the alternatives for one result to types that can meet without surprise.
pub(crate) fn unify_types(rows: &Relation, mut values: Vec<&mut Expr>) -> AttemptResult<()> {
    let types = conform_to_model(rows, &mut values)?;
    convert_to_common(rows, values, &types)
}

/// Takes the first number, time or bool among the values as the model. A text literal is read as the
/// model's type, other text is refused, and so are numbers beside times. Returns the values' types.
fn conform_to_model(rows: &Relation, values: &mut [&mut Expr]) -> AttemptResult<Vec<DataType>> {
    let types_of = |values: &[&mut Expr]| -> AttemptResult<Vec<DataType>> {
        values.iter().map(|value| rows.type_of(value)).collect()
    };
    let types = types_of(values)?;
    let Some(position) = types.iter().position(is_model) else {
        check_nested_text(values, &types)?;
        return Ok(types);
    };
    let model = TypeModel {
        description: describe_value(values[position]),
        data_type: &types[position],
    };
    for (value, data_type) in values.iter_mut().zip(&types) {
        model.conform(value, data_type)?;
    }
    types_of(values)
}

fn is_model(data_type: &DataType) -> bool {
    data_type.is_numeric() || data_type.is_temporal() || *data_type == DataType::Boolean
}

/// Refuses a computed list or struct that has text where another has a number, a time or a bool.
/// DataFusion would convert the text.
fn check_nested_text(values: &[&mut Expr], types: &[DataType]) -> Result<(), Error> {
    for (value, data_type) in values.iter().zip(types) {
        if data_type.is_nested()
            && value.any_column_refs()
            && let Some(model) = types
                .iter()
                .find_map(|other| model_beside_text(data_type, other))
        {
            let message = format!(
                "{} holds text, where the value that it meets holds {}",
                describe_value(value),
                type_name(model)
            );
            return Err(Error::mistake(message).with_hint("`CAST` one of them"));
        }
    }
    Ok(())
}

/// The type of a number, a time or a bool in `other`, at a place where `own` has text.
fn model_beside_text<'t>(own: &DataType, other: &'t DataType) -> Option<&'t DataType> {
    match (own, other) {
        (DataType::List(own), DataType::List(other)) => {
            model_beside_text(own.data_type(), other.data_type())
        }
        (DataType::Struct(own), DataType::Struct(others)) => own.iter().find_map(|member| {
            let (_, other) = others.find(member.name())?;
            model_beside_text(member.data_type(), other.data_type())
        }),
        _ => (own.is_string() && is_model(other)).then_some(other),
    }
}

/// Makes a float of each number beside a float. Dates and timestamps get the finest unit among them,
/// and become instants if one of them is.
fn convert_to_common(
    rows: &Relation,
    mut values: Vec<&mut Expr>,
    types: &[DataType],
) -> AttemptResult<()> {
    if types.iter().any(DataType::is_nested) {
        widen_nested_decimals(rows, &mut values)?;
    }
    let has_float = types.iter().any(DataType::is_floating);
    let units = types.iter().filter_map(|data_type| match data_type {
        DataType::Timestamp(unit, _) => Some(*unit),
        _ => None,
    });
    let zone = types.iter().find_map(zone_of);
    let timestamp = units.max().map(|unit| DataType::Timestamp(unit, zone));
    for (value, data_type) in values.into_iter().zip(types) {
        let to = match (data_type, &timestamp) {
            (DataType::Date32 | DataType::Timestamp(..), Some(timestamp)) => timestamp,
            (number, _) if has_float && number.is_numeric() => &DataType::Float64,
            _ => continue,
        };
        *value = convert_whole(rows, value.clone(), &describe_value(value), to)?;
    }
    Ok(())
}

fn zone_of(data_type: &DataType) -> Option<Arc<str>> {
    match data_type {
        DataType::Timestamp(_, zone) => zone.clone(),
        _ => None,
    }
}

/// The number, time or bool that other values must go with.
struct TypeModel<'a> {
    description: String,
    data_type: &'a DataType,
}

impl TypeModel<'_> {
    fn conform(&self, value: &mut Expr, data_type: &DataType) -> Result<(), Error> {
        if let Expr::Literal(ScalarValue::Utf8(Some(text)), _) = value {
            let Some(literal) = read_literal(text, self.data_type) else {
                let wanted = type_name(self.data_type);
                return Err(Error::mistake(format!(
                    "'{text}' cannot be read as {wanted}, though {}",
                    self.statement()
                )));
            };
            *value = lit(literal);
        } else if is_computed_text(value, data_type) {
            return Err(text_not_allowed(value, &self.statement()));
        } else if (data_type.is_numeric() && self.data_type.is_temporal())
            || (data_type.is_temporal() && self.data_type.is_numeric())
        {
            let found = type_name(data_type);
            return Err(Error::mistake(format!(
                "{} is {found}, but {}",
                describe_value(value),
                self.statement()
            ))
            .with_hint("write a date in single quotes, as in '2024-12-31'"));
        }
        Ok(())
    }

    fn statement(&self) -> String {
        format!("{} is {}", self.description, type_name(self.data_type))
    }
}

/// Reads a text literal as a value that can go with `model`, by the rules for the values of files.
/// So `'007'` is not a number, and a time of day beside a date is not cut off.
fn read_literal(text: &str, model: &DataType) -> Option<ScalarValue> {
    let text = &if is_date_or_timestamp(model) {
        with_seconds(text)
    } else {
        text.into()
    };
    let to = match (model, Value::guess(text).field_type()) {
        (DataType::Date32, _) if text.len() > DATE_LENGTH => {
            DataType::Timestamp(TimeUnit::Microsecond, None)
        }
        (DataType::Date32 | DataType::Timestamp(..), FieldType::Int) => return None,
        (time, _) if is_time_of_day(time) && is_count(text) => return None,
        // A clock time is placed in the zone later, by rules that know of clock changes.
        (DataType::Timestamp(unit, Some(_)), _) if !has_offset(text) => {
            DataType::Timestamp(*unit, None)
        }
        (temporal, _) if temporal.is_temporal() => temporal.clone(),
        (DataType::Boolean, _) => DataType::Boolean,
        (_, FieldType::Int) => DataType::Int64,
        (_, FieldType::Decimal) => {
            let scale = text
                .split_once('.')
                .map_or(0, |(_, fraction)| fraction.len());
            DataType::Decimal128(MAX_DIGITS, scale as i8)
        }
        (_, FieldType::Float) => DataType::Float64,
        _ => return None,
    };
    ScalarValue::from(text.as_str()).cast_to(&to).ok()
}
