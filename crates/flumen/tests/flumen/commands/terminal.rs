//! What `flumen run` says, in a log and on a terminal.

use super::support::{numbers, without_times};
use crate::project::TestProject;

fn project() -> TestProject {
    let project = TestProject::new();
    project
        .put("in.csv", numbers(2000))
        .put("other.csv", "n\n1\n")
        .put(
            "flumen.yaml",
            "\
flows:
  copy: [read: other.csv, write: copy.csv]
  main: [read: in.csv, assert: n > 0, trap: bad.csv, write: out.csv]
",
        );
    project
}

#[test]
fn a_log_gets_plain_lines_and_a_summary() {
    let project = project();
    project.flumen(&["run", "copy"]);
    let expected = "\
building main: there is no record of an earlier run
built main in [time]: 1,999 rows written, 1 trapped, 14.9 kB read
finished in [time]: 1 built, 1 up to date, 1 row trapped
";
    assert_eq!(without_times(&project.attempt(&["run"]).stderr), expected);
}

#[test]
fn quiet_leaves_only_errors_and_verbose_adds_metrics() {
    let project = project();
    assert_eq!(project.attempt(&["run", "--quiet"]).stderr, "");
    project.put("in.csv", numbers(1500));
    project.says(
        &["run", "-v"],
        &[
            "skipped copy: it is up to date",
            "stage 1",
            "1,500 rows",
            "scan in.csv",
        ],
    );
    project.put("other.csv", "n,m\n1,2\n3\n");
    let output = project.attempt(&["run", "-q"]);
    assert!(
        output.stderr.starts_with("error: ") && !output.stderr.contains("finished"),
        "{}",
        output.stderr
    );
}

/// These tests use util-linux's `script` for a terminal.
#[cfg(target_os = "linux")]
mod on_a_terminal {
    use std::process::Command;

    use super::super::running_program::RunningProgram;
    use super::*;

    /// Starts `flumen` on a terminal of 100 columns. `variables` are assignments for the shell.
    fn start(project: &TestProject, variables: &str, arguments: &str) -> RunningProgram {
        let mut script = Command::new("script");
        let line = format!("stty cols 100 rows 24; {variables} exec \"$FLUMEN\" {arguments}");
        script
            .args(["-qec", &line, "/dev/null"])
            .current_dir(project.root())
            .env("FLUMEN", env!("CARGO_BIN_EXE_flumen"));
        script
            .envs([("TERM", "xterm"), ("SHELL", "/bin/sh")])
            .env_remove("NO_COLOR");
        RunningProgram::start(script)
    }

    /// A project whose flow reads all its input, and then waits for the file `go`. A terminal sends
    /// Ctrl-C to the flow's program too, which ignores it so that Flumen has to end the flow.
    fn held_up() -> TestProject {
        let project = TestProject::new();
        project.put("in.csv", numbers(2000));
        project.flow(&[
            "read: in.csv",
            "command: {run: [sh, -c, 'trap \"\" INT; cat; \
             until [ -e go ]; do sleep 0.05; done']}",
            "write: out.csv",
        ]);
        project
    }

    #[test]
    fn a_running_flow_has_a_bar_which_then_goes() {
        let project = held_up();
        let mut run = start(&project, "", "run");
        let shown = run.read_until("14.9 kB of 14.9 kB  2,000 rows");
        assert!(
            shown.contains("\x1b[32m") && shown.contains("━━━"),
            "{shown:?}"
        );
        project.put("go", "");
        let shown = run.read_until(" main in ");
        let last_line = shown.rsplit('\n').next().unwrap();
        let erases_the_bar = last_line.starts_with("\r\x1b[1A\x1b[J");
        assert!(erases_the_bar, "{shown:?}");
        assert_eq!(run.wait(), Some(0));
    }

    #[test]
    fn no_color_and_ctrl_c_work() {
        let project = held_up();
        let mut run = start(&project, "NO_COLOR=1", "run");
        let mut shown = run.read_until("2,000 rows");
        run.send(b"\x03");
        shown += &run.read_until("interrupted");
        assert_eq!(run.wait(), Some(130));
        let colour = regex::Regex::new("\x1b\\[[0-9;]*m").unwrap();
        assert!(!colour.is_match(&shown), "{shown:?}");
        // Only the input and the pipeline file are there.
        assert_eq!(project.parts("").len(), 2);
    }

    #[test]
    fn a_wide_table_is_cut_to_fit() {
        let project = TestProject::new();
        let row = vec!["x".repeat(50); 9].join(",");
        project.put("in.csv", format!("f0,f1,f2,f3,f4,f5,f6,f7,f8\n{row}\n"));
        let shown = start(&project, "", "show in.csv").read_until("7 more fields: f2 (text)");
        assert!(shown.contains(&format!(" {}…", "x".repeat(31))), "{shown}");
        for line in shown.lines() {
            assert!(line.chars().count() <= 100, "{shown}");
        }
    }
}
