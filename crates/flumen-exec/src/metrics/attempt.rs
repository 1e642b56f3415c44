//! The measurements of one attempt, and what they come to for one of its flows.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use flumen_base::Result;
use flumen_tables::OperatorId;

use super::endpoints::FlowEndpoints;
use super::report::{OperatorMetrics, Progress, StageMetrics, TaskMetrics};
use crate::counters::{OperatorCounts, OutlineNodeId, OutlineStageId, TaskCounters, lock};
use crate::explain::{NodeRole, Outline};
use crate::plan::ExecutionPlanRef;

/// Measures the jobs of one attempt. The driver passes each job through
/// [`instrument`](Self::instrument), and runs it with [`counters`](Self::counters) in its context.
pub struct AttemptMetrics {
    started: Instant,
    jobs: Mutex<InstrumentedJobs>,
    counters: Arc<TaskCounters>,
}

#[derive(Default)]
struct InstrumentedJobs {
    outline: Outline,
    /// The bytes that each scan is to read.
    scan_bytes: HashMap<OperatorId, u64>,
}

impl AttemptMetrics {
    pub(super) fn start() -> Self {
        Self {
            started: Instant::now(),
            jobs: Mutex::default(),
            counters: Arc::default(),
        }
    }

    /// The counters for the attempt's [`JobContext`](crate::JobContext).
    pub fn counters(&self) -> Arc<TaskCounters> {
        Arc::clone(&self.counters)
    }

    /// Adds jobs to the attempt, and returns them with an instrument over each operator.
    /// `scan_bytes` gives the bytes that each scan is to read, which progress is measured against.
    pub fn instrument(
        &self,
        jobs: &[ExecutionPlanRef],
        scan_bytes: impl IntoIterator<Item = (OperatorId, u64)>,
    ) -> Result<Vec<ExecutionPlanRef>> {
        let mut known = lock(&self.jobs);
        known.scan_bytes.extend(scan_bytes);
        jobs.iter().map(|job| known.outline.add_job(job)).collect()
    }

    pub(super) fn has_jobs(&self) -> bool {
        !lock(&self.jobs).outline.nodes.is_empty()
    }

    /// A task counts the bytes of all its scans together. So a flow's progress is that of every
    /// scan in the stages that read its sources.
    pub(super) fn progress(&self, flow: &FlowEndpoints) -> Progress {
        let jobs = lock(&self.jobs);
        let nodes = &jobs.outline.nodes;
        let stages: HashSet<OutlineStageId> = nodes
            .iter()
            .filter(|node| flow.is_source(&node.role))
            .map(|node| node.stage)
            .collect();
        let mut progress = Progress {
            elapsed: self.started.elapsed(),
            ..Progress::default()
        };
        let mut scans = Vec::new();
        for (node_id, node) in nodes.iter_enumerated() {
            if let NodeRole::Scan { id, .. } = &node.role
                && stages.contains(&node.stage)
            {
                progress.bytes_to_read += jobs.scan_bytes.get(id).unwrap_or(&0);
                scans.push(node_id);
            }
        }
        self.counters.for_each_task(|task| {
            if stages.contains(&task.stage) {
                let scan_counts = scans.iter().filter_map(|scan| task.operators.get(scan));
                progress.rows += scan_counts.map(|counts| counts.rows).sum::<u64>();
                progress.bytes_read += task.bytes_read;
            }
        });
        progress
    }

    /// The metrics of a flow's stages, with times counted from `run_started`.
    pub(super) fn stages(
        &self,
        flow: &FlowEndpoints,
        run_started: SystemTime,
    ) -> Vec<StageMetrics> {
        let outline = &lock(&self.jobs).outline;
        let nodes = flow.nodes_in(outline);
        let since_start = |time: SystemTime| time.duration_since(run_started).unwrap_or_default();

        let mut totals: HashMap<OutlineNodeId, OperatorCounts> = HashMap::new();
        let mut tasks: HashMap<OutlineStageId, Vec<TaskMetrics>> = HashMap::new();
        self.counters.for_each_task(|task| {
            let mut metrics = TaskMetrics {
                partition: task.task.index(),
                started: since_start(task.started),
                ended: since_start(task.ended),
                busy: Duration::ZERO,
                rows: 0,
                bytes_read: task.bytes_read,
            };
            for (&node, &counts) in &task.operators {
                if nodes.contains(&node) {
                    *totals.entry(node).or_default() += counts;
                    metrics.busy += counts.busy;
                    metrics.rows = metrics.rows.max(counts.rows);
                }
            }
            tasks.entry(task.stage).or_default().push(metrics);
        });

        let operators = operator_metrics(outline, &nodes, &totals);
        let stages = outline.stages(nodes).into_iter();
        stages
            .map(|outlined| StageMetrics {
                stage: outlined.stage,
                operators: outlined.nodes.iter().map(|node| operators[node]).collect(),
                tasks: tasks.remove(&outlined.id).unwrap_or_default(),
            })
            .collect()
    }
}

/// The metrics of each node. A node that yields nothing to an instrument, such as a write or a
/// repartition, is credited with the rows that it took in.
fn operator_metrics(
    outline: &Outline,
    nodes: &BTreeSet<OutlineNodeId>,
    totals: &HashMap<OutlineNodeId, OperatorCounts>,
) -> HashMap<OutlineNodeId, OperatorMetrics> {
    let mut metrics: HashMap<OutlineNodeId, OperatorMetrics> = HashMap::new();
    for &id in nodes {
        let node = &outline.nodes[id];
        let counts = totals.get(&id);
        let rows = match (&node.role, counts) {
            (NodeRole::Scan { .. } | NodeRole::Other | NodeRole::Exchange, Some(counts)) => {
                counts.rows
            }
            (NodeRole::Other, None) => 0,
            _ => node.inputs.iter().map(|input| metrics[input].rows).sum(),
        };
        let busy = counts.map(|counts| counts.busy);
        metrics.insert(id, OperatorMetrics { rows, busy });
    }
    metrics
}
