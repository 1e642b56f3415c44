//! Answers the questions of a folder's history that take a look at files.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::DataType;
use flumen_base::{ContentHash, Error, Result};
use flumen_schemes::{Written, to_text};
use flumen_taps::{Manifest, Source, StoredFile};
use serde::Deserialize;
use twox_hash::XxHash3_64;

use super::access::FileAccess;
use super::folder_inputs::RunInputs;
use super::read_back::read_back_fields;
use crate::batch::{RowHash, record_batch, round_floats};
use crate::history::part_names::split_folder;
use crate::history::{DeliveryRecord, InputLookup, InputStatus, OldPart};
use crate::sink::{Provenance, SinkDefinition};
use crate::source::TableSource;

pub(super) struct FileInputLookup<'a> {
    pub(super) access: &'a FileAccess,
    pub(super) sink: &'a SinkDefinition,
    pub(super) provenance: &'a Provenance<'a>,
    pub(super) run: &'a RunInputs,
    pub(super) old_manifest: &'a Manifest,
    pub(super) new_parts: Vec<&'a StoredFile>,
    /// The files that have been looked for. Many parts may ask about the same one.
    pub(super) statuses: RefCell<HashMap<String, InputStatus>>,
}

impl FileInputLookup<'_> {
    fn sources(&self) -> impl Iterator<Item = &dyn TableSource> {
        let Provenance {
            sources, inputs, ..
        } = self.provenance;
        inputs.iter().map(|&id| &*sources[id])
    }

    fn look_for(&self, name: &str) -> InputStatus {
        let taps = &self.access.services.taps;
        let Ok(Some(_)) = self.access.address(name).and_then(|file| taps.stat(&file)) else {
            return InputStatus::Lost;
        };
        if (self.sources()).any(|source| source.waits_to_settle() && source.would_read(name)) {
            InputStatus::Unsettled
        } else {
            InputStatus::LeftOut
        }
    }

    /// Calls `each` with the rows of an old part, as text: with these `fields`, or else all.
    fn read_old(
        &self,
        part: &OldPart,
        fields: Option<&[String]>,
        each: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let content = part.entry.content.as_ref();
        let content = content.unwrap_or(&self.old_manifest.content);
        let written = Written::deserialize(content).map_err(Error::internal)?;
        let address = self.sink.address.join(&part.entry.name);
        let taps = &self.access.services.taps;
        let gone = || Error::io(format!("`{address}` has gone")).with_hint("run again");
        let file = taps.stat(&address)?.ok_or_else(gone)?;
        self.read_as_text(taps.open(&file)?, &written, fields, each)
    }

    /// The same for a part of the run.
    fn read_new(
        &self,
        part: usize,
        fields: Option<&[String]>,
        each: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let taps = &self.access.services.taps;
        let bytes = taps.open_stored(self.new_parts[part])?;
        self.read_as_text(bytes, &self.sink.written, fields, each)
    }

    fn read_as_text(
        &self,
        bytes: Arc<dyn Source>,
        written: &Written,
        fields: Option<&[String]>,
        mut each: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let path = &self.sink.sink.path;
        // The last bits of a float total depend on the order of the sum. A float that is copied
        // from an input is exact, and its last digits may be all that tells two records apart.
        let deliveries = &self.run.inputs.deliveries;
        let has_totals = deliveries.iter().any(|file| file.summarised);
        read_back_fields(
            &self.access.services,
            path,
            bytes,
            written,
            fields,
            |rows| {
                let rows = if has_totals {
                    round_floats(&rows)?
                } else {
                    rows
                };
                each(as_text(&rows)?)
            },
        )
    }

    /// Appends a hash of each of some rows of text.
    fn hash_values(&self, rows: &RecordBatch, hashes: &mut Vec<u64>) -> Result<()> {
        let mut sums = vec![0_u64; rows.num_rows()];
        for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
            let name = field.name().to_lowercase();
            if self.provenance.stamps.contains(&name) {
                continue;
            }
            let seed = XxHash3_64::oneshot(name.as_bytes());
            for (sum, value) in sums.iter_mut().zip(column.as_string::<i32>()) {
                let hash = value.map(|text| XxHash3_64::oneshot_with_seed(seed, text.as_bytes()));
                *sum = sum.wrapping_add(hash.unwrap_or(0));
            }
        }
        // Rows' hashes are added up in turn, and two rows must not be able to trade values.
        hashes.extend((sums.iter()).map(|sum| XxHash3_64::oneshot(&sum.to_le_bytes())));
        Ok(())
    }
}

impl InputLookup for FileInputLookup<'_> {
    fn prefixes(&self, delivery: usize, lengths: &[u64]) -> Result<Vec<ContentHash>> {
        match self.run.segments.get(&delivery) {
            Some(&(id, segment)) => self.provenance.sources[id].decoded_prefixes(segment, lengths),
            None => Ok(Vec::new()),
        }
    }

    fn ends_line(&self, delivery: usize, length: u64) -> Result<bool> {
        let (id, segment) = self.run.segments[&delivery];
        self.provenance.sources[id].ends_line(segment, length)
    }

    fn upstream_status(&self, old: &DeliveryRecord) -> Option<InputStatus> {
        if self.run.is_untraceable(old) {
            return Some(InputStatus::Untraceable);
        }
        if let Some(folder) = &old.via {
            let corrected = &self.run.upstream.get(folder)?.inputs.corrected;
            return corrected
                .contains(&old.content)
                .then_some(InputStatus::Corrected);
        }
        // Version 1 took another folder's parts for deliveries.
        match self.run.part_names.get(&old.name) {
            Some(&(content, Some(new))) if content != old.content => {
                Some(InputStatus::Rewritten(new))
            }
            Some(_) => Some(InputStatus::Reread),
            None => {
                let (folder, part) = split_folder(&old.name)?;
                let superseded = &self.run.upstream.get(folder)?.inputs.superseded;
                superseded.contains(part).then_some(InputStatus::Reread)
            }
        }
    }

    fn status(&self, name: &str) -> InputStatus {
        let mut statuses = self.statuses.borrow_mut();
        *statuses
            .entry(name.into())
            .or_insert_with(|| self.look_for(name))
    }

    fn waits_to_settle(&self) -> bool {
        self.sources().any(TableSource::waits_to_settle)
    }

    fn is_copied(&self, lookup: &str) -> bool {
        let Provenance {
            sources, copied, ..
        } = self.provenance;
        // Another flow's parts come and go as that flow sees fit.
        split_folder(lookup).is_none() && copied.iter().any(|&id| sources[id].would_read(lookup))
    }

    fn old_rows(&self, parts: &[&OldPart]) -> Result<ContentHash> {
        let mut hash = RowHash::new(false);
        for part in parts {
            self.read_old(part, None, |rows| hash.add(&rows, 0))?;
        }
        Ok(hash.finish())
    }

    fn new_rows(&self, parts: &[usize]) -> Result<ContentHash> {
        let mut hash = RowHash::new(false);
        for &part in parts {
            self.read_new(part, None, |rows| hash.add(&rows, 0))?;
        }
        Ok(hash.finish())
    }

    fn old_row_hashes(&self, part: &OldPart) -> Result<Vec<u64>> {
        let mut hashes = Vec::new();
        self.read_old(part, None, |rows| self.hash_values(&rows, &mut hashes))?;
        Ok(hashes)
    }

    fn new_row_hashes(&self, part: usize) -> Result<Vec<u64>> {
        let mut hashes = Vec::new();
        self.read_new(part, None, |rows| self.hash_values(&rows, &mut hashes))?;
        Ok(hashes)
    }

    fn old_key_hashes(&self, part: &OldPart, fields: &[String]) -> Result<Vec<u64>> {
        let mut hashes = Vec::new();
        self.read_old(part, Some(fields), |rows| {
            self.hash_values(&as_keys(&rows)?, &mut hashes)
        })?;
        Ok(hashes)
    }

    fn new_key_hashes(&self, part: usize, fields: &[String]) -> Result<Vec<u64>> {
        let mut hashes = Vec::new();
        self.read_new(part, Some(fields), |rows| {
            self.hash_values(&as_keys(&rows)?, &mut hashes)
        })?;
        Ok(hashes)
    }
}

/// Rows as text, in which a number is the same whatever its type. Another file may have widened the
/// type since a part was written, and `2` is then `2.00`.
fn as_text(rows: &RecordBatch) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let text: ArrayRef = match column.data_type() {
            data_type if data_type.is_numeric() => {
                let text = arrow::compute::cast(column, &DataType::Utf8)?;
                let numbers = text.as_string::<i32>().iter();
                Arc::new(StringArray::from_iter(
                    numbers.map(|n| n.map(without_zeros)),
                ))
            }
            _ => Arc::new(to_text(column)?),
        };
        columns.push((field.name(), text));
    }
    if columns.is_empty() {
        return Ok(rows.clone());
    }
    Ok(RecordBatch::try_from_iter(columns)?)
}

/// Rows of text, in which values that are one key are spelt alike. Another file may have widened a
/// date to a timestamp since a part was written, and `-0.0` equals `0.0`.
fn as_keys(rows: &RecordBatch) -> Result<RecordBatch> {
    let mut columns: Vec<ArrayRef> = Vec::new();
    for column in rows.columns() {
        let keys = column.as_string::<i32>().iter().map(|value| match value? {
            "-0" => Some("0"),
            text => Some(text.strip_suffix("T00:00:00").unwrap_or(text)),
        });
        columns.push(Arc::new(StringArray::from_iter(keys)));
    }
    record_batch(rows.schema_ref(), columns, rows.num_rows())
}

fn without_zeros(number: &str) -> &str {
    if number.contains('.') && !number.contains('e') {
        number.trim_end_matches('0').trim_end_matches('.')
    } else {
        number
    }
}
