//! YAML as a tree whose scalars stay text, so that `007` and `1.10` reach their reader as they were typed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use flumen_graph::{Error, Location, Result, unknown_name};
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, Span, StrInput};

const MAX_DEPTH: usize = 64;
/// Counts what aliases repeat, too.
const MAX_NODES: usize = 1_000_000;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) kind: Kind,
    /// Its first character; for a quoted scalar, the first inside the quotes.
    pub(crate) location: Location,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Scalar { text: String, quoted: bool },
    List(Arc<[Node]>),
    Map(Arc<[Entry]>),
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) key: Node,
    pub(crate) value: Node,
}

impl Node {
    pub(crate) fn parse(file: &str, text: &str) -> Result<Self> {
        let mut reader = Reader {
            events: Parser::new_from_str(text),
            file: file.into(),
            anchors: HashMap::new(),
            nodes: 0,
        };
        let root = reader.node(0)?;
        if let Some(second) = std::iter::from_fn(|| reader.node(0).transpose())
            .find(|node| !node.as_ref().is_ok_and(Self::is_null))
            .transpose()?
        {
            return Err(second
                .mistake("a pipeline file holds one YAML document")
                .with_hint("remove the `---` above"));
        }
        let location = Location {
            file: file.into(),
            line: 1,
            column: 1,
        };
        Ok(root.unwrap_or(Self {
            kind: Kind::Map(Arc::default()),
            location,
        }))
    }

    pub(crate) fn mistake(&self, message: impl std::fmt::Display) -> Error {
        Error::mistake(message).at(&self.location)
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(&self.kind, Kind::Scalar { text, quoted: false } if matches!(text.as_str(), "" | "~" | "null"))
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self.kind, Kind::Map(_))
    }

    pub(crate) fn text(&self) -> Result<&str> {
        match &self.kind {
            Kind::Scalar { text, .. } => Ok(text),
            Kind::List(_) => Err(self
                .mistake("expected one value, found a list")
                .with_hint("if it is text, quote it")),
            Kind::Map(_) => Err(self
                .mistake("expected one value, found a map")
                .with_hint("if it is text, quote it")),
        }
    }

    /// Every scalar in it, keys too.
    pub(crate) fn texts(&self) -> Vec<&str> {
        match &self.kind {
            Kind::Scalar { text, .. } => vec![text],
            Kind::List(items) => items.iter().flat_map(Self::texts).collect(),
            Kind::Map(entries) => entries
                .iter()
                .flat_map(|entry| [&entry.key, &entry.value])
                .flat_map(Self::texts)
                .collect(),
        }
    }

    /// The items of a list. Any other value stands for a list of itself, and nothing for an empty one.
    pub(crate) fn items(&self) -> &[Node] {
        match &self.kind {
            Kind::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub(crate) fn entries(&self) -> Result<&[Entry]> {
        match &self.kind {
            Kind::Map(entries) => Ok(entries),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self
                .mistake("expected a map")
                .with_hint("write it as `name: value` pairs, with a space after the colon")),
        }
    }

    /// The values of these keys, which are all that the map may have.
    pub(crate) fn only<const N: usize>(&self, keys: [&str; N]) -> Result<[Option<&Node>; N]> {
        let entries = self.entries()?;
        if let Some(other) = entries
            .iter()
            .find(|entry| !keys.contains(&entry.name.as_str()))
        {
            return Err(other.unknown_key(&keys));
        }
        Ok(keys.map(|key| {
            entries
                .iter()
                .find(|entry| entry.name == key)
                .map(|entry| &entry.value)
        }))
    }

    /// The values of these keys, and the map without them.
    pub(crate) fn split_off<const N: usize>(
        &self,
        keys: [&str; N],
    ) -> Result<([Option<&Node>; N], Node)> {
        let entries = self.entries()?;
        let rest = entries
            .iter()
            .filter(|entry| !keys.contains(&entry.name.as_str()))
            .cloned()
            .collect();
        let taken = keys.map(|key| {
            entries
                .iter()
                .find(|entry| entry.name == key)
                .map(|entry| &entry.value)
        });
        Ok((
            taken,
            Self {
                kind: Kind::Map(rest),
                location: self.location.clone(),
            },
        ))
    }

    /// The value of a key that this map must have.
    pub(crate) fn require<'a>(&self, key: &str, value: Option<&'a Node>) -> Result<&'a Node> {
        value.ok_or_else(|| self.mistake(format!("`{key}` is missing")))
    }
}

impl Entry {
    pub(crate) fn unknown_key(&self, known: &[&str]) -> Error {
        if self.value.is_null() && self.name.contains([')', '\'', ']']) {
            return cut_at_comma(&self.key);
        }
        unknown_name("key", &self.name, known.iter().copied()).at(&self.key.location)
    }
}

pub(crate) fn cut_at_comma(node: &Node) -> Error {
    node.mistake("YAML cut this value at a comma, because it stands inside braces or brackets")
        .with_hint("quote the whole value, as in `{b: \"coalesce(b, 0)\"}`")
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    file: Arc<str>,
    /// Each anchor's node, and how many nodes it holds.
    anchors: HashMap<usize, (Node, usize)>,
    nodes: usize,
}

impl<'a> Reader<'a> {
    fn locate(&self, marker: &Marker) -> Location {
        Location {
            file: Arc::clone(&self.file),
            line: marker.line(),
            column: marker.col() + 1,
        }
    }

    fn event(&mut self) -> Result<Option<(Event<'a>, Span)>> {
        self.events.next_event().transpose().map_err(|error| {
            Error::mistake(format!("this is not valid YAML: {}", error.info()))
                .with_hint(
                    "indent with spaces, and quote a value that holds `: ` or ` #` or starts with a symbol or a quote",
                )
                .at(&self.locate(error.marker()))
        })
    }

    /// The next node, or none at the end of a list, a map or the file.
    fn node(&mut self, depth: usize) -> Result<Option<Node>> {
        let Some((event, span)) = self.event()? else {
            return Ok(None);
        };
        let mut location = self.locate(&span.start);
        if depth > MAX_DEPTH || self.nodes > MAX_NODES {
            let limits =
                format!("a pipeline file may nest {MAX_DEPTH} deep and hold {MAX_NODES} values");
            return Err(Error::mistake(limits).at(&location));
        }
        let before = self.nodes;
        self.nodes += 1;
        let (kind, anchor) = match event {
            Event::Nothing | Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {
                return self.node(depth);
            }
            Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => return Ok(None),
            Event::Alias(anchor) => {
                let circular =
                    || Error::mistake("an alias cannot stand inside its own anchor").at(&location);
                let (node, nodes) = self.anchors.get(&anchor).ok_or_else(circular)?;
                self.nodes += nodes;
                return Ok(Some(node.clone()));
            }
            Event::Scalar(_, _, _, Some(tag)) if !tag.is_yaml_core_schema() => {
                return Err(
                    Error::mistake("YAML takes a `!` at the start of a value for a tag")
                        .with_hint("quote the value")
                        .at(&location),
                );
            }
            Event::Scalar(text, style, anchor, _) => {
                location.column += usize::from(matches!(
                    style,
                    ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted
                ));
                (
                    Kind::Scalar {
                        text: text.into_owned(),
                        quoted: style != ScalarStyle::Plain,
                    },
                    anchor,
                )
            }
            Event::SequenceStart(anchor, _) => (
                Kind::List(
                    std::iter::from_fn(|| self.node(depth + 1).transpose())
                        .collect::<Result<_>>()?,
                ),
                anchor,
            ),
            Event::MappingStart(anchor, _) => (Kind::Map(self.entries(depth + 1)?.into()), anchor),
        };
        let node = Node { kind, location };
        if anchor > 0 {
            self.anchors
                .insert(anchor, (node.clone(), self.nodes - before));
        }
        Ok(Some(node))
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Entry>> {
        let (mut entries, mut names) = (Vec::new(), HashSet::new());
        while let Some(key) = self.node(depth)? {
            let name = key.text()?.to_owned();
            let mut value = self
                .node(depth)?
                .ok_or_else(|| key.mistake(format!("`{name}` has no value")))?;
            if name == "<<" {
                return Err(key
                    .mistake("YAML's merge key `<<` is not taken")
                    .with_hint("write the options out, or `use` a pipe"));
            }
            if value.is_null() {
                value.location = key.location.clone();
            }
            if !names.insert(name.clone()) {
                let repeated = key.mistake(format!("`{name}` is given twice"));
                return Err(if value.is_null() && name.contains(')') {
                    cut_at_comma(&key)
                } else {
                    repeated
                });
            }
            entries.push(Entry { name, key, value });
        }
        Ok(entries)
    }
}
