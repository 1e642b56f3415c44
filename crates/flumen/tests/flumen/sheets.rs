//! Several sinks as the sheets of one workbook.

use crate::project::TestProject;

const PIPELINE: &str = "
flows:
  report:
    - read: {path: boats.csv, keep_totals: true}
    - write: {path: report.xlsx, sheet: Boats}
    - filter: tons > 100
    - write: {path: report.xlsx, sheet: None}
    - read: {path: boats.csv, keep_totals: true}
    - sort: [tons desc]
    - select: [tons]
    - write: {path: report.xlsx, sheet: 2024}
  first: [{read: {path: report.xlsx, sheet: boats}}, {write: first.csv}]
  last: [{use: report}, {write: last.csv}]
";
const BOATS: &str = "code,tons\n007,1.50\n12,2.00\nTotal,3.50\n";

fn harbour() -> TestProject {
    let project = TestProject::new();
    project.put("flumen.yaml", PIPELINE).put("boats.csv", BOATS);
    project
}

#[test]
fn each_sink_is_a_sheet_and_reads_back_as_it_was_written() {
    let project = harbour();
    project.says(&["check"], &["no mistakes"]);
    project.says(&["run"], &["6 rows written"]);
    assert_eq!(project.text("first.csv"), BOATS);
    assert_eq!(project.text("last.csv"), "tons\n3.50\n2.00\n1.50\n");
    project.says(&["run"], &["3 up to date"]);
    project.flumen(&["verify"]);

    project.edit("boats.csv", "007", "008");
    project.refuses(&["verify", "report"], 1, &["report.xlsx"]);
    project.flumen(&["run"]);
    assert_eq!(project.text("first.csv"), BOATS.replace("007", "008"));
    project.edit("flumen.yaml", "sheet: boats", "sheet: ships");
    project.refuses(&["run"], 2, &["`Boats`, `None`, `2024`"]);
}

#[test]
fn sheets_need_names_of_their_own_and_one_flow() {
    for (old, new, phrase) in [
        ("sheet: None", "sheet: BOATS", "a `sheet` of its own"),
        (", sheet: None", "", "a `sheet` of its own"),
        (
            "write: last.csv",
            "write: {path: report.xlsx, sheet: More}",
            "written by one flow",
        ),
    ] {
        let project = harbour();
        project.edit("flumen.yaml", old, new);
        project.refuses(&["run"], 2, &[phrase]);
    }
}
