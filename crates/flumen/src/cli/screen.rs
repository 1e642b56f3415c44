//! All writes to standard error.
//!
//! On a terminal, a few transient lines, the progress bars, sit below the permanent ones. Every
//! write first erases them.

use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use console::{Term, truncate_str};

/// How many transient lines are on the screen. The cursor is below the last of them.
static TRANSIENT_LINES: Mutex<usize> = Mutex::new(0);

pub(super) struct TerminalSize {
    pub(super) rows: usize,
    pub(super) columns: usize,
}

/// The size of standard error, if it is a terminal that can redraw lines.
pub(super) fn terminal_size() -> Option<TerminalSize> {
    let terminal = Term::stderr();
    if !terminal.is_term() || console::is_dumb() {
        return None;
    }
    let (rows, columns) = terminal.size();
    Some(TerminalSize {
        rows: rows.into(),
        columns: columns.into(),
    })
}

/// Writes a permanent line.
pub(super) fn write_line(line: &str) {
    replace_transient_lines(&format!("{line}\n"), 0);
}

/// Shows lines until the next write. They are cut to fit the terminal, because a line that wrapped
/// or scrolled away could not be erased.
pub(super) fn show_transient(lines: &[String]) {
    let Some(size) = terminal_size() else {
        return;
    };
    let count = lines.len().min(size.rows.saturating_sub(1));
    let mut text = String::new();
    for line in &lines[..count] {
        text += &truncate_str(line, size.columns.saturating_sub(1), "…");
        text.push('\n');
    }
    replace_transient_lines(&text, count);
}

/// Erases the transient lines and writes `text`, whose last `transient` lines are the new ones.
fn replace_transient_lines(text: &str, transient: usize) {
    let lock = TRANSIENT_LINES.lock();
    let mut on_screen = lock.unwrap_or_else(PoisonError::into_inner);
    // Go to the start of the line, move up, and erase all below. This is in the same write as the
    // text, so that nothing flickers.
    let erase = if *on_screen > 0 {
        format!("\r\x1b[{on_screen}A\x1b[J")
    } else {
        String::new()
    };
    *on_screen = transient;
    // If standard error fails, there is nowhere left to say so.
    let _ = io::stderr().write_all((erase + text).as_bytes());
}
