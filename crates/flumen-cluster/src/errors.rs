//! Carries Flumen's errors between nodes, and turns transport errors into Flumen's.

use std::fmt;

use datafusion::common::DataFusionError;
use flumen_base::Error;
use tonic::{Code, Status};

/// Marks where a task's error starts in the text that Ballista reports.
const TASK_ERROR_MARK: &str = "flumen error ";

/// An error as it travels in a message. JSON keeps its kind, location and hint.
pub(crate) fn error_to_json(error: &Error) -> String {
    serde_json::to_string(error).unwrap_or_default()
}

/// A task's error in a form that [`find_task_error`] can recover. Ballista keeps only the `Debug`
/// text of an error, within a sentence of its own.
pub(crate) fn task_error(error: &Error) -> DataFusionError {
    DataFusionError::External(Box::new(TaskErrorText(error_to_json(error))))
}

/// The error of a task, if that is why Ballista has failed a job with this text.
pub(crate) fn find_task_error(failure: &str) -> Option<Error> {
    let (_, json_and_rest) = failure.split_once(TASK_ERROR_MARK)?;
    let mut values = serde_json::Deserializer::from_str(json_and_rest).into_iter();
    values.next()?.ok()
}

struct TaskErrorText(String);

impl fmt::Display for TaskErrorText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{TASK_ERROR_MARK}{}", self.0)
    }
}

impl fmt::Debug for TaskErrorText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for TaskErrorText {}

/// The status with which the scheduler turns a caller away for good. At the caller's end,
/// [`stream_error`] turns the status back into `error`.
pub(crate) fn rejection(error: &Error) -> Status {
    Status::failed_precondition(error_to_json(error))
}

/// The error for a stream to the scheduler that ended early, with or without a status.
pub(crate) fn stream_error(scheduler: &str, status: Option<&Status>) -> Error {
    if let Some(status) = status
        && status.code() == Code::FailedPrecondition
        && let Ok(rejected) = serde_json::from_str(status.message())
    {
        return rejected;
    }
    let why = match status {
        Some(status) => root_cause(status),
        None => "it hung up".into(),
    };
    Error::io(format!("lost the scheduler at {scheduler}: {why}"))
}

/// The message of the innermost error. Tonic's outer errors say no more than "transport error".
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let mut root = error;
    while let Some(source) = root.source() {
        root = source;
    }
    match root.downcast_ref::<Status>() {
        Some(status) => status.message().into(),
        None => root.to_string(),
    }
}
