//! Chunks: the files in which rows are saved for an operator that is redone by key.
//!
//! Each row of a [`Chunk`] has a *key code*, which is equal for rows with equal keys. The codes are
//! in a file of their own, so the rows that have some keys are found without reading the others.
//! Only the build of Flumen that wrote a chunk ever reads it, so the format has no version.

mod bit_packing;
mod chunk;
mod columns;
mod key_codes;
mod key_counts;
mod key_set;
mod read;
mod renumbering;
mod selection;
mod shared_keys;
mod texts;

pub use chunk::{Chunk, KeyFile, KeyedRows};
pub use key_codes::key_codes;
pub use key_counts::KeyCounts;
pub use key_set::KeySet;
pub use read::ChunkRead;
pub use renumbering::Renumbering;
pub use selection::RowSelection;
pub use shared_keys::SharedKeys;
