//! Keeping a local file that is about to be replaced, when it is not Flumen's own work.

use std::path::Path;

use flumen_base::Result;
use rustix::fs::{XattrFlags, getxattr, setxattr};

use crate::store::Store;
use crate::{ContentHash, Listed, Stored};

/// The extended attribute in which a file that Flumen wrote holds its own hash.
const SIGNATURE: &str = "user.flumen.hash";

/// Lets any later run, even one with no record, know a local file as Flumen's own until it is edited.
pub(super) fn sign(file: &Stored) {
    if let Some(path) = file.address.local_path() {
        // Where the file system has no attributes, the worst that follows is a needless backup.
        let _ = setxattr(
            path,
            SIGNATURE,
            file.hash.to_string().as_bytes(),
            XattrFlags::empty(),
        );
    }
}

fn is_signed(path: &Path, hash: ContentHash) -> bool {
    let expected = hash.to_string().into_bytes();
    let mut found = vec![0; expected.len()];
    getxattr(path, SIGNATURE, &mut found[..]).is_ok() && found == expected
}

/// Gives `file` the second name `.NAME.bak`, unless it is remote, is signed, or has one of the hashes in `ours`. Returns
/// the note for the user. The file itself stays, so that a failure from here on leaves it in place.
pub(super) fn set_aside(
    store: &Store,
    file: &Listed,
    ours: &[ContentHash],
) -> Result<Option<String>> {
    let Some(path) = file.address.local_path() else {
        return Ok(None);
    };
    let hash = store.hash(file)?;
    if ours.contains(&hash) || is_signed(path, hash) {
        return Ok(None);
    }
    let (folder, name) = (file.address.join(".."), file.address.name());
    let backup = folder.join(&format!(".{name}.bak"));
    let mut note = format!(
        "set `{}` aside as `{}`, because Flumen did not write what it held",
        file.address,
        backup.name()
    );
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
