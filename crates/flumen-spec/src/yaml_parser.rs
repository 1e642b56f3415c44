//! Building a [`YamlNode`] tree from the events of a YAML parser.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use flumen_graph::{Error, Location, Result};
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, Span, StrInput};

use crate::yaml::{YamlEntry, YamlKind, YamlNode, cut_at_comma};

const MAX_DEPTH: usize = 64;
/// This counts the nodes that aliases repeat too, since nested aliases grow exponentially.
const MAX_NODES: usize = 1_000_000;
/// The parser's anchor id for a node that has no anchor.
const NO_ANCHOR: usize = 0;

/// Parses a file of one document. An empty file gives an empty map.
pub(crate) fn parse_yaml(file: &str, text: &str) -> Result<YamlNode> {
    let mut builder = YamlTreeBuilder {
        events: Parser::new_from_str(text),
        file: file.into(),
        file_text: text.into(),
        anchors: HashMap::new(),
        node_count: 0,
    };
    let root = builder.next_node(0)?;
    // A trailing `---` starts an empty document, which is harmless.
    while let Some(document) = builder.next_node(0)? {
        if !document.is_null() {
            return Err(document
                .mistake("a pipeline file holds one YAML document")
                .with_hint("remove the `---` above"));
        }
    }
    Ok(root.unwrap_or_else(|| YamlNode {
        kind: YamlKind::Map(Arc::default()),
        location: Location {
            file: file.into(),
            line: 1,
            column: 1,
        },
    }))
}

struct YamlTreeBuilder<'a> {
    events: Parser<'a, StrInput<'a>>,
    file: Arc<str>,
    file_text: Arc<str>,
    /// By the parser's anchor id.
    anchors: HashMap<usize, YamlAnchor>,
    node_count: usize,
}

struct YamlAnchor {
    node: YamlNode,
    /// The number of nodes that each alias to the anchor adds.
    node_count: usize,
}

impl<'a> YamlTreeBuilder<'a> {
    fn locate(&self, marker: &Marker) -> Location {
        Location {
            file: Arc::clone(&self.file),
            line: marker.line(),
            column: marker.col() + 1,
        }
    }

    fn next_event(&mut self) -> Result<Option<(Event<'a>, Span)>> {
        self.events.next_event().transpose().map_err(|error| {
            Error::mistake(format!("this is not valid YAML: {}", error.info()))
                .with_hint(
                    "indent with spaces, and quote a value that holds `: ` or ` #` or starts with \
                     a symbol or a quote",
                )
                .at(&self.locate(error.marker()))
        })
    }

    /// Reads the next node, or returns `None` at the end of a list, a map or the file.
    fn next_node(&mut self, depth: usize) -> Result<Option<YamlNode>> {
        let Some((event, span)) = self.next_event()? else {
            return Ok(None);
        };
        let mut location = self.locate(&span.start);
        if depth > MAX_DEPTH || self.node_count > MAX_NODES {
            let message =
                format!("a pipeline file may nest {MAX_DEPTH} deep and hold {MAX_NODES} values");
            return Err(Error::mistake(message).at(&location));
        }
        let count_before = self.node_count;
        self.node_count += 1;
        let (kind, anchor_id) = match event {
            Event::Nothing | Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {
                return self.next_node(depth);
            }
            Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => return Ok(None),
            Event::Alias(anchor_id) => {
                // The parser has seen the anchor, so a missing one is still being read.
                let Some(anchor) = self.anchors.get(&anchor_id) else {
                    let message = "an alias cannot stand inside its own anchor";
                    return Err(Error::mistake(message).at(&location));
                };
                self.node_count += anchor.node_count;
                return Ok(Some(anchor.node.clone()));
            }
            Event::Scalar(_, _, _, Some(tag)) if !tag.is_yaml_core_schema() => {
                let message = "YAML takes a `!` at the start of a value for a tag";
                return Err(Error::mistake(message)
                    .with_hint("quote the value")
                    .at(&location));
            }
            Event::Scalar(text, style, anchor_id, _) => {
                if matches!(style, ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted) {
                    location.column += 1;
                }
                let scalar = YamlKind::Scalar {
                    text: text.into_owned(),
                    quoted: style != ScalarStyle::Plain,
                    file_text: Some(Arc::clone(&self.file_text)),
                };
                (scalar, anchor_id)
            }
            Event::SequenceStart(anchor_id, _) => (self.read_list(depth + 1)?, anchor_id),
            Event::MappingStart(anchor_id, _) => (self.read_map(depth + 1)?, anchor_id),
        };
        let node = YamlNode { kind, location };
        if anchor_id != NO_ANCHOR {
            let anchor = YamlAnchor {
                node: node.clone(),
                node_count: self.node_count - count_before,
            };
            self.anchors.insert(anchor_id, anchor);
        }
        Ok(Some(node))
    }

    fn read_list(&mut self, depth: usize) -> Result<YamlKind> {
        let mut items = Vec::new();
        while let Some(item) = self.next_node(depth)? {
            items.push(item);
        }
        Ok(YamlKind::List(items.into()))
    }

    fn read_map(&mut self, depth: usize) -> Result<YamlKind> {
        let mut entries = Vec::new();
        let mut names = HashSet::new();
        while let Some(key) = self.next_node(depth)? {
            let name = key.text()?.to_owned();
            let Some(mut value) = self.next_node(depth)? else {
                return Err(key.mistake(format!("`{name}` has no value")));
            };
            if name == "<<" {
                return Err(key
                    .mistake("YAML's merge key `<<` is not taken")
                    .with_hint("write the options out, or `use` a pipe"));
            }
            // A missing value has no text to point at.
            if value.is_null() {
                value.location = key.location.clone();
            }
            if !names.insert(name.clone()) {
                // Two values that were cut at a comma can leave the same rest, such as `0)`.
                if value.is_null() && name.contains(')') {
                    return Err(cut_at_comma(&key));
                }
                return Err(key.mistake(format!("`{name}` is given twice")));
            }
            entries.push(YamlEntry { name, key, value });
        }
        Ok(YamlKind::Map(entries.into()))
    }
}
