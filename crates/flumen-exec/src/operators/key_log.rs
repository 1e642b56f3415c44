//! Notes which keys a segment looks up in the small side of a join.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::physical_expr::PhysicalExprRef;
use flumen_base::Result;
use flumen_tables::chunks::{Chunk, KeyFile, key_codes};
use flumen_tables::{ReportDir, TaskReport};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::plan::{
    BatchStream, ExecutionPlanRef, OperatorTask, PhysicalOperator, Properties, evaluate,
    properties_of,
};

/// So many codes are held before they are written.
const CODES_PER_FILE: usize = 1 << 20;

/// Passes its rows on, and in the branch of a [`SegmentedExec`](crate::SegmentedExec) writes their
/// key codes to the cache. When the small side changes, only the segments that hold a changed key
/// need then be redone. The node's expressions are the keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyLogExec {
    /// Where the tasks report their files, as chunks with no rows.
    pub reports: ReportDir,
}

impl PhysicalOperator for KeyLogExec {
    fn name(&self) -> &'static str {
        "KeyLogExec"
    }

    fn describe(&self, keys: &[String]) -> String {
        format!("note the values of {}", keys.join(", "))
    }

    fn properties(&self, inputs: &[ExecutionPlanRef], _: &[PhysicalExprRef]) -> Properties {
        properties_of(&inputs[0])
    }

    fn execute(self: Arc<Self>, task: OperatorTask) -> Result<BatchStream> {
        let input = task.input(0)?;
        if task.cache_folder().is_none() {
            return Ok(input);
        }
        let start = KeyLogTask {
            log: self,
            task,
            input,
            codes: Vec::new(),
            report: TaskReport::default(),
        };
        let batches = stream::try_unfold(start, |mut state| async move {
            let next = state.next().await?;
            Ok(next.map(|rows| (rows, state)))
        });
        Ok(batches.boxed())
    }

    fn reports(&self) -> Option<&ReportDir> {
        Some(&self.reports)
    }
}

/// One task of a [`KeyLogExec`].
struct KeyLogTask {
    log: Arc<KeyLogExec>,
    task: OperatorTask,
    input: BatchStream,
    /// The codes that are not written yet.
    codes: Vec<i64>,
    report: TaskReport,
}

impl KeyLogTask {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let Some(rows) = self.input.try_next().await? else {
            self.write_codes()?;
            self.task.write_report(&self.log.reports, &self.report)?;
            return Ok(None);
        };
        let mut codes = key_codes(&evaluate(&self.task.exprs, &rows)?, rows.num_rows())?;
        codes.dedup();
        self.codes.extend(codes);
        if self.codes.len() >= CODES_PER_FILE {
            self.write_codes()?;
        }
        Ok(Some(rows))
    }

    fn write_codes(&mut self) -> Result<()> {
        if let Some(folder) = self.task.cache_folder()
            && !self.codes.is_empty()
        {
            let keys = KeyFile::write(&self.task.services().taps, folder, &self.codes)?;
            self.report.chunks.push(Chunk::of_keys(keys));
            self.codes.clear();
        }
        Ok(())
    }
}
