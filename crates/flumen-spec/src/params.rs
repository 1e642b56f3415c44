//! The `params:` of a pipeline file, and the values that `-p` gives in their place.

use std::cell::RefCell;

use flumen_graph::{Error, Expr, FieldType, Params, Result, Secret, Step, Value, unknown_name};

use crate::expressions::read_expr;
use crate::grammar::ComputedKeys;
use crate::quoting::yaml_value;
use crate::scope::ParamScope;
use crate::values::{parse_single, read_value, read_value_like};
use crate::yaml::{YamlEntry, YamlNode};
use crate::yaml_parser::parse_yaml;

/// Computes an expression that reads no field, in the file's time zone if it has one.
pub type ParamEvaluator<'a> = dyn Fn(Expr, Option<&str>) -> Result<Value> + 'a;

/// The definitions under `params:`, with the values from the command line.
pub(crate) struct ParamDefinitions<'a> {
    entries: &'a [YamlEntry],
    overrides: &'a [(String, String)],
}

impl<'a> ParamDefinitions<'a> {
    /// Fails if an override names no parameter.
    pub fn new(entries: &'a [YamlEntry], overrides: &'a [(String, String)]) -> Result<Self> {
        let names = entries.iter().map(|entry| entry.name.as_str());
        for (name, _) in overrides {
            if !names.clone().any(|known| known == name) {
                return Err(unknown_name("parameter", name, names));
            }
        }
        Ok(Self { entries, overrides })
    }

    /// Reads the parameters that are not computed.
    pub fn read_constants(&self) -> Result<Params> {
        let mut params = Params::new();
        for YamlEntry { name, value, .. } in self.entries {
            if value.is_null() {
                return Err(value
                    .mistake(format!("the parameter `{name}` has no default"))
                    .with_hint("for empty text, write `''`"));
            }
            if !value.is_map() {
                let default = read_value(value, &plain_text)?;
                params.insert(name.clone(), self.overridden(name, default)?);
            }
        }
        Ok(params)
    }

    /// Adds the computed parameters, each of which sees the constants and the ones before it.
    pub fn compute(
        &self,
        params: &mut Params,
        timezone: Option<&str>,
        evaluate: &ParamEvaluator<'_>,
    ) -> Result<()> {
        for YamlEntry { name, value, .. } in self.entries {
            if !value.is_map() {
                continue;
            }
            let node = ComputedKeys::read(value)?.value;
            let expr = bound_expr(node, params)?;
            let computed = evaluate(expr, timezone).map_err(|error| {
                let hint = error.hint().map(String::from);
                let message = format!("the parameter `{name}`: {}", error.message());
                hint.into_iter()
                    .fold(node.mistake(message), Error::with_hint)
            })?;
            params.insert(name.clone(), self.overridden(name, computed)?);
        }
        Ok(())
    }

    /// The last value that the command line gives a parameter, or else its default.
    fn overridden(&self, name: &str, default: Value) -> Result<Value> {
        let mut overrides = self.overrides.iter();
        let Some((_, text)) = overrides.rfind(|(given, _)| given == name) else {
            return Ok(default);
        };
        let value = if default.items().is_some() {
            parse_list(text).and_then(|list| read_value_like(&default, &list, &plain_text))
        } else {
            parse_single(text, default.field_type())
        };
        value.map_err(|error| {
            let error = error.context(format!("the parameter `{name}`"));
            error.without_location()
        })
    }
}

/// Reads a value from the command line for a parameter that no file declares, so that its type must
/// be guessed. If `may_be_list`, a text in brackets is a list.
pub fn guess_argument(text: &str, may_be_list: bool) -> Result<Value> {
    if may_be_list && text.starts_with('[') {
        let list = parse_list(text).and_then(|list| read_value(&list, &plain_text));
        return list.map_err(Error::without_location);
    }
    Ok(Secret::from_reference(text).map_or_else(|| Value::guess(text), Value::from))
}

fn plain_text(node: &YamlNode) -> Result<String> {
    node.text().map(String::from)
}

/// Parses a list from the command line. A text without brackets is a list of one.
fn parse_list(text: &str) -> Result<YamlNode> {
    if text.starts_with('[') {
        return parse_yaml("the command line", text);
    }
    if text.is_empty() || text.contains(',') {
        return Err(Error::mistake(format!("`{text}` is no list"))
            .with_hint(format!("put it in brackets: `[{text}]`")));
    }
    let item = yaml_value(text);
    let is_text = Value::guess(text).field_type() == FieldType::Text;
    let item = if is_text { &item } else { text };
    parse_yaml("the command line", &format!("[{item}]"))
}

/// Reads the expression of a computed parameter, and binds the parameters that it uses.
fn bound_expr(node: &YamlNode, params: &Params) -> Result<Expr> {
    let used = RefCell::default();
    let scope = ParamScope::new(params, &used);
    let mut expr = read_expr(node)?;
    scope.bind(&mut Step::Filter(expr.clone()))?;
    for name in scope.used.take() {
        let value = &params[&name];
        if value.as_secret().is_some() {
            let message = format!("a value that is computed from `${name}` would be no secret");
            let hint = "write the expression in the step that needs it";
            return Err(node.mistake(message).with_hint(hint));
        }
        expr = expr.bind(&name, value.clone());
    }
    Ok(expr)
}
