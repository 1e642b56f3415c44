//! The `command` step. Only the program knows the fields of its output, so it runs while the step
//! is being bound, and what it prints is then scanned like any source.

use flumen_exec::CommandExec;
use flumen_graph::{Command, Error};

use super::read::scan;
use crate::bind::binder::Binder;
use crate::bind::order::OrderGuarantee;
use crate::bind::primitives::{output_fields, sink_input};
use crate::bind::relation::Relation;
use crate::restart::AttemptResult;

pub(super) fn command(
    binder: &mut Binder,
    rows: Relation,
    command: &Command,
) -> AttemptResult<Relation> {
    let Some((program, arguments)) = command.run.split_first() else {
        return Err(Error::mistake("`run` names no program").into());
    };
    let is_unordered = rows.order.guarantee == OrderGuarantee::Unordered;
    let (fields, exprs) = output_fields(&rows, &rows.fields)?;
    let input = sink_input(binder, rows, exprs, OrderGuarantee::SortedInSingleFile)?;
    let operator = CommandExec {
        reports: binder.context.scratch.report_dir(),
        location: binder.pipe().location().clone(),
        program: program.clone(),
        arguments: arguments.to_vec(),
        folder: binder.inputs.settings.folder.clone(),
        fields,
        requirement: input.requirement,
    };
    let printed = binder.evaluator.run_command(
        binder.context,
        binder.current.id,
        operator,
        input.plan,
        &command.types,
    )?;

    // The lines of the program's output are no lines of the user's files.
    let mut rows = scan(binder, printed)?.without_origin();
    if is_unordered {
        rows.order.guarantee = OrderGuarantee::Unordered;
    }
    Ok(rows)
}
