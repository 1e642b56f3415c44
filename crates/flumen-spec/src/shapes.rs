//! Types that only describe the shapes of values for the JSON Schema. `grammar` combines them.

#![expect(dead_code, reason = "no value of these types is ever made")]

use std::borrow::Cow;
use std::collections::BTreeMap;

use flumen_graph::{ReadOptions, WriteOptions};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

/// A map with any keys.
pub(crate) type MapOf<T> = BTreeMap<String, T>;

// A value with a short form and a full form. A doc comment here would become a description.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub(crate) enum Either<A, B> {
    Short(A),
    Full(B),
}

/// A list that must be written as one, even if it has a single item.
pub(crate) struct StrictList<T>(T);

impl<T: JsonSchema> JsonSchema for StrictList<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}s", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "array", "items": generator.subschema_for::<T>(), "minItems": 1 })
    }
}

#[derive(JsonSchema)]
#[schemars(rename = "Read", deny_unknown_fields)]
pub(crate) struct ReadShape {
    /// A file, folder, glob or URL, or a list of them.
    path: Vec<String>,
    #[schemars(flatten)]
    options: ReadOptions,
}

#[derive(JsonSchema)]
#[schemars(rename = "Write", deny_unknown_fields)]
pub(crate) struct WriteShape {
    /// A file, or a folder if it ends in `/`.
    path: String,
    #[schemars(flatten)]
    options: WriteOptions,
}

/// Other keys are the operation's own options.
#[derive(JsonSchema)]
#[schemars(rename = "Apply")]
pub(crate) struct ApplyShape {
    /// The name under which the operation was registered.
    op: String,
    /// The keys of a Buffer's groups.
    by: Option<Vec<String>>,
    /// The order of the rows in a Buffer's groups.
    order: Option<Vec<String>>,
}
