//! A folder for files that nobody needs once the run is over.

use std::any::Any;
use std::sync::Arc;

use flumen_base::Result;
use flumen_taps::{Address, Taps};

/// A temporary folder, which is removed when the last clone is dropped.
#[derive(Clone)]
pub struct Scratch {
    folder: Address,
    _remover: Arc<dyn Any + Send + Sync>,
}

impl Scratch {
    /// A hidden folder beside `place`, or else a [`temporary`](Self::temporary) one.
    pub fn new(taps: &Taps, place: Option<&Address>) -> Result<Self> {
        let Some(place) = place else {
            return Self::temporary();
        };
        let staging = taps.stage_scratch(place)?;
        Ok(Self {
            folder: staging.folder().clone(),
            _remover: Arc::new(staging),
        })
    }

    /// A folder in the system's temporary folder.
    pub fn temporary() -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        // Other users of the machine must not read the rows.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("flumen-").tempdir()?;
        Ok(Self {
            folder: Address::parse(".", folder.path())?,
            _remover: Arc::new(folder),
        })
    }

    /// The folder's address.
    pub fn folder(&self) -> &Address {
        &self.folder
    }
}
