//! Converts between dates of the Gregorian calendar and days since 1970-01-01.

pub(super) const SECONDS_PER_DAY: i64 = 86_400;

pub(super) const FIRST_YEAR: usize = 1900;

pub(super) const YEARS: usize = 300;

/// The first day of each month from January of [`FIRST_YEAR`], in days since 1970. One more entry
/// gives the length of the last month.
pub(super) static MONTH_STARTS: [i32; YEARS * 12 + 1] = {
    let mut starts = [0; YEARS * 12 + 1];
    let mut month = 0;
    while month < starts.len() {
        starts[month] =
            days_from_civil((FIRST_YEAR + month / 12) as i64, month as i64 % 12 + 1) as i32;
        month += 1;
    }
    starts
};

/// The first day of a month, in days since 1970. Years are counted from March, so that the leap day
/// comes last.
const fn days_from_civil(year: i64, month: i64) -> i64 {
    let year = if month <= 2 { year - 1 } else { year };
    year * 365 + year / 4 - year / 100 + year / 400 + (153 * ((month + 9) % 12) + 2) / 5 - 719_468
}

/// The year, month and day of a count of days since 1970. It counts in eras of 400 years, whose
/// years start in March.
#[inline(always)]
pub(super) fn civil_from_days(days: i64) -> (i64, u32, u32) {
    let days = days + 719_468;
    let (eras, day) = if (0..1 << 29).contains(&days) {
        (0, days)
    } else {
        (days.div_euclid(146_097), days.rem_euclid(146_097))
    };
    // Counting in quarters of a day makes each century, and each year, the same length.
    let quarters = 4 * day as u32 + 3;
    let century = quarters / 146_097;
    let quarters = (quarters % 146_097) | 3;
    let year = quarters / 1461;
    let day_of_year = quarters % 1461 / 4;
    let packed = 2141 * day_of_year + 197_913;
    let month = packed >> 16;
    let day = (packed & 0xffff) / 2141 + 1;
    let next_year = u32::from(day_of_year >= 306);
    (
        eras * 400 + i64::from(century * 100 + year + next_year),
        month - 12 * next_year,
        day,
    )
}
