//! Prints dates and timestamps in ISO form.

use super::calendar::{SECONDS_PER_DAY, civil_from_days};
use crate::numbers::digits::{digits_of, ten_to};
use crate::swar::splat;
use crate::text::lines::ValueWriter;

/// Prints days since 1970 as `YYYY-MM-DD`. A year outside 0 to 9999 gets a sign.
#[inline(always)]
pub fn push_date(out: &mut ValueWriter<'_>, days: i64) {
    let (year, month, day) = civil_from_days(days);
    if !(0..10_000).contains(&year) {
        std::hint::cold_path();
        return out.push(format!("{year:+05}-{month:02}-{day:02}").as_bytes());
    }
    let [[y0, y1], [y2, y3], [m0, m1], [d0, d1]] =
        [year as u32 / 100, year as u32 % 100, month, day].map(two_digits);
    out.push(&[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1]);
}

/// Prints `YYYY-MM-DDTHH:MM:SS`, with three, six or nine more digits if `nanos` needs them.
pub fn push_timestamp(out: &mut ValueWriter<'_>, seconds: i64, nanos: u64) {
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

#[inline(always)]
fn two_digits(value: u32) -> [u8; 2] {
    // The length is a power of two, so that a mask replaces the bounds check.
    static PAIRS: [[u8; 2]; 128] = {
        let mut pairs = [[0; 2]; 128];
        let mut value = 0;
        while value < 100 {
            pairs[value as usize] = [b'0' + value / 10, b'0' + value % 10];
            value += 1;
        }
        pairs
    };
    PAIRS[value as usize % PAIRS.len()]
}
