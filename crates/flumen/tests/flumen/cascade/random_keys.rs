//! Chains of wide steps that are redone by key equal a clean run, after any sequence of edits to
//! their inputs, their small sides, their steps and their saved work.
//!
//! `FLUMEN_TEST_SEEDS=200` tries more sequences, and `FLUMEN_TEST_SEEDS=7..8` only one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use flumen::{Report, Settings};
use rand::distr::{Alphanumeric, SampleString};
use rand::prelude::*;

use super::support::test_seeds;
use crate::project::TestProject;

const SEEDS: u64 = 3;
const RANDOM_FLOWS: usize = 3;
const EDITS_PER_SEED: usize = 10;

/// Every step takes and yields the fields `id`, `day`, `k`, `v` and `pad`.
const SOURCES: &[&str] = &[
    "read: in/*.csv",
    "read: in/*.csv",
    "read: in/*.csv",
    "merge: [[{read: in/*.csv}, {filter: v < 30}], [{read: in/*.csv}, {filter: v > 50}]]",
];
const ORDERED_STEPS: &[&str] = &[
    "filter: v > 10",
    "assert: v <> 13",
    "sample: {fraction: 0.8, seed: 1}",
    "derive: {pad: 'substr(pad, 1, 1)'}",
    "top: {count: 1, by: [id], order: [k]}",
    "top: {count: 2, by: [day, k], order: [v desc]}",
    "assert: {unique: [id]}",
    "derive: {v: 'sum(v) over (partition by id rows unbounded preceding)'}",
    "derive: {v: 'lag(v, 1, 0) over (partition by day, k order by id)'}",
    "derive: {v: 'count(*) over (partition by id % 5) + rank() over (partition by k order by v)'}",
    "group: {by: [id], aggregate: {day: max(day), k: first_value(k), v: sum(v), pad: max(pad)}}",
    "group: {by: [day, k], aggregate: {id: min(id), v: count(distinct v), pad: min(pad)}}",
    "group: {by: [k], aggregate: {id: count(distinct id), v: count(distinct v)}}\n    \
     - derive: {day: date '2030-01-01', pad: k}",
    "sql: SELECT * FROM input QUALIFY row_number() OVER (PARTITION BY id ORDER BY day DESC) <= 2",
    "sort: [v]",
];
/// After these, a sink's rows are in no promised order.
const UNORDERED_STEPS: &[&str] = &[
    "distinct: [id]",
    "distinct: []",
    "join: {with: [{read: other/*.csv}], on: [id], how: full}\n    - select: [id, day, k, v, pad]",
    "sql: SELECT id, day, k, v * coalesce(rate, 1) AS v, pad \
     FROM input LEFT JOIN 'rates.csv' USING (day)",
    "sql: SELECT a.* FROM input a JOIN 'rates.csv' r ON a.day = r.day AND r.rate > 1",
    "sql: SELECT coalesce(a.id, b.id) AS id, day, k, coalesce(v, 0) + coalesce(w, 0) AS v, pad \
     FROM input a FULL JOIN 'other/*.csv' b ON a.id = b.id",
    "sql: SELECT b.id, day, k, coalesce(v, w) AS v, pad \
     FROM 'other/*.csv' b LEFT JOIN input a ON a.id = b.id AND v > w",
    "sql: SELECT * FROM input WHERE id IN (SELECT id FROM 'other/*.csv' GROUP BY id \
     HAVING sum(w) > 20)",
];

#[derive(Clone, Copy, Debug)]
enum Edit {
    AddFile,
    RemoveFile,
    ChangeRow,
    RenameFile,
    CopyFile,
    AddOtherFile,
    RemoveOtherFile,
    ChangeRate,
    ChangeStep,
    /// Some files of the saved work are lost or damaged, and a file is added.
    DamageState,
    /// One source's index is as it was a run ago, as after a kill between two commits.
    RevertIndex,
}

const EDITS: [Edit; 14] = [
    Edit::AddFile,
    Edit::AddFile,
    Edit::AddFile,
    Edit::RemoveFile,
    Edit::RemoveFile,
    Edit::ChangeRow,
    Edit::RenameFile,
    Edit::CopyFile,
    Edit::AddOtherFile,
    Edit::RemoveOtherFile,
    Edit::ChangeRate,
    Edit::ChangeStep,
    Edit::DamageState,
    Edit::RevertIndex,
];

#[derive(Clone, Copy, PartialEq)]
enum SinkKind {
    File,
    Folder,
    FolderByDay,
}

struct RandomFlow {
    source: &'static str,
    steps: Vec<&'static str>,
    sink: SinkKind,
}

fn random_step(random: &mut StdRng) -> &'static str {
    let steps = ORDERED_STEPS.iter().chain(UNORDERED_STEPS);
    steps.choose(random).unwrap()
}

impl RandomFlow {
    fn new(random: &mut StdRng) -> Self {
        let sinks = [SinkKind::File, SinkKind::Folder, SinkKind::FolderByDay];
        let length = random.random_range(1..4);
        Self {
            source: SOURCES.choose(random).unwrap(),
            steps: (0..length).map(|_| random_step(random)).collect(),
            sink: *sinks.choose(random).unwrap(),
        }
    }

    /// The flow, and one that sums up what it writes.
    fn to_yaml(&self, name: &str) -> String {
        let folder = format!("out/{name}/");
        let (path, options) = match self.sink {
            SinkKind::File => (format!("out/{name}.csv"), ""),
            SinkKind::Folder => (folder, ", format: csv, old: drop"),
            SinkKind::FolderByDay => (folder, ", format: csv, old: drop, partition_by: [day]"),
        };
        let mut steps = vec![self.source.to_owned()];
        steps.extend(self.steps.iter().map(ToString::to_string));
        if self.has_trap() {
            steps.push(format!("trap: {{path: out/bad_{name}.csv, max: 100%}}"));
        }
        steps.push(format!("write: {{path: {path}{options}}}"));
        let steps = steps.join("\n    - ");
        let group = "group: {by: [id], aggregate: {n: count(*), v: sum(v)}}";
        let sum = format!("[{{read: {path}}}, {{{group}}}, {{write: out/sum_{name}.csv}}]");
        format!("  {name}:\n    - {steps}\n  sum_{name}: {sum}\n")
    }

    fn has_trap(&self) -> bool {
        self.steps.iter().any(|step| step.starts_with("assert"))
    }

    /// The rows of its sink, its trap and its sum, sorted unless their order is promised.
    fn results(&self, project: &TestProject, name: &str) -> [Vec<String>; 3] {
        let lines = |file: String| Vec::from_iter(project.text(&file).lines().map(String::from));
        let mut rows = match self.sink {
            SinkKind::File => lines(format!("out/{name}.csv")),
            _ => project.rows(&format!("out/{name}")),
        };
        let is_unordered = |step: &&str| UNORDERED_STEPS.contains(step);
        if self.sink != SinkKind::File || self.steps.iter().any(is_unordered) {
            rows.sort();
        }
        let mut trapped = Vec::new();
        if self.has_trap() {
            trapped = lines(format!("out/bad_{name}.csv"));
            trapped.sort();
        }
        [rows, trapped, lines(format!("out/sum_{name}.csv"))]
    }
}

/// All that a project's results follow from.
struct Scenario {
    random: StdRng,
    /// The files of `in/` and `other/`, by their paths.
    files: BTreeMap<String, String>,
    files_made: u32,
    rates: BTreeMap<u32, u32>,
    flows: [RandomFlow; RANDOM_FLOWS],
}

impl Scenario {
    fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let mut scenario = Self {
            flows: std::array::from_fn(|_| RandomFlow::new(&mut random)),
            random,
            files: BTreeMap::new(),
            files_made: 0,
            rates: (1..8).map(|day| (day, day % 3 + 1)).collect(),
        };
        for _ in 0..6 {
            scenario.add_file();
        }
        for _ in 0..3 {
            scenario.add_other_file();
        }
        scenario
    }

    /// A name that no file has had, and that sorts anywhere among the others.
    fn new_name(&mut self, folder: &str) -> String {
        self.files_made += 1;
        let place = self.random.random_range(100..1000);
        format!("{folder}/{place}-{}.csv", self.files_made)
    }

    /// Most ids and days of a file are its own, and a few are those of earlier files. Some files
    /// have rows so long that only their keys are saved.
    fn add_file(&mut self) {
        let name = self.new_name("in");
        let own = self.files_made;
        let pad_length = *[1, 2000].choose(&mut self.random).unwrap();
        let mut text = "id,day,k,v,pad\n".to_owned();
        for _ in 0..self.random.random_range(10..20) {
            let random = &mut self.random;
            let is_late = random.random_ratio(1, 8);
            let day = if is_late {
                random.random_range(1..=own)
            } else {
                own
            };
            let id = match random.random_range(0..30) {
                0 => String::new(),
                _ => (day * 10 + random.random_range(0..8)).to_string(),
            };
            let k = random.random_range(0..3);
            let v = random.random_range(8..60);
            let pad = Alphanumeric.sample_string(random, pad_length);
            text += &format!("{id},{},k{k},{v},p{pad}\n", date(day));
        }
        self.files.insert(name, text);
    }

    fn add_other_file(&mut self) {
        let name = self.new_name("other");
        let mut text = "id,w\n".to_owned();
        for _ in 0..12 {
            let id = self.random.random_range(10..150);
            text += &format!("{id},{}\n", self.random.random_range(1..40));
        }
        self.files.insert(name, text);
    }

    /// Takes a file out, unless its folder would then have fewer than two.
    fn take_file(&mut self, folder: &str) -> Option<(String, String)> {
        let names = self.files.keys().filter(|name| name.starts_with(folder));
        let names: Vec<String> = names.cloned().collect();
        let name = names.choose(&mut self.random).filter(|_| names.len() > 2)?;
        self.files.remove_entry(name)
    }

    fn apply(&mut self, edit: Edit) {
        match edit {
            Edit::AddFile | Edit::DamageState | Edit::RevertIndex => self.add_file(),
            Edit::AddOtherFile => self.add_other_file(),
            Edit::RemoveFile => drop(self.take_file("in")),
            Edit::RemoveOtherFile => drop(self.take_file("other")),
            Edit::ChangeRow | Edit::RenameFile | Edit::CopyFile => self.edit_file(edit),
            Edit::ChangeRate => {
                let day = self.random.random_range(1..12);
                self.rates.insert(day, self.random.random_range(1..9));
            }
            Edit::ChangeStep => {
                let step = random_step(&mut self.random);
                let flow = self.flows.choose_mut(&mut self.random).unwrap();
                *flow.steps.choose_mut(&mut self.random).unwrap() = step;
            }
        }
    }

    fn edit_file(&mut self, edit: Edit) {
        let Some((name, text)) = self.take_file("in") else {
            return;
        };
        let new_name = self.new_name("in");
        self.files.extend(match edit {
            Edit::ChangeRow => vec![(name, text.replacen(",k1,", ",k2,", 1))],
            Edit::RenameFile => vec![(new_name, text)],
            _ => vec![(name, text.clone()), (new_name, text)],
        });
    }

    fn run(&mut self, project: &TestProject) -> Report {
        let rates = self.rates.iter();
        let rates = rates.map(|(&day, rate)| format!("{},{rate}\n", date(day)));
        let rates = format!("day,rate\n{}", String::from_iter(rates));
        let files = self.files.iter().map(|(name, text)| (&**name, text));
        for (name, text) in files.chain([("rates.csv", &rates)]) {
            if !project.has(name) || project.text(name) != *text {
                project.put(name, text);
            }
        }
        for file in [project.parts("in"), project.parts("other")].concat() {
            if !self.files.keys().any(|name| file.ends_with(name)) {
                fs::remove_file(file).unwrap();
            }
        }
        let flows = self.flows.iter().enumerate();
        let flows = flows.map(|(number, flow)| flow.to_yaml(&format!("flow{number}")));
        let pipeline = format!("flows:\n{}", String::from_iter(flows));
        project.put("flumen.yaml", &pipeline);
        let settings = Settings {
            parallelism: self.random.random_range(1..4),
            ..Settings::default()
        };
        let report = project.run_in_process(&[], settings).unwrap().into_result();
        report.unwrap_or_else(|error| panic!("{error}\n{pipeline}"))
    }

    fn results(&self, project: &TestProject) -> Vec<[Vec<String>; 3]> {
        let flows = self.flows.iter().enumerate();
        let results = flows.map(|(number, flow)| flow.results(project, &format!("flow{number}")));
        results.collect()
    }
}

fn date(day: u32) -> String {
    format!("2030-{:02}-{:02}", day / 28 + 1, day % 28 + 1)
}

fn damage_state(project: &TestProject, random: &mut StdRng) {
    for file in project.state_files("saved") {
        match random.random_range(0..12) {
            _ if file.ends_with("index") => {}
            0 => fs::remove_file(file).unwrap(),
            1 => {
                let mut bytes = fs::read(&file).unwrap();
                *bytes.choose_mut(random).unwrap() ^= 4;
                fs::write(file, bytes).unwrap();
            }
            _ => {}
        }
    }
}

#[test]
fn chains_that_are_redone_by_key_equal_a_clean_run() {
    let mut lines = BTreeSet::new();
    for seed in test_seeds(SEEDS) {
        let mut scenario = Scenario::new(seed);
        let project = TestProject::new();
        let _first_report = scenario.run(&project);
        let mut earlier_indexes = Vec::new();

        for _ in 0..EDITS_PER_SEED {
            let edit = *EDITS.choose(&mut scenario.random).unwrap();
            scenario.apply(edit);
            match edit {
                Edit::DamageState => damage_state(&project, &mut scenario.random),
                Edit::RevertIndex => {
                    if let Some((file, bytes)) = earlier_indexes.choose(&mut scenario.random) {
                        // The source's folder may have gone since.
                        let _ = fs::write(file, bytes);
                    }
                }
                _ => {}
            }
            let mut indexes = project.state_files("saved");
            indexes.retain(|file| file.ends_with("index"));
            let with_bytes = |file: &std::path::PathBuf| (file.clone(), fs::read(file).unwrap());
            earlier_indexes = indexes.iter().map(with_bytes).collect();

            for flow in scenario.run(&project).flows {
                lines.extend(flow.workload.redone);
            }
            let clean = TestProject::new();
            let _report = scenario.run(&clean);
            let pipeline = project.text("flumen.yaml");
            let expected = scenario.results(&clean);
            for (number, found) in scenario.results(&project).into_iter().enumerate() {
                assert!(
                    found == expected[number],
                    "flow{number} differs after {edit:?} of seed {seed}:\n{pipeline}"
                );
            }
        }
    }

    // Equal results prove little unless each way was taken.
    for way in [
        "`group",
        "`distinct id",
        "join",
        "keys in the input that changed",
        "other files that have one are read too",
        "is redone in full",
    ] {
        let is_taken = lines.iter().any(|line| line.contains(way));
        assert!(is_taken, "no run said \"{way}\": {lines:#?}");
    }
}
