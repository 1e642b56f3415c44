//! The files that a flow reads.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use flumen_engine::{Run, Settings, digest, is_standard_input, source_key};
use flumen_graph::{Command, Flow, Location, Result, Source, Step};
use flumen_taps::{Address, ContentHash, Listed};

/// The files of a source, or those that a `command` names.
pub(crate) struct Input<'a> {
    pub(crate) source: Option<&'a Source>,
    pub(crate) files: Arc<Vec<Listed>>,
}

/// The inputs of a flow, each by a hash of the step that reads it.
pub(crate) type Inputs<'a> = BTreeMap<ContentHash, Input<'a>>;

pub(crate) fn sources(flow: &Flow) -> impl Iterator<Item = (&Source, &Location)> {
    flow.pipes()
        .into_iter()
        .filter_map(|pipe| match pipe.step() {
            Step::Read(source) if !is_standard_input(source) => Some((&**source, pipe.location())),
            _ => None,
        })
}

/// The local paths that a command's words may be, as in `script.py` or `--table=rates.csv`.
pub(crate) fn named_by(command: &Command, folder: &Path) -> impl Iterator<Item = Address> {
    let words = command
        .run
        .iter()
        .flat_map(|word| [Some(&**word), word.split_once('=').map(|(_, value)| value)]);
    words
        .flatten()
        .flat_map(|word| Address::parse(word, folder))
        .filter(|address| address.local_path().is_some())
}

/// Those of them that are files, and the parts of those that are folders with a manifest.
pub(crate) fn files_named_by(command: &Command, settings: &Settings) -> Vec<Listed> {
    let taps = &settings.services.taps;
    let files = |named: Address| match taps.stat(&named) {
        Ok(file) => Vec::from_iter(file),
        Err(_) if matches!(taps.manifest(&named), Ok(Some(_))) => {
            taps.parts(&named).unwrap_or_default()
        }
        Err(_) => Vec::new(),
    };
    named_by(command, &settings.folder)
        .flat_map(files)
        .collect()
}

pub(crate) fn reads_standard_input(flow: &Flow) -> bool {
    flow.pipes()
        .iter()
        .any(|pipe| matches!(pipe.step(), Step::Read(source) if is_standard_input(source)))
}

pub(crate) fn list<'a>(flow: &'a Flow, run: &mut Run, settings: &Settings) -> Result<Inputs<'a>> {
    let mut inputs = Inputs::new();
    for (source, location) in sources(flow) {
        let files = run.list(source).map_err(|error| error.at(location))?;
        inputs.insert(
            source_key(source)?,
            Input {
                source: Some(source),
                files,
            },
        );
    }
    for pipe in flow.pipes() {
        if let Step::Command(command) = pipe.step() {
            inputs.insert(
                digest(command)?,
                Input {
                    source: None,
                    files: Arc::new(files_named_by(command, settings)),
                },
            );
        }
    }
    Ok(inputs)
}

/// A hash of how other flows wrote these inputs, which decides how they are read.
pub(crate) fn types_of(inputs: &Inputs<'_>) -> Result<ContentHash> {
    let runs = inputs
        .values()
        .flat_map(|input| input.files.chunk_by(|a, b| a.written == b.written));
    digest(
        &runs
            .filter_map(|files| files[0].written.as_ref())
            .collect::<Vec<_>>(),
    )
}
