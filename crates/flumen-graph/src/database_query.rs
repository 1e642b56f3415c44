//! Parameters in a query that a database runs.

use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{Location, Token, Tokenizer};

use crate::{Error, FieldType, Params, Result, Value, unknown_name};

/// Replaces each `$name` in a [`query`](crate::ReadOptions::query) by its value as a literal, so
/// that the value can never be taken for SQL. Also returns the names that were used.
///
/// ```
/// use flumen_graph::{Params, bind_database_query};
///
/// let params = Params::from([("shop".into(), "Joe's".into())]);
/// let (query, _) = bind_database_query("SELECT * FROM sales WHERE shop = $shop", &params)?;
/// assert_eq!(query, "SELECT * FROM sales WHERE shop = ('Joe''s')");
/// # Ok::<(), flumen_graph::Error>(())
/// ```
pub fn bind_database_query(query: &str, params: &Params) -> Result<(String, Vec<String>)> {
    if !query.contains('$') {
        return Ok((query.into(), Vec::new()));
    }
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, query).tokenize_with_location();
    let tokens =
        tokens.map_err(|error| Error::mistake(format!("cannot read the query: {error}")))?;
    let mut bound = String::new();
    let mut used = Vec::new();
    let mut copied = 0;
    for token in tokens {
        match &token.token {
            Token::Placeholder(text) if let Some(name) = text.strip_prefix('$') => {
                let unknown = || unknown_name("parameter", name, params.keys().map(String::as_str));
                let start = offset_of(token.span.start, query);
                bound += &query[copied..start];
                bound += &literal(name, params.get(name).ok_or_else(unknown)?)?;
                copied = start + text.len();
                used.push(name.into());
            }
            Token::SingleQuotedString(text) => check_names_no_parameter(text, params)?,
            _ => {}
        }
    }
    Ok((bound + &query[copied..], used))
}

fn offset_of(location: Location, text: &str) -> usize {
    let lines_before = text.split_inclusive('\n').take(location.line as usize - 1);
    let line_start: usize = lines_before.map(str::len).sum();
    let characters_before = text[line_start..]
        .chars()
        .take(location.column as usize - 1);
    line_start + characters_before.map(char::len_utf8).sum::<usize>()
}

/// The parentheses keep a value apart from what is before it: a `-` would make a comment of a sign,
/// and an `E` would give a backslash a meaning.
fn literal(name: &str, value: &Value) -> Result<String> {
    use FieldType::{Bool, Decimal, Int};
    if let Some(items) = value.items() {
        if items.is_empty() {
            return Err(Error::mistake(format!(
                "`${name}` is an empty list, which SQL cannot spell"
            )));
        }
        let literals = items.iter().map(|item| literal(name, item));
        return Ok(literals.collect::<Result<Vec<_>>>()?.join(", "));
    }
    let text = value.to_string();
    if text.contains("${env:") {
        return Err(Error::mistake(format!(
            "`${name}` is a secret, which a database would show in its log"
        )));
    }
    Ok(match value.field_type() {
        Bool | Int | Decimal => format!("({text})"),
        FieldType::Float if text.parse().is_ok_and(f64::is_finite) => format!("({text})"),
        _ => format!("('{}')", text.replace('\'', "''")),
    })
}

fn check_names_no_parameter(text: &str, params: &Params) -> Result<()> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let references = text
        .split('$')
        .skip(1)
        .map(|rest| rest.trim_start_matches('{'));
    let mut names = references.filter_map(|rest| rest.split(|c| !is_word(c)).next());
    match names.find(|name| params.contains_key(*name)) {
        Some(name) => Err(Error::mistake(format!(
            "inside quotes, `${name}` is plain text and not the parameter"
        ))
        .with_hint(format!("write it without quotes, as in `day = ${name}`"))),
        None => Ok(()),
    }
}
