//! The folders that `.ci/servers` puts on each real FTP server.

use flumen_taps::Taps;

use crate::test_store::{TestStore, assert_error};

const SERVERS: [&str; 3] = [
    "FLUMEN_TEST_FTP",
    "FLUMEN_TEST_PURE_FTPD",
    "FLUMEN_TEST_PROFTPD",
];

/// A store with connections of its own, as a worker has.
fn connect(variable: &str) -> TestStore {
    let url = std::env::var(variable).expect("source .ci/servers");
    TestStore::with(Taps::default(), &url, ())
}

#[test]
#[ignore = "needs .ci/servers"]
fn a_large_folder_is_listed_whole_or_refused() {
    for variable in ["FLUMEN_TEST_FTP", "FLUMEN_TEST_PROFTPD"] {
        assert_eq!(
            connect(variable).names("many/*.csv").len(),
            10_050,
            "{variable}"
        );
    }
    // By default, Pure-FTPd lists only 10,000 files.
    let store = connect("FLUMEN_TEST_PURE_FTPD");
    assert_error(
        store.taps.list(&store.at("many/*.csv")),
        &["many", "truncated"],
    );
}

#[test]
#[ignore = "needs .ci/servers"]
fn latin1_names_are_listed_and_read() {
    for variable in SERVERS {
        let store = connect(variable);
        let names = ["names/Köln/café.csv", "names/Köln/thé.csv"];
        assert_eq!(store.names("names"), names, "{variable}");
        let files = store.taps.list(&store.at("names")).unwrap();
        drop(store);
        let worker = connect(variable);
        assert_eq!(worker.content(&files[0]).unwrap(), b"latin1", "{variable}");
        assert_eq!(worker.content(&files[1]).unwrap(), b"utf8", "{variable}");
    }
}

#[test]
#[ignore = "needs .ci/servers"]
fn more_workers_than_connections_take_turns() {
    let workers = [(); 3].map(|()| connect("FLUMEN_TEST_PROFTPD"));
    for worker in &workers {
        assert_eq!(worker.stat("many/1.csv").size, 0);
    }
}
