//! Rows as a table, for people.

use std::io::Write;

use arrow::array::{Array, RecordBatch};
use comfy_table::{CellAlignment, Table, TableComponent};
use console::{Term, measure_text_width, truncate_str};
use flumen_engine::Batches;
use flumen_graph::{Result, type_name};
use flumen_schemes::to_text;

use crate::cli::console::Console;
use crate::cli::output::print;
use crate::words::{plural, printable};

/// The most of one value that a terminal is shown, where the table would not fit otherwise.
const MAX_COLUMNS: usize = 32;
const NULL: &str = "∅";

/// The first rows of some, as text.
pub(in crate::cli) struct Rows {
    pub(in crate::cli) fields: Vec<Field>,
    pub(in crate::cli) shown: usize,
    pub(in crate::cli) total: usize,
}

pub(in crate::cli) struct Field {
    /// As it is, where the values are made printable.
    pub(in crate::cli) name: String,
    pub(in crate::cli) type_name: String,
    pub(in crate::cli) is_number: bool,
    pub(in crate::cli) values: Vec<String>,
}

impl Rows {
    pub(in crate::cli) fn first(most: usize, batches: Batches) -> Result<Self> {
        let fields = batches.schema().fields().iter().map(|field| Field {
            name: field.name().clone(),
            type_name: type_name(field.data_type()),
            is_number: field.data_type().is_numeric(),
            values: Vec::new(),
        });
        let mut rows = Self {
            fields: fields.collect(),
            shown: 0,
            total: 0,
        };
        for batch in batches {
            let batch = batch?;
            rows.total += batch.num_rows();
            rows.push(&batch.slice(0, batch.num_rows().min(most - rows.shown)))?;
        }
        Ok(rows)
    }

    fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        self.shown += batch.num_rows();
        for (field, column) in self.fields.iter_mut().zip(batch.columns()) {
            let texts = to_text(column)?;
            field
                .values
                .extend((0..texts.len()).map(|row| match texts.is_null(row) {
                    true => NULL.into(),
                    false => printable(texts.value(row)).into(),
                }));
        }
        Ok(())
    }

    /// A terminal gets what fits it, and is told of the other fields. A pipe or a file gets everything.
    pub(super) fn print(mut self, console: &Console) -> Result<()> {
        let terminal = Term::stdout();
        let left_out = terminal
            .size_checked()
            .map(|(_, columns)| self.fit(columns.into()))
            .unwrap_or_default();
        let mut table = Table::new();
        table
            .load_preset(comfy_table::presets::NOTHING)
            .set_style(TableComponent::HeaderLines, '─');
        table.set_header(
            self.fields
                .iter()
                .map(|field| format!("{}\n{}", printable(&field.name), field.type_name)),
        );
        table.add_rows(
            (0..self.shown).map(|row| self.fields.iter().map(move |field| &field.values[row])),
        );
        for (column, _) in table
            .column_iter_mut()
            .zip(&self.fields)
            .filter(|(_, field)| field.is_number)
        {
            column.set_cell_alignment(CellAlignment::Right);
        }
        print(|output| Ok(writeln!(output, "{}", table.trim_fmt())?))?;
        if !left_out.is_empty() {
            let fields: Vec<_> = left_out
                .iter()
                .map(|field| format!("{} ({})", field.name, field.type_name))
                .collect();
            console.say(format_args!(
                "{}: {}",
                plural(fields.len() as u64, "more field"),
                fields.join(", ")
            ));
        }
        Ok(())
    }

    /// Shortens long values and then takes out the last fields, as far as it must. Returns those.
    fn fit(&mut self, columns: usize) -> Vec<Field> {
        if self.fields.iter().map(Field::width).sum::<usize>() > columns {
            let most = MAX_COLUMNS.max((columns / self.fields.len()).saturating_sub(2));
            for value in self.fields.iter_mut().flat_map(|field| &mut field.values) {
                *value = truncate_str(value, most, "…").into();
            }
        }
        let mut room = Some(columns);
        let fitting = self.fields.iter().take_while(|field| {
            room = room.and_then(|room| room.checked_sub(field.width()));
            room.is_some()
        });
        let fitting = fitting.count();
        self.fields.split_off(fitting.max(1).min(self.fields.len()))
    }
}

impl Field {
    /// With a space on either side.
    fn width(&self) -> usize {
        let texts = self.values.iter().chain([&self.name, &self.type_name]);
        2 + texts
            .map(|text| measure_text_width(&printable(text)))
            .max()
            .unwrap_or_default()
    }
}
