//! The HTTP layer under `object_store`'s S3 client, which gives it Flumen's retry policy and error
//! messages.
//!
//! No reply is larger than one ranged read, so each is read whole here, and any request can be sent
//! again.

use std::io;

use async_trait::async_trait;
use flumen_base::Error;
use http::{Method, StatusCode};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};

use crate::Server;
use crate::net::http::{client, is_transient, request_error};
use crate::net::retry::{busy_error, retry};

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
        let (head, body) = response.into_parts();
        let body = body
            .bytes()
            .await
            .map_err(|error| request_error(host, &error))?;
        if !head.status.is_success() {
            check_failure(
                request.method(),
                head.status,
                &String::from_utf8_lossy(&body),
            )?;
        }
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

/// Turns an unsuccessful reply into a readable error. A reply that `object_store` must see itself,
/// such as "not found" or a failed precondition, is let through.
fn check_failure(method: &Method, status: StatusCode, body: &str) -> io::Result<()> {
    // Only the code and message are used, as the rest of the body may repeat the request's keys.
    let element = |name| Some(body.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let reply = match (element("Code"), element("Message")) {
        (Some(code), Some(message)) => format!("the server replied {code}: {message}"),
        (Some(code), None) => format!("the server replied {code}"),
        (None, _) => format!("the server replied {status}"),
    };
    let error = match (status.as_u16(), element("Code").unwrap_or_default()) {
        (_, "NoSuchBucket") => Error::io("the bucket does not exist"),
        (404 | 409 | 412, _) => return Ok(()),
        (403, _) if method == Method::HEAD => return Ok(()),
        (_, "RequestTimeout" | "IncompleteBody") => return Err(busy_error(reply)),
        _ if is_transient(status) => return Err(busy_error(reply)),
        (301, _) | (_, "AuthorizationHeaderMalformed") => {
            Error::io(reply).with_hint("set `AWS_REGION` to the bucket's region")
        }
        (401 | 403, _) => Error::io(reply).with_hint(
            "check `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, and what they may do",
        ),
        (416, _) => crate::source::changed_error("shrank"),
        _ => Error::io(reply),
    };
    Err(error.into())
}

#[async_trait]
impl HttpService for S3Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        retry(|| self.attempt(&request)).await.map_err(|error| {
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
