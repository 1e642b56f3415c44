//! What one partition of an operator has to work with.

use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::PhysicalExpr;
use flumen_graph::{Error, Result};
use futures::channel::mpsc::Receiver;
use futures::{StreamExt, TryStreamExt, future, stream};

use super::{Plan, Rows};
use crate::Services;
use crate::error::{Ours, from_datafusion};

pub(crate) struct Task {
    partition: usize,
    /// The partition's number in the whole job, which names its files and its report.
    pub(super) number: usize,
    pub(super) context: Arc<TaskContext>,
    pub(super) services: Arc<Services>,
    pub(super) schema: SchemaRef,
    pub(super) inputs: Vec<Plan>,
    pub(super) exprs: Vec<Arc<dyn PhysicalExpr>>,
    pub(super) branches: Vec<Plan>,
}

/// Set in the context of a plan that runs as a part of another's task.
pub(super) struct Lane {
    pub(super) number: usize,
    pub(super) feed: Mutex<Option<Receiver<RecordBatch>>>,
}

impl Task {
    pub(super) fn new(
        partition: usize,
        context: Arc<TaskContext>,
        schema: SchemaRef,
        inputs: &[Plan],
        exprs: &[Arc<dyn PhysicalExpr>],
        branches: &[Plan],
    ) -> Result<Self> {
        let config = context.session_config();
        let services = config
            .get_extension()
            .ok_or_else(|| Error::internal("a task was started without services"))?;
        let number = config
            .get_extension::<Lane>()
            .map_or(partition, |lane| lane.number);
        let (inputs, exprs, branches) = (inputs.to_vec(), exprs.to_vec(), branches.to_vec());
        Ok(Self {
            partition,
            number,
            context,
            services,
            schema,
            inputs,
            exprs,
            branches,
        })
    }

    pub(super) fn input(&self, index: usize) -> Result<Rows> {
        let rows = self.inputs[index]
            .execute(self.partition, Arc::clone(&self.context))
            .ours()?;
        Ok(rows.map_err(from_datafusion).boxed())
    }

    pub(super) fn batch_size(&self) -> usize {
        self.context.session_config().batch_size()
    }

    /// The context for a branch of this task.
    pub(super) fn lane(&self, feed: Receiver<RecordBatch>) -> Arc<TaskContext> {
        with_extension(
            &self.context,
            Arc::new(Lane {
                number: self.number,
                feed: Mutex::new(Some(feed)),
            }),
        )
    }
}

/// The same context, in which the operators that get it also find `extension`.
pub(crate) fn with_extension<T: Send + Sync + 'static>(
    context: &TaskContext,
    extension: Arc<T>,
) -> Arc<TaskContext> {
    let config = context.session_config().clone().with_extension(extension);
    Arc::new(
        TaskContext::default()
            .with_session_config(config)
            .with_runtime(context.runtime_env()),
    )
}

pub(super) fn evaluate(
    exprs: &[Arc<dyn PhysicalExpr>],
    rows: &RecordBatch,
) -> Result<Vec<ArrayRef>> {
    exprs
        .iter()
        .map(|expr| expr.evaluate(rows)?.into_array(rows.num_rows()))
        .collect::<Result<_, _>>()
        .ours()
}

/// The rows of a sink: none, once `work` is done.
pub(super) fn sink(work: impl Future<Output = Result<()>> + Send + 'static) -> Rows {
    stream::once(work)
        .try_filter_map(|()| future::ready(Ok(None)))
        .boxed()
}

pub(crate) async fn drain(rows: SendableRecordBatchStream) -> Result<()> {
    rows.try_for_each(|_| future::ready(Ok(()))).await.ours()
}
