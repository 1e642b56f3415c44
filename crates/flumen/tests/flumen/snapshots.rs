//! Exactly what the program prints for errors, plans and the reasons to rebuild.
//!
//! Each test compares a transcript of many commands with one file of `snapshots/`. The backends
//! share these files, except for the plans. After a change of wording, run on both backends with
//! `INSTA_UPDATE=always` and review the diff.

use std::fmt::Write;

use regex::Regex;

use crate::project::{TestProject, test_cluster};

/// Commands with their exit status and their output, as text to compare.
#[derive(Default)]
struct Transcript(String);

impl Transcript {
    fn heading(&mut self, text: &str) {
        writeln!(self.0, "### {text}").unwrap();
    }

    fn run(&mut self, project: &TestProject, arguments: &[&str]) {
        let mut all_arguments = arguments.to_vec();
        // Plans and the bytes to read depend on the parallelism, which is the cores by default.
        if matches!(
            arguments[0],
            "run" | "sql" | "verify" | "explain" | "status"
        ) {
            all_arguments.extend(["--parallelism", "4"]);
        }
        let cluster = test_cluster();
        if let ("explain" | "status", Some(cluster)) = (arguments[0], &cluster) {
            all_arguments.extend(["--cluster", cluster]);
        }
        let output = project.attempt(&all_arguments);

        writeln!(self.0, "$ flumen {}", shell_words(arguments)).unwrap();
        for (name, text) in [("stdout", output.stdout), ("stderr", output.stderr)] {
            if !text.is_empty() {
                write!(self.0, "--- {name}\n{}", mask(project, &text)).unwrap();
            }
        }
        writeln!(self.0, "--- exit status {}\n", output.status).unwrap();
    }

    #[track_caller]
    fn assert_matches(self, name: &str) {
        let mut settings = insta::Settings::clone_current();
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        settings.bind(|| insta::assert_snapshot!(name, self.0));
    }
}

fn shell_words(arguments: &[&str]) -> String {
    let quote = |argument: &&str| {
        if argument.contains(' ') {
            format!("\"{argument}\"")
        } else {
            argument.to_string()
        }
    };
    arguments.iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// Replaces what differs from run to run.
fn mask(project: &TestProject, text: &str) -> String {
    let text = text.replace(project.root().to_str().unwrap(), "[PROJECT]");
    let duration = Regex::new(r"\bin (\d+ min )?[\d.]+ (µs|ms|s)\b").unwrap();
    duration.replace_all(&text, "in [TIME]").into_owned()
}

fn cities() -> TestProject {
    let project = TestProject::new();
    project.put("in.csv", "city,high\na,1\n");
    project
}

#[test]
fn mistakes_in_steps() {
    let mut transcript = Transcript::default();
    for step in [
        "fliter: high > 1",
        "filter: 3 < hihg",
        "filter: high >",
        "filter: high",
        "filter: high > $least",
        "filter: max(high) > 1",
        "filter: city in (select city from 'in.csv')",
        "derive: {x: lowr(city)}",
        "derive: {x: coalesce(high, 0)}",
        "derive: {x: '2024-07-01'}",
        "derive: {x: city + 1}",
        "derive: {x: sum(high)}",
        "select: [town]",
        "rename: {city: high}",
        "drop: [city, high]",
        "cast: {high: flaot}",
        "cast: {high: date}",
        "parse: {field: city, pattern: '(?<a>'}",
        "split: {field: city, as: x}",
        "explode: city",
        "unpivot: {fields: [low]}",
        "group: {by: [city], aggregate: {x: high}}",
        "group: {aggregate: {x: sum(city)}}",
        "top: {count: 1, order: [hihg desc]}",
        "crosstab: {by: [city], column: low, value: count(*)}",
        "join: {with: [{read: in.csv}], on: {city: high}}",
        "join: {with: nowhere, on: [city]}",
        "sql: SELECT * FROM imput",
        "apply: {op: magic}",
        "trap: {path: bad.csv, max: many}",
        "write: in.csv",
        "write: out.docx",
        "write: {path: out/, format: csv, partition_by: [town]}",
    ] {
        transcript.heading(step);
        let steps = ["read: in.csv", step, "write: out.csv"];
        transcript.run(cities().flow(&steps), &["run", "--quiet"]);
    }
    transcript.assert_matches("mistakes_in_steps");
}

#[test]
fn mistakes_in_queries() {
    let mut transcript = Transcript::default();
    let project = cities();
    for query in [
        "SELECT FROM WHERE",
        "DROP TABLE t",
        "SELECT hihg FROM 'in.csv'",
        "SELECT city, high FROM 'in.csv' GROUP BY city",
        "SELECT city FROM 'in.csv' a JOIN 'in.csv' b ON a.high = b.high",
        "SELECT city FROM 'in.csv' WHERE city > 3",
        "SELECT city FROM 'in.csv' WHERE sum(high) > 3",
        "SELECT city FROM 'in.csv' UNION SELECT city, high FROM 'in.csv'",
        "SELECT $missing",
        "SELECT charindex('a', 'tea')",
        "SELECT * FROM generate_serie(1, 3)",
        "WITH RECURSIVE r AS (SELECT n + 1 AS n FROM r) SELECT * FROM r",
    ] {
        transcript.run(&project, &["sql", query]);
    }
    transcript.assert_matches("mistakes_in_queries");
}

#[test]
fn mistakes_in_projects() {
    let mut transcript = Transcript::default();
    for (title, pipeline) in [
        ("Not YAML", "flows:\n\tmain: []"),
        ("A misspelt key", "flow: {}"),
        ("No sink", "flows: {a: [{read: in.csv}]}"),
        (
            "Pipes in a cycle",
            "pipes: {p: [{use: q}], q: [{use: p}]}\nflows: {a: [{use: p}]}",
        ),
        (
            "Flows in a cycle",
            "flows:\n  a: [{read: b.csv}, {write: a.csv}]\n  b: [{read: a.csv}, {write: b.csv}]",
        ),
        (
            "Two flows with one sink",
            "flows:\n  a: [{read: in.csv}, {write: o.csv}]\n  b: [{read: b.csv}, {write: o.csv}]",
        ),
        (
            "An unknown time zone",
            "timezone: Mars/Olympus\nflows: {a: [{read: in.csv}, {write: o.csv}]}",
        ),
    ] {
        transcript.heading(title);
        transcript.run(cities().put("flumen.yaml", pipeline), &["run", "--quiet"]);
    }

    let project = cities();
    transcript.heading("No pipeline file");
    transcript.run(&project, &["run"]);

    transcript.heading("Several mistakes at once");
    project.flow(&[
        "read: in.csv",
        "filter: hihg > 1",
        "derive: {x: city * 2}",
        "write: out.csv",
    ]);
    transcript.run(&project, &["check"]);

    transcript.heading("A wrong command line");
    project
        .flow(&["read: in.csv", "filter: high > $least", "write: out.csv"])
        .edit("flumen.yaml", "flows:", "params: {least: 0}\nflows:");
    transcript.run(&project, &["run", "mian"]);
    transcript.run(&project, &["run", "-p", "lest=1"]);
    transcript.run(&project, &["run", "-p", "least=few"]);
    transcript.run(&project, &["run", "--memory", "lots"]);
    transcript.run(&project, &["report"]);
    transcript.assert_matches("mistakes_in_projects");
}

#[test]
fn faults_in_data() {
    let mut transcript = Transcript::default();
    for (content, step) in [
        ("a,b\n1,2\n1,2,3\n", "select: [a]"),
        ("a,b\n1,\"2\n", "select: [a]"),
        ("a,b\n1,2\n7,0\n", "derive: {c: a / b}"),
        ("a\n9223372036854775807\n", "derive: {c: a + 1}"),
        (
            "a\n9223372036854775807\n1\n",
            "group: {aggregate: {c: sum(a)}}",
        ),
        ("a\n2.5\n", "cast: {a: int}"),
        ("a\nxyz\n", r"parse: {field: a, pattern: '(?<n>\d+)'}"),
        ("a\n1\n-1\n", "assert: a > 0"),
        ("a\n1\n2\n1\n", "assert: {unique: [a]}"),
        (
            "a\n1\n-1\n-2\n",
            "assert: a > 0\n    - trap: {path: bad.csv, max: 1}",
        ),
        ("a\n1\n2\nn/a\n", "sort: [a]"),
        ("a\n03/04/2024\n", "sort: [a]"),
        ("a\n\"1,234\"\n", "derive: {c: a * 2}"),
        ("a\n$9.00\n", "derive: {c: a * 2}"),
        (
            "a\n1\n",
            "command: {run: [sh, -c, 'echo no cheese >&2; exit 3']}",
        ),
    ] {
        transcript.heading(&format!("in.csv holds {content:?}"));
        let project = TestProject::new();
        project
            .put("in.csv", content)
            .flow(&["read: in.csv", step, "write: out.csv"]);
        transcript.run(&project, &["run", "--quiet"]);
    }
    transcript.assert_matches("faults_in_data");
}

#[test]
fn faults_in_files_and_folders() {
    let mut transcript = Transcript::default();
    let project = TestProject::new();
    project
        .put("latin.csv", b"name\nok\nJos\xe9\n")
        .put("broken.jsonl", "{\"a\":1}\n{\"a\":\n")
        .put("fake.parquet", "not Parquet at all")
        .put("renamed/1.csv", "id,old\n1,2\n")
        .put("renamed/2.csv", "id,new\n1,2\n")
        .put("damaged/_flumen.json", "{\"version\": 1}")
        .put("newer/_flumen.json", "{\"version\": 999}");
    for path in [
        "absent/*.csv",
        "latin.csv",
        "broken.jsonl",
        "fake.parquet",
        "renamed/",
        "damaged/",
        "newer/",
    ] {
        transcript.run(&project, &["sql", &format!("SELECT * FROM '{path}'")]);
    }

    transcript.heading("A failure blocks the flow that needs it, and no other");
    project.put(
        "flumen.yaml",
        "flows:
  first: [{read: absent.csv}, {write: first.csv}]
  second: [{read: first.csv}, {write: second.csv}]
  apart: [{read: renamed/1.csv}, {write: apart.csv}]",
    );
    transcript.run(&project, &["run"]);

    transcript.heading("An output was edited");
    transcript.run(
        project.put("apart.csv", "id,old\n1,3\n"),
        &["verify", "apart"],
    );

    transcript.heading("A folder holds a stranger's file");
    project
        .put("out/mine.csv", "a\n1\n")
        .flow(&["read: renamed/1.csv", "write: {path: out/, format: csv}"]);
    transcript.run(&project, &["run", "--quiet"]);

    for step in ["filter: v > 0", "sort: [v]"] {
        transcript.heading(&format!("An input has gone, in a flow with `{step}`"));
        let project = days(&[step, "write: {path: out/, format: csv}"]);
        project.flumen(&["run"]);
        transcript.run(project.remove("days/1.csv"), &["run", "--quiet"]);
    }
    transcript.assert_matches("faults_in_files_and_folders");
}

const TOTALS: &str = "group: {by: [k], aggregate: {total: sum(v)}}";
const TO_FILE: &str = "write: out.csv";
const TO_FOLDER: &str = "write: {path: out/, format: csv}";
const JOIN_NAMES: &str = "join: {with: [{read: names.csv}], on: [k]}";

fn day(number: usize) -> String {
    let rows = (0..100).map(|row| format!("k{},{},x\n", row % 5, number * 100 + row));
    format!("k,v,note\n{}", rows.collect::<String>())
}

/// A flow of these steps over two daily files, beside a small table of names.
fn days(steps: &[&str]) -> TestProject {
    let project = TestProject::new();
    project
        .put("days/1.csv", day(1))
        .put("days/2.csv", day(2))
        .put("names.csv", "k,name\nk0,zero\nk1,one\n")
        .flow(&[&["read: days/"], steps].concat());
    project
}

#[test]
fn plans() {
    let mut transcript = Transcript::default();
    let flows: &[(&str, &[&str])] = &[
        (
            "Narrow steps",
            &[
                "derive: {w: v * 2}",
                "filter: v > 9",
                "select: [w]",
                TO_FILE,
            ],
        ),
        ("A group", &[TOTALS, TO_FILE]),
        ("A group to a folder", &[TOTALS, TO_FOLDER]),
        ("The top rows", &["top: {count: 2, order: [v]}", TO_FILE]),
        (
            "The top rows of each group",
            &["top: {count: 2, by: [k], order: [v desc]}", TO_FILE],
        ),
        ("Distinct rows", &["distinct: [k]", TO_FOLDER]),
        (
            "A window",
            &["derive: {n: sum(v) over (partition by k)}", TO_FILE],
        ),
        ("A join with a small side", &[JOIN_NAMES, TO_FOLDER]),
        (
            "A full join",
            &[
                "join: {with: [{read: names.csv}], on: [k], how: full}",
                TO_FOLDER,
            ],
        ),
        (
            "A subquery",
            &[
                "sql: SELECT v FROM input WHERE k NOT IN (SELECT k FROM 'names.csv')",
                TO_FOLDER,
            ],
        ),
        (
            "A crosstab",
            &["crosstab: {by: [note], column: k, value: sum(v)}", TO_FILE],
        ),
        ("A sorted file", &["sort: [v desc]", TO_FILE]),
        ("A sorted folder", &["sort: [v desc]", TO_FOLDER]),
        (
            "A partitioned folder",
            &["write: {path: out/, format: parquet, partition_by: [k]}"],
        ),
        (
            "A pipe with two sinks and a trap",
            &["assert: v > 0", "trap: bad.csv", TO_FOLDER, TOTALS, TO_FILE],
        ),
    ];
    for (title, steps) in flows {
        transcript.heading(title);
        transcript.run(&days(steps), &["explain"]);
    }

    transcript.heading("A pipe that is joined with its own totals, and a flow that needs it");
    let project = days(&[]);
    project.put(
        "flumen.yaml",
        "pipes:
  rows: [{read: days/}, {filter: v > 9}]
  totals: [{use: rows}, {group: {by: [k], aggregate: {total: sum(v)}}}]
flows:
  shares: [{use: rows}, {join: {with: totals, on: [k]}}, {write: shares.parquet}]
  first: [{read: shares.parquet}, {limit: 3}, {write: first.csv}]",
    );
    transcript.run(&project, &["explain"]);
    // A cluster puts the rows on disk at every exchange, so it has more phases.
    transcript.assert_matches(match test_cluster() {
        Some(_) => "plans_on_a_cluster",
        None => "plans",
    });
}

/// Builds a project of [`days`], and records its status once a third day has arrived.
fn status_after_another_day(transcript: &mut Transcript, project: &TestProject) {
    project.flumen(&["run", "--parallelism", "4"]);
    transcript.run(project.put("days/3.csv", day(3)), &["status"]);
}

fn statuses_after_another_day(flows: &[&[&str]]) -> Transcript {
    let mut transcript = Transcript::default();
    for steps in flows {
        transcript.heading(&steps.join("; "));
        status_after_another_day(&mut transcript, &days(steps));
    }
    transcript
}

#[test]
fn status_of_flows_that_reuse() {
    statuses_after_another_day(&[
        &["filter: v > 9", TO_FOLDER],
        &[TOTALS, TO_FILE],
        &[TOTALS, "sort: [total]", TO_FOLDER],
        &["top: {count: 2, by: [k], order: [v]}", TO_FILE],
        &["distinct: [k]", TO_FILE],
        &["limit: 3", TO_FILE],
        &["crosstab: {by: [note], column: k, value: sum(v)}", TO_FILE],
        &["sql: SELECT k, max(v) FROM input GROUP BY k", TO_FILE],
        &[JOIN_NAMES, TO_FOLDER],
        &[JOIN_NAMES, TOTALS, TO_FILE],
        &["merge: [[{read: days/1.csv}]]", TOTALS, TO_FILE],
        &["assert: v > 100", "trap: bad.csv", TOTALS, TO_FILE],
        &[
            "assert: {unique: [v]}",
            "trap: {path: bad.csv, max: 100%}",
            TO_FOLDER,
        ],
        &[
            "join: {with: [{read: names.csv}], on: [k], how: full}",
            TO_FOLDER,
        ],
        &["sort: [v]", TO_FOLDER],
    ])
    .assert_matches("status_of_flows_that_reuse");
}

/// One reason is left to `cascade::library`, since only Rust can make an operation with no version.
#[test]
fn status_of_flows_that_read_everything() {
    // The rows of smaller files would be saved for the step that needs them all.
    let large_days = |steps: &[&str]| {
        let project = days(steps);
        for number in [1, 2] {
            let rows = (0..10_000).map(|row| {
                format!(
                    "k,{number}{row},x
"
                )
            });
            let text = format!(
                "k,v,note
{}",
                rows.collect::<String>()
            );
            project.put(&format!("days/{number}.csv"), text);
        }
        project
    };
    let flows: [&[&str]; 8] = [
        &[TO_FILE],
        &["sort: [v]", TO_FOLDER],
        &["derive: {n: row_number() over ()}", TO_FOLDER],
        &["filter: random() < 2", TOTALS, TO_FILE],
        &["partition: {by: [k], count: 2}", TO_FOLDER],
        &["command: {run: [cat]}", TO_FOLDER],
        &["sql: SELECT * FROM input ORDER BY v", TO_FOLDER],
        &["sql: SELECT v FROM input GROUP BY ROLLUP (v)", TO_FILE],
    ];
    let mut transcript = Transcript::default();
    for steps in flows {
        transcript.heading(&steps.join("; "));
        status_after_another_day(&mut transcript, &large_days(steps));
    }

    transcript.heading("A scan that is shared with a flow that sorts");
    let project = large_days(&[TOTALS, TO_FILE]);
    let sorted = "flows:\n  sorted: [{read: days/}, {sort: [v]}, {write: sorted.csv}]";
    status_after_another_day(
        &mut transcript,
        project.edit("flumen.yaml", "flows:", sorted),
    );
    transcript.run(&project, &["run"]);
    transcript.assert_matches("status_of_flows_that_read_everything");
}

#[test]
fn status_after_each_kind_of_change() {
    type ProjectChange = fn(&TestProject) -> &TestProject;
    let changes: [(&str, ProjectChange); 12] = [
        ("Nothing", |project| project),
        ("The state is lost", |project| project.remove(".flumen")),
        ("An input changes", |project| {
            project.put("days/1.csv", day(4))
        }),
        ("An input goes", |project| project.remove("days/1.csv")),
        ("An input is renamed", |project| {
            project.rename("days/1.csv", "days/9.csv")
        }),
        ("A new input widens a type", |project| {
            project.put("days/3.csv", "k,v,note\nk1,0.5,x\n")
        }),
        ("The small side of the join changes", |project| {
            project.edit("names.csv", "k1", "k2")
        }),
        ("The aggregate changes", |project| {
            project.edit("flumen.yaml", "sum(v)", "max(v)")
        }),
        ("A step is added below the aggregate", |project| {
            project.edit("flumen.yaml", TO_FILE, "limit: 1\n    - write: out.csv")
        }),
        ("A parameter changes", |project| {
            project.edit("flumen.yaml", "least: 0", "least: 150")
        }),
        ("The output is edited", |project| {
            project.edit("out.csv", "k0", "k9")
        }),
        ("The output goes", |project| project.remove("out.csv")),
    ];
    let mut transcript = Transcript::default();
    for (title, change) in changes {
        let project = days(&["filter: v > $least", JOIN_NAMES, TOTALS, TO_FILE]);
        let head = "params: {least: 0}\nflows:\n  next: [{read: out.csv}, {write: next.csv}]";
        project.edit("flumen.yaml", "flows:", head);
        project.flumen(&["run", "--parallelism", "4"]);
        transcript.heading(title);
        transcript.run(change(&project), &["status"]);
    }
    transcript.assert_matches("status_after_each_kind_of_change");
}
