//! The tap for HDFS, through a native client that needs no JVM.

use std::io::{self, Read, Seek};
use std::sync::Arc;

use hdfs_native_object_store::{HdfsObjectStore, HdfsObjectStoreBuilder};
use object_store::ObjectStoreExt;
use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;

use super::objects::{ObjectClient, if_found, object_key, to_io_error};
use crate::net::SpooledUpload;
use crate::net::runtime::block_on;
use crate::{Entry, NewFile, Node, Server, Source, Tap, Version};

const CHUNK_SIZE: u64 = 8 << 20;

pub(crate) struct HdfsTap(ObjectClient<HdfsObjectStore>);

impl HdfsTap {
    pub fn new(server: &Server) -> io::Result<Self> {
        let builder = HdfsObjectStoreBuilder::new().with_url(format!("hdfs://{}", server.host));
        // The client is tied to the runtime in which it is built.
        let store = block_on(async { builder.build().map_err(to_io_error) })?;
        Ok(Self(ObjectClient {
            store: Arc::new(store),
        }))
    }
}

impl Tap for HdfsTap {
    fn stat(&self, path: &str) -> io::Result<Option<Node>> {
        self.0.stat(path)
    }

    fn list(&self, folder: &str, _: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        self.0.list(folder)
    }

    fn open(&self, path: &str, size: u64, version: &Version) -> io::Result<Arc<dyn Source>> {
        self.0.open(path, size, version)
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        let store = self.0.store.clone();
        let key = object_key(path)?;
        SpooledUpload::create(move |mut file| {
            block_on(async move {
                let mut writer = BufWriter::new(store, key);
                let mut send = async || {
                    file.rewind()?;
                    loop {
                        let mut chunk = Vec::new();
                        if (&file).take(CHUNK_SIZE).read_to_end(&mut chunk)? == 0 {
                            return io::Result::Ok(());
                        }
                        writer.put(chunk.into()).await.map_err(to_io_error)?;
                    }
                };
                if let Err(error) = send().await {
                    let _ = writer.abort().await;
                    return Err(error);
                }
                writer.shutdown().await
            })
        })
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let to = object_key(to)?;
        self.0.run(
            from,
            |store, from| async move { store.rename(&from, &to).await },
        )
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        // A file lists as itself, which has no name within it.
        for entry in self.0.list(path)? {
            self.remove(&format!("{}/{}", path.trim_end_matches('/'), entry.name))?;
        }
        self.0.run(path, |store, key| async move {
            if_found(store.delete(&key).await).map(drop)
        })
    }
}
