//! Parses JSON arrays and objects into lists and structs. Each level of nesting is cut into columns
//! of cells, which are then parsed like any other column.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ListArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, FieldRef, Fields};
use flumen_base::Result;
use flumen_kernels::TextCell;

use super::flags::ValueFlags;
use super::parsed::ParsedColumn;
use super::rules::ValueRules;
use super::stats::TypeStats;
use super::trim::trim;
use crate::grid::CellColumn;
use crate::json::{EncodedKey, JsonError, JsonScanner};

/// Which rows of a nested column have a value, and which failed to parse.
struct NestedRows {
    present: Vec<bool>,
    failed: Vec<usize>,
}

impl NestedRows {
    /// Calls `scan` for each cell that may be nested, with its row, the column's bytes up to its
    /// end, and its start. `scan` returns whether the value had only what the type expects. `flags`
    /// is the kind of value: a list or a struct.
    fn scan(
        lenient: bool,
        flags: ValueFlags,
        column: CellColumn<'_>,
        rules: &ValueRules,
        stats: &mut TypeStats,
        mut scan: impl FnMut(usize, &[u8], usize) -> Result<bool, JsonError>,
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
            let start = text.as_ptr().addr() - column.bytes.as_ptr().addr();
            level.present[row] = (cell.has(TextCell::NESTED) || lenient)
                && scan(row, &column.bytes[..start + text.len()], start) == Ok(true);
            if level.present[row] {
                stats.record_value(flags, text, column.line(row));
            } else {
                stats.observe(column.bytes, cell, column.line(row), rules, false);
                level.failed.push(row);
            }
        }
        level
    }

    /// The null bits, in which failed rows are null too, and the failed rows in order.
    fn finish(mut self) -> (Option<NullBuffer>, Vec<usize>) {
        self.failed.sort_unstable();
        self.failed.dedup();
        for row in &self.failed {
            self.present[*row] = false;
        }
        (
            Some(NullBuffer::from(self.present)).filter(|nulls| nulls.null_count() > 0),
            self.failed,
        )
    }
}

/// The bytes that the cells of members or elements point into: those of their parents, and then the
/// strings whose escapes have been undone.
fn with_unescaped<'a>(bytes: &'a [u8], unescaped: &[u8]) -> Cow<'a, [u8]> {
    match unescaped {
        [] => bytes.into(),
        _ => [bytes, unescaped].concat().into(),
    }
}

/// Parses the cells of a list's elements, or of a struct's member, as the given type.
pub(super) type ParseChild<'a> =
    &'a dyn Fn(&DataType, CellColumn<'_>, &mut TypeStats) -> Result<ParsedColumn>;

/// Parses a column of JSON arrays. A row fails if any of its elements does.
pub(super) fn lists(
    parse_child: ParseChild<'_>,
    lenient: bool,
    item: &FieldRef,
    column: CellColumn<'_>,
    rules: &ValueRules,
    stats: &mut TypeStats,
) -> Result<ParsedColumn> {
    let mut unescaped = Vec::new();
    let mut items = Vec::new();
    let mut lengths = vec![0; column.cells.len()];
    let scan_array = |row: usize, text: &[u8], start: usize| {
        let mut scanner = JsonScanner::new(text, start);
        scanner.elements(|element| {
            items.push(element.resolve(text, &mut unescaped, column.bytes.len()));
            lengths[row] += 1;
        })?;
        scanner.end().map(|()| true)
    };
    let mut level = NestedRows::scan(lenient, ValueFlags::LIST, column, rules, stats, scan_array);
    let bytes = with_unescaped(column.bytes, &unescaped);
    rules.apply_nulls(&bytes, &mut items);
    let inner = stats.items.get_or_insert_default();
    let values = parse_child(item.data_type(), CellColumn::new(&bytes, &items), inner)?;
    let offsets = OffsetBuffer::<i32>::from_lengths(lengths);
    let row_of = |item: &usize| offsets.partition_point(|start| *start as usize <= *item) - 1;
    level.failed.extend(values.failed.iter().map(row_of));
    let (nulls, failed) = level.finish();
    Ok(ParsedColumn {
        array: Arc::new(ListArray::try_new(
            item.clone(),
            offsets,
            values.array,
            nulls,
        )?),
        failed,
    })
}

/// Parses a column of JSON objects. A row fails if any of its members does, or if it has an unknown
/// key.
pub(super) fn structs(
    parse_child: ParseChild<'_>,
    lenient: bool,
    fields: &Fields,
    column: CellColumn<'_>,
    rules: &ValueRules,
    stats: &mut TypeStats,
) -> Result<ParsedColumn> {
    let rows = column.cells.len();
    let member_by_key: HashMap<&[u8], usize> = fields
        .iter()
        .map(|field| field.name().as_bytes())
        .zip(0..)
        .collect();
    let keys = Vec::from_iter(fields.iter().map(|field| EncodedKey::new(field.name())));
    let mut unescaped = Vec::new();
    let mut key = Vec::new();
    let mut members = vec![vec![TextCell::NULL; rows]; fields.len()];
    let mut seen = vec![false; fields.len()];
    let scan_object = |row: usize, text: &[u8], start: usize| {
        let mut scanner = JsonScanner::new(text, start);
        let mut next = 0;
        let mut all_known = true;
        scanner.object(|scanner| {
            // Keys usually come in the order of the fields, which saves hashing them.
            scanner.peek()?;
            let found = if keys.get(next).is_some_and(|key| scanner.take_key(key)) {
                Some(next)
            } else {
                key.clear();
                scanner.key()?.copy(text, &mut key);
                member_by_key.get(&key[..]).copied()
            };
            let value = scanner.value()?;
            match found {
                Some(member) => {
                    members[member][row] = value.resolve(text, &mut unescaped, column.bytes.len());
                    seen[member] = true;
                    next = member + 1;
                }
                None => all_known = false,
            }
            Ok(())
        })?;
        scanner.end().map(|()| all_known)
    };
    let mut level = NestedRows::scan(
        lenient,
        ValueFlags::STRUCT,
        column,
        rules,
        stats,
        scan_object,
    );
    let bytes = with_unescaped(column.bytes, &unescaped);
    let mut arrays = Vec::new();
    for ((field, cells), seen) in fields.iter().zip(&mut members).zip(seen) {
        rules.apply_nulls(&bytes, cells);
        let mut unseen = TypeStats::default();
        let inner = if seen {
            stats.member(field.name().as_bytes())
        } else {
            None
        };
        let inner = inner.unwrap_or(&mut unseen);
        let values = parse_child(field.data_type(), CellColumn::new(&bytes, cells), inner)?;
        level.failed.extend(values.failed);
        arrays.push(values.array);
    }
    let (nulls, failed) = level.finish();
    Ok(ParsedColumn {
        array: Arc::new(StructArray::try_new_with_length(
            fields.clone(),
            arrays,
            nulls,
            rows,
        )?),
        failed,
    })
}
