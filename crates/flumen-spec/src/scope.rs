//! Parameters: the values that `$name` has at a place in the file, and replacing it in text.

use std::cell::RefCell;
use std::collections::BTreeSet;

use flumen_graph::{
    Error, FieldType, Params, Result, SqlText, Step, Value, bind_database_query, unknown_name,
};

use crate::values::{read_value, read_value_like};
use crate::yaml::{YamlEntry, YamlKind, YamlNode};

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

impl<'a> ParamScope<'a> {
    /// The scope outside any `use`.
    pub(crate) fn new(params: &'a Params, used: &'a RefCell<BTreeSet<String>>) -> Self {
        Self {
            params,
            bound: Params::new(),
            used,
        }
    }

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
            let value = self.get(name).ok_or_else(unknown)?;
            if value.items().is_some() {
                let error = node.mistake(format!("`${name}` is a list, and one value is needed"));
                return Err(error.with_hint("a list can stand for a whole list, or after `IN`"));
            }
            replaced.push_str(&value.to_string());
            rest = after;
        }
        Ok(replaced + rest)
    }

    /// The value of the parameter that a node names, if the node is nothing but `$name`.
    pub(crate) fn lone_param(&self, node: &YamlNode) -> Option<&Value> {
        match split_reference(node.text().ok()?.strip_prefix('$')?)? {
            (name, "") => self.get(name),
            _ => None,
        }
    }

    /// Replaces each of the nodes that is a list parameter by the list's items.
    pub(crate) fn splice_lists(&self, nodes: &[YamlNode]) -> Vec<YamlNode> {
        let mut spliced = Vec::new();
        for node in nodes {
            let Some(items) = self.lone_param(node).and_then(Value::items) else {
                spliced.push(node.clone());
                continue;
            };
            spliced.extend(items.iter().map(|item| YamlNode {
                kind: YamlKind::Scalar {
                    // The item is read like any other text, in which `$$` is a `$`.
                    text: item.to_string().replace('$', "$$"),
                    quoted: item.field_type() == FieldType::Text,
                    file_text: None,
                },
                ..node.clone()
            }));
        }
        spliced
    }

    /// The scope inside a `use` whose `with` has these entries.
    pub(crate) fn with(&self, entries: &[YamlEntry]) -> Result<Self> {
        let mut inner = self.clone();
        for YamlEntry { name, value, .. } in entries {
            let value = self.with_value(name, value)?;
            inner.bound.insert(name.clone(), value);
        }
        Ok(inner)
    }

    /// Reads the value that `with` gives to `name`.
    ///
    /// If the file has a parameter of that name, the value must have its type. Otherwise a lone
    /// `$other` keeps that parameter's type, and the type of anything else is guessed.
    fn with_value(&self, name: &str, node: &YamlNode) -> Result<Value> {
        let lone = self.lone_param(node);
        let mut node = node.clone();
        if matches!(node.kind, YamlKind::List(_)) || lone.and_then(Value::items).is_some() {
            node.kind = YamlKind::List(self.splice_lists(node.items()).into());
        }
        let text_of = |node: &YamlNode| self.text(node);
        match (self.params.get(name), lone) {
            (Some(default), _) => read_value_like(default, &node, &text_of),
            (None, Some(value)) => Ok(value.clone()),
            (None, None) => read_value(&node, &text_of),
        }
    }

    /// Fails if a parameter has put a reference to a secret into one of these texts.
    pub(crate) fn check_no_secret_in(&self, texts: &[String], node: &YamlNode) -> Result<()> {
        for (name, value) in self.bound.iter().chain(self.params) {
            let value = value.to_string();
            if value.contains("${env:") && texts.iter().any(|text| text.contains(&value)) {
                let message =
                    format!("`${name}` is a secret, and anyone can list a program's arguments");
                let hint = "read the variable in the program, which inherits the environment";
                return Err(node.mistake(message).with_hint(hint));
            }
        }
        Ok(())
    }

    /// Reads a query for a database, with each `$name` replaced by a literal.
    pub(crate) fn database_query(&self, node: &YamlNode) -> Result<String> {
        let mut visible = self.params.clone();
        visible.extend(self.bound.clone());
        let bound = bind_database_query(node.text()?, &visible);
        let (query, used) = bound.map_err(|error| error.at(&node.location))?;
        let of_file = used
            .into_iter()
            .filter(|name| !self.bound.contains_key(name));
        self.used.borrow_mut().extend(of_file);
        Ok(query)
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
        // A call such as `read_csv('a.csv')` has its own text as its name.
        let is_path = |literal: &str| {
            let quoted = format!("'{literal}'");
            tables
                .iter()
                .any(|table| table == literal || table.contains(&quoted))
        };
        let quoted_param = text
            .literals()
            .filter(|literal| !is_path(literal))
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
