//! What is particular to FTP.

use std::fs;
use std::time::{Duration, SystemTime};

use crate::place::{Place, noise, refused};
use crate::servers::{FtpServer, PASSWORD, Proxy, Quirks};

fn behind_proxy(quirks: Quirks) -> (Place, FtpServer, Proxy) {
    let server = FtpServer::start();
    let proxy = Proxy::ftp(server.address(), quirks);
    (
        Place::new(
            &FtpServer::url("ftp", proxy.address()),
            server.environment(),
            (),
        ),
        server,
        proxy,
    )
}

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
    let (place, server, proxy) = behind_proxy(Quirks {
        cut_after: Some(100_000),
        ..Quirks::default()
    });
    put_old(&server, "big", &noise(350_000));
    for _ in 0..2 {
        assert!(place.content(&place.stat("big")).unwrap() == noise(350_000));
    }
    assert_eq!((proxy.count("RETR"), proxy.count("REST 300000")), (4, 1));
}

#[test]
fn a_cut_listing_is_asked_for_again() {
    let (place, server, proxy) = behind_proxy(Quirks {
        cuts_a_listing: true,
        ..Quirks::default()
    });
    put_old(&server, "a.csv", b"a");
    assert_eq!(
        (place.names(""), proxy.count("MLSD")),
        (vec!["a.csv".into()], 2)
    );
}

#[test]
fn many_threads_share_a_few_connections() {
    let (place, _server, proxy) = behind_proxy(Quirks::default());
    std::thread::scope(|scope| {
        for number in 0..16 {
            let (taps, file) = (&place.taps, place.at(&format!("a/b/{number}")));
            scope.spawn(move || taps.write(&file, b"x").unwrap());
        }
    });
    assert_eq!(place.names("").len(), 16);
    assert!(proxy.count("connect") <= 4);
    assert_eq!(proxy.count("STOR /a/b/.flumen-"), 16);
}

#[test]
fn times_are_exact_with_and_without_mlsd() {
    for unknown in [&[][..], &["MLSD"]] {
        let (place, server, _proxy) = behind_proxy(Quirks {
            unknown,
            ..Quirks::default()
        });
        put_old(&server, "a.csv", b"a");
        let listed = place.taps.list(&place.root).unwrap().remove(0);
        assert!(place.is_unchanged("a.csv", &listed));
        assert!((7_200..9_000).contains(&listed.age().unwrap().as_secs()));
    }
}

#[test]
fn listings_of_other_servers_are_read() {
    let list = |unknown, listing| {
        let (place, _server, _proxy) = behind_proxy(Quirks {
            unknown,
            listing: Some(listing),
            ..Quirks::default()
        });
        let files = place.taps.list(&place.at("*.csv"))?;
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
    let windows = "01-31-24  09:00AM       <DIR>          old\r\n01-31-2024  12:00PM                 1234 a b.csv\r\n";
    assert_eq!(list(&["MLSD"], windows), Ok(vec!["a b.csv:1234".into()]));
    refused(
        list(&["MLSD"], "DATA.CSV;1  2/4  31-JAN-2024\r\n"),
        &["DATA.CSV"],
    );
    refused(list(&[], "type=file;size=1; ../up.csv\r\n"), &["../up.csv"]);
}

#[test]
fn a_folder_that_cannot_be_entered_is_not_taken_to_be_empty() {
    let (place, _server, _proxy) = behind_proxy(Quirks {
        listing: Some("type=dir; february\r\n"),
        ..Quirks::default()
    });
    refused(place.taps.list(&place.at("*/*.csv")), &["february"]);
}

#[test]
fn a_server_that_will_not_rename_over_a_file_is_served() {
    let (place, server, proxy) = behind_proxy(Quirks {
        guarded: Some("/x.csv"),
        ..Quirks::default()
    });
    put_old(&server, "x.csv", b"old");
    place.put("x.csv", "new");
    assert_eq!(
        (place.texts("{*,.*}"), proxy.count("RNTO /x.csv")),
        (vec!["new".into()], 2)
    );
}

#[test]
fn a_line_break_never_reaches_the_server() {
    let (place, _server, proxy) = behind_proxy(Quirks::default());
    let file = place.at("a\r\nDELE b");
    refused(place.taps.write(&file, b""), &["line break"]);
    refused(place.taps.list(&file), &["line break"]);
    refused(place.taps.remove(&file), &["line break"]);
    let place = Place::new(
        place.root.as_str(),
        vec![("FTP_PASSWORD", "a\nDELE b".into())],
        (),
    );
    assert!(!refused(place.taps.list(&place.root), &["line break"]).contains("DELE"));
    assert_eq!(proxy.count(""), 0);
}

#[test]
fn lasting_faults_say_which_they_are() {
    let (place, server, proxy) = behind_proxy(Quirks::default());
    let place = Place::new(
        place.root.as_str(),
        vec![("FTP_PASSWORD", "hunter2".into())],
        (),
    );
    let text = refused(
        place.taps.list(&place.at("*.csv")),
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
    let place = Place::new(&FtpServer::url("ftp", closed), server.environment(), ());
    refused(place.taps.list(&place.root), &["cannot connect", "refused"]);

    let place = Place::new(
        &FtpServer::url("ftps", server.address()),
        vec![("FTP_PASSWORD", PASSWORD.into())],
        (),
    );
    refused(
        place.taps.list(&place.root),
        &["certificate", "FLUMEN_CA_FILE"],
    );
}

#[test]
fn a_secret_that_the_server_repeats_is_hidden() {
    let (place, server, _proxy) = behind_proxy(Quirks {
        listing: Some("hunter2 hunter%32\r\n"),
        ..Quirks::default()
    });
    fs::create_dir(server.root.path().join("hunter2")).unwrap();
    let environment = [server.environment(), vec![("FOLDER", "hunter2".into())]].concat();
    let place = Place::new(&format!("{}/${{env:FOLDER}}", place.root), environment, ());
    assert!(
        !refused(
            place.taps.list(&place.root),
            &["${env:FOLDER} ${env:FOLDER}"]
        )
        .contains("hunter")
    );
}
