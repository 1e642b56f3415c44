//! What a folder that Flumen wrote says about itself.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use flumen_base::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::store::Store;
use crate::{Address, ContentHash};

/// The name of the [`Manifest`] in its folder.
pub const MANIFEST: &str = "_flumen.json";
pub(crate) const JOURNAL: &str = "_flumen.pending.json";
const FORMAT_VERSION: u32 = 1;

/// The content of `_flumen.json`: the files that make up a folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The format and schema of the parts, as their writer describes them.
    pub content: serde_json::Value,
    /// The inputs of the run that wrote it, as its writer describes them.
    #[serde(default)]
    pub inputs: serde_json::Value,
    /// The files.
    pub parts: Vec<Part>,
}

/// One file of a folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// Its path in the folder. It must be unique to its content, for a reader of the old manifest may be using it.
    pub name: String,
    /// Its length in bytes.
    pub size: u64,
    /// The hash of its content.
    pub hash: ContentHash,
    /// How many rows it holds.
    pub rows: u64,
    /// The input and parameters that it came from, as its writer describes them.
    pub origin: serde_json::Value,
    /// Its own format and schema, if it was kept from a time when the folder had others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<serde_json::Value>,
}

impl Manifest {
    pub(crate) fn read(store: &Store, folder: &Address) -> Result<Option<Self>> {
        read(store, &folder.join(MANIFEST), Self::check_names)
    }

    pub(crate) fn write(&self, store: &Store, folder: &Address) -> Result<()> {
        write(store, &folder.join(MANIFEST), self)
    }

    /// Each part's name, with its format and schema.
    pub(crate) fn contents(&self) -> impl Iterator<Item = (&str, Arc<serde_json::Value>)> {
        let common = Arc::new(self.content.clone());
        self.parts.iter().map(move |part| {
            (
                &*part.name,
                part.content.clone().map_or(common.clone(), Arc::new),
            )
        })
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().map(|part| part.name.as_str())
    }

    pub(crate) fn check_names(&self) -> Result<(), String> {
        check_names(self.names())
    }
}

/// The files that are coming to or leaving a folder that is published in place. If the run dies, this tells the next
/// one that they are Flumen's own.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Journal {
    pub names: BTreeSet<String>,
}

impl Journal {
    pub fn read(store: &Store, folder: &Address) -> Result<Option<Self>> {
        read(store, &folder.join(JOURNAL), |journal: &Self| {
            check_names(journal.names.iter().map(String::as_str))
        })
    }

    pub fn write(&self, store: &Store, folder: &Address) -> Result<()> {
        write(store, &folder.join(JOURNAL), self)
    }
}

/// These names are read and deleted, so none may lead out of its folder.
fn check_names<'a>(mut names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut seen = HashSet::new();
    let is_plain = |name: &str| {
        name.split('/')
            .all(|segment| !matches!(segment, "" | "." | ".." | MANIFEST | JOURNAL))
    };
    match names.find(|name| !is_plain(name) || !seen.insert(*name)) {
        Some(name) => Err(format!("`{name}` is repeated, or is no name for a part")),
        None => Ok(()),
    }
}

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
}

fn read<T: DeserializeOwned>(
    store: &Store,
    file: &Address,
    check: fn(&T) -> Result<(), String>,
) -> Result<Option<T>> {
    let Some(bytes) = store.read(file)? else {
        return Ok(None);
    };
    let damaged = |fault: String| {
        Error::data(format!("`{file}` is damaged: {fault}"))
            .with_hint("restore it, or move its folder away to start afresh")
    };
    let Header { version } =
        serde_json::from_slice(&bytes).map_err(|error| damaged(error.to_string()))?;
    if version > FORMAT_VERSION {
        return Err(Error::data(format!(
            "`{file}` has format version {version}, from a newer Flumen"
        ))
        .with_hint(format!(
            "upgrade Flumen: this one reads version {FORMAT_VERSION}"
        )));
    }
    let value = serde_json::from_slice(&bytes).map_err(|error| damaged(error.to_string()))?;
    check(&value).map_err(damaged)?;
    Ok(Some(value))
}

fn write(store: &Store, file: &Address, body: &impl Serialize) -> Result<()> {
    #[derive(Serialize)]
    struct Versioned<T> {
        version: u32,
        #[serde(flatten)]
        body: T,
    }
    let text = serde_json::to_string_pretty(&Versioned {
        version: FORMAT_VERSION,
        body,
    })
    .map_err(Error::internal)?;
    store.write(file, (text + "\n").as_bytes())?;
    store.sync(file)
}
