//! A connected tap, spoken to in addresses. Secrets go in here, and every error comes out through here without them.

use std::io::{self, Write};
use std::sync::Arc;

use flumen_base::{Error, Result};

use crate::server::Environment;
use crate::source::check_range;
use crate::{Address, ContentHash, Entry, Listed, Node, Source, Tap, Upload, Version};

#[derive(Clone)]
pub(crate) struct Store {
    pub tap: Arc<dyn Tap>,
    pub environment: Arc<Environment>,
}

impl Store {
    pub fn failure(&self, verb: &str, address: &Address, cause: impl Into<Error>) -> Error {
        let cause = cause.into();
        let cause = if address.local_path().is_some() {
            cause
        } else {
            self.environment.scrub(&cause)
        };
        cause.context(format_args!("cannot {verb} `{address}`"))
    }

    fn call<T>(
        &self,
        verb: &str,
        address: &Address,
        act: impl FnOnce(&str) -> io::Result<T>,
    ) -> Result<T> {
        self.with_path(address, act)
            .map_err(|error| self.failure(verb, address, error))
    }

    fn with_path<T>(
        &self,
        address: &Address,
        act: impl FnOnce(&str) -> io::Result<T>,
    ) -> io::Result<T> {
        match address.local_path() {
            Some(_) => act(address.path()),
            None => act(&self.environment.fill(address.path())?),
        }
    }

    pub fn node(&self, address: &Address) -> Result<Option<Node>> {
        self.call("read", address, |path| self.tap.stat(path))
    }

    /// The file at `address`. Anything else there is an error.
    pub fn stat(&self, address: &Address) -> Result<Option<Listed>> {
        self.node(address)?
            .map(|node| as_file(address.clone(), node))
            .transpose()
    }

    pub fn list(&self, folder: &Address, wanted: &dyn Fn(&str) -> bool) -> Result<Vec<Entry>> {
        self.call("list", folder, |path| self.tap.list(path, wanted))
    }

    pub fn list_deep(&self, folder: &Address) -> Result<Option<Vec<Entry>>> {
        self.call("list", folder, |path| self.tap.list_deep(path))
    }

    /// Everything under `folder`, hidden or not, by its relative path. Links to folders are not followed.
    pub fn tree(&self, folder: &Address) -> Result<Vec<Entry>> {
        if let Some(entries) = self.list_deep(folder)? {
            return Ok(entries);
        }
        let mut entries = self.list(folder, &|_| true)?;
        let mut next = 0;
        while let Some(entry) = entries.get(next) {
            next += 1;
            if entry.node == Node::Folder {
                let parent = entry.name.clone();
                let children = self.list(&folder.join(&parent), &|_| true)?;
                entries.extend(children.into_iter().map(|child| Entry {
                    name: format!("{parent}/{}", child.name),
                    ..child
                }));
            }
        }
        Ok(entries)
    }

    pub fn open(&self, address: &Address, size: u64, version: &Version) -> Result<Arc<dyn Source>> {
        let source = self.call("read", address, |path| self.tap.open(path, size, version))?;
        Ok(Arc::new(Opened {
            store: self.clone(),
            address: address.clone(),
            size,
            source,
        }))
    }

    pub fn hash(&self, file: &Listed) -> Result<ContentHash> {
        crate::hash_prefix(
            &*self.open(&file.address, file.size, &file.version)?,
            file.size,
        )
    }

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
            // Small files are replaced whole, perhaps just now.
            listed = self.stat(address)?;
            if listed.as_ref() == Some(&file) {
                return Err(error);
            }
        }
        Ok(None)
    }

    pub fn create(&self, address: &Address) -> Result<Upload> {
        let file = self.call("write", address, |path| self.tap.create(path))?;
        Ok(Upload::new(self.clone(), address.clone(), file))
    }

    pub fn write(&self, address: &Address, bytes: &[u8]) -> Result<()> {
        self.call("write", address, |path| {
            let mut file = self.tap.create(path)?;
            file.write_all(bytes)?;
            file.finish()
        })
    }

    /// Whether it was written, or `None` if the store has no conditional writes.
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

    /// Whether they were swapped: not every file system can.
    pub fn exchange(&self, new: &Address, old: &Address) -> Result<bool> {
        self.call("replace", old, |old| {
            self.with_path(new, |new| if_supported(self.tap.exchange(new, old)))
        })
        .map(|swapped| swapped.is_some())
    }

    pub fn sync(&self, address: &Address) -> Result<()> {
        self.call("write", address, |path| self.tap.sync(path))
    }

    pub fn remove(&self, address: &Address) -> Result<()> {
        self.call("remove", address, |path| self.tap.remove(path))
    }
}

pub(crate) fn as_file(address: Address, node: Node) -> Result<Listed> {
    match node {
        Node::File { size, version } => Ok(Listed::new(address, size, version)),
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

/// Spares each tap's source from checking bounds and naming its file.
struct Opened {
    store: Store,
    address: Address,
    size: u64,
    source: Arc<dyn Source>,
}

impl Source for Opened {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        check_range(offset, buffer.len(), self.size)
            .and_then(|()| {
                if buffer.is_empty() {
                    Ok(())
                } else {
                    self.source.read_at(offset, buffer)
                }
            })
            .map_err(|error| self.store.failure("read", &self.address, error))
    }
}
