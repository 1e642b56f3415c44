//! What all of Flumen's crates share: errors, locations, hashes, versioned files and a parallel
//! map.

mod error;
mod hash;
mod location;
mod names;
mod panic;
mod parallel;
mod versioned_file;

pub use error::{Error, ErrorKind, Result};
pub use hash::{BLOCK_SIZE, BlockHash, ContentHash, digest};
pub use location::Location;
pub use names::{find_name, nearest, unknown_name};
pub use panic::catch_panic;
pub use parallel::{cores, parallel_map};
pub use versioned_file::VersionedFile;
