//! Chooses a strategy for each node of a plan. The reasons that `status` gives are by-products of
//! this choice, so the two cannot disagree.

use std::collections::{BTreeMap, HashMap, HashSet};

use index_vec::IndexVec;

use crate::dataflow::{Dataflow, NodeId, NodeKind, consumers};
use crate::keyed::KeyedSubplan;
use crate::obstacle::Obstacle;
use crate::roles::{Role, Roles};

/// How a node is computed when some of its input has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// It runs once for each segment, so that no result mixes two. Only the segments that have no
    /// saved result run again.
    BySegment,
    /// Its partial results are computed by segment, and all of them are merged on every run.
    Mergeable,
    /// It is in a [`KeyedSubplan`], and runs only for the keys whose rows have changed.
    ByKey,
    /// It is computed from all of its input.
    Whole,
}

/// What the choice means for the start of a pipeline: a scan, or the root of a keyed subplan.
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

/// What a node does when one segment has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnChange {
    /// It runs for the keys in that segment.
    RedoKeys,
    /// It merges the partial results of all segments.
    MergeAgain,
    /// It runs in full, over rows that are saved if they are small enough.
    RedoOverSavedRows,
    /// It has every segment read.
    ReadEverything,
}

/// The strategies for one [`Dataflow`].
#[derive(Debug)]
pub struct Strategies {
    nodes: IndexVec<NodeId, Strategy>,
    scans: HashMap<NodeId, ScanReuse>,
    /// By their roots.
    keyed: BTreeMap<NodeId, KeyedSubplan>,
    /// The nodes whose rows are saved as they are, each with its consumer, which needs them all.
    saved_rows: HashMap<NodeId, Blocker>,
    /// The joins that note which keys each segment looks up.
    key_logs: HashSet<NodeId>,
}

/// The nodes that the rows of a scan, or of a keyed subplan's result, pass through while each still
/// follows from one segment.
struct SegmentPipeline {
    start: NodeId,
    /// The narrow nodes and the outputs, and the start if that is a scan.
    nodes: Vec<NodeId>,
    /// The operators that take its rows by key.
    keyed_consumers: Vec<NodeId>,
    /// Where else its rows leave it.
    exits: Vec<Exit>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Exit {
    consumer: NodeId,
    last: NodeId,
}

impl Strategies {
    /// Chooses for every node. Without a cache, only a folder's parts are still made by segment,
    /// because the folder's history depends on that.
    pub fn choose(dataflow: &Dataflow, has_cache: bool) -> Self {
        let consumers = consumers(dataflow);
        // An operator is redone by key only if all its inputs are saved. Taking one back can block
        // the inputs of another, so this repeats until none is left to take back.
        let mut never_keyed = HashSet::new();
        loop {
            let roles = Roles::assign(dataflow, &consumers, has_cache, &never_keyed);
            let is_start = |id: &NodeId| {
                matches!(dataflow[*id].kind, NodeKind::Scan(_)) || roles.keyed.contains_key(id)
            };
            let pipelines: Vec<SegmentPipeline> = dataflow
                .indices()
                .filter(is_start)
                .map(|start| SegmentPipeline::starting_at(start, dataflow, &roles, &consumers))
                .collect();
            let known = never_keyed.len();
            for pipeline in &pipelines {
                if !pipeline.blockers(dataflow, &roles).is_empty() {
                    never_keyed.extend(&pipeline.keyed_consumers);
                }
            }
            if never_keyed.len() == known {
                let mut chosen = Self::of_pipelines(dataflow, &pipelines, roles, has_cache);
                chosen.excuse_small_sides(dataflow, &consumers);
                return chosen;
            }
        }
    }

    fn of_pipelines(
        dataflow: &Dataflow,
        pipelines: &[SegmentPipeline],
        roles: Roles,
        has_cache: bool,
    ) -> Self {
        let mut chosen = Self {
            nodes: IndexVec::from_vec(vec![Strategy::Whole; dataflow.len()]),
            scans: HashMap::new(),
            keyed: BTreeMap::new(),
            saved_rows: HashMap::new(),
            key_logs: HashSet::new(),
        };
        for pipeline in pipelines {
            let blockers = pipeline.blockers(dataflow, &roles);
            let is_saved = has_cache && blockers.is_empty();
            if is_saved || pipeline.must_keep_segments_apart(dataflow) {
                chosen.run_by_segment(pipeline, dataflow, &roles);
            }
            let reuse = if is_saved {
                chosen.save(pipeline, dataflow, &roles);
                ScanReuse::Saved
            } else {
                ScanReuse::Blocked(blockers)
            };
            chosen.scans.insert(pipeline.start, reuse);
        }
        // The inputs of a union share their outputs, so if one of them runs by segment, all do.
        for pipeline in pipelines {
            let is_by_segment = |&node: &NodeId| chosen.nodes[node] != Strategy::Whole;
            if pipeline.nodes.iter().any(is_by_segment) {
                chosen.run_by_segment(pipeline, dataflow, &roles);
            }
        }
        for &node in roles.keyed_roots.keys() {
            chosen.nodes[node] = Strategy::ByKey;
        }
        chosen.keyed = roles.keyed;
        chosen
    }

    fn run_by_segment(&mut self, pipeline: &SegmentPipeline, dataflow: &Dataflow, roles: &Roles) {
        for &node in &pipeline.nodes {
            self.nodes[node] = if roles.has_partial_results(dataflow, node) {
                Strategy::Mergeable
            } else {
                Strategy::BySegment
            };
        }
    }

    fn save(&mut self, pipeline: &SegmentPipeline, dataflow: &Dataflow, roles: &Roles) {
        for exit in &pipeline.exits {
            self.saved_rows.insert(exit.last, exit.blocker(dataflow));
        }
        let is_divisible_join =
            |node: &&NodeId| dataflow[**node].small_side().is_some() && roles.is_divisible[**node];
        self.key_logs
            .extend(pipeline.nodes.iter().filter(is_divisible_join));
    }

    /// A scan whose rows go only into the small sides of joins that run by segment is not blocked.
    fn excuse_small_sides(
        &mut self,
        dataflow: &Dataflow,
        consumers: &IndexVec<NodeId, Vec<NodeId>>,
    ) {
        let mut is_small_side = IndexVec::from_vec(vec![false; dataflow.len()]);
        for node in dataflow.indices().rev() {
            let takes_as_small_side = |&consumer: &NodeId| {
                let holds_it = dataflow[consumer].small_side() == Some(node);
                is_small_side[consumer] || holds_it && self.nodes[consumer] == Strategy::BySegment
            };
            is_small_side[node] =
                !consumers[node].is_empty() && consumers[node].iter().all(takes_as_small_side);
        }
        for (&scan, reuse) in &mut self.scans {
            if is_small_side[scan] && *reuse != ScanReuse::Saved {
                *reuse = ScanReuse::SmallSide;
            }
        }
    }

    /// The strategy of a node.
    pub fn of(&self, node: NodeId) -> Strategy {
        self.nodes[node]
    }

    /// What becomes of the work on a node, if a pipeline starts there.
    pub fn reuse(&self, scan: NodeId) -> Option<&ScanReuse> {
        self.scans.get(&scan)
    }

    /// The keyed subplan that has this root, if there is one.
    pub fn keyed_subplan(&self, root: NodeId) -> Option<&KeyedSubplan> {
        self.keyed.get(&root)
    }

    /// If a node's rows are saved as they are, the consumer that needs them all. That is to blame
    /// if they turn out too large.
    pub fn saves_rows(&self, node: NodeId) -> Option<Blocker> {
        self.saved_rows.get(&node).copied()
    }

    /// What a change to one segment costs at each node where a pipeline ends or is blocked.
    pub fn on_change(&self, dataflow: &Dataflow) -> Vec<(Blocker, OnChange)> {
        let at = |node: NodeId| Blocker {
            node,
            obstacle: dataflow[node].kind.obstacle(),
        };
        let keyed = self.keyed.values().map(KeyedSubplan::operator);
        let mut costs = Vec::from_iter(keyed.map(|node| (at(node), OnChange::RedoKeys)));
        let nodes = self.nodes.iter_enumerated();
        let mergeable = nodes.filter(|(_, strategy)| **strategy == Strategy::Mergeable);
        costs.extend(mergeable.map(|(node, _)| (at(node), OnChange::MergeAgain)));
        // The small side of a join is expected to be needed whole.
        let whole = self.saved_rows.values();
        let whole = whole.filter(|consumer| self.nodes[consumer.node] == Strategy::Whole);
        costs.extend(whole.map(|&consumer| (consumer, OnChange::RedoOverSavedRows)));
        for (start, reuse) in &self.scans {
            if let ScanReuse::Blocked(blockers) = reuse
                && !self.keyed.contains_key(start)
            {
                costs.extend(blockers.iter().map(|&it| (it, OnChange::ReadEverything)));
            }
        }
        costs.sort_by_key(|(blocker, _)| blocker.node);
        costs
    }

    /// Whether a join notes the keys of each segment, so that a change to its small side redoes
    /// only the segments that hold a changed key.
    pub fn logs_keys(&self, join: NodeId) -> bool {
        self.key_logs.contains(&join)
    }
}

impl SegmentPipeline {
    fn starting_at(
        start: NodeId,
        dataflow: &Dataflow,
        roles: &Roles,
        consumers: &IndexVec<NodeId, Vec<NodeId>>,
    ) -> Self {
        let mut pipeline = Self {
            start,
            nodes: Vec::new(),
            keyed_consumers: Vec::new(),
            exits: Vec::new(),
        };
        let mut pending = vec![start];
        while let Some(node) = pending.pop() {
            if !roles.keyed.contains_key(&node) {
                pipeline.nodes.push(node);
            }
            if roles.of[node] == Role::Output {
                continue;
            }
            for &consumer in &consumers[node] {
                let is_streamed = dataflow[consumer].streamed_inputs().contains(&node);
                if roles.keyed_roots.contains_key(&consumer) {
                    pipeline.keyed_consumers.push(consumer);
                } else if is_streamed && roles.of[consumer] != Role::Outside {
                    pending.push(consumer);
                } else {
                    pipeline.exits.push(Exit {
                        consumer,
                        last: node,
                    });
                }
            }
        }
        pipeline.nodes.sort_unstable();
        pipeline.exits.sort_unstable();
        pipeline
    }

    /// The nodes that need every segment read on every run. One is enough, since all the branches
    /// share the scan.
    fn blockers(&self, dataflow: &Dataflow, roles: &Roles) -> Vec<Blocker> {
        let unrepeatable = self.nodes.iter().filter_map(|&node| {
            let obstacle = dataflow[node].unrepeatable?;
            Some(Blocker { node, obstacle })
        });
        let only_copies = self.only_copies_a_result(dataflow, roles);
        let unsaved = self
            .exits
            .iter()
            .filter(|exit| only_copies || !roles.is_divisible[exit.last]);
        unrepeatable
            .chain(unsaved.map(|exit| exit.blocker(dataflow)))
            .collect()
    }

    /// Whether saving its rows would only save a part of a result a second time.
    fn only_copies_a_result(&self, dataflow: &Dataflow, roles: &Roles) -> bool {
        let is_cheap = |&node: &NodeId| {
            use NodeKind::{Filter, Project, Shared};
            matches!(dataflow[node].kind, Project(_) | Filter(_) | Shared)
        };
        roles.keyed.contains_key(&self.start)
            && self.keyed_consumers.is_empty()
            && self.nodes.iter().all(is_cheap)
    }

    /// Whether the pipeline writes parts or runs a program, each time for the rows of one segment.
    /// That is not possible beside a reader outside the plan, which expects one file for each partition.
    fn must_keep_segments_apart(&self, dataflow: &Dataflow) -> bool {
        let makes_files = |&node: &NodeId| dataflow[node].kind.makes_files_by_segment();
        let is_collected = |exit: &Exit| matches!(dataflow[exit.consumer].kind, NodeKind::Collect);
        self.nodes.iter().any(makes_files) && !self.exits.iter().any(is_collected)
    }
}

impl Exit {
    fn blocker(&self, dataflow: &Dataflow) -> Blocker {
        Blocker {
            node: self.consumer,
            obstacle: dataflow[self.consumer].kind.obstacle(),
        }
    }
}
