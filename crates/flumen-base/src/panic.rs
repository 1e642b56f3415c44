//! Turning a panic into an error.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{Error, Result};

/// Runs `call`, and returns its panic as an error. Users' operations, schemes and taps are called
/// through this, so that their bugs fail one flow and not the process.
pub fn catch_panic<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let message = panic
            .downcast_ref::<&str>()
            .copied()
            .or(panic.downcast_ref::<String>().map(String::as_str))
            .unwrap_or("no message");
        Err(Error::operation(format!("the code panicked: {message}")))
    })
}
