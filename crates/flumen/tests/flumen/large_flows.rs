//! Flows whose plans would never end, or double with each step, if they were planned naively.

use crate::project::TestProject;

fn run(csv: &str, steps: &[String]) -> String {
    let project = TestProject::new();
    let mut all = vec!["read: in.csv"];
    all.extend(steps.iter().map(String::as_str));
    all.push("write: out.csv");
    project.put("in.csv", csv).flow(&all).flumen(&["run"]);
    project.text("out.csv")
}

fn list(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(",")
}

/// More operators in a row than a task has in its budget of polls.
#[test]
fn a_long_chain_of_operators_makes_progress() {
    let steps: Vec<String> = (0..140).map(|n| format!("assert: v > -{n}")).collect();
    assert_eq!(run("v\n1\n", &steps), "v\n1\n");
}

#[test]
fn many_fields_are_cast_and_derived_at_once() {
    let header = list(200, |n| format!("c{n}"));
    let csv = format!("{header}\n{}\n", list(200, |n| n.to_string()));
    let steps = [
        format!("derive: {{{}}}", list(200, |n| format!("c{n}: c{n} + 1"))),
        format!("cast: {{{}}}", list(200, |n| format!("c{n}: float"))),
        "trap: bad.csv".into(),
    ];
    let row = list(200, |n| format!("{}.0", n + 1));
    assert_eq!(run(&csv, &steps), format!("{header}\n{row}\n"));
}

/// The first links are projections, and the others are computed in turn.
#[test]
fn a_long_chain_names_the_value_that_made_a_row_bad() {
    let chain = list(60, |n| format!("d{}: d{n} + 1", n + 1));
    let derive = format!("derive: {{{chain}, q: 120 / (d60 - 61), d0: d0 * 10, r: d0 + q}}");
    let project = TestProject::new();
    project.put("in.csv", "d0\n0\n1\n3\n").flow(&[
        "read: in.csv",
        &derive,
        "trap: bad.jsonl",
        "select: [d0, d60, r]",
        "write: out.csv",
    ]);
    project.flumen(&["run"]);
    assert_eq!(
        project.text("out.csv"),
        "d0,d60,r\n0,60,-120.0\n30,63,90.0\n"
    );
    let bad = project.text("bad.jsonl");
    assert!(
        bad.contains("\"line\":3") && bad.contains("where `d60` is 61"),
        "{bad}"
    );
}

#[test]
fn of_many_casts_the_first_that_fails_is_named() {
    let project = TestProject::new();
    project
        .put("in.csv", "a,b,c\n1,x,y\n2,3,4\nz,5,6\n7,8,9.5\n")
        .flow(&[
            "read: in.csv",
            "cast: {a: int, b: int, c: int}",
            "trap: bad.csv",
            "write: out.csv",
        ]);
    project.flumen(&["run"]);
    assert_eq!(project.text("out.csv"), "a,b,c\n2,3,4\n");
    let bad = project.text("bad.csv");
    let mut named: Vec<_> = bad.split("where ").skip(1).map(|rest| &rest[..3]).collect();
    named.sort_unstable();
    assert_eq!(named, ["`a`", "`b`", "`c`"], "{bad}");
}

#[test]
fn a_derived_field_sees_those_before_it_and_no_later_one() {
    let step = "derive: {old: v, V: v + 1, twice: v * 2, other: old - 1, v: twice + v}".into();
    assert_eq!(run("v\n5\n", &[step]), "v,old,twice,other\n18,5,12,4\n");
}

#[test]
fn a_filter_is_not_expanded_through_every_recoding() {
    let recoding = |n| format!("derive: {{k: \"if(k = 'k{n}', 'k{}', k)\"}}", n + 1);
    let mut steps: Vec<String> = (0..60).map(recoding).collect();
    steps.push("filter: k <> 'x'".into());
    assert_eq!(run("k\nk7\nx\n", &steps), "k\nk60\n");
}

#[test]
fn merges_of_merges_keep_their_order() {
    let pipe = |n: usize| format!("  p{n}: [{{merge: [p{0}, p{0}]}}, {{limit: 3}}]\n", n - 1);
    let pipes: String = (1..=24).map(pipe).collect();
    let project = TestProject::new();
    project.put("in.csv", "v\nb\na\n").put(
        "flumen.yaml",
        format!("pipes:\n  p0: [{{read: in.csv}}]\n{pipes}flows:\n  main: [{{use: p24}}, {{write: out.csv}}]\n"),
    );
    project.flumen(&["run"]);
    assert_eq!(project.text("out.csv"), "v\nb\na\nb\n");
}
