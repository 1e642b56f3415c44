//! What a format implements.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use flumen_graph::{Error, ReadOptions, Result};
use serde::{Deserialize, Serialize};

use crate::{Dialect, Format, Grid, GroupFilter, Input, Source};

/// A format: how records are encoded as bytes.
///
/// A scheme only finds records and their values. Compression, types, matching files by name, filters and traps are
/// done around it. The crate's front page has an example.
pub trait Scheme: Send + Sync {
    /// The name that the `format` option gives.
    fn name(&self) -> &str;

    /// Its extensions, in lower case and without the dot. Parts of a folder get the first.
    fn extensions(&self) -> &[&str];

    /// Whether a file with no extension that starts with these bytes is plainly of this format.
    fn recognises(&self, _head: &[u8]) -> bool {
        false
    }

    /// Works out a file's layout, reading as little as it can.
    fn inspect(&self, source: &Source, options: &ReadOptions) -> Result<Layout>;

    /// Starts to read the records of one split.
    fn decoder(&self, source: &Source, layout: &Layout, split: Split) -> Result<Box<dyn Decoder>>;

    /// Starts to write a file. A mistake if the format, or this schema, cannot be written.
    fn encoder(&self, _format: &Format, _schema: &SchemaRef) -> Result<Box<dyn Encoder>> {
        Err(
            Error::mistake(format!("the format `{}` cannot be written", self.name()))
                .with_hint("choose another, such as `csv` or `parquet`"),
        )
    }

    /// How one file is made of fragments that were written in parallel.
    fn joining(&self, _format: &Format, _schema: &Schema) -> Joining {
        Joining::Reencode
    }
}

/// What [`Scheme::inspect`] found out about a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// Its columns, in order, with distinct names.
    pub columns: Vec<Column>,
    /// Whether records name their own fields, so that a later one may bring more.
    pub keyed: bool,
    /// How its text is written.
    pub dialect: Dialect,
    /// Where its records are, once it is decompressed and decoded. The end is `u64::MAX` where that is not known.
    pub body: Range<u64>,
    /// The line on which the body starts, from 1.
    pub first_line: u64,
    /// Where it may be cut into splits.
    pub cutting: Cutting,
    /// Its rows, where the file says.
    pub rows: Option<u64>,
    /// The rows of each of its groups, where it stores rows in groups.
    pub groups: Vec<u64>,
    /// What the user should hear about it, each as the rest of a sentence that starts with the file's name.
    pub notes: Vec<String>,
}

impl Layout {
    /// The layout of a file with these columns, which one task reads from its start.
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        Self {
            columns: columns.into_iter().collect(),
            keyed: false,
            dialect: Dialect::default(),
            body: 0..u64::MAX,
            first_line: 1,
            cutting: Cutting::Never,
            rows: None,
            groups: Vec::new(),
            notes: Vec::new(),
        }
    }
}

/// A column of one file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// Its name.
    pub name: String,
    /// Its type, or none if it comes as text in a [`Grid`] and the type is to be worked out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data_type: Option<DataType>,
}

impl Column {
    /// A column whose type is worked out from its text.
    pub fn untyped(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            data_type: None,
        }
    }

    /// A column that comes as Arrow arrays of this type.
    pub fn typed(name: impl Into<String>, data_type: DataType) -> Self {
        Self {
            name: name.into(),
            data_type: Some(data_type),
        }
    }
}

/// Where a file may be cut into splits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cutting {
    /// At any byte.
    Anywhere,
    /// At these ascending offsets inside the body, such as the starts of row groups.
    At(Vec<u64>),
    /// Nowhere.
    Never,
}

/// The part of a file that a [`Decoder`] is to read. One whose file is never cut may ignore all but `columns`.
#[non_exhaustive]
pub struct Split {
    /// It reads the records that start in this part of the body.
    pub range: Range<u64>,
    /// Whether a record is known to start at `range.start`.
    pub exact_start: bool,
    /// The columns that are wanted, ascending.
    pub columns: Vec<usize>,
    /// A column of text that is best left as the file has it, if that is as codes into a dictionary.
    pub coded: Option<usize>,
    /// About how many bytes to decode at a time.
    pub block_size: usize,
    /// Says which groups of rows can be skipped.
    pub filter: GroupFilter,
}

/// Reads the records of one split.
pub trait Decoder: Send {
    /// The next run of records. An error of the kind `Data` is a fault of the whole file.
    fn next(&mut self) -> Result<Option<Block<'_>>>;

    /// Where the next record starts. A format that can be cut must say.
    ///
    /// With grids, `line` counts the lines since the split's start; with batches, the rows since the file's.
    fn position(&self) -> Option<Boundary> {
        None
    }
}

/// A run of records.
pub enum Block<'a> {
    /// Of untyped columns.
    Text(&'a mut Grid),
    /// Of typed columns: either the wanted ones, or all.
    Rows(RecordBatch),
}

/// The start of a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Boundary {
    /// Its position in the file.
    pub offset: u64,
    /// Its line.
    pub line: u64,
}

/// Writes one file or fragment.
pub trait Encoder: Send {
    /// Encodes some rows.
    fn encode(&mut self, rows: &RecordBatch, out: &mut (dyn Write + Send)) -> Result<()>;

    /// Writes whatever is left.
    fn finish(self: Box<Self>, _out: &mut (dyn Write + Send)) -> Result<()> {
        Ok(())
    }
}

/// How one file is made of fragments.
pub enum Joining {
    /// Fragments are Arrow batches, which pass through one [`Encoder`].
    Reencode,
    /// The [`Encoder`] writes bare records, and its outputs are put end to end in this frame.
    Concatenate(Frame),
    /// Fragments are whole files, which this function merges.
    Splice(Splicer),
}

/// Merges whole files of one schema into one.
pub type Splicer = fn(&SchemaRef, &[Arc<dyn Input>], &mut (dyn Write + Send)) -> Result<()>;

/// The bytes around the records of a file.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// What comes first, such as a header.
    pub head: Vec<u8>,
    /// What comes between two fragments that have rows.
    pub between: Vec<u8>,
    /// What comes last.
    pub tail: Vec<u8>,
}
