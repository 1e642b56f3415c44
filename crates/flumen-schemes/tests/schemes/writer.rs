//! A helper that writes rows into a file in memory.

use std::io::Write;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use flumen_graph::{Result, WriteOptions};
use flumen_schemes::{Schemes, WriteMode, Written};

#[derive(Clone, Default)]
struct SharedBuffer(Arc<Mutex<Vec<u8>>>);

impl Write for SharedBuffer {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The bytes of the file `name` with these rows: written whole or, given where to cut them, joined
/// from fragments.
pub fn write(
    schemes: &Schemes,
    name: &str,
    rows: &RecordBatch,
    cuts: Option<&[usize]>,
) -> Result<(Vec<u8>, Written)> {
    write_with(schemes, name, &WriteOptions::default(), rows, cuts)
}

/// Like [`write`], with options.
pub fn write_with(
    schemes: &Schemes,
    name: &str,
    options: &WriteOptions,
    rows: &RecordBatch,
    cuts: Option<&[usize]>,
) -> Result<(Vec<u8>, Written)> {
    let format = schemes.format(name, options)?;
    schemes.check_schema(&format, &rows.schema())?;
    let encode = |rows: RecordBatch, piece| -> Result<Vec<u8>> {
        let out = SharedBuffer::default();
        let mut writer = schemes.writer(&format, rows.schema(), piece, Box::new(out.clone()))?;
        if piece == WriteMode::Whole {
            writer.write(&rows)?;
        } else {
            for ends in [0, 0, rows.num_rows() / 2, rows.num_rows()].array_windows::<2>() {
                writer.append(schemes.prepare(
                    &format,
                    &rows.schema(),
                    rows.slice(ends[0], ends[1] - ends[0]),
                )?)?;
            }
        }
        writer.finish()?;
        Ok(std::mem::take(&mut out.0.lock().unwrap()))
    };
    let mut bytes = Vec::new();
    if let Some(cuts) = cuts {
        let ends = [&[0], cuts, &[rows.num_rows()]].concat();
        let fragment = |ends: &[usize]| {
            Ok(Arc::new(encode(
                rows.slice(ends[0], ends[1] - ends[0]),
                WriteMode::Fragment,
            )?) as _)
        };
        schemes.join(
            &format,
            rows.schema(),
            &ends.windows(2).map(fragment).collect::<Result<Vec<_>>>()?,
            &mut bytes,
        )?;
    } else {
        bytes = encode(rows.clone(), WriteMode::Whole)?;
    }
    Ok((
        bytes,
        Written {
            format,
            schema: rows.schema(),
        },
    ))
}
