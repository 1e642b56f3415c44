//! Chooses the sheets to read, from the options and from what each sheet holds.

use std::collections::HashSet;
use std::ops::ControlFlow;

use flumen_base::{Error, Result};
use flumen_graph::{ReadOptions, Sheets};
use flumen_kernels::TextCell;

use super::layout::sheet_layout;
use super::open::OpenWorkbook;
use super::row::SheetRow;
use crate::dialect::Dialect;
use crate::layout::Layout;
use crate::source::Source;
use crate::text::header::SAMPLE_ROWS;
use crate::values::classify::kind_of;
use crate::values::datetime::month_number;
use crate::values::flags::ValueKind;
use crate::values::shape::is_year;

/// A single column of text with more rows than this is a table, and not a page of notes.
const MAX_NOTES: usize = 30;
/// The names of sheets that stand before a publication's tables.
const FRONT_MATTER: [&str; 16] = [
    "about",
    "content",
    "contents",
    "cover",
    "cover sheet",
    "index",
    "info",
    "information",
    "inhalt",
    "instructions",
    "metadata",
    "notes",
    "read me",
    "readme",
    "sommaire",
    "table of contents",
];

/// What a sheet holds, ordered from the most likely to be wanted to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SheetKind {
    Table,
    /// A few rows with one text each.
    Notes,
    /// A cover, or a list of the other sheets.
    FrontMatter,
}

/// A visible sheet that is not empty.
struct SheetCandidate {
    name: String,
    kind: SheetKind,
    /// The names of its columns in lower case. There are none if it has no header that is read, or
    /// if its layout is unclear.
    header: HashSet<String>,
    /// The positions of the columns that have values.
    columns: HashSet<usize>,
}

impl SheetCandidate {
    /// Whether the two look like parts of one table, such as two months. A table that goes on in
    /// a second sheet may have no header there.
    fn is_like(&self, other: &Self) -> bool {
        let has_same_columns = self.kind == other.kind && self.columns == other.columns;
        // The names in the header may have changed from one year to the next.
        if has_same_columns && is_period(&self.name) && is_period(&other.name) {
            return true;
        }
        if self.header.is_empty() || other.header.is_empty() {
            return has_same_columns;
        }
        let shared = self.header.intersection(&other.header).count();
        // A later month may have gained columns.
        let has_all_of_one = shared > 1 && shared == self.header.len().min(other.header.len());
        has_all_of_one || 3 * shared >= 2 * self.header.len().max(other.header.len())
    }
}

/// Whether a sheet's name is a year, a quarter, a month or a date.
fn is_period(name: &str) -> bool {
    let name = name.trim().as_bytes();
    is_year(name)
        || matches!(name, [b'Q', b'1'..=b'4'])
        || month_number(name).is_some()
        || kind_of(name) == ValueKind::Date
}

/// The layout of the sheet that `options` name, or else of the first with a table.
pub(super) fn inspect_sheet(source: &Source, options: &ReadOptions) -> Result<Layout> {
    let mut workbook = OpenWorkbook::open(source)?;
    let mut dialect = Dialect::new(options)?;
    let mut note = None;
    if dialect.sheet.is_none() {
        let candidates = candidates(&mut workbook, options)?;
        if let Some(best) = candidates.iter().min_by_key(|sheet| sheet.kind) {
            note = passed_over(best, &candidates)?;
            dialect.sheet = Some(best.name.clone());
        }
    }
    let name = workbook.find_sheet(dialect.sheet.as_deref())?;
    let sample = sample(&mut workbook, &name, |row| {
        row.line >= dialect.skip && (source.is_exact() || !row.is_skipped(&dialect))
    })?;
    dialect.sheet = Some(name);
    dialect.merged = options.merged;
    let mut layout = sheet_layout(&sample, dialect, options, source.is_exact())?;
    layout.notes.splice(..0, note);
    Ok(layout)
}

/// The note on the sheets beside `best`, or an error if one of them may hold more of its rows.
fn passed_over(best: &SheetCandidate, all: &[SheetCandidate]) -> Result<Option<String>> {
    let others = all.iter().filter(|other| other.name != best.name);
    let names = |sheets: Vec<&SheetCandidate>| {
        let names: Vec<&str> = sheets.iter().map(|sheet| &*sheet.name).collect();
        (!names.is_empty()).then(|| names.join("`, `"))
    };
    let name = &best.name;
    if let Some(alike) = names(others.clone().filter(|other| other.is_like(best)).collect()) {
        return Err(Error::data(format!(
            "the sheet `{name}` has the same columns as `{alike}`"
        ))
        .with_hint(
            "set `sheet` to one name, to a list, or to `'*'` for all; `sheet_field` adds the \
                 name to each row",
        ));
    }
    let others = names(others.collect());
    Ok(others.map(|others| format!("read the sheet `{name}`; set `sheet` to read `{others}`")))
}

/// The names of the sheets that `wanted` stands for. `*` leaves out covers and notes beside tables.
pub(crate) fn list_sheets(
    source: &Source,
    wanted: &Sheets,
    options: &ReadOptions,
) -> Result<Vec<String>> {
    let mut workbook = OpenWorkbook::open(source)?;
    let mut names = Vec::new();
    if let Some(wanted) = wanted.names() {
        for name in wanted {
            let name = workbook.find_sheet(Some(name))?;
            if names.contains(&name) {
                return Err(Error::mistake(format!("`sheet` names `{name}` twice")));
            }
            names.push(name);
        }
        return Ok(names);
    }
    let all = candidates(&mut workbook, options)?;
    let best = all.iter().map(|sheet| sheet.kind).min();
    let is_best = |sheet: &SheetCandidate| Some(sheet.kind) == best;
    for sheet in &all {
        if is_best(sheet)
            || all
                .iter()
                .any(|table| is_best(table) && table.is_like(sheet))
        {
            names.push(sheet.name.clone());
        }
    }
    Ok(names)
}

/// The first rows of a sheet for which `keep` is true.
fn sample(
    workbook: &mut OpenWorkbook,
    sheet: &str,
    keep: impl Fn(&SheetRow) -> bool,
) -> Result<Vec<SheetRow>> {
    let mut sample = Vec::new();
    workbook.read_rows(sheet, |row| {
        if keep(&row) {
            sample.push(row);
        }
        if sample.len() < SAMPLE_ROWS {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    })?;
    Ok(sample)
}

fn candidates(workbook: &mut OpenWorkbook, options: &ReadOptions) -> Result<Vec<SheetCandidate>> {
    let dialect = Dialect::new(options)?;
    let visible = workbook.visible_sheets();
    if let [only] = &visible[..] {
        return Ok(vec![SheetCandidate {
            name: only.clone(),
            kind: SheetKind::Table,
            header: HashSet::new(),
            columns: HashSet::new(),
        }]);
    }
    // `footer: 0` turns off the checks of the records, which do not matter here.
    let header_only = ReadOptions {
        footer: Some(0),
        ..options.clone()
    };
    let mut candidates = Vec::new();
    for name in &visible {
        let rows = sample(workbook, name, |row| !row.is_skipped(&dialect))?;
        if rows.is_empty() {
            continue;
        }
        let body = &rows[rows.partition_point(|row| row.line < dialect.skip)..];
        // A sheet whose layout is unclear is an error only if it is the one that is read.
        let layout = sheet_layout(body, dialect.clone(), &header_only, false);
        let header = (layout.iter().filter(|layout| !layout.header.is_empty()))
            .flat_map(|layout| &layout.columns)
            .map(|column| column.name.to_lowercase())
            .collect();
        let kind = kind_of_sheet(name, &rows, &visible);
        candidates.push(SheetCandidate {
            name: name.clone(),
            kind,
            header,
            columns: body.iter().flat_map(SheetRow::filled).collect(),
        });
    }
    Ok(candidates)
}

fn kind_of_sheet(name: &str, rows: &[SheetRow], sheets: &[String]) -> SheetKind {
    // A list of contents may number its rows, but has no figures beside that.
    let has_figures = |row: &&SheetRow| row.filled().skip(1).any(|column| row.has_number(column));
    let is_prose =
        rows.len() < SAMPLE_ROWS && 4 * rows.iter().filter(has_figures).count() <= rows.len();
    let is_named_so = FRONT_MATTER.contains(&name.trim().to_lowercase().replace('_', " ").as_str());
    if is_prose && (is_named_so || lists_sheets(name, rows, sheets)) {
        return SheetKind::FrontMatter;
    }
    let is_note = |row: &SheetRow| {
        let is_text = |column| {
            row.cell(column)
                .is_some_and(|cell| cell.1 == TextCell::QUOTED)
        };
        row.filled().count() == 1 && row.filled().all(is_text)
    };
    if rows.len() <= MAX_NOTES && rows.iter().all(is_note) {
        SheetKind::Notes
    } else {
        SheetKind::Table
    }
}

/// Whether rows name most of the other sheets, each of them once. A table that merely mentions
/// sheets does so in its header, or again and again.
fn lists_sheets(own_name: &str, rows: &[SheetRow], sheets: &[String]) -> bool {
    let rows_that_name = |sheet: &String| {
        let sheet = sheet.to_lowercase().replace('_', " ");
        let names_it = |text: &str| {
            let text = text.trim().to_lowercase().replace('_', " ");
            text.strip_prefix(&sheet)
                .is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
        };
        let below_header = rows.iter().skip(usize::from(rows[0].filled().count() > 2));
        below_header
            .filter(|row| row.filled().take(2).any(|at| names_it(row.text(at))))
            .count()
    };
    let others = sheets.iter().filter(|sheet| *sheet != own_name);
    let listed = others.filter(|sheet| rows_that_name(sheet) == 1).count();
    let has_title = rows[0].filled().count() == 1;
    2 * listed >= sheets.len() - 1 && (listed > 1 || listed == 1 && has_title)
}
