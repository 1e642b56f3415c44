//! Streams the rows of one sheet, with each cell as text.

use std::io::BufReader;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, XlsxError};
use flumen_base::{Error, ErrorKind, Result, find_name};
use flumen_kernels::TextCell;

use crate::formats::guarded::GuardedInput;
use crate::input::InputCursor;
use crate::source::Source;
use crate::values::trim::trim;

pub(super) const MAX_ROWS: usize = 1 << 20;
pub(super) const MAX_COLUMNS: usize = 1 << 14;
/// A single column of text with more rows than this is a table, and not a page of notes.
const MAX_NOTES: usize = 30;
/// Rows are sent between threads in batches of about this many cells.
const BATCH_CELLS: usize = 4096;

type WorkbookReader = calamine::Xlsx<BufReader<InputCursor>>;

/// A row that has at least one cell.
pub(super) struct SheetRow {
    /// The row's index, counted from 0.
    pub line: usize,
    /// The text of each cell, with its [`TextCell`] flags.
    pub cells: Vec<Option<(String, u32)>>,
}

impl SheetRow {
    pub fn text(&self, column: usize) -> &str {
        self.cells
            .get(column)
            .and_then(Option::as_ref)
            .map_or("", |(text, _)| text)
    }

    /// The columns that have a value.
    pub fn filled(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.cells.len()).filter(|column| !trim(self.text(*column).as_bytes()).is_empty())
    }
}

/// An iterator over the rows of a sheet. The library's reader borrows its workbook, so both live on
/// a thread, which ends when this is dropped.
pub(super) struct SheetReader {
    pub name: String,
    /// The workbook's other visible sheets.
    pub others: Vec<String>,
    batches: Receiver<Result<Vec<SheetRow>>>,
    run: std::vec::IntoIter<SheetRow>,
}

impl SheetReader {
    /// Opens the sheet `wanted`, or else the first visible one with a table.
    pub fn open(source: &Source, wanted: Option<&str>) -> Result<Self> {
        let file = GuardedInput::new(source, "an xlsx workbook")?;
        let mut workbook =
            file.run(|| WorkbookReader::new(BufReader::new(InputCursor::new(file.clone(), 0))))?;
        let sheets = workbook
            .sheets_metadata()
            .iter()
            .filter(|sheet| sheet.typ == SheetType::WorkSheet);
        let all: Vec<String> = sheets.clone().map(|sheet| sheet.name.clone()).collect();
        let mut others: Vec<String> = sheets
            .filter(|sheet| sheet.visible == SheetVisible::Visible)
            .map(|sheet| sheet.name.clone())
            .collect();
        let name = match wanted {
            Some(wanted) => {
                all[find_name("sheet", wanted, all.iter().map(String::as_str))?].clone()
            }
            None => {
                // Empty sheets are neither read nor mentioned.
                let mut filled = Vec::new();
                for name in std::mem::take(&mut others) {
                    let contents = file.run(|| contents(&mut workbook, &name))?;
                    if contents != SheetContents::Nothing {
                        others.push(name.clone());
                        filled.push((contents, name));
                    }
                }
                let best = filled.iter().min_by_key(|(contents, _)| *contents);
                let best = best.map(|(_, name)| name).or(all.first());
                best.ok_or_else(|| Error::data("the workbook has no sheet"))?
                    .clone()
            }
        };
        others.retain(|other| *other != name);

        let (sender, batches) = sync_channel(2);
        let sheet = name.clone();
        let read = move || {
            if let Err(error) = file.run(|| send_rows(&mut workbook, &sheet, &sender)) {
                sender.send(Err(error)).ok();
            }
        };
        std::thread::Builder::new()
            .name("xlsx".into())
            .spawn(read)
            .map_err(|error| Error::new(ErrorKind::Memory, error))?;
        Ok(Self {
            name,
            others,
            batches,
            run: Vec::new().into_iter(),
        })
    }
}

impl Iterator for SheetReader {
    type Item = Result<SheetRow>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.run.len() == 0 {
            match self.batches.recv().ok()? {
                Ok(run) => self.run = run.into_iter(),
                Err(error) => return Some(Err(error)),
            }
        }
        self.run.next().map(Ok)
    }
}

/// What a sheet holds, ordered from the most likely to be wanted to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SheetContents {
    Table,
    /// A few rows with one text each.
    Notes,
    Nothing,
}

fn contents(workbook: &mut WorkbookReader, sheet: &str) -> Result<SheetContents, XlsxError> {
    let mut cells = workbook.worksheet_cells_reader(sheet)?;
    let mut lines = Vec::new();
    while let Some(cell) = cells.next_cell()? {
        match cell.get_value() {
            DataRef::Empty => {}
            DataRef::String(_) | DataRef::SharedString(_)
                if lines.len() < MAX_NOTES && !lines.contains(&cell.get_position().0) =>
            {
                lines.push(cell.get_position().0);
            }
            _ => return Ok(SheetContents::Table),
        }
    }
    Ok(if lines.is_empty() {
        SheetContents::Nothing
    } else {
        SheetContents::Notes
    })
}

fn send_rows(
    workbook: &mut WorkbookReader,
    sheet: &str,
    sender: &SyncSender<Result<Vec<SheetRow>>>,
) -> Result<(), XlsxError> {
    let mut cells = workbook.worksheet_cells_reader(sheet)?;
    let mut run = Vec::<SheetRow>::new();
    let mut size = 0;
    while let Some(cell) = cells.next_cell_with_formula()? {
        let line = cell.pos.0 as usize;
        let column = cell.pos.1 as usize;
        if line >= MAX_ROWS
            || column >= MAX_COLUMNS
            || run.last().is_some_and(|row| line < row.line)
        {
            return Err(XlsxError::Unexpected("a cell is out of place"));
        }
        if run.last().is_none_or(|row| row.line != line) {
            size += run.last().map_or(0, |row| row.cells.len());
            if size >= BATCH_CELLS {
                size = 0;
                if sender.send(Ok(std::mem::take(&mut run))).is_err() {
                    return Ok(());
                }
            }
            run.push(SheetRow {
                line,
                cells: Vec::new(),
            });
        }
        let value = match (cell.value, cell.formula) {
            // A formula that no spreadsheet has calculated is kept as text. As a null, it would go
            // unnoticed.
            (DataRef::Empty, Some(formula)) => (format!("={formula}"), TextCell::QUOTED),
            (value, _) => format_value(value),
        };
        if let Some(row) = run.last_mut() {
            row.cells.resize(row.cells.len().max(column + 1), None);
            row.cells[column] = Some(value);
        }
    }
    sender.send(Ok(run)).ok();
    Ok(())
}

/// The text of a value, with its [`TextCell`] flags.
fn format_value(value: DataRef<'_>) -> (String, u32) {
    match value {
        DataRef::Empty => (String::new(), TextCell::QUOTED),
        DataRef::SharedString(text) => (text.into(), TextCell::QUOTED),
        DataRef::String(text) | DataRef::DurationIso(text) => (text, TextCell::QUOTED),
        DataRef::Error(error) => (error.to_string(), TextCell::QUOTED),
        DataRef::Int(number) => (number.to_string(), TextCell::LITERAL),
        DataRef::Float(number) if number == 0.0 || (1e-9..1e16).contains(&number.abs()) => {
            (number.to_string(), TextCell::LITERAL)
        }
        DataRef::Float(number) => (format!("{number:e}"), TextCell::LITERAL),
        DataRef::Bool(value) => (value.to_string(), TextCell::LITERAL),
        DataRef::DateTimeIso(text) => (text, TextCell::LITERAL),
        DataRef::DateTime(datetime) => (format_datetime(datetime), TextCell::LITERAL),
    }
}

/// Formats a date, or a date with a time. A time of day or a duration is formatted as hours,
/// minutes and seconds.
fn format_datetime(datetime: ExcelDateTime) -> String {
    let clock = |millis: u64| {
        let clock = format!(
            "{:02}:{:02}:{:02}",
            millis / 3_600_000,
            millis / 60_000 % 60,
            millis / 1000 % 60
        );
        if millis.is_multiple_of(1000) {
            clock
        } else {
            format!("{clock}.{:03}", millis % 1000)
        }
    };
    let days = datetime.as_f64();
    if datetime.is_duration() || !(1.0..2_958_466.0).contains(&days) {
        return format!(
            "{}{}",
            if days < 0.0 { "-" } else { "" },
            clock((days.abs() * 86_400_000.0).round() as u64)
        );
    }
    let (year, month, day, hour, minute, second, milli) = datetime.to_ymd_hms_milli();
    let seconds = (u64::from(hour) * 60 + u64::from(minute)) * 60 + u64::from(second);
    match seconds * 1000 + u64::from(milli) {
        0 => format!("{year:04}-{month:02}-{day:02}"),
        millis => format!("{year:04}-{month:02}-{day:02} {}", clock(millis)),
    }
}
