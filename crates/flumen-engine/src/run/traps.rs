//! Gathers the bad rows that tasks set aside into a trap's file.

use std::io::{BufRead, BufReader};
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use flumen_graph::{Error, Result, Tolerance, Trap};

use super::Attempt;
use super::attempt::Watched;
use crate::bind::Graph;
use crate::exec::{Fault, Write, WrittenFile};
use crate::source::Sequential;

const DEFAULT_ROWS: u64 = 100;
const DEFAULT_PERCENT: f64 = 5.0;
const BATCH_ROWS: usize = 1024;

pub(super) static TRAP_FIELDS: LazyLock<SchemaRef> = LazyLock::new(|| {
    let field = |name| {
        Field::new(
            name,
            if name == "line" {
                DataType::Int64
            } else {
                DataType::Utf8
            },
            true,
        )
    };
    Arc::new(Schema::new(
        ["file", "line", "step", "error", "record"]
            .map(field)
            .to_vec(),
    ))
});

impl Attempt<'_> {
    /// Writes the bad rows of the `caught` operators, step by step, unless they are too many.
    pub(super) fn fill_trap(
        &self,
        graph: &Graph,
        trap: &Trap,
        write: &Write,
        caught: &[&Watched],
    ) -> Result<WrittenFile> {
        self.check_tolerance(trap, caught)?;
        let mut file = write.open(&self.services, String::new())?;
        for watched in caught {
            let step = graph.step(watched.step).to_string();
            for report in &watched.reports {
                let Some(stored) = &report.all_bad else {
                    continue;
                };
                let lines =
                    BufReader::new(Sequential::new(self.services.taps.open_stored(stored)?))
                        .lines();
                let faults = lines
                    .map(|line| serde_json::from_str::<Fault>(&line?).map_err(Error::internal));
                let mut faults = faults
                    .map(|fault| Ok(fault?.shifted(report.split_shift)))
                    .peekable();
                while faults.peek().is_some() {
                    file.write(
                        &self.trapped_rows(
                            &step,
                            &faults
                                .by_ref()
                                .take(BATCH_ROWS)
                                .collect::<Result<Vec<_>>>()?,
                        )?,
                    )?;
                }
            }
        }
        file.finish()
    }

    /// A share is of the most rows that came into any of the steps.
    fn check_tolerance(&self, trap: &Trap, caught: &[&Watched]) -> Result<()> {
        let reports = || caught.iter().flat_map(|watched| &watched.reports);
        let bad: u64 = reports().map(|report| report.bad_rows).sum();
        let all = caught
            .iter()
            .map(|watched| watched.reports.iter().map(|report| report.rows).sum())
            .max()
            .unwrap_or(0)
            .max(bad);
        let over = |percent: f64| bad as f64 * 100.0 > percent * all as f64;
        let (too_many, limit) = match trap.max {
            Some(most @ Tolerance::Rows(rows)) => (bad > rows, most.to_string()),
            Some(most @ Tolerance::Percent(percent)) => (over(percent), most.to_string()),
            None => (
                bad > DEFAULT_ROWS && over(DEFAULT_PERCENT),
                format!("both {DEFAULT_ROWS} and {DEFAULT_PERCENT}%"),
            ),
        };
        let Some(first) = reports()
            .find_map(|report| report.first_bad.as_ref())
            .filter(|_| too_many)
        else {
            return Ok(());
        };
        let first = self.blame(first);
        Err(Error::data(format!(
            "{bad} of {all} rows are bad, which is over {limit}; the first is {}",
            first.message()
        ))
        .with_hint("if that is to be expected, raise the trap's `max`"))
    }

    fn trapped_rows(&self, step: &str, faults: &[Fault]) -> Result<RecordBatch> {
        let places = || {
            faults.iter().map(|fault| {
                self.locate(fault)
                    .filter(|(source, ..)| !self.printed.contains(source))
            })
        };
        let columns: [ArrayRef; 5] = [
            Arc::new(
                places()
                    .map(|place| Some(place?.1))
                    .collect::<StringArray>(),
            ),
            Arc::new(
                places()
                    .map(|place| Some(place?.2 as i64))
                    .collect::<Int64Array>(),
            ),
            Arc::new(StringArray::from_iter_values(faults.iter().map(|_| step))),
            Arc::new(StringArray::from_iter_values(
                faults.iter().map(|fault| fault.error.message()),
            )),
            Arc::new(StringArray::from_iter_values(
                faults.iter().map(|fault| &fault.record),
            )),
        ];
        Ok(RecordBatch::try_new(
            Arc::clone(&TRAP_FIELDS),
            columns.to_vec(),
        )?)
    }
}
