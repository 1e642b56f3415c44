//! Messages for people, on standard error, and the exit status that follows from them.

use std::collections::BTreeMap;
use std::fmt::Display;

use console::Style;
use flumen_graph::{Error, ErrorKind, Result};

use super::args::Verbosity;
use super::{diagnostic, screen};
use crate::format::{printable, printable_lines};

const EXIT_FAILURE: u8 = 1;
const EXIT_MISTAKE: u8 = 2;

/// Writes messages to standard error. Control characters in them are escaped, so that a file name
/// or a value cannot steer the terminal.
pub(super) struct Console {
    /// The files and queries that errors may point into, by name.
    pub(super) source_texts: BTreeMap<String, String>,
    pub(super) verbosity: Verbosity,
    /// The highest status of the errors that have been shown.
    exit_status: u8,
}

/// The colour of the word that starts a message. No meaning depends on the colour alone.
#[derive(Clone, Copy)]
pub(super) enum MessageStyle {
    Success,
    Progress,
    Warning,
    Failure,
    Dim,
}

impl MessageStyle {
    pub(super) fn apply(self, text: impl Display) -> impl Display {
        let style = Style::new().for_stderr();
        let style = match self {
            Self::Success => style.green().bold(),
            Self::Progress => style.cyan().bold(),
            Self::Warning => style.yellow().bold(),
            Self::Failure => style.red().bold(),
            Self::Dim => style.dim(),
        };
        style.apply_to(text)
    }
}

impl Console {
    pub(super) fn new(verbosity: Verbosity) -> Self {
        Self {
            source_texts: BTreeMap::new(),
            verbosity,
            exit_status: 0,
        }
    }

    pub(super) fn exit_status(&self) -> u8 {
        self.exit_status
    }

    /// Writes plain text, which may have several lines.
    pub(super) fn info(&self, text: impl Display) {
        if !self.verbosity.quiet {
            screen::write_line(&printable_lines(&text.to_string()));
        }
    }

    /// Writes one line that starts with a coloured word, such as `built`.
    pub(super) fn status(&self, style: MessageStyle, word: &str, rest: impl Display) {
        if !self.verbosity.quiet {
            let rest = rest.to_string();
            screen::write_line(&format!("{} {}", style.apply(word), printable(&rest)));
        }
    }

    pub(super) fn note(&self, note: impl Display) {
        self.status(MessageStyle::Warning, "note:", note);
    }

    pub(super) fn notes(&self, notes: &[String]) {
        for note in notes {
            self.note(note);
        }
    }

    /// Shows an error, even with `--quiet`, and raises the exit status.
    pub(super) fn error(&mut self, error: &Error) {
        let status = match error.kind() {
            ErrorKind::Mistake => EXIT_MISTAKE,
            _ => EXIT_FAILURE,
        };
        self.exit_status = self.exit_status.max(status);
        screen::write_line(&diagnostic::render(error, &self.source_texts));
    }

    /// Fails unless `errors` is empty. The last error is returned, for the caller to pass on, and
    /// the others are shown here.
    pub(super) fn fail_if_any(&mut self, mut errors: Vec<Error>) -> Result<()> {
        let Some(last) = errors.pop() else {
            return Ok(());
        };
        for error in &errors {
            self.error(error);
        }
        Err(last)
    }
}
