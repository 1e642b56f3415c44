//! Reads a text file as UTF-8, whatever its encoding.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};
use flumen_base::{Error, Result};

use crate::dialect::{Dialect, find_encoding};
use crate::excerpt::excerpt;
use crate::input::InputCursor;
use crate::limits::SAMPLE_BYTES;
use crate::source::Source;

/// Replaces bytes that are invalid in the file's encoding. It is never valid in UTF-8, so its
/// record becomes a bad row.
const MALFORMED: u8 = 0xff;

/// Converts a stream from another encoding to UTF-8.
pub(super) struct Transcoder<R> {
    reader: BufReader<R>,
    /// `None` once the text has ended.
    decoder: Option<Decoder>,
    ready: io::Cursor<Vec<u8>>,
}

impl<R: Read> Transcoder<R> {
    pub fn new(reader: R, encoding: &'static Encoding) -> Self {
        let reader = BufReader::with_capacity(SAMPLE_BYTES, reader);
        Self {
            reader,
            decoder: Some(encoding.new_decoder_without_bom_handling()),
            ready: io::Cursor::default(),
        }
    }
}

impl<R: Read> Read for Transcoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.fill_buf()?.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let bytes = self.reader.fill_buf()?;
            let last = bytes.is_empty();
            self.ready.set_position(0);
            let text = self.ready.get_mut();
            text.resize(4096, 0);
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, text, last);
            text.truncate(written);
            self.reader.consume(read);
            match result {
                DecoderResult::Malformed(..) => text.push(MALFORMED),
                DecoderResult::InputEmpty if last => self.decoder = None,
                DecoderResult::InputEmpty | DecoderResult::OutputFull => {}
            }
        }
        self.ready.read(buffer)
    }
}

/// Whether a position in the text is also a position in the file.
pub(super) fn is_seekable(source: &Source, dialect: &Dialect) -> bool {
    source.is_plain() && dialect.encoding.is_none()
}

/// Reads the text as UTF-8, starting at `offset` in that UTF-8.
pub(super) fn open_utf8(
    source: &Source,
    dialect: &Dialect,
    offset: u64,
) -> Result<Box<dyn Read + Send>> {
    if is_seekable(source, dialect) {
        return Ok(Box::new(InputCursor::new(source.input.clone(), offset)));
    }
    let mut reader = source.stream()?;
    if let Some(label) = &dialect.encoding {
        reader = Box::new(Transcoder::new(reader, find_encoding(label)?));
    }
    io::copy(&mut reader.by_ref().take(offset), &mut io::sink())?;
    Ok(reader)
}

/// The error for a text that is not valid UTF-8, if it is not.
pub(crate) fn encoding_error(text: &[u8], dialect: &Dialect) -> Option<Error> {
    let valid = simdutf8::compat::from_utf8(text).err()?.valid_up_to();
    let around = excerpt(&text[valid.saturating_sub(20)..]);
    let error = Error::data(format!(
        "`{around}` is not {} text",
        dialect.encoding.as_deref().unwrap_or("UTF-8")
    ));
    Some(error.with_hint("set `encoding` to what the file was saved in, such as `windows-1252`"))
}
