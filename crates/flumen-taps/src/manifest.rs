//! The two files in which a published folder describes itself: the manifest and the journal. Users'
//! folders hold them, so their JSON must stay readable.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use flumen_base::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::store::FileStore;
use crate::{Address, ContentHash, turn};

/// The name of the [`Manifest`] in its folder.
pub const MANIFEST: &str = "_flumen.json";
/// The name of the [`Journal`] in its folder.
pub(crate) const JOURNAL: &str = "_flumen.pending.json";
const FORMAT_VERSION: u32 = 2;

/// The content of `_flumen.json`: the files that make up a folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The format and schema of the parts. This crate does not interpret the value.
    pub content: serde_json::Value,
    /// The inputs of the run that wrote the folder. This crate does not interpret the value.
    #[serde(default)]
    pub inputs: serde_json::Value,
    /// The folder's files.
    pub parts: Vec<ManifestPart>,
}

/// One file of a folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ManifestPart {
    /// The path within the folder. Other content must get another name, because a reader of the old
    /// manifest may still be using this one.
    pub name: String,
    /// The length in bytes.
    pub size: u64,
    /// The hash of the content.
    pub hash: ContentHash,
    /// The number of rows.
    pub rows: u64,
    /// The input and parameters that the part came from. This crate does not interpret the value.
    pub origin: serde_json::Value,
    /// The part's own format and schema, if it was kept from a run that wrote different ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<serde_json::Value>,
}

impl Manifest {
    pub(crate) fn read(store: &FileStore, folder: &Address) -> Result<Option<Self>> {
        read(store, &folder.join(MANIFEST), Self::check_names)
    }

    pub(crate) fn write(&self, store: &FileStore, folder: &Address) -> Result<()> {
        write(store, &folder.join(MANIFEST), self)
    }

    /// Writes the manifest if the folder's present one is `expected`, and returns whether it did.
    /// The check and the write are one step on a store with conditional writes.
    pub(crate) fn replace(
        &self,
        store: &FileStore,
        folder: &Address,
        expected: &Self,
    ) -> Result<bool> {
        let file = folder.join(MANIFEST);
        let found = store.read(&file)?;
        let present = found
            .as_deref()
            .map(|bytes| decode(&file, bytes, Self::check_names));
        if present.transpose()?.unwrap_or_default() != *expected {
            return Ok(false);
        }
        let bytes = encode(self)?;
        match turn::write_if(store, &file, found.as_deref(), &bytes)? {
            Some(true) => store.sync(&file).map(|()| true),
            // A write whose reply was lost is sent again, and then fails its own condition.
            Some(false) => Ok(store.read(&file)? == Some(bytes)),
            None => self.write(store, folder).map(|()| true),
        }
    }

    /// Each part's name, with its format and schema.
    pub(crate) fn contents(&self) -> impl Iterator<Item = (&str, Arc<serde_json::Value>)> {
        let common = Arc::new(self.content.clone());
        self.parts.iter().map(move |part| {
            let content = match &part.content {
                Some(own) => Arc::new(own.clone()),
                None => Arc::clone(&common),
            };
            (part.name.as_str(), content)
        })
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().map(|part| part.name.as_str())
    }

    pub(crate) fn check_names(&self) -> Result<(), String> {
        check_names(self.names())
    }
}

/// The names of the old and new parts of a folder that is being published in place. If the run
/// dies, the journal tells the next run that these files are Flumen's own and may be deleted.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Journal {
    pub names: BTreeSet<String>,
    /// Whether the folder had a manifest. A store that cannot rename over a file has none for a
    /// moment, and a folder that is left so must not be taken for empty.
    #[serde(default)]
    pub had_manifest: bool,
}

impl Journal {
    /// Fails if a folder that has this journal and no manifest should have one.
    pub fn check_first_publication(&self, folder: &Address) -> Result<()> {
        if !self.had_manifest {
            return Ok(());
        }
        let message = format!("`{folder}` has no `{MANIFEST}`, because a run was replacing it");
        Err(Error::io(message).with_hint(format!(
            "run again; if that run has died, rename the folder's older `.flumen-*.tmp` to `{MANIFEST}`"
        )))
    }

    pub fn read(store: &FileStore, folder: &Address) -> Result<Option<Self>> {
        read(store, &folder.join(JOURNAL), |journal: &Self| {
            check_names(journal.names.iter().map(String::as_str))
        })
    }

    pub fn write(&self, store: &FileStore, folder: &Address) -> Result<()> {
        write(store, &folder.join(JOURNAL), self)
    }
}

/// Flumen reads and deletes files by these names, so none may lead out of the folder.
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

/// The one field that every version has. It is read first, since a newer body may not parse.
#[derive(Serialize, Deserialize)]
struct FormatHeader {
    version: u32,
}

fn read<T: DeserializeOwned>(
    store: &FileStore,
    file: &Address,
    check: fn(&T) -> Result<(), String>,
) -> Result<Option<T>> {
    let bytes = store.read(file)?;
    bytes.map(|bytes| decode(file, &bytes, check)).transpose()
}

fn decode<T: DeserializeOwned>(
    file: &Address,
    bytes: &[u8],
    check: fn(&T) -> Result<(), String>,
) -> Result<T> {
    let damaged = |problem: String| {
        Error::data(format!("`{file}` is damaged: {problem}"))
            .with_hint("restore it, or move its folder away to start afresh")
    };
    let FormatHeader { version } =
        serde_json::from_slice(bytes).map_err(|error| damaged(error.to_string()))?;
    if version > FORMAT_VERSION {
        return Err(Error::data(format!(
            "`{file}` has format version {version}, from a newer Flumen"
        ))
        .with_hint(format!(
            "upgrade Flumen: this one reads version {FORMAT_VERSION}"
        )));
    }
    let value = serde_json::from_slice(bytes).map_err(|error| damaged(error.to_string()))?;
    check(&value).map_err(damaged)?;
    Ok(value)
}

fn write(store: &FileStore, file: &Address, body: &impl Serialize) -> Result<()> {
    store.write(file, &encode(body)?)?;
    store.sync(file)
}

fn encode(body: &impl Serialize) -> Result<Vec<u8>> {
    #[derive(Serialize)]
    struct VersionedJson<T> {
        version: u32,
        #[serde(flatten)]
        body: T,
    }
    let versioned = VersionedJson {
        version: FORMAT_VERSION,
        body,
    };
    let text = serde_json::to_string_pretty(&versioned).map_err(Error::internal)?;
    Ok((text + "\n").into_bytes())
}
