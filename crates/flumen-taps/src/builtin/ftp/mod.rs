//! FTP and FTPS.

mod connect;
mod listing;
mod pool;
mod session;

use std::fs::File;
use std::io;
use std::sync::Arc;

use self::connect::Login;
use self::pool::Pool;
use super::local::LocalFile;
use super::temporary_name;
use crate::net::{SpooledFile, Spools};
use crate::source::changed;
use crate::{Entry, NewFile, Node, Server, Source, Tap, Version};

/// Smaller files are fetched anew each time: a lease or a record can change and keep its size and its second.
const MIN_SHARED_SIZE: u64 = 4 << 10;

pub(super) struct FtpTap {
    pool: Arc<Pool>,
    spools: Spools,
}

impl FtpTap {
    pub fn new(server: &Server) -> io::Result<Self> {
        Ok(Self {
            pool: Arc::new(Pool::new(Login::new(server)?)),
            spools: Spools::default(),
        })
    }

    /// Fetches a file, going on from where a broken transfer ended.
    fn download(&self, path: &str, size: u64, version: &Version) -> io::Result<File> {
        let mut file = tempfile::tempfile()?;
        self.pool.run(|session| {
            let fetched = session.fetch(path, &mut file, size);
            if fetched.is_err() && !session.is_usable() {
                return fetched;
            }
            match session.file(path)? {
                None => Err(changed("was removed").into()),
                Some(Node::File {
                    size: now,
                    version: current,
                }) if now != size || *version != Version::Unknown && current != *version => {
                    Err(changed("changed").into())
                }
                Some(_) => fetched,
            }
        })?;
        Ok(file)
    }
}

impl Tap for FtpTap {
    fn stat(&self, path: &str) -> io::Result<Option<Node>> {
        check(path)?;
        self.pool.run(|session| {
            if session.enter(path)? {
                Ok(Some(Node::Folder))
            } else {
                session.file(path)
            }
        })
    }

    fn list(&self, folder: &str, wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        check(folder)?;
        self.pool.run(|session| session.list(folder, wanted))
    }

    fn open(&self, path: &str, size: u64, version: &Version) -> io::Result<Arc<dyn Source>> {
        check(path)?;
        if size < MIN_SHARED_SIZE {
            return Ok(Arc::new(LocalFile {
                file: self.download(path, size, version)?,
                size,
            }));
        }
        self.spools
            .get(path, size, version, || self.download(path, size, version))
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        check(path)?;
        let (pool, path) = (self.pool.clone(), path.to_owned());
        SpooledFile::create(move |mut file| {
            let temporary = format!("{}/{}", session::parent(&path), temporary_name());
            let stored = pool.run(|session| session.store(&temporary, &mut file));
            stored
                .and_then(|()| rename(&pool, &temporary, &path))
                .inspect_err(|_| {
                    let _ = pool.run(|session| session.remove(&temporary));
                })
        })
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        check(from).and(check(to))?;
        rename(&self.pool, from, to)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        check(path)?;
        self.pool.run(|session| session.remove(path))
    }
}

fn rename(pool: &Pool, from: &str, to: &str) -> io::Result<()> {
    let mut asked = false;
    pool.run(|session| {
        // The last attempt may have lost only its reply.
        if asked && session.file(from)?.is_none() && session.file(to)?.is_some() {
            return Ok(());
        }
        asked = true;
        session.rename(from, to)
    })
}

/// What follows a line break would be taken for another command.
fn check(text: &str) -> io::Result<()> {
    if text.contains(['\r', '\n', '\0']) {
        return Err(flumen_base::Error::mistake(
            "FTP cannot send a name or password that holds a line break",
        )
        .into());
    }
    Ok(())
}
