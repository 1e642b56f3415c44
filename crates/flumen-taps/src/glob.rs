//! Globs, matched one folder at a time so that a walk never enters a folder that cannot match.

use flumen_base::{Error, Result};
use glob::Pattern;

use crate::address::segments;
use crate::server::SECRET;

const MAX_ALTERNATIVES: usize = 10_000;

pub(crate) fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

/// Whether listings pass over this name unless it is asked for.
pub(crate) fn is_hidden(name: &str) -> bool {
    // Excel keeps `~$NAME` beside a workbook that is open.
    name.starts_with(['.', '_']) || name.starts_with("~$")
}

/// The segments of every `{a,b}` alternative, each run closed by [`Segment::End`].
pub(crate) struct Glob(Vec<Segment>);

enum Segment {
    /// Matches its own text too, so that a folder called `data [old]` needs no escapes.
    Name {
        text: String,
        pattern: Option<Pattern>,
    },
    /// `**`.
    Folders,
    /// A match. If it is a folder, so is everything under it.
    End,
}

impl Glob {
    pub fn new(text: &str) -> Result<Self> {
        if text.contains(SECRET) {
            return Err(Error::mistake("a secret cannot follow a wildcard"));
        }
        let mut all = Vec::new();
        let mut unexpanded = vec![text.to_owned()];
        let mut alternatives = 1;
        while let Some(text) = unexpanded.pop() {
            if let Some(expanded) = expand_braces(&text) {
                alternatives += expanded.len() - 1;
                if alternatives > MAX_ALTERNATIVES {
                    return Err(Error::mistake(format!(
                        "its braces make more than {MAX_ALTERNATIVES} paths"
                    )));
                }
                unexpanded.extend(expanded);
            } else {
                all.extend(segments(&text).map(Segment::new).chain([Segment::End]));
            }
        }
        Ok(Self(all))
    }

    pub fn start(&self) -> Cursor<'_> {
        let starts =
            (0..self.0.len()).filter(|&at| at == 0 || matches!(self.0[at - 1], Segment::End));
        Cursor::new(&self.0, starts, false)
    }
}

impl Segment {
    fn new(text: &str) -> Self {
        if text == "**" {
            return Self::Folders;
        }
        let pattern = has_wildcard(text)
            .then(|| Pattern::new(&text.replace("**", "*").replace("[^", "[!")).ok());
        Self::Name {
            text: text.to_owned(),
            pattern: pattern.flatten(),
        }
    }
}

/// The texts that the first `{a,b}` to close stands for. As in a shell, braces with no comma are literal.
fn expand_braces(text: &str) -> Option<Vec<String>> {
    text.match_indices('}').find_map(|(close, _)| {
        let open = text[..close].rfind('{')?;
        let choices = &text[open + 1..close];
        let expand = |choice| [&text[..open], choice, &text[close + 1..]].concat();
        (choices.contains(',') && !choices.contains('}'))
            .then(|| choices.split(',').map(expand).collect())
    })
}

/// Every place in a glob that the path so far may have reached.
#[derive(Clone)]
pub(crate) struct Cursor<'a> {
    segments: &'a [Segment],
    places: Vec<usize>,
    sees_hidden: bool,
}

impl<'a> Cursor<'a> {
    fn new(
        segments: &'a [Segment],
        reached: impl Iterator<Item = usize>,
        sees_hidden: bool,
    ) -> Self {
        let mut places: Vec<_> = reached
            .flat_map(|at| at..=past_folders(segments, at))
            .collect();
        places.sort_unstable();
        places.dedup();
        Self {
            segments,
            places,
            sees_hidden,
        }
    }

    /// A cursor whose wildcards match hidden names too.
    pub fn seeing_hidden(&self) -> Self {
        Self {
            sees_hidden: true,
            ..self.clone()
        }
    }

    pub fn descend(&self, path: &str) -> Self {
        segments(path).fold(self.clone(), |cursor, name| {
            Self::new(self.segments, cursor.after(name), self.sees_hidden)
        })
    }

    /// Whether something at or under this path can match.
    pub fn is_alive(&self) -> bool {
        !self.places.is_empty()
    }

    pub fn is_match(&self) -> bool {
        self.places
            .iter()
            .any(|&at| matches!(self.segments[at], Segment::End))
    }

    /// Whether every subfolder has to be visited.
    pub fn is_recursive(&self) -> bool {
        self.places
            .iter()
            .any(|&at| matches!(self.segments[at], Segment::Folders | Segment::End))
    }

    /// `descend(name).is_alive()`, without allocating.
    pub fn admits(&self, name: &str) -> bool {
        self.after(name).next().is_some()
    }

    /// `descend(name).is_match()`, without allocating.
    pub fn matches(&self, name: &str) -> bool {
        self.after(name)
            .any(|at| matches!(self.segments[past_folders(self.segments, at)], Segment::End))
    }

    fn after(&self, name: &str) -> impl Iterator<Item = usize> {
        let visible = self.sees_hidden || !is_hidden(name);
        self.places
            .iter()
            .filter_map(move |&at| match &self.segments[at] {
                Segment::Folders | Segment::End => visible.then_some(at),
                Segment::Name { text, pattern } => {
                    let fits =
                        |pattern: &Pattern| (visible || is_hidden(text)) && pattern.matches(name);
                    (text == name || pattern.as_ref().is_some_and(fits)).then_some(at + 1)
                }
            })
    }
}

/// `**` may match no folder at all, so whoever reaches it has also reached what follows.
fn past_folders(segments: &[Segment], at: usize) -> usize {
    at + segments[at..]
        .iter()
        .take_while(|segment| matches!(segment, Segment::Folders))
        .count()
}
