//! The rules for values that meet: operands that are compared, and alternatives for one result.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};
use flumen_exec::types::MAX_DIGITS;
use flumen_graph::{Error, FieldType, Value, type_name};

use super::coerce::{describe_value, is_computed_text, text_not_allowed};
use super::conversions::{date_to_midnight, interval_to_duration};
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
    check_equality(rows, values)
}

/// Prepares values to be compared by `=` and the like.
pub(super) fn check_equality(rows: &Relation, mut values: Vec<&mut Expr>) -> AttemptResult<()> {
    for value in &mut values {
        interval_to_duration(rows, value)?;
    }
    unify_types(rows, values)
}

/// Brings values to types that can meet without surprise, if any of them is a number or a time.
///
/// The first such value is the model. A text literal is read as the model's type, other text is
/// refused, and so are numbers beside times. A date beside a timestamp becomes its midnight, and a
/// decimal beside a float becomes a float.
pub(super) fn unify_types(rows: &Relation, values: Vec<&mut Expr>) -> AttemptResult<()> {
    let types = values
        .iter()
        .map(|value| rows.type_of(value))
        .collect::<AttemptResult<Vec<_>>>()?;
    let is_model = |data_type: &DataType| data_type.is_numeric() || data_type.is_temporal();
    let Some(position) = types.iter().position(is_model) else {
        return Ok(());
    };
    let model = TypeModel {
        description: describe_value(values[position]),
        data_type: &types[position],
    };
    let timestamp = types
        .iter()
        .find(|data_type| matches!(data_type, DataType::Timestamp(..)));
    let has_float = types.iter().any(DataType::is_floating);

    for (value, data_type) in values.into_iter().zip(&types) {
        model.conform(value, data_type)?;
        if let Some(timestamp) = timestamp
            && rows.type_of(value)? == DataType::Date32
        {
            *value = date_to_midnight(rows, value.clone(), timestamp)?;
        }
        if has_float && rows.type_of(value)?.is_decimal() {
            *value = rows.cast(value.clone(), &DataType::Float64)?;
        }
    }
    Ok(())
}

/// The number or time that other values must go with.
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
    let to = match (model, Value::guess(text).field_type()) {
        (DataType::Date32, _) if text.len() > DATE_LENGTH => {
            DataType::Timestamp(TimeUnit::Microsecond, None)
        }
        (DataType::Date32 | DataType::Timestamp(..), FieldType::Int) => return None,
        (temporal, _) if temporal.is_temporal() => temporal.clone(),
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
    ScalarValue::from(text).cast_to(&to).ok()
}
