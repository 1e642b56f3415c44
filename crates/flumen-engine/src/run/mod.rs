//! The driver: what can be asked of a run.

mod attempt;
mod built;
mod compare;
mod folder;
mod history;
mod outputs;
mod part_names;
mod persevere;
mod proof;
mod row_hash;
mod scratch;
mod setback;
mod stragglers;
mod together;
mod traps;

use std::sync::Arc;

pub(crate) use attempt::{Attempt, Mode};
pub use built::{Batches, Built, Content, Staged, Summary};
use flumen_graph::{Error, Flow, Params, Pipe, ReadOptions, Result, Source, Step};
use flumen_schemes::Written;
use flumen_taps::{Address, Listed};
pub use folder::Folder;
pub(crate) use folder::copy;
pub(crate) use outputs::Outputs;
pub(crate) use row_hash::RowHash;
pub(crate) use scratch::Scratch;
pub(crate) use setback::{Outcome, Setback};

use crate::bind::{Binder, Graph, Purpose};
use crate::plan::Planner;
use crate::source::{Catalog, Head};
use crate::{Contents, Engine, Explanation, Meter, SavedWork, Seen, Workload};

/// Builds flows, and remembers what it has learned of their sources. Its calls block, on any thread.
pub struct Run {
    engine: Engine,
    catalog: Catalog,
    /// Where spools, spills and reports go, if not in the system's temporary folder.
    scratch: Option<Address>,
    meter: Option<Meter>,
}

impl Run {
    pub(crate) fn new(engine: Engine) -> Self {
        Self {
            catalog: Catalog::new(engine.clone()),
            scratch: engine.settings().scratch.clone(),
            meter: None,
            engine,
        }
    }

    /// Unless the settings name a place, keeps its temporary files in hidden folders beside `place`, where a later
    /// run removes what a killed one left.
    #[must_use]
    pub fn with_scratch(self, place: Address) -> Self {
        Self {
            scratch: self.scratch.or(Some(place)),
            ..self
        }
    }

    /// Keeps its work on each input file, and reuses what earlier runs have kept.
    #[must_use]
    pub fn with_saved_work(mut self, saved_work: SavedWork) -> Self {
        self.catalog.saved_work = Some(saved_work);
        self
    }

    /// Measures the flows that it builds.
    #[must_use]
    pub fn with_meter(self, meter: Meter) -> Self {
        Self {
            meter: Some(meter),
            ..self
        }
    }

    /// Reads only about so many bytes from the start of each source, which is of use for a look at its first rows.
    #[must_use]
    pub fn with_head(mut self, bytes: Option<u64>) -> Self {
        self.catalog.head = bytes.map(|bytes| Head {
            bytes,
            has_left_out: false,
        });
        self
    }

    /// Whether a source has had more than [`with_head`](Self::with_head) allows.
    pub fn has_left_out(&self) -> bool {
        self.catalog
            .head
            .as_ref()
            .is_some_and(|head| head.has_left_out)
    }

    /// Says how a file was written, so that it is read back with exactly those rows and types. It must be said before
    /// a source with that file is first listed.
    pub fn expect(&mut self, file: Address, written: Written) {
        self.catalog.expect(file, &written);
    }

    /// The files of a source. Whatever the run does with that source, it does with this listing.
    pub fn list(&mut self, source: &Source) -> Result<Arc<Vec<Listed>>> {
        self.catalog.list(source)
    }

    /// Each file of a source by the name that messages give it, with its layout as options that read it that way.
    pub fn describe(&mut self, source: &Source) -> Result<Vec<(String, ReadOptions)>> {
        let source = self.catalog.source(source)?;
        Ok(self.catalog.sources[source]
            .files
            .iter()
            .map(|file| (file.shown.clone(), file.profile.options()))
            .collect())
    }

    /// The files of a source, with the content that the flows which have been built found in them.
    pub fn seen(&mut self, source: &Source) -> Result<Vec<Seen>> {
        let source = self.catalog.source(source)?;
        self.catalog.seen(source)
    }

    /// The hashes of files that it knows, and so will not read to find out.
    pub fn contents(&mut self) -> &mut Contents {
        &mut self.catalog.contents
    }

    /// The bytes of sources that it has read, samples and repeats included.
    pub fn bytes_read(&self) -> u64 {
        self.catalog.bytes_read
    }

    /// Finds a flow's first mistake without running it. Steps below one whose fields depend on data are not checked.
    pub fn check(&mut self, flow: &Flow) -> Result<()> {
        let graph = Graph::new(&[flow.tails()], Purpose::Flows)?;
        self.persevere(&graph, |attempt| bind_dry(attempt, &graph).map(drop))
    }

    /// Checks and plans a flow without running it, and from now on takes its sinks to have their fields and no rows.
    /// Returns false, and leaves its sinks as they are, if it has a step whose fields depend on data.
    pub fn foresee(&mut self, flow: &Flow) -> Result<bool> {
        let graph = Graph::new(&[flow.tails()], Purpose::Flows)?;
        self.persevere(&graph, |attempt| {
            let Some(outputs) = bind_dry(attempt, &graph)? else {
                return Ok(false);
            };
            Planner::plan(attempt, &outputs.sinks)?;
            outputs.stand_in(attempt)?;
            Ok(true)
        })
    }

    /// A flow's steps and stages. It runs only those steps whose fields depend on data, such as `crosstab`.
    pub fn explain(&mut self, flow: &Flow) -> Result<Explanation> {
        let graph = Graph::new(&[flow.tails()], Purpose::Flows)?;
        self.persevere(&graph, |attempt| {
            let outputs = Outputs::bind(&mut Binder::bind(attempt, &graph)?, &graph, false)?;
            let jobs = Planner::plan(attempt, &outputs.sinks)?;
            attempt.waves.extend(jobs.waves);
            Ok(Explanation::new(flow, &attempt.waves)?)
        })
    }

    /// What building a flow would take. It saves nothing, and runs only the small sides of joins.
    pub fn forecast(&mut self, flow: &Flow) -> Result<Workload> {
        let graph = Graph::new(&[flow.tails()], Purpose::Flows)?;
        self.persevere(&graph, |attempt| {
            attempt.reuse.forecasts = true;
            if let Some(outputs) = bind_dry(attempt, &graph)? {
                let jobs = Planner::plan(attempt, &outputs.sinks)?;
                attempt.rehearse(&jobs.waves)?;
            }
            Ok(attempt.workload(&graph, &graph.flows[0])?)
        })
    }

    /// Runs a pipe for the sinks, traps and persisted pipes in it.
    pub fn perform(&mut self, pipe: &Pipe) -> Result<Built> {
        self.act(pipe, Purpose::Effects)?.0
    }

    /// As [`perform`](Self::perform), and returns the pipe's rows too.
    pub fn collect(&mut self, pipe: &Pipe) -> Result<(Built, Batches)> {
        let (built, rows) = self.act(pipe, Purpose::Rows)?;
        Ok((
            built?,
            rows.ok_or_else(|| Error::internal("a pipe's rows were not collected"))?,
        ))
    }

    fn act(&mut self, pipe: &Pipe, purpose: Purpose) -> Result<(Result<Built>, Option<Batches>)> {
        let flow = Flow::new("action").tail(pipe);
        let (mut built, rows) = self.compute(&Graph::new(&[flow.tails()], purpose)?, &[&flow])?;
        Ok((built.remove(0), rows))
    }

    fn compute(
        &mut self,
        graph: &Graph,
        flows: &[&Flow],
    ) -> Result<(Vec<Result<Built>>, Option<Batches>)> {
        let (names, params): (Vec<&str>, Vec<Params>) = flows
            .iter()
            .map(|flow| (flow.name(), flow.params().clone()))
            .unzip();
        let writes_folder =
            |step: usize| matches!(graph.step(step), Step::Write(sink) if sink.is_folder());
        self.catalog.hashes =
            self.catalog.saved_work.is_some() || (0..graph.nodes.len()).any(writes_folder);
        let meter = self.meter.clone();
        self.persevere(graph, |attempt| {
            meter
                .iter()
                .for_each(|meter| attempt.measure(meter.round(flows)));
            let mut binder = Binder::bind(attempt, graph)?;
            let outputs = Outputs::bind(&mut binder, graph, true)?;
            let jobs = Planner::plan(binder.attempt, &outputs.sinks)?;
            binder.attempt.run(jobs.waves)?;
            for step in (0..graph.nodes.len()).filter(|&step| writes_folder(step)) {
                binder
                    .sources_of(step)
                    .to_vec()
                    .into_iter()
                    .try_for_each(|source| binder.attempt.catalog.hash(source))?;
            }
            let (mut built, rows) = outputs.finish(&mut binder, graph, &params, jobs.shapes);
            if let (Err(error), Some(built)) = (
                binder.attempt.shelve(graph, &names),
                built.iter_mut().flatten().next(),
            ) {
                built.summary.notes.push(format!(
                    "the next run cannot reuse this one's work: {}",
                    error.message()
                ));
            }
            if built.iter().all(Result::is_ok) {
                binder
                    .persisted
                    .into_iter()
                    .for_each(|(kept, rows)| *kept.slot() = Some(rows));
            }
            Ok((built, rows))
        })
    }
}

/// Binds a graph without running any of it. None if a step's fields depend on data.
fn bind_dry(attempt: &mut Attempt<'_>, graph: &Graph) -> Outcome<Option<Outputs>> {
    attempt.may_run = false;
    match Binder::bind(attempt, graph)
        .and_then(|mut binder| Outputs::bind(&mut binder, graph, false))
    {
        Err(Setback::NeedsData) => Ok(None),
        bound => bound.map(Some),
    }
}
