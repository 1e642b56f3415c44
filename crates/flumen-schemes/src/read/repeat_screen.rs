//! Rules out nearly every record as a repeat of the header, at the cost of a few loads.

use crate::layout::significant_bytes;

/// The byte may be the last of a repeat.
const LAST: u8 = 1;
/// The byte may be anywhere in a repeat.
const ANYWHERE: u8 = LAST << 1;

/// For each byte, where a repeat of one of the header's rows may have it.
pub(super) struct RepeatScreen([u8; 256]);

impl RepeatScreen {
    pub fn new(header: &[String]) -> Self {
        let mut places = [0; 256];
        let mut allow = |byte: u8, place: u8| {
            places[usize::from(byte)] |= place;
            places[usize::from(byte.to_ascii_uppercase())] |= place;
        };
        for byte in "\" \u{feff}".bytes() {
            allow(byte, LAST | ANYWHERE);
        }
        for row in header {
            for byte in significant_bytes(row.as_bytes()) {
                allow(byte, ANYWHERE);
            }
            if let Some(last) = significant_bytes(row.as_bytes()).last() {
                allow(last, LAST);
            }
        }
        Self(places)
    }

    /// Whether `record` could be a repeat. Any one byte passes too often for a branch on it to be
    /// predicted, so several are looked at together.
    #[inline(always)]
    pub fn may_pass(&self, record: &[u8]) -> bool {
        let Some(&last) = record.last() else {
            return true;
        };
        let places = |byte: u8| self.0[usize::from(byte)];
        let middle = record.len() / 2;
        let inner = places(record[middle]) & places(record[middle / 2]);
        (inner >> 1) & places(last) & LAST != 0
            && record.iter().all(|byte| places(*byte) & ANYWHERE != 0)
    }
}
