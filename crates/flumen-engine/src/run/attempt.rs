//! One try at some flows, under one set of guesses.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use flumen_graph::{ErrorKind, Result};
use flumen_taps::Address;
use futures::{StreamExt, TryStreamExt, stream};

use super::stragglers::Stragglers;
use super::{Outcome, Scratch, Setback};
use crate::error::Ours;
use crate::exec::{Arrangement, Desk, OnBad, Plan, Report, Shape, Spool};
use crate::meter::Round;
use crate::plan::{Leaf, Node, PlannedScan, Planner, Rows, Shared, Spooled};
use crate::reuse::Reuse;
use crate::source::Catalog;
use crate::{Engine, Services};

/// So many batches must fit in the memory of a partition, for a sort or a join to get on.
const MIN_BATCHES: usize = 32;

/// How an attempt plans. Each is turned on by the failure that it deals with.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mode {
    /// Rows carry their origin and each step is computed where it stands, to find the row that fails.
    pub(crate) careful: bool,
    /// Joins sort and merge, and so can spill.
    pub(crate) frugal: bool,
}

pub(crate) struct Attempt<'r> {
    pub(crate) engine: &'r Engine,
    pub(crate) catalog: &'r mut Catalog,
    pub(crate) services: Arc<Services>,
    pub(crate) session: SessionState,
    pub(crate) mode: Mode,
    pub(crate) may_run: bool,
    place: Option<&'r Address>,
    runtime: Arc<RuntimeEnv>,
    round: Option<Arc<Round>>,
    numbers: usize,
    /// How many splits have been numbered.
    pub(crate) splits: u32,
    pub(crate) reuse: Reuse,
    pub(crate) shared: Vec<Shared>,
    /// The text fields that are ordered by, as source and field.
    pub(crate) ordered: BTreeSet<(usize, usize)>,
    /// The sources that are a program's output, whose lines are no lines of the user's files.
    pub(crate) printed: HashSet<usize>,
    pub(crate) scans: Vec<PlannedScan>,
    /// The operators whose reports may hold bad rows or counters.
    pub(crate) watched: Vec<Watched>,
    /// For each split that has been proven: its source, its file, and what to add to the lines that its task counted.
    pub(super) proven: HashMap<u32, (usize, usize, u64)>,
    /// The jobs that have run.
    pub(super) waves: Vec<Vec<Plan>>,
    // These come last: the jobs are dropped, then their tasks end, and only then does their folder go.
    stragglers: Stragglers,
    pub(super) scratch: Scratch,
}

pub(crate) struct Watched {
    pub(super) step: usize,
    pub(crate) desk: Desk,
    pub(super) on_bad: OnBad,
    pub(crate) reports: Vec<Report>,
}

impl<'r> Attempt<'r> {
    pub(super) fn new(
        engine: &'r Engine,
        catalog: &'r mut Catalog,
        services: &Arc<Services>,
        place: Option<&'r Address>,
        mode: Mode,
        reuse: Reuse,
    ) -> Result<Self> {
        let scratch = Scratch::new(&services.taps, place)?;
        let spills = scratch
            .folder()
            .local_path()
            .map_or(DiskManagerMode::OsTmpDirectory, |path| {
                DiskManagerMode::Directories(vec![path.into()])
            });
        let disk = DiskManagerBuilder::default()
            .with_mode(spills)
            .with_max_temp_directory_size(u64::MAX);
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::clone(engine.pool()))
            .with_disk_manager_builder(disk)
            .build_arc()
            .ours()?;
        let stragglers = Stragglers::of(&runtime);
        let mut session = engine.session().clone();
        session.mark_start_execution();
        session.config_mut().set_extension(Arc::clone(services));
        Ok(Self {
            engine,
            catalog,
            services: Arc::clone(services),
            session,
            mode,
            may_run: true,
            place,
            runtime,
            round: None,
            numbers: 0,
            splits: 0,
            reuse,
            shared: Vec::new(),
            ordered: BTreeSet::new(),
            printed: HashSet::new(),
            scans: Vec::new(),
            watched: Vec::new(),
            proven: HashMap::new(),
            waves: Vec::new(),
            stragglers,
            scratch,
        })
    }

    /// Has its jobs measured.
    pub(super) fn measure(&mut self, round: Arc<Round>) {
        self.session
            .config_mut()
            .set_extension(Arc::clone(&round.laps));
        self.round = Some(round);
    }

    pub(crate) fn new_scratch(&self) -> Result<Scratch> {
        Scratch::new(&self.services.taps, self.place)
    }

    pub(crate) fn desk(&mut self) -> Desk {
        self.numbers += 1;
        Desk {
            folder: self.scratch.folder().clone(),
            id: self.numbers,
        }
    }

    pub(crate) fn watched_desk(&mut self, step: usize, on_bad: OnBad) -> Desk {
        let desk = self.desk();
        self.watched.push(Watched {
            step,
            desk: desk.clone(),
            on_bad,
            reports: Vec::new(),
        });
        desk
    }

    pub(crate) fn spool_folder(&mut self) -> Address {
        self.numbers += 1;
        self.scratch
            .folder()
            .join(&format!("spool-{}", self.numbers))
    }

    pub(crate) fn ordered_fields(&self, source: usize) -> Vec<usize> {
        self.ordered
            .range((source, 0)..(source + 1, 0))
            .map(|(_, field)| *field)
            .collect()
    }

    /// Computes a plan into a spool while the flow is still being bound.
    pub(crate) fn spool(
        &mut self,
        plan: LogicalPlan,
        arrangement: Arrangement,
        scratch: Option<Scratch>,
    ) -> Outcome<Arc<Spooled>> {
        let folder = scratch.as_ref().map_or_else(
            || self.spool_folder(),
            |scratch| scratch.folder().join("persisted"),
        );
        let shape = self.run_early(Node::sink(
            Spool {
                folder: folder.clone(),
                arrangement,
            },
            plan,
        ))?;
        Ok(Arc::new(Spooled {
            folder,
            shape,
            _scratch: scratch,
        }))
    }

    /// Runs a sink while the flow is still being bound. The shared pipes that it needs are kept for their other
    /// readers, so that no step runs twice. Returns the shape of the rows that reached it.
    pub(crate) fn run_early(&mut self, sink: LogicalPlan) -> Outcome<Shape> {
        if !self.may_run {
            if self.reuse.forecasts {
                let jobs = Planner::plan(self, &[sink])?;
                self.rehearse(&jobs.waves)?;
            }
            return Err(Setback::NeedsData);
        }
        let (mut sinks, mut kept, mut searched) = (vec![sink.clone()], Vec::new(), vec![sink]);
        while let Some(plan) = searched.pop() {
            plan.apply_with_subqueries(|node| {
                if let Some((
                    Leaf {
                        rows: Rows::Shared(id),
                        ..
                    },
                    _,
                )) = Leaf::of(node)
                    && let Shared::Pending(plan) = &self.shared[*id]
                    && kept.iter().all(|(known, _)| known != id)
                {
                    searched.push(plan.clone());
                    let folder = self.spool_folder();
                    sinks.push(Node::sink(
                        Spool {
                            folder: folder.clone(),
                            arrangement: Arrangement::default(),
                        },
                        node.clone(),
                    ));
                    kept.push((*id, folder));
                }
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        let mut jobs = Planner::plan(self, &sinks)?;
        self.run(jobs.waves)?;
        for ((id, folder), shape) in kept.into_iter().zip(jobs.shapes.split_off(1)) {
            self.shared[id] = Shared::Spooled(Arc::new(Spooled {
                folder,
                shape,
                _scratch: None,
            }));
        }
        Ok(jobs.shapes.remove(0))
    }

    /// Runs jobs, wave by wave.
    pub(super) fn run(&mut self, waves: Vec<Vec<Plan>>) -> Outcome<()> {
        self.reuse.expect(&waves);
        for wave in waves {
            self.run_wave(&wave)?;
            self.waves.push(wave);
        }
        Ok(())
    }

    /// Runs what is not saved of some jobs, and checks what their tasks guessed.
    pub(crate) fn run_wave(&mut self, wave: &[Plan]) -> Outcome<()> {
        let wave = wave
            .iter()
            .map(|job| self.with_reuse(job))
            .collect::<Outcome<Vec<_>>>()?;
        let ended = self.submit(&wave);
        if ended
            .as_ref()
            .is_err_and(|error| error.kind() != ErrorKind::Cancelled)
            && self.discard_damaged()
        {
            return Err(Setback::Again);
        }
        self.review(&wave, ended)
    }

    /// Finds out what jobs would reuse. Of their work it does only the small sides of joins.
    pub(super) fn rehearse(&mut self, waves: &[Vec<Plan>]) -> Outcome<()> {
        self.reuse.expect(waves);
        waves
            .iter()
            .take(1)
            .flatten()
            .try_for_each(|job| self.with_reuse(job).map(drop))
    }

    /// The reports of an operator's tasks, those of saved work included, in input order.
    pub(crate) fn reports(&self, desk: &Desk) -> Result<Vec<Report>> {
        Ok(self
            .reuse
            .with_saved(desk, desk.collect(&self.services.taps)?))
    }

    pub(super) fn submit(&self, jobs: &[Plan]) -> Result<()> {
        let settings = self.engine.settings();
        let size = |planned: &PlannedScan| {
            planned
                .tasks
                .iter()
                .flatten()
                .map(|split| split.range.end - split.range.start)
                .sum()
        };
        let sizes = self
            .scans
            .iter()
            .map(|planned| (planned.scan.desk.id, size(planned)));
        let probed = self
            .round
            .as_ref()
            .map(|round| round.probe(jobs, sizes))
            .transpose()?;
        let jobs = probed.as_deref().unwrap_or(jobs);
        // A few at a time: they share the memory, and each already uses every core.
        let at_once = if self.mode.frugal {
            1
        } else {
            settings.parallelism.min(4)
        };
        let config = self
            .session
            .config()
            .clone()
            .with_batch_size(self.batch_size());
        let context = Arc::new(
            TaskContext::from(&self.session)
                .with_session_config(config)
                .with_runtime(Arc::clone(&self.runtime)),
        );
        let running = stream::iter(jobs)
            .map(|job| settings.backend.run(Arc::clone(job), Arc::clone(&context)));
        let ended = self
            .engine
            .block_on(running.buffer_unordered(at_once).try_collect());
        ended.inspect_err(|_| self.stragglers.expect())
    }

    /// Fewer rows than the settings say, where they are long and memory is short.
    fn batch_size(&self) -> usize {
        let settings = self.engine.settings();
        let row_bytes = self
            .scans
            .iter()
            .map(|planned| self.catalog.sources[planned.source].row_bytes())
            .max();
        let fitting = settings.memory
            / settings.parallelism
            / MIN_BATCHES
            / row_bytes.unwrap_or_default().max(1);
        fitting.min(self.session.config().batch_size()).max(1)
    }
}
