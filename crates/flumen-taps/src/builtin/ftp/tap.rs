//! The FTP tap's operations, each of which runs on a pooled connection and is retried.

use std::fs::File;
use std::io;
use std::sync::Arc;

use super::connect::FtpLogin;
use super::errors::check_argument;
use super::pool::FtpPool;
use crate::local_fs::LocalFile;
use crate::net::{DownloadCache, SpooledUpload};
use crate::paths::temporary_beside;
use crate::{Entry, NewFile, Node, Server, Source, Tap, Version};

/// Smaller files are not cached, because a lease or a record can change and still have the same
/// size and the same time in seconds.
const MIN_CACHED_SIZE: u64 = 4 << 10;

pub(crate) struct FtpTap {
    pool: Arc<FtpPool>,
    downloads: DownloadCache,
}

impl FtpTap {
    pub fn new(server: &Server) -> io::Result<Self> {
        Ok(Self {
            pool: FtpPool::start(FtpLogin::new(server)?)?,
            downloads: DownloadCache::default(),
        })
    }

    /// Downloads a file, and resumes after a broken transfer. Fails if the file is no longer as it
    /// was listed.
    fn download(&self, path: &str, size: u64, version: &Version) -> io::Result<File> {
        let mut file = tempfile::tempfile()?;
        self.pool.run(|session| {
            let fetched = session.fetch(path, &mut file, size);
            if fetched.is_err() && !session.is_usable() {
                return fetched;
            }
            // A change to the file explains a failed transfer, and spoils a successful one.
            Node::check_unchanged(session.stat_file(path)?, size, version)?;
            fetched
        })?;
        Ok(file)
    }
}

impl Tap for FtpTap {
    fn stat(&self, path: &str) -> io::Result<Option<Node>> {
        check_argument(path)?;
        self.pool.run(|session| {
            if session.enter(path)? {
                Ok(Some(Node::Folder))
            } else {
                session.stat_file(path)
            }
        })
    }

    fn list(&self, folder: &str, wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        check_argument(folder)?;
        self.pool.run(|session| session.list(folder, wanted))
    }

    fn open(&self, path: &str, size: u64, version: &Version) -> io::Result<Arc<dyn Source>> {
        check_argument(path)?;
        if size < MIN_CACHED_SIZE {
            return Ok(Arc::new(LocalFile {
                file: self.download(path, size, version)?,
                size,
            }));
        }
        self.downloads
            .get(path, size, version, || self.download(path, size, version))
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        check_argument(path)?;
        let pool = self.pool.clone();
        let path = path.to_owned();
        SpooledUpload::create(move |mut file| {
            let temporary = temporary_beside(&path);
            let stored = pool.run(|session| session.store(&temporary, &mut file));
            stored
                .and_then(|()| rename(&pool, &temporary, &path))
                .inspect_err(|_| {
                    let _ = pool.run(|session| session.remove(&temporary));
                })
        })
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        check_argument(from)?;
        check_argument(to)?;
        rename(&self.pool, from, to)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        check_argument(path)?;
        self.pool.run(|session| session.remove(path))
    }

    fn create_marker(&self, path: &str) -> io::Result<()> {
        check_argument(path)?;
        // A refusal is an ordinary answer here, and is no reason to close the connection.
        self.pool.run(|session| session.create_new_folder(path))?
    }
}

fn rename(pool: &FtpPool, from: &str, to: &str) -> io::Result<()> {
    let mut is_retry = false;
    pool.run(|session| {
        // The previous attempt may have succeeded, and lost only its reply.
        if is_retry && session.stat_file(from)?.is_none() && session.stat_file(to)?.is_some() {
            return Ok(());
        }
        is_retry = true;
        session.rename(from, to)
    })
}
