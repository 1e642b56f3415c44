//! The argument of `trap`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Where bad rows go, and how many are too many.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Trap {
    /// The file that the bad rows are written to.
    pub path: String,
    /// The most bad rows to tolerate. By default a flow fails once they exceed both 100 and 5%.
    #[serde(default)]
    pub max: Option<Tolerance>,
}

impl<P: Into<String>> From<P> for Trap {
    fn from(path: P) -> Self {
        Self {
            path: path.into(),
            max: None,
        }
    }
}

/// A limit on bad rows, such as `10` or `1%`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(try_from = "String", into = "String")]
pub enum Tolerance {
    /// A number of rows.
    Rows(u64),
    /// A percentage of the rows.
    Percent(f64),
}

impl FromStr for Tolerance {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = match text.strip_suffix('%') {
            Some(number) => match number.trim().parse() {
                Ok(percent @ 0.0..=100.0) => Some(Self::Percent(percent)),
                _ => None,
            },
            None => text.parse().ok().map(Self::Rows),
        };
        parsed.ok_or_else(|| {
            Error::mistake(format!(
                "`{text}` is neither a count nor a share such as `1%`"
            ))
        })
    }
}

impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rows(rows) => write!(f, "{rows}"),
            Self::Percent(share) => write!(f, "{share}%"),
        }
    }
}

impl TryFrom<String> for Tolerance {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Tolerance> for String {
    fn from(tolerance: Tolerance) -> Self {
        tolerance.to_string()
    }
}
