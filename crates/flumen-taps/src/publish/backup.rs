//! Backing up a local file that is about to be replaced, unless Flumen itself wrote its content.

use std::path::Path;

use flumen_base::Result;
use rustix::fs::{XattrFlags, getxattr, setxattr};

use crate::store::FileStore;
use crate::{ContentHash, ListedFile, StoredFile};

/// The extended attribute in which a file that Flumen wrote holds its own hash.
const SIGNATURE_ATTRIBUTE: &str = "user.flumen.hash";

/// Stores a local file's hash in an extended attribute. A later run, even one without a record, can
/// then recognise the file as Flumen's own until it is edited.
pub(super) fn sign(file: &StoredFile) {
    if let Some(path) = file.address.local_path() {
        // Where the file system has no attributes, the worst that follows is a needless backup.
        let _ = setxattr(
            path,
            SIGNATURE_ATTRIBUTE,
            file.hash.to_string().as_bytes(),
            XattrFlags::empty(),
        );
    }
}

fn is_signed(path: &Path, hash: ContentHash) -> bool {
    let expected = hash.to_string().into_bytes();
    let mut found = vec![0; expected.len()];
    getxattr(path, SIGNATURE_ATTRIBUTE, &mut found[..]).is_ok() && found == expected
}

/// Hard-links `file` as `.NAME.bak`, unless the file is remote, is signed, or has one of the hashes
/// in `ours`. Returns a note for the user if there is a backup.
///
/// The file itself stays in place, so that a later failure leaves the sink as it was. An earlier
/// backup with other content is renamed to `.NAME.1.bak`, or the next free number.
pub(super) fn back_up_if_foreign(
    store: &FileStore,
    file: &ListedFile,
    ours: &[ContentHash],
) -> Result<Option<String>> {
    let Some(path) = file.address.local_path() else {
        return Ok(None);
    };
    let hash = store.hash(file)?;
    if ours.contains(&hash) || is_signed(path, hash) {
        return Ok(None);
    }
    let folder = file.address.join("..");
    let name = file.address.name();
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
