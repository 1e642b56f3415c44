//! The keys under which a pipeline's results are saved.

use std::ops::Range;
use std::sync::Arc;

use flumen_base::{ContentHash, Result, digest};
use flumen_tables::{OperatorId, ReportDir, SegmentId, TableSource};
use flumen_taps::Address;

use super::small_side::SmallSideDigest;
use crate::fingerprint::PlanFingerprint;

/// An output of a pipeline whose results are saved.
#[derive(Clone, Debug)]
pub struct CachedOutput {
    /// The key of its namespace: a hash of the fingerprint, of the layout of the saved rows, and of
    /// the rows of each small side that is not among `small_sides`.
    pub namespace: ContentHash,
    /// What the pipeline computes for it.
    pub fingerprint: PlanFingerprint,
    /// Where the operators on its path report: the scan first, and the output itself last.
    pub reports: Vec<ReportDir>,
    /// The folder whose parts are its results. A partial result has none, and is kept in the cache.
    pub parts_folder: Option<Address>,
    /// The small sides on its path whose changes are followed by key.
    pub small_sides: Vec<LoggedSmallSide>,
}

/// The small side of a join that notes which keys each unit looks up.
#[derive(Clone, Debug)]
pub struct LoggedSmallSide {
    /// Its rows in this run.
    pub digest: Arc<SmallSideDigest>,
    /// Which of the output's reports has the keys.
    pub report: usize,
}

impl CachedOutput {
    /// Whether this operator is the one that writes its results.
    pub fn ends_in(&self, operator: OperatorId) -> bool {
        self.reports
            .last()
            .is_some_and(|it| it.operator == operator)
    }

    /// The key of a group's entries within the namespace, given its fingerprint.
    pub(super) fn group_key(
        &self,
        source: &dyn TableSource,
        group: &Range<usize>,
        content: ContentHash,
    ) -> Result<ContentHash> {
        let is_used = |field| self.fingerprint.uses_field(field);
        let mut decodings: Vec<ContentHash> = Vec::with_capacity(group.len());
        for id in group.clone().map(SegmentId::new) {
            decodings.push(match decodings.last() {
                Some(&previous) if source.decodes_alike(id - 1, id) => previous,
                _ => source.decoding_fingerprint(id, &is_used)?,
            });
        }
        let place = self
            .fingerprint
            .depends_on_segment_id()
            .then_some(group.start);
        digest(&(content, ContentHash::of_hashes(decodings), place))
    }
}
