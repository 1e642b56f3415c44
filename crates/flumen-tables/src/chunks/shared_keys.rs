//! How the keys to redo reach the tasks.

use std::sync::{Arc, OnceLock};

use flumen_base::Result;
use flumen_taps::{Address, Taps};
use serde::{Deserialize, Serialize};

use super::chunk::KeyFile;
use super::key_set::KeySet;

/// A [`KeySet`] in a plan. It travels as a file, which each copy of the plan reads once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SharedKeys {
    file: KeyFile,
    #[serde(skip)]
    loaded: Arc<OnceLock<Result<Arc<KeySet>>>>,
}

impl SharedKeys {
    /// Writes `keys` to a new file in `folder`.
    pub fn write(taps: &Taps, folder: &Address, keys: &Arc<KeySet>) -> Result<Self> {
        Ok(Self {
            file: KeyFile::write(taps, folder, keys.codes())?,
            loaded: Arc::new(OnceLock::from(Ok(Arc::clone(keys)))),
        })
    }

    /// The keys.
    pub fn load(&self, taps: &Taps) -> Result<Arc<KeySet>> {
        let read = || Ok(Arc::new(KeySet::new(self.file.read(taps)?)));
        self.loaded.get_or_init(read).clone()
    }
}
