//! Replies that HTTP allows, and few servers give.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::servers::ScriptedServer;
use crate::test_store::{TestStore, assert_error};

const PAGE: &str = "0123456789";

fn site(server: &ScriptedServer) -> TestStore {
    TestStore::new(&format!("http://{}", server.address()), vec![], ())
}

/// A server whose answer depends on how many requests came before.
fn in_turn(answer: impl Fn(usize) -> (String, String) + Send + Sync + 'static) -> ScriptedServer {
    let count = AtomicUsize::new(0);
    ScriptedServer::start(move |_| answer(count.fetch_add(1, Ordering::Relaxed)))
}

#[test]
fn a_range_may_be_answered_with_other_bytes() {
    type ChooseRange = fn(usize, usize) -> Option<(usize, usize)>;
    let choices: [ChooseRange; 4] = [
        |first, last| Some((first, last.min(first + 2))),
        |_, _| Some((0, 9)),
        |_, _| Some((0, 0)),
        |_, last| (last == 0).then_some((0, 0)),
    ];
    for choose in choices {
        let server = ScriptedServer::start(move |request| {
            let asked = request
                .lines()
                .find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'));
            match asked
                .and_then(|(first, last)| choose(first.parse().unwrap(), last.parse().unwrap()))
            {
                Some((first, last)) => (
                    format!("206 Part\netag: \"1\"\ncontent-range: bytes {first}-{last}/10"),
                    PAGE[first..=last].into(),
                ),
                None => ("200 OK\netag: \"1\"".into(), PAGE.into()),
            }
        });
        let store = site(&server);
        let mut end = [0; 6];
        store
            .taps
            .open(&store.stat("x"))
            .unwrap()
            .read_at(4, &mut end)
            .unwrap();
        assert_eq!(end, *b"456789");
    }
}

#[test]
fn a_time_is_judged_by_the_servers_clock() {
    let server = in_turn(|turn| {
        let now = format!("Fri, 01 Mar 2024 10:00:{turn:02} GMT");
        (
            format!("200 OK\ndate: {now}\nlast-modified: {now}"),
            PAGE.into(),
        )
    });
    assert_eq!(site(&server).text("x").unwrap(), PAGE);
}

#[test]
fn a_weak_etag_shows_a_change_within_one_time() {
    let server = in_turn(|turn| {
        let modified = "last-modified: Fri, 01 Mar 2024 10:00:00 GMT";
        (
            format!("200 OK\netag: W/\"{}\"\n{modified}", turn / 2),
            PAGE.into(),
        )
    });
    let store = site(&server);
    let first = store.stat("x");
    assert!(store.is_unchanged("x", &first));
    assert!(!store.is_unchanged("x", &first));
}

#[test]
fn a_requested_pause_is_kept_or_refused() {
    let by_date = "retry-after: Fri, 01 Mar 2024 10:00:01 GMT\ndate: Fri, 01 Mar 2024 10:00:00 GMT";
    for header in ["retry-after: 1", by_date] {
        let server = in_turn(move |turn| match turn {
            0 => (format!("503 Busy\n{header}"), String::new()),
            _ => ("200 OK".into(), PAGE.into()),
        });
        let start = Instant::now();
        assert_eq!(site(&server).text("x").unwrap(), PAGE);
        assert!(start.elapsed() >= Duration::from_secs(1));
    }
    let server = in_turn(|_| ("429 Busy\nretry-after: 86400".into(), String::new()));
    let store = site(&server);
    assert_error(store.taps.stat(&store.at("x")), &["429", "86400 s"]);
    assert_eq!(server.requests("GET").len(), 1);
}

#[test]
fn only_a_reply_that_holds_the_file_is_read() {
    let read = |status: &'static str, body: &'static str| {
        let server = in_turn(move |_| (status.into(), body.into()));
        let store = site(&server);
        store.taps.read(&store.at("x"))
    };
    assert_eq!(read("203 From a proxy", PAGE), Ok(Some(PAGE.into())));
    assert_eq!(read("204 Nothing", ""), Ok(Some(Vec::new())));
    assert_error(read("202 Come back later", "queued"), &["202"]);
}

#[test]
fn a_query_is_sent_but_never_shown() {
    let server = in_turn(|_| ("200 OK".into(), PAGE.into()));
    let at = |path: &str| {
        TestStore::new(
            &format!("http://{}/{path}", server.address()),
            vec![("KEY", "k".into())],
            (),
        )
    };
    let store = at("x.csv?sig=hunter2&key=${env:KEY}");
    let listed = store.taps.list(&store.root).unwrap().remove(0);
    let shown = format!(
        "{listed:?} {} {}",
        listed.address,
        serde_json::json!(listed)
    );
    assert!(!shown.contains("hunter2"), "{shown}");
    assert_eq!(listed.address.name(), "x.csv");
    assert_ne!(listed.address, at("x.csv?sig=hunter3&key=${env:KEY}").root);

    let again = TestStore::with(store.taps.clone(), listed.address.as_str(), ());
    assert_eq!(again.taps.list(&again.root).unwrap(), [listed]);
    assert_eq!(
        server.requests("GET /x.csv?sig=hunter2&key=k "),
        server.requests("GET")
    );
    assert!(
        at("x.csv?key=${env:KEY}")
            .root
            .as_str()
            .ends_with("?key=${env:KEY}")
    );
    let forgotten = at("x.csv?~0123456789abcdef");
    assert_eq!(forgotten.taps.stat(&forgotten.root), Ok(None));
}
