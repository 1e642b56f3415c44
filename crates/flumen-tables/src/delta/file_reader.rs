//! A task's side of reading: one Parquet file as rows of the table.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, UInt32Array, UInt64Array, new_null_array,
};
use arrow::compute::{filter, take};
use arrow::datatypes::{SchemaRef, UInt64Type};
use flumen_base::{ContentHash, Error, Result};
use flumen_graph::ReadOptions;
use flumen_schemes::{
    FieldBounds, Input, Request, RowFilter, RowReader, SourceFile, SplitMode, unify,
};
use flumen_taps::{Address, StoredFile};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::actions::{AddAction, MetadataAction, TextMap, VectorDescriptor, resolve};
use super::deletion_vector::deleted_rows;
use super::schema::{DeltaField, DeltaSchema, position};
use crate::connector::{ConnectorContext, SegmentBatch, SegmentBatches, SegmentRead};
use crate::io::CountingInput;

/// How a task reads one file.
#[derive(Serialize, Deserialize)]
pub(super) struct DataFilePlan {
    pub(super) table: Address,
    pub(super) file: StoredFile,
    /// The table's schema, as the log spells it.
    pub(super) schema: String,
    pub(super) maps_columns: bool,
    /// The value of each partition column, by its name in the table.
    pub(super) partition: TextMap,
    pub(super) vector: Option<VectorDescriptor>,
}

impl DataFilePlan {
    pub(super) fn new(
        table: &Address,
        metadata: &MetadataAction,
        schema: &DeltaSchema,
        add: &AddAction,
    ) -> Result<Self> {
        let maps_columns = metadata.maps_columns();
        let partition = metadata.partition_columns.iter().map(|name| {
            let stored_name = schema
                .field(name)
                .map_or(&**name, |field| field.stored_name(maps_columns));
            (
                name.clone(),
                add.partition_values.get(stored_name).cloned().flatten(),
            )
        });
        Ok(Self {
            table: table.clone(),
            file: StoredFile {
                address: resolve(table, &add.path)?,
                size: add.size,
                // The log has no hash of a file, and opening one needs none.
                hash: ContentHash::of_bytes(&[]),
            },
            schema: metadata.schema_string.clone(),
            maps_columns,
            partition: partition.collect(),
            vector: add.deletion_vector.clone(),
        })
    }
}

/// Where a field's values come from.
enum FieldValues {
    /// The same in every row: a partition's value, or null if the file is older than the field.
    Constant(ArrayRef),
    /// This column of the file's batches.
    Column(usize, DeltaField),
}

struct DataFileReader {
    /// None once it has ended.
    reader: Option<Box<dyn RowReader>>,
    input: Arc<CountingInput>,
    bytes_counted: u64,
    fields: Vec<FieldValues>,
    maps_columns: bool,
    deleted: RoaringTreemap,
}

pub(super) fn read_file(
    plan: &DataFilePlan,
    read: &SegmentRead,
    context: &ConnectorContext,
) -> Result<SegmentBatches> {
    let schema: DeltaSchema = serde_json::from_str(&plan.schema).map_err(Error::internal)?;
    let constants = schema
        .fields
        .iter()
        .map(|field| partition_value(plan, field));
    let constants = constants.collect::<Result<Vec<_>>>()?;
    if is_ruled_out(read, &constants) {
        return Ok(Box::new(std::iter::empty()));
    }

    let input = CountingInput::new(context.taps.open_stored(&plan.file)?);
    let bytes: Arc<dyn Input> = input.clone();
    let path = plan.file.address.name();
    let options = ReadOptions {
        format: Some("parquet".into()),
        ..ReadOptions::default()
    };
    let profile = context.schemes.profile(path, &bytes, &options, None)?;
    if profile.split_mode() == SplitMode::Never && read.range.start > 0 {
        return Ok(Box::new(std::iter::empty()));
    }
    let described = SourceFile {
        path,
        partitions: &[],
        profile: &profile,
        is_known: false,
    };
    let stored = unify(&[described], &options)?;
    let column_of = |(field, constant): (&DeltaField, &Option<ArrayRef>)| match constant {
        Some(_) => None,
        None => position(stored.schema.fields(), field.stored_name(plan.maps_columns)),
    };
    let columns: Vec<Option<usize>> = schema
        .fields
        .iter()
        .zip(&constants)
        .map(column_of)
        .collect();
    if plan.maps_columns && columns.iter().all(Option::is_none) {
        return Err(Error::data(
            "the file has none of the table's physical names, and Flumen cannot go by field ids",
        ));
    }

    let mut request = Request {
        range: read.range.clone(),
        exact_start: true,
        offsets: true,
        filter: PruningFilter::for_file(read, &columns, &stored.schema),
        ..Request::default()
    };
    if profile.split_mode() == SplitMode::Never {
        request.range = profile.body();
    }
    let mut fields = Vec::new();
    for &index in &read.fields {
        let field = &schema.fields[index];
        fields.push(match (columns[index], &constants[index]) {
            (Some(column), _) => {
                request.fields.push(column);
                FieldValues::Column(request.fields.len() - 1, field.clone())
            }
            (None, Some(value)) => FieldValues::Constant(Arc::clone(value)),
            (None, None) => {
                FieldValues::Constant(new_null_array(&field.delta_type.data_type()?, 1))
            }
        });
    }
    let deleted =
        (plan.vector.as_ref()).map(|vector| deleted_rows(vector, &plan.table, &context.taps));
    let mut reader = DataFileReader {
        deleted: deleted.transpose()?.unwrap_or_default(),
        reader: Some(context.schemes.open(bytes, &stored.readings[0], request)?),
        input,
        bytes_counted: 0,
        fields,
        maps_columns: plan.maps_columns,
    };
    Ok(Box::new(std::iter::from_fn(move || {
        reader.next().transpose()
    })))
}

/// The one value of a partition column in a file.
fn partition_value(plan: &DataFilePlan, field: &DeltaField) -> Result<Option<ArrayRef>> {
    let Some(text) = plan.partition.get(&field.name) else {
        return Ok(None);
    };
    // The protocol makes an empty value null, whatever the type.
    let text = text.as_deref().filter(|text| !text.is_empty());
    let value = field.delta_type.parse_partition(text);
    let in_partition = |error: Error| error.context(format_args!("the partition `{}`", field.name));
    value.map(Some).map_err(in_partition)
}

/// Whether the values of a file's partition show that no row of it passes the filter.
fn is_ruled_out(read: &SegmentRead, constants: &[Option<ArrayRef>]) -> bool {
    let Some(filter) = &read.filter else {
        return false;
    };
    let rows = UInt64Array::from(vec![1]);
    let bounds = |&field: &usize| match &constants[field] {
        Some(value) if value.data_type() == read.schema.field(field).data_type() => FieldBounds {
            min: Arc::clone(value),
            max: Arc::clone(value),
            nulls: UInt64Array::from(vec![value.null_count() as u64]),
            rows: rows.clone(),
        },
        _ => unknown_bounds(&read.schema, field, &rows),
    };
    filter.may_match(&filter.fields().iter().map(bounds).collect::<Vec<_>>()) == [false]
}

fn unknown_bounds(schema: &SchemaRef, field: usize, rows: &UInt64Array) -> FieldBounds {
    let unknown = new_null_array(schema.field(field).data_type(), rows.len());
    FieldBounds {
        min: Arc::clone(&unknown),
        max: unknown,
        nulls: UInt64Array::new_null(rows.len()),
        rows: rows.clone(),
    }
}

/// The table's filter as one on a file's columns. It skips row groups, and keeps all the rows of the
/// others, since a deleted row must not reach the filter itself.
struct PruningFilter {
    filter: Arc<dyn RowFilter>,
    schema: SchemaRef,
    /// The columns that have the types of the filter's fields, and those fields.
    columns: Vec<usize>,
    table_fields: Vec<usize>,
}

impl PruningFilter {
    fn for_file(
        read: &SegmentRead,
        columns: &[Option<usize>],
        stored: &SchemaRef,
    ) -> Option<Arc<dyn RowFilter>> {
        let filter = read.filter.clone()?;
        let with_column = |&field: &usize| {
            let column = columns[field]?;
            let data_type = stored.field(column).data_type();
            let is_same = data_type == read.schema.field(field).data_type();
            (is_same && !data_type.is_nested()).then_some((field, column))
        };
        let (fields, columns): (Vec<_>, Vec<_>) =
            filter.fields().iter().filter_map(with_column).unzip();
        if fields.is_empty() {
            return None;
        }
        Some(Arc::new(Self {
            filter,
            schema: Arc::clone(&read.schema),
            columns,
            table_fields: fields,
        }))
    }
}

impl RowFilter for PruningFilter {
    fn fields(&self) -> &[usize] {
        &self.columns
    }

    fn keep(&self, _: &[ArrayRef], rows: usize) -> Result<BooleanArray> {
        Ok(BooleanArray::from(vec![true; rows]))
    }

    fn may_match(&self, bounds: &[FieldBounds]) -> Vec<bool> {
        let of_field =
            |field: &usize| match self.table_fields.iter().position(|known| known == field) {
                Some(at) => bounds[at].clone(),
                None => unknown_bounds(&self.schema, *field, &bounds[0].rows),
            };
        self.filter.may_match(
            &self
                .filter
                .fields()
                .iter()
                .map(of_field)
                .collect::<Vec<_>>(),
        )
    }
}

impl DataFileReader {
    fn next(&mut self) -> Result<Option<SegmentBatch>> {
        let Some(mut reader) = self.reader.take() else {
            return Ok(None);
        };
        let Some(batch) = reader.next()? else {
            return reader.finish().fault.map_or(Ok(None), |bad| Err(bad.error));
        };
        self.reader = Some(reader);

        let mut stored = batch.columns().to_vec();
        let numbers = |stored: &[ArrayRef]| {
            stored[stored.len() - 1]
                .as_primitive::<UInt64Type>()
                .clone()
        };
        if !self.deleted.is_empty() {
            let keep =
                BooleanArray::from_unary(&numbers(&stored), |row| !self.deleted.contains(row));
            for column in &mut stored {
                *column = filter(column, &keep)?;
            }
        }
        let numbers = numbers(&stored);
        let column = |values: &FieldValues| match values {
            FieldValues::Constant(value) => Ok(take(
                value,
                &UInt32Array::from_value(0, numbers.len()),
                None,
            )?),
            FieldValues::Column(column, field) => (field.delta_type)
                .conform(&stored[*column], self.maps_columns)
                .map_err(|error| error.context(format_args!("the column `{}`", field.name))),
        };
        let bytes_before = std::mem::replace(&mut self.bytes_counted, self.input.bytes_read());
        Ok(Some(SegmentBatch {
            columns: self.fields.iter().map(column).collect::<Result<_>>()?,
            rows: numbers.len(),
            bytes: self.bytes_counted - bytes_before,
            numbers: Some(numbers),
        }))
    }
}
