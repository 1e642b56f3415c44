//! `flumen report`. What the page does in a browser is in `browser`.

use super::support::numbers;
use crate::project::{TestProject, assert_contains};

/// Text that would run a script if the page did not escape it.
pub(super) const MARKUP: &str = "<img src=x onerror=document.title=1>";

/// A project whose last run had a flow in each state, and `more` flows that were up to date.
pub(super) fn project(more: usize) -> TestProject {
    let project = TestProject::new();
    let more: String = (0..more)
        .map(|n| format!("  copy_{n}: [read: fixed.csv, write: out/copy_{n}.csv]\n"))
        .collect();
    project
        .put("fixed.csv", "n\n1\n")
        .put("in/a.csv", numbers(5000))
        .put("late.csv", "n\n1\n")
        .put(
            "flumen.yaml",
            format!(
                "\
flows:
  totals:
    - read: in/*.csv
    - assert: key <> '{MARKUP}'
    - trap: out/bad.csv
    - group: {{by: key, aggregate: {{total: sum(n)}}}}
    - write: out/totals.csv
  '\"{MARKUP}': [read: fixed.csv, write: out/fixed.csv]
  inverse: [read: late.csv, derive: {{inverse: 1 / n}}, write: out/inverse.csv]
  after: [read: out/inverse.csv, write: out/after.csv]
{more}"
            ),
        );
    project.flumen(&["run"]);
    project
        .put("in/b.csv", format!("n,key\n1,k1\n2,{MARKUP}\n"))
        .put("late.csv", "n\n0\n");
    project.refuses(&["run"], 1, &["division by zero"]);
    project
}

#[test]
fn the_report_tells_of_each_flow_and_keeps_text_as_text() {
    let page = project(0).flumen(&["report", "-o", "-"]);
    let states = [
        "<b>1</b> failed",
        "<b>1</b> blocked",
        "<b>1</b> built",
        "<b>1</b> skipped",
    ];
    let facts = [
        "late.csv, line 2: division by zero",
        "`inverse` was not built",
        "saved by an earlier run",
        "final group by key",
    ];
    let trapped_row = ["<code>in/b.csv</code></td><td><code>3</code>"];
    assert_contains(&page, &states);
    assert_contains(&page, &facts);
    assert_contains(&page, &trapped_row);
    assert!(page.contains("onerror") && !page.contains("<img"));
}

#[test]
fn the_report_needs_a_run_and_replaces_only_a_report() {
    let project = TestProject::new();
    project
        .put("in.csv", "n\n1\n")
        .flow(&["read: in.csv", "write: out.csv"]);
    project.refuses(&["report"], 1, &["no run", "flumen run"]);
    project.flumen(&["run"]);
    project.flumen(&["report"]);
    project.flumen(&["run"]);
    project.flumen(&["report"]);
    assert_contains(&project.text("flumen-report.html"), &["<b>1</b> skipped"]);
    project.refuses(&["report", "-o", "in.csv"], 2, &["is not a report"]);

    let record = ".flumen/cascades/flumen.yaml/last-run.json";
    project.edit(record, r#""version":1"#, r#""version":99"#);
    project.refuses(&["report"], 1, &["another version"]);
}
