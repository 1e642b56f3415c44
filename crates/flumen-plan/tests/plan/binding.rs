//! The plans and the facts that binding returns.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use flumen_exec::RequiredDistribution;
use flumen_graph::{Command, FieldType, Join, Pipe};
use flumen_plan::WideOperator::{self, Aggregate, Limit, Sort, Window};
use flumen_plan::{OperatorNode, Purpose, StepId};

use crate::support::{Fixture, csv_sink};

fn orders() -> Pipe {
    Pipe::read("orders.csv")
}

fn shops() -> Pipe {
    Pipe::read("shops.csv")
}

fn query(text: &str) -> Pipe {
    Pipe::query(text, [("orders", &orders()), ("shops", &shops())])
}

/// The names of the sources whose rows reach the end of a pipe without being aggregated.
fn unaggregated(pipe: &Pipe) -> String {
    let mut fixture = Fixture::new();
    let binding = fixture.bind(pipe);
    let sources = binding.last_step().unaggregated_sources.iter();
    let mut names: Vec<&str> = sources
        .map(|&source| fixture.catalog[source].name())
        .collect();
    names.sort_unstable();
    names.join(" ").replace(".csv", "")
}

#[test]
fn group_and_top_aggregate_their_sources_and_distinct_does_not() {
    let totals = orders().group_by(["shop"]).every("total", "sum(amount)");
    assert_eq!(unaggregated(&totals.filter("total > 0")), "");
    assert_eq!(unaggregated(&orders().top(1, ["amount"])), "");
    assert_eq!(
        unaggregated(&orders().distinct(["shop"]).limit(1)),
        "orders"
    );

    let joined = totals.join(&shops(), Join::on(["shop"]));
    assert_eq!(unaggregated(&joined), "shops");
    assert_eq!(Fixture::new().bind(&joined).last_step().sources.len(), 2);
}

#[test]
fn a_query_aggregates_a_table_if_every_path_passes_an_aggregate() {
    for (text, expected) in [
        ("SELECT shop, sum(amount) FROM orders GROUP BY shop", ""),
        ("SELECT count(*) FROM orders, shops", ""),
        (
            "WITH t AS (SELECT shop FROM orders GROUP BY shop) SELECT * FROM t",
            "",
        ),
        (
            "SELECT max(id) FROM orders UNION ALL SELECT floor FROM shops",
            "shops",
        ),
        ("SELECT DISTINCT shop FROM orders", "orders"),
        ("SELECT sum(amount) OVER () FROM orders", "orders"),
        (
            "SELECT id FROM orders WHERE amount > (SELECT avg(amount) FROM orders)",
            "orders",
        ),
        (
            "SELECT id FROM orders WHERE amount > (SELECT max(floor) FROM shops)",
            "orders",
        ),
        (
            "SELECT id FROM orders WHERE shop IN (SELECT shop FROM shops)",
            "orders shops",
        ),
        (
            "SELECT count(*) FROM orders WHERE shop IN (SELECT shop FROM shops)",
            "",
        ),
        (
            "SELECT max((SELECT floor FROM shops LIMIT 1)) FROM orders",
            "",
        ),
    ] {
        assert_eq!(unaggregated(&query(text)), expected, "{text}");
    }
}

#[test]
fn a_step_knows_its_wide_operators_in_order() {
    let operators = |pipe: Pipe| {
        Fixture::new()
            .bind(&pipe)
            .last_step()
            .wide_operators
            .clone()
    };
    assert_eq!(operators(orders().sort(["id"]).filter("id > 0")), []);
    assert_eq!(
        operators(orders().derive("n", "row_number() OVER ()")),
        [Window]
    );
    assert_eq!(operators(orders().top(1, ["amount"])), [Sort, Limit]);
    assert_eq!(
        operators(orders().group_by(["shop"]).top(1, ["amount"])),
        [Sort, Window]
    );
    let all = "SELECT shop, rank() OVER (ORDER BY shop) FROM orders JOIN shops USING (shop) \
               GROUP BY shop ORDER BY shop LIMIT 3";
    assert_eq!(
        operators(query(all)),
        [WideOperator::Join, Aggregate, Window, Sort, Limit]
    );
}

#[test]
fn a_sink_requires_only_the_order_that_it_is_owed() {
    let totals: Pipe = orders()
        .group_by(["shop"])
        .every("total", "sum(amount)")
        .into();
    let joined = orders().join(&shops(), Join::on(["shop"]));
    // Each case has a pipe, a path, whether its rows must be sorted, and whether they have an
    // order.
    for (pipe, path, is_sorted, is_ordered) in [
        (orders(), "out.csv", false, true),
        (joined, "out.csv", false, false),
        (totals.clone(), "out.csv", true, true),
        (totals, "out/", false, false),
        (orders().sort(["amount"]), "out/", true, false),
    ] {
        let binding = Fixture::new().bind(&pipe.write(csv_sink(path, &[])));
        let sink = &binding.plan.flows[0].sinks[0];
        let is_gathered = sink.requirement.distribution == RequiredDistribution::Single;
        assert_eq!(is_gathered, is_sorted, "{pipe:?} to {path}");
        assert_eq!(
            !sink.requirement.order.is_empty(),
            is_sorted,
            "{pipe:?} to {path}"
        );
        assert_eq!(sink.is_ordered, is_ordered, "{pipe:?} to {path}");
        assert_eq!(
            sink.is_fragmented,
            path == "out.csv" && !is_sorted,
            "{pipe:?} to {path}"
        );
    }
}

#[test]
fn partition_fields_follow_those_of_the_files_and_need_no_sort() {
    let mut fixture = Fixture::new();
    fixture.purpose = Purpose::Flows;
    let binding = fixture.bind(&orders().write(csv_sink("out/", &["SHOP"])));
    let flow = &binding.plan.flows[0];
    assert!(flow.loose_ends.is_empty());
    let sink = &flow.sinks[0];
    assert_eq!(sink.partition_by, ["shop"]);
    assert_eq!(sink.fields.fields().len(), 2);
    assert_eq!(sink.written.schema.fields().len(), 3);
    assert_eq!(sink.input.schema().field(2).name(), "shop");
    assert!(sink.requirement.is_free());
}

/// The steps that made the plan's operator nodes.
fn operator_steps(plan: &LogicalPlan) -> Vec<StepId> {
    let mut steps = Vec::new();
    plan.apply_with_subqueries(|node| {
        steps.extend(OperatorNode::of(node).and_then(OperatorNode::step));
        Ok(TreeNodeRecursion::Continue)
    })
    .unwrap();
    steps
}

#[test]
fn an_expression_gets_an_operator_only_where_bad_rows_are_looked_for() {
    let pipe = orders().derive("x", "1 / amount");
    let mut fixture = Fixture::new();
    assert_eq!(fixture.bind(&pipe).reporting_operators, 0);
    assert_eq!(fixture.bind(&pipe.trap("bad.csv")).reporting_operators, 1);

    fixture.hints.track_origins = true;
    let binding = fixture.bind(&pipe);
    assert_eq!(binding.reporting_operators, 1);
    assert_eq!(
        operator_steps(&binding.plan.flows[0].loose_ends[0].input),
        [StepId::new(1)]
    );
}

#[test]
fn rows_with_two_readers_are_shared() {
    let mut fixture = Fixture::new();
    let large = orders().filter("amount > 10");
    assert_eq!(
        fixture
            .bind(&large.write("out.csv").select(["id"]))
            .shared_plans,
        1
    );
    assert_eq!(fixture.bind(&large.select(["id"])).shared_plans, 0);

    let twice = |value: &str| {
        query(&format!(
            "WITH t AS (SELECT {value} AS x FROM orders) SELECT a.x FROM t a, t b"
        ))
    };
    assert_eq!(fixture.bind(&twice("random()")).shared_plans, 1);
    assert_eq!(fixture.bind(&twice("id")).shared_plans, 0);
}

#[test]
fn scans_are_told_which_text_fields_are_ordered_by() {
    let mut fixture = Fixture::new();
    let source = fixture.open("orders.csv");
    let renamed = orders().rename("shop", "place");
    assert_eq!(
        fixture.bind(&renamed.sort(["place", "id"])).ordered_fields,
        [(source, vec![1])]
    );
    assert_eq!(
        fixture
            .bind(&renamed.filter("place = 'north'"))
            .ordered_fields,
        []
    );
}

#[test]
fn a_merge_notes_the_fields_that_it_fills() {
    let binding = Fixture::new().bind(&orders().merge([&orders().drop(["shop"])]));
    assert_eq!(
        binding.last_step().notes,
        ["`shop` is null in the rows of merged pipe 2, which lacks it"]
    );
}

#[test]
fn a_wide_source_loses_the_fields_that_no_step_can_see() {
    let mut fixture = Fixture::new();
    let names: Vec<String> = (0..300).map(|number| format!("f{number}")).collect();
    fixture.write(
        "wide.csv",
        &format!("{}\n{}\n", names.join(","), ["1"; 300].join(",")),
    );
    let mut has_field = |text: &str, field: &str| {
        let binding = fixture.bind(&Pipe::read("wide.csv").filter("f7 > 0").sql(text));
        let plan = &binding.plan.flows[0].loose_ends[0].input;
        plan.display_indent().to_string().contains(field)
    };
    assert!(!has_field("SELECT f100 * F101 FROM input", "f299"));
    assert!(has_field("SELECT f100 FROM (SELECT * FROM input)", "f299"));
}

#[test]
fn a_plain_decimal_takes_its_scale_from_the_evaluator() {
    let mut fixture = Fixture::new();
    fixture.evaluator.column = Some(Arc::new(Int64Array::from(vec![3])));
    let binding = fixture.bind(&orders().cast("shop", FieldType::Decimal));
    let schema = binding.plan.flows[0].loose_ends[0]
        .collected
        .as_ref()
        .unwrap();
    assert_eq!(*schema.field(1).data_type(), DataType::Decimal128(38, 3));
    assert_eq!(
        fixture.evaluator.calls,
        ["step 1: spool, Attempt", "step 1: first column"]
    );
    assert_eq!(binding.last_step().wide_operators, []);
}

#[test]
fn a_command_has_the_fields_that_it_prints_and_the_sources_of_its_input() {
    let mut fixture = Fixture::new();
    let read = fixture.open("orders.csv");
    fixture.evaluator.printed = Some(fixture.open("shops.csv"));
    let binding = fixture.bind(&orders().command(Command::new(["sort", "-r"])));
    assert_eq!(fixture.evaluator.calls, ["step 1: run sort"]);
    assert_eq!(binding.collected_fields(), ["shop", "floor"]);
    assert_eq!(binding.last_step().sources, [read]);
}

#[test]
fn rows_from_memory_are_spooled_once_if_they_are_persisted_and_committed() {
    let numbers: ArrayRef = Arc::new(Int32Array::from_iter_values(0..5));
    let batch = RecordBatch::try_from_iter([("n", numbers)]).unwrap();
    let pipe = Pipe::from_batches(batch.schema(), [batch]).persist();
    let mut fixture = Fixture::new();
    let calls = ["step 0: spool [3, 2] rows", "step 1: spool, Persisted"];
    fixture.bind(&pipe);
    for persisted in fixture.bind(&pipe).plan.persisted {
        persisted.commit();
    }
    assert_eq!(fixture.bind(&pipe).collected_fields(), ["n"]);
    assert_eq!(fixture.evaluator.calls, [calls, calls].concat());
}
