//! Calling a function in a worker, and decoding what it returns.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, partition};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use flumen_base::{ContentHash, Error, Result};
use flumen_graph::{FieldType, FunctionFields, PythonKind, PythonLaunch};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::columns::{BodyDecoder, decode_ints, encode_fields, span_of};
use crate::pool::with_worker;
use crate::process::{StopCheck, WorkerProcess};
use crate::protocol::{CallAnswer, EncodedPiece, PieceRows, RaisedRows, WorkerRequest};
use crate::types::normalize_rows;

/// A function as a plan holds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PythonCall {
    /// How a worker gets the function.
    pub launch: Arc<PythonLaunch>,
    /// What the function takes.
    pub kind: PythonKind,
    /// The positions of the keys among the columns, if the function takes groups. Each batch must
    /// then hold whole groups, one after the other.
    pub keys: Option<Vec<usize>>,
    /// The step's `types`.
    pub declared: BTreeMap<String, FieldType>,
    /// The fields that the plan expects of the function.
    pub fields: FunctionFields,
    /// Stands for the step and for the fields of its input, in this run and in later ones.
    pub key: ContentHash,
    /// Whether the same `key` and the same rows give the same results in a later run.
    pub is_repeatable: bool,
    /// Whether a bad row fails the flow, so that there is no use in going on after one.
    pub stops_at_bad_row: bool,
    /// The most workers that a process uses at once.
    pub workers: usize,
}

/// What a function made of some rows.
#[derive(Default)]
pub(crate) struct CallOutcome {
    pub(crate) pieces: Vec<ResultPiece>,
    pub(crate) raised: Vec<RaisedRows>,
    /// How long the worker took, once it had the function.
    pub(crate) elapsed: Duration,
}

/// Rows that a function has returned, with normal types.
pub(crate) struct ResultPiece {
    pub(crate) rows: RecordBatch,
    /// For each row, the position of the given row that it takes its place in the order from.
    pub(crate) parents: Vec<u32>,
}

impl CallOutcome {
    /// Adds the outcome for rows that start at `start` among these.
    pub(crate) fn append(&mut self, mut other: Self, start: usize) {
        let parents = other.pieces.iter_mut().flat_map(|piece| &mut piece.parents);
        parents.for_each(|parent| *parent += start as u32);
        for raised in &mut other.raised {
            raised.start += start;
        }
        self.pieces.append(&mut other.pieces);
        self.raised.append(&mut other.raised);
        self.elapsed += other.elapsed;
    }

    /// The pieces that have rows. An empty frame may have any columns, such as those of the input.
    pub(crate) fn filled(&self) -> impl Iterator<Item = &RecordBatch> {
        let batches = self.pieces.iter().map(|piece| &piece.rows);
        batches.filter(|rows| rows.num_rows() > 0)
    }
}

impl PythonCall {
    /// Calls a function of frames once, on all these rows.
    pub fn call_once(&self, rows: &RecordBatch, stop: StopCheck<'_>) -> Result<Vec<RecordBatch>> {
        let outcome = self.call_on(rows, Some(&[rows.num_rows()]), stop)?;
        match outcome.raised.first() {
            Some(raised) => Err(Error::operation(&raised.message)),
            None => Ok(outcome.pieces.into_iter().map(|piece| piece.rows).collect()),
        }
    }

    /// Calls a function that has no parameter, and hands its rows to `receive` as they come.
    pub fn call_source(
        &self,
        stop: StopCheck<'_>,
        mut receive: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        self.with_function(stop, |worker| {
            let function = &self.launch.id;
            worker.ask::<IgnoredAny>(&WorkerRequest::Start { function }, &[], stop)?;
            let timeout = self.launch.timeout;
            loop {
                let (answer, body) =
                    worker.ask::<CallAnswer>(&WorkerRequest::Next { timeout }, &[], stop)?;
                if answer.pieces.is_empty() {
                    return Ok(());
                }
                for piece in &answer.pieces {
                    receive(self.decode(piece, &body, None)?.rows)?;
                }
            }
        })
    }

    /// Calls the function on each row or each group of a batch, or on the batch.
    pub(crate) fn call(&self, rows: &RecordBatch, stop: StopCheck<'_>) -> Result<CallOutcome> {
        self.call_on(rows, self.group_lengths(rows)?.as_deref(), stop)
    }

    /// The number of rows in each group, if the function takes groups.
    pub(crate) fn group_lengths(&self, rows: &RecordBatch) -> Result<Option<Vec<usize>>> {
        let Some(keys) = &self.keys else {
            return Ok(None);
        };
        let groups = partition(rows.project(keys)?.columns())?.ranges();
        Ok(Some(groups.iter().map(|group| group.len()).collect()))
    }

    pub(crate) fn call_on(
        &self,
        rows: &RecordBatch,
        groups: Option<&[usize]>,
        stop: StopCheck<'_>,
    ) -> Result<CallOutcome> {
        let mut body = Vec::new();
        let mut fields = None;
        if self.kind == PythonKind::Row {
            fields = Some(encode_fields(
                rows.schema_ref().fields(),
                rows.columns(),
                &mut body,
            )?);
        } else {
            let mut writer = StreamWriter::try_new(&mut body, rows.schema_ref())?;
            writer.write(rows)?;
            writer.finish()?;
        }
        let request = WorkerRequest::Call {
            function: &self.launch.id,
            count: rows.num_rows(),
            fields,
            groups,
            stops_at_bad_row: self.stops_at_bad_row,
            timeout: self.launch.timeout,
        };
        let mut outcome = CallOutcome::default();
        let (answer, body) = self.with_function(stop, |worker| {
            let started = Instant::now();
            let reply = worker.ask::<CallAnswer>(&request, &body, stop);
            outcome.elapsed = started.elapsed();
            reply
        })?;
        for piece in &answer.pieces {
            outcome.pieces.push(self.decode(piece, &body, Some(rows))?);
        }
        outcome.raised = answer.bad_rows;
        Ok(outcome)
    }

    fn with_function<T>(
        &self,
        stop: StopCheck<'_>,
        work: impl FnOnce(&mut WorkerProcess) -> Result<T>,
    ) -> Result<T> {
        let launch = &*self.launch;
        with_worker(&launch.session, self.workers, stop, |worker| {
            if !worker.loaded.contains(&launch.id) {
                let request = WorkerRequest::Load {
                    function: &launch.id,
                    target: &launch.target,
                    kind: self.kind,
                    modules: &launch.modules,
                };
                worker.ask::<IgnoredAny>(&request, &[], stop)?;
                worker.loaded.insert(launch.id.clone());
            }
            work(worker)
        })
    }

    fn decode(
        &self,
        piece: &EncodedPiece,
        body: &[u8],
        given: Option<&RecordBatch>,
    ) -> Result<ResultPiece> {
        let mut decoder = BodyDecoder {
            body,
            declared: &self.declared,
            given: None,
        };
        let rows = match &piece.rows {
            PieceRows::Arrow(span) => read_stream(span_of(body, *span)?).map_err(|error| {
                Error::operation(format!("its frame cannot be read: {}", error.message()))
                    .with_hint("cast its columns to numbers, text, times, lists or structs")
            })?,
            PieceRows::Dicts {
                fields,
                count,
                parents: None,
            } => decoder.rows(fields, *count)?,
            PieceRows::Dicts {
                fields,
                count,
                parents: Some(parents),
            } => {
                let parents: Vec<u32> =
                    decode_ints(body, *parents)?.map(|row| row as u32).collect();
                let indices = UInt32Array::from(parents.clone());
                decoder.given = given.map(|rows| (rows, &indices));
                let rows = decoder.rows(fields, *count)?;
                return Ok(ResultPiece { rows, parents });
            }
        };
        // A frame does not say where its rows came from. Either way they keep the order in which
        // they were returned.
        let start = piece.start as u32;
        let parents = if rows.num_rows() == piece.length && self.keys.is_none() {
            (start..).take(piece.length).collect()
        } else {
            vec![start; rows.num_rows()]
        };
        Ok(ResultPiece { rows, parents })
    }
}

fn read_stream(bytes: &[u8]) -> Result<RecordBatch> {
    let reader = StreamReader::try_new(bytes, None)?;
    let empty = normalize_rows(&RecordBatch::new_empty(reader.schema()))?;
    let mut batches = Vec::new();
    for rows in reader {
        batches.push(normalize_rows(&rows?)?);
    }
    Ok(concat_batches(empty.schema_ref(), &batches)?)
}
