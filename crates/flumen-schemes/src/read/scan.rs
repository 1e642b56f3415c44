//! The reader of every format: blocks from a decoder are typed, rid of bad rows, filtered and projected.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use flumen_graph::{Error, ErrorKind, Result};

use super::rows::{Rows, Selection, repeat};
use super::witness::{Typed, Witness};
use super::{BadRow, Findings, GroupFilter, Origin, Outcome, Reader, Reading, Request};
use crate::strings::strings_from_cells;
use crate::types::{is_coded, widen_array};
use crate::{Block, Boundary, Cutting, Decoder, Scheme, Source, Split};

pub(crate) struct Scan {
    /// None if it could not be opened.
    decoder: Option<Box<dyn Decoder>>,
    start: Boundary,
    state: State,
    output: Output,
}

#[derive(PartialEq, Eq)]
enum State {
    Reading,
    Ended,
    Stopped(BadRow),
}

/// What becomes of blocks.
struct Output {
    reading: Reading,
    request: Request,
    schema: SchemaRef,
    witness: Witness,
    constants: HashMap<usize, ArrayRef>,
    bad_rows: Vec<BadRow>,
}

impl Scan {
    pub fn open(
        scheme: &dyn Scheme,
        source: &Source,
        reading: &Reading,
        request: Request,
        block_size: usize,
    ) -> Result<Self> {
        let layout = &reading.file.layout;
        let whole_file = layout.cutting == Cutting::Never;
        let range = if whole_file {
            layout.body.clone()
        } else {
            request.range.clone()
        };
        let mut scan = Self::new(reading, request)?;
        if whole_file && scan.output.request.range.start > 0 {
            (scan.start.offset, scan.state) = (reading.file.size, State::Ended);
        } else {
            scan.start_decoder(scheme, source, range, block_size)?;
        }
        Ok(scan)
    }

    fn new(reading: &Reading, request: Request) -> Result<Self> {
        let witness = Witness::new(reading, &request)?;
        let fields = request.fields.iter().map(|field| &reading.supplies[*field]);
        let fields =
            fields.map(|supply| Field::new(&*supply.name, supply.parser.data_type.clone(), true));
        let extras = [
            request
                .offsets
                .then(|| Field::new("offset", DataType::UInt64, false)),
            request
                .lines
                .then(|| Field::new("line", DataType::UInt64, false)),
            request
                .records
                .then(|| Field::new("record", DataType::Utf8, false)),
        ];
        let schema = Arc::new(Schema::new(
            fields
                .chain(extras.into_iter().flatten())
                .collect::<Vec<_>>(),
        ));
        let start = Boundary {
            offset: request.range.start,
            line: 0,
        };
        let (constants, bad_rows) = Default::default();
        let output = Output {
            reading: reading.clone(),
            request,
            schema,
            witness,
            constants,
            bad_rows,
        };
        Ok(Self {
            decoder: None,
            start,
            state: State::Reading,
            output,
        })
    }

    fn start_decoder(
        &mut self,
        scheme: &dyn Scheme,
        source: &Source,
        range: Range<u64>,
        block_size: usize,
    ) -> Result<()> {
        let Output {
            reading,
            request,
            witness,
            ..
        } = &self.output;
        let filter = request
            .filter
            .clone()
            .filter(|_| !witness.converts())
            .map(|filter| (filter, reading.clone()));
        let (columns, coded) = (witness.columns.clone(), witness.coded_column());
        let split = Split {
            range,
            exact_start: request.exact_start,
            columns,
            coded,
            block_size,
            filter: GroupFilter(filter),
        };
        match scheme.decoder(source, &reading.file.layout, split) {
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
                line: self.output.witness.rows(),
            },
            None => Boundary {
                line: 0,
                ..self.start
            },
        }
    }

    /// A fault in the data is reported in the outcome, since the split's start may have been a wrong guess.
    fn stop(&mut self, error: Error) -> Result<()> {
        if error.kind() != ErrorKind::Data {
            return Err(error);
        }
        let Boundary { offset, line } = self.position();
        let line = self.output.request.first_line + line;
        self.state = State::Stopped(BadRow {
            offset,
            line,
            error,
            record: String::new(),
        });
        Ok(())
    }
}

impl Reader for Scan {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        let Some(decoder) = self
            .decoder
            .as_mut()
            .filter(|_| self.state == State::Reading)
        else {
            return Ok(None);
        };
        let output = &mut self.output;
        let typed = match decoder.next() {
            Ok(Some(Block::Text(grid))) => output
                .witness
                .type_grid(grid)
                .map(|typed| (Rows::Text(grid), typed)),
            Ok(Some(Block::Rows(batch))) => {
                let after = decoder.position().map(|position| position.line);
                let offset = after.map_or(output.witness.rows(), |after| {
                    after - batch.num_rows() as u64
                });
                let line = offset - self.start.line;
                output.witness.type_batch(&batch).map(|typed| {
                    (
                        Rows::Typed {
                            batch,
                            offset,
                            line,
                        },
                        typed,
                    )
                })
            }
            Ok(None) => {
                self.state = State::Ended;
                return Ok(None);
            }
            Err(error) => Err(error),
        };
        let (rows, mut typed) = match typed {
            Ok(block) => block,
            Err(error) => return self.stop(error).map(|()| None),
        };
        let (good, fault) = output.set_aside_bad_rows(&rows, &mut typed)?;
        if let Some(fault) = fault {
            self.state = State::Stopped(fault);
        }
        if output.witness.misfit {
            return Ok(Some(RecordBatch::new_empty(output.schema.clone())));
        }
        output.project(&rows, &typed, good).map(Some)
    }

    fn take_bad_rows(&mut self) -> Vec<BadRow> {
        std::mem::take(&mut self.output.bad_rows)
    }

    fn finish(self: Box<Self>) -> Outcome {
        let Boundary {
            offset,
            line: lines,
        } = self.position();
        let Output {
            reading,
            request,
            witness,
            ..
        } = self.output;
        let (start, end) = match reading.file.layout.cutting {
            Cutting::Never => (
                if request.range.start > 0 {
                    reading.file.size
                } else {
                    0
                },
                reading.file.size,
            ),
            _ => (self.start.offset, offset),
        };
        // Groups of rows that the filter ruled out count as read.
        let rows = if reading.file.layout.rows.is_some() {
            lines
        } else {
            witness.rows()
        };
        let misfit = witness.misfit;
        let whole = self.state == State::Ended;
        let findings = Findings {
            whole,
            last: end == reading.file.body().end,
            lines,
            rows,
            ..witness.finish()
        };
        let fault = if let State::Stopped(fault) = self.state {
            Some(fault)
        } else {
            None
        };
        Outcome {
            start,
            end,
            lines,
            rows,
            misfit,
            fault,
            findings,
        }
    }
}

impl Output {
    /// The good rows, and the bad one to stop at if they are not being trapped.
    fn set_aside_bad_rows(
        &mut self,
        rows: &Rows<'_>,
        typed: &mut Typed,
    ) -> Result<(Selection, Option<BadRow>)> {
        let first_line = self.request.first_line;
        let mut bad_rows = Vec::new();
        if let Rows::Text(grid) = rows {
            bad_rows.extend(grid.rejects.iter().map(|(record, error)| BadRow {
                offset: grid.offset + u64::from(record.start),
                line: first_line + grid.line + u64::from(record.line),
                error: error.clone(),
                record: String::from_utf8_lossy(record.text(&grid.bytes)).into(),
            }));
        }
        if bad_rows.is_empty() && typed.bad.is_empty() {
            return Ok((Selection::All(rows.len()), None));
        }
        typed.bad.sort_by_key(|(row, _)| *row);
        typed.bad.dedup_by_key(|(row, _)| *row);
        let records = rows.records(&Selection::of(typed.bad.iter().map(|(row, _)| *row)))?;
        bad_rows.extend(
            typed
                .bad
                .iter()
                .zip(&records)
                .map(|((row, error), record)| BadRow {
                    offset: rows.offset(*row),
                    line: first_line + rows.line(*row),
                    error: error.clone(),
                    record: record.unwrap_or_default().into(),
                }),
        );
        bad_rows.sort_by_key(|bad| bad.offset);

        if self.request.trapping {
            self.bad_rows.extend(bad_rows);
            let is_good = |row: &usize| {
                typed
                    .bad
                    .binary_search_by_key(row, |(bad, _)| *bad)
                    .is_err()
            };
            return Ok((Selection::of((0..rows.len()).filter(is_good)), None));
        }
        let first = bad_rows.swap_remove(0);
        Ok((
            Selection::of((0..rows.len()).take_while(|row| rows.offset(*row) < first.offset)),
            Some(first),
        ))
    }

    fn project(
        &mut self,
        rows: &Rows<'_>,
        typed: &Typed,
        mut selection: Selection,
    ) -> Result<RecordBatch> {
        if let Some(filter) = self.request.filter.clone().filter(|_| selection.len() > 0) {
            let keep = filter.keep(
                &self.columns(filter.fields(), rows, typed, &selection)?,
                selection.len(),
            )?;
            let keep = keep.nulls().map_or_else(
                || keep.values().clone(),
                |nulls| keep.values() & nulls.inner(),
            );
            if keep.count_set_bits() < selection.len() {
                selection = Selection::of(keep.set_indices().map(|index| selection.row(index)));
            }
        }
        let mut columns = self.columns(&self.request.fields.clone(), rows, typed, &selection)?;
        let Request {
            offsets,
            lines,
            records,
            first_line,
            ..
        } = self.request;
        if offsets {
            columns.push(selection.numbers(|row| rows.offset(row)));
        }
        if lines {
            columns.push(selection.numbers(|row| first_line + rows.line(row)));
        }
        if records {
            columns.push(Arc::new(rows.records(&selection)?));
        }
        let options = RecordBatchOptions::new().with_row_count(Some(selection.len()));
        RecordBatch::try_new_with_options(self.schema_of(&columns), columns, &options)
            .map_err(Error::internal)
    }

    fn schema_of(&self, columns: &[ArrayRef]) -> SchemaRef {
        if self.request.numbered.is_none() {
            return self.schema.clone();
        }
        let fields = self.schema.fields().iter().zip(columns);
        let fields = fields
            .map(|(field, column)| Field::clone(field).with_data_type(column.data_type().clone()));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    fn columns(
        &mut self,
        fields: &[usize],
        rows: &Rows<'_>,
        typed: &Typed,
        selection: &Selection,
    ) -> Result<Vec<ArrayRef>> {
        let column = |&field: &usize| -> Result<ArrayRef> {
            let supply = &self.reading.supplies[field];
            match &supply.origin {
                Origin::Column(column) => {
                    let place = self.witness.columns.partition_point(|other| other < column);
                    let numbering = self
                        .request
                        .numbered
                        .as_ref()
                        .filter(|(numbered, _)| *numbered == field);
                    let numbering = numbering.map(|(_, numbering)| numbering);
                    match (&typed.arrays[place], rows) {
                        (Some(array), _) if is_coded(array) => {
                            let codes = selection.take(array)?;
                            let numbers = numbering
                                .and_then(|numbering| numbering.of_codes(codes.as_dictionary()));
                            numbers.map_or_else(|| widen_array(&codes, &DataType::Utf8), Ok)
                        }
                        (Some(array), _) => selection.take(array),
                        (None, Rows::Text(grid)) => {
                            let cells = selection.cells(&grid.columns[place]);
                            let numbers = numbering
                                .and_then(|numbering| numbering.of_cells(&grid.bytes, &cells));
                            numbers.map_or_else(
                                || {
                                    Ok(Arc::new(strings_from_cells(&grid.bytes, &cells)?)
                                        as ArrayRef)
                                },
                                Ok,
                            )
                        }
                        (None, Rows::Typed { .. }) => Err(Error::internal("a column was not read")),
                    }
                }
                Origin::Constant(text) => {
                    // The longest run of it so far is kept, and sliced for each batch.
                    if self
                        .constants
                        .get(&field)
                        .is_none_or(|run| run.len() < selection.len())
                    {
                        let value = supply.parse_constant(text.as_deref(), &self.witness.rules)?;
                        self.constants
                            .insert(field, repeat(&value, selection.len())?);
                    }
                    Ok(self.constants[&field].slice(0, selection.len()))
                }
                Origin::Line => {
                    let line = |row| (self.request.first_line + rows.line(row)) as i64;
                    Ok(Arc::new(Int64Array::from_iter_values(
                        selection.rows().map(line),
                    )))
                }
            }
        };
        fields.iter().map(column).collect()
    }
}
