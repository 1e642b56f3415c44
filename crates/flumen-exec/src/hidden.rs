//! Hidden columns: the columns that a plan carries for Flumen's own use, and that no user sees.
//!
//! They hold the keys of a relation's total order, the origin of each row, and values that a step
//! computes on the way. To DataFusion they are ordinary columns, so its optimiser prunes those that
//! nothing reads, and they cost nothing unless a later step needs them.
//!
//! A hidden column is recognised by its name: a reserved prefix, then a number that makes the name
//! unique, and optionally `_` and a label, as in `__flumen_7` and `__flumen_8_row_number`. Only
//! this module knows that form.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

const PREFIX: &str = "__flumen_";

/// Makes names for hidden columns, each different from all that it has made before.
#[derive(Debug, Default)]
pub struct HiddenNames {
    count: usize,
}

impl HiddenNames {
    /// A new name, which messages and plans show as `#` and its number.
    pub fn fresh(&mut self) -> String {
        self.count += 1;
        format!("{PREFIX}{}", self.count)
    }

    /// A new name, which messages and plans show as `label`.
    pub fn labelled(&mut self, label: &str) -> String {
        format!("{}_{label}", self.fresh())
    }
}

/// Whether the column with this name is hidden.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with(PREFIX)
}

/// Rewrites a text for users: each hidden column in it is called by its label, or else by `#` and
/// its number.
pub fn plain_names(text: &str) -> String {
    let mut parts = text.split(PREFIX);
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let after_number = part.trim_start_matches(|c: char| c.is_ascii_digit());
        if let Some(labelled) = after_number.strip_prefix('_') {
            plain.push_str(labelled);
        } else {
            plain.push('#');
            plain.push_str(part);
        }
    }
    plain
}

/// A hidden column that a scan can add, to say where a row stood in its input.
///
/// `File` and `Offset` together give the input order, which does not depend on how the files are
/// cut into splits. The other three let an error or a trap name a bad row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Position {
    /// The file's place in its source.
    File,
    /// A number that rises through the file.
    Offset,
    /// The id of the split that the row was read in.
    Split,
    /// The row's line as its split counts it. Only the driver can turn it into a line of the file.
    Line,
    /// The row's own text.
    Record,
}

impl Position {
    /// Every position, in the order in which they follow a source's fields.
    pub const ALL: [Self; 5] = [
        Self::File,
        Self::Offset,
        Self::Split,
        Self::Line,
        Self::Record,
    ];

    /// The type of the column.
    pub fn data_type(self) -> DataType {
        match self {
            Self::File | Self::Split => DataType::UInt32,
            Self::Offset | Self::Line => DataType::UInt64,
            Self::Record => DataType::Utf8,
        }
    }
}
