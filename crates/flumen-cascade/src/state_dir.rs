//! The folder in which cascades keep their state, which is `.flumen` by default.
//!
//! ```text
//! .gitignore                     keeps all of this out of git
//! lock                           held by the one run that may change the state
//! cascades/NAME/last-run.json    what `flumen report` shows
//! cascades/NAME/records/FLOW     a flow's record, under a hash of the flow's name
//! cascades/NAME/saved/SOURCE/    the engine's saved work on a source, under the source's key
//! cascades/NAME/scratch/         temporary files, while a run lasts
//! ```

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use flumen_base::{ContentHash, Error, Result};
use flumen_engine::{Engine, Run, source_key};
use flumen_graph::{Flow, Old, Pipe, Step};
use flumen_incremental::SavedWork;
use flumen_tables::PipelineFacts;
use flumen_taps::{Address, Lock, ResolvedAddress, Taps};

use crate::definition::CascadeDefinition;
use crate::inputs::sources;
use crate::last_run::LastRun;
use crate::origins::{files_with_origins, history_sources};
use crate::record::FlowRecord;
use crate::stored;

const DEFAULT_ROOT: &str = ".flumen";
const DEFAULT_CASCADE_NAME: &str = "unnamed";

const GIT_IGNORE: &str = ".gitignore";
const IGNORE_ALL: &str = "# Flumen's state, which holds rows of the inputs.\n*\n";

const CASCADES: &str = "cascades";
const LAST_RUN: &str = "last-run.json";
const RECORDS: &str = "records";
const SAVED_WORK: &str = "saved";
const SCRATCH: &str = "scratch";

/// A glob for every file in a folder, hidden or not.
const ALL_FILES: &str = "{*,.*}";

/// One cascade's part of the state.
pub(crate) struct StateDir {
    taps: Taps,
    /// The folder that all cascades share, which holds the lock.
    root: Address,
    /// This cascade's folder, `cascades/NAME`.
    folder: Address,
    /// What the cascade's runs are told about it.
    pipeline: PipelineFacts,
    /// The keys of the sources whose rows reach a folder's history.
    history_sources: HashSet<ContentHash>,
}

impl StateDir {
    pub(crate) fn new(cascade: &CascadeDefinition, engine: &Engine) -> Result<Self> {
        let settings = engine.settings();
        let root = cascade.state.as_deref().unwrap_or(DEFAULT_ROOT);
        let root = Address::parse(root, &settings.folder)?;
        let name = cascade.name.as_deref().unwrap_or(DEFAULT_CASCADE_NAME);
        if matches!(name, "" | "." | "..") || name.contains('/') {
            return Err(Error::mistake(format!("`{name}` cannot name a cascade"))
                .with_hint("name it as you would a file"));
        }
        // The folder is listed with globs, so its own name must not be one.
        let name = name.replace(['*', '?', '[', '{'], "_");
        let keeps = |pipe: &Pipe| match pipe.step() {
            Step::Write(sink) => sink.options.old == Some(Old::Keep),
            _ => false,
        };
        let files_with_origins = files_with_origins(&cascade.flows, &settings.folder);
        let history_sources =
            history_sources(&cascade.flows, &files_with_origins, &settings.folder)?;
        Ok(Self {
            taps: settings.services.taps.clone(),
            folder: root.join(CASCADES).join(&name),
            root,
            pipeline: PipelineFacts {
                name: cascade.name.clone(),
                has_archive: cascade.flows.iter().flat_map(Flow::pipes).any(keeps),
                files_with_origins,
            },
            history_sources,
        })
    }

    /// Fails if the path of a source matches files in the state. Paths are relative to `base`.
    pub(crate) fn check_not_read_as_data(
        &self,
        cascade: &CascadeDefinition,
        base: &Path,
    ) -> Result<()> {
        let last_run = ResolvedAddress::of(self.folder.join(LAST_RUN));
        let matches_state = |path: &&String| {
            Address::parse(path, base)
                .is_ok_and(|read| ResolvedAddress::of(read).covers(&last_run, false))
        };
        for (source, location) in cascade.flows.iter().flat_map(sources) {
            if let Some(path) = source.paths.iter().find(matches_state) {
                let error = Error::mistake(format!("`{path}` would read the state as data"));
                return Err(error
                    .with_hint("move `state`, or start its name with a `.`")
                    .at(location));
            }
        }
        Ok(())
    }

    /// Takes the lock. While another run holds it, `on_wait` is called repeatedly, and may give up
    /// by returning an error.
    pub(crate) fn lock(&self, on_wait: &mut dyn FnMut() -> Result<()>) -> Result<Lock> {
        self.keep_private()?;
        self.taps.lock(&self.root, on_wait)
    }

    /// Closes a local state to other users and to git, since it holds rows of the inputs. A folder
    /// that the user has made may hold files of theirs, so there only `cascades` is closed.
    fn keep_private(&self) -> Result<()> {
        let Some(root) = self.root.local_path() else {
            return Ok(());
        };
        let cascades = root.join(CASCADES);
        let is_ours = self.root.name() == DEFAULT_ROOT || !root.exists() || has_our_ignore(root);
        let folder = if is_ours { root } else { &cascades };
        if has_our_ignore(folder) {
            return Ok(());
        }
        let close = || {
            fs::create_dir_all(folder)?;
            // Some file systems have no modes, and only a folder's owner may change its mode.
            let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
            let ignore = folder.join(GIT_IGNORE);
            if ignore.exists() {
                return Ok(());
            }
            fs::write(ignore, IGNORE_ALL)
        };
        close().map_err(|why| Error::io(format!("cannot make `{}`: {why}", folder.display())))
    }

    /// Starts an engine run that keeps its temporary files in the state. The caller must hold the
    /// lock. If the state is remote, temporary files stay in their default place on this machine.
    pub(crate) fn start_run(&self, engine: &Engine) -> Run {
        let run = engine.start().with_pipeline(self.pipeline.clone());
        if self.is_local() {
            run.with_scratch(self.folder.join(SCRATCH).join("run"))
        } else {
            run
        }
    }

    /// Removes the temporary files of a run that was killed. Returns whether there were any.
    pub(crate) fn clear_scratch(&self) -> Result<bool> {
        if !self.is_local() {
            return Ok(false);
        }
        let scratch = self.folder.join(SCRATCH);
        let leftovers = self.taps.list(&scratch.join(".*").join(ALL_FILES))?;
        if leftovers.is_empty() {
            return Ok(false);
        }
        self.taps.remove(&scratch)?;
        Ok(true)
    }

    /// The record of the flow with this name, or `None` if it is missing or damaged.
    pub(crate) fn read_record(&self, flow: &str) -> Result<Option<FlowRecord>> {
        self.read_record_file(&self.record_file(flow))
    }

    pub(crate) fn write_record(&self, record: &FlowRecord) -> Result<()> {
        let bytes = stored::record::encode(record)?;
        self.taps.write(&self.record_file(&record.flow), &bytes)
    }

    pub(crate) fn read_last_run(&self) -> Result<Option<LastRun>> {
        match self.taps.read(&self.folder.join(LAST_RUN))? {
            Some(json) => stored::last_run::decode(&json).map(Some),
            None => Ok(None),
        }
    }

    pub(crate) fn write_last_run(&self, run: LastRun) -> Result<()> {
        let json = stored::last_run::encode(run)?;
        self.taps.write(&self.folder.join(LAST_RUN), &json)
    }

    /// Tells the engine where to save its work, and which flows still have a use for it.
    pub(crate) fn saved_work(&self, cascade: &CascadeDefinition) -> Result<SavedWork> {
        let mut readers: HashMap<ContentHash, BTreeSet<String>> = HashMap::new();
        let mut flows = BTreeSet::new();
        for flow in &cascade.flows {
            flows.insert(flow.name().into());
            for (source, _) in sources(flow) {
                let names = readers.entry(source_key(source)?).or_default();
                names.insert(flow.name().into());
            }
        }
        // Unnamed cascades share a folder. An unknown record there may belong to another of them,
        // whose saved work must be kept too.
        if cascade.name.is_none() {
            for file in self.unknown_records(cascade)? {
                let Ok(Some(record)) = self.read_record_file(&file) else {
                    continue;
                };
                for key in record.inputs.keys() {
                    readers.entry(*key).or_default().insert(record.flow.clone());
                }
                flows.insert(record.flow);
            }
        }
        Ok(SavedWork {
            folder: self.folder.join(SAVED_WORK),
            readers,
            flows,
            history_sources: self.history_sources.clone(),
            reuses: !cascade.is_forced,
        })
    }

    /// Deletes the records of flows that a named cascade no longer has, and the saved work on
    /// sources that no flow reads.
    ///
    /// A source can only have fallen out of use if a flow was removed or edited, and an edited flow
    /// is built. So unless a record is obsolete or `has_built`, the saved work is not even listed.
    pub(crate) fn collect_garbage(
        &self,
        cascade: &CascadeDefinition,
        saved_work: &SavedWork,
        has_built: bool,
    ) -> Result<()> {
        let obsolete_records = if cascade.name.is_some() {
            self.unknown_records(cascade)?
        } else {
            Vec::new()
        };
        if !has_built && obsolete_records.is_empty() {
            return Ok(());
        }
        let keys = saved_work.readers.keys();
        let in_use: HashSet<String> = keys.map(ContentHash::to_string).collect();
        let files = self.taps.list(&saved_work.folder)?;
        let source_folders: BTreeSet<Address> = files
            .iter()
            .filter_map(|file| file.address.parent())
            .collect();
        for folder in &source_folders {
            if *folder != saved_work.folder && !in_use.contains(folder.name()) {
                self.taps.remove(folder)?;
            }
        }
        for record in &obsolete_records {
            self.taps.remove(record)?;
        }
        Ok(())
    }

    /// Deletes the saved work and temporary files, and optionally the records.
    pub(crate) fn clean(&self, with_records: bool) -> Result<()> {
        self.taps.remove(&self.folder.join(SAVED_WORK))?;
        self.taps.remove(&self.folder.join(SCRATCH))?;
        if with_records {
            self.taps.remove(&self.folder.join(RECORDS))?;
        }
        Ok(())
    }

    fn is_local(&self) -> bool {
        self.folder.local_path().is_some()
    }

    /// A flow's name may hold any character, so its record is filed under a hash of the name.
    fn record_file(&self, flow: &str) -> Address {
        let hash = ContentHash::of_bytes(flow.as_bytes());
        self.folder.join(RECORDS).join(&hash.to_string())
    }

    fn read_record_file(&self, file: &Address) -> Result<Option<FlowRecord>> {
        match self.taps.read(file)? {
            Some(bytes) => stored::record::decode(file, &bytes),
            None => Ok(None),
        }
    }

    /// The record files that belong to none of the cascade's flows.
    fn unknown_records(&self, cascade: &CascadeDefinition) -> Result<Vec<Address>> {
        let known: HashSet<Address> = cascade
            .flows
            .iter()
            .map(|flow| self.record_file(flow.name()))
            .collect();
        let files = self.taps.list(&self.folder.join(RECORDS).join(ALL_FILES))?;
        let addresses = files.into_iter().map(|file| file.address);
        Ok(addresses.filter(|file| !known.contains(file)).collect())
    }
}

fn has_our_ignore(folder: &Path) -> bool {
    fs::read_to_string(folder.join(GIT_IGNORE)).is_ok_and(|text| text == IGNORE_ALL)
}
