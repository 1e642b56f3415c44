//! A connected tap, with methods that take addresses.
//!
//! Every call to a tap goes through here. Secrets are filled into paths on the way in, and errors
//! get the address and lose their secrets on the way out.

use std::io::{self, Write};
use std::sync::Arc;

use flumen_base::{Error, Result};

use crate::query::reveal_query;
use crate::secrets::Environment;
use crate::source::{check_range, copy_to};
use crate::{
    Address, ContentHash, Entry, ListedFile, NewFile, Node, Source, Tap, Version, hash_prefix,
};

#[derive(Clone)]
pub(crate) struct FileStore {
    tap: Arc<dyn Tap>,
    environment: Arc<Environment>,
}

impl FileStore {
    pub fn new(tap: Arc<dyn Tap>, environment: Arc<Environment>) -> Self {
        Self { tap, environment }
    }

    /// Builds the error "cannot `verb` `address`: …", without secrets.
    pub fn error(&self, verb: &str, address: &Address, cause: impl Into<Error>) -> Error {
        let mut error = cause.into();
        // A local path can hold no secret, so its error keeps the whole cause.
        if address.local_path().is_none() {
            error = self.environment.redact(&error);
        }
        error.context(format_args!("cannot {verb} `{address}`"))
    }

    /// Calls `action` with the tap's path for `address`, and converts its error.
    fn call<T>(
        &self,
        verb: &str,
        address: &Address,
        action: impl FnOnce(&str) -> io::Result<T>,
    ) -> Result<T> {
        self.with_path(address, action)
            .map_err(|error| self.error(verb, address, error))
    }

    fn with_path<T>(
        &self,
        address: &Address,
        action: impl FnOnce(&str) -> io::Result<T>,
    ) -> io::Result<T> {
        match address.local_path() {
            Some(_) => action(address.path()),
            None if address.is_web() => match reveal_query(address.path()) {
                Some(path) => action(&self.environment.fill(&path)?),
                None => Err(io::Error::other("its query is not known to this process")),
            },
            None => action(&self.environment.fill(address.path())?),
        }
    }

    pub fn node(&self, address: &Address) -> Result<Option<Node>> {
        // An address from an earlier run, whose query nothing gives any more, leads nowhere.
        if address.is_web() && reveal_query(address.path()).is_none() {
            return Ok(None);
        }
        self.call("read", address, |path| self.tap.stat(path))
    }

    /// Looks up a file. Anything else at the address is an error.
    pub fn stat(&self, address: &Address) -> Result<Option<ListedFile>> {
        self.node(address)?
            .map(|node| expect_file(address.clone(), node))
            .transpose()
    }

    pub fn list(&self, folder: &Address, wanted: &dyn Fn(&str) -> bool) -> Result<Vec<Entry>> {
        self.call("list", folder, |path| self.tap.list(path, wanted))
    }

    pub fn list_deep(&self, folder: &Address) -> Result<Option<Vec<Entry>>> {
        self.call("list", folder, |path| self.tap.list_deep(path))
    }

    /// Lists everything under `folder` by its relative path, including hidden names. Links to
    /// folders are not followed.
    pub fn tree(&self, folder: &Address) -> Result<Vec<Entry>> {
        if let Some(entries) = self.list_deep(folder)? {
            return Ok(entries);
        }
        let mut entries = self.list(folder, &|_| true)?;
        // The entries are also the queue of folders to list.
        let mut next = 0;
        while let Some(entry) = entries.get(next) {
            next += 1;
            if entry.node == Node::Folder {
                let parent = entry.name.clone();
                let children = self.list(&folder.join(&parent), &|_| true)?;
                for child in children {
                    entries.push(Entry {
                        name: format!("{parent}/{}", child.name),
                        node: child.node,
                    });
                }
            }
        }
        Ok(entries)
    }

    pub fn open(&self, address: &Address, size: u64, version: &Version) -> Result<Arc<dyn Source>> {
        let source = self.call("read", address, |path| self.tap.open(path, size, version))?;
        Ok(Arc::new(CheckedSource {
            store: self.clone(),
            address: address.clone(),
            size,
            source,
        }))
    }

    pub fn hash(&self, file: &ListedFile) -> Result<ContentHash> {
        let source = self.open(&file.address, file.size, &file.version)?;
        hash_prefix(&*source, file.size)
    }

    /// Reads the whole of a small file, or returns `None` if it is absent.
    pub fn read(&self, address: &Address) -> Result<Option<Vec<u8>>> {
        let mut listed = self.stat(address)?;
        while let Some(file) = listed {
            let mut bytes = vec![0; file.size as usize];
            let read = self
                .open(address, file.size, &file.version)
                .and_then(|source| source.read_at(0, &mut bytes));
            let Err(error) = read else {
                return Ok(Some(bytes));
            };
            // Another run may have replaced the file since `stat`. If so, read the new one.
            listed = self.stat(address)?;
            if listed.as_ref() == Some(&file) {
                return Err(error);
            }
        }
        Ok(None)
    }

    pub fn create(&self, address: &Address) -> Result<Box<dyn NewFile>> {
        self.call("write", address, |path| self.tap.create(path))
    }

    pub fn write(&self, address: &Address, bytes: &[u8]) -> Result<()> {
        self.call("write", address, |path| {
            let mut file = self.tap.create(path)?;
            file.write_all(bytes)?;
            file.finish()
        })
    }

    /// Returns whether the file was written, or `None` if the store has no conditional writes.
    pub fn write_if(
        &self,
        address: &Address,
        expected: Option<&[u8]>,
        bytes: &[u8],
    ) -> Result<Option<bool>> {
        self.call("write", address, |path| {
            if_supported(self.tap.write_if(path, expected, bytes))
        })
    }

    /// Returns false if the store has no markers.
    pub fn create_marker(&self, address: &Address) -> Result<bool> {
        let created = self.call("write", address, |path| {
            if_supported(self.tap.create_marker(path))
        })?;
        Ok(created.is_some())
    }

    pub fn rename(&self, from: &Address, to: &Address) -> Result<()> {
        self.call("write", to, |to| {
            self.with_path(from, |from| self.tap.rename(from, to))
        })
    }

    pub fn link(&self, from: &Address, to: &Address) -> Result<()> {
        self.call("keep", from, |from| {
            self.with_path(to, |to| self.tap.link(from, to))
        })
    }

    /// Copies a file, by a hard link if it is local.
    pub fn copy(&self, from: &ListedFile, to: &Address) -> Result<()> {
        if from.address.local_path().is_some() {
            return self.link(&from.address, to);
        }
        self.call("keep", &from.address, |path| {
            self.with_path(to, |to| {
                if if_supported(self.tap.copy(path, to))?.is_some() {
                    return Ok(());
                }
                let source = self.tap.open(path, from.size, &from.version)?;
                let mut file = self.tap.create(to)?;
                copy_to(&*source, &mut file)?;
                file.finish()
            })
        })
    }

    /// Swaps two folders, and returns false if the file system cannot do so.
    pub fn exchange(&self, new: &Address, old: &Address) -> Result<bool> {
        let swapped = self.call("replace", old, |old| {
            self.with_path(new, |new| if_supported(self.tap.exchange(new, old)))
        })?;
        Ok(swapped.is_some())
    }

    pub fn sync(&self, address: &Address) -> Result<()> {
        self.call("write", address, |path| self.tap.sync(path))
    }

    pub fn remove(&self, address: &Address) -> Result<()> {
        self.call("remove", address, |path| self.tap.remove(path))
    }
}

/// Converts a node that must be a regular file.
pub(crate) fn expect_file(address: Address, node: Node) -> Result<ListedFile> {
    match node {
        Node::File { size, version } => Ok(ListedFile::new(address, size, version)),
        Node::Folder | Node::Link(_) => {
            Err(Error::io(format!("`{address}` is a folder, not a file")))
        }
        Node::Other(what) => Err(Error::io(format!("`{address}` is {what}, not a file"))
            .with_hint("Flumen reads and writes regular files: put the data in one")),
    }
}

fn if_supported<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(None),
        result => result.map(Some),
    }
}

/// Wraps a tap's source, so that no tap needs to check bounds or name the file in its errors.
struct CheckedSource {
    store: FileStore,
    address: Address,
    size: u64,
    source: Arc<dyn Source>,
}

impl Source for CheckedSource {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let to_error = |error| self.store.error("read", &self.address, error);
        check_range(offset, buffer.len(), self.size).map_err(to_error)?;
        if buffer.is_empty() {
            return Ok(());
        }
        self.source.read_at(offset, buffer).map_err(to_error)
    }
}
