//! The fields that Python functions have returned, so that a later run need not try them on rows
//! whose results it has saved.

use flumen_base::{ContentHash, Error, Result, VersionedFile};
use flumen_graph::FunctionFields;
use flumen_taps::{Address, Taps};

const FORMAT: VersionedFile = VersionedFile {
    kind: "functions",
    version: 1,
};
const FILE: &str = "functions";
/// Each edit of a function makes a new entry, so the oldest must go.
const MAX_ENTRIES: usize = 500;

/// The fields of each function by its key, the latest to be learnt last.
pub(super) type LearntFunctions = Vec<(ContentHash, FunctionFields)>;

/// What `epoch` has left in `folder`. A file that is missing or damaged counts as empty.
pub(super) fn load(taps: &Taps, folder: &Address, epoch: &str) -> Result<LearntFunctions> {
    let file = folder.join(FILE);
    let bytes = taps.read(&file)?.unwrap_or_default();
    let json = FORMAT.decode(&file, &bytes)?.unwrap_or_default();
    Ok(match serde_json::from_slice::<(String, _)>(json) {
        Ok((written_in, functions)) if written_in == epoch => functions,
        _ => Vec::new(),
    })
}

/// Adds to the file in `folder` what it does not hold yet.
pub(super) fn save<'a>(
    taps: &Taps,
    folder: &Address,
    epoch: &str,
    learnt: impl Iterator<Item = (&'a ContentHash, &'a FunctionFields)>,
) -> Result<()> {
    let mut functions = load(taps, folder, epoch)?;
    let mut has_changed = false;
    for (key, fields) in learnt {
        let entry = (*key, fields.clone());
        // A function that has returned nothing must be tried again.
        if !functions.contains(&entry) {
            functions.retain(|(other, _)| other != key);
            functions.extend((!fields.fields.is_empty()).then_some(entry));
            has_changed = true;
        }
    }
    if !has_changed {
        return Ok(());
    }
    let latest = &functions[functions.len().saturating_sub(MAX_ENTRIES)..];
    let json = serde_json::to_vec(&(epoch, latest)).map_err(Error::internal)?;
    taps.write(&folder.join(FILE), &FORMAT.encode(&json))
}
