//! Reads the origins in a manifest of version 1, which knew deliveries by name.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use flumen_base::ContentHash;
use flumen_taps::{Manifest, ManifestPart};
use serde::Deserialize;

use super::manifest::{DeliveryRecord, FolderInputs, PartOrigin};
use super::part_names::without_query;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct InputsV1 {
    /// The last run's deliveries that had parts of their own.
    own: BTreeMap<String, ContentHash>,
    /// The last run's deliveries that any part may have rows from.
    shared: BTreeMap<String, ContentHash>,
    superseded: BTreeSet<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct OriginV1 {
    /// The part's deliveries. If there are none, they are the shared ones.
    inputs: Vec<String>,
    params: BTreeMap<String, String>,
    kept: bool,
    /// Whether the part may also have rows of the shared deliveries.
    mixed: bool,
}

/// The folder's inputs and each part's origin, as version 2 has them.
pub(super) fn upgrade(manifest: &Manifest) -> serde_json::Result<(FolderInputs, Vec<PartOrigin>)> {
    let old = Option::<InputsV1>::deserialize(&manifest.inputs)?.unwrap_or_default();
    let mut deliveries = Vec::new();
    let mut last_read = HashMap::new();
    for (name, content) in old.own.iter().chain(&old.shared) {
        last_read.insert(&**name, deliveries.len());
        deliveries.push(delivery(name, *content));
    }
    let shared = old.own.len()..deliveries.len();

    let mut earlier: HashMap<String, usize> = HashMap::new();
    let mut params = BTreeMap::new();
    let mut origins = Vec::new();
    for part in &manifest.parts {
        let origin = Option::<OriginV1>::deserialize(&part.origin)?.unwrap_or_default();
        let mut places = Vec::new();
        if origin.inputs.is_empty() || origin.mixed {
            places.extend(shared.clone());
        }
        for name in &origin.inputs {
            let place = last_read.get(&**name);
            places.push(match place {
                Some(&place) if !origin.kept => place,
                // What the file held when the part was written is not recorded.
                _ => *earlier.entry(name.clone()).or_insert_with(|| {
                    let unknown = ContentHash::of_bytes(name.as_bytes());
                    deliveries.push(DeliveryRecord {
                        gone: true,
                        displaced: place.is_some(),
                        ..delivery(name, unknown)
                    });
                    deliveries.len() - 1
                }),
            });
        }
        if !origin.kept {
            params.clone_from(&origin.params);
        }
        origins.push(PartOrigin {
            deliveries: places.into_iter().collect(),
            correctable: origin.kept && !origin.params.is_empty(),
            params: origin.params,
            kept: origin.kept,
            ..PartOrigin::default()
        });
    }
    let mut inputs = FolderInputs {
        params,
        keeps: origins.iter().any(|origin| origin.kept),
        deliveries,
        ..FolderInputs::default()
    };
    for name in &old.superseded {
        inputs.superseded.insert(name);
    }
    Ok((inputs, origins))
}

fn delivery(name: &str, content: ContentHash) -> DeliveryRecord {
    DeliveryRecord {
        version_1_name: Some(name.into()),
        ..DeliveryRecord::new(without_query(name), content)
    }
}

/// The names of a part's own deliveries, if its entry is of version 1.
pub(crate) fn version_1_deliveries(part: &ManifestPart) -> Vec<String> {
    OriginV1::deserialize(&part.origin)
        .unwrap_or_default()
        .inputs
}
