//! Keeping the query of a web address out of everything that is shown or stored.
//!
//! Any value in a query may be a token, so an address holds only a digest of it, as in
//! `https://host/export.csv?~5d41402abc4b2a76`. Different queries still make different addresses.
//! The process remembers each query that it has hidden, and puts it back to make a request.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::secrets::{SECRET_PREFIX, substitute};
use crate::url::split_scheme;

const DIGEST_MARK: char = '~';
const DIGEST_LENGTH: usize = 16;

/// The queries by their digests. This is global because addresses are parsed from text in many
/// places, and a hidden address must work wherever it is parsed again.
static QUERIES: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

/// Replaces the query of an `http(s)://` URL by its digest. Any other text stays as it is, and so
/// does a query in which each value is a `${env:NAME}`.
pub fn hide_query(text: &str) -> Cow<'_, str> {
    let is_web = split_scheme(text).is_some_and(|(scheme, _)| {
        scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
    });
    match text.split_once('?') {
        Some((page, query)) if is_web && !is_digest(query) && !has_only_references(query) => {
            format!("{page}?{}", remember_query(query)).into()
        }
        _ => text.into(),
    }
}

/// Lets this process request addresses that hide `query`, and returns what stands for it in them.
pub fn remember_query(query: &str) -> String {
    let hash = blake3::hash(query.as_bytes()).to_hex();
    let digest = format!("{DIGEST_MARK}{}", &hash[..DIGEST_LENGTH]);
    let mut queries = QUERIES.lock().unwrap();
    queries.insert(digest.clone(), query.to_owned());
    digest
}

/// The queries that this process has hidden. A worker must [remember](remember_query) them before
/// it can read their addresses. They must not be stored or shown.
pub fn hidden_queries() -> Vec<String> {
    QUERIES.lock().unwrap().values().cloned().collect()
}

/// Puts the query back into the path of a web address. Returns `None` if the address comes from an
/// earlier run, and this process has not met its query.
pub(crate) fn reveal_query(path: &str) -> Option<Cow<'_, str>> {
    match path.split_once('?') {
        Some((page, digest)) if is_digest(digest) => {
            Some(format!("{page}?{}", QUERIES.lock().unwrap().get(digest)?).into())
        }
        _ => Some(path.into()),
    }
}

fn is_digest(query: &str) -> bool {
    query.strip_prefix(DIGEST_MARK).is_some_and(|digits| {
        digits.len() == DIGEST_LENGTH && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

fn has_only_references(query: &str) -> bool {
    query.split_terminator('&').all(|pair| {
        let value = pair.split_once('=').map_or(pair, |(_, value)| value);
        value.starts_with(SECRET_PREFIX)
            && substitute(value, |_| Ok("")).is_ok_and(|literal| literal.is_empty())
    })
}
