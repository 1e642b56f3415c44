//! The files of one chunk.

use std::io::Write;
use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use flumen_base::{ContentHash, Result};
use flumen_taps::{Address, StoredFile, Taps};
use serde::{Deserialize, Serialize};

use super::bit_packing::{PackedValues, bounds, pack};
use super::columns;
use super::key_set::KeySet;
use super::selection::RowSelection;
use crate::io::{read_verified, unique_in};

/// Some rows in memory, with the key code of each.
pub struct KeyedRows {
    /// The columns, of which there may be none.
    pub columns: Vec<ArrayRef>,
    /// One for each row.
    pub codes: Vec<i64>,
}

/// A file of key codes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyFile {
    /// The file.
    pub stored: StoredFile,
    /// How many codes it holds.
    pub count: usize,
    /// The least and the greatest.
    pub bounds: RangeInclusive<i64>,
}

/// Some saved rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    /// The code of each row.
    pub keys: KeyFile,
    /// The rows, unless they have been dropped for being too large to keep.
    pub rows: Option<StoredFile>,
    /// A hash of the rows.
    pub content: ContentHash,
    /// A hash of the output partition that all the rows belong to, if chunks are cut by that.
    pub partition: Option<ContentHash>,
}

impl KeyedRows {
    /// The rows of all `parts`, of which there must be at least one.
    pub fn concat(mut parts: Vec<Self>) -> Result<Self> {
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let mut columns = Vec::new();
        for index in 0..parts[0].columns.len() {
            let arrays: Vec<&dyn Array> = parts.iter().map(|part| &*part.columns[index]).collect();
            columns.push(concat(&arrays)?);
        }
        Ok(Self {
            columns,
            codes: Vec::from_iter(parts.iter().map(|part| &part.codes[..])).concat(),
        })
    }
}

impl KeyFile {
    /// Writes codes to a new file in `folder`.
    pub fn write(taps: &Taps, folder: &Address, codes: &[i64]) -> Result<Self> {
        let mut packed = Vec::new();
        pack(codes, &mut packed);
        let (least, greatest) = bounds(codes).unwrap_or((i64::MAX, i64::MIN));
        Ok(Self {
            stored: write_file(taps, folder, &packed)?,
            count: codes.len(),
            bounds: least..=greatest,
        })
    }

    /// The codes, in the order in which they were written.
    pub fn read(&self, taps: &Taps) -> Result<Vec<i64>> {
        self.select(taps, &RowSelection::All(self.count))
    }

    pub(super) fn select(&self, taps: &Taps, rows: &RowSelection) -> Result<Vec<i64>> {
        let packed = read_verified(taps, &self.stored)?;
        let codes = PackedValues::new(&packed);
        Ok(rows.map(move |row| codes.get(row) as i64))
    }

    /// The rows whose codes are among `keys`.
    pub(super) fn rows_among(&self, taps: &Taps, keys: &KeySet) -> Result<Vec<u32>> {
        if !keys.overlaps(&self.bounds) {
            return Ok(Vec::new());
        }
        let packed = read_verified(taps, &self.stored)?;
        let codes = PackedValues::new(&packed);
        Ok(keys.rows_among(self.count, move |row| codes.get(row) as i64))
    }

    /// Whether any of the codes is among `keys`.
    pub fn meets(&self, taps: &Taps, keys: &KeySet) -> Result<bool> {
        if !keys.overlaps(&self.bounds) {
            return Ok(false);
        }
        let packed = read_verified(taps, &self.stored)?;
        let codes = PackedValues::new(&packed);
        Ok((0..self.count).any(|row| keys.contains(codes.get(row) as i64)))
    }
}

impl Chunk {
    /// Writes rows to new files in `folder`.
    pub fn write(
        taps: &Taps,
        folder: &Address,
        rows: &KeyedRows,
        partition: Option<ContentHash>,
    ) -> Result<Self> {
        let encoded = columns::encode(&rows.columns, rows.codes.len())?;
        let stored = write_file(taps, folder, &encoded)?;
        Ok(Self {
            keys: KeyFile::write(taps, folder, &rows.codes)?,
            content: stored.hash,
            rows: Some(stored),
            partition,
        })
    }

    /// A chunk of which only the keys were ever written.
    pub fn of_keys(keys: KeyFile) -> Self {
        Self {
            content: keys.stored.hash,
            keys,
            rows: None,
            partition: None,
        }
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.keys.count
    }

    /// Its one or two files.
    pub fn files(&self) -> impl Iterator<Item = &StoredFile> {
        [&self.keys.stored].into_iter().chain(&self.rows)
    }

    /// Takes its files to be in `folder`, since the state may have been moved.
    pub fn move_to(&mut self, folder: &Address) {
        for file in [&mut self.keys.stored].into_iter().chain(&mut self.rows) {
            file.address = folder.join(file.address.name());
        }
    }
}

fn write_file(taps: &Taps, folder: &Address, bytes: &[u8]) -> Result<StoredFile> {
    let mut upload = taps.create(&unique_in(folder))?;
    upload.write_all(bytes)?;
    upload.finish()
}
