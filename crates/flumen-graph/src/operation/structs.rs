//! Between Arrow batches and the user's serde structs.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_arrow::Deserializer;
use serde_arrow::schema::{SchemaLike, TracingOptions};
use serde_arrow::utils::{Item, Items};

use crate::{Error, Result, find_name};

/// A batch with a column for each field of the struct.
pub fn to_batch<T: Serialize + DeserializeOwned>(rows: &[T]) -> Result<RecordBatch> {
    serde_arrow::to_record_batch(&fields_of::<T>()?, &rows).map_err(mismatch)
}

/// A struct for each row. Fields are matched by name, in any letter case; a decimal fills an `f64` or a `String`.
pub fn from_batch<T: DeserializeOwned>(rows: &RecordBatch) -> Result<Vec<T>> {
    each_from_batch(rows)?.into_iter().collect()
}

/// For each row, its struct or why it does not fit.
pub(crate) fn each_from_batch<T: DeserializeOwned>(rows: &RecordBatch) -> Result<Vec<Result<T>>> {
    let rows = shaped_for::<T>(rows)?;
    let deserializer = Deserializer::from_record_batch(&rows).map_err(mismatch)?;
    Ok(deserializer.iter().map(|row| T::deserialize(row).map_err(mismatch)).collect())
}

/// The struct's fields, where serde can tell them without a value.
pub(crate) fn field_names<T: DeserializeOwned>() -> Option<Vec<String>> {
    Some(fields_of::<T>().ok()?.iter().map(|field| field.name().clone()).collect())
}

pub(crate) fn fields_of<T: DeserializeOwned>() -> Result<Vec<FieldRef>> {
    let options = TracingOptions::new()
        .allow_null_fields(true)
        .map_as_struct(false)
        .sequence_as_large_list(false)
        .strings_as_large_utf8(false)
        .enums_without_data_as_strings(true);
    Vec::from_type::<T>(options).map_err(|error| {
        Error::mistake(format!("`{}` cannot be a row: {}", std::any::type_name::<T>(), error.message())).with_hint(
            "use a struct of numbers, bools, strings, vectors, options and structs; `cast` a string to a date",
        )
    })
}

/// The field that holds values of any type.
pub(crate) fn field_of<T: DeserializeOwned>() -> Result<FieldRef> {
    Ok(fields_of::<Item<T>>()?.swap_remove(0))
}

pub(crate) fn column_of<T: Serialize + DeserializeOwned>(values: &[T]) -> Result<ArrayRef> {
    Ok(serde_arrow::to_arrow(&[field_of::<T>()?], Items(values)).map_err(mismatch)?.swap_remove(0))
}

pub(crate) fn values_of<T: DeserializeOwned>(column: &ArrayRef) -> Result<Vec<T>> {
    let Items(values) = serde_arrow::from_arrow(&[field_of::<T>()?], std::slice::from_ref(column)).map_err(mismatch)?;
    Ok(values)
}

/// The columns that the struct wants, under its names and in types that serde can hand it.
fn shaped_for<T: DeserializeOwned>(rows: &RecordBatch) -> Result<RecordBatch> {
    let schema = rows.schema();
    let names = || schema.fields().iter().map(|field| field.name().as_str());
    let mut columns: Vec<(String, ArrayRef)> = Vec::new();
    match fields_of::<T>() {
        Ok(wanted) => {
            for field in wanted {
                // Serde knows whether a field that is not there has a default.
                let Ok(index) = find_name("field", field.name(), names()) else { continue };
                columns.push((field.name().clone(), fitted(rows.column(index), Some(field.data_type()))?));
            }
        }
        Err(_) => {
            for (name, column) in names().zip(rows.columns()) {
                columns.push((name.into(), fitted(column, None)?));
            }
        }
    }
    let fields = columns.iter().map(|(name, column)| Field::new(name, column.data_type().clone(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema, columns.into_iter().map(|(_, column)| column).collect(), &options)?)
}

fn fitted(column: &ArrayRef, wanted: Option<&DataType>) -> Result<ArrayRef> {
    let found = column.data_type();
    let to = match wanted {
        Some(DataType::Utf8) if !found.is_nested() => DataType::Utf8,
        Some(wanted) if wanted.is_floating() && found.is_numeric() => DataType::Float64,
        None if found.is_decimal() => DataType::Float64,
        _ => return Ok(Arc::clone(column)),
    };
    Ok(cast_with_options(column, &to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn mismatch(error: serde_arrow::Error) -> Error {
    Error::data(format!("the row does not fit the struct: {}", error.to_string().trim_start_matches("Error: ")))
        .with_hint("a field that may be null needs an `Option`")
}
