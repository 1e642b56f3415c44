//! The cache over several runs, with this test in the place of the workers.

use std::collections::BTreeMap;
use std::fs;

use flumen_graph::{ReadOptions, Source};
use flumen_incremental::{
    Cache, CachedOutput, LearntModes, PipelineRun, SavedWork, ScheduleRequest, source_key,
};
use flumen_schemes::Request;
use flumen_tables::{
    Catalog, OperatorId, ReportDir, Services, SplitId, TaskId, TaskReport, open_split,
};
use flumen_taps::Address;
use tempfile::TempDir;

use crate::plans::{PlanBuilder, aggregate, recipe};

const FLOW: &str = "totals";

fn source() -> Source {
    Source::new(["*.csv"], ReadOptions::default())
}

fn open_cache(folder: &TempDir, epoch: &'static str) -> Cache {
    let readers = [(
        source_key(epoch, &source()).unwrap(),
        [FLOW.to_owned()].into(),
    )];
    let folder = Address::parse(".saved", folder.path()).unwrap();
    let work = SavedWork {
        flows: Default::default(),
        folder,
        readers: readers.into(),
        history_sources: Default::default(),
        reuses: true,
    };
    Cache::new(Services::default().taps, epoch, Some(work))
}

fn output(folder: &TempDir, function: &str) -> CachedOutput {
    let mut plan = PlanBuilder::default();
    let scan = plan.scan();
    let end = plan.add(aggregate(function, &[0]), &[scan]);
    let fingerprint = plan.fingerprint(scan, end);
    let reports = ReportDir {
        folder: Address::parse(".", folder.path()).unwrap(),
        operator: OperatorId::new(0),
    };
    CachedOutput {
        namespace: fingerprint.hash(),
        fingerprint,
        reports: vec![reports],
        parts_folder: None,
        small_sides: Vec::new(),
    }
}

/// Runs an aggregate over the folder's files, and returns the names of those that had to be read.
fn run(folder: &TempDir, epoch: &'static str, function: &str) -> Vec<String> {
    let mut catalog = Catalog::new(Services::default(), folder.path());
    catalog.fingerprints_scans = true;
    let mut cache = open_cache(folder, epoch);
    let source = cache.open_source(&mut catalog, &source()).unwrap();
    let outputs = vec![output(folder, function)];
    let request = ScheduleRequest {
        source,
        outputs: &outputs,
        may_reuse: true,
        keeps_order: false,
        may_group: true,
        may_cut: true,
        partitions: 1,
        parallelism: 1,
        units_per_task: 1,
        first_task: TaskId::new(0),
        first_split: SplitId::new(0),
    };
    let units = cache.schedule(&catalog, &request).unwrap();

    let mut reports = BTreeMap::new();
    let mut read = Vec::new();
    for unit in units.iter().filter(|unit| !unit.is_cached()) {
        let split = &unit.listed_splits()[0];
        let mut reader = open_split(split, &Services::default(), Request::default()).unwrap();
        while reader.next_batch().unwrap().is_some() {}
        let report = reader.finish().unwrap();
        catalog[source]
            .validate(split.segment, &[(split, &report)])
            .unwrap();
        reports.insert(
            unit.task,
            TaskReport {
                splits: vec![report],
                ..TaskReport::default()
            },
        );
        read.push(catalog[source].segment(split.segment).name.to_owned());
    }
    let needed = [(FLOW, outputs[0].namespace)];
    let pipeline = PipelineRun {
        source,
        outputs,
        units,
    };
    cache
        .record(&catalog, &pipeline, &|_| Ok(reports.clone()))
        .unwrap();
    cache
        .commit(source, &catalog[source], &[FLOW], &needed)
        .unwrap();
    read
}

fn write(folder: &TempDir, name: &str, value: u32) {
    fs::write(folder.path().join(name), format!("n,m\n{value},1\n")).unwrap();
}

#[test]
fn only_segments_with_no_entry_are_read() {
    let folder = TempDir::new().unwrap();
    write(&folder, "b.csv", 1);
    write(&folder, "c.csv", 2);
    assert_eq!(run(&folder, "1", "sum"), ["b.csv", "c.csv"]);
    assert_eq!(run(&folder, "1", "sum"), [""; 0]);

    write(&folder, "a.csv", 30);
    write(&folder, "c.csv", 4);
    fs::rename(folder.path().join("b.csv"), folder.path().join("d.csv")).unwrap();
    assert_eq!(run(&folder, "1", "sum"), ["a.csv", "c.csv"]);
}

#[test]
fn another_pipeline_or_epoch_finds_nothing() {
    let folder = TempDir::new().unwrap();
    write(&folder, "a.csv", 1);
    run(&folder, "1", "sum");
    assert_eq!(run(&folder, "2", "sum"), ["a.csv"]);
    assert_eq!(run(&folder, "1", "max"), ["a.csv"]);
    // The flow no longer needed the sums, so they were dropped.
    assert_eq!(run(&folder, "1", "sum"), ["a.csv"]);
}

#[test]
fn modes_are_remembered_for_one_plan_and_epoch() {
    let folder = TempDir::new().unwrap();
    let learnt = LearntModes {
        track_origins: false,
        force_spillable: true,
    };
    open_cache(&folder, "1")
        .remember_modes(&[FLOW], recipe("plan"), learnt)
        .unwrap();
    let recall = |epoch, plan| {
        open_cache(&folder, epoch)
            .modes(&[FLOW], recipe(plan))
            .unwrap()
    };
    assert_eq!(recall("1", "plan"), learnt);
    assert_eq!(recall("1", "edited plan"), LearntModes::default());
    assert_eq!(recall("2", "plan"), LearntModes::default());
}
