//! JSON whose objects may span lines, either in an array or one after another. It is streamed, so
//! only one record has to fit in memory.

use flumen_base::Result;

use super::objects::JsonObjectParser;
use crate::dialect::Dialect;
use crate::grid::{Grid, RecordSpan};
use crate::json::JsonError;
use crate::layout::Layout;
use crate::text::by_line::LineSyntax;
use crate::text::line_ends::{count_line_ends, line_length};
use crate::text::syntax::{ParseProgress, TextSyntax};

/// Where the parser is, relative to the top-level array.
#[derive(Clone, Copy, PartialEq, Eq)]
enum DocumentState {
    Outside,
    AfterBracket,
    AfterObject,
    AfterComma,
}

pub(super) struct JsonDocumentSyntax {
    dialect: Dialect,
    objects: JsonObjectParser,
    state: DocumentState,
}

impl JsonDocumentSyntax {
    pub fn new(layout: &Layout, objects: JsonObjectParser) -> Self {
        Self {
            dialect: layout.dialect.clone(),
            objects,
            state: DocumentState::Outside,
        }
    }

    /// Consumes one object, bracket, comma, comment or run of white space, and returns where it
    /// ends.
    fn step(
        &mut self,
        grid: &mut Grid,
        at: usize,
        len: usize,
        line: usize,
    ) -> Result<usize, JsonError> {
        let rest = &grid.bytes[at..len];
        self.state = match (self.state, rest[0]) {
            (_, b' ' | b'\t' | b'\r' | b'\n') => return Ok(len - rest.trim_ascii_start().len()),
            _ if self.dialect.is_comment(rest) => {
                return Ok(at + line_length(rest).ok_or(JsonError::Unfinished)?);
            }
            (DocumentState::Outside, b'[') => DocumentState::AfterBracket,
            (DocumentState::AfterBracket | DocumentState::AfterObject, b']') => {
                DocumentState::Outside
            }
            (DocumentState::AfterObject, b',') => DocumentState::AfterComma,
            (DocumentState::AfterObject, _) => return Err(JsonError::Expected("`,` or `]`", at)),
            (state, _) => {
                let end = self
                    .objects
                    .add_object(grid, RecordSpan::new(at, len, line), false)?;
                self.state = if state == DocumentState::Outside {
                    state
                } else {
                    DocumentState::AfterObject
                };
                return Ok(end);
            }
        };
        Ok(at + 1)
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
        let finished = self.state == DocumentState::Outside && rest.trim_ascii().is_empty();
        if finished {
            Ok(())
        } else {
            Err(JsonError::Unfinished.to_error(rest))
        }
    }
}
