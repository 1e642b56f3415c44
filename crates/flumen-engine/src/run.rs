//! What can be asked of a run.

use std::sync::Arc;

use flumen_base::{Error, ErrorKind, Result};
use flumen_exec::{Explanation, Meter};
use flumen_graph::{Flow, Pipe, ReadOptions, Sink, Source};
use flumen_incremental::SavedWork;
use flumen_plan::Purpose;
use flumen_schemes::Written;
use flumen_tables::{FileFingerprint, HashCache, PipelineFacts};
use flumen_taps::{Address, ListedFile};

use crate::attempt::{self, BuiltFlows};
use crate::check::CheckPlan;
use crate::driver::Driver;
use crate::dry_run;
use crate::execute::AttemptKind;
use crate::grouping::{Batch, batches};
use crate::output::{Batches, Built};
use crate::runtime::EngineRuntime;
use crate::workload::Workload;

/// The name of the flow as which an action runs its pipe, and is measured.
pub const ACTION_FLOW: &str = "action";

/// Builds flows, and remembers what it has learnt of their sources. Its calls block, on any thread.
pub struct Run {
    driver: Driver,
}

impl Run {
    pub(crate) fn new(runtime: Arc<EngineRuntime>) -> Self {
        Self {
            driver: Driver::new(runtime),
        }
    }

    /// Keeps temporary files in hidden folders beside `place`, where a later run removes what a
    /// killed one left. [`Settings::scratch`](flumen_exec::Settings::scratch) overrides this.
    #[must_use]
    pub fn with_scratch(mut self, place: Address) -> Self {
        let place = self.driver.scratch_place.get_or_insert(place);
        self.driver.catalog.set_scratch_place(Some(place.clone()));
        self
    }

    /// Keeps the work on each input file, and reuses what earlier runs have kept.
    #[must_use]
    pub fn with_saved_work(mut self, saved_work: SavedWork) -> Self {
        self.driver.use_saved_work(saved_work);
        self
    }

    /// Says which pipeline file or cascade the flows are in, for the history of their folders.
    #[must_use]
    pub fn with_pipeline(mut self, pipeline: PipelineFacts) -> Self {
        self.driver.catalog.pipeline = pipeline;
        self
    }

    /// Measures the flows that the run builds.
    #[must_use]
    pub fn with_meter(mut self, meter: Meter) -> Self {
        self.driver.meter = Some(meter);
        self
    }

    /// Reads only about so many bytes from the start of each source, for a look at its first rows.
    #[must_use]
    pub fn with_head(mut self, bytes: Option<u64>) -> Self {
        self.driver.catalog.head_bytes = bytes;
        self
    }

    /// Whether a source has had more than [`with_head`](Self::with_head) allows.
    pub fn has_left_out(&self) -> bool {
        self.driver.catalog.has_left_out()
    }

    /// Says how a file was written, so that it is read back with exactly those rows and types. This
    /// must come before a source with that file is first listed.
    pub fn expect_written(&mut self, file: Address, written: &Written) -> Result<()> {
        self.driver.catalog.expect_written(file, written)
    }

    /// The files of a source. Whatever the run does with that source, it does with this listing.
    pub fn list(&mut self, source: &Source) -> Result<Arc<Vec<ListedFile>>> {
        self.driver.catalog.list(source)
    }

    /// What the table of a sink holds now.
    pub fn list_table(&self, sink: &Sink) -> Result<Vec<ListedFile>> {
        self.driver.catalog.list_table(sink)
    }

    /// Each segment of a source by its name, with its layout as the options that read it that way.
    pub fn describe(&mut self, source: &Source) -> Result<Vec<(String, ReadOptions)>> {
        let id = self.driver.open_source(source)?;
        let source = &self.driver.catalog[id];
        Ok(source
            .segments()
            .map(|segment| (segment.name.into(), source.layout(segment.id)))
            .collect())
    }

    /// The segments of a source, with the content that the run's flows have found in them.
    pub fn fingerprints(&mut self, source: &Source) -> Result<Vec<FileFingerprint>> {
        let id = self.driver.open_source(source)?;
        self.driver.catalog[id].complete_fingerprints()?;
        let source = &self.driver.catalog[id];
        Ok(source
            .segments()
            .map(|segment| source.recorded(segment.id))
            .collect())
    }

    /// The hashes of files that the run knows, and so will not read to find out.
    pub fn hashes(&self) -> &HashCache {
        self.driver.catalog.hashes()
    }

    /// The bytes of sources that the run has read, samples and restarts included.
    pub fn bytes_read(&self) -> u64 {
        self.driver.catalog.bytes_read()
    }

    /// Finds a flow's first mistake without running it. The steps below one whose fields depend on
    /// data are not checked.
    pub fn check(&mut self, flow: &Flow) -> Result<()> {
        self.driver
            .run(&[flow], Purpose::Flows, AttemptKind::Check, dry_run::check)
    }

    /// Checks and plans a flow without running it, and from now on takes its sinks to have their
    /// fields and no rows. Returns false, and leaves its sinks as they are, if it has a step whose
    /// fields depend on data.
    pub fn plan_dry(&mut self, flow: &Flow) -> Result<bool> {
        self.driver.run(
            &[flow],
            Purpose::Flows,
            AttemptKind::Check,
            dry_run::plan_with_placeholders,
        )
    }

    /// A flow's steps and stages. Only the steps whose fields depend on data are run, such as
    /// `crosstab`.
    pub fn explain(&mut self, flow: &Flow) -> Result<Explanation> {
        let (lowered, purpose) = self.lower(flow)?;
        self.driver.run(
            &[&lowered],
            purpose,
            AttemptKind::Explain,
            |executor, context| dry_run::explain(flow, executor, context),
        )
    }

    /// As [`explain`](Self::explain), for a pipe that an action runs, which is never a check.
    pub fn explain_pipe(&mut self, pipe: &Pipe) -> Result<Explanation> {
        let flow = Flow::new("pipe").tail(pipe);
        self.driver.run(
            &[&flow],
            Purpose::Flows,
            AttemptKind::Explain,
            |executor, context| dry_run::explain(&flow, executor, context),
        )
    }

    /// Estimates how much building a flow would read. This saves nothing. It runs the small sides
    /// of joins, and may read the keys of changed files.
    pub fn estimate(&mut self, flow: &Flow) -> Result<Workload> {
        let (lowered, purpose) = self.lower(flow)?;
        self.driver.run(
            &[&lowered],
            purpose,
            AttemptKind::Estimate,
            dry_run::estimate,
        )
    }

    /// Runs a pipe for the sinks, traps and persisted pipes in it.
    pub fn perform(&mut self, pipe: &Pipe) -> Result<Built> {
        let flow = Flow::new(ACTION_FLOW).tail(pipe);
        self.build_once(&[&flow], Purpose::Effects)?.flows.remove(0)
    }

    /// As [`perform`](Self::perform), and returns the pipe's rows too.
    pub fn collect(&mut self, pipe: &Pipe) -> Result<(Built, Batches)> {
        self.collect_last_tail(&Flow::new(ACTION_FLOW).tail(pipe))
    }

    /// Runs flows together, so that what they share is computed once, and stages their sinks. Each
    /// flow fails alone.
    pub fn build(&mut self, flows: &[&Flow]) -> Vec<Result<Built>> {
        let batches = batches(&mut self.driver, flows);
        let mut build_together = |batch: Batch| {
            let members = flows.iter().zip(&batches).filter(|(_, own)| **own == batch);
            let members = Vec::from_iter(members.map(|(flow, _)| *flow));
            self.build_or_bisect(&members).into_iter()
        };
        let mut common = build_together(Batch::Common);
        let mut reading_everything = build_together(Batch::ReadsEverything);
        let mut built = Vec::new();
        for (flow, batch) in flows.iter().zip(batches) {
            match (batch, CheckPlan::of(flow)) {
                (_, Some(check)) => built.push(self.build_check(flow, &check)),
                (Batch::Alone, _) => built.extend(self.build_or_bisect(&[flow])),
                (Batch::Common, _) => built.extend(common.next()),
                (Batch::ReadsEverything, _) => built.extend(reading_everything.next()),
            }
        }
        built
    }

    /// An error does not say which flow it belongs to, so after one each half is built by itself.
    fn build_or_bisect(&mut self, flows: &[&Flow]) -> Vec<Result<Built>> {
        if flows.is_empty() {
            return Vec::new();
        }
        match self.build_once(flows, Purpose::Flows) {
            Ok(built) => built.flows,
            Err(error) if flows.len() == 1 || error.kind() == ErrorKind::Cancelled => {
                self.driver.cache.roll_back();
                flows.iter().map(|_| Err(error.clone())).collect()
            }
            Err(_) => {
                let halves = flows.chunks(flows.len().div_ceil(2));
                halves.flat_map(|half| self.build_or_bisect(half)).collect()
            }
        }
    }

    /// The flow that is planned in place of `flow`, and what it is run for.
    fn lower(&mut self, flow: &Flow) -> Result<(Flow, Purpose)> {
        match CheckPlan::of(flow) {
            Some(check) => self.check(flow).map(|()| (check.counts, Purpose::Rows)),
            None => Ok((flow.clone(), Purpose::Flows)),
        }
    }

    fn build_check(&mut self, flow: &Flow, check: &CheckPlan) -> Result<Built> {
        // A mistake is reported of the steps that the user wrote, and not of the lowered ones.
        self.check(flow)?;
        let counted = self.collect_last_tail(&check.counts);
        let (built, counts) = counted.inspect_err(|_| self.driver.cache.roll_back())?;
        check.judge(counts, |flow| Ok(self.collect_last_tail(flow)?.1))?;
        Ok(built)
    }

    fn collect_last_tail(&mut self, flow: &Flow) -> Result<(Built, Batches)> {
        let BuiltFlows { mut flows, rows } = self.build_once(&[flow], Purpose::Rows)?;
        let rows = rows.ok_or_else(|| Error::internal("a pipe's rows were not collected"));
        Ok((flows.remove(0)?, rows?))
    }

    fn build_once(&mut self, flows: &[&Flow], purpose: Purpose) -> Result<BuiltFlows> {
        self.driver
            .run(flows, purpose, AttemptKind::Build, |executor, context| {
                attempt::build(flows, executor, context)
            })
    }
}
