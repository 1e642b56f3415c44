//! SQL expressions.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use sqlparser::ast;
use sqlparser::keywords::ALL_KEYWORDS;

use crate::{Location, Result, SqlText, Value};

/// An SQL expression over the fields of a row. Steps also accept a `&str` or a `String`.
///
/// Pass values as parameters and not by formatting them into the text, so that they are never
/// parsed as SQL:
///
/// ```
/// use flumen_graph::{Expr, Pipe};
///
/// let city = "Coeur d'Alene";
/// let in_city = Expr::new("location = $city").bind("city", city);
/// let rows = Pipe::read("weather.csv").filter(in_city);
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct Expr(pub(crate) SqlText);

impl Expr {
    /// Creates an expression whose errors point at the caller's line.
    #[track_caller]
    pub fn new(text: &str) -> Self {
        Self(SqlText::new(text, Location::caller(), false))
    }

    /// Creates an expression that was read from a file, with its first character at `location`.
    pub fn at(text: &str, location: Location) -> Self {
        Self(SqlText::new(text, location, true))
    }

    /// Gives the whole text of that file, so that an error finds its line and column even if the
    /// file has the expression indented, folded or in quotes.
    #[must_use]
    pub fn within(mut self, file_text: Arc<str>) -> Self {
        self.0.set_file_text(file_text);
        self
    }

    /// Binds the parameter `$name`, unless it has a value already.
    #[must_use]
    pub fn bind(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.bind(name, &value.into());
        self
    }

    /// The expression's text and parameters.
    pub fn text(&self) -> &SqlText {
        &self.0
    }

    /// Parses the expression, with parameters replaced by their values. `respell` may return
    /// another spelling for each name, such as the letter case that the field has.
    pub fn tree(&self, respell: &dyn Fn(&str) -> Option<String>) -> Result<ast::Expr> {
        self.0.parse(respell, |parser| parser.parse_expr())
    }
}

/// The aggregate `count(*)`: the number of rows in a group.
#[track_caller]
pub fn count() -> Expr {
    Expr::new("count(*)")
}

/// Spells a field's name for use in an expression. The name is put in double quotes unless it is a
/// plain word and not a keyword.
///
/// ```
/// use flumen_graph::sql_name;
///
/// assert_eq!(sql_name("price"), "price");
/// assert_eq!(sql_name("order"), r#""order""#);
/// assert_eq!(sql_name("5\" nail"), r#""5"" nail""#);
/// ```
pub fn sql_name(name: &str) -> String {
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_keyword = ALL_KEYWORDS
        .iter()
        .any(|keyword| keyword.eq_ignore_ascii_case(name));
    if is_word && !is_keyword {
        name.into()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}

impl From<&str> for Expr {
    #[track_caller]
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Expr {
    #[track_caller]
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
