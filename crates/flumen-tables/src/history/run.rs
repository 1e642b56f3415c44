//! What the history of a folder is decided from: the folder as it is, and the run that replaces it.

use std::collections::BTreeMap;

use flumen_base::{ContentHash, Error, Result};
use flumen_graph::Old;
use flumen_taps::{MANIFEST, Manifest, ManifestPart};
use serde::Deserialize;

use super::delivery_set::DeliverySet;
use super::manifest::{DeliveryRecord, FolderInputs, PartOrigin};
use super::part_names::partition_of;
use super::upgrade::upgrade;

/// A folder as its manifest describes it.
#[derive(Debug)]
pub struct OldFolder {
    /// What the last run read.
    pub inputs: FolderInputs,
    /// The parts that have rows.
    pub parts: Vec<OldPart>,
}

/// A part of an [`OldFolder`].
#[derive(Debug)]
pub struct OldPart {
    /// Its entry in the manifest.
    pub entry: ManifestPart,
    /// Where its rows came from.
    pub origin: PartOrigin,
    /// Its `key=value` folders, decoded.
    pub partition: String,
    /// Whether the user has deleted the file, which is how they let its rows go.
    pub is_deleted: bool,
}

impl OldFolder {
    /// Reads the manifest of the folder at `path`, of any version. One that does not decode is an
    /// error: taking it for empty would let the run drop history.
    pub fn decode(path: &str, manifest: &Manifest) -> Result<Self> {
        let damaged = |why: String| {
            let path = path.trim_end_matches('/');
            Error::data(format!("`{path}/{MANIFEST}` is damaged: {why}"))
                .with_hint("restore it, or move its folder away to start afresh")
        };
        let decoded = if manifest.inputs.get("deliveries").is_some() {
            decode_origins(manifest)
        } else {
            upgrade(manifest)
        };
        let (inputs, origins) = decoded.map_err(|why| damaged(why.to_string()))?;
        let mut parts = Vec::new();
        for (entry, origin) in manifest.parts.iter().zip(origins) {
            if !origin.deliveries.fits(inputs.deliveries.len()) {
                let name = &entry.name;
                return Err(damaged(format!("`{name}` has an unknown delivery")));
            }
            if entry.rows > 0 {
                parts.push(OldPart {
                    partition: partition_of(&entry.name),
                    entry: entry.clone(),
                    origin,
                    is_deleted: false,
                });
            }
        }
        Ok(Self { inputs, parts })
    }

    /// Whether the manifest is of version 1.
    pub(crate) fn is_upgraded(&self) -> bool {
        self.inputs.steps.is_none()
    }
}

fn decode_origins(manifest: &Manifest) -> serde_json::Result<(FolderInputs, Vec<PartOrigin>)> {
    let origins = manifest.parts.iter();
    let origins = origins.map(|part| PartOrigin::deserialize(&part.origin));
    Ok((
        FolderInputs::deserialize(&manifest.inputs)?,
        origins.collect::<serde_json::Result<_>>()?,
    ))
}

/// A run that is about to replace a folder.
pub struct FolderRun<'a> {
    /// The folder, as the flow names it.
    pub path: &'a str,
    /// The sink's `old` option.
    pub policy: Option<Old>,
    /// What the run has read.
    pub inputs: &'a FolderInputs,
    /// The parts that it has made.
    pub parts: &'a [NewPart],
    /// Whether a partition can depend on deliveries that have no rows in it, as a running total
    /// does.
    pub crosses_partitions: bool,
    /// The keys of the steps that the rows have come through.
    pub keys: &'a [StepKey],
    /// Whether this folder, or another that may be made from it, has `old: keep`.
    pub is_archived: bool,
    /// Whether the flow's own input is a glob or a folder.
    pub is_open_ended: bool,
    /// Answers the questions that need a file to be read or looked for.
    pub lookup: &'a dyn InputLookup,
}

impl FolderRun<'_> {
    pub(super) fn keeps(&self) -> bool {
        self.policy == Some(Old::Keep)
    }

    pub(super) fn params(&self) -> &BTreeMap<String, String> {
        &self.inputs.params
    }

    /// Whether some old parts have the rows that some of the run's have.
    pub(super) fn have_same_rows(&self, old: &[&OldPart], new: &[usize]) -> Result<bool> {
        let new_parts = || new.iter().map(|&new| &self.parts[new]);
        let old_rows: u64 = old.iter().map(|part| part.entry.rows).sum();
        if old_rows != new_parts().map(|part| part.rows).sum::<u64>() {
            return Ok(false);
        }
        let mut old_hashes: Vec<_> = old.iter().map(|part| part.entry.hash).collect();
        let mut new_hashes: Vec<_> = new_parts().map(|part| part.hash).collect();
        old_hashes.sort_unstable();
        new_hashes.sort_unstable();
        let lookup = self.lookup;
        Ok(old_hashes == new_hashes || lookup.old_rows(old)? == lookup.new_rows(new)?)
    }
}

/// What a folder shows of the key by which a step brings rows together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepKey {
    /// The step, as a message calls it.
    pub step: String,
    /// Whether the step joins the input with itself.
    pub is_of_join: bool,
    /// The fields in the parts that are the same in all the rows of a key.
    pub fields: Vec<String>,
    /// Those of the fields of `partition_by` that are.
    pub partition_fields: Vec<String>,
}

/// A part of a [`FolderRun`].
#[derive(Clone, Debug)]
pub struct NewPart {
    /// Its `key=value` folders, decoded.
    pub partition: String,
    /// The hash of its bytes.
    pub hash: ContentHash,
    /// The number of rows.
    pub rows: u64,
    /// The deliveries of the one segment that it is made from, if there is just one.
    pub deliveries: Option<DeliverySet>,
    /// As [`PartOrigin::via`].
    pub via: String,
    /// As [`PartOrigin::input`].
    pub input: Option<String>,
}

/// Answers the questions that take a look at files. Deliveries and parts of the run are given by
/// their places in its lists.
pub trait InputLookup {
    /// The content that a delivery of the run would have if it ended at each of these `lengths`,
    /// which ascend.
    fn prefixes(&self, delivery: usize, lengths: &[u64]) -> Result<Vec<ContentHash>>;

    /// Whether a line of a delivery of the run ends after `length` decoded bytes.
    fn ends_line(&self, delivery: usize, length: u64) -> Result<bool>;

    /// Whether the run reads an old delivery's rows from another flow's folder, although its own
    /// deliveries do not show that.
    fn upstream_status(&self, old: &DeliveryRecord) -> Option<InputStatus>;

    /// Why the run does not read a file that an earlier run did.
    fn status(&self, name: &str) -> InputStatus;

    /// Whether any of the flow's sources has `settle`.
    fn waits_to_settle(&self) -> bool;

    /// Whether a lookup's rows can reach the folder without being aggregated.
    fn is_copied(&self, lookup: &str) -> bool;

    /// A hash of the rows in some old parts, which depends on neither their order nor their format.
    fn old_rows(&self, parts: &[&OldPart]) -> Result<ContentHash>;

    /// The same hash for some parts of the run.
    fn new_rows(&self, parts: &[usize]) -> Result<ContentHash>;

    /// A hash of each row of an old part. It depends on neither the types nor the order of the
    /// fields, and leaves out nulls and the fields that only stamp a row with the time.
    fn old_row_hashes(&self, part: &OldPart) -> Result<Vec<u64>>;

    /// The same hashes for a part of the run.
    fn new_row_hashes(&self, part: usize) -> Result<Vec<u64>>;

    /// Such a hash of some `fields` of each row of an old part.
    fn old_key_hashes(&self, part: &OldPart, fields: &[String]) -> Result<Vec<u64>>;

    /// The same hashes for a part of the run.
    fn new_key_hashes(&self, part: usize, fields: &[String]) -> Result<Vec<u64>>;
}

/// What has become of a file that an earlier run read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputStatus {
    /// The file is no longer there.
    Lost,
    /// The file is still there, so another edit of the flow would bring its rows back.
    LeftOut,
    /// The file is younger than `settle`, and will be read again.
    Unsettled,
    /// The run reads the same rows from another flow's folder.
    Reread,
    /// Another flow has replaced the file's rows in its folder with corrected ones.
    Corrected,
    /// The file was a part of another flow's folder, and now holds this delivery of the run.
    Rewritten(usize),
    /// The rows came through another flow's single file, which has since gained or lost its
    /// origins. So the deliveries of the run cannot be compared with this one.
    Untraceable,
}
