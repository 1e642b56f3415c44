//! The [`RowReader`] for every format. It takes blocks from the format's decoder, has them typed,
//! and passes them to the projection.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use flumen_base::{Error, ErrorKind, Result};

use super::later_rows::LaterRowCheck;
use super::non_records::NonRecordFilter;
use super::outcome::{BadRow, SplitOutcome, SplitTypeStats};
use super::projection::BlockProjection;
use super::pruning::GroupFilter;
use super::read_plan::ReadPlan;
use super::reader::RowReader;
use super::request::Request;
use super::rows::{BlockRows, RowSelection};
use super::side_reader::SideReader;
use super::spelling::restore_usual_spelling;
use super::typer::{BlockTyper, TypedBlock};
use crate::layout::{Boundary, SplitMode};
use crate::scheme::{Block, Decoder, KeptRows, Scheme, Split};
use crate::source::Source;

pub(crate) struct DecodingReader {
    scheme: Arc<dyn Scheme>,
    source: Source,
    /// `None` if the split is empty or the decoder failed to open.
    decoder: Option<Box<dyn Decoder>>,
    start: Boundary,
    state: ReadState,
    read_plan: ReadPlan,
    request: Request,
    non_records: NonRecordFilter,
    later_rows: LaterRowCheck,
    typer: BlockTyper,
    projection: BlockProjection,
    /// The trapped rows that the caller has not taken yet.
    bad_rows: Vec<BadRow>,
}

#[derive(PartialEq, Eq)]
enum ReadState {
    Reading,
    Ended,
    Stopped(BadRow),
}

impl DecodingReader {
    pub fn open(
        scheme: Arc<dyn Scheme>,
        source: &Source,
        read_plan: &ReadPlan,
        request: Request,
        block_size: usize,
    ) -> Result<Self> {
        let layout = &read_plan.file.layout;
        let whole_file = layout.split_mode == SplitMode::Never;
        let range = if whole_file {
            layout.body.clone()
        } else {
            request.range.clone()
        };
        let mut scan = Self {
            scheme,
            source: source.clone(),
            non_records: NonRecordFilter::new(&read_plan.file, range.start),
            later_rows: LaterRowCheck::new(&read_plan.file, range.start),
            decoder: None,
            start: Boundary {
                offset: request.range.start,
                line: 0,
            },
            state: ReadState::Reading,
            read_plan: read_plan.clone(),
            typer: BlockTyper::new(read_plan, &request)?,
            projection: BlockProjection::new(read_plan, &request),
            request,
            bad_rows: Vec::new(),
        };
        // If a file cannot be cut, its first split reads all of it and any other is empty.
        if whole_file && scan.request.range.start > 0 {
            scan.start.offset = read_plan.file.size;
            scan.state = ReadState::Ended;
        } else {
            scan.start_decoder(range, block_size)?;
        }
        Ok(scan)
    }

    fn start_decoder(&mut self, range: Range<u64>, block_size: usize) -> Result<()> {
        // Skipping a row or a group would hide its bad values, and bounds say nothing of values
        // that are converted.
        let filter = match &self.request.filter {
            Some(filter) if !self.typer.converts() => {
                GroupFilter(Some((filter.clone(), self.read_plan.clone())))
            }
            _ => GroupFilter::default(),
        };
        let split = Split {
            range,
            exact_start: self.request.exact_start,
            columns: self.typer.columns.clone(),
            block_size,
            filter,
        };
        match self
            .scheme
            .decoder(&self.source, &self.read_plan.file.layout, split)
        {
            Ok(decoder) => {
                self.start = decoder.position().unwrap_or_default();
                self.decoder = Some(decoder);
                Ok(())
            }
            Err(error) => self.stop(error),
        }
    }

    /// Where the next record starts, and the lines since the split's start.
    fn position(&self) -> Boundary {
        match self.decoder.as_ref().map(|decoder| decoder.position()) {
            Some(Some(Boundary { offset, line })) => Boundary {
                offset,
                line: line - self.start.line,
            },
            Some(None) => Boundary {
                offset: 0,
                line: self.typer.rows(),
            },
            None => Boundary {
                line: 0,
                ..self.start
            },
        }
    }

    /// Records a data error in the outcome, and returns any other. The data error may only be the
    /// result of a wrong guess at the split's start, which the caller checks.
    fn stop(&mut self, error: Error) -> Result<()> {
        if error.kind() != ErrorKind::Data {
            return Err(error);
        }
        let Boundary { offset, line } = self.position();
        let line = self.request.first_line + line;
        self.state = ReadState::Stopped(BadRow {
            offset,
            line,
            error,
            record: String::new(),
        });
        Ok(())
    }
}

impl RowReader for DecodingReader {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        let (ReadState::Reading, Some(decoder)) = (&self.state, &mut self.decoder) else {
            return Ok(None);
        };
        let block = match decoder.next() {
            Ok(Some(Block::Text(grid))) => {
                restore_usual_spelling(grid, &self.read_plan.file);
                let reader = SideReader {
                    scheme: &*self.scheme,
                    source: &self.source,
                    layout: &self.read_plan.file.layout,
                    rules: &self.typer.rules,
                };
                let doubtful = self.later_rows.find(grid, &reader)?;
                let typed = self
                    .non_records
                    .apply(grid, &*self.scheme, &self.source, &self.typer.rules)
                    .and_then(|()| self.typer.type_grid(grid));
                // A total in the footer has been left out.
                let footer_line = self.non_records.skipped.footer_line.unwrap_or(u64::MAX);
                if let Some(mut row) = doubtful.filter(|row| row.line < footer_line) {
                    row.line += self.request.first_line;
                    self.state = ReadState::Stopped(row);
                    return Ok(None);
                }
                typed.map(|typed| (BlockRows::Text(grid), typed))
            }
            Ok(Some(Block::Rows(batch))) => {
                let all = KeptRows {
                    tested: batch.num_rows(),
                    positions: None,
                    batch,
                };
                type_rows(&mut self.typer, self.start, decoder.position(), all, false)
            }
            Ok(Some(Block::Kept(kept))) => {
                type_rows(&mut self.typer, self.start, decoder.position(), kept, true)
            }
            Ok(Some(Block::Dropped)) => return Ok(Some(self.projection.empty_batch())),
            Ok(None) => {
                self.state = ReadState::Ended;
                return Ok(None);
            }
            Err(error) => Err(error),
        };
        let (rows, mut typed) = match block {
            Ok(block) => block,
            Err(error) => {
                self.stop(error)?;
                return Ok(None);
            }
        };

        let mut bad_rows = collect_bad_rows(&rows, &mut typed, self.request.first_line)?;
        let good_rows = if bad_rows.is_empty() {
            RowSelection::All(rows.len())
        } else if self.request.trapping {
            self.bad_rows.extend(bad_rows);
            let is_good = |row: &usize| {
                typed
                    .bad
                    .binary_search_by_key(row, |(bad, _)| *bad)
                    .is_err()
            };
            RowSelection::of((0..rows.len()).filter(is_good))
        } else {
            let first = bad_rows.swap_remove(0);
            let before = (0..rows.len()).take_while(|row| rows.offset(*row) < first.offset);
            let before = RowSelection::of(before);
            self.state = ReadState::Stopped(first);
            before
        };
        if self.typer.has_mismatch {
            return Ok(Some(self.projection.empty_batch()));
        }
        self.projection
            .apply(&self.typer, &rows, &typed, good_rows)
            .map(Some)
    }

    fn take_bad_rows(&mut self) -> Vec<BadRow> {
        std::mem::take(&mut self.bad_rows)
    }

    fn finish(self: Box<Self>) -> SplitOutcome {
        let position = self.position();
        let lines = position.line;
        let file = &self.read_plan.file;
        let range = match file.layout.split_mode {
            SplitMode::Never if self.request.range.start > 0 => file.size..file.size,
            SplitMode::Never => 0..file.size,
            _ => self.start.offset..position.offset,
        };
        // Row groups that the filter pruned count as read.
        let rows = if file.layout.rows.is_some() {
            lines
        } else {
            self.typer.rows()
        };
        let has_type_mismatch = self.typer.has_mismatch;
        let type_stats = SplitTypeStats {
            whole: self.state == ReadState::Ended,
            last: range.end == file.body().end,
            lines,
            rows,
            skipped: self.non_records.skipped,
            ..self.typer.finish()
        };
        let fault = match self.state {
            ReadState::Stopped(fault) => Some(fault),
            ReadState::Reading | ReadState::Ended => None,
        };
        SplitOutcome {
            start: range.start,
            end: range.end,
            lines,
            rows,
            has_type_mismatch,
            fault,
            type_stats,
        }
    }
}

/// Types a block of a typed format. `start` is that of the split, and `after` is where the decoder
/// is now.
fn type_rows(
    typer: &mut BlockTyper,
    start: Boundary,
    after: Option<Boundary>,
    rows: KeptRows,
    is_filtered: bool,
) -> Result<(BlockRows<'static>, TypedBlock)> {
    let offset = after.map_or(typer.rows(), |after| after.line - rows.tested as u64);
    let typed = typer.type_batch(&rows.batch)?;
    let rows = BlockRows::Typed {
        batch: rows.batch,
        offset,
        line: offset - start.line,
        is_filtered,
        positions: rows.positions,
    };
    Ok((rows, typed))
}

/// The block's bad rows in the order of the file: those that the decoder rejected, and those with a
/// bad value. It leaves `typed.bad` sorted, with the first error of each row.
fn collect_bad_rows(
    rows: &BlockRows<'_>,
    typed: &mut TypedBlock,
    first_line: u64,
) -> Result<Vec<BadRow>> {
    let mut bad_rows = Vec::new();
    if let BlockRows::Text(grid) = rows {
        for (record, error) in &grid.rejects {
            bad_rows.push(BadRow {
                offset: grid.offset + u64::from(record.start),
                line: first_line + grid.line + u64::from(record.line),
                error: error.clone(),
                record: String::from_utf8_lossy(record.text(&grid.bytes)).into(),
            });
        }
    }
    if !typed.bad.is_empty() {
        typed.bad.sort_by_key(|(row, _)| *row);
        typed.bad.dedup_by_key(|(row, _)| *row);
        let records = rows.records(&RowSelection::of(typed.bad.iter().map(|(row, _)| *row)))?;
        for ((row, error), record) in typed.bad.iter().zip(&records) {
            bad_rows.push(BadRow {
                offset: rows.offset(*row),
                line: first_line + rows.line(*row),
                error: error.clone(),
                record: record.unwrap_or_default().into(),
            });
        }
    }
    bad_rows.sort_by_key(|bad| bad.offset);
    Ok(bad_rows)
}
