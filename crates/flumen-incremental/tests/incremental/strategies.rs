//! The choice of strategies, and its reasons.

use flumen_incremental::{Blocker, NodeId, NodeKind, Obstacle, ScanReuse, Strategies, Strategy};

use crate::plans::{PlanBuilder, aggregate, call, columns, join, parts, recipe, window};

fn blocked(node: NodeId, obstacle: Obstacle) -> ScanReuse {
    ScanReuse::Blocked(vec![Blocker { node, obstacle }])
}

#[test]
fn a_pipeline_ends_at_its_first_aggregate() {
    let mut plan = PlanBuilder::default();
    let scan = plan.scan();
    let filter = plan.add(NodeKind::Filter(vec![call("positive", &[0])]), &[scan]);
    let first = plan.add(aggregate("sum", &[0, 1]), &[filter]);
    let second = plan.add(aggregate("max", &[1]), &[first]);
    plan.opaque(Obstacle::SingleFile, second);

    let chosen = Strategies::choose(&plan.0, true);
    assert_eq!(
        [scan, filter, first, second].map(|node| chosen.of(node)),
        [
            Strategy::BySegment,
            Strategy::BySegment,
            Strategy::Mergeable,
            Strategy::Whole
        ]
    );
    assert_eq!(chosen.reuse(scan), Some(&ScanReuse::Saved));
    assert_eq!(
        Strategies::choose(&plan.0, false).of(first),
        Strategy::Whole
    );
}

#[test]
fn the_first_wide_node_is_the_reason() {
    let mut plan = PlanBuilder::default();
    let scan = plan.scan();
    let window = plan.opaque(Obstacle::Window, scan);
    let group = plan.add(aggregate("sum", &[0]), &[window]);
    plan.opaque(Obstacle::SingleFile, group);

    let chosen = Strategies::choose(&plan.0, true);
    assert_eq!(
        [scan, group].map(|node| chosen.of(node)),
        [Strategy::Whole; 2]
    );
    assert_eq!(chosen.reuse(scan), Some(&blocked(window, Obstacle::Window)));
}

#[test]
fn parts_are_made_by_segment_even_when_nothing_is_saved() {
    let mut plan = PlanBuilder::default();
    let scan = plan.scan();
    let derive = plan.add(NodeKind::Project(vec![call("random", &[])]), &[scan]);
    plan.0[derive].unrepeatable = Some(Obstacle::Volatile);
    let write = plan.add(parts(), &[derive]);

    for has_cache in [false, true] {
        let chosen = Strategies::choose(&plan.0, has_cache);
        assert_eq!(chosen.of(write), Strategy::BySegment);
        assert_eq!(
            chosen.reuse(scan),
            Some(&blocked(derive, Obstacle::Volatile))
        );
    }
}

#[test]
fn a_join_keeps_the_work_on_its_streamed_side() {
    let mut plan = PlanBuilder::default();
    let large = plan.scan();
    let small = plan.scan();
    let sorted = plan.opaque(Obstacle::Sort, small);
    let joined = plan.add(NodeKind::Join(join()), &[large, sorted]);
    let end = plan.add(aggregate("sum", &[0]), &[joined]);

    let chosen = Strategies::choose(&plan.0, true);
    assert_eq!(chosen.of(joined), Strategy::BySegment);
    assert_eq!(chosen.reuse(large), Some(&ScanReuse::Saved));
    assert_eq!(chosen.reuse(small), Some(&ScanReuse::SmallSide));

    plan.0[end].kind = NodeKind::Opaque(Obstacle::SingleFile);
    let chosen = Strategies::choose(&plan.0, true);
    assert_eq!(chosen.of(joined), Strategy::Whole);
    assert_eq!(
        chosen.reuse(large),
        Some(&blocked(end, Obstacle::SingleFile))
    );
    assert_eq!(chosen.reuse(small), Some(&blocked(sorted, Obstacle::Sort)));
}

#[test]
fn every_branch_of_a_shared_scan_must_end_in_an_output() {
    let mut plan = PlanBuilder::default();
    let scan = plan.scan();
    let shared = plan.add(NodeKind::Shared, &[scan]);
    let group = plan.add(aggregate("sum", &[0]), &[shared]);
    let sibling = plan.add(parts(), &[shared]);
    assert_eq!(
        Strategies::choose(&plan.0, true).reuse(scan),
        Some(&ScanReuse::Saved)
    );

    plan.0[sibling].kind = NodeKind::Opaque(Obstacle::Sort);
    let chosen = Strategies::choose(&plan.0, true);
    assert_eq!(chosen.of(group), Strategy::Whole);
    assert_eq!(chosen.reuse(scan), Some(&blocked(sibling, Obstacle::Sort)));
}

#[test]
fn a_branch_cannot_join_and_a_collected_one_undoes_the_parts() {
    let mut plan = PlanBuilder::default();
    let scan = plan.scan();
    let small = plan.scan();
    let shared = plan.add(NodeKind::Shared, &[scan]);
    let write = plan.add(parts(), &[shared]);
    let joined = plan.add(NodeKind::Join(join()), &[shared, small]);
    plan.add(aggregate("sum", &[0]), &[joined]);
    let chosen = Strategies::choose(&plan.0, true);
    assert_eq!(
        [write, joined].map(|node| chosen.of(node)),
        [Strategy::BySegment, Strategy::Whole]
    );
    assert_eq!(chosen.reuse(scan), Some(&blocked(joined, Obstacle::Join)));

    plan.add(NodeKind::Collect, &[shared]);
    assert_eq!(Strategies::choose(&plan.0, true).of(write), Strategy::Whole);
}

#[test]
fn the_inputs_of_a_union_run_by_segment_together_or_not_at_all() {
    let mut plan = PlanBuilder::default();
    let steady = plan.scan();
    let other = plan.scan();
    plan.0[other].unrepeatable = Some(Obstacle::Volatile);
    let union = plan.add(NodeKind::Union, &[steady, other]);
    plan.add(aggregate("sum", &[0]), &[union]);
    let chosen = Strategies::choose(&plan.0, true);
    assert_eq!(
        [steady, other].map(|node| chosen.of(node)),
        [Strategy::BySegment; 2]
    );
    assert_eq!(chosen.reuse(steady), Some(&ScanReuse::Saved));
    assert_eq!(
        chosen.reuse(other),
        Some(&blocked(other, Obstacle::Volatile))
    );

    plan.0[other].kind = NodeKind::Rows;
    let chosen = Strategies::choose(&plan.0, true);
    assert_eq!(chosen.of(steady), Strategy::Whole);
    assert_eq!(chosen.reuse(steady), Some(&blocked(union, Obstacle::Union)));
}

#[test]
fn a_keyed_subplan_takes_in_what_keeps_its_keys_apart() {
    let mut plan = PlanBuilder::default();
    let scan = plan.scan_of_glob();
    let first = plan.add(window(&[0]), &[scan]);
    let finer = plan.add(window(&[1, 0]), &[first]);
    let filter = plan.add(NodeKind::Filter(vec![call("is_one", &[2])]), &[finer]);
    let without_key = plan.add(NodeKind::Project(columns(&[3, 1])), &[filter]);
    let group = plan.add(aggregate("sum", &[0, 1]), &[without_key]);
    plan.opaque(Obstacle::SingleFile, group);

    let chosen = Strategies::choose(&plan.0, true);
    let subplan = chosen.keyed_subplan(filter).unwrap();
    assert_eq!(subplan.nodes, [first, finer, filter]);
    assert_eq!(subplan.saved, [1, 3]);
    assert_eq!(chosen.of(without_key), Strategy::BySegment);
    assert_eq!(chosen.of(group), Strategy::ByKey);
    assert_eq!(chosen.reuse(scan), Some(&ScanReuse::Saved));
    assert_eq!(chosen.reuse(filter), Some(&ScanReuse::Saved));
    // The last result is not saved a second time for the sink.
    assert_eq!(chosen.saves_rows(group), None);
    assert_eq!(
        Strategies::choose(&plan.0, false).of(first),
        Strategy::Whole
    );
}

#[test]
fn nothing_is_redone_by_key_above_rows_that_differ_from_run_to_run() {
    let mut plan = PlanBuilder::default();
    let scan = plan.scan_of_glob();
    let filter = plan.add(NodeKind::Filter(vec![call("random", &[])]), &[scan]);
    plan.0[filter].unrepeatable = Some(Obstacle::Volatile);
    let first = plan.add(window(&[0]), &[filter]);
    let second = plan.add(window(&[1]), &[first]);

    let chosen = Strategies::choose(&plan.0, true);
    assert_eq!(
        [first, second].map(|it| chosen.of(it)),
        [Strategy::Whole; 2]
    );
    assert_eq!(
        chosen.reuse(scan),
        Some(&blocked(filter, Obstacle::Volatile))
    );
}

#[test]
fn the_rows_of_a_glob_are_saved_for_a_consumer_that_needs_them_all() {
    let mut plan = PlanBuilder::default();
    let scan = plan.scan_of_glob();
    let whole = plan.add(window(&[]), &[scan]);

    let chosen = Strategies::choose(&plan.0, true);
    assert_eq!(chosen.of(whole), Strategy::Whole);
    assert_eq!(chosen.saves_rows(scan).unwrap().node, whole);
}

#[test]
fn a_result_is_cut_by_the_partitions_of_its_sink_or_else_written_whole() {
    for (partition, cut_by) in [
        (columns(&[1]), vec![1]),
        (vec![call("month", &[1])], vec![]),
    ] {
        let mut plan = PlanBuilder::default();
        let scan = plan.scan_of_glob();
        let keyed = plan.add(window(&[0]), &[scan]);
        let fields = [columns(&[2]), partition].concat();
        let project = plan.add(NodeKind::Project(fields), &[keyed]);
        let sink = NodeKind::WriteParts {
            recipe: recipe("out/"),
            partition_by: 1..2,
        };
        let write = plan.add(sink, &[project]);

        let chosen = Strategies::choose(&plan.0, true);
        assert_eq!(chosen.keyed_subplan(keyed).unwrap().partition_by, cut_by);
        assert_eq!(chosen.of(write) == Strategy::Whole, cut_by.is_empty());
    }
}
