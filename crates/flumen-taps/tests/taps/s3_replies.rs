//! Replies that the S3 API allows, or that other stores give.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::servers::{S3Server, ScriptedServer};
use crate::test_store::{TestStore, assert_error, test_bytes};

const FOUND: &str = "200 OK\netag: \"1\"\nlast-modified: Fri, 01 Mar 2024 10:00:00 GMT";

/// A store that has no objects and accepts every write, except where `answer` has a reply.
fn bucket(
    answer: impl Fn(&str) -> Option<(&'static str, String)> + Send + Sync + 'static,
) -> (TestStore, ScriptedServer) {
    let server = ScriptedServer::start(move |request| {
        let (head, body) = answer(request).unwrap_or_else(|| match request.split(' ').next() {
            _ if request.contains("list-type") => (FOUND, listing("", &[])),
            Some("HEAD" | "GET") => ("404 No", String::new()),
            Some("POST") => (FOUND, "<DeleteResult></DeleteResult>".into()),
            _ => (FOUND, String::new()),
        });
        (head.to_owned(), body)
    });
    let store = TestStore::new("s3://data", S3Server::environment(server.address()), ());
    (store, server)
}

fn error(code: &str) -> String {
    format!("<Error><Code>{code}</Code></Error>")
}

fn listing(extra: &str, keys: &[&str]) -> String {
    let time = "<LastModified>2024-03-01T10:00:00Z</LastModified>";
    let contents = keys
        .iter()
        .map(|key| format!("<Contents><Key>{key}</Key><Size>3</Size>{time}</Contents>"));
    format!(
        "<ListBucketResult>{extra}{}</ListBucketResult>",
        String::from_iter(contents)
    )
}

fn lists_in(request: &str) -> bool {
    request
        .split([' ', '&', '?'])
        .any(|part| part == "prefix=in%2F")
}

#[test]
fn a_copy_has_succeeded_only_if_its_body_says_so() {
    let bodies = [
        error("ServiceUnavailable"),
        " \n".into(),
        error("AccessDenied"),
    ];
    let copies = AtomicUsize::new(0);
    let (store, server) = bucket(move |request| {
        if request.contains("x-amz-copy-source:") {
            return Some((
                FOUND,
                bodies[copies.fetch_add(1, Ordering::Relaxed)].clone(),
            ));
        }
        request
            .contains(" /data/out/x ")
            .then(|| (FOUND, "old".into()))
    });
    // Backing up the old file is the first copy.
    assert_error(
        store.publish_file("out/x", "new", None),
        &["out/x", "AccessDenied"],
    );
    assert_eq!(server.requests("x-amz-copy-source:").len(), 3);
}

#[test]
fn a_listing_that_may_be_incomplete_is_refused() {
    for (head, body, word) in [
        (
            FOUND,
            listing("<IsTruncated>true</IsTruncated>", &["a.csv"]),
            "truncated",
        ),
        (
            FOUND,
            "<html>Sign in to the network</html>".into(),
            "AWS_ENDPOINT_URL",
        ),
        (FOUND, error("AccessDenied"), "AccessDenied"),
        ("404 No", "<html>No such page</html>".into(), "404"),
    ] {
        let (store, _server) =
            bucket(move |request| request.contains("list-type").then(|| (head, body.clone())));
        assert_error(store.taps.list(&store.at("*.csv")), &[word]);
    }
}

#[test]
fn a_key_that_is_no_path_is_an_error_only_where_it_matches() {
    for key in ["in//b.txt", "in/../b.txt", "in/b&#13;.txt", "in/b\t.txt"] {
        let (store, _server) = bucket(move |request| {
            lists_in(request).then(|| (FOUND, listing("", &["in/a.csv", key])))
        });
        assert_eq!(store.names("in/**/*.csv"), ["in/a.csv"]);
        assert_error(store.taps.list(&store.at("in")), &[".txt", "a key with"]);
    }
}

#[test]
fn a_file_does_not_hide_the_folder_of_its_name() {
    for (content, pattern) in [("", "in"), ("", "in/*.csv"), ("text", "in/*.csv")] {
        let (store, _server) = bucket(move |request| match request {
            _ if request.starts_with("HEAD /data/in ") => Some((FOUND, content.into())),
            _ if lists_in(request) => Some((FOUND, listing("", &["in/a.csv"]))),
            _ => None,
        });
        assert_eq!(store.names(pattern), ["in/a.csv"]);
    }
}

#[test]
fn a_refused_head_gets_its_reason_from_a_listing() {
    let (store, _server) = bucket(|_| Some(("400 No", error("ExpiredToken"))));
    assert_error(
        store.taps.stat(&store.at("x")),
        &["ExpiredToken", "AWS_SESSION_TOKEN"],
    );
}

#[test]
fn a_store_may_lack_bulk_deletes_and_conditional_writes() {
    let (store, server) = bucket(|request| {
        let is_lacking = request.contains("?delete") || request.contains("if-none-match:");
        is_lacking.then(|| ("501 No", error("NotImplemented")))
    });
    // The lease is tried with the condition and without, and then is never found.
    let mut give_up = || Err(flumen_base::Error::io("taken"));
    assert_error(
        store.taps.lock(&store.at("state"), &mut give_up),
        &["taken"],
    );
    assert_eq!(server.requests("PUT /data/state/lock").len(), 2);
    store.taps.remove(&store.at("x")).unwrap();
    assert_eq!(server.requests("DELETE /data/x").len(), 1);
}

#[test]
fn an_upload_has_equal_parts_and_any_name() {
    let (store, server) = bucket(|request| match request {
        _ if !request.starts_with("POST") => None,
        _ if request.contains("?uploads") => Some((FOUND, "<R><UploadId>7</UploadId></R>".into())),
        _ => {
            let result = "CompleteMultipartUploadResult";
            Some((
                FOUND,
                format!("<{result}><Key>SlowDown</Key><ETag>1</ETag></{result}>"),
            ))
        }
    });
    let mut upload = store.taps.create(&store.at("SlowDown")).unwrap();
    for chunk in test_bytes(17 << 20).chunks(700_001) {
        upload.write_all(chunk).unwrap();
    }
    upload.finish().unwrap();
    assert_eq!(server.requests("partNumber").len(), 3);
    assert_eq!(server.requests("content-length: 8388608").len(), 2);
    assert_eq!(server.requests("POST /data/SlowDown?uploadId").len(), 1);
}
