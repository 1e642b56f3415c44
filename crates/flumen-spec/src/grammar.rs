//! The grammar of a pipeline file: the names of the steps, and the keys of their maps.
//!
//! The parser and the JSON Schema are both generated from the two tables here, so they cannot
//! disagree. In each table, what follows `as` is a value's shape in the schema, and the doc comment
//! is its description.
//!
//! A map is listed here if its values must stay YAML nodes: an expression needs its location, and a
//! pipe must be built. Other options are deserialised straight into the graph's types.

use flumen_graph::Result;
#[cfg(feature = "schema")]
use flumen_graph::{Command, FieldType, How, Missing, Nulls, Parse, Split, Trap, Unpivot};

#[cfg(feature = "schema")]
use crate::shapes::{ApplyShape, Either, MapOf, ReadShape, StrictList, WriteShape};
use crate::yaml::YamlNode;

/// The shape of a step's other input: a pipe as `use` names it, or a list of steps.
#[cfg(feature = "schema")]
type PipeShape = Either<Either<String, UseKeys<'static>>, StrictList<StepShape>>;

/// The shape of a step: a map with one key, which is the step's name.
#[cfg(feature = "schema")]
struct StepShape;

/// Defines `STEP_NAMES`, and the schema of `StepShape`.
macro_rules! steps {
    ($(#[doc = $description:literal] $name:literal as $shape:ty,)*) => {
        pub(crate) const STEP_NAMES: &[&str] = &[$($name),*];

        #[cfg(feature = "schema")]
        impl schemars::JsonSchema for StepShape {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                "Step".into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                let mut properties = serde_json::Map::new();
                $(
                    let mut shape = generator.subschema_for::<$shape>();
                    shape.insert("description".into(), $description.trim().into());
                    properties.insert($name.into(), shape.to_value());
                )*
                schemars::json_schema!({
                    "type": "object",
                    "properties": properties,
                    "additionalProperties": false,
                    "minProperties": 1,
                    "maxProperties": 1,
                })
            }
        }
    };
}

steps! {
    /// Reads a file, folder, glob or URL, or a list of them.
    "read" as Either<Vec<String>, ReadShape>,
    /// Puts a named pipe's steps here, or reads a flow's last sink.
    "use" as Either<String, UseKeys>,
    /// Keeps the rows for which an expression is true.
    "filter" as String,
    /// Appends fields, or replaces them in place, as `name: EXPR`. Each sees the ones before it.
    "derive" as MapOf<String>,
    /// Keeps these fields, in this order.
    "select" as Vec<String>,
    /// Leaves these fields out.
    "drop" as Vec<String>,
    /// Renames fields, as `old: new`.
    "rename" as MapOf<String>,
    /// Changes the types of fields, as `field: TYPE`.
    "cast" as MapOf<FieldType>,
    /// Appends a field per named group of a regular expression.
    "parse" as Parse,
    /// Makes a row of each token of a text.
    "split" as Split,
    /// Makes a row of each element of a list.
    "explode" as String,
    /// Turns fields into rows.
    "unpivot" as Unpivot,
    /// Makes a row of each group: its keys, then its aggregates.
    "group" as GroupKeys,
    /// Keeps the first rows of each group.
    "top" as TopKeys,
    /// Keeps the first row for each value of these fields; `[]` means all fields.
    "distinct" as Vec<String>,
    /// Makes a field of each value of a column.
    "crosstab" as CrosstabKeys,
    /// Joins these rows with those of another pipe.
    "join" as JoinKeys,
    /// Appends the rows of other pipes, matching fields by name.
    "merge" as Either<Vec<PipeShape>, MergeKeys>,
    /// Sorts by fields, as in `[amount desc, id]`.
    "sort" as Vec<String>,
    /// Keeps so many rows.
    "limit" as usize,
    /// Keeps about a share of the rows.
    "sample" as SampleKeys,
    /// Repartitions the rows.
    "partition" as PartitionKeys,
    /// A SELECT over `input`, any named pipe or flow, and 'paths'.
    "sql" as Either<String, QueryKeys>,
    /// Streams each partition through a program, as CSV with a header both ways.
    "command" as Command,
    /// Replaces the rows with what a Python function returns for them, or starts with its rows.
    "python" as Either<String, PythonKeys>,
    /// Applies an operation that a Rust program registered.
    "apply" as Either<String, ApplyShape>,
    /// Makes a bad row of each row for which an expression is not true, or whose key is wrong.
    "assert" as Either<String, Either<UniqueKeys, ReferenceKeys>>,
    /// Catches the bad rows of the steps above it in a file.
    "trap" as Either<String, Trap>,
    /// Writes the rows and passes them on. A path that ends in `/` is a folder.
    "write" as Either<String, WriteShape>,
}

/// The value of a key that must be present.
type RequiredKey<'a> = &'a YamlNode;
/// The value of a key that may be left out.
type OptionalKey<'a> = Option<&'a YamlNode>;

/// Checks that a key is present if it is required.
trait MapKey<'a>: Sized {
    fn take(map: &YamlNode, key: &str, value: Option<&'a YamlNode>) -> Result<Self>;
}

impl<'a> MapKey<'a> for RequiredKey<'a> {
    fn take(map: &YamlNode, key: &str, value: Option<&'a YamlNode>) -> Result<Self> {
        map.require(key, value)
    }
}

impl<'a> MapKey<'a> for OptionalKey<'a> {
    fn take(_: &YamlNode, _: &str, value: Option<&'a YamlNode>) -> Result<Self> {
        Ok(value)
    }
}

/// The key that a field stands for. A keyword of Rust is a raw identifier, such as `r#in`.
fn key_name(field: &str) -> &str {
    field.trim_start_matches("r#")
}

/// Defines a struct for each map, with a field for each key. `read` rejects any other key.
macro_rules! maps {
    ($(
        $name:ident as $schema_name:tt {
            $(#[$description:meta] $key:ident: $kind:ident as $shape:literal,)*
        }
    )*) => {$(
        #[cfg_attr(
            feature = "schema",
            derive(schemars::JsonSchema),
            schemars(rename = $schema_name, deny_unknown_fields)
        )]
        pub(crate) struct $name<'a> {
            $(
                #[$description]
                #[cfg_attr(feature = "schema", schemars(with = $shape))]
                pub(crate) $key: $kind<'a>,
            )*
        }

        impl<'a> $name<'a> {
            pub(crate) fn read(map: &'a YamlNode) -> Result<Self> {
                let [$($key),*] = map.values_of_only([$(key_name(stringify!($key))),*])?;
                Ok(Self { $($key: MapKey::take(map, key_name(stringify!($key)), $key)?),* })
            }
        }
    )*};
}

maps! {
    FileKeys as "File" {
        /// Defaults for `$name`, which `-p name=value` overrides.
        params: OptionalKey as "Option<MapOf<Either<Vec<String>, ComputedKeys>>>",
        /// The zone whose days instants fall on, such as `Europe/Berlin`; UTC by default.
        timezone: OptionalKey as "Option<String>",
        /// Where records and saved work live; `.flumen/` by default.
        state: OptionalKey as "Option<String>",
        /// Paths or globs of files whose pipes and flows are added.
        include: OptionalKey as "Option<Vec<String>>",
        /// Reusable lists of steps. Nothing runs until a flow uses one.
        pipes: OptionalKey as "Option<MapOf<Vec<StepShape>>>",
        /// Lists of steps that end in a `write`, and checks, which end in an `assert`.
        flows: OptionalKey as "Option<MapOf<Vec<StepShape>>>",
    }
    ComputedKeys as "Computed" {
        /// An expression that is computed once for the run, such as `current_date - 1`.
        value: RequiredKey as "String",
    }
    QueryKeys as "QueryFile" {
        /// The file that holds the query.
        file: RequiredKey as "String",
    }
    ReferenceKeys as "Reference" {
        /// The pipe or flow that must have each key, or a list of steps.
        r#in: RequiredKey as "PipeShape",
        /// The keys, as `[field]` or `{field: theirs}`.
        on: RequiredKey as "Either<Vec<String>, MapOf<String>>",
    }
    UseKeys as "Use" {
        /// The pipe's name.
        pipe: RequiredKey as "String",
        /// Values for any `$name` in its steps.
        with: OptionalKey as "Option<MapOf<Vec<String>>>",
    }
    GroupKeys as "Group" {
        /// The keys. With none, all rows are one group.
        by: OptionalKey as "Option<Vec<String>>",
        /// The values of each group, as in `total: sum(amount)`.
        aggregate: OptionalKey as "Option<MapOf<String>>",
    }
    TopKeys as "Top" {
        /// How many rows of each group to keep.
        count: RequiredKey as "usize",
        /// The keys. With none, all rows are one group.
        by: OptionalKey as "Option<Vec<String>>",
        /// Which rows come first, as in `[amount desc, id]`.
        order: OptionalKey as "Option<Vec<String>>",
    }
    CrosstabKeys as "Crosstab" {
        /// The keys of the rows.
        by: OptionalKey as "Option<Vec<String>>",
        /// The field whose values become fields.
        column: RequiredKey as "String",
        /// The aggregate in each cell, such as `sum(amount)`.
        value: RequiredKey as "String",
    }
    JoinKeys as "Join" {
        /// The name of a pipe or a flow, or a list of steps.
        with: RequiredKey as "PipeShape",
        /// The keys, as `[field]` or `{left: right}`.
        on: OptionalKey as "Option<Either<Vec<String>, MapOf<String>>>",
        /// Which rows come out.
        how: OptionalKey as "Option<How>",
        /// Whether a null key matches a null key.
        nulls: OptionalKey as "Option<Nulls>",
        /// What is added to a right field whose name the left has too; `_right` by default.
        suffix: OptionalKey as "Option<String>",
    }
    MergeKeys as "Merge" {
        /// The pipes whose rows are appended.
        pipes: RequiredKey as "Vec<PipeShape>",
        /// What to do when pipes each have a field that another lacks.
        missing: OptionalKey as "Option<Missing>",
    }
    SampleKeys as "Sample" {
        /// The share to keep, from 0 to 1.
        fraction: RequiredKey as "f64",
        /// The same seed always draws the same rows.
        seed: OptionalKey as "Option<u64>",
    }
    PartitionKeys as "Partition" {
        /// The keys. With none, rows are spread evenly.
        by: OptionalKey as "Option<Vec<String>>",
        /// Into how many partitions; the parallelism by default.
        count: OptionalKey as "Option<usize>",
    }
    PythonKeys as "Python" {
        /// The function, as `module:function`.
        function: RequiredKey as "String",
        /// Its keyword arguments.
        with: OptionalKey as "Option<MapOf<serde_json::Value>>",
        /// The keys of the groups that it gets whole; `[]` gives it all rows at once.
        by: OptionalKey as "Option<Vec<String>>",
        /// The order of the rows in a group, as in `[day desc, id]`.
        order: OptionalKey as "Option<Vec<String>>",
        /// Types for the fields that it returns; the others follow from their values.
        types: OptionalKey as "Option<MapOf<FieldType>>",
        /// Stands for what Flumen cannot see, such as a model. Change it when that changes.
        version: OptionalKey as "Option<String>",
        /// The most seconds that one call may take.
        timeout: OptionalKey as "Option<f64>",
    }
    UniqueKeys as "Unique" {
        /// The fields whose values no two rows may share.
        unique: RequiredKey as "Vec<String>",
    }
}
