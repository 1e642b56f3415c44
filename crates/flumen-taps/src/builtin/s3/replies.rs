//! Judging S3's replies, whose status alone does not say whether a request succeeded. The XML API
//! of GCS gives the same ones.

use std::io;

use bytes::Bytes;
use flumen_base::Error;
use http::Method;
use http::response::Parts;
use object_store::client::HttpRequest;

use crate::builtin::objects::xml::{element, mark_unreadable_keys};
use crate::builtin::objects::{Dialect, failure_text, has_parameter};
use crate::net::http::{busy_reply_error, is_transient};
use crate::net::retry::busy_error;
use crate::source::changed_error;

/// The requests whose replies need more care than their status.
#[derive(Clone, Copy, PartialEq)]
enum S3Operation {
    List,
    Copy,
    CompleteUpload,
    BulkDelete,
    ConditionalWrite,
    Head,
    Other,
}

impl S3Operation {
    fn of(request: &HttpRequest) -> Self {
        let has_header = |name| request.headers().contains_key(name);
        match *request.method() {
            Method::HEAD => Self::Head,
            Method::GET if has_parameter(request, "list-type") => Self::List,
            Method::POST if has_parameter(request, "uploadId") => Self::CompleteUpload,
            Method::POST if has_parameter(request, "delete") => Self::BulkDelete,
            Method::PUT if has_header("x-amz-copy-source") || has_header("x-goog-copy-source") => {
                Self::Copy
            }
            Method::PUT if has_header("if-match") || has_header("if-none-match") => {
                Self::ConditionalWrite
            }
            _ => Self::Other,
        }
    }

    /// The XML element that a successful reply must have.
    fn result_element(self) -> Option<&'static str> {
        match self {
            Self::List => Some("ListBucketResult"),
            Self::Copy => Some("CopyObjectResult"),
            Self::CompleteUpload => Some("CompleteMultipartUploadResult"),
            Self::BulkDelete => Some("DeleteResult"),
            Self::ConditionalWrite | Self::Head | Self::Other => None,
        }
    }
}

/// The protocol of S3, with the hints that name one service's settings.
#[derive(Debug)]
pub(crate) struct S3Dialect {
    /// For a reply that is not of this protocol.
    pub endpoint_hint: &'static str,
    /// For a request that is forbidden.
    pub access_hint: &'static str,
    /// For a token that is no longer good.
    pub expiry_hint: &'static str,
}

impl Dialect for S3Dialect {
    fn check_reply(
        &self,
        request: &HttpRequest,
        head: &mut Parts,
        body: Bytes,
    ) -> io::Result<Bytes> {
        let operation = S3Operation::of(request);
        if !head.status.is_success() {
            self.check_failure(request, head, &String::from_utf8_lossy(&body))?;
            return Ok(body);
        }
        let Some(result) = operation.result_element() else {
            return Ok(body);
        };
        // S3 sends the status before a slow operation ends, so the outcome is only in the body.
        let xml = String::from_utf8_lossy(&body);
        if !xml.contains(result) || !xml.trim_end().ends_with('>') {
            if element(&xml, "Code").is_some() {
                self.check_failure(request, head, &xml)?;
            }
            let problem = format!("the server's reply has no `{result}`");
            return Err(if xml.trim().is_empty() || xml.contains(result) {
                busy_error(problem)
            } else {
                Error::io(problem).with_hint(self.endpoint_hint).into()
            });
        }
        match operation {
            S3Operation::List => Ok(check_listing(&xml)?.into()),
            // `object_store` takes these words for a failure even in a key. A character
            // reference says the same in XML.
            S3Operation::CompleteUpload => Ok(xml
                .replace("InternalError", "&#73;nternalError")
                .replace("SlowDown", "&#83;lowDown")
                .into()),
            _ => Ok(body),
        }
    }
}

impl S3Dialect {
    /// Turns a failure into an error. One that `object_store` must see itself, such as "not found"
    /// or a failed precondition, is let through.
    fn check_failure(&self, request: &HttpRequest, head: &Parts, body: &str) -> io::Result<()> {
        let operation = S3Operation::of(request);
        let status = head.status;
        let code = element(body, "Code");
        let reply = failure_text(status, code, body);
        let is_optional = matches!(
            operation,
            S3Operation::BulkDelete | S3Operation::ConditionalWrite
        );
        let error = match (status.as_u16(), code.unwrap_or_default()) {
            (_, "NoSuchBucket") => Error::io("the bucket does not exist"),
            (405 | 501, _) | (_, "NotImplemented" | "MissingContentMD5") if is_optional => {
                return Err(io::Error::new(io::ErrorKind::Unsupported, reply));
            }
            (
                _,
                "RequestTimeout" | "IncompleteBody" | "InternalError" | "OperationAborted"
                | "ServiceUnavailable" | "SlowDown",
            ) => return Err(busy_reply_error(reply, &head.headers)),
            // Some stores say this of a prefix with no keys. Any other 404 is not an empty listing.
            (404, code) if operation == S3Operation::List => {
                if code == "NoSuchKey" && !has_parameter(request, "continuation-token") {
                    return Ok(());
                }
                Error::io(reply)
            }
            (404 | 409 | 412, _) => return Ok(()),
            // The reply to a HEAD has no body, so the caller asks again to learn the reason.
            (400 | 403, _) if operation == S3Operation::Head => return Ok(()),
            _ if is_transient(status) => return Err(busy_reply_error(reply, &head.headers)),
            (301, _) | (_, "AuthorizationHeaderMalformed") => {
                Error::io(reply).with_hint("set `AWS_REGION` to the bucket's region")
            }
            (_, "ExpiredToken" | "InvalidToken" | "TokenRefreshRequired") => {
                Error::io(reply).with_hint(self.expiry_hint)
            }
            (_, "RequestTimeTooSkewed") => Error::io(reply).with_hint("set this machine's clock"),
            (_, "InvalidObjectState") => {
                Error::io(reply).with_hint("restore the object from its archive storage class")
            }
            (401 | 403, _) => Error::io(reply).with_hint(self.access_hint),
            (416, _) => changed_error("shrank"),
            _ => Error::io(reply),
        };
        Err(error.into())
    }
}

/// Refuses a page that is cut short with no way to go on, and marks the keys that are no paths.
fn check_listing(xml: &str) -> io::Result<String> {
    if element(xml, "IsTruncated") == Some("true")
        && element(xml, "NextContinuationToken").is_none_or(str::is_empty)
    {
        let error = Error::io("the server truncated its listing, and gave no way to continue it");
        return Err(error
            .with_hint("the store must support `ListObjectsV2`")
            .into());
    }
    Ok(mark_unreadable_keys(xml, &["Key", "Prefix"]))
}
