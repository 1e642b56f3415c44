//! Wraps and measures the text of a node.
//!
//! The font is monospaced, so the width of a text is known without a font at hand.

use console::{measure_text_width, truncate_str};

use super::diagram::DiagramNode;
use super::layout::{PixelPoint, PixelSize};
use crate::format::printable;

// These lengths are in pixels.
const CHAR_WIDTH: f64 = 7.3;
pub(super) const LINE_HEIGHT: f64 = 18.0;
const PADDING: f64 = 10.0;
const TRACK_SPACING: f64 = 16.0;

/// A stage with more partitions than this is drawn with this many tracks.
const MAX_TRACKS: usize = 8;
const MAX_TEXT_COLUMNS: usize = 48;
const MAX_ROWS_PER_LINE: usize = 3;

/// A node that is ready to be drawn. Positions within the node are relative to its `origin`.
pub(super) struct SvgNode {
    pub(super) class: &'static str,
    /// The top left corner, once the diagram has been laid out.
    pub(super) origin: PixelPoint,
    pub(super) size: PixelSize,
    pub(super) title: String,
    pub(super) subtitle: String,
    /// The node's whole text, if some of it had to be cut.
    pub(super) tooltip: Option<String>,
    pub(super) href: Option<String>,
    /// The x at which text starts.
    pub(super) indent: f64,
    /// The x of each partition's track.
    pub(super) tracks: Vec<f64>,
    pub(super) rows: Vec<SvgTextRow>,
}

/// One row of a node's text, after wrapping.
pub(super) struct SvgTextRow {
    /// The y of the row's middle.
    pub(super) y: f64,
    pub(super) text: String,
    /// Whether the row starts one of the node's lines, rather than continuing one.
    pub(super) starts_line: bool,
}

impl SvgNode {
    pub(super) fn new(node: &DiagramNode) -> Self {
        let tracks: Vec<f64> = (1..=node.partitions.min(MAX_TRACKS))
            .map(|track| TRACK_SPACING * track as f64)
            .collect();
        let indent = tracks.last().map_or(PADDING, |last| last + TRACK_SPACING);
        let title = truncate(&printable(&node.title));

        let mut bottom = PADDING / 2.0;
        if !title.is_empty() {
            bottom += LINE_HEIGHT;
        }
        let mut rows = Vec::new();
        for line in &node.lines {
            for (index, text) in wrap(&printable(line)).into_iter().enumerate() {
                rows.push(SvgTextRow {
                    y: bottom + LINE_HEIGHT / 2.0,
                    text,
                    starts_line: index == 0,
                });
                bottom += LINE_HEIGHT;
            }
        }

        let mut widest = text_width(&title) + text_width(&node.subtitle);
        if !node.subtitle.is_empty() {
            // Two spaces separate the title from the subtitle.
            widest += 2.0 * CHAR_WIDTH;
        }
        for row in &rows {
            widest = widest.max(text_width(&row.text));
        }
        let size = PixelSize {
            // The width is even, so that the node's middle falls on a whole pixel.
            width: ((indent + widest + PADDING) / 2.0).ceil() * 2.0,
            height: bottom + PADDING / 2.0,
        };
        let is_truncated = title.ends_with('…') || rows.iter().any(|row| row.text.ends_with('…'));
        Self {
            class: node.class,
            origin: PixelPoint::default(),
            size,
            title,
            subtitle: node.subtitle.clone(),
            tooltip: is_truncated.then(|| full_text(node)),
            href: node.href.clone(),
            indent,
            tracks,
            rows,
        }
    }
}

pub(super) fn text_width(text: &str) -> f64 {
    measure_text_width(text) as f64 * CHAR_WIDTH
}

fn full_text(node: &DiagramNode) -> String {
    let mut lines = vec![printable(&node.title)];
    lines.extend(node.lines.iter().map(|line| printable(line)));
    lines.join("\n")
}

fn truncate(text: &str) -> String {
    truncate_str(text, MAX_TEXT_COLUMNS, "…").into_owned()
}

/// Breaks a line into a few rows, and indents all but the first. What still does not fit is cut.
fn wrap(line: &str) -> Vec<String> {
    let mut rows = Vec::new();
    let mut rest = line.to_owned();
    while measure_text_width(&rest) > MAX_TEXT_COLUMNS && rows.len() + 1 < MAX_ROWS_PER_LINE {
        let fitting = truncate_str(&rest, MAX_TEXT_COLUMNS, "").len();
        // Break at the last space, unless that would leave the row mostly empty.
        let end = match rest[..fitting].rfind(' ') {
            Some(space) if space > fitting / 3 => space,
            _ => fitting,
        };
        rows.push(rest[..end].to_owned());
        rest = format!("  {}", rest[end..].trim_start());
    }
    rows.push(truncate(&rest));
    rows
}
