//! What the options say about how values are spelled.

use flumen_graph::{Error, ReadOptions, Result};
use flumen_kernels::TextCell;
use serde::{Deserialize, Serialize};

use super::moment::DateFormat;
use super::{DecimalMark, trim};
use crate::dialect::is_default;

/// The options that bear on single values, checked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Conventions {
    #[serde(skip_serializing_if = "is_default")]
    nulls: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub decimal: Option<DecimalMark>,
    #[serde(skip_serializing_if = "is_default")]
    thousands: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    date_format: Option<String>,
}

impl Conventions {
    pub fn new(options: &ReadOptions) -> Result<Self> {
        let decimal = match (options.decimal.as_deref(), options.thousands.as_deref()) {
            (Some(decimal), Some(thousands)) if decimal == thousands => {
                return Err(Error::mistake(
                    "`decimal` and `thousands` cannot be the same mark",
                ));
            }
            (_, Some(mark))
                if mark.chars().count() > 1
                    || mark.chars().any(|c| c.is_alphanumeric() || c == '-') =>
            {
                return Err(Error::mistake(format!(
                    "`{mark}` cannot be the mark between thousands"
                ))
                .with_hint("use one character such as `,`, `.` or a space, or `''` for none"));
            }
            (Some("."), _) | (None, Some(",")) => Some(DecimalMark::Point),
            (Some(","), _) | (None, Some(".")) => Some(DecimalMark::Comma),
            (Some(other), _) => {
                return Err(
                    Error::mistake(format!("`{other}` cannot be the decimal mark"))
                        .with_hint("use `.` or `,`"),
                );
            }
            (None, _) => None,
        };
        let ReadOptions {
            nulls,
            thousands,
            date_format,
            ..
        } = options;
        Ok(Self {
            nulls: nulls.clone(),
            decimal,
            thousands: thousands.clone(),
            date_format: date_format.clone(),
        })
    }

    /// With numbers as programs write them.
    pub fn standard_numbers(self) -> Self {
        Self {
            decimal: Some(DecimalMark::Point),
            thousands: Some(String::new()),
            ..self
        }
    }
}

/// [`Conventions`] made ready for use.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    nulls: Vec<String>,
    pub decimal: Option<DecimalMark>,
    pub thousands: Option<String>,
    pub date_format: Option<DateFormat>,
}

impl Rules {
    pub fn new(conventions: &Conventions) -> Result<Self> {
        let Conventions {
            nulls,
            decimal,
            thousands,
            date_format,
        } = conventions.clone();
        Ok(Self {
            nulls,
            decimal,
            thousands,
            date_format: date_format.as_deref().map(DateFormat::new).transpose()?,
        })
    }

    /// For values as Flumen prints them.
    pub fn standard() -> Self {
        Self {
            decimal: Some(DecimalMark::Point),
            ..Self::default()
        }
    }

    pub fn has_nulls(&self) -> bool {
        !self.nulls.is_empty()
    }

    /// Whether `nulls` names a value. `-999` also names `-999.0`.
    pub fn is_null(&self, text: &[u8]) -> bool {
        self.nulls
            .iter()
            .any(|null| match trim(text).strip_prefix(null.as_bytes()) {
                Some([]) => true,
                // Three zeros may be thousands.
                Some([b'.' | b',', zeros @ ..]) if !matches!(zeros.len(), 0 | 3) => {
                    zeros.iter().all(|zero| *zero == b'0') && null.parse::<i64>().is_ok()
                }
                _ => text == null.as_bytes(),
            })
    }

    /// Makes null the cells that `nulls` names.
    pub fn blank_nulls(&self, bytes: &[u8], cells: &mut [TextCell]) {
        if self.has_nulls() {
            cells
                .iter_mut()
                .filter(|cell| self.is_null(cell.text(bytes)))
                .for_each(|cell| *cell = TextCell::NULL);
        }
    }
}
