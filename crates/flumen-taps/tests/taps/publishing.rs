//! Nothing of the user's is lost when a local sink is replaced.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use flumen_taps::ContentHash;

use crate::test_store::{TestStore, assert_error};

#[test]
fn a_file_that_is_not_ours_is_set_aside() {
    let store = TestStore::local();
    for edit in ["first", "second", "second", "third"] {
        store.put("x.csv", edit);
        let published = store.publish_file("x.csv", "new", Some("ours")).unwrap();
        assert!(published.notes[0].contains("`.x.csv.bak`"));
        assert_eq!(store.text(".x.csv.bak").unwrap(), edit);
    }
    assert_eq!(store.texts(".*"), ["first", "second", "third"]);
    assert_eq!(
        store.publish_file("x.csv", "new", None).unwrap().notes,
        [""; 0]
    );
}

#[test]
fn an_edit_between_preparing_and_committing_is_not_lost() {
    let store = TestStore::local();
    store.put("x.csv", "ours");
    let staging = store.taps.stage(&store.at("x.csv")).unwrap();
    let file = store.upload(&staging, b"new").unwrap();
    let prepared = staging
        .prepare_file(&file, &[ContentHash::of_bytes(b"ours")])
        .unwrap();
    store.put("x.csv", "late edit");
    prepared.commit().unwrap();
    assert_eq!(store.texts("{.*,*}"), ["late edit", "new"]);

    store.publish_folder("out", &[], &["a"]).unwrap();
    let prepared = store.prepare_folder("out", &[], &["b"]).unwrap();
    store.put("out/late.csv", "late file");
    assert_error(prepared.commit(), &["out", "changed"]);
    assert_eq!(store.text("out/late.csv").unwrap(), "late file");
}

#[test]
fn links_are_written_through_and_permissions_stay() {
    let store = TestStore::local();
    store.put("real/x.csv", "old");
    store.publish_folder("real/out", &[], &["a"]).unwrap();
    for (name, mode) in [("x.csv", 0o600), ("out", 0o710)] {
        symlink(format!("real/{name}"), store.path(name)).unwrap();
        fs::set_permissions(store.path(name), Permissions::from_mode(mode)).unwrap();
    }
    assert_eq!(
        store
            .publish_file("x.csv", "new", Some("old"))
            .unwrap()
            .files[0]
            .address,
        store.at("x.csv")
    );
    assert_eq!(
        store.publish_folder("out", &[], &["b"]).unwrap().files[0].address,
        store.at("out/b")
    );
    assert_eq!(store.texts("real"), ["b", "new"]);
    for (name, mode) in [("x.csv", 0o600), ("out", 0o710)] {
        assert!(store.path(name).is_symlink());
        assert_eq!(store.path(name).metadata().unwrap().mode() & 0o777, mode);
    }
}

#[test]
fn a_folder_keeps_carried_parts_hidden_files_and_edits() {
    let store = TestStore::local();
    store
        .publish_folder("out", &[], &["k=1/a", "k=2/b", "k=3/c"])
        .unwrap();
    let modified = || {
        store
            .path("out/k=1/a")
            .metadata()
            .unwrap()
            .modified()
            .unwrap()
    };
    let before = modified();
    store.put("out/k=3/c", "edited");
    store.put("out/.git/HEAD", "ref");
    fs::create_dir(store.path("out/.git/empty")).unwrap();
    symlink("..", store.path("out/.up")).unwrap();
    let published = store.publish_folder("out", &["k=1/a"], &["k=4/d"]).unwrap();
    assert!(published.notes[0].contains("`.c.bak`"));
    assert_eq!(store.texts("out"), ["k=1/a", "k=4/d"]);
    assert_eq!(modified(), before);
    assert_eq!(
        [
            store.text("out/k=3/.c.bak").unwrap(),
            store.text("out/.git/HEAD").unwrap()
        ],
        ["edited", "ref"]
    );
    assert!(store.path("out/.git/empty").is_dir() && store.path("out/.up").is_symlink());
    assert!(!store.path("out/k=2").exists());
}

#[test]
fn a_failed_run_leaves_no_folders() {
    let store = TestStore::local();
    drop(store.prepare_folder("a/b/out", &[], &["part"]).unwrap());
    assert_eq!(fs::read_dir(store.path("")).unwrap().count(), 0);
}

#[test]
fn many_sinks_are_published_side_by_side() {
    let store = TestStore::local();
    let taps = &store.taps;
    let root = &store.root;
    std::thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || {
                let store = TestStore::with(taps.clone(), root.as_str(), ());
                for sink in 0..20 {
                    drop(
                        taps.stage(&store.at(&format!("{sink}/given/up.csv")))
                            .unwrap(),
                    );
                    store
                        .publish_file(&format!("{sink}/{thread}.csv"), "x", None)
                        .unwrap();
                }
            });
        }
    });
    assert_eq!(store.names("").len(), 80);
    assert_eq!(store.temporary_files(), [""; 0]);
}

#[test]
fn a_bad_manifest_is_a_clear_error() {
    let store = TestStore::local();
    store.publish_folder("out", &[], &["a"]).unwrap();
    let good = store.text("out/_flumen.json").unwrap();
    store.publish_folder("out", &[], &["a"]).unwrap();
    assert_eq!(store.text("out/_flumen.json").unwrap(), good);
    for (text, word) in [
        (
            r#"{"version": 3, "anything": 1}"#.to_owned(),
            "newer Flumen",
        ),
        (good[..40].to_owned(), "damaged"),
        (good.replace(r#""name": "a""#, r#""name": "../a""#), "../a"),
    ] {
        store.put("out/_flumen.json", text);
        assert_error(store.taps.list(&store.at("out")), &["_flumen.json", word]);
        assert_error(
            store.publish_folder("out", &[], &["b"]),
            &["_flumen.json", word],
        );
    }
}

#[test]
fn staging_and_parts_that_are_set_aside_are_private() {
    let store = TestStore::local();
    let mode = |path: &str| fs::metadata(path).unwrap().mode() & 0o777;
    store.publish_folder("out", &[], &["a"]).unwrap();
    fs::set_permissions(store.path("out"), Permissions::from_mode(0o750)).unwrap();
    let (staging, mut update) = store.plan_folder("out", &[], &["b"]).unwrap();
    assert_eq!(mode(staging.folder().as_str()), 0o700);
    update.set_aside = vec!["a".into()];
    staging.publish_folder(update).unwrap();
    let part = store.taps.list(&store.at(".out.bak")).unwrap().remove(0);
    assert_eq!(mode(part.address.join("..").as_str()), 0o750);
}

#[test]
fn a_folder_whose_manifest_was_lost_in_a_commit_is_not_taken_for_empty() {
    let store = TestStore::local();
    store.publish_folder("out", &[], &["a"]).unwrap();
    let aside = format!("out/.flumen-{}.tmp", "a".repeat(32));
    fs::rename(store.path("out/_flumen.json"), store.path(&aside)).unwrap();
    store.put(
        "out/_flumen.pending.json",
        r#"{"version": 1, "names": ["a"], "had_manifest": true}"#,
    );
    assert_error(
        store.taps.list(&store.at("out")),
        &["_flumen.json", "rename"],
    );
    assert_error(
        store.publish_folder("out", &[], &["b"]),
        &["_flumen.json", "rename"],
    );

    fs::copy(store.path(&aside), store.path("out/_flumen.json")).unwrap();
    store.publish_folder("out", &["a"], &["b"]).unwrap();
    assert_eq!(store.texts("out"), ["a", "b"]);
    assert_eq!(store.text(&aside), None);
}

#[test]
fn many_edited_parts_are_all_backed_up_but_only_a_few_are_named() {
    let store = TestStore::local();
    let parts = ["a", "b", "c", "d", "e"];
    store.publish_folder("out", &[], &parts).unwrap();
    for part in parts {
        store.put(&format!("out/{part}"), "edited");
    }
    let notes = store.publish_folder("out", &[], &["new"]).unwrap().notes;
    assert_eq!(
        notes[3..],
        ["set 2 more edited parts aside in the same way"]
    );
    for part in parts {
        assert_eq!(store.text(&format!("out/.{part}.bak")).unwrap(), "edited");
    }
}
