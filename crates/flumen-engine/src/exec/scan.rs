//! Reads splits of files: only the needed fields, and only the rows that pass the filter.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datafusion::physical_plan::{ExecutionPlanProperties, PhysicalExpr};
use flumen_graph::Result;
use flumen_schemes::{Numbering, Reader, Reading, Request, RowFilter};
use flumen_taps::{BLOCK_SIZE, Hashing, Listed, Source};
use futures::{FutureExt, StreamExt, TryFutureExt, future, stream};
use serde::{Deserialize, Serialize};

use super::assignments::assigned;
use super::bad_rows::Ledger;
use super::scan_filter::ScanFilter;
use super::{
    Behaviour, Desk, Fault, OnBad, Operator, OperatorExec, Origin, Plan, Rows, Shape, Size,
    SplitReport, Task, Unit,
};
use crate::meter::RunningLap;
use crate::source::Counted;
use crate::types::batch;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Scan {
    pub(crate) desk: Desk,
    /// The paths, for `explain`.
    pub(crate) shown: String,
    /// Of `fields`, then of `positions`.
    pub(crate) schema: SchemaRef,
    pub(crate) fields: Vec<usize>,
    pub(crate) positions: Vec<Position>,
    pub(crate) checked: Vec<usize>,
    pub(crate) tallied: Vec<usize>,
    /// The fields that the filter, its only expression, reads.
    pub(crate) filter_fields: Vec<usize>,
    pub(crate) filter_schema: SchemaRef,
    pub(crate) on_bad: OnBad,
    pub(crate) estimated_rows: usize,
}

/// A hidden column that says where a row stood. The first two give input order, and the others name a bad row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Position {
    File,
    Offset,
    Split,
    Line,
    Record,
}

impl Position {
    pub(crate) const ALL: [Self; 5] = [
        Self::File,
        Self::Offset,
        Self::Split,
        Self::Line,
        Self::Record,
    ];

    pub(crate) fn data_type(self) -> DataType {
        match self {
            Self::File | Self::Split => DataType::UInt32,
            Self::Offset | Self::Line => DataType::UInt64,
            Self::Record => DataType::Utf8,
        }
    }
}

/// Set in a scan's context by a group that takes a column of text as numbers in its keys too, against the scan's schema.
pub(crate) struct TakesNumbers {
    desk: usize,
    field: usize,
    numbering: Numbering,
}

impl TakesNumbers {
    /// None unless `plan` is a scan, measured or not, that can number this column. Neither reads ahead of the group.
    pub(crate) fn of(plan: &Plan, column: usize, numbering: &Numbering) -> Option<Self> {
        match OperatorExec::operator_of(plan)? {
            Operator::Probe(_) => Self::of(plan.children()[0], column, numbering),
            Operator::Scan(scan) => {
                let field = *scan
                    .fields
                    .get(column)
                    .filter(|field| !scan.filter_fields.contains(field))?;
                Some(Self {
                    desk: scan.desk.id,
                    field,
                    numbering: numbering.clone(),
                })
            }
            _ => None,
        }
    }
}

/// The records that start in a range of one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Split {
    /// Unique in an attempt.
    pub(crate) id: u32,
    /// The file's place in its source.
    pub(crate) index: u32,
    pub(crate) file: Listed,
    pub(crate) shown: String,
    pub(crate) reading: Reading,
    pub(crate) range: Range<u64>,
    /// The line at which the range starts, if a record is known to start there; else the task guesses the first.
    pub(crate) first_line: Option<u64>,
    /// It hashes the blocks of the file that start in this range.
    pub(crate) hashed: Option<Range<u64>>,
    /// It stops early, once it has read so many bytes.
    pub(crate) most_bytes: Option<u64>,
}

impl Behaviour for Scan {
    fn describe(&self, exprs: &[String]) -> String {
        let fields: Vec<&str> = self.schema.fields()[..self.fields.len()]
            .iter()
            .map(|field| field.name().as_str())
            .collect();
        let filter: String = exprs
            .iter()
            .map(|filter| format!(", filter {filter}"))
            .collect();
        format!("scan {} [{}]{filter}", self.shown, fields.join(", "))
    }

    fn shape(&self, inputs: &[Plan], filter: &[Arc<dyn PhysicalExpr>]) -> Result<Shape> {
        let partitions = inputs[0].output_partitioning().partition_count();
        let size = filter
            .iter()
            .fold(Size::whole(self.estimated_rows as f64), Size::filtered);
        Ok(Shape {
            schema: Arc::clone(&self.schema),
            partitions,
            keys: None,
            size,
        })
    }

    fn run(self: Arc<Self>, task: Task) -> Result<Rows> {
        let splits = match Unit::of(&task) {
            Some(unit) => future::ok(unit.splits.clone()).left_future(),
            None => assigned(&task).right_future(),
        };
        let scanning = splits.map_ok(move |splits: Vec<Split>| {
            let filter = task
                .exprs
                .first()
                .map(|filter| Arc::new(ScanFilter::new(&self, filter)) as Arc<dyn RowFilter>);
            let ledger = Some(Ledger::new(&self.desk, self.on_bad));
            let mut scanning = Scanning {
                scan: self,
                task,
                filter,
                waiting: splits.into_iter(),
                open: None,
                ledger,
            };
            stream::iter(std::iter::from_fn(move || scanning.next().transpose()))
        });
        Ok(scanning.try_flatten_stream().boxed())
    }
}

struct Scanning {
    scan: Arc<Scan>,
    task: Task,
    filter: Option<Arc<dyn RowFilter>>,
    waiting: std::vec::IntoIter<Split>,
    open: Option<Open>,
    /// None once the report has been left.
    ledger: Option<Ledger>,
}

struct Open {
    split: Split,
    input: Arc<Counted>,
    hashing: Option<Arc<Hashing>>,
    reader: Box<dyn Reader>,
    /// About how many bytes of the range are behind it; none before its first rows.
    done: Option<u64>,
}

impl Open {
    fn next(&mut self, lap: Option<Arc<RunningLap>>) -> Result<Option<RecordBatch>> {
        let has_enough = self
            .done
            .zip(self.split.most_bytes)
            .is_some_and(|(done, most)| done >= most);
        let rows = if has_enough {
            None
        } else {
            self.reader
                .next()
                .map_err(|error| error.context(&self.split.shown))?
        };
        let length = self.split.range.end - self.split.range.start;
        let done = if rows.is_some() {
            self.input.bytes_read().min(length)
        } else {
            length
        };
        let before = self.done.replace(done).unwrap_or_default();
        lap.iter().for_each(|lap| lap.count_bytes(done - before));
        Ok(rows)
    }
}

impl Scanning {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        let Some(mut ledger) = self.ledger.take() else {
            return Ok(None);
        };
        let next = self
            .open
            .take()
            .map(Ok)
            .or_else(|| self.waiting.next().map(|split| self.open(split)));
        let Some(mut open) = next.transpose()? else {
            return ledger.close(&self.task).map(|()| None);
        };
        let rows = open.next(RunningLap::of(&self.task.context))?;
        for bad in open.reader.take_bad_rows() {
            let origin = Some(Origin {
                split: open.split.id,
                line: bad.line,
            });
            ledger.add(
                &self.task,
                Fault {
                    origin,
                    error: bad.error,
                    record: bad.record,
                },
            )?;
        }
        let rows = if let Some(rows) = rows {
            let placed = self.with_positions(&rows, &open.split)?;
            self.open = Some(open);
            placed
        } else {
            let outcome = open.reader.finish();
            ledger.report.rows += outcome.rows;
            let hashing = open
                .hashing
                .filter(|_| outcome.fault.is_none() && !outcome.misfit);
            let blocks = hashing.map(|hashing| hashing.finish()).transpose()?;
            let (id, bytes_read) = (open.split.id, open.input.bytes_read());
            ledger.report.splits.push(SplitReport {
                id,
                outcome,
                bytes_read,
                blocks,
            });
            RecordBatch::new_empty(Arc::clone(&self.task.schema))
        };
        self.ledger = Some(ledger);
        Ok(Some(rows))
    }

    fn open(&self, split: Split) -> Result<Open> {
        let (scan, services) = (&self.scan, &self.task.services);
        let group = self
            .task
            .context
            .session_config()
            .get_extension::<TakesNumbers>();
        let request = Request {
            range: split.range.clone(),
            exact_start: split.first_line.is_some(),
            first_line: split.first_line.unwrap_or_default(),
            fields: scan.fields.clone(),
            checked: scan.checked.clone(),
            tallied: scan.tallied.clone(),
            numbered: group
                .filter(|group| group.desk == scan.desk.id)
                .map(|group| (group.field, group.numbering.clone())),
            filter: self.filter.clone(),
            offsets: scan.positions.contains(&Position::Offset),
            lines: scan.positions.contains(&Position::Line),
            records: scan.positions.contains(&Position::Record),
            trapping: matches!(scan.on_bad, OnBad::Collect | OnBad::Skip),
        };
        let input = Counted::new(services.taps.open(&split.file)?);
        let hashing = split
            .hashed
            .clone()
            .map(|hashed| Arc::new(Hashing::new(input.clone(), hashed)));
        if let Some(hashing) = &hashing
            && split
                .hashed
                .as_ref()
                .is_some_and(|hashed| hashed.start == 0)
            && split.range.start < BLOCK_SIZE
        {
            // A block is hashed from its start, and the reader starts below the header.
            hashing.read_at(
                0,
                &mut vec![0; split.range.start.min(split.file.size) as usize],
            )?;
        }
        let bytes = hashing
            .clone()
            .map_or(input.clone(), |hashing| Counted::new(hashing));
        let reader = services
            .schemes
            .open(bytes, &split.reading, request)
            .map_err(|error| error.context(&split.shown))?;
        Ok(Open {
            split,
            input,
            hashing,
            reader,
            done: None,
        })
    }

    fn with_positions(&self, rows: &RecordBatch, split: &Split) -> Result<RecordBatch> {
        let mut columns = rows.columns().to_vec();
        for (column, position) in (self.scan.fields.len()..).zip(&self.scan.positions) {
            let constant = match position {
                Position::File => split.index,
                Position::Split => split.id,
                _ => continue,
            };
            columns.insert(
                column,
                Arc::new(UInt32Array::from_value(constant, rows.num_rows())) as ArrayRef,
            );
        }
        let declared = self.task.schema.fields().iter().zip(&columns);
        if declared
            .clone()
            .all(|(field, column)| field.data_type() == column.data_type())
        {
            return batch(&self.task.schema, columns, rows.num_rows());
        }
        let numbered = declared
            .map(|(field, column)| Field::clone(field).with_data_type(column.data_type().clone()));
        batch(
            &Arc::new(Schema::new(numbered.collect::<Fields>())),
            columns,
            rows.num_rows(),
        )
    }
}
