//! HTTP and HTTPS.

use crate::place::{Place, noise, refused};
use crate::servers::{Proxy, WebServer};

const MANNERS: [&str; 3] = ["ranges", "whole", "dynamic"];

fn site(scheme: &str, server: &WebServer) -> Place {
    Place::new(
        &format!("{scheme}://{}", server.address()),
        vec![server.certificate.trust()],
        (),
    )
}

#[test]
fn a_page_is_read_however_it_is_served() {
    for (scheme, page) in [
        ("http", noise(700_000)),
        ("http", vec![]),
        ("https", noise(100_000)),
    ] {
        let server = WebServer::start(scheme, &page);
        let (driver, worker) = (site(scheme, &server), site(scheme, &server));
        for manner in MANNERS {
            let listed = driver
                .taps
                .list(&driver.at(&format!("{manner}?a=[1]*")))
                .unwrap()
                .remove(0);
            assert!(
                driver.content(&listed).unwrap() == page
                    && worker.content(&listed).unwrap() == page,
                "{manner}"
            );
            assert!(driver.is_unchanged(manner, &listed));
        }
        assert_eq!(driver.names("absent"), [""; 0]);
    }
}

#[test]
fn a_changed_page_is_noticed() {
    for manner in MANNERS {
        let server = WebServer::start("http", b"old");
        let listed = site("http", &server).stat(manner);
        server.replace(b"new");
        let place = site("http", &server);
        assert_ne!(place.stat(manner).version, listed.version);
        refused(place.content(&listed), &[manner, "changed during the run"]);
    }
}

#[test]
fn a_lone_read_fetches_little_and_a_forward_reader_nothing_twice() {
    let page = noise(24 << 20);
    let server = WebServer::start("http", &page);
    let place = site("http", &server);
    let source = place.taps.open(&place.stat("ranges")).unwrap();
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
    let page = noise(600_000);
    let server = WebServer::start("http", &page);
    std::thread::scope(|scope| {
        for manner in MANNERS {
            let (proxy, page) = (Proxy::flaky_http(server.address()), &page);
            scope.spawn(move || {
                let place = Place::new(&format!("http://{}", proxy.address()), vec![], ());
                assert!(place.content(&place.stat(manner)).unwrap() == *page);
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
    let place = Place::new(&url, vec![("PASS", "open".into())], ());
    let listed = place.taps.list(&place.root).unwrap();
    assert_eq!(place.content(&listed[0]).unwrap(), b"page");
    assert!(!format!("{listed:?} {}", serde_json::json!(listed)).contains("open"));
    let place = Place::new(&url, vec![("PASS", "hunter2".into())], ());
    assert!(!refused(place.taps.list(&place.root), &["401", "password"]).contains("hunter2"));
}

#[test]
fn an_unknown_certificate_and_a_write_are_refused() {
    let server = WebServer::start("https", b"page");
    let place = Place::new(&format!("https://{}", server.address()), vec![], ());
    refused(
        place.taps.stat(&place.at("whole")),
        &["certificate", "FLUMEN_CA_FILE"],
    );
    refused(place.taps.stage(&place.at("x.csv")), &["can only be read"]);
}
