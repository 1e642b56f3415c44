//! The operators that treat each key apart, and what can be redone together with them.
//!
//! For such an operator, and any set `D` that holds all the keys whose rows have changed:
//!
//! ```text
//! new result = (old result without the keys in D) + operator(inputs, only the keys in D)
//! ```
//!
//! Some need not see the old input of a key that has only gained rows. They *fold* those rows into
//! their last result:
//!
//! ```text
//! operator(old input + new rows) = operator(old result + new rows)
//! ```

use std::collections::BTreeSet;
use std::ops::Range;

use flumen_base::{ContentHash, Result, digest};
use index_vec::IndexVec;

use crate::dataflow::{Dataflow, Expression, NodeId, NodeKind};

/// An operator that is redone by key, with the filters, projections and windows above it that keep
/// its keys apart. The rows of the last of these, the *root*, are saved as its *result*.
#[derive(Clone, Debug)]
pub struct KeyedSubplan {
    /// The operator, and then each node above it up to the root.
    pub nodes: Vec<NodeId>,
    /// For each column of the operator, where it is among the root's. The keys' columns all are.
    pub positions: Vec<Option<usize>>,
    /// The root's columns that are saved, in ascending order.
    pub saved: Vec<usize>,
    /// The root's columns by which a sink above it is partitioned.
    pub partition_by: Vec<usize>,
    /// Whether the result can stand for the input that it was computed from. It then has all the
    /// columns of the operator.
    pub folds: bool,
    /// Whether its rows become parts of a folder, so that a change costs more than to read a chunk.
    pub makes_parts: bool,
    /// For each column of the root, the input's column that it still is.
    passed: Vec<Option<InputColumn>>,
    /// The inputs' columns that are used for more than to order rows or to be passed on.
    computed_with: BTreeSet<InputColumn>,
    /// The keys, over the root's columns.
    keys: Vec<Expression>,
}

/// A column of one of an operator's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct InputColumn {
    /// Which input.
    pub input: usize,
    /// Which of its columns.
    pub column: usize,
}

impl KeyedSubplan {
    /// The subplan that starts at `operator`, if that has keys: one that folds, unless a larger one
    /// is worth more.
    pub(crate) fn at(
        dataflow: &Dataflow,
        consumers: &IndexVec<NodeId, Vec<NodeId>>,
        operator: NodeId,
    ) -> Option<Self> {
        let largest = Self::largest(dataflow, consumers, operator)?;
        let sinks = folder_sinks(dataflow, consumers, largest.root());
        let is_partitioned = sinks.iter().any(|partition_by| !partition_by.is_empty());
        let mut subplan = match largest.folding_nodes(dataflow, is_partitioned) {
            Some(nodes) => Self::folding(dataflow, nodes)?,
            None => largest,
        };
        subplan.makes_parts = !sinks.is_empty();
        Some(subplan)
    }

    /// The leading nodes that fold, if it is better to leave the others to the next pipeline.
    fn folding_nodes(&self, dataflow: &Dataflow, is_partitioned: bool) -> Option<&[NodeId]> {
        let kind = |node: &NodeId| &dataflow[*node].kind;
        let is_project = |node: &NodeId| matches!(kind(node), NodeKind::Project(_));
        let (folding, rest) = match kind(&self.operator()) {
            // An aggregate's old input is saved in compact form, so a smaller result counts more.
            NodeKind::Aggregate { folds: true, .. } if self.nodes[1..].iter().all(is_project) => {
                self.nodes.split_at(1)
            }
            NodeKind::Window(window) if window.is_top => self.nodes.split_at_checked(2)?,
            _ => return None,
        };
        // Chunks can be cut only by columns that the result has.
        let computes = |node: &NodeId| match kind(node) {
            NodeKind::Project(expressions) => expressions.iter().any(|it| it.as_column().is_none()),
            other => matches!(other, NodeKind::Window(_)),
        };
        (!(is_partitioned && rest.iter().any(computes))).then_some(folding)
    }

    fn folding(dataflow: &Dataflow, nodes: &[NodeId]) -> Option<Self> {
        let mut subplan = Self::of_operator(dataflow, nodes[0])?;
        for &node in &nodes[1..] {
            subplan.extend(&dataflow[node].kind);
        }
        subplan.nodes = nodes.to_vec();
        subplan.saved = (0..subplan.passed.len()).collect();
        subplan.folds = true;
        Some(subplan)
    }

    fn largest(
        dataflow: &Dataflow,
        consumers: &IndexVec<NodeId, Vec<NodeId>>,
        operator: NodeId,
    ) -> Option<Self> {
        let mut subplan = Self::of_operator(dataflow, operator)?;
        while let [consumer] = consumers[subplan.root()][..] {
            let node = &dataflow[consumer];
            if node.unrepeatable.is_none() && subplan.extend(&node.kind) {
                subplan.nodes.push(consumer);
                continue;
            }
            // A projection that drops the keys stays outside, and nothing else needs saving.
            if let NodeKind::Project(expressions) = &node.kind {
                let used = expressions.iter().flat_map(Expression::columns).copied();
                subplan.saved = Vec::from_iter(BTreeSet::from_iter(used));
                return Some(subplan);
            }
            break;
        }
        subplan.saved = (0..subplan.passed.len()).collect();
        Some(subplan)
    }

    fn of_operator(dataflow: &Dataflow, operator: NodeId) -> Option<Self> {
        let node = &dataflow[operator];
        let columns_of = |input: usize| {
            let columns = 0..dataflow[node.inputs[input]].columns;
            columns.map(move |column| Some(InputColumn { input, column }))
        };
        let mut subplan = Self {
            nodes: vec![operator],
            positions: (0..node.columns).map(Some).collect(),
            saved: Vec::new(),
            partition_by: Vec::new(),
            folds: false,
            makes_parts: false,
            passed: Vec::new(),
            computed_with: BTreeSet::new(),
            keys: Vec::new(),
        };
        match &node.kind {
            NodeKind::Aggregate { keys, .. } => {
                subplan.keys = (0..*keys).map(Expression::Column).collect();
            }
            NodeKind::CoGroup { keys, .. } => {
                subplan.keys = (0..keys[0].len()).map(Expression::Column).collect();
            }
            NodeKind::Window(window) => {
                subplan.passed = columns_of(0).collect();
                subplan.keys = window.keys.clone();
                subplan.extend(&node.kind);
            }
            NodeKind::WideJoin(join) => {
                subplan.passed = columns_of(0).chain(columns_of(1)).collect();
                subplan.compute(&join.conditions);
                let both = std::mem::take(&mut subplan.passed);
                let output = join.output.iter();
                subplan.passed = output.map(|&at| *both.get(at)?).collect();
                subplan.keys = join.result_keys.clone();
            }
            _ => {}
        }
        subplan.passed.resize(node.columns, None);
        (!subplan.keys.is_empty()).then_some(subplan)
    }

    /// Takes in the node above the root, if each key's rows stay apart and can still be told.
    fn extend(&mut self, node: &NodeKind) -> bool {
        match node {
            NodeKind::Filter(conditions) => self.compute(conditions),
            NodeKind::Window(window) if self.keys.iter().all(|key| window.keys.contains(key)) => {
                self.compute(&window.keys);
                self.compute(&window.arguments);
                self.compute(window.order.iter().filter(|key| key.as_column().is_none()));
                self.passed.extend(vec![None; window.results]);
            }
            NodeKind::Project(expressions) => return self.project(expressions),
            _ => return false,
        }
        true
    }

    fn project(&mut self, expressions: &[Expression]) -> bool {
        let moved = |column| {
            let mut kept = expressions.iter().map(Expression::as_column);
            kept.position(|kept| kept == Some(column))
        };
        let Some(keys) = self.keys.iter().map(|key| key.moved(moved)).collect() else {
            return false;
        };
        self.keys = keys;
        self.compute(expressions.iter().filter(|it| it.as_column().is_none()));
        for position in &mut self.positions {
            *position = position.and_then(moved);
        }
        let passed = |expression: &Expression| self.passed[expression.as_column()?];
        self.passed = expressions.iter().map(passed).collect();
        true
    }

    fn compute<'a>(&mut self, expressions: impl IntoIterator<Item = &'a Expression>) {
        let columns = expressions.into_iter().flat_map(Expression::columns);
        self.computed_with
            .extend(columns.filter_map(|&column| self.passed[column]));
    }

    /// The node that treats each key apart.
    pub fn operator(&self) -> NodeId {
        self.nodes[0]
    }

    /// The node whose rows are saved.
    pub fn root(&self) -> NodeId {
        self.nodes[self.nodes.len() - 1]
    }

    /// For each saved column, the input's column that it still is.
    pub fn saved_input_columns(&self) -> Vec<Option<InputColumn>> {
        self.saved.iter().map(|&at| self.passed[at]).collect()
    }

    /// The columns of one input whose values, and not only their order, can change the result.
    pub(crate) fn computed_with(&self, input: usize) -> impl Iterator<Item = usize> {
        let of_input = self.computed_with.iter();
        of_input.filter_map(move |used| (used.input == input).then_some(used.column))
    }

    /// A hash of what the nodes make of their inputs, and of how that is saved.
    pub fn fingerprint(&self, dataflow: &Dataflow) -> Result<ContentHash> {
        let mut kinds: Vec<&NodeKind> = self.nodes.iter().map(|&id| &dataflow[id].kind).collect();
        // An aggregate's input is its partial results, so their fingerprint says what it computes.
        // Its own expressions would add how the planner happens to number the columns.
        if matches!(kinds[0], NodeKind::Aggregate { .. }) {
            kinds.remove(0);
        }
        digest(&(kinds, &self.saved, &self.partition_by))
    }
}

/// The `partition_by` of each folder that the rows of a node stream into.
fn folder_sinks<'a>(
    dataflow: &'a Dataflow,
    consumers: &IndexVec<NodeId, Vec<NodeId>>,
    node: NodeId,
) -> Vec<&'a Range<usize>> {
    let mut sinks = Vec::new();
    // Consumers have higher ids, so taking the lowest first visits each node once.
    let mut pending = BTreeSet::from_iter(&consumers[node]);
    while let Some(&node) = pending.pop_first() {
        use NodeKind::{Each, Filter, Join, Project, Shared, Union, WriteParts};
        match &dataflow[node].kind {
            WriteParts { partition_by, .. } => sinks.push(partition_by),
            Project(_) | Filter(_) | Each { .. } | Shared | Union | Join(_) => {
                pending.extend(&consumers[node]);
            }
            _ => {}
        }
    }
    sinks
}
