//! A chunk as later runs see it: without the rows that have been removed, and with their ids.

use arrow::array::ArrayRef;
use flumen_base::{ContentHash, Error, Result};
use flumen_taps::{Address, StoredFile, Taps};
use serde::{Deserialize, Serialize};

use super::chunk::{Chunk, KeyFile, KeyedRows};
use super::columns;
use super::key_set::KeySet;
use super::renumbering::Renumbering;
use super::selection::RowSelection;
use crate::io::read_verified;

/// A chunk is written anew once more than one in so many of its rows have been removed.
const MAX_REMOVED_SHARE: usize = 4;

/// A chunk, with what has changed since it was written. Neither change needs it written again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChunkRead {
    /// The chunk.
    pub chunk: Chunk,
    /// The renumbering of each column whose ids are no longer this run's.
    pub renumberings: Vec<(usize, Renumbering)>,
    /// The numbers of the rows that no longer count, in ascending order.
    pub removed: Option<KeyFile>,
    /// Its [`content`](Self::content) before the last of those were removed.
    pub shrunk_from: Option<ContentHash>,
}

impl From<Chunk> for ChunkRead {
    fn from(chunk: Chunk) -> Self {
        Self {
            chunk,
            renumberings: Vec::new(),
            removed: None,
            shrunk_from: None,
        }
    }
}

impl ChunkRead {
    /// The number of rows that count.
    pub fn row_count(&self) -> usize {
        self.chunk.row_count() - self.removed.as_ref().map_or(0, |removed| removed.count)
    }

    /// A hash of those rows, before any renumbering.
    pub fn content(&self) -> ContentHash {
        match &self.removed {
            None => self.chunk.content,
            Some(removed) => {
                let both = format!("{}{}", self.chunk.content, removed.stored.hash);
                ContentHash::of_bytes(both.as_bytes())
            }
        }
    }

    /// The files that it is read from.
    pub fn files(&self) -> impl Iterator<Item = &StoredFile> {
        let removed = self.removed.iter().map(|removed| &removed.stored);
        self.chunk.files().chain(removed)
    }

    /// Takes its files to be in `folder`, since the state may have been moved.
    pub fn move_to(&mut self, folder: &Address) {
        self.chunk.move_to(folder);
        if let Some(KeyFile { stored, .. }) = &mut self.removed {
            stored.address = folder.join(stored.address.name());
        }
    }

    /// Applies `next` to the ids in a column, after any renumbering that it has.
    pub fn renumber(&mut self, column: usize, next: &Renumbering) {
        match self.renumberings.iter_mut().find(|(at, _)| *at == column) {
            Some((_, own)) => *own = own.then(next),
            None => self.renumberings.push((column, next.clone())),
        }
        self.renumberings.retain(|(_, own)| !own.is_identity());
    }

    /// The rows that count.
    pub fn all_rows(&self, taps: &Taps) -> Result<RowSelection> {
        Ok(RowSelection::All(self.chunk.row_count()).without(&self.removed_rows(taps)?))
    }

    /// Those of them that have one of these `keys`.
    pub fn rows_with(&self, taps: &Taps, keys: &KeySet) -> Result<RowSelection> {
        let found = RowSelection::Only(self.chunk.keys.rows_among(taps, keys)?);
        if found.is_empty() {
            return Ok(found);
        }
        Ok(found.without(&self.removed_rows(taps)?))
    }

    /// Some `rows` of the `wanted` columns, or else of all.
    pub fn columns(
        &self,
        taps: &Taps,
        rows: &RowSelection,
        wanted: Option<&[usize]>,
    ) -> Result<Vec<ArrayRef>> {
        let Some(stored) = &self.chunk.rows else {
            return Err(Error::internal("a chunk's rows were not kept"));
        };
        let mut columns = columns::decode(&read_verified(taps, stored)?, rows, wanted)?;
        for (index, column) in columns.iter_mut().enumerate() {
            let saved = wanted.map_or(index, |wanted| wanted[index]);
            if let Some((_, renumbering)) = self.renumberings.iter().find(|(at, _)| *at == saved) {
                *column = renumbering.apply(column);
            }
        }
        Ok(columns)
    }

    /// Some `rows`, with their codes.
    pub fn keyed_rows(&self, taps: &Taps, rows: &RowSelection) -> Result<KeyedRows> {
        Ok(KeyedRows {
            columns: self.columns(taps, rows, None)?,
            codes: self.chunk.keys.select(taps, rows)?,
        })
    }

    /// The chunk without some more of its `rows`, unless none is left. New files go in `folder`.
    pub fn without(&self, taps: &Taps, folder: &Address, rows: &[u32]) -> Result<Option<Self>> {
        if rows.is_empty() {
            return Ok(Some(self.clone()));
        }
        if rows.len() == self.row_count() {
            return Ok(None);
        }
        let mut removed = self.removed_rows(taps)?;
        removed.extend(rows);
        removed.sort();
        let count = self.chunk.row_count();
        if removed.len() > count / MAX_REMOVED_SHARE {
            let kept = self.keyed_rows(taps, &RowSelection::All(count).without(&removed))?;
            let chunk = Chunk::write(taps, folder, &kept, self.chunk.partition)?;
            return Ok(Some(chunk.into()));
        }
        let removed = Vec::from_iter(removed.into_iter().map(i64::from));
        Ok(Some(Self {
            removed: Some(KeyFile::write(taps, folder, &removed)?),
            shrunk_from: Some(self.content()),
            ..self.clone()
        }))
    }

    fn removed_rows(&self, taps: &Taps) -> Result<Vec<u32>> {
        let Some(removed) = &self.removed else {
            return Ok(Vec::new());
        };
        let rows = removed.read(taps)?.into_iter();
        Ok(rows.map(|row| row as u32).collect())
    }
}
