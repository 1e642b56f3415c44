//! The format of `last-run.json`: plain JSON, with the version as its first field.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use flumen_base::{Error, ErrorKind, Location, Result, unknown_name};
use flumen_engine::Workload;
use flumen_exec::{LogicalStep, Metrics, OperatorMetrics, Stage, StageMetrics, TaskMetrics};
use serde::{Deserialize, Serialize};

use crate::last_run::{FlowRun, LastRun};
use crate::links::Links;
use crate::report::{FlowReport, State};

const VERSION: u32 = 1;

pub(crate) fn encode(run: LastRun) -> Result<Vec<u8>> {
    serde_json::to_vec(&LastRunV1::from(run)).map_err(Error::internal)
}

pub(crate) fn decode(json: &[u8]) -> Result<LastRun> {
    match serde_json::from_slice::<LastRunV1>(json) {
        Ok(stored) if stored.version == VERSION => Ok(stored.into()),
        _ => Err(Error::io(
            "the account of the last run is damaged, or from another version of Flumen",
        )
        .with_hint("the next run writes a new one")),
    }
}

#[derive(Serialize, Deserialize)]
struct LastRunV1 {
    version: u32,
    flumen: String,
    started: SystemTime,
    elapsed: Duration,
    bytes_read: u64,
    flows: Vec<FlowRunV1>,
}

#[derive(Serialize, Deserialize)]
struct FlowRunV1 {
    report: FlowReportV1,
    links: LinksV1,
    steps: Vec<LogicalStepV1>,
}

/// An array of a flow's outcome, its error, the time that it took, and its metrics.
#[derive(Serialize, Deserialize)]
struct FlowReportV1(FlowOutcomeV1, Option<ErrorV1>, Duration, MetricsV1);

#[derive(Serialize, Deserialize)]
struct FlowOutcomeV1 {
    name: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_check: bool,
    state: FlowStateV1,
    reasons: Vec<String>,
    rows_written: u64,
    rows_trapped: u64,
    bytes_to_read: u64,
    bytes_reused: u64,
    obstacle: Option<String>,
    counters: BTreeMap<String, u64>,
    notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum FlowStateV1 {
    Built,
    Skipped,
    Failed,
    Blocked,
}

#[derive(Serialize, Deserialize)]
struct ErrorV1 {
    kind: ErrorKindV1,
    message: String,
    location: Option<LocationV1>,
    hint: Option<String>,
    unknown_name: Option<String>,
}

#[derive(Serialize, Deserialize)]
enum ErrorKindV1 {
    Mistake,
    Data,
    Io,
    Memory,
    Operation,
    Cancelled,
    Internal,
}

#[derive(Serialize, Deserialize)]
struct LocationV1 {
    file: String,
    line: usize,
    column: usize,
}

#[derive(Serialize, Deserialize)]
struct MetricsV1 {
    stages: Vec<StageMetricsV1>,
    restarts: usize,
}

#[derive(Serialize, Deserialize)]
struct StageMetricsV1 {
    stage: StageV1,
    operators: Vec<OperatorMetricsV1>,
    tasks: Vec<TaskMetricsV1>,
}

#[derive(Serialize, Deserialize)]
struct StageV1 {
    id: usize,
    tasks: usize,
    operators: Vec<String>,
    depends_on: Vec<usize>,
    is_wide: bool,
}

#[derive(Serialize, Deserialize)]
struct OperatorMetricsV1 {
    rows: u64,
    busy: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
struct TaskMetricsV1 {
    partition: usize,
    started: Duration,
    ended: Duration,
    busy: Duration,
    rows: u64,
    bytes_read: u64,
}

#[derive(Serialize, Deserialize)]
struct LinksV1 {
    needs: Vec<String>,
    sources: Vec<String>,
    sinks: Vec<String>,
    traps: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct LogicalStepV1 {
    id: usize,
    step: String,
    inputs: Vec<usize>,
}

/// Implements `From` in both directions for two structs whose fields have the same names. Each
/// field is converted with `into`, and the fields after `lists` are converted item by item. A field
/// that is added to only one of the structs is a compile error.
macro_rules! convert_by_field {
    ($public:ident <=> $stored:ident { $($field:ident),* } $(lists { $($list:ident),* })?) => {
        convert_by_field!($public => $stored { $($field),* } { $($($list),*)? });
        convert_by_field!($stored => $public { $($field),* } { $($($list),*)? });
    };
    ($from:ident => $to:ident { $($field:ident),* } { $($list:ident),* }) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                Self {
                    $($field: value.$field.into(),)*
                    $($list: convert_all(value.$list),)*
                }
            }
        }
    };
}

convert_by_field!(FlowRun <=> FlowRunV1 { report, links } lists { steps });
convert_by_field!(Links <=> LinksV1 { needs, sources, sinks, traps });
convert_by_field!(LogicalStep <=> LogicalStepV1 { id, step, inputs });
convert_by_field!(Metrics <=> MetricsV1 { restarts } lists { stages });
convert_by_field!(StageMetrics <=> StageMetricsV1 { stage } lists { operators, tasks });
convert_by_field!(Stage <=> StageV1 { id, tasks, operators, depends_on, is_wide });
convert_by_field!(OperatorMetrics <=> OperatorMetricsV1 { rows, busy });
convert_by_field!(TaskMetrics <=> TaskMetricsV1 {
    partition, started, ended, busy, rows, bytes_read
});

fn convert_all<T, U: From<T>>(items: Vec<T>) -> Vec<U> {
    items.into_iter().map(U::from).collect()
}

impl From<LastRun> for LastRunV1 {
    fn from(run: LastRun) -> Self {
        Self {
            version: VERSION,
            flumen: run.flumen,
            started: run.started,
            elapsed: run.elapsed,
            bytes_read: run.bytes_read,
            flows: convert_all(run.flows),
        }
    }
}

impl From<LastRunV1> for LastRun {
    fn from(stored: LastRunV1) -> Self {
        Self {
            flumen: stored.flumen,
            started: stored.started,
            elapsed: stored.elapsed,
            bytes_read: stored.bytes_read,
            flows: convert_all(stored.flows),
        }
    }
}

impl From<FlowReport> for FlowReportV1 {
    fn from(report: FlowReport) -> Self {
        let state = match report.state {
            State::Built => FlowStateV1::Built,
            State::Skipped => FlowStateV1::Skipped,
            State::Failed => FlowStateV1::Failed,
            State::Blocked => FlowStateV1::Blocked,
        };
        let outcome = FlowOutcomeV1 {
            name: report.name,
            is_check: report.is_check,
            state,
            reasons: report.reasons,
            rows_written: report.rows_written,
            rows_trapped: report.rows_trapped,
            bytes_to_read: report.workload.bytes_to_read,
            bytes_reused: report.workload.bytes_reused,
            obstacle: report.workload.obstacle,
            counters: report.counters,
            notes: report.notes,
        };
        let error = report.error.map(ErrorV1::from);
        Self(outcome, error, report.elapsed, report.metrics.into())
    }
}

impl From<FlowReportV1> for FlowReport {
    fn from(FlowReportV1(outcome, error, elapsed, metrics): FlowReportV1) -> Self {
        let state = match outcome.state {
            FlowStateV1::Built => State::Built,
            FlowStateV1::Skipped => State::Skipped,
            FlowStateV1::Failed => State::Failed,
            FlowStateV1::Blocked => State::Blocked,
        };
        Self {
            name: outcome.name,
            is_check: outcome.is_check,
            state,
            reasons: outcome.reasons,
            rows_written: outcome.rows_written,
            rows_trapped: outcome.rows_trapped,
            workload: Workload {
                bytes_to_read: outcome.bytes_to_read,
                bytes_reused: outcome.bytes_reused,
                obstacle: outcome.obstacle,
                // The stored reasons have these lines.
                redone: Vec::new(),
            },
            counters: outcome.counters,
            notes: outcome.notes,
            error: error.map(Error::from),
            elapsed,
            metrics: metrics.into(),
        }
    }
}

impl From<Error> for ErrorV1 {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Mistake => ErrorKindV1::Mistake,
            ErrorKind::Data => ErrorKindV1::Data,
            ErrorKind::Io => ErrorKindV1::Io,
            ErrorKind::Memory => ErrorKindV1::Memory,
            ErrorKind::Operation => ErrorKindV1::Operation,
            ErrorKind::Cancelled => ErrorKindV1::Cancelled,
            // `ErrorKind` may grow, but version 1 has no name for a new kind.
            _ => ErrorKindV1::Internal,
        };
        let location = error.location().map(|location| LocationV1 {
            file: location.file.to_string(),
            line: location.line,
            column: location.column,
        });
        Self {
            kind,
            message: error.message().to_owned(),
            location,
            hint: error.hint().map(str::to_owned),
            unknown_name: error.unknown_name().map(str::to_owned),
        }
    }
}

impl From<ErrorV1> for Error {
    fn from(stored: ErrorV1) -> Self {
        let kind = match stored.kind {
            ErrorKindV1::Mistake => ErrorKind::Mistake,
            ErrorKindV1::Data => ErrorKind::Data,
            ErrorKindV1::Io => ErrorKind::Io,
            ErrorKindV1::Memory => ErrorKind::Memory,
            ErrorKindV1::Operation => ErrorKind::Operation,
            ErrorKindV1::Cancelled => ErrorKind::Cancelled,
            ErrorKindV1::Internal => ErrorKind::Internal,
        };
        let mut error = match stored.unknown_name {
            // Only `unknown_name` makes an error that carries the name. Its kind is `Mistake`.
            Some(name) => unknown_name("name", &name, []).reworded(|_| stored.message),
            None => Error::new(kind, stored.message),
        };
        if let Some(location) = stored.location {
            error = error.at(&Location {
                file: location.file.into(),
                line: location.line,
                column: location.column,
            });
        }
        if let Some(hint) = stored.hint {
            error = error.with_hint(hint);
        }
        error
    }
}
