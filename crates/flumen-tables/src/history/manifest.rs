//! The entries of `_flumen.json` that say where rows came from.
//!
//! These types are a stored format, at version 1. Users' archives depend on them, so a field can be
//! added but never renamed or given another meaning.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use flumen_base::{ContentHash, Error, Result};
use flumen_taps::{MANIFEST, Manifest, ManifestPart};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The manifest's `inputs`: the deliveries that the last run read, by name, each with a hash of
/// its content.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FolderInputs {
    /// The deliveries that have parts of their own.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub own: BTreeMap<String, ContentHash>,
    /// The deliveries that any part may have rows from, as after a sort or a join.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub shared: BTreeMap<String, ContentHash>,
    /// The parts that were dropped with no loss, because their inputs were read again. A folder
    /// that was made from such a part has nothing to keep when the part goes.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub superseded: BTreeSet<String>,
}

/// A part's `origin`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PartOrigin {
    /// The deliveries that the part stands for. A run that reads them replaces the part.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<String>,
    /// The parameters that the part was written under.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub params: BTreeMap<String, String>,
    /// Whether the part is history already, and so has nothing to do with [`FolderInputs`].
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub kept: bool,
    /// Whether the part may also have rows of other deliveries than `inputs`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub mixed: bool,
}

impl FolderInputs {
    /// The inputs in the manifest of `folder`.
    pub fn decode(folder: &str, manifest: &Manifest) -> Result<Self> {
        decode(folder, &manifest.inputs)
    }

    fn all(&self) -> impl Iterator<Item = (&String, &ContentHash)> {
        self.own.iter().chain(&self.shared)
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        self.own.contains_key(name) || self.shared.contains_key(name)
    }

    /// The new name of each delivery that has gone while one with the same content has arrived in
    /// `now`. An arrival accounts for one departure at most.
    pub(super) fn renames<'a>(&'a self, now: &'a Self) -> HashMap<&'a str, &'a str> {
        let mut arrivals: HashMap<ContentHash, Vec<&str>> = HashMap::new();
        for (name, content) in now.all().filter(|(name, _)| !self.contains(name)) {
            arrivals.entry(*content).or_default().push(name);
        }
        self.all()
            .filter(|(name, _)| !now.contains(name))
            .filter_map(|(name, content)| Some((&**name, arrivals.get_mut(content)?.pop()?)))
            .collect()
    }
}

impl PartOrigin {
    /// The origin of a part of `folder`.
    pub fn decode(folder: &str, part: &ManifestPart) -> Result<Self> {
        decode(folder, &part.origin)
    }
}

/// An entry that does not decode is an error: taking it for empty would let the run drop history.
fn decode<T: DeserializeOwned + Default>(folder: &str, entry: &serde_json::Value) -> Result<T> {
    let decoded = Option::<T>::deserialize(entry).map_err(|why| {
        let folder = folder.trim_end_matches('/');
        Error::data(format!("`{folder}/{MANIFEST}` is damaged: {why}"))
            .with_hint("restore it, or move its folder away to start afresh")
    })?;
    Ok(decoded.unwrap_or_default())
}
