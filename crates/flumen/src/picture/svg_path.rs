//! Draws edges, as the data of SVG `path` elements.

use super::diagram::DiagramDirection;
use super::layout::PixelPoint;
use super::svg_node::SvgNode;

const HEAD_LENGTH: f64 = 6.0;
/// The heads of arrows, in relative commands: the last stretch of the shaft, and then a chevron.
const HEAD_RIGHT: &str = "h6m-6 -4l6 4l-6 4";
const HEAD_DOWN: &str = "v6m-4 -6l4 6l4 -6";

/// An arrow along `route`, from the middle of one node's side to the middle of the other's.
pub(super) fn arrow(
    from: &SvgNode,
    route: &[PixelPoint],
    to: &SvgNode,
    direction: DiagramDirection,
) -> String {
    match direction {
        DiagramDirection::LeftToRight => {
            let start = from.origin.offset(from.size.width, from.size.height / 2.0);
            let end = to.origin.offset(-HEAD_LENGTH, to.size.height / 2.0);
            curve(start, route, end, direction) + HEAD_RIGHT
        }
        DiagramDirection::TopToBottom => {
            let start = from.origin.offset(from.size.width / 2.0, from.size.height);
            let end = to.origin.offset(to.size.width / 2.0, -HEAD_LENGTH);
            curve(start, route, end, direction) + HEAD_DOWN
        }
    }
}

/// Lines from each track of one stage to the matching track of the next or, if the edge `is_wide`,
/// to all its tracks.
pub(super) fn track_lines(
    from: &SvgNode,
    route: &[PixelPoint],
    to: &SvgNode,
    is_wide: bool,
) -> String {
    let mut path = String::new();
    for (sender, &start_x) in from.tracks.iter().enumerate() {
        // If the next stage has fewer tracks, the rest go to its last.
        let matching = sender.min(to.tracks.len().saturating_sub(1));
        for (receiver, &end_x) in to.tracks.iter().enumerate() {
            if is_wide || receiver == matching {
                let start = from.origin.offset(start_x, from.size.height);
                let end = PixelPoint::new(to.origin.x + end_x, to.origin.y);
                path += &curve(start, route, end, DiagramDirection::TopToBottom);
            }
        }
    }
    path
}

/// A chain of cubic Bézier curves, which leaves and reaches each point in the diagram's direction.
fn curve(
    start: PixelPoint,
    route: &[PixelPoint],
    end: PixelPoint,
    direction: DiagramDirection,
) -> String {
    let mut path = format!("M{} {}", start.x, start.y);
    let mut from = start;
    for &to in route.iter().chain([&end]) {
        let [first, second] = match direction {
            DiagramDirection::LeftToRight => {
                let x = from.x.midpoint(to.x);
                [PixelPoint::new(x, from.y), PixelPoint::new(x, to.y)]
            }
            DiagramDirection::TopToBottom => {
                let y = from.y.midpoint(to.y);
                [PixelPoint::new(from.x, y), PixelPoint::new(to.x, y)]
            }
        };
        path += &format!(
            "C{} {} {} {} {} {}",
            first.x, first.y, second.x, second.y, to.x, to.y
        );
        from = to;
    }
    path
}
