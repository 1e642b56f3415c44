//! Progress and metrics, by flow.
//!
//! Each job gets a probe over every operator. Probes are part of the plan, so they measure the same on any backend.

mod laps;
mod metrics;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use flumen_graph::{Flow, Pipe, Result, Step};

pub use self::laps::Laps;
pub(crate) use self::laps::RunningLap;
use self::laps::{Lap, lock};
pub use self::metrics::{Metrics, OperatorMetrics, Progress, StageMetrics, TaskMetrics};
use crate::exec::Plan;
use crate::explain::{Outline, Role};

/// Measures the flows of a [`Run`](crate::Run). Any thread may read a clone of it, during the run and after.
#[derive(Clone)]
pub struct Meter {
    started: SystemTime,
    /// By the names of their flows.
    rounds: Arc<Mutex<HashMap<String, Vec<Arc<Round>>>>>,
}

/// The jobs of one attempt.
pub(crate) struct Round {
    started: Instant,
    /// With the bytes that each scan is to read, by the number of its desk.
    outline: Mutex<(Outline, HashMap<usize, u64>)>,
    pub(crate) laps: Arc<Laps>,
}

impl Meter {
    /// A meter whose clock starts now.
    pub fn start() -> Self {
        Self {
            started: SystemTime::now(),
            rounds: Arc::default(),
        }
    }

    /// Starts an attempt at these flows.
    pub(crate) fn round(&self, flows: &[&Flow]) -> Arc<Round> {
        let round = Arc::new(Round {
            started: Instant::now(),
            outline: Mutex::default(),
            laps: Arc::default(),
        });
        let mut rounds = lock(&self.rounds);
        flows.iter().for_each(|flow| {
            rounds
                .entry(flow.name().into())
                .or_default()
                .push(Arc::clone(&round))
        });
        round
    }

    /// The attempts at a flow that got as far as a job.
    fn rounds(&self, flow: &Flow) -> Vec<Arc<Round>> {
        let rounds = lock(&self.rounds)
            .get(flow.name())
            .cloned()
            .unwrap_or_default();
        rounds
            .into_iter()
            .filter(|round| !lock(&round.outline).0.operators.is_empty())
            .collect()
    }

    /// How far a flow has got, once it has a job.
    pub fn progress(&self, flow: &Flow) -> Option<Progress> {
        let (round, paths) = (self.rounds(flow).pop()?, Paths::of(flow));
        let (outline, sizes) = &*lock(&round.outline);
        let scans =
            || {
                outline.operators.iter().enumerate().filter_map(
                    |(number, operator)| match &operator.role {
                        Role::Scan(source, desk) => Some((
                            number,
                            operator.stage,
                            source,
                            sizes.get(desk).unwrap_or(&0),
                        )),
                        _ => None,
                    },
                )
            };
        let stages: HashSet<usize> = scans()
            .filter(|(_, _, source, _)| paths.sources.contains(*source))
            .map(|(_, stage, ..)| stage)
            .collect();
        let scans: Vec<_> = scans()
            .filter(|(_, stage, ..)| stages.contains(stage))
            .collect();
        let bytes_to_read = scans.iter().map(|(.., size)| *size).sum();
        let mut progress = Progress {
            bytes_to_read,
            elapsed: round.started.elapsed(),
            ..Progress::default()
        };
        round.laps.visit(|lap| {
            if stages.contains(&lap.stage) {
                progress.bytes_read += lap.bytes_read;
                progress.rows += scans
                    .iter()
                    .filter_map(|(scan, ..)| lap.operators.get(scan))
                    .map(|(rows, _)| rows)
                    .sum::<u64>();
            }
        });
        Some(progress)
    }

    /// What a flow has done, even if it then failed.
    pub fn metrics(&self, flow: &Flow) -> Metrics {
        let mut rounds = self.rounds(flow);
        let Some(round) = rounds.pop() else {
            return Metrics::default();
        };
        let (outline, _) = &*lock(&round.outline);
        let operators = outline.upstream(Paths::of(flow).ends(outline));
        let (mut counted, mut tasks) = (HashMap::new(), HashMap::<usize, Vec<TaskMetrics>>::new());
        round.laps.visit(|lap| {
            let ours: Vec<_> = lap
                .operators
                .iter()
                .filter(|(operator, _)| operators.contains(operator))
                .collect();
            for &(&operator, &(rows, busy)) in &ours {
                let total = counted.entry(operator).or_insert((0, Duration::ZERO));
                *total = (total.0 + rows, total.1 + busy);
            }
            tasks
                .entry(lap.stage)
                .or_default()
                .push(self.task(lap, ours.iter().map(|(_, counted)| **counted)));
        });

        let mut measured: HashMap<usize, OperatorMetrics> = HashMap::new();
        for &number in &operators {
            let (operator, counted) = (&outline.operators[number], counted.remove(&number));
            let rows = match (&operator.role, counted) {
                (Role::Scan(..) | Role::Other | Role::Exchange, Some((rows, _))) => rows,
                (Role::Other, None) => 0,
                _ => operator
                    .inputs
                    .iter()
                    .map(|input| measured[input].rows)
                    .sum(),
            };
            measured.insert(
                number,
                OperatorMetrics {
                    rows,
                    busy: counted.map(|(_, busy)| busy),
                },
            );
        }
        let stages = outline
            .stages(operators)
            .into_iter()
            .map(|(stage, members)| StageMetrics {
                stage,
                operators: members.iter().map(|operator| measured[operator]).collect(),
                tasks: tasks
                    .remove(&outline.operators[members[0]].stage)
                    .unwrap_or_default(),
            });
        Metrics {
            stages: stages.collect(),
            restarts: rounds.len(),
        }
    }

    fn task(
        &self,
        lap: &Lap,
        counted: impl Iterator<Item = (u64, Duration)> + Clone,
    ) -> TaskMetrics {
        let since_start = |time: SystemTime| time.duration_since(self.started).unwrap_or_default();
        TaskMetrics {
            partition: lap.partition,
            started: since_start(lap.started),
            ended: since_start(lap.ended),
            busy: counted.clone().map(|(_, busy)| busy).sum(),
            rows: counted.map(|(rows, _)| rows).max().unwrap_or_default(),
            bytes_read: lap.bytes_read,
        }
    }
}

impl Round {
    /// The jobs with their probes. `sizes` gives the bytes that each scan is to read, by the number of its desk.
    pub(crate) fn probe(
        &self,
        jobs: &[Plan],
        sizes: impl IntoIterator<Item = (usize, u64)>,
    ) -> Result<Vec<Plan>> {
        let (outline, known) = &mut *lock(&self.outline);
        known.extend(sizes);
        jobs.iter().map(|job| outline.add(job)).collect()
    }
}

/// What a flow reads and writes, by which its operators are told from those of the flows that it ran with.
#[derive(Default)]
struct Paths<'a> {
    sources: HashSet<String>,
    sinks: HashSet<&'a str>,
}

impl<'a> Paths<'a> {
    fn of(flow: &'a Flow) -> Self {
        let mut paths = Self::default();
        for step in flow.pipes().into_iter().map(Pipe::step) {
            match step {
                Step::Read(source) => paths.sources.extend([source.paths.join(", ")]),
                Step::Write(sink) => paths.sinks.extend([sink.path.as_str()]),
                _ => {}
            }
        }
        paths
    }

    /// Its writes, and where its sources' rows end up without being written: in a program, say, or before a failure.
    fn ends(&self, outline: &Outline) -> Vec<usize> {
        let (mut is_fed, mut is_end) = (Vec::new(), vec![true; outline.operators.len()]);
        for operator in &outline.operators {
            let is_source =
                matches!(&operator.role, Role::Scan(source, _) if self.sources.contains(source));
            is_fed.push(is_source || operator.inputs.iter().any(|&input| is_fed[input]));
            operator
                .inputs
                .iter()
                .for_each(|&input| is_end[input] = false);
        }
        let is_ours = |&number: &usize| match &outline.operators[number].role {
            Role::Write(sink) => self.sinks.contains(sink.as_str()),
            _ => is_end[number] && is_fed[number],
        };
        (0..outline.operators.len()).filter(is_ours).collect()
    }
}
