//! Builds the report of a task that can meet bad rows.

use std::io::Write;

use flumen_base::{Error, Result};
use flumen_graph::Secret;
use flumen_tables::{BadRowPolicy, RejectedRow, ReportDir, TaskReport, unique_in};
use flumen_taps::Upload;

use crate::plan::OperatorTask;

/// A task's report in the making, which treats bad rows as its policy says.
pub(super) struct ReportBuilder {
    reports: ReportDir,
    policy: BadRowPolicy,
    /// The file of all bad rows, once one has been collected.
    all_bad: Option<Upload>,
    pub(super) report: TaskReport,
}

impl ReportBuilder {
    pub(super) fn new(reports: &ReportDir, policy: BadRowPolicy) -> Self {
        Self {
            reports: reports.clone(),
            policy,
            all_bad: None,
            report: TaskReport::default(),
        }
    }

    pub(super) fn add_bad_row(&mut self, task: &OperatorTask, mut row: RejectedRow) -> Result<()> {
        row.error = Secret::redact_error(row.error);
        match self.policy {
            BadRowPolicy::Fail => return Err(row.error),
            BadRowPolicy::Skip => return Ok(()),
            BadRowPolicy::Stop => {}
            BadRowPolicy::Collect => self.collect(task, &row)?,
        }
        self.report.bad_rows += 1;
        self.report.first_bad.get_or_insert(row);
        Ok(())
    }

    fn collect(&mut self, task: &OperatorTask, row: &RejectedRow) -> Result<()> {
        let file = match &mut self.all_bad {
            Some(file) => file,
            None => {
                let address = unique_in(&self.reports.folder);
                self.all_bad.insert(task.services().taps.create(&address)?)
            }
        };
        let mut line = serde_json::to_vec(row).map_err(Error::internal)?;
        line.push(b'\n');
        Ok(file.write_all(&line)?)
    }

    /// Whether the task should end now, having found the bad row that it was to find.
    pub(super) fn should_stop(&self) -> bool {
        self.policy == BadRowPolicy::Stop && self.report.bad_rows > 0
    }

    /// Writes the report.
    pub(super) fn finish(mut self, task: &OperatorTask) -> Result<()> {
        self.report.all_bad = self.all_bad.map(Upload::finish).transpose()?;
        task.write_report(&self.reports, &self.report)
    }
}
