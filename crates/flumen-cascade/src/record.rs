//! What is remembered of a flow's last run.

use std::collections::BTreeMap;

use flumen_engine::{Sealed, Seen};
use flumen_graph::{Error, Result};
use flumen_schemes::Written;
use flumen_taps::{Address, ContentHash};
use serde::{Deserialize, Serialize};

use crate::plan::Plan;

const FORMAT: Sealed = Sealed {
    kind: "record",
    version: 1,
};

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) flow: String,
    pub(crate) plan: Plan,
    /// The files of each [`Input`](crate::inputs::Input), by its key.
    pub(crate) inputs: BTreeMap<ContentHash, Vec<Seen>>,
    /// A hash of the formats and types that other flows wrote them with.
    pub(crate) input_types: ContentHash,
    pub(crate) outputs: Vec<Output>,
}

/// A sink or a trap, as it was published.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Output {
    /// As the flow names it.
    pub(crate) path: String,
    /// How a single file was written. A folder's manifest says that itself.
    pub(crate) written: Option<Written>,
    /// The file; or the parts, and then the manifest.
    pub(crate) files: Vec<Seen>,
}

impl Record {
    /// None if the `file` that holds these bytes is damaged.
    pub(crate) fn decode(file: &Address, bytes: &[u8]) -> Result<Option<Self>> {
        Ok(FORMAT
            .open(file, bytes)?
            .and_then(|json| serde_json::from_slice(json).ok()))
    }

    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        Ok(FORMAT.seal(&serde_json::to_vec(self).map_err(Error::internal)?))
    }
}
