//! Delta's log. `.ci/check_delta.py` tests against another implementation.

use serde_json::{Value, json};

use super::store::{TableKind, TableStore, delta_entry, numbered_csv};
use crate::project::{TestProject, assert_contains, test_data};

const SUM: &str = "SELECT count(*) AS n, sum(id) AS sum FROM TABLE";

fn column(name: &str, delta_type: Value, physical_name: &str) -> Value {
    let metadata = json!({"delta.columnMapping.physicalName": physical_name});
    json!({"name": name, "type": delta_type, "nullable": true, "metadata": metadata})
}

fn metadata(columns: &[Value], partition_by: &[&str], configuration: Value) -> Value {
    let schema = json!({"type": "struct", "fields": columns}).to_string();
    json!({"metaData": {
        "id": "test", "format": {"provider": "parquet", "options": {}}, "schemaString": schema,
        "partitionColumns": partition_by, "configuration": configuration,
    }})
}

fn protocol(for_readers: &[&str], for_writers: &[&str]) -> Value {
    json!({"protocol": {
        "minReaderVersion": 3, "minWriterVersion": 7,
        "readerFeatures": for_readers, "writerFeatures": ([for_readers, for_writers].concat()),
    }})
}

/// A table `t` with the column `id` and no rows.
fn table(protocol: Value, configuration: Value) -> TableStore {
    let store = TableStore::new(TableKind::Delta);
    let id = column("id", json!("long"), "col-1");
    store.delta_commit("t", &[protocol, metadata(&[id], &[], configuration)]);
    store
}

/// The paths that a commit adds or removes.
fn paths(store: &TableStore, version: usize, kind: &str) -> Vec<String> {
    let text = store.project.text(&delta_entry("t", version));
    let actions = text
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    actions
        .filter_map(|action| Some(action[kind]["path"].as_str()?.into()))
        .collect()
}

#[test]
fn a_write_is_one_commit_of_the_parts_that_changed() {
    let store = TableStore::new(TableKind::Delta);
    let project = &store.project;
    project.flow(&["read: in/", &store.write("t", "")]);
    for day in 0..12 {
        project
            .put(&format!("in/{day:02}.csv"), numbered_csv(day..=day))
            .flumen(&["run"]);
        assert_eq!(
            [
                paths(&store, day, "add").len(),
                paths(&store, day, "remove").len()
            ],
            [1, 0]
        );
    }
    project
        .put("in/03.csv", numbered_csv(103..=103))
        .flumen(&["run"]);
    assert_eq!(paths(&store, 12, "remove"), paths(&store, 3, "add"));
    project.flumen(&["run", "--force"]);
    assert_eq!(store.delta_commits("t"), 13);

    // The checkpoint stands for the commits before it.
    let read = store.read("t", "version: 4");
    project.put(
        "old.yaml",
        format!("flows:\n  old:\n    - {read}\n    - write: old.csv\n"),
    );
    project.flumen(&["run", "-f", "old.yaml"]);
    assert_eq!(project.text("old.csv"), numbered_csv(0..=4));
    for version in 0..=10 {
        project.remove(&delta_entry("t", version));
    }
    assert_eq!(store.query("t", SUM), "n,sum\n12,166\n");
    assert_eq!(store.states(), ["main=skipped"]);
    project.refuses(
        &["run", "-f", "old.yaml"],
        1,
        &["lacks some of the commits up to version 4"],
    );
}

#[test]
fn a_commit_of_another_writer_is_never_overwritten() {
    let store = TableStore::new(TableKind::Delta);
    let project = &store.project;
    project.put("in.csv", numbered_csv(1..=2));
    project
        .flow(&["read: in.csv", &store.write("t", "")])
        .flumen(&["run"]);

    project.put("in.csv", numbered_csv(5..=6));
    let options = flumen::WriteOptions {
        format: Some("delta".into()),
        ..Default::default()
    };
    let write = flumen::Pipe::read("in.csv").write(flumen::Sink::new("lake/t/", options));
    let staged = project
        .engine(Default::default())
        .start()
        .perform(&write)
        .unwrap();
    store.add_foreign_row("t", 100);
    let error = staged.publish().unwrap_err();
    assert_contains(error.message(), &["another writer committed version 1"]);
    assert_eq!(store.query("t", SUM), "n,sum\n3,103\n");
}

#[test]
fn history_is_kept_as_in_a_folder_and_outlasts_compaction() {
    let store = TableStore::new(TableKind::Delta);
    let project = &store.project;
    project.flow(&["read: in/", &store.write("t", "")]);
    project
        .put("in/a.csv", numbered_csv(1..=1))
        .put("in/b.csv", numbered_csv(2..=2))
        .flumen(&["run"]);
    project
        .remove("in/a.csv")
        .refuses(&["run"], 1, &["old: keep"]);
    project
        .flow(&["read: in/", &store.write("t", "old: keep")])
        .flumen(&["run"]);
    assert_eq!(store.query("t", SUM), "n,sum\n2,3\n");

    let compact = |name: &str, parts: &[String]| {
        project.put("all.csv", store.query("t", "SELECT * FROM TABLE"));
        let mut add = store.delta_file("t", name, "SELECT * FROM 'all.csv'");
        add["dataChange"] = false.into();
        let remove = |path| json!({"remove": {"path": path, "dataChange": false}});
        let actions: Vec<Value> = parts
            .iter()
            .map(remove)
            .chain([json!({"add": add})])
            .collect();
        store.delta_commit("t", &actions);
    };
    let project_root = project.root().join("lake/t");
    compact("one.parquet", &paths(&store, 0, "add"));
    assert_eq!(store.states(), ["main=skipped"]);
    project
        .put("in/c.csv", numbered_csv(4..=4))
        .flumen(&["run"]);
    assert_eq!(store.query("t", SUM), "n,sum\n3,7\n");

    // Once its own file has been vacuumed, a kept row cannot be told from the others.
    let parts = paths(&store, store.delta_commits("t") - 1, "add");
    compact("two.parquet", &parts);
    for part in parts {
        std::fs::remove_file(project_root.join(part)).unwrap();
    }
    project
        .put("in/d.csv", numbered_csv(8..=8))
        .refuses(&["run"], 1, &["compacted"]);
    assert_eq!(store.query("t", SUM), "n,sum\n3,7\n");
}

#[test]
fn a_column_stays_while_kept_rows_have_it_and_keeps_its_type() {
    let store = TableStore::new(TableKind::Delta);
    let project = &store.project;
    let all = "SELECT * FROM TABLE ORDER BY id";
    let write = store.write("t", "old: keep");
    project.flow(&["read: in/", &write]);
    project
        .put("in/a.csv", "id,remark,price\n1,late,5\n")
        .flumen(&["run"]);
    project
        .remove("in")
        .put("in/b.csv", "id,price\n2,6\n")
        .flumen(&["run"]);
    assert_eq!(store.query("t", all), "id,price,remark\n1,5,late\n2,6,\n");
    project.flumen(&["verify"]);

    project.remove("in").put("in/c.csv", "id,price\n3,7.5\n");
    project.refuses(&["run"], 1, &["`price` with another type, int", "`rename`"]);
    project
        .flow(&["read: in/", "rename: {price: exact}", &write])
        .flumen(&["run"]);
    let prices = "SELECT price, exact FROM TABLE ORDER BY id";
    assert_eq!(store.query("t", prices), "price,exact\n5,\n6,\n,7.5\n");
}

#[test]
fn a_run_that_died_after_its_commit_loses_no_history() {
    let store = TableStore::new(TableKind::Delta);
    let project = &store.project;
    project.flow(&["read: in/", &store.write("t", "old: keep")]);
    project
        .put("in/a.csv", numbered_csv(1..=1))
        .flumen(&["run"]);
    let first_manifest = project.text("lake/t/_flumen.json");
    project
        .remove("in")
        .put("in/b.csv", numbered_csv(2..=2))
        .flumen(&["run"]);
    project.put("lake/t/_flumen.json", first_manifest);
    project
        .remove("in")
        .put("in/c.csv", numbered_csv(4..=4))
        .flumen(&["run"]);
    assert_eq!(store.query("t", SUM), "n,sum\n3,7\n");
}

#[test]
fn partition_values_come_back_as_they_were() {
    let store = TableStore::new(TableKind::Delta);
    let rows = "id,shop,at\n1,a/b=c %20 é,2024-01-02 03:04:05.5\n2,,\n3,null,2024-01-02 00:00:00\n";
    let project = &store.project;
    project.put("in.csv", rows);
    project
        .flow(&[
            "read: in.csv",
            &store.write("t", "partition_by: [shop, at]"),
        ])
        .flumen(&["run"]);
    let expected = project.flumen(&["sql", "SELECT * FROM 'in.csv'"]);
    assert_eq!(
        store.query("t", "SELECT * FROM TABLE ORDER BY id"),
        expected
    );

    // A partition that the filter rules out is not opened.
    project.remove("lake/t/shop=__HIVE_DEFAULT_PARTITION__");
    assert_eq!(
        store.query("t", "SELECT id FROM TABLE WHERE shop = 'null'"),
        "id\n3\n"
    );
    project
        .put("in.csv", "id,shop,at\n1,\"\",\n2,a,\n")
        .refuses(&["run"], 1, &["empty text"]);
    project
        .put("in.csv", "id,day\n1,2024-01-02\n2,infinity\n")
        .flow(&[
            "read: {path: in.csv, types: {day: date}}",
            &store.write("days", "partition_by: [day]"),
        ])
        .refuses(&["run"], 1, &["`infinity` in the partition `day`"]);
}

#[test]
fn another_engines_partition_values_are_those_that_a_column_would_hold() {
    for (delta_type, text, expected) in [
        ("float", "0.1", "0.10000000149011612"),
        ("double", "0.1", "0.1"),
        ("binary", r"\u0061\u00FF", "61ff"),
        ("binary", "ab", "6162"),
    ] {
        let store = TableStore::new(TableKind::Delta);
        let mut add = store.delta_file("t", "a.parquet", "SELECT 1 AS id");
        add["partitionValues"] = json!({"p": text});
        let columns = [
            column("id", json!("long"), "id"),
            column("p", json!(delta_type), "p"),
        ];
        let schema = metadata(&columns, &["p"], json!({}));
        store.delta_commit("t", &[protocol(&[], &[]), schema, json!({"add": add})]);
        assert_eq!(
            store.query("t", "SELECT p FROM TABLE"),
            format!("p\n{expected}\n")
        );
    }
}

#[test]
fn members_that_differ_only_in_letter_case_are_not_mixed_up() {
    let store = TableStore::new(TableKind::Delta);
    let project = &store.project;
    let query = "SELECT named_struct('a', 1, 'A', 2) AS pair";
    let add = store.delta_file("t", "a.parquet", query);
    let members = ["a", "A"].map(|name| column(name, json!("long"), name));
    let pair = column("pair", json!({"type": "struct", "fields": members}), "pair");
    let schema = metadata(&[pair], &[], json!({}));
    store.delta_commit("t", &[protocol(&[], &[]), schema, json!({"add": add})]);
    let rows = project.flumen(&["sql", "SELECT * FROM 'lake/t'", "--format", "jsonl"]);
    assert_contains(&rows, &[r#"{"a":1,"A":2}"#]);

    // Other engines cannot open such a table, so Flumen writes none.
    project.flow(&[&store.read("t", ""), &store.write("copy", "")]);
    project.refuses(&["run"], 2, &["`pair` has members whose names differ"]);
}

#[test]
fn deletion_vectors_hide_rows() {
    let store = table(protocol(&["deletionVectors"], &[]), json!({}));
    store.project.put("in.csv", numbered_csv(0..200_000));
    let mut add = store.delta_file("t", "all.parquet", "SELECT id FROM 'in.csv'");
    let bitmap = |rows: &[u64]| {
        let mut bytes = 1_681_511_377_u32.to_le_bytes().to_vec();
        roaring::RoaringTreemap::from_iter(rows)
            .serialize_into(&mut bytes)
            .unwrap();
        bytes
    };
    let inline = bitmap(&[1, 150_000]);
    add["deletionVector"] = json!({"storageType": "i", "pathOrInlineDv": z85::encode(&inline), "sizeInBytes": inline.len(), "cardinality": 2});
    store.delta_commit("t", &[json!({"add": add})]);
    let near = "SELECT sum(id) AS sum FROM TABLE WHERE id BETWEEN 149999 AND 150001";
    assert_eq!(store.query("t", near), "sum\n300000\n");

    let remove = json!({"remove": add});
    let stored = bitmap(&[1, 149_999, 150_000]);
    let size = (stored.len() as u32).to_be_bytes();
    let mut file = [
        &[1][..],
        &size,
        &stored,
        &crc32fast::hash(&stored).to_be_bytes(),
    ]
    .concat();
    let name = "lake/t/ab/deletion_vector_07070707-0707-0707-0707-070707070707.bin";
    store.project.put(name, &file);
    let place = format!("ab{}", z85::encode([7; 16]));
    add["deletionVector"] = json!({"storageType": "u", "pathOrInlineDv": place, "offset": 1, "sizeInBytes": stored.len(), "cardinality": 3});
    store.delta_commit("t", &[json!({"add": add}), remove]);
    assert_eq!(store.query("t", near), "sum\n150001\n");
    assert_eq!(
        store.query("t", "SELECT count(*) AS n FROM TABLE"),
        "n\n199997\n"
    );

    file[30] ^= 1;
    store
        .project
        .put(name, &file)
        .refuses(&["show", "lake/t"], 1, &["deletion vector is damaged"]);
}

#[test]
fn mapped_columns_follow_renames_at_any_depth() {
    let mapped = json!({"delta.columnMapping.mode": "name"});
    let store = table(protocol(&["columnMapping"], &[]), mapped.clone());
    let query = r#"SELECT CAST(7 AS INT) AS "col-1", named_struct('col-3', 'x') AS "col-2", 'gone' AS "col-0""#;
    let mut add = store.delta_file("t", "a.parquet", query);
    add["partitionValues"] = json!({"col-6": "2024-01-02"});
    let members = [
        column("inner", json!("string"), "col-3"),
        column("later", json!("long"), "col-4"),
    ];
    let columns = [
        column("renamed", json!("long"), "col-1"),
        column(
            "outer",
            json!({"type": "struct", "fields": members}),
            "col-2",
        ),
        column("col-0", json!("string"), "col-5"),
        column("day", json!("date"), "col-6"),
    ];
    store.delta_commit(
        "t",
        &[metadata(&columns, &["day"], mapped), json!({"add": add})],
    );
    let rows = store.project.flumen(&[
        "sql",
        "SELECT * FROM 'lake/t' WHERE renamed = 7",
        "--format",
        "jsonl",
    ]);
    let expected = json!({"renamed": 7, "outer": {"inner": "x", "later": null}, "col-0": null, "day": "2024-01-02"});
    assert_eq!(serde_json::from_str::<Value>(&rows).unwrap(), expected);
}

#[test]
fn a_table_that_another_engine_wrote_is_read_at_each_version() {
    let project = TestProject::copy_of(&test_data("delta"));
    let versions: [(u32, &[u64]); 4] = [
        (1, &[0, 1, 2, 3, 4, 5, 6, 7]),
        (2, &[1, 2, 3, 4, 6, 7]),
        (3, &[1, 2, 3, 6, 7]),
        (5, &[1, 2, 6, 7, 5_000_000_000]),
    ];
    for (version, ids) in versions {
        let read = format!("read: {{path: from_sail, version: {version}}}");
        let steps = ["derive: {x: point.x}", "drop: [point]", "sort: [id]"];
        project.flow(&[&[read.as_str()], &steps[..], &["write: out.csv"]].concat());
        project.flumen(&["run"]);
        let line = |&id: &u64| {
            let first_id = if id > 7 { 3 } else { id };
            format!("{id},s{},{}\n", first_id % 2, first_id * 10)
        };
        let expected: String = ids.iter().map(line).collect();
        assert_eq!(project.text("out.csv"), format!("id,shop,x\n{expected}"));
    }
}

#[test]
fn a_feature_that_cannot_be_honoured_is_refused() {
    let unreadable = table(protocol(&["catalogManaged"], &[]), json!({}));
    unreadable
        .project
        .refuses(&["show", "lake/t"], 1, &["cannot read", "`catalogManaged`"]);
    for (feature, configuration) in [
        ("rowTracking", json!({})),
        (
            "checkConstraints",
            json!({"delta.constraints.positive": "id > 0"}),
        ),
        ("columnMapping", json!({"delta.columnMapping.mode": "name"})),
    ] {
        let store = table(protocol(&[], &[feature]), configuration);
        assert_eq!(store.query("t", "SELECT * FROM TABLE"), "id\n");
        store
            .project
            .put("in.csv", "id\n1\n")
            .flow(&["read: in.csv", &store.write("t", "")]);
        store
            .project
            .refuses(&["run"], 1, &["cannot write", feature]);
        assert_eq!(store.delta_commits("t"), 1);
    }
    let store = table(
        protocol(&[], &["appendOnly"]),
        json!({"delta.appendOnly": "true"}),
    );
    store
        .project
        .put("in.csv", "id\n1\n")
        .flow(&["read: in.csv", &store.write("t", "")])
        .flumen(&["run"]);
    store
        .project
        .put("in.csv", "id\n2\n")
        .refuses(&["run"], 1, &["delta.appendOnly"]);
}

#[test]
fn a_table_and_a_folder_of_files_are_not_mistaken_for_each_other() {
    let store = table(protocol(&[], &[]), json!({}));
    let project = &store.project;
    project
        .put("in.csv", "id\n1\n")
        .flow(&["read: in.csv", "write: {path: lake/t/, format: parquet}"]);
    project.refuses(&["run"], 2, &["is a Delta table", "format: delta"]);
    project
        .put("lake/mine/notes.txt", "mine")
        .flow(&["read: in.csv", &store.write("mine", "")]);
    project.refuses(&["run"], 1, &["is no Delta table, and holds `notes.txt`"]);

    project.refuses(
        &["show", "lake/t/day=1/"],
        2,
        &["a partition of a Delta table"],
    );

    let add = json!({"path": "https://localhost/x.parquet", "size": 9, "modificationTime": 0});
    store.delta_commit("t", &[json!({"add": add})]);
    project.refuses(&["show", "lake/t"], 1, &["not on the table's store"]);
    project.put(&delta_entry("t", 1), "{\"add\": {\"pa");
    project.refuses(&["show", "lake/t"], 1, &["in its log is damaged"]);
}

#[test]
fn an_optional_table_may_be_absent() {
    let store = TableStore::new(TableKind::Delta);
    let project = &store.project;
    let read = store.read("t", "format: delta, optional: true");
    project.flow(&[&read, "select: [id]", "write: out.csv"]);
    project.flumen(&["run"]);
    assert_eq!(project.text("out.csv"), "id\n");

    let add = store.delta_file("t", "a.parquet", "SELECT 7 AS id");
    project.refuses(&["run"], 1, &["there is no Delta table"]);
    let id = column("id", json!("long"), "id");
    let schema = metadata(&[id], &[], json!({}));
    store.delta_commit("t", &[protocol(&[], &[]), schema, json!({"add": add})]);
    project.flumen(&["run"]);
    assert_eq!(project.text("out.csv"), "id\n7\n");
}

#[test]
fn a_folder_above_a_table_does_not_give_the_rows_that_its_log_has_dropped() {
    let store = table(protocol(&[], &[]), json!({}));
    store.delta_file("t", "dropped.parquet", "SELECT 7 AS id");
    let project = &store.project;
    project.flow(&["read: lake/", "write: out.csv"]);
    project.refuses(&["run"], 2, &["lake/t` is a Delta table"]);
}
