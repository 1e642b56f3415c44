//! Gathers the bad rows that tasks have set aside into a trap's file.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use flumen_base::{ContentHash, Error, ErrorKind, Result, digest};
use flumen_graph::{Sink, Step, Tolerance, Trap, WriteOptions};
use flumen_plan::BindInputs;
use flumen_schemes::Written;
use flumen_tables::{
    Catalog, FileWriter, RejectedRow, SequentialReader, SinkDefinition, StagedTable, TaskReport,
    WriteTarget, WrittenFile, read_back, record_batch,
};
use flumen_taps::Address;

use crate::execute::{Executor, StepReports};

/// With no `max`, a trap fails its flow once its rows are over both of these.
const DEFAULT_MAX_ROWS: u64 = 100;
const DEFAULT_MAX_PERCENT: f64 = 5.0;
const BATCH_ROWS: usize = 1024;

const FILE_COLUMN: usize = 0;
const LINE_COLUMN: usize = 1;
const RECORD_COLUMN: usize = 4;
static TRAP_SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    Arc::new(Schema::new(vec![
        Field::new("file", DataType::Utf8, true),
        Field::new("line", DataType::Int64, true),
        Field::new("step", DataType::Utf8, true),
        Field::new("error", DataType::Utf8, true),
        Field::new("record", DataType::Utf8, true),
    ]))
});

/// A trap as a sink.
pub(super) fn trap_definition(trap: &Trap, inputs: BindInputs<'_>) -> Result<SinkDefinition> {
    if trap.path.ends_with('/') {
        return Err(Error::mistake("a trap is one file, not a folder"));
    }
    let sink = Sink::new(&trap.path, WriteOptions::default());
    let format = inputs.services.schemes.format(&sink.path, &sink.options)?;
    Ok(SinkDefinition {
        address: Address::parse(&sink.path, &inputs.settings.folder)?,
        table: None,
        sink,
        written: Written {
            format,
            schema: Arc::clone(&TRAP_SCHEMA),
        },
        fields: Arc::clone(&TRAP_SCHEMA),
        partition_by: Vec::new(),
        fragments: false,
        is_ordered: false,
    })
}

/// Writes one trap.
pub(super) struct TrapWriter<'a> {
    pub(super) executor: &'a Executor<'a>,
    pub(super) catalog: &'a Catalog,
    /// The reports of the operators whose bad rows the trap catches, in the order of their steps.
    pub(super) caught: Vec<&'a StepReports<'a>>,
    /// The flow's tables that keep rows of earlier runs.
    pub(super) archives: Vec<&'a dyn StagedTable>,
}

impl TrapWriter<'_> {
    /// The rows that this run has trapped.
    pub(super) fn bad_rows(&self) -> u64 {
        let reports = self.caught.iter().flat_map(|reports| reports.iter());
        reports.map(|report| report.bad_rows).sum()
    }

    /// Writes the bad rows, unless they are too many. After them come the trap's earlier rows from
    /// the files whose good rows are kept.
    pub(super) fn write(
        &self,
        trap: &Trap,
        definition: &SinkDefinition,
        target: &WriteTarget,
    ) -> Result<WrittenFile> {
        self.check_tolerance(trap)?;
        let mut file = target.open(self.executor.inputs.services, String::new())?;
        let mut trapped_again = HashSet::new();
        for reports in &self.caught {
            let step = match self.executor.graph.step(reports.step) {
                query @ Step::Sql { .. } => query.to_string(),
                step => format!("{step:#}"),
            };
            for report in reports.iter() {
                self.for_each_batch(&step, report, |rows| {
                    trapped_again.extend(self.kept_keys(&rows)?.into_iter().flatten());
                    file.write(&rows)
                })?;
            }
        }
        if !self.archives.is_empty() {
            self.copy_earlier_rows(definition, &trapped_again, &mut file)?;
        }
        file.finish()
    }

    /// For each row from a file whose good rows are kept, a hash of its place and its text.
    fn kept_keys(&self, rows: &RecordBatch) -> Result<Vec<Option<ContentHash>>> {
        let files = rows.column(FILE_COLUMN).as_string::<i32>();
        let lines = rows.column(LINE_COLUMN).as_primitive::<Int64Type>();
        let records = rows.column(RECORD_COLUMN).as_string::<i32>();
        let is_kept = |file| self.archives.iter().any(|table| table.keeps_rows_of(file));
        let keys = files
            .iter()
            .zip(lines)
            .zip(records)
            .map(|((file, line), record)| {
                let key = || digest(&(file, line, record.unwrap_or_default()));
                file.is_some_and(is_kept).then(key).transpose()
            });
        keys.collect()
    }

    fn copy_earlier_rows(
        &self,
        trap: &SinkDefinition,
        trapped_again: &HashSet<ContentHash>,
        file: &mut FileWriter,
    ) -> Result<()> {
        let services = self.executor.inputs.services;
        let Some(earlier) = services.taps.stat(&trap.address)? else {
            return Ok(());
        };
        let bytes = services.taps.open(&earlier)?;
        let copied = read_back(services, &trap.sink.path, bytes, &trap.written, |rows| {
            let types = |schema: &Schema| -> Vec<DataType> {
                schema
                    .fields()
                    .iter()
                    .map(|field| field.data_type().clone())
                    .collect()
            };
            if types(rows.schema_ref()) != types(&TRAP_SCHEMA) {
                return Err(Error::data("the file has other fields than a trap"));
            }
            let is_copied =
                |key: Option<_>| Some(key.is_some_and(|key| !trapped_again.contains(&key)));
            let copied: BooleanArray = self.kept_keys(&rows)?.into_iter().map(is_copied).collect();
            let rows = filter_record_batch(&rows, &copied)?;
            file.write(&record_batch(
                &TRAP_SCHEMA,
                rows.columns().to_vec(),
                rows.num_rows(),
            )?)
        });
        match copied {
            // Such a file is not as Flumen wrote it, so publishing sets it aside.
            Err(error) if error.kind() == ErrorKind::Data => Ok(()),
            other => other,
        }
    }

    fn check_tolerance(&self, trap: &Trap) -> Result<()> {
        let bad = self.bad_rows();
        // A percentage is of the most rows that came into any one of the steps.
        let rows_in = self
            .caught
            .iter()
            .map(|reports| reports.iter().map(|report| report.rows).sum());
        let all = rows_in.max().unwrap_or(0).max(bad);
        let is_over = |percent: f64| bad as f64 * 100.0 > percent * all as f64;
        let (is_too_many, limit) = match trap.max {
            Some(max @ Tolerance::Rows(rows)) => (bad > rows, max.to_string()),
            Some(max @ Tolerance::Percent(percent)) => (is_over(percent), max.to_string()),
            None => (
                bad > DEFAULT_MAX_ROWS && is_over(DEFAULT_MAX_PERCENT),
                format!("both {DEFAULT_MAX_ROWS} and {DEFAULT_MAX_PERCENT}%"),
            ),
        };
        match self
            .caught
            .iter()
            .find_map(|reports| reports.first_bad_row())
        {
            Some(first) if trap.max.is_none() && bad == all => {
                let first = self.executor.reports.error_for(first, self.catalog);
                let count = match all {
                    1 => "the only row is bad:".into(),
                    _ => format!("all {all} rows are bad; the first is"),
                };
                Err(Error::data(format!("{count} {}", first.message()))
                    .with_hint("if that is to be expected, give the trap a `max`"))
            }
            Some(first) if is_too_many => {
                let first = self.executor.reports.error_for(first, self.catalog);
                let message = format!(
                    "{bad} of {all} rows are bad, which is over {limit}; the first is {}",
                    first.message()
                );
                Err(Error::data(message)
                    .with_hint("if that is to be expected, raise the trap's `max`"))
            }
            _ => Ok(()),
        }
    }

    fn for_each_batch(
        &self,
        step: &str,
        report: &TaskReport,
        mut each: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let Some(stored) = &report.all_bad else {
            return Ok(());
        };
        let bytes = SequentialReader::new(self.executor.inputs.services.taps.open_stored(stored)?);
        let mut rows = BufReader::new(bytes).lines().map(|line| {
            let row: RejectedRow = serde_json::from_str(&line?).map_err(Error::internal)?;
            Ok(row.shifted(report.split_shift))
        });
        loop {
            let chunk = rows.by_ref().take(BATCH_ROWS).collect::<Result<Vec<_>>>()?;
            if chunk.is_empty() {
                return Ok(());
            }
            each(self.batch(step, &chunk)?)?;
        }
    }

    fn batch(&self, step: &str, rows: &[RejectedRow]) -> Result<RecordBatch> {
        let lines: Vec<_> = rows
            .iter()
            .map(|row| self.executor.reports.user_line_of(row, self.catalog))
            .collect();
        let columns: Vec<ArrayRef> = vec![
            Arc::new(
                lines
                    .iter()
                    .map(|place| place.map(|(file, _)| file))
                    .collect::<StringArray>(),
            ),
            Arc::new(
                lines
                    .iter()
                    .map(|place| place.map(|(_, line)| line as i64))
                    .collect::<Int64Array>(),
            ),
            Arc::new(StringArray::from_iter_values(rows.iter().map(|_| step))),
            Arc::new(StringArray::from_iter_values(
                rows.iter().map(|row| row.error.message()),
            )),
            Arc::new(StringArray::from_iter_values(
                rows.iter().map(|row| &row.record),
            )),
        ];
        Ok(RecordBatch::try_new(Arc::clone(&TRAP_SCHEMA), columns)?)
    }
}
