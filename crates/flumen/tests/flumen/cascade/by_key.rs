//! Wide steps are redone only for the keys that changed, and their outputs keep the other parts.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde_json::Value;

use super::support::reasons;
use crate::project::{TestProject, assert_contains};

const DAYS: usize = 6;
const LATEST: &str = "top: {count: 1, by: [id], order: [day desc]}";
const BY_DAY: &str = "write: {path: out/, format: csv, partition_by: [day], old: drop}";

/// A day's orders, of which the first is an update to one of the day before. A note is 16 digits
/// for each unit of `note_length`, and does not compress.
fn orders(day: usize, rows: usize, note_length: usize) -> String {
    let mut text = "id,day,amount,note\n".to_owned();
    for row in 0..rows {
        let id = day * rows + row + 100_000 - if row == 0 { rows / 2 } else { 0 };
        write!(text, "{id},2031-05-{day:02},{},x", 10 + id % 90).unwrap();
        for part in 0..note_length {
            let digits = ((id * 1000 + part) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            write!(text, "{digits:016x}").unwrap();
        }
        text.push('\n');
    }
    text
}

struct Orders {
    project: TestProject,
    rows: usize,
    note_length: usize,
}

impl Orders {
    /// A project that has run over the days from 1 to [`DAYS`].
    fn new(rows: usize, note_length: usize, steps: &[&str]) -> Self {
        let orders = Self {
            project: TestProject::new(),
            rows,
            note_length,
        };
        for day in 1..=DAYS {
            orders.deliver(day);
        }
        orders.put_rates(DAYS);
        let steps = [&["read: in/*.csv"], steps].concat();
        orders.project.flow(&steps).flumen(&["run"]);
        orders
    }

    fn deliver(&self, day: usize) -> &Self {
        let text = orders(day, self.rows, self.note_length);
        self.project.put(&format!("in/{day:02}.csv"), text);
        self
    }

    fn put_rates(&self, last_day: usize) -> &Self {
        let rates = (1..=last_day).map(|day| format!("2031-05-{day:02},{day}\n"));
        let text = format!("day,rate\n{}", String::from_iter(rates));
        self.project.put("rates.csv", text);
        self
    }

    /// Runs and verifies. Returns the flow's report, and how many days it read.
    #[track_caller]
    fn run(&self) -> (Value, usize) {
        let flow = self.project.run_one(&[]);
        self.project.flumen(&["verify"]);
        let day_bytes = orders(1, self.rows, self.note_length).len();
        let bytes = flow["bytes_to_read"].as_u64().unwrap() as usize;
        let days = (bytes + day_bytes / 2) / day_bytes;
        (flow, days)
    }

    /// The parts of `out/`, each with what tells it from a copy.
    fn parts(&self) -> BTreeSet<(PathBuf, u64)> {
        let with_inode = |part: PathBuf| {
            let inode = part.metadata().unwrap().ino();
            (part, inode)
        };
        let parts = self.project.parts("out").into_iter();
        parts.map(with_inode).collect()
    }

    /// The folders of the parts that have come or gone since `before`.
    fn changed_folders(&self, before: &BTreeSet<(PathBuf, u64)>) -> Vec<String> {
        let now = self.parts();
        let folders = before.symmetric_difference(&now).map(|(part, _)| {
            let folder = part.parent().unwrap().file_name().unwrap();
            folder.to_string_lossy().into_owned()
        });
        Vec::from_iter(BTreeSet::from_iter(folders))
    }
}

#[test]
fn one_more_day_is_all_that_is_read() {
    let steps = [
        LATEST,
        "distinct: [id]",
        "assert: {unique: [id, day]}",
        "group: {by: [id], aggregate: {total: sum(amount), days: count(distinct day)}}",
        "derive: {change: amount - lag(amount) over (partition by id order by day)}",
        "sql: SELECT * FROM input QUALIFY row_number() OVER (PARTITION BY id ORDER BY day) = 1",
        "sql: SELECT a.id, b.day FROM input a FULL JOIN input b ON a.id = b.id + 1",
        "sql: SELECT count(DISTINCT id) AS ids, count(DISTINCT amount % 7) AS kinds FROM input",
        "sql: SELECT id, day, max(amount) AS most FROM input GROUP BY GROUPING SETS ((id), (day))",
        "filter: amount = 17",
        "sort: [amount]",
    ];
    for step in steps {
        let orders = Orders::new(50, 0, &[step, "write: out.csv"]);
        assert_eq!(orders.deliver(DAYS + 1).run().1, 1, "{step}");
        orders.project.remove("in/01.csv");
        assert_eq!(orders.run().1, 0, "{step}");
    }
}

#[test]
fn a_run_says_how_many_keys_it_redid() {
    let orders = Orders::new(50, 0, &[LATEST, "write: out.csv"]);
    let status = orders.deliver(DAYS + 1).project.flumen(&["status"]);
    assert_contains(
        &status,
        &["is redone for the keys in the input that changed"],
    );
    let (flow, _) = orders.run();
    assert_contains(reasons(&flow)[1], &["`top", "for the 50 keys in the input"]);

    let flow = orders.project.remove("out.csv").run_one(&[]);
    assert_contains(reasons(&flow)[1], &["is not redone: no key has changed"]);
}

#[test]
fn the_values_of_several_distinct_counts_are_keys() {
    let counts = "aggregate: {ids: count(distinct id), amounts: count(distinct amount)}";
    let group = format!("group: {{by: [note], {counts}}}");
    let orders = Orders::new(50, 0, &[&group, "write: out.csv"]);
    let (flow, _) = orders.deliver(DAYS + 1).run();
    assert_contains(&reasons(&flow).concat(), &["for the 100 keys"]);
    assert_eq!(
        orders.project.text("out.csv"),
        "note,ids,amounts\nx,344,90\n"
    );
}

#[test]
fn files_with_long_rows_are_read_again_only_if_they_hold_a_changed_key() {
    let before = "derive: {before: lag(note) over (partition by id order by day)}";
    let orders = Orders::new(50, 40, &[before, "write: out.csv"]);
    let status = orders.deliver(DAYS + 1).project.json(&["status", "--json"]);
    let (flow, days) = orders.run();
    assert_eq!(days, 2);
    assert_contains(reasons(&flow)[1], &["other files that have one are read"]);
    assert_eq!(status["flows"][0]["bytes_to_read"], flow["bytes_to_read"]);
    assert_eq!(reasons(&status["flows"][0]), reasons(&flow));
}

#[test]
fn new_rows_are_folded_into_the_last_result_and_no_old_file_is_read() {
    for step in [
        LATEST,
        "distinct: [id]",
        "group: {by: [id], aggregate: {n: count(*), total: sum(amount), note: max(note)}}",
        "sql: SELECT id, note FROM (SELECT *, rank() OVER (PARTITION BY id ORDER BY day DESC) \
         AS place FROM input) WHERE place = 1 AND amount + place > 40",
    ] {
        let orders = Orders::new(50, 40, &[step, "write: out.csv"]);
        let (flow, days) = orders.deliver(DAYS + 1).run();
        assert_eq!(days, 1, "{step}");
        assert_contains(reasons(&flow)[1], &["from its last result"]);

        // The last day had replaced a row of the day before, which only that file still has.
        orders.project.remove(&format!("in/{:02}.csv", DAYS + 1));
        assert_eq!(orders.run().1, 1, "{step}");
    }
}

#[test]
fn a_sum_of_nulls_stays_null_when_it_is_folded() {
    let project = TestProject::new();
    let sums = "{i: sum(i), d: sum(d), f: 'sum(d::float)', n: count(i), any: bool_or(i > 0)}";
    let group = format!("group: {{by: [k], aggregate: {sums}}}");
    project
        .put("in/1.csv", "k,i,d\na,,\nb,,\nc,-3,0.25\n")
        .flow(&["read: in/", &group, "write: out.csv"])
        .flumen(&["run"]);
    let flow = project
        .put("in/2.csv", "k,i,d\na,,\nb,1,1.50\nc,3,\n")
        .run_one(&[]);
    assert_contains(reasons(&flow)[1], &["from its last result"]);
    assert_eq!(
        project.text("out.csv"),
        "k,i,d,f,n,any\na,,,,0,\nb,1,1.50,1.5,1,true\nc,0,0.25,0.25,2,true\n"
    );
}

#[test]
fn an_average_is_folded_and_has_the_digits_of_a_plain_one() {
    let project = TestProject::new();
    let query = "SELECT k, avg(i) AS i, avg(d) AS d, avg(d::float) AS f, \
        avg(i) FILTER (d > 0.2) AS some FROM 'in/*.csv' GROUP BY k ORDER BY k";
    project
        .put("in/1.csv", "k,i,d\na,,\nb,,\nc,-3,0.10\nc,5,0.25\n")
        .flow(&[&format!("sql: {query}"), "write: out.csv"])
        .flumen(&["run"]);
    let flow = project
        .put("in/2.csv", "k,i,d\na,,\nb,1,1.50\nc,3,0.50\n")
        .run_one(&[]);
    assert_contains(reasons(&flow)[1], &["from its last result"]);
    assert_eq!(project.text("out.csv"), project.flumen(&["sql", query]));

    // The sum of these does not fit an int, though their average does.
    let large = format!("k,i,d\nz,{0},1\nz,{0},1\n", i64::MAX - 1);
    project.put("in/3.csv", large).flumen(&["run"]);
    assert_eq!(project.text("out.csv"), project.flumen(&["sql", query]));
}

#[test]
fn an_average_is_folded_beside_its_own_sum_and_count() {
    let project = TestProject::new();
    let query = "sql: SELECT k, count(i) AS n, avg(i) AS mean, sum(i) AS total \
        FROM 'in/*.csv' GROUP BY k ORDER BY k";
    project
        .put("in/1.csv", "k,i\na,\nb,1\n")
        .flow(&[query, "write: out.csv"])
        .flumen(&["run"]);
    let flow = project.put("in/2.csv", "k,i\nb,2\n").run_one(&[]);
    assert_contains(reasons(&flow)[1], &["from its last result"]);
    assert_eq!(
        project.text("out.csv"),
        "k,n,mean,total\na,0,,\nb,2,1.5,3\n"
    );
}

#[test]
fn a_rollup_has_its_total_though_the_step_before_leaves_no_rows() {
    let project = TestProject::new();
    let query = "sql: SELECT k, count(*) AS n, first_value(v) AS v FROM input GROUP BY ROLLUP (k)";
    let repeated = "sql: SELECT * FROM input QUALIFY count(*) OVER (PARTITION BY v) > 1";
    project
        .put("in/1.csv", "k,v\na,1\nb,2\n")
        .flow(&["read: in/", repeated, query, "write: out.csv"])
        .flumen(&["run"]);
    assert_eq!(project.text("out.csv"), "k,n,v\n,0,\n");
    project.put("in/2.csv", "k,v\na,1\n").flumen(&["run"]);
    assert_eq!(project.text("out.csv"), "k,n,v\na,2,1\n,2,1\n");
    project.remove("in/2.csv").flumen(&["run"]);
    assert_eq!(project.text("out.csv"), "k,n,v\n,0,\n");
}

#[test]
fn rows_that_come_out_as_they_were_keep_their_parts() {
    let orders = Orders::new(50, 0, &["distinct: []", BY_DAY]);
    let before = orders.parts();
    let resent = orders.project.text("in/02.csv") + "1,2031-05-03,5,x\n";
    orders.project.put("in/resent.csv", resent);
    orders.run();
    assert_eq!(orders.changed_folders(&before), ["day=2031-05-03"]);
}

#[test]
fn a_line_names_the_step_that_its_operator_is_from() {
    let project = TestProject::new();
    project
        .put("in/1.csv", "id,v\n1,1\n1,2\n")
        .put(
            "flumen.yaml",
            "pipes:
  every: [{read: in/}]
  first: [{use: every}, {distinct: [id]}]
flows:
  main: [{sql: SELECT * FROM every EXCEPT ALL SELECT * FROM first}, {write: out.csv}]",
        )
        .flumen(&["run"]);
    let flow = project.put("in/2.csv", "id,v\n2,1\n").run_one(&[]);
    let lines = reasons(&flow);
    let count = |subject: &str| lines.iter().filter(|it| it.starts_with(subject)).count();
    assert_eq!(count("`distinct id`"), 1, "{lines:#?}");
    assert_eq!(count("the window in `sql"), 2, "{lines:#?}");
}

#[test]
fn only_the_partitions_of_changed_keys_get_new_parts() {
    let orders = Orders::new(50, 0, &[LATEST, BY_DAY]);
    let before = orders.parts();
    orders.deliver(DAYS + 1).run();
    assert_eq!(
        orders.changed_folders(&before),
        ["day=2031-05-06", "day=2031-05-07"]
    );

    // Every other file moves up a place, which must not show in the parts.
    let before = orders.parts();
    orders.project.remove("in/01.csv");
    orders.run();
    assert_eq!(orders.changed_folders(&before), ["day=2031-05-01"]);
}

#[test]
fn a_large_result_keeps_most_of_its_parts() {
    let group = "group: {by: [id], aggregate: {total: sum(amount)}}";
    let orders = Orders::new(20_000, 0, &[group, "write: {path: out/, format: parquet}"]);
    let before = orders.parts();
    orders.deliver(DAYS + 1).run();
    let kept = before.intersection(&orders.parts()).count();
    assert!(
        kept >= 4 && kept + 1 >= before.len(),
        "{kept} of {before:#?}"
    );
}

#[test]
fn a_small_side_that_changes_costs_only_the_files_that_look_its_changed_keys_up() {
    let join = "join: {with: [{read: rates.csv}], on: [day], how: left}";
    let orders = Orders::new(50, 0, &[join, BY_DAY]);
    assert_eq!(orders.put_rates(DAYS + 2).run().1, 0);
    assert_eq!(orders.deliver(DAYS + 3).run().1, 1);
    assert_eq!(orders.put_rates(DAYS + 3).run().1, 1);

    let before = orders.parts();
    orders.project.edit("rates.csv", "-02,2\n", "-02,9\n");
    assert_eq!(orders.run().1, 1);
    assert_eq!(orders.changed_folders(&before), ["day=2031-05-02"]);
}

#[test]
fn a_bad_row_after_a_window_keeps_its_file_and_line_when_files_move() {
    let steps = ["assert: {unique: [id]}", "trap: bad.csv", "write: out.csv"];
    let orders = Orders::new(50, 0, &steps);
    orders.project.remove("in/01.csv");
    assert_eq!(orders.run().1, 0);
    let trapped = orders.project.text("bad.csv");
    let places = trapped
        .lines()
        .skip(1)
        .map(|line| &line[.."in/03.csv,2,".len()]);
    assert_eq!(
        Vec::from_iter(BTreeSet::from_iter(places)),
        [
            "in/03.csv,2,",
            "in/04.csv,2,",
            "in/05.csv,2,",
            "in/06.csv,2,"
        ]
    );
}

#[test]
fn a_file_that_overtakes_others_costs_only_its_own_keys() {
    let orders = Orders::new(50, 0, &["distinct: [id]", "write: out.csv"]);
    orders.project.rename("in/06.csv", "in/00.csv");
    assert_contains(&reasons(&orders.run().0).concat(), &["for the 50 keys"]);
}

#[test]
fn a_full_join_is_redone_by_key_although_another_flow_has_run_first() {
    let project = TestProject::new();
    project
        .put("a/1.csv", "k,v\n1,1\n2,2\n")
        .put("b/1.csv", "k,w\n2,3\n")
        .put("b/2.csv", "k,w\n3,4\n")
        .put(
            "flumen.yaml",
            "flows:
  both: [{read: a/}, {join: {with: [{read: b/}], on: [k], how: full}}, {write: both.csv}]
  total: [{read: b/}, {group: {aggregate: {w: sum(w)}}}, {write: total.csv}]",
        )
        .flumen(&["run", "--parallelism", "2"]);
    project
        .put("b/2.csv", "k,w\n3,5\n")
        .flumen(&["run", "total"]);
    let flow = project.run_one(&["both", "--parallelism", "2"]);
    assert_contains(&reasons(&flow).concat(), &["is redone for the one key"]);
    project.flumen(&["verify"]);
}

#[test]
fn the_least_and_greatest_floats_of_a_group_do_not_depend_on_the_order_of_its_rows() {
    let project = TestProject::new();
    let group = "group: {by: [k], aggregate: {least: min(f), most: max(f)}}";
    project
        .put("in/1.csv", "k,f\n1,NaN\n2,inf\n3,-inf\n4,0.0\n")
        .put("in/2.csv", "k,f\n1,5\n4,-0.0\n")
        .flow(&[
            "read: {path: in/, types: {f: float}}",
            group,
            "write: out.csv",
        ]);
    let expected =
        "k,least,most\n1,5.0,NaN\n2,Infinity,Infinity\n3,-Infinity,-Infinity\n4,-0.0,0.0\n";
    project.flumen(&["run", "--parallelism", "1"]);
    assert_eq!(project.text("out.csv"), expected);
    project.rename("in/1.csv", "in/3.csv");
    project.flumen(&["run", "--force", "--parallelism", "1"]);
    assert_eq!(project.text("out.csv"), expected);
}

#[test]
fn the_step_after_a_large_result_is_redone_only_for_the_keys_of_the_rows_that_changed() {
    let next = "derive: {so_far: sum(amount) over (partition by id // 10 order by id)}";
    let orders = Orders::new(8000, 0, &[LATEST, next, "write: out.csv"]);
    let update = "id,day,amount,note\n110000,2031-06-01,7,x\n130000,2031-06-01,7,x\n";
    orders.project.put("in/update.csv", update);
    let (flow, _) = orders.run();
    let lines = reasons(&flow);
    let is_for_two = |line: &&&str| line.contains("for the 2 keys");
    assert_eq!(lines.iter().filter(is_for_two).count(), 2, "{lines:#?}");
}

#[test]
fn a_flow_is_not_said_to_read_what_another_reads_again() {
    let project = TestProject::new();
    let deliver = |day| project.put(&format!("in/{day:02}.csv"), orders(day, 400, 20));
    for day in 1..=DAYS {
        deliver(day);
    }
    let flows = "
pipes:
  orders: [{read: in/*.csv}]
flows:
  latest: [{use: orders}, {top: {count: 1, by: [id], order: [day desc]}}, {write: latest.csv}]
  history: [{use: orders}, {derive: {next: lead(day) over (partition by id order by day)}}, {write: history.csv}]
";
    project.put("flumen.yaml", flows).flumen(&["run"]);
    let report = deliver(DAYS + 1).json(&["run", "--json"]);
    let days_read = |name: &str| {
        let mut flows = report["flows"].as_array().unwrap().iter();
        let bytes = &flows.find(|flow| flow["name"] == name).unwrap()["bytes_to_read"];
        (bytes.as_f64().unwrap() / orders(1, 400, 20).len() as f64).round()
    };
    assert_eq!(["latest", "history"].map(days_read), [1.0, 2.0]);
}
