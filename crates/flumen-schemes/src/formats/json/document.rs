//! JSON whose records may span lines. It is streamed, so only one record has to fit in memory.

use flumen_base::Result;

use super::arrays::JsonArrayParser;
use super::finder::RecordFinder;
use super::objects::JsonObjectParser;
use crate::dialect::Dialect;
use crate::grid::{Grid, RecordSpan};
use crate::json::JsonError;
use crate::json_records::JsonRecordForm;
use crate::layout::Layout;
use crate::text::by_line::LineSyntax;
use crate::text::line_ends::{count_line_ends, line_length};
use crate::text::syntax::{ParseProgress, TextSyntax};

pub(super) struct JsonDocumentSyntax {
    dialect: Dialect,
    finder: RecordFinder,
    objects: JsonObjectParser,
    arrays: JsonArrayParser,
}

impl JsonDocumentSyntax {
    pub fn new(layout: &Layout, objects: JsonObjectParser) -> Self {
        let json = &layout.dialect.json;
        let has_header = json.form == JsonRecordForm::ArraysWithHeader;
        Self {
            dialect: layout.dialect.clone(),
            finder: RecordFinder::new(json),
            objects,
            arrays: JsonArrayParser::new(layout.columns.len(), has_header),
        }
    }

    /// Consumes one record, comment, run of white space or piece of what surrounds the records, and
    /// returns where it ends.
    fn step(
        &mut self,
        grid: &mut Grid,
        at: usize,
        len: usize,
        line: usize,
    ) -> Result<usize, JsonError> {
        let rest = &grid.bytes[at..len];
        if matches!(rest[0], b' ' | b'\t' | b'\r' | b'\n') {
            return Ok(len - rest.trim_ascii_start().len());
        }
        if self.dialect.is_comment(rest) {
            return Ok(at + line_length(rest).ok_or(JsonError::Unfinished)?);
        }
        if let Some(end) = self.finder.step(&grid.bytes[..len], at)? {
            return Ok(end);
        }
        let record = RecordSpan::new(at, len, line);
        let end = match self.dialect.json.form {
            JsonRecordForm::Objects => self.objects.add_object::<false>(grid, record, false)?,
            JsonRecordForm::Features => self.objects.add_object::<true>(grid, record, false)?,
            JsonRecordForm::Arrays | JsonRecordForm::ArraysWithHeader => {
                self.arrays.add_array(grid, record)?
            }
        };
        self.finder.end_item();
        Ok(end)
    }
}

impl TextSyntax for JsonDocumentSyntax {
    fn line_length(&self, text: &[u8]) -> Option<usize> {
        line_length(text)
    }

    fn parse(&mut self, grid: &mut Grid, len: usize, limit: usize) -> Result<ParseProgress> {
        let mut progress = ParseProgress::default();
        while progress.bytes < limit && !self.objects.is_full(grid) {
            match self.step(grid, progress.bytes, len, progress.lines) {
                Ok(end) => {
                    let lines = progress.lines + count_line_ends(&grid.bytes[progress.bytes..end]);
                    progress = ParseProgress { bytes: end, lines };
                }
                Err(error) if error != JsonError::Unfinished && progress.bytes == 0 => {
                    return Err(error.to_error(&grid.bytes));
                }
                Err(_) => break,
            }
        }
        Ok(progress)
    }

    fn end(&self, rest: &[u8]) -> Result<()> {
        let finished = self.finder.is_outside() && rest.trim_ascii().is_empty();
        if finished {
            Ok(())
        } else {
            Err(JsonError::Unfinished.to_error(rest))
        }
    }
}
