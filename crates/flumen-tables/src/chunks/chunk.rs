//! Writing and reading one chunk.

use std::io::Write;
use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use flumen_base::{ContentHash, Error, Result};
use flumen_taps::{Address, StoredFile, Taps};
use serde::{Deserialize, Serialize};

use super::bit_packing::{PackedValues, pack};
use super::columns;
use super::key_set::KeySet;
use super::renumbering::Renumbering;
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

/// A chunk, and how to bring the ids in it up to date.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChunkRead {
    /// The chunk.
    pub chunk: Chunk,
    /// The renumbering of each column whose ids are no longer this run's.
    pub renumberings: Vec<(usize, Renumbering)>,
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
            codes: parts.into_iter().flat_map(|part| part.codes).collect(),
        })
    }
}

impl KeyFile {
    /// Writes codes to a new file in `folder`.
    pub fn write(taps: &Taps, folder: &Address, codes: &[i64]) -> Result<Self> {
        let mut packed = Vec::new();
        pack(codes, &mut packed);
        let least = codes.iter().copied().min().unwrap_or(i64::MAX);
        let greatest = codes.iter().copied().max().unwrap_or(i64::MIN);
        Ok(Self {
            stored: write_file(taps, folder, &packed)?,
            count: codes.len(),
            bounds: least..=greatest,
        })
    }

    /// The codes, in the order in which they were written.
    pub fn read(&self, taps: &Taps) -> Result<Vec<i64>> {
        let packed = read_verified(taps, &self.stored)?;
        let codes = PackedValues::new(&packed);
        Ok((0..self.count).map(|row| codes.get(row) as i64).collect())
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

impl From<Chunk> for ChunkRead {
    fn from(chunk: Chunk) -> Self {
        Self {
            chunk,
            renumberings: Vec::new(),
        }
    }
}

impl ChunkRead {
    /// Applies `next` to the ids in a column, after any renumbering that it has.
    pub fn renumber(&mut self, column: usize, next: &Renumbering) {
        match self.renumberings.iter_mut().find(|(at, _)| *at == column) {
            Some((_, own)) => *own = own.then(next),
            None => self.renumberings.push((column, next.clone())),
        }
        self.renumberings.retain(|(_, own)| !own.is_identity());
    }

    /// The columns, with all the rows.
    pub fn columns(&self, taps: &Taps) -> Result<Vec<ArrayRef>> {
        self.decode(taps, &Vec::from_iter(0..self.chunk.row_count() as u32))
    }

    /// The rows whose codes are `wanted`, unless there are none.
    pub fn select(&self, taps: &Taps, wanted: impl Fn(i64) -> bool) -> Result<Option<KeyedRows>> {
        let mut rows = Vec::new();
        let mut codes = Vec::new();
        for (row, code) in (0..).zip(self.chunk.keys.read(taps)?) {
            if wanted(code) {
                rows.push(row);
                codes.push(code);
            }
        }
        if rows.is_empty() {
            return Ok(None);
        }
        let columns = self.decode(taps, &rows)?;
        Ok(Some(KeyedRows { columns, codes }))
    }

    fn decode(&self, taps: &Taps, wanted: &[u32]) -> Result<Vec<ArrayRef>> {
        let Some(stored) = &self.chunk.rows else {
            return Err(Error::internal("a chunk's rows were not kept"));
        };
        let file = read_verified(taps, stored)?;
        let mut columns = columns::decode(&file, self.chunk.row_count(), wanted)?;
        for (column, renumbering) in &self.renumberings {
            columns[*column] = renumbering.apply(&columns[*column]);
        }
        Ok(columns)
    }
}

fn write_file(taps: &Taps, folder: &Address, bytes: &[u8]) -> Result<StoredFile> {
    let mut upload = taps.create(&unique_in(folder))?;
    upload.write_all(bytes)?;
    upload.finish()
}
