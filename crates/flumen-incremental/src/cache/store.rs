//! The cache as one run uses it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use flumen_base::{ContentHash, Error, Result, digest};
use flumen_graph::{FunctionFields, ReadOptions, Source};
use flumen_tables::{Catalog, SourceId, TableSource, is_standard_input};
use flumen_taps::{Address, ListedFile, StoredFile, Taps};

use super::calls::CallStore;
use super::functions;
use super::index::{CacheEntry, PrintedSource};
use super::keyed::{KeyedRequest, KeyedResult, KeyedUpdate};
use super::keyed_state::KeyedState;
use super::modes::{FlowModes, LearntModes, ModesFile};
use super::output::CachedOutput;
use super::record::{PipelineRun, ReportsOf};
use super::schedule::{ScheduleRequest, schedule};
use super::source_cache::SourceCache;
use super::unit::WorkUnit;

/// The key of a source's saved work: a hash of its definition and the `epoch`. Work that was saved
/// in another epoch is therefore never found.
pub fn source_key(epoch: &str, source: &Source) -> Result<ContentHash> {
    digest(&(epoch, source))
}

/// Where a run keeps its work for later runs. Only one run at a time may build with it.
#[derive(Clone, Debug)]
pub struct SavedWork {
    /// The folder, which gets a subfolder for each source, named by its [`source_key`].
    pub folder: Address,
    /// For each source, by its key, the flows that read it. The work of any other flow is dropped.
    pub readers: HashMap<ContentHash, BTreeSet<String>>,
    /// The names of all the flows that may have work there.
    pub flows: BTreeSet<String>,
    /// The keys of the sources whose rows reach a folder's history. Their files are hashed whole,
    /// whichever flow opens them first.
    pub history_sources: HashSet<ContentHash>,
    /// Whether to use what is there, or start afresh.
    pub reuses: bool,
}

/// The saved work on the sources of one run. With no [`SavedWork`], it finds and saves nothing.
pub struct Cache {
    taps: Taps,
    epoch: &'static str,
    saved_work: Option<SavedWork>,
    sources: HashMap<SourceId, SourceCache>,
    /// For each source that a run computes, the source with whose work its own is kept.
    homes: HashMap<SourceId, SourceId>,
    /// Read when it is first needed.
    modes: Option<ModesFile>,
}

impl Cache {
    /// A cache for the work of this `epoch`.
    pub fn new(taps: Taps, epoch: &'static str, saved_work: Option<SavedWork>) -> Self {
        Self {
            taps,
            epoch,
            saved_work,
            sources: HashMap::new(),
            homes: HashMap::new(),
            modes: None,
        }
    }

    /// Whether it saves anything.
    pub fn is_enabled(&self) -> bool {
        self.saved_work.is_some()
    }

    /// Opens a source in the catalog with the memo of its last run, unless it is open already.
    pub fn open_source(&mut self, catalog: &mut Catalog, source: &Source) -> Result<SourceId> {
        if let Some(id) = catalog.find(source)? {
            return Ok(id);
        }
        let work = match &self.saved_work {
            Some(work) if !is_standard_input(source) => work,
            _ => {
                // A run that saves nothing hashes files only for history, which needs them whole.
                catalog.needs_contents = true;
                return catalog.open_source(source, None);
            }
        };
        let key = source_key(self.epoch, source)?;
        catalog.needs_contents = work.history_sources.contains(&key);
        let mut cache = if work.reuses {
            SourceCache::load(&self.taps, &work.folder, key)?
        } else {
            SourceCache::afresh(&work.folder, key)
        };
        let id = catalog.open_source(source, cache.index.memo.take().as_ref())?;
        self.sources.insert(id, cache);
        Ok(id)
    }

    /// Whether an output's results have been too large to save. It gets another try once its source
    /// has doubled.
    pub fn is_too_large(&self, catalog: &Catalog, source: SourceId, output: &CachedOutput) -> bool {
        let cache = self.sources.get(&self.home_of(source));
        let namespace = cache.and_then(|cache| cache.index.namespaces.get(&output.namespace));
        let size_then = namespace.and_then(|namespace| namespace.too_large_at);
        size_then.is_some_and(|size| catalog[source].size() < 2 * size)
    }

    /// Whether some output that a flow needs of a source has been too large to save.
    pub fn has_too_large_work(&self, source: SourceId, flow: &str) -> bool {
        let cache = self.sources.get(&source).into_iter();
        let mut namespaces = cache.flat_map(|cache| cache.index.namespaces.values());
        namespaces.any(|it| it.too_large_at.is_some() && it.owners.contains(flow))
    }

    /// Divides a pipeline's source into units, and looks each up.
    pub fn schedule(
        &self,
        catalog: &Catalog,
        request: &ScheduleRequest<'_>,
    ) -> Result<Vec<WorkUnit>> {
        schedule(
            &self.taps,
            catalog,
            self.sources.get(&self.home_of(request.source)),
            request,
        )
    }

    /// If a pipeline reuses nothing, and a field that it uses has changed its type, says so.
    pub fn changed_type(&self, catalog: &Catalog, run: &PipelineRun) -> Option<String> {
        if run.units.iter().any(WorkUnit::is_cached) {
            return None;
        }
        let is_used = |field| {
            run.outputs
                .iter()
                .any(|it| it.fingerprint.uses_field(field))
        };
        let cache = self.sources.get(&run.source)?;
        cache.changed_type(&catalog[run.source], is_used)
    }

    /// The folder into which tasks write the partial results of a source.
    pub fn results_folder(&mut self, source: SourceId) -> Option<Address> {
        let cache = self.sources.get_mut(&self.home_of(source))?;
        cache.is_dirty = true;
        Some(cache.folder.clone())
    }

    /// The source with whose saved work the work on this one is kept: itself, unless a run
    /// computes it.
    pub fn home_of(&self, source: SourceId) -> SourceId {
        self.homes.get(&source).copied().unwrap_or(source)
    }

    /// Finds the keys that a subplan must run for, and takes their rows out of its saved result.
    /// `table` is the source as which the new result will be scanned.
    pub fn start_update(
        &mut self,
        table: SourceId,
        request: &KeyedRequest<'_>,
    ) -> Result<KeyedUpdate> {
        let mut folders = Vec::new();
        let mut identities = Vec::new();
        for input in request.inputs {
            let folder = self.results_folder(input.source);
            let folder = folder.ok_or_else(|| Error::internal("a keyed input has no cache"))?;
            identities.push((folder.name().to_owned(), input.input, input.identity));
            folders.push(folder);
        }
        let home = self.home_of(request.inputs[0].source);
        self.homes.insert(table, home);
        let result = KeyedResult {
            home,
            namespace: digest(&(request.fingerprint, identities))?,
            kept_counters: BTreeMap::new(),
            state: KeyedState::default(),
        };
        let saved = self.sources[&home].index.namespaces.get(&result.namespace);
        let old = saved.and_then(|namespace| namespace.keyed.as_ref());
        Ok(KeyedUpdate::start(
            &self.taps, request, result, &folders, old,
        ))
    }

    /// Opens the `files` that a program has printed as a source. They are the results in the
    /// namespace `output` of a pipeline over `input`. Returns the source, and a namespace for what
    /// is learnt of it.
    pub fn open_printed(
        &mut self,
        catalog: &mut Catalog,
        input: SourceId,
        output: ContentHash,
        name: &str,
        files: Vec<ListedFile>,
        options: ReadOptions,
    ) -> Result<(SourceId, ContentHash)> {
        let home = self.home_of(input);
        let namespace = digest(&(output, &options))?;
        let cache = self.sources.get(&home);
        let known =
            cache.and_then(|cache| cache.index.namespaces.get(&namespace)?.printed.as_ref());
        let id = catalog.open_saved(name, files, options, known.map(|known| &known.memo))?;
        self.homes.insert(id, home);
        Ok((id, namespace))
    }

    /// Takes in what a validated attempt has learnt of a source from
    /// [`open_printed`](Self::open_printed).
    pub fn record_printed(
        &mut self,
        catalog: &Catalog,
        id: SourceId,
        namespace: ContentHash,
    ) -> Result<()> {
        let source = &catalog[id];
        let mut segments = Vec::new();
        for segment in source.segments() {
            segments.extend(source.fingerprint(segment.id)?);
        }
        let memo = source.memo()?;
        if let Some(cache) = self.sources.get_mut(&self.home_of(id)) {
            let namespace = cache.index.namespaces.entry(namespace).or_default();
            namespace.printed = Some(PrintedSource { memo, segments });
        }
        Ok(())
    }

    /// Takes in a result whose attempt has been validated.
    pub fn record_result(&mut self, result: &KeyedResult) {
        if let Some(cache) = self.sources.get_mut(&result.home) {
            let namespace = cache.index.namespaces.entry(result.namespace).or_default();
            namespace.keyed = Some(result.state.clone());
        }
    }

    /// Drops the entries and results that need these files, which have proved to be damaged.
    pub fn discard(&mut self, files: &[Address]) {
        for cache in self.sources.values_mut() {
            let is_damaged =
                |file: &StoredFile| files.contains(&cache.folder.join(file.address.name()));
            let has_damage =
                |entry: &CacheEntry| entry.results().chain(entry.side_files()).any(is_damaged);
            for namespace in cache.index.namespaces.values_mut() {
                let groups = &mut namespace.groups;
                groups.retain(|_, group| !group.entries.iter().any(has_damage));
                let result = &mut namespace.keyed;
                result.take_if(|state| state.result_files().any(is_damaged));
            }
        }
    }

    /// Notes that a source's memo would spare the next run a restart.
    pub fn keep_memo(&mut self, source: SourceId) {
        if let Some(cache) = self.sources.get_mut(&source) {
            cache.index.spares_restart = true;
        }
    }

    /// Takes in the results of a pipeline whose attempt has been validated.
    pub fn record(
        &mut self,
        catalog: &Catalog,
        run: &PipelineRun,
        reports_of: ReportsOf<'_>,
    ) -> Result<()> {
        if let Some(cache) = self.sources.get_mut(&self.home_of(run.source)) {
            for index in 0..run.outputs.len() {
                run.record_output(index, &self.taps, &catalog[run.source], cache, reports_of)?;
            }
        }
        Ok(())
    }

    /// Writes the work on one source. `flows` have just been built, and `needed` pairs each of them
    /// with the namespaces that it now uses. A namespace that no flow uses is dropped.
    pub fn commit(
        &mut self,
        id: SourceId,
        source: &dyn TableSource,
        flows: &[&str],
        needed: &[(&str, ContentHash)],
    ) -> Result<()> {
        let (Some(work), Some(cache)) = (&self.saved_work, self.sources.get_mut(&id)) else {
            return Ok(());
        };
        cache.is_dirty |= cache.is_worth_saving();
        let readers = work.readers.get(&cache.key);
        let is_other_reader = |flow: &String| {
            readers.is_some_and(|readers| readers.contains(flow)) && !flows.contains(&&**flow)
        };
        let namespaces = &mut cache.index.namespaces;
        for namespace in namespaces.values_mut() {
            namespace.owners.retain(is_other_reader);
        }
        for (flow, key) in needed {
            if let Some(namespace) = namespaces.get_mut(key) {
                namespace.owners.insert((*flow).into());
            }
        }
        namespaces.retain(|_, namespace| !namespace.owners.is_empty());
        if cache.is_dirty {
            cache.save(&self.taps, source)
        } else {
            Ok(())
        }
    }

    /// Removes the results that tasks wrote for a build which then failed.
    pub fn roll_back(&self) {
        for cache in self.sources.values().filter(|cache| cache.is_dirty) {
            // What cannot be removed now is removed by the next commit.
            let _ = cache.remove_orphans(&self.taps);
        }
    }

    /// The modes that these flows needed when they last ran. `plan` is a hash of their steps and of
    /// the settings that matter: under another, the usual plan gets a new try.
    pub fn modes(&mut self, flows: &[&str], plan: ContentHash) -> Result<LearntModes> {
        let key = digest(&(self.epoch, plan))?;
        let reuses = self.saved_work.as_ref().is_some_and(|work| work.reuses);
        let known = &self.modes_file()?.0;
        let found = flows
            .iter()
            .filter_map(|flow| known.get(*flow))
            .find(|found| found.key == key);
        Ok(match found {
            Some(found) if reuses => found.modes,
            _ => LearntModes::default(),
        })
    }

    /// Remembers the modes in which these flows have just succeeded.
    pub fn remember_modes(
        &mut self,
        flows: &[&str],
        plan: ContentHash,
        modes: LearntModes,
    ) -> Result<()> {
        let key = digest(&(self.epoch, plan))?;
        let known = &mut self.modes_file()?.0;
        let mut has_changed = false;
        for &flow in flows {
            has_changed |= if modes == LearntModes::default() {
                known.remove(flow).is_some()
            } else {
                let old = known.insert(flow.into(), FlowModes { key, modes });
                old.is_none_or(|old| old.key != key || old.modes != modes)
            };
        }
        match (&self.saved_work, &self.modes) {
            (Some(work), Some(file)) if has_changed => file.save(&self.taps, &work.folder),
            _ => Ok(()),
        }
    }

    /// The saved results of Python functions.
    pub fn calls(&self) -> Option<CallStore> {
        let work = self.saved_work.as_ref()?;
        let (taps, flows) = (self.taps.clone(), work.flows.clone());
        Some(CallStore::new(
            taps,
            &work.folder,
            self.epoch,
            flows,
            work.reuses,
        ))
    }

    /// The fields that Python functions have returned in earlier runs, by their keys.
    pub fn function_fields(&self) -> Result<BTreeMap<ContentHash, FunctionFields>> {
        let Some(work) = self.saved_work.as_ref().filter(|work| work.reuses) else {
            return Ok(BTreeMap::new());
        };
        Ok(BTreeMap::from_iter(functions::load(
            &self.taps,
            &work.folder,
            self.epoch,
        )?))
    }

    /// Remembers the fields with which Python functions have just succeeded.
    pub fn remember_function_fields(
        &self,
        fields: &BTreeMap<ContentHash, FunctionFields>,
    ) -> Result<()> {
        match &self.saved_work {
            Some(work) if !fields.is_empty() => {
                functions::save(&self.taps, &work.folder, self.epoch, fields.iter())
            }
            _ => Ok(()),
        }
    }

    fn modes_file(&mut self) -> Result<&mut ModesFile> {
        if self.modes.is_none()
            && let Some(work) = &self.saved_work
        {
            self.modes = Some(ModesFile::load(&self.taps, &work.folder)?);
        }
        Ok(self.modes.get_or_insert_default())
    }
}
