//! What the driver runs for a Python function before the step can be bound: a sample of its input,
//! or the one call of a function that starts a flow or takes all rows.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use arrow::ipc::writer::StreamWriter;
use datafusion::logical_expr::LogicalPlan;
use flumen_base::{ContentHash, Error, Result};
use flumen_exec::{
    HeadExec, InputRequirement, Properties, RowEstimate, SpoolExec, read_spool, write_spool,
};
use flumen_graph::FunctionFields;
use flumen_interpreter::{PythonCall, absorb_rows, add_declared, conform_rows};
use flumen_plan::{AttemptError, AttemptResult, OperatorNode, PlanContext, Spooled, StepId};
use flumen_tables::record_batch;
use flumen_taps::{Address, Taps};

use super::executor::{AttemptKind, Executor};

/// The column that numbers a function's results. The binder gives it a name of its own.
const NUMBER_COLUMN: &str = "";

/// At least `count` rows of each partition of a plan, or all that it has.
///
/// If there are that many they are not validated, since that would take a scan of all the input.
pub(super) fn first_rows(
    executor: &mut Executor<'_>,
    context: &mut PlanContext<'_>,
    step: StepId,
    plan: LogicalPlan,
    count: usize,
) -> AttemptResult<Vec<RecordBatch>> {
    if !executor.kind.may_run() {
        return Err(AttemptError::NeedsData);
    }
    let folder = context.scratch.spool_folder();
    let spool = SpoolExec {
        folder: folder.clone(),
        requirement: InputRequirement::default(),
    };
    let head = OperatorNode::passing_on(step, HeadExec { rows: count }, plan)?;
    // A plan that saves work by segment would not stop before the last segment.
    let kind = std::mem::replace(&mut executor.kind, AttemptKind::Explain);
    let jobs = executor.plan(&[OperatorNode::sink(step, spool, head)], context);
    executor.kind = kind;
    let jobs = jobs?;

    let spooled = Spooled {
        folder,
        properties: jobs.sink_inputs[0].clone(),
        scratch: None,
    };
    let taps = &executor.inputs.services.taps;
    let read = || -> Result<Vec<RecordBatch>> {
        read_spool(
            taps.clone(),
            spooled.files().collect(),
            spooled.all_columns(),
        )
        .collect()
    };
    let has_enough = || {
        let batches = read().unwrap_or_default();
        batches.iter().map(RecordBatch::num_rows).sum::<usize>() >= count
    };
    executor.run_start(jobs, context, has_enough)?;
    Ok(read()?)
}

/// The results of a function that an earlier attempt has called.
struct KeptResults {
    /// The [key](PythonCall::key) of the call.
    key: ContentHash,
    rows: Arc<Spooled>,
}

/// Calls a function on all of `input`, or on nothing. A restart does not call it again, unless the
/// fields of its input have changed.
pub(super) fn call_function(
    executor: &Executor<'_>,
    step: StepId,
    call: &PythonCall,
    input: Option<(&Spooled, usize)>,
) -> AttemptResult<Arc<Spooled>> {
    if !executor.kind.may_run() {
        return Err(AttemptError::NeedsData);
    }
    let node = &executor.graph.steps[step];
    let mut slot = node.kept_rows.slot();
    let kept = slot
        .as_ref()
        .and_then(|kept| kept.downcast_ref::<KeptResults>());
    if let Some(kept) = kept.filter(|kept| kept.key == call.key) {
        return Ok(Arc::clone(&kept.rows));
    }
    let rows = spool_results(executor, call, input);
    let rows = Arc::new(rows.map_err(|error| error.context(node.pipe.step()))?);
    *slot = Some(Arc::new(KeptResults {
        key: call.key,
        rows: Arc::clone(&rows),
    }));
    Ok(rows)
}

/// `input` is a spool, with the number of its leading columns that the function gets.
fn spool_results(
    executor: &Executor<'_>,
    call: &PythonCall,
    input: Option<(&Spooled, usize)>,
) -> Result<Spooled> {
    let taps = &executor.inputs.services.taps;
    let settings = executor.inputs.settings;
    let stop = || settings.interrupt.check();
    let mut results = ReturnedRows {
        taps,
        call,
        folder: executor
            .submitter
            .scratch()
            .folder()
            .join(&format!("returned-{}", call.key)),
        files: Vec::new(),
        fields: FunctionFields::default(),
        count: 0,
        empty_frame: None,
    };
    match input {
        None => call.call_source(&stop, |rows| results.add(rows))?,
        Some((spooled, width)) => {
            let columns = Vec::from_iter(0..width);
            let schema = Arc::new(spooled.properties.schema.project(&columns)?);
            let batches = read_spool(taps.clone(), spooled.files().collect(), columns);
            let rows = concat_batches(&schema, &batches.collect::<Result<Vec<_>>>()?)?;
            for returned in call.call_once(&rows, &stop)? {
                results.add(returned)?;
            }
        }
    }

    let scratch = executor.submitter.new_scratch()?;
    let spooled = Spooled {
        folder: scratch.folder().join("results"),
        properties: Properties {
            schema: results.numbered_schema()?,
            partitions: settings.parallelism,
            hash_keys: None,
            estimate: RowEstimate::whole(results.count as f64),
        },
        scratch: Some(scratch),
    };
    results.write(&spooled, settings.batch_size.max(1))?;
    Ok(spooled)
}

/// What a function has returned so far. Each batch waits in a file of its own, since the fields
/// that suit them all are known only after the last.
struct ReturnedRows<'a> {
    taps: &'a Taps,
    call: &'a PythonCall,
    folder: Address,
    /// Each file, with the number of its columns.
    files: Vec<(Address, usize)>,
    fields: FunctionFields,
    count: usize,
    empty_frame: Option<RecordBatch>,
}

impl ReturnedRows<'_> {
    fn add(&mut self, rows: RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 {
            self.empty_frame = Some(rows);
            return Ok(());
        }
        absorb_rows(&mut self.fields, &rows, &self.call.declared)?;
        let file = self.folder.join(&self.files.len().to_string());
        write_spool(
            self.taps,
            &file,
            rows.schema_ref(),
            std::slice::from_ref(&rows),
        )?;
        self.files.push((file, rows.num_columns()));
        self.count += rows.num_rows();
        Ok(())
    }

    /// The fields of the results, and a column for the number of each row.
    fn numbered_schema(&mut self) -> Result<SchemaRef> {
        if let (0, Some(rows)) = (self.count, &self.empty_frame) {
            absorb_rows(&mut self.fields, rows, &self.call.declared)?;
        }
        add_declared(&mut self.fields, &self.call.declared);
        if self.fields.fields.is_empty() {
            let error = Error::operation("it gave no row, so its fields are not known");
            return Err(error.with_hint("if that is fine, name them in `types`"));
        }
        let mut fields = self.fields.to_arrow().to_vec();
        fields.push(Arc::new(Field::new(NUMBER_COLUMN, DataType::UInt64, false)));
        Ok(Arc::new(Schema::new(fields)))
    }

    /// Writes the rows to near-equal partitions that are in order one after the other.
    fn write(&self, spooled: &Spooled, batch_size: usize) -> Result<()> {
        let schema = &spooled.properties.schema;
        let fields: Fields = self.fields.to_arrow();
        let mut writers = Vec::new();
        for file in spooled.files() {
            writers.push(StreamWriter::try_new(self.taps.create(&file)?, schema)?);
        }
        let partitions = writers.len();
        let slice_rows = self.count.div_ceil(partitions).clamp(1, batch_size);
        let mut written = 0;
        for (file, width) in &self.files {
            for rows in read_spool(self.taps.clone(), vec![file.clone()], (0..*width).collect()) {
                let rows = conform_rows(&rows?, &fields)?;
                for start in (0..rows.num_rows()).step_by(slice_rows) {
                    let length = slice_rows.min(rows.num_rows() - start);
                    let mut columns = rows.slice(start, length).columns().to_vec();
                    let numbers = written as u64..(written + length) as u64;
                    columns.push(Arc::new(UInt64Array::from_iter_values(numbers)));
                    let writer = &mut writers[written * partitions / self.count];
                    writer.write(&record_batch(schema, columns, length)?)?;
                    written += length;
                }
            }
        }
        for writer in writers {
            writer.into_inner()?.finish()?;
        }
        Ok(())
    }
}
