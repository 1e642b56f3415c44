//! Tells whether a table's first row is its header, a record, or a title that looks like either.

use super::header::SampleRow;
use super::titles::{COMPARED_ROWS, column_kind, has_only_names, rows_below};
use crate::values::classify::kind_of;
use crate::values::flags::ValueKind;
use crate::values::shape::{is_placeholder, is_year};

pub(super) enum FirstRow {
    Header,
    Record,
    HeaderOrRecord,
    /// With the index of the row that is the header if the first is a title.
    HeaderOrTitle(usize),
}

/// Tells a header from a record by comparing each value with the column below it.
pub(super) fn first_row_role(rows: &[SampleRow<'_>]) -> FirstRow {
    if let Some(header) = header_below_pairs(rows) {
        return FirstRow::HeaderOrTitle(header);
    }
    let first = &rows[0];
    let below = rows_below(rows, 0);
    let mut has_value = false;
    let mut has_placeholder = false;
    for column in (0..first.cells.len()).filter(|column| first.has(*column)) {
        let cell = first.cell(column);
        match (kind_of(cell), column_kind(below, column)) {
            (ValueKind::Text, ValueKind::Text | ValueKind::Nothing) => {}
            (ValueKind::Text, _) if is_placeholder(cell) => has_placeholder = true,
            (ValueKind::Text, _) if first.values().count() > 1 => return FirstRow::Header,
            (own, usual) => has_value |= own == usual || usual == ValueKind::Nothing,
        }
    }
    if has_only_names(first, below) {
        return role_of_words(rows);
    }
    match role_of_rising_numbers(first, below) {
        Some(role) => role,
        None if has_value => FirstRow::Record,
        None if has_placeholder => FirstRow::HeaderOrRecord,
        None => FirstRow::Header,
    }
}

/// The role of a first row that could be names, though no column's type shows that it is.
fn role_of_words(rows: &[SampleRow<'_>]) -> FirstRow {
    let (first, below) = (&rows[0], rows_below(rows, 0));
    let next_has_names = below.len() > 1
        && below[0].cells.len() == first.cells.len()
        && below[0].values().count() > 1
        && has_only_names(&below[0], &below[1..]);
    let is_one_value = first.values().count() == 1 && first.has(0);
    let is_dated_remark = first.is_remark() && first.values().last().is_some_and(is_year);
    if next_has_names && (is_one_value || is_dated_remark) {
        return FirstRow::HeaderOrTitle(1);
    }
    let records = rows[1..].iter().filter(|row| row.cells != first.cells);
    let may_be_values = !has_usual_names(first);
    // `ID` looks like `US` and `DE`, but is a name if its neighbours are in capitals too.
    let may_have_codes = may_be_values && !first.values().all(is_in_capitals);
    let is_value = |column: usize| {
        let cell = first.cell(column);
        let values = records.clone().map(|row| row.cell(column));
        let values: Vec<&[u8]> = values.filter(|value| !value.is_empty()).collect();
        let is_code = |text: &[u8]| is_in_capitals(text) && text.len() == cell.len();
        let are_codes = || values.len() > 1 && is_code(cell) && values.iter().all(|it| is_code(it));
        recurs(cell, &values[..values.len().min(COMPARED_ROWS)])
            || (may_be_values && kind_of(cell) == ValueKind::Text && resembles(cell, &values))
            || (may_have_codes && are_codes())
    };
    let mut columns = (0..first.cells.len()).filter(|column| first.has(*column));
    if columns.any(is_value) {
        FirstRow::HeaderOrRecord
    } else {
        FirstRow::Header
    }
}

/// Whether a row has a word that fields are often called, or names that count, as `q1` and `q2` do.
fn has_usual_names(row: &SampleRow<'_>) -> bool {
    #[rustfmt::skip]
    const USUAL_NAMES: &[&str] = &[
        "address", "category", "city", "code", "country", "description", "field", "id", "key",
        "label", "name", "state", "status", "text", "title", "type", "value", "word",
    ];
    let is_usual =
        |word: &[u8]| (USUAL_NAMES.iter()).any(|name| word.eq_ignore_ascii_case(name.as_bytes()));
    let mut words = row
        .values()
        .flat_map(|name| name.split(|byte| !byte.is_ascii_alphabetic()));
    let counts_on = |(name, next): (&[u8], &[u8])| {
        let stem = name.strip_suffix(b"1");
        stem.is_some() && stem == next.strip_suffix(b"2")
    };
    words.any(is_usual) || row.values().zip(row.values().skip(1)).any(counts_on)
}

/// Whether several of the `values` below `cell` are the same as it, or addresses as it is.
fn recurs(cell: &[u8], values: &[&[u8]]) -> bool {
    let is_address = |cell: &[u8]| {
        let has = |part: &[u8]| memchr::memmem::find(cell, part).is_some_and(|at| at > 0);
        !cell.contains(&b' ') && (has(b"://") || (has(b"@") && has(b".")))
    };
    let is_alike = |value: &&&[u8]| **value == cell || (is_address(cell) && is_address(value));
    values.iter().filter(is_alike).count() > 1
}

/// Whether `cell` has more in common with the `values` below it than most names have with their
/// columns.
fn resembles(cell: &[u8], values: &[&[u8]]) -> bool {
    let has_digit = cell.iter().any(u8::is_ascii_digit);
    (cell.len() > 2 && values.contains(&cell))
        || (has_digit && values.len() > 1 && values.iter().all(|value| has_shape_of(value, cell)))
        || starts_alphabetical_list(cell, values)
}

/// Whether two texts have digits and signs at the same places between their words, as `AB-12` and
/// `C-345` do.
fn has_shape_of(one: &[u8], other: &[u8]) -> bool {
    let shape = |text: &[u8]| {
        let class = |byte: &u8| match byte {
            b'0'..=b'9' => b'0',
            b' ' | b'A'..=b'Z' | b'a'..=b'z' | 0x80.. => b'a',
            sign => *sign,
        };
        let mut classes: Vec<u8> = text.iter().map(class).collect();
        classes.dedup();
        classes
    };
    shape(one) == shape(other)
}

/// Whether `values` run through the alphabet, and `cell` comes just before the first of them.
fn starts_alphabetical_list(cell: &[u8], values: &[&[u8]]) -> bool {
    const MIN_INITIALS: usize = 4;
    let mut initials: Vec<u8> = values.iter().map(|value| value[0]).collect();
    initials.dedup();
    initials.len() >= MIN_INITIALS
        && values.is_sorted()
        && cell[0].is_ascii_alphabetic()
        && cell < values[0]
        && initials[0] - cell[0] <= 1
        && !values[0].starts_with(cell)
}

fn is_in_capitals(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_uppercase) && !text.iter().any(u8::is_ascii_lowercase)
}

/// The row that is the header if the first is a key and a value, such as `Report,2024`. In a table
/// of two columns such a title is as full as the header, so only what is in it gives it away.
fn header_below_pairs(rows: &[SampleRow<'_>]) -> Option<usize> {
    /// How many such lines may stand above the header.
    const MAX_PAIRS: usize = 8;
    let first = &rows[0];
    let is_typed = |cell: &[u8]| kind_of(cell) != ValueKind::Text;
    if first.cells.len() < 2 || !(opens_title(first.cell(0)) || first.values().any(is_typed)) {
        return None;
    }
    let is_header = |index: &usize| {
        let (row, below) = (&rows[*index], rows_below(rows, *index));
        // Above the header, a column of numbers has nothing but names and years.
        let starts_numbers = |column: usize| {
            let is_number = |row: &SampleRow<'_>| {
                kind_of(row.cell(column)) == ValueKind::Number && !is_year(row.cell(column))
            };
            !is_typed(row.cell(column))
                && below.iter().any(is_number)
                && below.iter().all(|row| is_typed(row.cell(column)))
                && !rows[1..*index].iter().any(is_number)
        };
        let is_plainly_title = opens_title(first.cell(0)) && first.values().any(is_typed);
        !below.is_empty()
            && row.values().count() == first.cells.len()
            && has_only_names(row, below)
            && (is_plainly_title || (0..row.cells.len()).any(starts_numbers))
    };
    let candidates = (1..rows.len().min(MAX_PAIRS + 1)).filter(is_header);
    // Of several, the one that stands above numbers is the best guess for the hint.
    candidates.min_by_key(|index| column_kind(&rows[index + 1..][..1], 1) == ValueKind::Text)
}

/// Whether a cell has a word with which exports introduce themselves.
fn opens_title(cell: &[u8]) -> bool {
    const TITLE_WORDS: [&str; 8] = [
        "bericht",
        "export",
        "exported",
        "extract",
        "generated",
        "printed",
        "report",
        "statement",
    ];
    let mut words = cell.split(|byte| *byte == b' ');
    words.any(|word| (TITLE_WORDS.iter()).any(|known| word.eq_ignore_ascii_case(known.as_bytes())))
}

/// Columns may be named by ages, hours or doses. Such numbers rise, often in even steps, where
/// those of the records do not. Returns `None` if the first row's numbers are not like that.
fn role_of_rising_numbers(first: &SampleRow<'_>, below: &[SampleRow<'_>]) -> Option<FirstRow> {
    let numbers = rising_numbers(first)?;
    let is_even = |numbers: &[f64]| {
        let step = |pair: &[f64]| pair[1] - pair[0];
        let is_same = |pair: &[f64]| (step(pair) / step(numbers) - 1.0).abs() < 1e-6;
        numbers.len() > 2 && numbers.windows(2).all(is_same)
    };
    let mut others = below.iter().filter_map(rising_numbers);
    if others.any(|other| is_even(&other) || !is_even(&numbers)) {
        return None;
    }
    // The column that names the rows often has no name itself.
    let has_blank_corner = !first.has(0) && below.len() > 1 && below.iter().all(|row| row.has(0));
    let has_label = kind_of(first.cell(0)) == ValueKind::Text;
    let are_years = first.values().filter(|cell| is_year(cell)).count() == numbers.len();
    match numbers[..] {
        [] | [_] => None,
        _ if has_blank_corner => Some(FirstRow::Header),
        _ if is_even(&numbers) && (numbers.len() > 3 || are_years) => Some(FirstRow::Header),
        _ if is_even(&numbers) || numbers.len() > 3 => Some(FirstRow::HeaderOrRecord),
        [0.0, 1.0] | [1.0, 2.0] if has_label => Some(FirstRow::HeaderOrRecord),
        _ => (has_label && below.len() > 4).then_some(FirstRow::HeaderOrRecord),
    }
}

/// The row's numbers, if they are plain and each is larger than the one before.
fn rising_numbers(row: &SampleRow<'_>) -> Option<Vec<f64>> {
    let numbers: Vec<f64> = row
        .values()
        .filter(|cell| kind_of(cell) != ValueKind::Text)
        .map(|cell| str::from_utf8(cell).ok()?.parse().ok())
        .collect::<Option<_>>()?;
    numbers
        .is_sorted_by(|one, next| one < next)
        .then_some(numbers)
}
