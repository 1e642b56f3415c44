//! What the textual formats share: encodings, samples, footers, and reading a split in blocks.

mod ahead;
mod decoder;
pub(crate) mod header;
mod transcode;

use std::collections::VecDeque;
use std::io::{self, BufReader, Read};

use encoding_rs::{Encoding, UTF_8};
use flumen_graph::{Error, ReadOptions, Result};

use self::transcode::Transcoder;
use crate::input::Cursor;
use crate::limits::{RECORD_BYTES, SAMPLE_BYTES, record_too_long};
use crate::{Cutting, Dialect, Layout, Source};

pub(crate) use self::decoder::{Progress, Syntax, TextDecoder};

/// The start of a text, below the lines that `skip` leaves out.
#[derive(Clone, Copy)]
pub(crate) struct Sample<'a> {
    /// If it is `whole`, it ends in a line end or is empty.
    pub text: &'a [u8],
    pub whole: bool,
}

/// Works out a text's layout. `detect` sees a sample, and returns none to ask for a longer one.
///
/// The start of the body and its line are those in the sample, and are made the file's here.
pub(crate) fn inspect(
    source: &Source,
    options: &ReadOptions,
    detect: impl Fn(Sample<'_>, Dialect) -> Result<Option<Layout>>,
) -> Result<Layout> {
    let mut dialect = Dialect::new(options)?;
    if let Some((encoding, _)) = Encoding::for_bom(&source.head(3)?).filter(|_| !source.exact) {
        dialect.encoding = Some(encoding.name().into());
    }
    dialect.encoding.take_if(|name| name == UTF_8.name());

    let (mut reader, mut text, mut size) = (open(source, &dialect, 0)?, Vec::new(), SAMPLE_BYTES);
    let (mut layout, start) = loop {
        let more = size - text.len();
        let whole = reader.by_ref().take(more as u64).read_to_end(&mut text)? < more;
        let unended = text.len();
        dialect.returns = !source.exact && !text.contains(&b'\n') && text.contains(&b'\r');
        let mut start = if !source.exact && text.starts_with("\u{feff}".as_bytes()) {
            3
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
        if (whole || start < end)
            && let Some(mut layout) = detect(
                Sample {
                    text: &text[start..end],
                    whole,
                },
                dialect.clone(),
            )?
        {
            layout.first_line += dialect.skip as u64;
            let body = (start as u64 + layout.body.start).min(unended as u64);
            break (layout, body);
        }
        if whole || size > RECORD_BYTES {
            return Err(record_too_long());
        }
        size = (size * 4).min(RECORD_BYTES + SAMPLE_BYTES);
    };

    let seekable = is_seekable(source, &dialect);
    let end = if seekable {
        source.input.size()
    } else {
        u64::MAX
    };
    layout.body = start..if dialect.footer > 0 {
        footer_start(source, &layout.dialect, start)?
    } else {
        end
    };
    if dialect.footer > 0 && layout.body.is_empty() {
        layout.notes.push("`footer` leaves no rows".into());
    }
    layout.cutting = if seekable && !layout.dialect.document {
        Cutting::Anywhere
    } else {
        Cutting::Never
    };
    Ok(layout)
}

/// Whether positions in the text are positions in the file.
fn is_seekable(source: &Source, dialect: &Dialect) -> bool {
    source.compression.is_none() && dialect.encoding.is_none()
}

/// The text as UTF-8, from `offset` in that.
fn open(source: &Source, dialect: &Dialect, offset: u64) -> Result<Box<dyn Read + Send>> {
    if is_seekable(source, dialect) {
        return Ok(Box::new(Cursor::new(source.input.clone(), offset)));
    }
    let mut reader = source.stream()?;
    if let Some(label) = &dialect.encoding {
        reader = Box::new(Transcoder::new(reader, crate::dialect::encoding(label)?));
    }
    io::copy(&mut reader.by_ref().take(offset), &mut io::sink())?;
    Ok(reader)
}

/// Where the last `footer` lines start, not counting blank ones at the very end.
fn footer_start(source: &Source, dialect: &Dialect, body: u64) -> Result<u64> {
    let mut reach = if is_seekable(source, dialect) {
        SAMPLE_BYTES as u64
    } else {
        u64::MAX
    };
    loop {
        let from = source.input.size().saturating_sub(reach).max(body);
        let (mut starts, mut found, mut previous) = (VecDeque::new(), from, b'\n');
        for (offset, byte) in (from..).zip(BufReader::new(open(source, dialect, from)?).bytes()) {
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

/// The length of the first line with its end, which is LF, CR LF or CR.
pub(crate) fn line_length(text: &[u8]) -> Option<usize> {
    let end = memchr::memchr2(b'\n', b'\r', text)?;
    Some(
        end + if text[end..].starts_with(b"\r\n") {
            2
        } else {
            1
        },
    )
}

pub(crate) fn count_line_ends(text: &[u8]) -> usize {
    memchr::memchr2_iter(b'\n', b'\r', text)
        .filter(|at| !text[*at..].starts_with(b"\r\n"))
        .count()
}

/// The fault in a text that is not UTF-8.
pub(crate) fn encoding_fault(text: &[u8], dialect: &Dialect) -> Option<Error> {
    let valid = simdutf8::compat::from_utf8(text).err()?.valid_up_to();
    let around = crate::limits::excerpt(&text[valid.saturating_sub(20)..]);
    let error = Error::data(format!(
        "`{around}` is not {} text",
        dialect.encoding.as_deref().unwrap_or("UTF-8")
    ));
    Some(error.with_hint("set `encoding` to what the file was saved in, such as `windows-1252`"))
}
