//! What every tap that can be written must do.
//!
//! The `external_*` suites are ignored by default. Each runs under the URL in its variable, as `.ci/servers` sets them.

use std::io::Write;
use std::sync::mpsc;

use flumen_taps::{ContentHash, Taps};

use crate::memory::MemoryTap;
use crate::place::{Place, manifest, noise, refused};
use crate::servers::{FtpServer, Proxy, Quirks, S3Server};

macro_rules! suite {
    ($(#[$attribute:meta])? $tap:ident, $place:expr) => {
        suite! {
            @ [$($attribute)?] $tap, $place,
            files_round_trip, odd_names_stay_as_they_are, ranges_are_read_by_many_threads, globs_and_folders_list,
            an_unfinished_upload_leaves_nothing, a_replaced_file_is_not_read, a_file_is_published,
            a_folder_is_published, a_foreign_file_stops_publishing, a_live_staging_is_left_alone,
            a_second_run_waits_for_the_lock, calls_block_safely_in_tokio
        }
    };
    (@ $attributes:tt $tap:ident, $place:expr, $($test:ident),*) => {
        mod $tap {
            $(suite! { @@ $attributes $test, $place })*
        }
    };
    (@@ [$($attribute:meta)?] $test:ident, $place:expr) => {
        #[test]
        $(#[$attribute])?
        fn $test() {
            use super::*;
            let place = $place;
            super::$test(&place);
            place.taps.remove(&place.root).unwrap();
            assert_eq!(place.names("{*,.*,_*}"), [""; 0]);
        }
    };
}

suite!(local, Place::local());
suite!(own, own());
suite!(s3, s3());
suite!(ftp, ftp("ftp"));
suite!(ftps, ftp("ftps"));
suite!(ftp_without_mlsd, ftp_without_mlsd());
suite!(
    #[ignore = "needs FLUMEN_TEST_S3"]
    external_s3,
    external("FLUMEN_TEST_S3")
);
suite!(
    #[ignore = "needs FLUMEN_TEST_FTP"]
    external_ftp,
    external("FLUMEN_TEST_FTP")
);
suite!(
    #[ignore = "needs FLUMEN_TEST_FTPS"]
    external_ftps,
    external("FLUMEN_TEST_FTPS")
);
#[cfg(feature = "hdfs")]
suite!(
    #[ignore = "needs FLUMEN_TEST_HDFS"]
    external_hdfs,
    external("FLUMEN_TEST_HDFS")
);

fn own() -> Place {
    let mut taps = Taps::default();
    taps.register("memory", |_| Ok(MemoryTap::default()));
    Place::with(taps, "memory://test/root", ())
}

fn s3() -> Place {
    let server = S3Server::start();
    Place::new(
        "s3://data/root",
        S3Server::environment(server.address()),
        server,
    )
}

fn ftp(scheme: &str) -> Place {
    let server = FtpServer::start();
    Place::new(
        &(FtpServer::url(scheme, server.address()) + "/root"),
        server.environment(),
        server,
    )
}

fn ftp_without_mlsd() -> Place {
    let server = FtpServer::start();
    let proxy = Proxy::ftp(
        server.address(),
        Quirks {
            unknown: &["MLSD", "MLST"],
            ..Quirks::default()
        },
    );
    Place::new(
        &(FtpServer::url("ftp", proxy.address()) + "/root"),
        server.environment(),
        (server, proxy),
    )
}

fn external(variable: &str) -> Place {
    let url = std::env::var(variable)
        .unwrap_or_else(|_| panic!("set {variable} to a URL to write under"));
    Place::with(
        Taps::default(),
        &format!("{url}/{}", uuid::Uuid::new_v4()),
        (),
    )
}

fn files_round_trip(place: &Place) {
    assert_eq!(place.text("a/b/c.txt"), None);
    for content in ["first", "", "a second\r\nline\n"] {
        place.put("a/b/c.txt", content);
        assert_eq!(place.text("a/b/c.txt").unwrap(), content);
        assert_eq!(
            place.taps.hash(&place.stat("a/b/c.txt")).unwrap(),
            ContentHash::of_bytes(content.as_bytes())
        );
    }
    refused(place.taps.stat(&place.at("a/b")), &["a/b", "folder"]);
    place.put("a/bc", "stays");
    for name in ["a/b", "a/b", "never/was"] {
        place.taps.remove(&place.at(name)).unwrap();
    }
    assert_eq!(place.names(""), ["a/bc"]);
}

fn odd_names_stay_as_they_are(place: &Place) {
    let names = [
        "-l.csv",
        "100%25 +&=#.csv",
        "a  b; c.csv",
        "a[1].csv",
        "a1.csv",
        "k=a%2Fb/größe.csv",
        "{x,y}.csv",
    ];
    names.iter().for_each(|name| place.put(name, name));
    let mut sorted = names;
    sorted.sort_unstable();
    assert_eq!(place.texts(""), sorted);
    for name in names {
        assert_eq!(place.names(name), [name]);
    }
    assert_eq!(place.names("*/gr??e.csv"), ["k=a%2Fb/größe.csv"]);
}

fn ranges_are_read_by_many_threads(place: &Place) {
    let bytes = noise((8 << 20) + 12_345);
    let mut upload = place.taps.create(&place.at("big")).unwrap();
    bytes
        .chunks(300_000)
        .for_each(|chunk| upload.write_all(chunk).unwrap());
    let stored = upload.finish().unwrap();
    assert_eq!(
        (stored.size, stored.hash),
        (bytes.len() as u64, ContentHash::of_bytes(&bytes))
    );

    let source = place
        .taps
        .open(&place.taps.list(&place.root).unwrap()[0])
        .unwrap();
    let check = |offset: usize, length: usize| {
        let expected = &bytes[offset..bytes.len().min(offset + length)];
        let mut buffer = vec![0; expected.len()];
        source.read_at(offset as u64, &mut buffer).unwrap();
        assert!(buffer == expected, "at {offset}");
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..bytes.len())
                .step_by(250_000)
                .for_each(|offset| check(offset, 260_000))
        });
        scope.spawn(|| {
            (0..bytes.len())
                .step_by(2_000_000)
                .rev()
                .for_each(|offset| check(offset, 10))
        });
        scope.spawn(|| check(5_000_001, 9_000_000));
    });
    refused(
        source.read_at(stored.size - 1, &mut [0; 2]),
        &["big", "past its end"],
    );
    assert_eq!(place.taps.open_stored(&stored).unwrap().size(), stored.size);
}

fn globs_and_folders_list(place: &Place) {
    for name in [
        "a.csv",
        "a/b.csv",
        "a/y=1/m=2/c.csv",
        "ab.txt",
        "_x.csv",
        ".hid/d.csv",
        "a/_tmp/e.csv",
    ] {
        place.put(name, "1");
    }
    for (pattern, expected) in [
        ("", &["a.csv", "a/b.csv", "a/y=1/m=2/c.csv", "ab.txt"][..]),
        ("a", &["a/b.csv", "a/y=1/m=2/c.csv"]),
        ("*.csv", &["a.csv"]),
        ("**/*.csv", &["a.csv", "a/b.csv", "a/y=1/m=2/c.csv"]),
        ("*/?.csv", &["a/b.csv"]),
        ("a/y=*", &["a/y=1/m=2/c.csv"]),
        ("{a/b,a,a}.csv", &["a.csv", "a/b.csv"]),
        ("a[!.].*", &["ab.txt"]),
        ("_*.csv", &["_x.csv"]),
        (".hid", &[".hid/d.csv"]),
        ("*/_tmp/*", &["a/_tmp/e.csv"]),
        ("nowhere/*.csv", &[]),
        ("nowhere", &[]),
    ] {
        assert_eq!(place.names(pattern), expected, "{pattern}");
    }
    let files = place.taps.list(&place.at("a/y=1/*/*.csv")).unwrap();
    assert_eq!(
        files[0].partitions,
        [("y".into(), "1".into()), ("m".into(), "2".into())]
    );
}

fn an_unfinished_upload_leaves_nothing(place: &Place) {
    place.put("file", "old");
    let mut upload = place.taps.create(&place.at("file")).unwrap();
    upload.write_all(&noise(200_000)).unwrap();
    assert_eq!(place.text("file").unwrap(), "old");
    drop(upload);
    assert_eq!(place.texts("{*,.*}"), ["old"]);
}

fn a_replaced_file_is_not_read(place: &Place) {
    place.put("file", "old");
    let listed = place.taps.list(&place.root).unwrap().remove(0);
    assert_eq!(
        place.taps.list(&place.root).unwrap()[0].version,
        listed.version
    );
    place.put("file", "newer");
    assert!(!place.is_unchanged("file", &listed));
    refused(place.content(&listed), &["file", "during the run"]);
}

fn a_file_is_published(place: &Place) {
    place.publish_file("out/x.csv", "one", None).unwrap();
    let staging = place.taps.stage(&place.at("out/x.csv")).unwrap();
    let file = place.upload(&staging, b"given up").unwrap();
    let prepared = staging
        .prepare_file(&file, &[ContentHash::of_bytes(b"one")])
        .unwrap();
    assert_eq!(place.texts("out"), ["one"]);
    drop(prepared);
    let published = place.publish_file("out/x.csv", "two", Some("one")).unwrap();
    assert_eq!(
        (published.files, published.notes),
        (vec![place.stat("out/x.csv")], vec![])
    );
    assert_eq!(place.texts("out/{*,.*}"), ["two"]);
    assert_eq!(place.litter(), [""; 0]);
}

fn a_folder_is_published(place: &Place) {
    place
        .publish_folder("out", &[], &["_k=1/a.csv", "_k=2/b.csv"])
        .unwrap();
    place.put("out/.notes", "mine");
    let prepared = place
        .prepare_folder("out", &["_k=1/a.csv"], &["_k=3/c.csv"])
        .unwrap();
    assert_eq!(place.texts(""), ["_k=1/a.csv", "_k=2/b.csv"]);
    let published = prepared.commit().unwrap();
    assert_eq!(published.files, place.taps.list(&place.at("out")).unwrap());
    assert_eq!(
        published.files[0].written.as_deref(),
        Some(&manifest(&[]).content)
    );
    assert_eq!(
        place.taps.manifest(&place.at("out")).unwrap().unwrap(),
        manifest(&["_k=1/a.csv", "_k=3/c.csv"])
    );
    assert_eq!(
        (place.text("out/_k=2/b.csv"), place.text("out/.notes")),
        (None, Some("mine".into()))
    );
    assert_eq!(
        (place.litter(), place.text("out/_flumen.pending.json")),
        (vec![], None)
    );

    place.put("out/_k=3/stray.csv", "stray");
    for pattern in ["out", "*/*/*.csv", "**/*.csv"] {
        assert_eq!(place.texts(pattern), ["_k=1/a.csv", "_k=3/c.csv"]);
    }
    assert_eq!(place.texts("out/_k=3/*.csv"), ["_k=3/c.csv"]);
    place.taps.remove(&place.at("out/_k=1/a.csv")).unwrap();
    refused(place.taps.list(&place.at("out")), &["a.csv", "missing"]);
    assert_eq!(place.taps.parts(&place.at("out")).unwrap().len(), 1);
    refused(
        place.publish_folder("out", &["_k=1/a.csv"], &[]),
        &["a.csv", "missing"],
    );
}

fn a_foreign_file_stops_publishing(place: &Place) {
    place.put("out/2024/thesis.csv", "years of work");
    refused(
        place.taps.check_folder(&place.at("out")),
        &["2024/thesis.csv"],
    );
    refused(
        place.publish_folder("out", &[], &["a.csv"]),
        &["2024/thesis.csv"],
    );
    refused(
        place.publish_file("out", "a file", None),
        &["out", "is a folder"],
    );
    refused(
        place.publish_folder("out/2024/thesis.csv", &[], &["a.csv"]),
        &["thesis.csv", "is a file"],
    );
    assert_eq!(place.texts(""), ["years of work"]);
}

fn a_live_staging_is_left_alone(place: &Place) {
    let live = place.taps.stage(&place.at("x.csv")).unwrap();
    let file = place.upload(&live, b"live").unwrap();
    let dead = format!("{}-dead/part", live.folder().name());
    place.put(&dead, "dead");
    drop(place.taps.stage(&place.at("x.csv")).unwrap());
    assert_eq!(place.text(&dead), None);
    live.publish_file(&file, None).unwrap();
    assert_eq!(place.texts(""), ["live"]);
}

fn a_second_run_waits_for_the_lock(place: &Place) {
    let (taps, state) = (&place.taps, place.at("state"));
    let first = taps.lock(&state, &mut || panic!("nobody has it")).unwrap();
    let (events, seen) = mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut once = Some("waits");
            let mut on_wait = || {
                once.take()
                    .into_iter()
                    .for_each(|event| events.send(event).unwrap());
                Ok(())
            };
            taps.lock(&state, &mut on_wait).unwrap().check().unwrap();
            events.send("has it").unwrap();
        });
        assert_eq!(seen.recv().unwrap(), "waits");
        first.check().unwrap();
        events.send("frees").unwrap();
        drop(first);
    });
    assert_eq!(Vec::from_iter(seen.try_iter()), ["frees", "has it"]);
}

fn calls_block_safely_in_tokio(place: &Place) {
    tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(async {
            place.put("file", "text");
            assert_eq!(place.texts("*"), ["text"]);
        });
}
