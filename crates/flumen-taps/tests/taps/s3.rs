//! The S3 tap, and the lease that locks a remote folder.

use std::io::Write;

use flumen_taps::Version;

use crate::servers::{Proxy, S3Server, SECRET_KEY};
use crate::test_store::{TestStore, assert_error, test_bytes};

fn bucket(server: &S3Server) -> TestStore {
    TestStore::new("s3://data", S3Server::environment(server.address()), ())
}

#[test]
fn a_listing_goes_past_one_page() {
    let server = S3Server::start();
    for number in 0..1_100 {
        std::fs::write(
            server.root.path().join(format!("data/{number:04}.csv")),
            "x",
        )
        .unwrap();
    }
    for pattern in ["*.csv", "**/*.csv"] {
        assert_eq!(
            bucket(&server).names(pattern),
            Vec::from_iter((0..1_100).map(|number| format!("{number:04}.csv")))
        );
    }
}

#[test]
fn a_dropped_multipart_upload_is_aborted() {
    let server = S3Server::start();
    let store = bucket(&server);
    // The server keeps the parts of an unfinished upload beside the bucket's folder.
    let entries = || server.root.path().read_dir().unwrap().count();
    let mut upload = store.taps.create(&store.at("big")).unwrap();
    upload.write_all(&test_bytes(9 << 20)).unwrap();
    assert!(entries() > 1);
    drop(upload);
    assert_eq!(entries(), 1);
    assert_eq!(store.names(""), [""; 0]);
}

#[test]
fn reads_are_pinned_to_the_etag() {
    let server = S3Server::start();
    let store = bucket(&server);
    store.put("x", "old");
    let listed = store.stat("x");
    assert!(matches!(listed.version, Version::Tag { .. }) && store.is_unchanged("x", &listed));
    store.put("x", "new");
    assert_error(store.content(&listed), &["s3://data/x", "was replaced"]);
}

#[test]
fn a_bucket_can_be_a_sink() {
    let server = S3Server::start();
    let store = bucket(&server);
    store.publish_folder("", &[], &["a"]).unwrap();
    store.publish_folder("", &[], &["b"]).unwrap();
    assert_eq!(store.texts(""), ["b"]);
    assert_eq!(store.text("a"), None);
}

#[test]
fn permanent_errors_name_their_reason() {
    let server = S3Server::start();
    let closed = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    for (url, setting, words) in [
        (
            "s3://nowhere/x.csv",
            None,
            &["s3://nowhere/x.csv", "bucket does not exist"][..],
        ),
        (
            "s3://data/x.csv",
            Some(("AWS_SECRET_ACCESS_KEY", "hunter2".into())),
            &["Signature", "AWS_SECRET_ACCESS_KEY"],
        ),
        (
            "s3://data/x.csv",
            Some(("AWS_ENDPOINT_URL", format!("http://{closed}"))),
            &["cannot connect", "refused"],
        ),
        (
            "s3://data/x.csv",
            Some(("AWS_ENDPOINT_URL", "not a url".into())),
            &["AWS_ENDPOINT_URL"],
        ),
        (
            "s3://data/x.csv",
            Some(("AWS_SESSION_TOKEN", "hunter2\n".into())),
            &["AWS_SESSION_TOKEN", "line break"],
        ),
        ("s3://a b/x.csv", None, &["name of a bucket"]),
    ] {
        let store = TestStore::new(
            url,
            S3Server::environment(server.address())
                .into_iter()
                .chain(setting)
                .collect(),
            (),
        );
        let text = assert_error(store.taps.list(&store.root), words) + &format!("{:?}", store.taps);
        assert!(
            !text.contains("hunter2") && !text.contains(SECRET_KEY),
            "{text}"
        );
    }
}

#[test]
fn through_a_flaky_proxy_the_result_is_right_or_the_old_stays() {
    let server = S3Server::start();
    let direct = bucket(&server);
    let proxy = Proxy::flaky_http(server.address());
    let flaky = TestStore::new("s3://data", S3Server::environment(proxy.address()), ());
    direct.publish_folder("out", &[], &["a", "b"]).unwrap();
    let published = flaky.publish_folder("out", &["a"], &["c", "d"]);
    let found = direct.texts("out");
    assert!(
        found == ["a", "c", "d"] || published.is_err() && found == ["a", "b"],
        "{found:?}"
    );

    let bytes = test_bytes(700_000);
    let flaky = TestStore::new("s3://data", S3Server::environment(proxy.address()), ());
    flaky.publish_file("big", &bytes, None).unwrap();
    assert!(flaky.content(&flaky.stat("big")).unwrap() == bytes);
    assert!(proxy.count("connect") > 6);
}

#[test]
fn an_expired_lease_is_taken_over_and_a_lost_one_is_noticed() {
    let server = S3Server::start();
    let store = bucket(&server);
    store.put(
        "state/lock",
        r#"{"version": 1, "holder": "dead", "expires": 1}"#,
    );
    let lock = store
        .taps
        .lock(&store.at("state"), &mut || panic!("it has expired"))
        .unwrap();
    lock.check().unwrap();
    let rival = r#"{"version": 1, "holder": "rival", "expires": 99999999999}"#;
    store.put("state/lock", rival);
    assert_error(lock.check(), &["state/lock", "lost"]);
    drop(lock);
    assert_eq!(store.text("state/lock").unwrap(), rival);
}

#[test]
fn what_a_killed_run_staged_is_removed_at_once() {
    let server = S3Server::start();
    let store = bucket(&server);
    let staging = store.taps.stage(&store.at("monday.csv")).unwrap();
    let mut upload = store.taps.create(&staging.folder().join("big")).unwrap();
    upload.write_all(&test_bytes(9 << 20)).unwrap();
    // The lease is far from expiring, but names a process that has ended.
    let mut child = std::process::Command::new("true").spawn().unwrap();
    child.wait().unwrap();
    let owner = format!("{}/.owner", staging.folder().name());
    let mut lease: serde_json::Value = serde_json::from_str(&store.text(&owner).unwrap()).unwrap();
    lease["process"]["pid"] = child.id().into();
    lease["holder"] = "killed".into();
    store.put(&owner, lease.to_string());
    let unfinished_uploads = || {
        let names = server
            .root
            .path()
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name());
        names
            .filter(|name| name.to_string_lossy().starts_with(".upload-"))
            .count()
    };
    assert_eq!(unfinished_uploads(), 1);

    store.publish_file("tuesday.csv", "x", None).unwrap();
    assert_eq!(store.temporary_files(), [""; 0]);
    assert_eq!(unfinished_uploads(), 0);
}
