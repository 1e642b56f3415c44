//! SFTP against the OpenSSH server of `.ci/servers`, with keys that OpenSSH's own tools made.

use std::path::Path;

use crate::test_store::{TestStore, assert_error};

/// A store that sees only these variables, each of which names a file in the server's folder.
fn connect(files: &[(&'static str, &str)], passphrase: &str) -> TestStore {
    let variable = |name| std::env::var(name).expect("source .ci/servers");
    let folder = variable("FLUMEN_TEST_SSH_FILES");
    let mut environment = vec![("FLUMEN_SSH_PASSPHRASE", passphrase.to_owned())];
    for &(name, file) in files {
        environment.push((name, Path::new(&folder).join(file).display().to_string()));
    }
    TestStore::new(&variable("FLUMEN_TEST_SFTP"), environment, ())
}

const KNOWN: (&str, &str) = ("FLUMEN_KNOWN_HOSTS", "known_ed25519");
const KEY: (&str, &str) = ("FLUMEN_SSH_KEY", "user_ed25519");

#[test]
#[ignore = "needs .ci/servers"]
fn any_one_host_key_or_an_authority_is_enough() {
    for file in [
        "known_ed25519",
        "known_rsa",
        "known_ecdsa",
        "known_hashed",
        "known_authority",
    ] {
        let store = connect(&[("FLUMEN_KNOWN_HOSTS", file), KEY], "");
        assert_eq!(store.stat("many/1.csv").size, 0, "{file}");
    }
    let store = connect(&[("FLUMEN_KNOWN_HOSTS", "known_other_authority"), KEY], "");
    assert_error(store.taps.stat(&store.at("many/1.csv")), &["is not known"]);
}

#[test]
#[ignore = "needs .ci/servers"]
fn keys_of_each_kind_and_an_agent_log_in() {
    for login in [
        ("FLUMEN_SSH_KEY", "user_rsa_pem"),
        ("FLUMEN_SSH_KEY", "user_ecdsa"),
        ("FLUMEN_SSH_KEY", "user_locked"),
        ("SSH_AUTH_SOCK", "agent"),
    ] {
        let store = connect(&[KNOWN, login], "test-password");
        assert_eq!(store.stat("many/1.csv").size, 0, "{login:?}");
    }
    let store = connect(&[KNOWN, ("FLUMEN_SSH_KEY", "user_locked")], "");
    assert_error(store.taps.stat(&store.at("x")), &["FLUMEN_SSH_PASSPHRASE"]);
}

#[test]
#[ignore = "needs .ci/servers"]
fn a_password_logs_in() {
    let variable = |name| std::env::var(name).expect("source .ci/servers");
    let url = variable("FLUMEN_TEST_SFTP").replace('@', ":${env:FLUMEN_TEST_PASSWORD}@");
    let environment =
        ["FLUMEN_TEST_PASSWORD", "FLUMEN_KNOWN_HOSTS"].map(|name| (name, variable(name)));
    let store = TestStore::new(&url, environment.into(), ());
    assert_eq!(store.stat("many/1.csv").size, 0);
}

#[test]
#[ignore = "needs .ci/servers"]
fn a_large_folder_and_latin1_names_are_read() {
    let store = connect(&[KNOWN, KEY], "");
    assert_eq!(store.names("many/*.csv").len(), 10_050);
    assert_eq!(
        store.names("names"),
        ["names/Köln/café.csv", "names/Köln/thé.csv"]
    );
    assert_eq!(store.texts("names"), ["latin1", "utf8"]);
}
