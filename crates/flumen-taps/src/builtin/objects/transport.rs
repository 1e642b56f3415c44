//! The HTTP layer under `object_store`'s clients, which gives them Flumen's retry policy and error
//! messages.
//!
//! No reply is larger than one ranged read, so each is read whole here, and any request can be sent
//! again.

use std::fmt::Debug;
use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use flumen_base::Error;
use http::response::Parts;
use http::{HeaderValue, StatusCode, header};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};

use super::xml::element;
use crate::net::http::request_error;
use crate::net::retry::retry;

/// How one service's protocol differs from what `object_store` assumes.
pub(crate) trait Dialect: Debug + Send + Sync {
    /// Changes a request, which is already signed, before it is sent.
    fn amend_request(&self, _request: &mut HttpRequest) {}

    /// Turns a reply that reports a failure into a readable error. Any other reply is returned in
    /// a form that `object_store` understands.
    fn check_reply(
        &self,
        request: &HttpRequest,
        head: &mut Parts,
        body: Bytes,
    ) -> io::Result<Bytes>;
}

#[derive(Clone, Debug)]
pub(crate) struct ObjectTransport {
    client: HttpClient,
    dialect: Arc<dyn Dialect>,
    /// The hint for errors that have none, if the user has not chosen how to sign requests.
    credentials_hint: Option<&'static str>,
}

impl ObjectTransport {
    pub fn new(
        client: reqwest::Client,
        dialect: impl Dialect + 'static,
        credentials_hint: Option<&'static str>,
    ) -> Self {
        Self {
            client: HttpClient::new(client),
            dialect: Arc::new(dialect),
            credentials_hint,
        }
    }

    /// Sends a request until its reply is a success, or a failure that the dialect lets through.
    pub async fn send(&self, mut request: HttpRequest) -> io::Result<HttpResponse> {
        self.dialect.amend_request(&mut request);
        retry(|| self.attempt(&request)).await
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
        label_whole_range(request, &mut head, body.len());
        let body = self.dialect.check_reply(request, &mut head, body)?;
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

#[async_trait]
impl HttpService for ObjectTransport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.send(request).await.map_err(|error| {
            // The tap has another way to do what the store does not support.
            if error.kind() == io::ErrorKind::Unsupported {
                return HttpError::new(HttpErrorKind::Unknown, error);
            }
            let mut error = Error::from(error);
            if let (Some(hint), None) = (self.credentials_hint, error.hint()) {
                error = error.with_hint(hint);
            }
            // `object_store` does not retry this kind, so the attempts do not multiply.
            HttpError::new(HttpErrorKind::Unknown, error)
        })
    }
}

impl HttpConnector for ObjectTransport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

/// A store may answer a range that covers a whole object with a plain 200, which `object_store`
/// rejects. This relabels it as that range.
fn label_whole_range(request: &HttpRequest, head: &mut Parts, length: usize) {
    let Some(last) = length.checked_sub(1) else {
        return;
    };
    let asked = request.headers().get(header::RANGE);
    if head.status == StatusCode::OK
        && asked.is_some_and(|range| *range == format!("bytes=0-{last}"))
        && let Ok(range) = HeaderValue::try_from(format!("bytes 0-{last}/{length}"))
    {
        head.status = StatusCode::PARTIAL_CONTENT;
        head.headers.insert(header::CONTENT_RANGE, range);
    }
}

pub(crate) fn has_parameter(request: &HttpRequest, name: &str) -> bool {
    let mut pairs = request.uri().query().unwrap_or_default().split('&');
    pairs.any(|pair| pair.split('=').next() == Some(name))
}

/// Describes a failure by its code and the first line of its message, as the rest of the body may
/// repeat the request's keys. A service that issues tokens gives its reason in OAuth's JSON.
pub(crate) fn failure_text(status: StatusCode, code: Option<&str>, body: &str) -> String {
    let json: serde_json::Value = serde_json::from_str(body).unwrap_or_default();
    let message = element(body, "Message").or(json["error_description"].as_str());
    let reason = code.map_or_else(|| status.to_string(), str::to_owned);
    match message.and_then(|message| message.lines().next()) {
        Some(line) => format!("the server replied {reason}: {line}"),
        None => format!("the server replied {reason}"),
    }
}
