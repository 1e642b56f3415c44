//! The arguments of steps that take several.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::verbs::strings;
use crate::{Error, FieldType, ReadOptions, Result, WriteOptions};

/// Files to read, and how.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Source {
    /// Files, folders, globs or URLs.
    pub paths: Vec<String>,
    /// How to read them.
    pub options: ReadOptions,
}

impl Source {
    /// Several paths, read with these options.
    pub fn new(paths: impl IntoIterator<Item: Into<String>>, options: ReadOptions) -> Self {
        Self {
            paths: strings(paths),
            options,
        }
    }
}

impl<P: Into<String>> From<P> for Source {
    fn from(path: P) -> Self {
        Self::new([path], ReadOptions::default())
    }
}

/// A file or a folder to write, and how.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Sink {
    /// A path or URL. One that ends in `/` is a folder.
    pub path: String,
    /// How to write it.
    pub options: WriteOptions,
}

impl Sink {
    /// A path, written with these options.
    pub fn new(path: impl Into<String>, options: WriteOptions) -> Self {
        Self {
            path: path.into(),
            options,
        }
    }

    /// Whether it is a folder of parts.
    pub fn is_folder(&self) -> bool {
        self.path.ends_with('/') || !self.options.partition_by.is_empty()
    }
}

impl<P: Into<String>> From<P> for Sink {
    fn from(path: P) -> Self {
        Self::new(path, WriteOptions::default())
    }
}

/// Where bad rows go, and how many are too many.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Trap {
    /// The file for them.
    pub path: String,
    /// The most that the flow survives. By default it fails once they are over both 100 and 5%.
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

/// A number of bad rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(try_from = "String", into = "String")]
pub enum Tolerance {
    /// So many.
    Rows(u64),
    /// So many in a hundred.
    Percent(f64),
}

impl FromStr for Tolerance {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = match text.strip_suffix('%') {
            Some(share) => share
                .trim()
                .parse()
                .ok()
                .filter(|share| (0.0..=100.0).contains(share))
                .map(Self::Percent),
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

/// A regular expression whose named groups become fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Parse {
    /// The text field to match.
    pub field: String,
    /// The regular expression.
    pub pattern: String,
    /// Types for groups; the others are text.
    #[serde(default)]
    pub types: BTreeMap<String, FieldType>,
    /// Values that mean null.
    #[serde(default)]
    pub nulls: Vec<String>,
    /// How dates and timestamps are spelled, such as `%d/%b/%Y:%H:%M:%S %z`.
    #[serde(default)]
    pub date_format: Option<String>,
}

impl Parse {
    /// Matches `field` against `pattern`.
    pub fn new(field: impl Into<String>, pattern: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            pattern: pattern.into(),
            ..Self::default()
        }
    }

    /// Gives a group a type.
    #[must_use]
    pub fn typed(mut self, group: impl Into<String>, field_type: FieldType) -> Self {
        self.types.insert(group.into(), field_type);
        self
    }
}

/// How to cut a text into tokens. One of `on` and `pattern` is set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Split {
    /// The text field to cut.
    pub field: String,
    /// The separator, as a literal.
    #[serde(default)]
    pub on: Option<String>,
    /// The separator, as a regular expression.
    #[serde(default)]
    pub pattern: Option<String>,
    /// The field for the token.
    #[serde(rename = "as")]
    pub token: String,
}

impl Split {
    /// Cuts `field` at a literal separator.
    pub fn on(
        field: impl Into<String>,
        separator: impl Into<String>,
        token: impl Into<String>,
    ) -> Self {
        Self {
            field: field.into(),
            on: Some(separator.into()),
            pattern: None,
            token: token.into(),
        }
    }

    /// Cuts `field` at each match of a regular expression.
    pub fn pattern(
        field: impl Into<String>,
        separator: impl Into<String>,
        token: impl Into<String>,
    ) -> Self {
        Self {
            field: field.into(),
            on: None,
            pattern: Some(separator.into()),
            token: token.into(),
        }
    }
}

/// Which fields to turn into rows. One of `fields` and `except` is set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Unpivot {
    /// These fields.
    #[serde(default)]
    pub fields: Option<Vec<String>>,
    /// All fields but these.
    #[serde(default)]
    pub except: Option<Vec<String>>,
    /// The field for each one's name; `name` by default.
    #[serde(default)]
    pub name: Option<String>,
    /// The field for each one's value; `value` by default.
    #[serde(default)]
    pub value: Option<String>,
}

impl Unpivot {
    /// Turns these fields into rows.
    pub fn fields(fields: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            fields: Some(strings(fields)),
            except: None,
            name: None,
            value: None,
        }
    }

    /// Turns all fields but these into rows.
    pub fn except(fields: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            fields: None,
            except: Some(strings(fields)),
            name: None,
            value: None,
        }
    }

    /// Names the two new fields.
    #[must_use]
    pub fn to(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        Self {
            name: Some(name.into()),
            value: Some(value.into()),
            ..self
        }
    }
}

/// How to join two pipes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Join {
    /// Pairs of a left and a right field that must be equal.
    pub on: Vec<(String, String)>,
    /// Which rows come out.
    pub how: How,
    /// Whether a null key matches a null key.
    pub nulls: Nulls,
    /// What is added to a right field whose name the left has too.
    pub suffix: String,
}

impl Join {
    /// An inner join on fields that both sides name alike.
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

    /// Every left row with every right row.
    pub fn cross() -> Self {
        Self::on([""; 0]).how(How::Cross)
    }

    /// Sets which rows come out.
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
    /// Those, and the left rows with no match.
    Left,
    /// Those, and the right rows with no match.
    Right,
    /// Those, and the rows of either side with no match.
    Full,
    /// The left rows that have a match, each once.
    Semi,
    /// The left rows with no match.
    Anti,
    /// All pairs.
    Cross,
}

/// Whether null keys match each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Nulls {
    /// They do not, as in SQL.
    #[default]
    Differ,
    /// They do.
    Match,
}

/// A field to order by, written as in `amount desc`. Nulls come last either way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String")]
pub struct SortKey {
    /// The field.
    pub field: String,
    /// Whether the largest comes first.
    pub descending: bool,
}

impl<T: Into<String>> From<T> for SortKey {
    fn from(text: T) -> Self {
        let text = text.into();
        let (field, descending) = match text.trim().rsplit_once(' ') {
            Some((field, direction)) if direction.eq_ignore_ascii_case("desc") => (field, true),
            Some((field, direction)) if direction.eq_ignore_ascii_case("asc") => (field, false),
            _ => (text.as_str(), false),
        };
        Self {
            field: field.trim().into(),
            descending,
        }
    }
}

impl fmt::Display for SortKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}",
            self.field,
            if self.descending { " desc" } else { "" }
        )
    }
}

/// A program to stream rows through.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Command {
    /// The program and its arguments. No shell sees them.
    pub run: Vec<String>,
    /// Types for the fields that it prints; the others are guessed.
    #[serde(default)]
    pub types: BTreeMap<String, FieldType>,
}

impl Command {
    /// Runs a program with arguments.
    pub fn new(run: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            run: strings(run),
            types: BTreeMap::new(),
        }
    }
}
