//! The cascade, and what can be asked of it.

use std::time::SystemTime;

use flumen_engine::{Engine, Run};
use flumen_graph::{Flow, Result};
use flumen_taps::{Address, Lock};

use crate::order::Order;
use crate::store::Store;
use crate::{Event, Report, Status, Verification, build, last_run, status, trace, verify};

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
    pub(crate) flows: Vec<Flow>,
    wanted: Vec<String>,
    pub(crate) name: Option<String>,
    pub(crate) state: Option<String>,
    pub(crate) is_forced: bool,
}

/// The flows that are wanted of a cascade, with its state.
pub(crate) struct Selection<'a> {
    pub(crate) cascade: &'a Cascade,
    pub(crate) engine: &'a Engine,
    pub(crate) store: Store,
    pub(crate) order: Order,
    /// Each after those that it needs.
    pub(crate) flows: Vec<usize>,
}

impl Cascade {
    /// These flows, in any order.
    pub fn new(flows: impl IntoIterator<Item = Flow>) -> Self {
        Self {
            flows: flows.into_iter().collect(),
            wanted: Vec::new(),
            name: None,
            state: None,
            is_forced: false,
        }
    }

    /// Only the flows whose names match these globs, and those that they need.
    pub fn only(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            wanted: names.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Gives it a part of the state to itself, from which a run drops what is kept for flows that it no longer has.
    /// Cascades with no name share one part, and so must not give different flows the same name.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// Keeps records and saved work in this folder or URL, in place of `.flumen`.
    pub fn state(self, folder: impl Into<String>) -> Self {
        Self {
            state: Some(folder.into()),
            ..self
        }
    }

    /// Whether to build every flow, and reuse nothing.
    pub fn force(self, is_forced: bool) -> Self {
        Self { is_forced, ..self }
    }

    /// All its flows, as they were given.
    pub fn flows(&self) -> &[Flow] {
        &self.flows
    }

    /// Builds the flows that are stale. It fails with the first flow that does, once the others have had their turn.
    pub fn run(&self, engine: &Engine) -> Result<Report> {
        self.run_with(engine, &mut |_| {})?.into_result()
    }

    /// Builds the flows that are stale, and tells `listener` and `tracing` how it goes. A flow's failure is in the report.
    pub fn run_with(&self, engine: &Engine, listener: &mut dyn FnMut(Event<'_>)) -> Result<Report> {
        let _span = tracing::info_span!(target: "flumen", "run", cascade = self.name).entered();
        let listener = &mut |event: Event<'_>| {
            trace::trace(event);
            listener(event);
        };
        let selection = self.select(engine)?;
        let (lock, started) = (
            take_lock(&selection.store, engine, listener)?,
            SystemTime::now(),
        );
        let report = build::build(&selection, &lock, listener)?;
        // The flows are no worse for it if there can be no report on them.
        let _ = lock
            .check()
            .and_then(|()| last_run::keep(&selection, started, &report));
        Ok(report)
    }

    /// What a run would build, and why. It changes nothing, and does not wait for a run.
    pub fn status(&self, engine: &Engine) -> Result<Status> {
        status::status(&self.select(engine)?)
    }

    /// Builds each flow aside, from scratch, and compares the result with its outputs.
    pub fn verify(
        &self,
        engine: &Engine,
        listener: &mut dyn FnMut(Event<'_>),
    ) -> Result<Verification> {
        let selection = self.select(engine)?;
        let _lock = take_lock(&selection.store, engine, listener)?;
        verify::verify(&selection)
    }

    /// Drops the saved work, and `with_records` the records too, after which every flow is stale. Outputs stay.
    pub fn clean(
        &self,
        engine: &Engine,
        with_records: bool,
        listener: &mut dyn FnMut(Event<'_>),
    ) -> Result<()> {
        let store = Store::new(self, engine)?;
        let _lock = take_lock(&store, engine, listener)?;
        store.clean(with_records)
    }

    /// A run to check, explain or look at flows with. It reads what flows last wrote as a build would: with the
    /// writer's types.
    pub fn start(&self, engine: &Engine) -> Result<Run> {
        let (store, mut run) = (Store::new(self, engine)?, engine.start());
        for flow in &self.flows {
            for output in store
                .record(flow.name())?
                .into_iter()
                .flat_map(|record| record.outputs)
            {
                if let Some(written) = output.written {
                    run.expect(
                        Address::parse(&output.path, &engine.settings().folder)?,
                        written,
                    );
                }
            }
        }
        Ok(run)
    }

    pub(crate) fn select<'a>(&'a self, engine: &'a Engine) -> Result<Selection<'a>> {
        let order = Order::of(&self.flows, &engine.settings().folder)?;
        let (flows, store) = (
            order.sorted(order.select(&self.flows, &self.wanted)?),
            Store::new(self, engine)?,
        );
        store.check_place(self, engine)?;
        Ok(Selection {
            cascade: self,
            engine,
            store,
            order,
            flows,
        })
    }
}

impl Selection<'_> {
    pub(crate) fn flow(&self, flow: usize) -> &Flow {
        &self.cascade.flows[flow]
    }
}

fn take_lock(store: &Store, engine: &Engine, listener: &mut dyn FnMut(Event<'_>)) -> Result<Lock> {
    let mut has_waited = false;
    store.lock(&mut || {
        if !std::mem::replace(&mut has_waited, true) {
            listener(Event::Waiting);
        }
        engine.settings().interrupt.check()
    })
}
