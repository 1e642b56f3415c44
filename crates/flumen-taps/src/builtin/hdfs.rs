//! The tap for HDFS, through a native client that needs no JVM.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use flumen_base::Error;
use hdfs_native::client::FileStatus;
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};

use crate::net::runtime::block_on;
use crate::net::{ReadAhead, SpooledUpload};
use crate::paths::{parent, temporary_beside};
use crate::source::changed_error;
use crate::{Entry, NewFile, Node, Server, Source, Tap, Version};

const DEFAULT_PORT: u16 = 8020;
const CHUNK_SIZE: u64 = 8 << 20;
const FOLDER_PERMISSIONS: u32 = 0o755;

#[derive(Clone)]
pub(crate) struct HdfsTap(Client);

impl HdfsTap {
    pub fn new(server: &Server) -> io::Result<Self> {
        if server.user.is_some() {
            let error = Error::mistake("`hdfs://` takes no user");
            return Err(error.with_hint("set `HADOOP_USER_NAME`").into());
        }
        let url = format!("hdfs://{}", server.host);
        // The client is tied to the runtime in which it is built.
        block_on(async move {
            let client = match ClientBuilder::new().with_url(&url).build() {
                // The client takes a host with no port for the name of a configured service.
                Err(HdfsError::InvalidArgument(_)) => ClientBuilder::new()
                    .with_url(format!("{url}:{DEFAULT_PORT}"))
                    .build(),
                built => built,
            };
            client.map(Self).map_err(to_io_error)
        })
    }

    /// Runs `work` on the network runtime.
    fn run<T: Send + 'static, F>(
        &self,
        path: &str,
        work: impl FnOnce(Client, String) -> F,
    ) -> io::Result<T>
    where
        F: Future<Output = hdfs_native::Result<T>> + Send + 'static,
    {
        let work = work(self.0.clone(), path.to_owned());
        block_on(async { work.await.map_err(to_io_error) })
    }

    fn upload(&self, path: &str, mut file: File) -> io::Result<()> {
        self.run(path, |client, path| async move {
            let mut writer = client.create(&path, WriteOptions::default()).await?;
            file.rewind()?;
            loop {
                let mut chunk = Vec::new();
                if (&file).take(CHUNK_SIZE).read_to_end(&mut chunk)? == 0 {
                    return writer.close().await;
                }
                writer.write(chunk.into()).await?;
            }
        })
    }

    /// Fetches a range of a file, which must still have its listed size and version.
    async fn fetch_range(
        self,
        path: String,
        range: Range<u64>,
        size: u64,
        version: Version,
    ) -> io::Result<Bytes> {
        let reader = if_found(self.0.read(&path).await).map_err(to_io_error)?;
        // The blocks are located first, so an unchanged file shows that they are its own.
        let status = if_found(self.0.get_file_info(&path).await).map_err(to_io_error)?;
        Node::check_unchanged(status.as_ref().map(to_node), size, &version)?;
        match reader {
            Some(reader) if reader.file_length() as u64 == size => {
                let length = range.end - range.start;
                let bytes = reader.read_range(range.start as usize, length as usize);
                bytes.await.map_err(to_io_error)
            }
            _ => Err(changed_error("changed").into()),
        }
    }
}

impl Tap for HdfsTap {
    fn stat(&self, path: &str) -> io::Result<Option<Node>> {
        let status = self.run(path, |client, path| async move {
            if_found(client.get_file_info(&path).await)
        })?;
        Ok(status.as_ref().map(to_node))
    }

    fn list(&self, folder: &str, _: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        let listing = self.run(folder, |client, folder| async move {
            if_found(client.list_status(&folder, false).await)
        })?;
        // A file lists as itself.
        let children = listing
            .iter()
            .flatten()
            .filter(|status| status.path != folder);
        let to_entry = |status: &FileStatus| Entry {
            name: status
                .path
                .rsplit('/')
                .next()
                .unwrap_or_default()
                .to_owned(),
            node: to_node(status),
        };
        Ok(children.map(to_entry).collect())
    }

    fn open(&self, path: &str, size: u64, version: &Version) -> io::Result<Arc<dyn Source>> {
        let tap = self.clone();
        let path = path.to_owned();
        let version = version.clone();
        Ok(Arc::new(ReadAhead::new(size, move |range| {
            tap.clone()
                .fetch_range(path.clone(), range, size, version.clone())
        })))
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        let tap = self.clone();
        let path = path.to_owned();
        SpooledUpload::create(move |file| {
            let temporary = temporary_beside(&path);
            tap.upload(&temporary, file)
                .and_then(|()| tap.rename(&temporary, &path))
                .inspect_err(|_| drop(tap.remove(&temporary)))
        })
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let to = to.to_owned();
        self.run(from, |client, from| async move {
            match if_found(client.get_file_info(&to).await)? {
                Some(old) if old.isdir => {}
                Some(old) => client.set_permission(&from, old.permission.into()).await?,
                None if parent(&to) == parent(&from) || parent(&to).is_empty() => {}
                None => client.mkdirs(parent(&to), FOLDER_PERMISSIONS, true).await?,
            }
            client.rename(&from, &to, true).await
        })
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.run(path, |client, path| async move {
            if_found(client.delete(&path, true).await).map(drop)
        })
    }

    /// Only a file's absence can be a condition: a rename can refuse to replace a file.
    fn write_if(&self, path: &str, expected: Option<&[u8]>, bytes: &[u8]) -> io::Result<bool> {
        if expected.is_some() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let mut file = tempfile::tempfile()?;
        file.write_all(bytes)?;
        let temporary = temporary_beside(path);
        let path = path.to_owned();
        let written = self.upload(&temporary, file).and_then(|()| {
            self.run(&temporary, |client, temporary| async move {
                match client.rename(&temporary, &path, false).await {
                    Err(HdfsError::AlreadyExists(_)) => Ok(false),
                    renamed => renamed.map(|()| true),
                }
            })
        });
        if !matches!(written, Ok(true)) {
            let _ = self.remove(&temporary);
        }
        written
    }

    fn create_marker(&self, path: &str) -> io::Result<()> {
        self.run(path, |client, path| async move {
            client
                .create(&path, WriteOptions::default())
                .await?
                .close()
                .await
        })
    }
}

fn to_node(status: &FileStatus) -> Node {
    if status.isdir {
        return Node::Folder;
    }
    let modified = UNIX_EPOCH + Duration::from_millis(status.modification_time);
    Node::File {
        size: status.length as u64,
        version: Version::remote(None, Some(modified)),
    }
}

fn if_found<T>(result: hdfs_native::Result<T>) -> hdfs_native::Result<Option<T>> {
    match result {
        Err(HdfsError::FileNotFound(_)) => Ok(None),
        Err(HdfsError::RPCError(class, _)) if class == "java.io.FileNotFoundException" => Ok(None),
        result => result.map(Some),
    }
}

/// Converts an error, without the Java stack trace that follows the NameNode's message.
fn to_io_error(error: HdfsError) -> io::Error {
    let text = match &error {
        HdfsError::RPCError(_, message) | HdfsError::FatalRPCError(_, message) => {
            format!("the NameNode replied: {message}")
        }
        other => other.to_string(),
    };
    let converted = Error::io(text.lines().next().unwrap_or_default());
    match error {
        HdfsError::RPCError(class, _) if class.ends_with(".AccessControlException") => {
            converted.with_hint("check the folder's permissions, and `HADOOP_USER_NAME` or `kinit`")
        }
        other => converted.with_cause(other),
    }
    .into()
}
