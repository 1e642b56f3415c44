//! How many files are unified into one table.

use arrow::array::StringArray;
use flumen_schemes::{Request, partition_folder};

use crate::driver::{assert_says, files};

#[test]
fn fields_are_matched_by_name() {
    let read = files(&[
        ("a.csv", "high,low\n9,1\n"),
        ("b.csv", "LOW;High;wind\n2,5;8;3\n"),
        ("c.csv", ""),
    ])
    .read();
    assert_eq!(read.types(), "high: int, low: decimal(18,1), wind: int");
    assert_eq!(read.text(), "9|1.0|∅; 8|2.5|3");
    assert!(read.table.refusals.iter().all(Option::is_none));
    assert!(
        read.notes().contains("a.csv: it has no field `wind`"),
        "{}",
        read.notes()
    );
}

#[test]
fn a_possible_rename_is_refused() {
    let source = files(&[
        ("a.csv", "name,amount\na,1\n"),
        ("b.csv", "name,paid\nb,2\n"),
    ]);
    let refusals = source.read().table.refusals;
    assert_eq!(refusals[0], None);
    assert_says(
        refusals[1].as_ref(),
        &["`amount`", "b.csv", "`paid`", "missing: allow"],
    );
    assert_says(refusals[2].as_ref(), &["`paid`", "a.csv"]);
    let allowed = source.with(r#""missing": "allow""#).read();
    assert_eq!(
        (&allowed.text()[..], &allowed.table.refusals[1]),
        ("a|1|∅; b|∅|2", &None)
    );
}

#[test]
fn a_json_key_is_a_possible_rename_only_if_nearly_every_record_has_it() {
    let records = |keys: [&str; 3]| {
        keys.map(|key| format!("{{\"id\": 1, \"{key}\": 2}}\n"))
            .concat()
    };
    let refusals = |one, other| {
        let source = files(&[("a.jsonl", records(one)), ("b.jsonl", records(other))]);
        source.read().table.refusals
    };
    assert_says(
        refusals(["cost"; 3], ["price"; 3])[1].as_ref(),
        &["`cost`", "b.jsonl", "`price`", "missing: allow"],
    );
    let optional = refusals(["cost", "cost", "tip"], ["cost", "fee", "cost"]);
    assert!(optional.iter().all(Option::is_none));
}

#[test]
fn a_file_in_doubt_follows_those_with_its_header() {
    let unclear = "day\n03/04/2024\n";
    let european = "day\n25/04/2024\n";
    let american = "day\n04/25/2024\n";
    assert_eq!(
        files(&[("a.csv", unclear), ("b.csv", european)])
            .read()
            .text(),
        "2024-04-03; 2024-04-25"
    );
    assert_eq!(
        files(&[("a.csv", european), ("b.csv", american)])
            .read()
            .text(),
        "2024-04-25; 2024-04-25"
    );
    files(&[("a.csv", european), ("b.csv", american), ("c.csv", unclear)])
        .read()
        .ambiguities(0, &["c.csv"]);
    files(&[("a.csv", unclear), ("b.csv", "day,n\n25/04/2024,1\n")])
        .read()
        .ambiguities(0, &["a.csv"]);
}

#[test]
fn folders_and_names_become_fields() {
    let paths = [
        ("in/year=2024/to=a%2Fb/x.csv", "n\n1\n"),
        ("in/year=__HIVE_DEFAULT_PARTITION__/n=7/y.csv", "n\n2\n"),
    ];
    let read = files(&paths).with(r#""file_field": "file""#).read();
    assert_eq!(read.types(), "n: int, year: int, to: text, file: text");
    assert_eq!(read.text(), "1|2024|a/b|x.csv; 2|∅|∅|y.csv");
    assert_eq!(files(&[("k=NULL/x.csv", "n\n1\n")]).read().text(), "1|NULL");
    files(&paths)
        .with(r#""types": {"to": "int"}"#)
        .refuses(&["x.csv", "a/b"]);
}

#[test]
fn any_value_names_a_folder_and_reads_back() {
    let values = [
        "",
        ".",
        "..",
        "a/b",
        "a=b",
        "100%",
        "%41",
        " é ",
        "NULL",
        "__HIVE_DEFAULT_PARTITION__",
        "a\nb\0",
        "c:\\*?",
    ];
    let values: StringArray = values.map(Some).into_iter().chain([None]).collect();
    for (row, value) in values.iter().enumerate() {
        let folder = partition_folder("_k", &values, row).unwrap();
        assert!(
            !folder.contains(['/', '\\', '\0', ':', '*'])
                && !folder.starts_with(['_', '.'])
                && !folder.ends_with('.')
        );
        let read = files(&[(&format!("{folder}/x.csv"), "n\n1\n")]).read();
        assert_eq!(
            (&read.types()[..], read.cells()[0][1].as_deref()),
            ("n: int, _k: text", value)
        );
    }
    assert_says(
        partition_folder("k", &StringArray::from(vec!["/".repeat(90)]), 0)
            .err()
            .as_ref(),
        &["too long"],
    );
}

#[test]
fn with_no_files_the_options_name_the_fields() {
    let none: [(&str, &str); 0] = [];
    assert_eq!(
        files(&none)
            .with(r#""fields": ["a", "b"], "types": {"b": "int"}"#)
            .read()
            .types(),
        "a: text, b: int"
    );
}

#[test]
fn a_reading_holds_nothing_that_does_not_change_the_values() {
    let reading = |name, text| files(&[(name, text)]).read().table.readings;
    assert_eq!(
        reading("a.csv", "n,s\n1.5,x\n"),
        reading("b.csv", "n,s\n7.2,y\n")
    );
}

#[test]
fn a_read_that_stops_early_leaves_the_types_a_guess() {
    let source = files(&[("a.csv", format!("n\n{}", "1\n".repeat(100_000)))]);
    let (name, input) = &source.files[0];
    let mut profile = source
        .schemes
        .profile(name, input, &source.options, None)
        .unwrap();
    assert!(profile.is_guessed() && (90_000..110_000).contains(&profile.estimated_rows()));

    let request = Request {
        range: profile.body().start..1000,
        fields: vec![0],
        ..Request::default()
    };
    let mut reader = source
        .schemes
        .open(input.clone(), &source.read().table.readings[0], request)
        .unwrap();
    while reader.next().unwrap().is_some() {}
    profile.absorb(&[reader.finish().type_stats]);
    assert!(profile.is_guessed());
}
