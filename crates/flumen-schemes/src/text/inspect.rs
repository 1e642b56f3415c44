//! The part of layout detection that all text formats share: the encoding, the sample and the
//! footer.

use std::collections::VecDeque;
use std::io::{BufReader, Read};

use encoding_rs::{Encoding, UTF_8};
use flumen_base::Result;
use flumen_graph::ReadOptions;

use super::encoding::{is_seekable, open_utf8};
use super::line_ends::line_length;
use crate::dialect::Dialect;
use crate::layout::{Layout, SplitMode};
use crate::limits::{MAX_RECORD_BYTES, SAMPLE_BYTES, record_too_long};
use crate::source::Source;

/// The start of a text, below the lines that the `skip` option leaves out.
#[derive(Clone, Copy)]
pub(crate) struct TextSample<'a> {
    /// If the sample is `whole`, this is empty or ends in a line end.
    pub text: &'a [u8],
    /// Whether the sample reaches the end of the file.
    pub whole: bool,
}

/// Detects the layout of a text file.
///
/// `detect` is the format's part. It is given a sample, and returns `None` to ask for a longer one.
/// The start of the body and its line, which it gives within the sample, are made absolute here.
pub(crate) fn inspect_text(
    source: &Source,
    options: &ReadOptions,
    detect: impl Fn(TextSample<'_>, Dialect) -> Result<Option<Layout>>,
) -> Result<Layout> {
    let mut dialect = Dialect::new(options)?;
    if let Some((encoding, _)) = Encoding::for_bom(&source.head(3)?)
        && !source.exact
    {
        dialect.encoding = Some(encoding.name().into());
    }
    if dialect.encoding.as_deref() == Some(UTF_8.name()) {
        dialect.encoding = None;
    }
    let seekable = is_seekable(source, &dialect);
    let has_footer = dialect.footer > 0;

    let mut layout = detect_from_sample(source, dialect, detect)?;
    layout.body.end = if has_footer {
        footer_start(source, &layout.dialect, layout.body.start)?
    } else if seekable {
        source.input.size()
    } else {
        u64::MAX
    };
    if has_footer && layout.body.is_empty() {
        layout.notes.push("`footer` leaves no rows".into());
    }
    layout.split_mode = if seekable && !layout.dialect.document {
        SplitMode::Anywhere
    } else {
        SplitMode::Never
    };
    Ok(layout)
}

/// Shows `detect` longer and longer samples until it returns a layout.
fn detect_from_sample(
    source: &Source,
    mut dialect: Dialect,
    detect: impl Fn(TextSample<'_>, Dialect) -> Result<Option<Layout>>,
) -> Result<Layout> {
    const BOM: &[u8] = "\u{feff}".as_bytes();
    let mut reader = open_utf8(source, &dialect, 0)?;
    let mut text = Vec::new();
    let mut size = SAMPLE_BYTES;
    loop {
        let more = size - text.len();
        let whole = reader.by_ref().take(more as u64).read_to_end(&mut text)? < more;
        let bytes_read = text.len() as u64;
        dialect.returns = !source.exact && !text.contains(&b'\n') && text.contains(&b'\r');
        let may_have_mark = !source.exact || source.spelling.has_byte_order_mark();
        let mut start = if may_have_mark && text.starts_with(BOM) {
            BOM.len()
        } else {
            0
        };
        if whole && text.len() > start && text.last() != Some(&dialect.line_end()) {
            text.push(dialect.line_end());
        }
        for _ in 0..dialect.skip.min(text.len()) {
            start += line_length(&text[start..]).unwrap_or(text.len() - start);
        }
        // A CR at the very end may be half of a CR LF.
        let end = text.len() - usize::from(!whole && text[start..].ends_with(b"\r"));
        let sample = TextSample {
            text: &text[start..end],
            whole,
        };
        if (whole || start < end)
            && let Some(mut layout) = detect(sample, dialect.clone())?
        {
            layout.first_line += dialect.skip as u64;
            layout.body.start = (start as u64 + layout.body.start).min(bytes_read);
            return Ok(layout);
        }
        if whole || size > MAX_RECORD_BYTES {
            return Err(record_too_long());
        }
        size = (size * 4).min(MAX_RECORD_BYTES + SAMPLE_BYTES);
    }
}

/// Where the last `dialect.footer` lines start. Blank lines at the very end are not counted. A
/// seekable file is read only near its end, and further back if that is not enough.
fn footer_start(source: &Source, dialect: &Dialect, body: u64) -> Result<u64> {
    let mut reach = if is_seekable(source, dialect) {
        SAMPLE_BYTES as u64
    } else {
        u64::MAX
    };
    loop {
        let from = source.input.size().saturating_sub(reach).max(body);
        let mut starts = VecDeque::new();
        let mut found = from;
        let mut previous = b'\n';
        for (offset, byte) in
            (from..).zip(BufReader::new(open_utf8(source, dialect, from)?).bytes())
        {
            let byte = byte?;
            if dialect.ends_line(previous, byte) {
                starts.push_back(offset);
                starts.drain(..starts.len().saturating_sub(dialect.footer));
            }
            if !byte.is_ascii_whitespace() {
                found = starts[0];
            }
            previous = byte;
        }
        if found > from || from == body {
            return Ok(found);
        }
        reach = reach.saturating_mul(8);
    }
}
