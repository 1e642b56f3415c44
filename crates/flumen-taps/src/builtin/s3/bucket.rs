//! An S3 bucket.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, Request, StatusCode};
use object_store::ObjectStore;
use object_store::aws::AmazonS3;
use object_store::client::HttpRequestBody;
use object_store::path::Path;
use object_store::signer::Signer;

use crate::builtin::objects::{Bucket, CONCURRENT_REQUESTS, ObjectTransport, to_io_error};

const SIGNED_URL_LIFETIME: Duration = Duration::from_secs(3600);

pub(super) struct S3Bucket {
    pub store: Arc<AmazonS3>,
    pub transport: ObjectTransport,
    /// False for anonymous access, where nothing may ask for credentials.
    pub signs_requests: bool,
}

impl S3Bucket {
    /// Deletes one object by a signed URL. `object_store` deletes only in bulk.
    async fn delete_one(&self, key: Path) -> io::Result<()> {
        let url = self
            .store
            .signed_url(Method::DELETE, &key, SIGNED_URL_LIFETIME);
        let request = Request::delete(url.await.map_err(to_io_error)?.as_str())
            .body(HttpRequestBody::empty())
            .map_err(io::Error::other)?;
        let status = self.transport.send(request).await?.status();
        if status.is_success() || status == StatusCode::NOT_FOUND {
            return Ok(());
        }
        Err(io::Error::other(format!("the server replied {status}")))
    }
}

#[async_trait]
impl Bucket for S3Bucket {
    type Store = AmazonS3;

    fn store(&self) -> &Arc<AmazonS3> {
        &self.store
    }

    /// Deletes in bulk, or one by one if the store cannot.
    async fn delete(&self, keys: Vec<Path>) -> io::Result<()> {
        let deleted = self
            .store
            .delete_stream(stream::iter(keys.clone()).map(Ok).boxed());
        match deleted.try_collect::<Vec<_>>().await.map_err(to_io_error) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported && self.signs_requests => {}
            deleted => return deleted.map(drop),
        }
        let keys = stream::iter(keys).map(Ok);
        keys.try_for_each_concurrent(CONCURRENT_REQUESTS, |key| self.delete_one(key))
            .await
    }
}
