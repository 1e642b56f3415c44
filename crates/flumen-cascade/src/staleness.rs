//! Whether a flow is up to date: it is if no reason can be found to build it.

use flumen_engine::{Run, Seen, Settings, name_of};
use flumen_graph::{Flow, Result};
use flumen_taps::{Address, Listed, MANIFEST};

use crate::changes::{Changes, reasons};
use crate::inputs::{self, Inputs};
use crate::plan::Plan;
use crate::record::{Output, Record};
use crate::store::Store;

/// Compares flows with their records, and tells its run what it learns of files on the way.
pub(crate) struct Judge<'a> {
    pub(crate) run: Run,
    pub(crate) store: &'a Store,
    pub(crate) settings: &'a Settings,
    folder: Address,
    hashed_bytes: u64,
}

pub(crate) struct Assessment<'f> {
    /// Why the flow is stale; none if it is not.
    pub(crate) reasons: Vec<String>,
    pub(crate) plan: Plan,
    pub(crate) inputs: Inputs<'f>,
    pub(crate) record: Option<Record>,
    /// Whether `record` is worth writing again, because it would spare the next run some reading.
    pub(crate) is_refreshed: bool,
}

impl<'a> Judge<'a> {
    pub(crate) fn new(run: Run, store: &'a Store, settings: &'a Settings) -> Result<Self> {
        Ok(Self {
            run,
            store,
            settings,
            folder: Address::parse(".", &settings.folder)?,
            hashed_bytes: 0,
        })
    }

    /// The bytes of inputs that it and its run have read.
    pub(crate) fn bytes_read(&self) -> u64 {
        self.hashed_bytes + self.run.bytes_read()
    }

    /// The flows that it needs must have been built, or found up to date. With `is_forced`, nothing is believed.
    pub(crate) fn assess<'f>(&mut self, flow: &'f Flow, is_forced: bool) -> Result<Assessment<'f>> {
        let (plan, mut record) = (
            Plan::of(flow, self.settings)?,
            self.store.record(flow.name())?,
        );
        let inputs = inputs::list(flow, &mut self.run, self.settings)?;
        let (mut reasons, mut is_refreshed) = (Self::of_plan(&plan, record.as_ref()), false);
        match &mut record {
            _ if is_forced => reasons = vec!["the run is forced".into()],
            Some(record) => {
                is_refreshed |= self.compare_outputs(record, &mut reasons)?;
                is_refreshed |= self.compare_inputs(record, &inputs, &mut reasons)?;
            }
            None => {}
        }
        Ok(Assessment {
            reasons,
            plan,
            inputs,
            record,
            is_refreshed,
        })
    }

    /// The reasons that can be found without looking at a file.
    pub(crate) fn of_plan(plan: &Plan, record: Option<&Record>) -> Vec<String> {
        let changes = record.map_or(vec!["there is no record of an earlier run".into()], |old| {
            plan.changes_since(&old.plan)
        });
        [plan.never_fresh.clone(), changes].concat()
    }

    /// Returns whether the record was refreshed.
    fn compare_inputs(
        &mut self,
        record: &mut Record,
        inputs: &Inputs<'_>,
        found: &mut Vec<String>,
    ) -> Result<bool> {
        let (mut compared, before) = (Vec::new(), found.len());
        for (key, input) in inputs {
            // A step that has changed is a reason already.
            let Some(recorded) = record.inputs.get_mut(key) else {
                continue;
            };
            let changes =
                Changes::between(recorded, &input.files, &self.folder, self.run.contents())?;
            found.extend(reasons(&changes.added, |name| format!("`{name}` is new")));
            found.extend(reasons(&changes.changed, |name| {
                format!("`{name}` changed")
            }));
            found.extend(reasons(&changes.gone, |name| format!("`{name}` has gone")));
            self.hashed_bytes += changes.bytes_read;
            compared.push((input, changes));
        }
        if found.len() == before
            && inputs.keys().eq(record.inputs.keys())
            && inputs::types_of(inputs)? != record.input_types
        {
            found.push("the types that its inputs were written with changed".into());
        }
        for (input, changes) in compared.iter().filter(|_| !found.is_empty()) {
            changes
                .same
                .iter()
                .for_each(|(place, hash)| self.run.contents().insert(&input.files[*place], *hash));
        }
        Ok(compared.iter().any(|(_, changes)| changes.is_refreshed))
    }

    /// Returns whether the record was refreshed.
    pub(crate) fn compare_outputs(
        &mut self,
        record: &mut Record,
        found: &mut Vec<String>,
    ) -> Result<bool> {
        let mut is_refreshed = false;
        for output in &mut record.outputs {
            let files = match self.files_of(&self.address(&output.path)?, output.written.is_none())
            {
                Ok(files) => files,
                // The flow may no longer write there. If it does, building it will fail with this.
                Err(error) => {
                    found.push(error.message().into());
                    continue;
                }
            };
            let changes =
                Changes::between(&mut output.files, &files, &self.folder, self.run.contents())?;
            let missing = if files.is_empty() {
                vec![output.path.clone()]
            } else {
                changes.gone
            };
            found.extend(reasons(&missing, |name| {
                format!("its output `{name}` is missing")
            }));
            found.extend(reasons(
                &[changes.changed, changes.added].concat(),
                |name| format!("its output `{name}` was changed"),
            ));
            changes
                .same
                .iter()
                .for_each(|(place, hash)| self.run.contents().insert(&files[*place], *hash));
            is_refreshed |= changes.is_refreshed;
        }
        Ok(is_refreshed)
    }

    /// A sink's file; or its parts, and then its manifest.
    fn files_of(&self, sink: &Address, is_folder: bool) -> Result<Vec<Listed>> {
        let taps = &self.settings.services.taps;
        let files = if is_folder {
            taps.parts(sink)?
        } else {
            Vec::from_iter(taps.stat(sink)?)
        };
        self.with_manifest(sink, is_folder, files)
    }

    pub(crate) fn with_manifest(
        &self,
        sink: &Address,
        is_folder: bool,
        mut files: Vec<Listed>,
    ) -> Result<Vec<Listed>> {
        if is_folder {
            files.extend(self.settings.services.taps.stat(&sink.join(MANIFEST))?);
        }
        // Publishing a folder changes the ctime of each part that stays, which must not mean reading them all again.
        files.iter_mut().for_each(Listed::overlook_links);
        Ok(files)
    }

    /// Files as a record has them. Those of which the run knows no hash are read.
    pub(crate) fn seen(&mut self, files: &[Listed]) -> Result<Vec<Seen>> {
        let contents = self.run.contents();
        contents.read(files)?;
        files
            .iter()
            .map(|file| {
                Ok(Seen::new(
                    name_of(file, &self.folder),
                    file,
                    contents.hash(file)?,
                ))
            })
            .collect()
    }

    /// Has the run read these outputs back with the types that they were written with.
    pub(crate) fn expect(&mut self, outputs: &[Output]) -> Result<()> {
        for Output { path, written, .. } in outputs {
            if let Some(written) = written {
                self.run.expect(self.address(path)?, written.clone());
            }
        }
        Ok(())
    }

    pub(crate) fn address(&self, path: &str) -> Result<Address> {
        Address::parse(path, &self.settings.folder)
    }
}
