//! Chunks: the files in which rows are saved for an operator that is redone by key.
//!
//! Each row of a [`Chunk`] has a *key code*, which is equal for rows with equal keys. The codes are
//! in a file of their own, so the rows that have some keys are found without reading the others.
//! Only the build of Flumen that wrote a chunk ever reads it, so the format has no version.

mod bit_packing;
mod chunk;
mod columns;
mod key_codes;
mod key_set;
mod renumbering;
mod shared_keys;

pub use chunk::{Chunk, ChunkRead, KeyFile, KeyedRows};
pub use key_codes::key_codes;
pub use key_set::KeySet;
pub use renumbering::Renumbering;
pub use shared_keys::SharedKeys;
