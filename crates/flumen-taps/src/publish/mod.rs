//! Publishing: replacing a sink so that it is always either old or new and whole, whenever the run
//! dies, and so that nothing of the user's is lost.
//!
//! Publishing has three phases:
//!
//! 1. Tasks write files into a [`Staging`] folder.
//! 2. Preparing checks and syncs those files, and changes nothing that a reader would see.
//! 3. Committing has one decisive step. For a file that is a rename (`file`). For a folder it is an
//!    atomic swap where the file system has one (`swap`), and otherwise the writing of the manifest
//!    (`in_place`). A folder is committed under a lock (`commit_lock`), and only if its manifest is
//!    still the one from which the update was planned.

mod backup;
mod commit_lock;
mod file;
mod folder;
mod folder_change;
mod folder_state;
mod folder_update;
mod in_place;
mod published;
mod set_aside;
mod staging;
mod staging_folder;
mod swap;

pub(crate) use folder_state::FolderState;
pub use folder_update::FolderUpdate;
pub use published::Published;
pub(crate) use set_aside::remove_set_aside;
pub use staging::{PreparedSink, Staging};
pub(crate) use staging_folder::resolve_sink;
