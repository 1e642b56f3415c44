//! Reading the values of parameters from YAML: single values, lists and secrets.

use flumen_graph::{FieldType, Result, Secret, Value};

use crate::yaml::{YamlKind, YamlNode};

/// Gives the text of a scalar, perhaps with parameters replaced in it.
pub(crate) type TextReader<'a> = dyn Fn(&YamlNode) -> Result<String> + 'a;

/// Reads a scalar or a list, and guesses its type from its spelling.
pub(crate) fn read_value(node: &YamlNode, text_of: &TextReader<'_>) -> Result<Value> {
    let YamlKind::List(items) = &node.kind else {
        let text = text_of(node)?;
        let secret = Secret::from_reference(&text);
        return Ok(secret.map_or_else(|| guess_value(node, &text), Value::from));
    };
    let texts = item_texts(items, text_of)?;
    let guessed = std::iter::zip(items.iter(), &texts).map(|(item, text)| guess_value(item, text));
    // As in a field of a file, values of mixed kinds are all text.
    Value::list(guessed).or_else(|_| Value::list(texts.clone()))
}

/// Reads a value that takes the place of `default`, and so must have its type.
pub(crate) fn read_value_like(
    default: &Value,
    node: &YamlNode,
    text_of: &TextReader<'_>,
) -> Result<Value> {
    let field_type = default.field_type();
    let value = match (default.items(), &node.kind) {
        (None, _) => parse_single(&text_of(node)?, field_type),
        (Some([]), YamlKind::List(_)) => read_value(node, text_of),
        (Some([]), _) => Value::list([read_value(node, text_of)?]),
        (Some(_), _) => {
            let texts = item_texts(node.items(), text_of)?;
            let items = texts.iter().map(|text| Value::parse(text, field_type));
            items.collect::<Result<Vec<_>>>().and_then(Value::list)
        }
    };
    value.map_err(|error| error.at(&node.location))
}

fn item_texts(items: &[YamlNode], text_of: &TextReader<'_>) -> Result<Vec<String>> {
    let text_of_item = |item: &YamlNode| {
        if item.is_null() {
            let error = item.mistake("a list cannot hold null");
            return Err(error.with_hint("if it is text, quote it"));
        }
        text_of(item)
    };
    items.iter().map(text_of_item).collect()
}

/// Reads one value of a type. For text, `${env:NAME}` is a secret.
pub(crate) fn parse_single(text: &str, field_type: FieldType) -> Result<Value> {
    match Secret::from_reference(text) {
        Some(secret) if field_type == FieldType::Text => Ok(secret.into()),
        _ => Value::parse(text, field_type),
    }
}

/// Guesses a value's type from its spelling. A quoted value is text.
pub(crate) fn guess_value(node: &YamlNode, text: &str) -> Value {
    match node.kind {
        YamlKind::Scalar { quoted: true, .. } => text.into(),
        _ => Value::guess(text),
    }
}
