//! Wherever a run fails or dies, every sink is old or new and whole, and the next run gives the
//! right result.

use std::process::Stdio;
use std::time::Instant;

use flumen::prelude::*;
use flumen::taps::{Address, Taps};
use flumen::{Services, State};
use rand::prelude::*;

use super::faulty::{Fault, Faulty};
use crate::project::TestProject;

const PIPELINE: &str = "flows:
  archive: [{read: in/}, {write: {path: archive/, format: csv, old: keep}}]
  total: [{read: archive/}, {group: {aggregate: {total: sum(v)}}}, {write: total.csv}]";

/// What the two sinks of [`PIPELINE`] hold.
#[derive(Debug, PartialEq)]
struct SinkContents {
    archive: Vec<String>,
    total: String,
}

impl SinkContents {
    fn of(project: &TestProject) -> Self {
        Self {
            archive: project.rows("archive"),
            total: project.text("total.csv"),
        }
    }

    /// What the sinks hold once every day up to `last` has been run.
    fn after_day(last: usize) -> Self {
        Self {
            archive: (1..=last).map(|day| day.to_string()).collect(),
            total: format!("total\n{}\n", (1..=last).sum::<usize>()),
        }
    }
}

/// Adds a day's file. The input holds two days at a time, so the archive must keep earlier ones.
fn deliver(project: &TestProject, day: usize) {
    project.put(&format!("in/{day:03}.csv"), format!("v\n{day}\n"));
    if day > 2 {
        project.remove(&format!("in/{:03}.csv", day - 2));
    }
}

fn two_days() -> TestProject {
    let project = TestProject::new();
    project.put("flumen.yaml", PIPELINE);
    deliver(&project, 1);
    deliver(&project, 2);
    project
}

#[track_caller]
fn assert_old_or_new(project: &TestProject, day: usize, context: &str) {
    let found = SinkContents::of(project);
    let old = SinkContents::after_day(day - 1);
    let new = SinkContents::after_day(day);
    assert!(
        [old.archive, new.archive].contains(&found.archive),
        "{context}: {found:?}"
    );
    assert!(
        [old.total, new.total].contains(&found.total),
        "{context}: {found:?}"
    );
}

#[track_caller]
fn assert_new_and_tidy(project: &TestProject, day: usize, context: &str) {
    assert_eq!(
        SinkContents::of(project),
        SinkContents::after_day(day),
        "{context}"
    );
    assert!(!project.has(".total.csv.bak"), "{context}");
}

/// Runs the project with `tap` in place of the local disk, and says whether every flow succeeded.
fn succeeds_on(project: &TestProject, tap: &Faulty) -> bool {
    let services = Services {
        taps: tap.taps(),
        ..Services::default()
    };
    let settings = Settings {
        services,
        parallelism: 1,
        ..Settings::default()
    };
    let Ok(report) = project.run_in_process(&[], settings) else {
        return false;
    };
    let mut states = report.flows.iter().map(|flow| flow.state);
    states.all(|state| matches!(state, State::Built | State::Skipped))
}

/// Injects a fault at every `stride`th call that the third day's run makes to its tap.
fn assert_survives(fault: Fault, stride: usize) {
    let sound = Faulty::new(Fault::Once, usize::MAX, true);
    for at in (0..).step_by(stride) {
        let project = two_days();
        assert!(succeeds_on(&project, &sound));

        deliver(&project, 3);
        let faulty = Faulty::new(fault, at, true);
        let has_succeeded = succeeds_on(&project, &faulty);
        let Some(step) = faulty.steps().get(at).cloned() else {
            // The run ended before the fault, so every step has been tried.
            assert!(at > 100, "only {at} steps were tried");
            return;
        };
        let context = format!("{fault:?} at step {at}, {step}");
        assert_old_or_new(&project, 3, &context);
        if has_succeeded {
            assert_eq!(
                SinkContents::of(&project),
                SinkContents::after_day(3),
                "{context}"
            );
        }

        assert!(succeeds_on(&project, &sound), "{context}");
        assert_new_and_tidy(&project, 3, &context);
    }
}

/// Kills each day's first run at a random moment within the time that a whole run takes.
fn assert_survives_kills(kills: usize) {
    let project = two_days();
    let mut random = StdRng::seed_from_u64(1);
    let timed_run = || {
        let start = Instant::now();
        project.flumen(&["run"]);
        start.elapsed()
    };
    let mut whole_run = timed_run();
    for day in (3..).take(kills) {
        deliver(&project, day);
        let mut run = project
            .command(&["run"])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(whole_run.mul_f64(random.random()));
        run.kill().unwrap();
        run.wait().unwrap();
        assert_old_or_new(&project, day, "after a kill");

        let has_all_to_do = SinkContents::of(&project) == SinkContents::after_day(day - 1);
        let elapsed = timed_run();
        if has_all_to_do {
            whole_run = elapsed;
        }
        assert_new_and_tidy(&project, day, "after the run that follows a kill");
    }
    project.flumen(&["verify"]);
}

#[test]
fn failures_and_a_full_disk_at_some_steps() {
    assert_survives(Fault::Once, 23);
    assert_survives(Fault::FullDisk, 29);
}

#[test]
fn a_few_kills() {
    assert_survives_kills(6);
}

#[test]
#[ignore = "slow"]
fn every_fault_at_every_step() {
    for fault in [
        Fault::Once,
        Fault::LostReply,
        Fault::FullDisk,
        Fault::Killed,
    ] {
        assert_survives(fault, 1);
    }
}

#[test]
#[ignore = "slow"]
fn two_hundred_kills() {
    assert_survives_kills(200);
}

#[test]
fn what_a_killed_run_staged_goes_even_if_nothing_is_stale() {
    let project = two_days();
    project.flumen(&["run"]);
    let entries = || project.root().read_dir().unwrap().count();
    let before = entries();

    // A staging folder for a sink and one for temporary files, each with a file in it.
    let scratch = ".flumen/cascades/flumen.yaml/scratch";
    let taps = Taps::default();
    for place in ["total.csv", &format!("{scratch}/run")] {
        let address = Address::parse(place, project.root()).unwrap();
        // The staging is dropped at once, so the file lands in a folder that nobody owns.
        let abandoned = taps.stage(&address).unwrap().folder().join("rows");
        taps.write(&abandoned, b"half a file").unwrap();
    }
    assert_eq!(entries(), before + 1);

    assert_eq!(project.run_one(&[])["state"], "skipped");
    assert_eq!(entries(), before);
    assert!(!project.has(scratch));
}
