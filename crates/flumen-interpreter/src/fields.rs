//! The fields of a function's results.
//!
//! Nothing declares them, so they are learnt from the results themselves: a field for each key,
//! with the type that holds all its values. What is learnt does not depend on the order in which
//! the results are seen, nor on how they are cut into batches.

use std::collections::{BTreeMap, HashMap, HashSet};

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Fields};
use flumen_base::{Error, Result};
use flumen_graph::{FieldType, FunctionField, FunctionFields};

use crate::types::{batch_of, conform_column, field_type, has_values, merged_type};

/// Keys that come from the data could otherwise add fields without end.
const MAX_FIELDS: usize = 2000;
/// The metadata that holds a field's [position](FunctionField::position), in a batch of dicts
/// whose keys differ.
const POSITION: &str = "position";

/// The same rows, of dicts in which the keys had at most these `positions`.
pub(crate) fn with_positions(rows: &RecordBatch, positions: &[usize]) -> Result<RecordBatch> {
    let fields = rows.schema_ref().fields().iter().zip(positions);
    let fields = fields.map(|(field, position)| {
        let metadata = HashMap::from([(POSITION.into(), position.to_string())]);
        Field::clone(field).with_metadata(metadata)
    });
    batch_of(fields.collect(), rows.columns().to_vec(), rows.num_rows())
}

/// Widens `known` so that it holds these rows too. `declared` are the step's `types`.
pub fn absorb_rows(
    known: &mut FunctionFields,
    rows: &RecordBatch,
    declared: &BTreeMap<String, FieldType>,
) -> Result<()> {
    let mut names = HashSet::new();
    let mut seen = Vec::new();
    for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let name = field.name();
        if !names.insert(name) {
            return Err(Error::operation(format!(
                "it returned two fields named `{name}`"
            )));
        }
        let noted = field.metadata().get(POSITION);
        let position = noted.and_then(|position| position.parse().ok());
        let position = position.unwrap_or(seen.len());
        seen.push(seen_field(name, position, column, declared.get(name)));
    }
    absorb_fields(known, &seen, declared)
}

/// Widens `known` so that it holds the rows from which `seen` was learnt.
pub fn absorb_fields(
    known: &mut FunctionFields,
    seen: &[FunctionField],
    declared: &BTreeMap<String, FieldType>,
) -> Result<()> {
    known.raised = None;
    for (index, seen) in seen.iter().enumerate() {
        let is_seen = |own: &FunctionField| own.name == seen.name;
        let own = if known.fields.get(index).is_some_and(is_seen) {
            Some(index)
        } else {
            known.fields.iter().position(is_seen)
        };
        match own {
            Some(own) => {
                let is_declared = declared.contains_key(&seen.name);
                widen_field(&mut known.fields[own], seen, is_declared)?;
            }
            None => known.fields.push(seen.clone()),
        }
    }
    add_declared(known, declared);
    let positions = known.fields.iter().filter_map(|field| field.position);
    let widest_row = positions.max().map_or(0, |last| last + 1);
    if known.fields.len() > widest_row.max(MAX_FIELDS) + declared.len() {
        let error = Error::operation(format!("its rows have over {MAX_FIELDS} different keys"));
        return Err(error.with_hint("return a row for each key, with the key as a value"));
    }
    Ok(())
}

/// Adds the declared fields that no row has had, and puts the fields in their order.
pub fn add_declared(known: &mut FunctionFields, declared: &BTreeMap<String, FieldType>) {
    for (name, field_type) in declared {
        if known.fields.iter().all(|own| own.name != *name) {
            known.fields.push(FunctionField {
                name: name.clone(),
                position: None,
                data_type: field_type.data_type().unwrap_or(DataType::Null),
                has_values: false,
            });
        }
    }
    let position = |field: &FunctionField| field.position.unwrap_or(usize::MAX);
    (known.fields).sort_by(|a, b| (position(a), &a.name).cmp(&(position(b), &b.name)));
}

/// A declared type counts from the start where it can, so that later values need not widen the
/// field. The step casts to exactly that type afterwards.
fn seen_field(
    name: &str,
    position: usize,
    column: &ArrayRef,
    declared: Option<&FieldType>,
) -> FunctionField {
    let has_values = has_values(column);
    let own = column.data_type();
    let data_type = match declared.and_then(|declared| declared.data_type()) {
        Some(declared) if has_values => merged_type(&declared, own).unwrap_or_else(|| own.clone()),
        Some(declared) => declared,
        None => own.clone(),
    };
    FunctionField {
        name: name.into(),
        position: Some(position),
        data_type,
        has_values,
    }
}

fn widen_field(own: &mut FunctionField, seen: &FunctionField, is_declared: bool) -> Result<()> {
    own.data_type = match (own.has_values, seen.has_values) {
        (true, true) => field_type(&own.name, &own.data_type, &seen.data_type, is_declared)?,
        (true, false) => own.data_type.clone(),
        (false, true) => seen.data_type.clone(),
        (false, false) => merged_type(&own.data_type, &seen.data_type).unwrap_or(DataType::Utf8),
    };
    own.has_values |= seen.has_values;
    own.position = own.position.max(seen.position);
    Ok(())
}

/// Converts rows to fields that have absorbed them. A field that the rows lack is null.
pub fn conform_rows(rows: &RecordBatch, fields: &Fields) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for field in fields {
        columns.push(match rows.column_by_name(field.name()) {
            Some(column) => conform_column(field.name(), column, field.data_type())?,
            None => new_null_array(field.data_type(), rows.num_rows()),
        });
    }
    batch_of(fields.clone(), columns, rows.num_rows())
}
