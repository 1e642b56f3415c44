//! The messages between a driver or a task and a worker.
//!
//! Each request has one reply. Both are a line of JSON on a socket, and may have a *body* of bytes
//! at the start of a file in memory that both processes have open.

use std::collections::BTreeMap;

use flumen_base::Error;
use flumen_graph::{PythonKind, PythonTarget};
use serde::{Deserialize, Serialize};

use crate::columns::{BodySpan, EncodedFields};

#[derive(Serialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub(crate) enum WorkerRequest<'a> {
    /// Answered by a [`FunctionDescription`].
    Describe { target: &'a PythonTarget },
    /// Loads a function, which later requests name by its id.
    Load {
        function: &'a str,
        target: &'a PythonTarget,
        kind: PythonKind,
        modules: &'a BTreeMap<String, String>,
    },
    /// Calls a function on the rows in the body. Answered by a [`CallAnswer`].
    Call {
        function: &'a str,
        count: usize,
        /// For a function of rows. If `None`, the body is an Arrow stream.
        fields: Option<EncodedFields>,
        /// The columns of an Arrow stream whose values are the very same if they compare equal.
        comparable: Vec<usize>,
        /// The number of rows in each group, for a function of groups.
        groups: Option<&'a [usize]>,
        stops_at_bad_row: bool,
        timeout: Option<f64>,
    },
    /// Prepares to call a function that has no parameter.
    Start { function: &'a str },
    /// Answered by a [`CallAnswer`] with that function's next rows, or with no piece at their end.
    Next { timeout: Option<f64> },
}

#[derive(Serialize)]
pub(crate) struct RequestEnvelope<'a> {
    pub(crate) request: &'a WorkerRequest<'a>,
    /// The length of the body.
    pub(crate) size: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum WorkerReply<T> {
    Done { answer: T, size: usize },
    Failure(WorkerFailure),
}

#[derive(Deserialize)]
pub(crate) struct WorkerFailure {
    message: String,
    hint: Option<String>,
    is_mistake: bool,
}

impl From<WorkerFailure> for Error {
    fn from(failure: WorkerFailure) -> Self {
        let error = if failure.is_mistake {
            Self::mistake(failure.message)
        } else {
            Self::operation(failure.message)
        };
        match failure.hint {
            Some(hint) => error.with_hint(hint),
            None => error,
        }
    }
}

/// What an interpreter says of a function. The fields are those of a
/// [`PythonFunction`](flumen_graph::PythonFunction).
#[derive(Deserialize)]
pub struct FunctionDescription {
    pub(crate) kind: PythonKind,
    pub(crate) fingerprint: String,
    pub(crate) uncomparable: Option<String>,
    pub(crate) modules: BTreeMap<String, String>,
}

#[derive(Deserialize)]
pub(crate) struct CallAnswer {
    pub(crate) pieces: Vec<EncodedPiece>,
    pub(crate) bad_rows: Vec<RaisedRows>,
}

/// What the function returned for `length` of the given rows.
#[derive(Deserialize)]
pub(crate) struct EncodedPiece {
    pub(crate) start: usize,
    pub(crate) length: usize,
    pub(crate) rows: PieceRows,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PieceRows {
    Arrow {
        stream: BodySpan,
        /// The columns that the stream lacks because they equal given ones: the position of each in
        /// the result, in ascending order, and in the given rows.
        unchanged: Vec<(usize, usize)>,
    },
    Dicts(EncodedDicts),
}

#[derive(Deserialize)]
pub(crate) struct EncodedDicts {
    pub(crate) fields: EncodedFields,
    pub(crate) count: usize,
    /// The most keys that a dict had ahead of each field's, unless all had the same keys in the
    /// same order.
    pub(crate) positions: Option<Vec<usize>>,
    /// The position of the given row that each came from, if the function took single rows.
    pub(crate) parents: Option<BodySpan>,
}

/// A row or a group for which the function raised an exception.
#[derive(Deserialize)]
pub(crate) struct RaisedRows {
    pub(crate) start: usize,
    pub(crate) length: usize,
    /// The exception, and on the following lines its traceback.
    pub(crate) message: String,
}
