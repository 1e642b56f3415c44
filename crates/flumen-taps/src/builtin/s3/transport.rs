//! The HTTP layer under `object_store`'s S3 client, which gives it Flumen's retry policy and error
//! messages.
//!
//! No reply is larger than one ranged read, so each is read whole here, and any request can be sent
//! again.

use std::io;

use async_trait::async_trait;
use flumen_base::Error;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody,
    HttpResponse, HttpService,
};

use super::replies::check_reply;
use crate::Server;
use crate::net::http::{client, request_error};
use crate::net::retry::retry;

#[derive(Clone, Debug)]
pub(super) struct S3Transport {
    client: HttpClient,
    /// Whether the user chose how to sign requests. If not, errors get a hint about credentials.
    has_keys: bool,
}

impl S3Transport {
    pub fn new(server: &Server) -> io::Result<Self> {
        let has_keys = ["AWS_ACCESS_KEY_ID", "AWS_SKIP_SIGNATURE"]
            .iter()
            .any(|name| server.variable(name).is_some());
        Ok(Self {
            client: HttpClient::new(client(server)?),
            has_keys,
        })
    }

    async fn attempt(&self, request: &HttpRequest) -> io::Result<HttpResponse> {
        let host = request
            .uri()
            .authority()
            .map_or("", |authority| authority.as_str());
        let response = self
            .client
            .execute(request.clone())
            .await
            .map_err(|error| request_error(host, &error))?;
        let (mut head, body) = response.into_parts();
        let body = body
            .bytes()
            .await
            .map_err(|error| request_error(host, &error))?;
        let body = check_reply(request, &mut head, body)?;
        Ok(HttpResponse::from_parts(head, body.into()))
    }

    /// Deletes one object by a signed URL. `object_store` deletes only in bulk.
    pub async fn delete(&self, url: &str) -> io::Result<()> {
        let request = http::Request::delete(url).body(HttpRequestBody::empty());
        let request = request.map_err(io::Error::other)?;
        let status = retry(|| self.attempt(&request)).await?.status();
        if status.is_success() || status == http::StatusCode::NOT_FOUND {
            return Ok(());
        }
        Err(io::Error::other(format!("the server replied {status}")))
    }
}

#[async_trait]
impl HttpService for S3Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        retry(|| self.attempt(&request)).await.map_err(|error| {
            // The tap has another way to do what the store does not support.
            if error.kind() == io::ErrorKind::Unsupported {
                return HttpError::new(HttpErrorKind::Unknown, error);
            }
            let mut error = Error::from(error);
            if !self.has_keys && error.hint().is_none() {
                error = error.with_hint(
                    "if no role applies, set `AWS_ACCESS_KEY_ID`, or `AWS_SKIP_SIGNATURE=true`",
                );
            }
            // `object_store` does not retry this kind, so the attempts do not multiply.
            HttpError::new(HttpErrorKind::Unknown, error)
        })
    }
}

impl HttpConnector for S3Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
