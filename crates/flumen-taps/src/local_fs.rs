//! Helpers for the local file system, which the local tap, locks and publishing share.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::Source;
use crate::source::changed_error;

/// The longest chain of symbolic links that is followed, as in Linux.
const MAX_LINKS: usize = 40;
const MAX_PARENT_ATTEMPTS: usize = 16;

/// Resolves the symbolic links in a path. Unlike `canonicalize`, this also works for a path that
/// does not exist yet, and for a link to one.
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

/// Whether two paths name the same file, or would if the file were created.
pub(crate) fn same_file(a: &Path, b: &Path) -> bool {
    match (fs::metadata(a), fs::metadata(b)) {
        (Ok(a), Ok(b)) => same_inode(&a, &b),
        (Err(_), Err(_)) => resolve(a) == resolve(b),
        _ => false,
    }
}

pub(crate) fn same_inode(a: &Metadata, b: &Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

/// Whether a folder or a file is mounted at `path`. A mount point cannot be renamed or replaced,
/// and nothing can be renamed into it from outside.
pub(crate) fn is_mount_point(path: &Path) -> bool {
    // A bind mount may be on the same device as its parent, so only the kernel can tell.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
        let status = statx(CWD, path, AtFlags::empty(), StatxFlags::empty());
        if status.is_ok_and(|status| status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)) {
            return true;
        }
    }
    let device = |path: &Path| {
        let metadata = fs::metadata(path).ok()?;
        metadata.is_dir().then(|| metadata.dev())
    };
    device(path).is_some_and(|own| path.parent().and_then(device) != Some(own))
}

/// Copies the content of `from` into the existing file `to`, which keeps its inode.
pub(crate) fn overwrite(from: &Path, to: &Path) -> io::Result<()> {
    let mut source = File::open(from)?;
    let mut target = File::options().write(true).open(to)?;
    let size = source.metadata()?.len();
    // Reserving the space finds a full disk while the old content is still whole.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{FallocateFlags, fallocate};
        use rustix::io::Errno;
        if let Err(error @ (Errno::NOSPC | Errno::DQUOT)) =
            fallocate(&target, FallocateFlags::KEEP_SIZE, 0, size)
        {
            return Err(error.into());
        }
    }
    io::copy(&mut source, &mut target)?;
    target.set_len(size)
}

/// Turns "no such file" into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// Runs `action`, which creates `path`. If a parent folder is missing, creates the parents and runs
/// `action` again.
///
/// A staging folder that is abandoned removes the empty parents that it created. That can happen at
/// any moment here, so one retry is not enough.
pub(crate) fn with_parents<T>(path: &Path, action: impl Fn() -> io::Result<T>) -> io::Result<T> {
    for _ in 0..MAX_PARENT_ATTEMPTS {
        let parent = match (action(), path.parent()) {
            (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => parent,
            (result, _) => return result,
        };
        if let Err(error) = fs::create_dir_all(parent)
            && !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists)
        {
            return Err(error);
        }
    }
    action()
}

/// An open local file, which is read up to `size`.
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
                ErrorKind::UnexpectedEof => changed_error("shrank"),
                _ => error.into(),
            })
    }
}
