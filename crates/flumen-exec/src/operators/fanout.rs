//! Computes a pipe that has several readers once, and feeds each reader inside the same task.
//!
//! A plan is a tree, so DataFusion would compute such a pipe once for each reader. Instead the
//! readers' first operators become *branches* of a [`FanoutExec`]. A branch starts with a
//! [`FeedExec`], has only narrow operators, and ends in a file, so no branch ever waits for
//! another.

use std::sync::{Arc, Mutex, PoisonError};

use datafusion::physical_expr::PhysicalExprRef;
use flumen_base::{Error, Result};
use futures::channel::mpsc::channel;
use futures::future::try_join_all;
use futures::{SinkExt, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use crate::context::JobContext;
use crate::plan::{
    BatchStream, ExecutionPlanRef, OperatorTask, PhysicalOperator, Properties, drain,
    leading_columns, sink_stream,
};

index_vec::define_index_type! {
    /// A pipe with several readers, among those of an attempt.
    pub struct SharedId = u32;
}

/// Sends every batch of its input to each of its node's branches, and yields nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FanoutExec;

impl PhysicalOperator for FanoutExec {
    fn name(&self) -> &'static str {
        "FanoutExec"
    }

    fn describe(&self, _: &[String]) -> String {
        "fanout".into()
    }

    fn execute(self: Arc<Self>, task: OperatorTask) -> Result<BatchStream> {
        let mut input = task.input(0)?;
        let mut senders = Vec::new();
        let mut branches = Vec::new();
        for branch in &task.branches {
            let (sender, receiver) = channel(0);
            let job = JobContext {
                task_id: Some(task.id),
                feed: Some(Arc::new(Mutex::new(Some(receiver)))),
                ..task.job().clone()
            };
            senders.push(sender);
            branches.push(drain(task.start_branch(branch, job)?));
        }
        let send_all = async move {
            while let Some(rows) = input.try_next().await? {
                for sender in &mut senders {
                    // Sending fails if the branch has ended, and then it needs no more rows.
                    let _ = sender.feed(rows.clone()).await;
                }
            }
            Ok(())
        };
        Ok(sink_stream(async move {
            futures::try_join!(send_all, try_join_all(branches))?;
            Ok(())
        }))
    }
}

/// The start of a branch, which yields what its [`FanoutExec`] sends. The node has no inputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FeedExec {
    /// The pipe that this is a branch of.
    pub shared: SharedId,
    /// Which columns of the fanout's input to yield.
    pub columns: Vec<usize>,
    /// The properties of those columns.
    pub properties: Properties,
}

impl PhysicalOperator for FeedExec {
    fn name(&self) -> &'static str {
        "FeedExec"
    }

    fn describe(&self, _: &[String]) -> String {
        "branch".into()
    }

    fn properties(&self, _: &[ExecutionPlanRef], _: &[PhysicalExprRef]) -> Properties {
        self.properties.clone()
    }

    fn execute(self: Arc<Self>, task: OperatorTask) -> Result<BatchStream> {
        let slot = task.job().feed.as_ref();
        let feed = slot.and_then(|slot| slot.lock().unwrap_or_else(PoisonError::into_inner).take());
        let Some(feed) = feed else {
            return Err(Error::internal("a branch was started outside its fanout"));
        };
        let schema = task.schema;
        let batches = feed.map(move |rows| leading_columns(&schema, &rows.project(&self.columns)?));
        Ok(batches.boxed())
    }
}
