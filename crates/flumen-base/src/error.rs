//! The one error type: what went wrong, where, and what to try.

use std::fmt;
use std::sync::Arc;

use arrow_schema::ArrowError;
use serde::{Deserialize, Serialize};

use crate::Location;

/// A result with Flumen's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The category of an [`Error`], which decides the exit status and whether a retry can help.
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

/// What went wrong, where, and what to try.
///
/// An error can be serialised, so that a worker can send it to the driver. Its
/// [cause](Self::with_cause) is neither serialised, compared nor printed.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error(Box<ErrorDetails>);

/// The fields of an [`Error`], boxed to keep every `Result` small.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct ErrorDetails {
    kind: ErrorKind,
    message: String,
    location: Option<Location>,
    hint: Option<String>,
    unknown_name: Option<String>,
    #[serde(skip)]
    cause: ErrorCause,
}

/// The lower-level error behind an [`Error`], if there is one.
#[derive(Clone, Default)]
struct ErrorCause(Option<Arc<dyn std::error::Error + Send + Sync>>);

// Causes always compare equal, so that an error equals its copy from another process.
impl PartialEq for ErrorCause {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for ErrorCause {}

impl Error {
    /// Creates an error. By convention the message starts in lower case and puts names in
    /// backticks.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(ErrorDetails {
            kind,
            message: message.to_string(),
            location: None,
            hint: None,
            unknown_name: None,
            cause: ErrorCause::default(),
        }))
    }

    /// Creates an error of kind [`ErrorKind::Mistake`].
    pub fn mistake(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Mistake, message)
    }

    /// Creates an error of kind [`ErrorKind::Data`].
    pub fn data(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    /// Creates an error of kind [`ErrorKind::Io`].
    pub fn io(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Io, message)
    }

    /// Creates an error of kind [`ErrorKind::Operation`], which is what a user's operation returns.
    pub fn operation(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Operation, message)
    }

    /// Creates an error of kind [`ErrorKind::Internal`], with a hint to report the bug.
    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, message)
            .with_hint("this is a bug in Flumen: please report it")
    }

    /// Adds advice on what to try, which is printed on a line below the message.
    #[must_use]
    pub fn with_hint(mut self, hint: impl fmt::Display) -> Self {
        self.0.hint = Some(hint.to_string());
        self
    }

    /// Records the lower-level error behind this one, which [`source`](std::error::Error::source)
    /// then returns.
    ///
    /// The cause is for programs to inspect. Flumen prints only the message, so the message must
    /// make sense alone. Do not attach a cause that may hold a secret, such as the URL of a
    /// request.
    #[must_use]
    pub fn with_cause(
        mut self,
        cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        self.0.cause = ErrorCause(Some(Arc::from(cause.into())));
        self
    }

    /// Sets the location, unless the error has one already: the innermost is the most exact.
    #[must_use]
    pub fn at(mut self, location: &Location) -> Self {
        self.0.location.get_or_insert_with(|| location.clone());
        self
    }

    /// Removes the location, for an error in a step that the user did not write.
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

    /// Replaces the message with the result of `reword`, and keeps everything else.
    #[must_use]
    pub fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        self.0.message = reword(&self.0.message);
        self
    }

    pub(crate) fn with_unknown_name(mut self, unknown_name: &str) -> Self {
        self.0.unknown_name = Some(unknown_name.into());
        self
    }

    /// The name that was not found, if the error comes from a failed lookup.
    pub fn unknown_name(&self) -> Option<&str> {
        self.0.unknown_name.as_deref()
    }

    /// Makes a mistake of an error in data, for a value that the user wrote and no row holds.
    #[must_use]
    pub fn into_mistake(mut self) -> Self {
        if self.0.kind == ErrorKind::Data {
            self.0.kind = ErrorKind::Mistake;
        }
        self
    }

    /// The category of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What went wrong, without the location or the hint.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The place in the pipeline file or program that the error refers to.
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    /// Advice on what to try.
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

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match &self.0.cause.0 {
            Some(cause) => Some(cause.as_ref()),
            None => None,
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        // An `Error` that has passed through `Read` or `Write` comes out as it went in.
        match error.downcast::<Self>() {
            Ok(original) => original,
            Err(error) => Self::io(&error).with_cause(error),
        }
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
            ArrowError::ExternalError(inner) => match inner.downcast::<Self>() {
                Ok(original) => *original,
                Err(inner) => Self::data(&inner).with_cause(inner),
            },
            ArrowError::IoError(_, inner) => inner.into(),
            other => Self::data(arrow_message(&other)).with_cause(other),
        }
    }
}

/// Words the common Arrow errors for users, without prefixes such as "Cast error:".
fn arrow_message(error: &ArrowError) -> String {
    match error {
        ArrowError::DivideByZero => "division by zero".to_owned(),
        ArrowError::ArithmeticOverflow(message) => format!("overflow: {message}"),
        ArrowError::CastError(message)
        | ArrowError::ParseError(message)
        | ArrowError::ComputeError(message) => message.clone(),
        other => other.to_string(),
    }
}
