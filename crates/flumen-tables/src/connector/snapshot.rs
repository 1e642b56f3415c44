//! A [`TableSource`] for a table that knows its types, its segments and their fingerprints.

use std::any::Any;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use flumen_base::{ContentHash, Error, Result, digest, find_name};
use flumen_graph::{FieldType, ReadOptions};
use flumen_schemes::ConvertOptions;
use flumen_taps::{Address, ResolvedAddress};
use index_vec::IndexVec;
use serde::Serialize;

use super::interface::ConnectorContext;
use crate::fingerprint::{FileFingerprint, listed_table};
use crate::ids::{SegmentId, SplitId};
use crate::report::{RejectedRow, RowOrigin, SplitReport};
use crate::source::{
    Delivery, FieldFacts, Segment, SegmentRange, SegmentValidation, SinkPlace, SourceMemo,
    SourceSchema, TableSource,
};
use crate::split::{SourceSplit, SplitLocation, TableSplit};
use crate::table_address::{TableAddress, source_places};

/// A divisible segment is not cut smaller than this.
const MIN_SPLIT_BYTES: u64 = 4 << 20;
/// How many tasks of a scan read from a server. PostgreSQL allows 100 connections by default.
const MAX_SERVER_READERS: usize = 16;

/// A field of a [`SnapshotSource`].
#[derive(Clone, Debug)]
pub struct SnapshotField {
    /// Its name.
    pub name: String,
    /// Its type, unless the option `types` gives another.
    pub data_type: DataType,
    /// What else is known of it. The option `types` lifts a refusal.
    pub facts: FieldFacts,
}

impl SnapshotField {
    /// A field of which only the type is known.
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self {
            name: name.into(),
            data_type,
            facts: FieldFacts::default(),
        }
    }
}

/// A segment of a [`SnapshotSource`].
#[derive(Clone, Debug)]
pub struct SnapshotSegment {
    /// Its name within the table, which should stay the same from run to run. The parts that are
    /// made of it are named after this, so the names should sort in the segments' order.
    pub name: String,
    /// About how many bytes it holds. This must follow from its content, and is at least 1.
    pub size: u64,
    /// About how many rows it holds.
    pub rows: u64,
    /// A hash that changes whenever its rows do.
    pub fingerprint: ContentHash,
    /// Whether several tasks may each read a [range](crate::SegmentRead::range) of it.
    pub is_divisible: bool,
    /// What a task needs in order to read it. This travels in plans, so it must hold no secret.
    pub plan: Arc<serde_json::Value>,
}

impl SnapshotSegment {
    /// A segment that one task reads.
    pub fn new(
        name: impl Into<String>,
        size: u64,
        rows: u64,
        fingerprint: ContentHash,
        plan: &impl Serialize,
    ) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            size: size.max(1),
            rows,
            fingerprint,
            is_divisible: false,
            plan: Arc::new(serde_json::to_value(plan).map_err(Error::internal)?),
        })
    }
}

/// A table as it was at one moment.
///
/// Work is reused by segment. To the history of a folder the whole table is one delivery, since its
/// rows may move from one segment to another.
pub struct SnapshotSource {
    table: TableAddress,
    options: ReadOptions,
    context: ConnectorContext,
    /// The table's name in records and manifests.
    stored_name: String,
    /// The tables that it is made of: itself, or those that its query names.
    places: Vec<Address>,
    schema: SourceSchema,
    segments: IndexVec<SegmentId, NamedSegment>,
    /// A hash of the fields and of all the segments.
    version: ContentHash,
    is_on_server: bool,
    held: Option<Box<dyn Any + Send + Sync>>,
}

struct NamedSegment {
    /// The segment's name in messages.
    name: String,
    segment: SnapshotSegment,
}

impl SnapshotSource {
    /// A snapshot of these segments, of which there must be at least one. This applies the options
    /// `types` and `date_format`.
    pub fn new(
        table: &TableAddress,
        options: &ReadOptions,
        context: &ConnectorContext,
        fields: Vec<SnapshotField>,
        segments: Vec<SnapshotSegment>,
    ) -> Result<Self> {
        if segments.is_empty() {
            return Err(Error::operation(format!(
                "the snapshot of `{}` has no segment, not even an empty one",
                table.name
            )));
        }
        let schema = schema_of(fields, options).map_err(|error| error.context(&table.name))?;
        let fingerprints: Vec<_> = segments.iter().map(|each| each.fingerprint).collect();
        let is_single = segments.len() == 1;
        let named = |segment: SnapshotSegment| NamedSegment {
            name: if is_single {
                table.name.clone()
            } else {
                format!("{} ({})", table.name, segment.name)
            },
            segment,
        };
        let base = Address::parse(".", &context.folder)?;
        let stored_name = table
            .place
            .relative_to(&base)
            .unwrap_or(table.place.as_str());
        Ok(Self {
            table: table.clone(),
            options: options.clone(),
            context: context.clone(),
            stored_name: stored_name.into(),
            places: match options.query {
                Some(_) => source_places(&table.path, options, &context.folder)?,
                None => vec![table.place.clone()],
            },
            version: digest(&(&schema.arrow, fingerprints))?,
            schema,
            segments: segments.into_iter().map(named).collect(),
            is_on_server: false,
            held: None,
        })
    }

    /// Spares a server that has other clients: few tasks read at once, and their rows are saved for
    /// the next run even if they are as large as the table's.
    #[must_use]
    pub fn on_server(mut self) -> Self {
        self.is_on_server = true;
        self
    }

    /// Keeps something until the run ends, such as the transaction that holds the snapshot open.
    #[must_use]
    pub fn holding(mut self, held: impl Any + Send + Sync) -> Self {
        self.held = Some(Box::new(held));
        self
    }
}

fn schema_of(mut fields: Vec<SnapshotField>, options: &ReadOptions) -> Result<SourceSchema> {
    let mut seen = HashSet::new();
    if let Some(field) = fields.iter().find(|field| !seen.insert(&field.name)) {
        let message = format!("two columns are named `{}`", field.name);
        return Err(Error::mistake(message).with_hint("rename one of them with `AS`"));
    }
    for (name, declared) in &options.types {
        let index = find_name("field", name, fields.iter().map(|field| &*field.name))?;
        let field = &mut fields[index];
        let has_that_type = matches!(
            (declared, &field.data_type),
            (FieldType::Decimal, DataType::Decimal128(..))
                | (FieldType::Timestamp, DataType::Timestamp(..))
        );
        if !has_that_type {
            field.data_type = declared.data_type().ok_or_else(|| {
                Error::mistake(format!(
                    "`types` must give the size of the decimal `{name}`"
                ))
                .with_hint("as in `decimal(18,2)`")
            })?;
        }
        field.facts = FieldFacts::default();
    }
    let arrow = fields
        .iter()
        .map(|field| Field::new(&field.name, field.data_type.clone(), true));
    Ok(SourceSchema {
        arrow: Arc::new(Schema::new(arrow.collect::<Vec<_>>())),
        facts: fields.into_iter().map(|field| field.facts).collect(),
        notes: Vec::new(),
    })
}

impl TableSource for SnapshotSource {
    fn name(&self) -> &str {
        &self.table.name
    }

    fn schema(&self) -> &SourceSchema {
        &self.schema
    }

    fn segment_count(&self) -> usize {
        self.segments.len()
    }

    fn segment(&self, id: SegmentId) -> Segment<'_> {
        let NamedSegment { name, segment } = &self.segments[id];
        Segment {
            id,
            name,
            size: segment.size,
            estimated_rows: segment.rows,
            body: 0..segment.size,
            first_line: 1,
            is_resumable: false,
        }
    }

    fn is_open_ended(&self) -> bool {
        self.segments.len() > 1 || self.segments[0].segment.is_divisible
    }

    fn has_parts(&self) -> bool {
        true
    }

    fn is_durable(&self) -> bool {
        true
    }

    fn layout(&self, _: SegmentId) -> ReadOptions {
        self.options.clone()
    }

    fn overlaps(&self, sink: &SinkPlace) -> bool {
        let mut places = self.places.iter().cloned().map(ResolvedAddress::of);
        places.any(|place| place.overlaps(&sink.place))
    }

    fn splits(
        &self,
        ranges: &[SegmentRange],
        shares: usize,
        _fingerprints: bool,
    ) -> Result<Vec<Vec<SourceSplit>>> {
        let segment = |range: &SegmentRange| &self.segments[range.segment].segment;
        let total: u64 = ranges.iter().map(|range| segment(range).size).sum();
        let readers = if self.is_on_server {
            shares.min(MAX_SERVER_READERS)
        } else {
            shares
        };
        let share_bytes = total.div_ceil(readers as u64).max(1);
        let mut lists = vec![Vec::new(); shares];
        let mut before = 0;
        for range in ranges {
            let SnapshotSegment {
                size, is_divisible, ..
            } = *segment(range);
            let pieces = if is_divisible && range.may_cut {
                size.div_ceil(share_bytes.max(MIN_SPLIT_BYTES))
            } else {
                1
            };
            let piece_bytes = size.div_ceil(pieces);
            for start in (0..size).step_by(piece_bytes as usize) {
                let end = size.min(start + piece_bytes);
                let share = (before + start.midpoint(end)) / share_bytes;
                lists[share as usize].push(self.split(range.segment, start..end, Some(1)));
            }
            before += size;
        }
        Ok(lists)
    }

    fn split(&self, id: SegmentId, range: Range<u64>, first_line: Option<u64>) -> SourceSplit {
        let NamedSegment { name, segment } = &self.segments[id];
        SourceSplit {
            id: SplitId::new(0),
            segment: id,
            range,
            first_line,
            max_bytes: None,
            location: SplitLocation::Table(TableSplit {
                format: self.table.format.clone(),
                name: name.clone(),
                schema: Arc::clone(&self.schema.arrow),
                spelling: ConvertOptions {
                    date_format: self.options.date_format.clone(),
                    ..ConvertOptions::default()
                },
                is_on_server: self.is_on_server,
                plan: Arc::clone(&segment.plan),
            }),
        }
    }

    fn validate(
        &mut self,
        _: SegmentId,
        splits: &[(&SourceSplit, &SplitReport)],
    ) -> Result<SegmentValidation> {
        let mut validation = SegmentValidation::default();
        for (split, report) in splits {
            self.context.count_bytes(report.bytes_read);
            validation.line_offsets.push((split.id, 0));
            if let Some(bad) = &report.outcome.fault {
                validation.bad_row = Some(RejectedRow {
                    origin: Some(RowOrigin {
                        split: split.id,
                        line: bad.line,
                    }),
                    error: bad.error.clone(),
                    record: bad.record.clone(),
                });
                break;
            }
        }
        Ok(validation)
    }

    fn fingerprint(&self, id: SegmentId) -> Result<Option<ContentHash>> {
        // Saved work covers a range, which must mean the same share of the segment.
        let segment = &self.segments[id].segment;
        digest(&(segment.fingerprint, segment.size)).map(Some)
    }

    fn prefix_fingerprint(&self, _: SegmentId) -> Result<Option<ContentHash>> {
        Ok(None)
    }

    fn decoding_fingerprint(
        &self,
        _: SegmentId,
        used: &dyn Fn(usize) -> bool,
    ) -> Result<ContentHash> {
        let fields = self.schema.arrow.fields().iter().enumerate();
        let fields: Vec<_> = fields.filter(|(index, _)| used(*index)).collect();
        digest(&(fields, &self.options.date_format))
    }

    fn recorded(&self, _: SegmentId) -> FileFingerprint {
        let listed = listed_table(self.table.place.clone(), self.version);
        FileFingerprint::new(&self.stored_name, &listed, self.version)
    }

    fn memo(&self) -> Result<SourceMemo> {
        Ok(SourceMemo(Vec::new()))
    }

    fn delivery(&self, id: SegmentId) -> Result<Delivery<'_>> {
        Ok(Delivery {
            name: &self.stored_name,
            content: self.version,
            relative_name: &self.segments[id].segment.name,
            part: None,
            size: Some(0),
            grown_from: None,
            is_empty: self.segments.len() == 1 && self.segments[id].segment.rows == 0,
        })
    }

    fn decoded_content(&self, _: SegmentId) -> Result<(ContentHash, u64)> {
        Ok((self.version, 0))
    }

    fn decoded_prefixes(&self, _: SegmentId, _: &[u64]) -> Result<Vec<ContentHash>> {
        Ok(Vec::new())
    }

    fn would_read(&self, delivery: &str) -> bool {
        delivery == self.stored_name
    }

    fn waits_to_settle(&self) -> bool {
        false
    }
}
