//! A `command` with `per_file` runs once for each input file, and again only when that changes.

use std::fs;

use crate::project::TestProject;

/// Adds each file's row count to its rows, and notes that it ran.
const SCRIPT: &str = r#"echo run >> runs.log
awk 'NR == 1 { print $0 ",n"; next } { rows[NR] = $0 }
     END { for (i = 2; i <= NR; i++) print rows[i] "," NR - 1 }'
"#;
const COMMAND: &str = "command: {run: [sh, count.sh], per_file: true}";
const FOLDER: &str = "write: {path: out/, format: csv, old: keep}";

fn project(steps: &[&str]) -> TestProject {
    let project = TestProject::new();
    project
        .put("count.sh", SCRIPT)
        .put("in/a.csv", "v\n1\n2\n3\n")
        .put("in/c.csv", "v\n4\n")
        .flow(&[&["read: in/*.csv"], steps].concat());
    project
}

/// Runs, and returns how often the program ran.
fn runs(project: &TestProject) -> usize {
    project.put("runs.log", "");
    project.flumen(&["run", "--parallelism", "4"]);
    project.text("runs.log").lines().count()
}

#[test]
fn the_program_runs_for_the_files_that_changed_and_for_all_once_it_is_edited() {
    let project = project(&[COMMAND, "write: out.csv"]);
    assert_eq!(runs(&project), 2);
    assert_eq!(runs(project.put("in/b.csv", "v\n5\n6\n")), 1);
    assert_eq!(
        project.text("out.csv"),
        "v,n\n1,3\n2,3\n3,3\n5,2\n6,2\n4,1\n"
    );
    assert_eq!(runs(project.remove("in/a.csv")), 0);
    assert_eq!(runs(project.edit("count.sh", "NR - 1", "NR")), 2);
    assert_eq!(project.text("out.csv"), "v,n\n5,3\n6,3\n4,2\n");
    project.flumen(&["verify"]);
}

#[test]
fn an_archive_keeps_what_was_printed_for_a_file_that_has_gone() {
    let project = project(&[COMMAND, FOLDER]);
    runs(&project);
    assert_eq!(
        runs(project.remove("in/a.csv").put("in/d.csv", "v\n7\n")),
        1
    );
    assert_eq!(project.rows("out"), ["1,3", "2,3", "3,3", "4,1", "7,1"]);
}

#[test]
fn damaged_output_is_printed_again() {
    let project = project(&[COMMAND, "write: out.csv"]);
    runs(&project);
    for file in project.state_files("saved") {
        if fs::read(&file).unwrap() == b"v,n\n4,1\n" {
            fs::write(file, "v,n\n9,1\n").unwrap();
        }
    }
    assert_eq!(
        runs(project.edit("flumen.yaml", "- write", "- filter: v > 2\n    - write")),
        1
    );
    assert_eq!(project.text("out.csv"), "v,n\n3,3\n4,1\n");
}

#[test]
fn rows_that_have_left_their_files_are_a_mistake() {
    for step in ["sort: [v]", "distinct: [v]"] {
        let project = project(&[step, COMMAND, "write: out.csv"]);
        project.refuses(&["run"], 2, &["as `per_file` needs", "flumen.yaml:5"]);
    }
}
