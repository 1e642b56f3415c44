//! Arranges diagrams in an SVG image, which `templates/picture.svg` then renders.

use askama::Template;
use index_vec::IndexVec;

use super::diagram::{Diagram, DiagramDirection, DiagramNodeId};
use super::layout::{DiagramLayout, PixelPoint, PixelSize};
use super::svg_node::{LINE_HEIGHT, SvgNode, text_width};
use super::svg_path::{arrow, track_lines};
use crate::format::printable;

pub(crate) const STYLE: &str = include_str!("picture.css");

// These lengths are in pixels.
const MARGIN: f64 = 20.0;
const HEADING_HEIGHT: f64 = 30.0;
const COLUMN_GAP: f64 = 50.0;
const ROW_GAP: f64 = 40.0;
/// The margin of an inline image, which leaves room for the ring around a focused node.
const INLINE_MARGIN: f64 = 4.0;

/// How much wider a heading's font is than the nodes' font.
const HEADING_SCALE: f64 = 1.2;

#[derive(Template)]
#[template(path = "picture.svg")]
pub(crate) struct SvgImage {
    size: PixelSize,
    panels: Vec<SvgPanel>,
    /// A file of its own needs a style sheet, a background and headings. A page has those already.
    is_standalone: bool,
}

impl SvgImage {
    /// An SVG file with rows of diagrams, each under its title.
    pub(crate) fn standalone(rows: &[Vec<Diagram>]) -> Self {
        let mut panels = Vec::new();
        let mut right: f64 = 0.0;
        let mut top = MARGIN;
        for row in rows {
            let mut left = MARGIN;
            let mut row_height: f64 = 0.0;
            for diagram in row {
                let panel = SvgPanel::new(diagram, PixelPoint::new(left, top + HEADING_HEIGHT));
                let heading_width = text_width(&panel.title) * HEADING_SCALE;
                let width = panel.size.width.max(heading_width);
                right = right.max(left + width);
                row_height = row_height.max(panel.size.height);
                left += width + COLUMN_GAP;
                panels.push(panel);
            }
            top += HEADING_HEIGHT + row_height + ROW_GAP;
        }
        let size = PixelSize {
            width: right.ceil() + MARGIN,
            height: top - ROW_GAP + MARGIN,
        };
        Self {
            size,
            panels,
            is_standalone: true,
        }
    }

    /// One diagram, for a page that includes [`STYLE`].
    pub(crate) fn inline(diagram: &Diagram) -> Self {
        let panel = SvgPanel::new(diagram, PixelPoint::new(INLINE_MARGIN, INLINE_MARGIN));
        let size = PixelSize {
            width: panel.size.width + 2.0 * INLINE_MARGIN,
            height: panel.size.height + 2.0 * INLINE_MARGIN,
        };
        Self {
            size,
            panels: vec![panel],
            is_standalone: false,
        }
    }
}

/// One diagram, laid out. Positions within the panel are relative to its `origin`.
struct SvgPanel {
    title: String,
    origin: PixelPoint,
    size: PixelSize,
    nodes: IndexVec<DiagramNodeId, SvgNode>,
    edges: Vec<SvgEdge>,
    captions: Vec<SvgCaption>,
}

struct SvgEdge {
    class: &'static str,
    path: String,
}

/// The word `wide` or `narrow`, below a stage.
#[derive(PartialEq)]
struct SvgCaption {
    position: PixelPoint,
    text: &'static str,
}

impl SvgPanel {
    fn new(diagram: &Diagram, origin: PixelPoint) -> Self {
        let mut nodes: IndexVec<_, SvgNode> = diagram.nodes.iter().map(SvgNode::new).collect();
        let shows_stages = nodes.iter().any(|node| !node.tracks.is_empty());
        if shows_stages {
            // With equal widths, the tracks of one stage lie straight above those of the next.
            let widest = nodes.iter().map(|node| node.size.width).fold(0.0, f64::max);
            for node in &mut nodes {
                node.size.width = widest;
            }
        }
        let rank_gap = match diagram.direction {
            DiagramDirection::LeftToRight => 64.0,
            DiagramDirection::TopToBottom if shows_stages => 48.0,
            DiagramDirection::TopToBottom => 30.0,
        };
        let sizes = nodes.iter().map(|node| node.size).collect();
        let layout = DiagramLayout::new(diagram, &sizes, rank_gap);
        for (node, origin) in nodes.iter_mut().zip(layout.origins) {
            node.origin = origin;
        }

        let mut edges = Vec::new();
        let mut captions = Vec::new();
        for (edge, route) in diagram.edges.iter().zip(&layout.routes) {
            let from = &nodes[edge.from];
            let to = &nodes[edge.to];
            if shows_stages {
                let kind = if edge.is_wide { "wide" } else { "narrow" };
                edges.push(SvgEdge {
                    class: kind,
                    path: track_lines(from, route, to, edge.is_wide),
                });
                let below_stage = from.size.height + LINE_HEIGHT;
                captions.push(SvgCaption {
                    position: from.origin.offset(from.indent, below_stage),
                    text: kind,
                });
            } else {
                edges.push(SvgEdge {
                    class: "arrow",
                    path: arrow(from, route, to, diagram.direction),
                });
            }
        }
        // A stage with several readers needs its caption only once.
        captions.dedup();
        Self {
            title: printable(&diagram.title).into(),
            origin,
            size: layout.size,
            nodes,
            edges,
            captions,
        }
    }
}
