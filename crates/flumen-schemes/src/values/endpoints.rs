//! The dates and times that DuckDB and PostgreSQL have beyond the calendar and the clock: `infinity`,
//! `-infinity` and `24:00:00`.
//!
//! In Parquet and Arrow, an infinite date or timestamp is the largest integer of its width, or the
//! negative of that. Timestamps in nanoseconds have none, since there those are real times.

/// The stored value of the date `infinity`. Its negative is `-infinity`.
pub const INFINITE_DATE: i32 = i32::MAX;
/// The stored value of the timestamp `infinity`, in any unit but nanoseconds. Its negative is
/// `-infinity`.
pub const INFINITE_TIMESTAMP: i64 = i64::MAX;
pub(crate) const END_OF_DAY: &str = "24:00:00";
pub(crate) const END_OF_DAY_SECONDS: i64 = 24 * 60 * 60;

/// The text of an infinite date or timestamp.
pub(crate) fn infinity_text(is_positive: bool) -> &'static [u8] {
    if is_positive {
        b"infinity"
    } else {
        b"-infinity"
    }
}

/// 1 for `infinity`, and -1 for `-infinity`.
pub(super) fn infinity_sign(text: &[u8]) -> Option<i32> {
    [1, -1]
        .into_iter()
        .find(|sign| text.eq_ignore_ascii_case(infinity_text(*sign > 0)))
}

pub(super) fn is_end_of_day(text: &[u8]) -> bool {
    text == END_OF_DAY.as_bytes() || text == b"24:00"
}
