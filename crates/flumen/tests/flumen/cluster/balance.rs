//! How a cluster shares out work: its parallelism, small partitions, hot keys and large blocks.

use std::fmt::Write;
use std::fs;

use serde_json::Value;

use super::nodes::{FLUMEN, StandingCluster, TestProcess, command, wait_for};
use super::sales::sales;
use crate::project::{TestProject, assert_contains};

const PER_SHOP: &str = "group: {by: [shop], aggregate: {n: count(*)}}";

/// Runs the program with exactly these arguments, and returns the lines that it prints, sorted.
fn sorted_lines(project: &TestProject, arguments: &[&str]) -> Vec<String> {
    let printed = TestProcess::start(&mut command(&FLUMEN, project.root(), arguments)).succeeds();
    let mut lines: Vec<String> = printed.lines().map(String::from).collect();
    lines.sort();
    lines
}

#[test]
fn parallelism_defaults_to_the_cores_of_the_workers() {
    let project = TestProject::new();
    project.put("sales.csv", sales(9));
    project.flow(&[
        "read: sales.csv",
        PER_SHOP,
        "write: {path: out/, format: csv}",
    ]);
    let cluster = StandingCluster::start(&FLUMEN);
    let _workers = ["5", "6"].map(|tasks| {
        let arguments = [
            "worker",
            &cluster.address,
            "--scratch",
            "disk",
            "--tasks",
            tasks,
        ];
        let mut worker = cluster.node(&arguments);
        worker.wait_for_message("joined");
        worker
    });
    let tasks_of_group = |flags: &[&str]| {
        let arguments = [&["explain", "--format", "json"], flags].concat();
        let plan = cluster.driver(&project, &arguments).succeeds();
        let plan: Value = serde_json::from_str(&plan).unwrap();
        plan["flows"][0]["stages"][1]["tasks"].clone()
    };
    assert_eq!(tasks_of_group(&[]), 11);
    assert_eq!(tasks_of_group(&["--parallelism", "3"]), 3);
}

#[test]
fn status_shows_the_workers_and_that_small_partitions_were_merged() {
    let project = TestProject::new();
    project
        .put("sales.csv", sales(50))
        .put("wait.sh", "while [ ! -e go ]; do sleep 0.05; done; cat");
    project.flow(&[
        "read: sales.csv",
        "partition: {by: [shop], count: 40}",
        "partition: {by: [amount], count: 1}",
        "command: {run: [sh, wait.sh]}",
        "write: out.csv",
    ]);
    let cluster = StandingCluster::start(&FLUMEN);
    let status = |flags: &[&str]| {
        let arguments = [&["cluster", "status", &cluster.address], flags].concat();
        cluster.node(&arguments).succeeds()
    };
    assert_eq!(status(&[]), "no workers\nno jobs\n");

    let mut worker = cluster.worker();
    let address = worker.wait_for_message("listening on ");
    let driver = cluster.driver(&project, &["run", "--parallelism", "2"]);
    let merged = wait_for(|| {
        let status: Value = serde_json::from_str(&status(&["--json"])).unwrap();
        let stages = &status["jobs"][0]["stages"];
        (stages[2]["running"] == 1).then(|| stages[1].clone())
    });
    assert_eq!([&merged["done"], &merged["finished_tasks"]], [40, 2]);
    assert_contains(
        &status(&[]),
        &[
            &format!("worker {address}: 1 of 1 tasks running"),
            "stage 2: 40 of 40 partitions done",
            "stage 3: 0 of 1 partitions done, 1 running (Command",
        ],
    );
    project.put("go", "");
    driver.succeeds();
    assert_eq!(project.text("out.csv").lines().count(), 1 + 50 * 51 / 2);
}

/// Orders of which two in three are for the same customer, and too many customers to broadcast.
fn project_with_a_hot_key() -> TestProject {
    let mut orders = "customer,amount\n".to_owned();
    for n in 0..600_000 {
        let customer = if n % 3 == 0 { n } else { 7 };
        writeln!(orders, "{customer},{}", n % 100).unwrap();
    }
    let mut customers = "customer,area\n".to_owned();
    for n in 0..150_000 {
        writeln!(customers, "{n},{}", n % 5).unwrap();
    }
    let project = TestProject::new();
    project.put("orders.csv", orders);
    project.put("customers.csv", customers);
    project
}

const HOT_KEY_FLAGS: [&str; 4] = ["--parallelism", "8", "--memory", "32MiB"];

/// Runs a left join of the orders and then `steps`, and returns the rows of the largest part.
fn largest_part(project: &TestProject, steps: &[&str]) -> usize {
    let join = "join: {with: [{read: customers.csv}], on: [customer], how: left}";
    let write = "write: {path: out/, format: csv}";
    project.flow(&[&["read: orders.csv", join], steps, &[write]].concat());
    let run = ["run", "--force", "--cluster", "local:2"];
    sorted_lines(project, &[&run[..], &HOT_KEY_FLAGS].concat());
    let rows_of = |part| fs::read_to_string(part).unwrap().lines().count() - 1;
    let rows: Vec<usize> = project.parts("out").into_iter().map(rows_of).collect();
    assert_eq!(rows.iter().sum::<usize>(), 600_000);
    rows.into_iter().max().unwrap()
}

#[test]
fn a_hot_key_of_a_join_is_spread_unless_the_flow_partitions_by_it() {
    let project = project_with_a_hot_key();
    let largest = largest_part(&project, &[]);
    assert!(largest < 150_000, "{largest}");
    let largest = largest_part(&project, &["partition: {by: [customer], count: 8}"]);
    assert!(largest > 400_000, "{largest}");
}

#[test]
fn joins_and_groups_with_a_hot_key_give_the_embedded_rows() {
    let project = project_with_a_hot_key();
    let tables = "'orders.csv' o JOIN 'customers.csv' c USING (customer)";
    let is_known = "EXISTS (SELECT 1 FROM 'customers.csv' c WHERE c.customer = o.customer)";
    for query in [
        format!("SELECT area, count(*), sum(amount) FROM {tables} GROUP BY area"),
        format!("SELECT customer, count(*) AS n FROM {tables} GROUP BY customer HAVING n > 1"),
        format!("SELECT count(*), sum(amount) FROM 'orders.csv' o WHERE {is_known}"),
        format!("SELECT count(*), sum(amount) FROM 'orders.csv' o WHERE NOT {is_known}"),
        "SELECT count(*), count(amount), count(area)
         FROM 'orders.csv' FULL JOIN 'customers.csv' USING (customer)"
            .into(),
    ] {
        let embedded = [&["sql", &query][..], &HOT_KEY_FLAGS].concat();
        let on_cluster = [&embedded[..], &["--cluster", "local:2"]].concat();
        assert_eq!(
            sorted_lines(&project, &on_cluster),
            sorted_lines(&project, &embedded),
            "{query}"
        );
    }
}

/// The most memory that a process has held, in MiB.
fn peak_memory(process: &TestProcess) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM:"));
    let kibibytes = line.unwrap().split_whitespace().nth(1).unwrap();
    kibibytes.parse::<usize>().unwrap() >> 10
}

/// One task reads two blocks of 250 MB, one of them from the other worker.
#[test]
#[ignore = "slow"]
fn a_block_of_another_worker_is_not_held_whole() {
    let project = TestProject::new();
    project.flow(&[
        "read: in/*.csv",
        "derive: {text: \"repeat(word, 10)\"}",
        "partition: {by: [n], count: 1}",
        "group: {aggregate: {bytes: sum(octet_length(text))}}",
        "write: out.csv",
    ]);
    let cluster = StandingCluster::start(&FLUMEN);
    let workers = [(); 2].map(|()| {
        let limits = ["--scratch", "disk", "--tasks", "1", "--memory", "64MiB"];
        let mut worker = cluster.node(&[&["worker", &cluster.address][..], &limits].concat());
        worker.wait_for_message("joined");
        worker
    });
    let peaks_after = |rows: usize| {
        let word = "x".repeat(50);
        let lines: String = (0..rows).map(|n| format!("{n},{word}\n")).collect();
        for file in ["in/a.csv", "in/b.csv"] {
            project.put(file, format!("n,word\n{lines}"));
        }
        cluster.driver(&project, &["run"]).succeeds();
        assert_eq!(project.text("out.csv"), format!("bytes\n{}\n", rows * 1000));
        workers.each_ref().map(peak_memory)
    };
    let before = peaks_after(1000);
    for (after, before) in peaks_after(500_000).into_iter().zip(before) {
        assert!(after < before + 180, "from {before} to {after} MiB");
    }
}

#[test]
#[ignore = "slow"]
fn many_workers_and_partitions_give_the_embedded_rows() {
    let project = TestProject::new();
    project.put("sales.csv", sales(150));
    let query = "SELECT kinds, count(*), sum(total) FROM (
        SELECT shop, count(DISTINCT amount) % 10 AS kinds, sum(amount) AS total
        FROM 'sales.csv' GROUP BY shop) GROUP BY kinds";
    let wide = ["--cluster", "local:6", "--parallelism", "64"];
    assert_eq!(
        sorted_lines(&project, &[&["sql", query][..], &wide].concat()),
        sorted_lines(&project, &["sql", query])
    );
}
