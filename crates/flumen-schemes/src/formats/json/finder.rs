//! Walks through the brackets and keys around the records of a JSON document.

use crate::json::{JsonError, JsonScanner};
use crate::json_records::JsonRecords;
use crate::limits::MAX_JSON_DEPTH;

/// An array or an object that is open around the records.
struct OpenValue {
    is_object: bool,
    /// How many bytes of the path the keys around this value have matched.
    matched: usize,
    /// For an array of which one element is wanted, how many are still to come before that one. It
    /// is negative once that has been passed.
    elements_before: Option<isize>,
    /// Whether the value still lacks the key or the element that leads to the records.
    lacks_records: bool,
    last: LastToken,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum LastToken {
    Bracket,
    Item,
    Comma,
}

/// Finds the records under a path of keys. An array on the way is entered, so the path leads
/// through each of several pages.
pub(super) struct RecordFinder {
    position: Option<usize>,
    path: String,
    has_bare_arrays: bool,
    open: Vec<OpenValue>,
    /// Just after a key of the path, or at the wanted element, how many bytes of the path are matched.
    after_key: Option<usize>,
}

impl RecordFinder {
    pub fn new(json: &JsonRecords) -> Self {
        Self {
            position: json.position(),
            path: json.path().into(),
            has_bare_arrays: json.has_bare_arrays,
            open: Vec::new(),
            after_key: None,
        }
    }

    /// Whether every bracket has been closed.
    pub fn is_outside(&self) -> bool {
        self.open.is_empty()
    }

    /// Consumes the bracket, comma, key or unwanted member at `at`, and returns where it ends.
    /// Returns `None` if a record starts there. An error leaves the finder as it was.
    #[inline]
    pub fn step(&mut self, text: &[u8], at: usize) -> Result<Option<usize>, JsonError> {
        let matched = match (self.after_key, self.open.last_mut()) {
            (Some(matched), _) => matched,
            (None, None) if self.has_bare_arrays => return Ok(None),
            (None, None) => 0,
            (None, Some(open)) => {
                let (close, expected) = if open.is_object {
                    (b'}', "`,` or `}`")
                } else {
                    (b']', "`,` or `]`")
                };
                match (open.last, text[at]) {
                    (LastToken::Bracket | LastToken::Item, byte) if byte == close => {
                        if open.lacks_records {
                            return Err(JsonError::NoRecords);
                        }
                        self.open.pop();
                        return Ok(Some(at + 1));
                    }
                    (LastToken::Item, b',') => {
                        open.last = LastToken::Comma;
                        return Ok(Some(at + 1));
                    }
                    (LastToken::Item, _) => return Err(JsonError::Expected(expected, at)),
                    _ if open.is_object => {
                        let (end, after_key) = open.member(&self.path, text, at)?;
                        self.after_key = after_key;
                        return Ok(Some(end));
                    }
                    _ if open.elements_before.is_some() => {
                        let (end, is_wanted) = open.element(text, at)?;
                        self.after_key = is_wanted.then_some(0);
                        return Ok(Some(end));
                    }
                    _ if open.matched == self.path.len() => return Ok(None),
                    _ => open.matched,
                }
            }
        };
        self.enter(text, at, matched)
    }

    /// Moves past the record that [`Self::step`] has found.
    pub fn end_item(&mut self) {
        self.after_key = None;
        if let Some(open) = self.open.last_mut() {
            open.last = LastToken::Item;
        }
    }

    /// Starts a value that is not an element of the list of records.
    fn enter(
        &mut self,
        text: &[u8],
        at: usize,
        matched: usize,
    ) -> Result<Option<usize>, JsonError> {
        let position = self.position.filter(|_| self.is_outside());
        let is_at_records = matched == self.path.len() && position.is_none();
        let is_object = match text[at] {
            b'[' => false,
            // Services write an empty list as null.
            b'n' if is_at_records && self.after_key.is_some() => {
                let mut scanner = JsonScanner::new(text, at);
                scanner.value()?;
                self.end_item();
                return Ok(Some(scanner.at));
            }
            _ if is_at_records => return Ok(None),
            b'{' if position.is_none() => true,
            _ => return Err(JsonError::NoRecords),
        };
        if self.open.len() >= MAX_JSON_DEPTH {
            return Err(JsonError::TooDeep);
        }
        self.end_item();
        self.open.push(OpenValue {
            is_object,
            matched,
            elements_before: position.map(|position| position as isize),
            lacks_records: is_object || position.is_some(),
            last: LastToken::Bracket,
        });
        Ok(Some(at + 1))
    }
}

impl OpenValue {
    /// Consumes the element at `at` unless it is the wanted one. Returns where that ends, and whether
    /// it is the wanted one.
    fn element(&mut self, text: &[u8], at: usize) -> Result<(usize, bool), JsonError> {
        let is_wanted = self.elements_before == Some(0);
        let mut scanner = JsonScanner::new(text, at);
        if !is_wanted {
            scanner.value()?;
        }
        self.elements_before = self.elements_before.map(|before| before - 1);
        self.lacks_records &= !is_wanted;
        self.last = LastToken::Item;
        Ok((scanner.at, is_wanted))
    }

    /// Consumes a key that is next in `path`, or else a whole member. Returns where that ends and,
    /// for a key of the path, how much of the path is now matched. A key may itself have dots.
    fn member(
        &mut self,
        path: &str,
        text: &[u8],
        at: usize,
    ) -> Result<(usize, Option<usize>), JsonError> {
        let mut scanner = JsonScanner::new(text, at);
        let mut key = Vec::new();
        scanner.key()?.copy(text, &mut key);
        let matched = match path.as_bytes()[self.matched..].strip_prefix(&key[..]) {
            Some([]) => Some(path.len()),
            Some([b'.', rest @ ..]) => Some(path.len() - rest.len()),
            _ => None,
        };
        if matched.is_none() {
            scanner.value()?;
        }
        self.lacks_records &= matched.is_none();
        self.last = LastToken::Item;
        Ok((scanner.at, matched))
    }
}
