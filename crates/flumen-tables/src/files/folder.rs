//! The next content of a folder: the parts that are new, those that are reused, and its history.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use flumen_base::{Error, Result};
use flumen_taps::{FolderUpdate, ListedFile, Manifest, ManifestPart, StoredFile};
use serde::Serialize;

use super::access::FileAccess;
use super::folder_inputs::RunInputs;
use super::folder_lookup::FileInputLookup;
use crate::history::part_names::{
    part_name, part_stem, partition_of, without_query, without_serial,
};
use crate::history::{FolderRun, HistoryUpdate, NewPart, OldFolder, PartOrigin, update_history};
use crate::io::{copy_verified, unique_in};
use crate::report::WrittenFile;
use crate::sink::{PartInput, Provenance, SinkDefinition, TaskFiles};
use crate::write_target::WriteTarget;

/// All that a commit of a folder needs.
pub(crate) struct FolderCommit {
    /// Its manifest lists the parts of this run, and then those that are kept as history.
    pub(crate) update: FolderUpdate,
    /// The names of the files that are history: those that have gone, and those of kept parts.
    kept_inputs: HashSet<String>,
    /// The parts of this run by their names, wherever they are now.
    pub(super) made: Vec<(String, StoredFile)>,
    /// Where the history starts among the manifest's parts.
    first_kept: usize,
}

/// A part of this run, before it has a name. It is a staged file or, if its work was reused, a part
/// that the folder holds already.
struct UnnamedPart {
    file: WrittenFile,
    input: Option<PartInput>,
    number: Option<usize>,
}

/// The parts that a folder holds, by name.
type PresentParts<'a> = HashMap<&'a str, &'a ListedFile>;

impl FolderCommit {
    /// Decides what the folder keeps, and names the new parts. Fails if rows would be lost.
    pub(crate) fn plan(
        access: &FileAccess,
        sink: &SinkDefinition,
        target: &WriteTarget,
        tasks: Vec<TaskFiles>,
        provenance: &Provenance<'_>,
    ) -> Result<Self> {
        let taps = &access.services.taps;
        // If another run publishes the folder from here on, the commit fails.
        let previous = taps.manifest(&sink.address)?;
        let present = taps.parts(&sink.address)?;
        let present: PresentParts<'_> = present
            .iter()
            .filter_map(|part| Some((part.address.relative_to(&sink.address)?, part)))
            .collect();

        let no_manifest = Manifest::default();
        let old = previous.as_ref().unwrap_or(&no_manifest);
        let unnamed = unnamed_parts(tasks);
        let mut history = decide(access, sink, provenance, old, &present, &unnamed)?;

        let content = to_json(&sink.written)?;
        let gone = history.inputs.deliveries.iter().filter(|file| file.gone);
        let mut kept_inputs: HashSet<String> = gone.map(|file| file.name.clone()).collect();
        let mut seen_origins = HashSet::new();
        let mut kept = Vec::new();
        for (part, origin) in &history.kept {
            if seen_origins.insert(&origin.deliveries) {
                let deliveries = origin.deliveries.iter();
                kept_inputs.extend(deliveries.map(|at| history.inputs.deliveries[at].name.clone()));
            }
            kept_inputs.extend(origin.input.clone());
            // History keeps the format and types that it was written with.
            let own_content = part.content.as_ref().unwrap_or(&old.content);
            kept.push(ManifestPart {
                origin: to_json(origin)?,
                content: (*own_content != content).then(|| own_content.clone()),
                ..part.clone()
            });
        }
        check_intact(access, &sink.sink.path, &kept, &present)?;

        let published = unnamed.into_iter().zip(history.origins);
        let mut published: Vec<(UnnamedPart, PartOrigin)> = published
            .filter_map(|(part, origin)| Some((part, origin?)))
            .collect();
        if kept.is_empty() && published.is_empty() && !sink.written.schema.fields().is_empty() {
            published.push((empty_part(access, sink, target)?, PartOrigin::default()));
        }

        let mut namer = PartNamer::new(&kept, target.format.extension());
        let mut parts = Vec::new();
        let mut staged = Vec::new();
        let mut made = Vec::new();
        for (new, origin) in published {
            let name = namer.name(&new, provenance)?;
            let WrittenFile { stored, rows, .. } = new.file;
            let is_in_place = present
                .get(&*name)
                .is_some_and(|part| access.hashes.get(part) == Some(stored.hash));
            if !is_in_place {
                staged.push((name.clone(), in_staging(access, target, &stored)?));
            }
            made.push((name.clone(), stored.clone()));
            parts.push(ManifestPart {
                name,
                size: stored.size,
                hash: stored.hash,
                rows,
                origin: to_json(&origin)?,
                content: None,
            });
        }
        let first_kept = parts.len();
        parts.extend(kept);
        for part in &parts {
            history.inputs.superseded.remove(without_serial(&part.name));
        }
        let manifest = Manifest {
            content,
            inputs: to_json(&history.inputs)?,
            parts,
        };
        Ok(Self {
            update: FolderUpdate {
                previous,
                manifest,
                staged,
                set_aside: history.set_aside,
            },
            kept_inputs,
            made,
            first_kept,
        })
    }

    /// The parts that the flow would not write again, and that are kept as history.
    pub(crate) fn kept(&self) -> &[ManifestPart] {
        &self.update.manifest.parts[self.first_kept..]
    }

    /// What the run should tell the user about the sink at `path`.
    pub(crate) fn notes(&self, path: &str) -> Vec<String> {
        match self.kept().iter().map(|part| part.rows).sum() {
            0_u64 => Vec::new(),
            1 => vec![format!("`{path}` keeps 1 row of earlier runs")],
            rows => vec![format!("`{path}` keeps {rows} rows of earlier runs")],
        }
    }

    pub(crate) fn has_history(&self) -> bool {
        !self.kept_inputs.is_empty()
    }

    pub(crate) fn keeps_rows_of(&self, file: &str) -> bool {
        let name = without_serial(without_query(file));
        self.kept_inputs.contains(name) || self.kept_inputs.contains(file)
    }
}

/// A part as a file in the staging folder. One that is reused under another name, because its input
/// was renamed, is copied there.
fn in_staging(access: &FileAccess, target: &WriteTarget, part: &StoredFile) -> Result<StoredFile> {
    if part.address.relative_to(&target.staging).is_some() {
        return Ok(part.clone());
    }
    copy_verified(&access.services.taps, part, &unique_in(&target.staging))
}

/// Describes the run to [`update_history`], which decides which old parts stay.
fn decide(
    access: &FileAccess,
    sink: &SinkDefinition,
    provenance: &Provenance<'_>,
    old_manifest: &Manifest,
    present: &PresentParts<'_>,
    unnamed: &[UnnamedPart],
) -> Result<HistoryUpdate> {
    let Provenance {
        sources,
        own,
        inputs,
        copied,
        ..
    } = *provenance;
    let mut old = OldFolder::decode(&sink.sink.path, old_manifest)?;
    for part in &mut old.parts {
        part.is_deleted = !present.contains_key(&*part.entry.name);
    }
    if old.is_upgraded() {
        // Version 1 does not say how a delivery's rows got into the folder. The flow is the best
        // guide.
        for file in &mut old.inputs.deliveries {
            file.summarised = copied.len() < inputs.len()
                && !copied.iter().any(|&id| sources[id].would_read(&file.name));
        }
    }
    let policy = sink.sink.options.old;
    let mut run = RunInputs::gather(access, sink, provenance, &old.inputs)?;
    run.hide_version_1_secrets(access, provenance, &mut old);
    // The rows that such a join makes of one file depend on their partners in any other.
    let joins_across_partitions =
        (provenance.keys.iter()).any(|key| key.is_of_join && key.partition_fields.is_empty());
    let describe = |UnnamedPart { file, input, .. }: &UnnamedPart| {
        // A part that is made from one segment of a lookup may have rows of any delivery.
        let origin = input.and_then(|input| run.by_segment.get(&(input.source, input.segment)));
        let origin = origin.filter(|_| !joins_across_partitions);
        NewPart {
            partition: partition_of(&file.folders),
            hash: file.stored.hash,
            rows: file.rows,
            input: origin.and_then(|origin| origin.name.clone()),
            deliveries: origin.map(|origin| origin.deliveries.clone()),
            via: origin
                .map(|origin| origin.partition.clone())
                .unwrap_or_default(),
        }
    };
    let run = FolderRun {
        path: &sink.sink.path,
        policy,
        inputs: &run.inputs,
        parts: &unnamed.iter().map(describe).collect::<Vec<_>>(),
        crosses_partitions: provenance.crosses_partitions || joins_across_partitions,
        keys: provenance.keys,
        is_archived: run.inputs.keeps || provenance.pipeline.has_archive,
        is_open_ended: own.iter().any(|&id| sources[id].is_open_ended()),
        lookup: &FileInputLookup {
            access,
            sink,
            provenance,
            run: &run,
            old_manifest,
            statuses: RefCell::default(),
            new_parts: unnamed.iter().map(|part| &part.file.stored).collect(),
        },
    };
    update_history(&old, &run)
}

/// Fails if a kept part no longer holds what was written, since no run can write it again. A remote
/// part whose hash is not known is not downloaded for this, and goes by its size.
fn check_intact(
    access: &FileAccess,
    path: &str,
    kept: &[ManifestPart],
    present: &PresentParts<'_>,
) -> Result<()> {
    let files = kept.iter().map(|part| present[&*part.name]);
    let local = files
        .clone()
        .filter(|file| file.address.local_path().is_some());
    access.hashes.hash_all(local)?;
    for (part, file) in kept.iter().zip(files) {
        let hash = access.hashes.get(file);
        if file.size != part.size || hash.is_some_and(|hash| hash != part.hash) {
            let name = format!("{}/{}", path.trim_end_matches('/'), part.name);
            let message = format!("`{name}` is kept as history, but is not as it was written");
            return Err(Error::data(message).with_hint(
                "restore it from a backup, or move it out of the folder to let its rows go",
            ));
        }
    }
    Ok(())
}

/// The files that become parts. An input that gave no rows gets no part.
fn unnamed_parts(tasks: Vec<TaskFiles>) -> Vec<UnnamedPart> {
    let mut parts = Vec::new();
    for task in tasks {
        let TaskFiles { input, number, .. } = task;
        let is_whole_result = input.is_none() && number.is_none();
        let files = task.files.into_iter();
        let files = files.filter(|file| file.rows > 0 || is_whole_result);
        parts.extend(files.map(|file| UnnamedPart {
            file,
            input,
            number,
        }));
    }
    parts
}

/// A part with all the fields and no rows. With no rows there is no `key=value` folder, but readers
/// still need the fields.
fn empty_part(
    access: &FileAccess,
    sink: &SinkDefinition,
    target: &WriteTarget,
) -> Result<UnnamedPart> {
    let target = WriteTarget {
        fields: sink.written.schema.clone(),
        ..target.clone()
    };
    let file = target.open(&access.services, String::new())?.finish()?;
    Ok(UnnamedPart {
        file,
        input: None,
        number: None,
    })
}

fn to_json(value: &impl Serialize) -> Result<serde_json::Value> {
    serde_json::to_value(value).map_err(Error::internal)
}

/// Numbers the parts that share a stem, and avoids the names of the kept ones.
struct PartNamer<'a> {
    taken: HashSet<String>,
    extension: &'a str,
    next_numbers: HashMap<String, usize>,
}

impl<'a> PartNamer<'a> {
    fn new(kept: &[ManifestPart], extension: &'a str) -> Self {
        Self {
            taken: kept.iter().map(|part| part.name.clone()).collect(),
            extension,
            next_numbers: HashMap::new(),
        }
    }

    /// A part's path in the folder.
    fn name(&mut self, part: &UnnamedPart, provenance: &Provenance<'_>) -> Result<String> {
        let delivery = part
            .input
            .map(|input| provenance.sources[input.source].delivery(input.segment))
            .transpose()?;
        let merge_input = part.input.and_then(|input| input.merge_input);
        let stem = format!(
            "{}{}",
            part.file.folders,
            part_stem(delivery.as_ref(), merge_input)
        );
        let number = self.next_numbers.entry(stem.clone()).or_default();
        if let Some(own) = part.number {
            *number = own;
        }
        loop {
            let name = part_name(&stem, *number, part.file.stored.hash, self.extension);
            *number += 1;
            if self.taken.insert(name.clone()) {
                return Ok(name);
            }
        }
    }
}
