//! The `command` step. Only the program knows the fields of its output, so it runs while the step
//! is being bound, and what it prints is then scanned like any source.

use flumen_base::{ContentHash, Result, digest};
use flumen_exec::CommandExec;
use flumen_graph::{Command, Error};
use flumen_tables::command_files;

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
    let per_file = command.per_file.then(|| hash_named_files(binder, command));
    let per_file = per_file.transpose()?;
    let operator = CommandExec {
        reports: binder.context.scratch.report_dir(),
        location: binder.pipe().location().clone(),
        program: program.clone(),
        arguments: arguments.to_vec(),
        folder: binder.inputs.settings.folder.clone(),
        fields,
        requirement: input.requirement,
        per_file,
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

fn hash_named_files(binder: &Binder, command: &Command) -> Result<ContentHash> {
    let taps = &binder.inputs.services.taps;
    let files = command_files(command, &binder.inputs.settings.folder, taps);
    let hashes = files
        .iter()
        .map(|it| binder.context.catalog.hashes().hash(it));
    digest(&hashes.collect::<Result<Vec<_>>>()?)
}
