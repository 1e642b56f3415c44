//! The entries of a Delta log, as far as Flumen reads them or must carry them into a checkpoint.

use std::collections::BTreeMap;
use std::time::SystemTime;

use flumen_base::{Error, Result};
use flumen_taps::Address;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Deserializer, Serialize};

/// Text by name. A missing value is null.
pub(super) type TextMap = BTreeMap<String, Option<String>>;

/// A line of a commit, or a row of a checkpoint. Only one field is set.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LogAction {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) add: Option<AddAction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) remove: Option<RemoveAction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) meta_data: Option<MetadataAction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) protocol: Option<ProtocolAction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) txn: Option<TransactionAction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) domain_metadata: Option<DomainAction>,
    #[serde(skip_serializing)]
    pub(super) sidecar: Option<SidecarAction>,
}

macro_rules! impl_from_action {
    ($($field:ident: $action:ty),*) => {$(
        impl From<$action> for LogAction {
            fn from(action: $action) -> Self {
                Self { $field: Some(action), ..Self::default() }
            }
        }
    )*};
}

impl_from_action!(
    add: AddAction,
    remove: RemoveAction,
    meta_data: MetadataAction,
    protocol: ProtocolAction,
    txn: TransactionAction,
    domain_metadata: DomainAction
);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AddAction {
    pub(super) path: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(super) partition_values: TextMap,
    pub(super) size: u64,
    pub(super) modification_time: i64,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(super) data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tags: Option<TextMap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) deletion_vector: Option<VectorDescriptor>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RemoveAction {
    pub(super) path: String,
    pub(super) deletion_timestamp: Option<i64>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(super) data_change: bool,
    pub(super) extended_file_metadata: Option<bool>,
    pub(super) partition_values: Option<TextMap>,
    pub(super) size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) deletion_vector: Option<VectorDescriptor>,
}

/// Where the numbers of a file's deleted rows are.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct VectorDescriptor {
    pub(super) storage_type: String,
    pub(super) path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) offset: Option<u64>,
    pub(super) size_in_bytes: u32,
    pub(super) cardinality: u64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct MetadataAction {
    pub(super) id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) description: Option<String>,
    pub(super) format: DataFormat,
    pub(super) schema_string: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(super) partition_columns: Vec<String>,
    pub(super) created_time: Option<i64>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(super) configuration: TextMap,
}

impl MetadataAction {
    pub(super) fn property(&self, name: &str) -> Option<&str> {
        self.configuration.get(name)?.as_deref()
    }

    pub(super) fn is_enabled(&self, name: &str) -> bool {
        self.property(name)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Whether the files have other names for the columns than the table has.
    pub(super) fn maps_columns(&self) -> bool {
        let mode = self.property("delta.columnMapping.mode");
        mode.is_some_and(|mode| !mode.eq_ignore_ascii_case("none"))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct DataFormat {
    pub(super) provider: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(super) options: TextMap,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ProtocolAction {
    pub(super) min_reader_version: u32,
    pub(super) min_writer_version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reader_features: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) writer_features: Option<Vec<String>>,
}

/// A number that an application keeps in the table.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TransactionAction {
    pub(super) app_id: String,
    pub(super) version: i64,
    /// A transaction without this never expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) last_updated: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct DomainAction {
    pub(super) domain: String,
    pub(super) configuration: String,
    pub(super) removed: bool,
}

/// A file with more of a checkpoint's actions.
#[derive(Deserialize)]
pub(super) struct SidecarAction {
    pub(super) path: String,
}

fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// What tells one logical file from another: its decoded path, and its deletion vector.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct LogicalFile {
    pub(super) path: String,
    pub(super) vector: Option<(String, Option<u64>)>,
}

impl LogicalFile {
    pub(super) fn new(uri: &str, vector: Option<&VectorDescriptor>) -> Self {
        Self {
            path: percent_decode_str(uri).decode_utf8_lossy().into(),
            vector: vector.map(|vector| (vector.path_or_inline_dv.clone(), vector.offset)),
        }
    }
}

/// The address of a file that the log names by a `uri`, which may be relative to `folder`. A log may
/// come from anyone, so it cannot name a secret, or a file on another kind of store.
pub(super) fn resolve(folder: &Address, uri: &str) -> Result<Address> {
    let path = percent_decode_str(uri).decode_utf8_lossy();
    let is_local = folder.local_path().is_some();
    let own_scheme = folder.as_str().split_once("://").map(|(scheme, _)| scheme);
    let root = |server: &str| Address::parse(server, std::path::Path::new("/"));
    match path.split_once(":/") {
        _ if path.contains("${") => {}
        None if !path.starts_with('/') => return Ok(folder.join(&path)),
        None if is_local => return Ok(root("/")?.join(&path)),
        Some(("file", rest)) if is_local => return Ok(root("/")?.join(rest)),
        Some((scheme, rest)) if own_scheme == Some(if scheme == "s3a" { "s3" } else { scheme }) => {
            let (server, rest) = rest
                .trim_start_matches('/')
                .split_once('/')
                .unwrap_or_default();
            return Ok(root(&format!("{}://{server}", own_scheme.unwrap_or(scheme)))?.join(rest));
        }
        _ => {}
    }
    Err(Error::data(format!(
        "its log names `{path}`, which is not on the table's store"
    )))
}

/// The time, as the log counts it.
pub(super) fn now_in_milliseconds() -> i64 {
    let elapsed = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH);
    elapsed.unwrap_or_default().as_millis() as i64
}

/// Parses a file with an action on each line.
pub(super) fn parse_lines(bytes: &[u8]) -> Result<Vec<LogAction>> {
    let actions = serde_json::Deserializer::from_slice(bytes).into_iter();
    actions.collect::<Result<_, _>>().map_err(Error::data)
}
