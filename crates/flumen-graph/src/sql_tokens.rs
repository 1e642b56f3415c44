//! Respells the forms of SQL that the parser does not know, and refuses the words of other dialects
//! that it would take for an alias, and so ignore.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan, Word};

use crate::Error;

/// The standard `PIVOT` has no place for the keys that `GROUP BY` lists in DuckDB's. They go after
/// its `DEFAULT ON NULL`, as the arguments of a call of this name.
pub const PIVOT_GROUPS: &str = "__pivot_groups";

/// Kinds of join that are not available.
const UNKNOWN_JOINS: [&str; 5] = ["positional", "paste", "global", "any", "all"];

/// A mistake, with its place in the text.
type TokenResult<T> = Result<T, (Span, Error)>;

pub(crate) fn spell_out(tokens: Vec<TokenWithSpan>) -> TokenResult<Vec<TokenWithSpan>> {
    let mut tokens = spell_out_words(&tokens)?;
    spell_out_struct_types(&mut tokens);
    bracket_grouping_keys(&mut tokens)?;
    if tokens
        .iter()
        .any(|token| is_keyword(token, &[Keyword::PIVOT, Keyword::UNPIVOT]))
    {
        spell_out_pivots(tokens)
    } else {
        Ok(tokens)
    }
}

pub(crate) fn is_keyword(token: &TokenWithSpan, keywords: &[Keyword]) -> bool {
    matches!(&token.token, Token::Word(word) if keywords.contains(&word.keyword))
}

/// Whether the `WITH` query that has its name at this place is `AS MATERIALIZED`. The parser takes
/// that word only in PostgreSQL's dialect, so it is not given it.
pub(crate) fn is_materialized(tokens: &[TokenWithSpan], name: Span) -> bool {
    let rest = &tokens[tokens.partition_point(|token| token.span.start <= name.start)..];
    let after_fields = match rest {
        [open, inside @ ..] if open.token == Token::LParen => inside.get(closing(inside) + 1..),
        _ => Some(rest),
    };
    matches!(after_fields, Some([_as, word, ..]) if is_keyword(word, &[Keyword::MATERIALIZED]))
}

/// Whether a token is this word, in any letter case and with no quotes.
fn is_word(token: &TokenWithSpan, wanted: &str) -> bool {
    matches!(&token.token, Token::Word(word)
        if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

/// The tokens for some keywords and symbols, which have spaces between them.
fn words(text: &str, span: Span) -> impl Iterator<Item = TokenWithSpan> {
    text.split(' ').map(move |word| {
        let token = match word {
            "(" => Token::LParen,
            ")" => Token::RParen,
            "*" => Token::Mul,
            _ => Token::make_keyword(word),
        };
        TokenWithSpan::new(token, span)
    })
}

fn spell_out_words(tokens: &[TokenWithSpan]) -> TokenResult<Vec<TokenWithSpan>> {
    let end = TokenWithSpan::new_eof();
    let has_match_condition = tokens
        .iter()
        .any(|token| is_keyword(token, &[Keyword::MATCH_CONDITION]));
    let mut spelled: Vec<TokenWithSpan> = Vec::new();
    for (position, token) in tokens.iter().enumerate() {
        let next = |ahead: usize| tokens.get(position + ahead).unwrap_or(&end);
        if let Some(number) = spelled.last_mut()
            && extend_number(number, token)?
        {
            continue;
        }
        let follows_value = spelled.last().is_some_and(ends_value);
        let starts_join = follows_value && starts_join(next(1), next(2));
        let replacement = match &token.token {
            // The tokenizer reads `0x10` as the bytes `X'10'`, which is one character longer.
            Token::HexStringLiteral(digits)
                if token.span.end.column == token.span.start.column + digits.len() as u64 + 2 =>
            {
                let error = Error::mistake(format!("`0x{digits}` is not a number"));
                let hint = format!("write a number in decimal digits, or bytes as `X'{digits}'`");
                return Err((token.span, error.with_hint(hint)));
            }
            Token::Comma if follows_value && ends_list(next(1), next(2)) => continue,
            // The parser knows only Snowflake's `ASOF`, but notes a `GLOBAL` before any join.
            _ if starts_join && is_word(token, "asof") && !has_match_condition => "GLOBAL",
            _ if starts_join && UNKNOWN_JOINS.iter().any(|kind| is_word(token, kind)) => {
                let error = Error::mistake(format!("a query cannot hold `{token} JOIN`"));
                let hint = "number the rows with `row_number()`, and join with `ON`";
                return Err((token.span, error.with_hint(hint)));
            }
            _ if spelled
                .last()
                .is_some_and(|last| is_keyword(last, &[Keyword::AS]))
                && starts_materialized(&tokens[position..]) =>
            {
                continue;
            }
            _ if let Some(error) = refusal(token, next(1), next(2)) => {
                return Err((token.span, error));
            }
            _ if follows_value && next(1).token != Token::LParen && is_word(token, "isnull") => {
                "IS NULL"
            }
            _ if follows_value && is_word(token, "notnull") => "IS NOT NULL",
            _ if is_keyword(token, &[Keyword::FROM])
                && has_clauses_but_no_select(&tokens[position + 1..])
                && is_before_query(&spelled) =>
            {
                "SELECT * FROM"
            }
            Token::LParen
                if matches!(&spelled[..], [.., call, filter]
                    if call.token == Token::RParen && is_keyword(filter, &[Keyword::FILTER]))
                    && !is_keyword(next(1), &[Keyword::WHERE]) =>
            {
                "( WHERE"
            }
            Token::Word(word) if is_plain_name(spelled.last(), token, next(1)) => {
                let name = Token::Word(Word {
                    keyword: Keyword::NoKeyword,
                    ..word.clone()
                });
                spelled.push(TokenWithSpan::new(name, token.span));
                continue;
            }
            _ => {
                spelled.push(token.clone());
                continue;
            }
        };
        spelled.extend(words(replacement, token.span));
    }
    Ok(spelled)
}

/// Puts brackets around a key of `ROLLUP`, `CUBE` or `GROUPING SETS` such as `(a + b) * 2`. The
/// parser takes any key that starts with a bracket for a list of keys.
fn bracket_grouping_keys(tokens: &mut Vec<TokenWithSpan>) -> TokenResult<()> {
    let lists = [Keyword::ROLLUP, Keyword::CUBE, Keyword::SETS];
    let ends_key = |token: &TokenWithSpan| matches!(token.token, Token::Comma | Token::RParen);
    for position in (1..tokens.len()).rev() {
        if tokens[position].token != Token::LParen || !is_keyword(&tokens[position - 1], &lists) {
            continue;
        }
        let mut before = position;
        while let Some([_, open, ..]) = tokens.get(before..) {
            let (start, span) = (before + 1, open.span);
            if is_keyword(&tokens[position - 1], &[Keyword::SETS]) {
                refuse_nested_sets(&tokens[start..])?;
            }
            let mut end = start + find_outside_brackets(&tokens[start..], ends_key);
            if open.token == Token::LParen && start + closing(&tokens[start + 1..]) + 2 < end {
                tokens.insert(end, TokenWithSpan::new(Token::RParen, span));
                tokens.insert(start, TokenWithSpan::new(Token::LParen, span));
                end += 2;
            }
            if tokens
                .get(end)
                .is_none_or(|token| token.token != Token::Comma)
            {
                break;
            }
            before = end;
        }
    }
    Ok(())
}

/// Refuses an element of `GROUPING SETS` that stands for several sets. The parser would take it for
/// a call of a function.
fn refuse_nested_sets(element: &[TokenWithSpan]) -> TokenResult<()> {
    let [first, second, ..] = element else {
        return Ok(());
    };
    let is_rollup_or_cube =
        is_keyword(first, &[Keyword::ROLLUP, Keyword::CUBE]) && second.token == Token::LParen;
    let is_sets = is_keyword(first, &[Keyword::GROUPING]) && is_keyword(second, &[Keyword::SETS]);
    if is_rollup_or_cube || is_sets {
        let message = "`GROUPING SETS` cannot hold `ROLLUP`, `CUBE` or other `GROUPING SETS`";
        let hint = "list each set: `ROLLUP (a, b)` is `(a, b), (a), ()`";
        return Err((first.span, Error::mistake(message).with_hint(hint)));
    }
    Ok(())
}

/// Whether a word is a name here, though the parser would take it for a keyword of some dialect.
fn is_plain_name(
    before: Option<&TokenWithSpan>,
    word: &TokenWithSpan,
    next: &TokenWithSpan,
) -> bool {
    use Keyword::{
        AS, BY, CLUSTER, CONNECT, DISTRIBUTE, EXCLUDE, FROM, INTERVAL, LATERAL, MINUS, SAMPLE,
        SORT, START, TOP, VIEW, WITH,
    };
    let follows = |token: Token| before.is_some_and(|before| before.token == token);
    let follows_keyword = |keyword| before.is_some_and(|before| is_keyword(before, &[keyword]));
    let Token::Word(word) = &word.token else {
        return false;
    };
    match word.keyword {
        // A chained call, as in `name.trim()`, has no syntax of its own.
        _ if follows(Token::Period) => next.token == Token::LParen,
        SORT | CLUSTER | DISTRIBUTE | CONNECT => !is_keyword(next, &[BY]),
        START => !is_keyword(next, &[WITH]),
        VIEW => !follows_keyword(LATERAL),
        TOP | SAMPLE => !matches!(next.token, Token::Number(..) | Token::LParen),
        EXCLUDE | MINUS => follows(Token::Comma),
        // After a value or a member's name, it is a type.
        INTERVAL
            if follows(Token::DoubleColon)
                || follows_keyword(AS)
                || before.is_some_and(ends_value) =>
        {
            false
        }
        INTERVAL => {
            let enders = [Token::Comma, Token::EOF, Token::Eq, Token::Lt, Token::Gt];
            enders.contains(&next.token) || is_keyword(next, &[AS, FROM])
        }
        _ => false,
    }
}

/// Whether the tokens start with `MATERIALIZED (` or `NOT MATERIALIZED (`.
fn starts_materialized(tokens: &[TokenWithSpan]) -> bool {
    let start = usize::from(is_keyword(&tokens[0], &[Keyword::NOT]));
    matches!(&tokens[start..], [word, open, ..]
        if is_keyword(word, &[Keyword::MATERIALIZED]) && open.token == Token::LParen)
}

/// The error for a clause of DuckDB's that starts with these tokens and is not available.
fn refusal(first: &TokenWithSpan, second: &TokenWithSpan, third: &TokenWithSpan) -> Option<Error> {
    use Keyword::{CURRENT, EXCLUDE, GROUP, ROW, SAMPLE, TIES, USING};
    let excludes_rows = (is_keyword(second, &[CURRENT]) && is_keyword(third, &[ROW]))
        || (is_keyword(second, &[GROUP, TIES]) && third.token == Token::RParen);
    let (clause, hint) = if is_keyword(first, &[EXCLUDE]) && excludes_rows {
        (
            "`EXCLUDE` in a frame",
            "subtract the row's own value, or use two frames that end and start beside it",
        )
    } else if is_keyword(first, &[USING])
        && is_keyword(second, &[SAMPLE])
        && (matches!(third.token, Token::Number(..)) || is_word(third, "reservoir"))
    {
        (
            "`USING SAMPLE`",
            "use the step `sample`, or write `ORDER BY random() LIMIT n`",
        )
    } else {
        return None;
    };
    Some(Error::mistake(format!("a query cannot hold {clause}")).with_hint(hint))
}

/// The parser knows the type `STRUCT(a int)` only as `STRUCT<a int>`.
fn spell_out_struct_types(tokens: &mut [TokenWithSpan]) {
    // Where the type ends that the tokens are inside of.
    let mut type_end = 0;
    for position in 1..tokens.len() {
        let [before, word, open, inside @ ..] = &tokens[position - 1..] else {
            break;
        };
        let is_type = position < type_end
            || before.token == Token::DoubleColon
            || is_keyword(before, &[Keyword::AS]);
        if is_type && is_keyword(word, &[Keyword::STRUCT]) && open.token == Token::LParen {
            let end = position + 2 + closing(inside);
            if let Some(close) = tokens.get_mut(end) {
                close.token = Token::Gt;
                tokens[position + 1].token = Token::Lt;
                type_end = type_end.max(end);
            }
        }
    }
}

/// The parser ends a query that starts with `FROM` after its tables, unless `SELECT` follows them.
fn has_clauses_but_no_select(after_from: &[TokenWithSpan]) -> bool {
    use Keyword::{EXCEPT, GROUP, HAVING, INTERSECT, QUALIFY, SELECT, UNION, WHERE, WINDOW};
    let is_clause =
        |token: &TokenWithSpan| is_keyword(token, &[WHERE, GROUP, HAVING, WINDOW, QUALIFY]);
    let next = find_outside_brackets(after_from, |token| {
        is_clause(token)
            || is_keyword(token, &[SELECT, UNION, EXCEPT, INTERSECT])
            || [Token::RParen, Token::VerticalBarRightAngleBracket].contains(&token.token)
    });
    after_from.get(next).is_some_and(is_clause)
}

/// Whether a query starts after these tokens.
fn is_before_query(tokens: &[TokenWithSpan]) -> bool {
    use Keyword::{ALL, BY, DISTINCT, EXCEPT, INTERSECT, NAME, SELECT, UNION};
    let Some(last) = tokens.last() else {
        return true;
    };
    let mut earlier = tokens.iter().rev();
    if last.token != Token::RParen {
        let opener = earlier.find(|token| !is_keyword(token, &[ALL, DISTINCT, BY, NAME]));
        return last.token == Token::LParen
            || opener.is_some_and(|word| is_keyword(word, &[UNION, EXCEPT, INTERSECT]));
    }
    // The bracket ends either a `WITH` clause or an item.
    let mut depth = 0;
    for token in earlier {
        match token.token {
            Token::RParen => depth += 1,
            Token::LParen if depth == 0 => break,
            Token::LParen => depth -= 1,
            _ if depth == 0 && is_keyword(token, &[SELECT]) => return false,
            _ => {}
        }
    }
    true
}

/// The tokenizer cuts `1_000.5` into `1`, `_000` and `.5`. Returns whether `part` has been added to
/// the number before it.
fn extend_number(number: &mut TokenWithSpan, part: &TokenWithSpan) -> TokenResult<bool> {
    let Token::Number(digits, _) = &mut number.token else {
        return Ok(false);
    };
    if number.span.end != part.span.start || number.span == part.span {
        return Ok(false);
    }
    let is_digits =
        |group: &str| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit());
    match &part.token {
        Token::Number(fraction, _) if fraction.starts_with('.') => digits.push_str(fraction),
        Token::Word(word) if word.quote_style.is_none() && word.keyword == Keyword::NoKeyword => {
            let groups = word.value.strip_prefix('_');
            if !groups.is_some_and(|groups| groups.split('_').all(is_digits)) {
                let error = Error::mistake(format!("`{digits}{word}` is not a number"));
                let hint = "write only digits, or put `AS` before a name";
                return Err((number.span, error.with_hint(hint)));
            }
            digits.push_str(&word.value.replace('_', ""));
        }
        _ => return Ok(false),
    }
    number.span.end = part.span.end;
    Ok(true)
}

/// Whether a token may be the end of a value or a table, so that an alias may follow.
fn ends_value(token: &TokenWithSpan) -> bool {
    use Keyword::{
        AND, AS, BY, CASE, DISTINCT, ELSE, FROM, HAVING, JOIN, NOT, ON, OR, SELECT, THEN, WHEN,
        WHERE,
    };
    let openers = [
        AND, AS, BY, CASE, DISTINCT, ELSE, FROM, HAVING, JOIN, NOT, ON, OR, SELECT, THEN, WHEN,
        WHERE,
    ];
    match token.token {
        Token::Word(_) => !is_keyword(token, &openers),
        Token::RParen | Token::RBracket | Token::RBrace | Token::Number(..) => true,
        Token::SingleQuotedString(_) | Token::Placeholder(_) => true,
        _ => false,
    }
}

fn starts_join(first: &TokenWithSpan, second: &TokenWithSpan) -> bool {
    use Keyword::{FULL, INNER, JOIN, LEFT, RIGHT};
    is_keyword(first, &[JOIN])
        || (is_keyword(first, &[INNER, LEFT, RIGHT, FULL]) && second.token != Token::LParen)
}

/// Whether a comma before these tokens ends its list.
fn ends_list(first: &TokenWithSpan, second: &TokenWithSpan) -> bool {
    use Keyword::{BY, GROUP, HAVING, ORDER, WHERE};
    let closers = [
        Token::RParen,
        Token::RBracket,
        Token::RBrace,
        Token::SemiColon,
    ];
    closers.contains(&first.token)
        || is_keyword(first, &[WHERE, HAVING])
        || (is_keyword(first, &[GROUP, ORDER]) && is_keyword(second, &[BY]))
        || (is_keyword(first, &[Keyword::LIMIT]) && matches!(second.token, Token::Number(..)))
}

/// Rewrites DuckDB's statements `PIVOT t ON …` and `UNPIVOT t ON …` in the standard's form, from the
/// last to the first, so that one inside another is done before it.
fn spell_out_pivots(mut tokens: Vec<TokenWithSpan>) -> TokenResult<Vec<TokenWithSpan>> {
    use Keyword::{EXCEPT, INTERSECT, LIMIT, OFFSET, ON, ORDER, PIVOT, UNION, UNPIVOT};
    for start in (0..tokens.len()).rev() {
        if !is_keyword(&tokens[start], &[PIVOT, UNPIVOT]) {
            continue;
        }
        // The standard's form follows a table, and has a `FOR` in its brackets.
        let inside = tokens.get(start + 2..).unwrap_or_default();
        let inside = &inside[..closing(inside)];
        let is_bracketed = tokens
            .get(start + 1)
            .is_some_and(|next| next.token == Token::LParen);
        if is_bracketed && split_at(inside, &[Keyword::FOR]).1.is_some() {
            if let (before, Some([_by, keys @ ..])) = split_at(inside, &[Keyword::GROUP]) {
                let clause = start + 2 + before.len()..start + 2 + inside.len();
                let spelled = pivot_groups(keys, tokens[start].span);
                tokens.splice(clause, spelled);
            }
            continue;
        }
        let has_nulls_clause = tokens
            .get(start + 2)
            .is_some_and(|next| is_keyword(next, &[Keyword::NULLS]));
        let is_at_query =
            start == 0 || [Token::LParen, Token::RParen].contains(&tokens[start - 1].token);
        if has_nulls_clause || !is_at_query {
            continue;
        }
        let rest = &tokens[start + 1..];
        let length = find_outside_brackets(rest, |token| {
            [Token::RParen, Token::SemiColon].contains(&token.token)
                || is_keyword(token, &[ORDER, LIMIT, OFFSET, UNION, EXCEPT, INTERSECT])
        });
        let (table, Some(clauses)) = split_at(&rest[..length], &[ON]) else {
            continue;
        };
        let span = tokens[start].span;
        let mut spelled = Vec::from_iter(words("SELECT * FROM", span));
        spelled.extend_from_slice(table);
        if is_keyword(&tokens[start], &[PIVOT]) {
            push_pivot(&mut spelled, clauses, span);
        } else {
            push_unpivot(&mut spelled, clauses, span)?;
        }
        tokens.splice(start..=start + length, spelled);
    }
    Ok(tokens)
}

/// `clauses` are `columns [IN (values)] [USING aggregates] [GROUP BY keys]`.
fn push_pivot(spelled: &mut Vec<TokenWithSpan>, clauses: &[TokenWithSpan], span: Span) {
    let (clauses, keys) = split_at(clauses, &[Keyword::GROUP]);
    let (clauses, calls) = split_at(clauses, &[Keyword::USING]);
    let (columns, values) = split_at(clauses, &[Keyword::IN]);
    let mut push = |before: &str, tokens: &[TokenWithSpan]| {
        spelled.extend(words(before, span));
        spelled.extend_from_slice(tokens);
    };
    match calls {
        Some(calls) => push("PIVOT (", calls),
        None => push("PIVOT ( count ( * )", &[]),
    }
    push("FOR (", columns);
    match values {
        Some(values) => push(") IN", values),
        None => push(") IN ( ANY )", &[]),
    }
    if let Some([_by, keys @ ..]) = keys {
        spelled.extend(pivot_groups(keys, span));
    }
    spelled.extend(words(")", span));
}

fn pivot_groups(keys: &[TokenWithSpan], span: Span) -> Vec<TokenWithSpan> {
    let mut spelled = Vec::from_iter(words(&format!("DEFAULT ON NULL ( {PIVOT_GROUPS} ("), span));
    spelled.extend_from_slice(keys);
    spelled.extend(words(") )", span));
    spelled
}

/// `clauses` are `fields [INTO NAME name VALUE values]`.
fn push_unpivot(
    spelled: &mut Vec<TokenWithSpan>,
    clauses: &[TokenWithSpan],
    span: Span,
) -> TokenResult<()> {
    let (fields, names) = split_at(clauses, &[Keyword::INTO]);
    let defaults =
        ["name", "value"].map(|name| TokenWithSpan::new(Token::make_word(name, Some('"')), span));
    let (name, values) = match names {
        None => (&defaults[0], &defaults[1..]),
        Some([first, name, second, values @ ..])
            if is_word(first, "name") && is_keyword(second, &[Keyword::VALUE, Keyword::VALUES]) =>
        {
            (name, values)
        }
        Some(_) => return Err((span, Error::mistake("write `INTO NAME name VALUE value`"))),
    };
    spelled.extend(words("UNPIVOT ( (", span));
    spelled.extend_from_slice(values);
    spelled.extend(words(") FOR", span));
    spelled.push(name.clone());
    spelled.extend(words("IN (", span));
    spelled.extend_from_slice(fields);
    spelled.extend(words(") )", span));
    Ok(())
}

/// The tokens before a keyword that is outside all brackets, and those after it if it is there.
fn split_at<'t>(
    tokens: &'t [TokenWithSpan],
    keywords: &[Keyword],
) -> (&'t [TokenWithSpan], Option<&'t [TokenWithSpan]>) {
    let position = find_outside_brackets(tokens, |token| is_keyword(token, keywords));
    (&tokens[..position], tokens.get(position + 1..))
}

/// The position of the bracket that closes one before the tokens, or else their length.
fn closing(tokens: &[TokenWithSpan]) -> usize {
    find_outside_brackets(tokens, |token| token.token == Token::RParen)
}

/// The position of the first token that passes `test`, or else the length.
fn find_outside_brackets(tokens: &[TokenWithSpan], test: impl Fn(&TokenWithSpan) -> bool) -> usize {
    let mut depth = 0;
    for (position, token) in tokens.iter().enumerate() {
        match token.token {
            _ if depth == 0 && test(token) => return position,
            Token::LParen | Token::LBracket | Token::LBrace => depth += 1,
            Token::RParen | Token::RBracket | Token::RBrace => depth -= 1,
            _ => {}
        }
    }
    tokens.len()
}
