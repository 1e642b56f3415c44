//! The one error type: what went wrong, where, and what to try.

use std::fmt;

use arrow_schema::ArrowError;
use serde::{Deserialize, Serialize};

use crate::Location;

/// A result with Flumen's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an [`Error`] is, which decides the exit status and whether to try again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The pipeline file, the program or the command line is wrong.
    Mistake,
    /// The data is broken or ambiguous, or cannot be computed with.
    Data,
    /// A file, store or network failed or refused.
    Io,
    /// The job needs more memory than it may use.
    Memory,
    /// The user's code or program failed.
    Operation,
    /// The run was asked to stop.
    Cancelled,
    /// A bug in Flumen.
    Internal,
}

/// What went wrong, where, and what to try. It serialises, so that it can come back from a worker.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    message: String,
    location: Option<Location>,
    hint: Option<String>,
    unknown_name: Option<String>,
}

impl Error {
    /// An error of any kind. A message starts in lower case and puts names in backticks.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.to_string(),
            location: None,
            hint: None,
            unknown_name: None,
        }))
    }

    /// An [`ErrorKind::Mistake`].
    pub fn mistake(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Mistake, message)
    }

    /// An [`ErrorKind::Data`].
    pub fn data(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    /// An [`ErrorKind::Io`].
    pub fn io(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Io, message)
    }

    /// An [`ErrorKind::Operation`]: the error for a user's operation to return.
    pub fn operation(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Operation, message)
    }

    /// An [`ErrorKind::Internal`].
    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, message)
            .with_hint("this is a bug in Flumen: please report it")
    }

    /// Says what to try.
    #[must_use]
    pub fn with_hint(mut self, hint: impl fmt::Display) -> Self {
        self.0.hint = Some(hint.to_string());
        self
    }

    /// Points at the user's line, unless the error already has a more exact one.
    #[must_use]
    pub fn at(mut self, location: &Location) -> Self {
        self.0.location.get_or_insert_with(|| location.clone());
        self
    }

    /// Points nowhere, as befits an error in a step that the user did not write.
    #[must_use]
    pub fn without_location(mut self) -> Self {
        self.0.location = None;
        self
    }

    /// Puts `context: ` before the message.
    #[must_use]
    pub fn context(self, context: impl fmt::Display) -> Self {
        self.reworded(|message| format!("{context}: {message}"))
    }

    /// Replaces the message by what `reword` makes of it.
    #[must_use]
    pub fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        self.0.message = reword(&self.0.message);
        self
    }

    pub(crate) fn about(mut self, unknown_name: &str) -> Self {
        self.0.unknown_name = Some(unknown_name.into());
        self
    }

    /// The name that does not exist, if that is what went wrong.
    pub fn unknown_name(&self) -> Option<&str> {
        self.0.unknown_name.as_deref()
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The line of the pipeline file or program that it comes from.
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    /// What to try.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = self.location() {
            write!(f, "{location}: ")?;
        }
        f.write_str(self.message())?;
        match self.hint() {
            Some(hint) => write!(f, "\nhint: {hint}"),
            None => Ok(()),
        }
    }
}

// `main` and `unwrap` print with `Debug`, and people read what they print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        error.downcast::<Self>().unwrap_or_else(Self::io)
    }
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(inner) => inner
                .downcast::<Self>()
                .map_or_else(Self::data, |error| *error),
            ArrowError::IoError(_, inner) => inner.into(),
            ArrowError::DivideByZero => Self::data("division by zero"),
            ArrowError::ArithmeticOverflow(message) => Self::data(format!("overflow: {message}")),
            ArrowError::CastError(message)
            | ArrowError::ParseError(message)
            | ArrowError::ComputeError(message) => Self::data(message),
            other => Self::data(other),
        }
    }
}
