//! Judging the replies of Azure Blob Storage.

use std::io;

use bytes::Bytes;
use flumen_base::Error;
use http::response::Parts;
use http::{HeaderName, Method, StatusCode};
use object_store::client::HttpRequest;

use crate::builtin::objects::xml::{element, mark_unreadable_keys};
use crate::builtin::objects::{Dialect, failure_text, has_parameter};
use crate::net::http::{busy_reply_error, header_text, is_transient};
use crate::net::retry::busy_error;
use crate::source::changed_error;

pub(super) const ERROR_CODE: HeaderName = HeaderName::from_static("x-ms-error-code");
pub(super) const COPY_STATUS: HeaderName = HeaderName::from_static("x-ms-copy-status");
/// The metadata of the empty blob that stands for a folder.
const IS_FOLDER: HeaderName = HeaderName::from_static("x-ms-meta-hdi_isfolder");

#[derive(Debug)]
pub(super) struct AzureDialect;

impl Dialect for AzureDialect {
    fn check_reply(
        &self,
        request: &HttpRequest,
        head: &mut Parts,
        body: Bytes,
    ) -> io::Result<Bytes> {
        if !head.status.is_success() {
            check_failure(request, head, &String::from_utf8_lossy(&body))?;
        } else if is_listing(request) {
            return Ok(check_listing(&String::from_utf8_lossy(&body))?.into());
        } else if header_text(&head.headers, IS_FOLDER) == Some("true") {
            head.status = StatusCode::NOT_FOUND;
        } else if request.method() == Method::GET
            && header_text(&head.headers, COPY_STATUS) == Some("pending")
        {
            return Err(busy_error("it is still being copied"));
        }
        Ok(body)
    }
}

fn is_listing(request: &HttpRequest) -> bool {
    request.method() == Method::GET && has_parameter(request, "restype")
}

/// Turns a failure into an error. One that the caller must see itself, such as "not found" or a
/// failed precondition, is let through.
fn check_failure(request: &HttpRequest, head: &Parts, body: &str) -> io::Result<()> {
    let status = head.status;
    // The reply to a HEAD has its code only in the header.
    let code = header_text(&head.headers, ERROR_CODE).or(element(body, "Code"));
    let reply = failure_text(status, code, body);
    let error = match (status.as_u16(), code.unwrap_or_default()) {
        (_, "ContainerNotFound") => Error::io("the container does not exist"),
        _ if is_transient(status) => return Err(busy_reply_error(reply, &head.headers)),
        (_, "PendingCopyOperation") => return Err(busy_error(reply)),
        (_, "BlobArchived" | "BlobBeingRehydrated") => {
            Error::io(reply).with_hint("move the blob out of the archive tier")
        }
        (404, _) if !is_listing(request) => return Ok(()),
        (_, "BlobAlreadyExists" | "ConditionNotMet" | "DirectoryIsNotEmpty") => return Ok(()),
        (401 | 403, _) => Error::io(reply).with_hint(
            "check the account's key, signature or identity, and what it may do in this container",
        ),
        (416, _) => changed_error("shrank"),
        _ => Error::io(reply),
    };
    Err(error.into())
}

/// Refuses a listing that is not whole, and marks the names that are no paths.
fn check_listing(xml: &str) -> io::Result<String> {
    if xml.trim_end().ends_with("</EnumerationResults>") {
        return Ok(mark_unreadable_keys(xml, &["Name"]));
    }
    if xml.trim().is_empty() || xml.contains("<EnumerationResults") {
        return Err(busy_error("the server's listing was cut short"));
    }
    let error = Error::io("the server's reply is no listing");
    Err(error
        .with_hint("check that the endpoint is that of a blob service")
        .into())
}
