//! The taps that come with Flumen.

pub(crate) mod local;

pub use local::LocalTap;

use crate::Taps;

pub(crate) fn register(taps: &mut Taps) {
    taps.register("file", |_| Ok(LocalTap));
}

/// A hidden name for a file that is not finished.
fn temporary_name() -> String {
    format!(".flumen-{}.tmp", uuid::Uuid::new_v4().simple())
}
