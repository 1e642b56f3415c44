//! Chooses the lowering for each kind of step.
//!
//! To add a step, once it is a variant of `Step`:
//!
//! 1. Write a function in this folder that builds its rows from the `primitives`. If the step needs
//!    code of its own for each row, add an `Operation` to `flumen-exec` and apply it with `each`.
//! 2. Call the function in `lower_step`, and say in `aggregates` whether the result is a summary.
//! 3. Say which fields the step reads, in `facts/step.rs`.

use flumen_graph::{Error, How, Step};

use super::python::python;
use super::{
    buffer, cast, command, derive, fields, group, join, memory, merge, operations, persist, read,
    references, rows,
};
use crate::bind::binder::Binder;
use crate::bind::primitives::first_rows;
use crate::bind::relation::Relation;
use crate::bind::sql::{QueryInputs, lower_query};
use crate::graph::StepId;
use crate::restart::AttemptResult;

pub(crate) struct LoweredStep {
    pub(crate) rows: Relation,
    /// The inputs whose rows can reach the result without being aggregated.
    pub(crate) unaggregated_inputs: Vec<StepId>,
    /// The inputs that the result's rows stem from. The others are only looked up in.
    pub(crate) own_inputs: Vec<StepId>,
}

/// Lowers the binder's current step, over the rows of its inputs.
pub(crate) fn lower_step(
    binder: &mut Binder,
    mut inputs: Vec<Relation>,
) -> AttemptResult<LoweredStep> {
    let step = binder.pipe().step();
    let wrong_inputs =
        || Error::mistake(format!("`{}` has the wrong number of inputs", step.name()));
    let only = |inputs: Vec<Relation>| match <[Relation; 1]>::try_from(inputs) {
        Ok([rows]) => Ok(rows),
        Err(_) => Err(wrong_inputs()),
    };
    let rows = match step {
        Step::Sql { query, tables } => {
            let (rows, QueryInputs { unaggregated, own }) =
                lower_query(binder, query, tables, inputs)?;
            return Ok(LoweredStep {
                rows,
                unaggregated_inputs: unaggregated,
                own_inputs: own,
            });
        }

        Step::Read(_) => read::read(binder),
        Step::Rows(rows) => memory::memory(binder, rows),
        Step::Persist(kept) => persist::persist(binder, kept, inputs.pop()),
        Step::Command(program) => command::command(binder, only(inputs)?, program),
        Step::Python(function) => python(binder, inputs.pop(), function),

        Step::Derive(values) => derive::derive(binder, only(inputs)?, values),
        Step::Select(names) => fields::select(binder, only(inputs)?, names),
        Step::Drop(names) => fields::drop(binder, only(inputs)?, names),
        Step::Rename(renames) => fields::rename(binder, only(inputs)?, renames),
        Step::Cast(types) => cast::cast(binder, only(inputs)?, types),

        Step::Parse(parse) => operations::parse(binder, only(inputs)?, parse),
        Step::Split(split) => operations::split(binder, only(inputs)?, split),
        Step::Explode(name) => operations::explode(binder, only(inputs)?, name),
        Step::Unpivot(unpivot) => operations::unpivot(binder, only(inputs)?, unpivot),
        Step::Each(op) => operations::apply(binder, only(inputs)?, op),

        Step::Filter(condition) => rows::filter(binder, only(inputs)?, condition),
        Step::Assert(condition) => rows::assert(binder, only(inputs)?, condition),
        Step::Unique(names) => rows::unique(binder, only(inputs)?, names),
        Step::References(on) => {
            let [rows, referenced] = inputs.try_into().map_err(|_| wrong_inputs())?;
            references::references(binder, rows, referenced, on)
        }
        Step::Sample { fraction, seed } => rows::sample(binder, only(inputs)?, *fraction, *seed),
        Step::Distinct(names) => rows::distinct(binder, only(inputs)?, names),
        Step::Sort(order) => rows::sort(binder, only(inputs)?, order),
        Step::Top { count, by, order } => rows::top(binder, only(inputs)?, *count, by, order),
        Step::Limit(count) => first_rows(binder, only(inputs)?, Vec::new(), *count),
        Step::Partition { by, count } => rows::partition(binder, only(inputs)?, by, *count),

        Step::Group { by, aggregates } => group::group(binder, only(inputs)?, by, aggregates),
        Step::Crosstab { by, column, value } => {
            group::crosstab(binder, only(inputs)?, by, column, value)
        }
        Step::Buffer { by, order, op } => buffer::buffer(binder, inputs, by, order, op),
        Step::Merge(missing) => merge::merge(binder, inputs, *missing),
        Step::Join(how) => {
            let [left, right] = inputs.try_into().map_err(|_| wrong_inputs())?;
            join::join(binder, left, right, how)
        }

        // A sink is bound after all the steps, and a trap only changes the steps above it.
        Step::Write(_) | Step::Trap(_) => Ok(only(inputs)?),
    }?;
    let mut unaggregated_inputs = if aggregates(step) {
        Vec::new()
    } else {
        binder.step().inputs.clone()
    };
    let mut own_inputs = binder.step().inputs.clone();
    if matches!(step, Step::Join(join) if !matches!(join.how, How::Right | How::Full)) {
        own_inputs.truncate(1);
    }
    if matches!(step, Step::References(_)) {
        unaggregated_inputs.truncate(1);
        own_inputs.truncate(1);
    }
    Ok(LoweredStep {
        rows,
        unaggregated_inputs,
        own_inputs,
    })
}

/// Whether a step's result is a summary of its inputs, rather than some of their rows. An output
/// folder's history treats the two differently when an input file goes.
fn aggregates(step: &Step) -> bool {
    match step {
        Step::Group { .. } | Step::Crosstab { .. } | Step::Top { .. } | Step::Buffer { .. } => true,
        Step::Python(python) => python.by.is_some(),
        Step::Read(_)
        | Step::Rows(_)
        | Step::Filter(_)
        | Step::Derive(_)
        | Step::Select(_)
        | Step::Drop(_)
        | Step::Rename(_)
        | Step::Cast(_)
        | Step::Parse(_)
        | Step::Split(_)
        | Step::Explode(_)
        | Step::Unpivot(_)
        | Step::Each(_)
        | Step::Distinct(_)
        | Step::Join(_)
        | Step::Merge(_)
        | Step::Sort(_)
        | Step::Limit(_)
        | Step::Sample { .. }
        | Step::Partition { .. }
        | Step::Sql { .. }
        | Step::Command(_)
        | Step::Assert(_)
        | Step::Unique(_)
        | Step::References(_)
        | Step::Trap(_)
        | Step::Write(_)
        | Step::Persist(_) => false,
    }
}
