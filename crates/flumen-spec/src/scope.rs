//! The values that `$name` can have at a place in the file.

use std::cell::RefCell;
use std::collections::BTreeSet;

use flumen_graph::{Error, Expr, Params, Result, SqlText, Step, Value, unknown_name};

use crate::yaml::{Kind, Node, cut_at_comma};

/// The file's parameters, under those that the enclosing `use` steps bind.
#[derive(Clone)]
pub(crate) struct Scope<'a> {
    pub(crate) params: &'a Params,
    pub(crate) bound: Params,
    /// The file's parameters that the flow being built has used so far.
    pub(crate) used: &'a RefCell<BTreeSet<String>>,
}

impl Scope<'_> {
    fn get(&self, name: &str) -> Option<&Value> {
        self.bound.get(name).or_else(|| {
            let value = self.params.get(name)?;
            self.used.borrow_mut().insert(name.into());
            Some(value)
        })
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.bound
            .keys()
            .chain(self.params.keys())
            .map(String::as_str)
    }

    /// A path or an option, with each `$name` or `${name}` replaced by its text and `$$` by `$`.
    pub(crate) fn text(&self, node: &Node) -> Result<String> {
        let (mut replaced, mut rest) = (String::new(), node.text()?);
        while let Some((before, after)) = rest.split_once('$') {
            replaced.push_str(before);
            let Some((name, after)) = reference(after) else {
                replaced.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
                continue;
            };
            let unknown = || unknown_name("parameter", name, self.names()).at(&node.location);
            replaced.push_str(&self.get(name).ok_or_else(unknown)?.to_string());
            rest = after;
        }
        Ok(replaced + rest)
    }

    /// The value that `with` gives to `name`: of that parameter's type if there is one, else guessed.
    pub(crate) fn value(&self, name: &str, node: &Node) -> Result<Value> {
        let passed_on = node
            .text()?
            .strip_prefix('$')
            .and_then(reference)
            .filter(|(_, rest)| rest.is_empty());
        let text = self.text(node)?;
        match (
            passed_on.and_then(|(other, _)| self.get(other)),
            self.params.get(name),
        ) {
            (_, Some(default)) => {
                Value::parse(&text, default.field_type()).map_err(|error| error.at(&node.location))
            }
            (Some(value), None) => Ok(value.clone()),
            (None, None) => Ok(guess(node, &text)),
        }
    }

    /// Gives a step's expressions the values of their parameters.
    pub(crate) fn bind(&self, step: &mut Step) -> Result<()> {
        let (mut bound, paths) = (
            Ok(()),
            if let Step::Sql { tables, .. } = step {
                tables.clone()
            } else {
                Vec::new()
            },
        );
        step.visit_sql(&mut |text: &mut SqlText| {
            for name in text.placeholders().map(String::from).collect::<Vec<_>>() {
                if let Some(value) = self.get(&name) {
                    text.bind(&name, value);
                }
            }
            bound = bound
                .clone()
                .and(text.check_bound(self.names()))
                .and(self.check_literals(text, &paths));
        });
        bound
    }

    /// A parameter inside quotes is not replaced, so the text would match nothing. Only the `paths` of a query may hold one.
    fn check_literals(&self, text: &SqlText, paths: &[String]) -> Result<()> {
        let literals = text
            .literals()
            .filter(|literal| paths.iter().all(|path| path != literal));
        let Some(name) = literals
            .flat_map(references)
            .find(|name| self.names().any(|known| known == *name))
        else {
            return Ok(());
        };
        Err(Error::mistake(format!(
            "inside quotes, `${name}` is plain text and not the parameter"
        ))
        .with_hint(format!(
            "write it without quotes, as in `city = ${name}` or `${name} || '%'`"
        ))
        .at(text.location()))
    }
}

/// A value as its spelling suggests. Quotes make it text.
pub(crate) fn guess(node: &Node, text: &str) -> Value {
    match node.kind {
        Kind::Scalar { quoted: true, .. } => text.into(),
        _ => Value::guess(text),
    }
}

/// Each `$name` in a text.
pub(crate) fn references(text: &str) -> impl Iterator<Item = &str> {
    text.split('$')
        .skip(1)
        .filter_map(|after| Some(reference(after)?.0))
}

/// The name that follows a `$`, and what follows it. `${env:NAME}` is the taps' to resolve.
fn reference(text: &str) -> Option<(&str, &str)> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (name, rest) = match text.strip_prefix('{') {
        Some(braced) => braced.split_once('}')?,
        None => text.split_at(text.find(|c| !is_word(c)).unwrap_or(text.len())),
    };
    (name.chars().all(is_word) && name.starts_with(|c: char| !c.is_numeric()))
        .then_some((name, rest))
}

/// An expression that parses.
pub(crate) fn expr(node: &Node) -> Result<Expr> {
    let text = node.text()?;
    if node.is_null() && text != "null" {
        return Err(node.mistake("an expression is missing here"));
    }
    if text.len() > 1 && text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(node
            .mistake(format!("`{text}` would be a number, without its zeros"))
            .with_hint(format!(
                "YAML takes one pair of quotes for itself, so for text write `\"'{text}'\"`"
            )));
    }
    let expr = Expr::at(text, node.location.clone());
    expr.tree(&|_| None)?;
    Ok(expr)
}

/// The `name: EXPR` pairs of a map.
pub(crate) fn named_exprs(node: &Node) -> Result<Vec<(String, Expr)>> {
    let entries = node.entries()?;
    if let Some([cut, _]) = entries
        .array_windows()
        .find(|[head, tail]| tail.value.is_null() && expr(&head.value).is_err())
    {
        return Err(cut_at_comma(&cut.value));
    }
    entries
        .iter()
        .map(|entry| Ok((entry.name.clone(), expr(&entry.value)?)))
        .collect()
}
