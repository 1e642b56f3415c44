//! A cluster runs the plans that the embedded engine does.

use std::path::{Path, PathBuf};

use flumen::Settings;
use flumen::cluster::Cluster;

use super::nodes::{CLUSTER_PROGRAM, FLUMEN, TestProcess, command};
use super::sales::{KINDS, KINDS_OF_FOUR, sales};
use crate::project::{TestProject, files_under};

fn start(program: &Path, project: &TestProject, arguments: &[&str]) -> TestProcess {
    TestProcess::start(&mut command(program, project.root(), arguments))
}

#[test]
fn every_kind_of_exchange_gives_the_embedded_rows() {
    let project = TestProject::new();
    project
        .put("a.csv", sales(60))
        .put("b.csv", "shop,floor\ns1,1\ns7,\ns9,2\nnone,3\n");
    let queries = [
        "SELECT count(*) FROM 'a.csv'",
        "SELECT count(*) FROM 'a.csv' WHERE amount < 0",
        "SELECT count(*), sum(amount * floor) FROM 'a.csv' CROSS JOIN 'b.csv'",
        "SELECT count(*) FROM 'a.csv' a JOIN 'b.csv' b ON a.amount < b.floor",
        "SELECT b.shop, count(amount) FROM 'b.csv' b LEFT JOIN 'a.csv' a
         ON a.amount < b.floor GROUP BY 1",
        "SELECT shop, count(amount), max(floor) FROM 'a.csv'
         FULL JOIN 'b.csv' USING (shop) GROUP BY shop",
        "SELECT shop FROM 'b.csv' WHERE shop NOT IN (SELECT shop FROM 'a.csv' WHERE amount > 5)",
        "SELECT shop FROM 'a.csv' WHERE amount NOT IN (SELECT floor FROM 'b.csv')",
        "SELECT shop FROM 'a.csv' WHERE amount = (SELECT max(amount) FROM 'a.csv')",
        "SELECT count(*), sum(n) FROM (SELECT shop, sum(amount) AS n FROM 'a.csv' GROUP BY 1
         UNION ALL SELECT * FROM 'b.csv'
         UNION ALL SELECT 'one', 1 UNION ALL SELECT shop, count(*) FROM 'b.csv' GROUP BY 1)",
        "SELECT count(*), count(floor) FROM 'a.csv' FULL JOIN 'b.csv' ON 2 = floor",
        "SELECT shop FROM 'a.csv' EXCEPT SELECT shop FROM 'b.csv'",
        "SELECT shop, amount, sum(amount) OVER (PARTITION BY shop ORDER BY amount),
         rank() OVER (ORDER BY amount) FROM 'a.csv'",
        "SELECT amount, string_agg(shop, ' ' ORDER BY shop DESC) FROM 'a.csv' GROUP BY amount",
        "SELECT amount, min(shop), count(*)
         FROM (SELECT * FROM 'a.csv' ORDER BY amount, shop LIMIT 150 OFFSET 7) GROUP BY amount",
        "SELECT shop, amount % 2, count(DISTINCT amount), avg(amount)
         FROM 'a.csv' GROUP BY ROLLUP (shop, amount % 2)",
        // DataFusion's encoding alone loses something of each of these.
        "SELECT amount, row_number() OVER (PARTITION BY k ORDER BY amount)
         FROM (SELECT 'k' AS k, amount FROM 'a.csv')",
        "SELECT shop, lag(floor) IGNORE NULLS OVER (ORDER BY shop) FROM 'b.csv'",
        "SELECT shop, lag(floor) OVER (ORDER BY shop),
         lag(shop) OVER (ORDER BY shop DESC NULLS FIRST) FROM 'b.csv'",
        "SELECT n, lag(n) OVER (ORDER BY n), lag(n) OVER (ORDER BY n DESC NULLS FIRST),
         first_value(n) OVER (ORDER BY n DESC NULLS FIRST)
         FROM (SELECT amount AS n FROM 'a.csv' GROUP BY 1)",
        "SELECT to_timestamp(floor * 90000) FROM 'b.csv'",
        "SELECT amount FROM 'a.csv' LIMIT 4294967297",
        "SELECT amount FROM 'a.csv' ORDER BY amount LIMIT 3 OFFSET 4294967297",
        // Ballista's encoding would lose which function makes a key.
        "SELECT a.shop, amount FROM 'a.csv' a FULL JOIN 'b.csv' b ON a.amount + 1 = b.floor * 2",
    ];
    for query in queries {
        let rows = |cluster: &[&str]| {
            let arguments = [&["sql", query, "--parallelism", "3"], cluster].concat();
            let printed = start(&FLUMEN, &project, &arguments).succeeds();
            let mut rows: Vec<String> = printed.lines().map(String::from).collect();
            rows.sort();
            rows
        };
        assert_eq!(rows(&["--cluster", "local:2"]), rows(&[]), "{query}");
    }
}

#[test]
fn explain_counts_a_phase_for_each_stage() {
    let project = TestProject::new();
    project.put("sales.csv", sales(20));
    project.flow(&[
        "read: sales.csv",
        "group: {by: [shop], aggregate: {n: count(*)}}",
        "write: {path: out/, format: csv}",
    ]);
    let plan = &project.json(&[
        "explain",
        "--format",
        "json",
        "--parallelism",
        "4",
        "--cluster",
        "local:2",
    ])["flows"][0];
    assert_eq!(plan["phases"], 2);
    assert_eq!(
        [&plan["stages"][0]["tasks"], &plan["stages"][1]["tasks"]],
        [4, 4]
    );
}

#[test]
fn a_side_that_every_task_reads_is_computed_once() {
    let project = TestProject::new();
    project
        .put("sales.csv", sales(20))
        .put("rates.json", r#"[{"rate": 2}, {"rate": 0}]"#);
    let rates = "join: {with: [{read: rates.json}, {derive: {share: 1 / rate}}], how: cross}";
    project.flow(&["read: sales.csv", rates, "trap: bad.csv", "write: out.csv"]);
    let flow = &project.json(&[
        "run",
        "--json",
        "--parallelism",
        "4",
        "--cluster",
        "local:2",
    ])["flows"][0];
    assert_eq!([&flow["rows_written"], &flow["rows_trapped"]], [210, 1]);
}

#[test]
fn workers_spill_and_leave_nothing_behind() {
    let project = TestProject::new();
    let temporary = tempfile::tempdir().unwrap();
    let line = |n: usize| format!("{n},{}\n", "x".repeat(1000));
    let rows = |order: &dyn Fn(usize) -> usize| {
        "n,text\n".to_owned() + &(0..50_000).map(order).map(line).collect::<String>()
    };
    project.put("in.csv", rows(&|n| n * 7919 % 50_000));
    let query = [
        "sql",
        "SELECT * FROM 'in.csv' ORDER BY n",
        "--parallelism",
        "2",
        "--memory",
        "64MiB",
        "--cluster",
        "local:2",
    ];
    let sorted = TestProcess::start(
        command(&FLUMEN, project.root(), &query).env("TMPDIR", temporary.path()),
    )
    .succeeds();
    assert!(sorted == rows(&|n| n));
    assert_eq!(files_under(temporary.path()), Vec::<PathBuf>::new());
}

#[test]
fn a_users_program_brings_its_operations() {
    let project = TestProject::new();
    project.put("sales.csv", sales(4));
    let run = |mode: &str, arguments: &[&str]| {
        TestProcess::start(
            command(&CLUSTER_PROGRAM, project.root(), arguments).env("CLUSTER_PROGRAM", mode),
        )
    };
    assert_eq!(
        run("library", &[]).succeeds(),
        "[(\"s0\", 1), (\"s1\", 2), (\"s2\", 3), (\"s3\", 4)]\n"
    );

    run("flows", &["run", "unnamed", "--cluster", "local:2"]).succeeds();
    assert_eq!(project.text("kinds.csv"), KINDS_OF_FOUR);
    run("flows", &["run", "stateful", "--cluster", "local:2"])
        .ends_with(2, &["`AtLeast`", "register it by name"]);

    project.flow(KINDS).put("sales.csv", sales(2));
    start(&CLUSTER_PROGRAM, &project, &["run", "--cluster", "local:2"]).succeeds();
    assert_eq!(project.text("kinds.csv"), "shop,kinds\ns0,1\ns1,2\n");
}

#[test]
fn a_program_that_cannot_be_a_worker_starts_none() {
    let refused = Cluster::local(2, &Settings::default()).err().unwrap();
    assert!(refused.to_string().contains("work_if_asked"), "{refused}");
}

#[test]
fn a_wrong_cluster_is_a_mistake() {
    let project = TestProject::new();
    for (cluster, word) in [
        ("local", "local:N"),
        ("local:two", "local:N"),
        ("local:0", "from 1"),
    ] {
        project.refuses(&["sql", "SELECT 1", "--cluster", cluster], 2, &[word]);
    }
    project.refuses(
        &[
            "sql",
            "SELECT 1",
            "--cluster",
            "127.0.0.1:1",
            "--certificates",
            "none",
        ],
        2,
        &["cluster init"],
    );
}
