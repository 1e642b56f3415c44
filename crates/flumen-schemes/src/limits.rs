//! The documented limits on input, and the errors for exceeding them.

use flumen_base::{Error, Result};

pub(crate) const MAX_RECORD_BYTES: usize = 64 << 20;
pub(crate) const MAX_FIELDS: usize = 50_000;
pub(crate) const MAX_JSON_DEPTH: usize = 128;

/// How much of a file is sampled to detect its layout and to infer its types at first.
pub(crate) const SAMPLE_BYTES: usize = 64 << 10;

/// How much of the end of a text is searched for a total or notes.
pub(crate) const FOOTER_BYTES: u64 = 64 << 10;

pub(crate) fn record_too_long() -> Error {
    Error::data("a record is longer than the limit of 64 MiB")
        .with_hint("look for a quote or bracket that is never closed, and check `format`")
}

pub(crate) fn check_fields(count: usize) -> Result<()> {
    if count > MAX_FIELDS {
        return Err(
            Error::data("there are more fields than the limit of 50,000")
                .with_hint("check `format` and `delimiter`, or read it with `format: lines`"),
        );
    }
    Ok(())
}
