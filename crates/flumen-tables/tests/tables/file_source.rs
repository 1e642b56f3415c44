//! Files as a [`TableSource`]: splits, validation and the memo.

use std::fs;

use arrow::datatypes::DataType;
use flumen_graph::{ReadOptions, Source};
use flumen_schemes::Request;
use flumen_tables::{
    Catalog, SegmentId, SegmentValidation, Services, SourceId, SourceMemo, SplitId, open_split,
};
use tempfile::TempDir;

const FIRST: SegmentId = SegmentId::from_raw_unchecked(0);

fn open(folder: &TempDir, memo: Option<&SourceMemo>) -> (Catalog, SourceId) {
    let mut catalog = Catalog::new(Services::default(), folder.path());
    catalog.fingerprints_scans = true;
    let source = Source::new(["*.csv"], ReadOptions::default());
    let id = catalog.open_source(&source, memo).unwrap();
    (catalog, id)
}

/// Reads the first field of a source of one file in so many tasks, as workers would, and validates
/// their reports. Returns the number of rows too.
fn scan(catalog: &mut Catalog, id: SourceId, tasks: usize) -> (usize, SegmentValidation) {
    let mut splits = catalog.task_splits(id, tasks).unwrap().concat();
    let mut reports = Vec::new();
    let mut rows = 0;
    for (number, split) in splits.iter_mut().enumerate() {
        split.id = SplitId::new(number);
        let request = Request {
            fields: vec![0],
            ..Request::default()
        };
        let mut reader = open_split(split, &Services::default(), request).unwrap();
        while let Some(batch) = reader.next_batch().unwrap() {
            rows += batch.num_rows();
        }
        reports.push(reader.finish().unwrap());
    }
    let pairs: Vec<_> = splits.iter().zip(&reports).collect();
    (rows, catalog[id].validate(FIRST, &pairs).unwrap())
}

fn folder_with(text: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("a.csv"), text).unwrap();
    folder
}

fn numbers(rows: usize) -> String {
    (0..rows).map(|row| format!("{row},some text\n")).collect()
}

#[test]
fn a_split_that_starts_inside_a_quoted_value_is_found_out_and_remembered() {
    let folder = folder_with(&format!("n,note\n1,\"{}\"\n2,last\n", numbers(40_000)));
    let (mut catalog, id) = open(&folder, None);
    assert!(scan(&mut catalog, id, 4).1.has_wrong_boundary);

    catalog[id].require_true_boundaries(FIRST);
    let (rows, validation) = scan(&mut catalog, id, 4);
    assert_eq!((rows, validation.has_wrong_boundary), (2, false));

    let (mut next_run, id) = open(&folder, Some(&catalog[id].memo().unwrap()));
    assert!(!scan(&mut next_run, id, 4).1.has_wrong_boundary);
}

#[test]
fn a_late_value_widens_the_type_and_the_memo_keeps_it() {
    let rows = numbers(200_000);
    let folder = folder_with(&format!(
        "n,note\n{rows}0.5,late\n{rows}{rows}{rows}{rows}{rows}{rows}"
    ));
    let type_of =
        |catalog: &Catalog, id: SourceId| catalog[id].schema().arrow.field(0).data_type().clone();
    let (mut catalog, id) = open(&folder, None);
    assert_eq!(type_of(&catalog, id), DataType::Int64);

    assert!(scan(&mut catalog, id, 2).1.has_type_mismatch);
    assert!(catalog[id].revise_schema(&[]).unwrap().is_some());
    assert!(matches!(type_of(&catalog, id), DataType::Decimal128(_, 1)));
    assert!(!scan(&mut catalog, id, 2).1.has_type_mismatch);
    assert_eq!(catalog[id].revise_schema(&[]).unwrap(), None);

    let (next_run, next_id) = open(&folder, Some(&catalog[id].memo().unwrap()));
    assert_eq!(type_of(&next_run, next_id), type_of(&catalog, id));
}

#[test]
fn a_fingerprint_follows_the_content_through_a_rename_and_growth() {
    let text = format!("n,note\n{}", numbers(100_000));
    let folder = folder_with(&text);
    let (mut catalog, id) = open(&folder, None);
    assert_eq!(catalog[id].fingerprint(FIRST).unwrap(), None);
    scan(&mut catalog, id, 3);
    let original = catalog[id].fingerprint(FIRST).unwrap();
    assert!(original.is_some());
    let memo = catalog[id].memo().unwrap();
    let fingerprints = || {
        let (catalog, id) = open(&folder, Some(&memo));
        (
            catalog[id].fingerprint(FIRST).unwrap(),
            catalog[id].prefix_fingerprint(FIRST).unwrap(),
        )
    };

    let file = folder.path().join("a.csv");
    fs::write(&file, format!("{text}7,more\n")).unwrap();
    let (grown, prefix) = fingerprints();
    assert_ne!(grown, original);
    assert_eq!(prefix, original);

    fs::write(
        &file,
        format!("{}7,more\n", text.replacen("some", "same", 1)),
    )
    .unwrap();
    assert_eq!(fingerprints(), (None, None));

    fs::remove_file(&file).unwrap();
    fs::write(folder.path().join("renamed.csv"), &text).unwrap();
    assert_eq!(fingerprints(), (original, None));
}
