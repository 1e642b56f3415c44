//! Pipelines that compute the same have one fingerprint, and all others differ.

use std::collections::HashMap;

use flumen_incremental::{Expression, JoinNode, NodeKind, PlanFingerprint, ScanColumn, ScanNode};

use crate::plans::{PlanBuilder, aggregate, call, columns, field, join, parts, recipe, scan};

/// The fingerprint of a chain of nodes. A join gets a scan for its small side.
fn fingerprint(scan: ScanNode, nodes: Vec<NodeKind>) -> PlanFingerprint {
    let mut plan = PlanBuilder::default();
    let scan = plan.add(NodeKind::Scan(scan), &[]);
    let mut last = scan;
    for node in nodes {
        let mut inputs = vec![last];
        if let NodeKind::Join(join) = &node {
            inputs.insert(1 - join.streamed, plan.scan());
        }
        last = plan.add(node, &inputs);
    }
    plan.fingerprint(scan, last)
}

fn two_fields() -> ScanNode {
    scan(&[field(0), field(1)])
}

fn sum() -> NodeKind {
    aggregate("sum", &[0, 1])
}

fn filter(condition: &str, column: usize) -> NodeKind {
    NodeKind::Filter(vec![call(condition, &[column])])
}

fn each(operation: &str, argument: usize) -> NodeKind {
    NodeKind::Each {
        recipe: recipe(operation),
        arguments: columns(&[argument]),
        results: 2,
        is_costly: false,
    }
}

fn top(keys: &[usize]) -> NodeKind {
    NodeKind::Top {
        recipe: recipe("top 3"),
        keys: columns(keys),
        is_partial: true,
    }
}

#[test]
fn different_pipelines_have_different_fingerprints() {
    let derive = |function, arguments: &[usize]| {
        NodeKind::Project(vec![Expression::Column(0), call(function, arguments)])
    };
    let chains = vec![
        vec![sum()],
        vec![aggregate("max", &[0, 1])],
        vec![aggregate("sum", &[1, 0])],
        vec![aggregate("sum", &[0])],
        vec![filter("positive", 0), sum()],
        vec![filter("positive", 1), sum()],
        vec![filter("negative", 0), sum()],
        vec![filter("positive", 0), filter("odd", 0), sum()],
        vec![derive("minus", &[0, 1]), sum()],
        vec![derive("minus", &[1, 0]), sum()],
        vec![derive("plus", &[0, 1]), sum()],
        vec![each("assert", 0), sum()],
        vec![each("assert", 1), sum()],
        vec![each("parse", 0), sum()],
        vec![each("parse", 0), aggregate("sum", &[0, 2])],
        vec![each("parse", 0), aggregate("sum", &[0, 3])],
        // An assertion sees other rows before a filter than after it.
        vec![filter("positive", 0), each("assert", 0), sum()],
        vec![each("assert", 0), filter("positive", 0), sum()],
        vec![top(&[0])],
        vec![top(&[1])],
        vec![NodeKind::Project(columns(&[1, 0])), top(&[1])],
        vec![parts()],
        vec![NodeKind::Project(columns(&[1])), parts()],
        vec![NodeKind::Join(join()), sum()],
        vec![NodeKind::Join(join()), aggregate("sum", &[0, 3])],
        vec![
            NodeKind::Join(JoinNode {
                recipe: recipe("left"),
                ..join()
            }),
            sum(),
        ],
        vec![
            NodeKind::Join(JoinNode {
                conditions: columns(&[0, 3]),
                ..join()
            }),
            sum(),
        ],
        vec![
            NodeKind::Join(JoinNode {
                streamed: 1,
                ..join()
            }),
            sum(),
        ],
    ];
    let scans = [
        two_fields(),
        scan(&[field(0), field(2)]),
        scan(&[
            field(0),
            ScanColumn::Field {
                index: 1,
                recipe: recipe("decimal"),
            },
        ]),
        ScanNode {
            recipe: recipe("trapped"),
            ..two_fields()
        },
    ];
    let cases = chains.into_iter().map(|chain| (two_fields(), chain));
    let cases = cases.chain(scans.into_iter().skip(1).map(|scan| (scan, vec![sum()])));

    let mut seen = HashMap::new();
    for (scan, chain) in cases {
        let case = format!("{scan:?} {chain:?}");
        let earlier = seen.insert(fingerprint(scan, chain).hash(), case.clone());
        assert_eq!(earlier, None, "the same fingerprint as {case}");
    }
}

#[test]
fn where_the_optimiser_puts_things_does_not_count() {
    let plain = fingerprint(
        two_fields(),
        vec![filter("positive", 0), filter("odd", 1), sum()],
    );
    let reordered = fingerprint(
        two_fields(),
        vec![filter("odd", 1), filter("positive", 0), sum()],
    );
    let pushed_down = fingerprint(
        ScanNode {
            conditions: vec![call("odd", &[0])],
            tested: vec![field(1)],
            ..two_fields()
        },
        vec![filter("positive", 0), sum()],
    );
    // A sibling flow reads one more field, so this one picks its own from the shared rows.
    let shared = fingerprint(
        scan(&[field(5), field(1), field(0)]),
        vec![
            NodeKind::Shared,
            NodeKind::Project(columns(&[2, 1])),
            filter("positive", 0),
            filter("odd", 1),
            sum(),
        ],
    );
    for other in [&reordered, &pushed_down, &shared] {
        assert_eq!(other.hash(), plain.hash());
    }
    assert_eq!(
        [0, 1, 5].map(|field| shared.uses_field(field)),
        [true, true, false]
    );
}

#[test]
fn a_field_counts_if_it_is_only_tested_or_checked() {
    let scan = ScanNode {
        conditions: vec![call("odd", &[0])],
        tested: vec![field(2)],
        checked: [3].into(),
        ..two_fields()
    };
    let found = fingerprint(scan, vec![aggregate("sum", &[0])]);
    assert_eq!(
        [0, 1, 2, 3].map(|field| found.uses_field(field)),
        [true, false, true, true]
    );
}

#[test]
fn only_computing_with_a_segments_id_ties_work_to_its_place() {
    let with_ids = || scan(&[field(0), ScanColumn::SegmentId, ScanColumn::SplitId]);
    let ordered = fingerprint(with_ids(), vec![top(&[0, 1])]);
    assert!(!ordered.depends_on_segment_id());
    assert_eq!(ordered.segment_id_columns(), [1]);
    assert_eq!(ordered.split_id_columns(), [2]);

    assert!(fingerprint(with_ids(), vec![each("sample", 1), parts()]).depends_on_segment_id());
    assert!(
        fingerprint(with_ids(), vec![aggregate("first_value", &[0, 1])]).depends_on_segment_id()
    );
    assert!(!fingerprint(with_ids(), vec![aggregate("sum", &[0])]).depends_on_segment_id());
}
