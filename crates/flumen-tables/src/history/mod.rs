//! An output folder may be the only place where some rows still exist. This module decides which of
//! a folder's old parts a run may drop, which it keeps, and when it must stop and ask.
//!
//! The decision rests on the folder's manifest alone, so it holds whatever becomes of the state. It
//! is pure: all that it learns of the world comes through [`InputLookup`].

mod manifest;
pub mod part_names;
mod retention;

pub use manifest::{FolderInputs, PartOrigin};
pub use retention::{InputLookup, InputStatus, Retention, RetentionCheck};
