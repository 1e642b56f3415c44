//! Derives `flumen.schema.json` from the parser's types.

use schemars::generate::SchemaSettings;
use schemars::transform::transform_subschemas;
use schemars::{Schema, json_schema};
use serde_json::{Value, json};

use crate::grammar;

/// The shapes that `grammar` gives to values.
#[expect(dead_code, reason = "only their shapes are used")]
pub(crate) mod shapes {
    use std::borrow::Cow;

    pub(crate) use flumen_graph::{
        Command, FieldType, How, Missing, Nulls, Parse, Split, Trap, Unpivot,
    };
    use flumen_graph::{ReadOptions, WriteOptions};
    use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

    use crate::grammar::{self, Use};

    pub(crate) type Pairs<T> = std::collections::BTreeMap<String, T>;
    /// Another pipe, by name or as steps.
    pub(crate) type Other = Either<Either<String, Use<'static>>, List<Step>>;

    #[derive(JsonSchema)]
    #[schemars(untagged, inline)]
    pub(crate) enum Either<A, B> {
        Short(A),
        Full(B),
    }

    /// A list for which its one item cannot stand.
    pub(crate) struct List<T>(T);

    impl<T: JsonSchema> JsonSchema for List<T> {
        fn schema_name() -> Cow<'static, str> {
            format!("{}s", T::schema_name()).into()
        }

        fn json_schema(generator: &mut SchemaGenerator) -> Schema {
            json_schema!({ "type": "array", "items": generator.subschema_for::<T>(), "minItems": 1 })
        }
    }

    #[derive(JsonSchema)]
    #[schemars(deny_unknown_fields)]
    pub(crate) struct Read {
        /// A file, folder, glob or URL, or a list of them.
        path: Vec<String>,
        #[schemars(flatten)]
        options: ReadOptions,
    }

    #[derive(JsonSchema)]
    #[schemars(deny_unknown_fields)]
    pub(crate) struct Write {
        /// A file, or a folder if it ends in `/`.
        path: String,
        #[schemars(flatten)]
        options: WriteOptions,
    }

    /// Other keys are the operation's own options.
    #[derive(JsonSchema)]
    pub(crate) struct Apply {
        /// The name under which the operation was registered.
        op: String,
        /// The keys of a Buffer's groups.
        by: Option<Vec<String>>,
        /// The order of the rows in a Buffer's groups.
        order: Option<Vec<String>>,
    }

    pub(crate) struct Step;

    impl JsonSchema for Step {
        fn schema_name() -> Cow<'static, str> {
            "Step".into()
        }

        fn json_schema(generator: &mut SchemaGenerator) -> Schema {
            let described =
                grammar::steps(generator)
                    .into_iter()
                    .map(|(name, about, mut shape)| {
                        shape.insert("description".into(), about.into());
                        (name.to_owned(), shape.to_value())
                    });
            json_schema!({
                "type": "object",
                "properties": described.collect::<serde_json::Map<_, _>>(),
                "additionalProperties": false,
                "minProperties": 1,
                "maxProperties": 1,
            })
        }
    }
}

/// Allows what the parser does beyond serde's types: any scalar is text, one item stands for a list of it, and
/// `$name` for any scalar.
fn loosen(schema: &mut Schema) {
    transform_subschemas(&mut loosen, schema);
    schema.remove("default");
    schema.remove("format");
    let types = schema.get("type").map_or(Vec::new(), |types| {
        types.as_array().cloned().unwrap_or(vec![types.clone()])
    });
    let is = |name: &str| types.iter().any(|known| known == name);
    let is_exact = ["pattern", "const", "minItems"]
        .iter()
        .any(|key| schema.get(*key).is_some());
    let also = match schema.get("items") {
        _ if is_exact => return,
        Some(item) => item.clone(),
        None if is("integer")
            || is("number")
            || is("boolean")
            || ["oneOf", "enum"]
                .iter()
                .any(|key| schema.get(*key).is_some()) =>
        {
            json!({ "type": "string", "pattern": r"\$" })
        }
        None if is("string") => {
            schema.insert(
                "type".into(),
                types
                    .iter()
                    .cloned()
                    .chain(["number".into(), "boolean".into()])
                    .collect(),
            );
            return;
        }
        None => return,
    };
    let description = schema.remove("description");
    *schema = json_schema!({ "anyOf": [schema, also] });
    schema
        .ensure_object()
        .extend(description.map(|description| ("description".into(), description)));
}

/// What [`JSON_SCHEMA`](crate::JSON_SCHEMA) must hold.
pub fn derive_json_schema() -> String {
    // The draft that editors support best.
    let mut schema = SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<grammar::File<'_>>();
    loosen(&mut schema);
    schema.insert("title".into(), "Flumen pipeline".into());
    format!("{:#}\n", Value::from(schema))
}
