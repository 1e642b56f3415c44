//! After any sequence of edits to inputs, steps and parameters, the incremental result equals a clean run's.
//!
//! `FLUMEN_TEST_SEEDS=200` tries more sequences.

use std::collections::BTreeMap;
use std::fs;

use flumen::prelude::*;
use flumen::{Report, State};
use rand::prelude::*;

use crate::project::Project;

const EDITS: usize = 8;
const FLOWS: usize = 3;

const SOURCES: &[&str] = &[
    "read: in/*.csv",
    "read: in/*.csv",
    "read: in/*.csv",
    "read: {path: in/, file_field: file, line_field: line}",
    "merge: [[{read: in/*.csv}], [{read: in/*.csv}, {filter: v > 50}]]",
];
const NARROW: &[&str] = &[
    "filter: v >= $least",
    "derive: {v: v * 2}",
    "derive: {ratio: 100 / v}",
    "sample: {fraction: 0.7, seed: 3}",
    "split: {field: words, on: ' ', as: word}",
    "assert: v <> 13",
    "join: {with: [{read: names.csv}], on: [k], how: left}",
    "join: {with: [{read: names.csv}], on: [k], how: semi}",
];
const ENDS: &[&str] = &[
    "group: {by: [k], aggregate: {n: count(*), total: sum(v), mean: avg(v), kinds: count(distinct words)}}",
    "group: {by: [k], aggregate: {first: first_value(v), last: last_value(words)}}",
    "group: {aggregate: {n: count(*), most: max(v), middle: median(v)}}",
    "top: {count: 2, by: [k], order: [words]}",
    "top: {count: 5, order: [k desc]}",
    "distinct: [words]",
    "crosstab: {by: [k], column: words, value: count(*)}",
    "filter: v < 90",
    "filter: v < 90",
    "sort: [v]",
];
const SINKS: &[&str] = &[
    "out/NAME.csv",
    "{path: out/NAME/, format: csv, old: drop}",
    "{path: out/NAME/, format: csv, partition_by: [bucket], old: drop}",
];

/// All that a result follows from.
struct World {
    random: StdRng,
    files: BTreeMap<String, String>,
    /// For each flow: its source, two narrow steps, its end and its sink.
    flows: [[&'static str; 5]; FLOWS],
    least: u32,
    has_bad_rows: bool,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut world = Self {
            random: StdRng::seed_from_u64(seed),
            files: BTreeMap::new(),
            flows: [[""; 5]; FLOWS],
            least: 5,
            has_bad_rows: seed.is_multiple_of(2),
        };
        (0..FLOWS * 5).for_each(|step| world.choose_step(step / 5, step % 5));
        (0..4).for_each(|_| world.add_file());
        world.write_names();
        world
    }

    fn choose_step(&mut self, flow: usize, step: usize) {
        let choices = [SOURCES, &NARROW[..6], NARROW, ENDS, SINKS][step];
        self.flows[flow][step] = choices.choose(&mut self.random).unwrap();
    }

    fn rows(&mut self) -> String {
        let (random, has_bad_rows) = (&mut self.random, self.has_bad_rows);
        let rows = (0..random.random_range(1..30)).map(|_| match random.random_range(0..150) {
            0 if has_bad_rows => "too,few\n".into(),
            4 | 5 if has_bad_rows => "k3,0,b\nk3,13,b\n".into(),
            1 => "k1,0.25,a\n".into(),
            2 | 3 => "k2,7,\"a\nk1,1,b\"\n".into(),
            _ => {
                let words = ["a", "b", "a b", "c a"].choose(random).unwrap();
                format!(
                    "k{},{},{words}\n",
                    random.random_range(0..4),
                    random.random_range(14..100)
                )
            }
        });
        rows.collect()
    }

    fn new_name(&mut self) -> String {
        format!("in/{}.csv", self.random.random_range(0..1000))
    }

    fn add_file(&mut self) {
        let (name, rows) = (self.new_name(), self.rows());
        self.files
            .insert(name, format!("k,v,words\nk0,50,a\n{rows}"));
    }

    fn write_names(&mut self) {
        let rows: String = (0..3)
            .map(|_| {
                format!(
                    "k{},n{}\n",
                    self.random.random_range(0..4),
                    self.random.random_range(0..9)
                )
            })
            .collect();
        self.files
            .insert("names.csv".into(), format!("k,name\n{rows}"));
    }

    /// Returns what it did.
    fn edit(&mut self) -> String {
        let file = self
            .files
            .keys()
            .filter(|name| name.starts_with("in/"))
            .choose(&mut self.random)
            .unwrap()
            .clone();
        let (text, other, rows) = (self.files[&file].clone(), self.new_name(), self.rows());
        let (flow, step) = (
            self.random.random_range(0..FLOWS),
            self.random.random_range(0..4),
        );
        let kind = self.random.random_range(0..11);
        match kind {
            0 if self.files.len() > 3 => drop(self.files.remove(&file)),
            1 => drop(self.files.insert(file.clone(), text + &rows)),
            2 => drop(self.files.insert(file.clone(), text.replace("k1", "k3"))),
            3 => drop(self.files.remove(&file).and(self.files.insert(other, text))),
            4 => drop(self.files.insert(other, text)),
            5 => self.write_names(),
            6 => self.least = self.random.random_range(0..40),
            7 => self.choose_step(flow, step),
            _ => self.add_file(),
        }
        format!("edit {kind} of {file}")
    }

    fn pipeline(&self) -> String {
        let flows =
            self.flows
                .iter()
                .enumerate()
                .map(|(number, [source, first, second, end, sink])| {
                    let (trap, sink) = (
                        format!("trap: {{path: out/bad{number}.csv, max: 100%}}"),
                        sink.replace("NAME", &format!("f{number}")),
                    );
                    // Rows can be bad only where they are trapped, and a trap changes how they are read.
                    let trap = if self.has_bad_rows {
                        &trap
                    } else {
                        "filter: true"
                    };
                    let steps = [
                        *source,
                        first,
                        second,
                        trap,
                        end,
                        "derive: {bucket: 1}",
                        &format!("write: {sink}"),
                    ];
                    format!(
                        "  f{number}:\n{}",
                        steps.map(|step| format!("    - {step}\n")).concat()
                    )
                });
        format!(
            "params: {{least: 5}}\nflows:\n{}",
            flows.collect::<String>()
        )
    }

    /// Makes a project hold this, touching only what differs, and runs it.
    fn run_in(&mut self, project: &Project) -> Report {
        for (name, text) in self
            .files
            .iter()
            .filter(|(name, text)| !project.has(name) || project.text(name) != **text)
        {
            project.put(name, text);
        }
        let is_gone =
            |file: &std::path::PathBuf| !self.files.keys().any(|name| file.ends_with(name));
        project
            .parts("in")
            .into_iter()
            .filter(is_gone)
            .for_each(|file| fs::remove_file(file).unwrap());
        let settings = Settings {
            parallelism: self.random.random_range(1..5),
            ..Settings::default()
        };
        let params = [("least".into(), self.least.to_string())];
        project
            .put("flumen.yaml", self.pipeline())
            .run_here(&params, settings)
            .unwrap()
            .into_result()
            .unwrap()
    }

    /// The rows of each flow's sink and trap, sorted unless their order is promised.
    fn results(&self, project: &Project) -> Vec<Vec<String>> {
        let results =
            self.flows
                .iter()
                .enumerate()
                .flat_map(|(number, [_, _, second, end, sink])| {
                    let lines = |name: String| {
                        project
                            .text(&name)
                            .lines()
                            .map(String::from)
                            .collect::<Vec<_>>()
                    };
                    let is_file = sink.ends_with(".csv");
                    let mut rows = if is_file {
                        lines(format!("out/f{number}.csv"))
                    } else {
                        project.rows(&format!("out/f{number}"))
                    };
                    let is_ordered = match end.split(':').next() {
                        Some("filter") => !second.starts_with("join"),
                        Some("distinct") => false,
                        _ => is_file,
                    };
                    if !is_ordered {
                        rows.sort();
                    }
                    [
                        rows,
                        if self.has_bad_rows {
                            lines(format!("out/bad{number}.csv"))
                        } else {
                            Vec::new()
                        },
                    ]
                });
        results.collect()
    }
}

#[test]
fn the_incremental_result_equals_a_clean_runs() {
    let (seeds, mut reused) = (
        std::env::var("FLUMEN_TEST_SEEDS").map_or(3, |seeds| seeds.parse().unwrap()),
        0,
    );
    for seed in 0..seeds {
        let (mut world, project) = (World::new(seed), Project::new());
        drop(world.run_in(&project));
        for _ in 0..EDITS {
            let (edit, clean) = (world.edit(), Project::new());
            reused += world
                .run_in(&project)
                .flows
                .iter()
                .filter(|flow| flow.workload.bytes_reused > 0)
                .count();
            drop(world.run_in(&clean));
            assert_eq!(
                world.results(&project),
                world.results(&clean),
                "seed {seed}, {edit}:\n{}",
                world.pipeline()
            );
        }
        assert!(
            world
                .run_in(&project)
                .flows
                .iter()
                .all(|flow| flow.state == State::Skipped),
            "seed {seed}"
        );
    }
    assert!(
        reused > seeds as usize * EDITS / 2,
        "only {reused} builds reused anything"
    );
}
