//! Lets a group have its keys looked up by the scan right below it.
//!
//! A group needs only the number of each row's key, and a scan can find that where the key lies in
//! the file's bytes, or from Parquet's dictionary codes, without ever copying the text into an
//! array. A scan's plan node cannot yield such numbers, because its schema promises text. So the
//! group does not execute that node. It runs the scan through [`KeyedScan`], and gets each batch's
//! keys apart from its other columns, as a type that says which form they have.
//!
//! The group and the scan share one table of keys, which the group empties whenever it emits its
//! states. A number therefore holds only until the group takes its next batch, and nothing between
//! the two may read ahead.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, NullArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, UInt64Type};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::projection::ProjectionExec;
use flumen_base::Result;
use flumen_schemes::SharedGroupKeys;
use flumen_tables::record_batch;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future};

use crate::operators::{InstrumentExec, KeyLookup, ScanExec, ScannedColumns};
use crate::plan::{ExecutionPlanRef, OperatorExec, column_indices, yield_after_each};

/// Some rows for a group, with their keys.
pub(super) struct KeyedBatch {
    pub(super) keys: GroupKeys,
    /// The columns of the group's input, each at its own index. From a [`KeyedScan`], the key's
    /// column is a placeholder of the null type.
    pub(super) rows: RecordBatch,
}

/// The key of each row. A scan yields texts where it cannot look them up, as for a constant of the
/// file, and once the group has given up on grouping.
pub(super) enum GroupKeys {
    /// The keys' numbers in the shared table.
    Numbers(UInt64Array),
    /// The keys themselves.
    Texts(ArrayRef),
}

/// The input of a group, when it is a scan with nothing above it but a choice of columns and the
/// scan's own [`InstrumentExec`].
pub(super) struct KeyedScan<'a> {
    scan: &'a OperatorExec,
    scan_operator: &'a ScanExec,
    instrument: Option<(&'a OperatorExec, &'a InstrumentExec)>,
    /// The key's field in the scanned table.
    key_field: usize,
    layout: KeyedLayout,
}

/// How a scan's columns become a [`KeyedBatch`].
struct KeyedLayout {
    /// For each column of the group's input, its index in the scan's output.
    scan_columns: Vec<usize>,
    /// The key's index in the scan's output.
    key_column: usize,
    /// The schema of [`KeyedBatch::rows`].
    schema: SchemaRef,
}

impl<'a> KeyedScan<'a> {
    /// Recognises `input` as a scan that can look up the column `key`. Returns `None` if it is not
    /// one, or if the key's text is needed: by the scan's filter, or as one of `other_columns`,
    /// which are all that the group reads of its input besides.
    pub(super) fn recognise(
        input: &'a ExecutionPlanRef,
        key: usize,
        other_columns: &[usize],
    ) -> Option<Self> {
        let (below, scan_columns) = match input.downcast_ref::<ProjectionExec>() {
            Some(projection) => {
                let exprs = projection.expr().iter();
                let exprs: Vec<_> = exprs.map(|column| Arc::clone(&column.expr)).collect();
                (projection.input(), column_indices(&exprs)?)
            }
            None => (input, (0..input.schema().fields().len()).collect()),
        };
        let key_column = scan_columns[key];
        let is_key = |&column: &usize| scan_columns[column] == key_column;
        if other_columns.iter().any(is_key) {
            return None;
        }

        let mut scan = below.downcast_ref::<OperatorExec>()?;
        let mut instrument = None;
        if let Some(operator) = scan.operator().downcast_ref::<InstrumentExec>() {
            instrument = Some((scan, operator));
            scan = scan.inputs()[0].downcast_ref()?;
        }
        let scan_operator = scan.operator().downcast_ref::<ScanExec>()?;
        Some(Self {
            scan,
            scan_operator,
            instrument,
            key_field: scan_operator.field_for_lookup(key_column)?,
            layout: KeyedLayout::new(&scan_operator.schema, scan_columns, key_column),
        })
    }

    /// Starts one partition, which looks keys up in `group_keys`. The scan yields to the runtime
    /// and is measured just as when its node is executed.
    pub(super) fn execute(
        self,
        partition: usize,
        mut context: Arc<TaskContext>,
        group_keys: SharedGroupKeys,
    ) -> Result<BoxStream<'static, Result<KeyedBatch>>> {
        let mut timer = None;
        if let Some((node, instrument)) = self.instrument {
            let mut task = node.task(partition, context)?;
            timer = Some(instrument.start_timer(&mut task));
            context = Arc::clone(task.context());
        }
        let lookup = KeyLookup {
            field: self.key_field,
            group_keys,
        };
        let task = self.scan.task(partition, context)?;
        let scanned = Arc::new(self.scan_operator.clone()).scan(task, Some(lookup));
        let layout = self.layout;
        let batches = yield_after_each(scanned)
            .try_filter(|scanned| future::ready(scanned.rows > 0))
            .map(move |scanned| layout.keyed_batch(scanned?))
            .boxed();
        Ok(match timer {
            Some(timer) => timer.measure(batches, |batch| batch.rows.num_rows()),
            None => batches,
        })
    }
}

impl KeyedLayout {
    fn new(scan_schema: &Schema, scan_columns: Vec<usize>, key_column: usize) -> Self {
        let field = |&column: &usize| {
            let field = scan_schema.field(column);
            if column == key_column {
                Field::new(field.name(), DataType::Null, true)
            } else {
                field.clone()
            }
        };
        let fields: Fields = scan_columns.iter().map(field).collect();
        Self {
            scan_columns,
            key_column,
            schema: Arc::new(Schema::new(fields)),
        }
    }

    fn keyed_batch(&self, scanned: ScannedColumns) -> Result<KeyedBatch> {
        let keys = &scanned.columns[self.key_column];
        let keys = match keys.as_primitive_opt::<UInt64Type>() {
            Some(numbers) => GroupKeys::Numbers(numbers.clone()),
            None => GroupKeys::Texts(Arc::clone(keys)),
        };
        let column = |&column: &usize| -> ArrayRef {
            if column == self.key_column {
                Arc::new(NullArray::new(scanned.rows))
            } else {
                Arc::clone(&scanned.columns[column])
            }
        };
        let columns = self.scan_columns.iter().map(column).collect();
        let rows = record_batch(&self.schema, columns, scanned.rows)?;
        Ok(KeyedBatch { keys, rows })
    }
}
