//! Judging S3's replies, whose status alone does not say whether a request succeeded.

use std::fmt::Write;
use std::io;

use bytes::Bytes;
use flumen_base::Error;
use http::response::Parts;
use http::{HeaderValue, Method, StatusCode, header};
use object_store::client::HttpRequest;

use crate::builtin::objects::UNREADABLE_KEY_MARK;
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
            Method::PUT if has_header("x-amz-copy-source") => Self::Copy,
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

fn has_parameter(request: &HttpRequest, name: &str) -> bool {
    let mut pairs = request.uri().query().unwrap_or_default().split('&');
    pairs.any(|pair| pair.split('=').next() == Some(name))
}

/// The text of the first element with this name.
fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}

/// Turns a reply that reports a failure into a readable error. Any other is returned in a form that
/// `object_store` understands.
pub(super) fn check_reply(
    request: &HttpRequest,
    head: &mut Parts,
    body: Bytes,
) -> io::Result<Bytes> {
    let operation = S3Operation::of(request);
    if !head.status.is_success() {
        check_failure(request, head, &String::from_utf8_lossy(&body))?;
        return Ok(body);
    }
    let Some(result) = operation.result_element() else {
        label_whole_range(request, head, body.len());
        return Ok(body);
    };
    // S3 sends the status before a slow operation ends, so the outcome is only in the body.
    let xml = String::from_utf8_lossy(&body);
    if !xml.contains(result) || !xml.trim_end().ends_with('>') {
        if element(&xml, "Code").is_some() {
            check_failure(request, head, &xml)?;
        }
        let problem = format!("the server's reply has no `{result}`");
        return Err(if xml.trim().is_empty() || xml.contains(result) {
            busy_error(problem)
        } else {
            Error::io(problem)
                .with_hint("check that `AWS_ENDPOINT_URL` names an S3 service")
                .into()
        });
    }
    match operation {
        S3Operation::List => Ok(check_listing(&xml)?.into()),
        // `object_store` takes these words for a failure even in a key. A character reference says
        // the same in XML.
        S3Operation::CompleteUpload => Ok(xml
            .replace("InternalError", "&#73;nternalError")
            .replace("SlowDown", "&#83;lowDown")
            .into()),
        _ => Ok(body),
    }
}

/// Turns a failure into an error. One that `object_store` must see itself, such as "not found" or a
/// failed precondition, is let through.
fn check_failure(request: &HttpRequest, head: &Parts, body: &str) -> io::Result<()> {
    let operation = S3Operation::of(request);
    let status = head.status;
    // Only the code and message are used, as the rest of the body may repeat the request's keys.
    let code = element(body, "Code");
    let reply = match (code, element(body, "Message")) {
        (Some(code), Some(message)) => format!("the server replied {code}: {message}"),
        (Some(code), None) => format!("the server replied {code}"),
        (None, _) => format!("the server replied {status}"),
    };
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
            Error::io(reply).with_hint("set `AWS_SESSION_TOKEN` to a new token, with its keys")
        }
        (_, "RequestTimeTooSkewed") => Error::io(reply).with_hint("set this machine's clock"),
        (_, "InvalidObjectState") => {
            Error::io(reply).with_hint("restore the object from its archive storage class")
        }
        (401 | 403, _) => Error::io(reply).with_hint(
            "check `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, and what they may do",
        ),
        (416, _) => changed_error("shrank"),
        _ => Error::io(reply),
    };
    Err(error.into())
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

/// Refuses a page that is cut short with no way to go on. Marks the keys that are no paths, since
/// `object_store` would fail the whole listing for one of them.
fn check_listing(xml: &str) -> io::Result<String> {
    if element(xml, "IsTruncated") == Some("true")
        && element(xml, "NextContinuationToken").is_none_or(str::is_empty)
    {
        let error = Error::io("the server truncated its listing, and gave no way to continue it");
        return Err(error
            .with_hint("the store must support `ListObjectsV2`")
            .into());
    }
    let mut marked = String::with_capacity(xml.len());
    for piece in xml.split_inclusive('>') {
        match piece.rsplit_once('<') {
            Some((key, tag @ ("/Key>" | "/Prefix>"))) if !key.is_empty() => {
                let _ = write!(marked, "{}<{tag}", mark_unreadable_names(key));
            }
            _ => marked.push_str(piece),
        }
    }
    Ok(marked)
}

/// Puts [`UNREADABLE_KEY_MARK`] before each name that is empty, `.` or `..`, and in place of each
/// control character. `key` is escaped as in XML.
fn mark_unreadable_names(key: &str) -> String {
    let (path, slash) = key.strip_suffix('/').map_or((key, ""), |path| (path, "/"));
    let names = path.split('/').map(|name| match name {
        "" | "." | ".." => format!("{UNREADABLE_KEY_MARK}{name}"),
        _ => (name.split_inclusive(';').map(mark_control_reference))
            .collect::<String>()
            .replace(|c: char| c.is_ascii_control(), UNREADABLE_KEY_MARK),
    });
    names.collect::<Vec<_>>().join("/") + slash
}

/// Replaces a reference to a control character, such as `&#13;`, at the end of `text`.
fn mark_control_reference(text: &str) -> String {
    let control = text.strip_suffix(';').and_then(|text| {
        let (before, number) = text.rsplit_once("&#")?;
        let byte = match number.strip_prefix('x') {
            Some(digits) => u8::from_str_radix(digits, 16),
            None => number.parse(),
        };
        byte.ok()?.is_ascii_control().then_some(before)
    });
    control.map_or_else(
        || text.to_owned(),
        |before| format!("{before}{UNREADABLE_KEY_MARK}"),
    )
}
