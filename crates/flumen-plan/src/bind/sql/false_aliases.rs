//! Refuses words of other dialects that the parser would take for an alias, and so ignore.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use flumen_graph::{Error, Result};

/// Kinds of join that the parser does not know.
const UNKNOWN_JOINS: [&str; 5] = ["positional", "paste", "asof", "any", "all"];

/// Checks the text of a query that has parsed.
pub(super) fn refuse_false_aliases(query: &str) -> Result<()> {
    let mut tokens = Tokenizer::new(&GenericDialect, query)
        .tokenize_with_location()
        .unwrap_or_default();
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    tokens.push(TokenWithSpan::new_eof());
    for [before, token, after] in tokens.array_windows() {
        let Token::Word(word) = &token.token else {
            continue;
        };
        if word.quote_style.is_some() {
            continue;
        }
        let is_attached = before.span.end == token.span.start;
        let lower_case = word.value.to_lowercase();
        if let Token::Number(digits, _) = &before.token
            && is_attached
            && word.keyword == Keyword::NoKeyword
        {
            return Err(Error::mistake(format!("`{digits}{word}` is not a number"))
                .with_hint("write only digits, or put `AS` before a name"));
        }
        if !ends_value(&before.token) {
            continue;
        }
        if ["isnull", "notnull"].contains(&&*lower_case) && after.token != Token::LParen {
            return Err(Error::mistake(format!("a query cannot hold `{word}`"))
                .with_hint("write `IS NULL` or `IS NOT NULL`"));
        }
        if UNKNOWN_JOINS.contains(&&*lower_case) && starts_join(&after.token) {
            return Err(Error::mistake(format!("a query cannot hold `{word} JOIN`"))
                .with_hint("number the rows with `row_number()`, and join with `ON`"));
        }
    }
    Ok(())
}

/// Whether a token may be the end of a value or a table, so that an alias may follow.
fn ends_value(token: &Token) -> bool {
    const OPENERS: [&str; 16] = [
        "AND", "AS", "BY", "CASE", "DISTINCT", "ELSE", "FROM", "HAVING", "JOIN", "NOT", "ON", "OR",
        "SELECT", "THEN", "WHEN", "WHERE",
    ];
    match token {
        Token::Word(word) => !OPENERS.contains(&&*word.to_string().to_uppercase()),
        Token::RParen | Token::RBracket | Token::Number(..) | Token::SingleQuotedString(_) => true,
        _ => false,
    }
}

fn starts_join(token: &Token) -> bool {
    use Keyword::{FULL, INNER, JOIN, LEFT, RIGHT};
    matches!(token, Token::Word(word) if [JOIN, INNER, LEFT, RIGHT, FULL].contains(&word.keyword))
}
