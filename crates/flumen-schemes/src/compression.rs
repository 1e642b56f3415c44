//! gzip, zstd, bzip2 and xz, for reading and writing.
//!
//! All four allow several compressed members in one file. That is how fragments that were
//! compressed in parallel are joined.

use std::io::{self, BufRead, Read, Write};

use flate2::bufread::GzDecoder;
use flumen_base::{Error, Result};
use serde::{Deserialize, Serialize};

/// The largest window that `zstd --long` writes, 2 GiB. Only as much of it is touched as the file
/// fills.
const MAX_ZSTD_WINDOW_LOG: u32 = 31;

/// A compression that wraps a whole file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    /// `.gz`
    Gzip,
    /// `.zst`
    Zstd,
    /// `.bz2`
    Bzip2,
    /// `.xz`
    Xz,
}

impl Compression {
    /// The file extension, without the dot.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Gzip => "gz",
            Self::Zstd => "zst",
            Self::Bzip2 => "bz2",
            Self::Xz => "xz",
        }
    }

    /// Splits a compression's extension off a lower-case name: `csv.gz` gives `csv` and gzip.
    pub(crate) fn split(name: &str) -> (&str, Option<Self>) {
        match name.rsplit_once('.') {
            Some((stem, "gz" | "gzip" | "bgz")) => (stem, Some(Self::Gzip)),
            Some((stem, "zst" | "zstd")) => (stem, Some(Self::Zstd)),
            Some((stem, "bz2")) => (stem, Some(Self::Bzip2)),
            Some((stem, "xz")) => (stem, Some(Self::Xz)),
            _ => (name, None),
        }
    }

    /// Detects the compression from the magic bytes at the start of a file.
    pub(crate) fn detect(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The second is a skippable frame, which parallel compressors start with.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, ..]
            | [b'B', b'Z', b'h', _, 0x17, ..] => Some(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Some(Self::Xz),
            _ => None,
        }
    }

    pub(crate) fn decoder(
        self,
        compressed: impl BufRead + Send + 'static,
    ) -> Result<Box<dyn Read + Send>> {
        let reader: Box<dyn Read + Send> = match self {
            Self::Gzip => Box::new(GzipMembers(Some(GzDecoder::new(compressed)))),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(compressed)?;
                decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
                Box::new(decoder)
            }
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(compressed)),
            Self::Xz => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(compressed)),
        };
        Ok(Box::new(Decompressor {
            reader,
            compression: self,
        }))
    }
}

/// Reads the members of a gzip file. Zeros after a member are padding, which tape and block
/// devices add. It holds `None` after the last member.
struct GzipMembers<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let len = member.read(buffer)?;
            if len > 0 || buffer.is_empty() {
                return Ok(len);
            }
            let has_more = skip_zeros(member.get_mut())?;
            self.0 = match self.0.take() {
                Some(member) if has_more => Some(GzDecoder::new(member.into_inner())),
                _ => None,
            };
        }
        Ok(0)
    }
}

/// Consumes zeros, and returns whether anything follows them.
fn skip_zeros(reader: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let bytes = reader.fill_buf()?;
        match bytes.iter().take_while(|byte| **byte == 0).count() {
            0 => return Ok(!bytes.is_empty()),
            zeros => reader.consume(zeros),
        }
    }
}

/// Reports a decompressor's own errors as bad data, and passes on unchanged the errors of fetching
/// the bytes.
struct Decompressor {
    reader: Box<dyn Read + Send>,
    compression: Compression,
}

impl Read for Decompressor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let damaged = |cause: io::Error| {
            Error::data(format!(
                "the {} compression is cut off or damaged ({cause})",
                self.compression.extension()
            ))
            .with_hint("copy the file again; if it may still be growing, set `settle`")
        };
        self.reader
            .read(buffer)
            .map_err(|error| error.downcast::<Error>().unwrap_or_else(damaged).into())
    }
}

/// Writes one compressed member, or passes the bytes through if there is no compression.
pub(crate) enum Compressor<W: Write> {
    Plain(W),
    Gzip(Box<flate2::write::GzEncoder<W>>),
    Zstd(zstd::Encoder<'static, W>),
    Bzip2(bzip2::write::BzEncoder<W>),
    Xz(liblzma::write::XzEncoder<W>),
}

impl<W: Write> Compressor<W> {
    pub fn new(compression: Option<Compression>, out: W) -> Result<Self> {
        Ok(match compression {
            None => Self::Plain(out),
            Some(Compression::Gzip) => Self::Gzip(Box::new(flate2::write::GzEncoder::new(
                out,
                Default::default(),
            ))),
            Some(Compression::Zstd) => {
                let mut encoder = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Self::Zstd(encoder)
            }
            Some(Compression::Bzip2) => {
                Self::Bzip2(bzip2::write::BzEncoder::new(out, Default::default()))
            }
            // Level 3 needs a third of the memory of the usual 6, and each task has an encoder.
            Some(Compression::Xz) => Self::Xz(liblzma::write::XzEncoder::new(out, 3)),
        })
    }

    pub fn finish(self) -> Result<W> {
        Ok(match self {
            Self::Plain(out) => out,
            Self::Gzip(encoder) => encoder.finish()?,
            Self::Zstd(encoder) => encoder.finish()?,
            Self::Bzip2(encoder) => encoder.finish()?,
            Self::Xz(encoder) => encoder.finish()?,
        })
    }
}

impl<W: Write> Write for Compressor<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(out) => out.write(bytes),
            Self::Gzip(encoder) => encoder.write(bytes),
            Self::Zstd(encoder) => encoder.write(bytes),
            Self::Bzip2(encoder) => encoder.write(bytes),
            Self::Xz(encoder) => encoder.write(bytes),
        }
    }

    // Flushing a compressor would make its bytes depend on how the rows were batched.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
