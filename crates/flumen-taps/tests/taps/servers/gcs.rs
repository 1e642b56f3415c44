//! A stand-in for GCS: an S3 server that asks for no signature, behind a translation of the few
//! headers in which the XML API of GCS differs. An object's generation is its ETag.

use std::path::Path;

use http::{HeaderValue, Request, header};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use s3s::service::S3ServiceBuilder;
use tempfile::TempDir;

use super::Listener;

pub struct GcsStandIn {
    listener: Listener,
    _root: TempDir,
}

impl GcsStandIn {
    pub fn start() -> Self {
        let root = TempDir::new().unwrap();
        let bucket = root.path().join("data");
        std::fs::create_dir(&bucket).unwrap();
        let s3 = S3ServiceBuilder::new(s3s_fs::FileSystem::new(root.path()).unwrap()).build();
        let service = service_fn(move |mut request: Request<Incoming>| {
            translate(&mut request, &bucket);
            let reply = Service::call(&s3, request);
            async {
                let mut reply = reply.await?;
                if let Some(tag) = reply.headers().get(header::ETAG).cloned() {
                    reply.headers_mut().insert("x-goog-generation", tag);
                }
                Ok::<_, s3s::HttpError>(reply)
            }
        });
        let listener = Listener::start(move |socket| {
            let http = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
            http.serve_connection(TokioIo::new(socket), service.clone())
                .into_owned()
        });
        Self {
            listener,
            _root: root,
        }
    }

    /// The variables that reach this server, with an account that needs no token.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        let key = r#"{"disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": ""}"#;
        vec![
            (
                "GOOGLE_BASE_URL",
                format!("http://{}", self.listener.address),
            ),
            ("GOOGLE_SERVICE_ACCOUNT_KEY", key.into()),
        ]
    }
}

fn translate(request: &mut Request<Incoming>, bucket: &Path) {
    let decode = |text: &str| {
        percent_encoding::percent_decode_str(text)
            .decode_utf8_lossy()
            .into_owned()
    };
    // `s3s-fs` fails on a key that is one of its folders, where no object exists.
    let path = decode(request.uri().path());
    if path
        .strip_prefix("/data/")
        .is_some_and(|key| bucket.join(key).is_dir())
    {
        *request.uri_mut() = "/data/no-such-object".parse().unwrap();
    }
    let headers = request.headers_mut();
    headers.remove(header::AUTHORIZATION);
    if let Some(source) = headers.remove("x-goog-copy-source") {
        headers.insert("x-amz-copy-source", source);
    }
    if let Some(generation) = headers.remove("x-goog-if-generation-match") {
        if generation == "0" {
            headers.insert(header::IF_NONE_MATCH, HeaderValue::from_static("*"));
        } else {
            headers.insert(header::IF_MATCH, generation);
        }
    }
}
