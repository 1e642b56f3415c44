//! After any sequence of edits to inputs, steps, parameters and code, the incremental result equals
//! a clean run's.
//!
//! Each project has flows of random steps, and the fixed flows of [`EditedProject::pipeline`].
//! `FLUMEN_TEST_SEEDS=200` tries more sequences.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use flumen::arrow::array::{AsArray, BooleanArray, RecordBatch};
use flumen::arrow::compute::cast;
use flumen::arrow::datatypes::{DataType, Float64Type};
use flumen::arrow::util::display::array_value_to_string;
use flumen::prelude::*;
use flumen::{Context, Filter, Report, State};
use rand::prelude::*;
use serde::Deserialize;

use super::support::test_seeds;
use crate::project::TestProject;

const SEEDS: u64 = 2;
const RANDOM_FLOWS: usize = 3;
/// A file that has only grown is read from where the saved work ends once it is this large.
const MIN_GROWING_BYTES: usize = 1 << 20;

const STAGED_SOURCE: &str = "read: out/staged/";
const SOURCES: &[&str] = &[
    "read: in/*.csv",
    "read: in/*.csv",
    "read: {path: in/, file_field: file, line_field: line}",
    "merge: [[{read: in/*.csv}], [{read: in/*.csv}, {filter: v > 50}]]",
    STAGED_SOURCE,
];
const SAMPLE: &str = "sample: {fraction: 0.7, seed: 3}";
const NARROW_STEPS: &[&str] = &[
    "filter: v >= $least",
    "derive: {v: v * 2}",
    "derive: {ratio: 100 / v}",
    SAMPLE,
    "split: {field: words, on: ' ', as: word}",
    "assert: v <> 13",
    "apply: {op: own_filter}",
];
const JOINS: &[&str] = &[
    "join: {with: [{read: names.csv}], on: [k], how: left}",
    "join: {with: [{read: names.csv}], on: [k], how: semi}",
];
const LAST_STEPS: &[&str] = &[
    "group: {by: [k], aggregate: {n: count(*), total: sum(v), mean: avg(v), \
     kinds: count(distinct words)}}",
    "group: {by: [k], aggregate: {first: first_value(v), last: last_value(words)}}",
    "group: {aggregate: {n: count(*), most: max(v), middle: median(v)}}",
    "group: {by: [words], aggregate: {own: own_sum(v)}}",
    "top: {count: 2, by: [k], order: [words]}",
    "top: {count: 5, order: [k desc]}",
    "distinct: [words]",
    "crosstab: {by: [k], column: words, value: count(*)}",
    "filter: v < 90",
    "filter: v < 90",
    "sort: [v]",
];

#[derive(Clone, Copy, PartialEq)]
enum SinkKind {
    CsvFile,
    CsvFolder,
    PartitionedFolder,
    ParquetFolder,
}

#[derive(Clone, Copy, Debug)]
enum Edit {
    AddFile,
    RemoveFile,
    AppendToFile,
    ChangeFile,
    RenameFile,
    CopyFile,
    /// A file that was removed comes back with other rows.
    RestoreFile,
    GrowLog,
    ChangeAndGrowLog,
    ChangeSmallSide,
    ChangeParameter,
    ChangeStep,
    ChangeCode,
}

/// Each sequence makes all of these, in a random order.
const EDITS: [Edit; 14] = [
    Edit::AddFile,
    Edit::RemoveFile,
    Edit::RemoveFile,
    Edit::AppendToFile,
    Edit::ChangeFile,
    Edit::RenameFile,
    Edit::CopyFile,
    Edit::RestoreFile,
    Edit::GrowLog,
    Edit::ChangeAndGrowLog,
    Edit::ChangeSmallSide,
    Edit::ChangeParameter,
    Edit::ChangeStep,
    Edit::ChangeCode,
];

/// A user's Filter that drops the multiples of `N`. Another `N` stands for a change to its code.
#[derive(Deserialize)]
struct NoMultipleOf<const N: i32> {}

impl<const N: i32> Filter for NoMultipleOf<N> {
    fn keep(&self, rows: &RecordBatch, _: &mut Context) -> flumen::Result<BooleanArray> {
        let values = cast(&rows["v"], &DataType::Float64)?;
        let is_kept = |value: f64| value % f64::from(N) != 0.0;
        Ok(BooleanArray::from_unary(
            values.as_primitive::<Float64Type>(),
            is_kept,
        ))
    }
}

/// A user's Aggregator that adds up `N` times each value.
#[derive(Deserialize)]
struct ScaledSum<const N: i32>;

#[derive(Deserialize)]
struct Summand {
    v: f64,
}

impl<const N: i32> Fold for ScaledSum<N> {
    type Row = Summand;
    type State = f64;
    type Value = f64;

    fn partial(&self, sum: &mut f64, row: Summand) {
        *sum += row.v * f64::from(N);
    }

    fn merge(&self, sum: &mut f64, other: f64) {
        *sum += other;
    }

    fn finish(&self, sum: f64) -> f64 {
        sum
    }
}

fn register_code<const N: i32>(settings: &mut Settings) {
    let operations = &mut settings.services.operations;
    operations.register::<NoMultipleOf<N>, _>("own_filter");
    operations.register::<ScaledSum<N>, _>("own_sum");
    for name in ["own_filter", "own_sum"] {
        operations.set_version(name, &N.to_string());
    }
}

struct RandomFlow {
    source: &'static str,
    narrow: &'static str,
    narrow_or_join: &'static str,
    last: &'static str,
    sink: SinkKind,
}

impl RandomFlow {
    fn new(random: &mut StdRng) -> Self {
        use SinkKind::*;
        let sinks = [CsvFile, CsvFolder, PartitionedFolder, ParquetFolder];
        Self {
            source: SOURCES.choose(random).unwrap(),
            narrow: NARROW_STEPS.choose(random).unwrap(),
            narrow_or_join: NARROW_STEPS.iter().chain(JOINS).choose(random).unwrap(),
            last: LAST_STEPS.choose(random).unwrap(),
            sink: *sinks.choose(random).unwrap(),
        }
    }

    fn change_a_step(&mut self, random: &mut StdRng) {
        let other = Self::new(random);
        match random.random_range(0..4) {
            0 => self.source = other.source,
            1 => self.narrow = other.narrow,
            2 => self.narrow_or_join = other.narrow_or_join,
            _ => self.last = other.last,
        }
    }

    fn to_yaml(&self, name: &str, trap: &str) -> String {
        let folder = |options| format!("write: {{path: out/{name}/, old: drop, {options}}}");
        let write = match self.sink {
            SinkKind::CsvFile => format!("write: out/{name}.csv"),
            SinkKind::CsvFolder => folder("format: csv"),
            SinkKind::PartitionedFolder => folder("format: csv, partition_by: [bucket]"),
            SinkKind::ParquetFolder => folder("format: parquet"),
        };
        let mut steps = vec![self.source, self.narrow, self.narrow_or_join, trap];
        steps.extend([self.last, "derive: {bucket: 1}", &write]);
        if self.source == STAGED_SOURCE {
            // A sample goes by a row's place in its part, and parts depend on the parallelism.
            steps.retain(|step| *step != SAMPLE);
        }
        flow_yaml(name, &steps)
    }

    /// The rows of its sink, sorted unless the manual promises their order.
    fn rows(&self, project: &TestProject, name: &str) -> Vec<String> {
        let mut rows = match self.sink {
            SinkKind::CsvFile => lines(project, &format!("out/{name}.csv")),
            SinkKind::ParquetFolder => collect(project, &Pipe::read(format!("out/{name}/"))),
            _ => project.rows(&format!("out/{name}")),
        };
        let is_ordered = match self.last.split(':').next() {
            Some("filter") => !JOINS.contains(&self.narrow_or_join),
            Some("distinct") => false,
            _ => self.sink == SinkKind::CsvFile,
        };
        if !is_ordered {
            rows.sort();
        }
        rows
    }
}

fn flow_yaml(name: &str, steps: &[&str]) -> String {
    let steps: String = steps.iter().map(|step| format!("    - {step}\n")).collect();
    format!("  {name}:\n{steps}")
}

fn lines(project: &TestProject, file: &str) -> Vec<String> {
    project.text(file).lines().map(String::from).collect()
}

fn collect(project: &TestProject, pipe: &Pipe) -> Vec<String> {
    let mut rows = Vec::new();
    for batch in pipe.batches(&project.engine(Settings::default())).unwrap() {
        let batch = batch.unwrap();
        for row in 0..batch.num_rows() {
            let columns = batch.columns().iter();
            let values = columns.map(|column| array_value_to_string(column, row).unwrap());
            rows.push(values.collect::<Vec<_>>().join(","));
        }
    }
    rows
}

/// All that a project's results follow from.
struct EditedProject {
    random: StdRng,
    /// The files of `in/`, by name.
    inputs: BTreeMap<String, String>,
    /// The files that have left `in/` other than by a rename, as they last were.
    removed: BTreeMap<String, String>,
    files_named: usize,
    log: String,
    names: String,
    flows: [RandomFlow; RANDOM_FLOWS],
    least: u32,
    has_new_code: bool,
    has_bad_rows: bool,
}

impl EditedProject {
    fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let log_row = format!("k1,1,{}\n", "x".repeat(1000));
        let mut scenario = Self {
            flows: std::array::from_fn(|_| RandomFlow::new(&mut random)),
            random,
            inputs: BTreeMap::new(),
            removed: BTreeMap::new(),
            files_named: 0,
            log: format!("k,v,words\n{}", log_row.repeat(MIN_GROWING_BYTES / 1000)),
            names: String::new(),
            least: 5,
            has_new_code: false,
            has_bad_rows: seed.is_multiple_of(2),
        };
        for _ in 0..4 {
            let name = scenario.new_name();
            scenario.add_file(name);
        }
        scenario.draw_names();
        scenario
    }

    fn random_rows(&mut self) -> String {
        let mut rows = String::new();
        for _ in 0..self.random.random_range(1..30) {
            let key = self.random.random_range(0..4);
            let value = self.random.random_range(14..100);
            let words = ["a", "b", "a b", "c a"].choose(&mut self.random).unwrap();
            let ordinary = format!("k{key},{value},{words}\n");
            rows += match self.random.random_range(0..150) {
                0 if self.has_bad_rows => "too,few\n",
                // One divides by zero, and the other fails the assertion.
                4 | 5 if self.has_bad_rows => "k3,0,b\nk3,13,b\n",
                // This widens the type of `v`.
                1 => "k1,0.25,a\n",
                // A split that starts inside this value takes it for a row.
                2 | 3 => "k2,7,\"a\nk1,1,b\"\n",
                _ => &ordinary,
            };
        }
        rows
    }

    /// A name that no file has had, and that sorts anywhere among the others.
    fn new_name(&mut self) -> String {
        self.files_named += 1;
        let position = self.random.random_range(0..1000);
        format!("{position}-{}.csv", self.files_named)
    }

    fn add_file(&mut self, name: String) {
        let rows = self.random_rows();
        self.inputs
            .insert(name, format!("k,v,words\nk0,49,a\n{rows}"));
    }

    fn draw_names(&mut self) {
        self.names = "k,name\n".into();
        for _ in 0..3 {
            let key = self.random.random_range(0..4);
            let name = self.random.random_range(0..9);
            self.names += &format!("k{key},n{name}\n");
        }
    }

    fn apply(&mut self, edit: Edit) {
        let (file, text) = self.inputs.iter().choose(&mut self.random).unwrap();
        let file = file.clone();
        let text = text.clone();
        let new_name = self.new_name();
        let new_rows = self.random_rows();
        match edit {
            Edit::AddFile => self.add_file(new_name),
            Edit::RemoveFile => {
                self.inputs.remove(&file);
                self.removed.insert(file, text);
            }
            Edit::AppendToFile => {
                self.inputs.insert(file, text + &new_rows);
            }
            Edit::ChangeFile => {
                self.inputs.insert(file, text.replace("k1", "k3"));
            }
            Edit::RenameFile => {
                self.inputs.remove(&file);
                self.inputs.insert(new_name, text);
            }
            Edit::CopyFile => {
                self.inputs.insert(new_name, text);
            }
            Edit::RestoreFile => match self.removed.pop_first() {
                Some((name, _)) => self.add_file(name),
                None => self.add_file(new_name),
            },
            Edit::GrowLog => self.log += &new_rows,
            Edit::ChangeAndGrowLog => self.log = self.log.replacen("k1", "k2", 1) + &new_rows,
            Edit::ChangeSmallSide => self.draw_names(),
            Edit::ChangeParameter => self.least = self.random.random_range(15..40),
            Edit::ChangeStep => {
                let flow = self.flows.choose_mut(&mut self.random).unwrap();
                flow.change_a_step(&mut self.random);
            }
            Edit::ChangeCode => self.has_new_code = true,
        }
    }

    /// A trap changes how rows are read, so only a scenario with bad rows has any.
    fn trap(&self, flow: &str) -> String {
        if self.has_bad_rows {
            format!("trap: {{path: out/bad_{flow}.csv, max: 100%}}")
        } else {
            "filter: true".into()
        }
    }

    /// The pipeline file, whose flow `archive` reads the folder `archived`.
    fn pipeline(&self, archived: &str) -> String {
        let mut flows = vec![
            // History, and a flow that reads it. Kept parts keep their types, hence the cast.
            flow_yaml(
                "archive",
                &[
                    &format!("read: {archived}"),
                    &self.trap("archive"),
                    "write: {path: out/archive/, format: parquet, partition_by: [k], old: keep}",
                ],
            ),
            flow_yaml(
                "summary",
                &[
                    "read: out/archive/",
                    "apply: {op: own_filter}",
                    "group: {by: [k], aggregate: {total: 'sum(v::float)', own: own_sum(v)}}",
                    "write: out/summary.csv",
                ],
            ),
            // A source for the random flows. It has no bad rows, whose traps would name its parts.
            flow_yaml(
                "staged",
                &[
                    "read: in/*.csv",
                    &self.trap("staged"),
                    "filter: v not in (0, 13)",
                    "write: {path: out/staged/, format: parquet, old: drop}",
                ],
            ),
            flow_yaml(
                "log",
                &[
                    "read: {path: log.csv, types: {v: float}}",
                    &self.trap("log"),
                    "group: {by: [k], aggregate: {total: sum(v), last: last_value(v)}}",
                    "write: out/log.csv",
                ],
            ),
        ];
        for (number, flow) in self.flows.iter().enumerate() {
            let name = format!("random{number}");
            flows.push(flow.to_yaml(&name, &self.trap(&name)));
        }
        format!("params: {{least: 5}}\nflows:\n{}", flows.concat())
    }

    /// Makes a project's inputs those of the scenario, and touches only what differs.
    fn write_inputs(&self, project: &TestProject) {
        let put = |name: &str, text: &str| {
            if !project.has(name) || project.text(name) != text {
                project.put(name, text);
            }
        };
        put("names.csv", &self.names);
        put("log.csv", &self.log);
        for (name, text) in &self.inputs {
            put(&format!("in/{name}"), text);
        }
        for file in project.parts("in") {
            if !self.inputs.keys().any(|name| file.ends_with(name)) {
                fs::remove_file(file).unwrap();
            }
        }
    }

    fn run(&mut self, project: &TestProject, archived: &str) -> Report {
        self.write_inputs(project);
        project.put("flumen.yaml", self.pipeline(archived));
        let mut settings = Settings {
            parallelism: self.random.random_range(1..5),
            ..Settings::default()
        };
        if self.has_new_code {
            register_code::<5>(&mut settings);
        } else {
            register_code::<3>(&mut settings);
        }
        let params = [("least".into(), self.least.to_string())];
        let report = project.run_in_process(&params, settings).unwrap();
        report.into_result().unwrap()
    }

    fn run_incrementally(&mut self, project: &TestProject) -> Report {
        self.run(project, "in/")
    }

    /// Runs in a new project. To equal an archive with history, it archives the removed files too.
    fn run_clean(&mut self) -> TestProject {
        let project = TestProject::new();
        for (name, text) in self.inputs.iter().chain(&self.removed) {
            project.put(&format!("ever/{name}"), text);
        }
        let _report = self.run(&project, "ever/");
        project
    }

    /// The rows of each sink and trap that a clean run must agree on, by name.
    fn results(&self, project: &TestProject) -> BTreeMap<String, Vec<String>> {
        let archive = Pipe::read("out/archive/")
            .cast("v", FieldType::Float)
            .sort(["k", "v", "words"]);
        let mut results = BTreeMap::from([
            ("archive".into(), collect(project, &archive)),
            ("summary".into(), lines(project, "out/summary.csv")),
            ("log".into(), lines(project, "out/log.csv")),
        ]);
        let mut trapping = vec!["log".to_owned(), "staged".to_owned()];
        for (number, flow) in self.flows.iter().enumerate() {
            let name = format!("random{number}");
            results.insert(name.clone(), flow.rows(project, &name));
            trapping.push(name);
        }
        if self.has_bad_rows {
            for name in trapping {
                let trap = format!("out/bad_{name}.csv");
                results.insert(trap.clone(), lines(project, &trap));
            }
        }
        results
    }
}

#[test]
fn the_incremental_result_equals_a_clean_runs() {
    let seeds = test_seeds(SEEDS);
    // The name of the flow, for each build that reused saved work.
    let mut reusing_builds = Vec::new();
    for seed in seeds.clone() {
        let mut scenario = EditedProject::new(seed);
        let project = TestProject::new();
        let _first_report = scenario.run_incrementally(&project);

        let mut edits = EDITS;
        edits.shuffle(&mut scenario.random);
        for edit in edits {
            scenario.apply(edit);
            for flow in scenario.run_incrementally(&project).flows {
                if flow.workload.bytes_reused > 0 {
                    reusing_builds.push(flow.name);
                }
            }
            let clean = scenario.run_clean();
            let expected = scenario.results(&clean);
            let pipeline = project.text("flumen.yaml");
            for (name, rows) in scenario.results(&project) {
                let context = format!("`{name}` after {edit:?} of seed {seed}:\n{pipeline}");
                assert_eq!(rows, expected[&name], "{context}");
            }
        }
        for flow in scenario.run_incrementally(&project).flows {
            assert_eq!(flow.state, State::Skipped, "`{}`, seed {seed}", flow.name);
        }
    }

    // Equal results prove little unless work was reused.
    let reusing: BTreeSet<&str> = reusing_builds.iter().map(String::as_str).collect();
    for name in ["archive", "summary", "staged", "log"] {
        assert!(reusing.contains(name), "`{name}` never reused anything");
    }
    reusing_builds.retain(|name| name.starts_with("random"));
    let count = reusing_builds.len();
    assert!(
        count > seeds.count() * EDITS.len() / 2,
        "only {count} builds of random flows reused anything"
    );
}
