//! The arithmetic of row estimates, which choose the side of a join that is held in memory.
//!
//! Text has no statistics, and without them DataFusion takes a join to be as small as its smaller
//! side. Most joins look up a key, and so are as large as the larger side, less what filters have
//! dropped from either. An estimate therefore keeps the unfiltered rows and the filters' share
//! apart.

use arrow::datatypes::Schema;
use datafusion::common::JoinType;
use serde::{Deserialize, Serialize};

const ROWS_PER_GROUP: f64 = 4.0;
/// Keeps a product of many estimates finite.
const MAX_ROWS: f64 = 1e18;
/// The assumed size of a value whose type has no fixed width.
const VARIABLE_WIDTH_BYTES: usize = 32;

/// A guess at how many rows a plan yields.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowEstimate {
    /// The rows that there would be with no filter.
    unfiltered: f64,
    /// The share of those rows that filters keep.
    selectivity: f64,
}

impl RowEstimate {
    /// The share of rows kept by `=`, and by `IN` and `LIKE` unless they are negated.
    pub const MATCH_SELECTIVITY: f64 = 0.2;
    /// The share of rows kept by `<`, `<=`, `>` or `>=` with a literal on the right.
    pub const RANGE_SELECTIVITY: f64 = 0.4;
    /// The share of rows kept by any other condition. `AND` multiplies the shares of its sides, and
    /// `OR` adds them, up to 1.
    pub const DEFAULT_SELECTIVITY: f64 = 0.7;

    /// This many rows, of which no filter has dropped any. Use it for a source, for the sum of a
    /// union's inputs, and for the product of a cross join's.
    pub fn whole(rows: f64) -> Self {
        Self {
            unfiltered: rows.min(MAX_ROWS),
            selectivity: 1.0,
        }
    }

    /// After a filter that keeps this share of the rows.
    pub fn filtered(self, share: f64) -> Self {
        Self {
            selectivity: self.selectivity * share,
            ..self
        }
    }

    /// After an equi-join that has these rows on its left.
    pub fn joined(self, right: Self, join_type: JoinType) -> Self {
        let selectivity = match join_type {
            JoinType::LeftSemi => return self.filtered(right.selectivity),
            JoinType::RightSemi => return right.filtered(self.selectivity),
            JoinType::LeftAnti | JoinType::LeftMark => return self,
            JoinType::RightAnti | JoinType::RightMark => return right,
            JoinType::Inner => self.selectivity * right.selectivity,
            JoinType::Left => self.selectivity,
            JoinType::Right => right.selectivity,
            JoinType::Full => self.selectivity.max(right.selectivity),
        };
        Self {
            unfiltered: self.unfiltered.max(right.unfiltered),
            selectivity,
        }
    }

    /// After a group by this many keys. With no keys there is one group.
    pub fn grouped(self, keys: usize) -> Self {
        if keys == 0 {
            Self::whole(1.0)
        } else {
            Self::whole(self.rows() / ROWS_PER_GROUP)
        }
    }

    /// After a limit to `max_rows`.
    pub fn limited(self, max_rows: usize) -> Self {
        Self::whole(self.rows().min(max_rows as f64))
    }

    /// The number of rows.
    pub fn rows(self) -> f64 {
        self.unfiltered * self.selectivity
    }

    /// The number of rows that there would be with no filter.
    pub fn unfiltered_rows(self) -> f64 {
        self.unfiltered
    }

    /// The size of the rows in memory, if they have this schema.
    pub fn bytes(self, schema: &Schema) -> usize {
        let row_bytes: usize = schema
            .fields()
            .iter()
            .map(|field| field.data_type().primitive_width())
            .map(|width| width.unwrap_or(VARIABLE_WIDTH_BYTES))
            .sum();
        (self.rows() * row_bytes.max(1) as f64) as usize
    }
}
