//! Flumen's schemes: bytes to Arrow batches and back. It knows neither the engine nor where bytes live.
//!
//! # Reading
//!
//! 1. [`Schemes::profile`] works out one file's layout, and gathers evidence on its types from a sample.
//! 2. [`unify`] makes one [`Table`] of the profiles of a source's files, with a [`Reading`] for each.
//! 3. [`Schemes::open`] reads one split. Its start is a guess, which the caller proves by checking that each
//!    [`Outcome`] starts where the one before ends. If one does not, [`Schemes::boundaries`] finds the true starts.
//! 4. [`Profile::absorb`] takes in what the splits found. If [`unify`] then gives another table, the guess from the
//!    sample was wrong, and the caller reads again.
//!
//! # Writing
//!
//! [`Schemes::writer`] writes a whole file, or a fragment. Fragments are encoded in parallel, and [`Schemes::join`]
//! makes one file of them. Rows that reach one writer in order can first be encoded in parallel by [`Schemes::prepare`].
//!
//! # A format of your own
//!
//! A [`Scheme`] finds records and their values. This one reads lines such as `level=warn ms=12`, and so gets types,
//! compression, filters and traps.
//!
//! ```
//! use std::io::{BufRead, BufReader, Lines, Read};
//! use std::sync::Arc;
//!
//! use flumen_graph::{Error, ReadOptions, Result};
//! use flumen_schemes::*;
//!
//! struct Pairs;
//!
//! impl Scheme for Pairs {
//!     fn name(&self) -> &str {
//!         "pairs"
//!     }
//!
//!     fn extensions(&self) -> &[&str] {
//!         &["pairs"]
//!     }
//!
//!     fn inspect(&self, source: &Source, _options: &ReadOptions) -> Result<Layout> {
//!         let first = BufReader::new(source.stream()?).lines().next().transpose()?.unwrap_or_default();
//!         Ok(Layout::new(first.split(' ').filter_map(|pair| Some(Column::untyped(pair.split_once('=')?.0)))))
//!     }
//!
//!     fn decoder(&self, source: &Source, layout: &Layout, split: Split) -> Result<Box<dyn Decoder>> {
//!         let keys = layout.columns.iter().map(|column| format!("{}=", column.name)).collect();
//!         let lines = BufReader::new(source.stream()?).lines().zip(0..);
//!         Ok(Box::new(PairDecoder { lines, keys, grid: Grid::new(&split.columns) }))
//!     }
//! }
//!
//! struct PairDecoder {
//!     lines: std::iter::Zip<Lines<BufReader<Box<dyn Read + Send>>>, std::ops::RangeFrom<u64>>,
//!     keys: Vec<String>,
//!     grid: Grid,
//! }
//!
//! impl Decoder for PairDecoder {
//!     fn next(&mut self) -> Result<Option<Block<'_>>> {
//!         self.grid.clear();
//!         for (line, number) in self.lines.by_ref().take(4096) {
//!             let line = line?;
//!             let values: Vec<_> = line.split(' ').zip(&self.keys).map(|(pair, key)| pair.strip_prefix(key)).collect();
//!             if values.contains(&None) || line.split(' ').count() != self.keys.len() {
//!                 self.grid.reject(number, &line, Error::data("its keys are not those of the first line"));
//!             } else {
//!                 self.grid.push(number, &line, &values);
//!             }
//!         }
//!         Ok((self.grid.size() > 0).then_some(Block::Text(&mut self.grid)))
//!     }
//! }
//!
//! let mut schemes = Schemes::default();
//! schemes.register(Arc::new(Pairs));
//!
//! let input: Arc<dyn Input> = Arc::new(b"level=warn ms=12\nlevel=info ms=0.5\n".to_vec());
//! let options = ReadOptions::default();
//! let profile = schemes.profile("app.pairs", &input, &options, None)?;
//! let table = unify(&[SourceFile { path: "app.pairs", partitions: &[], profile: &profile }], &options)?;
//! let request = Request { range: profile.body(), fields: vec![1], ..Request::default() };
//! let rows = schemes.open(input, &table.readings[0], request)?.next()?.unwrap();
//! assert_eq!(to_text(rows.column(0))?.value(0), "12.0");
//! # Ok::<(), Error>(())
//! ```

mod compression;
mod dialect;
mod format;
mod formats;
mod grid;
mod hive;
mod input;
mod json;

mod limits;
mod profile;
mod read;
mod scheme;
mod schemes;
mod stored;
mod strings;
mod table;
mod text;
mod types;
mod values;
mod write;
mod written;

pub use compression::Compression;
pub use dialect::Dialect;
pub use format::Format;
pub use grid::Grid;
pub use hive::partition_folder;
pub use input::{Input, Source};
pub use profile::Profile;
pub use read::{
    BadRow, Bounds, Findings, GroupFilter, Keys, Numbering, Outcome, Reader, Reading, Request,
    RowFilter, Statistics,
};
pub use scheme::{
    Block, Boundary, Column, Cutting, Decoder, Encoder, Frame, Joining, Layout, Scheme, Splicer,
    Split,
};
pub use schemes::Schemes;
pub use table::{SourceFile, Table, unify};
pub use values::{Spelling, convert};
pub use write::{Piece, Prepared, Writer, to_text};
pub use written::Written;
