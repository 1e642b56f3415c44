//! The envelope of a cache file, which names the file's format and shows when it is damaged.

use std::fmt;

use crate::{ContentHash, Error, Result};

/// A format whose first line is `flumen KIND VERSION HASH`, where `HASH` is the hash of the body.
#[derive(Clone, Copy, Debug)]
pub struct VersionedFile {
    /// One word that says what the file holds.
    pub kind: &'static str,
    /// The version that this Flumen writes.
    pub version: u32,
}

impl VersionedFile {
    /// Returns the content of a file with this body: the header line, then the body.
    pub fn encode(self, body: &[u8]) -> Vec<u8> {
        [self.header(body).as_bytes(), body].concat()
    }

    /// As [`encode`](Self::encode), for a body that is too large to copy. `append_body` appends it.
    pub fn encode_with(
        self,
        append_body: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<Vec<u8>> {
        let mut file = self.encode(&[]);
        let header_length = file.len();
        append_body(&mut file)?;
        let (header, body) = file.split_at_mut(header_length);
        header.copy_from_slice(self.header(body).as_bytes());
        Ok(file)
    }

    /// The first line, which is as long for any body.
    fn header(self, body: &[u8]) -> String {
        let Self { kind, version } = self;
        format!("flumen {kind} {version} {}\n", ContentHash::of_bytes(body))
    }

    /// Checks the header of a file's content, and returns the body. `path` is only for messages.
    ///
    /// A damaged file or an older version gives `None`, since a cache can be made again. A newer
    /// version is an error, or two installed versions would keep dropping each other's work.
    pub fn decode(self, path: impl fmt::Display, bytes: &[u8]) -> Result<Option<&[u8]>> {
        let newline = bytes.iter().position(|&byte| byte == b'\n');
        let (header, body) = bytes.split_at(newline.map_or(0, |end| end + 1));
        let header = str::from_utf8(header).unwrap_or_default();
        let words: Vec<&str> = header.split_whitespace().collect();
        let ["flumen", kind, version, ref rest @ ..] = words[..] else {
            return Ok(None);
        };
        let Ok(version) = version.parse::<u32>() else {
            return Ok(None);
        };
        if kind != self.kind || version < self.version {
            return Ok(None);
        }
        if version > self.version {
            let message = format!("`{path}` has format version {version}, from a newer Flumen");
            return Err(Error::data(message).with_hint(format!(
                "this one reads version {}: upgrade it, or start afresh with `flumen clean --all`",
                self.version
            )));
        }
        let is_intact = rest == [ContentHash::of_bytes(body).to_string()];
        Ok(is_intact.then_some(body))
    }
}
