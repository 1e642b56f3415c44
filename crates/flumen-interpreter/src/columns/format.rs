//! The shape of encoded columns.

use serde::{Deserialize, Serialize};

pub(super) const NULL_PICK: u8 = 255;
/// Python's `date.toordinal` of 1970-01-01.
pub(super) const EPOCH_ORDINAL: i64 = 719_163;

/// Columns with their names.
pub(crate) type EncodedFields = Vec<(String, EncodedColumn)>;

/// Where a buffer starts and ends in the body.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct BodySpan(pub(super) usize, pub(super) usize);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum EncodedColumn {
    Values {
        parts: Vec<ColumnPart>,
        picks: Option<BodySpan>,
    },
    /// Each row has its parent's value from the given column at this position. That saves encoding
    /// it, and keeps what Python cannot hold, such as nanoseconds.
    Unchanged { unchanged: usize },
    /// Some rows have their parent's value from the `given` column, and the others have the next
    /// of the `changed` values. A byte for each row is 1 for the former, and 0 for the latter.
    PartlyChanged {
        given: usize,
        changed: Box<EncodedColumn>,
        is_given: BodySpan,
    },
}

/// Values of one type, with no null among them. A part is never empty.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(crate) enum ColumnPart {
    /// A byte each.
    Bool {
        data: BodySpan,
    },
    Int {
        data: BodySpan,
    },
    Float {
        data: BodySpan,
    },
    /// UTF-8, joined by a character that no value has.
    Text {
        data: BodySpan,
        separator: char,
    },
    /// As text, with no exponent.
    Decimal {
        data: BodySpan,
        separator: char,
    },
    Bytes {
        data: BodySpan,
        lengths: BodySpan,
    },
    /// Python's ordinals.
    Date {
        data: BodySpan,
    },
    /// Microseconds since 1970.
    Timestamp {
        data: BodySpan,
        zone: Option<String>,
    },
    /// Microseconds since midnight.
    Time {
        data: BodySpan,
    },
    /// Microseconds.
    Duration {
        data: BodySpan,
    },
    List {
        items: Box<EncodedColumn>,
        lengths: BodySpan,
    },
    Struct {
        fields: EncodedFields,
        count: usize,
    },
}
