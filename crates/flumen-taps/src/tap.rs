//! What a store must do to be a tap.

use std::io::{self, Write};
use std::sync::Arc;

use crate::{Source, Version};

/// One server, bucket or file system. Register yours with [`Taps::register`](crate::Taps::register).
///
/// A source needs the first three methods, and a sink the next three too. The rest make a store faster or safer where
/// it can. Paths start with `/`. Errors need not name the path, and are cleared of secrets on their way out.
pub trait Tap: Send + Sync {
    /// What is at `path`, if anything.
    fn stat(&self, path: &str) -> io::Result<Option<Node>>;

    /// What lies directly in `folder`, in any order; nothing if it is absent. Names that are not `wanted` may be left
    /// out, where that saves work.
    fn list(&self, folder: &str, wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>>;

    /// Opens the first `size` bytes of a file. If the store can tell that it is no longer at `version`, reads fail.
    fn open(&self, path: &str, size: u64, version: &Version) -> io::Result<Arc<dyn Source>>;

    /// Starts a file, making the folders above it.
    fn create(&self, _path: &str) -> io::Result<Box<dyn NewFile>> {
        Err(read_only())
    }

    /// Moves a file over whatever file is at `to`, making the folders above it. Readers should see one or the other.
    fn rename(&self, _from: &str, _to: &str) -> io::Result<()> {
        Err(read_only())
    }

    /// Removes a file, or a folder with all that is in it. An absent one is fine.
    fn remove(&self, _path: &str) -> io::Result<()> {
        Err(read_only())
    }

    /// Every file under `folder`, named by its relative path, if that is cheaper than listing each subfolder.
    fn list_deep(&self, _folder: &str) -> io::Result<Option<Vec<Entry>>> {
        Ok(None)
    }

    /// Atomically writes a small file if it holds `expected`, or is absent for `None`, and says whether it did.
    /// Without this, a lease is written and read back.
    fn write_if(&self, _path: &str, _expected: Option<&[u8]>, _bytes: &[u8]) -> io::Result<bool> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Makes a file, or a folder's list of names, survive a power cut.
    fn sync(&self, _path: &str) -> io::Result<()> {
        Ok(())
    }

    /// Gives a file a second name, making the folders above it. Only the tap for local paths is asked.
    fn link(&self, _from: &str, _to: &str) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Swaps two folders at once. Only the tap for local paths is asked.
    fn exchange(&self, _a: &str, _b: &str) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// A file on its way to a [`Tap`]. Dropped unfinished, it leaves nothing behind.
pub trait NewFile: Write + Send {
    /// Makes the whole file appear under its name, in place of any that was there.
    fn finish(self: Box<Self>) -> io::Result<()>;

    /// Hears that the file will be [synced](Tap::sync), so that it can make a start on that as it is written.
    fn expect_sync(&mut self) {}
}

/// What is at a path.
#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    /// A regular file, or a link to one.
    File {
        /// Its length in bytes.
        size: u64,
        /// What tells whether it has changed.
        version: Version,
    },
    /// A folder.
    Folder,
    /// A link to the folder whose real path this is. Only listings need tell it from a folder.
    Link(String),
    /// Something that cannot be read as a file, described as in "a pipe".
    Other(&'static str),
}

/// One line of a listing.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Its name in the listed folder.
    pub name: String,
    /// What it is.
    pub node: Node,
}

fn read_only() -> io::Error {
    io::Error::new(
        io::ErrorKind::Unsupported,
        "this kind of URL can only be read",
    )
}
