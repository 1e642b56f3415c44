//! Between Arrow batches and the user's serde structs.

use std::any::{TypeId, type_name};
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_arrow::Deserializer;
use serde_arrow::schema::{SchemaLike, TracingOptions};
use serde_arrow::utils::{Item, Items};

use crate::{Error, Result, find_name};

/// A batch with a column for each field of the struct.
pub fn to_batch<T: Serialize + DeserializeOwned + 'static>(rows: &[T]) -> Result<RecordBatch> {
    serde_arrow::to_record_batch(&fields_of::<T>()?, &rows).map_err(mismatch)
}

/// A struct or a tuple for each row.
///
/// A struct's fields are matched by name, in any letter case, and a tuple's by position. A decimal fills an `f64` or,
/// exactly, a `String`.
pub fn from_batch<T: DeserializeOwned + 'static>(rows: &RecordBatch) -> Result<Vec<T>> {
    each_from_batch(rows)?.into_iter().collect()
}

/// For each row, its struct or why it does not fit.
pub(crate) fn each_from_batch<T: DeserializeOwned + 'static>(
    rows: &RecordBatch,
) -> Result<Vec<Result<T>>> {
    let (fields, columns) = shaped_for::<T>(rows)?;
    if columns.is_empty() {
        let nothing = || serde::de::value::MapDeserializer::new(std::iter::empty::<((), ())>());
        return Ok((0..rows.num_rows())
            .map(|_| T::deserialize(nothing()).map_err(mismatch))
            .collect());
    }
    let deserializer = Deserializer::from_arrow(&fields, &columns).map_err(mismatch)?;
    Ok(deserializer
        .iter()
        .map(|row| T::deserialize(row).map_err(mismatch))
        .collect())
}

/// The struct's fields, where serde can tell them without a value.
pub(crate) fn field_names<T: DeserializeOwned + 'static>() -> Option<Vec<String>> {
    let fields = fields_of::<T>().ok().filter(|fields| !is_tuple(fields))?;
    Some(fields.iter().map(|field| field.name().clone()).collect())
}

/// The Arrow fields that a struct's become.
pub fn fields_of<T: DeserializeOwned + 'static>() -> Result<Fields> {
    thread_local! {
        // A Buffer converts rows for every group, and tracing a type costs more than converting a few.
        static TRACED: RefCell<HashMap<TypeId, Result<Fields>>> = RefCell::default();
    }
    TRACED.with_borrow_mut(|traced| {
        traced
            .entry(TypeId::of::<T>())
            .or_insert_with(trace::<T>)
            .clone()
    })
}

fn trace<T: DeserializeOwned>() -> Result<Fields> {
    let options = TracingOptions::new()
        .allow_null_fields(true)
        .map_as_struct(false)
        .sequence_as_large_list(false)
        .strings_as_large_utf8(false)
        .enums_without_data_as_strings(true);
    Vec::<FieldRef>::from_type::<T>(options).map(Fields::from).map_err(|error| {
        Error::mistake(format!("`{}` cannot be a row: {}", type_name::<T>(), error.message())).with_hint(
            "use a struct of numbers, bools, strings, vectors, options and structs; `cast` a string to a date",
        )
    })
}

fn is_tuple(fields: &Fields) -> bool {
    !fields.is_empty()
        && fields
            .iter()
            .enumerate()
            .all(|(place, field)| field.name().parse() == Ok(place))
}

/// The field that holds values of any type.
pub(crate) fn field_of<T: DeserializeOwned + 'static>() -> Result<FieldRef> {
    Ok(Arc::clone(&fields_of::<Item<T>>()?[0]))
}

pub(crate) fn column_of<T: Serialize + DeserializeOwned + 'static>(
    values: &[T],
) -> Result<ArrayRef> {
    Ok(serde_arrow::to_arrow(&[field_of::<T>()?], Items(values))
        .map_err(mismatch)?
        .swap_remove(0))
}

pub(crate) fn values_of<T: DeserializeOwned + 'static>(column: &ArrayRef) -> Result<Vec<T>> {
    let Items(values) = serde_arrow::from_arrow(&[field_of::<T>()?], std::slice::from_ref(column))
        .map_err(mismatch)?;
    Ok(values)
}

/// The columns that the struct wants, under its names and in types that serde can hand it.
fn shaped_for<T: DeserializeOwned + 'static>(
    rows: &RecordBatch,
) -> Result<(Vec<FieldRef>, Vec<ArrayRef>)> {
    let names = || {
        rows.schema_ref()
            .fields()
            .iter()
            .map(|field| field.name().as_str())
    };
    let wanted = fields_of::<T>();
    let matched: Vec<(&str, usize, Option<&DataType>)> = match &wanted {
        Ok(fields) if is_tuple(fields) && fields.len() != rows.num_columns() => {
            let names = names().collect::<Vec<_>>().join(", ");
            return Err(Error::mistake(format!(
                "a tuple of {} cannot hold the fields {names}",
                fields.len()
            )));
        }
        Ok(fields) if is_tuple(fields) => names()
            .zip(fields)
            .enumerate()
            .map(|(place, (name, field))| (name, place, Some(field.data_type())))
            .collect(),
        // Serde knows whether a field that is not there has a default.
        Ok(fields) => fields
            .iter()
            .filter_map(|field| {
                Some((
                    field.name().as_str(),
                    find_name("field", field.name(), names()).ok()?,
                    Some(field.data_type()),
                ))
            })
            .collect(),
        Err(_) => names()
            .enumerate()
            .map(|(place, name)| (name, place, None))
            .collect(),
    };
    let shaped = matched.into_iter().map(|(name, place, wanted)| {
        let column = fitted(rows.column(place), wanted)?;
        Ok((
            Arc::new(Field::new(name, column.data_type().clone(), true)),
            column,
        ))
    });
    shaped.collect()
}

fn fitted(column: &ArrayRef, wanted: Option<&DataType>) -> Result<ArrayRef> {
    let found = column.data_type();
    let to = match wanted {
        Some(DataType::Utf8) if !found.is_nested() => DataType::Utf8,
        Some(wanted) if wanted.is_floating() && found.is_numeric() => DataType::Float64,
        None if found.is_decimal() => DataType::Float64,
        _ => return Ok(Arc::clone(column)),
    };
    Ok(cast_with_options(
        column,
        &to,
        &CastOptions {
            safe: false,
            ..CastOptions::default()
        },
    )?)
}

fn mismatch(error: serde_arrow::Error) -> Error {
    Error::data(format!(
        "the row does not fit the struct: {}",
        error.to_string().trim_start_matches("Error: ")
    ))
    .with_hint("a field that may be null needs an `Option`")
}
