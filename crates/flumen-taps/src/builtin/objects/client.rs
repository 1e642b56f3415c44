//! Listing and reading an `ObjectStore`.

use std::collections::HashSet;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use flumen_base::Error;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};

use super::xml::UNREADABLE_KEY_MARK;
use crate::net::runtime::block_on;
use crate::net::{ReadAhead, http};
use crate::paths::folders_above;
use crate::source::changed_error;
use crate::{Entry, Node, Source, Version};

pub(crate) const CONCURRENT_REQUESTS: usize = 16;

/// Blocking calls on an object store.
pub(super) struct ObjectClient<S> {
    pub store: Arc<S>,
}

impl<S: ObjectStore> ObjectClient<S> {
    /// Runs `work` on the network runtime, with the store and the key of `path`.
    pub fn run<T: Send + 'static, F>(
        &self,
        path: &str,
        work: impl FnOnce(Arc<S>, Path) -> F,
    ) -> io::Result<T>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let work = work(self.store.clone(), object_key(path)?);
        block_on(async { work.await.map_err(to_io_error) })
    }

    pub fn stat(&self, path: &str) -> io::Result<Option<Node>> {
        self.run(path, |store, key| async move {
            let file = if key.is_root() {
                Ok(None)
            } else {
                if_found(store.head(&key).await)
            };
            let without_children = match file {
                Ok(Some(meta)) if meta.size > 0 => return Ok(Some(to_node(&meta))),
                // Some tools mark a folder with an empty object of its name.
                Ok(Some(meta)) => {
                    let child = store.list(Some(&key)).try_next().await;
                    return match child {
                        Ok(Some(child)) if child.location != key => Ok(Some(Node::Folder)),
                        // The right to read an object does not include that to list.
                        _ => Ok(Some(to_node(&meta))),
                    };
                }
                Ok(None) => Ok(None),
                Err(error) if transport_error(&error).is_some() => return Err(error),
                // A policy that allows only `folder/*` forbids asking for `folder`, so a listing
                // may still succeed. If it fails too, its error has a reason, which a HEAD's lacks.
                Err(error) => Err(error),
            };
            match if_found(store.list(Some(&key)).try_next().await)?.flatten() {
                Some(_) => Ok(Some(Node::Folder)),
                None => without_children,
            }
        })
    }

    pub fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        self.run(folder, |store, key| async move {
            let Some(listing) = if_found(store.list_with_delimiter(Some(&key)).await)? else {
                return Ok(Vec::new());
            };
            let folders: HashSet<_> = listing.common_prefixes.iter().collect();
            let files = listing
                .objects
                .iter()
                .filter(|meta| meta.size > 0 || !folders.contains(&meta.location))
                .map(|meta| (&meta.location, to_node(meta)));
            let folders = listing
                .common_prefixes
                .iter()
                .map(|folder| (folder, Node::Folder));
            Ok(files
                .chain(folders)
                .filter_map(|(path, node)| to_entry(&key, path, node))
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
                .filter_map(|meta| to_entry(&key, &meta.location, to_node(meta)))
                .collect())
        })
    }

    pub fn open(&self, path: &str, size: u64, version: &Version) -> io::Result<Arc<dyn Source>> {
        let store = self.store.clone();
        let key = object_key(path)?;
        let version = version.clone();
        Ok(Arc::new(ReadAhead::new(size, move |range| {
            fetch_range(store.clone(), key.clone(), range, size, version.clone())
        })))
    }
}

/// Fetches a range of an object, which must still have its listed size and version.
async fn fetch_range(
    store: Arc<impl ObjectStore>,
    key: Path,
    range: Range<u64>,
    size: u64,
    version: Version,
) -> io::Result<Bytes> {
    let options = GetOptions::new().with_range(Some(range));
    let Some(reply) = if_found(store.get_opts(&key, options).await).map_err(to_io_error)? else {
        return Err(changed_error("was removed").into());
    };
    if reply.meta.size != size || !has_version(&reply.meta, &version) {
        return Err(changed_error("was replaced").into());
    }
    reply.bytes().await.map_err(to_io_error)
}

/// Removes folder markers from a listing.
///
/// Web consoles create a folder by storing an empty object called `name/`, which `object_store`
/// lists as `name`. An empty object is such a marker if other keys lie under it, or if no object
/// has exactly that name.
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

pub(super) fn object_key(path: &str) -> io::Result<Path> {
    Path::parse(path).map_err(io::Error::other)
}

pub(crate) fn if_found<T>(result: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        result => result.map(Some),
    }
}

/// Converts an error of `object_store`. If it wraps one from Flumen's own transport, that one is
/// clearer and is used alone.
pub(crate) fn to_io_error(error: object_store::Error) -> io::Error {
    transport_error(&error).unwrap_or_else(|| Error::io(&error).with_cause(error).into())
}

fn transport_error(error: &object_store::Error) -> Option<io::Error> {
    http::causes(error).find_map(|cause| match cause.downcast_ref::<io::Error>() {
        Some(error) if error.kind() == io::ErrorKind::Unsupported => {
            Some(io::Error::new(error.kind(), error.to_string()))
        }
        _ => Some(cause.downcast_ref::<Error>()?.clone().into()),
    })
}

fn to_entry(folder: &Path, path: &Path, node: Node) -> Option<Entry> {
    let name = Path::from_iter(path.prefix_match(folder)?).to_string();
    if name.contains(UNREADABLE_KEY_MARK) {
        return Some(Entry {
            name: name.replace(UNREADABLE_KEY_MARK, "\u{FFFD}"),
            node: Node::Other("a key with `//`, `.`, `..` or a control character"),
        });
    }
    (!name.is_empty()).then_some(Entry { name, node })
}

/// The ETag without quotes. Stores differ in whether they quote it, even between a listing and a
/// read.
fn e_tag(meta: &ObjectMeta) -> Option<&str> {
    meta.e_tag.as_deref().map(|tag| tag.trim_matches('"'))
}

fn to_node(meta: &ObjectMeta) -> Node {
    let version = Version::remote(
        e_tag(meta).map(str::to_owned),
        Some(meta.last_modified.into()),
    );
    Node::File {
        size: meta.size,
        version,
    }
}

fn has_version(meta: &ObjectMeta, version: &Version) -> bool {
    match version {
        Version::Tag { tag: listed, .. } => e_tag(meta).is_none_or(|tag| tag == listed),
        // A reply's header has only whole seconds.
        Version::Time { modified, .. } => {
            meta.last_modified.timestamp() == modified / 1_000_000_000
        }
        Version::Local { .. } | Version::Unknown => true,
    }
}
