//! The folder of state.
//!
//! ```text
//! lock
//! cascades/NAME/last-run.json    for the report
//! cascades/NAME/records/FLOW     by a hash of the flow's name
//! cascades/NAME/saved/SOURCE/    the engine's, by source key
//! cascades/NAME/scratch/         while a run lasts
//! ```

use std::collections::{BTreeSet, HashMap, HashSet};

use flumen_engine::{Engine, Run, SavedWork, source_key};
use flumen_graph::{Error, Result};
use flumen_taps::{Address, ContentHash, Lock, Place, Taps};

use crate::Cascade;
use crate::inputs::sources;
use crate::record::Record;

const DEFAULT_FOLDER: &str = ".flumen";
const LAST_RUN: &str = "last-run.json";
const UNNAMED: &str = "unnamed";

pub(crate) struct Store {
    taps: Taps,
    root: Address,
    folder: Address,
}

impl Store {
    pub(crate) fn new(cascade: &Cascade, engine: &Engine) -> Result<Self> {
        let root = Address::parse(
            cascade.state.as_deref().unwrap_or(DEFAULT_FOLDER),
            &engine.settings().folder,
        )?;
        let name = cascade.name.as_deref().unwrap_or(UNNAMED);
        if matches!(name, "" | "." | "..") || name.contains('/') {
            return Err(Error::mistake(format!("`{name}` cannot name a cascade"))
                .with_hint("name it as you would a file"));
        }
        let name = name.replace(['*', '?', '[', '{'], "_");
        Ok(Self {
            taps: engine.settings().services.taps.clone(),
            folder: root.join("cascades").join(&name),
            root,
        })
    }

    /// Refuses a state that a flow would read as data.
    pub(crate) fn check_place(&self, cascade: &Cascade, engine: &Engine) -> Result<()> {
        let (last_run, folder) = (
            Place::of(self.folder.join(LAST_RUN)),
            &engine.settings().folder,
        );
        let is_read = |path: &&String| {
            Address::parse(path, folder).is_ok_and(|read| Place::of(read).covers(&last_run, false))
        };
        for (source, location) in cascade.flows.iter().flat_map(sources) {
            if let Some(path) = source.paths.iter().find(is_read) {
                let error = Error::mistake(format!("`{path}` would read the state as data"));
                return Err(error
                    .with_hint("move `state`, or start its name with a `.`")
                    .at(location));
            }
        }
        Ok(())
    }

    pub(crate) fn lock(&self, on_wait: &mut dyn FnMut() -> Result<()>) -> Result<Lock> {
        self.taps.lock(&self.root, on_wait)
    }

    /// A run that holds the lock. Beside remote state, temporary files are better off on this machine.
    pub(crate) fn start(&self, engine: &Engine) -> Run {
        match self.folder.local_path() {
            Some(_) => engine.start().with_scratch(self.folder.join("scratch/run")),
            None => engine.start(),
        }
    }

    /// Removes the temporary files of a run that was killed. Returns whether there was one.
    pub(crate) fn clear_scratch(&self) -> Result<bool> {
        let scratch = self.folder.join("scratch");
        let was_killed = scratch.local_path().is_some()
            && !self.taps.list(&scratch.join(".*/{*,.*}"))?.is_empty();
        if was_killed {
            self.taps.remove(&scratch)?;
        }
        Ok(was_killed)
    }

    fn record_file(&self, flow: &str) -> Address {
        self.folder
            .join("records")
            .join(&ContentHash::of_bytes(flow.as_bytes()).to_string())
    }

    /// None if there is none that is whole.
    pub(crate) fn record(&self, flow: &str) -> Result<Option<Record>> {
        self.read(&self.record_file(flow))
    }

    fn read(&self, file: &Address) -> Result<Option<Record>> {
        Record::decode(file, &self.taps.read(file)?.unwrap_or_default())
    }

    pub(crate) fn write(&self, record: &Record) -> Result<()> {
        self.taps
            .write(&self.record_file(&record.flow), &record.encode()?)
    }

    pub(crate) fn last_run(&self) -> Result<Option<Vec<u8>>> {
        self.taps.read(&self.folder.join(LAST_RUN))
    }

    pub(crate) fn write_last_run(&self, json: &[u8]) -> Result<()> {
        self.taps.write(&self.folder.join(LAST_RUN), json)
    }

    /// The records of flows that the cascade does not have.
    fn strays(&self, cascade: &Cascade) -> Result<Vec<Address>> {
        let own: HashSet<Address> = cascade
            .flows
            .iter()
            .map(|flow| self.record_file(flow.name()))
            .collect();
        let files = self
            .taps
            .list(&self.folder.join("records/{*,.*}"))?
            .into_iter()
            .map(|file| file.address);
        Ok(files.filter(|file| !own.contains(file)).collect())
    }

    /// Where the engine keeps its work, and for whom: the cascade's flows, and those of any that share its name.
    pub(crate) fn saved_work(&self, cascade: &Cascade) -> Result<SavedWork> {
        let mut readers: HashMap<ContentHash, BTreeSet<String>> = HashMap::new();
        for flow in &cascade.flows {
            for (source, _) in sources(flow) {
                readers
                    .entry(source_key(source)?)
                    .or_default()
                    .insert(flow.name().into());
            }
        }
        if cascade.name.is_none() {
            for record in self
                .strays(cascade)?
                .iter()
                .filter_map(|file| self.read(file).ok()?)
            {
                for source in record.inputs.keys() {
                    readers
                        .entry(*source)
                        .or_default()
                        .insert(record.flow.clone());
                }
            }
        }
        Ok(SavedWork {
            folder: self.folder.join("saved"),
            readers,
            reuses: !cascade.is_forced,
        })
    }

    /// Drops what was kept for flows and sources that are no more. `has_built` says whether a flow may have changed.
    pub(crate) fn sweep(&self, cascade: &Cascade, work: &SavedWork, has_built: bool) -> Result<()> {
        let strays = if cascade.name.is_some() {
            self.strays(cascade)?
        } else {
            Vec::new()
        };
        if has_built || !strays.is_empty() {
            let wanted: HashSet<String> = work.readers.keys().map(ContentHash::to_string).collect();
            let files = self.taps.list(&work.folder)?;
            let present: BTreeSet<Address> = files
                .iter()
                .filter_map(|file| file.address.parent())
                .collect();
            let is_unwanted =
                |folder: &&Address| **folder != work.folder && !wanted.contains(folder.name());
            present
                .iter()
                .filter(is_unwanted)
                .chain(&strays)
                .try_for_each(|unwanted| self.taps.remove(unwanted))?;
        }
        Ok(())
    }

    pub(crate) fn clean(&self, with_records: bool) -> Result<()> {
        let folders = ["saved", "scratch"]
            .into_iter()
            .chain(with_records.then_some("records"));
        folders
            .into_iter()
            .try_for_each(|folder| self.taps.remove(&self.folder.join(folder)))
    }
}
