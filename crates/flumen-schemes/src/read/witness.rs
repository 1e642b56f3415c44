//! Types the columns of each block, and gathers what they show about the file.

use std::collections::HashMap;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use flumen_graph::{Error, Result};

use super::footer::likely_footer;
use super::{Findings, Origin, Reading, Request, Supply};
use crate::Grid;
use crate::grid::Cells;
use crate::limits::check_fields;
use crate::types::{conform, is_coded, widens_to};
use crate::values::{Evidence, Marks, Rules, Trust};
use crate::write::to_text;

/// A field that is read from a column.
struct Lane {
    field: usize,
    /// Its column's place in a block.
    place: usize,
    tallied: bool,
    /// Whether its values may stay codes into a dictionary.
    coded: bool,
    evidence: Evidence,
}

/// The columns of one block with their types.
#[derive(Default)]
pub(super) struct Typed {
    /// By place. Text in a grid has none: it is copied only for the rows that are kept.
    pub arrays: Vec<Option<ArrayRef>>,
    /// Rows with a bad value.
    pub bad: Vec<(usize, Error)>,
}

pub(super) struct Witness {
    reading: Reading,
    pub rules: Rules,
    /// The file's columns that a block holds.
    pub columns: Vec<usize>,
    lanes: Vec<Lane>,
    keys: HashMap<Vec<u8>, usize>,
    findings: Findings,
    pub misfit: bool,
}

impl Witness {
    pub fn new(reading: &Reading, request: &Request) -> Result<Self> {
        let filtered = request
            .filter
            .as_ref()
            .map_or(&[][..], |filter| filter.fields());
        let mut used = vec![None; reading.supplies.len()];
        for (fields, tallied) in [
            (&request.fields[..], false),
            (&request.checked, false),
            (filtered, false),
            (&request.tallied, true),
        ] {
            for field in fields {
                *used
                    .get_mut(*field)
                    .ok_or_else(|| Error::internal("a field is not in the table"))? = Some(tallied);
            }
        }
        let read =
            |(field, (supply, tallied)): (usize, (&Supply, Option<bool>))| match supply.origin {
                Origin::Column(column) => Some((field, column, tallied?)),
                Origin::Constant(_) | Origin::Line => None,
            };
        let read: Vec<_> = reading
            .supplies
            .iter()
            .zip(used)
            .enumerate()
            .filter_map(read)
            .collect();
        let layout = &reading.file.layout;
        let mut columns: Vec<usize> = read.iter().map(|(_, column, _)| *column).collect();
        // A binary record is shown as all its values.
        if request.records && layout.rows.is_some() {
            columns = (0..layout.columns.len()).collect();
        }
        columns.sort_unstable();
        let rules = Rules::new(&reading.conventions)?;
        let is_plain_text = |field: usize| {
            reading.supplies[field].parser.data_type == DataType::Utf8 && !rules.has_nulls()
        };
        let lane = |(field, column, tallied)| Lane {
            field,
            place: columns.partition_point(|other| *other < column),
            tallied,
            coded: request
                .numbered
                .as_ref()
                .is_some_and(|(numbered, _)| *numbered == field)
                && is_plain_text(field),
            evidence: Evidence::default(),
        };
        Ok(Self {
            reading: reading.clone(),
            lanes: read.into_iter().map(lane).collect(),
            rules,
            columns,
            keys: HashMap::new(),
            findings: Findings::default(),
            misfit: false,
        })
    }

    /// Whether a value could become null or fail to become its field's type, so that none may be skipped.
    pub fn converts(&self) -> bool {
        let converts = |lane: &Lane| {
            let own = &self.reading.file.layout.columns[self.columns[lane.place]].data_type;
            !own.as_ref().is_some_and(|own| {
                widens_to(own, &self.reading.supplies[lane.field].parser.data_type)
            })
        };
        self.rules.has_nulls() || self.lanes.iter().any(converts)
    }

    pub fn coded_column(&self) -> Option<usize> {
        self.lanes
            .iter()
            .find(|lane| lane.coded)
            .map(|lane| self.columns[lane.place])
    }

    pub fn type_grid(&mut self, grid: &mut Grid) -> Result<Typed> {
        self.findings.rows += (grid.records.len() + grid.rejects.len()) as u64;
        self.findings.empty_rows += grid.empty_rows;
        if !self.reading.file.exact && self.reading.file.layout.columns.len() > 1 {
            self.findings.likely_footer = likely_footer(grid).or(self.findings.likely_footer);
        }
        self.observe_strays(grid)?;
        grid.columns
            .iter_mut()
            .for_each(|cells| self.rules.blank_nulls(&grid.bytes, cells));

        let mut typed = Typed {
            arrays: vec![None; self.columns.len()],
            bad: Vec::new(),
        };
        for lane in &mut self.lanes {
            let Supply { name, parser, .. } = &self.reading.supplies[lane.field];
            let column = Cells::of(grid, lane.place);
            let is_text = parser.data_type == DataType::Utf8;
            if is_text || self.misfit {
                if parser.trust != Trust::Firm {
                    lane.evidence.observe_all(
                        column,
                        &self.rules,
                        parser.is_lenient(),
                        lane.tallied || !is_text,
                    );
                }
                continue;
            }
            let parsed = parser.parse(column, &self.rules, &mut lane.evidence)?;
            typed.arrays[lane.place] = Some(parsed.array);
            if parsed
                .failed
                .iter()
                .any(|row| parser.is_misfit(column.bytes, column.cells[*row], &self.rules))
            {
                self.misfit = true;
                lane.evidence.marks |= if parser.is_lenient() {
                    Marks::RETRIED
                } else {
                    Marks::NONE
                };
                continue;
            }
            let complain = |row: usize| {
                (
                    row,
                    parser.complaint(name, column.cells[row].text(column.bytes), &self.rules),
                )
            };
            typed.bad.extend(parsed.failed.into_iter().map(complain));
        }
        Ok(typed)
    }

    pub fn type_batch(&mut self, batch: &RecordBatch) -> Result<Typed> {
        let mut typed = Typed {
            arrays: vec![None; self.columns.len()],
            bad: Vec::new(),
        };
        for lane in &self.lanes {
            let Supply { name, parser, .. } = &self.reading.supplies[lane.field];
            let column = if batch.num_columns() == self.columns.len() {
                lane.place
            } else {
                self.columns[lane.place]
            };
            let array = batch
                .columns()
                .get(column)
                .ok_or_else(|| Error::internal("a scheme left out a column"))?;
            if lane.coded && is_coded(array) {
                typed.arrays[lane.place] = Some(array.clone());
                continue;
            }
            let parsed = conform(array, parser, &self.rules)
                .map_err(|error| error.context(format!("the field `{name}`")))?;
            typed.arrays[lane.place] = Some(parsed.array);
            if !parsed.failed.is_empty() {
                let text = to_text(array)?;
                let complain = |row: usize| {
                    (
                        row,
                        parser.complaint(name, text.value(row).as_bytes(), &self.rules),
                    )
                };
                typed.bad.extend(parsed.failed.into_iter().map(complain));
            }
        }
        self.findings.rows += batch.num_rows() as u64;
        Ok(typed)
    }

    fn observe_strays(&mut self, grid: &mut Grid) -> Result<()> {
        let keys = &mut self.findings.keys;
        for stray in &mut grid.strays {
            self.misfit = true;
            let key = stray.key.text(&grid.bytes);
            let place = self.keys.get(key).copied().unwrap_or_else(|| {
                self.keys.insert(key.into(), keys.len());
                keys.push((String::from_utf8_lossy(key).into(), Evidence::default()));
                keys.len() - 1
            });
            check_fields(self.reading.file.layout.columns.len() + keys.len())?;
            self.rules
                .blank_nulls(&grid.bytes, std::slice::from_mut(&mut stray.value));
            keys[place].1.observe(
                &grid.bytes,
                stray.value,
                grid.line + u64::from(stray.record.line),
                &self.rules,
                false,
            );
        }
        Ok(())
    }

    pub fn rows(&self) -> u64 {
        self.findings.rows
    }

    pub fn finish(self) -> Findings {
        let observed = |lane: &Lane| self.reading.supplies[lane.field].parser.trust != Trust::Firm;
        let columns = self
            .lanes
            .into_iter()
            .filter(observed)
            .map(|lane| (self.columns[lane.place], lane.evidence));
        Findings {
            columns: columns.collect(),
            ..self.findings
        }
    }
}
