//! When a partial step, which is only there to shrink its rows, should stop trying.

/// The rows that are seen before anything is concluded from them.
const TRIAL_ROWS: usize = 100_000;
/// If the trial's keys are spread evenly, this share of new ones means that there are millions.
const MAX_KEYS_PER_ROW: f64 = 0.97;
/// For a table that is full, which has had all the repeats that it will get.
const MAX_KEYS_PER_ROW_WHEN_FULL: f64 = 0.7;

/// Whether a table with so many `keys` after so many `rows` costs more than it saves the final
/// step.
pub(crate) fn has_too_few_repeats(rows: usize, keys: usize, is_full: bool) -> bool {
    let most = if is_full {
        MAX_KEYS_PER_ROW_WHEN_FULL
    } else {
        MAX_KEYS_PER_ROW
    };
    rows >= TRIAL_ROWS && keys as f64 > most * rows as f64
}
