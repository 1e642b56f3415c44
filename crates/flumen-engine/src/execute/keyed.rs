//! Redoes a keyed subplan, between the phase that saves its inputs and those that scan its result.
//!
//! 1. The cache compares the inputs' chunks with those of the saved result, which gives the keys.
//! 2. Work units of which only the keys were kept are read again, if they hold any of those.
//! 3. The subplan runs over the rows with those keys, and its rows join the rest of the result.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::physical_plan::replace_children_if_necessary;
use flumen_base::{ContentHash, Error, Result, cores, parallel_map};
use flumen_exec::{
    ChunkScanExec, ChunkWriteExec, ExecutionPlanRef, IntoFlumenResult, OperatorExec,
    PhysicalOperator, ScanExec, ScanKeys, SegmentRead, SegmentTask, assign, operator_of, walk,
};
use flumen_incremental::{
    Cache, CacheEntry, InputChunk, KeyedInput, KeyedRequest, KeyedResult, KeyedUpdate, KeysToRedo,
    PipelineRun, WorkUnit,
};
use flumen_plan::{PlannedKeyed, ScratchAllocator, StepId};
use flumen_tables::chunks::{ChunkRead, SharedKeys};
use flumen_tables::{ReportDir, TaskId};
use flumen_taps::{StoredFile, Taps};

use super::reports::Reports;

/// The dirty keys may take one part in so many of the engine's memory.
const KEYS_MEMORY_SHARE: usize = 8;

/// A pipeline that has been assigned, and that ends in the chunks of a keyed subplan's input.
#[derive(Clone)]
pub(super) struct KeyedFeed {
    pub(super) run: Arc<PipelineRun>,
    /// Which of the run's outputs has the chunks.
    pub(super) output: usize,
    /// As [`KeyedInput::identity`].
    pub(super) identity: ContentHash,
    /// Its `SegmentedExec`, before that was assigned.
    pub(super) plan: OperatorExec,
    /// The `read` step that its rows started at. In an estimate, a pipeline over a result has none.
    pub(super) read: Option<StepId>,
    /// Whether it scans that step's source, and not a result.
    pub(super) scans_source: bool,
}

impl KeyedFeed {
    /// Where its scan reports.
    pub(super) fn scan(&self) -> &ReportDir {
        &self.run.outputs[self.output].reports[0]
    }

    /// Whether it has units of its source that would be read again if they held a changed key.
    pub(super) fn may_reread(&self) -> bool {
        let mut entries = self
            .run
            .units
            .iter()
            .flat_map(|it| it.entries.get(self.output));
        self.scans_source && entries.any(CacheEntry::has_only_keys)
    }
}

/// Some units that are read again for their rows with the keys to redo.
pub(super) struct Reread {
    pub(super) job: ExecutionPlanRef,
    pub(super) feed: KeyedFeed,
    pub(super) tasks: BTreeSet<TaskId>,
    /// Which input of the subplan the rows are, and where their chunks are reported.
    input: usize,
    reports: ReportDir,
}

impl Reread {
    /// The units.
    pub(super) fn units(&self) -> impl Iterator<Item = &WorkUnit> {
        let units = self.feed.run.units.iter();
        units.filter(|unit| self.tasks.contains(&unit.task))
    }

    /// The bytes that its tasks have fetched. The same bytes were validated by an earlier run, so
    /// a fault means that they have changed since they were listed.
    pub(super) fn check(&self, taps: &Taps) -> Result<u64> {
        let mut reports = self.feed.scan().collect(taps)?;
        reports.retain(|task, _| self.tasks.contains(task));
        let mut bytes = 0;
        for split in reports.values().flat_map(|report| &report.splits) {
            if split.outcome.fault.is_some() || split.outcome.has_type_mismatch {
                return Err(Error::io("an input changed during the run").with_hint("run again"));
            }
            bytes += split.bytes_read;
        }
        Ok(bytes)
    }
}

/// One keyed subplan in one attempt.
pub(super) struct KeyedRun<'a> {
    planned: &'a PlannedKeyed,
    taps: &'a Taps,
    update: KeyedUpdate,
    /// The keys to redo, for the tasks. None if that is all of them.
    only_keys: Option<SharedKeys>,
    /// For each input of the subplan, the chunks that may hold some of those keys.
    chunks: Vec<Vec<ChunkRead>>,
    pub(super) rereads: Vec<Reread>,
}

impl<'a> KeyedRun<'a> {
    /// `feeds` has the pipelines of each of the subplan's inputs, all of which have been validated.
    pub(super) fn start(
        planned: &'a PlannedKeyed,
        feeds: &[Vec<KeyedFeed>],
        reports: &Reports,
        cache: &mut Cache,
        scratch: &mut ScratchAllocator,
        taps: &'a Taps,
        memory: usize,
    ) -> Result<Self> {
        let mut inputs = Vec::new();
        for (input, (writer, feeds)) in planned.input_writers.iter().zip(feeds).enumerate() {
            for feed in feeds {
                let written = reports.read(&writer.reports)?.into_iter().collect();
                inputs.push(KeyedInput {
                    source: feed.run.source,
                    input,
                    fingerprint: feed.run.outputs[feed.output].fingerprint.clone(),
                    identity: feed.identity,
                    chunks: KeyedInput::chunks_of(&feed.run.units, feed.output, written)?,
                });
            }
        }
        let request = KeyedRequest {
            fingerprint: planned.fingerprint,
            inputs: &inputs,
            columns: &planned.columns,
            chunk_rows: result_writer(planned)?.chunk_rows,
            memory: memory / KEYS_MEMORY_SHARE,
        };
        let update = cache.start_update(planned.table, &request)?;
        let only_keys = match &update.keys {
            KeysToRedo::Only(keys) => Some(SharedKeys::write(taps, scratch.folder(), keys)?),
            KeysToRedo::All(_) => None,
        };
        let mut run = Self {
            planned,
            taps,
            update,
            only_keys,
            chunks: vec![Vec::new(); feeds.len()],
            rereads: Vec::new(),
        };
        for (input, feed) in inputs.iter().zip(feeds.iter().flatten()) {
            run.add_input(input, feed, scratch)?;
        }
        Ok(run)
    }

    fn add_input(
        &mut self,
        input: &KeyedInput,
        feed: &KeyedFeed,
        scratch: &mut ScratchAllocator,
    ) -> Result<()> {
        let is_needed = parallel_map(&input.chunks, cores(), |chunk| Ok(self.is_needed(chunk)))?;
        let mut tasks = BTreeSet::new();
        for (chunk, is_needed) in input.chunks.iter().zip(is_needed) {
            match &chunk.chunk.rows {
                Some(_) if is_needed => self.chunks[input.input].push(input.read(chunk)),
                None if is_needed => drop(tasks.insert(chunk.task)),
                _ => {}
            }
        }
        if tasks.is_empty() {
            return Ok(());
        }
        let planned = &self.planned.input_writers[input.input];
        let writer = ChunkWriteExec {
            reports: scratch.report_dir(),
            only_keys: self.only_keys.clone(),
            ..planned.clone()
        };
        self.rereads.push(Reread {
            job: reread_job(feed, &tasks, &writer)?,
            feed: feed.clone(),
            tasks,
            input: input.input,
            reports: writer.reports,
        });
        Ok(())
    }

    /// Saved rows are cheap to look at, and the tasks look at their keys in any case. A unit is
    /// read again only if it does hold a key, or if that cannot be told.
    fn is_needed(&self, input: &InputChunk) -> bool {
        let KeysToRedo::Only(keys) = &self.update.keys else {
            return true;
        };
        let own = &input.chunk.keys;
        keys.overlaps(&own.bounds)
            && (input.chunk.rows.is_some() || own.meets(self.taps, keys).unwrap_or(true))
    }

    pub(super) fn keys(&self) -> &KeysToRedo {
        &self.update.keys
    }

    /// The files of earlier runs that this one, or the readers of its result, may open.
    pub(super) fn saved_files(&self) -> impl Iterator<Item = &StoredFile> {
        let inputs = self.chunks.iter().flatten();
        let of_inputs = inputs.flat_map(|read| read.chunk.files());
        of_inputs.chain(self.update.reused_files())
    }

    /// The job of the subplan itself, once the rereads have run. None if there are no rows for it.
    pub(super) fn job(&mut self) -> Result<Option<ExecutionPlanRef>> {
        for reread in &self.rereads {
            let reports = reread.reports.collect(self.taps)?.into_values();
            let chunks = reports.flat_map(|report| report.chunks);
            self.chunks[reread.input].extend(chunks.map(ChunkRead::from));
        }
        if self.chunks.iter().all(Vec::is_empty) {
            return Ok(None);
        }
        self.assigned(&self.planned.plan).map(Some)
    }

    fn assigned(&self, plan: &ExecutionPlanRef) -> Result<ExecutionPlanRef> {
        if let Some(scan) = operator_of::<ChunkScanExec>(plan) {
            let mut writers = self.planned.input_writers.iter();
            let input = writers.position(|writer| writer.name == scan.name);
            let input = input.ok_or_else(|| Error::internal("chunks have no writer"))?;
            // The chunks with many of the keys tend to be neighbours, so they are dealt in turn.
            let tasks = deal_in_turn(self.chunks[input].iter(), scan.properties.partitions);
            let scan = ChunkScanExec {
                only_keys: self.only_keys.clone(),
                ..scan.clone()
            };
            return Ok(OperatorExec::over(scan, assign(&tasks)?));
        }
        let children = plan.children().into_iter();
        let children = children.map(|child| self.assigned(child));
        let children = children.collect::<Result<_>>()?;
        let plan = replace_children_if_necessary(Arc::clone(plan), children).into_flumen()?;
        Ok(match operator_of::<ChunkWriteExec>(&plan) {
            Some(write) => {
                let write = ChunkWriteExec {
                    folder: Some(self.update.folder.clone()),
                    ..write.clone()
                };
                with_operator(&plan, write)?
            }
            None => plan,
        })
    }

    /// The new result, once the [`job`](Self::job) has run.
    pub(super) fn finish(self) -> Result<KeyedResult> {
        let reports = result_writer(self.planned)?.reports.collect(self.taps)?;
        let written = reports.into_values().flat_map(|report| report.chunks);
        self.update.finish(written.collect())
    }
}

fn result_writer(planned: &PlannedKeyed) -> Result<&ChunkWriteExec> {
    operator_of(&planned.plan).ok_or_else(|| Error::internal("a result has no writer"))
}

/// Runs a feed's pipeline for these `tasks`, with `writer` as its only output.
fn reread_job(
    feed: &KeyedFeed,
    tasks: &BTreeSet<TaskId>,
    writer: &ChunkWriteExec,
) -> Result<ExecutionPlanRef> {
    let units = feed.run.units.iter();
    let reads = units.filter(|unit| tasks.contains(&unit.task)).map(|unit| {
        SegmentTask::Read(SegmentRead {
            task: unit.task,
            splits: unit.splits.clone(),
            cache: None,
        })
    });
    let unassigned = &feed.plan.inputs()[0];
    let partitions = unassigned.properties().partitioning.partition_count();
    let assignment = assign(&deal_in_turn(reads, partitions))?;
    let mut body = with_only_output(&feed.plan.branches()[0], writer)?;
    let key_fields = feed.run.outputs[feed.output].fingerprint.key_fields();
    if let (Some(fields), Some(keys)) = (key_fields, writer.only_keys.clone()) {
        let fields = fields.to_vec();
        body = with_scan_keys(&body, &ScanKeys { fields, keys })?;
    }
    Ok(feed
        .plan
        .with_equivalent_plans(vec![assignment], vec![body]))
}

/// The body of a pipeline, without the branches that do not lead to the writer of that name.
fn with_only_output(body: &ExecutionPlanRef, writer: &ChunkWriteExec) -> Result<ExecutionPlanRef> {
    let leads_to_writer = |branch: &&ExecutionPlanRef| {
        let mut writers = walk(branch).filter_map(operator_of::<ChunkWriteExec>);
        writers.any(|found| found.name == writer.name)
    };
    if let Some(fanout) = body.downcast_ref::<OperatorExec>()
        && let Some(branch) = fanout.branches().iter().find(leads_to_writer)
    {
        let branch = with_only_output(branch, writer)?;
        return Ok(fanout.with_equivalent_plans(fanout.inputs().to_vec(), vec![branch]));
    }
    with_operator(body, writer.clone())
}

/// The body of a pipeline, whose one scan reads only these keys.
fn with_scan_keys(body: &ExecutionPlanRef, keys: &ScanKeys) -> Result<ExecutionPlanRef> {
    if let Some(scan) = operator_of::<ScanExec>(body) {
        let scan = ScanExec {
            only_keys: Some(keys.clone()),
            ..scan.clone()
        };
        return with_operator(body, scan);
    }
    let children = body.children().into_iter();
    let children = children.map(|child| with_scan_keys(child, keys));
    replace_children_if_necessary(Arc::clone(body), children.collect::<Result<_>>()?).into_flumen()
}

/// A node of Flumen's with another operator, which has the same inputs and expressions.
fn with_operator(
    node: &ExecutionPlanRef,
    operator: impl PhysicalOperator,
) -> Result<ExecutionPlanRef> {
    let node = node.downcast_ref::<OperatorExec>();
    let node = node.ok_or_else(|| Error::internal("a node has no operator"))?;
    Ok(OperatorExec::build(
        Arc::new(operator),
        node.inputs().to_vec(),
        node.exprs().to_vec(),
        Vec::new(),
    ))
}

fn deal_in_turn<T>(items: impl Iterator<Item = T>, tasks: usize) -> Vec<Vec<T>> {
    let mut dealt: Vec<Vec<T>> = (0..tasks).map(|_| Vec::new()).collect();
    for (index, item) in items.enumerate() {
        dealt[index % tasks].push(item);
    }
    dealt
}
