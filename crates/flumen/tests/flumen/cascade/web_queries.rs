//! A token in a web address's query goes to the server, and nowhere else.

use std::fs;

use super::servers::ScriptedServer;
use crate::project::{TestProject, files_under};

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

    project.remove("flumen.yaml");
    for file in files_under(project.root()) {
        let bytes = fs::read(project.root().join(&file)).unwrap();
        let text = format!("{file:?} {}", String::from_utf8_lossy(&bytes));
        assert!(!text.contains("hunter2"), "{text}");
    }
}
