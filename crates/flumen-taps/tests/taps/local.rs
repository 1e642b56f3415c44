//! What only a local file system has: links, pipes, inodes and odd names.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use flumen_taps::Address;
use rustix::fs::{CWD, FileType, Mode, mknodat};

use crate::place::{Place, refused};

#[test]
fn the_base_folder_is_neither_a_glob_nor_a_partition() {
    let place = Place::local();
    place.put("k=v/[ab]/data [old]/y=1/x.csv", "meant");
    place.put("k=v/a/data [old]/y=1/x.csv", "not meant");
    let pattern = Address::parse("data [old]/*/*.csv", &place.path("k=v/[ab]")).unwrap();
    let [file] = &place.taps.list(&pattern).unwrap()[..] else {
        panic!("expected one file")
    };
    assert_eq!(
        (file.size, &file.partitions[..]),
        (5, &[("y".into(), "1".into())][..])
    );
}

#[test]
fn links_are_followed_but_not_in_circles() {
    let place = Place::local();
    place.put("in/a.csv", "a");
    place.put("elsewhere/b.csv", "b");
    for (target, link) in [
        ("../elsewhere", "in/far"),
        ("../in", "elsewhere/back"),
        ("..", "in/up"),
        ("a.csv", "in/c.csv"),
    ] {
        symlink(target, place.path(link)).unwrap();
    }
    assert_eq!(place.names("in"), ["in/a.csv", "in/c.csv", "in/far/b.csv"]);
}

#[test]
fn what_is_no_file_is_an_error_only_where_it_matches() {
    let place = Place::local();
    place.put("a.csv", "a");
    mknodat(CWD, place.path("b.pipe"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    symlink("gone", place.path("c.link")).unwrap();
    fs::write(place.path("").join(OsStr::from_bytes(b"\xff.odd")), "").unwrap();
    assert_eq!(place.names("*.csv"), ["a.csv"]);
    for (pattern, what) in [
        ("b.pipe", "a pipe"),
        ("*.pipe", "a pipe"),
        ("*.link", "a broken link"),
        ("*.odd", "UTF-8"),
    ] {
        refused(place.taps.list(&place.at(pattern)), &[what]);
    }
    refused(place.taps.stage(&place.at("b.pipe")), &["a pipe"]);
}

#[test]
fn a_glob_enters_no_folder_that_cannot_match() {
    let place = Place::local();
    place.put("2024/a.csv", "a");
    for trap in ["other", "2024/deeper"] {
        fs::create_dir(place.path(trap)).unwrap();
        fs::write(place.path(trap).join("_flumen.json"), "damaged").unwrap();
    }
    assert_eq!(place.names("2*/*.csv"), ["2024/a.csv"]);
    refused(place.taps.list(&place.at("2*/*/*.csv")), &["damaged"]);
}

#[test]
fn a_file_is_read_up_to_its_listed_size() {
    let place = Place::local();
    place.put("log", "one");
    let listed = place.stat("log");
    let source = place.taps.open(&listed).unwrap();
    let mut file = fs::File::options()
        .append(true)
        .open(place.path("log"))
        .unwrap();
    file.write_all(b"two").unwrap();
    assert_eq!(place.content(&listed).unwrap(), b"one");
    file.set_len(1).unwrap();
    refused(place.taps.open(&listed), &["log", "shrank"]);
    refused(source.read_at(0, &mut [0; 3]), &["log", "shrank"]);
}

#[test]
fn a_back_dated_file_is_old_but_not_trusted() {
    let place = Place::local();
    place.put("a", "a");
    let file = fs::File::open(place.path("a")).unwrap();
    file.set_modified(std::time::SystemTime::UNIX_EPOCH)
        .unwrap();
    let listed = place.stat("a");
    assert!(listed.age().unwrap().as_secs() > 1_000_000 && !listed.version.is_trusted());
    assert_eq!(
        serde_json::from_value::<flumen_taps::Listed>(serde_json::json!(listed)).unwrap(),
        listed
    );
}

#[test]
fn places_are_the_same_through_links() {
    let place = Place::local();
    place.put("real/a", "a");
    place.put("real/b", "a");
    symlink("real", place.path("alias")).unwrap();
    symlink("real/new", place.path("dangling")).unwrap();
    fs::hard_link(place.path("real/a"), place.path("hard")).unwrap();
    let same = |a, b| place.taps.same_place(&place.at(a), &place.at(b));
    assert!(same("real/a", "alias/a") && same("hard", "real/a") && same("alias/x/y", "real/x/y"));
    assert!(
        same("dangling", "alias/new") && !same("real/a", "real/b") && !same("real/x", "real/y")
    );
}
