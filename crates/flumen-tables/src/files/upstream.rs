//! Follows the parts of other flows' folders back to the deliveries that they came from.

use std::collections::{BTreeMap, HashMap};

use flumen_base::{Error, Result};
use flumen_taps::Address;

use super::access::FileAccess;
use crate::history::{DeliveryRecord, DeliverySet, FolderInputs, OldFolder};

/// The folders of other flows that a run reads, by their names in manifests.
#[derive(Default)]
pub(super) struct UpstreamFolders(BTreeMap<String, UpstreamFolder>);

pub(super) struct UpstreamFolder {
    pub(super) inputs: FolderInputs,
    /// Each part, by its path in the folder.
    parts: HashMap<String, UpstreamPart>,
    /// For each of the folder's deliveries, its place among the run's once it is there.
    places: Vec<Option<usize>>,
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
            };
            self.0.insert(name.into(), folder);
        }
        let Some(folder) = self.0.get_mut(name) else {
            return Ok(None);
        };
        let Some(part) = address
            .relative_to(&root)
            .and_then(|path| folder.parts.get(path))
        else {
            let message = format!("`{name}/` was changed by another run during this one");
            return Err(Error::io(message).with_hint("run again"));
        };

        let records = &folder.inputs.deliveries;
        let mut place_of = |upstream: usize| {
            let place = *folder.places[upstream].get_or_insert_with(|| {
                deliveries.push(DeliveryRecord {
                    via: Some(name.into()),
                    gone: false,
                    summarised: true,
                    ..records[upstream].clone()
                });
                deliveries.len() - 1
            });
            deliveries[place].summarised &= is_summarised || records[upstream].summarised;
            place
        };
        // A delivery that the other flow has read and got no rows from has not gone.
        if is_first_part {
            for upstream in (0..records.len()).filter(|&upstream| !records[upstream].gone) {
                place_of(upstream);
            }
        }
        Ok(Some(UpstreamPart {
            deliveries: part.deliveries.iter().map(place_of).collect(),
            partition: part.partition.clone(),
            name: None,
        }))
    }
}
