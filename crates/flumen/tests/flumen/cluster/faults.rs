//! Workers, schedulers and drivers that die.

use std::fs;
use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::Value;

use super::nodes::{FLUMEN, PROGRAM, Process, Standing, command, files, has_ended, signal, until};
use super::sales;
use crate::project::Project;

const PER_SHOP: &str =
    "group: {by: [shop], aggregate: {amount: sum(amount), kinds: variety(amount)}}";
const PER_REST: &str =
    "sql: SELECT amount % 97 AS amount, sum(kinds) AS kinds FROM input GROUP BY 1";

/// A flow with a trap, and with a gate before and after each of its wide steps.
struct Gated(Project);

impl Gated {
    fn new(wide: &[&str], holds: usize) -> Self {
        let project = Project::new();
        let gate = format!(
            "apply: {{op: gate, folder: {}/gate, holds: {holds}}}",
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

    fn start(&self, cluster: &[&str]) -> Process {
        Process::start(&mut command(
            &PROGRAM,
            self.0.root(),
            &[&["run", "--json", "--parallelism", "10"], cluster].concat(),
        ))
    }

    fn file(&self, batch: usize) -> PathBuf {
        self.0.root().join(format!("gate/{batch}"))
    }

    /// The process that took a batch, once one has.
    fn taker(&self, batch: usize) -> u32 {
        until(|| fs::read_to_string(self.file(batch)).ok()?.parse().ok())
    }

    fn release(&self, batch: usize) {
        fs::remove_file(self.file(batch)).unwrap();
    }

    /// All that a run comes to: its counts, its counters, its trapped rows and its output.
    fn result(&self, driver: Process) -> (Vec<Value>, String, Vec<String>) {
        let flow = serde_json::from_str::<Value>(&driver.succeeds()).unwrap()["flows"][0].take();
        let counts = ["rows_written", "rows_trapped", "counters"].map(|count| flow[count].clone());
        assert!(!counts.contains(&Value::Null), "{flow}");
        let parts: String = self
            .0
            .parts("out")
            .iter()
            .map(|part| fs::read_to_string(part).unwrap())
            .collect();
        let mut rows: Vec<String> = parts.lines().map(String::from).collect();
        rows.sort();
        (counts.into(), self.0.text("bad.csv"), rows)
    }
}

/// At each moment kills a worker: the one that is at the gate, or in turn the other, if that has begun.
fn survives_a_killed_worker(wide: &[&str], moments: impl Iterator<Item = usize>) {
    let embedded = Gated::new(wide, 0);
    let expected = embedded.result(embedded.start(&[]));
    for moment in moments {
        let flow = Gated::new(wide, moment);
        let driver = flow.start(&["--cluster", "local:2"]);
        let held = flow.taker(moment);
        let other = (1..moment)
            .map(|batch| flow.taker(batch))
            .find(|&worker| worker != held && moment % 2 == 0);
        signal(other.unwrap_or(held), Signal::KILL);
        flow.release(moment);
        assert_eq!(flow.result(driver), expected, "killed at batch {moment}");
    }
}

#[test]
fn a_worker_is_killed_at_twenty_moments_of_two_phases() {
    survives_a_killed_worker(&[PER_SHOP], 1..=20);
}

/// The middle phase is run again whole, while the last still knows of pieces from before.
#[test]
fn a_phase_that_runs_again_is_read_once() {
    survives_a_killed_worker(&[PER_SHOP, PER_REST], [15, 18, 24, 27].into_iter());
}

#[test]
fn a_job_outlives_its_scheduler() {
    let (embedded, flow, mut cluster) = (
        Gated::new(&[PER_SHOP], 0),
        Gated::new(&[PER_SHOP], 14),
        Standing::start(&PROGRAM),
    );
    let _workers = [cluster.worker(), cluster.worker()];
    let driver = cluster.drive(&flow.0, &["run", "--json", "--parallelism", "10"]);
    flow.taker(14);
    signal(cluster.scheduler.id(), Signal::KILL);
    until(|| has_ended(cluster.scheduler.id()).then_some(()));
    flow.release(14);
    cluster.scheduler = cluster.node(&["scheduler", "--listen", &cluster.address]);
    assert_eq!(flow.result(driver), embedded.result(embedded.start(&[])));
}

#[test]
fn workers_join_and_leave_during_a_job() {
    let (embedded, flow, cluster) = (
        Gated::new(&[PER_SHOP], 0),
        Gated::new(&[PER_SHOP], 14),
        Standing::start(&PROGRAM),
    );
    let driver = cluster.drive(&flow.0, &["run", "--json", "--parallelism", "10"]);
    let first = cluster.worker();
    assert_eq!(flow.taker(14), first.id());
    let _second = cluster.worker();
    signal(first.id(), Signal::TERM);
    flow.release(14);
    first.ends_with(143, &[]);
    assert_eq!(flow.result(driver), embedded.result(embedded.start(&[])));
}

#[test]
fn no_scheduler_or_no_worker_is_an_error() {
    let (project, [deserted, dead]) = (Project::new(), [(); 2].map(|()| Standing::start(&FLUMEN)));
    // It keeps its port, and never answers.
    signal(dead.scheduler.id(), Signal::STOP);
    let [waiting, calling] =
        [&deserted, &dead].map(|cluster| cluster.drive(&project, &["sql", "SELECT 1"]));
    waiting.ends_with(1, &["has no workers", "flumen worker"]);
    calling.ends_with(1, &["cannot reach the scheduler", &dead.address]);
}

#[test]
fn a_task_that_kills_its_workers_is_given_up() {
    let project = Project::new();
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

/// A flow whose second phase runs a program that never ends, and which says who it and its parent are.
fn endless() -> Project {
    let project = Project::new();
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

fn program_and_parent(project: &Project) -> (u32, u32) {
    until(|| {
        let started = fs::read_to_string(project.root().join("started")).ok()?;
        let (program, parent) = started.strip_suffix('\n')?.split_once(' ')?;
        Some((program.parse().ok()?, parent.parse().ok()?))
    })
}

fn temporary_files(project: &Project) -> Vec<PathBuf> {
    let is_temporary = |file: &PathBuf| {
        file.iter()
            .any(|name| name.to_string_lossy().starts_with(".flumen-"))
    };
    files(project.root())
        .into_iter()
        .filter(is_temporary)
        .collect()
}

#[test]
fn ctrl_c_ends_the_tasks_and_tidies_up() {
    for cluster in [&[][..], &["--cluster", "local:2"]] {
        let project = endless();
        let driver = Process::start(&mut command(
            &FLUMEN,
            project.root(),
            &[&["run", "--parallelism", "2"], cluster].concat(),
        ));
        let (program, parent) = program_and_parent(&project);
        assert!(!temporary_files(&project).is_empty());
        signal(driver.id(), Signal::INT);
        driver.ends_with(130, &["interrupted"]);
        until(|| (has_ended(program) && has_ended(parent)).then_some(()));
        assert_eq!(
            (temporary_files(&project), project.has("out.csv")),
            (Vec::new(), false)
        );
    }
}

#[test]
fn local_workers_end_with_a_killed_driver() {
    let project = endless();
    let driver = Process::start(&mut project.command(&[
        "run",
        "--parallelism",
        "2",
        "--cluster",
        "local:2",
    ]));
    let (program, worker) = program_and_parent(&project);
    assert!(has_staged_rows(project.root()));
    signal(driver.id(), Signal::KILL);
    until(|| {
        (has_ended(program) && has_ended(worker) && !has_staged_rows(project.root())).then_some(())
    });
}

#[test]
fn a_standing_cluster_drops_the_job_of_a_killed_driver() {
    let (project, cluster) = (endless(), Standing::start(&FLUMEN));
    let _worker = cluster.worker();
    let driver = cluster.drive(&project, &["run", "--parallelism", "2"]);
    let (program, _) = program_and_parent(&project);
    assert!(has_staged_rows(&cluster.disk()));
    signal(driver.id(), Signal::KILL);
    until(|| (has_ended(program) && !has_staged_rows(&cluster.disk())).then_some(()));
    assert_eq!(
        cluster
            .drive(&project, &["sql", "SELECT count(*) AS n FROM 'sales.csv'"])
            .succeeds(),
        "n\n10\n"
    );
}

fn has_staged_rows(folder: &std::path::Path) -> bool {
    files(folder)
        .iter()
        .any(|file| file.ends_with("data.arrow"))
}
