//! Fault injection. Whichever step of publishing fails, the sink is either old or new and whole,
//! and the next run cleans up.

use std::io::Write;

use flumen_base::Result;
use flumen_taps::Published;

use crate::faulty::{Fault, Faulty};
use crate::test_store::{TestStore, assert_error, test_bytes};

impl Faulty {
    fn over(&self, store: &TestStore) -> TestStore {
        TestStore::with(self.taps(), store.root.as_str(), ())
    }
}

struct PublishScenario {
    can_swap: bool,
    set_up: fn(&TestStore),
    publish: fn(&TestStore) -> Result<Published>,
    /// The content of the sink's files after publishing.
    new: &'static [&'static str],
    /// The content of every file that is left in the end, except the manifest.
    left: &'static [&'static str],
}

impl PublishScenario {
    fn survives_every_fault(&self) {
        for fault in [
            Fault::Once,
            Fault::LostReply,
            Fault::FullDisk,
            Fault::Killed,
        ] {
            let steps = (0..)
                .take_while(|&at| self.survives(&Faulty::new(fault, at, self.can_swap)))
                .count();
            assert!(steps > 10, "only {steps} steps were tried");
        }
    }

    /// Publishes once with the fault and once without. Returns whether the first run reached the
    /// fault.
    fn survives(&self, tap: &Faulty) -> bool {
        let folder = TestStore::local();
        let store = Faulty::new(Fault::Once, usize::MAX, self.can_swap).over(&folder);
        (self.set_up)(&store);
        let old = store.texts("out");
        let result = (self.publish)(&tap.over(&store));
        let step = tap.steps().get(tap.at).cloned();
        let context = format!("{:?} at {step:?}", tap.fault);
        let found = store.texts("out");
        assert!(
            found == self.new || result.is_err() && found == old,
            "{context}: {found:?}"
        );

        (self.publish)(&store).expect(&context);
        assert_eq!(store.texts("out"), self.new, "{context}");
        let mut left = Vec::new();
        collect_texts(&store.path(""), &mut left);
        left.sort();
        assert_eq!(left, self.left, "{context}");
        step.is_some()
    }
}

/// Reads every file under `folder` except the manifest, and asserts that no subfolder is empty.
fn collect_texts(folder: &std::path::Path, texts: &mut Vec<String>) {
    for path in folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path.is_dir() {
            assert!(
                path.read_dir().unwrap().next().is_some(),
                "{path:?} is empty"
            );
            collect_texts(&path, texts);
        } else if !path.ends_with("_flumen.json") {
            texts.push(std::fs::read_to_string(path).unwrap());
        }
    }
}

const FOLDER: PublishScenario = PublishScenario {
    can_swap: true,
    set_up: |store| {
        store
            .publish_folder("out", &[], &["k=1/kept", "k=2/dropped", "k=3/changed"])
            .unwrap();
        store.put("out/k=3/changed", "edit");
        store.put("out/.notes", "notes");
    },
    publish: |store| store.publish_folder("out", &["k=1/kept"], &["k=1/new", "k=4/new"]),
    new: &["k=1/kept", "k=1/new", "k=4/new"],
    left: &["edit", "k=1/kept", "k=1/new", "k=4/new", "notes"],
};

const FIRST_FOLDER: PublishScenario = PublishScenario {
    can_swap: true,
    set_up: |_| {},
    publish: |store| store.publish_folder("out", &[], &["a", "b"]),
    new: &["a", "b"],
    left: &["a", "b"],
};

#[test]
fn a_file_survives() {
    PublishScenario {
        can_swap: true,
        set_up: |store| {
            store.put("out", "edit");
            store.put(".out.bak", "earlier");
        },
        publish: |store| store.publish_file("out", "new", Some("old")),
        new: &["new"],
        left: &["earlier", "edit", "new"],
    }
    .survives_every_fault();
}

#[test]
fn a_swapped_folder_survives() {
    FOLDER.survives_every_fault();
    FIRST_FOLDER.survives_every_fault();
}

#[test]
fn a_folder_published_in_place_survives() {
    PublishScenario {
        can_swap: false,
        ..FOLDER
    }
    .survives_every_fault();
    let set_up = |store: &TestStore| std::fs::create_dir(store.path("out")).unwrap();
    PublishScenario {
        can_swap: false,
        set_up,
        ..FIRST_FOLDER
    }
    .survives_every_fault();
}

#[test]
fn everything_is_synced_before_the_swap_and_the_swap_after() {
    let store = TestStore::local();
    let tap = Faulty::new(Fault::Once, usize::MAX, true);
    (FOLDER.set_up)(&store);
    (FOLDER.publish)(&tap.over(&store)).unwrap();
    let steps = tap.steps();
    let swap = steps
        .iter()
        .rposition(|step| step.starts_with("exchange"))
        .unwrap();
    let synced: Vec<_> = steps[..swap]
        .iter()
        .filter_map(|step| step.strip_prefix("sync "))
        .collect();
    assert!(
        steps
            .iter()
            .filter_map(|step| step.strip_prefix("create "))
            .all(|file| synced.contains(&file))
    );
    for folder in [".next", ".next/k=1", ".next/k=4"] {
        assert!(synced.iter().any(|path| path.ends_with(folder)), "{folder}");
    }
    assert_eq!(steps[swap + 1], format!("sync {}", store.root));
}

#[test]
fn an_upload_cannot_be_finished_after_a_failed_write() {
    let store = TestStore::local();
    let mut upload = Faulty::new(Fault::Once, 1, true)
        .over(&store)
        .taps
        .create(&store.at("x"))
        .unwrap();
    upload.write_all(&test_bytes(100_000)).unwrap_err();
    assert_error(upload.finish(), &["cannot write"]);
    assert_eq!(store.names("{*,.*}"), [""; 0]);
}
