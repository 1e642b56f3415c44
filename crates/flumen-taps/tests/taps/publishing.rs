//! Nothing of the user's is lost when a local sink is replaced.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use flumen_taps::ContentHash;

use crate::place::{Place, refused};

#[test]
fn a_file_that_is_not_ours_is_set_aside() {
    let place = Place::local();
    for edit in ["first", "second", "second", "third"] {
        place.put("x.csv", edit);
        let published = place.publish_file("x.csv", "new", Some("ours")).unwrap();
        assert!(published.notes[0].contains("`.x.csv.bak`"));
        assert_eq!(place.text(".x.csv.bak").unwrap(), edit);
    }
    assert_eq!(place.texts(".*"), ["first", "second", "third"]);
    assert_eq!(
        place.publish_file("x.csv", "new", None).unwrap().notes,
        [""; 0]
    );
}

#[test]
fn an_edit_between_preparing_and_committing_is_not_lost() {
    let place = Place::local();
    place.put("x.csv", "ours");
    let staging = place.taps.stage(&place.at("x.csv")).unwrap();
    let file = place.upload(&staging, b"new").unwrap();
    let prepared = staging
        .prepare_file(&file, &[ContentHash::of_bytes(b"ours")])
        .unwrap();
    place.put("x.csv", "late edit");
    prepared.commit().unwrap();
    assert_eq!(place.texts("{.*,*}"), ["late edit", "new"]);

    place.publish_folder("out", &[], &["a"]).unwrap();
    let prepared = place.prepare_folder("out", &[], &["b"]).unwrap();
    place.put("out/late.csv", "late file");
    refused(prepared.commit(), &["out", "changed"]);
    assert_eq!(place.text("out/late.csv").unwrap(), "late file");
}

#[test]
fn links_are_written_through_and_permissions_stay() {
    let place = Place::local();
    place.put("real/x.csv", "old");
    place.publish_folder("real/out", &[], &["a"]).unwrap();
    for (name, mode) in [("x.csv", 0o600), ("out", 0o710)] {
        symlink(format!("real/{name}"), place.path(name)).unwrap();
        fs::set_permissions(place.path(name), Permissions::from_mode(mode)).unwrap();
    }
    assert_eq!(
        place
            .publish_file("x.csv", "new", Some("old"))
            .unwrap()
            .files[0]
            .address,
        place.at("x.csv")
    );
    assert_eq!(
        place.publish_folder("out", &[], &["b"]).unwrap().files[0].address,
        place.at("out/b")
    );
    assert_eq!(place.texts("real"), ["b", "new"]);
    for (name, mode) in [("x.csv", 0o600), ("out", 0o710)] {
        assert!(place.path(name).is_symlink());
        assert_eq!(place.path(name).metadata().unwrap().mode() & 0o777, mode);
    }
}

#[test]
fn a_folder_keeps_carried_parts_hidden_files_and_edits() {
    let place = Place::local();
    place
        .publish_folder("out", &[], &["k=1/a", "k=2/b", "k=3/c"])
        .unwrap();
    let modified = || {
        place
            .path("out/k=1/a")
            .metadata()
            .unwrap()
            .modified()
            .unwrap()
    };
    let before = modified();
    place.put("out/k=3/c", "edited");
    place.put("out/.git/HEAD", "ref");
    fs::create_dir(place.path("out/.git/empty")).unwrap();
    symlink("..", place.path("out/.up")).unwrap();
    let published = place.publish_folder("out", &["k=1/a"], &["k=4/d"]).unwrap();
    assert!(published.notes[0].contains("`.c.bak`"));
    assert_eq!(
        (place.texts("out"), modified()),
        (vec!["k=1/a".into(), "k=4/d".into()], before)
    );
    assert_eq!(
        [
            place.text("out/k=3/.c.bak").unwrap(),
            place.text("out/.git/HEAD").unwrap()
        ],
        ["edited", "ref"]
    );
    assert!(place.path("out/.git/empty").is_dir() && place.path("out/.up").is_symlink());
    assert!(!place.path("out/k=2").exists());
}

#[test]
fn a_failed_run_leaves_no_folders() {
    let place = Place::local();
    drop(place.prepare_folder("a/b/out", &[], &["part"]).unwrap());
    assert_eq!(fs::read_dir(place.path("")).unwrap().count(), 0);
}

#[test]
fn many_sinks_are_published_side_by_side() {
    let place = Place::local();
    let (taps, root) = (&place.taps, &place.root);
    std::thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || {
                let place = Place::with(taps.clone(), root.as_str(), ());
                for sink in 0..20 {
                    drop(
                        taps.stage(&place.at(&format!("{sink}/given/up.csv")))
                            .unwrap(),
                    );
                    place
                        .publish_file(&format!("{sink}/{thread}.csv"), "x", None)
                        .unwrap();
                }
            });
        }
    });
    assert_eq!((place.names("").len(), place.litter()), (80, vec![]));
}

#[test]
fn a_bad_manifest_is_a_clear_error() {
    let place = Place::local();
    place.publish_folder("out", &[], &["a"]).unwrap();
    let good = place.text("out/_flumen.json").unwrap();
    place.publish_folder("out", &[], &["a"]).unwrap();
    assert_eq!(place.text("out/_flumen.json").unwrap(), good);
    for (text, word) in [
        (
            r#"{"version": 2, "anything": 1}"#.to_owned(),
            "newer Flumen",
        ),
        (good[..40].to_owned(), "damaged"),
        (good.replace(r#""name": "a""#, r#""name": "../a""#), "../a"),
    ] {
        place.put("out/_flumen.json", text);
        refused(place.taps.list(&place.at("out")), &["_flumen.json", word]);
        refused(
            place.publish_folder("out", &[], &["b"]),
            &["_flumen.json", word],
        );
    }
}
