//! The HTTP client of the web tap and the object stores.

use std::error::Error;
use std::io;
use std::time::{Duration, SystemTime};

use reqwest::header::{self, HeaderMap, HeaderName};
use reqwest::{Client, StatusCode};

use super::retry::{
    CONNECT_TIMEOUT, READ_TIMEOUT, busy_error, connect_error, pause_error, timeout_error,
};
use super::tls::{self, CertificateFile};
use crate::Server;

pub(crate) fn client(server: &Server, bundle: Option<CertificateFile<'_>>) -> io::Result<Client> {
    Client::builder()
        .use_preconfigured_tls(tls::config(server, bundle)?)
        .https_only(server.scheme == "https")
        // After a redirect, a `Referer` header would pass the query's secrets to the next server.
        .referer(false)
        .user_agent(concat!("flumen/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT)
        .build()
        .map_err(io::Error::other)
}

pub(crate) fn is_transient(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 425 | 429 | 500 | 502..=504 | 520..=524)
}

/// The error for a busy server's reply, which honours its `Retry-After`.
pub(crate) fn busy_reply_error(reply: String, headers: &HeaderMap) -> io::Error {
    let seconds = header_text(headers, header::RETRY_AFTER).and_then(|text| text.parse().ok());
    let until = || {
        header_time(headers, header::RETRY_AFTER)?
            .duration_since(server_time(headers))
            .ok()
    };
    match seconds.map(Duration::from_secs).or_else(until) {
        Some(pause) => pause_error(reply, pause),
        None => busy_error(reply),
    }
}

pub(crate) fn header_text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub(crate) fn header_time(headers: &HeaderMap, name: HeaderName) -> Option<SystemTime> {
    let time = chrono::DateTime::parse_from_rfc2822(header_text(headers, name)?).ok()?;
    Some(time.into())
}

/// The time of a reply by the clock that gave its other times, which may differ from this one.
pub(crate) fn server_time(headers: &HeaderMap) -> SystemTime {
    header_time(headers, header::DATE).unwrap_or_else(SystemTime::now)
}

/// An error, followed by its chain of sources.
pub(crate) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// Classifies a failure to get a reply from `host`, for the retry policy. Only the root cause is
/// kept, because the layers above it repeat the URL.
pub(crate) fn request_error(host: &str, error: &(dyn Error + 'static)) -> io::Error {
    let tls_error = causes(error).find_map(|cause| tls::handshake_error(cause.downcast_ref()?));
    if let Some(tls_error) = tls_error {
        return tls_error;
    }
    let root = causes(error).last().unwrap_or(error);
    match causes(error).find_map(|cause| cause.downcast_ref::<reqwest::Error>()) {
        Some(error) if error.is_connect() => connect_error(host, root),
        Some(error) if error.is_timeout() => timeout_error(),
        Some(error) if error.is_builder() || error.is_redirect() => {
            io::Error::other(root.to_string())
        }
        _ => io::Error::new(io::ErrorKind::ConnectionAborted, root.to_string()),
    }
}
