//! Backing up a file that is about to be replaced, unless Flumen itself wrote its content.

use std::path::Path;

use flumen_base::Result;
use rustix::fs::{XattrFlags, getxattr, setxattr};

use super::staging_folder::{StagingFolder, work_folder};
use crate::store::FileStore;
use crate::{Address, ContentHash, ListedFile, Node};

/// The extended attribute in which a file that Flumen wrote holds its own hash.
const SIGNATURE_ATTRIBUTE: &str = "user.flumen.hash";

/// Stores a local file's hash in an extended attribute. A later run, even one without a record, can
/// then recognise the file as Flumen's own until it is edited.
pub(super) fn sign(file: &Address, hash: ContentHash) {
    if let Some(path) = file.local_path() {
        // Where the file system has no attributes, the worst that follows is a needless backup.
        let _ = setxattr(
            path,
            SIGNATURE_ATTRIBUTE,
            hash.to_string().as_bytes(),
            XattrFlags::empty(),
        );
    }
}

fn is_signed(path: &Path, hash: ContentHash) -> bool {
    let expected = hash.to_string().into_bytes();
    let mut found = vec![0; expected.len()];
    getxattr(path, SIGNATURE_ATTRIBUTE, &mut found[..]).is_ok() && found == expected
}

/// The address of `.NAME.bak`, for a file or a folder.
pub(super) fn backup_address(original: &Address) -> Address {
    work_folder(original).join(&format!(".{}.bak", original.name()))
}

/// Renames `.NAME.bak` to `.NAME.1.bak`, or the next free number, and returns the new address.
pub(super) fn move_to_free_number(store: &FileStore, original: &Address) -> Result<Address> {
    let backup = backup_address(original);
    let numbered = |number| backup.join(&format!("../.{}.{number}.bak", original.name()));
    let mut number = 1;
    while store.node(&numbered(number))?.is_some() {
        number += 1;
    }
    store.rename(&backup, &numbered(number))?;
    Ok(numbered(number))
}

/// Copies `file` to `.NAME.bak`, unless the file is empty, is signed, or has one of the hashes in
/// `ours`. Returns a note for the user if there is a backup.
///
/// The file itself stays in place, so that a later failure leaves the sink as it was. An earlier
/// backup with other content gets a number.
pub(super) fn back_up_if_foreign(
    staging: &StagingFolder,
    file: &ListedFile,
    ours: &[ContentHash],
) -> Result<Option<String>> {
    if file.size == 0 {
        return Ok(None);
    }
    let store = &staging.store;
    let hash = staging.hash(file)?;
    let path = file.address.local_path();
    if ours.contains(&hash) || path.is_some_and(|path| is_signed(path, hash)) {
        return Ok(None);
    }
    let backup = backup_address(&file.address);
    let mut note = format!(
        "set `{}` aside as `{}`, because Flumen did not write what it held",
        file.address,
        backup.name()
    );
    if let Some(earlier) = store.node(&backup)? {
        if let Node::File { size, version } = earlier
            && size == file.size
            && store.hash(&ListedFile::new(backup.clone(), size, version))? == hash
        {
            return Ok(Some(note));
        }
        let numbered = move_to_free_number(store, &file.address)?;
        note += &format!("; the earlier one is now `{}`", numbered.name());
    }
    store.copy(file, &backup)?;
    store.sync(&backup.join(".."))?;
    Ok(Some(note))
}
