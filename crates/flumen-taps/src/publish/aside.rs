//! Keeping a local file that is about to be replaced, when it is not Flumen's own work.

use flumen_graph::Result;

use crate::store::Store;
use crate::{ContentHash, Listed};

/// Gives `file` the second name `.NAME.bak`, unless it is remote or has one of the hashes in `ours`. Returns the note
/// for the user. The file itself stays, so that a failure from here on leaves it in place.
pub(super) fn set_aside(store: &Store, file: &Listed, ours: &[ContentHash]) -> Result<Option<String>> {
    if file.address.local_path().is_none() {
        return Ok(None);
    }
    let hash = store.hash(file)?;
    if ours.contains(&hash) {
        return Ok(None);
    }
    let (folder, name) = (file.address.join(".."), file.address.name());
    let backup = folder.join(&format!(".{name}.bak"));
    let mut note =
        format!("set `{}` aside as `{}`, because Flumen did not write what it held", file.address, backup.name());
    if let Some(earlier) = store.stat(&backup)? {
        if earlier.size == file.size && store.hash(&earlier)? == hash {
            return Ok(Some(note));
        }
        let mut number = 1;
        let numbered = |number| folder.join(&format!(".{name}.{number}.bak"));
        while store.node(&numbered(number))?.is_some() {
            number += 1;
        }
        store.rename(&backup, &numbered(number))?;
        note += &format!("; the earlier one is now `{}`", numbered(number).name());
    }
    store.link(&file.address, &backup)?;
    store.sync(&folder)?;
    Ok(Some(note))
}
