//! Flumen's taps: listing, reading, staging and publishing, wherever data lives.
//!
//! An [`Address`] says where, and [`Taps`] does the rest. Each kind of store implements the small [`Tap`] trait;
//! globs, manifests, hashes, publishing and locks are built on it once, for all of them. Nothing here knows a format.
//!
//! Every call blocks, and may be made from any thread, a Tokio worker included.

mod address;
mod builtin;
mod glob;
mod hash;
mod listed;
mod listing;
mod lock;
mod manifest;
mod net;
mod place;
mod publish;
mod server;
mod source;
mod store;
mod tap;
mod taps;
mod upload;

pub use address::Address;
pub use builtin::LocalTap;
pub use flumen_base::{BLOCK_SIZE, BlockHash, ContentHash};
pub use hash::{Hashing, hash_prefix};
pub use listed::{Listed, Version};
pub use lock::Lock;
pub use manifest::{MANIFEST, Manifest, Part};
pub use place::Place;
pub use publish::{Prepared, Published, Staging};
pub use server::Server;
pub use source::Source;
pub use tap::{Entry, NewFile, Node, Tap};
pub use taps::Taps;
pub use upload::{Stored, Upload};
