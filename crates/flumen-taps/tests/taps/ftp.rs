//! The FTP tap: resuming, pooling, and servers that differ from the usual.

use std::fs;
use std::time::{Duration, SystemTime};

use crate::servers::{FtpServer, PASSWORD, Proxy, Quirks};
use crate::test_store::{TestStore, assert_error, test_bytes};

fn behind_proxy(quirks: Quirks) -> (TestStore, FtpServer, Proxy) {
    let server = FtpServer::start();
    let proxy = Proxy::ftp(server.address(), quirks);
    let url = FtpServer::url("ftp", proxy.address());
    let store = TestStore::new(&url, server.environment(), ());
    (store, server, proxy)
}

/// Writes a file that is two hours old, so that its time can be trusted.
fn put_old(server: &FtpServer, name: &str, bytes: &[u8]) {
    let path = server.root.path().join(name);
    fs::write(&path, bytes).unwrap();
    fs::File::open(path)
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(7_200))
        .unwrap();
}

#[test]
fn a_cut_download_is_resumed_and_then_shared() {
    let (store, server, proxy) = behind_proxy(Quirks {
        cut_after: Some(100_000),
        ..Quirks::default()
    });
    put_old(&server, "big", &test_bytes(350_000));
    for _ in 0..2 {
        assert!(store.content(&store.stat("big")).unwrap() == test_bytes(350_000));
    }
    assert_eq!(proxy.count("RETR"), 4);
    assert_eq!(proxy.count("REST 300000"), 1);
}

#[test]
fn a_folder_that_is_refused_for_a_moment_is_not_taken_for_empty() {
    // The first CWD finds the folder, and the second is for its listing.
    let (store, server, proxy) = behind_proxy(Quirks {
        refused_once: Some("CWD /in"),
        ..Quirks::default()
    });
    fs::create_dir(server.root.path().join("in")).unwrap();
    put_old(&server, "in/a.csv", b"a");
    assert_eq!(store.names("in"), ["in/a.csv"]);
    assert_eq!(proxy.count("MLSD"), 2);
}

#[test]
fn a_cut_listing_is_asked_for_again() {
    let (store, server, proxy) = behind_proxy(Quirks {
        cuts_a_listing: true,
        ..Quirks::default()
    });
    put_old(&server, "a.csv", b"a");
    assert_eq!(store.names(""), ["a.csv"]);
    assert_eq!(proxy.count("MLSD"), 2);
}

#[test]
fn many_threads_share_a_few_connections() {
    let (store, _server, proxy) = behind_proxy(Quirks::default());
    std::thread::scope(|scope| {
        for number in 0..16 {
            let taps = &store.taps;
            let file = store.at(&format!("a/b/{number}"));
            scope.spawn(move || taps.write(&file, b"x").unwrap());
        }
    });
    assert_eq!(store.names("").len(), 16);
    assert!(proxy.count("connect") <= 4);
    assert_eq!(proxy.count("STOR /a/b/.flumen-"), 16);
}

#[test]
fn times_are_exact_with_and_without_mlsd() {
    for unknown in [&[][..], &["MLSD"]] {
        let (store, server, _proxy) = behind_proxy(Quirks {
            unknown,
            ..Quirks::default()
        });
        put_old(&server, "a.csv", b"a");
        let listed = store.taps.list(&store.root).unwrap().remove(0);
        assert!(store.is_unchanged("a.csv", &listed));
        assert!((7_200..9_000).contains(&listed.age().unwrap().as_secs()));
    }
}

#[test]
fn listings_of_other_servers_are_read() {
    let list = |unknown, listing| {
        let (store, _server, _proxy) = behind_proxy(Quirks {
            unknown,
            listing: Some(listing),
            ..Quirks::default()
        });
        let files = store.taps.list(&store.at("*.csv"))?;
        Ok(Vec::from_iter(files.iter().map(|file| {
            format!("{}:{}", file.address.name(), file.size)
        })))
    };
    let mlsd = "Type=cdir;Perm=el; /pub\r\nSize=5;Type=File;Modify=20240229235959.5; a; b.csv\r\n";
    assert_eq!(list(&[], mlsd), Ok(vec!["a; b.csv:5".into()]));
    let unix = "total 8\r\ndrwxr-xr-x 2 0 0 4096 Jan  1  2024 ..\r\n\
                -rw-r--r--+ 1 ftp domain users 12 Feb 29 09:30 1 May 2 2020.csv\r\n\
                -rw-r--r-- 1 owner 7 Mär  3  2021  b.csv\r\n";
    assert_eq!(
        list(&["MLSD"], unix),
        Ok(vec![" b.csv:7".into(), "1 May 2 2020.csv:12".into()])
    );
    let windows = "01-31-24  09:00AM       <DIR>          old\r\n\
                   01-31-2024  12:00PM                 1234 a b.csv\r\n";
    assert_eq!(list(&["MLSD"], windows), Ok(vec!["a b.csv:1234".into()]));
    assert_error(
        list(&["MLSD"], "DATA.CSV;1  2/4  31-JAN-2024\r\n"),
        &["DATA.CSV"],
    );
    assert_error(list(&[], "type=file;size=1; ../up.csv\r\n"), &["../up.csv"]);
}

#[test]
fn a_folder_that_cannot_be_entered_is_not_taken_to_be_empty() {
    let (store, _server, _proxy) = behind_proxy(Quirks {
        listing: Some("type=dir; february\r\n"),
        ..Quirks::default()
    });
    assert_error(store.taps.list(&store.at("*/*.csv")), &["february"]);
}

#[test]
fn a_server_that_will_not_rename_over_a_file_is_served() {
    let (store, server, proxy) = behind_proxy(Quirks {
        guarded: Some("/x.csv"),
        ..Quirks::default()
    });
    put_old(&server, "x.csv", b"old");
    store.put("x.csv", "new");
    assert_eq!(store.texts("{*,.*}"), ["new"]);
    assert_eq!(proxy.count("RNTO /x.csv"), 2);
}

#[test]
fn a_line_break_never_reaches_the_server() {
    let (store, _server, proxy) = behind_proxy(Quirks::default());
    let file = store.at("a\r\nDELE b");
    assert_error(store.taps.write(&file, b""), &["line break"]);
    assert_error(store.taps.list(&file), &["line break"]);
    assert_error(store.taps.remove(&file), &["line break"]);
    let store = TestStore::new(
        store.root.as_str(),
        vec![("FTP_PASSWORD", "a\nDELE b".into())],
        (),
    );
    assert!(!assert_error(store.taps.list(&store.root), &["line break"]).contains("DELE"));
    assert_eq!(proxy.count(""), 0);
}

#[test]
fn permanent_errors_name_their_reason() {
    let (store, server, proxy) = behind_proxy(Quirks::default());
    let store = TestStore::new(
        store.root.as_str(),
        vec![("FTP_PASSWORD", "hunter2".into())],
        (),
    );
    let text = assert_error(
        store.taps.list(&store.at("*.csv")),
        &["login failed", "530", "${env:FTP_PASSWORD}"],
    );
    assert!(!text.contains("hunter2"));
    assert_eq!(
        proxy.count("PASS"),
        1,
        "servers lock an account after a few wrong passwords"
    );

    let closed = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let store = TestStore::new(&FtpServer::url("ftp", closed), server.environment(), ());
    assert_error(store.taps.list(&store.root), &["cannot connect", "refused"]);

    let store = TestStore::new(
        &FtpServer::url("ftps", server.address()),
        vec![("FTP_PASSWORD", PASSWORD.into())],
        (),
    );
    assert_error(
        store.taps.list(&store.root),
        &["certificate", "FLUMEN_CA_FILE"],
    );
}

#[test]
fn a_secret_that_the_server_repeats_is_hidden() {
    let (store, server, _proxy) = behind_proxy(Quirks {
        listing: Some("hunter2 hunter%32\r\n"),
        ..Quirks::default()
    });
    fs::create_dir(server.root.path().join("hunter2")).unwrap();
    let environment = [server.environment(), vec![("FOLDER", "hunter2".into())]].concat();
    let store = TestStore::new(&format!("{}/${{env:FOLDER}}", store.root), environment, ());
    assert!(
        !assert_error(
            store.taps.list(&store.root),
            &["${env:FOLDER} ${env:FOLDER}"]
        )
        .contains("hunter")
    );
}

#[test]
fn servers_that_answer_differently_are_read_and_written() {
    let fixed = |replies| Quirks {
        replies,
        ..Quirks::default()
    };
    for quirks in [
        fixed(&[("OPTS", "202 Always on")]),
        fixed(&[("OPTS", "451 Not now")]),
        fixed(&[("SIZE", "502 Not implemented")]),
        fixed(&[("SIZE", "550 Permission denied")]),
        fixed(&[("NOOP", "502 Not implemented")]),
        Quirks {
            preamble: "120-Waking up\r\n120 In a moment\r\n",
            ..Quirks::default()
        },
    ] {
        let (store, _server, _proxy) = behind_proxy(quirks);
        store.put("a/b.csv", "text");
        assert_eq!(store.texts("*/*.csv"), ["text"]);
        assert_eq!(store.text("a/c.csv"), None);
    }
}

#[test]
fn a_refused_pasv_is_followed_by_epsv() {
    let (store, server, proxy) = behind_proxy(Quirks {
        unknown: &["PASV"],
        replies: &[("EPSV", "522 Neither")],
        ..Quirks::default()
    });
    put_old(&server, "a.csv", b"a");
    assert_error(store.content(&store.stat("a.csv")), &["522 Neither"]);
    assert_eq!(proxy.count("PASV"), 1);
}

#[test]
fn a_listing_is_believed_only_if_its_reply_reports_no_failure() {
    let list = |replies| {
        let (store, _server, _proxy) = behind_proxy(Quirks {
            listing: Some("type=file;size=1;modify=20240101000000; a.csv\r\n"),
            listing_replies: Some(replies),
            ..Quirks::default()
        });
        store.taps.list(&store.at("*.csv")).map(|files| files.len())
    };
    assert_error(
        list("150 Here\r\n226-Sorted\r\n226 Output truncated to 1 matches"),
        &["truncated to 1"],
    );
    assert_error(
        list("150 Here\r\n226 Transfer done (but failed to open directory)."),
        &["failed to open"],
    );
    assert_eq!(list("150 Here\r\n226 Sent \"/truncated\""), Ok(1));
    assert_eq!(list("450 No files found"), Ok(0));
}

#[test]
fn the_pool_shrinks_to_what_the_server_allows() {
    let (store, _server, proxy) = behind_proxy(Quirks {
        max_connections: Some(1),
        ..Quirks::default()
    });
    let parts: Vec<_> = (0..12)
        .map(|number| format!("k={number:02}/part"))
        .collect();
    store
        .publish_folder(
            "out",
            &[],
            &Vec::from_iter(parts.iter().map(String::as_str)),
        )
        .unwrap();
    assert_eq!(store.texts("out"), parts);
    assert_eq!(proxy.count("connect"), 2);
}
