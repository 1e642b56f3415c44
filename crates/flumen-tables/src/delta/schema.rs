//! Delta's types, as its log spells them, and Flumen's types for them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, ListArray, MapArray, StringArray, StructArray,
    new_null_array,
};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use flumen_base::{Error, Result};
use flumen_graph::{FieldType, type_name};
use flumen_schemes::{widen, widen_array};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::actions::MetadataAction;
use crate::files::AMBIGUITY_KEY;

const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
const NAIVE_TIMESTAMP: &str = "timestamp_ntz";

/// The columns of a table, or the members of a struct.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct DeltaSchema {
    pub(super) fields: Vec<DeltaField>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct DeltaField {
    pub(super) name: String,
    #[serde(rename = "type")]
    pub(super) delta_type: DeltaType,
    pub(super) nullable: bool,
    #[serde(default)]
    metadata: Map<String, Value>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum DeltaType {
    Primitive(String),
    Nested(Box<NestedType>),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "lowercase",
    rename_all_fields = "camelCase"
)]
pub(super) enum NestedType {
    Struct(DeltaSchema),
    Array {
        element_type: DeltaType,
        contains_null: bool,
    },
    Map {
        key_type: DeltaType,
        value_type: DeltaType,
        value_contains_null: bool,
    },
}

impl DeltaSchema {
    pub(super) fn parse(metadata: &MetadataAction) -> Result<Self> {
        serde_json::from_str(&metadata.schema_string)
            .map_err(|error| Error::data(format!("the schema in its log is damaged: {error}")))
    }

    /// The schema of Parquet files that are written with these fields.
    pub(super) fn for_fields(schema: &Schema) -> Result<Self> {
        let mut fields: Vec<DeltaField> = Vec::new();
        for field in schema.fields() {
            let name = field.name();
            if fields
                .iter()
                .any(|earlier| earlier.name.to_lowercase() == name.to_lowercase())
            {
                let message = format!("to Delta, `{name}` is the name of two fields");
                return Err(Error::mistake(message).with_hint("`rename` one of them"));
            }
            let stored = match field.data_type() {
                own if own.is_integer() || *own == DataType::Float32 => own.clone(),
                other => widen(other),
            };
            let delta_type = DeltaType::for_type(&stored).ok_or_else(|| unsupported(field))?;
            if delta_type.contains(&DeltaType::has_members_of_one_name) {
                return Err(Error::mistake(format!(
                    "the field `{name}` has members whose names differ only in letter case, which Delta cannot tell apart"
                ))
                .with_hint(format!("make it anew with `named_struct`, or `cast: {{{name}: text}}`")));
            }
            fields.push(DeltaField::new(name, delta_type));
        }
        Ok(Self { fields })
    }

    pub(super) fn to_json(&self) -> Result<String> {
        serde_json::to_string(&NestedType::Struct(self.clone())).map_err(Error::internal)
    }

    pub(super) fn field(&self, name: &str) -> Option<&DeltaField> {
        self.fields.iter().find(|field| field.name == name)
    }

    /// Adds the fields of `other` whose names this schema lacks in any letter case.
    pub(super) fn add_missing(&mut self, other: Self) {
        for field in other.fields {
            let name = field.name.to_lowercase();
            if self
                .fields
                .iter()
                .all(|own| own.name.to_lowercase() != name)
            {
                self.fields.push(field);
            }
        }
    }

    /// Whether a field, at any depth, has this key in its metadata.
    pub(super) fn has_metadata(&self, key: &str) -> bool {
        let has_key = |schema: &Self| {
            schema
                .fields
                .iter()
                .any(|field| field.metadata.contains_key(key))
        };
        has_key(self) || self.has_type(&|own| matches!(own.nested(), Some(NestedType::Struct(members)) if has_key(members)))
    }

    /// Records in each column why it is ambiguous in any of the `written` schemas, in place of what
    /// it had recorded. Returns whether that is a change.
    pub(super) fn set_ambiguities(&mut self, written: &[SchemaRef]) -> bool {
        let mut has_changed = false;
        for field in &mut self.fields {
            let before = field.ambiguities();
            field.metadata.retain(|key, _| !before.contains_key(key));
            for schema in written {
                let Ok(own) = schema.field_with_name(&field.name) else {
                    continue;
                };
                for (key, reason) in own.metadata() {
                    field.metadata.insert(key.clone(), reason.as_str().into());
                }
            }
            has_changed |= field.ambiguities() != before;
        }
        has_changed
    }

    pub(super) fn has_naive_timestamps(&self) -> bool {
        self.has_type(&|own| matches!(own, DeltaType::Primitive(name) if name == NAIVE_TIMESTAMP))
    }

    /// Whether a null is forbidden inside a struct, a list or a map.
    pub(super) fn forbids_inner_nulls(&self) -> bool {
        self.has_type(&|own| match own.nested() {
            Some(NestedType::Struct(members)) => {
                members.fields.iter().any(|member| !member.nullable)
            }
            Some(NestedType::Array { contains_null, .. }) => !contains_null,
            Some(NestedType::Map {
                value_contains_null,
                ..
            }) => !value_contains_null,
            None => false,
        })
    }

    fn has_type(&self, wanted: &dyn Fn(&DeltaType) -> bool) -> bool {
        self.fields
            .iter()
            .any(|field| field.delta_type.contains(wanted))
    }

    /// Whether files of one schema are files of the other.
    pub(super) fn has_same_types(&self, other: &Self) -> bool {
        let is_same = |(ours, theirs): (&DeltaField, &DeltaField)| {
            ours.name == theirs.name && ours.delta_type.is_same(&theirs.delta_type)
        };
        self.fields.len() == other.fields.len()
            && self.fields.iter().zip(&other.fields).all(is_same)
    }

    pub(super) fn arrow_fields(&self) -> Result<Fields> {
        let field =
            |field: &DeltaField| Ok(Field::new(&field.name, field.delta_type.data_type()?, true));
        self.fields.iter().map(field).collect()
    }
}

fn unsupported(field: &Field) -> Error {
    let name = field.name();
    let (kind, cast) = match field.data_type() {
        DataType::Timestamp(..) => ("timestamp in nanoseconds".into(), "timestamp"),
        unsigned if unsigned.is_integer() => ("number without a sign".into(), "int"),
        other => (type_name(other), "text"),
    };
    Error::mistake(format!(
        "Delta has no type for the field `{name}`, which is a {kind}"
    ))
    .with_hint(format!("`cast: {{{name}: {cast}}}`, or `drop` it"))
}

impl DeltaField {
    fn new(name: &str, delta_type: DeltaType) -> Self {
        Self {
            name: name.into(),
            delta_type,
            nullable: true,
            metadata: Map::new(),
        }
    }

    /// The entries of the metadata that say why the field or its members are ambiguous.
    pub(super) fn ambiguities(&self) -> HashMap<String, String> {
        let entries = self.metadata.iter();
        entries
            .filter(|(key, _)| key.starts_with(AMBIGUITY_KEY))
            .filter_map(|(key, reason)| Some((key.clone(), reason.as_str()?.to_owned())))
            .collect()
    }

    /// The field's name in files and partition values.
    pub(super) fn stored_name(&self, maps_columns: bool) -> &str {
        let physical = self.metadata.get(PHYSICAL_NAME).and_then(Value::as_str);
        physical.filter(|_| maps_columns).unwrap_or(&self.name)
    }
}

impl DeltaType {
    fn for_type(data_type: &DataType) -> Option<Self> {
        let nested = |nested: NestedType| Some(Self::Nested(nested.into()));
        let name = match data_type {
            DataType::Boolean => "boolean",
            DataType::Int8 => "byte",
            DataType::Int16 => "short",
            DataType::Int32 => "integer",
            DataType::Int64 => "long",
            DataType::Float32 => "float",
            DataType::Float64 => "double",
            DataType::Decimal128(precision, scale @ 0..) => {
                &format!("decimal({precision},{scale})")
            }
            text if text.is_string() => "string",
            DataType::Binary => "binary",
            DataType::Date32 => "date",
            DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => "timestamp",
            DataType::Timestamp(TimeUnit::Microsecond, None) => NAIVE_TIMESTAMP,
            DataType::List(item) => {
                return nested(NestedType::Array {
                    element_type: Self::for_type(item.data_type())?,
                    contains_null: true,
                });
            }
            DataType::Struct(members) if !members.is_empty() => {
                let field = |member: &Arc<Field>| {
                    Some(DeltaField::new(
                        member.name(),
                        Self::for_type(member.data_type())?,
                    ))
                };
                let fields = members.iter().map(field).collect::<Option<_>>()?;
                return nested(NestedType::Struct(DeltaSchema { fields }));
            }
            DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
                return nested(NestedType::Map {
                    key_type: Self::for_type(pair.first()?.data_type())?,
                    value_type: Self::for_type(pair.last()?.data_type())?,
                    value_contains_null: true,
                });
            }
            _ => return None,
        };
        Some(Self::Primitive(name.into()))
    }

    fn nested(&self) -> Option<&NestedType> {
        match self {
            Self::Primitive(_) => None,
            Self::Nested(nested) => Some(nested),
        }
    }

    /// Whether this is a struct with two members whose names differ only in letter case.
    fn has_members_of_one_name(&self) -> bool {
        let Some(NestedType::Struct(members)) = self.nested() else {
            return false;
        };
        let mut names = HashSet::new();
        let mut members = members.fields.iter();
        members.any(|member| !names.insert(member.name.to_lowercase()))
    }

    /// Whether `wanted` is true of this type, or of any type nested in it.
    fn contains(&self, wanted: &dyn Fn(&Self) -> bool) -> bool {
        wanted(self)
            || match self.nested() {
                Some(NestedType::Struct(members)) => members.has_type(wanted),
                Some(NestedType::Array { element_type, .. }) => element_type.contains(wanted),
                Some(NestedType::Map {
                    key_type,
                    value_type,
                    ..
                }) => key_type.contains(wanted) || value_type.contains(wanted),
                None => false,
            }
    }

    /// Whether the types are equal, but for what may be null and for comments.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        use NestedType::{Array, Map, Struct};
        match (self, other) {
            (Self::Primitive(ours), Self::Primitive(theirs)) => *ours == theirs.replace(' ', ""),
            _ => match (self.nested(), other.nested()) {
                (Some(Struct(ours)), Some(Struct(theirs))) => ours.has_same_types(theirs),
                (
                    Some(Array {
                        element_type: ours, ..
                    }),
                    Some(Array {
                        element_type: theirs,
                        ..
                    }),
                ) => ours.is_same(theirs),
                (
                    Some(Map {
                        key_type,
                        value_type,
                        ..
                    }),
                    Some(Map {
                        key_type: their_key,
                        value_type: their_value,
                        ..
                    }),
                ) => key_type.is_same(their_key) && value_type.is_same(their_value),
                _ => false,
            },
        }
    }

    /// The type in which values are read.
    pub(super) fn data_type(&self) -> Result<DataType> {
        let name = match self {
            Self::Primitive(name) => name,
            Self::Nested(nested) => return nested.data_type(),
        };
        Ok(match name.as_str() {
            "boolean" => DataType::Boolean,
            "byte" | "short" | "integer" | "long" => DataType::Int64,
            "float" | "double" => DataType::Float64,
            "string" | "void" => DataType::Utf8,
            "binary" => DataType::Binary,
            "date" => DataType::Date32,
            "timestamp" => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            NAIVE_TIMESTAMP => DataType::Timestamp(TimeUnit::Microsecond, None),
            other => match other.parse() {
                Ok(FieldType::SizedDecimal(precision, scale)) => {
                    DataType::Decimal128(precision, scale)
                }
                _ => {
                    return Err(Error::data(format!(
                        "Flumen cannot read Delta's type `{other}`"
                    )));
                }
            },
        })
    }

    /// An array of the one value that a partition's text stands for.
    pub(super) fn parse_partition(&self, text: Option<&str>) -> Result<ArrayRef> {
        let mut value: ArrayRef = Arc::new(StringArray::from(vec![text]));
        if let Self::Primitive(name) = self {
            if name == "float" {
                // The text is the shortest for 32 bits, and is another number in 64.
                value = widen_array(&value, &DataType::Float32)?;
            } else if name == "binary"
                && let Some(bytes) = text.and_then(unescape_bytes)
            {
                value = Arc::new(BinaryArray::from_iter_values([bytes]));
            }
        }
        widen_array(&value, &self.data_type()?)
    }

    /// A file's column in this type. The file may be older than the table's schema, and so have
    /// narrower types and other members.
    pub(super) fn conform(&self, array: &ArrayRef, maps_columns: bool) -> Result<ArrayRef> {
        let to = self.data_type()?;
        let Some(nested) = self.nested() else {
            return widen_array(array, &to);
        };
        Ok(match (nested, &to) {
            (NestedType::Struct(members), DataType::Struct(fields))
                if let Some(stored) = array.as_struct_opt() =>
            {
                let member = |(member, field): (&DeltaField, &Arc<Field>)| match position(
                    stored.fields(),
                    member.stored_name(maps_columns),
                ) {
                    Some(at) => member.delta_type.conform(stored.column(at), maps_columns),
                    None => Ok(new_null_array(field.data_type(), stored.len())),
                };
                let columns = members
                    .fields
                    .iter()
                    .zip(fields)
                    .map(member)
                    .collect::<Result<_>>()?;
                let nulls = stored.nulls().cloned();
                Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    columns,
                    nulls,
                    stored.len(),
                )?)
            }
            (NestedType::Array { element_type, .. }, DataType::List(item))
                if let Some(list) = array.as_list_opt() =>
            {
                let items = element_type.conform(list.values(), maps_columns)?;
                Arc::new(ListArray::try_new(
                    item.clone(),
                    list.offsets().clone(),
                    items,
                    list.nulls().cloned(),
                )?)
            }
            (
                NestedType::Map {
                    key_type,
                    value_type,
                    ..
                },
                DataType::Map(entries, _),
            ) if let Some(map) = array.as_map_opt()
                && let DataType::Struct(pair) = entries.data_type() =>
            {
                let keys = key_type.conform(map.keys(), maps_columns)?;
                let values = value_type.conform(map.values(), maps_columns)?;
                let pairs = StructArray::try_new(pair.clone(), vec![keys, values], None)?;
                Arc::new(MapArray::try_new(
                    entries.clone(),
                    map.offsets().clone(),
                    pairs,
                    map.nulls().cloned(),
                    false,
                )?)
            }
            _ => {
                let (found, wanted) = (type_name(array.data_type()), type_name(&to));
                return Err(Error::data(format!(
                    "it has a {found} where the table has a {wanted}"
                )));
            }
        })
    }
}

impl NestedType {
    fn data_type(&self) -> Result<DataType> {
        Ok(match self {
            Self::Struct(members) => DataType::Struct(members.arrow_fields()?),
            Self::Array { element_type, .. } => DataType::new_list(element_type.data_type()?, true),
            Self::Map {
                key_type,
                value_type,
                ..
            } => {
                let key = Field::new("key", key_type.data_type()?, false);
                let value = Field::new("value", value_type.data_type()?, true);
                DataType::Map(
                    Field::new_struct("entries", vec![key, value], false).into(),
                    false,
                )
            }
        })
    }
}

/// The bytes of a text that is all escapes, such as `\u0001\u00FF`. The `deltalake` package spells a
/// binary partition so. Any other text stands for its own bytes.
fn unescape_bytes(text: &str) -> Option<Vec<u8>> {
    let escapes = text.strip_prefix("\\u00")?.split("\\u00");
    let byte = |hex: &str| u8::from_str_radix(hex, 16).ok().filter(|_| hex.len() == 2);
    escapes.map(byte).collect()
}

/// Finds a field as Delta does, whatever its letter case. A field of the same spelling comes first.
pub(super) fn position(fields: &Fields, name: &str) -> Option<usize> {
    if let Some((index, _)) = fields.find(name) {
        return Some(index);
    }
    let name = name.to_lowercase();
    fields
        .iter()
        .position(|field| field.name().to_lowercase() == name)
}
