//! The stored form of a folder's history, and which old parts a run keeps. The program's tests have
//! whole nights.

use flumen_base::{ContentHash, Result};
use flumen_graph::Old;
use flumen_tables::history::{
    DeliveryRecord, DeliverySet, FolderInputs, FolderRun, HistoryUpdate, InputLookup, InputStatus,
    NewPart, OldFolder, OldPart, update_history,
};
use flumen_taps::{Manifest, ManifestPart};
use serde_json::{Value, json};

/// A world in which every file that a run does not read has this status.
struct OtherFiles(InputStatus);

impl InputLookup for OtherFiles {
    fn prefixes(&self, _: usize, _: &[u64]) -> Result<Vec<ContentHash>> {
        Ok(Vec::new())
    }

    fn ends_line(&self, _: usize, _: u64) -> Result<bool> {
        Ok(true)
    }

    fn upstream_status(&self, _: &DeliveryRecord) -> Option<InputStatus> {
        None
    }

    fn status(&self, _: &str) -> InputStatus {
        self.0
    }

    fn waits_to_settle(&self) -> bool {
        self.0 == InputStatus::Unsettled
    }

    fn is_copied(&self, _: &str) -> bool {
        true
    }

    fn old_rows(&self, _: &[&OldPart]) -> Result<ContentHash> {
        Ok(hash("old rows"))
    }

    fn new_rows(&self, _: &[usize]) -> Result<ContentHash> {
        Ok(hash("new rows"))
    }

    fn old_row_hashes(&self, _: &OldPart) -> Result<Vec<u64>> {
        Ok(vec![1])
    }

    fn new_row_hashes(&self, _: usize) -> Result<Vec<u64>> {
        Ok(vec![2])
    }

    fn old_key_hashes(&self, part: &OldPart, _: &[String]) -> Result<Vec<u64>> {
        self.old_row_hashes(part)
    }

    fn new_key_hashes(&self, part: usize, _: &[String]) -> Result<Vec<u64>> {
        self.new_row_hashes(part)
    }
}

fn hash(text: &str) -> ContentHash {
    ContentHash::of_bytes(text.as_bytes())
}

fn manifest(inputs: Value, parts: &[(&str, Value)]) -> Manifest {
    let part = |(name, origin): &(&str, Value)| ManifestPart {
        name: (*name).into(),
        size: 1,
        hash: hash(name),
        rows: 1,
        origin: origin.clone(),
        content: None,
    };
    Manifest {
        content: json!("the old types"),
        inputs,
        parts: parts.iter().map(part).collect(),
    }
}

/// A folder of version 1 with a part for each of `a` and `b`, whose contents are their names.
fn archive() -> Manifest {
    manifest(
        json!({"own": {"a": hash("a"), "b": hash("b")}}),
        &[
            ("part-a", json!({"inputs": ["a"]})),
            ("part-b", json!({"inputs": ["b"]})),
        ],
    )
}

/// Runs over `files`, each a name and a content, and makes a part of each.
fn run(
    old: &Manifest,
    files: &[(&str, &str)],
    policy: Option<Old>,
    others: InputStatus,
) -> Result<HistoryUpdate> {
    let deliveries = files.iter();
    let deliveries = deliveries.map(|(name, content)| DeliveryRecord::new(*name, hash(content)));
    let part = |place| NewPart {
        partition: String::new(),
        hash: hash("new"),
        rows: 1,
        deliveries: Some(DeliverySet::from_iter([place])),
        via: String::new(),
        input: None,
    };
    let run = FolderRun {
        path: "out/",
        policy,
        inputs: &FolderInputs {
            deliveries: deliveries.collect(),
            ..FolderInputs::default()
        },
        parts: &(0..files.len()).map(part).collect::<Vec<_>>(),
        crosses_partitions: false,
        keys: &[],
        is_archived: policy == Some(Old::Keep),
        is_open_ended: true,
        lookup: &OtherFiles(others),
    };
    update_history(&OldFolder::decode("out/", old)?, &run)
}

fn kept(update: Result<HistoryUpdate>) -> Vec<String> {
    let kept = update.unwrap().kept.into_iter();
    kept.map(|(part, _)| part.name).collect()
}

#[test]
fn only_the_rows_of_a_lost_input_need_a_choice() {
    use InputStatus::{LeftOut, Lost, Unsettled};
    let without_a = |policy, status| run(&archive(), &[("b", "b")], policy, status);
    assert_eq!(
        without_a(None, Lost).unwrap_err().message(),
        "`out/` would lose the rows of `a`, which is no longer among the inputs"
    );
    assert_eq!(kept(without_a(Some(Old::Keep), Lost)), ["part-a"]);
    assert_eq!(kept(without_a(Some(Old::Keep), LeftOut)), ["part-a"]);
    assert_eq!(kept(without_a(None, Unsettled)), ["part-a"]);
    assert_eq!(kept(without_a(Some(Old::Drop), Unsettled)), ["part-a"]);
    assert!(kept(without_a(None, LeftOut)).is_empty());
    assert!(kept(without_a(Some(Old::Drop), Lost)).is_empty());
}

#[test]
fn a_name_decides_only_where_the_content_does_not() {
    let keep = |files| run(&archive(), files, Some(Old::Keep), InputStatus::Lost).unwrap();
    let swapped = keep(&[("a", "b"), ("b", "a")]);
    assert!(swapped.kept.is_empty() && swapped.set_aside.is_empty());

    let corrected = keep(&[("a", "c"), ("b", "b")]);
    assert!(corrected.kept.is_empty());
    assert_eq!(corrected.set_aside, ["part-a"]);

    let rotated = keep(&[("a", "c"), ("b", "a")]);
    assert!(rotated.set_aside.is_empty());
    let (part, origin) = &rotated.kept[0];
    assert_eq!(part.name, "part-b");
    let signature = json!({"first": [1], "sum": 1});
    assert_eq!(
        json!(origin),
        json!({"deliveries": "0", "kept": true, "signature": signature})
    );
    assert_eq!(
        json!(rotated.inputs.deliveries[0]),
        json!({"name": "b", "content": hash("b"), "gone": true, "displaced": true})
    );
}

#[test]
fn a_set_of_deliveries_is_stored_as_ranges() {
    let set = DeliverySet::from_iter([7, 0, 2, 1, 2, 9, 10]);
    assert_eq!(json!(set), "0-2,7,9-10");
    assert_eq!(
        serde_json::from_value::<DeliverySet>(json!(set)).unwrap(),
        set
    );
    assert_eq!(json!(DeliverySet::default()), "");
}

#[test]
fn a_manifest_that_does_not_decode_is_an_error() {
    let one_delivery = json!({"deliveries": [{"name": "a", "content": hash("a")}]});
    for (inputs, origin) in [
        (json!({"own": ["a"]}), json!({})),
        (json!({}), json!({"inputs": "a"})),
        (json!({"flow": "main"}), json!({"deliveries": "0"})),
        (one_delivery.clone(), json!({})),
        (one_delivery.clone(), json!({"deliveries": "0-1"})),
        (one_delivery, json!({"deliveries": "3-x"})),
    ] {
        let error = OldFolder::decode("out/", &manifest(inputs, &[("part", origin)])).unwrap_err();
        assert!(
            error.message().starts_with("`out/_flumen.json` is damaged"),
            "{error}"
        );
    }
}
