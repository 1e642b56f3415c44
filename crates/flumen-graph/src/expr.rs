//! Expressions.

use std::fmt;

use serde::Serialize;
use sqlparser::ast;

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
