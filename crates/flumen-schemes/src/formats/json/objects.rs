//! Turns a JSON object into a record, by sending each member to the column that its key names.

use std::collections::HashMap;

use flumen_kernels::TextCell;

use super::features::{FeatureNames, MemberRole};
use crate::grid::{Grid, RecordSpan, UnknownKey};
use crate::json::{EncodedKey, JsonError, JsonScanner};
use crate::layout::Layout;
use crate::text::by_line::LineSyntax;

/// The approximate limit on the cells of a grid. A file with many keys, of which each record has
/// few, would otherwise need huge grids.
const MAX_CELLS: usize = 1 << 20;

pub(super) struct JsonObjectParser {
    /// For each column, its key and, if it is wanted, its position in the grid.
    keys: Vec<(EncodedKey, Option<usize>)>,
    column_by_key: HashMap<Box<[u8]>, usize>,
    /// For the start of a record, and then for each column, the column that followed it last time.
    /// Keys usually keep their order, so this guess saves hashing them.
    successors: Vec<usize>,
    scratch: Vec<u8>,
    feature_names: FeatureNames,
}

impl JsonObjectParser {
    pub fn new(layout: &Layout, wanted: &[usize]) -> Self {
        let names = || layout.columns.iter().map(|column| &column.name).zip(0..);
        Self {
            keys: names()
                .map(|(name, column)| (EncodedKey::new(name), wanted.binary_search(&column).ok()))
                .collect(),
            column_by_key: names()
                .map(|(name, column)| (name.as_bytes().into(), column))
                .collect(),
            successors: (0..=layout.columns.len()).collect(),
            scratch: Vec::new(),
            feature_names: FeatureNames::default(),
        }
    }

    /// Adds the object at the start of `record`, and returns where it ends. If `alone`, nothing
    /// else may follow it in the record. On an error the grid is left as it was.
    ///
    /// If a key is repeated, its last value counts. If `FEATURE`, the object is one of GeoJSON.
    pub fn add_object<const FEATURE: bool>(
        &mut self,
        grid: &mut Grid,
        mut record: RecordSpan,
        alone: bool,
    ) -> Result<usize, JsonError> {
        let Grid {
            bytes,
            columns,
            unknown_keys,
            records,
            ..
        } = grid;
        let row = records.len();
        let earlier_unknown_keys = unknown_keys.len();
        let base = bytes.len();
        // The line end is included, so that the scanner sees where a final number stops.
        let text = &bytes[..base.min(record.end as usize + usize::from(alone))];
        for cells in columns.iter_mut() {
            cells.push(TextCell::NULL);
        }

        let mut scanner = JsonScanner::new(text, record.start as usize);
        let mut previous = 0;
        let mut member = |scanner: &mut JsonScanner<'_>, role: MemberRole<'_>| {
            let value = |scanner: &mut JsonScanner<'_>| {
                scanner.value().map(|value| {
                    if FEATURE && role == MemberRole::Geometry {
                        value.into_text()
                    } else {
                        value
                    }
                })
            };
            let mut column = self.successors[previous];
            scanner.peek()?;
            let new_name = match role {
                MemberRole::Renamed(name) if FEATURE => Some(name),
                _ => None,
            };
            let guess = self.keys.get(column).filter(|_| new_name.is_none());
            if !guess.is_some_and(|(expected, _)| scanner.take_key(expected)) {
                let mut key = scanner.key()?.resolve(text, &mut self.scratch, base);
                if let Some(name) = new_name {
                    let start = base + self.scratch.len();
                    self.scratch.extend_from_slice(name.as_bytes());
                    key = TextCell::new(start, start + name.len(), 0);
                }
                // A key with escapes, or a new name, is in the scratch buffer.
                let name = match key.start().checked_sub(base) {
                    Some(start) => &self.scratch[start..],
                    None => key.text(text),
                };
                let Some(found) = self.column_by_key.get(name) else {
                    unknown_keys.push(UnknownKey {
                        key,
                        value: value(scanner)?.resolve(text, &mut self.scratch, base),
                        record,
                    });
                    return Ok(());
                };
                column = *found;
                self.successors[previous] = *found;
            }
            previous = column + 1;
            let value = value(scanner)?;
            if let Some(position) = self.keys[column].1 {
                columns[position][row] = value.resolve(text, &mut self.scratch, base);
            }
            Ok(())
        };
        let scanned = if FEATURE {
            self.feature_names.read_feature(&mut scanner, text, member)
        } else {
            scanner.object(|scanner| member(scanner, MemberRole::Plain))
        };
        let end = scanner.at;
        if let Err(error) = scanned.and_then(|()| if alone { scanner.end() } else { Ok(()) }) {
            for cells in columns.iter_mut() {
                cells.truncate(row);
            }
            unknown_keys.truncate(earlier_unknown_keys);
            self.scratch.clear();
            return Err(error);
        }
        if !alone {
            record.end = end as u32;
        }
        records.push(record);
        bytes.append(&mut self.scratch);
        Ok(end)
    }
}

impl LineSyntax for JsonObjectParser {
    fn add(&mut self, grid: &mut Grid, record: RecordSpan) {
        if record.text(&grid.bytes).trim_ascii_start().is_empty() {
            grid.empty_rows += 1;
        } else if let Err(error) = self.add_object::<false>(grid, record, true) {
            grid.rejects.push((record, error.to_error(&grid.bytes)));
        }
    }

    fn is_full(&self, grid: &Grid) -> bool {
        grid.records.len() * grid.columns.len() > MAX_CELLS
    }
}
