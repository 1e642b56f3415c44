//! What the binary formats share: groups of rows as splits, the types that are stored, and damaged files.

use std::fmt::Display;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use flumen_graph::{Error, ReadOptions, Result};

use crate::text::header::distinct;
use crate::types::{field, widen, widen_array};
use crate::write::to_text;
use crate::{Boundary, Column, Cutting, Input, Layout, Source};

/// The most rows in a batch.
pub(super) const BATCH_ROWS: usize = 8192;

/// A file that a library reads.
///
/// Libraries turn errors into text, so this remembers a failure to fetch, which is no fault of the file.
pub(super) struct Guarded {
    input: Arc<dyn Input>,
    format: &'static str,
    failure: Mutex<Option<Error>>,
}

impl Guarded {
    pub fn new(source: &Source, format: &'static str) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            input: source.random_access()?,
            format,
            failure: Mutex::new(None),
        }))
    }

    /// Runs a library on the file. Some panic on a damaged one.
    pub fn run<T, E: Display>(&self, library: impl FnOnce() -> Result<T, E>) -> Result<T> {
        let cause = match catch_unwind(AssertUnwindSafe(library)) {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "its parts contradict each other".into(),
        };
        Err(self
            .failure
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
            .unwrap_or_else(|| {
                Error::data(format!(
                    "it is cut off, damaged or not {} ({cause})",
                    self.format
                ))
                .with_hint("copy or export it again, or set `format`")
            }))
    }
}

impl Input for Guarded {
    fn size(&self) -> u64 {
        self.input.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let remember = |error: &Error| {
            *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(error.clone())
        };
        self.input.read_at(offset, buffer).inspect_err(remember)
    }
}

/// The layout of a file with this schema, which is read from its start.
pub(super) fn layout(schema: &Schema, options: &ReadOptions) -> Result<Layout> {
    if options.fields.is_some() || options.skip.is_some() || options.footer.is_some() {
        return Err(Error::mistake(
            "`fields`, `skip` and `footer` do not apply to a format that has a schema",
        )
        .with_hint("use `select`, `rename` or `filter`"));
    }
    let names = distinct(
        schema
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect(),
    );
    Ok(Layout::new(names.into_iter().zip(schema.fields()).map(
        |(name, field)| Column::typed(name, field.data_type().clone()),
    )))
}

/// Adds to `layout` the groups of its file: the offset and the rows of each.
pub(super) fn with_groups(
    mut layout: Layout,
    source: &Source,
    groups: impl IntoIterator<Item = (u64, u64)>,
) -> Layout {
    let mut starts: Vec<u64> = Vec::new();
    for (offset, rows) in groups {
        // An empty group may have any offset.
        starts.push(
            starts
                .last()
                .map_or(0, |last| offset.max(last.saturating_add(1))),
        );
        layout.groups.push(rows);
    }
    layout.rows = Some(
        layout
            .groups
            .iter()
            .fold(0, |total, rows| total.saturating_add(*rows)),
    );
    if source.compression.is_none()
        && starts.len() > 1
        && starts.last() < Some(&source.input.size())
    {
        (layout.body, layout.cutting) = (0..source.input.size(), Cutting::At(starts.split_off(1)));
    }
    layout
}

/// The groups of one split, and how far it has been read.
pub(super) struct Groups {
    /// Where each group of the file starts, and then the file's end.
    starts: Vec<Boundary>,
    /// Those not yet begun.
    pub ahead: Range<usize>,
    /// The rows not yet read of the group that has been begun.
    left: u64,
}

impl Groups {
    pub fn new(layout: &Layout, range: &Range<u64>) -> Self {
        let cuts = if let Cutting::At(cuts) = &layout.cutting {
            &cuts[..]
        } else {
            &[]
        };
        let mut starts = vec![Boundary::default()];
        for (group, rows) in layout.groups.iter().enumerate() {
            let offset = cuts.get(group).copied().unwrap_or(layout.body.end);
            starts.push(Boundary {
                offset,
                line: starts[group].line.saturating_add(*rows),
            });
        }
        let first_from = |offset: u64| {
            starts[..layout.groups.len()].partition_point(|start| start.offset < offset)
        };
        let ahead = if cuts.is_empty() {
            0..layout.groups.len()
        } else {
            first_from(range.start)..first_from(range.end)
        };
        Self {
            starts,
            ahead,
            left: 0,
        }
    }

    /// Begins the next group, passing what is left of this one.
    pub fn advance(&mut self) -> Option<usize> {
        let group = self.ahead.next();
        self.left = group.map_or(0, |group| {
            self.starts[group + 1].line - self.starts[group].line
        });
        group
    }

    pub fn rows_left(&self) -> u64 {
        self.left
    }

    /// Counts rows of the current group as read.
    pub fn count(&mut self, batch: &RecordBatch) -> Result<()> {
        self.left = self
            .left
            .checked_sub(batch.num_rows() as u64)
            .ok_or_else(miscounted)?;
        Ok(())
    }

    pub fn position(&self) -> Boundary {
        let next = self.starts[self.ahead.start];
        Boundary {
            line: next.line - self.left,
            ..next
        }
    }
}

/// Rows with no columns.
pub(super) fn bare_rows(rows: u64) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows as usize));
    Ok(RecordBatch::try_new_with_options(
        Arc::new(Schema::empty()),
        Vec::new(),
        &options,
    )?)
}

pub(super) fn miscounted() -> Error {
    Error::data("it is damaged: a group has other rows than the file says")
        .with_hint("copy or export it again")
}

/// The schema in which rows are stored: plain encodings that any reader knows, and text where `lacks` a type.
pub(super) fn stored_schema(schema: &Schema, lacks: fn(&DataType) -> bool) -> SchemaRef {
    let stored = |data_type: &DataType| match widen(data_type) {
        _ if data_type.is_integer() || *data_type == DataType::Float32 => data_type.clone(),
        wide if holds(&wide, lacks) => DataType::Utf8,
        wide => wide,
    };
    Arc::new(Schema::new(
        schema
            .fields()
            .iter()
            .map(|own| field(own.name(), stored(own.data_type())))
            .collect::<Vec<_>>(),
    ))
}

fn holds(data_type: &DataType, wanted: fn(&DataType) -> bool) -> bool {
    match data_type {
        _ if wanted(data_type) => true,
        DataType::List(item) | DataType::Map(item, _) => holds(item.data_type(), wanted),
        DataType::Struct(members) => members
            .iter()
            .any(|member| holds(member.data_type(), wanted)),
        _ => false,
    }
}

/// `rows` in their [`stored_schema`].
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
