//! Computed parameters.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use flumen_engine::Engine;
use flumen_graph::{Error, Expr, Pipe, Result, Step, Value};

/// Computes an expression that reads no field, for use as a parameter.
///
/// A flow that calls `current_date` itself is built on every run. One that gets the date as a
/// parameter is skipped until the date changes.
///
/// ```
/// use flumen::prelude::*;
///
/// let yesterday = flumen::compute("current_date - 1", &Engine::new()?)?;
/// assert_eq!(yesterday.field_type(), FieldType::Date);
/// let orders = Pipe::read(format!("in/{yesterday}.csv")).filter("day = $day");
/// let flow = Flow::new("daily").sink(&orders, "daily.csv").param("day", yesterday);
/// # Ok::<(), flumen::Error>(())
/// ```
#[track_caller]
pub fn compute(expr: impl Into<Expr>, engine: &Engine) -> Result<Value> {
    let expr = expr.into();
    let location = expr.text().location().clone();
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one_row)?;
    let input = Pipe::from_batches(row.schema(), [row]);
    let derive = Step::Derive(vec![("value".into(), expr)]);
    let value = Pipe::new(derive, vec![input], location.clone());

    let (_, batches) = engine.start().collect(&value)?;
    for batch in batches {
        let batch = batch?;
        if batch.num_rows() > 0 {
            return Value::from_array(batch.column(0), 0).map_err(|error| error.at(&location));
        }
    }
    Err(Error::internal("an expression gave no value"))
}
