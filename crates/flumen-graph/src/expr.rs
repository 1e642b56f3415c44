//! Expressions.

use std::fmt;

use serde::Serialize;
use sqlparser::ast;
use sqlparser::keywords::ALL_KEYWORDS;

use crate::{Location, Result, SqlText, Value};

/// An SQL expression over a row's fields. Steps take anything that converts to one, such as a `&str`.
///
/// ```
/// use flumen_graph::{Expr, Pipe};
///
/// let city = "x' or 'a' = 'a"; // stays a value
/// let rows = Pipe::read("weather.csv").filter(Expr::new("location = $city").bind("city", city));
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct Expr(pub(crate) SqlText);

impl Expr {
    /// An expression written in a program.
    #[track_caller]
    pub fn new(text: &str) -> Self {
        Self(SqlText::new(text, Location::caller(), false))
    }

    /// An expression whose first character stands at `location` in a file.
    pub fn at(text: &str, location: Location) -> Self {
        Self(SqlText::new(text, location, true))
    }

    /// Gives `$name` a value.
    #[must_use]
    pub fn bind(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.bind(name, &value.into());
        self
    }

    /// Its text.
    pub fn text(&self) -> &SqlText {
        &self.0
    }

    /// Its syntax tree, with each name as `respell` gives it.
    pub fn tree(&self, respell: &dyn Fn(&str) -> Option<String>) -> Result<ast::Expr> {
        self.0.parse(respell, |parser| parser.parse_expr())
    }
}

/// The number of rows in a group: `count(*)`.
#[track_caller]
pub fn count() -> Expr {
    Expr::new("count(*)")
}

/// A field's name as an expression spells it: in double quotes, unless it is a plain word and no keyword.
///
/// ```
/// use flumen_graph::sql_name;
///
/// assert_eq!([sql_name("price"), sql_name("order"), sql_name("5\" nail")], ["price", r#""order""#, r#""5"" nail""#]);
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
