//! Converts rows to the types that a binary format can store.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef, TimeUnit};
use flumen_base::Result;

use crate::cast::widen_array;
use crate::types::{field, widen};
use crate::write::print::to_text;

/// The schema in which a binary format stores rows. It has plain types that every reader knows, and
/// text wherever the format `lacks` a type.
pub(super) fn stored_schema(schema: &Schema, lacks: fn(&DataType) -> bool) -> SchemaRef {
    let stored = |data_type: &DataType| match widen(data_type) {
        _ if data_type.is_integer() || *data_type == DataType::Float32 => data_type.clone(),
        wide if contains_type(&wide, lacks) => DataType::Utf8,
        wide => with_millisecond_times(wide),
    };
    let fields = schema
        .fields()
        .iter()
        .map(|original| field(original.name(), stored(original.data_type())));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// Neither Parquet nor Avro has a time of day in whole seconds.
fn with_millisecond_times(data_type: DataType) -> DataType {
    let finer = |own: &FieldRef| field(own.name(), with_millisecond_times(own.data_type().clone()));
    match data_type {
        DataType::Time32(_) => DataType::Time32(TimeUnit::Millisecond),
        DataType::List(item) => DataType::List(finer(&item)),
        DataType::Struct(members) => DataType::Struct(members.iter().map(finer).collect()),
        other => other,
    }
}

/// Whether `wanted` is true of this type, or of any type nested in it.
pub(super) fn contains_type(data_type: &DataType, wanted: fn(&DataType) -> bool) -> bool {
    match data_type {
        _ if wanted(data_type) => true,
        DataType::List(item) | DataType::Map(item, _) => contains_type(item.data_type(), wanted),
        DataType::Struct(members) => members
            .iter()
            .any(|member| contains_type(member.data_type(), wanted)),
        _ => false,
    }
}

/// Converts `rows` to their [`stored_schema`].
pub(super) fn store(rows: &RecordBatch, stored: &SchemaRef) -> Result<RecordBatch> {
    let columns = rows
        .columns()
        .iter()
        .zip(stored.fields())
        .map(|(array, field)| match field.data_type() {
            DataType::Utf8 => Ok(Arc::new(to_text(array)?) as ArrayRef),
            data_type => widen_array(array, data_type),
        });
    Ok(RecordBatch::try_new(
        stored.clone(),
        columns.collect::<Result<_>>()?,
    )?)
}
