//! A tap that keeps its files in memory.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use flumen_taps::{ContentHash, Entry, NewFile, Node, Source, Tap, Version};

#[derive(Clone, Default)]
pub struct MemoryTap(Arc<Mutex<BTreeMap<String, Arc<Vec<u8>>>>>);

fn version(bytes: &[u8]) -> Version {
    Version::remote(Some(ContentHash::of_bytes(bytes).to_string()), None)
}

fn file(bytes: &[u8]) -> Node {
    Node::File {
        size: bytes.len() as u64,
        version: version(bytes),
    }
}

fn within<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(folder.trim_end_matches('/'))?
        .strip_prefix('/')
}

impl Tap for MemoryTap {
    fn stat(&self, path: &str) -> io::Result<Option<Node>> {
        let files = self.0.lock().unwrap();
        let folder = || {
            files
                .keys()
                .any(|other| within(path, other).is_some())
                .then_some(Node::Folder)
        };
        Ok(files.get(path).map(|bytes| file(bytes)).or_else(folder))
    }

    fn list(&self, folder: &str, _wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        let files = self.0.lock().unwrap();
        let children = files.iter().filter_map(|(path, bytes)| {
            let name = within(folder, path)?;
            Some(name.split_once('/').map_or_else(
                || (name, file(bytes)),
                |(subfolder, _)| (subfolder, Node::Folder),
            ))
        });
        Ok(BTreeMap::from_iter(children)
            .into_iter()
            .map(|(name, node)| Entry {
                name: name.into(),
                node,
            })
            .collect())
    }

    fn open(&self, path: &str, _size: u64, listed: &Version) -> io::Result<Arc<dyn Source>> {
        let bytes = self
            .0
            .lock()
            .unwrap()
            .get(path)
            .cloned()
            .ok_or(io::ErrorKind::NotFound)?;
        if ![Version::Unknown, version(&bytes)].contains(listed) {
            return Err(io::Error::other("it changed during the run"));
        }
        Ok(bytes)
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        Ok(Box::new(Draft {
            tap: self.clone(),
            path: path.into(),
            bytes: Vec::new(),
        }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut files = self.0.lock().unwrap();
        let bytes = files.remove(from).ok_or(io::ErrorKind::NotFound)?;
        files.insert(to.into(), bytes);
        Ok(())
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.0
            .lock()
            .unwrap()
            .retain(|other, _| other != path && within(path, other).is_none());
        Ok(())
    }
}

struct Draft {
    tap: MemoryTap,
    path: String,
    bytes: Vec<u8>,
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for Draft {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.tap
            .0
            .lock()
            .unwrap()
            .insert(self.path, Arc::new(self.bytes));
        Ok(())
    }
}
