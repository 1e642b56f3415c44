//! Dates and times as people write them.

use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use flumen_graph::{Error, Result};
use serde::{Deserialize, Serialize};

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

/// Which comes first in a date such as `03/04/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Order {
    DayFirst,
    MonthFirst,
}

/// A date, perhaps with a time. With an offset, it is in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Moment {
    pub at: NaiveDateTime,
    pub has_time: bool,
    pub zoned: bool,
}

/// What a text means in each order.
#[derive(Clone, Copy, Default)]
pub(super) struct Moments {
    pub day_first: Option<Moment>,
    pub month_first: Option<Moment>,
    /// Whether the year has two digits, so that the century is anyone's guess.
    pub short_year: bool,
}

impl Moments {
    pub fn certain(moment: Option<Moment>) -> Self {
        Self {
            day_first: moment,
            month_first: moment,
            short_year: false,
        }
    }

    /// The reading in that order or, with none, the only reading.
    pub fn in_order(self, order: Option<Order>) -> Option<Moment> {
        match (order, self.day_first, self.month_first) {
            _ if self.short_year => None,
            (Some(Order::DayFirst), moment, _) | (Some(Order::MonthFirst), _, moment) => moment,
            (None, Some(one), Some(other)) => (one == other).then_some(one),
            (None, one, other) => one.or(other),
        }
    }

    /// Reads `2014-7-1`, `31.12.2024`, `12/31/2024`, `1 Jul 2012` or `July 1, 2012`, and any time after it.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut text = Text(text);
        let first = text.part()?;
        let mark = text.mark()?;
        let second = text.part()?;
        let same_marks = text.mark()? == mark && mark != b' ';
        let Part::Number(third, third_len) = text.part()? else {
            return None;
        };

        let date = |year: u32, month, day| NaiveDate::from_ymd_opt(year as i32, month, day);
        let year_last = matches!(third_len, 2 | 4);
        let (day_first, month_first, short_year) = match (first, second) {
            (Part::Number(year, 4), Part::Number(month, ..=2)) if same_marks && third_len <= 2 => {
                (date(year, month, third), date(year, month, third), false)
            }
            (Part::Number(year, 4), Part::Month(month)) if third_len <= 2 => {
                (date(year, month, third), date(year, month, third), false)
            }
            (Part::Number(day, ..=2), Part::Month(month))
            | (Part::Month(month), Part::Number(day, ..=2))
                if year_last =>
            {
                (
                    date(third, month, day),
                    date(third, month, day),
                    third_len == 2,
                )
            }
            // `1.2.10` is a version.
            (Part::Number(one, one_len @ ..=2), Part::Number(other, other_len @ ..=2))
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
        let moment = |date: Option<NaiveDate>| Moment::new(date?, clock);
        day_first.or(month_first)?;
        Some(Self {
            day_first: moment(day_first),
            month_first: moment(month_first),
            short_year,
        })
    }
}

impl Moment {
    fn new(date: NaiveDate, clock: Option<(NaiveTime, Option<i32>)>) -> Option<Self> {
        let (time, offset) = clock.unwrap_or_default();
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

#[derive(Clone, Copy)]
enum Part {
    /// A value, and its digits.
    Number(u32, usize),
    Month(u32),
}

/// The rest of a text.
struct Text<'a>(&'a [u8]);

impl<'a> Text<'a> {
    fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self
            .0
            .split_at(self.0.iter().take_while(|byte| wanted(byte)).count());
        self.0 = rest;
        taken
    }

    fn take(&mut self, word: &str) -> bool {
        let found = self
            .0
            .get(..word.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        self.0 = &self.0[if found { word.len() } else { 0 }..];
        found
    }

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

    /// The digits after a second's point, in nanoseconds.
    fn fraction(&mut self) -> Option<u32> {
        self.number()
            .map(|(value, len)| value * 10u32.pow(9 - len as u32))
    }

    fn two_digits(&mut self) -> Option<u32> {
        self.number()
            .filter(|(_, len)| *len == 2)
            .map(|(value, _)| value)
    }

    fn part(&mut self) -> Option<Part> {
        let word = self.take_while(u8::is_ascii_alphabetic);
        if word.is_empty() {
            return self.number().map(|(value, len)| Part::Number(value, len));
        }
        let first = word
            .first_chunk::<3>()?
            .map(|letter| letter.to_ascii_lowercase());
        let month = MONTHS
            .iter()
            .position(|month| month.as_bytes().first_chunk() == Some(&first))?;
        MONTHS[month]
            .as_bytes()
            .get(..word.len())?
            .eq_ignore_ascii_case(word)
            .then_some(Part::Month(month as u32 + 1))
    }

    fn mark(&mut self) -> Option<u8> {
        match *self.take_while(|byte| b"-/., ".contains(byte)) {
            [b',', b' '] => Some(b' '),
            [mark @ b'.', b' '] | [mark @ (b'-' | b'/' | b'.' | b' ')] => Some(mark),
            _ => None,
        }
    }

    /// A time of day and its offset in seconds, up to the end of the text.
    fn clock(&mut self) -> Option<(NaiveTime, Option<i32>)> {
        (self.take("T") || self.take(" ") || self.take(", ")).then_some(())?;
        let (mut hour, _) = self
            .number()
            .filter(|(_, len)| *len <= 2 && self.take(":"))?;
        let minute = self.two_digits()?;
        let (mut second, mut nanos) = (0, 0);
        if self.take(":") {
            second = self.two_digits()?;
            if self.take(".") || self.take(",") {
                nanos = self.fraction()?;
            }
        }
        let _ = self.take(" ") || self.take("\u{202f}");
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
        Some((
            NaiveTime::from_hms_nano_opt(hour, minute, second, nanos)?,
            offset,
        ))
        .filter(|_| self.0.is_empty())
    }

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

/// The user's `date_format`.
#[derive(Clone, Debug)]
pub(crate) struct DateFormat {
    items: Vec<Item<'static>>,
    /// The order that it shows, which the file's other dates follow.
    pub order: Option<Order>,
    /// Whether it has the year, the day and then the month, and so would read an ISO date another way.
    pub contradicts_iso: bool,
    /// Whether a number that it takes is surely a date, as `20240131` is. Under `%Y` or `%s`, many a count would be one.
    pub is_telling: bool,
}

impl DateFormat {
    pub fn new(format: &str) -> Result<Self> {
        let mistake = |why: &str| {
            Error::mistake(format!("the `date_format` `{format}` {why}"))
                .with_hint("write it as for strftime, such as `%d/%m/%Y` or `%Y-%m-%d %H:%M`")
        };
        // After a point, the fraction may be left out.
        let items = StrftimeItems::new(&format.replace(".%f", "%.f")).parse_to_owned();
        let items = items.map_err(|_| mistake("has an unknown `%` code"))?;
        if items.contains(&Item::Fixed(Fixed::TimezoneName)) {
            return Err(mistake("has `%Z`, but the name of a zone does not tell its offset")
                .with_hint("write `%z` for an offset, or the name itself, such as `UTC`, if it is always the same"));
        }
        let find = |wanted: &[Numeric]| {
            items.iter().position(
                |item| matches!(item, Item::Numeric(numeric, _) if wanted.contains(numeric)),
            )
        };
        let year = find(&[
            Numeric::Year,
            Numeric::YearMod100,
            Numeric::IsoYear,
            Numeric::Timestamp,
        ]);
        if year.is_none() && !items.contains(&Item::Fixed(Fixed::RFC3339)) {
            return Err(mistake("has no year"));
        }
        let (day, month) = (find(&[Numeric::Day]), find(&[Numeric::Month]));
        let order = day.zip(month).map(|(day, month)| {
            if day < month {
                Order::DayFirst
            } else {
                Order::MonthFirst
            }
        });
        let year_first = year < day;
        let contradicts_iso = year_first && order == Some(Order::DayFirst);
        let is_telling = day.is_some() && find(&[Numeric::Year]).is_some();
        Ok(Self {
            order: order.filter(|_| !year_first),
            contradicts_iso,
            is_telling,
            items,
        })
    }

    /// In Python and C, `%f` is a fraction of a second; chrono would take it for a count of nanoseconds.
    fn parts(&self, text: &str) -> Option<Parsed> {
        let (mut parsed, mut rest) = (Parsed::new(), text);
        let runs = self
            .items
            .split(|item| matches!(item, Item::Numeric(Numeric::Nanosecond, _)));
        for (index, items) in runs.enumerate() {
            if index > 0 {
                let mut after = Text(rest.as_bytes());
                parsed.set_nanosecond(after.fraction()?.into()).ok()?;
                rest = &rest[rest.len() - after.0.len()..];
            }
            rest = chrono::format::parse_and_remainder(&mut parsed, rest, items.iter()).ok()?;
        }
        rest.is_empty().then_some(parsed)
    }

    pub(super) fn parse(&self, text: &[u8]) -> Option<Moment> {
        let text = str::from_utf8(text).ok()?;
        let mut parsed = self.parts(text)?;
        if parsed.timestamp().is_some() {
            return Some(Moment {
                at: parsed.to_naive_datetime_with_offset(0).ok()?,
                has_time: true,
                zoned: true,
            });
        }
        // chrono lets `%Y` take `24` for the year 24, and `%Y%m%d` take `123456`.
        let all_digits = text.bytes().all(|byte| byte.is_ascii_digit());
        if parsed
            .year()
            .is_some_and(|year| year < 1000 && !text.contains(&format!("{year:04}")))
        {
            return None;
        }
        if parsed.day().is_none() && parsed.ordinal().is_none() && parsed.weekday().is_none() {
            parsed.set_day(1).ok()?;
            parsed
                .set_month(
                    parsed
                        .month()
                        .unwrap_or(3 * parsed.quarter().unwrap_or(1) - 2)
                        .into(),
                )
                .ok()?;
        }
        let mut clock = None;
        if parsed.hour_mod_12().is_some() {
            parsed
                .set_minute(parsed.minute().unwrap_or(0).into())
                .ok()?;
            clock = Some((parsed.to_naive_time().ok()?, parsed.offset()));
        }
        let moment = Moment::new(parsed.to_naive_date().ok()?, clock)?;
        let mut again = String::new();
        let spelled_so = !all_digits
            || (moment
                .at
                .format_with_items(self.items.iter())
                .write_to(&mut again)
                .is_ok()
                && again == text);
        spelled_so.then_some(moment)
    }
}
