//! The fields of a function's results.
//!
//! Nothing declares them, so they are learnt from the results themselves. They only ever widen: by
//! a field that later rows add, or by a type that holds later values too.

use std::collections::{BTreeMap, HashSet};

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Fields};
use flumen_base::{Error, Result};
use flumen_graph::{FieldType, FunctionField, FunctionFields};

use crate::types::{batch_of, conform_column, field_type, has_values, merged_type};

/// Keys that come from the data could otherwise add fields without end.
const MAX_FIELDS: usize = 2000;

/// Widens `known` so that it holds these rows too. `declared` are the step's `types`.
pub fn absorb_rows(
    known: &mut FunctionFields,
    rows: &RecordBatch,
    declared: &BTreeMap<String, FieldType>,
) -> Result<()> {
    let schema = rows.schema_ref();
    if known.leading == 0 {
        *known = FunctionFields::default();
        known.leading = rows.num_columns();
    }
    let mut names = HashSet::new();
    for (position, (field, column)) in schema.fields().iter().zip(rows.columns()).enumerate() {
        let name = field.name();
        if !names.insert(name) {
            return Err(Error::operation(format!(
                "it returned two fields named `{name}`"
            )));
        }
        let seen = seen_field(name, column, declared.get(name));
        let is_in_place = known
            .fields
            .get(position)
            .is_some_and(|own| own.name == *name);
        let own = if is_in_place {
            known.fields.get_mut(position)
        } else {
            known.fields.iter_mut().find(|own| own.name == *name)
        };
        match own {
            Some(own) => widen_field(own, seen, declared.contains_key(name))?,
            None => known.fields.push(seen),
        }
    }
    add_declared(known, declared);
    if known.fields.len() > known.leading.max(MAX_FIELDS) {
        let error = Error::operation(format!("its rows have over {MAX_FIELDS} different keys"));
        return Err(error.with_hint("return a row for each key, with the key as a value"));
    }
    Ok(())
}

/// Adds the declared fields that no row has had, and puts all but the leading fields in an order
/// that does not depend on which rows came first.
pub fn add_declared(known: &mut FunctionFields, declared: &BTreeMap<String, FieldType>) {
    for (name, field_type) in declared {
        if known.fields.iter().all(|own| own.name != *name) {
            known.fields.push(FunctionField {
                name: name.clone(),
                data_type: field_type.data_type().unwrap_or(DataType::Null),
                has_values: false,
            });
        }
    }
    known.fields[known.leading..].sort_by(|one, other| one.name.cmp(&other.name));
}

/// A declared type counts from the start where it can, so that later values need not widen the
/// field. The step casts to exactly that type afterwards.
fn seen_field(name: &str, column: &ArrayRef, declared: Option<&FieldType>) -> FunctionField {
    let has_values = has_values(column);
    let own = column.data_type();
    let data_type = match declared.and_then(|declared| declared.data_type()) {
        Some(declared) if has_values => merged_type(&declared, own).unwrap_or_else(|| own.clone()),
        Some(declared) => declared,
        None => own.clone(),
    };
    FunctionField {
        name: name.into(),
        data_type,
        has_values,
    }
}

fn widen_field(own: &mut FunctionField, seen: FunctionField, is_declared: bool) -> Result<()> {
    match (own.has_values, seen.has_values) {
        (true, true) => {
            own.data_type = field_type(&own.name, &own.data_type, &seen.data_type, is_declared)?;
        }
        (false, true) => *own = seen,
        (_, false) => {}
    }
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
