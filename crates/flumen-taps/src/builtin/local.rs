//! The local file system.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::SystemTime;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use super::temporary_name;
use crate::listed::is_settled;
use crate::source::changed;
use crate::{Entry, NewFile, Node, Source, Tap, Version};

/// As many links as Linux follows.
const MAX_LINKS: usize = 40;
const MAX_RACES: usize = 16;
const WRITEBACK_BYTES: u64 = 8 << 20;

/// The tap for local paths.
#[derive(Clone, Copy, Debug, Default)]
pub struct LocalTap;

impl Tap for LocalTap {
    fn stat(&self, path: &str) -> io::Result<Option<Node>> {
        let now = SystemTime::now();
        Ok(if_present(fs::metadata(path))?.map(|metadata| node(&metadata, now)))
    }

    fn list(&self, folder: &str, wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        let now = SystemTime::now();
        let mut entries = Vec::new();
        for entry in if_present(fs::read_dir(folder))?.into_iter().flatten() {
            let entry = entry?;
            let (name, is_text) = match entry.file_name().into_string() {
                Ok(name) => (name, true),
                Err(name) => (name.to_string_lossy().into_owned(), false),
            };
            if !wanted(&name) {
                continue;
            }
            if !is_text {
                return Err(io::Error::other(format!(
                    "the name `{name}` is not UTF-8: rename it"
                )));
            }
            let Some(metadata) = if_present(entry.metadata())? else {
                continue;
            };
            let node = if metadata.is_symlink() {
                follow(&entry.path(), now)
            } else {
                node(&metadata, now)
            };
            entries.push(Entry { name, node });
        }
        Ok(entries)
    }

    fn open(&self, path: &str, size: u64, version: &Version) -> io::Result<Arc<dyn Source>> {
        let file = if_present(File::open(path))?.ok_or_else(|| changed("was removed"))?;
        let metadata = file.metadata()?;
        match version {
            Version::Local { inode, .. } if *inode != metadata.ino() => {
                Err(changed("was replaced").into())
            }
            _ if metadata.len() < size => Err(changed("shrank").into()),
            _ => Ok(Arc::new(LocalFile { file, size })),
        }
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        let temporary = Path::new(path).with_file_name(temporary_name());
        let file = making_parents(&temporary, || File::create_new(&temporary))?;
        Ok(Box::new(NewLocalFile {
            file,
            temporary: tempfile::TempPath::try_from_path(temporary)?,
            path: path.into(),
            unsynced: None,
            syncing: None,
        }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        making_parents(to.as_ref(), || fs::rename(from, to))
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        let Some(metadata) = if_present(fs::symlink_metadata(path))? else {
            return Ok(());
        };
        if_present(if metadata.is_dir() {
            fs::remove_dir_all(path)
        } else {
            fs::remove_file(path)
        })
        .map(drop)
    }

    fn sync(&self, path: &str) -> io::Result<()> {
        if_supported(File::open(path)?.sync_all())
    }

    fn link(&self, from: &str, to: &str) -> io::Result<()> {
        match making_parents(to.as_ref(), || fs::hard_link(from, to)) {
            // The file system has no hard links, or allows none to another user's file.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::Unsupported
                ) =>
            {
                making_parents(to.as_ref(), || fs::copy(from, to))?;
                let copy = File::open(to)?;
                copy.set_modified(fs::metadata(from)?.modified()?)?;
                copy.sync_all()
            }
            result => result,
        }
    }

    fn exchange(&self, a: &str, b: &str) -> io::Result<()> {
        match renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE) {
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Err(ErrorKind::Unsupported.into()),
            result => Ok(result?),
        }
    }
}

fn node(metadata: &Metadata, now: SystemTime) -> Node {
    let nanoseconds =
        |seconds: i64, rest| seconds.saturating_mul(1_000_000_000).saturating_add(rest);
    let modified = nanoseconds(metadata.mtime(), metadata.mtime_nsec());
    let changed = nanoseconds(metadata.ctime(), metadata.ctime_nsec());
    match metadata.file_type() {
        kind if kind.is_file() => {
            let settled = is_settled(modified.max(changed), now);
            Node::File {
                size: metadata.len(),
                version: Version::Local {
                    inode: metadata.ino(),
                    modified,
                    changed,
                    settled,
                },
            }
        }
        kind if kind.is_dir() => Node::Folder,
        kind if kind.is_fifo() => Node::Other("a pipe"),
        kind if kind.is_socket() => Node::Other("a socket"),
        _ => Node::Other("a device"),
    }
}

fn follow(link: &Path, now: SystemTime) -> Node {
    match fs::metadata(link) {
        Ok(metadata) if metadata.is_dir() => {
            Node::Link(resolve(link).to_string_lossy().into_owned())
        }
        Ok(metadata) => node(&metadata, now),
        Err(_) => Node::Other("a broken link"),
    }
}

/// Where `path` really is, or would be if it were made.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else {
            break;
        };
        path = path.with_file_name("").join(target);
    }
    fs::canonicalize(&path).unwrap_or_else(|error| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if error.kind() == ErrorKind::NotFound => {
            resolve(parent).join(name)
        }
        _ => path,
    })
}

pub(crate) fn same_place(a: &Path, b: &Path) -> bool {
    match (fs::metadata(a), fs::metadata(b)) {
        (Ok(a), Ok(b)) => same_inode(&a, &b),
        (Err(_), Err(_)) => resolve(a) == resolve(b),
        _ => false,
    }
}

pub(crate) fn same_inode(a: &Metadata, b: &Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// Some network and FUSE file systems cannot sync everything.
fn if_supported(synced: io::Result<()>) -> io::Result<()> {
    match synced {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::InvalidInput | ErrorKind::Unsupported
            ) =>
        {
            Ok(())
        }
        synced => synced,
    }
}

/// Does `act`, which makes `path`, and again if the folders above had to be made first.
///
/// A staging that gives up takes away the empty folders that it made, which it may do at any moment of this.
pub(crate) fn making_parents<T>(path: &Path, act: impl Fn() -> io::Result<T>) -> io::Result<T> {
    for _ in 0..MAX_RACES {
        let parent = match (act(), path.parent()) {
            (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => parent,
            (result, _) => return result,
        };
        match fs::create_dir_all(parent) {
            Err(error)
                if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists) =>
            {
                return Err(error);
            }
            _ => {}
        }
    }
    act()
}

pub(crate) struct LocalFile {
    pub file: File,
    pub size: u64,
}

impl Source for LocalFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> flumen_base::Result<()> {
        self.file
            .read_exact_at(buffer, offset)
            .map_err(|error| match error.kind() {
                ErrorKind::UnexpectedEof => changed("shrank"),
                _ => error.into(),
            })
    }
}

struct NewLocalFile {
    file: File,
    temporary: tempfile::TempPath,
    path: PathBuf,
    /// If it will be synced, the bytes that the disk has not been asked to write yet.
    unsynced: Option<u64>,
    /// Syncs what has been written while the rest is made.
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl NewLocalFile {
    /// The system reports a failure to write only once, so the last sync would not hear of it.
    fn await_sync(&mut self) -> io::Result<()> {
        self.syncing.take().map_or(Ok(()), |syncing| {
            syncing.join().unwrap_or_else(|panic| resume_unwind(panic))
        })
    }
}

impl Write for NewLocalFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsynced >= Some(WRITEBACK_BYTES)
            && self.syncing.as_ref().is_none_or(JoinHandle::is_finished)
        {
            self.await_sync()?;
            let file = self.file.try_clone()?;
            self.syncing = Some(
                thread::Builder::new()
                    .name("flumen-sync".into())
                    .spawn(move || if_supported(file.sync_data()))?,
            );
            self.unsynced = Some(0);
        }
        let written = self.file.write(bytes)?;
        self.unsynced = self.unsynced.map(|before| before + written as u64);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for NewLocalFile {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.await_sync()?;
        Ok(self.temporary.persist(self.path)?)
    }

    fn expect_sync(&mut self) {
        self.unsynced = Some(0);
    }
}
