//! The first rows of a table as cells of text, and the names that a header gives its columns.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use flumen_base::{Error, Result};

use super::encoding::encoding_error;
use crate::dialect::Dialect;
use crate::excerpt::excerpt;
use crate::layout::Column;
use crate::limits::check_fields;
use crate::values::trim::trim;

/// How many rows of a file are examined.
pub(crate) const SAMPLE_ROWS: usize = 200;

/// A row of the sample that is not empty.
pub(crate) struct SampleRow<'a> {
    pub cells: Vec<Cow<'a, [u8]>>,
    /// The number of lines above the row.
    pub line: usize,
    /// Whether an empty row comes just before this one.
    pub after_gap: bool,
}

impl SampleRow<'_> {
    pub fn cell(&self, column: usize) -> &[u8] {
        self.cells.get(column).map_or(&[], |cell| trim(cell))
    }

    pub fn has(&self, column: usize) -> bool {
        !self.cell(column).is_empty()
    }

    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.cells
            .iter()
            .map(|cell| trim(cell))
            .filter(|cell| !cell.is_empty())
    }

    /// The number of columns up to and including the last that has a value.
    pub fn extent(&self) -> usize {
        (0..self.cells.len())
            .rfind(|column| self.has(*column))
            .map_or(0, |last| last + 1)
    }

    /// Whether both rows have the same values, in any letter case.
    pub fn has_names_of(&self, other: &SampleRow<'_>) -> bool {
        let mut pairs = self.values().zip(other.values());
        self.values().count() == other.values().count()
            && pairs.all(|(own, other)| own.eq_ignore_ascii_case(other))
    }

    /// The row's line and first values, for a message. `skipped_lines` are above the sample.
    pub fn quoted(&self, skipped_lines: usize) -> String {
        let values = self.values().take(4).collect::<Vec<_>>().join(&b", "[..]);
        let line = skipped_lines + self.line + 1;
        format!("line {line} (`{}`)", excerpt(&values))
    }

    /// Whether the row is written as a remark: after `#`, as `Account:` and a value, or as a
    /// sentence that its own commas have cut.
    pub fn is_remark(&self) -> bool {
        let mut values = self.values();
        let first = values.next().unwrap_or_default();
        let is_key = first.ends_with(b":") && !values.any(|value| value.ends_with(b":"));
        let rest = &self.cells[1.min(self.extent())..self.extent()];
        let words = first.split(|byte| *byte == b' ').count();
        let is_sentence = !rest.is_empty()
            && rest.iter().all(|cell| cell.starts_with(b" "))
            && (words > 2 || rest.iter().any(|cell| cell.iter().any(u8::is_ascii_digit)));
        self.cell(0).starts_with(b"#") || is_key || is_sentence
    }
}

/// The most common number of cells in a row. A tie goes to the latest row.
pub(crate) fn usual_width(rows: &[SampleRow<'_>]) -> usize {
    let runs = || rows.chunk_by(|row, next| row.cells.len() == next.cells.len());
    let mut counts = HashMap::<usize, usize>::new();
    for run in runs() {
        *counts.entry(run[0].cells.len()).or_default() += run.len();
    }
    let widths = runs().map(|run| run[0].cells.len());
    widths.max_by_key(|width| counts[width]).unwrap_or(0)
}

/// The columns that the cells of a header name. Names are trimmed and blank ones are filled in,
/// unless the file is `exact`.
pub(crate) fn columns(
    cells: &[Cow<'_, [u8]>],
    dialect: &Dialect,
    exact: bool,
) -> Result<Vec<Column>> {
    check_fields(cells.len())?;
    let mut names = Vec::with_capacity(cells.len());
    for (index, cell) in cells.iter().enumerate() {
        if let Some(fault) = encoding_error(cell, dialect) {
            return Err(fault.context("the header"));
        }
        if !exact && cell.contains(&0) {
            return Err(Error::data("the header holds NUL bytes").with_hint(
                "if the file is text, set `encoding`, such as `utf-16le`; else set `format`",
            ));
        }
        let name = String::from_utf8_lossy(if exact { cell } else { trim(cell) });
        names.push(if name.is_empty() && !exact {
            unnamed(index)
        } else {
            name.into()
        });
    }
    Ok(distinct(names).into_iter().map(Column::untyped).collect())
}

/// The name of the column at `index` if the header gives it none.
pub(crate) fn unnamed(index: usize) -> String {
    format!("column_{}", index + 1)
}

/// Makes names distinct, by giving each repeat the first free suffix of `_2`, `_3` and so on.
pub(crate) fn distinct(names: Vec<String>) -> Vec<String> {
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    if taken.len() == names.len() {
        return names;
    }
    let mut repeats = HashMap::<String, usize>::new();
    let rename = |name: String| {
        let number = repeats.entry(name.clone()).or_default();
        *number += 1;
        while *number > 1 && !taken.insert(format!("{name}_{number}")) {
            *number += 1;
        }
        if *number > 1 {
            format!("{name}_{number}")
        } else {
            name
        }
    };
    names.into_iter().map(rename).collect()
}

/// The error for a row with the wrong number of values.
pub(crate) fn wrong_width(values: usize, fields: usize) -> Error {
    let plural = |count| if count == 1 { "" } else { "s" };
    Error::data(format!(
        "the row has {values} value{}, but the file has {fields} field{}",
        plural(values),
        plural(fields)
    ))
}
