//! What the retention check needs to know about the inputs of a folder: those of this run, and what
//! became of the others.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use flumen_base::Result;

use super::access::FileAccess;
use crate::history::part_names::split_folder;
use crate::history::{FolderInputs, InputLookup, InputStatus};
use crate::ids::SourceId;
use crate::sink::{Provenance, TaskFiles};

/// The deliveries that a run has read for a folder.
pub(super) fn folder_inputs(
    provenance: &Provenance<'_>,
    tasks: &[TaskFiles],
) -> Result<FolderInputs> {
    let with_own_parts: HashSet<SourceId> = tasks
        .iter()
        .filter_map(|task| Some(task.input?.source))
        .collect();
    let mut inputs = FolderInputs::default();
    for id in provenance.inputs {
        let source = &provenance.sources[*id];
        let list = if with_own_parts.contains(id) {
            &mut inputs.own
        } else {
            &mut inputs.shared
        };
        for segment in source.segments() {
            let delivery = source.delivery(segment.id)?;
            list.insert(delivery.name.into(), delivery.content);
        }
    }
    Ok(inputs)
}

/// Looks for deliveries on the stores where they were.
pub(super) struct FileInputLookup<'a> {
    access: &'a FileAccess,
    provenance: &'a Provenance<'a>,
    /// The superseded parts of each upstream folder whose manifest has been read.
    superseded: RefCell<HashMap<String, BTreeSet<String>>>,
}

impl<'a> FileInputLookup<'a> {
    pub(super) fn new(access: &'a FileAccess, provenance: &'a Provenance<'a>) -> Self {
        Self {
            access,
            provenance,
            superseded: RefCell::default(),
        }
    }

    /// A name can look like a part's without being one, and its store may be out of use by now. So
    /// a folder that cannot be reached counts as having superseded nothing.
    fn superseded_parts(&self, folder: &str) -> Result<BTreeSet<String>> {
        let taps = &self.access.services.taps;
        match self
            .access
            .address(folder)
            .and_then(|address| taps.manifest(&address))
        {
            Ok(Some(manifest)) => Ok(FolderInputs::decode(folder, &manifest)?.superseded),
            Ok(None) | Err(_) => Ok(BTreeSet::new()),
        }
    }
}

impl InputLookup for FileInputLookup<'_> {
    fn is_superseded(&self, name: &str) -> Result<bool> {
        let Some((folder, part)) = split_folder(name) else {
            return Ok(false);
        };
        let mut known = self.superseded.borrow_mut();
        if !known.contains_key(folder) {
            known.insert(folder.into(), self.superseded_parts(folder)?);
        }
        Ok(known[folder].contains(part))
    }

    fn status(&self, name: &str) -> InputStatus {
        let taps = &self.access.services.taps;
        let Ok(Some(_)) = self.access.address(name).and_then(|file| taps.stat(&file)) else {
            return InputStatus::Lost;
        };
        let mut sources = self
            .provenance
            .inputs
            .iter()
            .map(|&id| &self.provenance.sources[id]);
        if sources.any(|source| source.waits_to_settle() && source.would_read(name)) {
            InputStatus::Unsettled
        } else {
            InputStatus::LeftOut
        }
    }

    fn is_summarised(&self, name: &str) -> bool {
        let Provenance {
            sources,
            inputs,
            copied,
            ..
        } = self.provenance;
        copied.len() < inputs.len() && !copied.iter().any(|&id| sources[id].would_read(name))
    }
}
