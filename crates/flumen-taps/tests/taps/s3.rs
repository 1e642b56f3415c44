//! What is particular to S3, and the lease.

use std::io::Write;

use flumen_taps::Version;

use crate::place::{Place, noise, refused};
use crate::servers::{Proxy, S3Server, SECRET_KEY};

fn bucket(server: &S3Server) -> Place {
    Place::new("s3://data", S3Server::environment(server.address()), ())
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
    let (place, entries) = (bucket(&server), || {
        server.root.path().read_dir().unwrap().count()
    });
    let mut upload = place.taps.create(&place.at("big")).unwrap();
    upload.write_all(&noise(9 << 20)).unwrap();
    assert!(entries() > 1);
    drop(upload);
    assert_eq!((entries(), place.names("")), (1, vec![]));
}

#[test]
fn reads_are_pinned_to_the_etag() {
    let server = S3Server::start();
    let place = bucket(&server);
    place.put("x", "old");
    let listed = place.stat("x");
    assert!(matches!(listed.version, Version::Tag { .. }) && place.is_unchanged("x", &listed));
    place.put("x", "new");
    refused(place.content(&listed), &["s3://data/x", "was replaced"]);
}

#[test]
fn a_bucket_can_be_a_sink() {
    let server = S3Server::start();
    let place = bucket(&server);
    place.publish_folder("", &[], &["a"]).unwrap();
    place.publish_folder("", &[], &["b"]).unwrap();
    assert_eq!((place.texts(""), place.text("a")), (vec!["b".into()], None));
}

#[test]
fn lasting_faults_say_which_they_are() {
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
        let place = Place::new(
            url,
            S3Server::environment(server.address())
                .into_iter()
                .chain(setting)
                .collect(),
            (),
        );
        let text = refused(place.taps.list(&place.root), words) + &format!("{:?}", place.taps);
        assert!(
            !text.contains("hunter2") && !text.contains(SECRET_KEY),
            "{text}"
        );
    }
}

#[test]
fn through_a_flaky_proxy_the_result_is_right_or_the_old_stays() {
    let server = S3Server::start();
    let (direct, proxy) = (bucket(&server), Proxy::flaky_http(server.address()));
    let flaky = Place::new("s3://data", S3Server::environment(proxy.address()), ());
    direct.publish_folder("out", &[], &["a", "b"]).unwrap();
    let published = flaky.publish_folder("out", &["a"], &["c", "d"]);
    let found = direct.texts("out");
    assert!(
        found == ["a", "c", "d"] || published.is_err() && found == ["a", "b"],
        "{found:?}"
    );

    let bytes = noise(700_000);
    let flaky = Place::new("s3://data", S3Server::environment(proxy.address()), ());
    flaky.publish_file("big", &bytes, None).unwrap();
    assert!(flaky.content(&flaky.stat("big")).unwrap() == bytes);
    assert!(proxy.count("connect") > 6);
}

#[test]
fn an_expired_lease_is_taken_over_and_a_lost_one_is_noticed() {
    let server = S3Server::start();
    let place = bucket(&server);
    place.put(
        "state/lock",
        r#"{"version": 1, "holder": "dead", "expires": 1}"#,
    );
    let lock = place
        .taps
        .lock(&place.at("state"), &mut || panic!("it has expired"))
        .unwrap();
    lock.check().unwrap();
    let rival = r#"{"version": 1, "holder": "rival", "expires": 99999999999}"#;
    place.put("state/lock", rival);
    refused(lock.check(), &["state/lock", "lost"]);
    drop(lock);
    assert_eq!(place.text("state/lock").unwrap(), rival);
}
