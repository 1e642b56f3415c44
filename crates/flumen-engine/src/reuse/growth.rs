//! A text file that has only grown, such as a log: the work on its start still holds.

use flumen_graph::{Error, Result};
use flumen_schemes::{Cutting, Profile, Reading};
use flumen_taps::{ContentHash, Hashing, Listed, Source};
use serde::Serialize;
use serde_json::Value;

use super::Recalled;
use super::lineage::FieldSet;
use super::store::{SavedFile, identity};
use crate::digest;
use crate::source::{Catalog, Counted};

/// A file with less than this is quickly parsed again, and its layout may have been worked out from all of it.
pub(super) const LEAST_BYTES: u64 = 1 << 20;
const LEAST_ROWS: u64 = 1000;

impl Catalog {
    /// What is known of `file`, if it starts with all that it held `earlier`. To find out, it is hashed.
    pub(super) fn recall_grown(&mut self, file: &Listed, earlier: &SavedFile) -> Result<Recalled> {
        let SavedFile { seen, profile, .. } = earlier;
        // For a remote file, the download would cost more than the parsing that it saves.
        let may_have_grown = file.address.local_path().is_some()
            && (LEAST_BYTES..file.size).contains(&seen.size)
            && profile.estimated_rows() >= LEAST_ROWS
            && profile.cutting() == Cutting::Anywhere
            && profile.body().end == seen.size
            && identity(file, seen.hash)? == earlier.identity;
        if !may_have_grown {
            return Ok(Recalled::default());
        }
        let counted = Counted::new(self.engine.settings().services.taps.open(file)?);
        let (bytes, mut last) = (Hashing::new(counted.clone(), 0..file.size), [0]);
        bytes.read_at(seen.size - 1, &mut last)?;
        // A last line that had not ended may have become another record.
        let has_grown = last == *b"\n" && ContentHash::of_prefix(&bytes, seen.size)? == seen.hash;
        if has_grown {
            self.contents.insert(file, ContentHash::of_blocks(bytes.finish()?));
        }
        self.bytes_read += counted.bytes_read();
        let profile = has_grown.then(|| grown(profile, file.size)).transpose()?;
        Ok(Recalled { profile, grown_from: has_grown.then_some(seen.hash) })
    }
}

/// The profile of a file that has grown to `size`: its evidence holds, but is no longer complete.
fn grown(profile: &Profile, size: u64) -> Result<Profile> {
    let mut profile = resized(profile, size)?;
    profile["read_whole"] = false.into();
    profile["studies"].as_array_mut().into_iter().flatten().for_each(|study| study["complete"] = false.into());
    serde_json::from_value(profile).map_err(Error::internal)
}

/// A hash of how these fields are read from a file. It stays as the file grows: where that ends follows from its content.
pub(super) fn reading_key(reading: &Reading, fields: FieldSet) -> Result<ContentHash> {
    let (mut reading, mut places) = (resized(reading, 0)?, 0..);
    if let Some(supplies) = reading["supplies"].as_array_mut() {
        supplies.retain(|_| places.next().is_some_and(|place| fields.has(place)));
    }
    digest(&reading)
}

/// The stored form of a [`Profile`] or a [`Reading`], for a file of another size.
fn resized(of_file: &impl Serialize, size: u64) -> Result<Value> {
    let mut value = serde_json::to_value(of_file).map_err(Error::internal)?;
    for place in ["/file/size", "/file/layout/body/end"] {
        *value.pointer_mut(place).ok_or_else(|| Error::internal(format!("a profile has no `{place}`")))? = size.into();
    }
    Ok(value)
}
