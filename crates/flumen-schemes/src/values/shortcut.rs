//! Which values may take a kernel in place of the general parsers.
//!
//! A kernel takes only values that could add nothing to the evidence so far. All others go the slow way, which
//! observes them and so widens what the kernel takes. The evidence is exact, and a clean field pays for a few values.

use flumen_kernels::{
    NumberPattern, POWERS_OF_TEN, TextCell, U64_DIGITS, Unscaled, parse_date, parse_dates,
    parse_each, parse_numbers, parse_timestamp, parse_year_last,
};

use super::marks::boolean;
use super::number::MAX_DIGITS;
use super::{DecimalMark, Evidence, Marks, Order, Rules};

/// The highest power of ten that a float holds exactly.
const EXACT_TENS: usize = 22;
const FLOAT_TENS: [f64; EXACT_TENS + 1] = {
    let (mut tens, mut power) = ([1.0; EXACT_TENS + 1], 0);
    while power < tens.len() {
        tens[power] = POWERS_OF_TEN[power] as f64;
        power += 1;
    }
    tens
};

/// Parses the values of a field that say nothing new about it.
pub(super) trait Shortcut<T> {
    /// What those values are.
    const KIND: Marks;

    fn parse(&self, bytes: &[u8], cell: TextCell) -> Option<T>;

    /// Parses many cells, and lists the rows of those that it leaves, whose values mean nothing.
    fn parse_all(
        &self,
        bytes: &[u8],
        cells: &[TextCell],
        values: &mut [T],
        refused: &mut Vec<u32>,
    ) {
        parse_each(cells, values, refused, |cell| self.parse(bytes, cell));
    }
}

/// The numbers that say nothing new.
#[derive(Clone, Copy)]
pub(super) struct Numbers {
    plain: NumberPattern,
    /// For those such as `1.234`, while no other has shown what the mark is.
    either_way: Option<NumberPattern>,
}

impl Numbers {
    /// Those that fit `precision` and `scale`, under the mark that the field is read with.
    pub fn new(
        evidence: &Evidence,
        given: Option<DecimalMark>,
        precision: usize,
        scale: usize,
    ) -> Self {
        let (mark, marks) = (given.unwrap_or(DecimalMark::Point), evidence.marks);
        let (shown, either) = match mark {
            DecimalMark::Point => (Marks::POINT, Marks::EITHER_POINT),
            DecimalMark::Comma => (Marks::COMMA, Marks::EITHER_COMMA),
        };
        let unremarkable = match marks {
            _ if !marks.any(Marks::NUMBER) => 0,
            _ if !marks.any(Marks::LONG) => f64::DIGITS as usize,
            // An int turns away those of 19 digits that are huge.
            _ if marks.any(Marks::HUGE) || precision == U64_DIGITS => U64_DIGITS,
            _ => U64_DIGITS - 1,
        };
        let room = precision.min(MAX_DIGITS).saturating_sub(scale);
        let fraction = if marks.any(shown) {
            evidence.scale.min(scale)
        } else {
            0
        };
        let plain = NumberPattern {
            mark: mark.byte(),
            max_whole: evidence.whole.min(unremarkable).min(room),
            max_fraction: fraction,
            scale,
        };
        let fits = given.is_some() && marks.any(either) && scale >= 3;
        Self {
            plain,
            either_way: fits.then_some(NumberPattern {
                max_whole: room.min(3),
                max_fraction: 3,
                ..plain
            }),
        }
    }

    /// Those of any size, for when only their kind or a float is wanted.
    fn of_any_size(evidence: &Evidence, mark: Option<DecimalMark>) -> Self {
        let least = if evidence
            .marks
            .any(Marks::EITHER_POINT | Marks::EITHER_COMMA)
        {
            3
        } else {
            0
        };
        Self::new(
            evidence,
            mark,
            MAX_DIGITS,
            evidence.scale.clamp(least, EXACT_TENS),
        )
    }

    #[inline(always)]
    fn units(&self, bytes: &[u8], cell: TextCell) -> Option<i128> {
        self.plain.parse_cell(bytes, cell).or_else(|| {
            let (numbers, text) = (self.either_way?, cell.text(bytes));
            let unsigned = text.strip_prefix(b"-").unwrap_or(text);
            matches!(unsigned, [b'1'..=b'9', .., mark, _, _, _] if *mark == numbers.mark)
                .then(|| numbers.parse_cell(bytes, cell))?
        })
    }
}

impl<T: Unscaled> Shortcut<T> for Numbers {
    const KIND: Marks = Marks::NUMBER;

    #[inline(always)]
    fn parse(&self, bytes: &[u8], cell: TextCell) -> Option<T> {
        self.units(bytes, cell)?.try_into().ok()
    }

    fn parse_all(
        &self,
        bytes: &[u8],
        cells: &[TextCell],
        values: &mut [T],
        refused: &mut Vec<u32>,
    ) {
        parse_numbers(&self.plain, bytes, cells, values, refused);
    }
}

/// The floats that say nothing new.
#[derive(Clone, Copy)]
pub(super) struct Floats {
    /// Once the field is of floats, their digits no longer matter.
    any_plain: bool,
    numbers: Numbers,
}

impl Floats {
    pub fn new(evidence: &Evidence, mark: Option<DecimalMark>) -> Self {
        let any_plain =
            evidence.marks.all(Marks::FLOAT | Marks::POINT) && mark != Some(DecimalMark::Comma);
        Self {
            any_plain,
            numbers: Numbers::of_any_size(evidence, mark),
        }
    }
}

impl Shortcut<f64> for Floats {
    const KIND: Marks = Marks::NUMBER;

    #[inline(always)]
    fn parse(&self, bytes: &[u8], cell: TextCell) -> Option<f64> {
        let text = bytes.get(cell.start()..cell.start() + cell.len_unless(TextCell::STRING))?;
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        if !self.any_plain {
            let units = self.numbers.units(bytes, cell)?.unsigned_abs();
            if units < 1 << f64::MANTISSA_DIGITS {
                // Both numbers are exact as floats, so their quotient is correctly rounded.
                let magnitude = units as u64 as f64 / FLOAT_TENS[self.numbers.plain.scale];
                return Some(if unsigned.len() < text.len() {
                    -magnitude
                } else {
                    magnitude
                });
            }
        }
        let plain = matches!(unsigned, [b'0'] | [b'0', b'.', ..] | [b'1'..=b'9', ..])
            && unsigned.last().is_some_and(u8::is_ascii_digit)
            && (unsigned.len() <= f64::DIGITS as usize || !unsigned.iter().all(u8::is_ascii_digit));
        lexical_core::parse(text)
            .ok()
            .filter(|value: &f64| plain && value.is_finite())
    }
}

/// The dates and timestamps that say nothing new.
#[derive(Clone, Copy)]
pub(super) struct Dates {
    iso: bool,
    year_last: Option<Order>,
    plain_times: bool,
    zoned_times: bool,
}

impl Dates {
    pub fn new(evidence: &Evidence, rules: &Rules, order: Option<Order>) -> Self {
        let agrees = rules
            .date_format
            .as_ref()
            .is_none_or(|format| !format.contradicts_iso);
        let seen = |marks| agrees && evidence.marks.all(Marks::DATE | marks);
        let shown = |order: &Order| {
            seen(
                Marks::UNZONED
                    | if *order == Order::DayFirst {
                        Marks::DAY_FIRST
                    } else {
                        Marks::MONTH_FIRST
                    },
            )
        };
        let given = rules
            .date_format
            .as_ref()
            .and_then(|format| format.order)
            .filter(|_| seen(Marks::UNZONED));
        Self {
            iso: seen(Marks::UNZONED),
            year_last: given.or(order.filter(shown)),
            plain_times: seen(Marks::TIME | Marks::UNZONED),
            zoned_times: seen(Marks::TIME | Marks::ZONED),
        }
    }
}

impl Shortcut<i32> for Dates {
    const KIND: Marks = Marks::DATE;

    #[inline(always)]
    fn parse(&self, bytes: &[u8], cell: TextCell) -> Option<i32> {
        let text = bytes
            .get(cell.start()..)?
            .first_chunk()
            .filter(|_| self.iso & (cell.len() == 10))?;
        parse_date(text).or_else(|| parse_year_last(text, self.year_last? == Order::DayFirst))
    }

    fn parse_all(
        &self,
        bytes: &[u8],
        cells: &[TextCell],
        days: &mut [i32],
        refused: &mut Vec<u32>,
    ) {
        if self.iso && self.year_last.is_none() {
            return parse_dates(bytes, cells, days, refused);
        }
        parse_each(cells, days, refused, |cell| self.parse(bytes, cell));
    }
}

pub(super) struct Timestamps {
    pub dates: Dates,
    pub zoned: bool,
    /// The ticks in a microsecond.
    pub per_micro: i64,
}

impl Shortcut<i64> for Timestamps {
    const KIND: Marks = Marks::DATE;

    #[inline(always)]
    fn parse(&self, bytes: &[u8], cell: TextCell) -> Option<i64> {
        let seen = if self.zoned {
            self.dates.zoned_times
        } else {
            self.dates.plain_times
        };
        seen.then(|| parse_timestamp(cell.text(bytes), self.zoned))?
            .map(|micros| micros * self.per_micro)
    }
}

pub(super) struct Bools {
    seen: bool,
}

impl Bools {
    pub fn new(evidence: &Evidence) -> Self {
        Self {
            seen: evidence.marks.any(Marks::BOOL),
        }
    }
}

impl Shortcut<bool> for Bools {
    const KIND: Marks = Marks::BOOL;

    #[inline(always)]
    fn parse(&self, bytes: &[u8], cell: TextCell) -> Option<bool> {
        boolean(cell.text(bytes)).filter(|_| self.seen && !cell.has(TextCell::STRING))
    }
}

/// All the kernels at once, for gathering evidence without making values.
pub(super) struct Shortcuts {
    numbers: Numbers,
    dates: Dates,
}

impl Shortcuts {
    pub fn new(evidence: &Evidence, rules: &Rules) -> Self {
        let mark = if evidence.marks.any(Marks::COMMA) {
            DecimalMark::Comma
        } else {
            DecimalMark::Point
        };
        let order = if evidence.marks.any(Marks::DAY_FIRST) {
            Order::DayFirst
        } else {
            Order::MonthFirst
        };
        Self {
            numbers: Numbers::of_any_size(evidence, Some(mark)),
            dates: Dates::new(evidence, rules, Some(order)),
        }
    }

    /// Whether `cell` is a number or a date that says nothing new.
    #[inline(always)]
    pub fn recognise(&self, bytes: &[u8], cell: TextCell) -> Option<Marks> {
        if self.numbers.units(bytes, cell).is_some() {
            return Some(Marks::NUMBER);
        }
        let is_timestamp = |zoned| {
            Timestamps {
                dates: self.dates,
                zoned,
                per_micro: 1,
            }
            .parse(bytes, cell)
            .is_some()
        };
        let is_date =
            self.dates.parse(bytes, cell).is_some() || is_timestamp(false) || is_timestamp(true);
        is_date.then_some(Marks::DATE)
    }
}
