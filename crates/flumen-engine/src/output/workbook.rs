//! Sinks of one flow that are sheets of one workbook.
//!
//! The tasks of each such sink write fragments that name their sheet. The last of the sinks is then
//! staged with the fragments of all, so that the workbook is published as one file.

use flumen_base::{Error, Result};
use flumen_plan::BoundSink;
use flumen_tables::{SinkDefinition, TableSink, TaskFiles};

/// Makes a sink one of several sheets, if other `sinks` of its flow write the same workbook.
pub(super) fn join_workbook(definition: &mut SinkDefinition, sinks: &[BoundSink]) -> Result<()> {
    let path = &definition.sink.path;
    let sheets: Vec<&BoundSink> = sinks.iter().filter(|it| it.sink.path == *path).collect();
    let is_workbook =
        |sheet: &&BoundSink| sheet.written.format.name() == "xlsx" && !sheet.sink.is_folder();
    if sheets.len() < 2 || !sheets.iter().all(is_workbook) {
        return Ok(());
    }
    let name_of = |sheet: Option<&str>| sheet.map(str::to_lowercase);
    let name = name_of(definition.written.format.sheet());
    let namesakes = sheets
        .iter()
        .filter(|sheet| name_of(sheet.written.format.sheet()) == name);
    if name.is_none() || namesakes.count() > 1 {
        return Err(Error::mistake(format!("`{path}` is written several times"))
            .with_hint("give each `write` a `sheet` of its own"));
    }
    let written: Vec<_> = sheets.iter().map(|sheet| &sheet.written).collect();
    definition.written.join_workbook(&written);
    definition.fragments = true;
    Ok(())
}

/// Whether two sinks are sheets of the same workbook.
pub(super) fn are_sheets_of_one_workbook(one: &SinkDefinition, other: &SinkDefinition) -> bool {
    let is_sheet = |sink: &SinkDefinition| sink.written.format.has_several_sheets();
    is_sheet(one) && is_sheet(other) && one.sink.path == other.sink.path
}

/// The sheets whose workbooks are still to be staged.
#[derive(Default)]
pub(super) struct WaitingSheets {
    fragments: Vec<(SinkDefinition, Vec<TaskFiles>)>,
    /// Dropping a sink would remove its fragments.
    sinks: Vec<Box<dyn TableSink>>,
}

impl WaitingSheets {
    pub(super) fn add(
        &mut self,
        sheet: SinkDefinition,
        sink: Box<dyn TableSink>,
        tasks: Vec<TaskFiles>,
    ) {
        self.fragments.push((sheet, tasks));
        self.sinks.push(sink);
    }

    /// Takes out the fragments of the sheets that belong with `last`.
    pub(super) fn take_beside(&mut self, last: &SinkDefinition) -> Vec<TaskFiles> {
        let beside =
            (self.fragments).extract_if(.., |(sheet, _)| are_sheets_of_one_workbook(sheet, last));
        beside.flat_map(|(_, tasks)| tasks).collect()
    }
}
