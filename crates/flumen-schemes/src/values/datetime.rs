//! Parses dates and times in the common ways that people write them.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use serde::{Deserialize, Serialize};

/// The offset of the zone that is furthest behind UTC, in seconds.
const WESTERNMOST_OFFSET: i32 = -12 * 3600;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// The first three letters of `word`, in lower case.
#[inline(always)]
fn abbreviation(word: &[u8]) -> Option<[u8; 3]> {
    let [first, second, third] = *word.first_chunk()?;
    Some([first | 0x20, second | 0x20, third | 0x20])
}

/// Whether `word` is `name`, or the start of it, in any letter case.
fn abbreviates(word: &[u8], name: &str) -> bool {
    let start = name.as_bytes().get(..word.len());
    start.is_some_and(|start| start.eq_ignore_ascii_case(word))
}

/// The month that a word of three or more letters names. Every value of a text field that is
/// ordered comes here, so this is a `match` and not a search.
pub(crate) fn month_number(word: &[u8]) -> Option<u32> {
    let month = match &abbreviation(word)? {
        b"jan" => 1,
        b"feb" => 2,
        b"mar" => 3,
        b"apr" => 4,
        b"may" => 5,
        b"jun" => 6,
        b"jul" => 7,
        b"aug" => 8,
        b"sep" => 9,
        b"oct" => 10,
        b"nov" => 11,
        b"dec" => 12,
        _ => return None,
    };
    abbreviates(word, MONTHS[month as usize - 1]).then_some(month)
}

/// Whether the names of some months sort as the months do. Bit `n` is set for month `n`.
pub(crate) fn months_are_alphabetical(months: u16) -> bool {
    let named = (1..)
        .zip(MONTHS)
        .filter(|(month, _)| months >> month & 1 == 1);
    named.map(|(_, name)| name).is_sorted()
}

pub(super) fn is_weekday(word: &[u8]) -> bool {
    let name = match abbreviation(word).as_ref() {
        Some(b"mon") => "monday",
        Some(b"tue") => "tuesday",
        Some(b"wed") => "wednesday",
        Some(b"thu") => "thursday",
        Some(b"fri") => "friday",
        Some(b"sat") => "saturday",
        Some(b"sun") => "sunday",
        _ => return false,
    };
    abbreviates(word, name)
}

/// Parses a time of day with no offset, such as `9:30`, `23:59:59.5` or `1:05 PM`.
pub(super) fn parse_time(text: &[u8]) -> Option<NaiveTime> {
    let TimeOfDay { time, offset } = DateCursor(text).time_of_day()?;
    offset.is_none().then_some(time)
}

/// Parses an ISO date whose year has a sign, with any time after it. Flumen prints the years outside
/// 0 to 9999 that way, as in `-0043-03-15` and `+12000-01-01`.
pub(super) fn parse_signed_year(text: &[u8]) -> Option<ParsedDateTime> {
    let mut text = DateCursor(text);
    let sign = if text.take("-") {
        -1
    } else {
        text.take("+").then_some(1)?
    };
    let (year, _) = text.number().filter(|(_, digits)| *digits >= 4)?;
    let month = text.take("-").then(|| text.two_digits())??;
    let day = text.take("-").then(|| text.two_digits())??;
    let clock = if text.0.is_empty() {
        None
    } else {
        Some(text.clock()?)
    };
    ParsedDateTime::new(
        NaiveDate::from_ymd_opt(sign * year as i32, month, day)?,
        clock,
    )
}

/// Which comes first in a date such as `03/04/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// A date, perhaps with a time. If the text had an offset, `at` is in UTC and `zoned` is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ParsedDateTime {
    pub at: NaiveDateTime,
    pub has_time: bool,
    pub zoned: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct TimeOfDay {
    pub time: NaiveTime,
    /// The offset from UTC in seconds, if the text has one.
    pub offset: Option<i32>,
}

/// What a text means with the day first, and with the month first.
#[derive(Clone, Copy, Default)]
pub(super) struct DateCandidates {
    pub day_first: Option<ParsedDateTime>,
    pub month_first: Option<ParsedDateTime>,
    /// Whether the year has two digits, so that its century is unknown.
    pub short_year: bool,
}

impl DateCandidates {
    /// A date that means the same in both orders.
    pub fn certain(datetime: Option<ParsedDateTime>) -> Self {
        Self {
            day_first: datetime,
            month_first: datetime,
            short_year: false,
        }
    }

    /// The date in the given order. With no order, it is the only possible date, if there is just
    /// one.
    pub fn in_order(self, order: Option<DateOrder>) -> Option<ParsedDateTime> {
        match (order, self.day_first, self.month_first) {
            _ if self.short_year => None,
            (Some(DateOrder::DayFirst), datetime, _)
            | (Some(DateOrder::MonthFirst), _, datetime) => datetime,
            (None, Some(one), Some(other)) => (one == other).then_some(one),
            (None, one, other) => one.or(other),
        }
    }

    /// Parses `2014-7-1`, `31.12.2024`, `12/31/2024`, `1 Jul 2012` or `July 1, 2012`, with any weekday
    /// before the date and any time after it.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut text = DateCursor(text);
        text.skip_weekday();
        let first = text.part()?;
        let mark = text.mark()?;
        let second = text.part()?;
        let same_marks = text.mark()? == mark && mark != b' ';
        let DatePart::Number(third, third_len) = text.part()? else {
            return None;
        };

        let date = |year: u32, month, day| NaiveDate::from_ymd_opt(year as i32, month, day);
        let year_last = matches!(third_len, 2 | 4);
        let (day_first, month_first, short_year) = match (first, second) {
            (DatePart::Number(year, 4), DatePart::Number(month, ..=2))
                if same_marks && third_len <= 2 =>
            {
                (date(year, month, third), date(year, month, third), false)
            }
            (DatePart::Number(year, 4), DatePart::Month(month)) if third_len <= 2 => {
                (date(year, month, third), date(year, month, third), false)
            }
            (DatePart::Number(day, ..=2), DatePart::Month(month))
            | (DatePart::Month(month), DatePart::Number(day, ..=2))
                if year_last =>
            {
                (
                    date(third, month, day),
                    date(third, month, day),
                    third_len == 2,
                )
            }
            // The last condition keeps out version numbers such as `1.2.10`.
            (DatePart::Number(one, one_len @ ..=2), DatePart::Number(other, other_len @ ..=2))
                if same_marks
                    && year_last
                    && (mark == b'/' || third_len == 4 || one_len + other_len == 4) =>
            {
                (
                    date(third, other, one),
                    date(third, one, other),
                    third_len == 2,
                )
            }
            _ => return None,
        };
        let clock = if text.0.is_empty() {
            None
        } else {
            Some(text.clock()?)
        };
        let datetime = |date: Option<NaiveDate>| ParsedDateTime::new(date?, clock);
        day_first.or(month_first)?;
        Some(Self {
            day_first: datetime(day_first),
            month_first: datetime(month_first),
            short_year,
        })
    }
}

impl ParsedDateTime {
    pub fn new(date: NaiveDate, clock: Option<TimeOfDay>) -> Option<Self> {
        let TimeOfDay { time, offset } = clock.unwrap_or_default();
        let at = date
            .and_time(time)
            .checked_sub_signed(TimeDelta::seconds(offset.unwrap_or(0).into()))?;
        Some(Self {
            at,
            has_time: clock.is_some(),
            zoned: offset.is_some(),
        })
    }
}

/// A year, a month or a day as it is written.
#[derive(Clone, Copy)]
enum DatePart {
    /// A number, and how many digits it was written with.
    Number(u32, usize),
    Month(u32),
}

/// A cursor over the text of a date. It holds the bytes that have not been consumed.
pub(super) struct DateCursor<'a>(pub &'a [u8]);

impl<'a> DateCursor<'a> {
    fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self
            .0
            .split_at(self.0.iter().take_while(|byte| wanted(byte)).count());
        self.0 = rest;
        taken
    }

    /// Consumes `word` if it comes next in any letter case, and returns whether it did.
    fn take(&mut self, word: &str) -> bool {
        let found = self
            .0
            .get(..word.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        self.0 = &self.0[if found { word.len() } else { 0 }..];
        found
    }

    /// Consumes up to nine digits, and returns their value and their count.
    fn number(&mut self) -> Option<(u32, usize)> {
        let digits = self.take_while(u8::is_ascii_digit);
        let value = || {
            digits
                .iter()
                .fold(0, |value, digit| value * 10 + u32::from(digit - b'0'))
        };
        (1..=9)
            .contains(&digits.len())
            .then(|| (value(), digits.len()))
    }

    /// Consumes the fraction of a second, and returns it in nanoseconds.
    pub fn fraction(&mut self) -> Option<u32> {
        self.number()
            .map(|(value, len)| value * 10u32.pow(9 - len as u32))
    }

    fn two_digits(&mut self) -> Option<u32> {
        self.number()
            .filter(|(_, len)| *len == 2)
            .map(|(value, _)| value)
    }

    fn part(&mut self) -> Option<DatePart> {
        let word = self.take_while(u8::is_ascii_alphabetic);
        if word.is_empty() {
            return self
                .number()
                .map(|(value, len)| DatePart::Number(value, len));
        }
        month_number(word).map(DatePart::Month)
    }

    fn skip_weekday(&mut self) {
        let mut rest = Self(self.0);
        if is_weekday(rest.take_while(u8::is_ascii_alphabetic)) && rest.mark().is_some() {
            rest.take(" ");
            *self = rest;
        }
    }

    /// Consumes the separator between two parts of a date.
    fn mark(&mut self) -> Option<u8> {
        match *self.take_while(|byte| b"-/., ".contains(byte)) {
            [b',', b' '] => Some(b' '),
            [mark @ b'.', b' '] | [mark @ (b'-' | b'/' | b'.' | b' ')] => Some(mark),
            _ => None,
        }
    }

    /// Consumes what follows a date: a time of day and any offset, which must end the text.
    fn clock(&mut self) -> Option<TimeOfDay> {
        if !(self.take("T") || self.take(" ") || self.take(", ")) {
            return None;
        }
        self.time_of_day()
    }

    fn time_of_day(&mut self) -> Option<TimeOfDay> {
        let (mut hour, hour_digits) = self.number()?;
        if hour_digits > 2 || !self.take(":") {
            return None;
        }
        let minute = self.two_digits()?;
        let mut second = 0;
        let mut nanos = 0;
        let has_seconds = self.take(":");
        if has_seconds {
            second = self.two_digits()?;
            if self.take(".") || self.take(",") {
                nanos = self.fraction()?;
            }
        }
        if !self.take(" ") {
            self.take("\u{202f}");
        }
        if let Some(half) = ["AM", "PM"].iter().position(|half| self.take(half)) {
            hour = (1..=12)
                .contains(&hour)
                .then_some(hour % 12 + 12 * half as u32)?;
            self.take(" ");
        }
        let offset = if self.0.is_empty() {
            None
        } else {
            Some(self.offset()?)
        };
        // `14:00-15:00` is a span of time, since no zone is that far behind UTC.
        if !has_seconds && offset.is_some_and(|offset| offset < WESTERNMOST_OFFSET) {
            return None;
        }
        // Mail repeats the offset as a comment: `+0100 (CET)`.
        if offset.is_some() && self.take(" (") {
            self.take_while(u8::is_ascii_alphabetic);
            self.take(")").then_some(())?;
        }
        let time = NaiveTime::from_hms_nano_opt(hour, minute, second, nanos)?;
        self.0.is_empty().then_some(TimeOfDay { time, offset })
    }

    /// Consumes an offset from UTC, and returns it in seconds.
    fn offset(&mut self) -> Option<i32> {
        if self.take("Z") || self.take("UTC") || self.take("GMT") {
            return Some(0);
        }
        let sign = if self.take("-") {
            -1
        } else {
            self.take("+").then_some(1)?
        };
        let (hours, minutes) = match self.number()? {
            (both, 4) => (both / 100, both % 100),
            (hours, 2) if self.take(":") => (hours, self.two_digits()?),
            (hours, 2) => (hours, 0),
            _ => return None,
        };
        (hours < 24 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60) as i32)
    }
}
