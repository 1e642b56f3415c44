//! A source of so many files that they are remembered, and their work is saved, in groups.

use std::time::Duration;

use serde_json::Value;

use crate::project::{TestProject, assert_contains};

const FILES: usize = 1500;

fn file(number: usize) -> String {
    format!("in/{number:04}.csv")
}

/// Runs, and checks the result against a query, which remembers nothing.
#[track_caller]
fn run(project: &TestProject) -> Value {
    let flow = project.run_one(&[]);
    let query = "SELECT k, sum(v) AS total FROM 'in/*.csv' WHERE v <> 13 GROUP BY k ORDER BY k";
    assert_eq!(project.text("out.csv"), project.flumen(&["sql", query]));
    flow
}

#[track_caller]
fn assert_reads_few(flow: &Value) {
    let [read, reused] = ["bytes_to_read", "bytes_reused"].map(|it| flow[it].as_u64().unwrap());
    assert!(read < reused, "{flow}");
}

#[test]
fn what_is_known_of_each_file_outlasts_its_summary() {
    let project = TestProject::new();
    for number in 0..FILES {
        let v = if number == 1203 { 13 } else { 20 + number };
        project.put(&file(number), format!("k,v\nk{},{v}\nk0,1\n", number % 3));
    }
    // Only the version of a file that is not brand new is trusted.
    std::thread::sleep(Duration::from_millis(2100));
    let group = "group: {by: [k], aggregate: {total: sum(v)}}";
    project.flow(&[
        "read: in/*.csv",
        "assert: v <> 13",
        "trap: bad.csv",
        group,
        "write: out.csv",
    ]);
    run(&project);

    // The bad row is among the saved work, and its file has moved down a place.
    project.put("in/0100b.csv", "k,v\nk9,5\n");
    assert_reads_few(&run(&project));
    assert_contains(&project.text("bad.csv"), &["in/1203.csv,2,"]);

    // A type widens and narrows again with the one file that needs it.
    project.put(&file(700), "k,v\nk1,0.25\n");
    run(&project);
    assert_contains(&project.text("out.csv"), &["k9,5.00"]);
    project.remove(&file(700));
    run(&project);
    assert_contains(&project.text("out.csv"), &["k9,5\n"]);

    // A message counts the files, and not their pools.
    let flow = project.put("in/9999.csv", "k,v,w\nk1,1,1\n").run_one(&[]);
    let lacking = format!("in/0000.csv and {} more", FILES - 1);
    assert_contains(&flow["notes"].to_string(), &[&lacking]);
    project.remove("in/9999.csv").remove(&file(1203));
    run(&project);
    project.rename(&file(10), "in/0010b.csv");
    assert_reads_few(&run(&project));
}

#[test]
fn a_group_of_files_is_read_again_for_a_changed_key() {
    let project = TestProject::new();
    for number in 0..FILES {
        let digits = |part: u64| (number as u64 * 99 + part).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let note = String::from_iter((0..20).map(|part| format!("x{:x}", digits(part))));
        project.put(&file(number), format!("id,note\n{number},{note}\n"));
    }
    let before = "derive: {before: lag(note) over (partition by id)}";
    project
        .flow(&["read: in/*.csv", before, "write: out.csv"])
        .flumen(&["run"]);
    let flow = project
        .put("in/9999.csv", "id,note\n600,again\n")
        .run_one(&[]);
    assert_contains(&flow["redone"].to_string(), &["other files that have one"]);
    assert_reads_few(&flow);
    project.flumen(&["verify"]);
}
