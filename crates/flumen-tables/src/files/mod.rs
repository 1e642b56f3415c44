//! Files as tables: a source whose segments are files, and sinks that are one file or a folder.

mod access;
mod compare;
mod folder;
mod folder_inputs;
mod inherited;
mod listing;
mod members;
mod memo;
mod placeholders;
mod segment;
mod single_file;
mod sink;
mod source;
mod splits;

pub(crate) use access::FileAccess;
pub use inherited::ambiguity_metadata;
pub(crate) use listing::{FileLister, NamedFile};
pub use listing::{is_standard_input, name_of};
pub(crate) use sink::open_file_sink;
pub(crate) use source::FileSource;
