//! An S3 server with one bucket, `data`.

use std::net::SocketAddr;
use std::path::PathBuf;

use hyper_util::rt::{TokioExecutor, TokioIo};
use s3s::access::S3Access;
use s3s::auth::SimpleAuth;
use s3s::dto::{DeleteObjectsInput, HeadObjectInput};
use s3s::service::S3ServiceBuilder;
use s3s::{S3Request, S3Result, s3_error};
use tempfile::TempDir;

use super::Listener;

const ACCESS_KEY: &str = "test-access-key";
pub const SECRET_KEY: &str = "test-secret-key";

pub struct S3Server {
    listener: Listener,
    /// Holds the bucket's folder, and the parts of unfinished uploads.
    pub root: TempDir,
}

impl S3Server {
    pub fn start() -> Self {
        let root = TempDir::new().unwrap();
        std::fs::create_dir(root.path().join("data")).unwrap();
        let mut builder = S3ServiceBuilder::new(s3s_fs::FileSystem::new(root.path()).unwrap());
        builder.set_auth(SimpleAuth::from_single(ACCESS_KEY, SECRET_KEY));
        builder.set_access(FoldersAreNoObjects(root.path().to_owned()));
        let service = builder.build();
        let listener = Listener::start(move |socket| {
            let http = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
            http.serve_connection(TokioIo::new(socket), service.clone())
                .into_owned()
        });
        Self { listener, root }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// The variables that reach this server at `address`: its own, or a proxy's.
    pub fn environment(address: SocketAddr) -> Vec<(&'static str, String)> {
        vec![
            ("AWS_ENDPOINT_URL", format!("http://{address}")),
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY.into()),
            // Signing large bodies is slow in a debug build.
            ("AWS_UNSIGNED_PAYLOAD", "true".into()),
        ]
    }
}

/// `s3s-fs` stores keys as files in folders, and fails on a key that is a folder. This makes it
/// answer as S3 does, where no such object exists.
struct FoldersAreNoObjects(PathBuf);

#[async_trait::async_trait]
impl S3Access for FoldersAreNoObjects {
    async fn head_object(&self, request: &mut S3Request<HeadObjectInput>) -> S3Result<()> {
        let path = self.0.join(&request.input.bucket).join(&request.input.key);
        if path.is_dir() {
            Err(s3_error!(NoSuchKey))
        } else {
            Ok(())
        }
    }

    async fn delete_objects(&self, request: &mut S3Request<DeleteObjectsInput>) -> S3Result<()> {
        let bucket = self.0.join(&request.input.bucket);
        for object in &mut request.input.delete.objects {
            if bucket.join(&object.key).is_dir() {
                object.key.push('/');
            }
        }
        Ok(())
    }
}
