//! Parses lambdas and list comprehensions. The parser's own lambdas would take `doc -> 'key'` for
//! one.

use sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgumentList, FunctionArguments, Ident, LambdaFunction,
    LambdaFunctionParameter, LambdaSyntax, ObjectName, OneOrManyWithParens,
};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use crate::operator_syntax::{is_keyword, nesting};

/// In a call whose name ends in one of these, an arrow after the first argument makes a lambda.
const LAMBDA_TAKERS: [&str; 5] = ["apply", "filter", "match", "reduce", "transform"];

/// Parses `lambda x, i: …`, `(x, i) -> …` or `[… FOR x IN list IF …]`, if one of them is next.
pub(crate) fn parse_prefix(parser: &mut Parser<'_>) -> Option<Result<Expr, ParserError>> {
    let peek = |ahead| &parser.peek_nth_token_ref(ahead).token;
    let after_names = || after_names(parser, 1);
    let is_arrow_next = match peek(0) {
        Token::LBracket => return is_comprehension(parser).then(|| parse_comprehension(parser)),
        word if is_keyword(word, Keyword::LAMBDA) && *peek(after_names()) == Token::Colon => {
            return Some(parse_lambda(parser, LambdaSyntax::LambdaKeyword));
        }
        Token::LParen => {
            *peek(after_names()) == Token::RParen && *peek(after_names() + 1) == Token::Arrow
        }
        Token::Word(_) => *peek(1) == Token::Arrow,
        _ => false,
    };
    (is_arrow_next && is_place_of_lambda(parser)).then(|| parse_lambda(parser, LambdaSyntax::Arrow))
}

/// How far ahead the first token is that is no word or comma, from `start` on.
fn after_names(parser: &Parser<'_>, start: usize) -> usize {
    let is_name_or_comma = |index: &usize| {
        matches!(
            parser.token_at(parser.index() + index).token,
            Token::Word(_) | Token::Comma
        )
    };
    start + (start..).take_while(is_name_or_comma).count()
}

fn is_place_of_lambda(parser: &Parser<'_>) -> bool {
    let mut before = (0..parser.index())
        .rev()
        .map(|index| &parser.token_at(index).token);
    if before.next() != Some(&Token::Comma) {
        return false;
    }
    let mut depth = 0;
    let opening = before.find(|token| {
        depth += nesting(token);
        depth > 0
    });
    let (Some(Token::LParen), Some(Token::Word(function))) = (opening, before.next()) else {
        return false;
    };
    let name = function.value.to_lowercase();
    LAMBDA_TAKERS.iter().any(|end| name.ends_with(end)) && !name.starts_with("regexp")
}

fn is_comprehension(parser: &Parser<'_>) -> bool {
    let mut depth = 0;
    for index in parser.index().. {
        let token = &parser.token_at(index).token;
        depth += nesting(token);
        match (token, depth) {
            (Token::EOF, _) | (_, 0) | (Token::Comma, 1) => break,
            (word, 1) if is_keyword(word, Keyword::FOR) => return true,
            _ => {}
        }
    }
    false
}

fn parse_lambda(parser: &mut Parser<'_>, syntax: LambdaSyntax) -> Result<Expr, ParserError> {
    let is_bracketed = parser.consume_token(&Token::LParen);
    if syntax == LambdaSyntax::LambdaKeyword {
        parser.advance_token();
    }
    let names = parser.parse_comma_separated(Parser::parse_identifier)?;
    if is_bracketed {
        parser.expect_token(&Token::RParen)?;
    }
    // The colon or the arrow.
    parser.advance_token();
    Ok(lambda(&names, parser.parse_expr()?, syntax))
}

fn lambda(names: &[Ident], body: Expr, syntax: LambdaSyntax) -> Expr {
    let parameter = |name: &Ident| LambdaFunctionParameter {
        name: name.clone(),
        data_type: None,
    };
    let params = match names {
        [name] => OneOrManyWithParens::One(parameter(name)),
        _ => OneOrManyWithParens::Many(names.iter().map(parameter).collect()),
    };
    Expr::Lambda(LambdaFunction {
        params,
        body: Box::new(body),
        syntax,
    })
}

fn parse_comprehension(parser: &mut Parser<'_>) -> Result<Expr, ParserError> {
    parser.expect_token(&Token::LBracket)?;
    let value = parser.parse_expr()?;
    parser.expect_keyword_is(Keyword::FOR)?;
    let names = parser.parse_comma_separated(Parser::parse_identifier)?;
    parser.expect_keyword_is(Keyword::IN)?;
    let mut list = parser.parse_expr()?;
    let apply = |function, list, body| {
        call_of(
            function,
            vec![list, lambda(&names, body, LambdaSyntax::LambdaKeyword)],
        )
    };
    if parser.parse_keyword(Keyword::IF) {
        // After the filter, the positions would no longer be those of the list.
        if names.len() > 1 {
            return Err(ParserError::ParserError(
                "a comprehension with `IF` cannot take the position; use `list_transform`".into(),
            ));
        }
        list = apply("list_filter", list, parser.parse_expr()?);
    }
    parser.expect_token(&Token::RBracket)?;
    Ok(apply("list_transform", list, value))
}

/// A plain call of a function.
pub fn call_of(name: &str, arguments: Vec<Expr>) -> Expr {
    let arguments = arguments
        .into_iter()
        .map(|value| FunctionArg::Unnamed(value.into()));
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::new(name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args: arguments.collect(),
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}
