//! How joins and splits are planned, and joins of several pipes.

use flumen_graph::{CoGroup, Flow, How, Join, Pipe, Sink, WriteOptions, count};

use crate::support::TestEngine;

fn sides(engine: &TestEngine) -> [Pipe; 3] {
    [
        engine.file("a.csv", "k,v\n1,a\n2,b\n,c\n"),
        engine.file("b.csv", "k,v\n2,B\n3,C\n,D\n"),
        engine.file("c.csv", "k,v\n3,x\n4,y\n"),
    ]
}

#[test]
fn each_side_of_a_cogroup_is_required_or_optional() {
    let engine = TestEngine::new();
    let [a, b, c] = sides(&engine);
    let middle = CoGroup::by_optional(["k"], &a).required(&b).optional(&c);
    assert_eq!(
        engine.table(&middle.join().sort(["k"])).unwrap(),
        ["k v v_2 v_3", "2 b B -", "3 - C x", "- - D -"]
    );
    assert_eq!(
        engine.sorted_rows(&middle.nulls_match().join()),
        ["- c D -", "2 b B -", "3 - C x"]
    );
    let all_optional = CoGroup::by_optional(["k"], &a).optional(&b).optional(&c);
    assert_eq!(engine.rows(&all_optional.join()).len(), 6);
    let all_required = CoGroup::by(["k"], &a).required(&b).required(&c);
    assert_eq!(engine.rows(&all_required.join()).len(), 0);
}

#[test]
fn a_cross_join_and_an_outer_join_on_an_inequality() {
    let engine = TestEngine::new();
    let [a, _, c] = sides(&engine);
    assert_eq!(
        engine.table(&a.join(&c, Join::cross()).limit(2)).unwrap(),
        ["k v k_right v_right", "1 a 3 x", "1 a 4 y"]
    );
    let query = Pipe::query(
        "SELECT a.k, c.k FROM a FULL JOIN c ON a.k + 1 >= c.k",
        [("a", &a), ("c", &c)],
    );
    assert_eq!(engine.sorted_rows(&query), ["- -", "- 4", "1 -", "2 3"]);
}

#[test]
fn keys_meet_as_one_type_or_not_at_all() {
    let engine = TestEngine::new();
    let [a, ..] = sides(&engine);
    let decimals = engine.file("d.csv", "k,w\n2.0,two\n2.5,half\n");
    assert_eq!(
        engine.sorted_rows(&a.join(&decimals, Join::on(["k"]).how(How::Full))),
        ["- c -", "1.0 a -", "2.0 b two", "2.5 - half"]
    );
    let error = engine
        .table(&a.join(&decimals, Join::on_pairs([("k", "w")])))
        .unwrap_err();
    assert_eq!(
        error.message(),
        "the keys cannot match: `k` is int, and `w` is text"
    );
}

#[test]
fn the_small_side_is_broadcast_and_filters_reach_the_scans() {
    let engine = TestEngine::new();
    let large = engine.file(
        "large.csv",
        format!("k,unused,v\n{}", "1,x,2\n".repeat(20_000)),
    );
    let [small, ..] = sides(&engine);
    for how in [How::Inner, How::Left, How::Semi, How::Anti] {
        let joined = large.join(&small, Join::on(["k"]).how(how));
        let stages = engine.stages(&joined.filter("v > 1").select(["k"]));
        assert_eq!(stages.len(), 2, "{stages:#?}");
        assert!(stages[0].starts_with("scan a.csv [k]"), "{stages:#?}");
        assert!(
            stages[1].starts_with("scan large.csv [k], filter v > 1; broadcast"),
            "{stages:#?}"
        );
    }
}

#[test]
fn pipes_that_are_partitioned_by_the_key_join_and_group_in_place() {
    let engine = TestEngine::new();
    let [a, b, _] = sides(&engine).map(|side| side.group_by(["k"]).every("n", count()));
    for how in [
        How::Inner,
        How::Left,
        How::Right,
        How::Full,
        How::Semi,
        How::Anti,
    ] {
        let total = if matches!(how, How::Semi | How::Anti) {
            "sum(n)"
        } else {
            "sum(n + n_right)"
        };
        let totals = a
            .join(&b, Join::on(["k"]).how(how))
            .group_by(["k"])
            .every("total", total);
        let csv = WriteOptions {
            format: Some("csv".into()),
            ..WriteOptions::default()
        };
        let stages = engine.stages(&totals.write(Sink::new("out/", csv)));
        assert_eq!(stages.len(), 3, "{how:?}: {stages:#?}");
    }
}

#[test]
fn a_split_is_read_once_across_flows_and_where_its_branches_meet() {
    let engine = TestEngine::new();
    let lines = (0..150_000).map(|row| format!("{},{row}\n", row % 3));
    let text = format!("k,v\n{}", lines.collect::<String>());
    let rows = engine.file("in.csv", &text);
    let most = rows.group_by(["k"]).every("v", "max(v)");
    let last = Flow::new("last").sink(
        &rows.join(&most, Join::on(["k", "v"])).sort(["k"]),
        "last.csv",
    );
    // Equal steps are one step, even where they are written twice.
    let first = Flow::new("first").sink(&Pipe::read("in.csv").filter("v < 2"), "first.csv");
    let mut run = engine.engine.start();
    for built in run.build(&[&last, &first]) {
        built.unwrap().publish().unwrap();
    }
    assert!(
        run.bytes_read() < text.len() as u64 * 3 / 2,
        "{} of {}",
        run.bytes_read(),
        text.len()
    );
    assert_eq!(
        engine.text("last.csv"),
        "k,v\n0,149997\n1,149998\n2,149999\n"
    );
    assert_eq!(engine.text("first.csv"), "k,v\n0,0\n1,1\n");
}

#[test]
fn flows_that_share_a_source_fail_alone() {
    let engine = TestEngine::new();
    let rows = engine
        .file("in.csv", "a,b\n1,0\n2,1\n")
        .derive("c", "a / b");
    let trapped = Flow::new("trapped").sink(&rows.trap("bad.csv"), "trapped.csv");
    let bare = Flow::new("bare").sink(&rows, "bare.csv");
    let plain = Flow::new("plain").sink(&Pipe::read("in.csv"), "plain.csv");
    for flows in [&[&trapped, &bare, &plain][..], &[&bare, &plain]] {
        for (flow, built) in flows.iter().zip(engine.engine.start().build(flows)) {
            match built {
                Ok(_) => assert_ne!(flow.name(), "bare"),
                Err(error) => {
                    assert_eq!(flow.name(), "bare", "{error}");
                    assert!(error.message().starts_with("in.csv, line 2"), "{error}");
                }
            }
        }
    }
}
