//! Runs one partition of a phase, into Ballista's shuffle.

use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use ballista_core::execution_plans::sort_shuffle::SortShuffleConfig;
use ballista_core::execution_plans::{ShuffleWriterExec, SortShuffleWriterExec};
use ballista_executor::execution_engine::{
    DefaultQueryStageExec, QueryStageExecutor, ShuffleWriterVariant,
};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DataFusionError, Result};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::repartition::RepartitionExec;
use flumen_engine::{Laps, from_datafusion};
use flumen_graph::{Error, ErrorKind};
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use tokio::sync::watch;

use super::Shop;
use super::pieces::Fetcher;
use crate::Plan;
use crate::inlet::InletExec;
use crate::messages::{Assignment, Outcome, Staged, to_json};
use crate::wire::Wire;

const REACH: &str = "every node must reach the sources, the sinks and the scratch folder under the same paths, as \
                     on a shared disk or an object store";

pub(super) struct Task {
    pub(super) shop: Arc<Shop>,
    /// The id under which this worker has joined.
    pub(super) worker: String,
    pub(super) name: Option<String>,
    pub(super) over: watch::Receiver<bool>,
    pub(super) laps: Arc<Laps>,
}

impl Task {
    /// None if the job was over first.
    pub(super) async fn run(self, assignment: Assignment) -> Option<Outcome> {
        if let Err(unreachable) = self.check_reach(&assignment) {
            return Some(Outcome::Failed(to_json(&unreachable)));
        }
        let cause = Arc::default();
        let staged = match AssertUnwindSafe(self.stage(assignment, &cause))
            .catch_unwind()
            .await
        {
            Ok(staged) => staged.map_err(|error| self.blame_disk(from_datafusion(error))),
            Err(_) => Err(Error::internal("a task panicked")),
        };
        let outcome = match (staged, cause.get()) {
            (Ok(staged), _) => Outcome::Staged(staged),
            (Err(_), Some(Cause::Starved(failure))) => Outcome::Starved(failure.clone()),
            (Err(_), Some(Cause::Failed(error))) => self.failed(error.clone()),
            (Err(error), None) => self.failed(error),
        };
        (!*self.over.borrow()).then_some(outcome)
    }

    /// Without this, a task would make the driver's folders on its own disk, and its rows would never arrive.
    fn check_reach(&self, assignment: &Assignment) -> flumen_graph::Result<()> {
        let Some(path) = assignment
            .task
            .paths
            .iter()
            .find(|path| !Path::new(path).exists())
        else {
            return Ok(());
        };
        let worker = self.name.as_deref().unwrap_or_default();
        Err(Error::io(format!("the worker at {worker} cannot reach `{path}`")).with_hint(REACH))
    }

    /// Ballista's writer reports a full disk as an error of its own.
    fn blame_disk(&self, error: Error) -> Error {
        if !matches!(error.kind(), ErrorKind::Io) && !error.message().contains("os error") {
            return error;
        }
        Error::io(format!(
            "cannot stage rows in `{}`: {}",
            self.shop.folder,
            error.message()
        ))
        .with_hint("give the worker a `--scratch` folder with more room")
    }

    fn failed(&self, mut error: Error) -> Outcome {
        if let (Some(worker), ErrorKind::Io | ErrorKind::Memory) = (&self.name, error.kind()) {
            error = error.context(format_args!("on the worker at {worker}"));
            if error.hint().is_none() {
                error = error.with_hint(REACH);
            }
        }
        Outcome::Failed(to_json(&error))
    }

    async fn stage(&self, assignment: Assignment, cause: &Arc<OnceLock<Cause>>) -> Result<Staged> {
        let Assignment {
            ticket,
            job,
            stage,
            partition,
            task,
            options,
            inputs,
        } = assignment;
        let shop = &self.shop;
        let context = Arc::new(shop.context(&options, Arc::clone(&self.laps)));
        let fetcher = Arc::new(Fetcher::new(
            Arc::clone(shop),
            self.worker.clone(),
            Arc::clone(cause),
        ));
        let plan = Wire::new(&shop.services)
            .decode(&task.plan, &context)?
            .transform_up(|node| {
                match node
                    .downcast_ref::<InletExec>()
                    .and_then(|inlet| Some((inlet, inputs.get(inlet.input? as usize)?)))
                {
                    Some((inlet, pieces)) => fetcher.feed(inlet, pieces).map(Transformed::yes),
                    None => Ok(Transformed::no(node)),
                }
            })?;

        let (stage, file, folder) = (stage as usize, ticket as usize, shop.folder.clone());
        let writer = match plan.data.downcast_ref::<RepartitionExec>() {
            Some(repartition) => {
                let rows = self.only(repartition.input(), partition as usize, cause);
                let buffers = SortShuffleConfig::new(true, context.session_config().batch_size())
                    .with_memory_limit_per_task_bytes(shop.shuffle_buffer);
                let hash = repartition.partitioning().clone();
                let writer =
                    SortShuffleWriterExec::try_new(job.into(), stage, rows, folder, hash, buffers)?;
                ShuffleWriterVariant::Sort(writer.with_task_id(file))
            }
            None => {
                let rows = self.only(&plan.data, partition as usize, cause);
                let writer =
                    ShuffleWriterExec::try_new(job.into(), stage, rows, folder)?.with_task_id(file);
                ShuffleWriterVariant::Passthrough(
                    writer.with_global_output_partition_ids(vec![partition as usize]),
                )
            }
        };
        Ok(Staged {
            partitions: DefaultQueryStageExec::new(writer)
                .execute_query_stage(file, context)
                .await?,
        })
    }

    /// One partition of a plan, cut short if the job ends: Ballista's writer runs detached, and cannot be dropped.
    fn only(&self, plan: &Plan, partition: usize, cause: &Arc<OnceLock<Cause>>) -> Plan {
        let (plan, over, cause) = (Arc::clone(plan), self.over.clone(), Arc::clone(cause));
        InletExec::new(None, EquivalenceProperties::new(plan.schema()), 1).fed(move |_, context| {
            let (mut over, cause) = (over.clone(), Arc::clone(&cause));
            let rows = stream::once(future::ready(plan.execute(partition, context))).try_flatten();
            let rows = AssertUnwindSafe(rows).catch_unwind().map(move |rows| {
                let rows = rows
                    .map_err(|_| Error::internal("a task panicked"))
                    .and_then(|rows| rows.map_err(from_datafusion));
                rows.map_err(|error| {
                    cause.get_or_init(|| Cause::Failed(error.clone()));
                    DataFusionError::External(Box::new(error))
                })
            });
            rows.take_until(async move { over.wait_for(|&over| over).await.map(drop) })
                .boxed()
        })
    }
}

/// A task's first failure, as it was before operators and Ballista's writer wrapped it.
pub(super) enum Cause {
    Starved(ballista_core::serde::protobuf::FailedTask),
    Failed(Error),
}
