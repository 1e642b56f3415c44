//! The facts about one step, from its arguments and from the SQL in them.

use std::collections::BTreeSet;

use datafusion::logical_expr::Volatility;
use flumen_graph::{Aggregate, Code, Op, Operations, SortKey, Step};

use super::sql::SqlReferences;
use crate::functions::find_function;

/// What a step calls and which fields it reads. See [`step_facts`].
#[derive(Clone, Debug, Default)]
pub struct StepFacts {
    /// Whether the step calls a function whose value differs from run to run, such as `random()`
    /// or `current_date`.
    pub is_volatile: bool,
    /// How finely the step reads the clock, if it does.
    pub clock: Option<Clock>,
    /// Whether the step's SQL has a call with `OVER`.
    pub calls_window: bool,
    /// The operations that were given to the step, and then the registered ones that its SQL
    /// calls, in the order of their names.
    pub operations: Vec<Op>,
    /// The fields that the step names, as they are spelled. Unless it
    /// [takes all fields](Self::takes_all_fields), it reads no others.
    pub fields: BTreeSet<String>,
    /// The [`fields`](Self::fields) that stand in an expression or a query.
    pub fields_in_sql: BTreeSet<String>,
    /// Whether the step may depend on fields that it does not name, as `SELECT *`, a `NATURAL`
    /// join and `write` do.
    pub takes_all_fields: bool,
    /// Whether the fields that the step does not name may be among those of its result.
    pub passes_fields_on: bool,
}

/// What a step asks of the clock, from the coarser to the finer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clock {
    /// The day, by `current_date`.
    Date,
    /// The instant, as by `now()`.
    Time,
}

/// Reads the facts about a step off its syntax tree. This needs no schema and no session, so it is
/// cheap enough for flows that will not run.
///
/// SQL that does not parse adds no facts, except that the step takes all fields. The mistake is
/// reported when the step is bound.
pub fn step_facts(step: &Step, operations: &Operations) -> StepFacts {
    let sql = sql_references(step);
    let mut facts = StepFacts {
        calls_window: sql.calls_window,
        operations: step.ops(),
        fields: sql.fields.clone(),
        fields_in_sql: sql.fields,
        takes_all_fields: sql.takes_all_fields,
        ..StepFacts::default()
    };
    for name in &sql.functions {
        let operation = operations.get(name, serde_json::json!({})).ok();
        // Every volatile function is scalar, so only a scalar operation can hide one.
        let is_hidden = operation
            .as_ref()
            .is_some_and(|op| matches!(op.code(), Code::Function(_)));
        if !is_hidden && let Some(function) = find_function(name) {
            facts.is_volatile |= function.volatility != Volatility::Immutable;
            if function.volatility == Volatility::Stable {
                let is_date = function.name == "current_date";
                let clock = if is_date { Clock::Date } else { Clock::Time };
                facts.clock = facts.clock.max(Some(clock));
            }
        }
        facts.operations.extend(operation);
    }
    match field_use(step) {
        FieldUse::PassesOthersOn(names) => {
            facts.fields.extend(names);
            facts.passes_fields_on = true;
        }
        FieldUse::DropsOthers(names) => facts.fields.extend(names),
        FieldUse::All => facts.takes_all_fields = true,
    }
    facts.passes_fields_on |= facts.takes_all_fields;
    facts
}

fn sql_references(step: &Step) -> SqlReferences {
    let as_written = |_: &str| None;
    let mut references = SqlReferences::default();
    match step {
        Step::Filter(expr) | Step::Assert(expr) | Step::Crosstab { value: expr, .. } => {
            references.add(expr.tree(&as_written));
        }
        Step::Derive(fields) => {
            for (_, expr) in fields {
                references.add(expr.tree(&as_written));
            }
        }
        Step::Group { aggregates, .. } => {
            for (_, aggregate) in aggregates {
                if let Aggregate::Expr(expr) = aggregate {
                    references.add(expr.tree(&as_written));
                }
            }
        }
        Step::Sql { query, .. } => references.add(query.tree(&as_written)),
        Step::Read(_)
        | Step::Rows(_)
        | Step::Select(_)
        | Step::Drop(_)
        | Step::Rename(_)
        | Step::Cast(_)
        | Step::Parse(_)
        | Step::Split(_)
        | Step::Explode(_)
        | Step::Unpivot(_)
        | Step::Each(_)
        | Step::Buffer { .. }
        | Step::Top { .. }
        | Step::Distinct(_)
        | Step::Join(_)
        | Step::Merge(_)
        | Step::Sort(_)
        | Step::Limit(_)
        | Step::Sample { .. }
        | Step::Partition { .. }
        | Step::Command(_)
        | Step::Python(_)
        | Step::Unique(_)
        | Step::References(_)
        | Step::Trap(_)
        | Step::Write(_)
        | Step::Persist(_) => {}
    }
    references
}

/// The fields that a step names outside its SQL, and what becomes of the others.
enum FieldUse {
    PassesOthersOn(Vec<String>),
    DropsOthers(Vec<String>),
    /// Any field may matter, if only because a new field must not clash with it. This is always a
    /// safe answer: it merely keeps wide sources from being pruned early.
    All,
}

fn field_use(step: &Step) -> FieldUse {
    use FieldUse::{All, DropsOthers, PassesOthersOn};
    let fields_of =
        |order: &[SortKey]| -> Vec<String> { order.iter().map(|key| key.field.clone()).collect() };
    match step {
        Step::Read(_) | Step::Rows(_) | Step::Sql { .. } => DropsOthers(Vec::new()),
        Step::Filter(_)
        | Step::Derive(_)
        | Step::Assert(_)
        | Step::Limit(_)
        | Step::Sample { .. }
        | Step::Trap(_) => PassesOthersOn(Vec::new()),
        Step::Distinct(names) | Step::Unique(names) if names.is_empty() => All,
        Step::Drop(names)
        | Step::Partition { by: names, .. }
        | Step::Distinct(names)
        | Step::Unique(names) => PassesOthersOn(names.clone()),
        Step::Rename(renames) => {
            let names = renames.iter().flat_map(|(old, new)| [old, new]);
            PassesOthersOn(names.cloned().collect())
        }
        Step::Cast(types) => PassesOthersOn(types.iter().map(|(name, _)| name.clone()).collect()),
        Step::Sort(order) => PassesOthersOn(fields_of(order)),
        Step::Top { by, order, .. } => PassesOthersOn([by.clone(), fields_of(order)].concat()),
        Step::Select(names) => DropsOthers(names.clone()),
        Step::Crosstab { by, column, .. } => {
            DropsOthers(by.iter().chain([column]).cloned().collect())
        }
        Step::Group { .. } if !step.ops().is_empty() => All,
        Step::Group { by, .. } => DropsOthers(by.clone()),
        Step::Parse(_)
        | Step::Split(_)
        | Step::Explode(_)
        | Step::Unpivot(_)
        | Step::Each(_)
        | Step::Buffer { .. }
        | Step::Join(_)
        | Step::References(_)
        | Step::Merge(_)
        | Step::Command(_)
        | Step::Python(_)
        | Step::Write(_)
        | Step::Persist(_) => All,
    }
}
