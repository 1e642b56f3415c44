//! Where data lives: a local path or a URL.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use flumen_base::{Error, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::builtin::local;
use crate::glob::{Glob, has_wildcard};
use crate::server::{self, SECRET};

/// An absolute local path or a URL, normalised by its text alone. It may hold a glob.
///
/// A `${env:NAME}` in a URL stays as it is written, so an address is safe to show and to store.
#[derive(Clone)]
pub struct Address {
    text: Arc<str>,
    /// The length of the start that is no part of what the user asked for: the server, or the project's own folder.
    /// It holds neither globs nor partitions. It is not compared or stored.
    anchor: usize,
}

impl Address {
    /// Reads a path, relative to `base`, or a URL. Glob characters in `base` are literal.
    pub fn parse(text: &str, base: &Path) -> Result<Self> {
        if text.is_empty() || text.contains('\0') {
            return Err(Error::mistake(
                "a path cannot be empty or hold a NUL character",
            ));
        }
        let address = match split_scheme(text) {
            Some((scheme, path)) if scheme.eq_ignore_ascii_case("file") => Self::local(path, base)?,
            Some((scheme, rest)) => Self::url(&scheme.to_ascii_lowercase(), rest)?,
            None => Self::local(text, base)?,
        };
        address.pattern()?;
        Ok(address)
    }

    fn local(text: &str, base: &Path) -> Result<Self> {
        if text.contains(SECRET) {
            return Err(Error::mistake(format!("`{text}` takes a secret, but is not a URL"))
                .with_hint("write the URL's start in full, as in `https://host/${env:NAME}`, or use a parameter"));
        }
        let root = Self {
            text: "/".into(),
            anchor: 0,
        };
        let base = std::path::absolute(Path::new(".").join(base))?;
        let base = base
            .to_str()
            .ok_or_else(|| Error::mistake(format!("the path `{}` is not UTF-8", base.display())));
        let base = root.join(base?);
        let mut address = if text.starts_with('/') {
            root.join(text)
        } else {
            base.join(text)
        };
        let shared = segments(&base.text)
            .zip(segments(&address.text))
            .take_while(|(ours, theirs)| ours == theirs);
        address.anchor = shared.map(|(segment, _)| segment.len() + 1).sum();
        Ok(address)
    }

    fn url(scheme: &str, rest: &str) -> Result<Self> {
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        server::check(scheme, authority, path)?;
        let text = format!("{scheme}://{authority}");
        let server = Self {
            anchor: text.len(),
            text: text.into(),
        };
        if server.is_web() {
            let slash = if path.starts_with('/') { "" } else { "/" };
            return Ok(Self {
                text: format!("{server}{slash}{path}").into(),
                ..server
            });
        }
        Ok(server.join(path))
    }

    /// The address of `relative` in this folder.
    #[must_use]
    pub fn join(&self, relative: &str) -> Self {
        let mut text = String::with_capacity(self.text.len() + 1 + relative.len());
        text.push_str(self.text.trim_end_matches('/'));
        let mut anchor = self.anchor;
        for segment in segments(relative).filter(|&segment| segment != ".") {
            if segment == ".." {
                text.truncate(text.rfind('/').unwrap_or(0).max(self.server().len()));
                anchor = anchor.min(text.len());
            } else {
                text.extend(["/", segment]);
            }
        }
        Self {
            text: if text.is_empty() {
                "/".into()
            } else {
                text.into()
            },
            anchor,
        }
    }

    /// The folder that holds this, unless it is a root.
    pub fn parent(&self) -> Option<Self> {
        (self.path() != "/").then(|| self.join(".."))
    }

    /// The last segment, without a web address's query.
    pub fn name(&self) -> &str {
        let path = if self.is_web() {
            self.path().split(['?', '#']).next().unwrap_or_default()
        } else {
            self.path()
        };
        segments(path).next_back().unwrap_or_default()
    }

    /// The whole address.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The path, unless this is a URL.
    pub fn local_path(&self) -> Option<&Path> {
        self.text.starts_with('/').then(|| Path::new(&*self.text))
    }

    /// How messages and records name it: relative to `base`, where it is under it.
    pub fn shown(&self, base: &Path) -> String {
        match self
            .local_path()
            .and_then(|path| path.strip_prefix(base).ok()?.to_str())
        {
            Some("") => ".".to_owned(),
            Some(relative) => relative.to_owned(),
            None => self.text.to_string(),
        }
    }

    /// The path from `folder` to this, if it is that folder or lies under it.
    pub fn relative_to(&self, folder: &Self) -> Option<&str> {
        let rest = self.text.strip_prefix(folder.text.trim_end_matches('/'))?;
        if rest.is_empty() {
            Some(rest)
        } else {
            rest.strip_prefix('/')
        }
    }

    /// Whether reading this file, folder or glob would read something that is written to `sink`. It asks no store.
    pub fn covers(&self, sink: &Self, sink_is_folder: bool) -> bool {
        if self == sink || sink_is_folder && self.relative_to(sink).is_some() {
            return true;
        }
        let Ok((root, glob)) = self.pattern() else {
            return false;
        };
        let Some(relative) = sink.relative_to(&root) else {
            return false;
        };
        let cursor = glob.start().descend(relative);
        if sink_is_folder {
            cursor.is_alive()
        } else {
            cursor.is_match()
        }
    }

    /// The folder before the first wildcard, and the glob that applies under it.
    pub(crate) fn pattern(&self) -> Result<(Self, Glob)> {
        let mut literal = self.anchor;
        for segment in self.text[self.anchor..].split_inclusive('/') {
            if !self.is_web() && !segment.contains(SECRET) && has_wildcard(segment) {
                let root = Self {
                    text: self.text[..literal].into(),
                    anchor: self.anchor,
                }
                .join("");
                let glob = Glob::new(&self.text[literal..])
                    .map_err(|error| error.context(format!("`{self}`")))?;
                return Ok((root, glob));
            }
            literal += segment.len();
        }
        Ok((self.clone(), Glob::new("")?))
    }

    /// Where a local path really is, with any glob as it was.
    pub(crate) fn resolved(&self) -> Option<Self> {
        let (root, _) = self.pattern().ok()?;
        let real = local::resolve(root.local_path()?)
            .into_os_string()
            .into_string()
            .ok()?;
        Some(
            Self {
                anchor: real.trim_end_matches('/').len(),
                text: real.into(),
            }
            .join(self.relative_to(&root)?),
        )
    }

    /// The `key=value` folders above this file.
    pub(crate) fn partitions(&self) -> Vec<(String, String)> {
        let asked = &self.text[self.anchor..];
        let asked = if self.is_web() {
            asked.split('?').next().unwrap_or_default()
        } else {
            asked
        };
        let folders = asked.rsplit_once('/').map_or("", |(folders, _)| folders);
        segments(folders)
            .filter_map(partition)
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect()
    }

    /// `scheme://authority`, or nothing for a local path.
    pub(crate) fn server(&self) -> &str {
        let Some((scheme, rest)) = split_scheme(&self.text) else {
            return "";
        };
        &self.text[..scheme.len() + "://".len() + rest.find('/').unwrap_or(rest.len())]
    }

    /// What follows the server. It starts with `/`.
    pub(crate) fn path(&self) -> &str {
        match &self.text[self.server().len()..] {
            "" => "/",
            path => path,
        }
    }

    /// A web address names one file, in whatever way its server likes: `?` and `//` are the server's business.
    fn is_web(&self) -> bool {
        self.text.starts_with("http://") || self.text.starts_with("https://")
    }
}

/// The key and value of a folder named `key=value`.
pub(crate) fn partition(name: &str) -> Option<(&str, &str)> {
    name.split_once('=').filter(|(key, _)| !key.is_empty())
}

pub(crate) fn segments(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split('/').filter(|segment| !segment.is_empty())
}

/// The scheme of a URL, and what follows its `://`.
pub(crate) fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '+' | '-' | '.'))?;
    Some((&text[..end], text[end..].strip_prefix("://")?)).filter(|_| end > 0)
}

impl PartialEq for Address {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Address {}

impl Ord for Address {
    fn cmp(&self, other: &Self) -> Ordering {
        self.text.cmp(&other.text)
    }
}

impl PartialOrd for Address {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Address {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.text, f)
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut address = Self {
            text: Arc::deserialize(deserializer)?,
            anchor: 0,
        };
        address.anchor = address.server().len();
        if address.anchor == 0 && address.local_path().is_none() {
            return Err(serde::de::Error::custom(
                "an address is an absolute path or a URL",
            ));
        }
        Ok(address)
    }
}
