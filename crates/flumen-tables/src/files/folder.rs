//! The next content of a folder: the parts that are new, those that are reused, and its history.

use std::collections::{BTreeSet, HashMap, HashSet};

use flumen_base::{Error, Result};
use flumen_taps::{ListedFile, Manifest, ManifestPart, StoredFile};
use serde::Serialize;

use super::access::FileAccess;
use super::folder_inputs::{FileInputLookup, folder_inputs};
use crate::history::part_names::{part_name, part_stem, without_serial};
use crate::history::{PartOrigin, Retention, RetentionCheck};
use crate::io::{copy_verified, unique_in};
use crate::report::WrittenFile;
use crate::sink::{PartInput, Provenance, SinkDefinition, TaskFiles};
use crate::write_target::WriteTarget;

/// All that a commit of a folder needs.
pub(super) struct FolderCommit {
    /// Lists the parts of this run, and then those that are kept as history.
    pub(super) manifest: Manifest,
    /// The parts that are not in the folder yet, by name.
    pub(super) staged: Vec<(String, StoredFile)>,
    /// Where the history starts among the manifest's parts.
    first_kept: usize,
}

/// A part of this run, before it has a name. It is a staged file or, if its work was reused, a part
/// that the folder holds already.
struct NewPart {
    file: WrittenFile,
    input: Option<PartInput>,
}

impl FolderCommit {
    /// Decides what the folder keeps, and names the new parts. Fails if rows would be lost.
    pub(super) fn plan(
        access: &FileAccess,
        sink: &SinkDefinition,
        target: &WriteTarget,
        tasks: Vec<TaskFiles>,
        provenance: &Provenance<'_>,
    ) -> Result<Self> {
        let taps = &access.services.taps;
        let mut inputs = folder_inputs(provenance, &tasks)?;
        let mut new_parts = new_parts(tasks);
        let present = taps.parts(&sink.address)?;
        let present: HashMap<&str, &ListedFile> = present
            .iter()
            .filter_map(|part| Some((part.address.relative_to(&sink.address)?, part)))
            .collect();

        let mut old = taps.manifest(&sink.address)?.unwrap_or_default();
        // Deleting a part is how the user lets its rows go.
        old.parts.retain(|part| present.contains_key(&*part.name));
        let check = RetentionCheck {
            path: &sink.sink.path,
            policy: sink.sink.options.old,
            inputs: &inputs,
            params: &provenance.params,
            written_partitions: new_parts.iter().map(|part| &*part.file.folders).collect(),
            lookup: &FileInputLookup::new(access, provenance),
        };
        let Retention {
            mut kept,
            superseded,
        } = check.decide(old)?;

        let content = to_json(&sink.written)?;
        for part in &mut kept {
            part.content.take_if(|own| *own == content);
        }
        if kept.is_empty() && new_parts.is_empty() && !sink.written.schema.fields().is_empty() {
            new_parts.push(empty_part(access, sink, target)?);
        }

        let mut namer = PartNamer::new(&kept, target.format.extension());
        let mut parts = Vec::new();
        let mut staged = Vec::new();
        for new in new_parts {
            let (name, origin) = namer.name(&new, provenance)?;
            let WrittenFile { stored, rows, .. } = new.file;
            let is_in_place = || {
                present
                    .get(&*name)
                    .is_some_and(|part| access.hashes.get(part) == Some(stored.hash))
            };
            if stored.address.relative_to(&target.staging).is_some() {
                staged.push((name.clone(), stored.clone()));
            } else if !is_in_place() {
                // The part is reused under another name, because its input was renamed.
                let copy = copy_verified(taps, &stored, &unique_in(&target.staging))?;
                staged.push((name.clone(), copy));
            }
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
        inputs.superseded = without_present(superseded, &parts);
        let manifest = Manifest {
            content,
            inputs: to_json(&inputs)?,
            parts,
        };
        Ok(Self {
            manifest,
            staged,
            first_kept,
        })
    }

    /// The parts that the flow would not write again, and that are kept as history.
    pub(super) fn kept(&self) -> &[ManifestPart] {
        &self.manifest.parts[self.first_kept..]
    }
}

/// The files that become parts. An input that gave no rows gets no part.
fn new_parts(tasks: Vec<TaskFiles>) -> Vec<NewPart> {
    let mut parts = Vec::new();
    for TaskFiles { files, input } in tasks {
        let files = files
            .into_iter()
            .filter(|file| file.rows > 0 || input.is_none());
        parts.extend(files.map(|file| NewPart { file, input }));
    }
    parts
}

/// A part with all the fields and no rows. With no rows there is no `key=value` folder, but readers
/// still need the fields.
fn empty_part(access: &FileAccess, sink: &SinkDefinition, target: &WriteTarget) -> Result<NewPart> {
    let target = WriteTarget {
        fields: sink.written.schema.clone(),
        ..target.clone()
    };
    let file = target.open(&access.services, String::new())?.finish()?;
    Ok(NewPart { file, input: None })
}

fn without_present(mut superseded: BTreeSet<String>, parts: &[ManifestPart]) -> BTreeSet<String> {
    for part in parts {
        superseded.remove(without_serial(&part.name));
    }
    superseded
}

fn to_json(value: &impl Serialize) -> Result<serde_json::Value> {
    serde_json::to_value(value).map_err(Error::internal)
}

/// Numbers the parts that share a stem, and avoids the names of the kept ones.
struct PartNamer<'a> {
    taken: HashSet<&'a str>,
    extension: &'a str,
    next_numbers: HashMap<String, usize>,
}

impl<'a> PartNamer<'a> {
    fn new(kept: &'a [ManifestPart], extension: &'a str) -> Self {
        Self {
            taken: kept.iter().map(|part| &*part.name).collect(),
            extension,
            next_numbers: HashMap::new(),
        }
    }

    /// A part's path in the folder, and its origin.
    fn name(
        &mut self,
        part: &NewPart,
        provenance: &Provenance<'_>,
    ) -> Result<(String, PartOrigin)> {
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
        let origin = PartOrigin {
            inputs: delivery
                .iter()
                .map(|delivery| delivery.name.into())
                .collect(),
            params: provenance.params.clone(),
            ..PartOrigin::default()
        };
        let number = self.next_numbers.entry(stem.clone()).or_default();
        loop {
            let name = part_name(&stem, *number, part.file.stored.hash, self.extension);
            *number += 1;
            if !self.taken.contains(&*name) {
                return Ok((name, origin));
            }
        }
    }
}
