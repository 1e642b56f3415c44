//! Where the boxes and arrows of a graph go. Only this file knows dagre.

use dagre::{EdgeLabel, LayoutOptions, NodeLabel, RankDir};

use super::Graph;

pub(super) type Point = (f64, f64);

pub(super) struct Layout {
    pub(super) size: Point,
    /// The top left corner of each node.
    pub(super) corners: Vec<Point>,
    /// For each edge, the points between its two nodes that it must pass through to keep clear of the others.
    pub(super) routes: Vec<Vec<Point>>,
}

/// `gap` is the least distance between a node and the next along an edge.
pub(super) fn layout(graph: &Graph, sizes: &[Point], gap: f64) -> Layout {
    let mut placed = dagre::graph::Graph::<NodeLabel, EdgeLabel>::new();
    for (node, &(width, height)) in sizes.iter().enumerate() {
        placed.set_node(
            node.to_string(),
            Some(NodeLabel {
                width,
                height,
                ..NodeLabel::default()
            }),
        );
    }
    for edge in &graph.edges {
        placed.set_edge(
            edge.from.to_string(),
            edge.to.to_string(),
            Some(EdgeLabel::default()),
            None,
        );
    }
    let (rankdir, nodesep) = if graph.is_sideways {
        (RankDir::LR, 14.0)
    } else {
        (RankDir::TB, 28.0)
    };
    let options = LayoutOptions {
        rankdir,
        nodesep,
        ranksep: gap,
        tie_keep_first: true,
        ..LayoutOptions::default()
    };
    dagre::layout(&mut placed, Some(options));

    let corner = |(node, (width, height)): (usize, &Point)| {
        let (x, y) = placed
            .node(&node.to_string())
            .and_then(|node| node.x.zip(node.y))
            .unwrap_or_default();
        ((x - width / 2.0).round(), (y - height / 2.0).round())
    };
    let route = |edge: &super::Edge| {
        let points = placed
            .edge(&edge.from.to_string(), &edge.to.to_string(), None)
            .map_or(&[][..], |edge| &edge.points);
        // Between its ends, points lie by turns in the middle of a gap and of a rank. It may bend only in the gaps.
        let ranks = points
            .get(1..points.len().saturating_sub(1))
            .unwrap_or_default()
            .array_windows()
            .step_by(2);
        let across = ranks.flat_map(|[before, rank, after]| match graph.is_sideways {
            true => [
                (before.x + gap / 2.0, rank.y),
                (after.x - gap / 2.0, rank.y),
            ],
            false => [
                (rank.x, before.y + gap / 2.0),
                (rank.x, after.y - gap / 2.0),
            ],
        });
        across.map(|(x, y)| (x.round(), y.round())).collect()
    };
    let corners: Vec<Point> = sizes.iter().enumerate().map(corner).collect();
    let routes: Vec<Vec<Point>> = graph.edges.iter().map(route).collect();
    let far_corners = corners
        .iter()
        .zip(sizes)
        .map(|((x, y), (width, height))| (x + width, y + height));
    let size = far_corners
        .chain(routes.concat())
        .fold((0.0, 0.0), |(right, bottom), (x, y)| {
            (x.max(right), y.max(bottom))
        });
    Layout {
        size,
        corners,
        routes,
    }
}
