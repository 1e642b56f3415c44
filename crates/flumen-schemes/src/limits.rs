//! The stated limits, and what to say past them.

use flumen_graph::{Error, Result};

pub(crate) const RECORD_BYTES: usize = 64 << 20;
pub(crate) const FIELDS: usize = 50_000;
pub(crate) const JSON_DEPTH: usize = 128;

/// How much of a file its layout and first types are worked out from.
pub(crate) const SAMPLE_BYTES: usize = 64 << 10;

pub(crate) fn record_too_long() -> Error {
    Error::data("a record is longer than the limit of 64 MiB")
        .with_hint("look for a quote or bracket that is never closed, and check `format`")
}

pub(crate) fn check_fields(count: usize) -> Result<()> {
    if count > FIELDS {
        return Err(
            Error::data("there are more fields than the limit of 50,000")
                .with_hint("check `format` and `delimiter`, or read it with `format: lines`"),
        );
    }
    Ok(())
}

/// A value as a message shows it: on one line, and cut short if long.
pub(crate) fn excerpt(text: &[u8]) -> String {
    const SHOWN: usize = 60;
    let text = String::from_utf8_lossy(&text[..text.len().min(4 * SHOWN + 4)]);
    let mut shown = String::new();
    for character in text.chars().take(SHOWN) {
        if character.is_control() {
            shown.extend(character.escape_default())
        } else {
            shown.push(character)
        }
    }
    shown.extend(text.chars().nth(SHOWN).map(|_| '…'));
    shown
}
