//! The files inside a `.zip`.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use flumen_base::{Error, Result};
use glob::Pattern;
use serde::{Deserialize, Serialize};
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use crate::input::{Input, InputCursor};
use crate::limits::SAMPLE_BYTES;

/// The names, without their extensions, of files that come with data and hold none.
const DOCUMENTS: [&str; 4] = ["license", "licence", "readme", "read_me"];
/// How many files a message names.
const SHOWN_NAMES: usize = 8;

/// Where one file of an archive is, so that a task can read it without the archive's directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ZipEntry {
    start: u64,
    compressed_size: u64,
    is_deflated: bool,
    crc: u32,
}

impl ZipEntry {
    /// The file's bytes. They are checked when their end is reached.
    pub fn stream(self, archive: Arc<dyn Input>) -> Box<dyn Read + Send> {
        let stored = InputCursor::new(archive, self.start).take(self.compressed_size);
        let bytes: Box<dyn Read + Send> = if self.is_deflated {
            Box::new(DeflateDecoder::new(BufReader::with_capacity(
                SAMPLE_BYTES,
                stored,
            )))
        } else {
            Box::new(stored)
        };
        Box::new(CheckedEntry {
            bytes: CrcReader::new(bytes),
            crc: self.crc,
        })
    }
}

struct CheckedEntry {
    bytes: CrcReader<Box<dyn Read + Send>>,
    crc: u32,
}

impl Read for CheckedEntry {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self
            .bytes
            .read(buffer)
            .map_err(|error| damaged(error.into()))?;
        if len == 0 && !buffer.is_empty() && self.bytes.crc().sum() != self.crc {
            return Err(
                damaged(ZipError::InvalidArchive("a file fails its checksum".into())).into(),
            );
        }
        Ok(len)
    }
}

/// Reports the archive's own faults as bad data, and passes on a failure to fetch its bytes.
fn damaged(error: ZipError) -> Error {
    let cause = match error {
        ZipError::Io(error) => match error.downcast::<Error>() {
            Ok(fetching) => return fetching,
            Err(other) => other.to_string(),
        },
        other => other.to_string(),
    };
    Error::data(format!("the zip archive is cut off or damaged ({cause})"))
        .with_hint("copy the file again; if it may still be growing, set `settle`")
}

/// The files of an archive that match the option `entry`, in the order of their names.
pub(crate) fn list_entries(
    archive: &Arc<dyn Input>,
    pattern: Option<&str>,
) -> Result<Vec<(String, ZipEntry)>> {
    let bytes = BufReader::new(InputCursor::new(archive.clone(), 0));
    let mut directory = ZipArchive::new(bytes).map_err(damaged)?;
    let mut files = Vec::new();
    for (index, name) in directory.file_names().enumerate() {
        let name = name.map_err(damaged)?.replace('\\', "/");
        let is_hidden = |part: &str| part.starts_with(['.', '_']) && part != ".";
        if !name.ends_with('/') && !name.split('/').any(is_hidden) {
            files.push((name, index));
        }
    }
    files.sort();

    let mut entries = Vec::new();
    for (name, index) in choose(files, pattern)? {
        let file = directory.by_index_raw(index).map_err(damaged)?;
        let is_deflated = file.compression() == CompressionMethod::DEFLATE;
        if file.encrypted() || !is_deflated && file.compression() != CompressionMethod::STORE {
            return Err(Error::data(format!(
                "`{name}` is encrypted, or compressed in another way than Deflate"
            ))
            .with_hint("unpack the archive"));
        }
        let entry = ZipEntry {
            start: file
                .data_start()
                .ok_or_else(|| damaged(ZipError::FileNotFound))?,
            compressed_size: file.compressed_size(),
            is_deflated,
            crc: file.crc32(),
        };
        entries.push((name, entry));
    }
    Ok(entries)
}

/// The files that match `pattern` by their path or their name. With no pattern, they are all that
/// are not documents, provided that those have one extension.
fn choose(files: Vec<(String, usize)>, pattern: Option<&str>) -> Result<Vec<(String, usize)>> {
    let glob = pattern.map(Pattern::new).transpose();
    let glob =
        glob.map_err(|error| Error::mistake(format!("`entry` is not a pattern: {error}")))?;
    let is_chosen = |path: &str| match &glob {
        Some(glob) => glob.as_str() == path || glob.matches(path) || glob.matches(file_name(path)),
        None => !DOCUMENTS.contains(&&*stem_and_extension(path).0),
    };
    let chosen: Vec<_> = files
        .iter()
        .filter(|(path, _)| is_chosen(path))
        .cloned()
        .collect();
    let extension = |(path, _): &(String, usize)| stem_and_extension(path).1;
    let problem = match (chosen.first(), pattern) {
        (None, Some(pattern)) => format!("no file in the archive matches `{pattern}`"),
        (None, None) => "the archive holds no data".into(),
        (Some(first), None)
            if chosen
                .iter()
                .any(|file| extension(file) != extension(first)) =>
        {
            "the archive holds files of several kinds".into()
        }
        _ => return Ok(chosen),
    };
    let mut names: Vec<_> = files.iter().map(|(path, _)| format!("`{path}`")).collect();
    if names.len() > SHOWN_NAMES {
        names.splice(SHOWN_NAMES.., ["…".into()]);
    }
    let hint = if names.is_empty() {
        "export it again".into()
    } else {
        format!(
            "set `entry` to a name or a pattern such as `'*.csv'`; it has {}",
            names.join(", ")
        )
    };
    Err(Error::data(problem).with_hint(hint))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The parts of a file's name before and after its last dot, in lower case.
fn stem_and_extension(path: &str) -> (String, String) {
    let name = file_name(path);
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    (stem.to_lowercase(), extension.to_lowercase())
}
