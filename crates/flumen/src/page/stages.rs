//! A flow's metrics as bars: the time of each operator, and the tasks along a timeline.

use std::time::Duration;

use flumen_exec::{OperatorMetrics, Stage, StageMetrics, TaskMetrics};

use crate::format::{format_duration, format_size, plural};

/// A stage is skewed if its slowest task takes this many times as long as a typical one.
const SKEW_FACTOR: f64 = 2.0;
/// A smaller difference between the times of tasks is noise, whatever the factor.
const MIN_SKEW: Duration = Duration::from_millis(50);

/// The height in pixels that a stage's tasks share.
const TIMELINE_HEIGHT: f64 = 256.0;
const MAX_BAR_HEIGHT: f64 = 16.0;

/// The span from the start of a flow's first task to the end of its last. All the flow's timelines
/// show this same span, so that they can be compared.
#[derive(Clone, Copy)]
pub(super) struct TimeAxis {
    start: Duration,
    pub(super) length: Duration,
}

impl TimeAxis {
    pub(super) fn new(stages: &[StageMetrics]) -> Self {
        let tasks = || stages.iter().flat_map(|stage| &stage.tasks);
        let start = tasks().map(|task| task.started).min().unwrap_or_default();
        let end = tasks().map(|task| task.ended).max().unwrap_or_default();
        Self {
            start,
            length: end.saturating_sub(start),
        }
    }
}

pub(super) struct StageView<'a> {
    pub(super) stage: &'a Stage,
    /// For example `4 tasks`.
    pub(super) task_count: String,
    pub(super) operators: Vec<OperatorView<'a>>,
    pub(super) bars: Vec<TaskBar>,
    pub(super) bar_height: f64,
    /// A sentence on how the stage's tasks compare.
    pub(super) task_summary: String,
    pub(super) is_skewed: bool,
}

pub(super) struct OperatorView<'a> {
    pub(super) label: &'a str,
    pub(super) metrics: &'a OperatorMetrics,
    /// The operator's time, as a percentage of that of the flow's slowest operator.
    pub(super) time_percent: f64,
}

impl<'a> StageView<'a> {
    /// The views of all the stages of a flow.
    pub(super) fn all(stages: &'a [StageMetrics], axis: TimeAxis) -> Vec<Self> {
        let operators = stages.iter().flat_map(|stage| &stage.operators);
        let times = operators.filter_map(|operator| operator.busy);
        let longest_operator_time = times.max().unwrap_or_default();
        let view = |stage| Self::new(stage, axis, longest_operator_time);
        stages.iter().map(view).collect()
    }

    fn new(measured: &'a StageMetrics, axis: TimeAxis, longest_operator_time: Duration) -> Self {
        let stage = &measured.stage;
        let mut operators = Vec::new();
        for (label, metrics) in stage.operators.iter().zip(&measured.operators) {
            operators.push(OperatorView {
                label,
                metrics,
                time_percent: percent(metrics.busy.unwrap_or_default(), longest_operator_time),
            });
        }
        let tasks = &measured.tasks;
        let equal_share = (TIMELINE_HEIGHT / tasks.len() as f64).floor();
        let comparison = TaskComparison::new(tasks);
        Self {
            stage,
            task_count: plural(stage.tasks as u64, "task"),
            operators,
            bars: tasks.iter().map(|task| TaskBar::new(task, axis)).collect(),
            bar_height: equal_share.clamp(1.0, MAX_BAR_HEIGHT),
            task_summary: comparison.summary,
            is_skewed: comparison.is_skewed,
        }
    }
}

/// One task on a timeline. The numbers are percentages of the [`TimeAxis`].
pub(super) struct TaskBar {
    pub(super) start: f64,
    pub(super) width: f64,
    /// The part of the width during which the task worked rather than waited.
    pub(super) busy: f64,
    pub(super) tooltip: String,
}

impl TaskBar {
    fn new(task: &TaskMetrics, axis: TimeAxis) -> Self {
        let lasted = task.ended.saturating_sub(task.started);
        let mut tooltip = format!("task {}: {}", task.partition + 1, plural(task.rows, "row"));
        if task.bytes_read > 0 {
            tooltip += &format!(" from {}", format_size(task.bytes_read));
        }
        let busy = format_duration(task.busy);
        tooltip += &format!(", busy for {busy} of {}", format_duration(lasted));
        Self {
            start: percent(task.started.saturating_sub(axis.start), axis.length),
            width: percent(lasted, axis.length),
            busy: percent(task.busy.min(lasted), axis.length),
            tooltip,
        }
    }
}

/// How a stage's slowest task compares with a typical one, which is the median of the others.
struct TaskComparison {
    summary: String,
    is_skewed: bool,
}

impl TaskComparison {
    fn new(tasks: &[TaskMetrics]) -> Self {
        let describe = |task: &TaskMetrics| {
            let rows = plural(task.rows, "row");
            format!("{} for {rows}", format_duration(task.busy))
        };
        let mut tasks = tasks.to_vec();
        tasks.sort_by_key(|task| task.busy);
        let mut is_skewed = false;
        let summary = match &tasks[..] {
            [] => "No task started.".into(),
            [only] => format!("Its task took {}.", describe(only)),
            [others @ .., slowest] => {
                let typical = &others[others.len() / 2];
                is_skewed = slowest.busy > typical.busy.mul_f64(SKEW_FACTOR)
                    && slowest.busy > typical.busy + MIN_SKEW;
                format!(
                    "Task {} was the slowest, at {}; a typical one took {}.",
                    slowest.partition + 1,
                    describe(slowest),
                    describe(typical)
                )
            }
        };
        Self { summary, is_skewed }
    }
}

/// A percentage, rounded to two decimals.
fn percent(part: Duration, whole: Duration) -> f64 {
    if whole.is_zero() {
        0.0
    } else {
        (part.div_duration_f64(whole) * 10_000.0).round() / 100.0
    }
}
