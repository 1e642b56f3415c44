//! Flows that meet through symbolic links, or through a program's arguments.

use crate::project::TestProject;

/// A project with the file `data/a.csv`, and a symbolic link.
fn linked(target: &str, link: &str) -> TestProject {
    let project = TestProject::new();
    project.put("data/a.csv", "v\n1\n");
    std::os::unix::fs::symlink(target, project.root().join(link)).unwrap();
    project
}

#[test]
fn a_source_is_not_written_over_through_a_link() {
    for (read, write) in [
        ("data/a.csv", "current.csv"),
        ("current.csv", "data/a.csv"),
        ("data/*.csv", "current.csv"),
    ] {
        let project = linked("data/a.csv", "current.csv");
        project.flow(&[
            &format!("read: {read}"),
            "derive: {v: v * 2}",
            &format!("write: {write}"),
        ]);
        project.refuses(&["run"], 2, &["what this flow reads"]);
        assert_eq!(project.text("data/a.csv"), "v\n1\n");
    }
}

#[test]
fn the_state_is_not_read_through_a_link() {
    let project = linked("data", "kept");
    project.put(
        "flumen.yaml",
        "state: kept/state\nflows: {a: [{read: data/}, {write: out.csv}]}",
    );
    project.refuses(&["run"], 2, &["state as data"]);
}

#[test]
fn flows_are_ordered_through_a_link() {
    let project = linked("out", "latest");
    let flows = "flows:
                   b: [{read: latest/*.csv}, {write: b.csv}]
                   a: [{read: data/}, {write: out/a.csv}]";
    project.put("flumen.yaml", flows).flumen(&["run"]);
    project.put("data/b.csv", "v\n2\n").flumen(&["run"]);
    assert_eq!(project.text("b.csv"), "v\n1\n2\n");
    project.edit(
        "flumen.yaml",
        "latest/*.csv}, {write: b.csv",
        "data/a.csv}, {write: latest/a.csv",
    );
    project.refuses(&["run"], 2, &["both write"]);
}

#[test]
fn a_folder_that_a_program_is_given_is_an_input() {
    let project = TestProject::new();
    project
        .put("data/a.csv", "v\n1\n")
        .put("one.csv", "v\n1\n")
        .put("count.sh", "echo n; ls \"$1\" | grep -c ^part");
    let flows = "flows:
                   parts: [{read: data/}, {write: {path: parts/, format: csv}}]
                   count:
                     - read: one.csv
                     - command: {run: [sh, count.sh, parts]}
                     - write: n.csv";
    project
        .put("flumen.yaml", flows)
        .flumen(&["run", "--parallelism", "1"]);
    project
        .put("data/b.csv", "v\n2\n")
        .flumen(&["run", "--parallelism", "1"]);
    assert_eq!(project.text("n.csv"), "n\n2\n");
}
