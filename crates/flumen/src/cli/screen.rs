//! Standard error: lines that stay, above a few that come and go on a terminal.

use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use console::{Term, truncate_str};

/// How many passing lines there are. The cursor is below the last.
static PASSING: Mutex<usize> = Mutex::new(0);

/// Its rows and columns, if it is a terminal that can redraw.
pub(super) fn size() -> Option<(usize, usize)> {
    let terminal = Term::stderr();
    let (rows, columns) = (terminal.is_term() && !console::is_dumb()).then(|| terminal.size())?;
    Some((rows.into(), columns.into()))
}

/// Writes a line in place of the passing ones.
pub(super) fn write(line: &str) {
    replace(&format!("{line}\n"), 0);
}

/// Shows these until anything else is written, as many and as much of each as fits.
pub(super) fn show(lines: &[String]) {
    if let Some((rows, columns)) = size() {
        let lines = &lines[..lines.len().min(rows.saturating_sub(1))];
        let cut = lines
            .iter()
            .map(|line| format!("{}\n", truncate_str(line, columns.saturating_sub(1), "…")));
        replace(&cut.collect::<String>(), lines.len());
    }
}

fn replace(text: &str, passing: usize) {
    let mut shown = PASSING.lock().unwrap_or_else(PoisonError::into_inner);
    // To the start of the line, up, and erase all below: in the same write as the text, so that nothing flickers.
    let erase = if *shown > 0 {
        format!("\r\x1b[{shown}A\x1b[J")
    } else {
        String::new()
    };
    *shown = passing;
    // There is nowhere left to report a failure to report.
    let _ = io::stderr().write_all((erase + text).as_bytes());
}
