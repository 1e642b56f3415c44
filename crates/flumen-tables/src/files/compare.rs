//! Whether a sink holds the same rows as a clean run has just staged for it. `verify` asks this.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, RecordBatch};
use arrow::datatypes::Float64Type;
use flumen_base::{ErrorKind, Result};
use flumen_graph::ReadOptions;
use flumen_schemes::{Input, Request, SourceFile, unify};
use flumen_taps::{Source, StoredFile};
use twox_hash::XxHash3_64;

use super::folder::FolderCommit;
use crate::batch::{RowHash, record_batch};
use crate::io::CountingInput;
use crate::services::Services;
use crate::sink::SinkDefinition;

/// The last bits of a float depend on the order in which it was added up. Ignoring so many leaves
/// some seven digits.
const IGNORED_FLOAT_BITS: u32 = 28;

/// A file's path within its sink, and its bytes.
type OpenPart<'a> = Result<(&'a str, Arc<dyn Source>)>;

pub(super) fn file_difference(
    services: &Services,
    sink: &SinkDefinition,
    staged: &StoredFile,
) -> Result<Option<String>> {
    let taps = &services.taps;
    let Some(present) = taps.stat(&sink.address)? else {
        return Ok(Some(format!("`{}` is missing", sink.sink.path)));
    };
    if present.size == staged.size && taps.hash(&present)? == staged.hash {
        return Ok(None);
    }
    let expected = hash_rows(services, sink, [Ok(("", taps.open_stored(staged)?))])?;
    let found = hash_rows(
        services,
        sink,
        [taps.open(&present).map(|bytes| ("", bytes))],
    );
    describe_difference(&sink.sink.path, found, &expected)
}

pub(super) fn folder_difference(
    services: &Services,
    sink: &SinkDefinition,
    folder: &FolderCommit,
) -> Result<Option<String>> {
    let taps = &services.taps;
    let staged = folder
        .staged
        .iter()
        .map(|(name, part)| Ok((&**name, taps.open_stored(part)?)));
    let expected = hash_rows(services, sink, staged)?;

    let kept: HashSet<&str> = folder.kept().iter().map(|part| &*part.name).collect();
    let parts = taps.parts(&sink.address)?;
    let present = parts
        .iter()
        .filter_map(|part| Some((part.address.relative_to(&sink.address)?, part)))
        .filter(|(name, _)| !kept.contains(name))
        .map(|(name, part)| Ok((name, taps.open(part)?)));
    describe_difference(
        &sink.sink.path,
        hash_rows(services, sink, present),
        &expected,
    )
}

fn describe_difference(
    path: &str,
    found: Result<RowHash>,
    expected: &RowHash,
) -> Result<Option<String>> {
    Ok(match found {
        Ok(found) if found.finish() == expected.finish() => None,
        Ok(found) if found.rows() == expected.rows() => {
            Some(format!("the rows in `{path}` differ from a clean run's"))
        }
        Ok(found) => Some(format!(
            "`{path}` has {} rows, and a clean run writes {}",
            found.rows(),
            expected.rows()
        )),
        Err(error) if error.kind() == ErrorKind::Data => {
            Some(format!("`{path}` cannot be read: {}", error.message()))
        }
        Err(error) => return Err(error),
    })
}

/// Hashes the rows of some files, in order if the flow promises one.
fn hash_rows<'a>(
    services: &Services,
    sink: &SinkDefinition,
    files: impl IntoIterator<Item = OpenPart<'a>>,
) -> Result<RowHash> {
    let path = &sink.sink.path;
    let options = ReadOptions::default();
    let mut hash = RowHash::new(sink.is_ordered);
    for file in files {
        let (name, bytes) = file?;
        let input: Arc<dyn Input> = CountingInput::new(bytes);
        let profile = services
            .schemes
            .profile(path, &input, &options, Some(&sink.written))?;
        let table = unify(
            &[SourceFile {
                path,
                partitions: &[],
                profile: &profile,
            }],
            &options,
        )?;

        // The values of `partition_by` and the fields' names are not in the rows, so they seed the
        // hash.
        let field_names: Vec<&String> = table
            .schema
            .fields()
            .iter()
            .map(|field| field.name())
            .collect();
        let folders = name.rsplit_once('/').map_or("", |(folders, _)| folders);
        let seed = XxHash3_64::oneshot(format!("{folders} {field_names:?}").as_bytes());

        let request = Request {
            range: profile.body(),
            exact_start: true,
            fields: (0..field_names.len()).collect(),
            ..Request::default()
        };
        let mut reader = services
            .schemes
            .open(input, &table.read_plans[0], request)?;
        while let Some(rows) = reader.next()? {
            hash.add(&round_floats(&rows)?, seed)?;
        }
        if let Some(bad_row) = reader.finish().fault {
            return Err(bad_row.error);
        }
    }
    Ok(hash)
}

fn round_floats(rows: &RecordBatch) -> Result<RecordBatch> {
    let round = |value: f64| {
        let half = 1 << (IGNORED_FLOAT_BITS - 1);
        f64::from_bits(
            value.to_bits().wrapping_add(half) >> IGNORED_FLOAT_BITS << IGNORED_FLOAT_BITS,
        )
    };
    let columns =
        rows.columns()
            .iter()
            .map(|column| match column.as_primitive_opt::<Float64Type>() {
                Some(floats) => Arc::<Float64Array>::new(floats.unary(round)) as ArrayRef,
                None => Arc::clone(column),
            });
    record_batch(rows.schema_ref(), columns.collect(), rows.num_rows())
}
