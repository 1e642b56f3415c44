//! The argument of `join`.

use serde::{Deserialize, Serialize};

use super::strings;

/// How to join two pipes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Join {
    /// Pairs of a left and a right field that must be equal.
    pub on: Vec<(String, String)>,
    /// The join type.
    pub how: How,
    /// Whether a null key matches a null key.
    pub nulls: Nulls,
    /// The suffix for a right field whose name the left side has too; `_right` by default.
    pub suffix: String,
}

impl Join {
    /// An inner join on fields that have the same name on both sides.
    pub fn on(fields: impl IntoIterator<Item: Into<String>>) -> Self {
        Self::on_pairs(
            strings(fields)
                .into_iter()
                .map(|field| (field.clone(), field)),
        )
    }

    /// An inner join on pairs of a left and a right field.
    pub fn on_pairs<L: Into<String>, R: Into<String>>(
        pairs: impl IntoIterator<Item = (L, R)>,
    ) -> Self {
        let on = pairs
            .into_iter()
            .map(|(left, right)| (left.into(), right.into()))
            .collect();
        Self {
            on,
            how: How::Inner,
            nulls: Nulls::Differ,
            suffix: "_right".into(),
        }
    }

    /// A cross join: every left row with every right row.
    pub fn cross() -> Self {
        Self::on([""; 0]).how(How::Cross)
    }

    /// Sets the join type.
    #[must_use]
    pub fn how(self, how: How) -> Self {
        Self { how, ..self }
    }

    /// Lets a null key match a null key.
    #[must_use]
    pub fn nulls_match(self) -> Self {
        Self {
            nulls: Nulls::Match,
            ..self
        }
    }
}

/// Which rows come out of a join.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum How {
    /// The pairs that match.
    #[default]
    Inner,
    /// The pairs that match, and the left rows with no match.
    Left,
    /// The pairs that match, and the right rows with no match.
    Right,
    /// The pairs that match, and the rows of either side with no match.
    Full,
    /// The left rows that have a match, each once.
    Semi,
    /// The left rows with no match.
    Anti,
    /// All pairs.
    Cross,
    /// Each left row with the right row that is in force at its time, or else with nulls. The last
    /// pair of `on` is the time: the match is the latest right row that is not later.
    Asof,
}

/// Whether null keys match each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Nulls {
    /// A null key matches nothing, as in SQL.
    #[default]
    Differ,
    /// A null key matches a null key.
    Match,
}
