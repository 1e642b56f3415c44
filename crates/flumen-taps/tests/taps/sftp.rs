//! SFTP: host keys, logins, and servers that differ from OpenSSH.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use flumen_base::Result;
use russh::MethodKind::{KeyboardInteractive, Password, PublicKey};
use russh::keys::ssh_key::LineEnding;

use crate::servers::{PASSWORD, Proxy, SftpQuirks, SftpServer, ssh_key};
use crate::test_store::{TestStore, assert_error, test_bytes};

fn connect(server: &SftpServer) -> TestStore {
    TestStore::new(&SftpServer::url(server.address()), server.environment(), ())
}

/// Logs in, with more variables and with or without the password.
fn log_in(
    server: &SftpServer,
    with_password: bool,
    variables: &[(&'static str, &str)],
) -> Result<()> {
    let mut environment = server.environment();
    environment.extend(
        variables
            .iter()
            .map(|&(name, value)| (name, value.to_owned())),
    );
    let url = match with_password {
        true => SftpServer::url(server.address()),
        false => format!("sftp://me@{}", server.address()),
    };
    let store = TestStore::new(&url, environment, ());
    store.taps.stat(&store.at("absent")).map(drop)
}

fn public_key(seed: u8) -> String {
    ssh_key(seed).public_key().to_openssh().unwrap()
}

fn private_key(seed: u8) -> String {
    ssh_key(seed)
        .to_openssh(LineEnding::LF)
        .unwrap()
        .to_string()
}

#[test]
fn no_password_goes_to_a_server_whose_key_is_not_known() {
    let server = SftpServer::start(SftpQuirks::default());
    let host = format!("[127.0.0.1]:{}", server.address().port());
    let right = public_key(SftpServer::HOST_KEY_SEED);
    let other = public_key(9);
    for (lines, words) in [
        (String::new(), ["is not known", "ssh-keyscan -p"]),
        (format!("127.0.0.1 {right}"), ["is not known", "SHA256:"]),
        (format!("# {host} {right}"), ["is not known", "SHA256:"]),
        (format!("*,!{host} {right}"), ["is not known", "SHA256:"]),
        (
            format!("@cert-authority {host} {right}"),
            ["is not known", "SHA256:"],
        ),
        (format!("{host} {other}"), ["has changed", "posing"]),
        (
            format!("{host} {right}\n@revoked * {right}"),
            ["is revoked", "SHA256:"],
        ),
    ] {
        fs::write(server.known_hosts(), lines).unwrap();
        assert_error(log_in(&server, true, &[]), &words);
    }
    assert_eq!(server.passwords_seen(), 0);

    for lines in [
        format!("{host} {other}\n{host} {right} a comment"),
        format!("\u{FEFF}elsewhere,{host}\t{right}\r\n"),
        format!("not a key\n  [127.0.?.*]:* {right}"),
    ] {
        fs::write(server.known_hosts(), lines).unwrap();
        log_in(&server, true, &[]).unwrap();
    }
}

#[test]
fn a_wrong_password_is_tried_once_and_never_shown() {
    let server = SftpServer::start(SftpQuirks::default());
    let failed = log_in(&server, true, &[("SFTP_PASSWORD", "guess-1234")]);
    let text = assert_error(failed, &["login failed", "the password"]);
    assert!(
        !text.contains("guess-1234") && !text.contains(PASSWORD),
        "{text}"
    );
    assert_eq!(server.passwords_seen(), 1);
}

#[test]
fn a_key_comes_from_a_variable_its_file_or_the_home_folder() {
    let server = SftpServer::start(SftpQuirks::default());
    let key = private_key(SftpServer::USER_KEY_SEED);
    let home = tempfile::tempdir().unwrap();
    let in_home = ("HOME", home.path().to_str().unwrap());
    assert_error(
        log_in(&server, false, &[in_home]),
        &["login failed", "FLUMEN_SSH_KEY"],
    );

    fs::create_dir(home.path().join(".ssh")).unwrap();
    fs::write(home.path().join(".ssh/id_ed25519"), private_key(9)).unwrap();
    fs::write(home.path().join(".ssh/id_rsa"), key.replace('\n', "\r\n")).unwrap();
    log_in(&server, false, &[in_home]).unwrap();
    log_in(&server, false, &[("FLUMEN_SSH_KEY", &key)]).unwrap();
    log_in(
        &server,
        false,
        &[in_home, ("FLUMEN_SSH_KEY", "~/.ssh/id_rsa")],
    )
    .unwrap();
    let only_the_wrong_key = [in_home, ("FLUMEN_SSH_KEY", "~/.ssh/id_ed25519")];
    assert_error(
        log_in(&server, false, &only_the_wrong_key),
        &["login failed"],
    );

    for damaged in [key.replace('\n', " "), key[..100].to_owned()] {
        let failed = log_in(&server, false, &[("FLUMEN_SSH_KEY", &damaged)]);
        let text = assert_error(failed, &["FLUMEN_SSH_KEY"]);
        assert!(!text.contains(&key[40..60]), "{text}");
    }
}

#[test]
fn a_server_may_prompt_for_the_password_or_want_a_key_too() {
    let start = |required_logins| {
        SftpServer::start(SftpQuirks {
            required_logins,
            ..SftpQuirks::default()
        })
    };
    log_in(&start(&[KeyboardInteractive]), true, &[]).unwrap();
    let key = private_key(SftpServer::USER_KEY_SEED);
    let with_key = [("FLUMEN_SSH_KEY", &*key)];
    for server in [start(&[PublicKey, Password]), start(&[Password, PublicKey])] {
        log_in(&server, true, &with_key).unwrap();
        assert_error(log_in(&server, false, &with_key), &["takes password"]);
        assert_error(log_in(&server, true, &[]), &["takes publickey"]);
    }
}

#[test]
fn a_path_is_absolute_unless_it_starts_at_the_home_folder() {
    let server = SftpServer::start(SftpQuirks::default());
    let store = connect(&server);
    store.put("~/in/a.csv", "a");
    assert_eq!(store.texts("home/in/*.csv"), ["a"]);
    assert_eq!(store.names("in"), [""; 0]);
}

#[test]
fn links_are_followed_except_in_circles_and_only_they_are_removed() {
    let server = SftpServer::start(SftpQuirks::default());
    let store = connect(&server);
    store.put("~/in/a.csv", "a");
    store.put("data/b.csv", "bb");
    let folder = server.root.path().join("home/in");
    symlink("../../data", folder.join("more")).unwrap();
    symlink("../../data/b.csv", folder.join("c.csv")).unwrap();
    symlink("..", folder.join("up")).unwrap();
    for root in ["~/in", "home/in"] {
        assert_eq!(store.texts(root), ["a", "bb", "bb"]);
    }
    symlink("nowhere", folder.join("d.csv")).unwrap();
    assert_error(
        store.taps.list(&store.at("~/in")),
        &["d.csv", "broken link"],
    );
    store.taps.remove(&store.at("~/in")).unwrap();
    assert_eq!(store.names(""), ["data/b.csv"]);
}

#[test]
fn a_replaced_file_keeps_its_permissions() {
    let server = SftpServer::start(SftpQuirks::default());
    let store = connect(&server);
    store.publish_file("x.csv", "one", None).unwrap();
    let file = server.root.path().join("x.csv");
    fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    store.publish_file("x.csv", "two", Some("one")).unwrap();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_failure_on_closing_leaves_the_old_file() {
    let server = SftpServer::start(SftpQuirks {
        fails_on_close: true,
        ..SftpQuirks::default()
    });
    fs::write(server.root.path().join("x.csv"), "old").unwrap();
    let store = connect(&server);
    assert_error(
        store.taps.write(&store.at("x.csv"), b"new"),
        &["x.csv", "Failure"],
    );
    assert_eq!(store.texts("{*,.*}"), ["old"]);
}

#[test]
fn cut_connections_are_made_again() {
    let server = SftpServer::start(SftpQuirks::default());
    let proxy = Proxy::cutting(server.address(), &[10, 1_000, 50_000, 1_500_000]);
    let store = TestStore::new(&SftpServer::url(proxy.address()), server.environment(), ());
    let bytes = test_bytes(1_000_000);
    for name in ["a", "b"] {
        store.put(name, &bytes);
        for _ in 0..2 {
            assert!(store.content(&store.stat(name)).unwrap() == bytes);
        }
    }
    assert_eq!(store.names("{*,.*}"), ["a", "b"]);
    assert!(proxy.count("connect") > 4);
}
