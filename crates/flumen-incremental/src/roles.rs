//! What each node could be in a pipeline, going by the nodes below it.

use std::collections::{BTreeMap, HashMap, HashSet};

use index_vec::IndexVec;

use crate::dataflow::{Dataflow, DataflowNode, NodeId, NodeKind};
use crate::keyed::KeyedSubplan;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Each of its rows follows from one segment. The root of a keyed subplan has this role too,
    /// since the chunks of its result are segments.
    Narrow,
    /// As `Narrow`, above a shared node. Such a branch runs inside the shared node's tasks, where
    /// no second input can reach it.
    Branch,
    /// It ends a pipeline with a result that can be saved.
    Output,
    /// It is in no pipeline.
    Outside,
}

/// The roles of a dataflow's nodes.
pub(crate) struct Roles {
    pub(crate) of: IndexVec<NodeId, Role>,
    /// Whether a node's rows follow segment by segment from a source that can change in part. Only
    /// then is it worth saving them as they are, or redoing their consumer by key.
    pub(crate) is_divisible: IndexVec<NodeId, bool>,
    /// By their roots.
    pub(crate) keyed: BTreeMap<NodeId, KeyedSubplan>,
    /// The root of the subplan that each of their nodes is in.
    pub(crate) keyed_roots: HashMap<NodeId, NodeId>,
}

impl Roles {
    /// Without a cache nothing is redone by key, and with one, no operator in `never_keyed`.
    pub(crate) fn assign(
        dataflow: &Dataflow,
        consumers: &IndexVec<NodeId, Vec<NodeId>>,
        has_cache: bool,
        never_keyed: &HashSet<NodeId>,
    ) -> Self {
        let mut roles = Self {
            of: IndexVec::new(),
            is_divisible: IndexVec::new(),
            keyed: BTreeMap::new(),
            keyed_roots: HashMap::new(),
        };
        for (id, node) in dataflow.iter_enumerated() {
            if !roles.keyed_roots.contains_key(&id)
                && !never_keyed.contains(&id)
                && roles.can_save_inputs(node)
                && let Some(subplan) = KeyedSubplan::at(dataflow, consumers, id)
            {
                let root = subplan.root();
                let nodes = subplan.nodes.iter();
                roles.keyed_roots.extend(nodes.map(|&node| (node, root)));
                roles.keyed.insert(root, subplan);
            }
            let role = match roles.keyed_roots.get(&id) {
                Some(&root) if root == id => Role::Narrow,
                Some(_) => Role::Outside,
                None => roles.of_unkeyed(dataflow, node),
            };
            let is_divisible = match &node.kind {
                _ if roles.keyed.contains_key(&id) => true,
                NodeKind::Scan(scan) => has_cache && scan.changes_in_part,
                _ => is_by_segment(role) && roles.any_is_divisible(node.streamed_inputs()),
            };
            roles.of.push(role);
            roles.is_divisible.push(is_divisible);
        }
        roles
    }

    /// Whether a node is an output whose results are merged.
    pub(crate) fn has_partial_results(&self, dataflow: &Dataflow, node: NodeId) -> bool {
        self.of[node] == Role::Output && !dataflow[node].kind.makes_files_by_segment()
    }

    fn can_save_inputs(&self, node: &DataflowNode) -> bool {
        node.unrepeatable.is_none()
            && node.inputs.iter().all(|&id| is_by_segment(self.of[id]))
            && self.any_is_divisible(&node.inputs)
    }

    fn any_is_divisible(&self, nodes: &[NodeId]) -> bool {
        nodes.iter().any(|&node| self.is_divisible[node])
    }

    fn of_unkeyed(&mut self, dataflow: &Dataflow, node: &DataflowNode) -> Role {
        let inputs = node.streamed_inputs();
        let inputs_are = |role: Role| inputs.iter().all(|&input| self.of[input] == role);
        let are_narrow = inputs_are(Role::Narrow);
        if !are_narrow && !inputs_are(Role::Branch) {
            return Role::Outside;
        }
        match &node.kind {
            NodeKind::Scan(_) => Role::Narrow,
            NodeKind::Project(_) | NodeKind::Filter(_) | NodeKind::Each { .. } => {
                self.of[inputs[0]]
            }
            // The window above can then be redone by key, from the rows that are left.
            NodeKind::Top { is_partial, .. } if *is_partial && self.is_divisible[inputs[0]] => {
                self.of[inputs[0]]
            }
            NodeKind::Shared => Role::Branch,
            NodeKind::Union | NodeKind::Join(_) if are_narrow => Role::Narrow,
            NodeKind::Aggregate { .. } | NodeKind::Top { .. } => Role::Output,
            NodeKind::ProgramPerFile { .. } if !self.comes_from_result(dataflow, inputs[0]) => {
                Role::Output
            }
            NodeKind::WriteParts { partition_by, .. }
                if self.cut_results_by(dataflow, inputs[0], partition_by.clone().collect()) =>
            {
                Role::Output
            }
            _ => Role::Outside,
        }
    }

    fn comes_from_result(&self, dataflow: &Dataflow, node: NodeId) -> bool {
        let mut inputs = dataflow[node].streamed_inputs().iter();
        self.keyed.contains_key(&node) || inputs.any(|&it| self.comes_from_result(dataflow, it))
    }

    /// Has each result whose rows reach `node` cut its chunks by these columns of `node`. Returns
    /// false if one cannot. Each of its chunks would then give a part in every partition.
    fn cut_results_by(&mut self, dataflow: &Dataflow, node: NodeId, columns: Vec<usize>) -> bool {
        if columns.is_empty() {
            return true;
        }
        let mut pending = vec![(node, Some(columns))];
        while let Some((id, columns)) = pending.pop() {
            let Some(subplan) = self.keyed.get_mut(&id) else {
                let node = &dataflow[id];
                for &input in node.streamed_inputs() {
                    let below = |&column: &usize| node.input_column(dataflow, column);
                    let columns = columns.as_ref();
                    pending.push((input, columns.and_then(|it| it.iter().map(below).collect())));
                }
                continue;
            };
            match columns {
                Some(columns) if subplan.partition_by.is_empty() => subplan.partition_by = columns,
                Some(columns) if subplan.partition_by == columns => {}
                _ => return false,
            }
        }
        true
    }
}

fn is_by_segment(role: Role) -> bool {
    matches!(role, Role::Narrow | Role::Branch)
}
