//! A logical plan, reduced to what reuse depends on.
//!
//! What an operator or an expression does is given as a *recipe*: an opaque hash, which the planner
//! makes equal only for things that compute the same. No recipe holds the name of a column.

use std::collections::BTreeSet;
use std::ops::Range;

use flumen_base::ContentHash;
use index_vec::{IndexVec, define_index_type};
use serde::Serialize;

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
    /// How many columns it yields.
    pub columns: usize,
    /// Why another run might get other rows from the same input, if it might.
    pub unrepeatable: Option<Obstacle>,
}

/// The kinds of operator that reuse tells apart. Expressions are over the input's columns.
#[derive(Clone, Debug, Serialize)]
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
        /// Whether it may take far longer than reading its results, as a Python function may.
        is_costly: bool,
    },
    /// Passes its input on to several consumers.
    Shared,
    /// Yields the rows of each input.
    Union,
    /// A join that streams one side past the other, which is small enough to be given whole to
    /// every task.
    Join(JoinNode),
    /// Any other join that has keys.
    WideJoin(WideJoinNode),
    /// Appends the values of window functions.
    Window(WindowNode),
    /// Hands a user's Buffer the rows of each key. Its result starts with the keys.
    CoGroup {
        /// The Buffer, and which columns it gets in which order.
        recipe: ContentHash,
        /// The keys of each input.
        keys: Vec<Vec<Expression>>,
    },
    /// An aggregate. The states that it makes of any shares of its input can be merged.
    Aggregate {
        /// The functions, and which of `arguments` each takes.
        recipe: ContentHash,
        /// The keys, and the arguments of the functions.
        arguments: Vec<Expression>,
        /// How many of the result's leading columns are keys that it treats apart.
        keys: usize,
        /// Whether it has grouping sets. Otherwise its keys are the first `arguments`.
        has_sets: bool,
        /// Whether each of its values can be merged with further states, as a count or a sum can.
        folds: bool,
    },
    /// Keeps the first rows of each group. The first rows of all are among those of the shares.
    Top {
        /// The count, and the directions of the order.
        recipe: ContentHash,
        /// The keys of the groups, and of the order.
        keys: Vec<Expression>,
        /// Whether it only thins the rows out, for a window above it to finish.
        is_partial: bool,
    },
    /// Writes each task's rows as parts of a folder.
    WriteParts {
        /// The folder, the format and the fields.
        recipe: ContentHash,
        /// The columns that become folders. Those before them are the files' fields, and those
        /// after them are not written.
        partition_by: Range<usize>,
    },
    /// Streams the rows of each segment through a program, and keeps what that prints.
    ProgramPerFile {
        /// The program, its arguments, the files that those name, and the fields that it is given.
        recipe: ContentHash,
    },
    /// Keeps each partition as it is, for a reader outside the plan, such as an action.
    Collect,
    /// Needs all of its input whenever any of it changes.
    Opaque(Obstacle),
}

/// An expression over some columns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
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
#[derive(Clone, Debug, Serialize)]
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
    /// The source's name.
    pub source: String,
    /// Whether the source has several segments, or may come to.
    pub changes_in_part: bool,
}

/// A column of a scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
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
#[derive(Clone, Debug, Serialize)]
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

/// A join that needs both of its sides partitioned by their keys.
#[derive(Clone, Debug, Serialize)]
pub struct WideJoinNode {
    /// The kind of join, and its rule for nulls.
    pub recipe: ContentHash,
    /// The keys of each input, over its own columns.
    pub keys: [Vec<Expression>; 2],
    /// As [`JoinNode::conditions`].
    pub conditions: Vec<Expression>,
    /// As [`JoinNode::output`].
    pub output: Vec<usize>,
    /// What tells the key of a row that it yields, over those rows' columns.
    pub result_keys: Vec<Expression>,
}

/// Some window functions.
#[derive(Clone, Debug, Serialize)]
pub struct WindowNode {
    /// The functions, their frames, and which of the expressions each takes.
    pub recipe: ContentHash,
    /// What all of them are partitioned by.
    pub keys: Vec<Expression>,
    /// What they order by, where only the order counts and not the distance.
    pub order: Vec<Expression>,
    /// All their other expressions.
    pub arguments: Vec<Expression>,
    /// How many columns they append.
    pub results: usize,
    /// Whether it only ranks rows, for a filter above it that keeps the first of each group. A row
    /// that this drops stays dropped, whatever rows are added.
    pub is_top: bool,
}

impl NodeKind {
    /// Whether the user can tell if it does not run by segment, from the files that it makes.
    pub(crate) fn makes_files_by_segment(&self) -> bool {
        matches!(self, Self::WriteParts { .. } | Self::ProgramPerFile { .. })
    }

    /// Why a node of this kind needs all its input, where it does.
    pub fn obstacle(&self) -> Obstacle {
        match self {
            Self::Opaque(obstacle) => *obstacle,
            Self::Join(_) | Self::WideJoin(_) => Obstacle::Join,
            Self::CoGroup { .. } => Obstacle::Regroup,
            Self::Window(_) => Obstacle::Window,
            Self::Aggregate { .. } | Self::Top { .. } => Obstacle::TooLarge,
            Self::ProgramPerFile { .. } => Obstacle::Command,
            Self::Union => Obstacle::Union,
            _ => Obstacle::Materialise,
        }
    }
}

impl Expression {
    /// The column that it is, if it is no more than that.
    pub fn as_column(&self) -> Option<usize> {
        match self {
            Self::Column(index) => Some(*index),
            Self::Computed { .. } => None,
        }
    }

    /// The columns that it reads.
    pub fn columns(&self) -> &[usize] {
        match self {
            Self::Column(index) => std::slice::from_ref(index),
            Self::Computed { columns, .. } => columns,
        }
    }

    /// The same expression over columns that have moved, unless one that it reads is gone.
    pub fn moved(&self, new_index: impl Fn(usize) -> Option<usize>) -> Option<Self> {
        Some(match self {
            Self::Column(index) => Self::Column(new_index(*index)?),
            Self::Computed { recipe, columns } => Self::Computed {
                recipe: *recipe,
                columns: columns
                    .iter()
                    .map(|&at| new_index(at))
                    .collect::<Option<_>>()?,
            },
        })
    }
}

impl DataflowNode {
    /// The column of its streamed inputs that a column of a narrow node still is.
    pub(crate) fn input_column(&self, dataflow: &Dataflow, column: usize) -> Option<usize> {
        let width = dataflow[*self.streamed_inputs().first()?].columns;
        let column = match &self.kind {
            NodeKind::Project(expressions) => expressions[column].as_column()?,
            NodeKind::Join(join) if join.streamed == 0 => join.output[column],
            NodeKind::Join(join) => join.output[column].checked_sub(join.small_columns)?,
            _ => column,
        };
        (column < width).then_some(column)
    }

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
