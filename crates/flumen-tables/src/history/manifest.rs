//! The entries of `_flumen.json` that say where rows came from.
//!
//! These types are a stored format, at version 2. Users' archives depend on them, so a field can be
//! added but never renamed or given another meaning.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;

use flumen_base::ContentHash;
use serde::{Deserialize, Serialize};

use super::delivery_set::DeliverySet;
use super::superseded::SupersededParts;

/// The manifest's `inputs`: what the last run read, and the earlier deliveries that parts stem
/// from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FolderInputs {
    /// The flow that wrote the folder. Version 1 does not say.
    pub flow: Option<String>,
    /// That flow's pipeline file, or the name of its cascade.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<String>,
    /// A hash of the flow's steps, and of those of the flows whose folders it reads.
    pub steps: Option<ContentHash>,
    /// The last run's parameters.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub params: BTreeMap<String, String>,
    /// Whether the last run had `old: keep`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub keeps: bool,
    /// Whether the rows lack some of their inputs' fields, so that different records may look
    /// alike.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub drops_fields: bool,
    /// The random salt with which secrets are hashed, once there has been one to hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub salt: Option<String>,
    /// The deliveries. A [`DeliverySet`] counts places in this list.
    pub deliveries: Vec<DeliveryRecord>,
    /// The other files that the last run read, as on the right of a join, with their contents.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lookups: BTreeMap<String, ContentHash>,
    /// The contents of the deliveries that were corrected under `old: keep`. A folder that is made
    /// from this one corrects them too.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub corrected: BTreeSet<ContentHash>,
    /// The parts that were dropped with no loss. A folder of version 1 that is made from this one
    /// knows its inputs by their names.
    #[serde(default, skip_serializing_if = "SupersededParts::is_empty")]
    pub superseded: SupersededParts,
}

/// An original input file, with one content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeliveryRecord {
    /// The name under which it was last read, without a URL's query.
    pub name: String,
    /// A salted hash of what `name` leaves out: the query, and the values of `${env:NAME}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<ContentHash>,
    /// The other flow's folder or file through which its rows came, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    /// A hash of all that its rows follow from. The bytes are decompressed if `size` is known.
    pub content: ContentHash,
    /// The same hash of the file as it is stored, where that differs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stored: Option<ContentHash>,
    /// The length of the decompressed bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// The last few contents that it has grown from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<ContentHash>,
    /// The last few contents that it had until a half-written line of it was completed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unfinished: Vec<ContentHash>,
    /// The contents of the deliveries that it has corrected, or whose rows it has taken over.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub replaces: BTreeSet<ContentHash>,
    /// Whether it has no records.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub empty: bool,
    /// Whether its rows reach the folder only through an aggregate.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub summarised: bool,
    /// Whether the last run did not read it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub gone: bool,
    /// Whether another delivery has taken its name, so that no later file of that name corrects it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub displaced: bool,
    /// The name as version 1 stored it, with a URL's query. This is never stored again.
    #[serde(skip)]
    pub version_1_name: Option<String>,
}

impl DeliveryRecord {
    /// A delivery of which only this much is known.
    pub fn new(name: impl Into<String>, content: ContentHash) -> Self {
        Self {
            name: name.into(),
            secret: None,
            via: None,
            content,
            stored: None,
            size: None,
            earlier: Vec::new(),
            unfinished: Vec::new(),
            replaces: BTreeSet::new(),
            empty: false,
            summarised: false,
            gone: false,
            displaced: false,
            version_1_name: None,
        }
    }

    /// The hash of the file as it is stored.
    pub(crate) fn stored_content(&self) -> ContentHash {
        self.stored.unwrap_or(self.content)
    }
}

/// A part's `origin`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartOrigin {
    /// The deliveries that the part may have rows from.
    pub deliveries: DeliverySet,
    /// The `key=value` folders of the other flow's part that this one is made from, if any.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub via: String,
    /// That part's name, without its serial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// The parameters that the part was written under.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub params: BTreeMap<String, String>,
    /// Whether the part is history: the last run did not write it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub kept: bool,
    /// Whether one of its files has changed during a run with other parameters. The next run with
    /// the part's own parameters may still correct it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub correctable: bool,
    /// If the part is kept in place of the rows that the remaining deliveries give, a hash of
    /// those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remainder: Option<ContentHash>,
    /// What the part's rows are known by, once they have been compared with a new delivery's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<RowSignature>,
    /// Whether another file that the last run read has the part's rows too.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub repeated: bool,
}

/// What a part's rows are looked for by. It rests on `InputLookup::old_row_hashes`, whose results
/// therefore cannot change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowSignature {
    /// The hashes of the first three rows that differ, or of as many as there are.
    pub first: Vec<u64>,
    /// The wrapping sum of the hashes of all the rows.
    pub sum: u64,
}
