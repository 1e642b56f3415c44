//! What the syntax of a step says, and what the graph makes of it.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Fields, Schema};
use flumen_graph::{Context, Expr, Function, Operations, Pipe, Query, Result};
use flumen_plan::{Purpose, StepFacts, StepGraph, step_facts};

struct PassThrough;

impl Function for PassThrough {
    fn results(&self, arguments: &Schema) -> Result<Fields> {
        Ok(arguments.fields().clone())
    }

    fn call(&self, rows: &RecordBatch, _: &mut Context) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::clone(rows.column(0))])
    }
}

fn operations(names: &[&str]) -> Operations {
    let mut operations = Operations::default();
    for name in names {
        operations.register_with(name, |()| Ok(PassThrough));
    }
    operations
}

fn input() -> Pipe {
    Pipe::read("input.csv")
}

fn facts_of(pipe: &Pipe) -> StepFacts {
    step_facts(pipe.step(), &Operations::default())
}

fn of_expr(text: &str) -> StepFacts {
    facts_of(&input().derive("x", text))
}

fn of_query(text: &str) -> StepFacts {
    facts_of(&input().sql(text))
}

fn fields(facts: &StepFacts) -> Vec<&str> {
    facts.fields.iter().map(String::as_str).collect()
}

#[test]
fn calls_make_a_step_volatile() {
    for text in [
        "random()",
        "RAND()",
        "uuid()",
        "now()",
        "today()",
        "current_date",
        "Current_Time",
        "current_timestamp",
        "year(now()) - 1",
        "a IN (SELECT random())",
    ] {
        assert!(of_expr(text).is_volatile, "{text}");
    }
    assert!(
        of_query("WITH t AS (SELECT a FROM input ORDER BY random()) SELECT a FROM t").is_volatile
    );
}

#[test]
fn names_and_text_do_not_make_a_step_volatile() {
    for text in [
        "\"current_date\"",
        "now",
        "random + 1",
        "'now()'",
        "t.today",
        "abs(a)",
    ] {
        assert!(!of_expr(text).is_volatile, "{text}");
    }
    assert!(!of_query("SELECT a FROM input AS random (a)").is_volatile);
}

#[test]
fn an_operation_hides_a_volatile_function() {
    let pipe = input().derive("x", "random(a)");
    assert!(!step_facts(pipe.step(), &operations(&["random"])).is_volatile);
}

#[test]
fn operations_are_those_that_are_called_or_given() {
    let registered = operations(&["beta", "alpha", "floor", "only_a_field"]);
    let names = |pipe: Pipe| -> Vec<String> {
        let facts = step_facts(pipe.step(), &registered);
        facts.operations.iter().map(ToString::to_string).collect()
    };
    let calls = input().filter("BETA(only_a_field) > alpha(beta(floor(a)))");
    assert_eq!(names(calls), ["alpha", "beta", "floor"]);
    assert_eq!(names(input().each(PassThrough)), ["PassThrough"]);
}

#[test]
fn fields_are_names_and_not_keywords_functions_or_aliases() {
    let facts = of_query(
        "SELECT upper(a) AS b, s.c, user, count(*) FROM input JOIN u USING (d) \
         WHERE \"e f\" > 0 GROUP BY ALL",
    );
    assert_eq!(fields(&facts), ["a", "c", "d", "e f", "s", "user"]);
    assert!(!facts.takes_all_fields && !facts.passes_fields_on);
}

#[test]
fn a_step_names_fields_outside_its_sql_too() {
    let facts = facts_of(&input().group_by(["shop"]).every("total", "sum(amount)"));
    assert_eq!(fields(&facts), ["amount", "shop"]);
    assert_eq!(Vec::from_iter(facts.fields_in_sql), ["amount"]);
    assert!(!facts.passes_fields_on);
    assert!(facts_of(&input().sort(["shop"])).passes_fields_on);
}

#[test]
fn some_queries_take_fields_that_they_do_not_name() {
    for text in [
        "SELECT * FROM input",
        "SELECT input.* FROM input",
        "SELECT a FROM (SELECT * EXCLUDE (b) FROM input)",
        "SELECT a FROM input NATURAL JOIN u",
        "SELECT a FROM (input NATURAL JOIN u)",
        "FROM input",
        "SELECT a FROM input AS t (a, b)",
        "SELECT count(DISTINCT *) FROM input",
        "SELECT a FROM input |> WHERE a > 0",
    ] {
        assert!(Query::new(text).tree(&|_| None).is_ok(), "{text}");
        assert!(of_query(text).takes_all_fields, "{text}");
    }
    for text in [
        "SELECT a * b FROM input",
        "SELECT count(*) FROM input",
        "SELECT 'natural *' FROM input",
        "FROM input SELECT a",
    ] {
        assert!(!of_query(text).takes_all_fields, "{text}");
    }
}

#[test]
fn only_a_call_with_over_is_a_window() {
    assert!(of_expr("1 + sum(a) OVER ()").calls_window);
    assert!(!of_expr("\"over\" + 1").calls_window);
}

#[test]
fn sql_that_does_not_parse_takes_all_fields_and_says_nothing_else() {
    let facts = of_expr("random() + a +");
    assert!(facts.takes_all_fields);
    assert!(!facts.is_volatile && facts.fields.is_empty());
}

/// Facts are read on the caller's thread, whose stack may be as small as a test's.
#[test]
fn the_longest_expression_does_not_overflow_the_stack() {
    assert!(of_expr(&vec!["1"; 19_999].join("+")).takes_all_fields);
}

#[test]
fn equal_steps_are_merged_unless_they_are_volatile() {
    let count_steps = |value: &str| {
        let flow = flumen_graph::Flow::new("test")
            .tail(&input().derive("x", Expr::new(value)))
            .tail(&input().derive("x", Expr::new(value)));
        let graph = StepGraph::new(&[&flow], Purpose::Flows, &Operations::default()).unwrap();
        graph.steps.len()
    };
    assert_eq!(count_steps("\"current_date\""), 2);
    assert_eq!(count_steps("random()"), 3);
}
