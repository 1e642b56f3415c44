//! Parses dates by the user's `date_format` option.

use chrono::format::{Fixed, Item, Numeric, ParseResult, Parsed, StrftimeItems};
use chrono::{Datelike, Weekday};
use flumen_base::{Error, Result};

use super::datetime::{DateCursor, DateOrder, ParsedDateTime, TimeOfDay};

/// The `date_format` option, compiled.
#[derive(Clone, Debug)]
pub(crate) struct DateFormat {
    items: Vec<Item<'static>>,
    /// The order of day and month in the format, which dates in other spellings are taken to
    /// follow.
    pub order: Option<DateOrder>,
    /// Whether the order is year, day, month, so that an ISO date would be read differently.
    pub contradicts_iso: bool,
    /// Whether a number that matches is surely a date, as `20240131` is. Under `%Y` or `%s`,
    /// ordinary counts would match too.
    pub is_distinctive: bool,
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
            return Err(
                mistake("has `%Z`, but the name of a zone does not tell its offset").with_hint(
                    "write `%z` for an offset, or the name itself, such as `UTC`, if it is always \
                     the same",
                ),
            );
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
        let day = find(&[Numeric::Day]);
        let month = find(&[Numeric::Month]);
        // A mix-up of `%m` and `%M` still fits some dates, and would lose their months or minutes.
        let hour = find(&[Numeric::Hour, Numeric::Hour12]);
        let minute = find(&[Numeric::Minute]);
        if minute.is_some() && hour.is_none() {
            return Err(mistake("has the minute `%M`, but no hour").with_hint("the month is `%m`"));
        }
        if let Some(hour) = hour
            && minute.is_none()
            && (items.iter().skip(hour + 1).take(2))
                .any(|item| matches!(item, Item::Numeric(Numeric::Month, _)))
            && month < Some(hour)
        {
            return Err(
                mistake("has the month `%m` again after the hour").with_hint("the minute is `%M`")
            );
        }
        let order = day.zip(month).map(|(day, month)| {
            if day < month {
                DateOrder::DayFirst
            } else {
                DateOrder::MonthFirst
            }
        });
        let year_first = year < day;
        let contradicts_iso = year_first && order == Some(DateOrder::DayFirst);
        let is_distinctive = day.is_some() && find(&[Numeric::Year]).is_some();
        Ok(Self {
            order: if year_first { None } else { order },
            contradicts_iso,
            is_distinctive,
            items,
        })
    }

    /// Parses the fields of a date. `%f` is handled here, because it is a fraction of a second in
    /// Python and C, but a count of nanoseconds in chrono.
    fn parts(&self, text: &str) -> Option<Parsed> {
        let mut parsed = Parsed::new();
        let mut rest = text;
        let runs = self
            .items
            .split(|item| matches!(item, Item::Numeric(Numeric::Nanosecond, _)));
        for (index, items) in runs.enumerate() {
            if index > 0 {
                let mut after = DateCursor(rest.as_bytes());
                parsed.set_nanosecond(after.fraction()?.into()).ok()?;
                rest = &rest[rest.len() - after.0.len()..];
            }
            rest = chrono::format::parse_and_remainder(&mut parsed, rest, items.iter()).ok()?;
        }
        rest.is_empty().then_some(parsed)
    }

    pub(super) fn parse(&self, text: &[u8]) -> Option<ParsedDateTime> {
        let text = str::from_utf8(text).ok()?;
        let mut parsed = self.parts(text)?;
        if parsed.timestamp().is_some() {
            let at = parsed.to_naive_datetime_with_offset(0).ok()?;
            // A count that leads past the year 9999 is of milliseconds, or is no time at all.
            return (at.year() <= 9999).then_some(ParsedDateTime {
                at,
                has_time: true,
                zoned: true,
            });
        }
        // chrono lets `%Y` accept `24` as the year 24.
        if parsed
            .year()
            .is_some_and(|year| year < 1000 && !text.contains(&format!("{year:04}")))
        {
            return None;
        }
        // POSIX and the function `strptime` read `69` as 1969, but chrono as 2069.
        if parsed.year_mod_100() == Some(69) && parsed.year().or(parsed.year_div_100()).is_none() {
            parsed.set_year_div_100(19).ok()?;
        }
        if parsed.day().is_none() && parsed.ordinal().is_none() && parsed.weekday().is_none() {
            set_first_day(&mut parsed).ok()?;
        }
        let mut clock = None;
        if parsed.hour_mod_12().is_some() {
            parsed
                .set_minute(parsed.minute().unwrap_or(0).into())
                .ok()?;
            clock = Some(TimeOfDay {
                time: parsed.to_naive_time().ok()?,
                offset: parsed.offset(),
            });
        }
        let datetime = ParsedDateTime::new(parsed.to_naive_date().ok()?, clock)?;
        // chrono also lets `%Y%m%d` accept `123456`, so bare digits must print back as they were.
        if text.bytes().all(|byte| byte.is_ascii_digit()) {
            let mut printed = String::new();
            let format = datetime.at.format_with_items(self.items.iter());
            if format.write_to(&mut printed).is_err() || printed != text {
                return None;
            }
        }
        Some(datetime)
    }
}

/// Completes a year, a quarter, a month or a week with its first day.
fn set_first_day(parsed: &mut Parsed) -> ParseResult<()> {
    // Week 0 has the days of a year that come before its first Sunday or Monday.
    if parsed.week_from_sun().or(parsed.week_from_mon()) == Some(0) {
        return parsed.set_ordinal(1);
    }
    if parsed.week_from_sun().is_some() {
        return parsed.set_weekday(Weekday::Sun);
    }
    if parsed.isoweek().or(parsed.week_from_mon()).is_some() {
        return parsed.set_weekday(Weekday::Mon);
    }
    let quarter_start = 3 * parsed.quarter().unwrap_or(1) - 2;
    let month = parsed.month().unwrap_or(quarter_start);
    parsed.set_day(1)?;
    parsed.set_month(month.into())
}
