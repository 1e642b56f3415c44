//! The public entry point: [`Cascade`], its options and its commands.

use std::time::{Duration, SystemTime};

use flumen_base::Result;
use flumen_engine::{Engine, Run};
use flumen_graph::{Flow, Step};
use flumen_taps::{Address, ListedFile, Lock};

use crate::definition::CascadeDefinition;
use crate::last_run::LastRun;
use crate::links::Links;
use crate::report::{Event, Report};
use crate::selection::SelectedFlows;
use crate::state_dir::StateDir;
use crate::status::Status;
use crate::verify::Verification;
use crate::{runner, status, trace, verify};

/// How long the parts that a run has set aside are spared by [`Cascade::clean`].
const SET_ASIDE_LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// Flows, ordered by the taps that they write and read, and skipped when they are up to date.
///
/// ```no_run
/// use flumen_cascade::Cascade;
/// use flumen_engine::Engine;
/// use flumen_graph::{Flow, Pipe, count};
///
/// let visits = Pipe::read("logs/*.jsonl").group_by(["page"]).every("visits", count());
/// let cascade = Cascade::new([Flow::new("visits").sink(&visits, "visits.csv")]);
/// // From its second run on, this reads only the logs that are new or have changed.
/// let report = cascade.run(&Engine::new()?)?;
/// println!("{:?}: {:?}", report.flows[0].state, report.flows[0].reasons);
/// # Ok::<(), flumen_graph::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Cascade {
    definition: CascadeDefinition,
}

impl Cascade {
    /// A cascade of these flows, which may be given in any order.
    pub fn new(flows: impl IntoIterator<Item = Flow>) -> Self {
        let definition = CascadeDefinition {
            flows: flows.into_iter().collect(),
            ..CascadeDefinition::default()
        };
        Self { definition }
    }

    /// Adds flows before those that the cascade has.
    pub fn with_flows(mut self, flows: impl IntoIterator<Item = Flow>) -> Self {
        self.definition.flows = flows.into_iter().chain(self.definition.flows).collect();
        self
    }

    /// Selects only the flows whose names match these globs, and the flows that they need.
    pub fn only(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.definition.patterns = names.into_iter().map(Into::into).collect();
        self
    }

    /// Gives the cascade a folder of its own within the state.
    ///
    /// A run of a named cascade deletes the records and saved work of flows that the cascade no
    /// longer has. Unnamed cascades share one folder, so they must not give different flows the
    /// same name.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.definition.name = Some(name.into());
        self
    }

    /// Keeps records and saved work in this folder or URL, in place of `.flumen`.
    pub fn state(mut self, folder: impl Into<String>) -> Self {
        self.definition.state = Some(folder.into());
        self
    }

    /// Sets whether to build every flow and reuse nothing.
    pub fn force(mut self, is_forced: bool) -> Self {
        self.definition.is_forced = is_forced;
        self
    }

    /// All the flows, selected or not, in the order in which they were given.
    pub fn flows(&self) -> &[Flow] {
        self.definition.flows.as_raw_slice()
    }

    /// Builds the stale flows.
    ///
    /// If a flow fails, the flows that do not need it are still built, and then the first error is
    /// returned.
    pub fn run(&self, engine: &Engine) -> Result<Report> {
        self.run_with(engine, &mut |_| {})?.into_result()
    }

    /// Builds the stale flows, and sends each [`Event`] to `listener` and to `tracing`.
    ///
    /// A flow's failure is not an `Err`: look for it in the report.
    pub fn run_with(&self, engine: &Engine, listener: &mut dyn FnMut(Event<'_>)) -> Result<Report> {
        let name = &self.definition.name;
        let _span = tracing::info_span!(target: "flumen", "run", cascade = name).entered();
        let listener = &mut |event: Event<'_>| {
            trace::log_event(event);
            listener(event);
        };
        let selected = self.select(engine)?;
        let lock = acquire_lock(&selected.state, engine, listener)?;
        let started = SystemTime::now();
        let report = runner::run(&selected, &lock, listener)?;
        if lock.check().is_ok() {
            // Only `flumen report` reads this file, so a failure to write it does not fail the run.
            let last_run = selected.describe_run(started, &report);
            let _ = selected.state.write_last_run(last_run);
        }
        Ok(report)
    }

    /// Says what a run would build, and why, without changing anything or waiting for the lock.
    pub fn status(&self, engine: &Engine) -> Result<Status> {
        status::status(&self.select(engine)?)
    }

    /// Builds each flow from scratch in a temporary place, and compares the result with the flow's
    /// published outputs.
    pub fn verify(
        &self,
        engine: &Engine,
        listener: &mut dyn FnMut(Event<'_>),
    ) -> Result<Verification> {
        let selected = self.select(engine)?;
        let _lock = acquire_lock(&selected.state, engine, listener)?;
        verify::verify(&selected)
    }

    /// Deletes the saved work, and the parts that were set aside from output folders 30 days ago or
    /// more. `with_records` deletes the records too, which makes every flow stale. Outputs are
    /// never deleted.
    pub fn clean(
        &self,
        engine: &Engine,
        with_records: bool,
        listener: &mut dyn FnMut(Event<'_>),
    ) -> Result<()> {
        let state = StateDir::new(&self.definition, engine)?;
        let _lock = acquire_lock(&state, engine, listener)?;
        state.clean(with_records)?;
        let settings = engine.settings();
        for pipe in self.flows().iter().flat_map(Flow::pipes) {
            if let Step::Write(sink) = pipe.step()
                && sink.is_folder()
            {
                let folder = Address::parse(&sink.path, &settings.folder)?;
                let removed =
                    (settings.services.taps).remove_set_aside(&folder, SET_ASIDE_LIFETIME);
                removed.map_err(|error| error.at(pipe.location()))?;
            }
        }
        Ok(())
    }

    /// Starts an engine run with which to check, explain or preview flows.
    ///
    /// Like a build, the run reads the outputs of flows with the types that they were written with.
    pub fn start(&self, engine: &Engine) -> Result<Run> {
        let state = StateDir::new(&self.definition, engine)?;
        let mut run = engine.start();
        for flow in self.flows() {
            let Some(record) = state.read_record(flow.name())? else {
                continue;
            };
            for output in record.outputs {
                if let Some(written) = output.written {
                    let address = Address::parse(&output.path, &engine.settings().folder)?;
                    run.expect_written(address, &written)?;
                }
            }
        }
        Ok(run)
    }

    /// What happened in the last run, if there has been one.
    pub fn last_run(&self, engine: &Engine) -> Result<Option<LastRun>> {
        StateDir::new(&self.definition, engine)?.read_last_run()
    }

    /// The selected flows with what they read and write, each after the flows that it needs.
    ///
    /// The answer comes from the flows' paths alone, so nothing is listed or read.
    pub fn links(&self, engine: &Engine) -> Result<Vec<(&Flow, Links)>> {
        let selected = self.select(engine)?;
        let flows = &self.definition.flows;
        let with_links = |&id| (&flows[id], selected.links(id));
        Ok(selected.ids.iter().map(with_links).collect())
    }

    /// Lists the input files of the selected flows, apart from the files that flows write.
    ///
    /// As long as this list and the flows stay the same, no input has changed. A source that cannot
    /// be listed counts as having no files.
    pub fn inputs(&self, engine: &Engine) -> Result<Vec<ListedFile>> {
        Ok(self.select(engine)?.external_inputs())
    }

    fn select<'a>(&'a self, engine: &'a Engine) -> Result<SelectedFlows<'a>> {
        SelectedFlows::new(&self.definition, engine)
    }
}

/// Takes the lock on the state. If another run holds it, sends [`Event::Waiting`] once, and waits
/// until the lock is free or the engine is interrupted.
fn acquire_lock(
    state: &StateDir,
    engine: &Engine,
    listener: &mut dyn FnMut(Event<'_>),
) -> Result<Lock> {
    let mut has_notified = false;
    state.lock(&mut || {
        if !has_notified {
            has_notified = true;
            listener(Event::Waiting);
        }
        engine.settings().interrupt.check()
    })
}
