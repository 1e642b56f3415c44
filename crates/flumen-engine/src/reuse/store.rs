//! The work that is saved on one source: an index, and beside it a file for each piece's rows.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{BufWriter, Write};
use std::ops::Range;

use flumen_graph::{Error, Result};
use flumen_schemes::Profile;
use flumen_taps::{Address, ContentHash, Listed, Stored, Taps};
use serde::{Deserialize, Serialize};

use super::Sealed;
use crate::exec::Report;
use crate::{Seen, digest};

const FORMAT: Sealed = Sealed {
    kind: "saved",
    version: 1,
};
const INDEX: &str = "index";
/// Profiles are much alike, so the fastest level shrinks them many times over.
const COMPRESSION_LEVEL: i32 = 1;

pub(crate) struct Store {
    pub(super) folder: Address,
    pub(super) shelves: Shelves,
    /// Whether the folder may differ from `shelves`.
    pub(super) is_dirty: bool,
}

pub(super) type Shelves = BTreeMap<ContentHash, Shelf>;

/// A file that work was saved on. Its profile has taken in the evidence of all its pieces.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedFile {
    pub(super) seen: Seen,
    pub(super) identity: ContentHash,
    pub(super) profile: Profile,
}

/// The pieces of one end.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Shelf {
    /// The flows that need it.
    pub(super) owners: BTreeSet<String>,
    /// The size of the source when no piece was small enough to be worth saving.
    pub(super) given_up_at: Option<u64>,
    pub(super) entries: BTreeMap<ContentHash, Entry>,
}

/// The pieces of a lot, from its start but not always to its end.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    /// The identities of its files.
    pub(super) files: Vec<ContentHash>,
    pub(super) pieces: Vec<Piece>,
}

/// What a strand made of one unit.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Piece {
    /// For each of the lot's files, the split's range and its first line if that was known.
    pub(super) splits: Vec<(Range<u64>, Option<u64>)>,
    /// The numbers that its first file and its first split had, which its rows and reports still use.
    pub(super) first_file: u32,
    pub(super) first_split: u32,
    /// Of the scan, of each Each in turn, and of the end.
    pub(super) reports: Vec<Report>,
}

impl Piece {
    /// The files that the end made of it.
    pub(super) fn results(&self) -> impl Iterator<Item = &Stored> {
        self.reports
            .iter()
            .flat_map(|report| &report.files)
            .map(|file| &file.stored)
    }

    pub(super) fn bad_rows(&self) -> impl Iterator<Item = &Stored> {
        self.reports.iter().flat_map(|report| &report.all_bad)
    }
}

/// All that a file's profile follows from, given its source: its content, its extensions, and how a flow wrote it.
pub(super) fn identity(file: &Listed, hash: ContentHash) -> Result<ContentHash> {
    let suffixes = file
        .address
        .name()
        .split('.')
        .skip(1)
        .collect::<Vec<_>>()
        .into_iter()
        .rev()
        .take(2);
    let extensions: Vec<&str> = suffixes
        .take_while(|suffix| suffix.chars().any(char::is_alphabetic))
        .collect();
    digest(&(hash, extensions, &file.written))
}

impl Store {
    pub(super) fn empty(folder: Address) -> Self {
        Self {
            folder,
            shelves: Shelves::new(),
            is_dirty: false,
        }
    }

    /// Empty unless the index is there and whole.
    pub(super) fn load(taps: &Taps, folder: Address) -> Result<(Self, Vec<SavedFile>)> {
        let index = folder.join(INDEX);
        let bytes = taps.read(&index)?.unwrap_or_default();
        let json = FORMAT
            .open(&index, &bytes)?
            .and_then(|packed| zstd::decode_all(packed).ok());
        let (files, shelves) = json
            .and_then(|json| serde_json::from_slice(&json).ok())
            .unwrap_or_default();
        Ok((
            Self {
                shelves,
                ..Self::empty(folder)
            },
            files,
        ))
    }

    /// Where a file of a piece is now, even if the state has been moved.
    pub(super) fn locate(&self, stored: &Stored) -> Stored {
        Stored {
            address: self.folder.join(stored.address.name()),
            ..*stored
        }
    }

    /// Drops the work on any but these files, writes the index, and removes the files that it does not name.
    pub(super) fn save(&mut self, taps: &Taps, files: &[SavedFile]) -> Result<()> {
        self.is_dirty = false;
        if self.shelves.is_empty() {
            return taps.remove(&self.folder);
        }
        let present: HashSet<ContentHash> = files.iter().map(|file| file.identity).collect();
        for shelf in self.shelves.values_mut() {
            shelf
                .entries
                .retain(|_, entry| entry.files.iter().all(|file| present.contains(file)));
        }
        let mut packed = Vec::new();
        let mut packer =
            BufWriter::new(zstd::Encoder::new(&mut packed, COMPRESSION_LEVEL)?.auto_finish());
        serde_json::to_writer(&mut packer, &(files, &self.shelves)).map_err(Error::internal)?;
        packer.flush()?;
        drop(packer);
        taps.write(&self.folder.join(INDEX), &FORMAT.seal(&packed))?;
        self.sweep(taps)
    }

    /// Removes the files that no piece names, such as those of an attempt that failed.
    pub(super) fn sweep(&self, taps: &Taps) -> Result<()> {
        let pieces = self
            .shelves
            .values()
            .flat_map(|shelf| shelf.entries.values())
            .flat_map(|entry| &entry.pieces);
        let files = pieces.flat_map(|piece| piece.results().chain(piece.bad_rows()));
        let named: HashSet<&str> = files
            .map(|file| file.address.name())
            .chain([INDEX])
            .collect();
        let present = taps.list(&self.folder.join("{*,.*}"))?;
        present
            .iter()
            .filter(|file| !named.contains(file.address.name()))
            .try_for_each(|file| taps.remove(&file.address))
    }
}
