//! How far the running flows have got: bars on a terminal, and now and then a line in a log.

use std::time::{Duration, Instant};

use console::{Alignment, measure_text_width, pad_str};
use flumen_engine::Progress;

use crate::cli::console::{Console, Tone};
use crate::cli::screen;
use crate::words::{duration, plural, printable, size};

const LOG_INTERVAL: Duration = Duration::from_secs(10);
const MAX_BARS: usize = 10;
const MAX_NAME: usize = 24;
/// The room that the figures beside a bar need at most, and the bounds of what is left for it.
const FIGURES: usize = 66;
const BAR: (usize, usize) = (6, 30);

pub(super) struct Bars {
    logged: Instant,
}

impl Bars {
    pub(super) fn new() -> Self {
        Self {
            logged: Instant::now(),
        }
    }

    pub(super) fn show(&mut self, flows: &[(&str, Progress)], console: &Console) {
        let (shown, others) = flows.split_at(flows.len().min(MAX_BARS));
        let others = (!others.is_empty())
            .then(|| format!("and {}", plural(others.len() as u64, "more flow")));
        match screen::size() {
            _ if console.verbosity.quiet => {}
            Some((_, columns)) => {
                let names = shown
                    .iter()
                    .map(|(name, _)| measure_text_width(&printable(name)));
                let width = names.max().unwrap_or_default().min(MAX_NAME);
                let length = columns.saturating_sub(width + FIGURES).clamp(BAR.0, BAR.1);
                let lines = shown.iter().map(|(name, progress)| {
                    let name =
                        pad_str(&printable(name), width, Alignment::Left, Some("…")).into_owned();
                    format!(
                        "{name}  {}  {}",
                        bar(progress, length),
                        figures(progress).join("  ")
                    )
                });
                screen::show(&lines.chain(others).collect::<Vec<_>>());
            }
            None if self.logged.elapsed() >= LOG_INTERVAL => {
                self.logged = Instant::now();
                for (name, progress) in shown {
                    console.announce(
                        Tone::Busy,
                        "running",
                        format_args!("{name}: {}", figures(progress).join(", ")),
                    );
                }
                others.iter().for_each(|others| console.say(others));
            }
            None => {}
        }
    }
}

fn bar(progress: &Progress, length: usize) -> String {
    let share = progress.bytes_read as f64 / progress.bytes_to_read.max(1) as f64;
    let done = (share.min(1.0) * length as f64) as usize;
    format!(
        "{}{}",
        Tone::Good.paint("━".repeat(done)),
        Tone::Faint.paint("─".repeat(length - done))
    )
}

fn figures(
    &Progress {
        bytes_read,
        bytes_to_read,
        rows,
        elapsed,
    }: &Progress,
) -> Vec<String> {
    let mut figures = vec![
        format!("{} of {}", size(bytes_read), size(bytes_to_read)),
        plural(rows, "row"),
    ];
    let speed = bytes_read as f64 / elapsed.as_secs_f64();
    match bytes_to_read.saturating_sub(bytes_read) {
        0 => figures.push(format!("finishing, after {}", duration(elapsed))),
        left if let Ok(left) = Duration::try_from_secs_f64(left as f64 / speed) => {
            figures.extend([
                format!("{}/s", size(speed as u64)),
                format!("{} left", duration(left)),
            ]);
        }
        _ => {}
    }
    figures
}
