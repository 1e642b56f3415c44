//! The driver's loop: attempts, one after another, until all the guesses of one hold.

use std::collections::HashMap;
use std::sync::Arc;

use flumen_base::{ContentHash, Error, ErrorKind, Result, catch_panic, digest};
use flumen_exec::Meter;
use flumen_graph::{Flow, Secret, Source, Step};
use flumen_incremental::{Cache, SavedWork};
use flumen_plan::{
    AttemptError, AttemptResult, BindInputs, PlanContext, Purpose, RestartCause, StepGraph, StepId,
};
use flumen_tables::{Catalog, Services, SourceId};
use flumen_taps::Address;

use crate::epoch::EPOCH;
use crate::execute::{AttemptKind, Executor, JobSubmitter};
use crate::function_work::{
    expected_fields, open_saved_calls, remove_unused_calls, unconfirmed_fields,
};
use crate::learner::Learner;
use crate::runtime::EngineRuntime;

/// Binding and planning recurse along a flow. Only the pages that are touched take memory.
const DRIVER_STACK_BYTES: usize = 512 << 20;

/// The state that all the attempts of a run share: the open sources, and their saved work.
pub(crate) struct Driver {
    runtime: Arc<EngineRuntime>,
    pub(crate) catalog: Catalog,
    pub(crate) cache: Cache,
    /// Scratch folders are made beside this path. With `None`, they go in the system's temporary
    /// folder.
    pub(crate) scratch_place: Option<Address>,
    pub(crate) meter: Option<Meter>,
}

/// What every attempt at some flows starts from.
struct PreparedFlows<'a> {
    flows: &'a [&'a Flow],
    kind: AttemptKind,
    graph: StepGraph,
    /// The engine's services, with the operations that were given to the steps.
    services: Arc<Services>,
    sources: HashMap<StepId, SourceId>,
}

impl Driver {
    pub(crate) fn new(runtime: Arc<EngineRuntime>) -> Self {
        let settings = &runtime.settings;
        let mut catalog = Catalog::new(settings.services.clone(), &settings.folder);
        catalog.set_scratch_place(settings.scratch.clone());
        Self {
            catalog,
            cache: Cache::new(settings.services.taps.clone(), &EPOCH, None),
            scratch_place: settings.scratch.clone(),
            meter: None,
            runtime,
        }
    }

    pub(crate) fn use_saved_work(&mut self, saved_work: SavedWork) {
        let taps = self.runtime.settings.services.taps.clone();
        self.cache = Cache::new(taps, &EPOCH, Some(saved_work));
    }

    /// Takes the snapshot of a source, unless the run has it already.
    pub(crate) fn open_source(&mut self, source: &Source) -> Result<SourceId> {
        self.cache.open_source(&mut self.catalog, source)
    }

    /// Calls `attempt` for these flows until it succeeds or fails for good.
    pub(crate) fn run<T: Send>(
        &mut self,
        flows: &[&Flow],
        purpose: Purpose,
        kind: AttemptKind,
        attempt: impl Fn(&mut Executor<'_>, &mut PlanContext<'_>) -> AttemptResult<T> + Send,
    ) -> Result<T> {
        on_driver_thread(move || {
            let prepared = self.prepare(flows, purpose, kind)?;
            let names: Vec<&str> = flows.iter().map(|flow| flow.name()).collect();
            let plan_key = self.plan_key(&prepared.graph)?;
            let mut learner = Learner::new(self.cache.modes(&names, plan_key)?);
            let calls_python = |step| matches!(prepared.graph.step(step), Step::Python(_));
            if prepared.graph.steps.indices().any(calls_python) {
                learner.expect_function_fields(self.cache.function_fields()?);
                if let Some(store) = self.cache.calls() {
                    let may_write = kind == AttemptKind::Build;
                    let places = open_saved_calls(&store, flows, &prepared.graph, may_write)?;
                    learner.use_saved_calls(places);
                }
            }
            loop {
                match self.try_once(&prepared, &learner, &attempt) {
                    Ok(done) => {
                        if kind == AttemptKind::Build {
                            // If this cannot be written, the next run only has to learn it again.
                            let _ = self.cache.remember_modes(&names, plan_key, learner.modes());
                        }
                        return Ok(done);
                    }
                    // Learning fails if the cause holds nothing new, so the loop ends.
                    Err(AttemptError::Restart(cause)) => {
                        learner.learn(cause, &mut self.catalog, &mut self.cache)?
                    }
                    Err(AttemptError::Failed(error)) => return Err(error),
                    Err(AttemptError::NeedsData) => {
                        return Err(Error::internal(
                            "a dry run did not stop at a step that needs data",
                        ));
                    }
                }
            }
        })
        .map_err(Secret::redact_error)
    }

    /// Merges the flows' equal steps into one graph, and takes a snapshot of each source.
    fn prepare<'a>(
        &mut self,
        flows: &'a [&'a Flow],
        purpose: Purpose,
        kind: AttemptKind,
    ) -> Result<PreparedFlows<'a>> {
        let mut services = self.runtime.settings.services.clone();
        let graph = StepGraph::new(flows, purpose, &services.operations)?;
        services
            .operations
            .adopt(graph.steps.iter().map(|node| &node.pipe));

        let is_folder = |step| matches!(graph.step(step), Step::Write(sink) if sink.is_folder());
        let writes_folder = graph.steps.indices().any(is_folder);
        if kind == AttemptKind::Build {
            self.catalog.fingerprints_scans = self.cache.is_enabled() || writes_folder;
        }
        let mut sources = HashMap::new();
        for (step, source) in graph.reads() {
            let location = graph.steps[step].pipe.location();
            sources.insert(
                step,
                self.open_source(source)
                    .map_err(|error| error.at(location))?,
            );
        }
        Ok(PreparedFlows {
            flows,
            kind,
            graph,
            services: Arc::new(services),
            sources,
        })
    }

    /// The key under which learnt modes are remembered: a hash of the steps, the memory limit and
    /// the parallelism, which together decide whether the default plan fails.
    fn plan_key(&self, graph: &StepGraph) -> Result<ContentHash> {
        let steps: Vec<_> = graph
            .steps
            .iter()
            .map(|node| (node.pipe.step(), &node.inputs))
            .collect();
        let settings = &self.runtime.settings;
        digest(&(steps, settings.memory, settings.parallelism))
    }

    /// One attempt, with a scratch folder and ids of its own. Nothing of a failed attempt remains
    /// but what the catalog has learnt about the sources.
    fn try_once<T>(
        &mut self,
        prepared: &PreparedFlows<'_>,
        learner: &Learner,
        attempt: impl Fn(&mut Executor<'_>, &mut PlanContext<'_>) -> AttemptResult<T>,
    ) -> AttemptResult<T> {
        let mut session = self.runtime.session.clone();
        // This fixes the value of `now()`.
        session.mark_start_execution();
        let inputs = BindInputs {
            settings: &self.runtime.settings,
            services: &prepared.services,
            session: &session,
            hints: learner.hints(),
            sources: &prepared.sources,
        };
        let metrics = match &self.meter {
            Some(meter) if prepared.kind == AttemptKind::Build => {
                Some(meter.start_attempt(prepared.flows))
            }
            _ => None,
        };
        let submitter = JobSubmitter::new(
            &self.runtime,
            Arc::clone(&prepared.services),
            self.scratch_place.as_ref(),
            metrics,
        )?;
        let calls = self.cache.calls();
        let mut context = PlanContext::new(&mut self.catalog, submitter.scratch().folder().clone());
        let mut executor = Executor::new(
            &prepared.graph,
            inputs,
            prepared.kind,
            &mut self.cache,
            submitter,
        );

        let outcome = attempt(&mut executor, &mut context);
        // Sampled types are the only restart cause that needs a job: the survey of the source.
        if let Err(AttemptError::Restart(RestartCause::SampledTypes { sources })) = &outcome {
            for &source in sources {
                executor.survey(source, &mut context)?;
            }
        }
        let is_built = outcome.is_ok() && prepared.kind == AttemptKind::Build;
        if is_built || may_be_due_to_fields(&outcome) {
            let stale = unconfirmed_fields(learner.remembered_fields(), &executor, &context);
            if !stale.is_empty() {
                return Err(RestartCause::StaleFunctionFields(stale).into());
            }
        }
        if let Some(store) = calls.filter(|_| is_built) {
            // What fails here is done by the next build.
            let _ = remove_unused_calls(&store, prepared.flows, &executor, &context);
            drop(executor);
            let _ = self
                .cache
                .remember_function_fields(&expected_fields(&context));
        }
        outcome
    }
}

/// Whether an attempt's failure could come from outdated result fields of a Python function, which
/// an earlier run recorded.
fn may_be_due_to_fields<T>(outcome: &AttemptResult<T>) -> bool {
    use ErrorKind::{Data, Mistake, Operation};
    let (Err(AttemptError::Failed(error))
    | Err(AttemptError::Restart(RestartCause::ExpressionFailed(error)))) = outcome
    else {
        return false;
    };
    matches!(error.kind(), Data | Mistake | Operation)
}

/// Runs `work` on a thread that may block, even inside a Tokio runtime, and may recurse deeply.
fn on_driver_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .name("flumen-driver".into())
            .stack_size(DRIVER_STACK_BYTES);
        let ended = thread.spawn_scoped(scope, || catch_panic(work))?.join();
        ended.unwrap_or_else(|_| Err(Error::internal("the driver died")))
    })
}
