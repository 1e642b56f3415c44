//! Text in another encoding, read as UTF-8.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

use crate::limits::SAMPLE_BYTES;

/// Stands for bytes that the encoding does not have. It is not UTF-8, so its record becomes a bad row.
const MALFORMED: u8 = 0xff;

pub(super) struct Transcoder<R> {
    reader: BufReader<R>,
    /// None once the text has ended.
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
