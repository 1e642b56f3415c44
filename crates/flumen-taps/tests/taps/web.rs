//! The HTTP and HTTPS tap.

use crate::servers::{Proxy, WebServer};
use crate::test_store::{TestStore, assert_error, test_bytes};

const SERVING_MODES: [&str; 3] = ["ranges", "whole", "dynamic"];

fn site(scheme: &str, server: &WebServer) -> TestStore {
    TestStore::new(
        &format!("{scheme}://{}", server.address()),
        vec![server.certificate.trust()],
        (),
    )
}

#[test]
fn a_page_is_read_however_it_is_served() {
    for (scheme, page) in [
        ("http", test_bytes(700_000)),
        ("http", vec![]),
        ("https", test_bytes(100_000)),
    ] {
        let server = WebServer::start(scheme, &page);
        let driver = site(scheme, &server);
        let worker = site(scheme, &server);
        for mode in SERVING_MODES {
            let listed = driver
                .taps
                .list(&driver.at(&format!("{mode}?a=[1]*")))
                .unwrap()
                .remove(0);
            assert!(driver.content(&listed).unwrap() == page, "{mode}");
            assert!(worker.content(&listed).unwrap() == page, "{mode}");
            assert!(driver.is_unchanged(mode, &listed));
        }
        assert_eq!(driver.names("absent"), [""; 0]);
    }
}

#[test]
fn a_changed_page_is_noticed() {
    for mode in SERVING_MODES {
        let server = WebServer::start("http", b"old");
        let listed = site("http", &server).stat(mode);
        server.replace(b"new");
        let store = site("http", &server);
        assert_ne!(store.stat(mode).version, listed.version);
        assert_error(store.content(&listed), &[mode, "changed during the run"]);
    }
}

#[test]
fn a_lone_read_fetches_little_and_a_forward_reader_nothing_twice() {
    let page = test_bytes(24 << 20);
    let server = WebServer::start("http", &page);
    let store = site("http", &server);
    let source = store.taps.open(&store.stat("ranges")).unwrap();
    source.read_at(20 << 20, &mut [0; 100]).unwrap();
    let lone = server.bytes_sent();
    assert!(lone < 100_000);
    let mut buffer = vec![0; 256 << 10];
    for (index, expected) in page.chunks(buffer.len()).enumerate() {
        source
            .read_at((index * buffer.len()) as u64, &mut buffer)
            .unwrap();
        assert!(buffer == expected);
    }
    assert_eq!(server.bytes_sent() - lone, page.len());
}

#[test]
fn cuts_and_503s_are_retried() {
    let page = test_bytes(600_000);
    let server = WebServer::start("http", &page);
    std::thread::scope(|scope| {
        for mode in SERVING_MODES {
            let proxy = Proxy::flaky_http(server.address());
            let page = &page;
            scope.spawn(move || {
                let store = TestStore::new(&format!("http://{}", proxy.address()), vec![], ());
                assert!(store.content(&store.stat(mode)).unwrap() == *page);
                assert!(proxy.count("connect") > 5);
            });
        }
    });
}

#[test]
fn secrets_are_sent_but_never_shown() {
    let server = WebServer::start("http", b"page");
    let url = format!(
        "http://me:${{env:PASS}}@{}/private?key=${{env:PASS}}",
        server.address()
    );
    let store = TestStore::new(&url, vec![("PASS", "open".into())], ());
    let listed = store.taps.list(&store.root).unwrap();
    assert_eq!(store.content(&listed[0]).unwrap(), b"page");
    assert!(!format!("{listed:?} {}", serde_json::json!(listed)).contains("open"));
    let store = TestStore::new(&url, vec![("PASS", "hunter2".into())], ());
    assert!(!assert_error(store.taps.list(&store.root), &["401", "password"]).contains("hunter2"));
}

#[test]
fn an_unknown_certificate_and_a_write_are_refused() {
    let server = WebServer::start("https", b"page");
    let store = TestStore::new(&format!("https://{}", server.address()), vec![], ());
    assert_error(
        store.taps.stat(&store.at("whole")),
        &["certificate", "FLUMEN_CA_FILE"],
    );
    assert_error(store.taps.stage(&store.at("x.csv")), &["can only be read"]);
}

#[test]
fn a_named_certificate_vouches_only_for_itself_and_its_own_host() {
    let server = WebServer::start("https", b"page");
    let other = WebServer::start("https", b"page");
    for (host, trusted) in [("127.0.0.1", &other), ("localhost", &server)] {
        let url = format!("https://{host}:{}", server.address().port());
        let store = TestStore::new(&url, vec![trusted.certificate.trust()], ());
        assert_error(store.taps.stat(&store.at("whole")), &["not trusted"]);
    }
}
