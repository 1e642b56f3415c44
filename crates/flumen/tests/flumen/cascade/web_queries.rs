//! A token in a web address's query goes to the server, and nowhere else.

use std::fs;

use super::servers::ScriptedServer;
use crate::project::{TestProject, files_under, test_data};

#[test]
fn a_token_in_a_query_is_neither_shown_nor_stored() {
    let server = ScriptedServer::start(|request| {
        if request.starts_with("GET /sales.csv?sig=hunter2 ") {
            ("200 OK".into(), "shop,sold\nAshby,3\n".into())
        } else {
            ("404 No".into(), String::new())
        }
    });
    let project = TestProject::new();
    let read = format!("read: 'http://{}/sales.csv?sig=hunter2'", server.address());
    project.flow(&[&read, "write: {path: out/, format: csv, old: keep}"]);
    for command in ["status", "run", "explain"] {
        let output = project.attempt(&[command]);
        let text = output.stdout + &output.stderr;
        assert!(output.status == 0 && !text.contains("hunter2"), "{text}");
    }
    assert_eq!(project.parts("out").len(), 1);
    project.edit("flumen.yaml", "sales.csv", "gone.csv");
    project.refuses(&["run"], 1, &["no file matches", "gone.csv?"]);

    assert_nowhere(project.remove("flumen.yaml"), "hunter2");
}

/// Checks that no file of the project has `token` in its name or its content.
#[track_caller]
fn assert_nowhere(project: &TestProject, token: &str) {
    for file in files_under(project.root()) {
        let bytes = fs::read(project.root().join(&file)).unwrap();
        let text = format!("{file:?} {}", String::from_utf8_lossy(&bytes));
        assert!(!text.contains(token), "{text}");
    }
}

/// A server with a file for each day, and a project that takes the day and a token as parameters.
fn daily_export() -> (ScriptedServer, TestProject) {
    let server = ScriptedServer::start(|request| {
        let day = &request.split_once('/').unwrap().1[..1];
        ("200 OK".into(), format!("day,sold\n{day},{day}0\n"))
    });
    let project = TestProject::new();
    let pipeline = format!(
        "params: {{day: 1, token: none}}
flows:
  archive:
    - read: 'http://{}/${{day}}.csv?token=${{token}}'
    - write: {{path: out/, format: csv, partition_by: [day], old: keep}}
  copy:
    - read: out/
    - write: {{path: copy/, format: csv, old: keep}}
",
        server.address()
    );
    project.put("flumen.yaml", pipeline);
    (server, project)
}

#[test]
fn a_token_that_is_a_parameter_is_neither_shown_nor_stored() {
    let (server, project) = daily_export();
    for day in ["day=1", "day=2"] {
        for command in [
            &["status"][..],
            &["run"],
            &["run", "--json"],
            &["explain"],
            &["verify"],
        ] {
            let output = project.attempt(&[command, &["-p", day, "-p", "token=hunter2"]].concat());
            let text = output.stdout + &output.stderr;
            assert!(
                output.status == 0 && !text.contains("hunter2"),
                "{command:?}: {text}"
            );
        }
    }
    project.flumen(&["report"]);
    assert!(!server.requests("/2.csv?token=hunter2 ").is_empty());
    assert_eq!(project.rows("out"), ["day=1/10", "day=2/20"]);
    assert_nowhere(&project, "hunter2");
}

#[test]
fn the_tokens_that_version_1_stored_go_with_the_next_run() {
    let (server, project) = daily_export();
    let golden = test_data("golden/tokens");
    for file in files_under(&golden) {
        let text = fs::read_to_string(golden.join(&file)).unwrap();
        let text = text.replace("127.0.0.1:38471", &server.address().to_string());
        project.put(file.to_str().unwrap(), text);
    }
    project.flumen(&["run", "-p", "day=3", "-p", "token=hunter3"]);
    assert_eq!(project.rows("out"), ["day=1/10", "day=2/20", "day=3/30"]);
    assert_eq!(project.rows("copy"), ["1,10", "2,20", "3,30"]);
    assert_nowhere(&project, "hunter");
}
