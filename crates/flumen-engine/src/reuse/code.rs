//! What stands for a user's code when two runs are compared.

use std::sync::LazyLock;

use flumen_graph::Op;
use flumen_taps::ContentHash;

use crate::digest;

static EXECUTABLE: LazyLock<Option<String>> = LazyLock::new(|| {
    // On Linux this is the running program even if a newer one has taken its name.
    let file = std::fs::File::open("/proc/self/exe")
        .or_else(|_| std::fs::File::open(std::env::current_exe()?));
    Some(
        blake3::Hasher::new()
            .update_reader(file.ok()?)
            .ok()?
            .finalize()
            .to_string(),
    )
});

/// A hash that changes whenever what an operation does may have: of its version, or else of the whole executable.
///
/// None if there is no telling, as with a closure that captures values and has no version.
pub fn code_of(op: &Op) -> Option<ContentHash> {
    let code = match op.version() {
        Some(version) => version,
        None if op.holds_values() => return None,
        None => EXECUTABLE.as_deref()?,
    };
    digest(&(op, code)).ok()
}
