//! The result of publishing.

use crate::ListedFile;

/// What publishing did.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Published {
    /// Messages for the user, such as that a file was backed up.
    pub notes: Vec<String>,
    /// The sink's files after publishing.
    pub files: Vec<ListedFile>,
}
