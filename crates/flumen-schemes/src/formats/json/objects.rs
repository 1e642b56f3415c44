//! From an object to a record: its members go to the columns that their keys name.

use std::collections::HashMap;

use flumen_kernels::TextCell;

use crate::formats::lines::LineSyntax;
use crate::grid::{Record, Stray};
use crate::json::{Flaw, Key, Scanner};
use crate::{Grid, Layout};

/// A grid holds no more cells than about this, however many keys a file has and however few each record.
const MAX_CELLS: usize = 1 << 20;

pub(super) struct Objects {
    /// Each column's key, and its place in the grid if it is wanted.
    keys: Vec<(Key, Option<usize>)>,
    places: HashMap<Box<[u8]>, usize>,
    /// For the start of a record and then for each column, the column that came next last time.
    successors: Vec<usize>,
    scratch: Vec<u8>,
}

impl Objects {
    pub fn new(layout: &Layout, wanted: &[usize]) -> Self {
        let names = || layout.columns.iter().map(|column| &column.name).zip(0..);
        Self {
            keys: names()
                .map(|(name, column)| (Key::new(name), wanted.binary_search(&column).ok()))
                .collect(),
            places: names()
                .map(|(name, column)| (name.as_bytes().into(), column))
                .collect(),
            successors: (0..=layout.columns.len()).collect(),
            scratch: Vec::new(),
        }
    }

    /// Adds the object that starts `record`, and returns where it ends. With `alone`, nothing may follow it there.
    ///
    /// If a key is repeated, the last value counts.
    pub fn add_object(
        &mut self,
        grid: &mut Grid,
        mut record: Record,
        alone: bool,
    ) -> Result<usize, Flaw> {
        let Grid {
            bytes,
            columns,
            strays,
            records,
            ..
        } = grid;
        let (row, earlier_strays, base) = (records.len(), strays.len(), bytes.len());
        // With its line end, so that a number at the very end is seen to be over.
        let text = &bytes[..base.min(record.end as usize + usize::from(alone))];
        columns
            .iter_mut()
            .for_each(|cells| cells.push(TextCell::NULL));

        let (mut scanner, mut previous) = (Scanner::new(text, record.start as usize), 0);
        let scanned = scanner.object(|scanner| {
            let mut column = self.successors[previous];
            scanner.peek()?;
            if !self
                .keys
                .get(column)
                .is_some_and(|(expected, _)| scanner.take_key(expected))
            {
                let key = scanner.key()?.resolve(text, &mut self.scratch, base);
                let name = key
                    .start()
                    .checked_sub(base)
                    .map_or_else(|| key.text(text), |start| &self.scratch[start..]);
                let Some(found) = self.places.get(name) else {
                    strays.push(Stray {
                        key,
                        value: scanner.value()?.resolve(text, &mut self.scratch, base),
                        record,
                    });
                    return Ok(());
                };
                (column, self.successors[previous]) = (*found, *found);
            }
            previous = column + 1;
            let value = scanner.value()?;
            if let Some(place) = self.keys[column].1 {
                columns[place][row] = value.resolve(text, &mut self.scratch, base);
            }
            Ok(())
        });
        let end = scanner.at;
        if let Err(flaw) = scanned.and_then(|()| if alone { scanner.end() } else { Ok(()) }) {
            columns.iter_mut().for_each(|cells| cells.truncate(row));
            strays.truncate(earlier_strays);
            self.scratch.clear();
            return Err(flaw);
        }
        record.end = if alone { record.end } else { end as u32 };
        records.push(record);
        bytes.append(&mut self.scratch);
        Ok(end)
    }
}

impl LineSyntax for Objects {
    fn add(&mut self, grid: &mut Grid, record: Record) {
        if record.text(&grid.bytes).trim_ascii_start().is_empty() {
            grid.empty_rows += 1;
        } else if let Err(flaw) = self.add_object(grid, record, true) {
            grid.rejects.push((record, flaw.to_error(&grid.bytes)));
        }
    }

    fn is_full(&self, grid: &Grid) -> bool {
        grid.records.len() * grid.columns.len() > MAX_CELLS
    }
}
