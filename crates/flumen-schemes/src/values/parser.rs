//! A column of text to an array of one type.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, BooleanBufferBuilder, PrimitiveArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::cast;
use arrow::datatypes::{
    DECIMAL128_MAX_SCALE, DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, TimeUnit,
    TimestampMicrosecondType, TimestampNanosecondType,
};
use chrono::{NaiveTime, Timelike};
use flumen_graph::{Error, Result, type_name};
use flumen_kernels::{TextCell, U64_DIGITS};
use serde::{Deserialize, Serialize};

use super::marks::{boolean, classify, moments, numbers};
use super::moment::Moment;
use super::number::{Number, non_finite};
use super::shortcut::{Bools, Dates, Floats, Numbers, Shortcut, Timestamps};
use super::{DecimalMark, Evidence, Marks, Order, Rules, nested, trim};
use crate::dialect::is_default;
use crate::grid::Cells;
use crate::limits::excerpt;
use crate::strings::strings_from_cells;

/// With no evidence yet, so many cells are parsed first, to open the shortcut to the rest.
const FIRST_CELLS: usize = 16;

/// How one field of one file is read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Parser {
    pub data_type: DataType,
    /// With none, a number is read if it has just one reading.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mark: Option<DecimalMark>,
    /// With none, a date is read if it has just one reading.
    #[serde(default, skip_serializing_if = "is_default")]
    pub order: Option<Order>,
    pub trust: Trust,
}

/// What it means when a value does not fit a [`Parser`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Trust {
    /// The guess was wrong.
    Guessed,
    /// The value is bad, unless it is of the declared kind: the scale or the notation is still a guess.
    Declared,
    /// The value is bad.
    Firm,
}

/// An array, and the rows that are null in it because they did not fit.
pub(crate) struct Parsed {
    pub array: ArrayRef,
    pub failed: Vec<usize>,
}

impl Parser {
    pub fn firm(data_type: DataType) -> Self {
        Self {
            data_type,
            mark: None,
            order: None,
            trust: Trust::Firm,
        }
    }

    pub fn is_lenient(&self) -> bool {
        self.trust != Trust::Guessed
    }

    /// Parses every cell, and adds what they say to `evidence`.
    pub fn parse(
        &self,
        column: Cells<'_>,
        rules: &Rules,
        evidence: &mut Evidence,
    ) -> Result<Parsed> {
        let bytes = column.bytes;
        let mark = rules.decimal.or(self.mark);
        let mut pass = Pass {
            parser: self,
            column,
            rules,
            evidence,
        };
        let dates = |evidence: &Evidence| Dates::new(evidence, rules, self.order);
        Ok(match self.data_type {
            DataType::Utf8 => {
                if self.trust == Trust::Guessed {
                    pass.evidence.observe_all(column, rules, false, false);
                    // That stops at the first text, but a number anywhere among a member's values puts it in doubt.
                    let unquoted = column
                        .cells
                        .iter()
                        .zip(0..)
                        .filter(|(cell, _)| !cell.has(TextCell::STRING) && !cell.is_null());
                    for (cell, row) in unquoted {
                        if !pass.evidence.marks.any(Marks::NUMBER) {
                            pass.evidence
                                .observe(bytes, *cell, column.line(row), rules, false);
                        }
                    }
                }
                Parsed {
                    array: Arc::new(strings_from_cells(bytes, column.cells)?),
                    failed: Vec::new(),
                }
            }
            DataType::Int64 => pass.primitives::<Int64Type, _>(
                |evidence| Numbers::new(evidence, mark, U64_DIGITS, 0),
                |text, cell| self.units(text, cell, rules, 0)?.try_into().ok(),
            ),
            DataType::Decimal128(precision, scale @ 0..=DECIMAL128_MAX_SCALE) => pass
                .primitives::<Decimal128Type, _>(
                    |evidence| Numbers::new(evidence, mark, precision.into(), scale as usize),
                    |text, cell| {
                        let fits = |units: &i128| {
                            units.unsigned_abs() < 10u128.saturating_pow(precision.into())
                        };
                        self.units(text, cell, rules, scale).filter(fits)
                    },
                ),
            DataType::Float64 => pass.primitives::<Float64Type, _>(
                |evidence| Floats::new(evidence, mark),
                |text, cell| self.float(text, cell, rules),
            ),
            DataType::Date32 => pass.primitives::<Date32Type, _>(dates, |text, cell| {
                let moment = moments(text, cell, rules).in_order(self.order)?;
                let is_day =
                    !moment.has_time || (self.is_lenient() && moment.at.time() == NaiveTime::MIN);
                is_day.then(|| Date32Type::from_naive_date(moment.at.date()))
            }),
            DataType::Timestamp(TimeUnit::Microsecond, ref zone) => pass
                .primitives::<TimestampMicrosecondType, _>(
                    |evidence| Timestamps {
                        dates: dates(evidence),
                        zoned: zone.is_some(),
                        per_micro: 1,
                    },
                    |text, cell| {
                        let at = self.moment(text, cell, rules, zone.is_some())?.at;
                        at.nanosecond()
                            .is_multiple_of(1000)
                            .then(|| at.and_utc().timestamp_micros())
                    },
                ),
            DataType::Timestamp(TimeUnit::Nanosecond, ref zone) => pass
                .primitives::<TimestampNanosecondType, _>(
                    |evidence| Timestamps {
                        dates: dates(evidence),
                        zoned: zone.is_some(),
                        per_micro: 1000,
                    },
                    |text, cell| {
                        self.moment(text, cell, rules, zone.is_some())?
                            .at
                            .and_utc()
                            .timestamp_nanos_opt()
                    },
                ),
            DataType::Boolean => pass.booleans(),
            DataType::List(ref item) => nested::lists(self, item, column, rules, evidence)?,
            DataType::Struct(ref fields) => nested::structs(self, fields, column, rules, evidence)?,
            _ => self.parse_rare(column, rules)?,
        })
    }

    /// Types that no file is guessed to have: by way of the wider type that is, or else as Arrow reads them.
    fn parse_rare(&self, column: Cells<'_>, rules: &Rules) -> Result<Parsed> {
        let wide =
            Some(crate::types::widen(&self.data_type)).filter(|wide| *wide != self.data_type);
        let by_way_of = Self {
            data_type: wide.unwrap_or(DataType::Utf8),
            ..self.clone()
        };
        let wide = by_way_of
            .parse(column, rules, &mut Evidence::default())?
            .array;
        let array = crate::types::parse_printed(&wide, &self.data_type)
            .map_or_else(|| cast(&wide, &self.data_type), Ok)?;
        let fails = |row: &usize| {
            array.is_null(*row) && !trim(column.cells[*row].text(column.bytes)).is_empty()
        };
        Ok(Parsed {
            failed: (0..array.len()).filter(fails).collect(),
            array,
        })
    }

    fn number(&self, text: &[u8], cell: TextCell, rules: &Rules) -> Option<Number> {
        if cell.has(TextCell::STRING) && !self.is_lenient() {
            return None;
        }
        let settled = cell.has(TextCell::LITERAL) || rules.decimal.is_some();
        match (
            self.mark.filter(|_| !settled),
            numbers(text, cell, rules, self.is_lenient()),
        ) {
            (Some(DecimalMark::Point), (number, _)) | (Some(DecimalMark::Comma), (_, number)) => {
                number
            }
            (None, (Some(one), Some(other))) => (one == other).then_some(one),
            (None, (one, other)) => one.or(other),
        }
    }

    fn units(&self, text: &[u8], cell: TextCell, rules: &Rules, scale: i8) -> Option<i128> {
        let as_guessed = |number: &Number| !number.has_exponent && number.scale() <= scale as usize;
        self.number(text, cell, rules)
            .filter(|number| self.is_lenient() || as_guessed(number))?
            .to_units(scale)
    }

    fn float(&self, text: &[u8], cell: TextCell, rules: &Rules) -> Option<f64> {
        match self.number(text, cell, rules) {
            Some(number) => {
                (self.is_lenient() || !number.is_long_integer()).then(|| number.to_float())
            }
            None => non_finite(text).filter(|_| self.is_lenient() || !cell.has(TextCell::STRING)),
        }
    }

    fn moment(&self, text: &[u8], cell: TextCell, rules: &Rules, zoned: bool) -> Option<Moment> {
        moments(text, cell, rules)
            .in_order(self.order)
            .filter(|moment| match self.trust {
                Trust::Guessed => moment.zoned == zoned,
                Trust::Declared => zoned || !moment.zoned,
                Trust::Firm => true,
            })
    }

    /// Whether a value that failed shows that the file must be read another way, and is not just bad.
    pub fn is_misfit(&self, bytes: &[u8], cell: TextCell, rules: &Rules) -> bool {
        let kind = if self.data_type.is_numeric() {
            Marks::NUMBER
        } else {
            Marks::DATE
        };
        match self.trust {
            Trust::Guessed => true,
            Trust::Declared => classify(trim(cell.text(bytes)), cell, rules, true)
                .marks
                .any(kind),
            Trust::Firm => false,
        }
    }

    /// Says what is wrong with a value that failed.
    pub fn complaint(&self, field: &str, text: &[u8], rules: &Rules) -> Error {
        let marks = classify(trim(text), TextCell::NULL, rules, true).marks;
        let (value, wanted) = (excerpt(text), type_name(&self.data_type));
        let (temporal, numeric) = (self.data_type.is_temporal(), self.data_type.is_numeric());
        let (problem, hint): (String, String) = if temporal
            && marks.any(Marks::EITHER_ORDER | Marks::SHORT_YEAR)
        {
            (
                "can be read as more than one date".into(),
                "set `date_format`, such as `%d/%m/%Y` or `%m/%d/%y`".into(),
            )
        } else if numeric
            && self.mark.is_none()
            && marks.any(Marks::EITHER_COMMA | Marks::EITHER_POINT)
        {
            (
                "can be read as two numbers".into(),
                "set `decimal` to `.` or `,`".into(),
            )
        } else if (numeric && marks.any(Marks::NUMBER)) || (temporal && marks.any(Marks::DATE)) {
            (
                format!("does not fit the type {wanted}"),
                "give the field a wider type in `types`".into(),
            )
        } else {
            let spelling = if temporal { ", set `date_format`" } else { "" };
            let hint = format!(
                "if it means no value, set `nulls: [\"{value}\"]`; else change `types`{spelling} or add a `trap`"
            );
            (format!("is not of the type {wanted}"), hint)
        };
        Error::data(format!("`{value}` in the field `{field}` {problem}")).with_hint(hint)
    }
}

/// One pass of a parser over a column.
struct Pass<'a> {
    parser: &'a Parser,
    column: Cells<'a>,
    rules: &'a Rules,
    evidence: &'a mut Evidence,
}

impl Pass<'_> {
    fn primitives<T: ArrowPrimitiveType, S: Shortcut<T::Native>>(
        &mut self,
        shortcut: impl Fn(&Evidence) -> S,
        slow: impl Fn(&[u8], TextCell) -> Option<T::Native>,
    ) -> Parsed {
        let (values, nulls, failed) = self.values(shortcut, slow);
        let array = PrimitiveArray::<T>::new(values.into(), nulls)
            .with_data_type(self.parser.data_type.clone());
        Parsed {
            array: Arc::new(array),
            failed,
        }
    }

    fn booleans(&mut self) -> Parsed {
        let lenient = self.parser.is_lenient();
        let (values, nulls, failed) = self.values(Bools::new, |text, cell| {
            match &text.to_ascii_lowercase()[..] {
                b"1" | b"t" | b"y" | b"yes" if lenient => Some(true),
                b"0" | b"f" | b"n" | b"no" if lenient => Some(false),
                _ => boolean(text).filter(|_| lenient || !cell.has(TextCell::STRING)),
            }
        });
        let values = BooleanBuffer::collect_bool(values.len(), |row| values[row]);
        Parsed {
            array: Arc::new(BooleanArray::new(values, nulls)),
            failed,
        }
    }

    /// Gives all the cells to the shortcut that the evidence allows. Those that it leaves go the `slow` way, unless
    /// what the earlier ones showed has opened the shortcut to them.
    fn values<T: Copy + Default, S: Shortcut<T>>(
        &mut self,
        shortcut: impl Fn(&Evidence) -> S,
        slow: impl Fn(&[u8], TextCell) -> Option<T>,
    ) -> (Vec<T>, Option<NullBuffer>, Vec<usize>) {
        let Cells { bytes, cells, .. } = self.column;
        let (mut values, mut refused, mut failed) =
            (vec![T::default(); cells.len()], Vec::new(), Vec::new());
        let (mut valid, mut taken) = (BooleanBufferBuilder::new(cells.len()), cells.len());
        valid.append_n(cells.len(), true);

        let first = if self.evidence.marks.any(S::KIND) {
            0
        } else {
            cells.len().min(FIRST_CELLS)
        };
        let mut current = shortcut(self.evidence);
        for run in [0..first, first..cells.len()] {
            current.parse_all(
                bytes,
                &cells[run.clone()],
                &mut values[run.clone()],
                &mut refused,
            );
            for row in refused.drain(..).map(|row| run.start + row as usize) {
                let cell = cells[row];
                let mut value = if cell.is_null() {
                    None
                } else {
                    current.parse(bytes, cell)
                };
                if value.is_none() {
                    taken -= 1;
                    let text = trim(cell.text(bytes));
                    if !text.is_empty() {
                        self.evidence.observe(
                            bytes,
                            cell,
                            self.column.line(row),
                            self.rules,
                            self.parser.is_lenient(),
                        );
                        current = shortcut(self.evidence);
                        value = slow(text, cell);
                        failed.extend(value.is_none().then_some(row));
                    }
                    valid.set_bit(row, value.is_some());
                }
                values[row] = value.unwrap_or_default();
            }
        }
        self.evidence.tally.count(S::KIND, taken);
        (
            values,
            Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0),
            failed,
        )
    }
}
