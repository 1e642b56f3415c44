//! Recognises a whole table that is saved as one object, with a member for each column or for each
//! record. It would be read as a single row.

use flumen_base::{Error, Result};

use crate::json::{JsonError, JsonScanner};

/// What a member of the object holds.
#[derive(PartialEq)]
enum MemberShape<'a> {
    Plain,
    /// A list of this length.
    List(usize),
    /// An object with these keys.
    Object(Vec<&'a [u8]>),
}

/// Returns an error if a document that starts with `text` is one object whose members all have one
/// shape, as `{"a": [1, 2, 3], "b": [4, 5, 6]}` is.
pub(super) fn refuse_table_in_object(text: &[u8]) -> Result<()> {
    let mut shapes = Vec::new();
    let mut scanner = JsonScanner::new(text, 0);
    if scanner.peek() != Ok(b'{') {
        return Ok(());
    }
    let scanned = scanner.object(|scanner| {
        scanner.key()?;
        shapes.push(MemberShape::Plain);
        let shape = shapes.last_mut().expect("one was just added");
        read_shape(scanner, text, shape)
    });
    let is_table = match scanned {
        Ok(()) => scanner.end().is_ok() && are_alike(&shapes),
        // The last member is cut off, and may be the only one in the sample.
        Err(JsonError::Unfinished) => match &shapes[..] {
            [MemberShape::Object(keys)] => keys.starts_with(&[b"0", b"1", b"2"]),
            [whole @ .., _] => are_alike(whole),
            [] => false,
        },
        Err(_) => false,
    };
    if !is_table {
        return Ok(());
    }
    let problem = "the JSON is one object, which seems to have a member for each column or record";
    Err(Error::data(problem).with_hint(
        "save it as a list of records, as pandas does with `orient='records'`; or set `records: .` \
         to read the object as one row",
    ))
}

/// Scans a value. If that is cut off, `shape` has as much as there is.
fn read_shape<'a>(
    scanner: &mut JsonScanner<'_>,
    text: &'a [u8],
    shape: &mut MemberShape<'a>,
) -> Result<(), JsonError> {
    match scanner.peek()? {
        b'[' => {
            let mut length = 0;
            let scanned = scanner.elements(|_| length += 1);
            *shape = MemberShape::List(length);
            scanned
        }
        b'{' => {
            let mut keys = Vec::new();
            let scanned = scanner.members(|key, _| keys.push(key.cell.text(text)));
            *shape = MemberShape::Object(keys);
            scanned
        }
        _ => scanner.value().map(drop),
    }
}

/// Whether members make a table of at least two by three. A smaller one may well be one record,
/// such as a pair of points.
fn are_alike(shapes: &[MemberShape<'_>]) -> bool {
    let size = match shapes.first() {
        Some(MemberShape::List(length)) => *length,
        Some(MemberShape::Object(keys)) => keys.len(),
        _ => 0,
    };
    size.min(shapes.len()) >= 2
        && size.max(shapes.len()) >= 3
        && shapes.iter().all(|shape| *shape == shapes[0])
}
