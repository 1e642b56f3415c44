//! What a task does with a row that does not parse, compute or pass.

use std::io::Write;

use flumen_graph::{Error, Result};
use flumen_taps::Upload;
use serde::{Deserialize, Serialize};

use super::report::unique_in;
use super::{Desk, Report, Task};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum OnBad {
    /// Fail the job. Rows carry no origin, so the driver then runs the flow again to find the row.
    Fail,
    /// Report the first, and end.
    Stop,
    /// Leave them out, and keep each for a trap.
    Collect,
    /// Leave them out: only the evidence of types is wanted.
    Skip,
}

/// A bad row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fault {
    pub(crate) origin: Option<Origin>,
    pub(crate) error: Error,
    pub(crate) record: String,
}

impl Fault {
    /// The same, in a run that numbers the splits `shift` higher.
    pub(crate) fn shifted(self, shift: u32) -> Self {
        Self {
            origin: self.origin.map(|origin| Origin {
                split: origin.split.wrapping_add(shift),
                ..origin
            }),
            ..self
        }
    }
}

/// A line as its task counts it. Only the driver, which has the reports of earlier splits, can make it the file's.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) split: u32,
    pub(crate) line: u64,
}

/// A task's report in the making.
pub(super) struct Ledger {
    desk: Desk,
    on_bad: OnBad,
    all_bad: Option<Upload>,
    pub(super) report: Report,
}

impl Ledger {
    pub(super) fn new(desk: &Desk, on_bad: OnBad) -> Self {
        Self {
            desk: desk.clone(),
            on_bad,
            all_bad: None,
            report: Report::default(),
        }
    }

    pub(super) fn add(&mut self, task: &Task, fault: Fault) -> Result<()> {
        match self.on_bad {
            OnBad::Fail => return Err(fault.error),
            OnBad::Skip => return Ok(()),
            OnBad::Stop => {}
            OnBad::Collect => {
                let file = match &mut self.all_bad {
                    Some(file) => file,
                    empty => {
                        empty.insert(task.services.taps.create(&unique_in(&self.desk.folder))?)
                    }
                };
                let mut line = serde_json::to_vec(&fault).map_err(Error::internal)?;
                line.push(b'\n');
                file.write_all(&line)?;
            }
        }
        self.report.bad_rows += 1;
        self.report.first_bad.get_or_insert(fault);
        Ok(())
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.on_bad == OnBad::Stop && self.report.bad_rows > 0
    }

    pub(super) fn close(mut self, task: &Task) -> Result<()> {
        self.report.all_bad = self.all_bad.map(Upload::finish).transpose()?;
        self.desk.leave(task, &self.report)
    }
}
