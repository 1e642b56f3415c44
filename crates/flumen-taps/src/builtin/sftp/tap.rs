//! The SFTP tap's operations. All share one connection, and are retried on a new one if it is lost.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::Mutex;

use super::connect::SftpConnector;
use super::session::SftpSession;
use crate::net::retry::retry;
use crate::net::runtime::block_on;
use crate::net::{ReadAhead, SpooledUpload};
use crate::paths::{parent, temporary_beside};
use crate::{Entry, NewFile, Node, Server, Source, Tap, Version};

#[derive(Clone)]
pub(crate) struct SftpTap {
    connector: Arc<SftpConnector>,
    /// The lock is held while connecting, so that all who wait get the same connection.
    session: Arc<Mutex<Option<SftpSession>>>,
}

impl SftpTap {
    pub fn new(server: &Server) -> io::Result<Self> {
        Ok(Self {
            connector: Arc::new(SftpConnector::new(server)?),
            session: Arc::default(),
        })
    }

    async fn session(&self) -> io::Result<SftpSession> {
        let mut current = self.session.lock().await;
        if let Some(session) = current.as_ref().filter(|session| !session.is_closed()) {
            return Ok(session.clone());
        }
        *current = None;
        let session = SftpSession::new(self.connector.connect().await?);
        Ok(current.insert(session).clone())
    }

    /// Runs `work` with the session and `path`, and again after a transient failure.
    async fn retry<T, F>(
        self,
        path: Arc<str>,
        work: impl Fn(SftpSession, Arc<str>) -> F,
    ) -> io::Result<T>
    where
        F: Future<Output = io::Result<T>>,
    {
        retry(|| async { work(self.session().await?, path.clone()).await }).await
    }

    fn run<T: Send + 'static, F>(
        &self,
        path: &str,
        work: impl Fn(SftpSession, Arc<str>) -> F + Send + Sync + 'static,
    ) -> io::Result<T>
    where
        F: Future<Output = io::Result<T>> + Send + 'static,
    {
        block_on(self.clone().retry(path.into(), work))
    }
}

impl Tap for SftpTap {
    fn stat(&self, path: &str) -> io::Result<Option<Node>> {
        self.run(
            path,
            |session, path| async move { session.stat(&path).await },
        )
    }

    fn list(&self, folder: &str, _: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        self.run(folder, |session, folder| async move {
            session.list(&folder).await
        })
    }

    fn open(&self, path: &str, size: u64, version: &Version) -> io::Result<Arc<dyn Source>> {
        let tap = self.clone();
        let path = Arc::<str>::from(path);
        let version = version.clone();
        Ok(Arc::new(ReadAhead::new(size, move |range| {
            let version = version.clone();
            tap.clone().retry(path.clone(), move |session, path| {
                let range = range.clone();
                let version = version.clone();
                async move { session.fetch(&path, range, size, &version).await }
            })
        })))
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        let tap = self.clone();
        let path = path.to_owned();
        SpooledUpload::create(move |file| {
            let file = Arc::new(file);
            let temporary = temporary_beside(&path);
            let stored = tap.run(&temporary, move |session, temporary| {
                let file = file.clone();
                async move { session.store(&temporary, &file).await }
            });
            stored
                .and_then(|()| tap.rename(&temporary, &path))
                .inspect_err(|_| drop(tap.remove(&temporary)))
        })
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let to = Arc::<str>::from(to);
        let was_tried = AtomicBool::new(false);
        self.run(from, move |session, from| {
            let to = to.clone();
            let is_retry = was_tried.swap(true, Ordering::Relaxed);
            async move {
                // The previous attempt may have succeeded, and lost only its reply.
                if is_retry
                    && session.stat(&from).await?.is_none()
                    && session.stat(&to).await?.is_some()
                {
                    return Ok(());
                }
                session.rename(&from, &to).await
            }
        })
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.run(
            path,
            |session, path| async move { session.remove(&path).await },
        )
    }

    fn create_marker(&self, path: &str) -> io::Result<()> {
        self.run(path, |session, path| async move {
            session.create_folders(parent(&path)).await?;
            session.create_folder(&path).await
        })
    }
}
