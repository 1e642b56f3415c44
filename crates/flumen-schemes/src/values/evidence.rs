//! What the values of a field say about its type: a lattice, so that no order or split of the values changes the sum.

use flumen_kernels::TextCell;
use serde::{Deserialize, Serialize};

use super::marks::classify;
use super::shortcut::Shortcuts;
use super::{Marks, Rules, trim};
use crate::dialect::is_default;
use crate::grid::Cells;
use crate::json::Scanner;
use crate::limits::excerpt;

/// Values nested deeper than this stay JSON text: the formats that carry schemas have limits of their own.
pub(crate) const MAX_LEVELS: usize = 16;
/// Objects with more keys than this between them are maps rather than records, and stay JSON text.
const MAX_KEYS: usize = 1000;

/// What the values of one field of one file say about its type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Evidence {
    pub marks: Marks,
    /// The most digits before the decimal mark.
    #[serde(skip_serializing_if = "is_default")]
    pub whole: usize,
    /// The most digits after it.
    #[serde(skip_serializing_if = "is_default")]
    pub scale: usize,
    pub tally: Tally,
    /// The first value with each mark.
    examples: Vec<Example>,
    /// Of the elements of lists.
    #[serde(skip_serializing_if = "is_default")]
    pub items: Option<Box<Evidence>>,
    /// Of the members of objects, in the order first seen.
    #[serde(skip_serializing_if = "is_default")]
    pub members: Vec<(String, Evidence)>,
}

/// How many values there are, and how many of them are numbers or dates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tally {
    pub values: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub numbers: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub dates: u64,
    /// Whether the counting stopped early.
    #[serde(skip_serializing_if = "is_default")]
    pub partial: bool,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.values += other.values;
        self.numbers += other.numbers;
        self.dates += other.dates;
        self.partial |= other.partial;
    }

    /// Counts values that have these marks.
    pub(super) fn count(&mut self, marks: Marks, values: usize) {
        let count = |mark| if marks.any(mark) { values as u64 } else { 0 };
        let (numbers, dates) = (
            count(Marks::NUMBER | Marks::ADORNED),
            count(Marks::DATE | Marks::DIGIT_DATE),
        );
        self.add(Self {
            values: count(marks.without(Marks::BLANK)),
            numbers,
            dates,
            partial: false,
        });
    }

    pub fn is_mostly_typed(&self) -> bool {
        2 * (self.numbers + self.dates) > self.values
    }
}

/// A value to show the user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Example {
    marks: Marks,
    pub value: String,
    pub line: u64,
}

impl Evidence {
    /// The first value that has one of these marks.
    pub fn example(&self, marks: Marks) -> Option<&Example> {
        self.examples
            .iter()
            .find(|example| example.marks.any(marks))
    }

    /// Takes in what other values say, which are `lines` further down than they say.
    pub fn join(&mut self, other: &Self, lines: u64) {
        let new = other
            .examples
            .iter()
            .filter(|example| !self.marks.all(example.marks));
        self.examples.extend(new.map(|example| Example {
            line: example.line + lines,
            ..example.clone()
        }));
        self.marks |= other.marks;
        self.whole = self.whole.max(other.whole);
        self.scale = self.scale.max(other.scale);
        self.tally.add(other.tally);
        if let Some(items) = &other.items {
            self.items.get_or_insert_default().join(items, lines);
        }
        for (key, member) in &other.members {
            if let Some(known) = self.member(key.as_bytes()) {
                known.join(member, lines);
            }
        }
    }

    /// Forgets the counts of nested values, which nothing uses, so that joining twice is as joining once.
    pub fn drop_nested_tallies(&mut self) {
        for inner in self
            .items
            .as_deref_mut()
            .into_iter()
            .chain(self.members.iter_mut().map(|(_, member)| member))
        {
            inner.tally = Tally::default();
            inner.drop_nested_tallies();
        }
    }

    /// The evidence on the member `key`; none once the objects are to stay text.
    pub(super) fn member(&mut self, key: &[u8]) -> Option<&mut Self> {
        let known = self
            .members
            .iter()
            .position(|(name, _)| name.as_bytes() == key);
        if known.is_none() && (self.members.len() == MAX_KEYS || self.marks.is_text_for_good()) {
            self.marks |= Marks::TEXT;
            self.members.clear();
            return None;
        }
        let index = known.unwrap_or_else(|| {
            self.members
                .push((String::from_utf8_lossy(key).into(), Self::default()));
            self.members.len() - 1
        });
        Some(&mut self.members[index].1)
    }

    /// Looks at every cell. Unless `tallied`, it stops once the field is text for good.
    pub fn observe_all(&mut self, column: Cells<'_>, rules: &Rules, lenient: bool, tallied: bool) {
        let mut shortcuts = Shortcuts::new(self, rules);
        for (row, &cell) in column.cells.iter().enumerate() {
            if !tallied && self.marks.is_text_for_good() {
                self.tally.partial = true;
                return;
            }
            if let Some(marks) = shortcuts.recognise(column.bytes, cell) {
                self.tally.count(marks, 1);
            } else if !cell.is_null() {
                let before = (self.marks, self.whole, self.scale);
                self.observe(column.bytes, cell, column.line(row), rules, lenient);
                if before != (self.marks, self.whole, self.scale) {
                    shortcuts = Shortcuts::new(self, rules);
                }
            }
        }
    }

    /// Looks at one cell, and returns its marks.
    pub fn observe(
        &mut self,
        bytes: &[u8],
        cell: TextCell,
        line: u64,
        rules: &Rules,
        lenient: bool,
    ) -> Marks {
        if cell.has(TextCell::NESTED) {
            return self.observe_nested(cell.text(bytes), line, rules, 0);
        }
        let facts = classify(trim(cell.text(bytes)), cell, rules, lenient);
        self.whole = self.whole.max(facts.whole);
        self.scale = self.scale.max(facts.scale);
        self.note(facts.marks, cell.text(bytes), line);
        facts.marks
    }

    pub(super) fn note(&mut self, marks: Marks, text: &[u8], line: u64) {
        if !self.marks.all(marks) {
            self.examples.push(Example {
                marks,
                value: excerpt(text),
                line,
            });
            self.marks |= marks;
        }
        self.tally.count(marks, 1);
    }

    fn observe_nested(&mut self, text: &[u8], line: u64, rules: &Rules, level: usize) -> Marks {
        let marks = match text.first() {
            _ if level >= MAX_LEVELS => Marks::TEXT,
            Some(b'[') => Marks::LIST,
            _ => Marks::STRUCT,
        };
        self.note(marks, text, line);
        if self.marks.is_text_for_good() {
            return marks;
        }
        let mut scratch = Vec::new();
        let observe = |inner: &mut Self, bytes: &[u8], mut cell: TextCell| {
            rules.blank_nulls(bytes, std::slice::from_mut(&mut cell));
            match cell.has(TextCell::NESTED) {
                true => inner.observe_nested(cell.text(bytes), line, rules, level + 1),
                false => inner.observe(bytes, cell, line, rules, false),
            };
        };
        let mut scanner = Scanner::new(text, 0);
        let scanned = if marks == Marks::LIST {
            let items = self.items.get_or_insert_default();
            scanner.elements(|item| {
                scratch.clear();
                let item = item.copy(text, &mut scratch);
                observe(items, &scratch, item);
            })
        } else {
            scanner.members(|key, value| {
                scratch.clear();
                let (key, value) = (key.copy(text, &mut scratch), value.copy(text, &mut scratch));
                if let Some(member) = self.member(key.text(&scratch)) {
                    observe(member, &scratch, value);
                }
            })
        };
        debug_assert!(scanned.is_ok(), "a nested cell has been checked");
        marks
    }
}
