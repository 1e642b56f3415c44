//! Renames the kept parts to which version 1 gave a URL's query in their names, since a query may
//! hold a token.

use flumen_base::{Error, Result};
use flumen_taps::{Address, FolderUpdate, StoredFile, Taps};
use serde::Deserialize;

use crate::history::part_names::{name_without_query, without_serial};
use crate::history::{FolderInputs, version_1_deliveries};
use crate::io::{copy_verified, unique_in};

/// Has the update of a version 1 `folder` replace each such part by a copy in `staging`.
pub(super) fn rename_parts_with_queries(
    taps: &Taps,
    folder: &Address,
    staging: &Address,
    update: &mut FolderUpdate,
) -> Result<()> {
    let mut old_names = Vec::new();
    for old in update.previous.iter().flat_map(|manifest| &manifest.parts) {
        let deliveries = version_1_deliveries(old);
        let Some(name) = deliveries
            .iter()
            .find_map(|url| name_without_query(&old.name, url))
        else {
            continue;
        };
        let Some(kept) = update
            .manifest
            .parts
            .iter_mut()
            .find(|part| part.name == old.name)
        else {
            continue;
        };
        let file = StoredFile {
            address: folder.join(&old.name),
            size: old.size,
            hash: old.hash,
        };
        update.staged.push((
            name.clone(),
            copy_verified(taps, &file, &unique_in(staging))?,
        ));
        kept.name = name;
        old_names.push(&old.name);
    }
    if old_names.is_empty() {
        return Ok(());
    }
    // A folder of version 1 that is made from this one knows the parts by their old names.
    let mut inputs = FolderInputs::deserialize(&update.manifest.inputs).map_err(Error::internal)?;
    for name in old_names {
        inputs.superseded.insert(without_serial(name));
    }
    update.manifest.inputs = serde_json::to_value(inputs).map_err(Error::internal)?;
    Ok(())
}
