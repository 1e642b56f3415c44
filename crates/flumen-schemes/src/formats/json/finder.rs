//! Walks through the brackets and keys around the records of a JSON document.

use crate::json::{JsonError, JsonScanner};
use crate::json_records::JsonRecords;
use crate::limits::MAX_JSON_DEPTH;

/// An array or an object that is open around the records.
struct OpenValue {
    is_object: bool,
    /// How many bytes of the path the keys around this value have matched.
    matched: usize,
    /// Whether this object has had the next key of the path.
    has_key: bool,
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
    path: String,
    has_bare_arrays: bool,
    open: Vec<OpenValue>,
    /// Just after a key of the path, how many bytes of the path are matched.
    after_key: Option<usize>,
}

impl RecordFinder {
    pub fn new(json: &JsonRecords) -> Self {
        Self {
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
                        if open.is_object && !open.has_key {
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
        let is_at_records = matched == self.path.len();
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
            b'{' => true,
            _ => return Err(JsonError::NoRecords),
        };
        if self.open.len() >= MAX_JSON_DEPTH {
            return Err(JsonError::TooDeep);
        }
        self.end_item();
        self.open.push(OpenValue {
            is_object,
            matched,
            has_key: false,
            last: LastToken::Bracket,
        });
        Ok(Some(at + 1))
    }
}

impl OpenValue {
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
        self.has_key |= matched.is_some();
        self.last = LastToken::Item;
        Ok((scanner.at, matched))
    }
}
