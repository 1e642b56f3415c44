//! The files inside a `.zip`, and the several sheets of a workbook, which are each a segment.

use flumen_base::{Result, cores, parallel_map};
use flumen_graph::ReadOptions;

use super::access::FileAccess;
use super::listing::NamedFile;
use crate::io::CountingInput;

/// Replaces each file that has members by those members.
pub(super) fn expand(
    access: &FileAccess,
    files: Vec<NamedFile>,
    options: &ReadOptions,
) -> Result<Vec<NamedFile>> {
    let members = parallel_map(&files, cores(), |file| {
        let open = || Ok(CountingInput::new(access.services.taps.open(&file.listed)?) as _);
        access.services.schemes.members(&file.name, open, options)
    })?;
    // Otherwise the scan of each member would hash the whole file.
    let containers = files
        .iter()
        .zip(&members)
        .filter(|(_, members)| !members.is_empty());
    access.hash_inputs(containers.map(|(file, _)| &file.listed))?;

    let mut expanded = Vec::with_capacity(files.len());
    for (file, members) in files.into_iter().zip(members) {
        if members.is_empty() {
            expanded.push(file);
            continue;
        }
        expanded.extend(members.into_iter().map(|member| NamedFile {
            listed: file.listed.clone(),
            name: file.name.clone(),
            member: Some(Box::new(member)),
        }));
    }
    Ok(expanded)
}

/// The names of the files that a segment of this name may be a member of: `a.zip` for
/// `a.zip/b.csv`, and `a.xlsx` for `a.xlsx[March]`.
pub(super) fn possible_containers(name: &str) -> impl Iterator<Item = &str> {
    let archives = name.match_indices('/').map(|(end, _)| &name[..end]);
    let is_archive = |path: &&str| path.to_lowercase().ends_with(".zip");
    let workbook = name
        .strip_suffix(']')
        .and_then(|name| name.rsplit_once('['));
    archives
        .filter(is_archive)
        .chain(workbook.map(|(file, _)| file))
}
