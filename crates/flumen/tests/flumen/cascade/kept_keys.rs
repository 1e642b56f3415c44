//! A step with keys sees only the files that remain. A folder with `old: keep` stops the run when
//! the step would have needed the rows that it keeps.

use crate::project::TestProject;

const BY_DAY: &str = "write: {path: archive/, format: csv, partition_by: [day], old: keep}";
const LATEST: &str = "top: {count: 1, by: [id], order: [v desc]}";

/// A project that has archived Monday's file, which has then made way for one with `row`.
fn monday_gone(steps: &[&str], row: &str) -> TestProject {
    let project = TestProject::new();
    project
        .put("drop/monday.csv", "day,id,v\nmon,1,10\nmon,2,20\n")
        .put("names.csv", "id,name,since\n1,A,0\n1,B,0\n2,C,0\n3,D,0\n")
        .flow(&[&["read: drop/*.csv"], steps].concat())
        .flumen(&["run"]);
    project
        .remove("drop/monday.csv")
        .put("drop/next.csv", format!("day,id,v\n{row}\n"));
    project
}

fn count(project: &TestProject) -> usize {
    project.rows("archive").len()
}

#[test]
fn a_key_of_a_kept_row_stops_the_run_and_any_other_is_stored() {
    let flows: [&[&str]; 7] = [
        &[LATEST],
        &["distinct: [id]", "rename: {id: key}"],
        &["distinct: [id]", "cast: {id: text}", "trap: bad.csv"],
        &["group: {by: [id], aggregate: {day: min(day), v: sum(v)}}"],
        &["derive: {total: sum(v) over (partition by id order by day)}"],
        &["sql: SELECT DISTINCT ON (id % 10) day, id % 10 AS digit FROM input"],
        &[
            "sql: WITH t AS (FROM input QUALIFY rank() OVER (PARTITION BY id ORDER BY v) = 1) \
             SELECT day, id AS key FROM t WHERE v < 15 UNION ALL SELECT day, id FROM t WHERE v >= 15",
        ],
    ];
    for steps in flows {
        let project = monday_gone(&[steps, &[BY_DAY]].concat(), "tue,2,30");
        let message = ["`drop/monday.csv`", "may need them", "in `day=tue/`"];
        project.refuses(&["run"], 1, &message);
        assert_eq!(count(&project), 2, "{steps:?}");
        project
            .put("drop/next.csv", "day,id,v\ntue,3,30\n")
            .flumen(&["run"]);
        assert_eq!(count(&project), 3, "{steps:?}");
    }
}

#[test]
fn a_key_that_decides_the_partition_is_compared_only_there() {
    let flows: [&[&str]; 3] = [
        &["distinct: [day, id]"],
        &["distinct: [day, id]", "derive: {day: upper(day)}"],
        &["derive: {n: 'row_number() over (partition by id, day order by v)'}"],
    ];
    for steps in flows {
        let project = monday_gone(&[steps, &[BY_DAY]].concat(), "tue,2,30\nmon,3,40");
        project.flumen(&["run"]);
        assert_eq!(count(&project), 4, "{steps:?}");
        project
            .remove("drop/next.csv")
            .put("drop/late.csv", "day,id,v\nmon,1,50\n")
            .refuses(&["run"], 1, &["`drop/monday.csv`", "a step by"]);
    }
}

#[test]
fn a_folder_with_no_partitions_stores_no_key_twice() {
    let archive = "write: {path: archive/, format: parquet, old: keep}";
    monday_gone(&["distinct: [id]", archive], "tue,2,30").refuses(&["run"], 1, &["a step by `id`"]);
}

#[test]
fn a_key_that_cannot_be_compared_stops_the_run() {
    let running = "derive: {total: sum(v) over (order by day)}";
    monday_gone(&[running, BY_DAY], "tue,3,30").refuses(&["run"], 1, &["over all the rows"]);
    monday_gone(&[LATEST, "drop: [id]", BY_DAY], "tue,3,30").refuses(&["run"], 1, &["by `id`"]);
}

#[test]
fn the_keys_of_lookups_and_assertions_do_not_count() {
    for step in [
        "join: {with: [{read: names.csv}, {distinct: [id]}], on: [id]}",
        "assert: {unique: [id]}",
        "sql: SELECT *, (SELECT count(*) FROM 'names.csv' n WHERE n.id < input.id) AS k FROM input",
        "sql: SELECT day, v, name FROM input ASOF JOIN 'names.csv' n ON input.id = n.id AND v >= since",
    ] {
        let project = monday_gone(&[step, BY_DAY], "tue,2,30");
        project.flumen(&["run"]);
        assert_eq!(count(&project), 3, "{step}");
    }
}

#[test]
fn rows_that_were_worked_out_together_may_share_a_key() {
    let project = TestProject::new();
    project
        .put("drop/monday.csv", "day,id,v\nmon,1,10\n")
        .put("drop/tuesday.csv", "day,id,v\ntue,1,20\n")
        .flow(&[
            "read: drop/*.csv",
            "top: {count: 2, by: [id], order: [v]}",
            BY_DAY,
        ])
        .flumen(&["run"]);
    project.remove("drop/monday.csv").flumen(&["run"]);
    assert_eq!(count(&project), 2);
}

#[test]
fn the_keys_that_all_grouping_sets_have_count() {
    let by_id = "sql: SELECT min(day) AS day, id, v FROM input GROUP BY id, ROLLUP (v)";
    monday_gone(&[by_id, BY_DAY], "tue,2,30").refuses(&["run"], 1, &["may need them"]);
    let by_day = "sql: SELECT day, id, sum(v) AS v FROM input GROUP BY day, ROLLUP (id)";
    let project = monday_gone(&[by_day, BY_DAY], "tue,2,30");
    project.flumen(&["run"]);
    assert_eq!(count(&project), 5);
}

#[test]
fn a_key_decides_a_partition_that_an_earlier_step_derived_from_it() {
    let steps = [
        "rename: {day: stamp}",
        "derive: {day: upper(stamp)}",
        "distinct: [stamp, id]",
        "group: {by: [day], aggregate: {v: sum(v)}}",
        BY_DAY,
    ];
    let project = monday_gone(&steps, "tue,2,30");
    project.flumen(&["run"]);
    assert_eq!(count(&project), 2);
}

#[test]
fn a_float_key_is_compared() {
    let steps = ["cast: {id: float}", "distinct: [id]", BY_DAY];
    let project = monday_gone(&steps, "tue,2,30");
    project.refuses(&["run"], 1, &["may need them"]);
    project
        .put("drop/next.csv", "day,id,v\ntue,3,30\n")
        .flumen(&["run"]);
    assert_eq!(count(&project), 3);
}

#[test]
fn a_field_that_an_edit_derives_from_a_key_does_not_hide_the_key() {
    monday_gone(&[LATEST, BY_DAY], "tue,2,30")
        .flow(&["read: drop/*.csv", LATEST, "derive: {odd: id % 2}", BY_DAY])
        .refuses(&["run"], 1, &["a step by `id`"]);
}

#[test]
fn a_join_of_the_input_with_itself_has_keys() {
    for step in [
        "sql: SELECT * FROM input WHERE (id, v) IN (SELECT id, max(v) FROM input GROUP BY id)",
        "sql: SELECT * FROM input a WHERE NOT EXISTS (FROM input b WHERE b.id = a.id AND b.v > a.v)",
        "sql: SELECT * FROM input a WHERE v = (SELECT max(v) FROM input b WHERE b.id = a.id)",
        "sql: SELECT * FROM input JOIN (SELECT id, max(v) AS v FROM input GROUP BY id) USING (id, v)",
    ] {
        let project = monday_gone(&[step, BY_DAY], "tue,2,30");
        project.refuses(&["run"], 1, &["`drop/monday.csv`", "may need them"]);
        project
            .put("drop/next.csv", "day,id,v\ntue,3,30\n")
            .flumen(&["run"]);
        assert_eq!(count(&project), 3, "{step}");
    }
}

#[test]
fn rows_outlive_the_file_of_their_partners_in_a_join_of_the_input_with_itself() {
    for join in [
        "JOIN input b ON a.day = b.day + 1",
        "LEFT JOIN input b ON a.day = b.day + 1",
        "JOIN (SELECT day, v FROM input UNION ALL SELECT day + 1, v FROM input) b ON a.day = b.day",
    ] {
        let query = format!("sql: SELECT a.day, a.v - b.v AS gain FROM input a {join}");
        let project = TestProject::new();
        project
            .put("drop/1.csv", "day,v\n1,10\n")
            .put("drop/2.csv", "day,v\n2,15\n")
            .flow(&["read: drop/*.csv", &query, BY_DAY])
            .flumen(&["run"]);
        project.remove("drop/1.csv").flumen(&["run"]);
        assert!(
            project.rows("archive").contains(&"day=2/5".into()),
            "{join}"
        );
        project
            .put("drop/3.csv", "day,v\n3,17\n")
            .refuses(&["run"], 1, &["`drop/1.csv`"]);
    }
}

#[test]
fn a_window_that_is_joined_back_to_its_input_has_not_the_keys_of_the_join() {
    for window in ["ORDER BY day", "PARTITION BY id ORDER BY day"] {
        let query = format!(
            "sql: SELECT day, id, total FROM input \
             JOIN (SELECT day, id, sum(v) OVER ({window}) AS total FROM input) b USING (day, id)"
        );
        let project = TestProject::new();
        project
            .put("drop/1.csv", "day,id,v\n1,7,10\n")
            .put("drop/2.csv", "day,id,v\n2,7,15\n")
            .flow(&["read: drop/*.csv", &query, BY_DAY])
            .flumen(&["run"]);
        project.remove("drop/1.csv").flumen(&["run"]);
        let rows = project.rows("archive");
        assert!(rows.contains(&"day=2/7,25".into()), "{window}");
        project
            .put("drop/3.csv", "day,id,v\n3,7,17\n")
            .refuses(&["run"], 1, &["`drop/1.csv`"]);
    }
}

#[test]
fn a_window_above_both_sides_of_a_join_leaves_it_its_keys() {
    let query = "sql: SELECT day, id, total FROM input \
                 JOIN (SELECT day, sum(v) AS total FROM input GROUP BY day) b USING (day)";
    let project = monday_gone(&[LATEST, query, BY_DAY], "tue,3,30");
    project.flumen(&["run"]);
    assert_eq!(count(&project), 3);
}

#[test]
fn a_kept_date_is_the_key_of_its_midnight() {
    let project = TestProject::new();
    project
        .put("drop/monday.csv", "day,id\nmon,2025-01-01\n")
        .flow(&["read: drop/*.csv", "distinct: [id]", BY_DAY])
        .flumen(&["run"]);
    project
        .remove("drop/monday.csv")
        .put("drop/next.csv", "day,id\ntue,2025-01-01 00:00:00\n")
        .refuses(&["run"], 1, &["a step by `id`"]);
}
