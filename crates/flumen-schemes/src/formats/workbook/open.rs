//! An open workbook of any kind, which yields the rows of its sheets.

use std::collections::HashMap;
use std::io::BufReader;
use std::iter;
use std::ops::ControlFlow;
use std::sync::Arc;

use calamine::{
    Data, DataRef, Dimensions, Ods, Range, Reader, Sheet, SheetType, SheetVisible, Xls, Xlsb, Xlsx,
};
use flumen_base::{Error, Result, find_name};
use flumen_kernels::TextCell;

use super::cell::{CellPrinter, CodeFormat};
use super::ods::{OdsAppearance, read_appearances};
use super::package::{self, LibraryResult, WorkbookPackage};
use super::row::{MAX_COLUMNS, MAX_ROWS, SheetCell, SheetRow};
use super::{xls, xlsb};
use crate::formats::guarded::GuardedInput;
use crate::input::{Input, InputCursor, read_range};
use crate::source::Source;

/// The first bytes of a compound file, which holds an `.xls` workbook.
pub(super) const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";

type WorkbookBytes = BufReader<InputCursor>;

enum WorkbookReader {
    Xlsx(Box<Xlsx<WorkbookBytes>>),
    Xlsb(Box<Xlsb<WorkbookBytes>>),
    Xls(Box<Xls<WorkbookBytes>>),
    Ods(Box<Ods<WorkbookBytes>>, HashMap<String, OdsAppearance>),
}

pub(super) struct OpenWorkbook {
    file: Arc<GuardedInput>,
    reader: WorkbookReader,
    printer: CellPrinter,
}

impl OpenWorkbook {
    /// Opens a workbook. Its content tells its kind, since one kind is often saved under the
    /// extension of another.
    pub fn open(source: &Source) -> Result<Self> {
        let file = GuardedInput::new(source, "a workbook")?;
        let head = read_range(file.as_ref(), 0, file.size().min(8) as usize)?;
        let reader = if head == COMPOUND_FILE {
            WorkbookReader::Xls(file.run(|| Xls::new(bytes(&file)))?.into())
        } else if head.starts_with(b"PK") {
            Self::open_package(&file)?
        } else {
            return Err(Error::data("it is not a workbook, whatever its name says").with_hint(
                "if it is delimited text, set `format: csv`; if it is a web page or XML, open it \
                 in a spreadsheet and save it as `.xlsx`"));
        };
        let from_1904 = match &reader {
            WorkbookReader::Xlsx(reader) => reader.has_1904_epoch(),
            WorkbookReader::Xlsb(reader) => reader.has_1904_epoch(),
            WorkbookReader::Xls(reader) => reader.has_1904_epoch(),
            WorkbookReader::Ods(..) => false,
        };
        let printer = CellPrinter {
            from_1904,
            exact: source.is_exact(),
        };
        Ok(Self {
            file,
            reader,
            printer,
        })
    }

    fn open_package(file: &Arc<GuardedInput>) -> Result<WorkbookReader> {
        let mut package = file.run(|| WorkbookPackage::new(bytes(file)))?;
        if file.run(|| package::has_huge_text(&mut package))? {
            return Err(
                Error::data("a text in the workbook is longer than the limit of 64 MiB")
                    .with_hint("a cell holds 32,767 characters: export the workbook again"),
            );
        }
        file.run(|| {
            LibraryResult::Ok(if package.index_for_name("content.xml").is_some() {
                WorkbookReader::Ods(
                    Ods::new(bytes(file))?.into(),
                    read_appearances(&mut package)?,
                )
            } else if package.index_for_name("xl/workbook.bin").is_some() {
                WorkbookReader::Xlsb(Xlsb::new(bytes(file))?.into())
            } else {
                WorkbookReader::Xlsx(Xlsx::new(bytes(file))?.into())
            })
        })
    }

    fn sheets(&self) -> impl Iterator<Item = &Sheet> + Clone {
        let all = match &self.reader {
            WorkbookReader::Xlsx(reader) => reader.sheets_metadata(),
            WorkbookReader::Xlsb(reader) => reader.sheets_metadata(),
            WorkbookReader::Xls(reader) => reader.sheets_metadata(),
            WorkbookReader::Ods(reader, _) => reader.sheets_metadata(),
        };
        all.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet)
    }

    /// The names of the sheets that are not hidden.
    pub fn visible_sheets(&self) -> Vec<String> {
        let visible = self
            .sheets()
            .filter(|sheet| sheet.visible == SheetVisible::Visible);
        visible.map(|sheet| sheet.name.clone()).collect()
    }

    /// The sheet's own spelling of the name `wanted`. With no name, it is the first sheet.
    pub fn find_sheet(&self, wanted: Option<&str>) -> Result<String> {
        let names: Vec<&str> = self.sheets().map(|sheet| &*sheet.name).collect();
        let index = match wanted {
            Some(wanted) => find_name("sheet", wanted, names.iter().copied())?,
            None => 0,
        };
        let name = names
            .get(index)
            .ok_or_else(|| Error::data("the workbook has no sheet"))?;
        Ok(name.to_string())
    }

    /// Passes the rows of a sheet to `visit`, until that breaks.
    pub fn read_rows(
        &mut self,
        sheet: &str,
        visit: impl FnMut(SheetRow) -> ControlFlow<()>,
    ) -> Result<()> {
        let Self {
            file,
            reader,
            printer,
        } = self;
        let mut rows = RowCollector {
            row: SheetRow::default(),
            visit,
            is_wanted: true,
        };
        file.run(|| match reader {
            WorkbookReader::Xlsx(reader) => read_xlsx(file, reader, sheet, *printer, &mut rows),
            WorkbookReader::Xlsb(reader) => {
                let formats =
                    xlsb::read_code_formats(&mut WorkbookPackage::new(bytes(file))?, sheet)?;
                let mut cells = reader.worksheet_cells_reader(sheet)?;
                while rows.is_wanted
                    && let Some(cell) = cells.next_cell()?
                {
                    let value = cell.get_value().clone().into();
                    let code = formats
                        .get(&cell.get_position())
                        .and_then(|format| format.print_value(&value));
                    rows.add(
                        cell.get_position(),
                        code.unwrap_or_else(|| printer.print(value)),
                    )?;
                }
                Ok(())
            }
            WorkbookReader::Xls(reader) => {
                let formats = xls::read_code_formats(bytes(file), sheet)?;
                let code = |position, value: &Data| formats.get(&position)?.print_value(value);
                rows.add_range(
                    &reader.worksheet_range(sheet)?,
                    *printer,
                    code,
                    iter::empty(),
                )
            }
            WorkbookReader::Ods(reader, appearances) => {
                let appearance = appearances.get(sheet);
                let untyped = appearance
                    .into_iter()
                    .flat_map(OdsAppearance::untyped_cells);
                let code = |position, _: &Data| {
                    let shown = appearance?.texts.get(&position)?;
                    Some((shown.clone(), TextCell::QUOTED))
                };
                rows.add_range(&reader.worksheet_range(sheet)?, *printer, code, untyped)
            }
        })?;
        rows.end_row();
        Ok(())
    }

    /// The merged ranges of a sheet.
    pub fn merged_ranges(source: &Source, sheet: &str) -> Result<Vec<Dimensions>> {
        let file = GuardedInput::new(source, "a workbook")?;
        if let Ok(mut package) = WorkbookPackage::new(bytes(&file))
            && let Some(ranges) = file.run(|| package::merged_ranges(&mut package, sheet))?
        {
            return Ok(ranges);
        }
        let Self { file, reader, .. } = Self::open(source)?;
        file.run(|| {
            LibraryResult::Ok(match reader {
                WorkbookReader::Xlsx(mut reader) => reader.merge_cells_by_sheet_name(sheet)?,
                WorkbookReader::Xlsb(mut reader) => reader.merge_cells_by_sheet_name(sheet)?,
                WorkbookReader::Xls(reader) => reader.merge_cells_by_sheet_name(sheet)?,
                WorkbookReader::Ods(_, mut sheets) => {
                    sheets.remove(sheet).unwrap_or_default().merged
                }
            })
        })
    }
}

fn bytes(file: &Arc<GuardedInput>) -> WorkbookBytes {
    BufReader::new(InputCursor::new(file.clone(), 0))
}

fn read_xlsx(
    file: &Arc<GuardedInput>,
    reader: &mut Xlsx<WorkbookBytes>,
    sheet: &str,
    printer: CellPrinter,
    rows: &mut RowCollector<impl FnMut(SheetRow) -> ControlFlow<()>>,
) -> LibraryResult<()> {
    let mut cells = reader.worksheet_cells_reader(sheet)?;
    let formats = cells
        .styles()
        .iter()
        .map(|style| style.number_format.as_ref());
    let code_formats: Vec<_> = formats
        .map(|format| CodeFormat::parse(&format?.format_code))
        .collect();
    // The library gives either a cell's formula or its style, so styles need a second reader.
    let has_codes = code_formats.iter().any(Option::is_some);
    let mut twin = has_codes.then(|| Xlsx::new(bytes(file))).transpose()?;
    let mut styles = twin
        .as_mut()
        .map(|twin| twin.worksheet_cells_reader(sheet))
        .transpose()?;

    while rows.is_wanted
        && let Some(cell) = cells.next_cell_with_formula()?
    {
        let mut code = None;
        if let Some(styles) = &mut styles
            && let Some((_, style)) = styles.next_cell_with_style_id()?
            && let Some(Some(format)) = code_formats.get(style)
            && let DataRef::Float(number) = cell.value
        {
            code = format.print(number);
        }
        let value = match (code, cell.value, cell.formula) {
            (Some(code), ..) => code,
            // A formula that no spreadsheet has calculated is kept as text. As a null, it would go
            // unnoticed.
            (_, DataRef::Empty, Some(formula)) => (format!("={formula}"), TextCell::QUOTED),
            (_, value, _) => printer.print(value.into()),
        };
        rows.add(cell.pos, value)?;
    }
    Ok(())
}

/// Gathers cells into rows for `visit`.
struct RowCollector<F> {
    row: SheetRow,
    visit: F,
    /// Whether `visit` wants more rows.
    is_wanted: bool,
}

impl<F: FnMut(SheetRow) -> ControlFlow<()>> RowCollector<F> {
    fn add(&mut self, (line, column): (u32, u32), cell: SheetCell) -> LibraryResult<()> {
        let line = line as usize;
        if line >= MAX_ROWS || column as usize >= MAX_COLUMNS || line < self.row.line {
            return Err("a cell is out of place".into());
        }
        if line > self.row.line {
            self.end_row();
            self.row.line = line;
        }
        self.row.set(column as usize, cell);
        Ok(())
    }

    /// Adds a sheet that is in memory. `code` gives the text of a cell that is shown as a code.
    /// `omitted` has the texts that `range` lacks, row by row.
    fn add_range<'a>(
        &mut self,
        range: &Range<Data>,
        printer: CellPrinter,
        code: impl Fn((u32, u32), &Data) -> Option<SheetCell>,
        omitted: impl Iterator<Item = ((u32, u32), &'a str)>,
    ) -> LibraryResult<()> {
        let (top, left) = range.start().unwrap_or_default();
        let mut cells = range.used_cells();
        let mut omitted = omitted.peekable();
        while self.is_wanted
            && let Some((row, column, value)) = cells.next()
        {
            let position = (top + row as u32, left + column as u32);
            while self.is_wanted
                && let Some((before, text)) = omitted.next_if(|(at, _)| *at <= position)
            {
                self.add(before, (text.to_string(), TextCell::QUOTED))?;
            }
            let cell = code(position, value).unwrap_or_else(|| printer.print(value.clone()));
            self.add(position, cell)?;
        }
        while self.is_wanted
            && let Some((position, text)) = omitted.next()
        {
            self.add(position, (text.to_string(), TextCell::QUOTED))?;
        }
        Ok(())
    }

    fn end_row(&mut self) {
        if self.is_wanted && !self.row.cells.is_empty() {
            let next = SheetRow {
                line: 0,
                cells: Vec::with_capacity(self.row.cells.len()),
            };
            self.is_wanted = (self.visit)(std::mem::replace(&mut self.row, next)).is_continue();
        }
    }
}
