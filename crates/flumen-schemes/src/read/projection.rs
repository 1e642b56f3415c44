//! Filters a typed block, and builds the output batch from the rows that remain.
//!
//! Text is copied out of the block last, and only for the rows that pass the filter.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use flumen_base::{Error, Result};
use flumen_kernels::SharedGroupKeys;

use super::filter::passing_rows;
use super::read_plan::{FieldSource, ReadPlan};
use super::request::Request;
use super::rows::{BlockRows, RowSelection, repeat};
use super::typer::{BlockTyper, TypedBlock};
use crate::cast::widen_array;
use crate::strings::strings_from_cells;
use crate::types::is_text_dictionary;

pub(super) struct BlockProjection {
    read_plan: ReadPlan,
    request: Request,
    schema: SchemaRef,
    /// For each constant field, the longest array of its value so far. Batches get slices of it.
    constants: HashMap<usize, ArrayRef>,
}

impl BlockProjection {
    pub fn new(read_plan: &ReadPlan, request: &Request) -> Self {
        let mut fields = Vec::new();
        for &field in &request.fields {
            let mapping = &read_plan.mappings[field];
            fields.push(Field::new(
                &*mapping.name,
                mapping.parser.data_type.clone(),
                true,
            ));
        }
        if request.offsets {
            fields.push(Field::new("offset", DataType::UInt64, false));
        }
        if request.lines {
            fields.push(Field::new("line", DataType::UInt64, false));
        }
        if request.records {
            fields.push(Field::new("record", DataType::Utf8, false));
        }
        Self {
            read_plan: read_plan.clone(),
            request: request.clone(),
            schema: Arc::new(Schema::new(fields)),
            constants: HashMap::new(),
        }
    }

    pub fn empty_batch(&self) -> RecordBatch {
        RecordBatch::new_empty(self.schema.clone())
    }

    /// The requested columns for the rows of `selection` that pass the filter.
    pub fn apply(
        &mut self,
        typer: &BlockTyper,
        rows: &BlockRows<'_>,
        typed: &TypedBlock,
        mut selection: RowSelection,
    ) -> Result<RecordBatch> {
        if selection.len() > 0
            && !rows.is_filtered()
            && let Some(filter) = self.request.filter.clone()
        {
            let columns = self.columns(filter.fields(), typer, rows, typed, &selection)?;
            let keep = passing_rows(filter.as_ref(), &columns, selection.len())?;
            if keep.count_set_bits() < selection.len() {
                selection = RowSelection::of(keep.set_indices().map(|index| selection.row(index)));
            }
        }
        let fields = self.request.fields.clone();
        let mut columns = self.columns(&fields, typer, rows, typed, &selection)?;
        let first_line = self.request.first_line;
        if self.request.offsets {
            columns.push(selection.numbers(|row| rows.offset(row)));
        }
        if self.request.lines {
            columns.push(selection.numbers(|row| first_line + rows.line(row)));
        }
        if self.request.records {
            columns.push(Arc::new(rows.records(&selection)?));
        }
        let options = RecordBatchOptions::new().with_row_count(Some(selection.len()));
        RecordBatch::try_new_with_options(self.schema_of(&columns), columns, &options)
            .map_err(Error::internal)
    }

    /// The schema of one batch. A numbered field has ids in some batches and text in others.
    fn schema_of(&self, columns: &[ArrayRef]) -> SchemaRef {
        if self.request.group_keys.is_empty() {
            return self.schema.clone();
        }
        let fields = self.schema.fields().iter().zip(columns);
        let fields = fields
            .map(|(field, column)| Field::clone(field).with_data_type(column.data_type().clone()));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    /// An array of the selected rows for each of `fields`.
    fn columns(
        &mut self,
        fields: &[usize],
        typer: &BlockTyper,
        rows: &BlockRows<'_>,
        typed: &TypedBlock,
        selection: &RowSelection,
    ) -> Result<Vec<ArrayRef>> {
        let mut arrays = Vec::with_capacity(fields.len());
        for &field in fields {
            let mapping = &self.read_plan.mappings[field];
            arrays.push(match &mapping.origin {
                FieldSource::Column(column) => {
                    let position = typer.columns.partition_point(|other| other < column);
                    let group_keys = self.request.numbering_of(field);
                    select_column(position, group_keys, rows, typed, selection)?
                }
                FieldSource::Constant(text) => {
                    let cached = self.constants.get(&field);
                    if cached.is_none_or(|array| array.len() < selection.len()) {
                        let value = mapping.parse_constant(text.as_deref(), &typer.rules)?;
                        self.constants
                            .insert(field, repeat(&value, selection.len())?);
                    }
                    self.constants[&field].slice(0, selection.len())
                }
                FieldSource::Line => {
                    let line = |row| (self.request.first_line + rows.line(row)) as i64;
                    Arc::new(Int64Array::from_iter_values(selection.rows().map(line)))
                }
            });
        }
        Ok(arrays)
    }
}

/// The selected rows of the column at `position` in a block. Text becomes ids if `group_keys` takes
/// it.
fn select_column(
    position: usize,
    group_keys: Option<&SharedGroupKeys>,
    rows: &BlockRows<'_>,
    typed: &TypedBlock,
    selection: &RowSelection,
) -> Result<ArrayRef> {
    match (&typed.arrays[position], rows) {
        (Some(array), _) if is_text_dictionary(array) => {
            let codes = selection.take(array)?;
            match group_keys.and_then(|group_keys| group_keys.of_codes(codes.as_dictionary())) {
                Some(ids) => Ok(ids),
                None => widen_array(&codes, &DataType::Utf8),
            }
        }
        (Some(array), _) => selection.take(array),
        (None, BlockRows::Text(grid)) => {
            let cells = selection.cells(&grid.columns[position]);
            match group_keys.and_then(|group_keys| group_keys.of_cells(&grid.bytes, &cells)) {
                Some(ids) => Ok(ids),
                None => Ok(Arc::new(strings_from_cells(&grid.bytes, &cells)?)),
            }
        }
        (None, BlockRows::Typed { .. }) => Err(Error::internal("a column was not read")),
    }
}
