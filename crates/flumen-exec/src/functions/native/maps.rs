//! Functions of maps.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, MapArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{cast, interleave};
use arrow::datatypes::{DataType, Field};
use arrow::row::{RowConverter, SortField};
use flumen_base::{Error, Result};
use flumen_graph::type_name;

use super::call::NativeCall;
use super::overload::Takes::Any;
use super::overload::{CallTypes, Gives, Overload, overload};
use crate::types::{canonical, common};

pub(super) const OVERLOADS: &[Overload] = &[overload(
    "map_concat",
    &[Any, Any],
    Gives::Computed(common_map_type),
    concat,
)
.variadic()];

/// The types of a map's keys and values.
fn entry_types(map: &DataType) -> Option<[DataType; 2]> {
    match map {
        DataType::Map(entry, _) if let DataType::Struct(pair) = entry.data_type() => {
            Some([0, 1].map(|part| canonical(pair[part].data_type())))
        }
        _ => None,
    }
}

fn common_map_type(call: &CallTypes<'_>) -> Result<DataType> {
    let mut key = DataType::Null;
    let mut value = DataType::Null;
    for given in call.types.iter().filter(|given| !given.is_null()) {
        let both = entry_types(given).and_then(|[own_key, own_value]| {
            common(&key, &own_key).zip(common(&value, &own_value))
        });
        (key, value) = both.ok_or_else(|| {
            let found = type_name(given);
            Error::mistake(format!(
                "`{}` takes maps of one type, not {found}",
                call.name
            ))
        })?;
    }
    let key = Field::new("key", key, false);
    let value = Field::new("value", value, true);
    let map = Field::new_map("", "entries", key, value, false, true);
    Ok(map.data_type().clone())
}

/// A key keeps its first place and takes its last value. A null counts as an empty map, unless all
/// the maps are null.
fn concat(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let DataType::Map(entry, _) = call.result_type() else {
        return Err(Error::internal("`map_concat` gives no map"));
    };
    let mut arguments = Vec::new();
    for position in 0..call.arguments.len() {
        arguments.push(cast(&call.column(position)?, call.result_type())?);
    }
    let maps: Vec<&MapArray> = arguments.iter().map(AsArray::as_map).collect();
    let converter = RowConverter::new(vec![SortField::new(maps[0].key_type().clone())])?;
    let mut keys = Vec::new();
    for map in &maps {
        keys.push(converter.convert_columns(&[Arc::clone(map.keys())])?);
    }

    let mut picked = Vec::new();
    let mut lengths = Vec::new();
    let mut places = HashMap::new();
    for row in 0..call.rows {
        for (argument, map) in maps.iter().enumerate().filter(|(_, map)| map.is_valid(row)) {
            let offsets = &map.value_offsets()[row..];
            for index in offsets[0] as usize..offsets[1] as usize {
                let place = *places
                    .entry(keys[argument].row(index))
                    .or_insert(picked.len());
                picked.resize(picked.len().max(place + 1), (0, 0));
                picked[place] = (argument, index);
            }
        }
        lengths.push(places.len());
        places.clear();
    }
    let entries: Vec<&dyn Array> = maps.iter().map(|map| map.entries() as _).collect();
    let entries = StructArray::clone(interleave(&entries, &picked)?.as_struct());
    let has_map = (0..call.rows).map(|row| maps.iter().any(|map| map.is_valid(row)));
    Ok(Arc::new(MapArray::try_new(
        Arc::clone(entry),
        OffsetBuffer::from_lengths(lengths),
        entries,
        Some(NullBuffer::from_iter(has_map)),
        false,
    )?))
}
