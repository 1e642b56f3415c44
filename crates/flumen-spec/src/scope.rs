//! Parameters: the values that `$name` has at a place in the file, and replacing it in text.

use std::cell::RefCell;
use std::collections::BTreeSet;

use flumen_graph::{Error, Params, Result, SqlText, Step, Value, unknown_name};

use crate::yaml::{YamlKind, YamlNode};

/// The parameters that are visible at a step.
#[derive(Clone)]
pub(crate) struct ParamScope<'a> {
    /// The file's parameters.
    pub(crate) params: &'a Params,
    /// The values that enclosing `use` steps give in `with`. These hide the file's parameters.
    pub(crate) bound: Params,
    /// The file's parameters that the flow being built has used so far.
    pub(crate) used: &'a RefCell<BTreeSet<String>>,
}

impl ParamScope<'_> {
    /// Looks a parameter up, and records the use if it is one of the file's.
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

    /// Reads a path or an option, with each `$name` or `${name}` replaced by its text and `$$` by
    /// `$`.
    pub(crate) fn text(&self, node: &YamlNode) -> Result<String> {
        let mut replaced = String::new();
        let mut rest = node.text()?;
        while let Some((before, after)) = rest.split_once('$') {
            replaced.push_str(before);
            let Some((name, after)) = split_reference(after) else {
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

    /// Reads the value that `with` gives to `name`.
    ///
    /// If the file has a parameter of that name, the value must have its type. Otherwise a lone
    /// `$other` keeps that parameter's type, and the type of anything else is guessed.
    pub(crate) fn with_value(&self, name: &str, node: &YamlNode) -> Result<Value> {
        let text = self.text(node)?;
        if let Some(default) = self.params.get(name) {
            return Value::parse(&text, default.field_type())
                .map_err(|error| error.at(&node.location));
        }
        if let Some((other, "")) = node.text()?.strip_prefix('$').and_then(split_reference)
            && let Some(value) = self.get(other)
        {
            return Ok(value.clone());
        }
        Ok(guess_value(node, &text))
    }

    /// Fails if a parameter has put a reference to a secret into one of these texts.
    pub(crate) fn check_no_secret_in(&self, texts: &[String], node: &YamlNode) -> Result<()> {
        for (name, value) in self.bound.iter().chain(self.params) {
            if texts.iter().any(|text| text.contains(&value.to_string())) {
                value
                    .check_not_secret(name)
                    .map_err(|error| error.at(&node.location))?;
            }
        }
        Ok(())
    }

    /// Binds the parameters in a step's expressions, and returns the first mistake among them.
    pub(crate) fn bind(&self, step: &mut Step) -> Result<()> {
        let tables = match step {
            Step::Sql { tables, .. } => tables.clone(),
            _ => Vec::new(),
        };
        let mut result = Ok(());
        step.visit_sql(&mut |text| {
            if result.is_ok() {
                result = self.bind_text(text, &tables);
            }
        });
        result
    }

    fn bind_text(&self, text: &mut SqlText, tables: &[String]) -> Result<()> {
        let names: Vec<String> = text.placeholders().map(String::from).collect();
        for name in names {
            if let Some(value) = self.get(&name) {
                text.bind(&name, value);
            }
        }
        text.check_bound(self.names())?;
        self.check_literals(text, tables)
    }

    /// Rejects a parameter inside a string literal, where it would not be replaced. The exception
    /// is a path that a query reads as one of its `tables`.
    fn check_literals(&self, text: &SqlText, tables: &[String]) -> Result<()> {
        let quoted_param = text
            .literals()
            .filter(|literal| tables.iter().all(|table| table != literal))
            .flat_map(references)
            .find(|name| self.names().any(|known| known == *name));
        let Some(name) = quoted_param else {
            return Ok(());
        };
        let message = format!("inside quotes, `${name}` is plain text and not the parameter");
        let hint = format!("write it without quotes, as in `city = ${name}` or `${name} || '%'`");
        Err(Error::mistake(message).with_hint(hint).at(text.location()))
    }
}

/// Guesses a value's type from its spelling. A quoted value is text.
pub(crate) fn guess_value(node: &YamlNode, text: &str) -> Value {
    match node.kind {
        YamlKind::Scalar { quoted: true, .. } => text.into(),
        _ => Value::guess(text),
    }
}

/// The name of each `$name` or `${name}` in a text.
pub(crate) fn references(text: &str) -> impl Iterator<Item = &str> {
    text.split('$')
        .skip(1)
        .filter_map(|after| Some(split_reference(after)?.0))
}

/// Splits the text after a `$` into a parameter's name and the rest. `${env:NAME}` is no parameter,
/// and is left for the taps.
fn split_reference(text: &str) -> Option<(&str, &str)> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (name, rest) = match text.strip_prefix('{') {
        Some(braced) => braced.split_once('}')?,
        None => text.split_at(text.find(|c| !is_word(c)).unwrap_or(text.len())),
    };
    (name.chars().all(is_word) && name.starts_with(|c: char| !c.is_numeric()))
        .then_some((name, rest))
}
