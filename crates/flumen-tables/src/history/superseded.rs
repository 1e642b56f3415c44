//! The parts that a folder has dropped with no loss.

use std::collections::BTreeSet;

use flumen_base::ContentHash;
use serde::{Deserialize, Serialize};

/// Names of parts, without their serials. Only hashes are stored, because version 1 put a URL's
/// query into such names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SupersededParts(BTreeSet<ContentHash>);

impl SupersededParts {
    /// Whether no part is listed.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the part of this name is listed.
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains(&ContentHash::of_bytes(name.as_bytes()))
    }

    pub(crate) fn insert(&mut self, name: &str) {
        self.0.insert(ContentHash::of_bytes(name.as_bytes()));
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.0.remove(&ContentHash::of_bytes(name.as_bytes()));
    }
}
