//! How requests reach S3. Every reply is small, so it is read whole here, and any request can be sent again.

use std::io;

use async_trait::async_trait;
use flumen_base::Error;
use http::{Method, StatusCode};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};

use crate::Server;
use crate::net::http::{client, fault, is_passing};
use crate::net::retry::{busy, retry};

#[derive(Clone, Debug)]
pub(super) struct Transport {
    client: HttpClient,
    has_keys: bool,
}

impl Transport {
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
            .map_err(|error| fault(host, &error))?;
        let (head, body) = response.into_parts();
        let body = body.bytes().await.map_err(|error| fault(host, &error))?;
        if !head.status.is_success() {
            judge(
                request.method(),
                head.status,
                &String::from_utf8_lossy(&body),
            )?;
        }
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

/// Makes a plain error of a refusal, unless the client has a use for it.
fn judge(method: &Method, status: StatusCode, body: &str) -> io::Result<()> {
    // The rest of the body may repeat the request, keys and all.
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
        (_, "RequestTimeout" | "IncompleteBody") => return Err(busy(reply)),
        _ if is_passing(status) => return Err(busy(reply)),
        (301, _) | (_, "AuthorizationHeaderMalformed") => {
            Error::io(reply).with_hint("set `AWS_REGION` to the bucket's region")
        }
        (401 | 403, _) => Error::io(reply).with_hint(
            "check `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, and what they may do",
        ),
        (416, _) => crate::source::changed("shrank"),
        _ => Error::io(reply),
    };
    Err(error.into())
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        retry(|| self.attempt(&request)).await.map_err(|error| {
            let mut error = Error::from(error);
            if !self.has_keys && error.hint().is_none() {
                error = error.with_hint(
                    "if no role applies, set `AWS_ACCESS_KEY_ID`, or `AWS_SKIP_SIGNATURE=true`",
                );
            }
            // The client does not try this kind again.
            HttpError::new(HttpErrorKind::Unknown, error)
        })
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
