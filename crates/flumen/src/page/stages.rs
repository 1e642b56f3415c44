//! A flow's metrics as bars: time by operator, and tasks along a timeline.

use std::time::Duration;

use flumen_engine::{OperatorMetrics, Stage, StageMetrics, TaskMetrics};

use crate::words::{duration, plural, size};

/// A task that takes this many times as long as the others of its stage holds it up.
const SKEWED: f64 = 2.0;
/// Below this, the times of tasks are noise.
const MIN_SKEW: Duration = Duration::from_millis(50);
/// The height that a stage's tasks share, and the most that one gets, in pixels.
const TIMELINE: f64 = 256.0;
const TALLEST: f64 = 16.0;

/// The span of time that all the timelines of a flow show.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    start: Duration,
    pub(super) length: Duration,
}

pub(super) struct StageView<'a> {
    pub(super) stage: &'a Stage,
    pub(super) tasks: String,
    /// Each with its time as a percentage of that of the flow's slowest.
    pub(super) operators: Vec<(&'a str, &'a OperatorMetrics, f64)>,
    pub(super) bars: Vec<Bar>,
    pub(super) bar_height: f64,
    /// How its tasks compare, in words.
    pub(super) spread: String,
    pub(super) is_skewed: bool,
}

/// A task. Places and widths are percentages of the axis.
pub(super) struct Bar {
    pub(super) start: f64,
    pub(super) width: f64,
    pub(super) busy: f64,
    pub(super) tooltip: String,
}

impl Axis {
    pub(super) fn of(stages: &[StageMetrics]) -> Self {
        let tasks = || stages.iter().flat_map(|stage| &stage.tasks);
        let start = tasks().map(|task| task.started).min().unwrap_or_default();
        Self {
            start,
            length: tasks()
                .map(|task| task.ended)
                .max()
                .unwrap_or_default()
                .saturating_sub(start),
        }
    }

    fn bar(self, task: &TaskMetrics) -> Bar {
        let lasted = task.ended.saturating_sub(task.started);
        let read = if task.bytes_read > 0 {
            format!(" from {}", size(task.bytes_read))
        } else {
            String::new()
        };
        let (rows, busy) = (plural(task.rows, "row"), duration(task.busy));
        Bar {
            start: percent(task.started.saturating_sub(self.start), self.length),
            width: percent(lasted, self.length),
            busy: percent(task.busy.min(lasted), self.length),
            tooltip: format!(
                "task {}: {rows}{read}, busy for {busy} of {}",
                task.partition + 1,
                duration(lasted)
            ),
        }
    }
}

impl<'a> StageView<'a> {
    pub(super) fn all(stages: &'a [StageMetrics], axis: Axis) -> Vec<Self> {
        let times = stages
            .iter()
            .flat_map(|stage| &stage.operators)
            .filter_map(|operator| operator.busy);
        let slowest = times.max().unwrap_or_default();
        let view = |StageMetrics {
                        stage,
                        operators,
                        tasks,
                    }: &'a StageMetrics| {
            let operators = stage.operators.iter().zip(operators);
            let (spread, is_skewed) = spread(tasks);
            Self {
                stage,
                tasks: plural(stage.tasks as u64, "task"),
                operators: operators
                    .map(|(text, measured)| {
                        (
                            text.as_str(),
                            measured,
                            percent(measured.busy.unwrap_or_default(), slowest),
                        )
                    })
                    .collect(),
                bars: tasks.iter().map(|task| axis.bar(task)).collect(),
                bar_height: (TIMELINE / tasks.len() as f64).floor().clamp(1.0, TALLEST),
                spread,
                is_skewed,
            }
        };
        stages.iter().map(view).collect()
    }
}

fn percent(part: Duration, whole: Duration) -> f64 {
    if whole.is_zero() {
        0.0
    } else {
        (part.div_duration_f64(whole) * 10_000.0).round() / 100.0
    }
}

/// The slowest task beside the median of the others, and whether it is far enough from that to matter.
fn spread(tasks: &[TaskMetrics]) -> (String, bool) {
    let mut tasks = tasks.to_vec();
    tasks.sort_by_key(|task| task.busy);
    let told =
        |task: &TaskMetrics| format!("{} for {}", duration(task.busy), plural(task.rows, "row"));
    match &tasks[..] {
        [] => ("No task started.".into(), false),
        [only] => (format!("Its task took {}.", told(only)), false),
        [others @ .., slowest] => {
            let median = &others[others.len() / 2];
            let is_skewed = slowest.busy > median.busy.mul_f64(SKEWED).max(median.busy + MIN_SKEW);
            let number = slowest.partition + 1;
            (
                format!(
                    "Task {number} was the slowest, at {}; a typical one took {}.",
                    told(slowest),
                    told(median)
                ),
                is_skewed,
            )
        }
    }
}
