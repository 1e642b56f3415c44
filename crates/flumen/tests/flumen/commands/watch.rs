//! `flumen watch`.

use super::running_program::RunningProgram;
use crate::project::TestProject;

#[test]
fn watch_builds_when_an_input_or_the_file_changes_and_outlives_mistakes() {
    let project = TestProject::new();
    let flow = |total: &str| {
        project.flow(&[
            "read: in/*.csv",
            &format!("group: {{aggregate: {{total: {total}}}}}"),
            "write: out.csv",
        ]);
    };
    flow("sum(n)");
    let mut watch = RunningProgram::start(project.command(&["watch", "--interval", "0.05"]));
    watch.read_until("no file matches");

    let mut builds = |total: &str| {
        watch.read_until("built main");
        watch.read_until("watching");
        assert_eq!(project.text("out.csv"), format!("total\n{total}\n"));
    };
    project.put("in/a.csv", "n\n1\n");
    builds("1");
    project.put("in/b.csv", "n\n2\n");
    builds("3");
    flow("sum(m)");
    watch.read_until("unknown field `m`");
    flow("max(n)");
    watch.read_until("built main");
    assert_eq!(project.text("out.csv"), "total\n2\n");
    assert_eq!(watch.interrupt(), Some(130));
}
