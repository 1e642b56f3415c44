//! Redoes a keyed subplan, between the phase that saves its inputs and those that scan its result.
//!
//! 1. The cache compares the inputs' chunks with those of the saved result, which gives the keys.
//! 2. Work units of which only the keys were kept are read again, if they hold any of those.
//! 3. The subplan runs over the rows with those keys, and its rows join the rest of the result.
//!
//! If the subplan folds, a key that has only gained rows skips the second step: its rows in the
//! last result stand for its old input.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::physical_plan::replace_children_if_necessary;
use flumen_base::{ContentHash, Error, Result, cores, parallel_map};
use flumen_exec::{
    ChunkScanExec, ChunkTask, ChunkWriteExec, CoGroupExec, ExecutionPlanRef, IntoFlumenResult,
    OperatorExec, PhysicalOperator, ScanExec, ScanKeys, SegmentRead, SegmentTask, assign,
    operator_of, walk,
};
use flumen_incremental::{
    Cache, CacheEntry, InputChunk, KeyedInput, KeyedRequest, KeyedResult, KeyedUpdate, KeysToRedo,
    PipelineRun, WorkUnit,
};
use flumen_plan::{PlannedKeyed, ScratchAllocator, StepId};
use flumen_tables::chunks::{Chunk, ChunkRead, KeySet, SharedKeys};
use flumen_tables::{Catalog, ReportDir, TaskId};
use flumen_taps::{StoredFile, Taps};

use super::reports::Reports;
use super::reuse_log::{KeyedWork, KeysRedone};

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
    pub(super) feed: KeyedFeed,
    pub(super) tasks: BTreeSet<TaskId>,
    /// Which input of the subplan the rows are, and what saves them.
    input: usize,
    writer: ChunkWriteExec,
}

impl Reread {
    /// The units.
    pub(super) fn units(&self) -> impl Iterator<Item = &WorkUnit> {
        let units = self.feed.run.units.iter();
        units.filter(|unit| self.tasks.contains(&unit.task))
    }

    /// Runs the feed's pipeline for the units, with the writer as its only output.
    pub(super) fn job(&self, catalog: &Catalog) -> Result<ExecutionPlanRef> {
        let Self { feed, writer, .. } = self;
        let reads = self.units().map(|unit| {
            SegmentTask::Read(SegmentRead {
                task: unit.task,
                splits: unit.splits_to_read(&catalog[feed.run.source]),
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
    taps: Taps,
    /// The `read` step that the rows of its first input started at.
    pub(super) read: Option<StepId>,
    update: KeyedUpdate,
    /// The keys that are redone and those that are folded, for the tasks, if there are any.
    redone_keys: Option<SharedKeys>,
    folded_keys: Option<SharedKeys>,
    /// For each input of the subplan, the chunks that may hold some of those keys.
    chunks: Vec<Vec<ChunkTask>>,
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
        taps: &Taps,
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
            folds: planned.folds,
            chunk_rows: result_writer(planned)?.chunk_rows,
            memory: memory / KEYS_MEMORY_SHARE,
        };
        let update = cache.start_update(planned.table, &request)?;
        let share = |keys: &Arc<KeySet>| {
            let write = || SharedKeys::write(taps, scratch.folder(), keys);
            (!keys.codes().is_empty()).then(write).transpose()
        };
        let (redone_keys, folded_keys) = match &update.keys {
            KeysToRedo::Only(keys) => (share(&keys.redone)?, share(&keys.folded)?),
            KeysToRedo::All(_) => (None, None),
        };
        let mut chunks = vec![Vec::new(); feeds.len()];
        if folded_keys.is_some() {
            chunks[0].extend(update.outdated_chunks().cloned().map(ChunkTask::Folded));
        }
        let mut run = Self {
            planned,
            taps: taps.clone(),
            read: feeds.iter().flatten().next().and_then(|feed| feed.read),
            update,
            redone_keys,
            folded_keys,
            chunks,
            rereads: Vec::new(),
        };
        for (pipeline, (input, feed)) in inputs.iter().zip(feeds.iter().flatten()).enumerate() {
            run.add_input(pipeline, input, feed, scratch)?;
        }
        Ok(run)
    }

    fn add_input(
        &mut self,
        pipeline: usize,
        input: &KeyedInput,
        feed: &KeyedFeed,
        scratch: &mut ScratchAllocator,
    ) -> Result<()> {
        let places = Vec::from_iter(input.chunks.iter().enumerate());
        let needed = parallel_map(&places, cores(), |&(place, chunk)| {
            Ok(match &self.update.keys {
                KeysToRedo::Only(keys) if !keys.is_new(pipeline, place) => self
                    .may_hold(chunk, &keys.redone)
                    .then(|| ChunkTask::Redone(input.read(chunk))),
                _ => Some(ChunkTask::Whole(input.read(chunk))),
            })
        })?;
        let mut tasks = BTreeSet::new();
        for (chunk, needed) in input.chunks.iter().zip(needed) {
            if chunk.chunk.rows.is_some() {
                self.chunks[input.input].extend(needed);
            } else if needed.is_some() {
                tasks.insert(chunk.task);
            }
        }
        if tasks.is_empty() {
            return Ok(());
        }
        let planned = &self.planned.input_writers[input.input];
        let writer = ChunkWriteExec {
            reports: scratch.report_dir(),
            only_keys: self.redone_keys.clone(),
            ..planned.clone()
        };
        self.rereads.push(Reread {
            feed: feed.clone(),
            tasks,
            input: input.input,
            writer,
        });
        Ok(())
    }

    /// Saved rows are cheap to look at, and the tasks look at their keys in any case. A unit is
    /// read again only if it does hold a key, or if that cannot be told.
    fn may_hold(&self, input: &InputChunk, keys: &KeySet) -> bool {
        let own = &input.chunk.keys;
        keys.overlaps(&own.bounds)
            && (input.chunk.rows.is_some() || own.meets(&self.taps, keys).unwrap_or(true))
    }

    /// What it redoes, for the user.
    pub(super) fn work(&self) -> KeyedWork {
        KeyedWork {
            node: self.planned.step.clone(),
            keys: match &self.update.keys {
                KeysToRedo::Only(keys) => KeysRedone::Changed(keys.count()),
                KeysToRedo::All(reason) => KeysRedone::All(*reason),
            },
            rereads: self.rereads.iter().any(|reread| reread.feed.scans_source),
            only_folds: self.folded_keys.is_some() && self.redone_keys.is_none(),
        }
    }

    /// The files of earlier runs that this one, or the readers of its result, may open.
    pub(super) fn saved_files(&self) -> impl Iterator<Item = &StoredFile> {
        let inputs = self.chunks.iter().flatten();
        let of_inputs = inputs.flat_map(|chunk| chunk.read().files());
        of_inputs.chain(self.update.reused_files())
    }

    /// The job of the subplan itself, once the rereads have run. None if there are no rows for it.
    pub(super) fn job(&mut self) -> Result<Option<ExecutionPlanRef>> {
        for reread in &self.rereads {
            let reports = reread.writer.reports.collect(&self.taps)?.into_values();
            let chunks = reports.flat_map(|report| report.chunks);
            self.chunks[reread.input].extend(chunks.map(ChunkRead::from).map(ChunkTask::Whole));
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
                redone_keys: self.redone_keys.clone(),
                folded_keys: self.folded_keys.clone(),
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

    /// The new result, once the [`job`](Self::job) has run. What a Buffer counted for the other
    /// keys is added to the `reports`.
    pub(super) fn finish(self, reports: &mut Reports) -> Result<KeyedResult> {
        let chunks = |dir: &ReportDir| -> Result<Vec<Chunk>> {
            let reports = reports.read(dir)?.into_iter();
            Ok(reports.flat_map(|(_, report)| report.chunks).collect())
        };
        let written = chunks(&result_writer(self.planned)?.reports)?;
        let Some(buffer) = walk(&self.planned.plan).find_map(operator_of::<CoGroupExec>) else {
            return self.update.finish(written, Vec::new());
        };
        let result = self.update.finish(written, chunks(&buffer.reports)?)?;
        reports.add_counters(buffer.reports.operator, result.kept_counters.clone());
        Ok(result)
    }
}

fn result_writer(planned: &PlannedKeyed) -> Result<&ChunkWriteExec> {
    operator_of(&planned.plan).ok_or_else(|| Error::internal("a result has no writer"))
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
