//! The cause of a remote error says what failed, and never holds a secret.

use std::error::Error as _;
use std::io;
use std::sync::Arc;

use flumen_base::Error;
use flumen_taps::{Entry, Node, Source, Tap, Taps, Version};

use crate::test_store::TestStore;

/// A tap whose errors repeat the path, as clients do, and hold a token that Flumen does not know.
struct LeakyTap;

fn leak(path: &str) -> io::Error {
    let request = io::Error::new(
        io::ErrorKind::PermissionDenied,
        format!("{path}?token=hunter3"),
    );
    Error::io(format!("no access to {path}"))
        .with_cause(request)
        .into()
}

impl Tap for LeakyTap {
    fn stat(&self, path: &str) -> io::Result<Option<Node>> {
        Err(leak(path))
    }

    fn list(&self, folder: &str, _: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        Err(leak(folder))
    }

    fn open(&self, path: &str, _: u64, _: &Version) -> io::Result<Arc<dyn Source>> {
        Err(leak(path))
    }
}

/// Asserts that the only cause is an I/O error of this kind, with no text of its own.
#[track_caller]
fn assert_bare_cause(error: &Error, kind: io::ErrorKind) {
    let cause = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
    assert_eq!(cause.kind(), kind);
    assert!(cause.get_ref().is_none(), "{cause:?}");
}

#[test]
fn the_text_of_a_remote_cause_is_dropped() {
    let mut taps = Taps::with_environment([("KEY", "hunter2")]);
    taps.register("leaky", |_| Ok(LeakyTap));
    taps.register::<LeakyTap>("closed", |server| Err(leak(&server.host)));
    for url in ["leaky://host/${env:KEY}", "closed://${env:KEY}/x"] {
        let store = TestStore::with(taps.clone(), url, ());
        let error = store.taps.stat(&store.root).unwrap_err();
        assert!(error.message().ends_with("${env:KEY}"), "{error}");
        assert!(!error.to_string().contains("hunter"), "{error}");
        assert_bare_cause(&error, io::ErrorKind::PermissionDenied);
    }
}

#[test]
fn a_refused_connection_keeps_its_error_code() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = listener.local_addr().unwrap();
    drop(listener);
    for scheme in ["http", "ftp"] {
        let url = format!("{scheme}://me:${{env:KEY}}@{closed}/x");
        let store = TestStore::new(&url, vec![("KEY", "hunter2".into())], ());
        let error = store.taps.stat(&store.root).unwrap_err();
        assert!(error.message().ends_with("(tried 3 times)"), "{error}");
        assert_bare_cause(&error, io::ErrorKind::ConnectionRefused);
    }
}

#[test]
fn a_short_secret_leaves_other_words_and_references_whole() {
    let taps = Taps::with_environment([("KEY", "hunter2"), ("USER", "e"), ("STAGE", "env")]);
    taps.fill("${env:KEY} ${env:USER} ${env:STAGE}").unwrap();
    let once = taps.redact(&Error::io("the server refused e:xhunter2 in env"));
    let expected = "the server refused ${env:USER}:x${env:KEY} in ${env:STAGE}";
    assert_eq!(once.message(), expected);
    assert_eq!(taps.redact(&once).message(), expected);
}

#[test]
fn a_short_secret_is_hidden_in_the_word_that_it_was_filled_into() {
    let taps = Taps::with_environment([("A", "xq7"), ("B", "z")]);
    let url = "me:${env:A}${env:B}@host/shop${env:A}/é${env:B}1.csv";
    let filled = taps.fill(url).unwrap();
    assert_eq!(filled, "me:xq7z@host/shopxq7/éz1.csv");
    let once = taps.redact(&Error::io(format!("no zone at {filled}")));
    assert_eq!(once.message(), format!("no zone at {url}"));
    assert_eq!(taps.redact(&once).message(), once.message());
}
