//! Applies a Function, a Filter or a Generator, and sets its bad rows aside.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, take};
use arrow::datatypes::{Field, Fields, Schema, SchemaRef, UInt32Type, UInt64Type};
use arrow::json::WriterBuilder;
use arrow::json::writer::LineDelimited;
use datafusion::physical_plan::PhysicalExpr;
use flumen_graph::{Code, Context, Error, ErrorKind, Generated, Location, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::bad_rows::Ledger;
use super::task::evaluate;
use super::{Behaviour, Desk, Fault, OnBad, Origin, Plan, Rows, Shape, Task};
use crate::error::contain;
use crate::ops::Operation;
use crate::types::{batch, shown};

/// A Generator repeats its rows' fields, so a long text could otherwise fill memory in one batch.
const MAX_BATCH_BYTES: usize = 8 << 20;

/// Its expressions are the operation's arguments, then those of [`Evidence`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Each {
    pub(crate) desk: Desk,
    /// The step, for `explain` and for errors.
    pub(crate) step: String,
    pub(crate) location: Location,
    pub(crate) operation: Operation,
    /// The names under which the operation sees its arguments.
    pub(crate) arguments: Vec<String>,
    /// The results; after a Generator's, each new row's number among those of its parent.
    pub(crate) appended: Fields,
    /// The columns that are read later, of the input's and then the appended; all by default.
    pub(crate) kept: Option<Vec<usize>>,
    pub(crate) on_bad: OnBad,
    pub(crate) evidence: Evidence,
}

/// What is said of a bad row.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Evidence {
    /// The fields whose values go into the message.
    pub(crate) values: Vec<String>,
    /// The fields that make the row's JSON. With none, the row has an origin: its split, line and record.
    pub(crate) record: Option<Vec<String>>,
}

impl Behaviour for Each {
    fn describe(&self, _: &[String]) -> String {
        format!(
            "{}{}",
            self.step,
            if self.on_bad == OnBad::Collect {
                " (trapped)"
            } else {
                ""
            }
        )
    }

    fn shape(&self, inputs: &[Plan], _: &[Arc<dyn PhysicalExpr>]) -> Result<Shape> {
        let mut shape = Shape::of(&inputs[0]);
        shape.schema = Arc::new(Schema::new(
            shape
                .schema
                .fields()
                .iter()
                .chain(&self.appended)
                .cloned()
                .collect::<Fields>(),
        ));
        Ok(self
            .kept
            .as_ref()
            .map_or(shape.clone(), |kept| shape.project(kept)))
    }

    fn run(self: Arc<Self>, task: Task) -> Result<Rows> {
        let (input, width) = (task.input(0)?, task.inputs[0].schema().fields().len());
        let kept = self
            .kept
            .clone()
            .unwrap_or_else(|| (0..width + self.appended.len()).collect());
        let unwanted = (0..self.appended.len())
            .filter(|result| !kept.contains(&(width + result)))
            .collect();
        let applying = Applying {
            code: self.operation.code(&task.services.operations)?,
            context: Context::without(unwanted),
            ledger: Ledger::new(&self.desk, self.on_bad),
            each: self,
            task,
            kept,
        };
        let batches =
            stream::try_unfold((applying, input), |(mut applying, mut input)| async move {
                let next = if applying.ledger.has_stopped() {
                    None
                } else {
                    input.try_next().await?
                };
                let Some(rows) = next else {
                    applying.ledger.report.counters = applying.context.counters().clone();
                    return applying.ledger.close(&applying.task).map(|()| None);
                };
                let made = applying.apply(rows)?;
                Ok(Some((stream::iter(made), (applying, input))))
            });
        Ok(batches.try_flatten().boxed())
    }
}

struct Applying {
    each: Arc<Each>,
    task: Task,
    code: Code,
    context: Context,
    ledger: Ledger,
    kept: Vec<usize>,
}

/// What an operation made of a batch: the input row behind each output row, where they differ, and the results.
struct Made {
    parents: Option<Vec<u32>>,
    columns: Vec<ArrayRef>,
}

impl Applying {
    fn apply(
        &mut self,
        rows: RecordBatch,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        self.ledger.report.rows += rows.num_rows() as u64;
        let (rows, arguments) = self.arguments(rows)?;
        let each = Arc::clone(&self.each);
        let made = contain(|| self.call(&arguments))
            .map_err(|error| error.context(&each.step).at(&each.location))?;
        let rejected = self.context.take_rejected();
        let made = made.without(&rejected, rows.num_rows())?;
        self.set_aside(&rows, rejected)?;
        Ok(self.assemble(rows, made))
    }

    /// The rows whose arguments can be computed, and those arguments.
    fn arguments(&mut self, mut rows: RecordBatch) -> Result<(RecordBatch, RecordBatch)> {
        let exprs = self.task.exprs[..self.each.arguments.len()].to_vec();
        let columns = match evaluate(&exprs, &rows) {
            Err(error) if error.kind() == ErrorKind::Data && self.each.on_bad != OnBad::Fail => {
                let mut failed = BTreeMap::new();
                bisect(&exprs, &rows, 0..rows.num_rows(), &mut failed)?;
                let good: BooleanArray = (0..rows.num_rows())
                    .map(|row| Some(!failed.contains_key(&row)))
                    .collect();
                self.set_aside(&rows, failed)?;
                rows = filter_record_batch(&rows, &good)?;
                // Together, rows that pass alone can still fail: `b <> 0 and a / b > 1` stops early only for some batches.
                evaluate(&exprs, &rows).or_else(|_| one_by_one(&exprs, &rows))?
            }
            result => result?,
        };
        let arguments = batch(
            &named(&self.each.arguments, &columns),
            columns,
            rows.num_rows(),
        )?;
        Ok((rows, arguments))
    }

    fn call(&mut self, arguments: &RecordBatch) -> Result<Made> {
        let rows = arguments.num_rows();
        let (made, expected) = match &self.code {
            Code::Function(function) => (
                Made {
                    parents: None,
                    columns: function.call(arguments, &mut self.context)?,
                },
                rows,
            ),
            Code::Filter(filter) => {
                let keep = filter.keep(arguments, &mut self.context)?;
                if keep.len() != rows {
                    return Err(Error::operation(format!(
                        "it judged {} rows of {rows}",
                        keep.len()
                    )));
                }
                let parents = (0..rows as u32)
                    .zip(&keep)
                    .filter_map(|(row, keep)| keep?.then_some(row));
                (
                    Made {
                        parents: (keep.true_count() < rows).then(|| parents.collect()),
                        columns: Vec::new(),
                    },
                    0,
                )
            }
            Code::Generator(generator) => {
                let Generated {
                    parents,
                    mut columns,
                } = generator.generate(arguments, &mut self.context)?;
                if !parents.is_sorted() || parents.last().is_some_and(|&last| last as usize >= rows)
                {
                    return Err(Error::operation(
                        "its `parents` are not ascending positions in the batch",
                    ));
                }
                let count = parents.len();
                columns.push(Arc::new(ordinals(
                    &parents,
                    self.context.wants(columns.len()),
                )));
                (
                    Made {
                        parents: Some(parents),
                        columns,
                    },
                    count,
                )
            }
            Code::Aggregator(_) | Code::Buffer(_) => {
                return Err(Error::internal("an Every was planned as an Each"));
            }
        };
        let declared = self
            .each
            .appended
            .iter()
            .map(|field| (field.data_type(), expected));
        if !made
            .columns
            .iter()
            .map(|column| (column.data_type(), column.len()))
            .eq(declared)
        {
            return Err(Error::operation(
                "its columns differ from its `results` in number, type or length",
            ));
        }
        Ok(made)
    }

    fn set_aside(&mut self, rows: &RecordBatch, bad: BTreeMap<usize, Error>) -> Result<()> {
        if bad.is_empty() {
            return Ok(());
        }
        let Each {
            arguments,
            evidence,
            step,
            location,
            ..
        } = &*self.each;
        let columns = evaluate(&self.task.exprs[arguments.len()..], rows)?;
        let (values, record) = columns.split_at(evidence.values.len());
        for (row, error) in bad {
            let named_values = evidence
                .values
                .iter()
                .zip(values)
                .map(|(name, values)| Ok(format!("`{name}` is {}", shown(values, row)?)));
            let named_values = named_values.collect::<Result<Vec<_>>>()?.join(", ");
            let detail = if named_values.is_empty() {
                named_values
            } else {
                format!(", where {named_values}")
            };
            let error = error
                .reworded(|why| format!("{why} in `{step}`{detail}"))
                .at(location);
            let (origin, record) = match &evidence.record {
                Some(names) => (None, json(names, record, row)?),
                None => origin(record, row),
            };
            self.ledger.add(
                &self.task,
                Fault {
                    origin,
                    error,
                    record,
                },
            )?;
        }
        Ok(())
    }

    fn assemble(
        &self,
        rows: RecordBatch,
        made: Made,
    ) -> impl Iterator<Item = Result<RecordBatch>> + use<> {
        let (schema, kept, width) = (
            Arc::clone(&self.task.schema),
            self.kept.clone(),
            rows.num_columns(),
        );
        let parents = made.parents.map(UInt32Array::from);
        let count = parents.as_ref().map_or(rows.num_rows(), Array::len);
        let repeated = kept
            .iter()
            .filter(|&&column| column < width && count > rows.num_rows());
        let row_bytes = repeated
            .map(|&column| widest(rows.column(column)))
            .sum::<usize>();
        let step = (MAX_BATCH_BYTES / row_bytes.max(1))
            .clamp(1, self.task.batch_size().max(rows.num_rows()));
        (0..count).step_by(step).map(move |start| {
            let length = step.min(count - start);
            let columns = kept
                .iter()
                .map(|&column| match (column.checked_sub(width), &parents) {
                    (Some(result), _) => Ok(made.columns[result].slice(start, length)),
                    (None, Some(parents)) => {
                        take(rows.column(column), &parents.slice(start, length), None)
                    }
                    (None, None) => Ok(rows.column(column).slice(start, length)),
                });
            batch(&schema, columns.collect::<Result<_, _>>()?, length)
        })
    }
}

impl Made {
    fn without(self, rejected: &BTreeMap<usize, Error>, rows: usize) -> Result<Self> {
        match rejected.last_key_value() {
            None => return Ok(self),
            Some((&last, _)) if last >= rows => {
                return Err(Error::operation(
                    "an operation rejected a row that is not in its batch",
                ));
            }
            Some(_) => {}
        }
        let mut parents = self.parents.unwrap_or_else(|| (0..rows as u32).collect());
        let is_good = |parent: &u32| !rejected.contains_key(&(*parent as usize));
        let good: BooleanArray = parents.iter().map(|parent| Some(is_good(parent))).collect();
        parents.retain(is_good);
        let columns = self
            .columns
            .iter()
            .map(|column| arrow::compute::filter(column, &good));
        Ok(Self {
            parents: Some(parents),
            columns: columns.collect::<Result<_, _>>()?,
        })
    }
}

/// Finds the rows for which an expression fails, since Arrow's kernels only say that some row did.
fn bisect(
    exprs: &[Arc<dyn PhysicalExpr>],
    rows: &RecordBatch,
    range: Range<usize>,
    failed: &mut BTreeMap<usize, Error>,
) -> Result<()> {
    match evaluate(exprs, &rows.slice(range.start, range.len())) {
        Ok(_) => {}
        Err(error) if error.kind() != ErrorKind::Data || range.is_empty() => return Err(error),
        Err(error) if range.len() == 1 => drop(failed.insert(range.start, error)),
        Err(_) => {
            let middle = range.start.midpoint(range.end);
            bisect(exprs, rows, range.start..middle, failed)?;
            bisect(exprs, rows, middle..range.end, failed)?;
        }
    }
    Ok(())
}

fn one_by_one(exprs: &[Arc<dyn PhysicalExpr>], rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    if rows.num_rows() == 0 {
        let types = exprs.iter().map(|expr| {
            expr.data_type(rows.schema_ref())
                .map_err(crate::from_datafusion)
        });
        return types
            .map(|data_type| Ok(arrow::array::new_empty_array(&data_type?)))
            .collect();
    }
    let singles = (0..rows.num_rows())
        .map(|row| evaluate(exprs, &rows.slice(row, 1)))
        .collect::<Result<Vec<_>>>()?;
    let column = |index: usize| {
        arrow::compute::concat(
            &singles
                .iter()
                .map(|single| single[index].as_ref())
                .collect::<Vec<_>>(),
        )
    };
    Ok((0..exprs.len()).map(column).collect::<Result<_, _>>()?)
}

fn ordinals(parents: &[u32], wanted: bool) -> UInt32Array {
    if !wanted {
        return vec![0; parents.len()].into();
    }
    parents
        .chunk_by(|a, b| a == b)
        .flat_map(|siblings| 0..siblings.len() as u32)
        .collect()
}

/// About the bytes of a column's largest value.
fn widest(column: &ArrayRef) -> usize {
    match column.as_string_opt::<i32>() {
        Some(text) => text.offsets().lengths().max().unwrap_or_default(),
        None => column.get_array_memory_size() / column.len().max(1),
    }
}

fn named(names: &[String], columns: &[ArrayRef]) -> SchemaRef {
    let fields = names
        .iter()
        .zip(columns)
        .map(|(name, column)| Field::new(name, column.data_type().clone(), true));
    Arc::new(Schema::new(fields.collect::<Fields>()))
}

fn json(names: &[String], columns: &[ArrayRef], row: usize) -> Result<String> {
    let mut writer = WriterBuilder::new()
        .with_explicit_nulls(true)
        .build::<_, LineDelimited>(Vec::new());
    writer.write(&batch(
        &named(names, columns),
        columns.iter().map(|column| column.slice(row, 1)).collect(),
        1,
    )?)?;
    Ok(String::from_utf8_lossy(writer.get_ref())
        .trim_end()
        .to_owned())
}

fn origin(columns: &[ArrayRef], row: usize) -> (Option<Origin>, String) {
    let [split, line, record] = columns else {
        return (None, String::new());
    };
    let (split, line) = (
        split.as_primitive::<UInt32Type>().value(row),
        line.as_primitive::<UInt64Type>().value(row),
    );
    (
        Some(Origin { split, line }),
        record.as_string::<i32>().value(row).to_owned(),
    )
}
