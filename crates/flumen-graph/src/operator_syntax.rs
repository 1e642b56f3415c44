//! The operators that the parser lacks, or binds otherwise than DuckDB and PostgreSQL do.
//!
//! On the parser's scale, `*` has the precedence 40, `+` has 30, and comparisons have 20.

use sqlparser::ast::{BinaryOperator, Expr, UnaryOperator};
use sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

const POWER: u8 = 41;
/// Above `||`, so that `'#' || doc->>'id'` means what it seems to.
const JSON_ARROW: u8 = 26;
const CONCATENATION: u8 = 25;
const PATTERN: u8 = 19;

pub(crate) fn next_precedence(parser: &Parser<'_>) -> Option<u8> {
    match parser.peek_tokens_ref().map(|next| &next.token) {
        [Token::Caret, _] | [Token::Mul, Token::Mul] => Some(POWER),
        [
            Token::Arrow | Token::LongArrow | Token::HashArrow | Token::HashLongArrow,
            _,
        ] => Some(JSON_ARROW),
        [
            Token::StringConcat | Token::AtArrow | Token::ArrowAt | Token::CaretAt,
            _,
        ] => Some(CONCATENATION),
        _ => is_glob_next(parser).then_some(PATTERN),
    }
}

/// `-2 ^ 2` is 4.
pub(crate) fn parse_negation(parser: &mut Parser<'_>) -> Option<Result<Expr, ParserError>> {
    parser.consume_token(&Token::Minus).then(|| {
        Ok(Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr: Box::new(parser.parse_subexpr(POWER)?),
        })
    })
}

/// Parses `name: value`, if that is the next item of a `SELECT`.
pub(crate) fn parse_prefix_alias(parser: &mut Parser<'_>) -> Option<Result<Expr, ParserError>> {
    let next = parser.peek_tokens_ref().map(|next| &next.token);
    if !matches!(next, [Token::Word(_), Token::Colon]) || !is_start_of_item(parser) {
        return None;
    }
    Some(parser.parse_identifier().and_then(|name| {
        parser.advance_token();
        let expr = Box::new(parser.parse_expr()?);
        Ok(Expr::Named { expr, name })
    }))
}

fn is_start_of_item(parser: &Parser<'_>) -> bool {
    let before = (0..parser.index()).rev();
    let mut before = before.map(|index| &parser.token_at(index).token);
    match before.next() {
        Some(Token::Comma) => {}
        Some(word) if is_keyword(word, Keyword::DISTINCT) => {}
        word => return word.is_some_and(|word| is_keyword(word, Keyword::SELECT)),
    }
    let mut depth = 0;
    let clause = before.find(|token| {
        depth += nesting(token);
        let is_clause = [Keyword::SELECT, Keyword::BY].map(|clause| is_keyword(token, clause));
        depth > 0 || (depth == 0 && is_clause.contains(&true))
    });
    clause.is_some_and(|clause| is_keyword(clause, Keyword::SELECT))
}

/// How a token changes the depth of brackets.
pub(crate) fn nesting(token: &Token) -> i32 {
    match token {
        Token::LParen | Token::LBracket | Token::LBrace => 1,
        Token::RParen | Token::RBracket | Token::RBrace => -1,
        _ => 0,
    }
}

/// Parses `**`, `GLOB`, and `IN` before a list or a text. The last two become custom operators of
/// those names.
pub(crate) fn parse_infix(
    parser: &mut Parser<'_>,
    left: &Expr,
    precedence: u8,
) -> Option<Result<Expr, ParserError>> {
    let negation = negation_length(parser);
    let [word, operand] =
        [negation, negation + 1].map(|ahead| &parser.peek_nth_token_ref(ahead).token);
    let not = if negation == 0 { "" } else { "NOT " };
    let (op, length) = match (word, operand) {
        (Token::Mul, Token::Mul) => (BinaryOperator::PGExp, 2),
        _ if is_glob_next(parser) => (BinaryOperator::Custom(format!("{not}GLOB")), negation + 1),
        _ if is_keyword(word, Keyword::IN)
            && *operand != Token::LParen
            && !is_keyword(operand, Keyword::UNNEST) =>
        {
            (BinaryOperator::Custom(format!("{not}IN")), negation + 1)
        }
        _ => return None,
    };
    for _ in 0..length {
        parser.advance_token();
    }
    Some(
        parser
            .parse_subexpr(precedence)
            .map(|right| Expr::BinaryOp {
                left: Box::new(left.clone()),
                op,
                right: Box::new(right),
            }),
    )
}

pub(crate) fn is_keyword(token: &Token, keyword: Keyword) -> bool {
    matches!(token, Token::Word(word) if word.keyword == keyword)
}

/// 1 if the next token is `NOT`, and otherwise 0.
fn negation_length(parser: &Parser<'_>) -> usize {
    is_keyword(&parser.peek_token_ref().token, Keyword::NOT).into()
}

/// `glob` is an alias unless a value follows it.
fn is_glob_next(parser: &Parser<'_>) -> bool {
    let ahead = negation_length(parser);
    let is_glob = matches!(&parser.peek_nth_token_ref(ahead).token,
        Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("glob"));
    is_glob
        && match &parser.peek_nth_token_ref(ahead + 1).token {
            Token::SingleQuotedString(_) | Token::LParen => true,
            Token::Word(word) => !RESERVED_FOR_COLUMN_ALIAS.contains(&word.keyword),
            _ => false,
        }
}
