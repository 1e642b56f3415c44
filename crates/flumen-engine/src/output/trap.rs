//! Gathers the bad rows that tasks have set aside into a trap's file.

use std::io::{BufRead, BufReader};
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use flumen_base::{Error, Result};
use flumen_graph::{Sink, Tolerance, Trap, WriteOptions};
use flumen_plan::BindInputs;
use flumen_schemes::Written;
use flumen_tables::{
    Catalog, FileWriter, RejectedRow, SequentialReader, SinkDefinition, TaskReport, WriteTarget,
    WrittenFile,
};
use flumen_taps::Address;

use crate::execute::{Executor, StepReports};

/// With no `max`, a trap fails its flow once its rows are over both of these.
const DEFAULT_MAX_ROWS: u64 = 100;
const DEFAULT_MAX_PERCENT: f64 = 5.0;
const BATCH_ROWS: usize = 1024;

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
}

impl TrapWriter<'_> {
    /// Writes the bad rows, unless they are too many.
    pub(super) fn write(&self, trap: &Trap, target: &WriteTarget) -> Result<WrittenFile> {
        self.check_tolerance(trap)?;
        let mut file = target.open(self.executor.inputs.services, String::new())?;
        for reports in &self.caught {
            let step = self.executor.graph.step(reports.step).to_string();
            for report in reports.iter() {
                self.copy_rows(&step, report, &mut file)?;
            }
        }
        file.finish()
    }

    fn check_tolerance(&self, trap: &Trap) -> Result<()> {
        let bad: u64 = self
            .caught
            .iter()
            .flat_map(|reports| reports.iter())
            .map(|report| report.bad_rows)
            .sum();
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

    fn copy_rows(&self, step: &str, report: &TaskReport, file: &mut FileWriter) -> Result<()> {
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
            file.write(&self.batch(step, &chunk)?)?;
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
