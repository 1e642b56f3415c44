//! The first evidence on a file's types.

use flumen_graph::{ErrorKind, Result};

use super::witness::Witness;
use super::{Findings, GroupFilter, Reading, Request};
use crate::{Block, Scheme, Source, Split};

/// What the first `bytes` or so of a file show, and how many were read. Faults are left to the real read.
pub(crate) fn sample(
    scheme: &dyn Scheme,
    source: &Source,
    reading: &Reading,
    bytes: usize,
) -> Result<(Findings, u64)> {
    let layout = &reading.file.layout;
    let tallied = (0..reading.supplies.len()).collect();
    let mut witness = Witness::new(
        reading,
        &Request {
            tallied,
            ..Request::default()
        },
    )?;
    let range = layout.body.start
        ..layout
            .body
            .end
            .min(bytes.max(layout.body.start as usize + bytes / 4) as u64);
    let split = Split {
        range: range.clone(),
        exact_start: true,
        columns: witness.columns.clone(),
        coded: None,
        block_size: bytes,
        filter: GroupFilter::default(),
    };
    let mut decoder = scheme.decoder(source, layout, split)?;

    let (mut seen, mut rows, mut ended) = (0, 0, false);
    // A decoder that keeps to the range ends by itself.
    while !ended && seen < 4 * bytes {
        let block = decoder.next().and_then(|block| match block {
            Some(Block::Text(grid)) => witness.type_grid(grid).map(|_| Some(grid.size())),
            Some(Block::Rows(batch)) => {
                rows += batch.num_rows() as u64;
                Ok(Some(batch.get_array_memory_size()))
            }
            None => Ok(None),
        });
        match block {
            Ok(Some(size)) => seen += size.max(1),
            Ok(None) => ended = true,
            Err(error) if error.kind() == ErrorKind::Data && rows + witness.rows() > 0 => break,
            Err(error) => return Err(error),
        }
    }
    let position = decoder.position();
    let whole = ended
        && position.is_none_or(|position| {
            position.offset < range.end || position.offset == layout.body.end
        });
    let rows = rows + witness.rows();
    Ok((
        Findings {
            whole,
            last: whole,
            rows,
            ..witness.finish()
        },
        position.map_or(seen as u64, |position| position.offset - range.start),
    ))
}
