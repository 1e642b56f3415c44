//! SQL as tokens, the form in which parameters are bound and names are respelled.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use sqlparser::ast::{self, Visit, Visitor};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::{Error, Location, Params, Result, Value, unknown_name};

// Planning and evaluation recurse over the tree, and every operator may add a level to it.
const MAX_OPERATORS: usize = 20_000;
const MAX_DEPTH: usize = 256;

/// The text of an expression or a query, with the values of its parameters.
#[derive(Clone, Debug)]
pub struct SqlText {
    text: Arc<str>,
    tokens: Result<Arc<[TokenWithSpan]>>,
    params: Params,
    location: Location,
    /// Whether `location` is the text's first character, so that a word can be pointed at.
    verbatim: bool,
}

impl SqlText {
    pub(crate) fn new(text: &str, location: Location, verbatim: bool) -> Self {
        let tokens = match Tokenizer::new(&GenericDialect, text).tokenize_with_location() {
            Ok(tokens) => Ok(tokens
                .into_iter()
                .filter(|token| !matches!(token.token, Token::Whitespace(_)))
                .collect()),
            Err(error) => Err(Error::mistake(format!(
                "cannot read `{text}`: {}",
                error.message.to_lowercase()
            ))),
        };
        Self {
            text: text.into(),
            tokens,
            params: Params::new(),
            location,
            verbatim,
        }
    }

    fn tokens(&self) -> &[TokenWithSpan] {
        self.tokens.as_deref().unwrap_or_default()
    }

    /// Where it was written.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Where `word` first stands in it.
    pub fn locate(&self, word: &str) -> Location {
        let is_word = |token: &&TokenWithSpan| match &token.token {
            Token::Word(found) => found.value.eq_ignore_ascii_case(word),
            Token::Placeholder(found) => found == word,
            _ => false,
        };
        match self
            .tokens()
            .iter()
            .find(is_word)
            .map(|token| token.span.start)
        {
            Some(start) if self.verbatim && start.line == 1 => Location {
                column: self.location.column + start.column as usize - 1,
                ..self.location.clone()
            },
            _ => self.location.clone(),
        }
    }

    /// Its names and keywords.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.tokens().iter().filter_map(|token| match &token.token {
            Token::Word(word) => Some(word.value.as_str()),
            _ => None,
        })
    }

    /// What it has in single quotes.
    pub fn literals(&self) -> impl Iterator<Item = &str> {
        self.tokens().iter().filter_map(|token| match &token.token {
            Token::SingleQuotedString(text) => Some(text.as_str()),
            _ => None,
        })
    }

    /// The values of the parameters that it uses.
    pub fn params(&self) -> &Params {
        &self.params
    }

    /// The names of the parameters that it uses.
    pub fn placeholders(&self) -> impl Iterator<Item = &str> {
        self.tokens().iter().filter_map(|token| match &token.token {
            Token::Placeholder(name) => name.strip_prefix('$'),
            _ => None,
        })
    }

    /// Gives `$name` a value, unless it has one or is not used.
    pub fn bind(&mut self, name: &str, value: &Value) {
        if self.placeholders().any(|used| used == name) {
            self.params
                .entry(name.into())
                .or_insert_with(|| value.clone());
        }
    }

    /// The first parameter without a value is a mistake. `known` are the names to suggest in its place.
    pub fn check_bound<'a>(&self, known: impl IntoIterator<Item = &'a str>) -> Result<()> {
        match self
            .placeholders()
            .find(|name| !self.params.contains_key(*name))
        {
            Some(name) => {
                Err(unknown_name("parameter", name, known).at(&self.locate(&format!("${name}"))))
            }
            None => Ok(()),
        }
    }

    /// Whether it calls a function whose value differs from run to run.
    pub fn is_volatile(&self) -> bool {
        const BARE: [&str; 5] = [
            "current_date",
            "current_time",
            "current_timestamp",
            "localtime",
            "localtimestamp",
        ];
        const CALLED: [&str; 5] = ["now", "today", "random", "rand", "uuid"];
        let mut tokens = self.tokens().iter().map(|token| &token.token).peekable();
        while let Some(token) = tokens.next() {
            let Token::Word(word) = token else { continue };
            let name = word.value.to_lowercase();
            if BARE.contains(&&*name)
                || CALLED.contains(&&*name) && tokens.peek() == Some(&&Token::LParen)
            {
                return true;
            }
        }
        false
    }

    /// Parses it whole, with parameters as literals and each name as `respell` gives it.
    pub(crate) fn parse<T: Visit>(
        &self,
        respell: &dyn Fn(&str) -> Option<String>,
        parse: impl FnOnce(&mut Parser<'_>) -> Result<T, ParserError>,
    ) -> Result<T> {
        let tokens = self
            .tokens
            .clone()
            .map_err(|error| error.at(&self.location))?;
        if let Some(date) = tokens.array_windows().find_map(bare_date) {
            return Err(Error::mistake(format!("`{date}` would be a subtraction"))
                .with_hint(format!(
                    "for the date, put it in single quotes: `date '{date}'`"
                ))
                .at(&self.location));
        }
        let is_operator = |token: &&TokenWithSpan| match &token.token {
            Token::Word(word) => word.keyword != Keyword::NoKeyword,
            other => !matches!(
                other,
                Token::Comma | Token::Number(..) | Token::SingleQuotedString(_)
            ),
        };
        if tokens.iter().filter(is_operator).count() > MAX_OPERATORS {
            return Err(self.too_large(&format!("has over {MAX_OPERATORS} operators")));
        }
        let tokens = tokens.iter().flat_map(|TokenWithSpan { token, span }| {
            self.expand(token, respell)
                .into_iter()
                .map(|token| TokenWithSpan::new(token, *span))
        });
        let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens.collect());
        let parsed =
            parse(&mut parser).and_then(|tree| parser.expect_token(&Token::EOF).map(|_| tree));
        match parsed {
            Ok(tree) if tree.visit(&mut Depth(0)).is_continue() => Ok(tree),
            Ok(_) | Err(ParserError::RecursionLimitExceeded) => {
                Err(self.too_large("is nested too deeply"))
            }
            Err(ParserError::ParserError(why) | ParserError::TokenizerError(why)) => {
                let why = why
                    .split(" at Line:")
                    .next()
                    .unwrap_or_default()
                    .replace("Expected:", "expected");
                let why = why.replace("found:", "found").replace("EOF", "the end");
                Err(Error::mistake(format!("cannot read `{self}`: {why}")).at(&self.location))
            }
        }
    }

    fn expand(&self, token: &Token, respell: &dyn Fn(&str) -> Option<String>) -> Vec<Token> {
        let mut token = token.clone();
        match &mut token {
            Token::Placeholder(name) => {
                if let Some(value) = name
                    .strip_prefix('$')
                    .and_then(|name| self.params.get(name))
                {
                    return value.tokens();
                }
            }
            Token::Word(word) => {
                if let Some(spelling) = respell(&word.value) {
                    word.value = spelling;
                }
            }
            _ => {}
        }
        vec![token]
    }

    fn too_large(&self, how: &str) -> Error {
        Error::mistake(format!("this SQL {how}"))
            .with_hint("cut it into several steps")
            .at(&self.location)
    }
}

/// A date that has lost its quotes, perhaps to YAML.
fn bare_date(tokens: &[TokenWithSpan; 5]) -> Option<String> {
    use Token::{Minus, Number};
    let [
        Number(year, _),
        Minus,
        Number(month, _),
        Minus,
        Number(day, _),
    ] = tokens.each_ref().map(|token| &token.token)
    else {
        return None;
    };
    let is_unspaced = tokens
        .array_windows()
        .all(|[one, next]| one.span.end == next.span.start);
    (is_unspaced && [year, month, day].map(String::len) == [4, 2, 2])
        .then(|| format!("{year}-{month}-{day}"))
}

struct Depth(usize);

impl Visitor for Depth {
    type Break = ();

    fn pre_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<()> {
        self.0 += 1;
        if self.0 > MAX_DEPTH {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn post_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<()> {
        self.0 -= 1;
        ControlFlow::Continue(())
    }
}

impl fmt::Display for SqlText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self
                .text
                .lines()
                .map(str::trim)
                .collect::<Vec<_>>()
                .join(" "),
        )
    }
}

/// Its meaning alone: spacing and comments leave no trace.
impl Serialize for SqlText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let tokens: Vec<String> = self
            .tokens()
            .iter()
            .map(|token| token.token.to_string())
            .collect();
        (tokens, &self.params).serialize(serializer)
    }
}
