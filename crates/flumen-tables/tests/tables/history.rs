//! Which old parts of a folder a run keeps.

use std::collections::{BTreeMap, BTreeSet};

use flumen_base::{ContentHash, Result};
use flumen_graph::Old;
use flumen_tables::history::{FolderInputs, InputLookup, InputStatus, Retention, RetentionCheck};
use flumen_taps::{Manifest, ManifestPart};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

/// A run, by default one with no inputs whose earlier inputs are all lost.
#[derive(Default)]
struct Night {
    policy: Option<Old>,
    inputs: FolderInputs,
    params: BTreeMap<String, String>,
    partitions: Vec<&'static str>,
    status: Option<InputStatus>,
    is_superseded: bool,
    is_summary: bool,
}

impl InputLookup for Night {
    fn is_superseded(&self, _: &str) -> Result<bool> {
        Ok(self.is_superseded)
    }

    fn status(&self, _: &str) -> InputStatus {
        self.status.unwrap_or(InputStatus::Lost)
    }

    fn is_summarised(&self, _: &str) -> bool {
        self.is_summary
    }
}

impl Night {
    fn decide(&self, old: &Manifest) -> Result<Retention> {
        let check = RetentionCheck {
            path: "out/",
            policy: self.policy,
            inputs: &self.inputs,
            params: &self.params,
            written_partitions: self.partitions.iter().copied().collect(),
            lookup: self,
        };
        check.decide(old.clone())
    }

    fn kept(&self, old: &Manifest) -> Vec<String> {
        let kept = self.decide(old).unwrap().kept;
        kept.into_iter().map(|part| part.name).collect()
    }

    fn refusal(&self, old: &Manifest) -> String {
        self.decide(old).unwrap_err().message().into()
    }

    fn keeping(self) -> Self {
        Self {
            policy: Some(Old::Keep),
            ..self
        }
    }
}

/// Deliveries, each with its name for its content.
fn deliveries(names: &[&str]) -> BTreeMap<String, ContentHash> {
    names
        .iter()
        .map(|name| (name.to_string(), ContentHash::of_bytes(name.as_bytes())))
        .collect()
}

fn own(names: &[&str]) -> FolderInputs {
    FolderInputs {
        own: deliveries(names),
        ..FolderInputs::default()
    }
}

fn shared(names: &[&str]) -> FolderInputs {
    FolderInputs {
        shared: deliveries(names),
        ..FolderInputs::default()
    }
}

fn part(name: &str, origin: Value) -> ManifestPart {
    ManifestPart {
        name: name.into(),
        size: 1,
        hash: ContentHash::of_bytes(b""),
        rows: 1,
        origin,
        content: None,
    }
}

fn manifest(inputs: &FolderInputs, parts: Vec<ManifestPart>) -> Manifest {
    Manifest {
        content: json!("the old types"),
        inputs: json!(inputs),
        parts,
    }
}

/// A folder with a part for each of `a` and `b`.
fn archive() -> Manifest {
    let parts = vec![
        part("part-a", json!({"inputs": ["a"]})),
        part("part-b", json!({"inputs": ["b"]})),
    ];
    manifest(&own(&["a", "b"]), parts)
}

fn reading(inputs: FolderInputs) -> Night {
    Night {
        inputs,
        ..Night::default()
    }
}

#[test]
fn parts_whose_inputs_are_read_again_are_superseded() {
    let retention = reading(own(&["a", "b"]))
        .keeping()
        .decide(&archive())
        .unwrap();
    assert!(retention.kept.is_empty());
    assert_eq!(Vec::from_iter(retention.superseded), ["part-a", "part-b"]);
}

#[test]
fn the_rows_of_a_lost_input_need_a_choice() {
    let night = || reading(own(&["b"]));
    assert_eq!(
        night().refusal(&archive()),
        "`out/` would lose the rows of `a`, which is no longer among the inputs"
    );
    assert!(
        Night {
            policy: Some(Old::Drop),
            ..night()
        }
        .kept(&archive())
        .is_empty()
    );

    let kept = night().keeping().decide(&archive()).unwrap().kept;
    let expected = ManifestPart {
        content: Some(json!("the old types")),
        ..part("part-a", json!({"inputs": ["a"], "kept": true}))
    };
    assert_eq!(kept, [expected]);
}

#[test]
fn an_input_that_is_still_there_needs_no_choice() {
    let night = |status| Night {
        status: Some(status),
        ..reading(own(&["b"]))
    };
    assert!(night(InputStatus::LeftOut).kept(&archive()).is_empty());
    assert_eq!(
        night(InputStatus::LeftOut).keeping().kept(&archive()),
        ["part-a"]
    );
    assert_eq!(night(InputStatus::Unsettled).kept(&archive()), ["part-a"]);
}

#[test]
fn a_renamed_or_superseded_input_is_not_kept_twice() {
    let mut renamed = own(&["b"]);
    renamed.own.insert("c".into(), ContentHash::of_bytes(b"a"));
    assert!(reading(renamed).keeping().kept(&archive()).is_empty());

    let night = Night {
        is_superseded: true,
        ..reading(own(&["b"]))
    };
    assert!(night.keeping().kept(&archive()).is_empty());
}

#[test]
fn a_partition_of_other_parameters_is_history_until_it_is_written_again() {
    let old = manifest(
        &own(&["a"]),
        vec![part(
            "day=1/part-a",
            json!({"inputs": ["a"], "params": {"day": "1"}}),
        )],
    );
    let night = |partition| Night {
        params: [("day".into(), "2".into())].into(),
        partitions: vec![partition],
        ..reading(own(&["a"]))
    };
    assert_eq!(
        night("day=2/").refusal(&old),
        "`out/` would lose `day=1/`, which was written under other parameters, with `day` as 1"
    );
    assert_eq!(night("day=2/").keeping().kept(&old), ["day=1/part-a"]);
    assert!(night("day=1/").keeping().kept(&old).is_empty());
}

#[test]
fn mixed_rows_cannot_be_kept_and_a_summary_follows_its_inputs() {
    let old = manifest(&shared(&["a", "b"]), vec![part("part", json!({}))]);
    let copy = || reading(shared(&["b"]));
    let summary = || Night {
        is_summary: true,
        ..copy()
    };
    for night in [copy(), copy().keeping(), summary().keeping()] {
        assert!(
            night
                .refusal(&old)
                .contains("in parts that other files went into")
        );
    }
    assert!(summary().kept(&old).is_empty());
}

#[test]
fn totals_are_kept_only_in_a_partition_that_gets_no_new_ones() {
    let old = manifest(&shared(&["a"]), vec![part("day=1/part", json!({}))]);
    let night = |partition| {
        Night {
            partitions: vec![partition],
            is_summary: true,
            ..reading(shared(&["b"]))
        }
        .keeping()
    };
    assert_eq!(night("day=2/").kept(&old), ["day=1/part"]);
    assert!(
        night("day=1/")
            .refusal(&old)
            .contains("the totals in `day=1/`")
    );
}

#[test]
fn a_manifest_that_does_not_decode_stops_the_run() {
    let mut bad_inputs = archive();
    bad_inputs.inputs = json!({"own": ["a"]});
    let mut bad_origin = archive();
    bad_origin.parts[0].origin = json!({"inputs": "a"});
    for old in [bad_inputs, bad_origin] {
        let refusal = reading(own(&["b"])).keeping().refusal(&old);
        assert!(
            refusal.starts_with("`out/_flumen.json` is damaged"),
            "{refusal}"
        );
    }
}

/// Files arrive, expire and are renamed at random. Each part is named after its content, so the
/// folder must always hold exactly one part for each content that ever arrived.
#[test]
fn an_archive_holds_every_delivery_once() {
    for seed in 0..200 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut files: BTreeMap<String, ContentHash> = BTreeMap::new();
        let mut arrived = BTreeSet::new();
        let mut folder = Manifest::default();
        for night in 0..12 {
            for (name, content) in std::mem::take(&mut files) {
                match random.random_range(0..4) {
                    0 => None,
                    1 => files.insert(format!("{name}.old"), content),
                    _ => files.insert(name, content),
                };
            }
            for number in 0..random.random_range(0..3) {
                let name = format!("{night}-{number}");
                let content = ContentHash::of_bytes(name.as_bytes());
                files.insert(name, content);
                arrived.insert(content.to_string());
            }

            let inputs = FolderInputs {
                own: files.clone(),
                ..FolderInputs::default()
            };
            let mut parts = reading(inputs.clone())
                .keeping()
                .decide(&folder)
                .unwrap()
                .kept;
            for (name, content) in &files {
                parts.push(part(&content.to_string(), json!({"inputs": [name]})));
            }
            folder = manifest(&inputs, parts);

            let mut held: Vec<&String> = folder.parts.iter().map(|part| &part.name).collect();
            held.sort();
            assert_eq!(held, Vec::from_iter(&arrived), "seed {seed}, night {night}");
        }
    }
}
