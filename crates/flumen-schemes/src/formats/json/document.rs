//! Objects that may span lines: in an array, or one after another. It streams, so only a record need fit in memory.

use flumen_graph::Result;

use super::objects::Objects;
use crate::formats::lines::LineSyntax;
use crate::grid::Record;
use crate::json::Flaw;
use crate::text::{Progress, Syntax, count_line_ends, line_length};
use crate::{Dialect, Grid, Layout};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Outside,
    AfterBracket,
    AfterObject,
    AfterComma,
}

pub(super) struct Document {
    dialect: Dialect,
    objects: Objects,
    place: Place,
}

impl Document {
    pub fn new(layout: &Layout, objects: Objects) -> Self {
        Self {
            dialect: layout.dialect.clone(),
            objects,
            place: Place::Outside,
        }
    }

    /// Passes one object, mark, space or comment, and returns where it ends.
    fn step(&mut self, grid: &mut Grid, at: usize, len: usize, line: usize) -> Result<usize, Flaw> {
        let rest = &grid.bytes[at..len];
        self.place = match (self.place, rest[0]) {
            (_, b' ' | b'\t' | b'\r' | b'\n') => return Ok(len - rest.trim_ascii_start().len()),
            _ if self.dialect.is_comment(rest) => {
                return Ok(at + line_length(rest).ok_or(Flaw::Unfinished)?);
            }
            (Place::Outside, b'[') => Place::AfterBracket,
            (Place::AfterBracket | Place::AfterObject, b']') => Place::Outside,
            (Place::AfterObject, b',') => Place::AfterComma,
            (Place::AfterObject, _) => return Err(Flaw::Expected("`,` or `]`", at)),
            (place, _) => {
                let end = self
                    .objects
                    .add_object(grid, Record::new(at, len, line), false)?;
                self.place = if place == Place::Outside {
                    place
                } else {
                    Place::AfterObject
                };
                return Ok(end);
            }
        };
        Ok(at + 1)
    }
}

impl Syntax for Document {
    fn line_length(&self, text: &[u8]) -> Option<usize> {
        line_length(text)
    }

    fn parse(&mut self, grid: &mut Grid, len: usize, limit: usize) -> Result<Progress> {
        let mut progress = Progress::default();
        while progress.bytes < limit && !self.objects.is_full(grid) {
            match self.step(grid, progress.bytes, len, progress.lines) {
                Ok(end) => {
                    let lines = progress.lines + count_line_ends(&grid.bytes[progress.bytes..end]);
                    progress = Progress { bytes: end, lines };
                }
                Err(flaw) if flaw != Flaw::Unfinished && progress.bytes == 0 => {
                    return Err(flaw.to_error(&grid.bytes));
                }
                Err(_) => break,
            }
        }
        Ok(progress)
    }

    fn end(&self, rest: &[u8]) -> Result<()> {
        let finished = self.place == Place::Outside && rest.trim_ascii().is_empty();
        if finished {
            Ok(())
        } else {
            Err(Flaw::Unfinished.to_error(rest))
        }
    }
}
