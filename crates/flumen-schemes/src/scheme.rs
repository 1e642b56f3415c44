//! The traits that a format implements: [`Scheme`], [`Decoder`] and [`Encoder`].

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::datatypes::{Schema, SchemaRef};
use flumen_base::{Error, Result};
use flumen_graph::ReadOptions;

use crate::format::Format;
use crate::grid::Grid;
use crate::input::Input;
use crate::layout::{Boundary, Layout};
use crate::read::pruning::GroupFilter;
use crate::source::Source;

/// A format: how records are encoded as bytes.
///
/// A scheme only finds records and their values. Compression, types, matching files by name,
/// filters and traps are handled for it. The crate's front page has an example.
pub trait Scheme: Send + Sync {
    /// The name by which the `format` option chooses this scheme.
    fn name(&self) -> &str;

    /// The format's file extensions, in lower case and without the dot. The files that are written
    /// into a folder get the first.
    fn extensions(&self) -> &[&str];

    /// Whether a file that starts with these bytes is clearly of this format. It is asked only if
    /// the file's extension does not decide.
    fn recognises(&self, _head: &[u8]) -> bool {
        false
    }

    /// Detects a file's layout, reading as little as possible.
    fn inspect(&self, source: &Source, options: &ReadOptions) -> Result<Layout>;

    /// Starts to read the records of one split.
    fn decoder(&self, source: &Source, layout: &Layout, split: Split) -> Result<Box<dyn Decoder>>;

    /// Starts to write a file. Returns a mistake if the format, or this schema, cannot be written.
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

/// The part of a file that a [`Decoder`] is to read. A decoder whose files are never cut may ignore
/// everything but `columns`.
#[non_exhaustive]
pub struct Split {
    /// The split has the records that start in this range of the body.
    pub range: Range<u64>,
    /// Whether a record is known to start at `range.start`.
    pub exact_start: bool,
    /// The columns that are wanted, ascending.
    pub columns: Vec<usize>,
    /// About how many bytes to decode at a time.
    pub block_size: usize,
    /// Says which groups of rows can be skipped.
    pub filter: GroupFilter,
}

/// Reads the records of one split.
pub trait Decoder: Send {
    /// The next block of records. An error of the kind `Data` fails the whole file, and cannot be
    /// trapped.
    fn next(&mut self) -> Result<Option<Block<'_>>>;

    /// Where the next record starts. A format whose files can be cut must implement this.
    ///
    /// For grids, `line` counts the lines since the start of the split. For batches, it counts the
    /// rows since the start of the file.
    fn position(&self) -> Option<Boundary> {
        None
    }
}

/// A block of records from a [`Decoder`].
pub enum Block<'a> {
    /// Records whose values are text.
    Text(&'a mut Grid),
    /// Typed rows, with either the wanted columns or all of the file's.
    Rows(RecordBatch),
    /// Typed rows to which the decoder has applied the filter.
    Kept(KeptRows),
    /// The decoder has applied the filter to some rows, and none has passed.
    Dropped,
}

/// The rows of a block that have passed the filter. Only the built-in formats make these.
pub struct KeptRows {
    pub(crate) batch: RecordBatch,
    /// The place of each among the tested rows, unless all have passed.
    pub(crate) positions: Option<UInt32Array>,
    pub(crate) tested: usize,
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
    /// The bytes at the start, such as a header.
    pub head: Vec<u8>,
    /// The bytes between two fragments that have rows.
    pub between: Vec<u8>,
    /// The bytes at the end.
    pub tail: Vec<u8>,
}
