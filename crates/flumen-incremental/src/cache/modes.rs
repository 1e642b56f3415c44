//! The ways of planning that restarts have shown a flow to need, so that it does not fail once on
//! every run.

use std::collections::BTreeMap;

use flumen_base::{ContentHash, Error, Result, VersionedFile};
use flumen_taps::{Address, Taps};
use serde::{Deserialize, Serialize};

const FORMAT: VersionedFile = VersionedFile {
    kind: "modes",
    version: 1,
};
const FILE: &str = "modes";

/// How a plan must differ from the usual one. Neither mode changes a flow's rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LearntModes {
    /// Each step is computed where it stands, because the optimiser moved an expression ahead of
    /// the filter that guards it.
    pub track_origins: bool,
    /// Joins and sorts are of the kinds that spill, because the usual ones ran out of memory.
    pub force_spillable: bool,
}

/// The file `modes`, which is this as JSON: an entry for each flow that has needed a mode.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ModesFile(pub(super) BTreeMap<String, FlowModes>);

#[derive(Serialize, Deserialize)]
pub(super) struct FlowModes {
    /// A hash of the steps and settings under which the modes were needed.
    pub(super) key: ContentHash,
    pub(super) modes: LearntModes,
}

impl ModesFile {
    /// The file in `folder`, or an empty one if that is missing or damaged.
    pub(super) fn load(taps: &Taps, folder: &Address) -> Result<Self> {
        let file = folder.join(FILE);
        let bytes = taps.read(&file)?.unwrap_or_default();
        let json = FORMAT.decode(&file, &bytes)?;
        Ok(json
            .and_then(|json| serde_json::from_slice(json).ok())
            .unwrap_or_default())
    }

    pub(super) fn save(&self, taps: &Taps, folder: &Address) -> Result<()> {
        let json = serde_json::to_vec(self).map_err(Error::internal)?;
        taps.write(&folder.join(FILE), &FORMAT.encode(&json))
    }
}
