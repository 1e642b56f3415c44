//! Workers, schedulers and drivers that die.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::Value;

use super::nodes::{
    CLUSTER_PROGRAM, FLUMEN, StandingCluster, TestProcess, command, has_ended, signal, wait_for,
    wait_until,
};
use super::sales::sales;
use crate::project::{TestProject, files_under};

const PER_SHOP: &str =
    "group: {by: [shop], aggregate: {amount: sum(amount), kinds: variety(amount)}}";
const PER_REST: &str =
    "sql: SELECT amount % 97 AS amount, sum(kinds) AS kinds FROM input GROUP BY 1";

/// All that a run comes to, which no fault may change.
#[derive(Debug, PartialEq)]
struct RunResult {
    /// The rows written, the rows trapped and the counters.
    counts: [Value; 3],
    trapped: String,
    sorted_rows: Vec<String>,
}

/// A flow with a trap, and with a gate before and after each of its wide steps.
///
/// The gate is an operation of `cluster_program`. It numbers the batches that reach it, and writes
/// the id of its process to a file for each. It holds one batch until that file is removed, so that
/// a test can act at a known moment of the run.
struct GatedFlow(TestProject);

impl GatedFlow {
    /// Batches are numbered from 1, so a `held_batch` of 0 holds none.
    fn new(wide: &[&str], held_batch: usize) -> Self {
        let project = TestProject::new();
        let gate = format!(
            "apply: {{op: gate, folder: {}/gate, holds: {held_batch}}}",
            project.root().display()
        );
        let mut steps = vec![
            "read: sales.csv",
            &gate,
            "assert: amount <> 90",
            "trap: bad.csv",
        ];
        steps.extend(wide.iter().flat_map(|step| [step, gate.as_str()]));
        steps.push("write: {path: out/, format: csv}");
        project
            .put("sales.csv", sales(120))
            .put("gate/.keep", "")
            .flow(&steps);
        Self(project)
    }

    fn start(&self, cluster: &[&str]) -> TestProcess {
        TestProcess::start(&mut command(
            &CLUSTER_PROGRAM,
            self.0.root(),
            &[&["run", "--json", "--parallelism", "10"], cluster].concat(),
        ))
    }

    fn file(&self, batch: usize) -> PathBuf {
        self.0.root().join(format!("gate/{batch}"))
    }

    /// Waits until a batch has reached the gate, and returns the process that has it.
    fn process_of(&self, batch: usize) -> u32 {
        wait_for(|| fs::read_to_string(self.file(batch)).ok()?.parse().ok())
    }

    fn release(&self, batch: usize) {
        fs::remove_file(self.file(batch)).unwrap();
    }

    /// Waits for the driver to succeed.
    fn result(&self, driver: TestProcess) -> RunResult {
        let report: Value = serde_json::from_str(&driver.succeeds()).unwrap();
        let flow = &report["flows"][0];
        let counts = ["rows_written", "rows_trapped", "counters"].map(|count| flow[count].clone());
        assert!(!counts.contains(&Value::Null), "{flow}");

        let mut sorted_rows = Vec::new();
        for part in self.0.parts("out") {
            sorted_rows.extend(fs::read_to_string(part).unwrap().lines().map(String::from));
        }
        sorted_rows.sort();
        RunResult {
            counts,
            trapped: self.0.text("bad.csv"),
            sorted_rows,
        }
    }
}

/// What the flow comes to on the embedded backend, with no batch held.
fn embedded_result(wide: &[&str]) -> RunResult {
    let flow = GatedFlow::new(wide, 0);
    flow.result(flow.start(&[]))
}

/// Runs the flow once for each of `batches`, and kills a worker while that batch is held.
fn assert_survives_a_killed_worker(wide: &[&str], batches: impl IntoIterator<Item = usize>) {
    let expected = embedded_result(wide);
    for batch in batches {
        let flow = GatedFlow::new(wide, batch);
        let driver = flow.start(&["--cluster", "local:2"]);
        let held = flow.process_of(batch);
        // At even batches the other worker is killed instead, if it has begun.
        let mut victim = held;
        if batch.is_multiple_of(2) {
            let mut earlier = (1..batch).map(|earlier| flow.process_of(earlier));
            victim = earlier.find(|&worker| worker != held).unwrap_or(held);
        }
        signal(victim, Signal::KILL);
        flow.release(batch);
        assert_eq!(flow.result(driver), expected, "killed at batch {batch}");
    }
}

#[test]
fn a_worker_is_killed_at_twenty_moments_of_two_phases() {
    assert_survives_a_killed_worker(&[PER_SHOP], 1..=20);
}

/// The middle phase is run again whole, while the last still knows of its earlier output.
#[test]
fn a_phase_that_runs_again_is_read_once() {
    assert_survives_a_killed_worker(&[PER_SHOP, PER_REST], [15, 18, 24, 27]);
}

/// Ballista by itself would wait for the worker's heartbeats to stay away.
#[test]
fn a_dead_worker_is_noticed_at_once() {
    let flow = GatedFlow::new(&[PER_SHOP], 1);
    let cluster = StandingCluster::start(&CLUSTER_PROGRAM);
    let _workers = [cluster.worker(), cluster.worker()];
    // With one task, a second batch reaches the gate only when that task runs again.
    let driver = cluster.driver(&flow.0, &["run", "--json", "--parallelism", "1"]);
    signal(flow.process_of(1), Signal::KILL);
    let killed = Instant::now();
    flow.process_of(2);
    assert!(killed.elapsed() < Duration::from_secs(8));
    assert_eq!(
        flow.result(driver).counts,
        embedded_result(&[PER_SHOP]).counts
    );
}

#[test]
fn a_job_outlives_its_scheduler() {
    let flow = GatedFlow::new(&[PER_SHOP], 14);
    let mut cluster = StandingCluster::start(&CLUSTER_PROGRAM);
    let _workers = [cluster.worker(), cluster.worker()];
    let driver = cluster.driver(&flow.0, &["run", "--json", "--parallelism", "10"]);
    flow.process_of(14);
    signal(cluster.scheduler.id(), Signal::KILL);
    wait_until(|| has_ended(cluster.scheduler.id()));
    flow.release(14);
    cluster.scheduler = cluster.node(&["scheduler", "--listen", &cluster.address]);
    assert_eq!(flow.result(driver), embedded_result(&[PER_SHOP]));
}

#[test]
fn workers_join_and_leave_during_a_job() {
    let flow = GatedFlow::new(&[PER_SHOP], 14);
    let cluster = StandingCluster::start(&CLUSTER_PROGRAM);
    let driver = cluster.driver(&flow.0, &["run", "--json", "--parallelism", "10"]);
    let first = cluster.worker();
    assert_eq!(flow.process_of(14), first.id());
    let _second = cluster.worker();
    signal(first.id(), Signal::TERM);
    flow.release(14);
    first.ends_with(143, &[]);
    assert_eq!(flow.result(driver), embedded_result(&[PER_SHOP]));
}

#[test]
fn no_scheduler_or_no_worker_is_an_error() {
    let project = TestProject::new();
    let deserted = StandingCluster::start(&FLUMEN);
    let dead = StandingCluster::start(&FLUMEN);
    // A stopped scheduler keeps its port, and never answers.
    signal(dead.scheduler.id(), Signal::STOP);
    let waiting = deserted.driver(&project, &["sql", "SELECT 1"]);
    let calling = dead.driver(&project, &["sql", "SELECT 1"]);
    waiting.ends_with(1, &["has no workers", "flumen worker"]);
    calling.ends_with(1, &["cannot reach the scheduler", &dead.address]);
}

#[test]
fn a_task_that_kills_its_workers_is_given_up() {
    let project = TestProject::new();
    project
        .put("sales.csv", sales(4))
        .put("kill.sh", "kill -KILL $PPID");
    project.flow(&[
        "read: sales.csv",
        "command: {run: [sh, kill.sh]}",
        "write: out.csv",
    ]);
    project.refuses(
        &["run", "--parallelism", "1", "--cluster", "local:1"],
        1,
        &["4 workers", "same task"],
    );
}

/// A flow whose second phase runs a program that outlasts the test. The program writes its own
/// process id and its parent's to the file `started`.
fn endless() -> TestProject {
    let project = TestProject::new();
    let program = "command: {run: [sh, endless.sh]}";
    project
        .put("sales.csv", sales(4))
        .put("endless.sh", "echo $$ $PPID > started; exec sleep 200");
    project.flow(&[
        "read: sales.csv",
        "partition: {by: [shop], count: 1}",
        program,
        "write: out.csv",
    ]);
    project
}

/// Waits until the program of [`endless`] has started, and returns the two ids.
fn program_and_parent(project: &TestProject) -> (u32, u32) {
    wait_for(|| {
        let started = fs::read_to_string(project.root().join("started")).ok()?;
        let (program, parent) = started.strip_suffix('\n')?.split_once(' ')?;
        Some((program.parse().ok()?, parent.parse().ok()?))
    })
}

fn temporary_files(project: &TestProject) -> Vec<PathBuf> {
    let is_temporary = |file: &PathBuf| {
        file.iter()
            .any(|name| name.to_string_lossy().starts_with(".flumen-"))
    };
    files_under(project.root())
        .into_iter()
        .filter(is_temporary)
        .collect()
}

#[test]
fn ctrl_c_ends_the_tasks_and_tidies_up() {
    for cluster in [&[][..], &["--cluster", "local:2"]] {
        let project = endless();
        let driver = TestProcess::start(&mut command(
            &FLUMEN,
            project.root(),
            &[&["run", "--parallelism", "2"], cluster].concat(),
        ));
        let (program, parent) = program_and_parent(&project);
        assert!(!temporary_files(&project).is_empty());
        signal(driver.id(), Signal::INT);
        driver.ends_with(130, &["interrupted"]);
        wait_until(|| has_ended(program) && has_ended(parent));
        assert_eq!(temporary_files(&project), Vec::<PathBuf>::new());
        assert!(!project.has("out.csv"));
    }
}

#[test]
fn local_workers_end_with_a_killed_driver() {
    let project = endless();
    let driver = TestProcess::start(&mut project.command(&[
        "run",
        "--parallelism",
        "2",
        "--cluster",
        "local:2",
    ]));
    let (program, worker) = program_and_parent(&project);
    assert!(has_shuffle_files(project.root()));
    signal(driver.id(), Signal::KILL);
    wait_until(|| has_ended(program) && has_ended(worker) && !has_shuffle_files(project.root()));
}

#[test]
fn a_standing_cluster_drops_the_job_of_a_killed_driver() {
    let project = endless();
    let cluster = StandingCluster::start(&FLUMEN);
    let _worker = cluster.worker();
    let driver = cluster.driver(&project, &["run", "--parallelism", "2"]);
    let (program, _) = program_and_parent(&project);
    assert!(has_shuffle_files(&cluster.disk()));
    signal(driver.id(), Signal::KILL);
    wait_until(|| has_ended(program) && !has_shuffle_files(&cluster.disk()));
    assert_eq!(
        cluster
            .driver(&project, &["sql", "SELECT count(*) AS n FROM 'sales.csv'"])
            .succeeds(),
        "n\n10\n"
    );
}

/// Whether a file of Ballista's shuffle lies under a folder.
fn has_shuffle_files(folder: &Path) -> bool {
    files_under(folder)
        .iter()
        .any(|file| file.ends_with("data.arrow"))
}
