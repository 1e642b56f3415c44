//! Reads the start of a file, for the first statistics on its types.

use flumen_base::{Error, ErrorKind, Result};

use super::non_records::NonRecordFilter;
use super::outcome::SplitTypeStats;
use super::pruning::GroupFilter;
use super::read_plan::ReadPlan;
use super::request::Request;
use super::typer::BlockTyper;
use crate::scheme::{Block, Scheme, Split};
use crate::source::Source;

/// Collects statistics from about the first `bytes` of a file, and also returns how many bytes it
/// read. Bad data after the first row ends the sample, and is left for the real read to report.
pub(crate) fn sample(
    scheme: &dyn Scheme,
    source: &Source,
    read_plan: &ReadPlan,
    bytes: usize,
) -> Result<(SplitTypeStats, u64)> {
    let layout = &read_plan.file.layout;
    let counted = (0..read_plan.mappings.len()).collect();
    let request = Request {
        counted,
        ..Request::default()
    };
    let mut typer = BlockTyper::new(read_plan, &request)?;
    // Long titles or a wide header must not use up the whole sample.
    let end = bytes.max(layout.body.start as usize + bytes / 4) as u64;
    let range = layout.body.start..layout.body.end.min(end);
    let split = Split {
        range: range.clone(),
        exact_start: true,
        columns: typer.columns.clone(),
        block_size: bytes,
        filter: GroupFilter::default(),
    };
    let mut decoder = scheme.decoder(source, layout, split)?;

    let mut non_records = NonRecordFilter::new(&read_plan.file, range.start);
    let mut seen = 0;
    let mut rows = 0;
    let mut ended = false;
    // A decoder that keeps to the range ends by itself. The limit stops one that ignores it.
    while !ended && seen < 4 * bytes {
        let block = decoder.next().and_then(|block| match block {
            Some(Block::Text(grid)) => {
                non_records.apply(grid, scheme, source, &typer.rules)?;
                typer.type_grid(grid).map(|_| Some(grid.size()))
            }
            Some(Block::Rows(batch)) => {
                rows += batch.num_rows() as u64;
                Ok(Some(batch.get_array_memory_size()))
            }
            Some(Block::Kept(_) | Block::Dropped) => Err(Error::internal("a sample was filtered")),
            None => Ok(None),
        });
        match block {
            Ok(Some(size)) => seen += size.max(1),
            Ok(None) => ended = true,
            Err(error) if error.kind() == ErrorKind::Data && rows + typer.rows() > 0 => break,
            Err(error) => return Err(error),
        }
    }
    let position = decoder.position();
    let whole = ended
        && position.is_none_or(|position| {
            position.offset < range.end || position.offset == layout.body.end
        });
    let rows = rows + typer.rows();
    let stats = SplitTypeStats {
        whole,
        last: whole,
        rows,
        skipped: non_records.skipped,
        ..typer.finish()
    };
    let bytes_read = position.map_or(seen as u64, |position| position.offset - range.start);
    Ok((stats, bytes_read))
}
