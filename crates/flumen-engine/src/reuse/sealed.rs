//! Files of state, which say what they are and show when they are damaged.

use flumen_graph::{Error, Result};
use flumen_taps::{Address, ContentHash};

/// A format whose first line is `flumen KIND VERSION HASH`, where the hash is that of the rest.
#[derive(Clone, Copy, Debug)]
pub struct Sealed {
    /// One word for what such a file holds.
    pub kind: &'static str,
    /// The version that this Flumen writes.
    pub version: u32,
}

impl Sealed {
    /// A file of this body.
    pub fn seal(self, body: &[u8]) -> Vec<u8> {
        [
            format!(
                "flumen {} {} {}\n",
                self.kind,
                self.version,
                ContentHash::of_bytes(body)
            )
            .as_bytes(),
            body,
        ]
        .concat()
    }

    /// The body of the `file` that holds `bytes`. None if it is damaged or of an older version; a newer is an error.
    pub fn open<'a>(self, file: &Address, bytes: &'a [u8]) -> Result<Option<&'a [u8]>> {
        let (head, body) = bytes.split_at(
            bytes
                .iter()
                .position(|&byte| byte == b'\n')
                .map_or(0, |end| end + 1),
        );
        let words: Vec<&str> = str::from_utf8(head)
            .unwrap_or_default()
            .split_whitespace()
            .collect();
        let ["flumen", kind, version, ref rest @ ..] = words[..] else {
            return Ok(None);
        };
        match version.parse::<u32>().ok().filter(|_| kind == self.kind) {
            Some(version) if version > self.version => Err(Error::data(format!(
                "`{file}` has format version {version}, from a newer Flumen"
            ))
            .with_hint(format!(
                "this one reads version {}: upgrade it, or start afresh with `flumen clean --all`",
                self.version
            ))),
            Some(version)
                if version == self.version && rest == [ContentHash::of_bytes(body).to_string()] =>
            {
                Ok(Some(body))
            }
            _ => Ok(None),
        }
    }
}
