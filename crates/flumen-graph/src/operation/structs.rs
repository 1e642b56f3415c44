//! Conversions between Arrow batches and the user's serde structs.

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

/// Converts structs to a batch, with a column for each of their fields.
pub fn to_batch<T: Serialize + DeserializeOwned + 'static>(rows: &[T]) -> Result<RecordBatch> {
    serde_arrow::to_record_batch(&fields_of::<T>()?, &rows).map_err(mismatch_error)
}

/// Converts each row of a batch to a struct or a tuple.
///
/// A struct's fields are matched by name, in any letter case, and a tuple's by position. A decimal
/// can be read into an `f64`, or without loss into a `String`.
pub fn from_batch<T: DeserializeOwned + 'static>(rows: &RecordBatch) -> Result<Vec<T>> {
    from_batch_by_row(rows)?.into_iter().collect()
}

/// Like [`from_batch`], with a separate result for each row, so that one bad row fails alone.
pub(crate) fn from_batch_by_row<T: DeserializeOwned + 'static>(
    rows: &RecordBatch,
) -> Result<Vec<Result<T>>> {
    let (fields, columns) = columns_for::<T>(rows)?;
    if columns.is_empty() {
        // `serde_arrow` takes the number of rows from the columns, so it cannot handle none.
        let empty_map = || serde::de::value::MapDeserializer::new(std::iter::empty::<((), ())>());
        return Ok((0..rows.num_rows())
            .map(|_| T::deserialize(empty_map()).map_err(mismatch_error))
            .collect());
    }
    let deserializer = Deserializer::from_arrow(&fields, &columns).map_err(mismatch_error)?;
    Ok(deserializer
        .iter()
        .map(|row| T::deserialize(row).map_err(mismatch_error))
        .collect())
}

/// The names of a struct's fields. A tuple has none, and nor has a type that serde cannot describe
/// without a value.
pub(crate) fn field_names<T: DeserializeOwned + 'static>() -> Option<Vec<String>> {
    let fields = fields_of::<T>().ok()?;
    if is_tuple(&fields) {
        return None;
    }
    Some(fields.iter().map(|field| field.name().clone()).collect())
}

/// Returns the Arrow fields that correspond to a struct's fields.
pub fn fields_of<T: DeserializeOwned + 'static>() -> Result<Fields> {
    thread_local! {
        // A `Buffer` converts rows for every group, and tracing a type costs more than converting a
        // small group.
        static TRACED: RefCell<HashMap<TypeId, Result<Fields>>> = RefCell::default();
    }
    TRACED.with_borrow_mut(|traced| {
        traced
            .entry(TypeId::of::<T>())
            .or_insert_with(trace::<T>)
            .clone()
    })
}

/// Finds a type's fields by watching what its `Deserialize` asks for.
fn trace<T: DeserializeOwned>() -> Result<Fields> {
    let options = TracingOptions::new()
        .allow_null_fields(true)
        .map_as_struct(false)
        .sequence_as_large_list(false)
        .strings_as_large_utf8(false)
        .enums_without_data_as_strings(true);
    match Vec::<FieldRef>::from_type::<T>(options) {
        Ok(fields) => Ok(fields.into()),
        Err(error) => {
            let message = format!(
                "`{}` cannot be a row: {}",
                type_name::<T>(),
                error.message()
            );
            Err(Error::mistake(message).with_hint(
                "use a struct of numbers, bools, strings, vectors, options and structs; \
                 `cast` a string to a date",
            ))
        }
    }
}

/// `serde_arrow` names the fields of a tuple `0`, `1` and so on.
fn is_tuple(fields: &Fields) -> bool {
    !fields.is_empty()
        && fields
            .iter()
            .enumerate()
            .all(|(position, field)| field.name().parse() == Ok(position))
}

/// The Arrow field for a column of `T`, which need not be a struct.
pub(crate) fn field_of<T: DeserializeOwned + 'static>() -> Result<FieldRef> {
    Ok(Arc::clone(&fields_of::<Item<T>>()?[0]))
}

pub(crate) fn column_of<T: Serialize + DeserializeOwned + 'static>(
    values: &[T],
) -> Result<ArrayRef> {
    let fields = [field_of::<T>()?];
    let mut columns = serde_arrow::to_arrow(&fields, Items(values)).map_err(mismatch_error)?;
    Ok(columns.swap_remove(0))
}

pub(crate) fn values_of<T: DeserializeOwned + 'static>(column: &ArrayRef) -> Result<Vec<T>> {
    let Items(values) = serde_arrow::from_arrow(&[field_of::<T>()?], std::slice::from_ref(column))
        .map_err(mismatch_error)?;
    Ok(values)
}

/// Selects the columns that `T` reads, under `T`'s names for them and in types that serde can read.
fn columns_for<T: DeserializeOwned + 'static>(
    rows: &RecordBatch,
) -> Result<(Vec<FieldRef>, Vec<ArrayRef>)> {
    let schema = rows.schema_ref();
    let names: Vec<&str> = schema
        .fields()
        .iter()
        .map(|field| field.name().as_str())
        .collect();
    let mut fields = Vec::new();
    let mut columns = Vec::new();
    let mut select = |name: &str, position: usize, wanted: Option<&DataType>| -> Result<()> {
        let column = cast_for_serde(rows.column(position), wanted)?;
        fields.push(Arc::new(Field::new(name, column.data_type().clone(), true)));
        columns.push(column);
        Ok(())
    };
    match fields_of::<T>() {
        Ok(elements) if is_tuple(&elements) => {
            if elements.len() != names.len() {
                return Err(Error::mistake(format!(
                    "a tuple of {} cannot hold the fields {}",
                    elements.len(),
                    names.join(", ")
                )));
            }
            for (position, element) in elements.iter().enumerate() {
                select(names[position], position, Some(element.data_type()))?;
            }
        }
        Ok(members) => {
            for member in &members {
                // A missing field is left to serde, which knows whether it has a default.
                if let Ok(position) = find_name("field", member.name(), names.iter().copied()) {
                    select(member.name(), position, Some(member.data_type()))?;
                }
            }
        }
        // A type without fixed fields, such as `serde_json::Value`, gets every column.
        Err(_) => {
            for (position, name) in names.iter().enumerate() {
                select(name, position, None)?;
            }
        }
    }
    Ok((fields, columns))
}

/// Casts a column where serde would refuse it: any scalar fills a string, and any number a float.
fn cast_for_serde(column: &ArrayRef, wanted: Option<&DataType>) -> Result<ArrayRef> {
    let found = column.data_type();
    let to = match wanted {
        Some(DataType::Utf8) if !found.is_nested() => DataType::Utf8,
        Some(wanted) if wanted.is_floating() && found.is_numeric() => DataType::Float64,
        None if found.is_decimal() => DataType::Float64,
        _ => return Ok(Arc::clone(column)),
    };
    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(column, &to, &options)?)
}

fn mismatch_error(error: serde_arrow::Error) -> Error {
    Error::data(format!(
        "the row does not fit the struct: {}",
        error.to_string().trim_start_matches("Error: ")
    ))
    .with_hint("a field that may be null needs an `Option`")
}
