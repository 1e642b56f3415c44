//! A YAML tree whose scalars stay text, so that `007` and `1.10` reach the code that reads them as
//! they were typed.

use std::sync::Arc;

use flumen_graph::{Error, Location, Result, unknown_name};

#[derive(Clone, Debug)]
pub(crate) struct YamlNode {
    pub(crate) kind: YamlKind,
    /// The node's first character; for a quoted scalar, the first inside the quotes.
    pub(crate) location: Location,
}

#[derive(Clone, Debug)]
pub(crate) enum YamlKind {
    Scalar {
        text: String,
        quoted: bool,
        /// The whole file, in which SQL finds the places of its words.
        file_text: Option<Arc<str>>,
    },
    List(Arc<[YamlNode]>),
    Map(Arc<[YamlEntry]>),
}

#[derive(Clone, Debug)]
pub(crate) struct YamlEntry {
    /// The text of the key.
    pub(crate) name: String,
    pub(crate) key: YamlNode,
    pub(crate) value: YamlNode,
}

impl YamlNode {
    /// A mistake that points at this node.
    pub(crate) fn mistake(&self, message: impl std::fmt::Display) -> Error {
        Error::mistake(message).at(&self.location)
    }

    pub(crate) fn is_null(&self) -> bool {
        match &self.kind {
            YamlKind::Scalar {
                text,
                quoted: false,
                ..
            } => matches!(text.as_str(), "" | "~" | "null"),
            _ => false,
        }
    }

    /// The text of the file that a scalar was read from. It is empty for any other node.
    pub(crate) fn file_text(&self) -> Arc<str> {
        match &self.kind {
            YamlKind::Scalar { file_text, .. } => file_text.clone().unwrap_or_default(),
            _ => Arc::default(),
        }
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self.kind, YamlKind::Map(_))
    }

    /// The text of a scalar.
    pub(crate) fn text(&self) -> Result<&str> {
        match &self.kind {
            YamlKind::Scalar { text, .. } => Ok(text),
            YamlKind::List(_) => Err(self
                .mistake("expected one value, found a list")
                .with_hint("if it is text, quote it")),
            YamlKind::Map(_) => Err(self
                .mistake("expected one value, found a map")
                .with_hint("if it is text, quote it")),
        }
    }

    /// The text of every scalar under this node, including keys.
    pub(crate) fn texts(&self) -> Vec<&str> {
        match &self.kind {
            YamlKind::Scalar { text, .. } => vec![text],
            YamlKind::List(items) => items.iter().flat_map(Self::texts).collect(),
            YamlKind::Map(entries) => entries
                .iter()
                .flat_map(|entry| [&entry.key, &entry.value])
                .flat_map(Self::texts)
                .collect(),
        }
    }

    /// The items of a list. Null counts as an empty list, and any other value as a list of one.
    pub(crate) fn items(&self) -> &[YamlNode] {
        match &self.kind {
            YamlKind::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// The entries of a map. Null counts as an empty map.
    pub(crate) fn entries(&self) -> Result<&[YamlEntry]> {
        match &self.kind {
            YamlKind::Map(entries) => Ok(entries),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self
                .mistake("expected a map")
                .with_hint("write it as `name: value` pairs, with a space after the colon")),
        }
    }

    /// Returns the values of these keys, and fails if the map has any other key.
    pub(crate) fn values_of_only<const N: usize>(
        &self,
        keys: [&str; N],
    ) -> Result<[Option<&YamlNode>; N]> {
        let entries = self.entries()?;
        if let Some(other) = entries
            .iter()
            .find(|entry| !keys.contains(&entry.name.as_str()))
        {
            return Err(other.unknown_key(&keys));
        }
        Ok(keys.map(|key| value_of(entries, key)))
    }

    /// Returns the values of these keys, and the map without them.
    pub(crate) fn split_off<const N: usize>(
        &self,
        keys: [&str; N],
    ) -> Result<([Option<&YamlNode>; N], YamlNode)> {
        let entries = self.entries()?;
        let rest = entries
            .iter()
            .filter(|entry| !keys.contains(&entry.name.as_str()))
            .cloned()
            .collect();
        let rest = Self {
            kind: YamlKind::Map(rest),
            location: self.location.clone(),
        };
        Ok((keys.map(|key| value_of(entries, key)), rest))
    }

    /// Unwraps the value of a key that this map must have.
    pub(crate) fn require<'a>(
        &self,
        key: &str,
        value: Option<&'a YamlNode>,
    ) -> Result<&'a YamlNode> {
        value.ok_or_else(|| self.mistake(format!("`{key}` is missing")))
    }
}

impl YamlEntry {
    /// The mistake for a key that is not one of `known`. A key such as `0)` without a value is the
    /// rest of a value that YAML cut at a comma.
    pub(crate) fn unknown_key(&self, known: &[&str]) -> Error {
        if self.value.is_null() && self.name.contains([')', '\'', ']']) {
            return cut_at_comma(&self.key);
        }
        unknown_name("key", &self.name, known.iter().copied()).at(&self.key.location)
    }
}

fn value_of<'a>(entries: &'a [YamlEntry], key: &str) -> Option<&'a YamlNode> {
    let entry = entries.iter().find(|entry| entry.name == key)?;
    Some(&entry.value)
}

/// The entries of a map that may be absent.
pub(crate) fn optional_entries(map: Option<&YamlNode>) -> Result<&[YamlEntry]> {
    map.map_or(Ok(&[]), YamlNode::entries)
}

pub(crate) fn cut_at_comma(node: &YamlNode) -> Error {
    node.mistake("YAML cut this value at a comma, because it stands inside braces or brackets")
        .with_hint("quote the whole value, as in `{b: \"coalesce(b, 0)\"}`")
}
