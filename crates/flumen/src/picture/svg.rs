//! Graphs as SVG. Text is monospaced, so that its width is known without a font at hand.

use askama::Template;
use console::{measure_text_width, truncate_str};

use super::layout::{Layout, Point, layout};
use super::{Edge, Graph, Node};
use crate::words::printable;

pub(crate) const STYLE: &str = include_str!("picture.css");

const LETTER: f64 = 7.3;
const LINE: f64 = 18.0;
const PADDING: f64 = 10.0;
const MARGIN: f64 = 20.0;
const HEADING: f64 = 30.0;
const TRACK: f64 = 16.0;
const MAX_TRACKS: usize = 8;
const MAX_COLUMNS: usize = 48;
const MAX_WRAPS: usize = 3;

/// Graphs in rows.
#[derive(Template)]
#[template(path = "picture.svg")]
pub(crate) struct Sheet {
    size: Point,
    panels: Vec<(Point, Panel)>,
    /// A file of its own needs its style, its background and headings. A page has those already.
    stands_alone: bool,
}

struct Panel {
    title: String,
    size: Point,
    boxes: Vec<(Point, Label)>,
    /// The class and the path of each.
    arrows: Vec<(&'static str, String)>,
    /// Whether the edges that leave a stage are wide or narrow.
    captions: Vec<(Point, &'static str)>,
}

/// A node, with its text set.
struct Label {
    class: &'static str,
    size: Point,
    title: String,
    aside: String,
    /// All its text, where some had to be cut.
    tooltip: Option<String>,
    link: Option<String>,
    /// Where text starts, and where each track runs.
    indent: f64,
    tracks: Vec<f64>,
    rows: Vec<Row>,
}

struct Row {
    /// Its middle.
    y: f64,
    text: String,
    /// Whether it starts a line of the node, and is not the rest of one.
    is_first: bool,
}

impl Sheet {
    /// A file.
    pub(crate) fn of(rows: &[Vec<Graph>]) -> Self {
        let (mut panels, mut width, mut top) = (Vec::new(), 0.0, MARGIN);
        for row in rows {
            let (mut left, mut height) = (MARGIN, 0.0);
            for panel in row.iter().map(Panel::of) {
                let across = panel.size.0.max(width_of(&panel.title) * 1.2);
                (width, height) = (
                    f64::max(width, left + across),
                    f64::max(height, panel.size.1),
                );
                panels.push(((left, top + HEADING), panel));
                left += across + 2.5 * MARGIN;
            }
            top += HEADING + height + 2.0 * MARGIN;
        }
        Self {
            size: (width.ceil() + MARGIN, top - MARGIN),
            panels,
            stands_alone: true,
        }
    }

    /// A part of a page that has [`STYLE`].
    pub(crate) fn inline(graph: &Graph) -> Self {
        // Room for the ring around a box that has the focus.
        const EDGE: f64 = 4.0;
        let panel = Panel::of(graph);
        let size = (panel.size.0 + 2.0 * EDGE, panel.size.1 + 2.0 * EDGE);
        Self {
            size,
            panels: vec![((EDGE, EDGE), panel)],
            stands_alone: false,
        }
    }
}

impl Panel {
    fn of(graph: &Graph) -> Self {
        let mut labels: Vec<Label> = graph.nodes.iter().map(Label::of).collect();
        let has_tracks = labels.iter().any(|label| !label.tracks.is_empty());
        if has_tracks {
            // So that the tracks of one stage lie straight above those of the next.
            let widest = labels.iter().map(|label| label.size.0).fold(0.0, f64::max);
            labels.iter_mut().for_each(|label| label.size.0 = widest);
        }
        let gap = if graph.is_sideways {
            64.0
        } else if has_tracks {
            48.0
        } else {
            30.0
        };
        let sizes: Vec<Point> = labels.iter().map(|label| label.size).collect();
        let Layout {
            size,
            corners,
            routes,
        } = layout(graph, &sizes, gap);
        let boxes: Vec<(Point, Label)> = corners.into_iter().zip(labels).collect();
        let arrows = graph
            .edges
            .iter()
            .zip(routes)
            .map(|(&Edge { from, to, is_wide }, route)| match has_tracks {
                true => (
                    if is_wide { "wide" } else { "narrow" },
                    between_tracks(&boxes[from], &route, &boxes[to], is_wide),
                ),
                false => (
                    "arrow",
                    arrow(&boxes[from], &route, &boxes[to], graph.is_sideways),
                ),
            });
        let caption = |edge: &Edge| {
            let ((x, y), start) = &boxes[edge.from];
            (
                (x + start.indent, y + start.size.1 + LINE),
                if edge.is_wide { "wide" } else { "narrow" },
            )
        };
        let mut captions: Vec<_> = graph
            .edges
            .iter()
            .filter(|_| has_tracks)
            .map(caption)
            .collect();
        captions.dedup();
        Self {
            title: printable(&graph.title).into(),
            size,
            arrows: arrows.collect(),
            captions,
            boxes,
        }
    }
}

impl Label {
    fn of(node: &Node) -> Self {
        let tracks: Vec<f64> = (0..node.tracks.min(MAX_TRACKS))
            .map(|track| TRACK * (track + 1) as f64)
            .collect();
        let indent = tracks.last().map_or(PADDING, |last| last + TRACK);
        let title = truncate_str(&printable(&node.title), MAX_COLUMNS, "…").into_owned();
        let (mut rows, mut bottom) = (
            Vec::new(),
            PADDING / 2.0 + if title.is_empty() { 0.0 } else { LINE },
        );
        for line in &node.lines {
            for (place, text) in wrap(&printable(line)).into_iter().enumerate() {
                rows.push(Row {
                    y: bottom + LINE / 2.0,
                    text,
                    is_first: place == 0,
                });
                bottom += LINE;
            }
        }
        let heading = width_of(&title)
            + width_of(&node.aside)
            + if node.aside.is_empty() {
                0.0
            } else {
                2.0 * LETTER
            };
        let widest = rows
            .iter()
            .map(|row| width_of(&row.text))
            .fold(heading, f64::max);
        let is_cut = rows
            .iter()
            .map(|row| &row.text)
            .chain([&title])
            .any(|text| text.ends_with('…'));
        let whole = || {
            [&node.title]
                .into_iter()
                .chain(&node.lines)
                .map(|line| printable(line))
                .collect::<Vec<_>>()
                .join("\n")
        };
        Self {
            class: node.class,
            // Even, so that its middle falls on a pixel.
            size: (
                ((indent + widest + PADDING) / 2.0).ceil() * 2.0,
                bottom + PADDING / 2.0,
            ),
            tooltip: is_cut.then(whole),
            aside: node.aside.clone(),
            link: node.link.clone(),
            title,
            indent,
            tracks,
            rows,
        }
    }
}

fn width_of(text: &str) -> f64 {
    measure_text_width(text) as f64 * LETTER
}

/// Breaks a line at spaces where it can, and indents the rest.
fn wrap(line: &str) -> Vec<String> {
    let (mut rows, mut rest) = (Vec::new(), line.to_owned());
    while measure_text_width(&rest) > MAX_COLUMNS && rows.len() + 1 < MAX_WRAPS {
        let fitting = truncate_str(&rest, MAX_COLUMNS, "").len();
        let end = rest[..fitting]
            .rfind(' ')
            .filter(|&space| space > fitting / 3)
            .unwrap_or(fitting);
        rows.push(rest[..end].to_owned());
        rest = format!("  {}", rest[end..].trim_start());
    }
    rows.push(truncate_str(&rest, MAX_COLUMNS, "…").into_owned());
    rows
}

/// From the middle of one box's side to that of the next, with a head.
fn arrow(
    (from, start): &(Point, Label),
    route: &[Point],
    (to, end): &(Point, Label),
    is_sideways: bool,
) -> String {
    let (start, end, head) = match is_sideways {
        true => (
            (from.0 + start.size.0, from.1 + start.size.1 / 2.0),
            (to.0 - 6.0, to.1 + end.size.1 / 2.0),
            "h6m-6 -4l6 4l-6 4",
        ),
        false => (
            (from.0 + start.size.0 / 2.0, from.1 + start.size.1),
            (to.0 + end.size.0 / 2.0, to.1 - 6.0),
            "v6m-4 -6l4 6l4 -6",
        ),
    };
    curve(&[&[start], route, &[end]].concat(), is_sideways) + head
}

/// From each track of one stage to its own in the next, or to all of them.
fn between_tracks(
    (from, start): &(Point, Label),
    route: &[Point],
    (to, end): &(Point, Label),
    is_wide: bool,
) -> String {
    let mut path = String::new();
    for (sender, start_x) in start.tracks.iter().enumerate() {
        let own = sender.min(end.tracks.len().saturating_sub(1));
        for (_, end_x) in end
            .tracks
            .iter()
            .enumerate()
            .filter(|(receiver, _)| is_wide || *receiver == own)
        {
            path += &curve(
                &[
                    &[(from.0 + start_x, from.1 + start.size.1)],
                    route,
                    &[(to.0 + end_x, to.1)],
                ]
                .concat(),
                false,
            );
        }
    }
    path
}

/// Through the points, leaving and reaching each in the graph's direction.
fn curve(points: &[Point], is_sideways: bool) -> String {
    let bends = points.array_windows().map(|&[(x0, y0), (x1, y1)]| {
        match (is_sideways, x0.midpoint(x1), y0.midpoint(y1)) {
            (true, x, _) => format!("C{x} {y0} {x} {y1} {x1} {y1}"),
            (false, _, y) => format!("C{x0} {y} {x1} {y} {x1} {y1}"),
        }
    });
    points
        .iter()
        .take(1)
        .map(|(x, y)| format!("M{x} {y}"))
        .chain(bends)
        .collect()
}
