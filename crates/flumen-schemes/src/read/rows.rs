//! One view of a block's rows, whether they are text or typed, and selections of those rows.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, RecordBatch, StringArray, StructArray, UInt32Array, UInt64Array,
    new_null_array,
};
use arrow::compute::take;
use flumen_base::Result;
use flumen_kernels::TextCell;

use crate::grid::Grid;
use crate::strings::strings_from_cells;
use crate::write::print::to_text;

pub(super) enum BlockRows<'a> {
    Text(&'a Grid),
    Typed {
        batch: RecordBatch,
        /// The number of the file's rows before the batch.
        offset: u64,
        /// The number of the split's rows before the batch.
        line: u64,
        /// Whether the decoder has applied the filter.
        is_filtered: bool,
        /// If that has dropped any rows, the distance of each from `offset`.
        positions: Option<UInt32Array>,
    },
}

/// A subset of a block's rows, in order.
pub(super) enum RowSelection {
    /// Every row, of which there are this many.
    All(usize),
    Some(UInt32Array),
}

impl RowSelection {
    pub fn of(rows: impl Iterator<Item = usize>) -> Self {
        Self::Some(rows.map(|row| row as u32).collect::<Vec<_>>().into())
    }

    pub fn len(&self) -> usize {
        match self {
            Self::All(len) => *len,
            Self::Some(rows) => rows.len(),
        }
    }

    /// The row of the block that is at `index` in the selection.
    #[inline]
    pub fn row(&self, index: usize) -> usize {
        match self {
            Self::All(_) => index,
            Self::Some(rows) => rows.values()[index] as usize,
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).map(|index| self.row(index))
    }

    /// A `UInt64` array with the result of `number` for each selected row.
    pub fn numbers(&self, number: impl Fn(usize) -> u64) -> ArrayRef {
        Arc::new(UInt64Array::from(
            self.rows().map(number).collect::<Vec<_>>(),
        ))
    }

    pub fn take(&self, array: &ArrayRef) -> Result<ArrayRef> {
        match self {
            Self::All(_) => Ok(array.clone()),
            Self::Some(rows) => Ok(take(array, rows, None)?),
        }
    }

    pub fn cells<'a>(&self, cells: &'a [TextCell]) -> Cow<'a, [TextCell]> {
        match self {
            Self::All(_) => cells.into(),
            Self::Some(rows) => rows
                .values()
                .iter()
                .map(|row| cells[*row as usize])
                .collect(),
        }
    }
}

impl BlockRows<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Text(grid) => grid.records.len(),
            Self::Typed { batch, .. } => batch.num_rows(),
        }
    }

    #[inline]
    pub fn offset(&self, row: usize) -> u64 {
        match self {
            Self::Text(grid) => grid.offset + u64::from(grid.records[row].start),
            Self::Typed { offset, .. } => offset + self.position(row),
        }
    }

    /// The lines of the split before this row.
    #[inline]
    pub fn line(&self, row: usize) -> u64 {
        match self {
            Self::Text(grid) => grid.line + u64::from(grid.records[row].line),
            Self::Typed { line, .. } => line + self.position(row),
        }
    }

    #[inline]
    fn position(&self, row: usize) -> u64 {
        match self {
            Self::Typed {
                positions: Some(positions),
                ..
            } => positions.value(row).into(),
            _ => row as u64,
        }
    }

    pub fn is_filtered(&self) -> bool {
        matches!(self, Self::Typed { is_filtered, .. } if *is_filtered)
    }

    /// The text of each selected record.
    pub fn records(&self, selection: &RowSelection) -> Result<StringArray> {
        match self {
            Self::Text(grid) => {
                let cell = |row: usize| {
                    TextCell::new(
                        grid.records[row].start as usize,
                        grid.records[row].end as usize,
                        TextCell::QUOTED,
                    )
                };
                strings_from_cells(&grid.bytes, &selection.rows().map(cell).collect::<Vec<_>>())
            }
            Self::Typed { batch, .. } => {
                to_text(&selection.take(&(Arc::new(StructArray::from(batch.clone())) as _))?)
            }
        }
    }
}

/// An array that repeats the single value of `value`.
pub(super) fn repeat(value: &ArrayRef, times: usize) -> Result<ArrayRef> {
    if value.is_null(0) {
        return Ok(new_null_array(value.data_type(), times));
    }
    Ok(take(value, &UInt32Array::from_value(0, times), None)?)
}
