//! The driver: it tries flows until an attempt's guesses all hold.

mod attempt;
mod built;
mod outputs;
mod proof;
mod scratch;
mod setback;
mod traps;

use std::sync::Arc;

pub(crate) use attempt::{Attempt, Mode};
pub use built::{Batches, Built, Content, Staged, Summary};
use flumen_graph::{Error, ErrorKind, Flow, Pipe, Result};
use flumen_schemes::Written;
use flumen_taps::Address;
pub(crate) use outputs::Outputs;
pub(crate) use scratch::Scratch;
pub(crate) use setback::{Outcome, Setback};

use crate::bind::{Binder, Graph};
use crate::error::contain;
use crate::plan::Planner;
use crate::source::Catalog;
use crate::{Engine, Explanation};

/// Each wrong guess is corrected for good, so a run that needs this many attempts is not getting anywhere.
const MOST_ATTEMPTS: usize = 64;
/// Planning recurses along a flow. Only the pages that are touched count.
const DRIVER_STACK: usize = 512 << 20;

/// Builds flows, and remembers what it has learned of their sources. Its calls block, on any thread.
pub struct Run {
    engine: Engine,
    catalog: Catalog,
    /// Where spools, spills and reports go, if not in the system's temporary folder.
    scratch: Option<Address>,
}

impl Run {
    pub(crate) fn new(engine: Engine) -> Self {
        Self { catalog: Catalog::new(engine.clone()), scratch: engine.settings().scratch.clone(), engine }
    }

    /// Unless the settings name a place, keeps its temporary files in hidden folders beside `place`, where a later
    /// run removes what a killed one left.
    #[must_use]
    pub fn with_scratch(self, place: Address) -> Self {
        Self { scratch: self.scratch.or(Some(place)), ..self }
    }

    /// Says how a file was written, so that it is read back with exactly those rows and types.
    pub fn expect(&mut self, file: Address, written: Written) {
        self.catalog.expect(file, written);
    }

    /// The bytes of sources that it has read, samples and repeats included.
    pub fn bytes_read(&self) -> u64 {
        self.catalog.bytes_read
    }

    /// Finds a flow's first mistake without running it. Steps below one whose fields depend on data are not checked.
    pub fn check(&mut self, flow: &Flow) -> Result<()> {
        let graph = Graph::new(&[flow.tails()], false, false)?;
        self.persevere(&graph, |attempt| {
            attempt.may_run = false;
            match Binder::bind(attempt, &graph).and_then(|mut binder| Outputs::bind(&mut binder, &graph, false, false))
            {
                Ok(_) | Err(Setback::NeedsData) => Ok(()),
                Err(setback) => Err(setback),
            }
        })
    }

    /// A flow's steps and stages. It runs only those steps whose fields depend on data, such as `crosstab`.
    pub fn explain(&mut self, flow: &Flow) -> Result<Explanation> {
        let graph = Graph::new(&[flow.tails()], false, false)?;
        self.persevere(&graph, |attempt| {
            let outputs = Outputs::bind(&mut Binder::bind(attempt, &graph)?, &graph, false, false)?;
            let jobs = Planner::plan(attempt, &outputs.sinks)?;
            attempt.waves.extend(jobs.waves);
            Ok(Explanation::new(flow.name(), &graph, &attempt.waves))
        })
    }

    /// Runs flows together, so that what they share is computed once, and stages their sinks. Each fails alone.
    pub fn build(&mut self, flows: &[&Flow]) -> Vec<Result<Built>> {
        let tails: Vec<&[Pipe]> = flows.iter().map(|flow| flow.tails()).collect();
        match self.compute(&tails, false, false) {
            Ok((built, _)) => built,
            Err(error) if flows.len() == 1 || error.kind() == ErrorKind::Cancelled => {
                flows.iter().map(|_| Err(error.clone())).collect()
            }
            // An error does not say whose it is, but halving finds out.
            Err(_) => flows.chunks(flows.len().div_ceil(2)).flat_map(|half| self.build(half)).collect(),
        }
    }

    /// Runs a pipe for the sinks, traps and persisted pipes in it.
    pub fn perform(&mut self, pipe: &Pipe) -> Result<Built> {
        self.compute(&[std::slice::from_ref(pipe)], true, false)?.0.remove(0)
    }

    /// As [`perform`](Self::perform), and returns the pipe's rows too.
    pub fn collect(&mut self, pipe: &Pipe) -> Result<(Built, Batches)> {
        let (mut built, rows) = self.compute(&[std::slice::from_ref(pipe)], true, true)?;
        Ok((built.remove(0)?, rows.ok_or_else(|| Error::internal("a pipe's rows were not collected"))?))
    }

    fn compute(
        &mut self,
        flows: &[&[Pipe]],
        persists: bool,
        collects: bool,
    ) -> Result<(Vec<Result<Built>>, Option<Batches>)> {
        let graph = Graph::new(flows, persists, collects)?;
        self.persevere(&graph, |attempt| {
            let mut binder = Binder::bind(attempt, &graph)?;
            let outputs = Outputs::bind(&mut binder, &graph, true, collects)?;
            let jobs = Planner::plan(binder.attempt, &outputs.sinks)?;
            binder.attempt.run(jobs.waves)?;
            let (built, rows) = outputs.finish(&binder, &graph, jobs.shapes);
            if built.iter().all(Result::is_ok) {
                binder.persisted.into_iter().for_each(|(kept, rows)| *kept.slot() = Some(rows));
            }
            Ok((built, rows))
        })
    }

    /// Makes attempts, on a thread that may block and recurse, until one succeeds or nothing more can be tried.
    fn persevere<T: Send>(&mut self, graph: &Graph, work: impl Fn(&mut Attempt<'_>) -> Outcome<T> + Send) -> Result<T> {
        let mut services = self.engine.settings().services.clone();
        services.operations.adopt(graph.nodes.iter().map(|node| &node.pipe));
        let services = Arc::new(services);
        let attempts = move || {
            let mut mode = Mode::default();
            for _ in 0..MOST_ATTEMPTS {
                let mut attempt =
                    Attempt::new(&self.engine, &mut self.catalog, &services, self.scratch.as_ref(), mode)?;
                match work(&mut attempt) {
                    Ok(done) => return Ok(done),
                    Err(Setback::Again | Setback::NeedsData) => {}
                    Err(Setback::Crashed(error)) if error.kind() == ErrorKind::Memory && !mode.frugal => {
                        mode.frugal = true
                    }
                    Err(Setback::Crashed(error)) if error.kind() == ErrorKind::Data && !mode.careful => {
                        mode.careful = true
                    }
                    Err(Setback::Crashed(error) | Setback::Failed(error)) => return Err(error),
                }
            }
            Err(Error::data("the input keeps changing while it is read")
                .with_hint("`settle` leaves out files that are still being written"))
        };
        std::thread::scope(|scope| {
            let driver = std::thread::Builder::new().name("flumen-driver".into()).stack_size(DRIVER_STACK);
            driver
                .spawn_scoped(scope, || contain(attempts))?
                .join()
                .unwrap_or_else(|_| Err(Error::internal("the driver died")))
        })
    }
}
