//! Reads UUIDs as text, at any depth. The formats store each as 16 bytes, in a field that is marked.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, make_array};
use arrow::datatypes::{DataType, Field, FieldRef};
use flumen_base::Result;
use uuid::Uuid;

const EXTENSION_KEY: &str = "ARROW:extension:name";
const EXTENSION_NAME: &str = "arrow.uuid";

/// Marks a field as UUIDs, as Arrow does.
pub(super) fn mark_as_uuid(field: &mut Field) {
    let metadata = field.metadata_mut();
    metadata.insert(EXTENSION_KEY.into(), EXTENSION_NAME.into());
}

/// Whether Arrow or Avro marks the field as UUIDs.
fn is_uuid(field: &Field) -> bool {
    let has = |key: &str, value: &str| field.metadata().get(key).is_some_and(|own| own == value);
    *field.data_type() == DataType::FixedSizeBinary(16)
        && (has(EXTENSION_KEY, EXTENSION_NAME) || has("logicalType", "uuid"))
}

/// The type of a field, with text in place of each UUID.
pub(super) fn type_with_uuids_as_text(field: &Field) -> DataType {
    let inner = |field: &FieldRef| {
        let data_type = type_with_uuids_as_text(field);
        if data_type == *field.data_type() {
            return field.clone();
        }
        Arc::new(Field::new(field.name(), data_type, field.is_nullable()))
    };
    match field.data_type() {
        _ if is_uuid(field) => DataType::Utf8,
        DataType::List(item) => DataType::List(inner(item)),
        DataType::LargeList(item) => DataType::LargeList(inner(item)),
        DataType::FixedSizeList(item, len) => DataType::FixedSizeList(inner(item), *len),
        DataType::Map(entries, is_sorted) => DataType::Map(inner(entries), *is_sorted),
        DataType::Struct(members) => DataType::Struct(members.iter().map(inner).collect()),
        other => other.clone(),
    }
}

/// Converts the values of a field to its [`type_with_uuids_as_text`].
pub(super) fn uuids_as_text(values: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    if is_uuid(field) {
        let text = |bytes: Option<&[u8]>| Some(Uuid::from_slice(bytes?).ok()?.to_string());
        let texts: StringArray = values.as_fixed_size_binary().iter().map(text).collect();
        return Ok(Arc::new(texts));
    }
    let data_type = type_with_uuids_as_text(field);
    let inner_fields = match field.data_type() {
        own if *own == data_type => return Ok(values.clone()),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => std::slice::from_ref(item),
        DataType::Struct(members) => members,
        _ => &[],
    };
    let data = values.to_data();
    let mut children = Vec::new();
    for (child, field) in data.child_data().iter().zip(inner_fields) {
        children.push(uuids_as_text(&make_array(child.clone()), field)?.to_data());
    }
    let converted = data.into_builder().data_type(data_type);
    Ok(make_array(converted.child_data(children).build()?))
}
