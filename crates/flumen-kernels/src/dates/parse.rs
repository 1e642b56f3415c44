//! Parses dates and timestamps of a fixed layout, a word at a time.

use super::calendar::{FIRST_YEAR, MONTH_STARTS, SECONDS_PER_DAY, YEARS};
use crate::cell::{TextCell, parse_each};
use crate::numbers::digits::{all_digits, ten_to};
use crate::swar::load_word;

/// Replaces each lane by the two-digit number that starts there. The lanes must be digits.
#[inline(always)]
fn pairs(digits: u64) -> [u8; 8] {
    (digits * 10 + (digits >> 8)).to_le_bytes()
}

/// Parses `YYYY-MM-DD` as days since 1970. Only the years from 1900 to 2199 are accepted.
#[inline(always)]
pub fn parse_date(text: &[u8; 10]) -> Option<i32> {
    // Subtracting the template leaves the value of each digit, and zero for each dash.
    let head = load_word(text, 0)? ^ u64::from_le_bytes(*b"0000-00-");
    let day = u64::from(u16::from_le_bytes([text[8], text[9]]) ^ 0x3030);
    let digits = head & 0xffff_ffff | head >> 8 & 0xffff_0000_0000 | day << 48;
    if !all_digits(digits) | (head & 0xff00_00ff_0000_0000 != 0) {
        return None;
    }
    let [century, _, year, _, month, _, day, _] = pairs(digits).map(usize::from);
    let year = (century * 100 + year).wrapping_sub(FIRST_YEAR);
    let month = month.wrapping_sub(1);
    let day = day as i32;
    if (year >= YEARS) | (month >= 12) {
        return None;
    }
    let start = MONTH_STARTS[year * 12 + month];
    let next = MONTH_STARTS[year * 12 + month + 1];
    ((day > 0) & (start + day <= next)).then_some(start + day - 1)
}

/// Parses a column of ISO dates, and appends to `refused` the rows that it does not parse.
///
/// The vector kernel also refuses some valid dates, so a caller should try [`parse_date`] on each
/// refused row.
pub fn parse_dates(bytes: &[u8], cells: &[TextCell], days: &mut [i32], refused: &mut Vec<u32>) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = crate::avx2::Avx2::detect() {
        return super::avx2::parse_dates(avx2, bytes, cells, days, refused);
    }
    parse_each(cells, days, refused, |cell| {
        parse_date(cell.text(bytes).try_into().ok()?)
    });
}

/// Parses `DD/MM/YYYY` or `MM/DD/YYYY`, with `/`, `-` or `.` between the parts, as days since 1970.
#[inline(always)]
pub fn parse_year_last(text: &[u8; 10], day_first: bool) -> Option<i32> {
    let [a, b, mark, c, d, second_mark, y0, y1, y2, y3] = *text;
    let [m0, m1, d0, d1] = if day_first {
        [c, d, a, b]
    } else {
        [a, b, c, d]
    };
    let marked = mark == second_mark && matches!(mark, b'-' | b'.' | b'/');
    let day = parse_date(&[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1])?;
    marked.then_some(day)
}

/// Parses `YYYY-MM-DD HH:MM:SS[.ffffff]` as microseconds since 1970. A `T` may stand for the space.
/// If `zoned`, the text must end in `Z` or `±HH:MM`.
#[inline(always)]
pub fn parse_timestamp(text: &[u8], zoned: bool) -> Option<i64> {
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
    let day = parse_date(text.first_chunk()?)?;
    let clock = parse_clock(load_word(text, 11)?)?;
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

/// Parses the eight bytes `HH:MM:SS` as seconds since midnight.
#[inline(always)]
fn parse_clock(text: u64) -> Option<i64> {
    let digits = text ^ u64::from_le_bytes(*b"00:00:00");
    if !all_digits(digits) | (digits & 0x0000_ff00_00ff_0000 != 0) {
        return None;
    }
    let [hour, _, _, minute, _, _, second, _] = pairs(digits).map(i64::from);
    ((hour < 24) & (minute < 60) & (second < 60)).then_some(hour * 3600 + minute * 60 + second)
}
