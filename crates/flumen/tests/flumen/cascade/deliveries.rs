//! How an archive tells deliveries apart, what it sets aside, and what it must not store.

use std::fs;
use std::io::{Cursor, Write};
use std::os::unix::fs::PermissionsExt;
use std::time::UNIX_EPOCH;

use crate::project::TestProject;

const KEEP: &str = "write: {path: archive/, format: csv, old: keep}";
const KEEP_BY_DAY: &str = "write: {path: archive/, format: csv, partition_by: [day], old: keep}";

/// Two pipelines that archive `drop/`: one directly, and one through another flow's folder.
fn direct_and_staged() -> [String; 2] {
    let read = "{read: {path: drop/, format: csv}}";
    let write = "{write: {path: staged/, format: csv, old: drop}}";
    [
        format!("flows:\n  archive: [{read}, {{{KEEP}}}]\n"),
        format!(
            "flows:\n  staged: [{read}, {write}]\n  archive: [{{read: staged/}}, {{{KEEP}}}]\n"
        ),
    ]
}

fn make_old(project: &TestProject, name: &str) {
    let file = fs::File::open(project.root().join(name)).unwrap();
    file.set_modified(UNIX_EPOCH).unwrap();
}

#[test]
fn a_correction_is_set_aside_until_clean_finds_it_30_days_old() {
    let project = TestProject::new();
    project.flow(&["read: drop/", KEEP]);
    project.put("drop/a.csv", "v\n1\n").flumen(&["run"]);
    project.put("drop/a.csv", "v\n1\n2").flumen(&["run"]);
    assert!(!project.has(".archive.bak"), "the file has only grown");
    project
        .put("drop/a.csv", "v\n1\n25\n")
        .says(&["run"], &[".archive.bak"]);
    project.flumen(&["clean"]);
    assert_eq!(project.rows("archive"), ["1", "25"]);
    assert_eq!(
        project.flumen(&["sql", "SELECT * FROM '.archive.bak/'"]),
        "v\n1\n2\n"
    );

    let aside = fs::read_dir(project.root().join(".archive.bak")).unwrap();
    let aside = aside.flatten().next().unwrap().path();
    fs::rename(&aside, aside.with_file_name("20200101T000000Z-00000000")).unwrap();
    project.flumen(&["clean"]);
    assert!(!project.has(".archive.bak"));
}

#[test]
fn equal_files_that_are_there_together_both_stay() {
    let project = TestProject::new();
    project
        .put("drop/a.csv", "v\n1\n")
        .put("drop/b.csv", "v\n1\n");
    project.flow(&["read: drop/", KEEP]).flumen(&["run"]);
    project.remove("drop/a.csv").flumen(&["run"]);
    assert_eq!(project.rows("archive"), ["1", "1"]);
}

#[test]
fn a_file_that_is_copied_and_removed_a_night_later_is_archived_once() {
    for copy in ["drop/done/a.csv", "drop/a.csv.1"] {
        for pipeline in direct_and_staged() {
            let project = TestProject::new();
            project.put("flumen.yaml", pipeline.as_str());
            project.put("drop/a.csv", "v\n1\n").flumen(&["run"]);
            project.put(copy, "v\n1\n").flumen(&["run"]);
            project.remove("drop/a.csv").flumen(&["run"]);
            assert_eq!(project.rows("archive"), ["1"], "{copy}\n{pipeline}");
        }
    }
}

#[test]
fn a_file_that_grows_and_gets_any_other_name_is_archived_once() {
    for name in ["drop/done/export-01.csv", "drop/export-02.csv"] {
        for pipeline in direct_and_staged() {
            let project = TestProject::new();
            project.put("flumen.yaml", pipeline.as_str());
            project.put("drop/export-01.csv", "v\n1\n").flumen(&["run"]);
            project
                .remove("drop")
                .put(name, "v\n1\n2\n")
                .flumen(&["run"]);
            assert_eq!(project.rows("archive"), ["1", "2"], "{name}\n{pipeline}");
            assert!(!project.has(".archive.bak"));
        }
    }
}

#[test]
fn a_log_that_was_read_in_the_middle_of_a_line_and_then_rotated_is_archived_once() {
    let project = TestProject::new();
    project.flow(&["read: {path: logs/, format: csv}", KEEP_BY_DAY]);
    project
        .put("logs/app", "day,v\n1,start\n1,sto")
        .flumen(&["run"]);
    project.put("logs/app.1", "day,v\n1,start\n1,stop\n");
    project.put("logs/app", "day,v\n2,start\n").flumen(&["run"]);
    assert_eq!(
        project.rows("archive"),
        ["day=1/start", "day=1/stop", "day=2/start"]
    );
}

#[test]
fn the_days_that_a_moving_window_has_left_are_kept() {
    let direct = format!("flows:\n  archive: [{{read: week.csv}}, {{{KEEP_BY_DAY}}}]\n");
    let staged = direct.replace("week.csv", "staged/")
        + "  staged: [{read: week.csv}, {write: {path: staged/, format: csv, partition_by: [day]}}]\n";
    for pipeline in [direct, staged] {
        let project = TestProject::new();
        project.put("flumen.yaml", pipeline);
        for rows in ["8,a\n9,b\n", "9,B\n10,c\n", "10,c\n11,d\n"] {
            project
                .put("week.csv", format!("day,v\n{rows}"))
                .flumen(&["run"]);
        }
        assert_eq!(
            project.rows("archive"),
            ["day=10/c", "day=11/d", "day=8/a", "day=9/B"]
        );
        // The window has not moved on, so this corrects a day.
        project
            .put("week.csv", "day,v\n11,c\n11,d\n")
            .flumen(&["run"]);
        assert_eq!(
            project.rows("archive"),
            ["day=11/c", "day=11/d", "day=8/a", "day=9/B"]
        );
    }
}

#[test]
fn a_file_that_is_still_there_keeps_the_rows_that_an_earlier_parameter_selected() {
    let project = TestProject::new();
    project.flow(&["read: drop/", "filter: day = $day", KEEP]);
    project.edit("flumen.yaml", "flows:", "params: {day: 1}\nflows:");
    let night = |day: &str| {
        project.flumen(&["run", "-p", &format!("day={day}")]);
        project.rows("archive")
    };
    project
        .put("drop/1.csv", "day,v\n1,a\n")
        .put("drop/2.csv", "day,v\n2,b\n");
    night("1");
    assert_eq!(night("2"), ["1,a", "2,b"]);
    project.put("drop/1.csv", "day,v\n1,A\n");
    assert_eq!(night("2"), ["1,a", "2,b"]);
    assert_eq!(night("1"), ["1,A", "2,b"]);

    // One file's rows in one partition cannot be told apart by their parameters.
    project.remove("drop").remove(".archive.bak");
    project.put("drop/late.csv", "day,v\n3,c\n4,d\n");
    night("3");
    assert_eq!(night("4"), ["1,A", "2,b", "4,d"]);
    assert_eq!(
        project.flumen(&["sql", "SELECT v FROM '.archive.bak/'"]),
        "v\nc\n"
    );
}

#[test]
fn the_clock_names_partitions_but_a_timestamp_on_each_row_does_not() {
    let snapshots = TestProject::new();
    snapshots.put("stock.csv", "v\n1\n");
    snapshots.flow(&[
        "read: stock.csv",
        "derive: {day: current_date}",
        KEEP_BY_DAY,
    ]);
    // At any instant, these two zones are on different days.
    snapshots.edit("flumen.yaml", "flows:", "timezone: Etc/GMT+12\nflows:");
    snapshots.flumen(&["run"]);
    snapshots.edit("flumen.yaml", "GMT+12", "GMT-14");
    snapshots.put("stock.csv", "v\n2\n").flumen(&["run"]);
    assert_eq!(snapshots.rows("archive").len(), 2);

    let stamped = TestProject::new();
    stamped.flow(&["read: a.csv", "derive: {loaded: now()}", KEEP_BY_DAY]);
    stamped.put("a.csv", "day,v\n1,1\n2,2\n").flumen(&["run"]);
    stamped.put("a.csv", "day,v\n2,1\n2,2\n").flumen(&["run"]);
    assert!(!stamped.has("archive/day=1"));
}

#[test]
fn totals_stay_as_their_files_expire_one_by_one() {
    let project = TestProject::new();
    project
        .put("drop/a.csv", "day,v\n1,10\n")
        .put("drop/b.csv", "day,v\n1,5\n");
    let totals = "group: {by: [day], aggregate: {v: sum(v)}}";
    project
        .flow(&["read: drop/", totals, KEEP_BY_DAY])
        .flumen(&["run"]);
    project.remove("drop/a.csv").flumen(&["run"]);
    project.put("drop/c.csv", "day,v\n2,0.5\n").flumen(&["run"]);
    project.flumen(&["verify"]);
    assert_eq!(project.rows("archive"), ["day=1/15", "day=2/0.5"]);
    project.put("drop/d.csv", "day,v\n1,1\n");
    project.refuses(&["run"], 1, &["the totals in `day=1/`", "`drop/a.csv`"]);
    project.put("drop/a.csv", "day,v\n1,10\n").flumen(&["run"]);
    assert_eq!(project.rows("archive"), ["day=1/16.0", "day=2/0.5"]);
}

#[test]
fn a_lookup_may_be_replaced_but_not_take_rows_with_it() {
    let project = TestProject::new();
    project
        .put("drop/a.csv", "k\nx\ny\n")
        .put("names/1.csv", "k,name\nx,old\ny,Y\n");
    project.flow(&[
        "read: drop/",
        "join: {with: [{read: names/}], on: [k]}",
        KEEP,
    ]);
    project.flumen(&["run"]);
    project
        .remove("names/1.csv")
        .put("names/2.csv", "k,name\nx,new\ny,Y\n");
    project.says(&["run"], &[".archive.bak"]);
    project
        .remove("names/2.csv")
        .put("names/3.csv", "k,name\nx,new\n");
    project.refuses(&["run"], 1, &["joined with `names/2.csv`"]);
    assert_eq!(project.rows("archive"), ["x,new", "y,Y"]);
}

#[test]
fn a_corrected_lookup_stops_the_run_if_it_changes_a_partition_that_is_kept_whole() {
    let project = TestProject::new();
    project
        .put("drop/a.csv", "day,v\n1,10\n")
        .put("drop/b.csv", "day,v\n1,5\n")
        .put("rates.csv", "day,rate\n1,2\n");
    project.flow(&[
        "read: drop/",
        "join: {with: [{read: rates.csv}], on: [day]}",
        "group: {by: [day], aggregate: {total: sum(v * rate)}}",
        KEEP_BY_DAY,
    ]);
    project.flumen(&["run"]);
    project.remove("drop/a.csv").flumen(&["run"]);
    project
        .put("rates.csv", "day,rate\n1,2\n2,3\n")
        .flumen(&["run"]);
    project.put("rates.csv", "day,rate\n1,9\n2,3\n");
    project.refuses(&["run"], 1, &["the totals in `day=1/`", "`drop/a.csv`"]);
    assert_eq!(project.rows("archive"), ["day=1/30"]);
}

#[test]
fn a_removed_lookup_stops_the_run_if_it_changes_a_partition_that_is_kept_whole() {
    let project = TestProject::new();
    project
        .put("drop/a.csv", "day,item,v\n1,x,10\n")
        .put("drop/b.csv", "day,item,v\n1,y,5\n")
        .put("rates/x.csv", "item,rate\nx,2\n")
        .put("rates/y.csv", "item,rate\ny,3\n")
        .put("rates/z.csv", "item,rate\nz,4\n");
    project.flow(&[
        "read: drop/",
        "join: {with: [{read: rates/}], on: [item], how: left}",
        "group: {by: [day], aggregate: {total: 'sum(v * coalesce(rate, 1))'}}",
        KEEP_BY_DAY,
    ]);
    project.flumen(&["run"]);
    project.remove("drop/a.csv").flumen(&["run"]);
    project.remove("rates/z.csv").flumen(&["run"]);
    project.remove("rates/y.csv");
    project.refuses(&["run"], 1, &["the totals in `day=1/`", "`drop/a.csv`"]);
    assert_eq!(project.rows("archive"), ["day=1/35"]);
}

#[test]
fn an_archive_follows_the_parameters_and_corrections_of_the_flow_above_it() {
    for old in ["drop", "keep"] {
        let project = TestProject::new();
        let pipeline = format!(
            "params: {{day: 1}}\nflows:
              staged:
                - read: stock.csv
                - derive: {{day: $day}}
                - write: {{path: staged/, format: csv, partition_by: [day], old: {old}}}
              archive: [{{read: staged/}}, {{{KEEP}}}]"
        );
        project.put("flumen.yaml", pipeline);
        for (day, stock) in [(1, 10), (2, 20), (3, 20), (1, 11)] {
            project.put("stock.csv", format!("v\n{stock}\n"));
            project.flumen(&["run", "-p", &format!("day={day}")]);
        }
        assert_eq!(project.rows("archive"), ["11,1", "20,2", "20,3"], "{old}");
    }
}

#[test]
fn trapped_rows_stay_once_and_as_long_as_the_good_rows() {
    let project = TestProject::new();
    project.flow(&["read: today.csv", "trap: bad.csv", KEEP_BY_DAY]);
    project
        .put("today.csv", "day,v\n1,1\nfirst,bad,row\n")
        .flumen(&["run"]);
    project
        .put("today.csv", "day,v\n2,2\nsecond,bad,row\n")
        .flumen(&["run"]);
    assert_eq!(project.run_one(&["--force"])["rows_trapped"], 1);
    project.flumen(&["verify"]);
    let count = |word| project.text("bad.csv").matches(word).count();
    assert_eq!((count("first,"), count("second,")), (1, 1));
    project.remove("archive/day=1").flumen(&["run"]);
    assert_eq!((count("first,"), count("second,")), (0, 1));
}

#[test]
fn trapped_rows_outlive_a_file_with_no_good_row_and_a_part_of_another_flow() {
    for input in ["drop/", "staged/"] {
        let project = TestProject::new();
        let pipeline = format!(
            "flows:
              staged: [{{read: drop/}}, {{write: {{path: staged/, format: csv, old: drop}}}}]
              archive: [{{read: {input}}}, {{assert: v > 0}}, {{trap: bad.csv}}, {{{KEEP}}}]"
        );
        let first = if input == "drop/" {
            "v\n-77\n"
        } else {
            "v\n-77\n1\n"
        };
        project.put("drop/a.csv", first).put("drop/b.csv", "v\n2\n");
        project.put("flumen.yaml", pipeline).flumen(&["run"]);
        project.remove("drop/a.csv").flumen(&["run"]);
        project.put("drop/c.csv", "v\n3\n").flumen(&["run"]);
        let trapped = project.text("bad.csv");
        assert_eq!(
            trapped.lines().filter(|row| row.contains("-77")).count(),
            1,
            "{input}"
        );
    }
}

#[test]
fn a_file_that_moves_into_a_zip_is_archived_once() {
    let project = TestProject::new();
    project
        .put("drop/a.csv", "v\n1\n")
        .flow(&["read: drop/", KEEP])
        .flumen(&["run"]);
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in [("a.csv", "v\n1\n"), ("b.csv", "v\n2\n")] {
        zip.start_file(name, zip::write::SimpleFileOptions::default())
            .unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    }
    project.put("drop/all.zip", zip.finish().unwrap().into_inner());
    project.remove("drop/a.csv").flumen(&["run"]);
    assert_eq!(project.rows("archive"), ["1", "2"]);
}

#[test]
fn a_trap_that_catches_every_row_fails_unless_it_has_a_max() {
    let project = TestProject::new();
    project.put("a.csv", "v\nx\ny\n");
    project.flow(&[
        "read: a.csv",
        "cast: {v: int}",
        "trap: bad.csv",
        "write: out.csv",
    ]);
    project.refuses(&["run"], 1, &["all 2 rows are bad", "`max`"]);
    project
        .edit("flumen.yaml", "bad.csv", "{path: bad.csv, max: 2}")
        .flumen(&["run"]);
}

#[test]
fn a_folder_belongs_to_its_pipeline_whose_flows_may_be_renamed() {
    let project = TestProject::new();
    project.put("a.csv", "v\n1\n2\n");
    project
        .flow(&["read: a.csv", "filter: v = 1", KEEP])
        .flumen(&["run"]);
    let other = project.text("flumen.yaml").replace("v = 1", "v = 2");
    project.put("other.yaml", &other);
    let run_other = ["run", "-f", "other.yaml"];
    project.refuses(
        &run_other,
        1,
        &["belongs to the flow `main` of `flumen.yaml`"],
    );
    project.put(
        "flumen.yaml",
        other.replace("main", "renamed").replace("= 2", "> 0"),
    );
    project.flumen(&["run"]);
    project
        .edit("archive/_flumen.json", "\"flow\": \"renamed\",", "")
        .flumen(&run_other);
    assert_eq!(project.rows("archive"), ["2"]);
}

#[test]
fn a_file_that_settle_holds_back_stays_in_a_total() {
    for write in ["write: out.csv", "write: {path: out/, format: csv}"] {
        let project = TestProject::new();
        for (name, content) in [("drop/a.csv", "v\n1\n"), ("drop/b.csv", "v\n20\n")] {
            make_old(project.put(name, content), name);
        }
        let read = "read: {path: drop/, settle: 1h}";
        project
            .flow(&[read, "group: {aggregate: {v: sum(v)}}", write])
            .flumen(&["run"]);
        let total = || {
            project.flumen(&[
                "sql",
                if project.has("out") {
                    "SELECT * FROM 'out/'"
                } else {
                    "SELECT * FROM 'out.csv'"
                },
            ])
        };
        project.put("drop/b.csv", "v\n20\n3").attempt(&["run"]);
        assert_eq!(total(), "v\n21\n");
        make_old(project.put("drop/c.csv", "v\n400\n"), "drop/c.csv");
        project.refuses(&["run"], 1, &["`drop/b.csv`", "`settle`"]);
        make_old(project.put("drop/b.csv", "v\n20\n30\n"), "drop/b.csv");
        project.flumen(&["run"]);
        assert_eq!(total(), "v\n451\n");
    }
}

#[test]
fn the_state_keeps_itself_from_git_and_other_users_but_leaves_the_users_folder_alone() {
    let project = TestProject::new();
    project
        .put("a.csv", "v\n1\n")
        .flow(&["read: a.csv", "write: out.csv"])
        .flumen(&["run"]);
    project
        .put("work/notes.txt", "mine")
        .edit("flumen.yaml", "flows:", "state: work\nflows:");
    project.flumen(&["run"]);
    assert!(!project.has("work/.gitignore"));
    for folder in [".flumen", "work/cascades"] {
        assert!(
            project
                .text(&format!("{folder}/.gitignore"))
                .ends_with("\n*\n")
        );
        let mode = fs::metadata(project.root().join(folder))
            .unwrap()
            .permissions()
            .mode();
        assert_eq!(mode & 0o077, 0);
    }
}

#[test]
fn optional_does_not_take_files_behind_a_broken_link_for_absent() {
    let project = TestProject::new();
    std::os::unix::fs::symlink("unmounted", project.root().join("disk")).unwrap();
    for path in ["disk", "disk/in/a.csv", "disk/*.csv"] {
        let read = format!("read: {{path: '{path}', optional: true}}");
        project.flow(&[&read, "select: [id]", "write: out.csv"]);
        project.refuses(&["run"], 1, &["disk` is a broken link"]);
    }
}
