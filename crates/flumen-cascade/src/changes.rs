//! Files as they are, against files as they were recorded.

use std::cell::LazyCell;
use std::collections::HashMap;

use flumen_engine::{Contents, Seen, name_of};
use flumen_graph::Result;
use flumen_taps::{Address, ContentHash, Listed};

/// Of each kind of change, no more than this many files are named.
const MAX_NAMED: usize = 10;

#[derive(Default)]
pub(crate) struct Changes {
    pub(crate) added: Vec<String>,
    pub(crate) changed: Vec<String>,
    pub(crate) gone: Vec<String>,
    /// The places of the files that hold what they held, each with its hash.
    pub(crate) same: Vec<(usize, ContentHash)>,
    /// Whether the record now vouches for a file that had to be read, as one does that was touched.
    pub(crate) is_refreshed: bool,
    pub(crate) bytes_read: u64,
}

impl Changes {
    /// Reads only the files whose versions leave a doubt, and brings those versions up to date in `recorded`.
    pub(crate) fn between(
        recorded: &mut [Seen],
        files: &[Listed],
        folder: &Address,
        contents: &mut Contents,
    ) -> Result<Self> {
        let (mut changes, mut doubtful, mut is_present) =
            (Self::default(), Vec::new(), vec![false; recorded.len()]);
        let places = LazyCell::new(|| {
            recorded
                .iter()
                .map(|seen| &*seen.name)
                .zip(0..)
                .collect::<HashMap<_, usize>>()
        });
        for (place, file) in files.iter().enumerate() {
            let name = name_of(file, folder);
            let is_in_place = recorded.get(place).is_some_and(|seen| seen.name == name);
            let Some(old) = is_in_place
                .then_some(place)
                .or_else(|| places.get(name).copied())
            else {
                changes.added.push(name.into());
                continue;
            };
            let seen = &recorded[old];
            is_present[old] = true;
            // A remote file is not downloaded to second-guess its store.
            let can_tell = || {
                file.address.local_path().is_some()
                    || seen.stamp.is_none()
                    || contents.get(file).is_some()
            };
            if seen.vouches_for(file) {
                changes.same.push((place, seen.hash));
            } else if seen.size == file.size && can_tell() {
                doubtful.push((place, old));
            } else {
                changes.changed.push(name.into());
            }
        }
        drop(places);
        changes.gone.extend(
            recorded
                .iter()
                .zip(is_present)
                .filter(|(_, is_present)| !is_present)
                .map(|(seen, _)| seen.name.clone()),
        );

        changes.bytes_read = contents.read(doubtful.iter().map(|(place, _)| &files[*place]))?;
        for (place, old) in doubtful {
            let now = Seen::new(
                &recorded[old].name,
                &files[place],
                contents.hash(&files[place])?,
            );
            if now.hash == recorded[old].hash {
                changes.same.push((place, now.hash));
                changes.is_refreshed |= now != recorded[old];
                recorded[old] = now;
            } else {
                changes.changed.push(now.name);
            }
        }
        Ok(changes)
    }
}

/// A reason for each file, or for the first few.
pub(crate) fn reasons(names: &[String], say: impl Fn(&str) -> String) -> Vec<String> {
    let mut reasons: Vec<String> = names.iter().take(MAX_NAMED).map(|name| say(name)).collect();
    if let Some(last) = reasons.last_mut().filter(|_| names.len() > MAX_NAMED) {
        *last += &format!(", and likewise {} more", names.len() - MAX_NAMED);
    }
    reasons
}
