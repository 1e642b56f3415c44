//! Undoes the [`TextSpelling`](crate::format::TextSpelling) of text that Flumen wrote for another
//! program, so that it reads back with the values that it was written from.

use arrow::datatypes::DataType;
use flumen_kernels::TextCell;

use crate::description::FileDescription;
use crate::format::is_guarded_formula;
use crate::grid::Grid;

/// Gives the cells of a grid the usual spelling.
pub(super) fn restore_usual_spelling(grid: &mut Grid, file: &FileDescription) {
    let spelling = &file.spelling;
    if !spelling.decimal_comma && !spelling.spreadsheet {
        return;
    }
    for (cells, &column) in grid.columns.iter_mut().zip(&grid.wanted) {
        match file.layout.columns[column].data_type {
            Some(DataType::Float64 | DataType::Decimal128(..) | DataType::Decimal256(..))
                if spelling.decimal_comma =>
            {
                for cell in cells {
                    let text = &mut grid.bytes[cell.start()..cell.end()];
                    if let Some(mark) = text.iter_mut().find(|byte| **byte == b',') {
                        *mark = b'.';
                    }
                }
            }
            Some(DataType::Utf8) if spelling.spreadsheet => {
                for cell in cells {
                    if str::from_utf8(cell.text(&grid.bytes)).is_ok_and(is_guarded_formula) {
                        *cell = TextCell::new(cell.start() + 1, cell.end(), TextCell::QUOTED);
                    }
                }
            }
            _ => {}
        }
    }
}
