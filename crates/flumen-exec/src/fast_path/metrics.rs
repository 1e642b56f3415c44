//! What a fast path records among DataFusion's metrics of its node.

use datafusion::physical_plan::metrics::{
    BaselineMetrics, Count, ExecutionPlanMetricsSet, MetricBuilder, Time,
};

/// The metrics of one partition. A fast path gives the same rows whichever way it takes, so the
/// counts are the only sign of the way that it took.
#[derive(Clone)]
pub(super) struct FastPathMetrics {
    /// The time spent computing.
    pub(super) busy: Time,
    /// How often the reference was executed after all, for lack of memory.
    pub(super) fallbacks: Count,
    /// How often rows were divided into buckets.
    pub(super) divisions: Count,
    /// How often rows were written to disk.
    pub(super) spills: Count,
    /// The keys that a scan looked up for a group.
    pub(super) keys_from_scan: Count,
    /// The keys of a join whose values it handed to a scan.
    pub(super) keys_for_scans: Count,
    /// The rows that a partial group passed on ungrouped, having found too many keys.
    pub(super) ungrouped_rows: Count,
    /// How often a sort found its rows in order already.
    pub(super) presorted: Count,
}

impl FastPathMetrics {
    pub(super) fn new(
        set: &ExecutionPlanMetricsSet,
        baseline: &BaselineMetrics,
        partition: usize,
    ) -> Self {
        let counter = |name: &'static str| MetricBuilder::new(set).counter(name, partition);
        Self {
            busy: baseline.elapsed_compute().clone(),
            fallbacks: counter("fallbacks"),
            divisions: counter("divisions"),
            spills: counter("spills"),
            keys_from_scan: counter("keys_from_scan"),
            keys_for_scans: counter("keys_for_scans"),
            ungrouped_rows: counter("ungrouped_rows"),
            presorted: counter("presorted"),
        }
    }
}
