//! Wherever a run fails or dies, every sink is old or new and whole, and the next run gives the right result.

use std::process::Stdio;
use std::time::Instant;

use flumen::prelude::*;
use flumen::taps::{Address, Taps};
use flumen::{Services, State};
use rand::prelude::*;

use super::faulty::{Fault, Faulty};
use crate::project::Project;

const PIPELINE: &str = "flows:
  archive: [{read: in/}, {write: {path: archive/, format: csv, old: keep}}]
  total: [{read: archive/}, {group: {aggregate: {total: sum(v)}}}, {write: total.csv}]";

/// The rows of the archive, and the total.
type Sinks = (Vec<String>, String);

fn sinks(project: &Project) -> Sinks {
    (project.rows("archive"), project.text("total.csv"))
}

/// What they hold once they have had the days up to `last`.
fn expected(last: usize) -> Sinks {
    (
        (1..=last).map(|day| day.to_string()).collect(),
        format!("total\n{}\n", (1..=last).sum::<usize>()),
    )
}

/// Two days are in the input at a time.
fn move_on(project: &Project, day: usize) {
    project.put(&format!("in/{day:03}.csv"), format!("v\n{day}\n"));
    if day > 2 {
        project.remove(&format!("in/{:03}.csv", day - 2));
    }
}

fn two_days() -> Project {
    let project = Project::new();
    (1..=2).for_each(|day| move_on(project.put("flumen.yaml", PIPELINE), day));
    project
}

#[track_caller]
fn assert_old_or_new(project: &Project, day: usize, context: &str) {
    let ((rows, total), old, new) = (sinks(project), expected(day - 1), expected(day));
    assert!(
        (rows == old.0 || rows == new.0) && (total == old.1 || total == new.1),
        "{context}: {rows:?}, {total}"
    );
}

#[track_caller]
fn assert_new_and_tidy(project: &Project, day: usize, context: &str) {
    assert_eq!(sinks(project), expected(day), "{context}");
    let backups = project
        .root()
        .read_dir()
        .unwrap()
        .filter(|entry| entry.as_ref().unwrap().path().ends_with(".total.csv.bak"));
    assert_eq!(backups.count(), 0, "{context}");
}

fn run_over(project: &Project, tap: &Faulty) -> bool {
    let services = Services {
        taps: tap.taps(),
        ..Services::default()
    };
    let report = project.run_in_process(
        &[],
        Settings {
            services,
            parallelism: 1,
            ..Settings::default()
        },
    );
    report.is_ok_and(|report| {
        report
            .flows
            .iter()
            .all(|flow| matches!(flow.state, State::Built | State::Skipped))
    })
}

/// Has every `stride`th step that a run takes on its files fail.
fn survives(fault: Fault, stride: usize) {
    let sound = Faulty::new(Fault::Once, usize::MAX, true);
    for at in (0..).step_by(stride) {
        let (project, tap) = (two_days(), Faulty::new(fault, at, true));
        assert!(run_over(&project, &sound));
        move_on(&project, 3);
        let has_succeeded = run_over(&project, &tap);
        let Some(step) = tap.steps().get(at).cloned() else {
            return assert!(at > 100, "only {at} steps were tried");
        };
        let context = format!("{fault:?} at step {at}, {step}");
        assert_old_or_new(&project, 3, &context);
        assert!(
            !has_succeeded || sinks(&project) == expected(3),
            "{context}"
        );
        assert!(run_over(&project, &sound), "{context}");
        assert_new_and_tidy(&project, 3, &context);
    }
}

fn survives_kills(kills: usize) {
    let (project, mut random) = (two_days(), StdRng::seed_from_u64(1));
    let timed_run = || {
        let start = Instant::now();
        project.flumen(&["run"]);
        start.elapsed()
    };
    let mut usual = timed_run();
    for day in (3..).take(kills) {
        move_on(&project, day);
        let mut run = project
            .command(&["run"])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(usual.mul_f64(random.random()));
        run.kill().and_then(|()| run.wait()).unwrap();
        assert_old_or_new(&project, day, "after a kill");
        let had_all_to_do = sinks(&project) == expected(day - 1);
        usual = Some(timed_run()).filter(|_| had_all_to_do).unwrap_or(usual);
        assert_new_and_tidy(&project, day, "after the run that follows a kill");
    }
    project.flumen(&["verify"]);
}

#[test]
fn failures_and_a_full_disk_at_some_steps() {
    survives(Fault::Once, 23);
    survives(Fault::FullDisk, 29);
}

#[test]
fn a_few_kills() {
    survives_kills(6);
}

#[test]
#[ignore = "slow"]
fn every_fault_at_every_step() {
    [
        Fault::Once,
        Fault::LostReply,
        Fault::FullDisk,
        Fault::Killed,
    ]
    .into_iter()
    .for_each(|fault| survives(fault, 1));
}

#[test]
#[ignore = "slow"]
fn two_hundred_kills() {
    survives_kills(200);
}

#[test]
fn what_a_killed_run_staged_goes_even_if_nothing_is_stale() {
    let (project, taps, scratch) = (
        two_days(),
        Taps::default(),
        ".flumen/cascades/flumen.yaml/scratch",
    );
    project.flumen(&["run"]);
    let entries = || project.root().read_dir().unwrap().count();
    let before = entries();
    for place in ["total.csv", &format!("{scratch}/run")] {
        let left = taps
            .stage(&Address::parse(place, project.root()).unwrap())
            .unwrap()
            .folder()
            .join("rows");
        taps.write(&left, b"half a file").unwrap();
    }
    assert_eq!(entries(), before + 1);
    assert_eq!(project.run_one(&[])["state"], "skipped");
    assert!(entries() == before && !project.has(scratch));
}
