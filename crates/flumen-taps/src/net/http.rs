//! The HTTP client of the web and S3 taps.

use std::error::Error;
use std::io;

use reqwest::{Client, StatusCode};

use super::retry::{CONNECT_TIMEOUT, READ_TIMEOUT, connect_error, timeout_error};
use super::tls;
use crate::Server;

pub(crate) fn client(server: &Server) -> io::Result<Client> {
    Client::builder()
        .use_preconfigured_tls(tls::config(server)?)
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
    matches!(status.as_u16(), 408 | 429 | 500 | 502..=504)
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
