//! Whether a table holds the rows that a clean run has just staged for it. `verify` asks this.
//!
//! The table's own files are read, since another engine may have rewritten Flumen's parts.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use flumen_base::Result;
use flumen_taps::{FolderUpdate, StoredFile};

use super::file_reader::{DataFilePlan, read_file};
use super::log::TableState;
use super::part::partition_values;
use super::schema::DeltaSchema;
use crate::batch::{RowHash, record_batch, round_floats};
use crate::connector::{ConnectorContext, SegmentRead};
use crate::files::describe_difference;
use crate::table_address::TableAddress;

pub(super) fn difference(
    table: &TableAddress,
    present: Option<&TableState>,
    schema: &DeltaSchema,
    update: &FolderUpdate,
    context: &ConnectorContext,
) -> Result<Option<String>> {
    let name = &table.name;
    let Some(state) = present else {
        return Ok(Some(format!("`{name}` is missing")));
    };
    if !schema.has_same_types(&DeltaSchema::parse(&state.metadata)?) {
        return Ok(Some(format!(
            "the fields of `{name}` differ from a clean run's"
        )));
    }
    let staged: HashMap<&str, &StoredFile> = update
        .staged
        .iter()
        .map(|(name, file)| (&**name, file))
        .collect();
    let parts = update.manifest.parts.iter().map(|part| {
        let in_place = || StoredFile {
            address: table.place.join(&part.name),
            size: part.size,
            hash: part.hash,
        };
        Ok(DataFilePlan {
            table: table.place.clone(),
            file: staged
                .get(&*part.name)
                .map_or_else(in_place, |&file| file.clone()),
            schema: state.metadata.schema_string.clone(),
            maps_columns: false,
            partition: partition_values(&part.name, schema)?,
            vector: None,
        })
    });
    let fields = Arc::new(Schema::new(schema.arrow_fields()?));
    let expected = hash_rows(parts, &fields, context)?;
    let files = state.files.values();
    let files = files.map(|add| DataFilePlan::new(&table.place, &state.metadata, schema, add));
    describe_difference(name, hash_rows(files, &fields, context), &expected)
}

fn hash_rows(
    files: impl Iterator<Item = Result<DataFilePlan>>,
    fields: &SchemaRef,
    context: &ConnectorContext,
) -> Result<RowHash> {
    let mut hash = RowHash::new(false);
    for plan in files {
        let plan = plan?;
        let read = SegmentRead {
            plan: Arc::default(),
            range: 0..plan.file.size,
            schema: Arc::clone(fields),
            fields: (0..fields.fields().len()).collect(),
            filter: None,
        };
        for batch in read_file(&plan, &read, context)? {
            let batch = batch?;
            hash.add(
                &round_floats(&record_batch(fields, batch.columns, batch.rows)?)?,
                0,
            )?;
        }
    }
    Ok(hash)
}
