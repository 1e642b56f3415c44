//! Files arrive and change at random, night after night, and an archive must hold what a small
//! model says: every delivery's rows once, with the rows that corrections replaced set aside.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use flumen::{Result, Settings};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use super::support::test_seeds;
use crate::project::{TestProject, files_under};

const NIGHTS: usize = 9;
const READ: &str = "{read: {path: in/, optional: true, format: csv}}";
const WHOLE: &str = "{write: {path: archive/, format: csv, old: keep}}";
const BY_DAY: &str = "{write: {path: archive/, format: csv, partition_by: [day], old: keep}}";

/// A pipeline that ends in `archive/`.
#[derive(Clone, Copy)]
struct ArchiveShape {
    /// The steps of a flow that lets rows go, between the files and the archive's flow.
    upstream: Option<&'static str>,
    steps: &'static str,
    is_partitioned: bool,
    /// Whether parts mix files, so that a run may have to stop.
    is_wide: bool,
    is_summary: bool,
    /// Whether each run takes only the day that its parameter names.
    selects_day: bool,
}

const NARROW: ArchiveShape = ArchiveShape {
    upstream: None,
    steps: "{filter: id > 0}",
    is_partitioned: true,
    is_wide: false,
    is_summary: false,
    selects_day: false,
};

impl ArchiveShape {
    fn has_params(self) -> bool {
        self.selects_day || self.steps.contains("now()")
    }

    fn pipeline(self) -> String {
        let write = if self.is_partitioned { BY_DAY } else { WHOLE };
        let steps = self.steps;
        let flows = match self.upstream {
            None => format!("  archive: [{READ}, {steps}, {write}]"),
            Some(upstream) => format!(
                "  staged: [{READ}, {upstream}]\n  archive: [{{read: staged/}}, {steps}, {write}]"
            ),
        };
        format!("params: {{day: 1}}\nflows:\n{flows}\n")
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum FileEvent {
    Deliver,
    Grow,
    Correct,
    Overwrite,
    Empty,
    Rotate,
    GrowAndRotate,
    Rename,
    Compress,
    Reencode,
    Expire,
    Restore,
}

/// The day and the id of a row. No two rows have the same id.
type SaleRow = (u32, u32);

/// The files of a project, and what its archive should hold.
struct InboxModel {
    project: TestProject,
    shape: ArchiveShape,
    random: StdRng,
    /// The latest rows of each delivery.
    deliveries: Vec<Vec<SaleRow>>,
    /// The delivery in each file of the inbox.
    files: BTreeMap<String, usize>,
    /// The deliveries whose files have gone, and could be restored.
    expired: Vec<usize>,
    /// The deliveries whose files have quotes and Windows line ends.
    reencoded: BTreeSet<usize>,
    /// What files held before they grew or were corrected.
    older_texts: Vec<String>,
    /// The rows that the archive should hold, by delivery and day.
    archived: BTreeMap<(usize, u32), Vec<SaleRow>>,
    /// The ids that were in the archive once.
    ever_archived: BTreeSet<u32>,
    last_day: u32,
    last_id: u32,
    log: Vec<String>,
}

impl InboxModel {
    fn new_rows(&mut self, day: u32) -> Vec<SaleRow> {
        let first = self.last_id + 1;
        self.last_id += self.random.random_range(1..=3);
        (first..=self.last_id).map(|id| (day, id)).collect()
    }

    fn new_name(&mut self) -> String {
        self.last_id += 1;
        format!("in/f{}.csv", self.last_id)
    }

    fn text(&self, delivery: usize) -> String {
        let rows = self.deliveries[delivery].iter();
        let lines: String = rows.map(|(day, id)| format!("{day},{id},s\n")).collect();
        let text = format!("day,id,shop\n{lines}");
        if self.reencoded.contains(&delivery) {
            text.replace(",s\n", ",\"s\"\n").replace('\n', "\r\n")
        } else {
            text
        }
    }

    fn write(&mut self, name: &str, delivery: usize) {
        let text = self.text(delivery);
        if name.ends_with(".zst") {
            self.project
                .put(name, zstd::encode_all(text.as_bytes(), 1).unwrap());
        } else {
            self.project.put(name, text);
        }
        self.files.insert(name.into(), delivery);
    }

    /// Writes a file of a new day, which may start with late rows of the day before.
    fn deliver(&mut self, name: &str, may_be_late: bool) {
        let mut rows = Vec::new();
        if may_be_late && self.last_day > 0 && self.random.random_ratio(1, 5) {
            rows = self.new_rows(self.last_day);
        }
        self.last_day += 1;
        rows.extend(self.new_rows(self.last_day));
        self.deliveries.push(rows);
        self.write(name, self.deliveries.len() - 1);
    }

    fn take_file(&mut self, name: &str) -> usize {
        self.project.remove(name);
        self.files.remove(name).unwrap()
    }

    fn grow(&mut self, name: &str) {
        let delivery = self.files[name];
        self.older_texts.push(self.text(delivery));
        let rows = self.new_rows(self.deliveries[delivery].last().unwrap().0);
        self.deliveries[delivery].extend(rows);
        self.write(name, delivery);
    }

    /// Applies an event to a file that has rows.
    fn apply(&mut self, event: FileEvent, name: &str) {
        self.log.push(format!("{event:?} {name}"));
        let delivery = self.files[name];
        match event {
            FileEvent::Deliver => {
                let name = self.new_name();
                self.deliver(&name, true);
            }
            FileEvent::Grow => self.grow(name),
            FileEvent::Correct => {
                self.older_texts.push(self.text(delivery));
                self.last_id += 1;
                self.deliveries[delivery][0].1 = self.last_id;
                self.write(name, delivery);
            }
            FileEvent::Overwrite => {
                self.deliver(name, false);
                if self.shape.is_partitioned {
                    self.expired.push(delivery);
                } else {
                    // The new file shares the one partition with the old, and so corrects it.
                    self.archived.retain(|(of, _), _| *of != delivery);
                }
            }
            FileEvent::Empty => {
                self.deliveries.push(Vec::new());
                self.write(name, self.deliveries.len() - 1);
                self.expired.push(delivery);
            }
            FileEvent::Rotate | FileEvent::GrowAndRotate => {
                if event == FileEvent::GrowAndRotate {
                    self.grow(name);
                }
                self.last_id += 1;
                let rotated = name.replacen(".csv", &format!(".csv.{}", self.last_id), 1);
                self.write(&rotated, delivery);
                self.deliver(name, true);
            }
            FileEvent::Rename => {
                let renamed = self.new_name();
                self.take_file(name);
                self.write(&renamed, delivery);
            }
            FileEvent::Compress => {
                self.take_file(name);
                self.write(&format!("{}.zst", name.trim_end_matches(".zst")), delivery);
            }
            FileEvent::Reencode => {
                let renamed = self.new_name();
                self.take_file(name);
                if !self.reencoded.remove(&delivery) {
                    self.reencoded.insert(delivery);
                }
                self.write(&renamed, delivery);
            }
            FileEvent::Expire => {
                self.take_file(name);
                self.expired.push(delivery);
            }
            FileEvent::Restore => {
                if let Some(delivery) = self.expired.pop() {
                    let name = self.new_name();
                    self.write(&name, delivery);
                }
            }
        }
    }

    /// Puts two files end to end, under a new name.
    fn concatenate(&mut self, first: &str, second: &str) {
        self.log.push(format!("Concatenate {first} {second}"));
        let (whole, rest) = (self.take_file(first), self.take_file(second));
        let rows = std::mem::take(&mut self.deliveries[rest]);
        self.deliveries[whole].extend(rows);
        self.archived.retain(|(of, _), _| *of != rest);
        let name = self.new_name();
        self.write(&name, whole);
    }

    /// Makes up to three things happen, each to another file.
    fn change_files(&mut self) {
        use FileEvent::*;
        let events: &[FileEvent] = if self.shape.selects_day {
            &[Deliver, Grow, Correct, Rename, Compress, Expire]
        } else {
            &[
                Deliver,
                Grow,
                Correct,
                Overwrite,
                Empty,
                Rotate,
                GrowAndRotate,
                Rename,
                Compress,
                Reencode,
                Expire,
                Expire,
                Restore,
            ]
        };
        let has_rows = |(_, delivery): &(&String, &usize)| !self.deliveries[**delivery].is_empty();
        let files = self.files.iter().filter(has_rows);
        let mut names: Vec<String> = files.map(|(name, _)| name.clone()).collect();
        names.shuffle(&mut self.random);
        if let [first, second, ..] = &names[..]
            && !self.shape.selects_day
            && self.random.random_ratio(1, 6)
        {
            return self.concatenate(first, second);
        }
        if self.random.random_ratio(1, 4) {
            self.log.push("the lookup gains a row".into());
            let shops = self.project.text("shops.csv") + "another\n";
            self.project.put("shops.csv", shops);
        }
        // A mixed part does not show which of several files has changed a partition.
        let most = if self.shape.is_wide { 1 } else { 3 };
        names.truncate(self.random.random_range(1..=most));
        let is_short = names.is_empty() || self.files.len() < 3;
        for name in names {
            let event = *events.choose(&mut self.random).unwrap();
            self.apply(event, &name);
        }
        if is_short && !self.shape.is_wide || self.files.is_empty() {
            let name = self.new_name();
            self.log.push(format!("Deliver {name}"));
            self.deliver(&name, true);
        }
    }

    fn expected_rows(&self) -> Vec<String> {
        let rows = self.archived.values().flatten();
        let mut lines: Vec<String> = if self.shape.is_summary {
            let mut totals: BTreeMap<u32, u32> = BTreeMap::new();
            for (day, id) in rows {
                *totals.entry(*day).or_default() += id;
            }
            totals
                .iter()
                .map(|(day, sum)| format!("day={day}/{sum}"))
                .collect()
        } else if self.shape.is_partitioned {
            rows.map(|(day, id)| format!("day={day}/{id},s")).collect()
        } else {
            rows.map(|(day, id)| format!("{day},{id},s")).collect()
        };
        lines.sort();
        lines
    }

    fn found_rows(&self) -> Vec<String> {
        let mut rows = self.project.rows("archive");
        rows.sort();
        rows
    }

    /// The ids in the archive and in what was set aside from it.
    fn ids_on_disk(&self) -> BTreeSet<u32> {
        let mut ids = BTreeSet::new();
        for folder in ["archive", ".archive.bak"].map(|name| self.project.root().join(name)) {
            for part in files_under(&folder) {
                let text = fs::read_to_string(folder.join(part)).unwrap();
                let values = text.lines().filter_map(|line| line.strip_suffix(",s"));
                ids.extend(
                    values.map(|line| line.rsplit(',').next().unwrap().parse::<u32>().unwrap()),
                );
            }
        }
        ids
    }

    fn story(&self) -> String {
        format!("{}{}", self.shape.pipeline(), self.log.join("\n"))
    }

    fn run(&self, params: &[(String, String)], settings: &Settings, state: &str) -> Result<()> {
        let report = self.project.run_with_state(params, settings.clone(), state);
        report.unwrap().into_result().map(drop)
    }

    /// Starts two runs at once, each with a state of its own. One may lose.
    fn race(&self, params: &[(String, String)], settings: &Settings) -> Result<()> {
        let [one, other] = std::thread::scope(|scope| {
            let start = |state| scope.spawn(move || self.run(params, settings, state));
            let runs = [".flumen", ".rival"].map(start);
            runs.map(|run| run.join().unwrap())
        });
        one.or(other)
    }

    /// Restores an older version of some file beside the archive, which must ask about it.
    fn restore_older_version(&mut self) {
        let is_exact = !self.shape.is_wide && !self.shape.has_params();
        let Some(text) = self.older_texts.pop().filter(|_| is_exact) else {
            return;
        };
        self.log.push(format!("restore {text:?}"));
        self.project.put("in/restored.csv", text);
        let result = self.run(&[], &Settings::default(), ".flumen");
        let story = self.story();
        let error = result.expect_err(&story);
        assert!(error.message().contains("twice"), "{error}\n{story}");
        assert_eq!(self.found_rows(), self.expected_rows(), "{story}");
        self.project.remove("in/restored.csv");
    }

    /// Runs the pipeline and compares. Returns false if the run had to stop.
    fn run_night(&mut self) -> bool {
        if self.project.has(".flumen") && self.random.random_ratio(1, 4) {
            self.log.push("the state is lost".into());
            self.project.remove(".flumen");
        }
        let day = self.random.random_range(1..=self.last_day);
        let settings = Settings {
            parallelism: self.random.random_range(1..=3),
            ..Settings::default()
        };
        self.log.push(format!("run for day {day}\n"));
        let before = self.project.has("archive").then(|| self.found_rows());
        let params = [("day".to_owned(), day.to_string())];
        let result = if self.shape.upstream.is_none() && self.random.random_ratio(1, 5) {
            self.log.push("two runs race\n".into());
            self.race(&params, &settings)
        } else {
            self.run(&params, &settings, ".flumen")
        };
        let story = self.story();
        if let Err(error) = result {
            assert!(self.shape.is_wide, "{error}\n{story}");
            assert!(error.message().contains("would lose"), "{error}\n{story}");
            assert_eq!(Some(self.found_rows()), before, "{story}");
            return false;
        }

        for &delivery in self.files.values() {
            let mut rows = self.deliveries[delivery].clone();
            rows.sort_unstable();
            let by_day = rows.chunk_by(|a, b| a.0 == b.0);
            for rows in by_day.filter(|rows| !self.shape.selects_day || rows[0].0 == day) {
                self.archived.insert((delivery, rows[0].0), rows.to_vec());
                self.ever_archived.extend(rows.iter().map(|(_, id)| id));
            }
        }
        assert_eq!(self.found_rows(), self.expected_rows(), "{story}");
        if !self.shape.is_summary {
            assert_eq!(self.ids_on_disk(), self.ever_archived, "{story}");
        }
        true
    }
}

fn check(shapes: &[ArchiveShape]) {
    let seeds = test_seeds(3);
    for (number, &shape) in (0..).zip(shapes) {
        let mut nights = 0;
        for seed in seeds.clone() {
            let mut model = InboxModel {
                project: TestProject::new(),
                shape,
                random: StdRng::seed_from_u64(seed * 16 + number),
                deliveries: Vec::new(),
                files: BTreeMap::new(),
                expired: Vec::new(),
                reencoded: BTreeSet::new(),
                older_texts: Vec::new(),
                archived: BTreeMap::new(),
                ever_archived: BTreeSet::new(),
                last_day: 0,
                last_id: 0,
                log: vec![format!("seed {seed}")],
            };
            // The lookup is larger than all the deliveries together.
            let shops: String = (0..500).map(|shop| format!("other{shop}\n")).collect();
            model.project.put("shops.csv", format!("shop\ns\n{shops}"));
            model.project.put("flumen.yaml", shape.pipeline());
            for _ in 0..2 {
                let name = model.new_name();
                model.deliver(&name, true);
            }
            for _ in 0..NIGHTS {
                if !model.run_night() {
                    break;
                }
                nights += 1;
                if model.random.random_ratio(1, 3) {
                    model.restore_older_version();
                }
                model.change_files();
            }
        }
        let most = seeds.clone().count() * NIGHTS;
        assert!(
            nights * 2 > most,
            "only {nights} of {most} runs went through"
        );
    }
}

#[test]
fn narrow_flows_and_joins() {
    check(&[
        NARROW,
        ArchiveShape {
            is_partitioned: false,
            ..NARROW
        },
        ArchiveShape {
            steps: "{join: {with: [{read: shops.csv}], on: [shop]}}",
            ..NARROW
        },
        ArchiveShape {
            steps: "{sql: SELECT input.* FROM input JOIN 'shops.csv' USING (shop)}",
            is_partitioned: false,
            ..NARROW
        },
    ]);
}

#[test]
fn parameters_and_the_clock() {
    check(&[
        ArchiveShape {
            steps: "{filter: day = $day}",
            selects_day: true,
            ..NARROW
        },
        ArchiveShape {
            steps: "{filter: id > 0 and now() is not null}",
            ..NARROW
        },
    ]);
}

#[test]
fn sorts_and_summaries() {
    let wide = ArchiveShape {
        is_wide: true,
        ..NARROW
    };
    check(&[
        ArchiveShape {
            steps: "{sort: [id]}",
            ..wide
        },
        ArchiveShape {
            steps: "{distinct: [id]}",
            ..wide
        },
        ArchiveShape {
            steps: "{group: {by: [day], aggregate: {total: sum(id)}}}",
            is_summary: true,
            ..wide
        },
    ]);
}

#[test]
fn chains() {
    let whole = Some("{write: {path: staged/, format: csv, old: drop}}");
    let by_day = Some("{write: {path: staged/, format: parquet, partition_by: [day], old: drop}}");
    let one_file = Some("{write: staged/all.parquet}");
    let sorted =
        Some("{sort: [id]}, {write: {path: staged/, format: csv, partition_by: [day], old: drop}}");
    check(&[
        ArchiveShape {
            upstream: whole,
            ..NARROW
        },
        ArchiveShape {
            upstream: by_day,
            is_partitioned: false,
            ..NARROW
        },
        ArchiveShape {
            upstream: sorted,
            is_wide: true,
            ..NARROW
        },
        ArchiveShape {
            upstream: one_file,
            is_wide: true,
            ..NARROW
        },
    ]);
}

#[test]
fn of_runs_that_race_each_either_fails_or_has_its_rows_kept() {
    for _ in 0..5 {
        let shared = TestProject::new();
        let archive = shared.root().join("archive");
        let run_site = |site: &'static str| {
            let project = TestProject::new();
            let write = format!(
                "write: {{path: {}/, format: csv, old: keep}}",
                archive.display()
            );
            project.put(&format!("{site}.csv"), format!("site\n{site}\n"));
            project.flow(&[&format!("read: {site}.csv"), &write]);
            let report = project.run_in_process(&[], Settings::default()).unwrap();
            report.into_result().is_ok().then_some(site)
        };
        let succeeded: Vec<&str> = std::thread::scope(|scope| {
            let runs = ["a", "b", "c"].map(|site| scope.spawn(move || run_site(site)));
            runs.into_iter()
                .filter_map(|run| run.join().unwrap())
                .collect()
        });
        assert!(!succeeded.is_empty());
        assert_eq!(shared.rows("archive"), succeeded);
    }
}
