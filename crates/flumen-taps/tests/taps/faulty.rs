//! A tap that injects a fault at a chosen step. The file uses nothing else from these tests, so
//! that other crates' tests can include it with `#[path]`.

use std::io::{self, ErrorKind, Write};
use std::sync::{Arc, Mutex};

use flumen_taps::{Entry, LocalTap, NewFile, Node, Source, Tap, Taps, Version};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// One step fails.
    Once,
    /// One step is done, but reports a failure, as when a reply is lost.
    LostReply,
    /// From one step on, nothing that needs space works.
    FullDisk,
    /// From one step on nothing works, not even cleaning up, as if the process had been killed.
    Killed,
}

/// The local tap, with a fault at one of its steps.
#[derive(Clone)]
pub struct Faulty {
    pub fault: Fault,
    /// The number of the step that fails, counting every call from 0.
    pub at: usize,
    /// Whether `exchange` works. Without it, folders are published in place.
    can_swap: bool,
    steps: Arc<Mutex<Vec<String>>>,
}

impl Faulty {
    pub fn new(fault: Fault, at: usize, can_swap: bool) -> Self {
        Self {
            fault,
            at,
            can_swap,
            steps: Arc::default(),
        }
    }

    /// Taps whose local paths go through this tap.
    pub fn taps(&self) -> Taps {
        let mut taps = Taps::default();
        let tap = self.clone();
        taps.register("file", move |_| Ok(tap.clone()));
        taps
    }

    /// The calls so far, each as a verb and a path.
    pub fn steps(&self) -> Vec<String> {
        self.steps.lock().unwrap().clone()
    }

    fn step<T>(
        &self,
        verb: &str,
        path: &str,
        action: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let mut steps = self.steps.lock().unwrap();
        let step = steps.len();
        steps.push(format!("{verb} {path}"));
        let needs_space = !matches!(verb, "stat" | "list" | "open" | "remove");
        match self.fault {
            Fault::Once if step == self.at => Err(ErrorKind::Other.into()),
            Fault::LostReply if step == self.at => action().and(Err(ErrorKind::Other.into())),
            Fault::FullDisk if step >= self.at && needs_space => Err(ErrorKind::StorageFull.into()),
            Fault::Killed if step >= self.at => Err(ErrorKind::Other.into()),
            _ => action(),
        }
    }
}

impl Tap for Faulty {
    fn stat(&self, path: &str) -> io::Result<Option<Node>> {
        self.step("stat", path, || LocalTap.stat(path))
    }

    fn list(&self, folder: &str, wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        self.step("list", folder, || LocalTap.list(folder, wanted))
    }

    fn open(&self, path: &str, size: u64, version: &Version) -> io::Result<Arc<dyn Source>> {
        self.step("open", path, || LocalTap.open(path, size, version))
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        let file = self.step("create", path, || LocalTap.create(path))?;
        Ok(Box::new(FaultyFile {
            tap: self.clone(),
            file,
        }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.step("rename", to, || LocalTap.rename(from, to))
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.step("remove", path, || LocalTap.remove(path))
    }

    fn sync(&self, path: &str) -> io::Result<()> {
        // No power is cut here, and thousands of real syncs are slow.
        self.step("sync", path, || std::fs::metadata(path).map(drop))
    }

    fn link(&self, from: &str, to: &str) -> io::Result<()> {
        self.step("link", to, || LocalTap.link(from, to))
    }

    fn exchange(&self, a: &str, b: &str) -> io::Result<()> {
        self.step("exchange", b, || {
            if self.can_swap {
                LocalTap.exchange(a, b)
            } else {
                Err(ErrorKind::Unsupported.into())
            }
        })
    }
}

struct FaultyFile {
    tap: Faulty,
    file: Box<dyn NewFile>,
}

impl Write for FaultyFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.tap.step("write", "", || self.file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl NewFile for FaultyFile {
    fn finish(self: Box<Self>) -> io::Result<()> {
        let Self { tap, file } = *self;
        tap.step("finish", "", || file.finish())
    }
}
