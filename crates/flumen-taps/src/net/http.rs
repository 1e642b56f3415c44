//! The HTTP client of the web and S3 taps.

use std::error::Error;
use std::io;

use reqwest::{Client, StatusCode};

use super::{CONNECT_TIMEOUT, READ_TIMEOUT, retry, tls};
use crate::Server;

pub(crate) fn client(server: &Server) -> io::Result<Client> {
    Client::builder()
        .use_preconfigured_tls(tls::config(server)?)
        .https_only(server.scheme == "https")
        // It would hand a query's secrets to the next server.
        .referer(false)
        .user_agent(concat!("flumen/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT)
        .build()
        .map_err(io::Error::other)
}

pub(crate) fn is_passing(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502..=504)
}

pub(crate) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// Sorts a failure to get a reply from `host`. It keeps only the root cause, as the layers above repeat the URL.
pub(crate) fn fault(host: &str, error: &(dyn Error + 'static)) -> io::Error {
    if let Some(refusal) = causes(error).find_map(|cause| tls::refusal(cause.downcast_ref()?)) {
        return refusal;
    }
    let root = causes(error).last().unwrap_or(error).to_string();
    match causes(error).find_map(|cause| cause.downcast_ref::<reqwest::Error>()) {
        Some(error) if error.is_connect() => retry::unreachable(host, root),
        Some(error) if error.is_timeout() => retry::silent(),
        Some(error) if error.is_builder() || error.is_redirect() => io::Error::other(root),
        _ => io::Error::new(io::ErrorKind::ConnectionAborted, root),
    }
}
