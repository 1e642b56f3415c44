//! Turns a JSON array into a record, by sending each element to the column at its position.

use crate::grid::{Grid, RecordSpan};
use crate::json::{JsonError, JsonScanner, JsonToken};
use crate::text::header::wrong_width;

pub(super) struct JsonArrayParser {
    width: usize,
    /// Whether the next array is the header, which is no record.
    before_header: bool,
    elements: Vec<JsonToken>,
    scratch: Vec<u8>,
}

impl JsonArrayParser {
    pub fn new(width: usize, has_header: bool) -> Self {
        Self {
            width,
            before_header: has_header,
            elements: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// Adds the array at the start of `record`, and returns where it ends. On an error the grid is
    /// left as it was.
    pub fn add_array(
        &mut self,
        grid: &mut Grid,
        mut record: RecordSpan,
    ) -> Result<usize, JsonError> {
        let text = &grid.bytes[..record.end as usize];
        let mut scanner = JsonScanner::new(text, record.start as usize);
        self.elements.clear();
        scanner.elements(|element| self.elements.push(element))?;
        let end = scanner.at;
        record.end = end as u32;
        if std::mem::take(&mut self.before_header) {
            return Ok(end);
        }
        if self.elements.len() != self.width {
            let error = wrong_width(self.elements.len(), self.width);
            grid.rejects.push((
                record,
                error.with_hint("give each array a value for each field"),
            ));
            return Ok(end);
        }
        for (cells, &column) in grid.columns.iter_mut().zip(&grid.wanted) {
            cells.push(self.elements[column].resolve(text, &mut self.scratch, grid.bytes.len()));
        }
        grid.records.push(record);
        grid.bytes.append(&mut self.scratch);
        Ok(end)
    }
}
