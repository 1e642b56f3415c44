//! The read options that say how values are spelled.

use flumen_base::{Error, Result};
use flumen_graph::ReadOptions;
use flumen_kernels::TextCell;
use serde::{Deserialize, Serialize};

use super::date_format::DateFormat;
use super::number::DecimalMark;
use super::trim::trim;
use crate::defaults::is_default;

/// The options that concern single values, validated, in a form that can be serialised.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ValueOptions {
    #[serde(skip_serializing_if = "is_default")]
    nulls: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub decimal: Option<DecimalMark>,
    #[serde(skip_serializing_if = "is_default")]
    thousands: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    date_format: Option<String>,
}

impl ValueOptions {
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

    /// The same options, but with a decimal point and no thousands marks.
    pub fn standard_numbers(self) -> Self {
        Self {
            decimal: Some(DecimalMark::Point),
            thousands: Some(String::new()),
            ..self
        }
    }
}

/// [`ValueOptions`] with the date format compiled.
#[derive(Clone, Debug, Default)]
pub(crate) struct ValueRules {
    nulls: Vec<String>,
    pub decimal: Option<DecimalMark>,
    pub thousands: Option<String>,
    pub date_format: Option<DateFormat>,
    /// Whether `$9.00` and `12%` are refused even where a number is declared.
    pub bare_numbers: bool,
}

impl ValueRules {
    pub fn new(value_options: &ValueOptions) -> Result<Self> {
        let ValueOptions {
            nulls,
            decimal,
            thousands,
            date_format,
        } = value_options.clone();
        Ok(Self {
            nulls,
            decimal,
            thousands,
            date_format: date_format.as_deref().map(DateFormat::new).transpose()?,
            bare_numbers: false,
        })
    }

    /// The rules for values as Flumen prints them.
    pub fn standard() -> Self {
        Self {
            decimal: Some(DecimalMark::Point),
            ..Self::default()
        }
    }

    pub fn has_nulls(&self) -> bool {
        !self.nulls.is_empty()
    }

    /// Whether the `nulls` option lists this value. `-999` also covers `-999.0`.
    pub fn is_null(&self, text: &[u8]) -> bool {
        self.nulls
            .iter()
            .any(|null| match trim(text).strip_prefix(null.as_bytes()) {
                Some([]) => true,
                // Exactly three zeros may be a group of thousands.
                Some([b'.' | b',', zeros @ ..]) if !matches!(zeros.len(), 0 | 3) => {
                    zeros.iter().all(|zero| *zero == b'0') && null.parse::<i64>().is_ok()
                }
                _ => text == null.as_bytes(),
            })
    }

    /// Makes null the cells that the `nulls` option lists.
    pub fn apply_nulls(&self, bytes: &[u8], cells: &mut [TextCell]) {
        if self.has_nulls() {
            for cell in cells {
                if self.is_null(cell.text(bytes)) {
                    *cell = TextCell::NULL;
                }
            }
        }
    }
}
