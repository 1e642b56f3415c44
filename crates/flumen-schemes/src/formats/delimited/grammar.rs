//! A plain parser for delimited text, which supports every option of the dialect.
//!
//! The separator kernel is the fast path for [`find`], for the blocks in which the rarer options
//! make no difference.

use flumen_kernels::Separators;

use crate::dialect::Dialect;
use crate::text::line_ends::line_length;

/// Scans the record at `start`, and calls `visit` with the position of each delimiter. Returns the
/// position of the last byte of its line end, or `None` if the record is unfinished.
pub(super) fn record(
    text: &[u8],
    start: usize,
    dialect: &Dialect,
    mut visit: impl FnMut(usize),
) -> Option<usize> {
    let line_end = |from: usize| line_length(&text[from..]).map(|len| from + len - 1);
    if dialect.is_comment(&text[start..]) {
        return line_end(start);
    }
    let delimiter = dialect.delimiter.as_bytes();
    let mut at = start;
    loop {
        at += padding(&text[at..], dialect);
        if Some(*text.get(at)?) == dialect.quote {
            at += closing_quote(&text[at..], dialect)?;
        }
        loop {
            at += memchr::memchr3(*delimiter.first()?, b'\n', b'\r', &text[at..])?;
            if matches!(text[at], b'\n' | b'\r') {
                return line_end(at);
            }
            if text[at..].starts_with(delimiter) {
                break;
            }
            at += 1;
        }
        visit(at);
        at += delimiter.len();
    }
}

/// Finds the separators of `text` in any dialect, as [`flumen_kernels::find_separators`] does in
/// the simple ones.
pub(super) fn find(text: &[u8], dialect: &Dialect, found: &mut Separators) {
    found.clear();
    let mut start = 0;
    while let Some(end) = record(text, start, dialect, |delimiter| found.push(delimiter)) {
        found.push(end);
        found.records += 1;
        start = end + 1;
    }
    // This parser does not track what it met, so the reader must be ready for anything.
    found.returns = true;
    found.quoted = true;
    found.multiline = true;
    found.escapes = true;
    found.overruns = true;
}

/// The number of spaces at the start of `raw` that belong to the delimiter before it.
#[inline]
pub(super) fn padding(raw: &[u8], dialect: &Dialect) -> usize {
    if dialect.padded {
        raw.iter().take_while(|byte| **byte == b' ').count()
    } else {
        0
    }
}

/// The position of the quote that closes the one that `text` starts with.
fn closing_quote(text: &[u8], dialect: &Dialect) -> Option<usize> {
    let quote = text[0];
    let mut at = 1;
    loop {
        at += memchr::memchr2(quote, dialect.escape.unwrap_or(quote), text.get(at..)?)?;
        if text[at] == quote && text.get(at + 1) != Some(&quote) {
            return Some(at);
        }
        at += 2;
    }
}

/// How the text between two separators is quoted.
pub(super) enum RawValue<'a> {
    Bare,
    /// A quoted value, with the text between its quotes.
    Quoted(&'a [u8]),
    /// A value that goes on after its closing quote, such as `"Weird Al" Yankovic`, with the text
    /// between its quotes. Such a value is taken as it is written.
    Overrun(&'a [u8]),
}

impl<'a> RawValue<'a> {
    /// Classifies `raw`, which must have no padding.
    #[inline]
    pub fn of(raw: &'a [u8], dialect: &Dialect) -> Self {
        let quoted = dialect.quote.is_some() && raw.first() == dialect.quote.as_ref();
        if !quoted {
            return Self::Bare;
        }
        match closing_quote(raw, dialect) {
            None => Self::Bare,
            Some(close) if raw[close + 1..].trim_ascii().is_empty() => Self::Quoted(&raw[1..close]),
            Some(close) => Self::Overrun(&raw[1..close]),
        }
    }
}

/// If `inner`, the text between two quotes, has escapes, appends it to `out` with them decoded.
/// Returns whether it had any.
pub(super) fn unescape(inner: &[u8], dialect: &Dialect, out: &mut Vec<u8>) -> bool {
    let Some(quote) = dialect.quote else {
        return false;
    };
    let mut copied = 0;
    for at in memchr::memchr2_iter(quote, dialect.escape.unwrap_or(quote), inner) {
        // The byte after an escape is literal, even if it is a quote or an escape.
        if at > copied || copied == 0 {
            out.extend_from_slice(&inner[copied..at]);
            copied = at + 1;
        }
    }
    if copied > 0 {
        out.extend_from_slice(&inner[copied..]);
    }
    copied > 0
}
