//! A tap that keeps its files in memory.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use flumen_taps::{ContentHash, Entry, NewFile, Node, Source, Tap, Version};

/// Maps each path to its content. A folder exists for as long as a file lies under it.
#[derive(Clone, Default)]
pub struct MemoryTap {
    files: Arc<Mutex<BTreeMap<String, Arc<Vec<u8>>>>>,
}

fn version(bytes: &[u8]) -> Version {
    Version::remote(Some(ContentHash::of_bytes(bytes).to_string()), None)
}

fn file_node(bytes: &[u8]) -> Node {
    Node::File {
        size: bytes.len() as u64,
        version: version(bytes),
    }
}

fn relative_to<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(folder.trim_end_matches('/'))?
        .strip_prefix('/')
}

impl Tap for MemoryTap {
    fn stat(&self, path: &str) -> io::Result<Option<Node>> {
        let files = self.files.lock().unwrap();
        if let Some(bytes) = files.get(path) {
            return Ok(Some(file_node(bytes)));
        }
        let is_folder = files.keys().any(|other| relative_to(path, other).is_some());
        Ok(is_folder.then_some(Node::Folder))
    }

    fn list(&self, folder: &str, _wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        let files = self.files.lock().unwrap();
        let mut children = BTreeMap::new();
        for (path, bytes) in files.iter() {
            let Some(relative) = relative_to(folder, path) else {
                continue;
            };
            match relative.split_once('/') {
                Some((subfolder, _)) => children.insert(subfolder.to_owned(), Node::Folder),
                None => children.insert(relative.to_owned(), file_node(bytes)),
            };
        }
        let entries = children
            .into_iter()
            .map(|(name, node)| Entry { name, node });
        Ok(entries.collect())
    }

    fn open(&self, path: &str, _size: u64, listed: &Version) -> io::Result<Arc<dyn Source>> {
        let files = self.files.lock().unwrap();
        let bytes = files.get(path).cloned().ok_or(io::ErrorKind::NotFound)?;
        if *listed != Version::Unknown && *listed != version(&bytes) {
            return Err(io::Error::other("it changed during the run"));
        }
        Ok(bytes)
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        Ok(Box::new(NewMemoryFile {
            tap: self.clone(),
            path: path.into(),
            bytes: Vec::new(),
        }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut files = self.files.lock().unwrap();
        let bytes = files.remove(from).ok_or(io::ErrorKind::NotFound)?;
        files.insert(to.into(), bytes);
        Ok(())
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.files
            .lock()
            .unwrap()
            .retain(|other, _| other != path && relative_to(path, other).is_none());
        Ok(())
    }
}

struct NewMemoryFile {
    tap: MemoryTap,
    path: String,
    bytes: Vec<u8>,
}

impl Write for NewMemoryFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for NewMemoryFile {
    fn finish(self: Box<Self>) -> io::Result<()> {
        let mut files = self.tap.files.lock().unwrap();
        files.insert(self.path, Arc::new(self.bytes));
        Ok(())
    }
}
