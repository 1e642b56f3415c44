//! The tap over a bucket of objects.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode, PutPayload, UpdateVersion};

use super::client::{ObjectClient, if_found, object_key, to_io_error};
use super::upload::{ObjectUpload, abort_recorded_upload, is_upload_record};
use crate::net::runtime::block_on;
use crate::source::{changed_error, copy_to};
use crate::{Entry, NewFile, Node, Source, Tap, Version};

/// The most that one of S3's CopyObject requests may copy.
const MAX_COPY_BYTES: u64 = 5_000_000_000;

/// One bucket or container, with the operations that differ between services.
#[async_trait]
pub(crate) trait Bucket: Send + Sync + 'static {
    type Store: ObjectStore + MultipartStore;

    fn store(&self) -> &Arc<Self::Store>;

    /// Copies an object, and returns once the copy is whole.
    async fn copy(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.store().copy(from, to).await.map_err(to_io_error)
    }

    /// Deletes objects. An absent one is not an error.
    async fn delete(&self, keys: Vec<Path>) -> io::Result<()>;

    /// Deletes `root`, which is an object or a folder that holds `keys`.
    async fn delete_tree(&self, root: &Path, mut keys: Vec<Path>) -> io::Result<()> {
        if !root.is_root() {
            keys.push(root.clone());
        }
        self.delete(keys).await
    }
}

pub(crate) struct BucketTap<B: Bucket> {
    objects: ObjectClient<B::Store>,
    bucket: Arc<B>,
}

impl<B: Bucket> BucketTap<B> {
    pub fn new(bucket: B) -> Self {
        Self {
            objects: ObjectClient {
                store: bucket.store().clone(),
            },
            bucket: Arc::new(bucket),
        }
    }
}

impl<B: Bucket> Tap for BucketTap<B> {
    fn stat(&self, path: &str) -> io::Result<Option<Node>> {
        self.objects.stat(path)
    }

    fn list(&self, folder: &str, _: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        self.objects.list(folder)
    }

    fn list_deep(&self, folder: &str) -> io::Result<Option<Vec<Entry>>> {
        self.objects.list_deep(folder).map(Some)
    }

    fn open(&self, path: &str, size: u64, version: &Version) -> io::Result<Arc<dyn Source>> {
        self.objects.open(path, size, version)
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        Ok(Box::new(ObjectUpload::new(
            self.objects.store.clone(),
            object_key(path)?,
        )))
    }

    fn copy(&self, from: &str, to: &str) -> io::Result<()> {
        let Some(Node::File { size, version }) = self.stat(from)? else {
            return Err(changed_error("lost its source").into());
        };
        if size > MAX_COPY_BYTES {
            let mut file = self.create(to)?;
            copy_to(&*self.open(from, size, &version)?, &mut file)?;
            return file.finish();
        }
        let bucket = self.bucket.clone();
        let from = object_key(from)?;
        let to = object_key(to)?;
        block_on(async move { bucket.copy(&from, &to).await })
    }

    /// A bucket has no rename, so this copies and then deletes.
    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.copy(from, to)?;
        let bucket = self.bucket.clone();
        let from = object_key(from)?;
        block_on(async move { bucket.delete(vec![from]).await })
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        let keys = self.objects.run(path, |store, key| async move {
            let listed = store.list(Some(&key)).map_ok(|meta| meta.location);
            let keys: Vec<_> = if_found(listed.try_collect().await)?.unwrap_or_default();
            for record in keys.iter().filter(|key| is_upload_record(key)) {
                // The upload may have ended since, and a failure must not keep the files.
                let _ = abort_recorded_upload(&*store, record).await;
            }
            Ok(keys)
        })?;
        let bucket = self.bucket.clone();
        let root = object_key(path)?;
        block_on(async move { bucket.delete_tree(&root, keys).await })
    }

    fn write_if(&self, path: &str, expected: Option<&[u8]>, bytes: &[u8]) -> io::Result<bool> {
        let expected = expected.map(<[u8]>::to_vec);
        let payload = PutPayload::from(bytes.to_vec());
        // The condition is on the ETag or the generation, so the content is read and compared
        // first. The result is `None` if the store has no conditional writes.
        let written = self.objects.run(path, |store, key| async move {
            let mut mode = PutMode::Create;
            if let Some(expected) = expected {
                let Some(found) = if_found(store.get(&key).await)? else {
                    return Ok(Some(false));
                };
                mode = PutMode::Update(UpdateVersion {
                    e_tag: found.meta.e_tag.clone(),
                    version: found.meta.version.clone(),
                });
                if found.bytes().await? != expected {
                    return Ok(Some(false));
                }
            }
            match store.put_opts(&key, payload, mode.into()).await {
                Ok(_) => Ok(Some(true)),
                Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(Some(false)),
                Err(Error::NotImplemented { .. }) => Ok(None),
                Err(error) => Err(error),
            }
        })?;
        written.ok_or_else(|| io::ErrorKind::Unsupported.into())
    }
}
