//! A large Parquet file, of which only what the flows read is hashed.

use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::project::TestProject;

const ROWS: i64 = 400_000;

/// Writes the fields `a`, `b` and `c`, which are all zeros but for these values in the first row.
/// The footer is the same whatever they are. Returns the size of the file.
fn deliver(project: &TestProject, firsts: [i64; 3]) -> u64 {
    let column = |first| {
        let values = (0..ROWS).map(|row| if row == 0 { first } else { 0 });
        Arc::new(Int64Array::from_iter_values(values)) as ArrayRef
    };
    let rows = RecordBatch::try_from_iter(["a", "b", "c"].into_iter().zip(firsts.map(column)));
    let rows = rows.unwrap();
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_max_row_group_row_count(Some(50_000));
    let writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties.build()));
    let mut writer = writer.unwrap();
    writer.write(&rows).unwrap();
    let bytes = writer.into_inner().unwrap();
    project.put("in.parquet", &bytes);
    // The version of a younger file is not trusted, so it would be hashed whole.
    sleep(Duration::from_millis(2100));
    bytes.len() as u64
}

#[test]
fn a_flow_is_stale_only_if_the_columns_that_it_read_have_changed() {
    let project = TestProject::new();
    let pipeline = "\
flows:
  a: [{read: in.parquet}, {group: {aggregate: {total: sum(a)}}}, {write: a.csv}]
  b: [{read: in.parquet}, {group: {aggregate: {total: sum(b)}}}, {write: b.csv}]
  first: [{read: in.parquet}, {select: c}, {limit: 1}, {write: first.csv}]
";
    project.put("flumen.yaml", pipeline);
    let size = deliver(&project, [1, 2, 3]);
    let report = project.json(&["run", "--json", "a"]);
    assert!(report["bytes_read"].as_u64().unwrap() < size / 2);
    project.flumen(&["run", "b"]);
    project.flumen(&["run", "first"]);

    deliver(&project, [1, 20, 30]);
    assert_eq!(project.run_one(&["a"])["state"], "skipped");
    project.flumen(&["run"]);
    assert_eq!(project.text("b.csv"), "total\n20\n");
    assert_eq!(project.text("first.csv"), "c\n30\n");
    assert_eq!(project.json(&["run", "--json"])["bytes_read"], 0);

    deliver(&project, [10, 20, 30]);
    project.flumen(&["run"]);
    assert_eq!(project.text("a.csv"), "total\n10\n");
}

#[test]
fn an_archive_knows_a_file_that_was_first_read_in_part() {
    let project = TestProject::new();
    deliver(&project, [1, 2, 3]);
    project.flow(&["read: in.parquet", "filter: a > 0", "write: out.csv"]);
    project.flumen(&["run"]);
    project.edit(
        "flumen.yaml",
        "out.csv",
        "{path: out/, format: csv, old: keep}",
    );
    project.flumen(&["run"]);
    project.rename("in.parquet", "moved.parquet").edit(
        "flumen.yaml",
        "in.parquet",
        "moved.parquet",
    );
    project.flumen(&["run"]);
    assert_eq!(project.rows("out"), ["1,2,3"]);
}

fn rename_input(project: &TestProject) {
    let pipeline = project.text("flumen.yaml");
    project.rename("in.parquet", "moved.parquet").put(
        "flumen.yaml",
        pipeline.replace("in.parquet", "moved.parquet"),
    );
}

#[test]
fn a_folder_knows_a_renamed_file_that_another_flow_opened_first() {
    let project = TestProject::new();
    let pipeline = "\
flows:
  total: [{read: in.parquet}, {group: {aggregate: {total: sum(a)}}}, {write: total.csv}]
  rows: [{read: in.parquet}, {filter: a > 0}, {write: {path: out/, format: csv}}]
";
    project.put("flumen.yaml", pipeline);
    deliver(&project, [1, 2, 3]);
    project.flumen(&["run"]);
    rename_input(&project);
    project.flumen(&["run"]);
    assert_eq!(project.rows("out"), ["1,2,3"]);
}

#[test]
fn an_archive_below_a_single_file_follows_a_change_to_unread_columns() {
    let project = TestProject::new();
    let pipeline = "\
flows:
  mid: [{read: in.parquet}, {filter: a > 0}, {select: [a, b]}, {write: mid.csv}]
  archive: [{read: mid.csv}, {write: {path: out/, format: csv, partition_by: [b], old: keep}}]
";
    project.put("flumen.yaml", pipeline);
    deliver(&project, [1, 2, 3]);
    project.flumen(&["run"]);
    deliver(&project, [1, 2, 30]);
    project.flumen(&["run"]);
    rename_input(&project);
    project.flumen(&["run"]);
    assert_eq!(project.flumen(&["sql", "SELECT a FROM 'out/'"]), "a\n1\n");
}

#[test]
fn a_folder_knows_a_renamed_file_that_its_flow_once_read_in_part() {
    let project = TestProject::new();
    deliver(&project, [1, 2, 3]);
    project.flow(&["read: in.parquet", "filter: a > 0", "write: out.csv"]);
    project.flumen(&["run"]);
    project.edit("flumen.yaml", "out.csv", "{path: out/, format: csv}");
    project.flumen(&["run"]);
    rename_input(&project);
    project.flumen(&["run"]);
    assert_eq!(project.rows("out"), ["1,2,3"]);
}

#[test]
fn a_folder_knows_a_renamed_file_that_another_source_reads_in_part() {
    let project = TestProject::new();
    let pipeline = "\
flows:
  total: [{read: in.parquet}, {group: {aggregate: {total: sum(a)}}}, {write: total.csv}]
  rows: [{read: '*.parquet'}, {filter: a > 0}, {write: {path: out/, format: csv}}]
";
    project.put("flumen.yaml", pipeline);
    deliver(&project, [1, 2, 3]);
    project.flumen(&["run", "total"]);
    project.edit("flumen.yaml", "total.csv", "sum.csv");
    project.flumen(&["run"]);
    rename_input(&project);
    project.flumen(&["run"]);
    assert_eq!(project.rows("out"), ["1,2,3"]);
}

#[test]
fn an_edit_below_a_group_reads_nothing_of_a_file_that_was_read_in_part() {
    let project = TestProject::new();
    deliver(&project, [1, 2, 3]);
    let total = "group: {aggregate: {total: sum(a)}}";
    project.flow(&["read: in.parquet", total, "write: out.csv"]);
    project.flumen(&["run"]);
    project.edit("flumen.yaml", "out.csv", "sum.csv");
    assert_eq!(project.json(&["run", "--json"])["bytes_read"], 0);
}

#[test]
fn a_file_is_read_in_part_beside_a_folder_that_has_none_of_its_rows() {
    let project = TestProject::new();
    let size = deliver(&project, [1, 2, 3]);
    project.put("small.csv", "n\n1\n");
    project.flow(&[
        "read: in.parquet",
        "group: {aggregate: {total: sum(a)}}",
        "write: total.csv",
        "read: small.csv",
        "write: {path: out/, format: csv}",
    ]);
    let report = project.json(&["run", "--json"]);
    assert!(report["bytes_read"].as_u64().unwrap() < size / 2);
    assert_eq!(project.text("total.csv"), "total\n1\n");
}
