//! Chains of wide steps equal a clean run, in their rows, traps and counters, after any sequence of
//! edits to their inputs, small sides, steps, parameters and saved work, and with kills between.
//! Every third sequence has its state on S3.
//!
//! `FLUMEN_TEST_SEEDS=200` tries more sequences, and `FLUMEN_TEST_SEEDS=7..8` only one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use flumen::{Report, State};
use rand::distr::{Alphanumeric, SampleString};
use rand::prelude::*;

use super::killed_runs::RunOptions;
use super::servers::S3Server;
use super::support::test_seeds;
use crate::project::{TestProject, files_under};

const SEEDS: u64 = 3;
const RANDOM_FLOWS: usize = 3;
const EDITS_PER_SEED: usize = 10;

/// Flows that each take one strategy, whatever the random ones do.
const FIXED_FLOWS: &[(&str, &str)] = &[
    ("by_segment", "{filter: v > $least}, {select: [id, v]}"),
    (
        "mergeable",
        "{group: {aggregate: {n: count(*), most: max(v)}}}",
    ),
    ("saved_rows", "{select: [id, v]}, {sort: [v, id]}"),
    ("folded", "{top: {count: 1, by: [id], order: [v]}}"),
    ("counted", "{apply: {op: first_two, by: [id], order: [v]}}"),
    (
        "small_side",
        "{sql: 'SELECT id, rate FROM input JOIN ''rates.csv'' USING (day) ORDER BY ALL'}",
    ),
    (
        "dimension",
        "{sql: 'SELECT name, sum(v * weight) AS v FROM input JOIN ''kinds.csv'' USING (k) \
         GROUP BY name'}",
    ),
];

/// Every step takes and yields the fields `id`, `day`, `k`, `v` and `pad`.
const SOURCES: &[&str] = &[
    "read: in/*.csv",
    "read: in/*.csv",
    "read: in/*.csv",
    "merge: [[{read: in/*.csv}, {filter: v < 30}], [{read: in/*.csv}, {filter: v > 50}]]",
];
const ORDERED_STEPS: &[&str] = &[
    "filter: v > $least",
    "apply: {op: counted_filter}",
    "apply: {op: first_two, by: [id], order: [v, day]}\n    \
     - derive: {day: date '2030-01-01', k: '''k1''', pad: '''p'''}",
    "group: {by: [id, k], aggregate: {day: min(day), v: sum(v) + count(v), pad: max(pad)}}",
    "sql: SELECT id, day, k, v, pad FROM (SELECT *, rank() OVER (PARTITION BY id ORDER BY day) \
     AS place FROM input) WHERE place < 3 AND v + place > 15",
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
    "sql: SELECT min(id) AS id, max(day) AS day, name AS k, sum(v * weight) AS v, max(pad) AS pad \
     FROM input JOIN 'kinds.csv' USING (k) GROUP BY name",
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
    ChangeKind,
    ChangeParameter,
    ChangeStep,
    /// A file is added, and the first run after that is killed.
    Kill,
    /// Some files of the saved work are lost or damaged, and a file is added.
    DamageState,
    /// One source's index is as it was a run ago, as after a kill between two commits.
    RevertIndex,
}

const EDITS: [Edit; 18] = [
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
    Edit::ChangeKind,
    Edit::ChangeParameter,
    Edit::ChangeStep,
    Edit::Kill,
    Edit::Kill,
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
    /// The rows of `kinds.csv`, by their keys.
    kinds: [String; 3],
    least: u32,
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
            kinds: ["k0,2", "k1,3", "k1,5"].map(String::from),
            least: 10,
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
            Edit::AddFile | Edit::DamageState | Edit::RevertIndex | Edit::Kill => self.add_file(),
            Edit::AddOtherFile => self.add_other_file(),
            Edit::RemoveFile => drop(self.take_file("in")),
            Edit::RemoveOtherFile => drop(self.take_file("other")),
            Edit::ChangeRow | Edit::RenameFile | Edit::CopyFile => self.edit_file(edit),
            Edit::ChangeRate => {
                let day = self.random.random_range(1..12);
                self.rates.insert(day, self.random.random_range(1..9));
            }
            Edit::ChangeKind => {
                let [name, weight] = [0..3, 1..9].map(|range| self.random.random_range(range));
                *self.kinds.choose_mut(&mut self.random).unwrap() = format!("k{name},{weight}");
            }
            Edit::ChangeParameter => self.least = self.random.random_range(8..30),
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

    /// Makes a project's files those of the scenario, and says how to run it.
    fn prepare(&mut self, project: &TestProject, s3: Option<&S3Server>) -> RunOptions {
        let kinds = self.kinds.iter().enumerate();
        let kinds = kinds.map(|(key, row)| format!("k{key},{row}\n"));
        let kinds = format!("k,name,weight\n{}", String::from_iter(kinds));
        let rates = self.rates.iter();
        let rates = rates.map(|(&day, rate)| format!("{},{rate}\n", date(day)));
        let rates = format!("day,rate\n{}", String::from_iter(rates));
        let files = self.files.iter().map(|(name, text)| (&**name, text));
        for (name, text) in files.chain([("rates.csv", &rates), ("kinds.csv", &kinds)]) {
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
        // Each reads the files under a name of its own, so that none shares another's scan.
        let fixed = FIXED_FLOWS.iter().map(|(name, steps)| {
            let read = format!("{{read: {{path: in/*.csv, nulls: ['', {name}]}}}}");
            format!("  {name}: [{read}, {steps}, {{write: out/{name}.csv}}]\n")
        });
        let flows = String::from_iter(flows.chain(fixed));
        let pipeline = format!("params: {{least: 10}}\nflows:\n{flows}");
        project.put("flumen.yaml", &pipeline);
        let environment = s3.iter().flat_map(|it| S3Server::environment(it.address()));
        RunOptions {
            folder: project.root().into(),
            parallelism: self.random.random_range(1..4),
            params: vec![("least".into(), self.least.to_string())],
            state: s3.map_or(".flumen", |_| "s3://data/state").into(),
            environment: environment
                .map(|(name, value)| (name.into(), value))
                .collect(),
        }
    }

    /// The rows of each flow's sinks and traps, by its name.
    fn results(&self, project: &TestProject) -> BTreeMap<String, Vec<Vec<String>>> {
        let random = self.flows.iter().enumerate().map(|(number, flow)| {
            let name = format!("flow{number}");
            let results = flow.results(project, &name).into();
            (name, results)
        });
        let fixed = FIXED_FLOWS.iter().map(|&(name, _)| {
            let rows = project.text(&format!("out/{name}.csv"));
            (name.into(), vec![vec![rows]])
        });
        random.chain(fixed).collect()
    }
}

fn date(day: u32) -> String {
    format!("2030-{:02}-{:02}", day / 28 + 1, day % 28 + 1)
}

fn saved_files(state: &Path) -> Vec<PathBuf> {
    let saved = state.join("cascades/flumen.yaml/saved");
    let files = files_under(&saved).into_iter();
    files.map(|file| saved.join(file)).collect()
}

fn damage_state(state: &Path, random: &mut StdRng) {
    for file in saved_files(state) {
        match random.random_range(0..12) {
            _ if file.ends_with("index") => {}
            0 => fs::remove_file(file).unwrap(),
            1 => {
                let mut bytes = fs::read(&file).unwrap();
                // A kill may have left an empty file.
                if let Some(byte) = bytes.choose_mut(random) {
                    *byte ^= 4;
                }
                fs::write(file, bytes).unwrap();
            }
            _ => {}
        }
    }
}

/// What the runs that followed edits have done. Equal results prove little unless each way was
/// taken.
#[derive(Default)]
struct WaysTaken {
    lines: BTreeSet<String>,
    /// The flows that have reused work, each with the edit before that.
    reusing: BTreeSet<(String, String)>,
    counters: BTreeSet<String>,
    kills: usize,
}

impl WaysTaken {
    fn note(&mut self, edit: Edit, report: &Report) {
        for flow in &report.flows {
            self.lines.extend(flow.workload.redone.iter().cloned());
            if flow.workload.bytes_reused > 0 {
                self.reusing
                    .insert((flow.name.clone(), format!("{edit:?}")));
                self.counters.extend(flow.counters.keys().cloned());
            }
        }
    }

    fn assert_all(&self) {
        let Self { lines, reusing, .. } = self;
        for way in [
            "`group",
            "`top",
            "join",
            "keys in the input that changed",
            "from its last result",
            "other files that have one are read too",
            "is redone in full",
        ] {
            let is_taken = lines.iter().any(|line| line.contains(way));
            assert!(is_taken, "no run said \"{way}\": {lines:#?}");
        }
        let after_files = FIXED_FLOWS.iter().map(|(name, _)| (*name, "AddFile"));
        let after_sides = [("small_side", "ChangeRate"), ("dimension", "ChangeKind")];
        for (name, edit) in after_files.chain(after_sides) {
            let has_reused = reusing.contains(&(name.into(), edit.into()));
            assert!(has_reused, "`{name}` reused nothing after {edit}");
        }
        assert!(self.counters.contains("groups"), "no counts were kept");
        assert!(self.kills > 0, "every run ended before it was killed");
    }
}

/// The counters of the flows that a run has built, by their names.
fn counters(report: &Report) -> impl Iterator<Item = (String, BTreeMap<String, u64>)> {
    let built = report.flows.iter().filter(|it| it.state == State::Built);
    built.map(|flow| (flow.name.clone(), flow.counters.clone()))
}

/// Edits are dealt from shuffled packs, so that a few sequences have all of them.
///
/// What a kill or damage destroys differs from run to run, and any later edit may be the first to
/// miss it. The edits after which reuse is demanded therefore also come once before any fault.
fn edits_of(seed: u64) -> Vec<Edit> {
    let deal = |place: usize| {
        let mut pack = EDITS;
        pack.shuffle(&mut StdRng::seed_from_u64((place / EDITS.len()) as u64));
        pack[place % EDITS.len()]
    };
    let first = seed as usize * EDITS_PER_SEED;
    let opening: &[Edit] = match seed % SEEDS {
        0 => &[Edit::AddFile, Edit::ChangeRate, Edit::ChangeKind],
        _ => &[],
    };
    let dealt = (first..first + EDITS_PER_SEED).map(deal);
    opening.iter().copied().chain(dealt).collect()
}

fn check_sequence(seed: u64, ways: &mut WaysTaken) {
    let mut scenario = Scenario::new(seed);
    let project = TestProject::new();
    let s3 = (seed % 3 == 2).then(S3Server::start);
    let state = match &s3 {
        Some(server) => server.root.path().join("data/state"),
        None => project.root().join(".flumen"),
    };
    let start = Instant::now();
    let _first_report = scenario.prepare(&project, s3.as_ref()).run();
    let mut last_duration = start.elapsed();
    assert!(!saved_files(&state).is_empty(), "nothing is in {state:?}");
    let mut earlier_indexes = Vec::new();
    // How many numbers the faults draw depends on timing, which must not change the edits.
    let mut faults = StdRng::seed_from_u64(seed);

    for edit in edits_of(seed) {
        scenario.apply(edit);
        let options = scenario.prepare(&project, s3.as_ref());
        match edit {
            Edit::DamageState => damage_state(&state, &mut faults),
            Edit::RevertIndex => {
                if let Some((file, bytes)) = earlier_indexes.choose(&mut faults) {
                    // The source's folder may have gone since.
                    let _ = fs::write(file, bytes);
                }
            }
            // A killed run's lock on a remote state would first have to expire.
            Edit::Kill if s3.is_none() => {
                // The first kill is early, so that one lands however the machine's load changes.
                let latest = if ways.kills == 0 { 0.1 } else { 1.0 };
                let delay = last_duration.mul_f64(faults.random_range(0.0..latest));
                ways.kills += usize::from(options.run_and_kill(delay));
            }
            _ => {}
        }
        let mut indexes = saved_files(&state);
        indexes.retain(|file| file.ends_with("index"));
        let with_bytes = |file: &PathBuf| (file.clone(), fs::read(file).unwrap());
        earlier_indexes = indexes.iter().map(with_bytes).collect();

        let start = Instant::now();
        let report = options.run();
        last_duration = start.elapsed();
        ways.note(edit, &report);

        let clean = TestProject::new();
        let clean_counters = BTreeMap::from_iter(counters(&scenario.prepare(&clean, None).run()));
        let pipeline = project.text("flumen.yaml");
        let context = format!("after {edit:?} of seed {seed}:\n{pipeline}");
        let expected = scenario.results(&clean);
        for (name, found) in scenario.results(&project) {
            assert!(found == expected[&name], "`{name}` differs {context}");
        }
        for (name, found) in counters(&report) {
            assert_eq!(found, clean_counters[&name], "`{name}` {context}");
        }
    }
}

#[test]
fn chains_that_are_redone_by_key_equal_a_clean_run() {
    let mut ways = WaysTaken::default();
    let seeds = test_seeds(SEEDS);
    for seed in seeds.clone() {
        check_sequence(seed, &mut ways);
    }
    if seeds.count() as u64 >= SEEDS {
        ways.assert_all();
    }
}
