//! Actions as the rows of a Parquet file.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use arrow::json::writer::LineDelimited;
use arrow::json::{ReaderBuilder, WriterBuilder};
use flumen_base::{Error, Result};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::actions::{LogAction, parse_lines};

const BATCH_ROWS: usize = 8192;

pub(super) fn decode(bytes: Vec<u8>) -> Result<Vec<LogAction>> {
    let file = ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(bytes));
    let file = file.map_err(Error::data)?;
    // The typed copies of statistics and partition values are large, and the text has the same.
    let leaves = file.parquet_schema().columns().iter().enumerate();
    let is_typed_copy = |part: &String| part == "stats_parsed" || part == "partitionValues_parsed";
    let wanted = leaves.filter(|(_, leaf)| !leaf.path().parts().iter().any(is_typed_copy));
    let wanted = ProjectionMask::leaves(file.parquet_schema(), wanted.map(|(index, _)| index));
    let mut actions = Vec::new();
    for rows in file.with_projection(wanted).build().map_err(Error::data)? {
        // A partition's value may be null, and must then stay in its map.
        let writer = WriterBuilder::new().with_explicit_nulls(true);
        let mut lines = writer.build::<_, LineDelimited>(Vec::new());
        lines.write(&rows?)?;
        actions.extend(parse_lines(&lines.into_inner())?);
    }
    Ok(actions)
}

pub(super) fn encode(actions: &[LogAction]) -> Result<Vec<u8>> {
    let schema = Arc::new(schema());
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let file = ArrowWriter::try_new(Vec::new(), Arc::clone(&schema), Some(properties.build()));
    let mut file = file.map_err(Error::internal)?;
    let mut decoder = ReaderBuilder::new(schema).build_decoder()?;
    for chunk in actions.chunks(BATCH_ROWS) {
        decoder.serialize(chunk)?;
        if let Some(rows) = decoder.flush()? {
            file.write(&rows).map_err(Error::internal)?;
        }
    }
    file.into_inner().map_err(Error::internal)
}

/// The protocol's "Checkpoint Schema".
fn schema() -> Schema {
    let of_type = |data_type: DataType| move |name: &str| Field::new(name, data_type.clone(), true);
    let text = of_type(DataType::Utf8);
    let int = of_type(DataType::Int32);
    let long = of_type(DataType::Int64);
    let flag = of_type(DataType::Boolean);
    let texts = |name: &str| Field::new_list(name, text("element"), true);
    let map = |name: &str| {
        let key = text("key").with_nullable(false);
        Field::new_map(name, "key_value", key, text("value"), false, true)
    };
    let group = |name: &str, members: Vec<Field>| Field::new_struct(name, members, true);
    let vector = group(
        "deletionVector",
        vec![
            text("storageType"),
            text("pathOrInlineDv"),
            int("offset"),
            int("sizeInBytes"),
            long("cardinality"),
        ],
    );
    let file = vec![
        text("path"),
        map("partitionValues"),
        long("size"),
        flag("dataChange"),
        vector,
    ];
    let add = vec![long("modificationTime"), text("stats"), map("tags")];
    let remove = vec![long("deletionTimestamp"), flag("extendedFileMetadata")];
    let metadata = vec![
        text("id"),
        text("name"),
        text("description"),
        group("format", vec![text("provider"), map("options")]),
        text("schemaString"),
        texts("partitionColumns"),
        long("createdTime"),
        map("configuration"),
    ];
    let protocol = vec![
        int("minReaderVersion"),
        int("minWriterVersion"),
        texts("readerFeatures"),
        texts("writerFeatures"),
    ];
    Schema::new(vec![
        group("add", [file.clone(), add].concat()),
        group("remove", [file, remove].concat()),
        group("metaData", metadata),
        group("protocol", protocol),
        group(
            "txn",
            vec![text("appId"), long("version"), long("lastUpdated")],
        ),
        group(
            "domainMetadata",
            vec![text("domain"), text("configuration"), flag("removed")],
        ),
    ])
}
