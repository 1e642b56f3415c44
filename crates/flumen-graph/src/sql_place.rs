//! Where the words of some SQL stand in the user's file.

use std::sync::Arc;

use sqlparser::tokenizer::Location as Position;

use crate::Location;

#[derive(Clone, Debug)]
pub(crate) struct SqlPlace {
    /// The SQL's first character, or else the line of a program that made it.
    pub(crate) start: Location,
    is_exact: bool,
    /// The whole file, if that may differ from the SQL in its spaces, quotes and escapes.
    pub(crate) file_text: Option<Arc<str>>,
}

impl SqlPlace {
    pub(crate) fn new(start: Location, is_exact: bool) -> Self {
        Self {
            start,
            is_exact,
            file_text: None,
        }
    }

    /// The location of the character at a position in `sql`. `None` for the empty position that the
    /// parser gives to nodes of which it does not know one.
    pub(crate) fn locate(&self, sql: &str, position: Position) -> Option<Location> {
        if position.line == 0 {
            return None;
        }
        let mut location = self.start.clone();
        // An empty file stands for a program, whose SQL may be written anywhere.
        if self.is_exact && self.file_text.as_deref() != Some("") {
            let wanted = (position.line as usize, position.column as usize);
            (location.line, location.column) =
                self.find_in_file(sql, wanted).unwrap_or(match wanted {
                    (1, column) => (location.line, location.column + column - 1),
                    (line, column) => (location.line + line - 1, column),
                });
        }
        Some(location)
    }

    /// The file has all the SQL's characters but spaces, in order, with perhaps others between them.
    fn find_in_file(&self, sql: &str, wanted: (usize, usize)) -> Option<(usize, usize)> {
        let start = (self.start.line, self.start.column);
        let file = positions(self.file_text.as_deref()?);
        let mut file = file.skip_while(|(position, _)| *position < start);
        let mut found = None;
        for (_, character) in positions(sql).take_while(|(position, _)| *position <= wanted) {
            if !character.is_whitespace() {
                found = Some(file.find(|(_, written)| *written == character)?.0);
            }
        }
        found
    }
}

/// Each character of a text, with its line and its column, from 1.
fn positions(text: &str) -> impl Iterator<Item = ((usize, usize), char)> {
    (1..).zip(text.split('\n')).flat_map(|(line, text)| {
        let columns = (1..).zip(text.chars());
        columns.map(move |(column, character)| ((line, column), character))
    })
}
