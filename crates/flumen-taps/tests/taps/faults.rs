//! Whichever step of publishing fails, the sink is old or new and whole, and the next run puts things right.

use std::io::Write;

use flumen_base::Result;
use flumen_taps::Published;

use crate::faulty::{Fault, Faulty};
use crate::place::{Place, noise, refused};

impl Faulty {
    fn over(&self, place: &Place) -> Place {
        Place::with(self.taps(), place.root.as_str(), ())
    }
}

struct Scenario {
    can_swap: bool,
    set_up: fn(&Place),
    publish: fn(&Place) -> Result<Published>,
    new: &'static [&'static str],
    /// The content of every file that is left in the end, but for the manifest.
    left: &'static [&'static str],
}

impl Scenario {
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

    /// Returns whether the run got as far as the fault.
    fn survives(&self, tap: &Faulty) -> bool {
        let folder = Place::local();
        let place = Faulty::new(Fault::Once, usize::MAX, self.can_swap).over(&folder);
        (self.set_up)(&place);
        let old = place.texts("out");
        let result = (self.publish)(&tap.over(&place));
        let step = tap.steps().get(tap.at).cloned();
        let context = format!("{:?} at {step:?}", tap.fault);
        let found = place.texts("out");
        assert!(
            found == self.new || result.is_err() && found == old,
            "{context}: {found:?}"
        );

        (self.publish)(&place).expect(&context);
        assert_eq!(place.texts("out"), self.new, "{context}");
        let mut left = Vec::new();
        gather(&place.path(""), &mut left);
        left.sort();
        assert_eq!(left, self.left, "{context}");
        step.is_some()
    }
}

fn gather(folder: &std::path::Path, texts: &mut Vec<String>) {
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
            gather(&path, texts);
        } else if !path.ends_with("_flumen.json") {
            texts.push(std::fs::read_to_string(path).unwrap());
        }
    }
}

const FOLDER: Scenario = Scenario {
    can_swap: true,
    set_up: |place| {
        place
            .publish_folder("out", &[], &["k=1/kept", "k=2/dropped", "k=3/changed"])
            .unwrap();
        place.put("out/k=3/changed", "edit");
        place.put("out/.notes", "notes");
    },
    publish: |place| place.publish_folder("out", &["k=1/kept"], &["k=1/new", "k=4/new"]),
    new: &["k=1/kept", "k=1/new", "k=4/new"],
    left: &["edit", "k=1/kept", "k=1/new", "k=4/new", "notes"],
};

const FIRST_FOLDER: Scenario = Scenario {
    can_swap: true,
    set_up: |_| {},
    publish: |place| place.publish_folder("out", &[], &["a", "b"]),
    new: &["a", "b"],
    left: &["a", "b"],
};

#[test]
fn a_file_survives() {
    Scenario {
        can_swap: true,
        set_up: |place| {
            [("out", "edit"), (".out.bak", "earlier")]
                .iter()
                .for_each(|(name, text)| place.put(name, text))
        },
        publish: |place| place.publish_file("out", "new", Some("old")),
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
    Scenario {
        can_swap: false,
        ..FOLDER
    }
    .survives_every_fault();
    let set_up = |place: &Place| std::fs::create_dir(place.path("out")).unwrap();
    Scenario {
        can_swap: false,
        set_up,
        ..FIRST_FOLDER
    }
    .survives_every_fault();
}

#[test]
fn everything_is_synced_before_the_swap_and_the_swap_after() {
    let (place, tap) = (Place::local(), Faulty::new(Fault::Once, usize::MAX, true));
    (FOLDER.set_up)(&place);
    (FOLDER.publish)(&tap.over(&place)).unwrap();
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
    assert_eq!(steps[swap + 1], format!("sync {}", place.root));
}

#[test]
fn an_upload_cannot_be_finished_after_a_failed_write() {
    let place = Place::local();
    let mut upload = Faulty::new(Fault::Once, 1, true)
        .over(&place)
        .taps
        .create(&place.at("x"))
        .unwrap();
    upload.write_all(&noise(100_000)).unwrap_err();
    refused(upload.finish(), &["cannot write"]);
    assert_eq!(place.names("{*,.*}"), [""; 0]);
}
