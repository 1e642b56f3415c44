//! What a caller asks of a folder that it publishes.

use crate::{Manifest, StoredFile};

/// The next content of a folder.
#[derive(Clone, Debug, Default)]
pub struct FolderUpdate {
    /// The manifest from which the update was planned, or `None` if the folder had none. The update
    /// fails if the folder has any other by the time of the commit.
    pub previous: Option<Manifest>,
    /// The new manifest. Its parts that are not staged are carried over from the present folder.
    pub manifest: Manifest,
    /// The new parts, by their name in the folder.
    pub staged: Vec<(String, StoredFile)>,
    /// The names of old parts to keep in `.NAME.bak/`, beside the folder.
    pub set_aside: Vec<String>,
}
