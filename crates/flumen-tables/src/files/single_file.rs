//! The next content of a sink that is one file.

use std::cell::RefCell;
use std::sync::Arc;

use flumen_base::{Error, Result};
use flumen_schemes::Input;
use flumen_taps::{Manifest, StoredFile};

use super::access::FileAccess;
use super::file_origins::FileOrigins;
use super::folder_inputs::RunInputs;
use super::folder_lookup::FileInputLookup;
use crate::history::{FolderInputs, FolderRun, OldFolder, inputs_with_growth};
use crate::io::CountingInput;
use crate::services::Services;
use crate::sink::{Provenance, SinkDefinition, TaskFiles};
use crate::write_target::WriteTarget;

/// Joins the tasks' fragments in order. Where one task wrote the whole file, returns that.
pub(super) fn join_fragments(
    services: &Services,
    target: &WriteTarget,
    tasks: Vec<TaskFiles>,
) -> Result<StoredFile> {
    let mut files = tasks
        .into_iter()
        .flat_map(|task| task.files)
        .map(|file| file.stored);
    if !target.fragments {
        return files
            .next()
            .ok_or_else(|| Error::internal("a sink has no file"));
    }
    let mut fragments: Vec<Arc<dyn Input>> = Vec::new();
    for file in files {
        fragments.push(CountingInput::new(services.taps.open_stored(&file)?));
    }
    let mut whole = services
        .taps
        .create(&target.staging.join("whole"))?
        .durable();
    services.schemes.join(
        &target.format,
        Arc::clone(&target.fields),
        &fragments,
        &mut whole,
    )?;
    whole.finish()
}

/// The origins to store beside the sink's new `file`, if it has any. Fails if `settle` holds back
/// an input that the present file has rows of.
pub(super) fn next_origins(
    access: &FileAccess,
    sink: &SinkDefinition,
    provenance: &Provenance<'_>,
    file: &StoredFile,
) -> Result<Option<FileOrigins>> {
    if !provenance
        .pipeline
        .files_with_origins
        .contains(&sink.address)
    {
        return Ok(None);
    }
    let taps = &access.services.taps;
    let old = match taps.stat(&sink.address)? {
        Some(_) => FileOrigins::read(taps, &sink.address)?,
        None => None,
    };
    let none = FolderInputs::default();
    let old_inputs = old.as_ref().map_or(&none, |old| &old.inputs);
    let run = RunInputs::gather(access, sink, provenance, old_inputs)?;
    if let Some(old) = &old {
        old.check_settled(&run.inputs, access, provenance, &sink.sink.path)?;
    }
    let crosses_partitions = provenance.crosses_partitions || run.upstream.crosses_partitions();
    let inputs = match old {
        Some(old) if provenance.pipeline.has_archive => {
            trace_growth(access, sink, provenance, old.inputs, &run)?
        }
        _ => run.inputs,
    };
    Ok(Some(FileOrigins::new(
        file.hash,
        crosses_partitions,
        inputs,
    )))
}

/// The run's inputs, with what each has grown from. An archive that reads the file cannot look at
/// the deliveries, and would take one that grew under a new name for a new one.
fn trace_growth(
    access: &FileAccess,
    sink: &SinkDefinition,
    provenance: &Provenance<'_>,
    old_inputs: FolderInputs,
    run: &RunInputs,
) -> Result<FolderInputs> {
    // Only deliveries are compared, so the file counts as a folder with no parts.
    let old = OldFolder {
        inputs: old_inputs,
        parts: Vec::new(),
    };
    let no_manifest = Manifest::default();
    let lookup = FileInputLookup {
        access,
        sink,
        provenance,
        run,
        old_manifest: &no_manifest,
        new_parts: Vec::new(),
        statuses: RefCell::default(),
    };
    let run = FolderRun {
        path: &sink.sink.path,
        policy: None,
        inputs: &run.inputs,
        parts: &[],
        crosses_partitions: false,
        keys: &[],
        is_archived: true,
        is_open_ended: false,
        lookup: &lookup,
    };
    inputs_with_growth(&old, &run)
}
