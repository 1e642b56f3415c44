//! The S3 tap's configuration and operations.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::signer::Signer;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode, PutPayload, UpdateVersion};

use super::transport::S3Transport;
use super::upload::{S3Upload, abort_recorded_upload, is_upload_record};
use crate::builtin::objects::{
    CONCURRENT_REQUESTS, ObjectClient, if_found, object_key, to_io_error,
};
use crate::net::runtime::block_on;
use crate::source::{changed_error, copy_to};
use crate::{Entry, NewFile, Node, Server, Source, Tap, Version};

/// The most that one CopyObject request may copy.
const MAX_COPY_BYTES: u64 = 5_000_000_000;

const SIGNED_URL_LIFETIME: Duration = Duration::from_secs(3600);

pub(crate) struct S3Tap {
    objects: ObjectClient<AmazonS3>,
    transport: S3Transport,
    /// False for anonymous access, where nothing may ask for credentials.
    signs_requests: bool,
}

impl S3Tap {
    pub fn new(server: &Server) -> io::Result<Self> {
        if server.user.is_some() {
            let error = flumen_base::Error::mistake("an S3 URL names only a bucket and a key");
            return Err(error
                .with_hint("set `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`")
                .into());
        }
        // Asking for these as secrets has their values removed from every error.
        for name in [
            "AWS_ACCESS_KEY_ID",
            "AWS_SECRET_ACCESS_KEY",
            "AWS_SESSION_TOKEN",
        ] {
            server.secret(name);
        }
        let mut builder = AmazonS3Builder::new();
        for (name, value) in server
            .variables("AWS_")
            .filter(|(_, value)| !value.is_empty())
        {
            check_setting(name, value)?;
            if let Ok(key) = name.to_ascii_lowercase().parse() {
                builder = builder.with_config(key, value);
            }
        }
        if !server.host.chars().all(is_name_character) {
            return Err(flumen_base::Error::mistake("that is not the name of a bucket").into());
        }
        let transport = S3Transport::new(server)?;
        let builder = builder
            .with_bucket_name(&server.host)
            .with_http_connector(transport.clone());
        let store = Arc::new(builder.build().map_err(to_io_error)?);
        let skip_signature = server.variable("AWS_SKIP_SIGNATURE").unwrap_or_default();
        let is_anonymous =
            ["1", "true", "on", "yes", "y"].contains(&&*skip_signature.to_ascii_lowercase());
        Ok(Self {
            objects: ObjectClient { store },
            transport,
            signs_requests: !is_anonymous,
        })
    }

    /// Deletes objects in bulk, or one by one if the store cannot.
    fn delete(&self, keys: Vec<Path>) -> io::Result<()> {
        let store = self.objects.store.clone();
        let transport = self.transport.clone();
        let signs_requests = self.signs_requests;
        block_on(async move {
            let deleted = store.delete_stream(stream::iter(keys.clone()).map(Ok).boxed());
            match deleted.try_collect::<Vec<_>>().await.map_err(to_io_error) {
                Err(error) if error.kind() == io::ErrorKind::Unsupported && signs_requests => {}
                deleted => return deleted.map(drop),
            }
            let delete_one = |key: Path| {
                let store = store.clone();
                let transport = transport.clone();
                async move {
                    let url = store.signed_url(http::Method::DELETE, &key, SIGNED_URL_LIFETIME);
                    transport
                        .delete(url.await.map_err(to_io_error)?.as_str())
                        .await
                }
            };
            let keys = stream::iter(keys).map(Ok);
            keys.try_for_each_concurrent(CONCURRENT_REQUESTS, delete_one)
                .await
        })
    }
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_')
}

/// Rejects a setting that makes no valid URL or header, on which `object_store` would panic.
fn check_setting(name: &str, value: &str) -> io::Result<()> {
    let is_url = || {
        value
            .parse::<::http::Uri>()
            .is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")))
    };
    let problem = match name {
        "AWS_ENDPOINT" | "AWS_ENDPOINT_URL" | "AWS_ENDPOINT_URL_S3" if !is_url() => {
            "is not an `http(s)://` URL"
        }
        "AWS_REGION" | "AWS_DEFAULT_REGION" if !value.chars().all(is_name_character) => {
            "is not the name of a region"
        }
        _ if value.contains(char::is_control) => "holds a line break or another control character",
        _ => return Ok(()),
    };
    Err(flumen_base::Error::mistake(format!("`{name}` {problem}")).into())
}

impl Tap for S3Tap {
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
        Ok(Box::new(S3Upload::new(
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
        let to = object_key(to)?;
        self.objects.run(
            from,
            |store, from| async move { store.copy(&from, &to).await },
        )
    }

    /// S3 has no rename, so this copies and then deletes.
    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.copy(from, to)?;
        self.delete(vec![object_key(from)?])
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        let keys = self.objects.run(path, |store, key| async move {
            let listed = store.list(Some(&key)).map_ok(|meta| meta.location);
            let mut keys: Vec<_> = if_found(listed.try_collect().await)?.unwrap_or_default();
            for record in keys.iter().filter(|key| is_upload_record(key)) {
                // The upload may have ended since, and a failure must not keep the files.
                let _ = abort_recorded_upload(&store, record).await;
            }
            if !key.is_root() {
                keys.push(key);
            }
            Ok(keys)
        })?;
        self.delete(keys)
    }

    fn write_if(&self, path: &str, expected: Option<&[u8]>, bytes: &[u8]) -> io::Result<bool> {
        let expected = expected.map(<[u8]>::to_vec);
        let payload = PutPayload::from(bytes.to_vec());
        // S3's condition is on the ETag, so the content is read and compared first. The result is
        // `None` if the store has no conditional writes.
        let written = self.objects.run(path, |store, key| async move {
            let mut mode = PutMode::Create;
            if let Some(expected) = expected {
                let Some(found) = if_found(store.get(&key).await)? else {
                    return Ok(Some(false));
                };
                mode = PutMode::Update(UpdateVersion {
                    e_tag: found.meta.e_tag.clone(),
                    version: None,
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
