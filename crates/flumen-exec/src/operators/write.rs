//! Writes each partition to staged files, which the driver commits once the flow has succeeded.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::partition;
use flumen_base::Result;
use flumen_tables::{FileWriter, ReportDir, Services, TaskReport, WriteTarget, WrittenFile};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::folder_rows::{FolderNumbers, FolderRows, folder_path};
use crate::error::{IntoFlumenResult, to_datafusion};
use crate::parallel_stream::map_in_parallel;
use crate::plan::{
    BatchStream, ExecutionPlanRef, InputRequirement, LocalPaths, OperatorTask, PhysicalOperator,
    leading_columns, sink_stream,
};

/// Encodes rows into files, and reports the files.
///
/// The input has the files' fields, then the fields of `partition_by`, then any columns that are
/// only there to be sorted by. If the requirement has an order, that must start with
/// `partition_by`. One file is open at a time, however many folders there are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteExec {
    /// Where the tasks report their files.
    pub reports: ReportDir,
    /// Where and how the files are written.
    pub target: WriteTarget,
    /// How the rows must be partitioned and sorted.
    pub requirement: InputRequirement,
}

impl PhysicalOperator for WriteExec {
    fn name(&self) -> &'static str {
        "WriteExec"
    }

    fn describe(&self, _: &[String]) -> String {
        format!("write {}", self.target.name)
    }

    fn requirement(&self, _: usize) -> InputRequirement {
        self.requirement.clone()
    }

    fn execute(self: Arc<Self>, task: OperatorTask) -> Result<BatchStream> {
        let input = task.input(0)?;
        Ok(sink_stream(async move {
            let target = &self.target;
            let services = task.services();
            // With no fields there is no header to write, so a task with no rows leaves no file.
            let files = if !target.partition_by.is_empty() && self.requirement.order.is_empty() {
                self.sort_into_folders(input, &task).await?
            } else if !target.partition_by.is_empty() || target.fields.fields().is_empty() {
                self.write_file_per_folder(input, services).await?
            } else if self.requirement.allows_any_distribution() {
                vec![self.write_file(input, services).await?]
            } else {
                vec![self.write_file_in_parallel(input, services).await?]
            };
            let report = TaskReport {
                files,
                ..TaskReport::default()
            };
            task.write_report(&self.reports, &report)
        }))
    }

    fn reports(&self) -> Option<&ReportDir> {
        Some(&self.reports)
    }

    fn add_local_paths(&self, _: &[ExecutionPlanRef], paths: &mut LocalPaths) -> Result<()> {
        paths.add_address(&self.target.staging);
        Ok(())
    }
}

impl WriteExec {
    /// Whether each task's files are finished parts of a folder, which do not depend on the rows of
    /// other tasks.
    pub fn makes_parts(&self) -> bool {
        !self.target.fragments && self.requirement.allows_any_distribution()
    }

    async fn write_file(&self, mut input: BatchStream, services: &Services) -> Result<WrittenFile> {
        let mut file = self.target.open(services, String::new())?;
        while let Some(rows) = input.try_next().await? {
            file.write(&leading_columns(&self.target.fields, &rows)?)?;
        }
        file.finish()
    }

    /// For a task that gets all the rows. The other threads are idle, so they do the encoding.
    async fn write_file_in_parallel(
        self: &Arc<Self>,
        input: BatchStream,
        services: &Arc<Services>,
    ) -> Result<WrittenFile> {
        let mut file = self.target.open(services, String::new())?;
        let write = Arc::clone(self);
        let services = Arc::clone(services);
        let encode = move |rows: RecordBatch| {
            let WriteTarget { format, fields, .. } = &write.target;
            let count = rows.num_rows();
            let encoded = leading_columns(fields, &rows)
                .and_then(|rows| services.schemes.prepare(format, fields, rows))
                .map_err(to_datafusion)?;
            Ok((encoded, count))
        };
        let mut batches = map_in_parallel(input.map_err(to_datafusion), encode).boxed();
        while let Some((encoded, count)) = batches.try_next().await.into_flumen()? {
            file.append(encoded, count)?;
        }
        file.finish()
    }

    /// For rows in any order. Those of the first folder are written at once for as long as there is
    /// no other, as in a task that reads one day's file.
    async fn sort_into_folders(
        &self,
        mut input: BatchStream,
        task: &OperatorTask,
    ) -> Result<Vec<WrittenFile>> {
        let WriteTarget {
            fields,
            partition_by,
            ..
        } = &self.target;
        let open = |path: &String| self.target.open(task.services(), path.clone());
        let mut folders = FolderNumbers::new(partition_by);
        let mut held = FolderRows::new(Arc::clone(fields), task.context());
        let mut first: Option<FileWriter> = None;
        while let Some(rows) = input.try_next().await? {
            let numbers = folders.number(self.partition_values(&rows))?;
            let rows = leading_columns(fields, &rows)?;
            match (&folders.paths[..], &mut first) {
                _ if numbers.is_empty() => {}
                ([_], Some(file)) => file.write(&rows)?,
                ([path], None) => first.insert(open(path)?).write(&rows)?,
                (paths, _) => held.add(rows, &numbers, paths.len())?,
            }
        }
        let mut sorted = held.finish()?;
        let mut files = Vec::new();
        for (number, path) in folders.paths.iter().enumerate() {
            let mut file = first.take().map_or_else(|| open(path), Ok)?;
            sorted.take(number, |rows| file.write(rows))?;
            files.push(file.finish()?);
            // This gives the job a chance to be cancelled.
            tokio::task::yield_now().await;
        }
        files.sort_by(|one, other| one.folders.cmp(&other.folders));
        Ok(files)
    }

    fn partition_values<'a>(&self, rows: &'a RecordBatch) -> &'a [ArrayRef] {
        &rows.columns()[self.target.fields.fields().len()..][..self.target.partition_by.len()]
    }

    /// For rows that are sorted by `partition_by`.
    async fn write_file_per_folder(
        &self,
        mut input: BatchStream,
        services: &Services,
    ) -> Result<Vec<WrittenFile>> {
        let mut files = Vec::new();
        let mut open: Option<FileWriter> = None;
        while let Some(rows) = input.try_next().await? {
            for (folders, rows) in self.split_by_folder(&rows)? {
                if let Some(done) = open.take_if(|file| file.folders() != folders) {
                    files.push(done.finish()?);
                }
                let file = match &mut open {
                    Some(file) => file,
                    None => open.insert(self.target.open(services, folders)?),
                };
                file.write(&leading_columns(&self.target.fields, &rows)?)?;
            }
        }
        if let Some(last) = open {
            files.push(last.finish()?);
        }
        Ok(files)
    }

    /// Cuts a batch into runs of rows with the same `key=value` folders, each with those folders.
    fn split_by_folder(&self, rows: &RecordBatch) -> Result<Vec<(String, RecordBatch)>> {
        let names = &self.target.partition_by;
        if names.is_empty() {
            return Ok(vec![(String::new(), rows.clone())]);
        }
        let keys = self.partition_values(rows);
        let mut runs = Vec::new();
        for run in partition(keys)?.ranges() {
            let folders = folder_path(names, keys, run.start)?;
            runs.push((folders, rows.slice(run.start, run.len())));
        }
        Ok(runs)
    }
}
