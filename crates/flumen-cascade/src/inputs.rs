//! Finds the files that a flow reads: those of its sources, and those that its commands name.

use std::collections::BTreeMap;
use std::sync::Arc;

use flumen_base::{ContentHash, Location, Result, digest};
use flumen_engine::{Run, source_key};
use flumen_exec::Settings;
use flumen_graph::{Flow, Source, Step};
use flumen_tables::{command_files, is_standard_input};
use flumen_taps::ListedFile;

/// The files that one `read` or `command` step depends on.
pub(crate) struct StepInput<'a> {
    /// The source of a `read` step, or `None` for a `command`.
    pub(crate) source: Option<&'a Source>,
    pub(crate) files: Arc<Vec<ListedFile>>,
}

/// The inputs of a flow, each keyed by a hash of the step that reads it.
pub(crate) type FlowInputs<'a> = BTreeMap<ContentHash, StepInput<'a>>;

/// Lists all the inputs of a flow. If `run` goes on to build the flow, it uses the same listings.
pub(crate) fn list<'a>(
    flow: &'a Flow,
    run: &mut Run,
    settings: &Settings,
) -> Result<FlowInputs<'a>> {
    let mut inputs = FlowInputs::new();
    for (source, location) in sources(flow) {
        let input = StepInput {
            source: Some(source),
            files: run.list(source).map_err(|error| error.at(location))?,
        };
        inputs.insert(source_key(source)?, input);
    }
    for pipe in flow.pipes() {
        if let Step::Command(command) = pipe.step() {
            let input = StepInput {
                source: None,
                files: Arc::new(command_files(
                    command,
                    &settings.folder,
                    &settings.services.taps,
                )),
            };
            inputs.insert(digest(command)?, input);
        }
    }
    Ok(inputs)
}

/// The sources of a flow and where they are written, apart from standard input.
pub(crate) fn sources(flow: &Flow) -> impl Iterator<Item = (&Source, &Location)> {
    let pipes = flow.pipes().into_iter();
    pipes.filter_map(|pipe| match pipe.step() {
        Step::Read(source) if !is_standard_input(source) => Some((&**source, pipe.location())),
        _ => None,
    })
}

pub(crate) fn reads_standard_input(flow: &Flow) -> bool {
    flow.pipes()
        .iter()
        .any(|pipe| matches!(pipe.step(), Step::Read(source) if is_standard_input(source)))
}

/// A hash of the formats and types with which other flows wrote these inputs.
///
/// The writer's types decide how a file is read back, so the same bytes can give different rows.
pub(crate) fn hash_written_types(inputs: &FlowInputs<'_>) -> Result<ContentHash> {
    let mut types = Vec::new();
    for input in inputs.values() {
        // The parts of a folder are written alike, so one entry stands for all of them.
        for alike in input.files.chunk_by(|a, b| a.written == b.written) {
            if let Some(written) = &alike[0].written {
                types.push(written);
            }
        }
    }
    digest(&types)
}
