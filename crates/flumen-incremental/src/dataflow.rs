//! A logical plan, reduced to what reuse depends on.
//!
//! What an operator or an expression does is given as a *recipe*: an opaque hash, which the planner
//! makes equal only for things that compute the same. No recipe holds the name of a column.

use std::collections::BTreeSet;

use flumen_base::ContentHash;
use index_vec::{IndexVec, define_index_type};

use crate::obstacle::Obstacle;

define_index_type! {
    /// A node's place in its [`Dataflow`].
    pub struct NodeId = u32;
}

/// The nodes of the plans that run together, inputs first. Only a [`NodeKind::Shared`] has more
/// than one consumer.
pub type Dataflow = IndexVec<NodeId, DataflowNode>;

/// One operator of the logical plan.
#[derive(Clone, Debug)]
pub struct DataflowNode {
    /// What it does.
    pub kind: NodeKind,
    /// The nodes whose rows it takes.
    pub inputs: Vec<NodeId>,
    /// Why another run might get other rows from the same input, if it might.
    pub unrepeatable: Option<Obstacle>,
}

/// The kinds of operator that reuse tells apart. Expressions are over the input's columns.
#[derive(Clone, Debug)]
pub enum NodeKind {
    /// Reads a source that has segments, and that a later run can read again.
    Scan(ScanNode),
    /// Any other leaf, such as rows from memory or from standard input.
    Rows,
    /// Computes these columns.
    Project(Vec<Expression>),
    /// Keeps the rows that pass all these conditions.
    Filter(Vec<Expression>),
    /// Applies an operation to each row, which may drop, repeat or reject it.
    Each {
        /// The operation.
        recipe: ContentHash,
        /// What the operation sees.
        arguments: Vec<Expression>,
        /// How many columns it appends.
        results: usize,
    },
    /// Passes its input on to several consumers.
    Shared,
    /// Yields the rows of each input.
    Union,
    /// A join that streams one side past the other, which is small enough to be given whole to
    /// every task. Any other join is [`Opaque`](Self::Opaque).
    Join(JoinNode),
    /// An aggregate. The states that it makes of any shares of its input can be merged.
    Aggregate {
        /// The functions, and which of `arguments` each takes.
        recipe: ContentHash,
        /// The keys, and the arguments of the functions.
        arguments: Vec<Expression>,
    },
    /// Keeps the first rows of each group. The first rows of all are among those of the shares.
    Top {
        /// The count, and the directions of the order.
        recipe: ContentHash,
        /// The keys of the groups, and of the order.
        keys: Vec<Expression>,
    },
    /// Writes each task's rows as parts of a folder.
    WriteParts {
        /// The folder, the format and the fields.
        recipe: ContentHash,
        /// How many of the input's leading columns are written.
        columns: usize,
    },
    /// Keeps each partition as it is, for a reader outside the plan, such as an action.
    Collect,
    /// Needs all of its input whenever any of it changes.
    Opaque(Obstacle),
}

/// An expression over some columns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expression {
    /// The column at this index, unchanged.
    Column(usize),
    /// Anything else.
    Computed {
        /// The expression, with a blank for each column.
        recipe: ContentHash,
        /// The columns that fill the blanks, in order.
        columns: Vec<usize>,
    },
}

/// A scan.
#[derive(Clone, Debug)]
pub struct ScanNode {
    /// How it treats bad rows, and any setting that changes values.
    pub recipe: ContentHash,
    /// The columns that it yields.
    pub columns: Vec<ScanColumn>,
    /// The conditions that it applies as it reads. They are over `tested`.
    pub conditions: Vec<Expression>,
    /// The columns that the conditions look at.
    pub tested: Vec<ScanColumn>,
    /// Further fields in which a bad value would be noticed.
    pub checked: BTreeSet<usize>,
}

/// A column of a scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum ScanColumn {
    /// A field of the source.
    Field {
        /// Its index in the source's schema.
        index: usize,
        /// Its name and type.
        recipe: ContentHash,
    },
    /// The row's [`SegmentId`](flumen_tables::SegmentId), which changes as other segments come and
    /// go.
    SegmentId,
    /// The row's [`SplitId`](flumen_tables::SplitId), which differs from run to run.
    SplitId,
    /// Something that the segment alone decides, such as the row's offset.
    WithinSegment(ContentHash),
}

/// A join with a small side.
#[derive(Clone, Debug)]
pub struct JoinNode {
    /// The kind of join, its rule for nulls, and the types of the small side's columns.
    pub recipe: ContentHash,
    /// Which of the two inputs is streamed. The other is the small side.
    pub streamed: usize,
    /// How many columns the small side has.
    pub small_columns: usize,
    /// The keys and the filter, over the columns of the first input and then those of the second.
    pub conditions: Vec<Expression>,
    /// The columns that it yields, counted likewise. A further one is the mark of a mark join.
    pub output: Vec<usize>,
}

impl DataflowNode {
    /// The inputs whose rows pass through the node, which is all but a join's small side.
    pub fn streamed_inputs(&self) -> &[NodeId] {
        match &self.kind {
            NodeKind::Join(join) => &self.inputs[join.streamed..=join.streamed],
            _ => &self.inputs,
        }
    }

    /// The small side of a join.
    pub fn small_side(&self) -> Option<NodeId> {
        match &self.kind {
            NodeKind::Join(join) => Some(self.inputs[1 - join.streamed]),
            _ => None,
        }
    }
}

/// For each node, the nodes that take its rows.
pub(crate) fn consumers(dataflow: &Dataflow) -> IndexVec<NodeId, Vec<NodeId>> {
    let mut consumers = IndexVec::from_vec(vec![Vec::new(); dataflow.len()]);
    for (id, node) in dataflow.iter_enumerated() {
        for &input in &node.inputs {
            consumers[input].push(id);
        }
    }
    consumers
}
