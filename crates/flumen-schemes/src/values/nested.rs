//! JSON arrays and objects to lists and structs: each level is cut into columns of cells, which are parsed in turn.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ListArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{FieldRef, Fields};
use flumen_graph::Result;
use flumen_kernels::TextCell;

use super::{Evidence, Marks, Parsed, Parser, Rules, trim};
use crate::grid::Cells;
use crate::json::{Flaw, Scanner};

/// The rows of one level.
struct Level {
    present: Vec<bool>,
    failed: Vec<usize>,
}

impl Level {
    /// Gives each cell that is of the kind `marks` to `scan`, which says whether all in it was expected.
    fn scan(
        parser: &Parser,
        marks: Marks,
        column: Cells<'_>,
        rules: &Rules,
        evidence: &mut Evidence,
        mut scan: impl FnMut(usize, &[u8]) -> Result<bool, Flaw>,
    ) -> Self {
        let mut level = Self {
            present: vec![false; column.cells.len()],
            failed: Vec::new(),
        };
        for (row, &cell) in column.cells.iter().enumerate() {
            let text = trim(cell.text(column.bytes));
            if text.is_empty() {
                continue;
            }
            level.present[row] =
                (cell.has(TextCell::NESTED) || parser.is_lenient()) && scan(row, text) == Ok(true);
            if level.present[row] {
                evidence.note(marks, text, column.line(row));
            } else {
                evidence.observe(column.bytes, cell, column.line(row), rules, false);
                level.failed.push(row);
            }
        }
        level
    }

    fn finish(mut self) -> (Option<NullBuffer>, Vec<usize>) {
        self.failed.sort_unstable();
        self.failed.dedup();
        self.failed
            .iter()
            .for_each(|row| self.present[*row] = false);
        (
            Some(NullBuffer::from(self.present)).filter(|nulls| nulls.null_count() > 0),
            self.failed,
        )
    }
}

fn inner_parser(outer: &Parser, field: &FieldRef) -> Parser {
    Parser {
        trust: outer.trust,
        ..Parser::firm(field.data_type().clone())
    }
}

pub(super) fn lists(
    parser: &Parser,
    item: &FieldRef,
    column: Cells<'_>,
    rules: &Rules,
    evidence: &mut Evidence,
) -> Result<Parsed> {
    let (mut bytes, mut items, mut lengths) = (Vec::new(), Vec::new(), vec![0; column.cells.len()]);
    let mut level = Level::scan(parser, Marks::LIST, column, rules, evidence, |row, text| {
        let mut scanner = Scanner::new(text, 0);
        scanner.elements(|element| {
            items.push(element.copy(text, &mut bytes));
            lengths[row] += 1;
        })?;
        scanner.end().map(|()| true)
    });
    rules.blank_nulls(&bytes, &mut items);
    let inner = evidence.items.get_or_insert_default();
    let values = inner_parser(parser, item).parse(Cells::new(&bytes, &items), rules, inner)?;
    let offsets = OffsetBuffer::<i32>::from_lengths(lengths);
    level.failed.extend(
        values
            .failed
            .iter()
            .map(|item| offsets.partition_point(|start| *start as usize <= *item) - 1),
    );
    let (nulls, failed) = level.finish();
    Ok(Parsed {
        array: Arc::new(ListArray::try_new(
            item.clone(),
            offsets,
            values.array,
            nulls,
        )?),
        failed,
    })
}

pub(super) fn structs(
    parser: &Parser,
    fields: &Fields,
    column: Cells<'_>,
    rules: &Rules,
    evidence: &mut Evidence,
) -> Result<Parsed> {
    let rows = column.cells.len();
    let places: HashMap<&[u8], usize> = fields
        .iter()
        .map(|field| field.name().as_bytes())
        .zip(0..)
        .collect();
    let (mut bytes, mut key) = (Vec::new(), Vec::new());
    let mut members = vec![vec![TextCell::NULL; rows]; fields.len()];
    let mut seen = vec![false; fields.len()];
    let mut level = Level::scan(
        parser,
        Marks::STRUCT,
        column,
        rules,
        evidence,
        |row, text| {
            let (mut scanner, mut next, mut all_known) = (Scanner::new(text, 0), 0, true);
            scanner.members(|name, value| {
                key.clear();
                name.copy(text, &mut key);
                let as_expected = fields
                    .get(next)
                    .is_some_and(|field| field.name().as_bytes() == key);
                match if as_expected {
                    Some(next)
                } else {
                    places.get(&key[..]).copied()
                } {
                    Some(place) => {
                        (members[place][row], seen[place], next) =
                            (value.copy(text, &mut bytes), true, place + 1)
                    }
                    None => all_known = false,
                }
            })?;
            scanner.end().map(|()| all_known)
        },
    );
    let mut arrays = Vec::new();
    for ((field, cells), seen) in fields.iter().zip(&mut members).zip(seen) {
        rules.blank_nulls(&bytes, cells);
        let mut unseen = Evidence::default();
        let inner = if seen {
            evidence.member(field.name().as_bytes())
        } else {
            None
        }
        .unwrap_or(&mut unseen);
        let values = inner_parser(parser, field).parse(Cells::new(&bytes, cells), rules, inner)?;
        level.failed.extend(values.failed);
        arrays.push(values.array);
    }
    let (nulls, failed) = level.finish();
    Ok(Parsed {
        array: Arc::new(StructArray::try_new_with_length(
            fields.clone(),
            arrays,
            nulls,
            rows,
        )?),
        failed,
    })
}
