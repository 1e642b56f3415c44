//! Flumen's schemes, which turn bytes into Arrow batches and back. The crate knows neither the
//! engine nor where the bytes are stored.
//!
//! # Reading
//!
//! Reading is speculative: types and record boundaries are guessed, and verified afterwards.
//!
//! 1. [`Schemes::profile`] detects one file's layout, and collects statistics on its types from a
//!    sample.
//! 2. [`unify`] merges the profiles of a source's files into one [`UnifiedTable`], with a
//!    [`ReadPlan`] that says how to read each file.
//! 3. [`Schemes::open`] reads one split, and guesses where its first record starts. The caller
//!    checks that each [`SplitOutcome`] starts where the previous one ended. If one does not,
//!    [`Schemes::boundaries`] finds the true starts.
//! 4. [`Profile::absorb`] adds the statistics of the splits. If [`unify`] then gives a different
//!    table, the types inferred from the sample were wrong, and the caller reads again.
//!
//! # Writing
//!
//! [`Schemes::writer`] writes a whole file or a fragment. Fragments can be written in parallel, and
//! [`Schemes::join`] makes one file of them. Where one writer must take all the rows in order,
//! [`Schemes::prepare`] can encode them in parallel first.
//!
//! # Where things are
//!
//! | Module | Job |
//! |---|---|
//! | `scheme`, `layout`, `grid` | The traits that a format implements, and what they exchange |
//! | `formats` | The built-in formats |
//! | `text` | What text formats share: encodings, headers, and reading in blocks |
//! | `values` | Parsing values, and the statistics that types are inferred from |
//! | `profile`, `table` | From one file's statistics to the schema of a whole source |
//! | `read`, `write` | The reader and the writer that wrap every format |
//! | `stored` | The JSON that manifests hold |
//!
//! The inner loops are in `flumen-kernels`.
//!
//! # A format of your own
//!
//! A [`Scheme`] only has to find records and their values. This one reads lines such as
//! `level=warn ms=12`, and gets type inference, compression, filters and traps from the crate.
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
//!         let first = BufReader::new(source.stream()?).lines().next().transpose()?;
//!         let first = first.unwrap_or_default();
//!         let pairs = first.split(' ').filter_map(|pair| pair.split_once('='));
//!         Ok(Layout::new(pairs.map(|(key, _)| Column::untyped(key))))
//!     }
//!
//!     fn decoder(
//!         &self,
//!         source: &Source,
//!         layout: &Layout,
//!         split: Split,
//!     ) -> Result<Box<dyn Decoder>> {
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
//!             let pairs = line.split(' ').zip(&self.keys);
//!             let values: Vec<_> = pairs.map(|(pair, key)| pair.strip_prefix(key)).collect();
//!             if values.contains(&None) || line.split(' ').count() != self.keys.len() {
//!                 let error = Error::data("its keys are not those of the first line");
//!                 self.grid.reject(number, &line, error);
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
//! let file = SourceFile { path: "app.pairs", partitions: &[], profile: &profile, is_known: false };
//! let table = unify(&[file], &options)?;
//! let request = Request { range: profile.body(), fields: vec![1], ..Request::default() };
//! let rows = schemes.open(input, &table.readings[0], request)?.next()?.unwrap();
//! assert_eq!(to_text(rows.column(0))?.value(0), "12.0");
//! # Ok::<(), Error>(())
//! ```

mod archive;
mod cast;
mod compression;
mod defaults;
mod description;
mod dialect;
mod excerpt;
mod format;
mod formats;
mod grid;
mod hive;
mod input;
mod json;
mod json_records;
mod layout;
mod limits;
mod member;
mod nans;
mod profile;
mod read;
mod scheme;
mod schemes;
mod source;
mod stored;
mod strings;
mod table;
mod text;
mod types;
mod values;
mod write;
mod written;

pub use cast::widen_array;
pub use compression::Compression;
pub use dialect::Dialect;
pub use format::Format;
pub use grid::Grid;
pub use hive::{partition_folder, partition_pair};
pub use input::Input;
pub use layout::{Boundary, Column, Layout, SplitMode};
pub use member::FileMember;
pub use nans::{unify_nans, with_one_nan};
pub use profile::Profile;
pub use read::filter::{FieldBounds, FieldComparison, RowFilter};
pub use read::outcome::{BadRow, SplitOutcome, SplitTypeStats};
pub use read::pruning::{GroupFilter, Statistics};
pub use read::read_plan::ReadPlan;
pub use read::reader::RowReader;
pub use read::request::Request;
pub use scheme::{Block, Decoder, Encoder, Frame, Joining, KeptRows, Scheme, Splicer, Split};
pub use schemes::Schemes;
pub use source::Source;
pub use table::source_file::SourceFile;
pub use table::unify::{UnifiedTable, unify};
pub use types::{common as common_type, decimal as decimal_type, widen};
pub use values::convert::{ConvertOptions, convert};
pub use values::endpoints::{INFINITE_DATE, INFINITE_TIMESTAMP};
pub use write::print::to_text;
pub use write::writer::{EncodedRows, RowWriter, WriteMode};
pub use written::Written;
