//! Shows how far the running flows have got: as bars on a terminal, or as occasional lines in a
//! log.

use std::time::{Duration, Instant};

use console::{Alignment, measure_text_width, pad_str};
use flumen_exec::Progress;

use super::console::{Console, MessageStyle};
use super::screen;
use crate::format::{format_duration, format_size, plural, printable};

const LOG_INTERVAL: Duration = Duration::from_secs(10);
const MAX_FLOWS_SHOWN: usize = 10;

// A line holds a name, a bar and figures. These widths are in columns.
const MAX_NAME_WIDTH: usize = 24;
const MAX_FIGURES_WIDTH: usize = 66;
const MIN_BAR_WIDTH: usize = 6;
const MAX_BAR_WIDTH: usize = 30;

pub(super) struct ProgressDisplay {
    last_logged: Instant,
}

impl ProgressDisplay {
    pub(super) fn new() -> Self {
        Self {
            last_logged: Instant::now(),
        }
    }

    /// Shows the progress of each running flow, which is given with its name.
    pub(super) fn update(&mut self, flows: &[(&str, Progress)], console: &Console) {
        if console.verbosity.quiet {
            return;
        }
        let (shown, hidden) = flows.split_at(flows.len().min(MAX_FLOWS_SHOWN));
        let more = match hidden.len() {
            0 => None,
            count => Some(format!("and {}", plural(count as u64, "more flow"))),
        };
        if let Some(terminal) = screen::terminal_size() {
            let mut lines = bar_lines(shown, terminal.columns);
            lines.extend(more);
            screen::show_transient(&lines);
        } else if self.last_logged.elapsed() >= LOG_INTERVAL {
            self.last_logged = Instant::now();
            for (name, progress) in shown {
                let text = format!("{name}: {}", figures(progress).join(", "));
                console.status(MessageStyle::Progress, "running", text);
            }
            if let Some(more) = more {
                console.info(more);
            }
        }
    }
}

/// A line for each flow, with bars as wide as the terminal's `columns` allow.
fn bar_lines(flows: &[(&str, Progress)], columns: usize) -> Vec<String> {
    let name_widths = flows
        .iter()
        .map(|(name, _)| measure_text_width(&printable(name)));
    let name_width = name_widths.max().unwrap_or_default().min(MAX_NAME_WIDTH);
    let bar_width = columns
        .saturating_sub(name_width + MAX_FIGURES_WIDTH)
        .clamp(MIN_BAR_WIDTH, MAX_BAR_WIDTH);
    let mut lines = Vec::new();
    for (name, progress) in flows {
        let name = printable(name);
        let name = pad_str(&name, name_width, Alignment::Left, Some("…"));
        let bar = bar(progress, bar_width);
        lines.push(format!("{name}  {bar}  {}", figures(progress).join("  ")));
    }
    lines
}

fn bar(progress: &Progress, width: usize) -> String {
    let fraction = progress.bytes_read as f64 / progress.bytes_to_read.max(1) as f64;
    let filled = (fraction.min(1.0) * width as f64) as usize;
    format!(
        "{}{}",
        MessageStyle::Success.apply("━".repeat(filled)),
        MessageStyle::Dim.apply("─".repeat(width - filled))
    )
}

/// The bytes and rows so far and, where they can be told, the speed and the time left.
fn figures(progress: &Progress) -> Vec<String> {
    let read = format_size(progress.bytes_read);
    let total = format_size(progress.bytes_to_read);
    let mut figures = vec![format!("{read} of {total}"), plural(progress.rows, "row")];

    let bytes_left = progress.bytes_to_read.saturating_sub(progress.bytes_read);
    let bytes_per_second = progress.bytes_read as f64 / progress.elapsed.as_secs_f64();
    // Before anything is read, the time left is infinite, and is not shown.
    let time_left = Duration::try_from_secs_f64(bytes_left as f64 / bytes_per_second);
    if bytes_left == 0 {
        let elapsed = format_duration(progress.elapsed);
        figures.push(format!("finishing, after {elapsed}"));
    } else if let Ok(time_left) = time_left {
        figures.push(format!("{}/s", format_size(bytes_per_second as u64)));
        figures.push(format!("{} left", format_duration(time_left)));
    }
    figures
}
