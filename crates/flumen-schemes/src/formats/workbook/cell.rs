//! Turns the value of a cell into the text that a spreadsheet means by it.

use calamine::{Data, ExcelDateTime};
use chrono::{NaiveDate, NaiveTime, TimeDelta};
use flumen_kernels::TextCell;

use super::row::SheetCell;

/// The significant digits that a spreadsheet keeps.
pub(super) const KEPT_DIGITS: usize = 15;
/// The serial number of the day after 9999-12-31.
const END_OF_DATES: f64 = 2_958_466.0;
const MILLIS_PER_DAY: f64 = 86_400_000.0;

/// How a workbook's values become text.
#[derive(Clone, Copy)]
pub(super) struct CellPrinter {
    /// Whether days count from 1904, as in old workbooks from a Mac.
    pub from_1904: bool,
    /// Whether Flumen wrote the workbook, so that each digit of a float is meant.
    pub exact: bool,
}

impl CellPrinter {
    pub fn print(self, value: Data) -> SheetCell {
        match value {
            Data::Empty => (String::new(), TextCell::QUOTED),
            Data::String(text) => (text, TextCell::QUOTED),
            Data::Error(error) => (error.to_string(), TextCell::QUOTED),
            Data::Int(number) => (number.to_string(), TextCell::LITERAL),
            Data::Float(number) => (self.number(number), TextCell::LITERAL),
            Data::Bool(value) => (value.to_string(), TextCell::LITERAL),
            Data::DateTimeIso(text) => (text, TextCell::LITERAL),
            Data::DateTime(datetime) => (self.datetime(datetime), TextCell::LITERAL),
            Data::DurationIso(text) => match iso_duration_days(&text) {
                Some(days) => (duration(days), TextCell::LITERAL),
                None => (text, TextCell::QUOTED),
            },
        }
    }

    /// A fraction is rounded to the digits that a spreadsheet shows, because the stored result of a
    /// formula is often one bit off. A whole number may be a long key, and keeps every digit.
    fn number(self, number: f64) -> String {
        let print = |number: f64| {
            if number == 0.0 || (1e-9..1e16).contains(&number.abs()) {
                number.to_string()
            } else {
                format!("{number:e}")
            }
        };
        let text = print(number);
        if self.exact || text.len() <= KEPT_DIGITS || number.fract() == 0.0 {
            return text;
        }
        format!("{number:.*e}", KEPT_DIGITS - 1)
            .parse()
            .map_or(text, print)
    }

    /// Formats a date, or a date with a time. A time of day or a duration is formatted as hours,
    /// minutes and seconds.
    fn datetime(self, datetime: ExcelDateTime) -> String {
        let days = datetime.as_f64();
        if datetime.is_duration() || days.abs() < 1.0 || days >= END_OF_DATES {
            return duration(days);
        }
        if days < 0.0 {
            return self.early_date(days).unwrap_or_else(|| duration(days));
        }
        let (year, month, day, hour, minute, second, milli) = datetime.to_ymd_hms_milli();
        let seconds = (u64::from(hour) * 60 + u64::from(minute)) * 60 + u64::from(second);
        let date = format!("{year:04}-{month:02}-{day:02}");
        with_clock(date, seconds * 1000 + u64::from(milli))
    }

    /// A date before the first day of the calendar, which LibreOffice stores as a negative number.
    fn early_date(self, days: f64) -> Option<String> {
        let day_zero = if self.from_1904 {
            NaiveDate::from_ymd_opt(1904, 1, 1)
        } else {
            NaiveDate::from_ymd_opt(1899, 12, 30)
        };
        let offset = TimeDelta::try_milliseconds((days * MILLIS_PER_DAY).round() as i64)?;
        let moment = day_zero?
            .and_time(NaiveTime::MIN)
            .checked_add_signed(offset)?;
        let millis = (moment.time() - NaiveTime::MIN).num_milliseconds();
        Some(with_clock(moment.date().to_string(), millis as u64))
    }
}

fn with_clock(date: String, millis: u64) -> String {
    match millis {
        0 => date,
        _ => format!("{date} {}", clock(millis)),
    }
}

fn duration(days: f64) -> String {
    let sign = if days < 0.0 { "-" } else { "" };
    format!(
        "{sign}{}",
        clock((days.abs() * MILLIS_PER_DAY).round() as u64)
    )
}

fn clock(millis: u64) -> String {
    let seconds = millis / 1000;
    let clock = format!(
        "{:02}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    );
    match millis % 1000 {
        0 => clock,
        fraction => format!("{clock}.{fraction:03}"),
    }
}

/// The days in a time as OpenDocument writes it, such as `PT09H30M00S`.
fn iso_duration_days(text: &str) -> Option<f64> {
    let (sign, text) = text
        .strip_prefix('-')
        .map_or((1.0, text), |rest| (-1.0, rest));
    let mut rest = text.strip_prefix("PT")?;
    let mut days = 0.0;
    for (unit, per_day) in [('H', 24.0), ('M', 1440.0), ('S', 86_400.0)] {
        if let Some((count, after)) = rest.split_once(unit) {
            days += count.parse::<f64>().ok()? / per_day;
            rest = after;
        }
    }
    rest.is_empty().then_some(sign * days)
}

/// A number format that shows a code with its leading zeros, such as `00000` or `000-00-0000`.
#[derive(Clone)]
pub(super) struct CodeFormat {
    /// A `0` for each digit, and the separators.
    pattern: String,
    digits: usize,
}

impl CodeFormat {
    pub fn parse(format: &str) -> Option<Self> {
        let for_positive_numbers = format.split(';').next()?;
        let pattern = for_positive_numbers.replace(['\\', '"'], "");
        let digits = pattern.matches('0').count();
        let is_code = digits > 1
            && pattern.starts_with('0')
            && pattern.ends_with('0')
            && pattern.chars().all(|part| matches!(part, '0' | '-' | ' '));
        is_code.then_some(Self { pattern, digits })
    }

    /// Like [`Self::print`], for a value that may be no number.
    pub fn print_value(&self, value: &Data) -> Option<SheetCell> {
        match *value {
            Data::Float(number) => self.print(number),
            Data::Int(number) => self.print(number as f64),
            _ => None,
        }
    }

    /// The code as it is shown, unless the number is no code of this length.
    pub fn print(&self, number: f64) -> Option<SheetCell> {
        let padded = format!("{number:0width$}", width = self.digits);
        if padded.len() > self.digits || !padded.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let mut digits = padded.chars();
        let shown = self.pattern.chars().map(|part| match part {
            '0' => digits.next(),
            separator => Some(separator),
        });
        Some((shown.collect::<Option<_>>()?, TextCell::QUOTED))
    }
}
