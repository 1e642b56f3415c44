//! Derives `flumen.schema.json` from the parser's types.

use schemars::generate::SchemaSettings;
use schemars::transform::transform_subschemas;
use schemars::{Schema, json_schema};
use serde_json::{Value, json};

use crate::grammar::FileKeys;

/// Widens a schema by what the parser accepts beyond serde's types: any scalar is text, a single
/// item stands for a list, and `$name` stands for any scalar.
fn loosen(schema: &mut Schema) {
    transform_subschemas(&mut loosen, schema);
    schema.remove("default");
    schema.remove("format");
    if has_any_key(schema, &["pattern", "const", "minItems"]) {
        return;
    }
    let mut types = match schema.get("type") {
        Some(Value::Array(types)) => types.clone(),
        Some(single) => vec![single.clone()],
        None => Vec::new(),
    };
    let has_type = |name: &str| types.iter().any(|known| known == name);
    let is_other_scalar = ["integer", "number", "boolean"].into_iter().any(has_type);
    if let Some(item) = schema.get("items").cloned() {
        add_alternative(schema, item);
    } else if is_other_scalar || has_any_key(schema, &["oneOf", "enum"]) {
        add_alternative(schema, json!({ "type": "string", "pattern": r"\$" }));
    } else if has_type("string") {
        types.extend(["number".into(), "boolean".into()]);
        schema.insert("type".into(), types.into());
    }
}

fn has_any_key(schema: &Schema, keys: &[&str]) -> bool {
    keys.iter().any(|key| schema.get(*key).is_some())
}

/// Makes a schema accept `alternative` too. The description stays outermost, where editors find it.
fn add_alternative(schema: &mut Schema, alternative: Value) {
    let description = schema.remove("description");
    *schema = json_schema!({ "anyOf": [schema, alternative] });
    if let Some(description) = description {
        schema.insert("description".into(), description);
    }
}

/// Derives the text that [`JSON_SCHEMA`](crate::JSON_SCHEMA) must hold.
pub fn derive_json_schema() -> String {
    // Draft 7 is the one that editors support best.
    let mut schema = SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<FileKeys<'_>>();
    loosen(&mut schema);
    schema.insert("title".into(), "Flumen pipeline".into());
    format!("{:#}\n", Value::from(schema))
}
