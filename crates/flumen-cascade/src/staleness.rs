//! Decides whether a flow is stale, by looking for reasons to build it.
//!
//! A flow is up to date if no reason is found. The reasons come in this order: steps that always
//! run, changes to the flow itself, changes to its outputs, and changes to its inputs.

use std::collections::HashSet;

use flumen_base::{Error, Result};
use flumen_engine::{Run, source_key};
use flumen_exec::Settings;
use flumen_graph::{Flow, Old, Pipe, Step};
use flumen_tables::{FileFingerprint, name_of, outputs_with_new_origins};
use flumen_taps::{Address, ListedFile, MANIFEST};

use crate::changes::FileChanges;
use crate::fingerprint::{FlowFingerprint, always_stale_reasons};
use crate::inputs::{self, FlowInputs, StepInput};
use crate::record::{FlowRecord, RecordedOutput};
use crate::state_dir::StateDir;

/// The most files that are named for one kind of change. The rest are only counted.
const MAX_NAMED_FILES: usize = 3;

/// Compares flows with their records.
///
/// The checker owns the engine run that goes on to build the stale flows. The listings and hashes
/// that a check needs are cached in that run, so the build sees the same files as the check did,
/// and does not hash them again.
pub(crate) struct StalenessChecker<'a> {
    pub(crate) run: Run,
    pub(crate) state: &'a StateDir,
    pub(crate) settings: &'a Settings,
    /// The folder to which the names of files are relative.
    base: Address,
    /// The bytes of inputs that the checks have hashed.
    hashed_bytes: u64,
}

/// The result of checking one flow.
pub(crate) struct FlowCheck<'f> {
    /// Why the flow is stale. The list is empty if the flow is up to date.
    pub(crate) reasons: Vec<String>,
    /// The flow as it is now.
    pub(crate) fingerprint: FlowFingerprint,
    /// The flow's input files as they are now.
    pub(crate) inputs: FlowInputs<'f>,
    /// The record of the flow's last build.
    pub(crate) record: Option<FlowRecord>,
    /// Whether `record` has been updated for files that were touched but not changed. Writing it
    /// again saves the next run from hashing them.
    pub(crate) is_refreshed: bool,
}

impl FlowCheck<'_> {
    pub(crate) fn is_stale(&self) -> bool {
        !self.reasons.is_empty()
    }
}

impl<'a> StalenessChecker<'a> {
    pub(crate) fn new(run: Run, state: &'a StateDir, settings: &'a Settings) -> Result<Self> {
        Ok(Self {
            run,
            state,
            settings,
            base: Address::parse(".", &settings.folder)?,
            hashed_bytes: 0,
        })
    }

    /// The bytes of inputs that the checks and the engine run have read.
    pub(crate) fn bytes_read(&self) -> u64 {
        self.hashed_bytes + self.run.bytes_read()
    }

    /// Checks a flow whose dependencies have been built or found up to date. If the run
    /// `is_forced`, the flow is stale and no file is compared.
    pub(crate) fn check<'f>(&mut self, flow: &'f Flow, is_forced: bool) -> Result<FlowCheck<'f>> {
        let fingerprint = FlowFingerprint::new(flow, self.settings)?;
        let mut record = self.state.read_record(flow.name())?;
        let inputs = inputs::list(flow, &mut self.run, self.settings)?;
        let mut reasons = self.check_definition(flow, &fingerprint, record.as_ref());
        let mut is_refreshed = false;
        if is_forced {
            reasons = vec!["the run is forced".into()];
        } else if let Some(record) = &mut record {
            is_refreshed |= self.check_outputs(record, &mut reasons)?;
            is_refreshed |= self.check_inputs(record, &inputs, &mut reasons)?;
            if reasons.is_empty() {
                self.check_origins(flow, &inputs, &mut reasons)?;
            }
        }
        Ok(FlowCheck {
            reasons,
            fingerprint,
            inputs,
            record,
            is_refreshed,
        })
    }

    /// Fails if `settle` holds back a file that the flow has read before, since its rows would drop
    /// out of the result. A folder's history sees to that itself, so a flow that writes nothing but
    /// folders goes on.
    pub(crate) fn check_settled(&self, flow: &Flow, check: &FlowCheck<'_>) -> Result<()> {
        let writes_file =
            |pipe: &&Pipe| matches!(pipe.step(), Step::Write(sink) if !sink.is_folder());
        let Some(record) = &check.record else {
            return Ok(());
        };
        if !flow.pipes().iter().any(writes_file) {
            return Ok(());
        }
        for (source, location) in inputs::sources(flow) {
            if source.options.settle.is_none() {
                continue;
            }
            let listed = check.inputs[&source_key(source)?].files.iter();
            let listed: HashSet<&str> = listed.map(|file| name_of(file, &self.base)).collect();
            let recorded = record.inputs.values().flatten().map(|file| &*file.name);
            let missing: HashSet<&str> = recorded.filter(|name| !listed.contains(name)).collect();
            if missing.is_empty() {
                continue;
            }
            for path in &source.paths {
                let present = self.settings.services.taps.list(&self.resolve(path)?)?;
                let mut names = present.iter().map(|file| name_of(file, &self.base));
                if let Some(name) = names.find(|name| missing.contains(name)) {
                    let message = format!(
                        "`{name}` was read before, but has changed and is younger than `settle`"
                    );
                    return Err(Error::io(message)
                        .with_hint("the outputs stay as they are: run again once it has settled")
                        .at(location));
                }
            }
        }
        Ok(())
    }

    /// The reasons to build a flow that can be found without looking at its inputs or outputs.
    pub(crate) fn check_definition(
        &self,
        flow: &Flow,
        fingerprint: &FlowFingerprint,
        record: Option<&FlowRecord>,
    ) -> Vec<String> {
        let mut reasons = always_stale_reasons(flow, self.settings);
        match record {
            Some(record) => reasons.extend(fingerprint.changes_since(&record.fingerprint)),
            None => reasons.push("there is no record of an earlier run".into()),
        }
        reasons
    }

    /// Adds a reason for each output file that is not as recorded. Returns whether the record was
    /// refreshed.
    pub(crate) fn check_outputs(
        &mut self,
        record: &mut FlowRecord,
        reasons: &mut Vec<String>,
    ) -> Result<bool> {
        let mut is_refreshed = false;
        for output in &mut record.outputs {
            let listed = match &output.table {
                Some(sink) => self.run.list_table(sink),
                None => self.list_output(&self.resolve(&output.path)?, output.is_folder()),
            };
            let files = match listed {
                Ok(files) => files,
                // The flow may no longer write there, so this is only a reason to build it. If the
                // flow does write there, the build fails with the same error.
                Err(error) => {
                    reasons.push(error.message().into());
                    continue;
                }
            };
            let hashes = self.run.hashes();
            let changes = FileChanges::detect(&mut output.files, &files, &self.base, hashes)?;
            changes.cache_unchanged(hashes);
            is_refreshed |= changes.is_refreshed;

            let missing = if files.is_empty() {
                vec![output.path.clone()]
            } else {
                changes.removed
            };
            let edited = [changes.changed, changes.added].concat();
            add_reasons(reasons, &missing, |name| {
                format!("its output `{name}` is missing")
            });
            add_reasons(reasons, &edited, |name| {
                format!("its output `{name}` was changed")
            });
        }
        Ok(is_refreshed)
    }

    /// Adds a reason for each input file that is not as recorded. Returns whether the record was
    /// refreshed.
    fn check_inputs(
        &mut self,
        record: &mut FlowRecord,
        inputs: &FlowInputs<'_>,
        reasons: &mut Vec<String>,
    ) -> Result<bool> {
        let earlier_reasons = reasons.len();
        let mut all_changes = Vec::new();
        for (key, input) in inputs {
            // An unknown key means that the step has changed, which is a reason already.
            let Some(recorded) = record.inputs.get_mut(key) else {
                continue;
            };
            let hashes = self.run.hashes();
            let changes = FileChanges::detect(recorded, &input.files, &self.base, hashes)?;
            add_input_reasons(reasons, input, &changes);
            self.hashed_bytes += changes.bytes_read;
            all_changes.push(changes);
        }

        let has_same_files =
            reasons.len() == earlier_reasons && inputs.keys().eq(record.inputs.keys());
        if has_same_files && inputs::hash_written_types(inputs)? != record.input_types {
            reasons.push("the types that its inputs were written with changed".into());
        }
        // Only a build needs the hashes, and caching them for a large source takes time.
        if !reasons.is_empty() {
            for changes in &all_changes {
                changes.cache_unchanged(self.run.hashes());
            }
        }
        Ok(all_changes.iter().any(|changes| changes.is_refreshed))
    }

    /// Adds a reason if an archive is made from another flow's output whose bytes are the same, but
    /// stem from other files.
    fn check_origins(
        &self,
        flow: &Flow,
        inputs: &FlowInputs<'_>,
        reasons: &mut Vec<String>,
    ) -> Result<()> {
        let mut files = inputs.values().flat_map(|input| input.files.iter());
        if !files.any(|file| file.written.is_some()) {
            return Ok(());
        }
        let Settings {
            services, folder, ..
        } = self.settings;
        for pipe in flow.pipes() {
            if let Step::Write(sink) = pipe.step()
                && sink.is_folder()
                && sink.options.table.is_none()
                && sink.options.old == Some(Old::Keep)
            {
                let archive = self.resolve(&sink.path)?;
                let outputs = outputs_with_new_origins(&services.taps, &archive, folder)?;
                add_reasons(reasons, &outputs, |name| {
                    format!("`{name}` was made from other files")
                });
            }
        }
        Ok(())
    }

    /// Lists an output's files as a record does: see [`RecordedOutput::files`].
    fn list_output(&self, output: &Address, is_folder: bool) -> Result<Vec<ListedFile>> {
        let taps = &self.settings.services.taps;
        let data_files = if is_folder {
            taps.parts(output)?
        } else {
            Vec::from_iter(taps.stat(output)?)
        };
        self.files_to_record(output, is_folder, data_files)
    }

    /// Completes the list of an output's data files with its manifest, if it is a folder.
    pub(crate) fn files_to_record(
        &self,
        output: &Address,
        is_folder: bool,
        mut files: Vec<ListedFile>,
    ) -> Result<Vec<ListedFile>> {
        if is_folder {
            files.extend(self.settings.services.taps.stat(&output.join(MANIFEST))?);
        }
        // Publishing a folder hard-links each part that stays, which changes the part's ctime. That
        // must not count as a new version, or every run would hash the whole folder again.
        for file in &mut files {
            file.overlook_links();
        }
        Ok(files)
    }

    /// Makes the fingerprints of files for a record. A file is read if its hash is not cached.
    pub(crate) fn fingerprint_files(&self, files: &[ListedFile]) -> Result<Vec<FileFingerprint>> {
        let hashes = self.run.hashes();
        hashes.hash_all(files)?;
        let mut fingerprints = Vec::with_capacity(files.len());
        for file in files {
            let name = name_of(file, &self.base);
            fingerprints.push(FileFingerprint::new(name, file, hashes.hash(file)?));
        }
        Ok(fingerprints)
    }

    /// Tells the run the types that these outputs were written with, so that flows downstream read
    /// them back with the same types instead of inferring them.
    pub(crate) fn register_output_types(&mut self, outputs: &[RecordedOutput]) -> Result<()> {
        for output in outputs {
            if let Some(written) = &output.written {
                let address = self.resolve(&output.path)?;
                self.run.expect_written(address, written)?;
            }
        }
        Ok(())
    }

    /// The address of a path in a flow.
    pub(crate) fn resolve(&self, path: &str) -> Result<Address> {
        Address::parse(path, &self.settings.folder)
    }
}

/// Adds the reasons for one input's changes. The names of the parts that other flows wrote say
/// little, so if there are more than a few, they are only counted.
fn add_input_reasons(reasons: &mut Vec<String>, input: &StepInput<'_>, changes: &FileChanges<'_>) {
    let kinds = [
        (&changes.added, "new"),
        (&changes.changed, "changed"),
        (&changes.removed, "gone"),
    ];
    let count: usize = kinds.iter().map(|(names, _)| names.len()).sum();
    if let Some(source) = input.source
        && count > MAX_NAMED_FILES
        && input.files.iter().all(|file| file.written.is_some())
    {
        let counts: Vec<String> = (kinds.iter().filter(|(names, _)| !names.is_empty()))
            .map(|(names, kind)| format!("{} {kind}", names.len()))
            .collect();
        let name = source.name();
        reasons.push(format!("`{name}` has other files: {}", counts.join(", ")));
        return;
    }
    add_reasons(reasons, &changes.added, |name| format!("`{name}` is new"));
    add_reasons(reasons, &changes.changed, |name| {
        format!("`{name}` changed")
    });
    add_reasons(reasons, &changes.removed, |name| {
        format!("`{name}` has gone")
    });
}

/// Adds a reason for each of the first few files, and says how many more there are.
fn add_reasons(reasons: &mut Vec<String>, names: &[String], describe: impl Fn(&str) -> String) {
    let named = names.iter().take(MAX_NAMED_FILES);
    reasons.extend(named.map(|name| describe(name)));
    if names.len() > MAX_NAMED_FILES
        && let Some(last) = reasons.last_mut()
    {
        *last += &format!(", and likewise {} more", names.len() - MAX_NAMED_FILES);
    }
}
