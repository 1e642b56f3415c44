//! Reads the rows of a file that a flow has written, on the driver.

use std::sync::Arc;

use arrow::array::RecordBatch;
use flumen_base::Result;
use flumen_graph::ReadOptions;
use flumen_schemes::{Input, Request, SourceFile, Written, unify};
use flumen_taps::Source;

use crate::batch::record_batch;
use crate::io::CountingInput;
use crate::services::Services;

/// Calls `each` with every batch of the file at `path`. A bad row is an error.
pub fn read_back(
    services: &Services,
    path: &str,
    bytes: Arc<dyn Source>,
    written: &Written,
    each: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    read_back_fields(services, path, bytes, written, None, each)
}

/// Like [`read_back`], but reads only those fields that have the `wanted` names, if any are given.
pub(super) fn read_back_fields(
    services: &Services,
    path: &str,
    bytes: Arc<dyn Source>,
    written: &Written,
    wanted: Option<&[String]>,
    mut each: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let options = ReadOptions::default();
    let input: Arc<dyn Input> = CountingInput::new(bytes);
    let profile = services
        .schemes
        .profile(path, &input, &options, Some(written))?;
    let file = SourceFile {
        path,
        partitions: &[],
        profile: &profile,
        is_known: false,
    };
    let table = unify(&[file], &options)?;
    let is_wanted = |&field: &usize| {
        let name = table.schema.field(field).name();
        wanted.is_none_or(|names| names.iter().any(|it| it.eq_ignore_ascii_case(name)))
    };
    let fields: Vec<usize> = (0..table.schema.fields().len()).filter(is_wanted).collect();
    let schema = Arc::new(table.schema.project(&fields)?);
    let request = Request {
        range: profile.body(),
        exact_start: true,
        fields,
        ..Request::default()
    };
    let mut reader = services.schemes.open(input, &table.readings[0], request)?;
    while let Some(rows) = reader.next()? {
        each(record_batch(
            &schema,
            rows.columns().to_vec(),
            rows.num_rows(),
        )?)?;
    }
    match reader.finish().fault {
        Some(bad_row) => Err(bad_row.error),
        None => Ok(()),
    }
}
