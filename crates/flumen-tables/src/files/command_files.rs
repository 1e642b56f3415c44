//! The files that a `command`'s program may read.

use std::path::Path;

use flumen_graph::Command;
use flumen_taps::{Address, ListedFile, Taps};

/// The local paths that a command's arguments may be, as in `script.py` or `--table=rates.csv`.
///
/// Flumen cannot know what a program reads, so every argument counts as a possible path.
pub fn command_paths(command: &Command, folder: &Path) -> Vec<Address> {
    let mut candidates = Vec::new();
    for argument in &command.run {
        candidates.push(argument.as_str());
        if let Some((_, value)) = argument.split_once('=') {
            candidates.push(value);
        }
    }
    candidates
        .into_iter()
        .filter_map(|candidate| Address::parse(candidate, folder).ok())
        .filter(|address| address.local_path().is_some())
        .collect()
}

/// The files that a command's arguments name. A folder counts only if it has a manifest, which
/// shows that a flow wrote it, and then it stands for its parts.
pub fn command_files(command: &Command, folder: &Path, taps: &Taps) -> Vec<ListedFile> {
    let mut files = Vec::new();
    for path in command_paths(command, folder) {
        if let Ok(file) = taps.stat(&path) {
            files.extend(file);
        } else if let Ok(Some(_)) = taps.manifest(&path) {
            files.extend(taps.parts(&path).unwrap_or_default());
        }
    }
    files
}
