//! The names of steps, and the keys of the maps that hold expressions or pipes, which keep their place in the file.
//! Other options are the graph's serde types.
//!
//! The parser and the JSON Schema are both made of these: what follows `as` is a value's shape in `schema`.

use flumen_graph::Result;

#[cfg(feature = "schema")]
use crate::schema::shapes::*;
use crate::yaml::Node;

macro_rules! steps {
    ($(#[doc = $about:literal] $name:literal as $shape:ty,)*) => {
        pub(crate) const STEPS: &[&str] = &[$($name),*];

        #[cfg(feature = "schema")]
        pub(crate) fn steps(generator: &mut schemars::SchemaGenerator) -> Vec<(&'static str, &'static str, schemars::Schema)> {
            vec![$(($name, $about.trim(), generator.subschema_for::<$shape>())),*]
        }
    };
}

steps! {
    /// Reads a file, folder, glob or URL, or a list of them.
    "read" as Either<Vec<String>, Read>,
    /// Puts a named pipe's steps here.
    "use" as Either<String, Use>,
    /// Keeps the rows for which an expression is true.
    "filter" as String,
    /// Appends fields, or replaces them in place, as `name: EXPR`. Each sees the ones before it.
    "derive" as Pairs<String>,
    /// Keeps these fields, in this order.
    "select" as Vec<String>,
    /// Leaves these fields out.
    "drop" as Vec<String>,
    /// Renames fields, as `old: new`.
    "rename" as Pairs<String>,
    /// Changes the types of fields, as `field: TYPE`.
    "cast" as Pairs<FieldType>,
    /// Appends a field per named group of a regular expression.
    "parse" as Parse,
    /// Makes a row of each token of a text.
    "split" as Split,
    /// Makes a row of each element of a list.
    "explode" as String,
    /// Turns fields into rows.
    "unpivot" as Unpivot,
    /// Makes a row of each group: its keys, then its aggregates.
    "group" as Group,
    /// Keeps the first rows of each group.
    "top" as Top,
    /// Keeps the first row for each value of these fields; `[]` means all fields.
    "distinct" as Vec<String>,
    /// Makes a field of each value of a column.
    "crosstab" as Crosstab,
    /// Joins these rows with those of another pipe.
    "join" as Join,
    /// Appends the rows of other pipes, matching fields by name.
    "merge" as Either<Vec<Other>, Merge>,
    /// Sorts by fields, as in `[amount desc, id]`.
    "sort" as Vec<String>,
    /// Keeps so many rows.
    "limit" as usize,
    /// Keeps about a share of the rows.
    "sample" as Sample,
    /// Repartitions the rows.
    "partition" as Partition,
    /// A SELECT over `input`, any named pipe, and 'paths'.
    "sql" as String,
    /// Streams each partition through a program, as CSV with a header both ways.
    "command" as Command,
    /// Applies an operation that a Rust program registered.
    "apply" as Either<String, Apply>,
    /// Makes a bad row of each row for which an expression is not true, or of each repeat of a key.
    "assert" as Either<String, Unique>,
    /// Catches the bad rows of the steps above it in a file.
    "trap" as Either<String, Trap>,
    /// Writes the rows and passes them on. A path that ends in `/` is a folder.
    "write" as Either<String, Write>,
}

/// A key that must be there.
type Needed<'a> = &'a Node;
/// A key that may be left out.
type Optional<'a> = Option<&'a Node>;

trait Key<'a>: Sized {
    fn take(map: &Node, key: &str, value: Option<&'a Node>) -> Result<Self>;
}

impl<'a> Key<'a> for Needed<'a> {
    fn take(map: &Node, key: &str, value: Option<&'a Node>) -> Result<Self> {
        map.require(key, value)
    }
}

impl<'a> Key<'a> for Optional<'a> {
    fn take(_: &Node, _: &str, value: Option<&'a Node>) -> Result<Self> {
        Ok(value)
    }
}

macro_rules! maps {
    ($($name:ident { $(#[$about:meta] $key:ident: $kind:ident as $shape:literal,)* })*) => {$(
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(deny_unknown_fields))]
        pub(crate) struct $name<'a> {
            $(#[$about] #[cfg_attr(feature = "schema", schemars(with = $shape))] pub(crate) $key: $kind<'a>,)*
        }

        impl<'a> $name<'a> {
            pub(crate) fn of(map: &'a Node) -> Result<Self> {
                let [$($key),*] = map.only([$(stringify!($key)),*])?;
                Ok(Self { $($key: Key::take(map, stringify!($key), $key)?),* })
            }
        }
    )*};
}

maps! {
    File {
        /// Defaults for `$name`, which `-p name=value` overrides.
        params: Optional as "Option<Pairs<String>>",
        /// The zone whose days instants fall on, such as `Europe/Berlin`; UTC by default.
        timezone: Optional as "Option<String>",
        /// Where records and saved work live; `.flumen/` by default.
        state: Optional as "Option<String>",
        /// Paths or globs of files whose pipes and flows are added.
        include: Optional as "Option<Vec<String>>",
        /// Reusable lists of steps. Nothing runs until a flow uses one.
        pipes: Optional as "Option<Pairs<Vec<Step>>>",
        /// Lists of steps that end in a `write`.
        flows: Optional as "Option<Pairs<Vec<Step>>>",
    }
    Use {
        /// The pipe's name.
        pipe: Needed as "String",
        /// Values for any `$name` in its steps.
        with: Optional as "Option<Pairs<String>>",
    }
    Group {
        /// The keys. With none, all rows are one group.
        by: Optional as "Option<Vec<String>>",
        /// The values of each group, as in `total: sum(amount)`.
        aggregate: Optional as "Option<Pairs<String>>",
    }
    Top {
        /// How many rows of each group to keep.
        count: Needed as "usize",
        /// The keys. With none, all rows are one group.
        by: Optional as "Option<Vec<String>>",
        /// Which rows come first, as in `[amount desc, id]`.
        order: Optional as "Option<Vec<String>>",
    }
    Crosstab {
        /// The keys of the rows.
        by: Optional as "Option<Vec<String>>",
        /// The field whose values become fields.
        column: Needed as "String",
        /// The aggregate in each cell, such as `sum(amount)`.
        value: Needed as "String",
    }
    Join {
        /// A pipe's name, or a list of steps.
        with: Needed as "Other",
        /// The keys, as `[field]` or `{left: right}`.
        on: Optional as "Option<Either<Vec<String>, Pairs<String>>>",
        /// Which rows come out.
        how: Optional as "Option<How>",
        /// Whether a null key matches a null key.
        nulls: Optional as "Option<Nulls>",
        /// What is added to a right field whose name the left has too; `_right` by default.
        suffix: Optional as "Option<String>",
    }
    Merge {
        /// The pipes whose rows are appended.
        pipes: Needed as "Vec<Other>",
        /// What to do when pipes each have a field that another lacks.
        missing: Optional as "Option<Missing>",
    }
    Sample {
        /// The share to keep, from 0 to 1.
        fraction: Needed as "f64",
        /// The same seed always draws the same rows.
        seed: Optional as "Option<u64>",
    }
    Partition {
        /// The keys. With none, rows are spread evenly.
        by: Optional as "Option<Vec<String>>",
        /// Into how many partitions; the parallelism by default.
        count: Optional as "Option<usize>",
    }
    Unique {
        /// The fields whose values no two rows may share.
        unique: Needed as "Vec<String>",
    }
}
