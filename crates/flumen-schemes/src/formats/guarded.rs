//! Runs third-party readers so that their failures become the right kind of error.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use flumen_base::{Error, Result};

use crate::input::Input;
use crate::source::Source;

/// A file that a third-party library reads.
///
/// Libraries turn errors into text, which loses their kind. So this remembers a failure to fetch
/// bytes, and reports it as that and not as a damaged file.
pub(super) struct GuardedInput {
    input: Arc<dyn Input>,
    /// The name of the format, for messages.
    format: &'static str,
    failure: Mutex<Option<Error>>,
}

impl GuardedInput {
    pub fn new(source: &Source, format: &'static str) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            input: source.random_access()?,
            format,
            failure: Mutex::new(None),
        }))
    }

    /// Runs library code that reads the file. A panic is caught, because some libraries panic on
    /// damaged input.
    pub fn run<T, E: Display>(&self, library: impl FnOnce() -> Result<T, E>) -> Result<T> {
        let cause = match catch_unwind(AssertUnwindSafe(library)) {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "its parts contradict each other".into(),
        };
        let mut failure = self.failure.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(failure) = failure.take() {
            return Err(failure);
        }
        let error = Error::data(format!(
            "it is cut off, damaged or not {} ({cause})",
            self.format
        ));
        Err(error.with_hint("copy or export it again, or set `format`"))
    }
}

impl Input for GuardedInput {
    fn size(&self) -> u64 {
        self.input.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let remember = |error: &Error| {
            *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(error.clone())
        };
        self.input.read_at(offset, buffer).inspect_err(remember)
    }
}
