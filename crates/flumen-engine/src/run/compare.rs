//! Whether a sink holds what has just been built for it.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, RecordBatch};
use arrow::datatypes::Float64Type;
use flumen_graph::{ErrorKind, ReadOptions, Result};
use flumen_schemes::{Input, Request, SourceFile, unify};
use flumen_taps::Source;
use twox_hash::XxHash3_64;

use super::{Content, RowHash, Staged};
use crate::Services;
use crate::source::Counted;
use crate::types::batch;

/// The last bits of a float depend on the order in which it was added up. This leaves some seven digits.
const IGNORED_FLOAT_BITS: u32 = 28;

impl Staged {
    /// How the sink differs from this, if it does. Rows are compared, in order where a flow promises one; the parts
    /// that a folder keeps as history are left out.
    pub fn difference(&self, services: &Services) -> Result<Option<String>> {
        let (taps, path) = (&services.taps, &self.sink.path);
        let (present, built) = match &self.content {
            Content::File(file) => match taps.stat(&self.address)? {
                None => return Ok(Some(format!("`{path}` is missing"))),
                Some(present) if present.size == file.size && taps.hash(&present)? == file.hash => {
                    return Ok(None);
                }
                Some(present) => (
                    vec![(String::new(), present)],
                    vec![(String::new(), file.clone())],
                ),
            },
            Content::Folder(folder) => {
                let kept: HashSet<&str> = folder.kept().map(|part| &*part.name).collect();
                let named = taps.parts(&self.address)?.into_iter().filter_map(|part| {
                    Some((
                        part.address
                            .relative_to(&self.address)
                            .filter(|name| !kept.contains(name))?
                            .into(),
                        part,
                    ))
                });
                (named.collect(), folder.staged.clone())
            }
        };
        let built = self.rows_in(
            services,
            built
                .into_iter()
                .map(|(name, file)| Ok((name, taps.open_stored(&file)?))),
        )?;
        Ok(
            match self.rows_in(
                services,
                present
                    .into_iter()
                    .map(|(name, file)| Ok((name, taps.open(&file)?))),
            ) {
                Ok(present) if present.finish() == built.finish() => None,
                Ok(present) if present.rows() == built.rows() => {
                    Some(format!("the rows in `{path}` differ from a clean run's"))
                }
                Ok(present) => Some(format!(
                    "`{path}` has {} rows, and a clean run writes {}",
                    present.rows(),
                    built.rows()
                )),
                Err(error) if error.kind() == ErrorKind::Data => {
                    Some(format!("`{path}` cannot be read: {}", error.message()))
                }
                Err(error) => return Err(error),
            },
        )
    }

    /// `files` come with their paths in the sink.
    fn rows_in(
        &self,
        services: &Services,
        files: impl Iterator<Item = Result<(String, Arc<dyn Source>)>>,
    ) -> Result<RowHash> {
        let (mut hash, options) = (RowHash::new(self.is_ordered), ReadOptions::default());
        for file in files {
            let (name, source) = file?;
            let (input, path) = (Counted::new(source) as Arc<dyn Input>, &self.sink.path);
            let profile = services
                .schemes
                .profile(path, &input, &options, Some(&self.written))?;
            let table = unify(
                &[SourceFile {
                    path,
                    partitions: &[],
                    profile: &profile,
                }],
                &options,
            )?;
            let names: Vec<&String> = table
                .schema
                .fields()
                .iter()
                .map(|field| field.name())
                .collect();
            let folders = name.rsplit_once('/').map_or("", |(folders, _)| folders);
            let seed = XxHash3_64::oneshot(format!("{folders} {names:?}").as_bytes());
            let fields = (0..names.len()).collect();
            let request = Request {
                range: profile.body(),
                exact_start: true,
                fields,
                ..Request::default()
            };
            let mut reader = services.schemes.open(input, &table.readings[0], request)?;
            while let Some(rows) = reader.next()? {
                hash.add(&rounded(&rows)?, seed)?;
            }
            if let Some(fault) = reader.finish().fault {
                return Err(fault.error);
            }
        }
        Ok(hash)
    }
}

fn rounded(rows: &RecordBatch) -> Result<RecordBatch> {
    let round = |value: f64| {
        f64::from_bits(
            value.to_bits().wrapping_add(1 << (IGNORED_FLOAT_BITS - 1)) >> IGNORED_FLOAT_BITS
                << IGNORED_FLOAT_BITS,
        )
    };
    let columns =
        rows.columns()
            .iter()
            .map(|column| match column.as_primitive_opt::<Float64Type>() {
                Some(floats) => Arc::<Float64Array>::new(floats.unary(round)) as ArrayRef,
                None => Arc::clone(column),
            });
    batch(rows.schema_ref(), columns.collect(), rows.num_rows())
}
