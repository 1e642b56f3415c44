//! The tap for Google Cloud Storage, through its XML API.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::response::Parts;
use http::{HeaderValue, Method, header};
use object_store::ObjectStoreExt;
use object_store::client::HttpRequest;
use object_store::gcp::{GoogleCloudStorage, GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::path::Path;

use super::objects::{
    Bucket, BucketTap, CONCURRENT_REQUESTS, Dialect, ObjectTransport, check_bucket_name,
    check_endpoint, if_found, to_io_error,
};
use super::s3::S3Dialect;
use crate::net::http::client;
use crate::{Server, Tap};

const CREDENTIALS_HINT: &str = "if no service account is attached, set \
     `GOOGLE_APPLICATION_CREDENTIALS`, or `GOOGLE_SKIP_SIGNATURE=true`";
const REPLIES: S3Dialect = S3Dialect {
    endpoint_hint: "check that `GOOGLE_BASE_URL` names a service with the XML API of GCS",
    access_hint: "check `GOOGLE_APPLICATION_CREDENTIALS`, and what its account may do",
    expiry_hint: "sign in again with `gcloud auth application-default login`",
};

pub(crate) fn connect(server: &Server) -> io::Result<impl Tap + use<>> {
    check_bucket_name(server, "set `GOOGLE_APPLICATION_CREDENTIALS`")?;
    let mut builder = GoogleCloudStorageBuilder::new();
    let mut has_chosen = false;
    for (name, value) in server
        .variables("GOOGLE_")
        .filter(|(_, value)| !value.is_empty())
    {
        let Ok(mut key) = name.to_ascii_lowercase().parse() else {
            continue;
        };
        match key {
            GoogleConfigKey::BaseUrl => check_endpoint(name, value)?,
            GoogleConfigKey::Bucket | GoogleConfigKey::Client(_) => continue,
            _ => has_chosen = true,
        }
        // A key is often put where its file's name belongs, and an error would then show it.
        if value.trim_start().starts_with('{') {
            server.secret(name);
            key = GoogleConfigKey::ServiceAccountKey;
        }
        let value = match key {
            GoogleConfigKey::BaseUrl => value.trim_end_matches('/'),
            _ => value,
        };
        builder = builder.with_config(key, value);
    }
    let hint = (!has_chosen).then_some(CREDENTIALS_HINT);
    let transport = ObjectTransport::new(client(server, None)?, GcsDialect, hint);
    let builder = builder
        .with_bucket_name(&server.host)
        .with_http_connector(transport);
    let store = Arc::new(builder.build().map_err(to_io_error)?);
    Ok(BucketTap::new(GcsBucket(store)))
}

struct GcsBucket(Arc<GoogleCloudStorage>);

#[async_trait]
impl Bucket for GcsBucket {
    type Store = GoogleCloudStorage;

    fn store(&self) -> &Arc<GoogleCloudStorage> {
        &self.0
    }

    async fn delete(&self, keys: Vec<Path>) -> io::Result<()> {
        let delete_one = |key: Path| async move { if_found(self.0.delete(&key).await).map(drop) };
        let keys = stream::iter(keys).map(Ok);
        let deleted = keys.try_for_each_concurrent(CONCURRENT_REQUESTS, delete_one);
        deleted.await.map_err(to_io_error)
    }
}

#[derive(Debug)]
struct GcsDialect;

impl Dialect for GcsDialect {
    /// Asks for an object's bytes as they are stored. Otherwise GCS decompresses an object that has
    /// `Content-Encoding: gzip`, ignores the range, and sends another length than it has listed.
    fn amend_request(&self, request: &mut HttpRequest) {
        if request.method() == Method::HEAD || request.headers().contains_key(header::RANGE) {
            let gzip = HeaderValue::from_static("gzip");
            request.headers_mut().insert(header::ACCEPT_ENCODING, gzip);
        }
    }

    fn check_reply(
        &self,
        request: &HttpRequest,
        head: &mut Parts,
        body: Bytes,
    ) -> io::Result<Bytes> {
        REPLIES.check_reply(request, head, body)
    }
}
