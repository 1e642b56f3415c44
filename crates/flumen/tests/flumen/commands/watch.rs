//! `flumen watch`.

use super::session::Session;
use crate::project::Project;

#[test]
fn it_builds_when_an_input_or_the_file_changes_and_outlives_mistakes() {
    let project = Project::new();
    let flow = |total: &str| {
        project.flow(&[
            "read: in/*.csv",
            &format!("group: {{aggregate: {{total: {total}}}}}"),
            "write: out.csv",
        ]);
    };
    flow("sum(n)");
    let mut watch = Session::start(project.command(&["watch", "--interval", "0.05"]));
    watch.until("no file matches");

    let mut builds = |total: &str| {
        watch.until("built main");
        watch.until("watching");
        assert_eq!(project.text("out.csv"), format!("total\n{total}\n"));
    };
    project.put("in/a.csv", "n\n1\n");
    builds("1");
    project.put("in/b.csv", "n\n2\n");
    builds("3");
    flow("sum(m)");
    watch.until("unknown field `m`");
    flow("max(n)");
    watch.until("built main");
    assert_eq!(project.text("out.csv"), "total\n2\n");
    assert_eq!(watch.stop("INT"), Some(130));
}
