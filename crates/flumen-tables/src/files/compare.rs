//! Whether a sink holds the same rows as a clean run has just staged for it. `verify` asks this.

use std::collections::HashSet;
use std::sync::Arc;

use flumen_base::{ErrorKind, Result};
use flumen_taps::{Source, StoredFile};
use twox_hash::XxHash3_64;

use super::folder::FolderCommit;
use super::read_back::read_back;
use crate::batch::{RowHash, round_floats};
use crate::history::part_names::partition_of;
use crate::services::Services;
use crate::sink::SinkDefinition;

/// A file's path within its sink, and its bytes.
type OpenPart<'a> = Result<(&'a str, Arc<dyn Source>)>;

pub(super) fn file_difference(
    services: &Services,
    sink: &SinkDefinition,
    staged: &StoredFile,
) -> Result<Option<String>> {
    let taps = &services.taps;
    let Some(present) = taps.stat(&sink.address)? else {
        return Ok(Some(format!("`{}` is missing", sink.sink.path)));
    };
    if present.size == staged.size && taps.hash(&present)? == staged.hash {
        return Ok(None);
    }
    let expected = hash_rows(services, sink, [Ok(("", taps.open_stored(staged)?))])?;
    let found = hash_rows(
        services,
        sink,
        [taps.open(&present).map(|bytes| ("", bytes))],
    );
    describe_difference(&sink.sink.path, found, &expected)
}

pub(super) fn folder_difference(
    services: &Services,
    sink: &SinkDefinition,
    folder: &FolderCommit,
) -> Result<Option<String>> {
    let taps = &services.taps;
    let made = folder.made.iter();
    let made = made.map(|(name, part)| Ok((&**name, taps.open_stored(part)?)));
    let expected = hash_rows(services, sink, made)?;

    let kept: HashSet<&str> = folder.kept().iter().map(|part| &*part.name).collect();
    let parts = taps.parts(&sink.address)?;
    let present = parts
        .iter()
        .filter_map(|part| Some((part.address.relative_to(&sink.address)?, part)))
        .filter(|(name, _)| !kept.contains(name))
        .map(|(name, part)| Ok((name, taps.open(part)?)));
    describe_difference(
        &sink.sink.path,
        hash_rows(services, sink, present),
        &expected,
    )
}

pub(crate) fn describe_difference(
    path: &str,
    found: Result<RowHash>,
    expected: &RowHash,
) -> Result<Option<String>> {
    Ok(match found {
        Ok(found) if found.finish() == expected.finish() => None,
        Ok(found) if found.rows() == expected.rows() => {
            Some(format!("the rows in `{path}` differ from a clean run's"))
        }
        Ok(found) => Some(format!(
            "`{path}` has {} rows, and a clean run writes {}",
            found.rows(),
            expected.rows()
        )),
        Err(error) if error.kind() == ErrorKind::Data => {
            Some(format!("`{path}` cannot be read: {}", error.message()))
        }
        Err(error) => return Err(error),
    })
}

/// Hashes the rows of some files, in order if the flow promises one.
fn hash_rows<'a>(
    services: &Services,
    sink: &SinkDefinition,
    files: impl IntoIterator<Item = OpenPart<'a>>,
) -> Result<RowHash> {
    let mut hash = RowHash::new(sink.is_ordered);
    for file in files {
        let (name, bytes) = file?;
        for table in sink.written.tables() {
            read_back(
                services,
                &sink.sink.path,
                Arc::clone(&bytes),
                &table,
                |rows| {
                    // The values of `partition_by` and the fields' names are not in the rows, so they
                    // seed the hash.
                    let fields = rows.schema_ref().fields().iter();
                    let field_names: Vec<&String> = fields.map(|field| field.name()).collect();
                    let seed = format!("{} {field_names:?}", partition_of(name));
                    hash.add(&round_floats(&rows)?, XxHash3_64::oneshot(seed.as_bytes()))
                },
            )?;
        }
    }
    Ok(hash)
}
