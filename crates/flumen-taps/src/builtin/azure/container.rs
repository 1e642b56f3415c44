//! A container of blobs, with the requests that `object_store` does not make safely.
//!
//! `object_store` takes a copy for done when it has only been started. It also deletes only in
//! batches, and leaves the folders of a hierarchical namespace behind.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use http::{Request, StatusCode, header, request};
use object_store::azure::{AzureAuthorizer, AzureCredential, MicrosoftAzure};
use object_store::client::{HttpRequestBody, HttpResponse};
use object_store::path::Path;
use reqwest::Url;

use super::replies::{COPY_STATUS, ERROR_CODE};
use crate::builtin::objects::{
    Bucket, CONCURRENT_REQUESTS, ObjectTransport, failure_text, to_io_error,
};
use crate::net::http::header_text;
use crate::paths::folders_above;

const FIRST_COPY_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_COPY_PAUSE: Duration = Duration::from_secs(5);

pub(super) struct AzureContainer {
    pub store: Arc<MicrosoftAzure>,
    pub transport: ObjectTransport,
    /// The container's own URL.
    pub url: Url,
    pub account: String,
    /// False for anonymous access, where nothing may ask for credentials.
    pub signs_requests: bool,
}

impl AzureContainer {
    fn blob_url(&self, key: &Path) -> Url {
        let mut url = self.url.clone();
        let segments = url.path_segments_mut();
        segments.expect("a web URL has a path").extend(key.parts());
        url
    }

    async fn credential(&self) -> io::Result<Option<Arc<AzureCredential>>> {
        if !self.signs_requests {
            return Ok(None);
        }
        let credential = self.store.credentials().get_credential().await;
        credential.map(Some).map_err(to_io_error)
    }

    /// Signs and sends a request that has no body.
    async fn send(&self, request: request::Builder) -> io::Result<HttpResponse> {
        let mut request = request
            .header(header::CONTENT_LENGTH, 0)
            .body(HttpRequestBody::empty())
            .map_err(io::Error::other)?;
        if let Some(credential) = self.credential().await? {
            AzureAuthorizer::new(&credential, &self.account).authorize(&mut request);
        }
        self.transport.send(request).await
    }

    async fn delete_one(&self, key: Path) -> io::Result<()> {
        let reply = self
            .send(Request::delete(self.blob_url(&key).as_str()))
            .await?;
        // A folder may hold empty ones, which no listing shows.
        let is_folder = header_text(reply.headers(), ERROR_CODE) == Some("DirectoryIsNotEmpty");
        if reply.status() == StatusCode::NOT_FOUND || is_folder {
            return Ok(());
        }
        check_success(&reply)
    }
}

fn check_success(reply: &HttpResponse) -> io::Result<()> {
    if reply.status().is_success() {
        return Ok(());
    }
    let code = header_text(reply.headers(), ERROR_CODE);
    Err(io::Error::other(failure_text(reply.status(), code, "")))
}

#[async_trait]
impl Bucket for AzureContainer {
    type Store = MicrosoftAzure;

    fn store(&self) -> &Arc<MicrosoftAzure> {
        &self.store
    }

    async fn copy(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut source = self.blob_url(from);
        if let Some(AzureCredential::SASToken(pairs)) = self.credential().await?.as_deref() {
            source.query_pairs_mut().extend_pairs(pairs);
        }
        let target = self.blob_url(to);
        let start = Request::put(target.as_str()).header("x-ms-copy-source", source.as_str());
        let mut reply = self.send(start).await?;
        let mut pause = FIRST_COPY_PAUSE;
        loop {
            check_success(&reply)?;
            match header_text(reply.headers(), COPY_STATUS) {
                Some("success") => return Ok(()),
                Some("pending") => tokio::time::sleep(pause).await,
                status => {
                    let status = status.unwrap_or("unknown");
                    return Err(io::Error::other(format!("the copy's status is `{status}`")));
                }
            }
            pause = LONGEST_COPY_PAUSE.min(pause * 2);
            reply = self.send(Request::head(target.as_str())).await?;
        }
    }

    async fn delete(&self, keys: Vec<Path>) -> io::Result<()> {
        let keys = stream::iter(keys).map(Ok);
        keys.try_for_each_concurrent(CONCURRENT_REQUESTS, |key| self.delete_one(key))
            .await
    }

    /// In a hierarchical namespace a folder is a blob too, which can be deleted once it is empty.
    async fn delete_tree(&self, root: &Path, keys: Vec<Path>) -> io::Result<()> {
        for level in deepest_first(root, &keys)? {
            self.delete(level).await?;
        }
        Ok(())
    }
}

/// `root`, `keys` and the folders between them, grouped by depth.
fn deepest_first(root: &Path, keys: &[Path]) -> io::Result<Vec<Vec<Path>>> {
    let mut names: Vec<&str> = vec![root.as_ref()];
    for key in keys {
        names.push(key.as_ref());
        names.extend(folders_above(key.as_ref()).filter(|name| name.len() > root.as_ref().len()));
    }
    names.sort_unstable();
    names.dedup();
    let mut levels: BTreeMap<usize, Vec<Path>> = BTreeMap::new();
    for name in names.into_iter().filter(|name| !name.is_empty()) {
        let level = levels.entry(name.matches('/').count()).or_default();
        level.push(Path::parse(name).map_err(io::Error::other)?);
    }
    Ok(levels.into_values().rev().collect())
}
