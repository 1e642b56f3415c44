//! The record of a flow's last build, as it is held in memory.
//!
//! The file format is in `stored::record`.

use std::collections::BTreeMap;
use std::path::Path;

use flumen_base::{ContentHash, Result};
use flumen_graph::Sink;
use flumen_schemes::Written;
use flumen_tables::{FileFingerprint, sink_place};
use flumen_taps::Address;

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
    /// The sink, if it is a table that a connector writes.
    pub(crate) table: Option<Sink>,
    /// The format and types of a single file. A folder or a table has `None`, since it holds them
    /// itself.
    pub(crate) written: Option<Written>,
    /// The single file, or a folder's parts followed by its manifest, or the table.
    pub(crate) files: Vec<FileFingerprint>,
}

impl RecordedOutput {
    pub(crate) fn is_folder(&self) -> bool {
        self.written.is_none()
    }

    /// The output's address, in a project whose folder is `base`.
    pub(crate) fn address(&self, base: &Path) -> Result<Address> {
        match &self.table {
            Some(sink) => sink_place(sink, base),
            None => Address::parse(&self.path, base),
        }
    }
}
