//! Places the nodes of a diagram and routes its edges. Only this file knows the `dagre` crate.
//!
//! Dagre sorts the nodes into ranks, which are rows or columns with gaps between them.

use dagre::{EdgeLabel, LayoutOptions, NodeLabel, RankDir};
use index_vec::IndexVec;

use super::diagram::{Diagram, DiagramDirection, DiagramEdge, DiagramNodeId};

type DagreGraph = dagre::graph::Graph<NodeLabel, EdgeLabel>;

/// A position in pixels, from the top left.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct PixelPoint {
    pub(super) x: f64,
    pub(super) y: f64,
}

impl PixelPoint {
    pub(super) fn new(x: f64, y: f64) -> Self {
        Self { x, y }
    }

    pub(super) fn offset(self, x: f64, y: f64) -> Self {
        Self::new(self.x + x, self.y + y)
    }

    fn round(self) -> Self {
        Self::new(self.x.round(), self.y.round())
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct PixelSize {
    pub(super) width: f64,
    pub(super) height: f64,
}

impl PixelSize {
    fn grow_to_contain(&mut self, point: PixelPoint) {
        self.width = point.x.max(self.width);
        self.height = point.y.max(self.height);
    }
}

pub(super) struct DiagramLayout {
    pub(super) size: PixelSize,
    /// The top left corner of each node.
    pub(super) origins: IndexVec<DiagramNodeId, PixelPoint>,
    /// For each edge, the points between its ends that keep it clear of other nodes.
    pub(super) routes: Vec<Vec<PixelPoint>>,
}

impl DiagramLayout {
    /// Lays out a diagram whose nodes have these `sizes`, with `rank_gap` pixels between ranks.
    pub(super) fn new(
        diagram: &Diagram,
        sizes: &IndexVec<DiagramNodeId, PixelSize>,
        rank_gap: f64,
    ) -> Self {
        let graph = run_dagre(diagram, sizes, rank_gap);
        let mut size = PixelSize::default();
        let mut origins = IndexVec::new();
        for (id, &PixelSize { width, height }) in sizes.iter_enumerated() {
            let origin = centre(&graph, id)
                .offset(-width / 2.0, -height / 2.0)
                .round();
            size.grow_to_contain(origin.offset(width, height));
            origins.push(origin);
        }
        let mut routes = Vec::new();
        for edge in &diagram.edges {
            let route = route(&graph, edge, diagram.direction, rank_gap);
            for &point in &route {
                size.grow_to_contain(point);
            }
            routes.push(route);
        }
        Self {
            size,
            origins,
            routes,
        }
    }
}

fn run_dagre(
    diagram: &Diagram,
    sizes: &IndexVec<DiagramNodeId, PixelSize>,
    rank_gap: f64,
) -> DagreGraph {
    let mut graph = DagreGraph::new();
    for (id, size) in sizes.iter_enumerated() {
        let label = NodeLabel {
            width: size.width,
            height: size.height,
            ..NodeLabel::default()
        };
        graph.set_node(id.to_string(), Some(label));
    }
    for edge in &diagram.edges {
        let label = Some(EdgeLabel::default());
        graph.set_edge(edge.from.to_string(), edge.to.to_string(), label, None);
    }
    let (rankdir, nodesep) = match diagram.direction {
        DiagramDirection::LeftToRight => (RankDir::LR, 14.0),
        DiagramDirection::TopToBottom => (RankDir::TB, 28.0),
    };
    let options = LayoutOptions {
        rankdir,
        nodesep,
        ranksep: rank_gap,
        tie_keep_first: true,
        ..LayoutOptions::default()
    };
    dagre::layout(&mut graph, Some(options));
    graph
}

fn centre(graph: &DagreGraph, id: DiagramNodeId) -> PixelPoint {
    match graph.node(&id.to_string()) {
        Some(&NodeLabel {
            x: Some(x),
            y: Some(y),
            ..
        }) => PixelPoint::new(x, y),
        _ => PixelPoint::default(),
    }
}

/// The points at which an edge enters and leaves each rank that it crosses.
///
/// Between the edge's two ends, dagre's points lie by turns in the middle of a gap and in the
/// middle of a rank. A curve through those could cut the corner of a node. Going straight across
/// each rank makes the edge bend only in the gaps.
fn route(
    graph: &DagreGraph,
    edge: &DiagramEdge,
    direction: DiagramDirection,
    rank_gap: f64,
) -> Vec<PixelPoint> {
    let Some(label) = graph.edge(&edge.from.to_string(), &edge.to.to_string(), None) else {
        return Vec::new();
    };
    let [_, between_ends @ .., _] = &label.points[..] else {
        return Vec::new();
    };
    let half_gap = rank_gap / 2.0;
    let mut route = Vec::new();
    for [gap_before, rank, gap_after] in between_ends.array_windows().step_by(2) {
        let crossing = match direction {
            DiagramDirection::LeftToRight => [
                PixelPoint::new(gap_before.x + half_gap, rank.y),
                PixelPoint::new(gap_after.x - half_gap, rank.y),
            ],
            DiagramDirection::TopToBottom => [
                PixelPoint::new(rank.x, gap_before.y + half_gap),
                PixelPoint::new(rank.x, gap_after.y - half_gap),
            ],
        };
        route.extend(crossing.map(PixelPoint::round));
    }
    route
}
