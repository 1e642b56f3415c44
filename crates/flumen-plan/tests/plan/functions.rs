//! The table of functions, against what DataFusion registers.

use std::collections::{BTreeMap, BTreeSet};

use datafusion::logical_expr::Volatility;
use flumen_exec::FunctionKey;
use flumen_graph::Operations;
use flumen_plan::{FunctionKind, all_functions, find_function};

use crate::support::session;

#[derive(Debug, PartialEq)]
struct RegisteredFunction {
    name: String,
    kind: FunctionKind,
    volatility: Volatility,
}

/// What DataFusion has under each name and alias.
fn registrations() -> BTreeMap<String, RegisteredFunction> {
    let session = session();
    let mut all = BTreeMap::new();
    let mut add = |alias: &String, name: &str, kind, volatility| {
        let registration = RegisteredFunction {
            name: name.into(),
            kind,
            volatility,
        };
        all.insert(alias.clone(), registration);
    };
    for (alias, function) in session.scalar_functions() {
        add(
            alias,
            function.name(),
            FunctionKind::Scalar,
            function.signature().volatility,
        );
    }
    for (alias, function) in session.higher_order_functions() {
        add(
            alias,
            function.name(),
            FunctionKind::HigherOrder,
            function.signature().volatility,
        );
    }
    for (alias, function) in session.aggregate_functions() {
        add(
            alias,
            function.name(),
            FunctionKind::Aggregate,
            function.signature().volatility,
        );
    }
    for (alias, function) in session.window_functions() {
        let kind = if session.aggregate_functions().contains_key(alias) {
            FunctionKind::AggregateAndWindow
        } else {
            FunctionKind::Window
        };
        add(
            alias,
            function.name(),
            kind,
            function.signature().volatility,
        );
    }
    all
}

#[test]
fn every_function_of_datafusion_has_a_row_that_agrees_with_it() {
    for (alias, registered) in registrations() {
        let Some(row) = find_function(&alias) else {
            panic!("`{alias}` needs a row in src/functions/table/");
        };
        if !row.is_datafusions() {
            // No call reaches DataFusion's function of that name.
            continue;
        }
        let listed = RegisteredFunction {
            name: row.name.into(),
            kind: row.kind,
            volatility: row.volatility,
        };
        assert_eq!(listed, registered, "the row of `{alias}`");
    }
}

#[test]
fn datafusion_has_every_function_that_is_left_to_it() {
    let registered = registrations();
    for row in all_functions().filter(|row| row.is_datafusions()) {
        assert!(registered.contains_key(row.name), "`{}`", row.name);
    }
}

/// A worker gets a function by its key, so one that does not give its key back cannot be sent.
#[test]
fn each_of_flumens_functions_gives_its_key_back() {
    let operations = Operations::default();
    for key in all_functions().filter_map(|row| row.key()) {
        let found = match key.clone().scalar(&operations) {
            Ok(scalar) => FunctionKey::of_scalar(&scalar),
            Err(_) => FunctionKey::of_aggregate(&key.clone().aggregate(&operations).unwrap()),
        };
        assert_eq!(found, Some(key));
    }
}

#[test]
fn no_name_has_two_rows() {
    let mut seen = BTreeSet::new();
    for name in all_functions().flat_map(|row| row.names()) {
        assert!(seen.insert(name), "`{name}` has two rows");
    }
}

/// `step_facts` relies on this, when it lets only a scalar operation hide a volatile function.
#[test]
fn only_scalar_functions_are_volatile() {
    for row in all_functions().filter(|row| row.volatility != Volatility::Immutable) {
        assert_eq!(row.kind, FunctionKind::Scalar, "`{}`", row.name);
    }
}
