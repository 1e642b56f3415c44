//! Publishes the outputs of a flow that has been built, and writes its record.
//!
//! Publishing has two phases. All the sinks are prepared first, which is the part that is likely to
//! fail, and only then is each committed. The record is written last: after a crash in between, the
//! outputs do not match the old record, so the flow is built again.

use std::collections::HashMap;

use flumen_base::Result;
use flumen_engine::{Built, StagedSink};
use flumen_graph::Flow;
use flumen_tables::{PreparedTable, SinkDefinition};
use flumen_taps::{Address, Lock};

use crate::inputs;
use crate::record::{FlowRecord, RecordedInputs, RecordedOutput};
use crate::report::FlowReport;
use crate::staleness::{FlowCheck, StalenessChecker};

/// Publishes flows during one run.
pub(crate) struct OutputPublisher<'a> {
    lock: &'a Lock,
    is_forced: bool,
    /// The outputs that this run has published or found up to date.
    ///
    /// Flows that use the same pipe share the sinks in it. Only the first of them publishes such a
    /// sink, and the others record the same files. If each wrote its own bytes, they would make
    /// each other stale for ever.
    current_outputs: HashMap<Address, RecordedOutput>,
}

/// A sink or trap that is ready to be committed.
struct PreparedOutput {
    definition: SinkDefinition,
    table: Box<dyn PreparedTable>,
}

impl<'a> OutputPublisher<'a> {
    pub(crate) fn new(lock: &'a Lock, is_forced: bool) -> Self {
        Self {
            lock,
            is_forced,
            current_outputs: HashMap::new(),
        }
    }

    /// Publishes what the engine has `built`. `command_inputs` holds the fingerprints of the files
    /// that the flow's commands name, as they were before the build.
    pub(crate) fn publish(
        &mut self,
        checker: &mut StalenessChecker<'_>,
        flow: &Flow,
        check: FlowCheck<'_>,
        built: Built,
        command_inputs: RecordedInputs,
    ) -> Result<FlowReport> {
        let mut summary = built.summary;
        let mut workload = built.workload;

        let mut inputs = command_inputs;
        for (key, input) in &check.inputs {
            if let Some(source) = input.source {
                let mut files = checker.run.fingerprints(source)?;
                // The members of an archive or a workbook are all recorded as that one file.
                files.dedup_by(|one, other| one.name == other.name);
                inputs.insert(*key, files);
            }
        }

        let mut outputs = Vec::new();
        let mut prepared = Vec::new();
        for sink in built.sinks {
            match self.current_outputs.get(&sink.definition.address) {
                Some(output) => outputs.push(output.clone()),
                None => prepared.push(prepare(checker, sink, check.record.as_ref())?),
            }
        }
        // A remote lock can expire, and then another run may be publishing the same sinks.
        self.lock.check()?;
        for output in prepared {
            outputs.push(commit(checker, output, &mut summary.notes)?);
        }

        let record = FlowRecord {
            flow: flow.name().into(),
            fingerprint: check.fingerprint,
            inputs,
            input_types: inputs::hash_written_types(&check.inputs)?,
            outputs,
        };
        if let Err(error) = checker.state.write_record(&record) {
            let note = format!("`{}` will be built again: {}", flow.name(), error.message());
            summary.notes.push(note);
        }
        self.mark_current(checker, record.outputs)?;

        // A first or forced run could not have reused anything, so an obstacle to reuse is no news.
        if check.record.is_none() || self.is_forced {
            workload.obstacle = None;
            workload.redone.clear();
        }
        let report = FlowReport::built(flow.name(), check.reasons, summary, workload);
        Ok(report)
    }

    /// Notes that these outputs are up to date, for the flows that read or share them.
    pub(crate) fn mark_current(
        &mut self,
        checker: &mut StalenessChecker<'_>,
        outputs: Vec<RecordedOutput>,
    ) -> Result<()> {
        checker.register_output_types(&outputs)?;
        for output in outputs {
            let address = output.address(&checker.settings.folder)?;
            self.current_outputs.insert(address, output);
        }
        Ok(())
    }
}

fn prepare(
    checker: &StalenessChecker<'_>,
    sink: StagedSink,
    last_record: Option<&FlowRecord>,
) -> Result<PreparedOutput> {
    let StagedSink { definition, table } = sink;
    // What the flow itself wrote last time may be replaced. Any other content is the user's, and is
    // set aside first.
    let mut replaceable = Vec::new();
    if let Some(record) = last_record {
        for output in &record.outputs {
            let recorded_address = output.address(&checker.settings.folder);
            if recorded_address.is_ok_and(|recorded| recorded == definition.address) {
                replaceable.extend(output.files.iter().map(|file| file.hash));
            }
        }
    }
    Ok(PreparedOutput {
        definition,
        table: table.prepare(&replaceable)?,
    })
}

fn commit(
    checker: &mut StalenessChecker<'_>,
    output: PreparedOutput,
    notes: &mut Vec<String>,
) -> Result<RecordedOutput> {
    let PreparedOutput { definition, table } = output;
    let published = table.commit()?;
    notes.extend(published.notes);
    if definition.table.is_some() {
        return Ok(RecordedOutput {
            path: definition.sink.name(),
            table: Some(definition.sink),
            written: None,
            files: checker.fingerprint_files(&published.files)?,
        });
    }
    let is_folder = definition.sink.is_folder();
    let files = checker.files_to_record(&definition.address, is_folder, published.files)?;
    Ok(RecordedOutput {
        path: definition.sink.path,
        table: None,
        written: (!is_folder).then_some(definition.written),
        files: checker.fingerprint_files(&files)?,
    })
}
