//! Tells a flow's operators from those of the flows that it ran with, by what it reads and writes.

use std::collections::{BTreeSet, HashSet};

use flumen_graph::{Flow, Step};
use index_vec::{IndexVec, index_vec};

use crate::counters::OutlineNodeId;
use crate::explain::{NodeRole, Outline};

/// The paths of a flow's sources and sinks, spelled as its scans and writes show them.
#[derive(Default)]
pub(super) struct FlowEndpoints {
    sources: HashSet<String>,
    sinks: HashSet<String>,
}

impl FlowEndpoints {
    pub(super) fn of(flow: &Flow) -> Self {
        let mut paths = Self::default();
        for pipe in flow.pipes() {
            match pipe.step() {
                Step::Read(source) => {
                    paths.sources.insert(source.name());
                }
                Step::Write(sink) => {
                    paths.sinks.insert(sink.name());
                }
                _ => {}
            }
        }
        paths
    }

    /// Whether a node scans one of the flow's sources.
    pub(super) fn is_source(&self, role: &NodeRole) -> bool {
        matches!(role, NodeRole::Scan { paths, .. } if self.sources.contains(paths))
    }

    /// The flow's nodes: all that lead to one of its writes, or to a place where rows from its
    /// sources end up without being written, such as a program, or a spool before a failure.
    pub(super) fn nodes_in(&self, outline: &Outline) -> BTreeSet<OutlineNodeId> {
        let mut has_our_rows: IndexVec<OutlineNodeId, bool> = IndexVec::new();
        let mut has_reader: IndexVec<OutlineNodeId, bool> = index_vec![false; outline.nodes.len()];
        for node in &outline.nodes {
            let is_fed = node.inputs.iter().any(|&input| has_our_rows[input]);
            has_our_rows.push(is_fed || self.is_source(&node.role));
            for &input in &node.inputs {
                has_reader[input] = true;
            }
        }
        let is_end = |&node: &OutlineNodeId| match &outline.nodes[node].role {
            NodeRole::Write { path } => self.sinks.contains(path.as_str()),
            _ => has_our_rows[node] && !has_reader[node],
        };
        outline.with_upstream(outline.nodes.indices().filter(is_end).collect())
    }
}
