//! A folder for files that nobody needs once the run is over.

use std::any::Any;
use std::sync::Arc;

use flumen_graph::Result;
use flumen_taps::{Address, Taps};

/// The folder is removed when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Scratch {
    folder: Address,
    _owner: Arc<dyn Any + Send + Sync>,
}

impl Scratch {
    /// Beside `place`, or else in the system's temporary folder.
    pub(crate) fn new(taps: &Taps, place: Option<&Address>) -> Result<Self> {
        let Some(place) = place else {
            return Self::temporary();
        };
        let staging = taps.stage(place)?;
        Ok(Self {
            folder: staging.folder().clone(),
            _owner: Arc::new(staging),
        })
    }

    pub(crate) fn temporary() -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        // Other users of the machine must not read the rows.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("flumen-").tempdir()?;
        Ok(Self {
            folder: Address::parse(".", folder.path())?,
            _owner: Arc::new(folder),
        })
    }

    pub(crate) fn folder(&self) -> &Address {
        &self.folder
    }
}
