//! Computes a split pipe once, and feeds its branches inside the same task.
//!
//! A branch is a chain of narrow operators that ends in a file, so none ever waits for another.

use std::sync::{Arc, PoisonError};

use datafusion::physical_plan::PhysicalExpr;
use flumen_graph::{Error, Result};
use futures::channel::mpsc::channel;
use futures::future::try_join_all;
use futures::{SinkExt, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::task::{Lane, sink};
use super::write::leading;
use super::{Behaviour, Plan, Rows, Shape, Task, drain};
use crate::error::Ours;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fanout;

impl Behaviour for Fanout {
    fn describe(&self, _: &[String]) -> String {
        "fanout".into()
    }

    fn run(self: Arc<Self>, task: Task) -> Result<Rows> {
        let (mut input, mut senders, mut branches) = (task.input(0)?, Vec::new(), Vec::new());
        for branch in &task.branches {
            let (sender, receiver) = channel(0);
            senders.push(sender);
            branches.push(drain(branch.execute(0, task.lane(receiver)).ours()?));
        }
        let pump = async move {
            while let Some(rows) = input.try_next().await? {
                for sender in &mut senders {
                    // A branch that has ended needs no more.
                    let _ = sender.feed(rows.clone()).await;
                }
            }
            Ok(())
        };
        Ok(sink(async move {
            futures::try_join!(pump, try_join_all(branches)).map(drop)
        }))
    }
}

/// The start of a branch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Feed {
    /// Which split pipe it is a branch of.
    pub(crate) shared: usize,
    pub(crate) columns: Vec<usize>,
    pub(crate) shape: Shape,
}

impl Behaviour for Feed {
    fn describe(&self, _: &[String]) -> String {
        "branch".into()
    }

    fn shape(&self, _: &[Plan], _: &[Arc<dyn PhysicalExpr>]) -> Result<Shape> {
        Ok(self.shape.clone())
    }

    fn run(self: Arc<Self>, task: Task) -> Result<Rows> {
        let lane = task.context.session_config().get_extension::<Lane>();
        let feed = lane.and_then(|lane| {
            lane.feed
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .take()
        });
        let feed =
            feed.ok_or_else(|| Error::internal("a branch was started outside its fanout"))?;
        Ok(feed
            .map(move |rows| leading(&task.schema, &rows.project(&self.columns)?))
            .boxed())
    }
}
