//! Hands a Buffer each key's rows, from one or several inputs that are sorted by it.

use std::cell::{RefCell, RefMut};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, UInt64Array};
use arrow::compute::{BatchCoalescer, take};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::row::{OwnedRow, RowConverter, SortField};
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use flumen_graph::{Buffer, Code, Context, Error, ErrorKind, Group, Location, Result};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::mpsc::Sender;

use super::shape::columns;
use super::{Arrangement, Behaviour, Desk, Plan, Report, Rows, Shape, Task, is_hashed_by};
use crate::error::{contain, from_datafusion, to_datafusion};
use crate::types::batch;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CoGroup {
    pub(crate) desk: Desk,
    pub(crate) step: String,
    pub(crate) location: Location,
    /// The Buffer's key among the operations.
    pub(crate) buffer: String,
    pub(crate) keys: usize,
    pub(crate) sides: Vec<Side>,
    /// The keys, the results, and a number that grows with each row of a task.
    pub(crate) schema: SchemaRef,
}

/// An input: the Buffer's fields, then the keys, then the columns of the order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Side {
    pub(crate) fields: SchemaRef,
    pub(crate) arrangement: Arrangement,
}

impl Behaviour for CoGroup {
    fn describe(&self, _: &[String]) -> String {
        self.step.clone()
    }

    fn shape(&self, inputs: &[Plan], _: &[Arc<dyn PhysicalExpr>]) -> Result<Shape> {
        let keys = columns(
            &inputs[0].schema(),
            self.sides[0]
                .arrangement
                .together
                .as_deref()
                .unwrap_or_default(),
        );
        let keys = is_hashed_by(&inputs[0], keys).then(|| (0..self.keys).collect());
        Ok(Shape {
            schema: Arc::clone(&self.schema),
            keys,
            ..Shape::of(&inputs[0])
        })
    }

    fn arrangement(&self, input: usize) -> Arrangement {
        self.sides[input].arrangement.clone()
    }

    /// The Buffer pulls its rows, so it runs on a thread of its own.
    fn run(self: Arc<Self>, task: Task) -> Result<Rows> {
        let Code::Buffer(buffer) = task.services.operations.find(&self.buffer)? else {
            return Err(Error::internal("an Each was planned as a Buffer"));
        };
        let inputs = (0..self.sides.len())
            .map(|side| task.input(side))
            .collect::<Result<Vec<_>>>()?;
        let mut output = RecordBatchReceiverStreamBuilder::new(Arc::clone(&self.schema), 2);
        let (sender, runtime) = (output.tx(), Handle::current());
        output.spawn_blocking(move || {
            Groups::new(&self, &task, inputs, sender, runtime)
                .and_then(|groups| groups.feed(&*buffer, &task))
                .map_err(to_datafusion)
        });
        Ok(output.build().map_err(from_datafusion).boxed())
    }
}

struct Groups<'a> {
    cogroup: &'a CoGroup,
    converter: RowConverter,
    cursors: Vec<RefCell<Cursor>>,
    /// The present key, comparable and as a batch; with no keys, the former is none.
    key: (Option<OwnedRow>, RecordBatch),
    output: RefCell<(BatchCoalescer, u64)>,
    context: RefCell<Context>,
    sender: Sender<datafusion::common::Result<RecordBatch>>,
    runtime: Handle,
}

struct Cursor {
    input: futures::stream::Fuse<Rows>,
    rows: RecordBatch,
    keys: arrow::row::Rows,
    position: usize,
}

impl<'a> Groups<'a> {
    fn new(
        cogroup: &'a CoGroup,
        task: &Task,
        inputs: Vec<Rows>,
        sender: Sender<datafusion::common::Result<RecordBatch>>,
        runtime: Handle,
    ) -> Result<Self> {
        let key_schema = Arc::new(Schema::new(&cogroup.schema.fields()[..cogroup.keys]));
        let nulls_last = arrow::compute::SortOptions {
            descending: false,
            nulls_first: false,
        };
        let fields = key_schema
            .fields()
            .iter()
            .map(|key| SortField::new_with_options(key.data_type().clone(), nulls_last));
        let converter = RowConverter::new(fields.collect())?;
        let empty = RecordBatch::new_empty(key_schema);
        let cursor = |input: Rows| Cursor {
            input: input.fuse(),
            rows: empty.clone(),
            keys: converter.empty_rows(0, 0),
            position: 0,
        };
        let cursors = inputs.into_iter().map(cursor).map(RefCell::new).collect();
        let output = RefCell::new((
            BatchCoalescer::new(Arc::clone(&cogroup.schema), task.batch_size()),
            0,
        ));
        Ok(Self {
            cogroup,
            converter,
            cursors,
            key: (None, empty),
            output,
            context: RefCell::default(),
            sender,
            runtime,
        })
    }

    fn feed(mut self, buffer: &dyn Buffer, task: &Task) -> Result<()> {
        use flumen_graph::Rows as _;
        let CoGroup {
            step,
            location,
            desk,
            ..
        } = self.cogroup;
        while let Some(key) = self.least_key()? {
            self.key = key;
            contain(|| buffer.operate(&Group::new(&self)))
                .map_err(|error| error.context(step).at(location))?;
            for side in 0..self.cursors.len() {
                while self.next(side)?.is_some() {}
            }
        }
        self.output.borrow_mut().0.finish_buffered_batch()?;
        self.send()?;
        desk.leave(
            task,
            &Report {
                counters: self.context.borrow().counters().clone(),
                ..Report::default()
            },
        )
    }

    fn key_columns<'b>(&self, side: usize, rows: &'b RecordBatch) -> &'b [ArrayRef] {
        &rows.columns()[self.cogroup.sides[side].fields.fields().len()..][..self.cogroup.keys]
    }

    /// A side's cursor, unless its rows have run out.
    fn cursor(&self, side: usize) -> Result<Option<RefMut<'_, Cursor>>> {
        let absent = || Error::operation(format!("the group has no side {side}"));
        let mut cursor = self.cursors.get(side).ok_or_else(absent)?.borrow_mut();
        while cursor.position == cursor.rows.num_rows() {
            let Some(rows) = self.runtime.block_on(cursor.input.try_next())? else {
                return Ok(None);
            };
            cursor.keys = self
                .converter
                .convert_columns(self.key_columns(side, &rows))?;
            (cursor.rows, cursor.position) = (rows, 0);
        }
        Ok(Some(cursor))
    }

    fn least_key(&self) -> Result<Option<(Option<OwnedRow>, RecordBatch)>> {
        let mut least: Option<(Option<OwnedRow>, RecordBatch)> = None;
        for side in 0..self.cursors.len() {
            let Some(cursor) = self.cursor(side)? else {
                continue;
            };
            let key = (self.cogroup.keys > 0).then(|| cursor.keys.row(cursor.position).owned());
            if least.as_ref().is_none_or(|(so_far, _)| key < *so_far) {
                let columns = self
                    .key_columns(side, &cursor.rows)
                    .iter()
                    .map(|column| column.slice(cursor.position, 1));
                least = Some((key, batch(self.key.1.schema_ref(), columns.collect(), 1)?));
            }
        }
        Ok(least)
    }

    fn send(&self) -> Result<()> {
        while let Some(rows) = self.output.borrow_mut().0.next_completed_batch() {
            self.sender
                .blocking_send(Ok(rows))
                .map_err(|_| Error::new(ErrorKind::Cancelled, "the job has ended"))?;
        }
        Ok(())
    }
}

impl flumen_graph::Rows for Groups<'_> {
    fn key(&self) -> &RecordBatch {
        &self.key.1
    }

    fn next(&self, side: usize) -> Result<Option<RecordBatch>> {
        let Some(mut cursor) = self.cursor(side)? else {
            return Ok(None);
        };
        let in_group = |row: &usize| {
            self.key
                .0
                .as_ref()
                .is_none_or(|key| cursor.keys.row(*row) == key.row())
        };
        let (start, fields) = (cursor.position, &self.cogroup.sides[side].fields);
        let length = (start..cursor.rows.num_rows()).take_while(in_group).count();
        cursor.position += length;
        let columns = cursor.rows.columns()[..fields.fields().len()]
            .iter()
            .map(|column| column.slice(start, length));
        (length > 0)
            .then(|| batch(fields, columns.collect(), length))
            .transpose()
    }

    fn emit(&self, rows: RecordBatch) -> Result<()> {
        let count = rows.num_rows();
        let repeats = UInt32Array::from_value(0, count);
        let mut columns = self
            .key
            .1
            .columns()
            .iter()
            .map(|key| take(key, &repeats, None))
            .collect::<Result<Vec<_>, _>>()?;
        columns.extend_from_slice(rows.columns());
        {
            let (output, emitted) = &mut *self.output.borrow_mut();
            columns.push(Arc::new(UInt64Array::from_iter_values(
                *emitted..*emitted + count as u64,
            )));
            *emitted += count as u64;
            let differs =
                |_| Error::operation("its columns differ from its `results` in number or type");
            output.push_batch(batch(&self.cogroup.schema, columns, count).map_err(differs)?)?;
        }
        self.send()
    }

    fn context(&self) -> RefMut<'_, Context> {
        self.context.borrow_mut()
    }
}
