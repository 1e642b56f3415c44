//! What the taps that are built on `object_store` share.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};

use crate::listing::folders_above;
use crate::net::runtime::block_on;
use crate::net::{ReadAhead, http};
use crate::source::changed;
use crate::{Entry, Node, Source, Version};

const CONCURRENT_REQUESTS: usize = 16;

pub(super) struct Objects<S>(pub Arc<S>);

impl<S: ObjectStore> Objects<S> {
    /// Does `work` with the store and the key of `path`.
    pub fn run<T: Send + 'static, F>(
        &self,
        path: &str,
        work: impl FnOnce(Arc<S>, Path) -> F,
    ) -> io::Result<T>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let work = work(self.0.clone(), key(path)?);
        block_on(async { work.await.map_err(fault) })
    }

    pub fn stat(&self, path: &str) -> io::Result<Option<Node>> {
        self.run(path, |store, key| async move {
            let file = if key.is_root() {
                Ok(None)
            } else {
                if_found(store.head(&key).await)
            };
            if let Ok(Some(meta)) = &file {
                return Ok(Some(node(meta)));
            }
            // A policy that allows only `folder/*` forbids asking for `folder`. And unlike a HEAD, a listing says why
            // it failed.
            if file
                .as_ref()
                .is_err_and(|error| !matches!(error, object_store::Error::PermissionDenied { .. }))
            {
                return file.map(|_| None);
            }
            match if_found(store.list(Some(&key)).try_next().await)?.flatten() {
                Some(_) => Ok(Some(Node::Folder)),
                None => file.map(|_| None),
            }
        })
    }

    pub fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        self.run(folder, |store, key| async move {
            let Some(listing) = if_found(store.list_with_delimiter(Some(&key)).await)? else {
                return Ok(Vec::new());
            };
            let files = listing
                .objects
                .iter()
                .map(|meta| (&meta.location, node(meta)));
            let folders = listing
                .common_prefixes
                .iter()
                .map(|folder| (folder, Node::Folder));
            Ok(files
                .chain(folders)
                .filter_map(|(path, node)| entry(&key, path, node))
                .collect())
        })
    }

    pub fn list_deep(&self, folder: &str) -> io::Result<Vec<Entry>> {
        self.run(folder, |store, key| async move {
            let all: Vec<_> =
                if_found(store.list(Some(&key)).try_collect().await)?.unwrap_or_default();
            let files = without_folder_markers(store, all).await?;
            Ok(files
                .iter()
                .filter_map(|meta| entry(&key, &meta.location, node(meta)))
                .collect())
        })
    }

    pub fn open(&self, path: &str, size: u64, version: &Version) -> io::Result<Arc<dyn Source>> {
        let (store, key, version) = (self.0.clone(), key(path)?, version.clone());
        Ok(Arc::new(ReadAhead::new(size, move |range| {
            let (store, key, version) = (store.clone(), key.clone(), version.clone());
            async move {
                let got = if_found(
                    store
                        .get_opts(&key, GetOptions::new().with_range(Some(range)))
                        .await,
                );
                let got = got.map_err(fault)?.ok_or_else(|| changed("was removed"))?;
                if got.meta.size != size || !is_at(&got.meta, &version) {
                    return Err(changed("was replaced").into());
                }
                got.bytes().await.map_err(fault)
            }
        })))
    }
}

/// Consoles make a folder by storing an empty object called `name/`, which is listed here as `name`.
async fn without_folder_markers(
    store: Arc<impl ObjectStore>,
    all: Vec<ObjectMeta>,
) -> object_store::Result<Vec<ObjectMeta>> {
    let (mut empty, mut files): (Vec<_>, Vec<_>) = all.into_iter().partition(|meta| meta.size == 0);
    let folders = empty
        .iter()
        .chain(&files)
        .flat_map(|meta| folders_above(meta.location.as_ref()));
    let folders: HashSet<_> = HashSet::<&str>::from_iter(folders)
        .into_iter()
        .map(str::to_owned)
        .collect();
    empty.retain(|meta| !folders.contains(meta.location.as_ref()));
    let confirm = |meta: ObjectMeta| {
        let store = store.clone();
        async move { if_found(store.head(&meta.location).await).map(|found| found.map(|_| meta)) }
    };
    let confirmed: Vec<_> = stream::iter(empty)
        .map(confirm)
        .buffered(CONCURRENT_REQUESTS)
        .try_collect()
        .await?;
    files.extend(confirmed.into_iter().flatten());
    Ok(files)
}

pub(super) fn key(path: &str) -> io::Result<Path> {
    Path::parse(path).map_err(io::Error::other)
}

pub(super) fn if_found<T>(result: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        result => result.map(Some),
    }
}

/// Digs out the error of our own transport, where there is one.
pub(super) fn fault(error: object_store::Error) -> io::Error {
    let ours = http::causes(&error).find_map(|cause| cause.downcast_ref::<flumen_base::Error>());
    ours.cloned()
        .unwrap_or_else(|| flumen_base::Error::io(&error))
        .into()
}

fn entry(folder: &Path, path: &Path, node: Node) -> Option<Entry> {
    let name = Path::from_iter(path.prefix_match(folder)?).to_string();
    (!name.is_empty()).then_some(Entry { name, node })
}

/// Stores differ in whether they quote it, even between a listing and a read.
fn tag(meta: &ObjectMeta) -> Option<&str> {
    meta.e_tag.as_deref().map(|tag| tag.trim_matches('"'))
}

fn node(meta: &ObjectMeta) -> Node {
    let version = Version::remote(
        tag(meta).map(str::to_owned),
        Some(meta.last_modified.into()),
    );
    Node::File {
        size: meta.size,
        version,
    }
}

fn is_at(meta: &ObjectMeta, version: &Version) -> bool {
    match version {
        Version::Tag { tag: listed, .. } => tag(meta).is_none_or(|tag| tag == listed),
        // A reply's header has only whole seconds.
        Version::Time { modified, .. } => {
            meta.last_modified.timestamp() == modified / 1_000_000_000
        }
        Version::Local { .. } | Version::Unknown => true,
    }
}
