//! What a person reads, and the exit status that goes with it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::process::ExitCode;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use console::{Style, colors_enabled_stderr};
use flumen_graph::{Error, ErrorKind, Location, Result};

use super::screen;
use crate::words::{printable, printable_lines};

/// Standard error. Whatever it is given stays text, and cannot steer a terminal.
#[derive(Default)]
pub(super) struct Console {
    /// The texts that errors may point into, by name.
    pub(super) texts: BTreeMap<String, String>,
    pub(super) verbosity: Verbosity,
    status: u8,
}

#[derive(Clone, Copy, Default, clap::Args)]
#[command(next_display_order = 900)]
pub(super) struct Verbosity {
    /// Prints errors only
    #[arg(short, long, global = true, overrides_with = "verbose")]
    pub(super) quiet: bool,
    /// Prints more: skipped flows, and each operator's rows and time
    #[arg(short, long, global = true, overrides_with = "quiet")]
    pub(super) verbose: bool,
}

/// The colour of the word that starts a line. No meaning depends on it.
#[derive(Clone, Copy)]
pub(super) enum Tone {
    Good,
    Busy,
    Odd,
    Bad,
    Faint,
}

impl Tone {
    pub(super) fn paint(self, text: impl Display) -> impl Display {
        let style = Style::new().for_stderr();
        let style = match self {
            Self::Good => style.green().bold(),
            Self::Busy => style.cyan().bold(),
            Self::Odd => style.yellow().bold(),
            Self::Bad => style.red().bold(),
            Self::Faint => style.dim(),
        };
        style.apply_to(text)
    }
}

impl Console {
    pub(super) fn new(verbosity: Verbosity) -> Self {
        Self {
            verbosity,
            ..Self::default()
        }
    }

    pub(super) fn status(&self) -> ExitCode {
        self.status.into()
    }

    pub(super) fn say(&self, lines: impl Display) {
        if !self.verbosity.quiet {
            screen::write(&printable_lines(&lines.to_string()));
        }
    }

    /// A line that starts with what has happened.
    pub(super) fn announce(&self, tone: Tone, word: &str, rest: impl Display) {
        if !self.verbosity.quiet {
            screen::write(&format!(
                "{} {}",
                tone.paint(word),
                printable(&rest.to_string())
            ));
        }
    }

    pub(super) fn notes(&self, notes: &[String]) {
        notes
            .iter()
            .for_each(|note| self.announce(Tone::Odd, "note:", note));
    }

    /// Shows all of these but the last, which it returns.
    pub(super) fn fail_with(&mut self, mut errors: Vec<Error>) -> Result<()> {
        let last = errors.pop();
        errors.iter().for_each(|error| self.error(error));
        last.map_or(Ok(()), Err)
    }

    pub(super) fn error(&mut self, error: &Error) {
        self.status = self.status.max(if error.kind() == ErrorKind::Mistake {
            2
        } else {
            1
        });
        let place = error
            .location()
            .map(|location| printable_lines(&location.to_string()));
        let mut group =
            Group::with_title(Level::ERROR.secondary_title(printable_lines(error.message())));
        match error
            .location()
            .and_then(|location| Some((location, self.texts.get(&*location.file)?)))
        {
            Some((location, text)) => {
                let text = without_passwords(text);
                let word = word_at(&text, location);
                let snippet = Snippet::source(text)
                    .path(printable(&location.file))
                    .fold(true);
                group = group.element(snippet.annotation(AnnotationKind::Primary.span(word)));
            }
            None => {
                group =
                    group.elements(place.map(|place| Level::NOTE.with_name("at").message(place)))
            }
        }
        let hint = error
            .hint()
            .map(|hint| Level::HELP.with_name("hint").message(printable_lines(hint)));
        let renderer = if colors_enabled_stderr() {
            Renderer::styled()
        } else {
            Renderer::plain()
        };
        screen::write(&renderer.render(&[group.elements(hint)]));
    }
}

/// The bytes of the word, or else the character, that starts at a location.
fn word_at(text: &str, location: &Location) -> std::ops::Range<usize> {
    let line_start: usize = text
        .split_inclusive('\n')
        .take(location.line.saturating_sub(1))
        .map(str::len)
        .sum();
    let mut rest = text[line_start..]
        .char_indices()
        .skip(location.column.saturating_sub(1))
        .map(|(offset, c)| (line_start + offset, c));
    let Some((start, first)) = rest.next() else {
        return text.len()..text.len();
    };
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let word = rest.take_while(|(_, c)| is_word(*c) && (is_word(first) || first == '$'));
    start
        ..word
            .last()
            .map_or(start + first.len_utf8(), |(offset, last)| {
                offset + last.len_utf8()
            })
}

/// A pipeline file's text with stars for the passwords in its URLs, since errors end up in logs.
fn without_passwords(text: &str) -> String {
    let mut parts: Vec<String> = text.split("://").map(String::from).collect();
    for part in parts.iter_mut().skip(1) {
        let word = part.split(char::is_whitespace).next().unwrap_or_default();
        if let Some((user, password)) = word
            .rsplit_once('@')
            .and_then(|(login, _)| login.split_once(':'))
            && !password.contains("${")
        {
            let (start, stars) = (user.len() + 1, "*".repeat(password.chars().count()));
            part.replace_range(start..start + password.len(), &stars);
        }
    }
    parts.join("://")
}
