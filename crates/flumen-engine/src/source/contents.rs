//! What files hold, by hash, so that none is read twice to find out.

use std::collections::HashMap;

use flumen_graph::{Error, Result};
use flumen_taps::{Address, ContentHash, Listed, Taps, Version};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::side_by_side::in_parallel;

/// A hash of what a value serialises to.
pub fn digest(value: &impl Serialize) -> Result<ContentHash> {
    Ok(ContentHash::of_bytes(
        &serde_json::to_vec(value).map_err(Error::internal)?,
    ))
}

/// A file as a run saw it, in a form that is short enough to record for a million.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Row", into = "Row")]
pub struct Seen {
    /// Its path, as messages show it.
    pub name: String,
    /// Its length in bytes.
    pub size: u64,
    /// A hash of its version, if that could be trusted.
    pub stamp: Option<u64>,
    /// The hash of its content.
    pub hash: ContentHash,
}

type Row = (String, u64, Option<u64>, ContentHash);

impl Seen {
    /// A file whose content has this hash.
    pub fn new(name: impl Into<String>, file: &Listed, hash: ContentHash) -> Self {
        let stamp = file.version.is_trusted().then(|| stamp(&file.version));
        Self {
            name: name.into(),
            size: file.size,
            stamp,
            hash,
        }
    }

    /// Whether `file` is known to hold the same, without reading it.
    pub fn vouches_for(&self, file: &Listed) -> bool {
        self.size == file.size && self.stamp == Some(stamp(&file.version))
    }
}

fn stamp(version: &Version) -> u64 {
    let of_numbers =
        |numbers: [u64; 3]| XxHash3_64::oneshot(numbers.map(u64::to_le_bytes).as_flattened());
    match *version {
        Version::Local {
            inode,
            modified,
            changed,
            ..
        } => of_numbers([inode, modified as u64, changed as u64]),
        Version::Time { modified, .. } => of_numbers([0, modified as u64, 0]),
        Version::Tag { ref tag, .. } => XxHash3_64::oneshot(tag.as_bytes()),
        Version::Unknown => 0,
    }
}

impl From<Row> for Seen {
    fn from((name, size, stamp, hash): Row) -> Self {
        Self {
            name,
            size,
            stamp,
            hash,
        }
    }
}

impl From<Seen> for Row {
    fn from(
        Seen {
            name,
            size,
            stamp,
            hash,
        }: Seen,
    ) -> Self {
        (name, size, stamp, hash)
    }
}

/// The hashes of the files that one run has read, written or been told of.
pub struct Contents {
    taps: Taps,
    known: HashMap<Address, (u64, Version, ContentHash)>,
}

impl Contents {
    pub(super) fn new(taps: Taps) -> Self {
        Self {
            taps,
            known: HashMap::new(),
        }
    }

    /// The hash of this version of a file, if it is known.
    pub fn get(&self, file: &Listed) -> Option<ContentHash> {
        let (size, version, hash) = self.known.get(&file.address)?;
        (*size == file.size && *version == file.version).then_some(*hash)
    }

    /// As [`get`](Self::get), for a local file that has since been given a second name, and so another ctime.
    pub fn get_relinked(&self, file: &Listed) -> Option<ContentHash> {
        let (_, known, _) = self.known.get(&file.address)?;
        let mut version = file.version.clone();
        if let (
            Version::Local { changed, .. },
            Version::Local {
                changed: before, ..
            },
        ) = (&mut version, known)
        {
            *changed = *before;
        }
        self.get(&Listed {
            version,
            ..file.clone()
        })
    }

    /// Notes the hash of this version of a file.
    pub fn insert(&mut self, file: &Listed, hash: ContentHash) {
        self.known.insert(
            file.address.clone(),
            (file.size, file.version.clone(), hash),
        );
    }

    /// The hash of a file, which is read if need be.
    pub fn hash(&mut self, file: &Listed) -> Result<ContentHash> {
        let hash = self.get(file).map_or_else(|| self.taps.hash(file), Ok)?;
        self.insert(file, hash);
        Ok(hash)
    }

    /// Reads those of `files` whose hashes are not known, on every core. Returns how many bytes that was.
    pub fn read<'a>(&mut self, files: impl IntoIterator<Item = &'a Listed>) -> Result<u64> {
        let unknown: Vec<&Listed> = files
            .into_iter()
            .filter(|file| self.get(file).is_none())
            .collect();
        for (file, hash) in unknown
            .iter()
            .zip(in_parallel(&unknown, |file| self.taps.hash(file))?)
        {
            self.insert(file, hash);
        }
        Ok(unknown.iter().map(|file| file.size).sum())
    }
}
