//! Chooses a strategy for each node of a plan. The reasons that `status` gives are by-products of
//! this choice, so the two cannot disagree.

use std::collections::HashMap;

use index_vec::IndexVec;

use crate::dataflow::{Dataflow, NodeId, NodeKind, consumers};
use crate::obstacle::Obstacle;

/// How a node is computed when some of its input has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// It runs once for each segment, so that no result mixes two. Only the segments that have no
    /// saved result run again.
    BySegment,
    /// Its partial results are computed by segment, and all of them are merged on every run.
    Mergeable,
    /// It is computed from all of its input.
    Whole,
}

/// What the choice means for one scan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ScanReuse {
    /// The results of its pipeline are saved by segment.
    Saved,
    /// It feeds the small side of a join in a pipeline. It is read in full, as is expected.
    SmallSide,
    /// It is read in full, because of these nodes. There are none if no cache is in use.
    Blocked(Vec<Blocker>),
}

/// A node that keeps the work on a scan from being saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocker {
    /// The node.
    pub node: NodeId,
    /// What about it is in the way.
    pub obstacle: Obstacle,
}

/// The strategies for one [`Dataflow`].
#[derive(Debug)]
pub struct Strategies {
    nodes: IndexVec<NodeId, Strategy>,
    scans: HashMap<NodeId, ScanReuse>,
}

/// What a node could be in a pipeline, going by the nodes below it alone.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Each of its rows follows from one segment.
    Narrow,
    /// As `Narrow`, above a shared node. Such a branch runs inside the shared node's tasks, where
    /// no second input can reach it.
    Branch,
    /// It ends a pipeline with a result that can be saved.
    Output,
    /// It is in no pipeline.
    Outside,
}

/// The nodes that a scan's rows pass through while each still follows from one segment.
#[derive(Default)]
struct SegmentPipeline {
    /// The scan, the narrow nodes and the outputs.
    nodes: Vec<NodeId>,
    /// The nodes that take rows from it without being outputs.
    exits: Vec<NodeId>,
}

impl Strategies {
    /// Chooses for every node. Without a cache, only a folder's parts are still made by segment,
    /// because the folder's history depends on that.
    pub fn choose(dataflow: &Dataflow, has_cache: bool) -> Self {
        let roles = roles(dataflow);
        let consumers = consumers(dataflow);
        let mut nodes = IndexVec::from_vec(vec![Strategy::Whole; dataflow.len()]);
        let mut scans = HashMap::new();

        let is_scan = |id: &NodeId| matches!(dataflow[*id].kind, NodeKind::Scan(_));
        let pipelines: Vec<SegmentPipeline> = dataflow
            .indices()
            .filter(is_scan)
            .map(|scan| SegmentPipeline::from_scan(scan, dataflow, &roles, &consumers))
            .collect();
        for pipeline in &pipelines {
            let blockers = pipeline.blockers(dataflow);
            let is_saved = has_cache && blockers.is_empty();
            if is_saved || pipeline.must_keep_segments_apart(dataflow) {
                pipeline.assign(dataflow, &mut nodes);
            }
            let reuse = if is_saved {
                ScanReuse::Saved
            } else {
                ScanReuse::Blocked(blockers)
            };
            scans.insert(pipeline.nodes[0], reuse);
        }
        // The inputs of a union share their outputs, so if one of them runs by segment, all do.
        for pipeline in &pipelines {
            if pipeline
                .nodes
                .iter()
                .any(|&node| nodes[node] != Strategy::Whole)
            {
                pipeline.assign(dataflow, &mut nodes);
            }
        }

        let feeds_small_side = small_side_nodes(dataflow, &consumers, &nodes);
        for (&scan, reuse) in &mut scans {
            if feeds_small_side[scan] && *reuse != ScanReuse::Saved {
                *reuse = ScanReuse::SmallSide;
            }
        }
        Self { nodes, scans }
    }

    /// The strategy of a node.
    pub fn of(&self, node: NodeId) -> Strategy {
        self.nodes[node]
    }

    /// What becomes of the work on a node, if that is a [`NodeKind::Scan`].
    pub fn reuse(&self, scan: NodeId) -> Option<&ScanReuse> {
        self.scans.get(&scan)
    }
}

fn roles(dataflow: &Dataflow) -> IndexVec<NodeId, Role> {
    let mut roles: IndexVec<NodeId, Role> = IndexVec::new();
    for node in dataflow {
        let inputs_are = |role: Role| {
            node.streamed_inputs()
                .iter()
                .all(|&input| roles[input] == role)
        };
        let is_by_segment = inputs_are(Role::Narrow) || inputs_are(Role::Branch);
        roles.push(match node.kind {
            NodeKind::Scan(_) => Role::Narrow,
            NodeKind::Project(_) | NodeKind::Filter(_) | NodeKind::Each { .. } if is_by_segment => {
                roles[node.inputs[0]]
            }
            NodeKind::Shared if is_by_segment => Role::Branch,
            NodeKind::Union | NodeKind::Join(_) if inputs_are(Role::Narrow) => Role::Narrow,
            NodeKind::Aggregate { .. } | NodeKind::Top { .. } | NodeKind::WriteParts { .. }
                if is_by_segment =>
            {
                Role::Output
            }
            _ => Role::Outside,
        });
    }
    roles
}

impl SegmentPipeline {
    fn from_scan(
        scan: NodeId,
        dataflow: &Dataflow,
        roles: &IndexVec<NodeId, Role>,
        consumers: &IndexVec<NodeId, Vec<NodeId>>,
    ) -> Self {
        let mut pipeline = Self::default();
        let mut pending = vec![scan];
        while let Some(node) = pending.pop() {
            pipeline.nodes.push(node);
            if roles[node] == Role::Output {
                continue;
            }
            for &consumer in &consumers[node] {
                let is_streamed = dataflow[consumer].streamed_inputs().contains(&node);
                if is_streamed && roles[consumer] != Role::Outside {
                    pending.push(consumer);
                } else {
                    pipeline.exits.push(consumer);
                }
            }
        }
        pipeline.nodes.sort_unstable();
        pipeline.exits.sort_unstable();
        pipeline
    }

    /// The nodes that need every segment read on every run. One is enough, since all the branches
    /// share the scan.
    fn blockers(&self, dataflow: &Dataflow) -> Vec<Blocker> {
        let unrepeatable = self.nodes.iter().filter_map(|&node| {
            let obstacle = dataflow[node].unrepeatable?;
            Some(Blocker { node, obstacle })
        });
        let exits = self.exits.iter().map(|&node| {
            let obstacle = match dataflow[node].kind {
                NodeKind::Opaque(obstacle) => obstacle,
                NodeKind::Join(_) => Obstacle::Join,
                NodeKind::Union => Obstacle::Union,
                _ => Obstacle::Materialise,
            };
            Blocker { node, obstacle }
        });
        unrepeatable.chain(exits).collect()
    }

    /// Whether the pipeline writes parts, which then each hold the rows of one segment. That is not
    /// possible beside a reader outside the plan, which expects one file for each partition.
    fn must_keep_segments_apart(&self, dataflow: &Dataflow) -> bool {
        let writes_parts =
            |&node: &NodeId| matches!(dataflow[node].kind, NodeKind::WriteParts { .. });
        let is_collected = |&node: &NodeId| matches!(dataflow[node].kind, NodeKind::Collect);
        self.nodes.iter().any(writes_parts) && !self.exits.iter().any(is_collected)
    }

    fn assign(&self, dataflow: &Dataflow, strategies: &mut IndexVec<NodeId, Strategy>) {
        for &node in &self.nodes {
            strategies[node] = match dataflow[node].kind {
                NodeKind::Aggregate { .. } | NodeKind::Top { .. } => Strategy::Mergeable,
                _ => Strategy::BySegment,
            };
        }
    }
}

/// For each node, whether its rows go only into the small sides of joins that run by segment.
fn small_side_nodes(
    dataflow: &Dataflow,
    consumers: &IndexVec<NodeId, Vec<NodeId>>,
    strategies: &IndexVec<NodeId, Strategy>,
) -> IndexVec<NodeId, bool> {
    let mut is_small_side = IndexVec::from_vec(vec![false; dataflow.len()]);
    for node in dataflow.indices().rev() {
        let takes_as_small_side = |&consumer: &NodeId| {
            let holds_it = dataflow[consumer].small_side() == Some(node);
            is_small_side[consumer] || holds_it && strategies[consumer] == Strategy::BySegment
        };
        is_small_side[node] =
            !consumers[node].is_empty() && consumers[node].iter().all(takes_as_small_side);
    }
    is_small_side
}
