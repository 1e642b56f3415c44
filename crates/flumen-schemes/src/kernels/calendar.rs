//! ISO dates and times to and from text, a word at a time.

use super::digits::{all_digits, digits_of, ten_to};
use super::lines::Room;
use super::{parse_each, splat, word};
use crate::grid::Cell;

pub(crate) const SECONDS_PER_DAY: i64 = 86_400;
pub(super) const FIRST_YEAR: usize = 1900;
pub(super) const YEARS: usize = 300;

/// The day on which each month starts, from January of [`FIRST_YEAR`].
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

// These two count in eras of 400 years, with years that start in March so that the leap day comes last.
const fn days_from_civil(year: i64, month: i64) -> i64 {
    let year = if month <= 2 { year - 1 } else { year };
    year * 365 + year / 4 - year / 100 + year / 400 + (153 * ((month + 9) % 12) + 2) / 5 - 719_468
}

#[inline(always)]
fn civil_from_days(days: i64) -> (i64, u32, u32) {
    let days = days + 719_468;
    let (eras, day) = if (0..1 << 29).contains(&days) {
        (0, days)
    } else {
        (days.div_euclid(146_097), days.rem_euclid(146_097))
    };
    // Counting in quarters of a day makes each century, and each year, the same length.
    let quarters = 4 * day as u32 + 3;
    let (century, quarters) = (quarters / 146_097, (quarters % 146_097) | 3);
    let (year, day_of_year) = (quarters / 1461, quarters % 1461 / 4);
    let packed = 2141 * day_of_year + 197_913;
    let (month, day, next_year) = (
        packed >> 16,
        (packed & 0xffff) / 2141 + 1,
        u32::from(day_of_year >= 306),
    );
    (
        eras * 400 + i64::from(century * 100 + year + next_year),
        month - 12 * next_year,
        day,
    )
}

/// Each lane times ten, plus the next. Lanes must be digits.
#[inline(always)]
fn pairs(digits: u64) -> [u8; 8] {
    (digits * 10 + (digits >> 8)).to_le_bytes()
}

/// The day of `YYYY-MM-DD`, from 1900 to 2199.
#[inline(always)]
pub(crate) fn parse_date(text: &[u8; 10]) -> Option<i32> {
    let head = word(text, 0)? ^ u64::from_le_bytes(*b"0000-00-");
    let day = u64::from(u16::from_le_bytes([text[8], text[9]]) ^ 0x3030);
    let digits = head & 0xffff_ffff | head >> 8 & 0xffff_0000_0000 | day << 48;
    if !all_digits(digits) | (head & 0xff00_00ff_0000_0000 != 0) {
        return None;
    }
    let [century, _, year, _, month, _, day, _] = pairs(digits).map(usize::from);
    let (year, month, day) = (
        (century * 100 + year).wrapping_sub(FIRST_YEAR),
        month.wrapping_sub(1),
        day as i32,
    );
    if (year >= YEARS) | (month >= 12) {
        return None;
    }
    let (start, next) = (
        MONTH_STARTS[year * 12 + month],
        MONTH_STARTS[year * 12 + month + 1],
    );
    ((day > 0) & (start + day <= next)).then_some(start + day - 1)
}

/// Parses the cells that are ISO dates, and lists the rows of the others. [`parse_date`] may yet take some of them.
pub(crate) fn parse_dates(bytes: &[u8], cells: &[Cell], days: &mut [i32], refused: &mut Vec<u32>) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = super::avx2::Avx2::detect() {
        return avx2.parse_dates(bytes, cells, days, refused);
    }
    parse_each(cells, days, refused, |cell| {
        parse_date(cell.text(bytes).try_into().ok()?)
    });
}

/// The day of `DD/MM/YYYY` or `MM/DD/YYYY`, with any of the usual marks between.
#[inline(always)]
pub(crate) fn parse_year_last(text: &[u8; 10], day_first: bool) -> Option<i32> {
    let [a, b, mark, c, d, second_mark, y0, y1, y2, y3] = *text;
    let [m0, m1, d0, d1] = if day_first {
        [c, d, a, b]
    } else {
        [a, b, c, d]
    };
    let marked = mark == second_mark && matches!(mark, b'-' | b'.' | b'/');
    parse_date(&[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1]).filter(|_| marked)
}

/// The microsecond of `YYYY-MM-DD HH:MM:SS[.ffffff]`, with `T` or a space, and then `Z` or `±HH:MM` if `zoned`.
#[inline(always)]
pub(crate) fn parse_timestamp(text: &[u8], zoned: bool) -> Option<i64> {
    let (text, offset) = match text {
        _ if !zoned => (text, 0),
        [text @ .., b'Z'] => (text, 0),
        [text @ .., sign @ (b'+' | b'-'), h0, h1, b':', m0, m1] => {
            let offset = parse_clock(u64::from_le_bytes([
                *h0, *h1, b':', *m0, *m1, b':', b'0', b'0',
            ]))?;
            (text, if *sign == b'-' { -offset } else { offset })
        }
        _ => return None,
    };
    let (day, clock) = (
        parse_date(text.first_chunk()?)?,
        parse_clock(word(text, 11)?)?,
    );
    let micros = match &text[19..] {
        [] => 0,
        [b'.', digits @ ..]
            if (1..=6).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit) =>
        {
            digits
                .iter()
                .fold(0, |value, digit| value * 10 + u64::from(digit - b'0'))
                * ten_to(6 - digits.len())
        }
        _ => return None,
    };
    let seconds = i64::from(day) * SECONDS_PER_DAY + clock - offset;
    matches!(text[10], b'T' | b' ').then_some(seconds * 1_000_000 + micros as i64)
}

#[inline(always)]
fn parse_clock(text: u64) -> Option<i64> {
    let digits = text ^ u64::from_le_bytes(*b"00:00:00");
    if !all_digits(digits) | (digits & 0x0000_ff00_00ff_0000 != 0) {
        return None;
    }
    let [hour, _, _, minute, _, _, second, _] = pairs(digits).map(i64::from);
    ((hour < 24) & (minute < 60) & (second < 60)).then_some(hour * 3600 + minute * 60 + second)
}

/// Prints `YYYY-MM-DD`. A year of more than four digits, or before 0, has a sign.
#[inline(always)]
pub(crate) fn push_date(out: &mut Room<'_>, days: i64) {
    let (year, month, day) = civil_from_days(days);
    if !(0..10_000).contains(&year) {
        std::hint::cold_path();
        return out.push(format!("{year:+05}-{month:02}-{day:02}").as_bytes());
    }
    let [[y0, y1], [y2, y3], [m0, m1], [d0, d1]] =
        [year as u32 / 100, year as u32 % 100, month, day].map(two_digits);
    out.push(&[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1]);
}

#[inline(always)]
fn two_digits(value: u32) -> [u8; 2] {
    static PAIRS: [[u8; 2]; 128] = {
        let (mut pairs, mut value) = ([[0; 2]; 128], 0);
        while value < 100 {
            pairs[value as usize] = [b'0' + value / 10, b'0' + value % 10];
            value += 1;
        }
        pairs
    };
    PAIRS[value as usize % PAIRS.len()]
}

/// Prints `YYYY-MM-DDTHH:MM:SS`, with three, six or nine more digits if `nanos` needs them.
pub(crate) fn push_timestamp(out: &mut Room<'_>, seconds: i64, nanos: u64) {
    push_date(out, seconds.div_euclid(SECONDS_PER_DAY));
    let clock = seconds.rem_euclid(SECONDS_PER_DAY) as u32;
    let [[h0, h1], [m0, m1], [s0, s1]] =
        [clock / 3600, clock / 60 % 60, clock % 60].map(two_digits);
    out.push(&[b'T', h0, h1, b':', m0, m1, b':', s0, s1]);
    if nanos > 0 {
        let places = [3, 6]
            .into_iter()
            .find(|places| nanos.is_multiple_of(ten_to(9 - places)))
            .unwrap_or(9);
        out.push(&[b'.', b'0' + (nanos / ten_to(8)) as u8]);
        out.push_first(
            &(digits_of(nanos % ten_to(8)) | splat(b'0')).to_le_bytes(),
            places - 1,
        );
    }
}
