//! Works out where the records of a JSON document are, from a sample of its start.

use flumen_base::{Error, Result};
use flumen_graph::ReadOptions;
use flumen_kernels::TextCell;

use super::finder::RecordFinder;
use super::keyed_table::refuse_table_in_object;
use crate::dialect::Dialect;
use crate::json::{JsonError, JsonScanner};
use crate::json_records::{JsonRecordForm, JsonRecords};
use crate::layout::{Column, Layout};
use crate::text::header::distinct;
use crate::text::inspect::TextSample;

/// Keys that name a list of records, whatever the records are of.
const LIST_KEYS: [&str; 10] = [
    "data", "docs", "entries", "features", "hits", "records", "result", "results", "rows", "value",
];
/// Words that make an id that of a service's response, and not of a record.
const RESPONSE_WORDS: [&str; 6] = [
    "correlation",
    "last",
    "next",
    "request",
    "response",
    "trace",
];
/// Keys whose list names the columns of rows that are arrays.
const HEADER_KEYS: [&str; 4] = ["columns", "fields", "header", "headers"];
/// How many objects deep a list of records is looked for.
const MAX_WRAPPER_DEPTH: usize = 3;

/// The layout of a document, or `None` if that needs a longer sample.
pub(super) fn detect_document(
    sample: TextSample<'_>,
    mut dialect: Dialect,
    options: &ReadOptions,
) -> Result<Option<Layout>> {
    let outline = DocumentOutline::of(sample.text).unwrap_or_default();
    dialect.json.records = options.records.clone();
    if outline.is_feature_collection
        && matches!(options.records.as_deref(), None | Some("features"))
    {
        dialect.json.records = Some("features".into());
        dialect.json.form = JsonRecordForm::Features;
    } else if options.records.is_none() {
        outline.refuse_wrapper()?;
        refuse_metadata_before_list(sample.text)?;
        refuse_table_in_object(sample.text)?;
        dialect.json.has_bare_arrays = starts_with_bare_array(sample.text);
    }

    let path = dialect.json.path();
    let first = match first_array(sample.text, &dialect.json) {
        Err(JsonError::Unfinished) if !sample.whole => return Ok(None),
        Err(error @ JsonError::NoRecords) => {
            let error = error.to_error(sample.text);
            return Err(match outline.likely_list() {
                Some(list) => error.with_hint(format!("did you mean `records: {list}`?")),
                None => error,
            });
        }
        // Any other fault is reported with its line when the file is read.
        first => first.ok().flatten(),
    };
    let Some(first) = first else {
        refuse_fields(options)?;
        return Ok(Some(Layout {
            keyed: true,
            dialect,
            ..Layout::new([])
        }));
    };

    let beside = outline.header.filter(|names| names.len() == first.len());
    let (names, form) = match (options.fields.clone().or(beside), as_names(first)) {
        (Some(names), _) => (names, JsonRecordForm::Arrays),
        (None, Some(names)) if matches!(path, "" | "values") => {
            (names, JsonRecordForm::ArraysWithHeader)
        }
        _ => {
            return Err(
                Error::data("the rows are arrays, and nothing names their fields")
                    .with_hint("name them with `fields`"),
            );
        }
    };
    dialect.json.form = form;
    let columns = distinct(names).into_iter().map(Column::untyped);
    Ok(Some(Layout {
        dialect,
        ..Layout::new(columns)
    }))
}

/// Returns an error for an array of an object and then a list of objects, in which some services
/// put the number of the page before its records.
fn refuse_metadata_before_list(text: &[u8]) -> Result<()> {
    let mut scanner = JsonScanner::new(text, 0);
    if scanner.peek() != Ok(b'[') {
        return Ok(());
    }
    scanner.at += 1;
    if scanner.peek() != Ok(b'{') || scanner.value().is_err() {
        return Ok(());
    }
    if scanner.peek() == Ok(b',') && first_element(text, scanner.at) == Some(b'[') {
        let error = Error::data("the JSON is an array of one object and then a list");
        return Err(error.with_hint("set `records: '[1]'` to read that list"));
    }
    Ok(())
}

/// Whether the text starts with an array of plain values, and then another array.
pub(super) fn starts_with_bare_array(text: &[u8]) -> bool {
    let mut scanner = JsonScanner::new(text, 0);
    scanner.peek() == Ok(b'[')
        && !matches!(first_element(text, scanner.at), Some(b'{' | b'[' | b']'))
        && scanner.value().is_ok()
        && scanner.peek() == Ok(b'[')
}

pub(super) fn refuse_fields(options: &ReadOptions) -> Result<()> {
    match options.fields {
        Some(_) => Err(
            Error::mistake("JSON names its own fields, so `fields` does not apply")
                .with_hint("use `select`"),
        ),
        None => Ok(()),
    }
}

/// For each element of an array, its text if it is a string.
type StringElements = Vec<Option<String>>;

/// The elements of the first record, if that is an array of values and not a page of objects.
fn first_array(text: &[u8], json: &JsonRecords) -> Result<Option<StringElements>, JsonError> {
    let mut finder = RecordFinder::new(json);
    let mut scanner = JsonScanner::new(text, 0);
    loop {
        let next = scanner.peek()?;
        match finder.step(text, scanner.at)? {
            Some(_) if finder.is_outside() => return Ok(None),
            Some(end) => scanner.at = end,
            None if next != b'[' || first_element(text, scanner.at) == Some(b'{') => {
                return Ok(None);
            }
            None => return strings(&mut scanner, text).map(Some),
        }
    }
}

/// The first byte inside the array that starts at `at`.
fn first_element(text: &[u8], at: usize) -> Option<u8> {
    JsonScanner::new(text, at + 1).peek().ok()
}

fn strings(scanner: &mut JsonScanner<'_>, text: &[u8]) -> Result<StringElements, JsonError> {
    let mut strings = Vec::new();
    scanner.elements(|element| {
        let mut string = Vec::new();
        element.copy(text, &mut string);
        let is_string = element.cell.has(TextCell::STRING);
        strings.push(String::from_utf8(string).ok().filter(|_| is_string));
    })?;
    Ok(strings)
}

/// The elements as the names of columns, unless one of them is a value such as a number or a date.
fn as_names(elements: StringElements) -> Option<Vec<String>> {
    let is_name = |name: &String| name.contains(char::is_alphabetic);
    let names: Option<Vec<_>> = elements
        .into_iter()
        .map(|name| name.filter(is_name))
        .collect();
    names.filter(|names| !names.is_empty())
}

/// What a sample shows of a document that is a single object.
#[derive(Default)]
struct DocumentOutline {
    /// The paths of the members, down to [`MAX_WRAPPER_DEPTH`].
    members: Vec<String>,
    /// The paths of those that are lists of objects or arrays.
    lists: Vec<String>,
    header: Option<Vec<String>>,
    is_feature_collection: bool,
}

impl DocumentOutline {
    fn of(text: &[u8]) -> Option<Self> {
        let mut outline = Self {
            is_feature_collection: has_type(text, 0, "FeatureCollection"),
            ..Self::default()
        };
        let mut scanner = JsonScanner::new(text, 0);
        match outline.add_object(&mut scanner, text, &[]) {
            Ok(()) if scanner.end().is_ok() => Some(outline),
            Err(JsonError::Unfinished) => Some(outline),
            _ => None,
        }
    }

    fn add_object(
        &mut self,
        scanner: &mut JsonScanner<'_>,
        text: &[u8],
        around: &[&str],
    ) -> Result<(), JsonError> {
        scanner.object(|scanner| {
            let mut key = Vec::new();
            scanner.key()?.copy(text, &mut key);
            let key = String::from_utf8_lossy(&key);
            let keys = [around, &[&*key]].concat();
            self.members.push(keys.join("."));
            match (scanner.peek()?, first_element(text, scanner.at)) {
                (b'{', _) if keys.len() < MAX_WRAPPER_DEPTH => {
                    return self.add_object(scanner, text, &keys);
                }
                (b'[', Some(b'"')) if HEADER_KEYS.contains(&&*key) => {
                    self.header = strings(scanner, text)?.into_iter().collect();
                    return Ok(());
                }
                (b'[', Some(b'{' | b'[')) => {
                    self.lists.push(keys.join("."));
                    // The collection's own `type` may come after its features, beyond the sample.
                    self.is_feature_collection |=
                        keys == ["features"] && has_type(text, scanner.at + 1, "Feature");
                }
                (b'[', Some(b']')) if has_list_key(&key) => self.lists.push(keys.join(".")),
                _ => {}
            }
            scanner.value().map(drop)
        })
    }

    /// The only list, or the only one whose key says that it has the records.
    fn likely_list(&self) -> Option<&str> {
        let named: Vec<_> = self
            .lists
            .iter()
            .filter(|path| has_list_key(path))
            .collect();
        match (&self.lists[..], &named[..]) {
            ([only], _) | (_, &[only]) => Some(only),
            _ => None,
        }
    }

    /// Returns an error if the object may only wrap a list of records. An object with an id of its
    /// own, such as an order with its items, is itself the record.
    fn refuse_wrapper(&self) -> Result<()> {
        let is_own_id = |key: &String| {
            let words = words_of(key);
            !key.contains('.')
                && words.iter().any(|word| word == "id")
                && !words.iter().any(|word| RESPONSE_WORDS.contains(&&**word))
        };
        let Some(list) = self
            .likely_list()
            .or(self.lists.first().map(String::as_str))
        else {
            return Ok(());
        };
        if self.members.iter().any(is_own_id) && !has_list_key(list) {
            return Ok(());
        }
        let error = Error::data(format!(
            "the JSON is one object around `{}`",
            self.lists.join("`, `")
        ));
        Err(error.with_hint(format!(
            "set `records: {list}` to read that list, or `records: .` to read the object as one row"
        )))
    }
}

/// Whether the object at `at` has this `type`, as far as the text goes.
fn has_type(text: &[u8], at: usize, name: &str) -> bool {
    let mut found = false;
    let scanned = JsonScanner::new(text, at).members(|key, value| {
        found |= key.cell.text(text) == b"type"
            && value.cell.has(TextCell::STRING)
            && value.cell.text(text) == name.as_bytes();
    });
    found && matches!(scanned, Ok(()) | Err(JsonError::Unfinished))
}

fn has_list_key(path: &str) -> bool {
    let key = path.rsplit('.').next().unwrap_or(path);
    LIST_KEYS
        .iter()
        .any(|known| key.eq_ignore_ascii_case(known))
}

/// The lower-case words of a key such as `has_more` or `nextPageToken`.
fn words_of(key: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lowercase = false;
    for letter in key.chars() {
        if letter.is_uppercase() && after_lowercase {
            spaced.push(' ');
        }
        after_lowercase = letter.is_lowercase();
        spaced.extend(letter.to_lowercase());
    }
    spaced
        .split(|part: char| !part.is_alphabetic())
        .map(String::from)
        .collect()
}
