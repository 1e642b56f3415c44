//! Checks: flows that have assertions and write nothing.
//!
//! An assertion in any other flow stops at its first bad row. In a check, each one becomes a branch
//! of ordinary steps that counts its violations, and passes all its rows on. So every assertion is
//! heard, and the work is saved and reused as that of any group or join is. The counts read only
//! the fields that are asserted on. Whole rows are fetched afterwards, for assertions that fail.

use std::collections::{BTreeSet, HashSet};

use arrow::array::RecordBatch;
use flumen_base::{Error, ErrorKind, Location, Result};
use flumen_exec::types::value_for_message;
use flumen_graph::{
    Aggregate, Expr, Flow, How, Join, Missing, Operations, Pipe, Query, Secret, Step, from_batch,
    sql_name,
};
use flumen_plan::step_facts;

use crate::output::Batches;

const MAX_ROWS_SHOWN: usize = 5;
const MAX_FIELDS_SHOWN: usize = 8;

/// The field that holds the value of an asserted condition.
const CONDITION_FIELD: &str = "(assertion)";
const COUNT_FIELD: &str = "count";
/// The field that says how many rows have a key.
const REPEATS_FIELD: &str = "(rows)";

/// A check, lowered to ordinary steps.
pub(crate) struct CheckPlan {
    /// A flow of the check's name. Its last tail has a row for each assertion: its index in
    /// `assertions`, and the number of its violations.
    pub(crate) counts: Flow,
    assertions: Vec<PlannedAssertion>,
}

struct PlannedAssertion {
    /// The assertion as it was written.
    pipe: Pipe,
    /// The rows that violate it, or for `unique` the keys that are repeated.
    violations: Pipe,
    /// One row, with the number of the violations.
    count: Pipe,
}

impl CheckPlan {
    /// Returns `None` unless the flow is a check with an assertion that no trap is below.
    #[expect(clippy::mutable_key_type, reason = "a pipe is hashed by its address")]
    pub(crate) fn of(flow: &Flow) -> Option<Self> {
        if !flow.is_check() {
            return None;
        }
        let pipes = flow.pipes().into_iter();
        let traps = pipes.filter(|pipe| matches!(pipe.step(), Step::Trap(_)));
        let trapped: HashSet<&Pipe> = Pipe::upstream(traps, |_| false).into_iter().collect();

        let mut assertions = Vec::new();
        let tails = Pipe::rewrite(flow.tails(), |pipe, mut inputs| {
            if !trapped.contains(pipe)
                && let Some(violations) = violations(pipe, &inputs)
            {
                let count = match pipe.step() {
                    Step::References(on) => count_missing_keys(&inputs, on, pipe.location()),
                    _ => count_rows(&violations, pipe.location()),
                };
                assertions.push(PlannedAssertion {
                    pipe: pipe.clone(),
                    violations,
                    count,
                });
                return inputs.remove(0);
            }
            match pipe.step() {
                // A cascade ignores `persist`, which the collecting of rows would obey.
                Step::Persist(_) => inputs.remove(0),
                _ => pipe.over(inputs),
            }
        });
        let location = assertions.first()?.pipe.location();

        let mut counts = Flow::new(flow.name());
        for (written, tail) in std::iter::zip(flow.tails(), &tails) {
            // Steps below the last assertion still run, for their bad rows and their traps.
            if !written.step().is_assertion() {
                counts = counts.tail(&count_rows(tail, written.location()));
            }
        }
        let branches = assertions
            .iter()
            .enumerate()
            .map(|(index, assertion)| with_index(&assertion.count, index));
        let merge = Step::Merge(Missing::Refuse);
        let counts = counts.tail(&Pipe::new(merge, branches.collect(), location.clone()));
        Some(Self { counts, assertions })
    }

    /// Fails if any assertion has a violation, with an error that describes each one that has.
    /// `counts` are the rows of [`counts`](Self::counts), and `collect` computes another flow's.
    pub(crate) fn judge(
        &self,
        counts: Batches,
        mut collect: impl FnMut(&Flow) -> Result<Batches>,
    ) -> Result<()> {
        let mut failures: Vec<(usize, u64)> = Vec::new();
        for batch in counts {
            failures.extend(from_batch::<(usize, u64)>(&batch?)?);
        }
        failures.retain(|&(_, count)| count > 0);
        failures.sort_unstable();
        let Some(&(first, _)) = failures.first() else {
            return Ok(());
        };

        let name = self.counts.name();
        let mut lines = vec![match (failures.len(), self.assertions.len()) {
            (_, 1) => format!("the check `{name}` fails"),
            (failed, all) => format!("the check `{name}` fails {failed} of its {all} assertions"),
        }];
        for (index, count) in failures {
            let assertion = &self.assertions[index];
            lines.push(assertion.describe_failure(count));
            // Under the check's own name, this flow's saved work would replace the check's.
            let first_rows = Flow::new(format!("{name}, violations")).tail(&assertion.first_rows());
            match collect(&first_rows).and_then(|rows| assertion.describe_rows(rows)) {
                Ok(rows) => lines.extend(rows.iter().map(|row| format!("  {row}"))),
                Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
                Err(error) => lines.push(format!("  which cannot be shown: {}", error.message())),
            }
        }
        let error = Error::data(Secret::redact(&lines.join("\n")));
        Err(error.at(self.assertions[first].pipe.location()))
    }
}

impl PlannedAssertion {
    fn first_rows(&self) -> Pipe {
        let limit = Step::Limit(MAX_ROWS_SHOWN);
        add_steps(&self.violations, [limit], self.pipe.location())
    }

    fn describe_failure(&self, count: u64) -> String {
        let step = self.pipe.step();
        let noun = match step {
            Step::Unique(_) => "key",
            _ => "row",
        };
        let ending = match count {
            1 => String::new(),
            _ if count <= MAX_ROWS_SHOWN as u64 => "s".into(),
            _ => format!("s, of which the first {MAX_ROWS_SHOWN} are"),
        };
        let location = self.pipe.location();
        format!("{location}: `{step}` fails for {count} {noun}{ending}:")
    }

    fn describe_rows(&self, rows: Batches) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for batch in rows {
            let batch = batch?;
            let columns = self.columns_to_show(&batch);
            for row in 0..batch.num_rows() {
                let mut values = Vec::new();
                for &column in &columns {
                    let name = batch.schema_ref().field(column).name();
                    let value = value_for_message(batch.column(column), row)?;
                    values.push(format!("{name} = {value}"));
                }
                if columns.len() < batch.num_columns() {
                    values.push("…".into());
                }
                lines.push(values.join(", "));
            }
        }
        Ok(lines)
    }

    /// The columns that the assertion names, and as many of the first ones as there is room for.
    fn columns_to_show(&self, rows: &RecordBatch) -> BTreeSet<usize> {
        let mut named = step_facts(self.pipe.step(), &Operations::default()).fields;
        named.insert(REPEATS_FIELD.into());
        if let Step::References(on) = self.pipe.step() {
            named.extend(on.iter().map(|(field, _)| field.clone()));
        }
        let is_named = |&column: &usize| {
            let field = rows.schema_ref().field(column).name();
            named.iter().any(|name| name.eq_ignore_ascii_case(field))
        };
        let mut columns: BTreeSet<usize> = (0..rows.num_columns()).filter(is_named).collect();
        for column in 0..rows.num_columns() {
            if columns.len() < MAX_FIELDS_SHOWN {
                columns.insert(column);
            }
        }
        columns
    }
}

/// The violations of an assertion among the rows of `inputs`, or `None` for any other step.
fn violations(assertion: &Pipe, inputs: &[Pipe]) -> Option<Pipe> {
    let location = assertion.location();
    let filter = |condition: String| Step::Filter(Expr::at(&condition, location.clone()));
    Some(match assertion.step() {
        Step::Assert(condition) => {
            let steps = [
                Step::Derive(vec![(CONDITION_FIELD.into(), condition.clone())]),
                filter(format!("{} IS NOT TRUE", sql_name(CONDITION_FIELD))),
                Step::Drop(vec![CONDITION_FIELD.into()]),
            ];
            add_steps(&inputs[0], steps, location)
        }
        Step::Unique(key) => {
            let repeats = sql_name(REPEATS_FIELD);
            let group = if key.is_empty() {
                let query = format!("SELECT *, count(*) AS {repeats} FROM input GROUP BY ALL");
                Step::Sql {
                    query: Query::at(&query, location.clone()),
                    tables: vec!["input".into()],
                }
            } else {
                count_by(key.clone(), REPEATS_FIELD, location)
            };
            let steps = [group, filter(format!("{repeats} > 1"))];
            add_steps(&inputs[0], steps, location)
        }
        Step::References(on) => without_match(&inputs[0], &inputs[1], on, location),
        _ => return None,
    })
}

/// The rows whose key has no null, and is not among those of `referenced`.
fn without_match(
    rows: &Pipe,
    referenced: &Pipe,
    on: &[(String, String)],
    location: &Location,
) -> Pipe {
    let has_value = |(field, _): &(String, _)| format!("{} IS NOT NULL", sql_name(field));
    let conditions: Vec<String> = on.iter().map(has_value).collect();
    let filter = Step::Filter(Expr::at(&conditions.join(" AND "), location.clone()));
    let inputs = vec![add_steps(rows, [filter], location), referenced.clone()];
    let join = Step::Join(Join::on_pairs(on.to_vec()).how(How::Anti));
    Pipe::new(join, inputs, location.clone())
}

/// Counts the rows that are [`without_match`]. Grouping them by key first leaves only the keys to
/// be joined, so the work on each file is saved whatever becomes of the other side.
fn count_missing_keys(inputs: &[Pipe], on: &[(String, String)], location: &Location) -> Pipe {
    let fields: BTreeSet<String> = on.iter().map(|(field, _)| field.clone()).collect();
    let by_key = count_by(Vec::from_iter(fields), REPEATS_FIELD, location);
    let keys = add_steps(&inputs[0], [by_key], location);
    let total = format!("coalesce(sum({}), 0)", sql_name(REPEATS_FIELD));
    let total = Aggregate::Expr(Expr::at(&total, location.clone()));
    let sum = Step::Group {
        by: Vec::new(),
        aggregates: vec![(COUNT_FIELD.into(), total)],
    };
    add_steps(
        &without_match(&keys, &inputs[1], on, location),
        [sum],
        location,
    )
}

fn count_rows(rows: &Pipe, location: &Location) -> Pipe {
    add_steps(
        rows,
        [count_by(Vec::new(), COUNT_FIELD, location)],
        location,
    )
}

/// Puts `index` before a count.
fn with_index(count: &Pipe, index: usize) -> Pipe {
    let index = Expr::at(&index.to_string(), count.location().clone());
    let steps = [
        Step::Derive(vec![("index".into(), index)]),
        Step::Select(vec!["index".into(), COUNT_FIELD.into()]),
    ];
    add_steps(count, steps, count.location())
}

fn count_by(by: Vec<String>, name: &str, location: &Location) -> Step {
    let count = Aggregate::Expr(Expr::at("count(*)", location.clone()));
    Step::Group {
        by,
        aggregates: vec![(name.into(), count)],
    }
}

fn add_steps(rows: &Pipe, steps: impl IntoIterator<Item = Step>, location: &Location) -> Pipe {
    let add = |rows, step| Pipe::new(step, vec![rows], location.clone());
    steps.into_iter().fold(rows.clone(), add)
}
