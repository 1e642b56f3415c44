//! History and `settle`, where rows pass through a single file.

use std::fs::File;
use std::time::{Duration, SystemTime};

use crate::project::TestProject;

const CLEAN: &str = "  clean: [{read: in/}, {write: work/clean.csv}]\n";
const ARCHIVE: &str = "  archive:
    - read: work/clean.csv
    - write: {path: archive/, format: csv, partition_by: [day], old: keep}\n";

fn pipeline(project: &TestProject, flows: &[&str]) {
    project.put("flumen.yaml", format!("flows:\n{}", flows.concat()));
}

fn deliver(project: &TestProject, day: u32, value: &str) {
    project.put(&format!("in/{day}.csv"), format!("day,v\n{day},{value}\n"));
}

fn archived(project: &TestProject) -> Vec<String> {
    project.flumen(&["run"]);
    project.rows("archive")
}

#[test]
fn an_archive_keeps_what_a_file_above_it_lets_go_and_takes_its_corrections() {
    let two_files = "  first: [{read: in/}, {write: work/first.parquet}]
  clean: [{read: work/first.parquet}, {sort: [v]}, {write: work/clean.csv}]\n";
    for above in [CLEAN, two_files] {
        let project = TestProject::new();
        pipeline(&project, &[above, ARCHIVE]);
        deliver(&project, 1, "a");
        deliver(&project, 2, "b");
        project.flumen(&["run"]);

        project.remove("in/1.csv").remove(".flumen");
        deliver(&project, 3, "c");
        assert_eq!(archived(&project), ["day=1/a", "day=2/b", "day=3/c"]);
        assert!(!project.has(".archive.bak"));

        project.remove("in/2.csv");
        deliver(&project, 3, "C");
        assert_eq!(archived(&project), ["day=1/a", "day=2/b", "day=3/C"]);

        deliver(&project, 1, "a");
        assert_eq!(archived(&project), ["day=1/a", "day=2/b", "day=3/C"]);
        project.flumen(&["verify"]);
    }
}

#[test]
fn a_delivery_that_grows_and_is_renamed_above_a_file_is_archived_once() {
    let project = TestProject::new();
    pipeline(&project, &[CLEAN, ARCHIVE]);
    deliver(&project, 1, "a");
    project.flumen(&["run"]);

    project.remove("in/1.csv");
    project.put("in/export.csv", "day,v\n1,a\n1,b\n");
    assert_eq!(archived(&project), ["day=1/a", "day=1/b"]);
    assert!(!project.has(".archive.bak"));
}

#[test]
fn a_delivery_whose_last_line_is_completed_under_a_new_name_corrects_the_archive_below() {
    let through_a_folder = "  clean: [{read: in/}, {write: {path: clean/, format: csv, old: drop}}]
  archive:
    - read: clean/
    - write: {path: archive/, format: csv, partition_by: [day], old: keep}\n";
    for flows in [&[CLEAN, ARCHIVE][..], &[through_a_folder][..]] {
        let project = TestProject::new();
        pipeline(&project, flows);
        project.put("in/1.csv", "day,v\n1,a\n1,b");
        assert_eq!(archived(&project), ["day=1/a", "day=1/b"]);

        project.remove("in/1.csv");
        project.put("in/export.csv", "day,v\n1,a\n1,bc\n");
        assert_eq!(archived(&project), ["day=1/a", "day=1/bc"]);
        assert!(project.has(".archive.bak"));
    }
}

#[test]
fn an_archive_that_is_added_later_or_outlives_the_files_flow_loses_and_doubles_nothing() {
    let project = TestProject::new();
    pipeline(&project, &[CLEAN]);
    deliver(&project, 1, "a");
    deliver(&project, 2, "b");
    project.flumen(&["run"]);
    assert!(!project.has("work/.clean.csv.origins.json"));

    pipeline(&project, &[CLEAN, ARCHIVE]);
    project.flumen(&["run"]);
    project.remove("in/1.csv");
    deliver(&project, 3, "c");
    assert_eq!(archived(&project), ["day=1/a", "day=2/b", "day=3/c"]);

    pipeline(&project, &[ARCHIVE]);
    project.put("work/clean.csv", "day,v\n3,c\n4,d\n");
    assert_eq!(
        archived(&project),
        ["day=1/a", "day=2/b", "day=3/c", "day=4/d"]
    );
}

#[test]
fn rows_that_a_file_has_mixed_stop_an_archive_with_no_partitions() {
    let project = TestProject::new();
    pipeline(
        &project,
        &[CLEAN, &ARCHIVE.replace("partition_by: [day], ", "")],
    );
    deliver(&project, 1, "a");
    deliver(&project, 2, "b");
    project.flumen(&["run"]);
    project.remove("in/1.csv");
    deliver(&project, 3, "c");
    project.refuses(&["run"], 1, &["would lose", "in/1.csv"]);
    assert_eq!(project.rows("archive"), ["1,a", "2,b"]);
}

#[test]
fn a_file_that_settle_holds_back_stays_in_a_total_without_the_state() {
    let project = TestProject::new();
    project.flow(&[
        "read: {path: in/, settle: 10m}",
        "group: {aggregate: {v: sum(v)}}",
        "write: total.csv",
    ]);
    let settle = |name: &str| {
        let file = File::open(project.root().join(name)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(3600))
            .unwrap();
    };
    deliver(&project, 1, "1");
    deliver(&project, 2, "20");
    deliver(&project, 3, "300");
    settle("in/1.csv");
    settle("in/2.csv");
    project.flumen(&["run"]);
    project.remove(".flumen").flumen(&["run"]);
    assert_eq!(project.text("total.csv"), "v\n21\n");

    deliver(&project, 2, "40");
    project
        .remove(".flumen")
        .refuses(&["run"], 1, &["in/2.csv", "settle"]);
    assert_eq!(project.text("total.csv"), "v\n21\n");
    settle("in/2.csv");
    project.flumen(&["run"]);
    assert_eq!(project.text("total.csv"), "v\n41\n");
}
