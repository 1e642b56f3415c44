//! Follows other flows' folders and single files back to the deliveries that they came from.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use flumen_base::{ContentHash, Error, Result};
use flumen_taps::{Address, Taps};

use super::access::FileAccess;
use super::file_origins::FileOrigins;
use crate::history::{DeliveryRecord, DeliverySet, FolderInputs, OldFolder};

/// The folders of other flows that a run reads, by their names in manifests. A single file with
/// origins counts as a folder of one part.
#[derive(Default)]
pub(super) struct UpstreamFolders(BTreeMap<String, UpstreamFolder>);

pub(super) struct UpstreamFolder {
    pub(super) inputs: FolderInputs,
    /// Each part, by its path in the folder.
    parts: HashMap<String, UpstreamPart>,
    /// For each of the folder's deliveries, its place among the run's once it is there.
    places: Vec<Option<usize>>,
    /// Whether a row may depend on deliveries that have no rows in its partition. A folder's parts
    /// each list all that they depend on, so only a single file says so here.
    crosses_partitions: bool,
}

impl UpstreamFolder {
    /// The place among the run's `deliveries` of one of this folder's, which is added if it is new.
    fn place_of(
        &mut self,
        upstream: usize,
        name: &str,
        is_summarised: bool,
        deliveries: &mut Vec<DeliveryRecord>,
    ) -> usize {
        let record = &self.inputs.deliveries[upstream];
        let place = *self.places[upstream].get_or_insert_with(|| {
            deliveries.push(DeliveryRecord {
                via: Some(name.into()),
                gone: false,
                summarised: true,
                ..record.clone()
            });
            deliveries.len() - 1
        });
        deliveries[place].summarised &= is_summarised || record.summarised;
        place
    }
}

/// What a part of another flow's folder stands for.
#[derive(Clone, Default)]
pub(super) struct UpstreamPart {
    /// The deliveries that its rows may be from.
    pub(super) deliveries: DeliverySet,
    /// Its `key=value` folders, decoded.
    pub(super) partition: String,
    /// Its name without the serial, once a source has read it.
    pub(super) name: Option<String>,
}

impl UpstreamFolders {
    pub(super) fn get(&self, name: &str) -> Option<&UpstreamFolder> {
        self.0.get(name)
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = &FolderInputs> {
        self.0.values().map(|folder| &folder.inputs)
    }

    pub(super) fn crosses_partitions(&self) -> bool {
        self.0.values().any(|folder| folder.crosses_partitions)
    }

    /// Adds the deliveries behind the single file `name` to `deliveries`. Returns their places if
    /// all must count for each row of the file. Otherwise the folder's history narrows them down by
    /// partition, as it does after a sort.
    pub(super) fn follow_file(
        &mut self,
        name: &str,
        origins: FileOrigins,
        is_summarised: bool,
        deliveries: &mut Vec<DeliveryRecord>,
    ) -> Option<UpstreamPart> {
        let file = self.0.entry(name.into()).or_insert_with(|| UpstreamFolder {
            places: vec![None; origins.inputs.deliveries.len()],
            parts: HashMap::new(),
            crosses_partitions: origins.crosses_partitions,
            inputs: origins.inputs,
        });
        let places = (0..file.places.len())
            .map(|upstream| file.place_of(upstream, name, is_summarised, deliveries));
        let part = UpstreamPart {
            deliveries: places.collect(),
            ..UpstreamPart::default()
        };
        origins.crosses_partitions.then_some(part)
    }

    /// Adds the deliveries behind the part at `address` to `deliveries`, and returns their places.
    /// Returns `None` if the file is no part of a folder.
    pub(super) fn follow(
        &mut self,
        access: &FileAccess,
        address: &Address,
        is_summarised: bool,
        deliveries: &mut Vec<DeliveryRecord>,
    ) -> Result<Option<UpstreamPart>> {
        let mut above = std::iter::successors(address.parent(), Address::parent);
        let Some(root) = above.find(|folder| !folder.name().contains('=')) else {
            return Ok(None);
        };
        let name = root.relative_to(&access.address(".")?);
        let name = name.unwrap_or(root.as_str());
        let is_first_part = !self.0.contains_key(name);
        if is_first_part {
            let Some(manifest) = access.services.taps.manifest(&root)? else {
                return Ok(None);
            };
            let OldFolder { inputs, parts } = OldFolder::decode(name, &manifest)?;
            let empty_parts = manifest.parts.into_iter().filter(|part| part.rows == 0);
            let empty_parts = empty_parts.map(|part| (part.name, UpstreamPart::default()));
            let parts = parts.into_iter().map(|part| {
                let origin = UpstreamPart {
                    deliveries: part.origin.deliveries,
                    partition: part.partition + &part.origin.via,
                    name: None,
                };
                (part.entry.name, origin)
            });
            let folder = UpstreamFolder {
                places: vec![None; inputs.deliveries.len()],
                parts: parts.chain(empty_parts).collect(),
                inputs,
                crosses_partitions: false,
            };
            self.0.insert(name.into(), folder);
        }
        let Some(folder) = self.0.get_mut(name) else {
            return Ok(None);
        };
        let Some(part) = address
            .relative_to(&root)
            .and_then(|path| folder.parts.get(path).cloned())
        else {
            let message = format!("`{name}/` was changed by another run during this one");
            return Err(Error::io(message).with_hint("run again"));
        };

        // A delivery that the other flow has read and got no rows from has not gone.
        if is_first_part {
            for upstream in 0..folder.places.len() {
                if !folder.inputs.deliveries[upstream].gone {
                    folder.place_of(upstream, name, is_summarised, deliveries);
                }
            }
        }
        let place_of = |upstream| folder.place_of(upstream, name, is_summarised, deliveries);
        Ok(Some(UpstreamPart {
            deliveries: part.deliveries.iter().map(place_of).collect(),
            partition: part.partition,
            name: None,
        }))
    }
}

/// The other flows' outputs that the folder `archive` is made from, and that now stem from
/// deliveries which it does not know. Their bytes may be the same as before, as after a file was
/// renamed, but the archive could not follow the next correction. `base` is what their names are
/// relative to.
pub fn outputs_with_new_origins(
    taps: &Taps,
    archive: &Address,
    base: &Path,
) -> Result<Vec<String>> {
    let inputs_of_folder = |folder: &Address| -> Result<Option<FolderInputs>> {
        let manifest = taps.manifest(folder)?;
        let decoded = manifest.map(|manifest| OldFolder::decode(folder.as_str(), &manifest));
        Ok(decoded.transpose()?.map(|folder| folder.inputs))
    };
    let Some(own) = inputs_of_folder(archive)? else {
        return Ok(Vec::new());
    };
    let mut known: BTreeMap<&str, HashSet<(&str, ContentHash)>> = BTreeMap::new();
    for file in own.deliveries.iter().filter(|file| !file.gone) {
        if let Some(via) = &file.via {
            let files = known.entry(via).or_default();
            files.insert((&file.name, file.content));
        }
    }
    let mut changed = Vec::new();
    for (via, files) in known {
        let address = Address::parse(via, base)?;
        let inputs = match FileOrigins::read(taps, &address)? {
            Some(origins) => Some(origins.inputs),
            None => inputs_of_folder(&address)?,
        };
        let mut deliveries = inputs.iter().flat_map(|inputs| &inputs.deliveries);
        if deliveries.any(|file| !file.gone && !files.contains(&(&*file.name, file.content))) {
            changed.push(via.into());
        }
    }
    Ok(changed)
}
