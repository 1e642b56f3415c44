//! Makes a source of what a `command`'s program has printed.

use std::collections::BTreeMap;

use flumen_base::Error;
use flumen_exec::CommandExec;
use flumen_graph::{FieldType, ReadOptions};
use flumen_plan::{AttemptResult, PlanContext, RestartCause};
use flumen_tables::SourceId;

use super::derived::{DerivedSegments, DerivedSource};
use super::executor::Executor;
use super::reuse_log::UsedNamespace;

/// The source of the files that `command` has just written, or had in the cache.
pub(super) fn open_printed(
    executor: &mut Executor<'_>,
    context: &mut PlanContext<'_>,
    command: &CommandExec,
    types: &BTreeMap<String, FieldType>,
) -> AttemptResult<SourceId> {
    let taps = &executor.inputs.services.taps;
    let mut printed = Vec::new();
    let mut listed = Vec::new();
    for task in executor.files_written(&command.reports)? {
        for file in task.files.into_iter().filter(|it| it.stored.size > 0) {
            match taps.stat(&file.stored.address)? {
                Some(found) if found.size == file.stored.size => {
                    context.catalog.hashes().insert(&found, file.stored.hash);
                    listed.push(found);
                }
                _ => return Err(RestartCause::DamagedCache(vec![file.stored.address]).into()),
            }
            printed.push((file.stored, task.input));
        }
    }
    let program = &command.program;
    if printed.is_empty() && types.is_empty() {
        let message = format!("the program `{program}` printed nothing, not even a header");
        let hint = "if that is fine, name its fields in `types`";
        return Err(Error::operation(message).with_hint(hint).into());
    }

    let name = format!("the output of `{program}`");
    let options = ReadOptions {
        format: Some("csv".into()),
        delimiter: Some(",".into()),
        skip: Some(0),
        types: types.clone(),
        optional: true,
        ..ReadOptions::default()
    };
    let Some(saved) = executor.assigner.saved_command(command.reports.operator) else {
        let source = context.catalog.open_temporary(&name, listed, options)?;
        executor.reports.add_program_output(source);
        // Another attempt would not get the same files, so their types must not be a guess.
        executor.survey(source, context)?;
        return Ok(source);
    };

    // From here on the cache has the files, so a restart does not run the program again.
    let log = &mut executor.assigner.log;
    log.record(executor.cache, context.catalog, &executor.reports)?;
    let (source, namespace) = executor.cache.open_printed(
        context.catalog,
        saved.source,
        saved.namespace,
        &name,
        listed,
        options,
    )?;
    log.add_printed(source, namespace);
    if let Some(read) = saved.read {
        log.add_namespace(UsedNamespace {
            source: executor.cache.home_of(source),
            key: namespace,
            read,
            node: None,
        });
    }
    let derived = DerivedSource {
        namespace,
        read: saved.read,
        segments: DerivedSegments::Printed(printed),
    };
    executor.assigner.derived.add(source, derived);
    executor.reports.add_program_output(source);
    Ok(source)
}
