//! The folder of work that is saved on one source.

use flumen_base::{ContentHash, Result};
use flumen_graph::type_name;
use flumen_tables::TableSource;
use flumen_tables::chunks::ChunkRead;
use flumen_taps::{Address, StoredFile, Taps};
use hashbrown::HashSet;

use super::groups::{group_fingerprint, groups};
use super::index::{CacheEntry, CacheIndex, Namespace};
use super::keyed_state::KeyedState;

const INDEX: &str = "index";

pub(super) struct SourceCache {
    /// The source's [`source_key`](super::source_key).
    pub(super) key: ContentHash,
    pub(super) folder: Address,
    pub(super) index: CacheIndex,
    /// Whether the folder may hold files that `index` does not name.
    pub(super) is_dirty: bool,
}

impl SourceCache {
    /// A cache that ignores what the folder holds, and replaces it when it is saved.
    pub(super) fn afresh(root: &Address, key: ContentHash) -> Self {
        Self {
            key,
            folder: root.join(&key.to_string()),
            index: CacheIndex::default(),
            is_dirty: true,
        }
    }

    pub(super) fn load(taps: &Taps, root: &Address, key: ContentHash) -> Result<Self> {
        let empty = Self::afresh(root, key);
        let file = empty.folder.join(INDEX);
        let index = CacheIndex::decode(&file, &taps.read(&file)?.unwrap_or_default())?;
        Ok(Self {
            index,
            is_dirty: false,
            ..empty
        })
    }

    /// Where a file of an entry is now, even if the state has been moved.
    pub(super) fn locate(&self, file: &StoredFile) -> StoredFile {
        StoredFile {
            address: self.folder.join(file.address.name()),
            ..*file
        }
    }

    /// Says which field, of those that are `used`, has another type than when work was last saved.
    pub(super) fn changed_type(
        &self,
        source: &dyn TableSource,
        used: impl Fn(usize) -> bool,
    ) -> Option<String> {
        let fields = source.schema().arrow.fields().iter().enumerate();
        fields.filter(|(at, _)| used(*at)).find_map(|(_, field)| {
            let name = field.name();
            let before = self.index.types.get(name)?;
            let now = type_name(field.data_type());
            (*before != now).then(|| format!("`{name}` was {before} and is now {now}"))
        })
    }

    /// Whether the index holds anything that a later run could use.
    pub(super) fn is_worth_saving(&self) -> bool {
        !self.index.namespaces.is_empty() || self.index.spares_restart
    }

    /// Drops the entries of segments that have gone, and makes the folder match the index.
    pub(super) fn save(&mut self, taps: &Taps, source: &dyn TableSource) -> Result<()> {
        self.is_dirty = false;
        if !self.is_worth_saving() {
            return taps.remove(&self.folder);
        }
        let mut present = HashSet::new();
        // Pipelines differ in whether they group small segments.
        for may_group in [false, true] {
            for group in groups(source, may_group) {
                present.extend(group_fingerprint(&group, |id| source.fingerprint(id))?);
            }
        }
        for namespace in self.index.namespaces.values() {
            let chunks = namespace.keyed.iter().flat_map(KeyedState::results);
            present.extend(chunks.map(ChunkRead::content));
            present.extend(namespace.printed.iter().flat_map(|it| &it.segments));
        }
        for namespace in self.index.namespaces.values_mut() {
            // The flow that has a keyed subplan may be yet to run, and then needs the keys that
            // went.
            if namespace.entries().any(CacheEntry::is_keyed_input) {
                continue;
            }
            namespace
                .groups
                .retain(|_, group| present.contains(&group.content));
        }
        let fields = source.schema().arrow.fields().iter();
        let types = fields.map(|field| (field.name().clone(), type_name(field.data_type())));
        self.index.types = types.collect();
        taps.write(
            &self.folder.join(INDEX),
            &self.index.encode(&source.memo()?)?,
        )?;
        self.remove_orphans(taps)
    }

    /// Removes the files that no entry names, such as those of an attempt that failed.
    pub(super) fn remove_orphans(&self, taps: &Taps) -> Result<()> {
        let files = self.index.namespaces.values().flat_map(Namespace::files);
        let named: HashSet<&str> = files
            .map(|file| file.address.name())
            .chain([INDEX])
            .collect();
        for file in taps.list(&self.folder.join("{*,.*}"))? {
            if !named.contains(file.address.name()) {
                taps.remove(&file.address)?;
            }
        }
        Ok(())
    }
}
