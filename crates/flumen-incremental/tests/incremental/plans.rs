//! Builds dataflows by hand. A recipe is the hash of a word.

use flumen_base::ContentHash;
use flumen_incremental::{
    Dataflow, DataflowNode, Expression, JoinNode, NodeId, NodeKind, Obstacle, ScanColumn, ScanNode,
};

pub fn recipe(word: &str) -> ContentHash {
    ContentHash::of_bytes(word.as_bytes())
}

pub fn field(index: usize) -> ScanColumn {
    ScanColumn::Field {
        index,
        recipe: recipe("int"),
    }
}

pub fn call(function: &str, columns: &[usize]) -> Expression {
    Expression::Computed {
        recipe: recipe(function),
        columns: columns.to_vec(),
    }
}

pub fn columns(indices: &[usize]) -> Vec<Expression> {
    indices.iter().copied().map(Expression::Column).collect()
}

/// A scan of these columns, with no conditions.
pub fn scan(columns: &[ScanColumn]) -> ScanNode {
    ScanNode {
        recipe: recipe("scan"),
        columns: columns.to_vec(),
        conditions: Vec::new(),
        tested: Vec::new(),
        checked: Default::default(),
    }
}

pub fn aggregate(function: &str, arguments: &[usize]) -> NodeKind {
    NodeKind::Aggregate {
        recipe: recipe(function),
        arguments: columns(arguments),
    }
}

pub fn parts() -> NodeKind {
    NodeKind::WriteParts {
        recipe: recipe("out/"),
        columns: 1,
    }
}

/// A join that streams its first input, where each side has two columns.
pub fn join() -> JoinNode {
    JoinNode {
        recipe: recipe("inner"),
        streamed: 0,
        small_columns: 2,
        conditions: columns(&[0, 2]),
        output: vec![0, 1, 2, 3],
    }
}

#[derive(Default)]
pub struct PlanBuilder(pub Dataflow);

impl PlanBuilder {
    pub fn add(&mut self, kind: NodeKind, inputs: &[NodeId]) -> NodeId {
        self.0.push(DataflowNode {
            kind,
            inputs: inputs.to_vec(),
            unrepeatable: None,
        })
    }

    /// A scan of two fields.
    pub fn scan(&mut self) -> NodeId {
        self.add(NodeKind::Scan(scan(&[field(0), field(1)])), &[])
    }

    pub fn opaque(&mut self, obstacle: Obstacle, input: NodeId) -> NodeId {
        self.add(NodeKind::Opaque(obstacle), &[input])
    }
}
