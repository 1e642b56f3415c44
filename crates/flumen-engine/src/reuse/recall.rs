//! Finds the files of a source among those that work was saved on, whatever they are called now.

use std::collections::{HashMap, HashSet};

use flumen_graph::{Result, Source};
use flumen_schemes::Profile;
use flumen_taps::{ContentHash, Listed};

use super::Store;
use super::store::{SavedFile, identity};
use crate::source::{Catalog, is_standard_input, source_key};

/// What earlier runs know of a file.
#[derive(Clone, Default)]
pub(crate) struct Recalled {
    pub(crate) profile: Option<Profile>,
    /// The hash that it had, if it has only grown since.
    pub(crate) grown_from: Option<ContentHash>,
}

impl Catalog {
    /// The work that is saved on a source, and what is known of each of its `files`, which come with their names.
    pub(crate) fn recall(
        &mut self,
        source: &Source,
        files: &[(Listed, String)],
    ) -> Result<(Option<Store>, Vec<Recalled>)> {
        let nothing = || vec![Recalled::default(); files.len()];
        let Some(work) = self
            .saved_work
            .as_ref()
            .filter(|_| !is_standard_input(source))
        else {
            return Ok((None, nothing()));
        };
        let folder = work.folder.join(&source_key(source)?.to_string());
        if !work.reuses {
            return Ok((
                Some(Store {
                    is_dirty: true,
                    ..Store::empty(folder)
                }),
                nothing(),
            ));
        }
        let (store, saved) = Store::load(&self.engine.settings().services.taps, folder)?;
        let by_name: HashMap<&str, &SavedFile> =
            saved.iter().map(|file| (&*file.seen.name, file)).collect();
        let by_identity: HashMap<ContentHash, &SavedFile> =
            saved.iter().map(|file| (file.identity, file)).collect();
        for (file, name) in files {
            if let Some(saved) = by_name
                .get(&**name)
                .filter(|saved| saved.seen.vouches_for(file))
            {
                self.contents.insert(file, saved.seen.hash);
            }
        }
        self.hash_lookalikes(files, &saved)?;

        let has_pieces = store
            .shelves
            .values()
            .any(|shelf| !shelf.entries.is_empty());
        let recalled = files.iter().map(|(file, name)| {
            let identity = self
                .contents
                .get(file)
                .map(|hash| identity(file, hash))
                .transpose()?;
            match (
                identity.and_then(|identity| by_identity.get(&identity)),
                by_name.get(&**name),
            ) {
                (Some(same), _) => Ok(Recalled {
                    profile: Some(same.profile.clone()),
                    grown_from: None,
                }),
                (None, Some(earlier)) if has_pieces => self.recall_grown(file, earlier),
                (None, _) => Ok(Recalled::default()),
            }
        });
        let recalled = recalled.collect::<Result<_>>()?;
        Ok((Some(store), recalled))
    }

    /// Hashes the files that have the size of one that is not accounted for. Any other is left for its scan to hash.
    fn hash_lookalikes(&mut self, files: &[(Listed, String)], saved: &[SavedFile]) -> Result<()> {
        let found: HashSet<ContentHash> = files
            .iter()
            .filter_map(|(file, _)| self.contents.get(file))
            .collect();
        let lost = saved.iter().filter(|file| !found.contains(&file.seen.hash));
        let sizes: HashSet<u64> = lost.map(|file| file.seen.size).collect();
        self.bytes_read += self.contents.read(
            files
                .iter()
                .map(|(file, _)| file)
                .filter(|file| sizes.contains(&file.size)),
        )?;
        Ok(())
    }
}
