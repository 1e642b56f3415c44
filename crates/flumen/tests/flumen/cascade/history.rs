//! A folder may be the only place where some rows still exist: which of its parts a run keeps,
//! which it drops, and when it stops to ask.

use std::fs;

use crate::project::TestProject;

/// A project that has archived Monday's file, which has then made way for Tuesday's.
fn monday_gone(steps: &[&str]) -> TestProject {
    let project = TestProject::new();
    project
        .put("drop/monday.csv", "day,v\nmon,1.5\n")
        .put("names.csv", "day,name\nmon,M\ntue,T\n");
    project
        .flow(&[&["read: drop/*.csv"], steps].concat())
        .flumen(&["run"]);
    project
        .remove("drop/monday.csv")
        .put("drop/tuesday.csv", "day,v\ntue,2\n");
    project
}

/// Sets the option `old` of the write to `archive/`.
fn set_old<'a>(project: &'a TestProject, old: &str) -> &'a TestProject {
    project.edit(
        "flumen.yaml",
        "path: archive/",
        &format!("old: {old}, path: archive/"),
    )
}

const ARCHIVE: &str = "write: {path: archive/, format: csv}";
const BY_DAY: &str = "write: {path: archive/, format: csv, partition_by: [day]}";
const DAILY_TOTALS: &str = "group: {by: [day], aggregate: {v: sum(v)}}";

#[test]
fn a_run_asks_before_it_drops_rows() {
    let project = monday_gone(&[ARCHIVE]);
    project.refuses(
        &["run"],
        1,
        &["`drop/monday.csv`", "`old: keep`", "`old: drop`"],
    );
    assert_eq!(project.rows("archive"), ["mon,1.5"]);
    set_old(&project, "drop").flumen(&["run"]);
    assert_eq!(project.rows("archive"), ["tue,2"]);
}

#[test]
fn what_is_kept_outlives_the_state_and_keeps_its_own_types_and_format() {
    let project = monday_gone(&[ARCHIVE]);
    set_old(&project, "keep").flumen(&["run"]);
    project.flumen(&["verify"]);
    project
        .remove(".flumen")
        .edit("flumen.yaml", "format: csv", "format: parquet")
        .flumen(&["run", "--force"]);
    assert_eq!(
        project.flumen(&["sql", "SELECT day, v * 2 AS v FROM 'archive/'"]),
        "day,v\nmon,3.0\ntue,4.0\n"
    );
}

#[test]
fn a_file_that_comes_back_or_is_renamed_is_not_there_twice() {
    let project = monday_gone(&[ARCHIVE]);
    set_old(&project, "keep").flumen(&["run"]);
    project
        .rename("drop/tuesday.csv", "drop/tues.csv")
        .put("drop/monday.csv", "day,v\nmon,7\n")
        .remove(".flumen");
    project.flumen(&["run"]);
    assert_eq!(project.rows("archive"), ["mon,7", "tue,2"]);
}

#[test]
fn a_file_is_known_by_its_content_unless_its_name_is_in_its_rows() {
    let project = monday_gone(&[ARCHIVE]);
    set_old(&project, "keep").flumen(&["run"]);
    project
        .put("drop/monday-again.csv", "day,v\nmon,1.5\n")
        .flumen(&["run"]);
    assert_eq!(project.rows("archive"), ["mon,1.5", "tue,2.0"]);

    let named = TestProject::new();
    named
        .put("drop/1.csv", "v\n1\n")
        .flow(&["read: {path: drop/, file_field: file}", ARCHIVE])
        .flumen(&["run"]);
    named
        .rename("drop/1.csv", "drop/2.csv")
        .refuses(&["run"], 1, &["`drop/1.csv`"]);
}

#[test]
fn a_part_that_the_user_deletes_is_let_go_and_one_that_they_edit_stops_the_run() {
    let project = monday_gone(&[ARCHIVE]);
    set_old(&project, "keep").flumen(&["run"]);
    let monday = &project.parts("archive")[0];
    fs::write(monday, "day,v\nmon,9.5\n").unwrap();
    project.refuses(&["run"], 1, &["is not as it was written"]);
    project
        .remove(".flumen")
        .refuses(&["run"], 1, &["is not as it was written"]);
    assert_eq!(project.rows("archive"), ["mon,9.5", "tue,2"]);
    fs::remove_file(monday).unwrap();
    project.flumen(&["run"]);
    assert_eq!(
        project.flumen(&["sql", "SELECT day FROM 'archive/'"]),
        "day\ntue\n"
    );
}

#[test]
fn partitions_of_other_parameters_are_history() {
    let project = TestProject::new();
    project.put("in.csv", "day,v\n1,a\n2,b\n").flow(&[
        "read: in.csv",
        "filter: day = $day",
        BY_DAY,
    ]);
    project
        .edit("flumen.yaml", "flows:", "params: {day: 1}\nflows:")
        .flumen(&["run"]);
    project.refuses(
        &["run", "-p", "day=2"],
        1,
        &["`day=1/`", "with `day` as 1", "`old: keep`"],
    );
    set_old(&project, "keep").flumen(&["run", "-p", "day=2"]);
    project.edit("in.csv", "a\n2,b", "c\n2,d").flumen(&["run"]);
    assert_eq!(project.rows("archive"), ["day=1/c", "day=2/b"]);
}

#[test]
fn a_join_and_daily_totals_keep_history_too() {
    let join = "join: {with: [{read: names.csv}], on: [day]}";
    let cases = [
        (vec![join, ARCHIVE], ["mon,1.5,M", "tue,2,T"]),
        (vec![DAILY_TOTALS, BY_DAY], ["day=mon/1.5", "day=tue/2"]),
    ];
    for (steps, expected) in cases {
        let project = monday_gone(&steps);
        project.refuses(&["run"], 1, &["`drop/monday.csv`"]);
        set_old(&project, "keep").flumen(&["run"]);
        project.flumen(&["run", "--force"]);
        assert_eq!(project.rows("archive"), expected);
    }
}

/// A project that has archived the files `a` and `b` through `step`, and has then lost `a`.
fn a_gone(step: &str) -> TestProject {
    let project = TestProject::new();
    project
        .put("drop/a.csv", "v\n1\n")
        .put("drop/b.csv", "v\n2\n")
        .flow(&["read: drop/", step, ARCHIVE])
        .flumen(&["run"]);
    project.remove("drop/a.csv");
    project
}

#[test]
fn rows_that_share_their_parts_cannot_be_kept_so_they_are_not_dropped_either() {
    let project = a_gone("sort: [v]");
    project.refuses(&["run"], 1, &[]);
    project.put("drop/c.csv", "v\n3\n").remove(".flumen");
    set_old(&project, "keep").refuses(&["run"], 1, &["cannot keep"]);
    assert_eq!(project.rows("archive").len(), 2);
}

#[test]
fn a_summary_is_replaced_unasked_and_kept_once_all_its_files_have_gone() {
    let project = a_gone("group: {aggregate: {v: sum(v)}}");
    project.flumen(&["run"]);
    project.put("drop/c.csv", "v\n3\n").remove("drop/b.csv");
    set_old(&project, "keep").flumen(&["run"]);
    assert_eq!(project.rows("archive").len(), 2);
}

#[test]
fn a_query_is_a_summary_by_its_plan_and_not_by_its_spelling() {
    for summary in [
        "sql: SELECT sum(v) AS v FROM input",
        "sql: WITH t AS (SELECT v % 1 AS v FROM input GROUP BY 1) SELECT * FROM t",
    ] {
        a_gone(summary).flumen(&["run"]);
    }
    let copy = "sql: SELECT v FROM input WHERE v IN (SELECT v FROM input GROUP BY v)";
    a_gone(copy).refuses(&["run"], 1, &["would lose"]);
}

#[test]
fn a_file_that_an_edit_leaves_out_is_not_lost() {
    let project = TestProject::new();
    project
        .put("a.csv", "v\n1\n")
        .put("b.csv", "v\n2\n")
        .flow(&["read: a.csv", ARCHIVE])
        .flumen(&["run"]);
    project
        .edit("flumen.yaml", "a.csv", "b.csv")
        .flumen(&["run"]);
    assert_eq!(project.rows("archive"), ["2"]);
}

#[test]
fn a_part_that_its_flow_writes_anew_is_the_same_input() {
    let project = TestProject::new();
    project
        .put("drop/a.csv", "v\n1\n")
        .put("drop/b.csv", "v\n2\n")
        .put(
            "flumen.yaml",
            "flows:
           recent: [{read: drop/}, {write: {path: recent/, format: csv, old: drop}}]
           all: [{read: recent/}, {write: {path: archive/, format: csv, old: keep}}]",
        );
    project.flumen(&["run"]);
    project
        .remove("drop/a.csv")
        .put("drop/b.csv", "v\n3\n")
        .flumen(&["run"]);
    assert_eq!(project.rows("archive"), ["1", "3"]);
}

#[test]
fn a_query_asks_too() {
    let project = TestProject::new();
    let query = [
        "sql",
        "SELECT * FROM 'drop/*.csv'",
        "-o",
        "archive/",
        "--format",
        "csv",
    ];
    project.put("drop/a.csv", "v\n1\n").flumen(&query);
    project.put("drop/b.csv", "v\n2\n").flumen(&query);
    project
        .remove("drop/a.csv")
        .refuses(&query, 1, &["`drop/a.csv`"]);
    assert_eq!(project.rows("archive"), ["1", "2"]);
}

#[test]
fn a_kept_partition_outlives_its_parameters_coming_round_again() {
    let project = TestProject::new();
    project
        .put("drop/a.csv", "day,v\n1,5\n")
        .put("drop/b.csv", "day,v\n2,6\n");
    set_old(
        project.flow(&["read: drop/", "filter: day = $day", DAILY_TOTALS, BY_DAY]),
        "keep",
    );
    project
        .edit("flumen.yaml", "flows:", "params: {day: 1}\nflows:")
        .flumen(&["run"]);
    project.flumen(&["run", "-p", "day=2"]);
    project.remove("drop/a.csv").flumen(&["run"]);
    assert_eq!(project.rows("archive"), ["day=1/5", "day=2/6"]);
    project.flumen(&["run", "-p", "day=2"]);
    assert_eq!(project.rows("archive"), ["day=1/5", "day=2/6"]);
}

#[test]
fn kept_totals_are_neither_doubled_nor_replaced_by_a_late_row() {
    let project = TestProject::new();
    for day in 1..=3 {
        project.put(&format!("drop/{day}.csv"), format!("day,v\n{day},10\n"));
    }
    set_old(project.flow(&["read: drop/", DAILY_TOTALS, BY_DAY]), "keep").flumen(&["run"]);
    project
        .rename("drop/1.csv", "1.csv")
        .remove("drop/2.csv")
        .flumen(&["run"]);
    project.rename("1.csv", "drop/1.csv").flumen(&["run"]);
    project.put("drop/late.csv", "day,v\n2,1\n").refuses(
        &["run"],
        1,
        &["the totals in `day=2/`", "`drop/2.csv`"],
    );
    assert_eq!(
        project.rows("archive"),
        ["day=1/10", "day=2/10", "day=3/10"]
    );
}

#[test]
fn a_group_beside_the_rows_makes_no_summary_of_them() {
    let join = "join: {with: [{read: w.csv}, {group: {by: [k], aggregate: {w: sum(w)}}}], on: [k]}";
    for step in [join, "sql: SELECT v, 1 AS \"group\" FROM input"] {
        let project = TestProject::new();
        project
            .put("drop/a.csv", "k,v\nx,1\n")
            .put("drop/b.csv", "k,v\nx,2\n")
            .put("w.csv", "k,w\nx,1\n");
        project
            .flow(&["read: drop/", step, "sort: [v]", ARCHIVE])
            .flumen(&["run"]);
        project
            .remove("drop/a.csv")
            .refuses(&["run"], 1, &["`drop/a.csv`"]);
    }
}

#[test]
fn parts_that_their_flow_has_rearranged_are_not_lost() {
    let project = TestProject::new();
    project
        .put("drop/a.csv", "day,v\n1,1\n")
        .put("drop/b.csv", "day,v\n2,2\n")
        .put(
            "flumen.yaml",
            "flows:
           clean:
             - read: drop/
             - {filter: v > 0}
             - write: {path: clean/, format: csv, partition_by: [day]}
           all: [{read: clean/}, {write: {path: archive/, format: csv, old: keep}}]",
        );
    project.flumen(&["run"]);
    project.put("drop/a.csv", "day,v\n3,1\n").flumen(&["run"]);
    assert_eq!(project.rows("archive"), ["2,2", "3,1"]);
    project
        .edit("flumen.yaml", "{filter: v > 0}", "{sort: [v]}")
        .flumen(&["run", "clean"]);
    project
        .edit("flumen.yaml", "{sort: [v]}", "{filter: v > 1}")
        .flumen(&["run"]);
    assert_eq!(project.rows("archive"), ["2,2"]);
}

#[test]
fn a_file_that_settle_holds_back_keeps_its_parts() {
    let project = TestProject::new();
    project
        .put("drop/a.csv", "v\n1\n")
        .put("drop/b.csv", "v\n2\n");
    for name in ["drop/a.csv", "drop/b.csv"] {
        fs::File::open(project.root().join(name))
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH)
            .unwrap();
    }
    project
        .flow(&["read: {path: drop/, settle: 1h}", ARCHIVE])
        .flumen(&["run"]);
    project.put("drop/a.csv", "v\n3\n").flumen(&["run"]);
    assert_eq!(project.rows("archive"), ["1", "2"]);
}

#[test]
fn an_empty_inbox_leaves_the_archive_as_it_is() {
    for (write, expected) in [(ARCHIVE, "mon,1"), (BY_DAY, "day=mon/1")] {
        let project = TestProject::new();
        set_old(
            project.flow(&["read: {path: drop/*.csv, optional: true}", write]),
            "keep",
        )
        .flumen(&["run"]);
        project.put("drop/a.csv", "day,v\nmon,1\n").flumen(&["run"]);
        project.remove("drop/a.csv").flumen(&["run"]);
        assert_eq!(project.rows("archive"), [expected]);
    }
}

#[test]
fn an_only_input_of_no_bytes_leaves_the_archive_as_it_is() {
    for (write, expected) in [
        (ARCHIVE, ["mon,1", "tue,2"]),
        (BY_DAY, ["day=mon/1", "day=tue/2"]),
    ] {
        let project = TestProject::new();
        set_old(
            project.flow(&["read: today.csv", "filter: v > 0", write]),
            "keep",
        );
        for content in ["", "day,v\nmon,1\n", "", "day,v\ntue,2\n"] {
            project.put("today.csv", content).flumen(&["run"]);
        }
        let mut rows = project.rows("archive");
        rows.sort();
        assert_eq!(rows, expected);
    }
}

#[test]
fn an_optional_source_with_no_file_has_the_fields_that_the_steps_name() {
    let project = TestProject::new();
    project.flow(&[
        "read: {path: drop/*.csv, optional: true}",
        "filter: v > 1",
        DAILY_TOTALS,
        "write: out.csv",
    ]);
    project.flumen(&["run"]);
    assert_eq!(project.text("out.csv"), "day,v\n");
}

#[test]
fn parts_sort_as_their_inputs_do() {
    let project = TestProject::new();
    project
        .put("drop/a.csv", "v\n1\n")
        .put("drop/a/b.csv", "v\n2\n")
        .put("drop/a0.csv", "v\n3\n");
    project.flow(&["read: drop/", ARCHIVE]).flumen(&["run"]);
    assert_eq!(project.rows("archive"), ["1", "2", "3"]);
}
