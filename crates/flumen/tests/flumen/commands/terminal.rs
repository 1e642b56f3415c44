//! What `flumen run` says, in a log and on a terminal.

use super::{numbers, without_times};
use crate::project::Project;

fn project() -> Project {
    let project = Project::new();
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
    project.refuses(
        &["run", "-v"],
        0,
        &[
            "skipped copy: it is up to date",
            "stage 1",
            "1,500 rows",
            "scan in.csv",
        ],
    );
    project.put("other.csv", "n,m\n1,2\n3\n");
    let ended = project.attempt(&["run", "-q"]);
    assert!(
        ended.stderr.starts_with("error: ") && !ended.stderr.contains("finished"),
        "{}",
        ended.stderr
    );
}

/// These use util-linux's `script` for a terminal.
#[cfg(target_os = "linux")]
mod on_a_terminal {
    use std::process::Command;

    use super::super::session::Session;
    use super::*;

    fn start(project: &Project, before: &str, arguments: &str) -> Session {
        let mut script = Command::new("script");
        let line = format!("stty cols 100 rows 24; {before} exec \"$FLUMEN\" {arguments}");
        script
            .args(["-qec", &line, "/dev/null"])
            .current_dir(project.root())
            .env("FLUMEN", env!("CARGO_BIN_EXE_flumen"));
        script
            .envs([("TERM", "xterm"), ("SHELL", "/bin/sh")])
            .env_remove("NO_COLOR");
        Session::start(script)
    }

    /// Its flow reads all its input, and then waits for the file `go`. The program ignores Ctrl-C, which a
    /// terminal sends to it too, so that it is Flumen that ends the flow.
    fn held_up() -> Project {
        let project = Project::new();
        project.put("in.csv", numbers(2000));
        project.flow(&[
            "read: in.csv",
            "command: {run: [sh, -c, 'trap \"\" INT; cat; until [ -e go ]; do sleep 0.05; done']}",
            "write: out.csv",
        ]);
        project
    }

    #[test]
    fn a_running_flow_has_a_bar_which_then_goes() {
        let project = held_up();
        let mut run = start(&project, "", "run");
        let shown = run.until("14.9 kB of 14.9 kB  2,000 rows");
        assert!(
            shown.contains("\x1b[32m") && shown.contains("━━━"),
            "{shown:?}"
        );
        project.put("go", "");
        let shown = run.until(" main in ");
        assert!(
            shown
                .rsplit('\n')
                .next()
                .unwrap()
                .starts_with("\r\x1b[1A\x1b[J"),
            "{shown:?}"
        );
        assert_eq!(run.wait(), Some(0));
    }

    #[test]
    fn no_color_and_ctrl_c_work() {
        let project = held_up();
        let mut run = start(&project, "NO_COLOR=1", "run");
        let mut shown = run.until("2,000 rows");
        run.send(b"\x03");
        shown += &run.until("interrupted");
        assert_eq!(run.wait(), Some(130));
        assert!(
            !regex::Regex::new("\x1b\\[[0-9;]*m")
                .unwrap()
                .is_match(&shown),
            "{shown:?}"
        );
        assert_eq!(project.parts("").len(), 2);
    }

    #[test]
    fn a_wide_table_is_cut_to_fit() {
        let project = Project::new();
        let row =
            |cell: &dyn Fn(usize) -> String| (0..9).map(cell).collect::<Vec<_>>().join(",") + "\n";
        project.put(
            "in.csv",
            row(&|field| format!("f{field}")) + &row(&|_| "x".repeat(50)),
        );
        let shown = start(&project, "", "show in.csv").until("7 more fields: f2 (text)");
        assert!(
            shown.contains(&format!(" {}…", "x".repeat(31)))
                && shown.lines().all(|line| line.chars().count() <= 100),
            "{shown}"
        );
    }
}
