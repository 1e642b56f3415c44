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
//! makes one file of them.

mod compression;
mod dialect;
mod formats;
mod grid;
mod hive;
mod input;
mod json;
pub mod kernels;
mod limits;
mod profile;
mod read;
mod scheme;
mod schemes;
mod table;
mod text;
mod types;
mod values;
mod write;

pub use compression::Compression;
pub use dialect::Dialect;
pub use grid::Grid;
pub use hive::partition_folder;
pub use input::{Input, Source};
pub use profile::Profile;
pub use read::{BadRow, Bounds, Findings, GroupFilter, Outcome, Reader, Reading, Request, RowFilter, Statistics};
pub use scheme::{Block, Boundary, Column, Cutting, Decoder, Encoder, Frame, Joining, Layout, Scheme, Splicer, Split};
pub use schemes::Schemes;
pub use table::{SourceFile, Table, unify};
pub use values::{Spelling, convert};
pub use write::{Format, Piece, Writer, Written, to_text};
