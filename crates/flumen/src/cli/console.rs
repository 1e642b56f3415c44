//! What a person reads, and the exit status that goes with it.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use flumen_graph::{Error, ErrorKind, Location, Result};

#[derive(Default)]
pub(super) struct Console {
    /// The texts that errors may point into, by name.
    pub(super) texts: BTreeMap<String, String>,
    status: u8,
}

impl Console {
    pub(super) fn status(&self) -> ExitCode {
        self.status.into()
    }

    pub(super) fn say(&self, line: impl std::fmt::Display) {
        // There is nowhere left to report a failure to report.
        let _ = writeln!(io::stderr(), "{line}");
    }

    pub(super) fn notes(&self, notes: &[String]) {
        notes.iter().for_each(|note| self.say(format_args!("note: {note}")));
    }

    pub(super) fn error(&mut self, error: &Error) {
        self.status = self.status.max(if error.kind() == ErrorKind::Mistake { 2 } else { 1 });
        let place = error.location().map(Location::to_string);
        let mut group = Group::with_title(Level::ERROR.secondary_title(error.message()));
        match error.location().and_then(|location| Some((location, self.texts.get(&*location.file)?))) {
            Some((location, text)) => {
                let snippet = Snippet::source(text).path(&*location.file).fold(true);
                group = group.element(snippet.annotation(AnnotationKind::Primary.span(word_at(text, location))));
            }
            None => group = group.elements(place.iter().map(|place| Level::NOTE.with_name("at").message(place))),
        }
        let group = group.elements(error.hint().map(|hint| Level::HELP.with_name("hint").message(hint)));
        let is_coloured =
            io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        self.say(if is_coloured { Renderer::styled() } else { Renderer::plain() }.render(&[group]));
    }
}

/// The bytes of the word, or else the character, that starts at a location.
fn word_at(text: &str, location: &Location) -> std::ops::Range<usize> {
    let line_start: usize = text.split_inclusive('\n').take(location.line.saturating_sub(1)).map(str::len).sum();
    let mut rest = text[line_start..]
        .char_indices()
        .skip(location.column.saturating_sub(1))
        .map(|(offset, c)| (line_start + offset, c));
    let Some((start, first)) = rest.next() else { return text.len()..text.len() };
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let word = rest.take_while(|(_, c)| is_word(*c) && (is_word(first) || first == '$'));
    start..word.last().map_or(start + first.len_utf8(), |(offset, last)| offset + last.len_utf8())
}

/// Standard output. A reader that has closed the pipe has all that it wants, which is no error.
#[derive(Clone, Default)]
pub(super) struct Output;

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).map_err(quietly)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().map_err(quietly)
    }
}

fn quietly(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::BrokenPipe { Error::new(ErrorKind::Cancelled, error).into() } else { error }
}

/// Runs `print`, which writes to [`Output`].
pub(super) fn print(print: impl FnOnce(&mut Output) -> Result<()>) -> Result<()> {
    match print(&mut Output).and_then(|()| Ok(Output.flush()?)) {
        Err(error) if error.kind() == ErrorKind::Cancelled => Ok(()),
        printed => printed,
    }
}

pub(super) fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(|output| Ok(writeln!(output, "{}", serde_json::to_string_pretty(value).map_err(Error::internal)?)?))
}
