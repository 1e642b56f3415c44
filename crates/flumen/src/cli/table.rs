//! Shows rows as a table for people to read.

use arrow::array::{Array, RecordBatch};
use comfy_table::{CellAlignment, Table, TableComponent};
use console::{Term, measure_text_width, truncate_str};
use flumen_engine::Batches;
use flumen_graph::{Result, type_name};
use flumen_schemes::to_text;

use super::console::Console;
use super::output::print_line;
use crate::format::{plural, printable};

/// If a table is too wide for the terminal, its values are shortened, but never to below this.
const MIN_TRUNCATED_WIDTH: usize = 32;
/// A cell has a space on either side of its text.
const CELL_PADDING: usize = 2;
const NULL: &str = "∅";

/// The first rows of a result, as text.
pub(super) struct TextTable {
    pub(super) columns: Vec<TextTableColumn>,
    /// The number of values in each column.
    pub(super) shown_rows: usize,
    /// The number of rows in the whole result.
    pub(super) total_rows: usize,
}

pub(super) struct TextTableColumn {
    /// The field's exact name, which may hold control characters.
    pub(super) name: String,
    pub(super) type_name: String,
    pub(super) is_number: bool,
    /// The values, with control characters escaped.
    pub(super) values: Vec<String>,
}

impl TextTable {
    /// Keeps the first `max_rows` rows of `batches`, and counts them all.
    pub(super) fn new(batches: Batches, max_rows: usize) -> Result<Self> {
        let fields = batches.schema().fields().iter();
        let columns = fields.map(|field| TextTableColumn {
            name: field.name().clone(),
            type_name: type_name(field.data_type()),
            is_number: field.data_type().is_numeric(),
            values: Vec::new(),
        });
        let mut table = Self {
            columns: columns.collect(),
            shown_rows: 0,
            total_rows: 0,
        };
        for batch in batches {
            let batch = batch?;
            table.total_rows += batch.num_rows();
            let wanted = batch.num_rows().min(max_rows - table.shown_rows);
            table.append(&batch.slice(0, wanted))?;
        }
        Ok(table)
    }

    fn append(&mut self, batch: &RecordBatch) -> Result<()> {
        self.shown_rows += batch.num_rows();
        for (column, array) in self.columns.iter_mut().zip(batch.columns()) {
            let texts = to_text(array)?;
            for row in 0..texts.len() {
                if texts.is_null(row) {
                    column.values.push(NULL.into());
                } else {
                    column.values.push(printable(texts.value(row)).into());
                }
            }
        }
        Ok(())
    }

    /// The values of one row.
    pub(super) fn row(&self, row: usize) -> impl Iterator<Item = &String> {
        self.columns.iter().map(move |column| &column.values[row])
    }

    /// Prints the table. A terminal gets the columns that fit, followed by a list of the others. A
    /// pipe or a file gets everything.
    pub(super) fn print(mut self, console: &Console) -> Result<()> {
        let hidden = match Term::stdout().size_checked() {
            Some((_, width)) => self.fit_to_width(width.into()),
            None => Vec::new(),
        };
        print_line(&self.render())?;
        if !hidden.is_empty() {
            let names: Vec<String> = hidden
                .iter()
                .map(|column| format!("{} ({})", column.name, column.type_name))
                .collect();
            let count = plural(hidden.len() as u64, "more field");
            console.info(format_args!("{count}: {}", names.join(", ")));
        }
        Ok(())
    }

    fn render(&self) -> String {
        let mut table = Table::new();
        table
            .load_preset(comfy_table::presets::NOTHING)
            .set_style(TableComponent::HeaderLines, '─');
        table.set_header(self.columns.iter().map(TextTableColumn::header));
        table.add_rows((0..self.shown_rows).map(|row| self.row(row)));
        for (rendered, column) in table.column_iter_mut().zip(&self.columns) {
            if column.is_number {
                rendered.set_cell_alignment(CellAlignment::Right);
            }
        }
        table.trim_fmt()
    }

    /// Makes the table fit: first by shortening long values, and then by removing the last columns,
    /// though never the first. Returns the removed columns.
    fn fit_to_width(&mut self, width: usize) -> Vec<TextTableColumn> {
        let full_width: usize = self.columns.iter().map(TextTableColumn::width).sum();
        if full_width <= width {
            return Vec::new();
        }
        let equal_share = (width / self.columns.len()).saturating_sub(CELL_PADDING);
        let max_value_width = equal_share.max(MIN_TRUNCATED_WIDTH);
        for column in &mut self.columns {
            for value in &mut column.values {
                *value = truncate_str(value, max_value_width, "…").into();
            }
        }

        let mut used = 0;
        let mut fitting = 0;
        for column in &self.columns {
            used += column.width();
            if used > width {
                break;
            }
            fitting += 1;
        }
        self.columns.split_off(fitting.max(1))
    }
}

impl TextTableColumn {
    fn header(&self) -> String {
        format!("{}\n{}", printable(&self.name), self.type_name)
    }

    /// The width on the screen, with the padding.
    fn width(&self) -> usize {
        let texts = self.values.iter().chain([&self.name, &self.type_name]);
        let widths = texts.map(|text| measure_text_width(&printable(text)));
        widths.max().unwrap_or_default() + CELL_PADDING
    }
}
