//! What earlier releases have stored still opens, and their projects carry on.
//!
//! `tests/golden/README.md` describes the projects. Manifests and journals must be understood in
//! full. Records and saved work are caches, so a flow may be rebuilt, but they must cause no error.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::{XattrFlags, setxattr};
use serde_json::Value;

use crate::project::{TestProject, files_under, test_data};

/// The folders of `tests/golden/releases`, oldest first.
const RELEASES: &[&str] = &["0.1.0-cbe7848", "0.1.0-manifest-2", "0.2.0"];

fn release_path(release: &str, name: &str) -> PathBuf {
    test_data("golden/releases").join(release).join(name)
}

/// A copy of a project as `release` left it.
fn restore(release: &str, name: &str) -> TestProject {
    let project = TestProject::copy_of(&release_path(release, name));
    let attributes = fs::read_to_string(release_path(release, &format!("{name}.xattrs"))).unwrap();
    for line in attributes.lines() {
        let [file, name, value] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("not a file, an attribute and a value: {line}");
        };
        let path = project.root().join(file);
        match setxattr(path, name, value.as_bytes(), XattrFlags::empty()) {
            // Flumen could not have set the attribute on such a file system either.
            Ok(()) | Err(rustix::io::Errno::NOTSUP) => {}
            Err(error) => panic!("{line}: {error}"),
        }
    }
    project
}

/// Runs one of `tests/golden/scripts` in a project, and returns what it printed.
#[track_caller]
fn run_script(project: &TestProject, name: &str) -> String {
    let script = test_data(&format!("golden/scripts/{name}.sh"));
    let (status, text) = project.shell(&format!("sh '{}'", script.display()));
    assert_eq!(status, 0, "{text}");
    text
}

/// Checks that the project's folders give the types and rows that `release` read from them.
#[track_caller]
fn assert_reads_as_released(project: &TestProject, release: &str, name: &str) {
    let expected = fs::read_to_string(release_path(release, &format!("{name}.rows"))).unwrap();
    let found = run_script(project, "read_back");
    for (found, expected) in found.split("== ").zip(expected.split("== ")) {
        assert_eq!(found, expected, "{release}");
    }
    assert_eq!(found, expected, "{release}");
}

/// Whether a file of `out` was set aside from one of the folders whose inputs a test corrects.
fn is_set_aside(file: &Path) -> bool {
    let folders = [
        "archive",
        "named",
        "from_recent",
        "before_manifest",
        "after_manifest",
    ];
    folders
        .iter()
        .any(|name| file.starts_with(format!(".{name}.bak")))
}

/// Checks that no other backup, and no journal or staging folder, lies among the outputs.
#[track_caller]
fn assert_tidy(project: &TestProject) {
    for file in files_under(&project.root().join("out")) {
        if is_set_aside(&file) {
            continue;
        }
        let path = file.to_str().unwrap();
        let is_hidden = path.split('/').any(|name| name.starts_with('.'));
        assert!(!is_hidden && !path.contains("pending"), "{path} is left");
    }
}

/// The rows of a folder as lines of CSV, sorted.
#[track_caller]
fn sorted_rows(project: &TestProject, fields: &str, folder: &str) -> Vec<String> {
    let text = project.flumen(&["sql", &format!("SELECT {fields} FROM 'out/{folder}/'")]);
    let mut rows: Vec<String> = text.lines().skip(1).map(String::from).collect();
    rows.sort();
    rows
}

#[test]
fn every_release_is_listed() {
    let folders = fs::read_dir(test_data("golden/releases")).unwrap();
    assert_eq!(folders.count(), RELEASES.len());
}

#[test]
fn folders_open_with_their_rows_and_types() {
    for release in RELEASES {
        for name in ["formats", "history", "interrupted"] {
            assert_reads_as_released(&restore(release, name), release, name);
        }
    }
}

#[test]
fn the_last_run_is_reported_and_the_outputs_are_verified() {
    for release in RELEASES {
        let project = restore(release, "formats");
        project.flumen(&["report"]);
        let page = project.text("flumen-report.html");
        for text in ["from_file", "there is no record of an earlier run", "scan"] {
            assert!(page.contains(text), "{release}: no {text:?} in the report");
        }
        project.flumen(&["status"]);
        project.flumen(&["verify"]);
    }
}

/// A fix in this program must reach the outputs that an earlier one made.
#[test]
fn what_another_epoch_built_is_stale_and_none_of_its_work_is_reused() {
    // The release of this version may have been made by this very build.
    let is_earlier = |release: &&&str| **release != env!("CARGO_PKG_VERSION");
    for release in RELEASES.iter().filter(is_earlier) {
        let project = restore(release, "formats");
        let run = project.json(&["run", "--json"]);
        for flow in run["flows"].as_array().unwrap() {
            let reason = flow["reasons"][0].as_str().unwrap();
            assert!(reason.starts_with("it was built by Flumen"), "{flow}");
            assert_eq!(flow["bytes_reused"], 0, "{flow}");
        }
        assert_tidy(&project);
    }
}

#[test]
fn every_format_takes_another_file() {
    for release in RELEASES {
        let project = restore(release, "formats");
        project.put(
            "in/2.csv",
            "id,name,price,day,clock,instant\n\
             3,c,2.25,2024-04-01,2024-04-01T00:00:00,2024-04-01T00:00:00Z\n",
        );
        project.flumen(&["run"]);
        for folder in [
            "csv_gzip_semicolon",
            "json_bzip2",
            "partitioned",
            "tsv_zstd",
            "typed_arrow",
            "typed_csv",
            "typed_jsonl",
            "typed_parquet",
            "xlsx",
        ] {
            let rows = sorted_rows(&project, "id, price", folder);
            assert_eq!(rows, ["1,1.50", "2,", "3,2.25"], "{release}: {folder}");
        }
        project.flumen(&["verify"]);
        assert_tidy(&project);
    }
}

/// The reader's input is a CSV file whose digits are text. Only the writer's record says so.
#[test]
fn a_single_file_is_read_with_its_writers_types() {
    for release in RELEASES {
        let project = restore(release, "formats");
        project.remove("out/from_file");
        project.flumen(&["run", "from_file"]);
        let rows = sorted_rows(&project, "code, arrow_typeof(digits)", "from_file");
        assert_eq!(rows, ["001,Utf8", "002,Utf8"], "{release}");
        assert_tidy(&project);
    }
}

/// Runs the night after the last of `history.sh`, and checks that each row is there exactly once.
fn assert_fourth_night(project: &TestProject) {
    project
        .remove("inbox/2.csv")
        .put("inbox/4.csv", "day,shop,amount\n2024-01-04,north,5.5\n")
        .put("ledger/4.csv", "shop,amount\nsouth,8\n");
    // The first release had no origins for a single file, and its project has no such flow.
    let has_flat_file = project.has("days");
    if has_flat_file {
        project
            .remove("days/2.csv")
            .put("days/4.csv", "day,note\n2024-01-04,fourth\n");
    }
    project.flumen(&["run", "-p", "day=2024-01-04"]);

    let sales = [
        "2024-01-01,north,1.0",
        "2024-01-01,south,2.0",
        "2024-01-02,south,3.5",
        "2024-01-03,south,4.5",
        "2024-01-04,north,5.5",
    ];
    for folder in ["archive", "named", "from_recent"] {
        let rows = sorted_rows(project, "day, shop, amount", folder);
        assert_eq!(rows, sales, "{folder}");
    }
    assert_eq!(sorted_rows(project, "*", "recent"), sales[3..]);

    let by_day = |values: [&str; 4]| -> Vec<String> {
        let days = (1..).zip(values);
        days.map(|(day, value)| format!("2024-01-0{day},{value}"))
            .collect()
    };
    assert_eq!(
        sorted_rows(project, "*", "daily"),
        by_day(["3.0", "3.5", "4.5", "5.5"])
    );
    assert_eq!(
        sorted_rows(project, "*", "by_parameter"),
        by_day(["first", "second", "third", "fourth"])
    );
    if has_flat_file {
        assert_eq!(
            sorted_rows(project, "*", "from_flat"),
            by_day(["first", "second", "third", "fourth"])
        );
    }
    assert_eq!(
        sorted_rows(project, "*", "mixed"),
        by_day(["3", "1", "1", "1"])
    );
    assert_eq!(
        project.text("out/totals.csv"),
        "shop,total\nnorth,5\nsouth,10\n"
    );
    assert_eq!(project.text("out/bad.csv").matches("too,many").count(), 1);

    project.flumen(&["verify", "-p", "day=2024-01-04"]);
    project.flumen(&["report"]);
    assert_tidy(project);
    let again = project.json(&["run", "--json", "-p", "day=2024-01-04"]);
    for flow in again["flows"].as_array().unwrap() {
        assert_eq!(flow["state"], "skipped", "{flow}");
    }
}

#[test]
fn history_goes_on_for_another_night() {
    for release in RELEASES {
        assert_fourth_night(&restore(release, "history"));
    }
}

#[test]
fn history_goes_on_from_the_manifests_alone() {
    for release in RELEASES {
        assert_fourth_night(restore(release, "history").remove(".flumen"));
    }
}

#[test]
fn kept_parts_are_not_dropped_unasked() {
    for release in RELEASES {
        let project = restore(release, "history");
        project.edit("flumen.yaml", ", old: keep", "");
        for (flow, what) in [
            ("archive", "the rows of `inbox/1.csv`"),
            ("daily", "the rows of `inbox/1.csv`"),
            ("by_parameter", "written under other parameters"),
        ] {
            project.refuses(&["run", flow, "-p", "day=2024-01-03"], 1, &[what]);
        }
    }
}

#[test]
fn a_journal_lets_the_next_run_clear_up_after_a_kill() {
    for release in RELEASES {
        let project = restore(release, "interrupted");
        // The killed runs' parts of `2.csv` are now out of date, whether in a manifest or not.
        project.put("inbox/2.csv", "night\n200\n");
        project.flumen(&["run"]);
        for folder in ["before_manifest", "after_manifest"] {
            assert_eq!(sorted_rows(&project, "*", folder), ["1", "200", "3"]);
            assert_eq!(project.parts(format!("out/{folder}")).len(), 3);
        }
        project.flumen(&["verify"]);
        assert_tidy(&project);
    }
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// A manifest has the hash of each part, so this holds the parts to the same names and bytes.
fn assert_writes_the_latest_parts(name: &str) {
    let golden = release_path(RELEASES.last().unwrap(), name).join("out");
    let project = TestProject::new();
    run_script(&project, name);
    let fresh = project.root().join("out");

    let data_files = |folder| {
        let mut files = files_under(folder);
        files.retain(|file| !is_set_aside(file));
        files
    };
    let files = data_files(&golden);
    assert_eq!(data_files(&fresh), files);
    for manifest in files.iter().filter(|file| file.ends_with("_flumen.json")) {
        assert_eq!(
            without_origins(read_json(&fresh.join(manifest))),
            without_origins(read_json(&golden.join(manifest))),
            "{manifest:?}"
        );
    }
}

/// A manifest without where its rows came from. The other tests show that this is still understood.
fn without_origins(mut manifest: Value) -> Value {
    manifest["inputs"].take();
    let parts = manifest["parts"].as_array_mut().unwrap();
    parts.sort_by_key(|part| part["name"].to_string());
    for part in parts {
        part["origin"].take();
    }
    manifest
}

#[test]
fn a_fresh_run_writes_the_same_parts_for_every_format() {
    assert_writes_the_latest_parts("formats");
}

#[test]
fn a_fresh_run_writes_the_same_parts_for_history() {
    assert_writes_the_latest_parts("history");
}
