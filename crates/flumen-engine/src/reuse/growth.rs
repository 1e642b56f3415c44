//! A text file that has only grown, such as a log: the work on its start still holds.

use flumen_graph::Result;
use flumen_schemes::Cutting;
use flumen_taps::{ContentHash, Hashing, Listed, Source};

use super::Recalled;
use super::store::{SavedFile, identity};
use crate::source::{Catalog, Counted};

/// A file with less than this is quickly parsed again, and its layout may have been worked out from all of it.
pub(super) const MIN_BYTES: u64 = 1 << 20;
const MIN_ROWS: u64 = 1000;

impl Catalog {
    /// What is known of `file`, if it starts with all that it held `earlier`. To find out, it is hashed.
    pub(super) fn recall_grown(&mut self, file: &Listed, earlier: &SavedFile) -> Result<Recalled> {
        let SavedFile { seen, profile, .. } = earlier;
        // For a remote file, the download would cost more than the parsing that it saves.
        let may_have_grown = file.address.local_path().is_some()
            && (MIN_BYTES..file.size).contains(&seen.size)
            && profile.estimated_rows() >= MIN_ROWS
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
        let has_grown = last == *b"\n" && flumen_taps::hash_prefix(&bytes, seen.size)? == seen.hash;
        if has_grown {
            self.contents
                .insert(file, ContentHash::of_blocks(bytes.finish()?));
        }
        self.bytes_read += counted.bytes_read();
        let profile = has_grown.then(|| profile.grown(file.size));
        Ok(Recalled {
            profile,
            grown_from: has_grown.then_some(seen.hash),
        })
    }
}
