//! Refuses a table that has a feature which Flumen cannot honour.

use flumen_base::{Error, Result};

use super::actions::{MetadataAction, ProtocolAction};
use super::schema::DeltaSchema;

/// The versions at which a protocol lists its features.
const LISTING_READER_VERSION: u32 = 3;
const LISTING_WRITER_VERSION: u32 = 7;
const NAIVE_TIMESTAMPS: &str = "timestampNtz";

/// A column of the type `variant` is refused by itself.
const READER_FEATURES: [&str; 9] = [
    "columnMapping",
    "deletionVectors",
    NAIVE_TIMESTAMPS,
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
];

/// The further features that ask nothing of a writer which adds and removes whole files, or which
/// [`check_writable`] refuses only where they are in use.
const WRITER_FEATURES: [&str; 7] = [
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "domainMetadata",
    "generatedColumns",
    "identityColumns",
    "invariants",
];

/// The features that each writer version before [`LISTING_WRITER_VERSION`] adds.
const LEGACY_FEATURES: [(u32, &str); 7] = [
    (2, "appendOnly"),
    (2, "invariants"),
    (3, "checkConstraints"),
    (4, "changeDataFeed"),
    (4, "generatedColumns"),
    (5, "columnMapping"),
    (6, "identityColumns"),
];

/// What a column's metadata has if its values are computed or checked, and the feature's name.
const COLUMN_RULES: [(&str, &str); 3] = [
    ("delta.invariants", "invariants"),
    ("delta.generationExpression", "generatedColumns"),
    ("delta.identity.start", "identityColumns"),
];

pub(super) fn check_readable(protocol: &ProtocolAction, metadata: &MetadataAction) -> Result<()> {
    let version = protocol.min_reader_version;
    if version > LISTING_READER_VERSION {
        return Err(refusal("read", &format!("reader version {version}")));
    }
    if metadata.format.provider != "parquet" {
        return Err(refusal("read", &metadata.format.provider));
    }
    let mut features = protocol.reader_features.iter().flatten();
    match features.find(|feature| !READER_FEATURES.contains(&feature.as_str())) {
        Some(feature) => Err(refusal("read", feature)),
        None => Ok(()),
    }
}

pub(super) fn check_writable(protocol: &ProtocolAction, metadata: &MetadataAction) -> Result<()> {
    check_readable(protocol, metadata)?;
    let version = protocol.min_writer_version;
    if version > LISTING_WRITER_VERSION {
        return Err(refusal("write", &format!("writer version {version}")));
    }
    let schema = DeltaSchema::parse(metadata)?;
    let is_known =
        |feature: &&str| READER_FEATURES.contains(feature) || WRITER_FEATURES.contains(feature);
    let listed = protocol
        .writer_features
        .iter()
        .flatten()
        .map(String::as_str);
    let mut unknown = listed.filter(|feature| !is_known(feature));
    let mut properties = metadata.configuration.keys();
    let mut rules = COLUMN_RULES.into_iter();
    let in_use = if metadata.maps_columns() {
        Some("columnMapping")
    } else if properties.any(|name| name.starts_with("delta.constraints.")) {
        Some("checkConstraints")
    } else {
        rules
            .find(|(key, _)| schema.has_metadata(key))
            .map(|(_, feature)| feature)
    };
    match unknown.next().or(in_use) {
        Some(feature) => Err(refusal("write", feature)),
        None => Ok(()),
    }
}

fn refusal(verb: &str, feature: &str) -> Error {
    Error::data(format!(
        "Flumen cannot {verb} a Delta table that uses `{feature}`"
    ))
}

/// The least protocol that allows all that the `old` one does, and a table of this schema.
pub(super) fn protocol_for(old: Option<&ProtocolAction>, schema: &DeltaSchema) -> ProtocolAction {
    let mut protocol = old.cloned().unwrap_or(ProtocolAction {
        min_reader_version: 1,
        min_writer_version: 2,
        reader_features: None,
        writer_features: None,
    });
    if !schema.has_naive_timestamps() {
        return protocol;
    }
    let (reader, writer) = (protocol.min_reader_version, protocol.min_writer_version);
    let implied = LEGACY_FEATURES
        .into_iter()
        .filter(|(since, _)| *since <= writer);
    let implied = implied.map(|(_, feature)| feature.into());
    let for_writers = protocol
        .writer_features
        .get_or_insert_with(|| implied.collect());
    let implied = (reader == 2).then(|| "columnMapping".into());
    let for_readers = protocol
        .reader_features
        .get_or_insert_with(|| Vec::from_iter(implied));
    for features in [for_readers, for_writers] {
        if features.iter().all(|feature| feature != NAIVE_TIMESTAMPS) {
            features.push(NAIVE_TIMESTAMPS.into());
        }
    }
    protocol.min_reader_version = LISTING_READER_VERSION;
    protocol.min_writer_version = LISTING_WRITER_VERSION;
    protocol
}
