//! The grammar of delimited text, a byte at a time, with every option. The kernel is its fast twin.

use flumen_kernels::Separators;

use crate::Dialect;
use crate::text::line_length;

/// Passes the record at `start`, showing each delimiter. Returns where its line end's last byte is, if it has one.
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

/// Does what [`Separators::find`] does, for any dialect.
pub(super) fn find(text: &[u8], dialect: &Dialect, found: &mut Separators) {
    found.clear();
    let mut start = 0;
    while let Some(end) = record(text, start, dialect, |delimiter| found.push(delimiter)) {
        found.push(end);
        found.records += 1;
        start = end + 1;
    }
    [
        found.returns,
        found.quoted,
        found.multiline,
        found.escapes,
        found.overruns,
    ] = [true; 5];
}

/// The spaces before a value that belong to the delimiter.
#[inline]
pub(super) fn padding(raw: &[u8], dialect: &Dialect) -> usize {
    if dialect.padded {
        raw.iter().take_while(|byte| **byte == b' ').count()
    } else {
        0
    }
}

/// Where the quote that `text` starts with is closed.
fn closing_quote(text: &[u8], dialect: &Dialect) -> Option<usize> {
    let (quote, mut at) = (text[0], 1);
    loop {
        at += memchr::memchr2(quote, dialect.escape.unwrap_or(quote), text.get(at..)?)?;
        if text[at] == quote && text.get(at + 1) != Some(&quote) {
            return Some(at);
        }
        at += 2;
    }
}

/// The text between two separators.
pub(super) enum Value<'a> {
    Bare,
    /// What is between the quotes.
    Quoted(&'a [u8]),
    /// It goes on after its closing quote, which ends this text: `"Weird Al" Yankovic`. It is taken as written.
    Overrun(&'a [u8]),
}

impl<'a> Value<'a> {
    /// Tells which `raw` is. It has no padding.
    #[inline]
    pub fn of(raw: &'a [u8], dialect: &Dialect) -> Self {
        let quoted = dialect.quote.is_some() && raw.first() == dialect.quote.as_ref();
        match quoted.then(|| closing_quote(raw, dialect)).flatten() {
            None => Self::Bare,
            Some(close) if raw[close + 1..].trim_ascii().is_empty() => Self::Quoted(&raw[1..close]),
            Some(close) => Self::Overrun(&raw[1..close]),
        }
    }
}

/// Appends the text that `inner`, from between quotes, stands for, unless that is `inner` itself. Says whether it did.
pub(super) fn unescape(inner: &[u8], dialect: &Dialect, out: &mut Vec<u8>) -> bool {
    let Some(quote) = dialect.quote else {
        return false;
    };
    let mut copied = 0;
    for at in memchr::memchr2_iter(quote, dialect.escape.unwrap_or(quote), inner) {
        // The byte after an escape is plain.
        if at > copied || copied == 0 {
            out.extend_from_slice(&inner[copied..at]);
            copied = at + 1;
        }
    }
    out.extend_from_slice(if copied > 0 { &inner[copied..] } else { &[] });
    copied > 0
}
