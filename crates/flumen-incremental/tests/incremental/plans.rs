//! Builds dataflows by hand. A recipe is the hash of a word.

use flumen_base::ContentHash;
use flumen_incremental::{
    Dataflow, DataflowNode, Expression, JoinNode, NodeId, NodeKind, Obstacle, PlanFingerprint,
    ScanColumn, ScanNode, Strategies, WindowNode,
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
        source: "in.csv".into(),
        changes_in_part: false,
    }
}

pub fn aggregate(function: &str, arguments: &[usize]) -> NodeKind {
    NodeKind::Aggregate {
        recipe: recipe(function),
        arguments: columns(arguments),
        keys: 1,
        has_sets: false,
        folds: false,
    }
}

/// One window function over two columns, which is partitioned by these.
pub fn window(keys: &[usize]) -> NodeKind {
    NodeKind::Window(WindowNode {
        recipe: recipe("row_number"),
        keys: columns(keys),
        order: columns(&[1]),
        arguments: Vec::new(),
        results: 1,
        is_top: false,
    })
}

pub fn parts() -> NodeKind {
    NodeKind::WriteParts {
        recipe: recipe("out/"),
        partition_by: 1..1,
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
        let input_columns = inputs.first().map_or(0, |&input| self.0[input].columns);
        let columns = match &kind {
            NodeKind::Scan(scan) => scan.columns.len(),
            NodeKind::Project(expressions) => expressions.len(),
            NodeKind::Each { results, .. } => input_columns + results,
            NodeKind::Window(window) => input_columns + window.results,
            NodeKind::Join(join) => join.output.len(),
            NodeKind::Aggregate { keys, .. } => keys + 1,
            _ => input_columns,
        };
        self.0.push(DataflowNode {
            columns,
            kind,
            inputs: inputs.to_vec(),
            unrepeatable: None,
        })
    }

    /// A scan of two fields.
    pub fn scan(&mut self) -> NodeId {
        self.add(NodeKind::Scan(scan(&[field(0), field(1)])), &[])
    }

    /// A scan of two fields of a glob.
    pub fn scan_of_glob(&mut self) -> NodeId {
        let glob = ScanNode {
            changes_in_part: true,
            ..scan(&[field(0), field(1)])
        };
        self.add(NodeKind::Scan(glob), &[])
    }

    pub fn fingerprint(&self, scan: NodeId, output: NodeId) -> PlanFingerprint {
        let strategies = Strategies::choose(&self.0, true);
        PlanFingerprint::new(&self.0, &strategies, scan, output.into()).unwrap()
    }

    pub fn opaque(&mut self, obstacle: Obstacle, input: NodeId) -> NodeId {
        self.add(NodeKind::Opaque(obstacle), &[input])
    }
}
