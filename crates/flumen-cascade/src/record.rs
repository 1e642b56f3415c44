//! The record of a flow's last build, as it is held in memory.
//!
//! The file format is in `stored::record`.

use std::collections::BTreeMap;

use flumen_base::ContentHash;
use flumen_schemes::Written;
use flumen_tables::FileFingerprint;

use crate::fingerprint::FlowFingerprint;

/// What a flow was, what it read and what it wrote, when it was last built.
pub(crate) struct FlowRecord {
    /// The flow's name.
    pub(crate) flow: String,
    pub(crate) fingerprint: FlowFingerprint,
    pub(crate) inputs: RecordedInputs,
    /// A hash of the formats and types with which other flows had written the inputs.
    pub(crate) input_types: ContentHash,
    pub(crate) outputs: Vec<RecordedOutput>,
}

/// The fingerprints of the files of each input, under the same keys as in
/// [`FlowInputs`](crate::inputs::FlowInputs).
pub(crate) type RecordedInputs = BTreeMap<ContentHash, Vec<FileFingerprint>>;

/// A sink or a trap, as it was published.
#[derive(Clone)]
pub(crate) struct RecordedOutput {
    /// The path as the flow spells it.
    pub(crate) path: String,
    /// The format and types of a single file. A folder has `None`, since its manifest holds them.
    pub(crate) written: Option<Written>,
    /// The single file, or a folder's parts followed by its manifest.
    pub(crate) files: Vec<FileFingerprint>,
}

impl RecordedOutput {
    pub(crate) fn is_folder(&self) -> bool {
        self.written.is_none()
    }
}
