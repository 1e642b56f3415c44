//! Azure's settings, and the replies that its service gives and Azurite does not.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::servers::ScriptedServer;
use crate::test_store::{TestStore, assert_error};

const FOUND: &str = "200 OK\netag: \"1\"\nlast-modified: Fri, 01 Mar 2024 10:00:00 GMT";

fn connection_string(server: &ScriptedServer, credential: &str) -> (&'static str, String) {
    let text = format!(
        "BlobEndpoint=http://{}/;AccountName=acme;{credential}",
        server.address()
    );
    ("AZURE_STORAGE_CONNECTION_STRING", text)
}

/// A container that has no blobs and accepts every write, except where `answer` has a reply.
fn container(
    answer: impl Fn(&str) -> Option<(String, String)> + Send + Sync + 'static,
) -> (TestStore, ScriptedServer) {
    let server = ScriptedServer::start(move |request| {
        answer(request).unwrap_or_else(|| match request.split(' ').next() {
            _ if request.contains("comp=list") => (FOUND.into(), listing(&[], "")),
            Some("HEAD" | "GET") => ("404 No".into(), String::new()),
            _ => (FOUND.into(), String::new()),
        })
    });
    let environment = vec![connection_string(&server, "AccountKey=dGVzdA==")];
    (TestStore::new("az://data", environment, ()), server)
}

fn listing(names: &[&str], next: &str) -> String {
    let blobs = names.iter().map(|name| {
        format!(
            "<Blob><Name>{name}</Name><Properties><Content-Length>3</Content-Length><Content-Type/>\
             <Last-Modified>Fri, 01 Mar 2024 10:00:00 GMT</Last-Modified></Properties></Blob>"
        )
    });
    let blobs = String::from_iter(blobs);
    format!(
        "<EnumerationResults><Blobs>{blobs}</Blobs><NextMarker>{next}</NextMarker></EnumerationResults>"
    )
}

#[test]
fn a_copy_is_waited_for_and_its_source_stays_if_it_fails() {
    for outcome in ["success", "failed"] {
        let polls = AtomicUsize::new(0);
        let (store, server) = container(move |request| {
            let status = match request {
                _ if request.contains("x-ms-copy-source:") => "pending",
                _ if request.starts_with("HEAD /data/.x.bak ") => {
                    match polls.fetch_add(1, Ordering::Relaxed) {
                        0 => return None,
                        1 | 2 => "pending",
                        _ => outcome,
                    }
                }
                _ if request.contains(" /data/x ") => return Some((FOUND.into(), "old".into())),
                _ => return None,
            };
            Some((
                format!("{FOUND}\nx-ms-copy-status: {status}"),
                String::new(),
            ))
        });
        // Backing up the old file is the first copy. The lease is never found, which ends the run.
        let words = if outcome == "failed" {
            "status is `failed`"
        } else {
            "was lost"
        };
        assert_error(store.publish_file("x", "new", None), &[words]);
        assert_eq!(server.requests("HEAD /data/.x.bak ").len(), 4);
        assert_eq!(server.requests("DELETE /data/x ").len(), 0);
    }
}

#[test]
fn a_listing_is_followed_through_empty_pages_and_must_be_whole() {
    let (store, _server) = container(|request| {
        let page = match request {
            _ if request.contains("marker=2") => listing(&["b.csv", "x//y.txt"], ""),
            _ if request.contains("marker=1") => listing(&[], "2"),
            _ => listing(&["a.csv"], "1"),
        };
        let lists_all = request.contains("comp=list") && !request.contains("prefix=");
        lists_all.then(|| (FOUND.into(), page))
    });
    assert_eq!(store.names("**/*.csv"), ["a.csv", "b.csv"]);

    for (head, body, word) in [
        (FOUND, "<html>Sign in</html>", "no listing"),
        ("404 No", "<html>No such page</html>", "404"),
        (
            "404 No\nx-ms-error-code: ContainerNotFound",
            "",
            "does not exist",
        ),
    ] {
        let (store, _server) = container(move |_| Some((head.into(), body.into())));
        assert_error(store.taps.list(&store.at("*.csv")), &[word]);
    }
}

#[test]
fn the_folders_of_a_hierarchical_namespace_are_no_files_and_are_removed_last() {
    let (store, server) = container(|request| match request {
        _ if request.starts_with("HEAD /data/empty ") => Some((
            format!("{FOUND}\nx-ms-meta-hdi_isfolder: true"),
            String::new(),
        )),
        _ if request.contains("prefix=out") => Some((FOUND.into(), listing(&["out/k=1/a"], ""))),
        _ => None,
    });
    assert_eq!(store.names("empty"), [""; 0]);
    store.taps.remove(&store.at("out")).unwrap();
    let deletions = server.requests("DELETE");
    let paths = deletions
        .iter()
        .filter_map(|request| request.split(' ').nth(1));
    assert_eq!(
        Vec::from_iter(paths),
        ["/data/out/k=1/a", "/data/out/k=1", "/data/out"]
    );
}

#[test]
fn a_signature_is_sent_but_never_shown() {
    let server = ScriptedServer::start(|_| {
        (
            "403 No\nx-ms-error-code: AuthenticationFailed".into(),
            String::new(),
        )
    });
    let environment = vec![connection_string(
        &server,
        "SharedAccessSignature=sv=2024&sig=hush%2B",
    )];
    for url in ["az://data", "abfss://data@acme.dfs.core.windows.net"] {
        let store = TestStore::new(url, environment.clone(), ());
        let text = assert_error(
            store.taps.stat(&store.at("x")),
            &["AuthenticationFailed", "signature"],
        );
        assert!(!text.contains("hush"), "{text}");
    }
    assert_eq!(
        server.requests("HEAD /data/x?sv=2024&sig=hush%2B ").len(),
        2
    );
}

#[test]
fn bad_settings_are_explained_before_any_request() {
    let server = ScriptedServer::start(|_| (FOUND.into(), String::new()));
    let (name, good) = connection_string(&server, "AccountKey=dGVzdA==");
    for (url, text, words) in [
        ("az://data", "", "AZURE_STORAGE_ACCOUNT"),
        ("az://data", "hush", "Name=value"),
        ("az://data", "AccountKey=hush", "AccountName"),
        ("az://data", "BlobEndpoint=hush", "URL"),
        ("az://data", "UseDevelopmentStorage=true", "BlobEndpoint"),
        ("az://acme.blob.core.windows.net", &good, "az://CONTAINER"),
        ("abfss://data@acme", &good, "az://CONTAINER"),
    ] {
        let environment = vec![
            (name, text.to_owned()),
            (
                "AZURE_STORAGE_ENDPOINT",
                format!("http://{}", server.address()),
            ),
            ("AZURE_STORAGE_KEY", "dGVzdA==".into()),
        ];
        let store = TestStore::new(url, environment, ());
        let text = assert_error(store.taps.stat(&store.at("x")), &[words]);
        assert!(!text.contains("hush"), "{text}");
    }
    assert_eq!(server.requests(""), [""; 0]);
}
