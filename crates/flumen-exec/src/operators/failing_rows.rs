//! Finds the rows for which expressions fail. Arrow's kernels only say that some row did.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, RecordBatch, new_empty_array};
use arrow::compute::concat;
use datafusion::physical_expr::PhysicalExprRef;
use flumen_base::{Error, ErrorKind, Result};

use crate::error::IntoFlumenResult;
use crate::plan::evaluate;

/// The error of each bad row, by the row's index in its batch.
pub(super) type RowErrors = BTreeMap<usize, Error>;

/// Finds the rows that fail when evaluated alone, by bisection. An error that is not the fault of a
/// row's data is returned as an error.
pub(super) fn failing_rows(exprs: &[PhysicalExprRef], rows: &RecordBatch) -> Result<RowErrors> {
    let mut errors = RowErrors::new();
    bisect(exprs, rows, 0..rows.num_rows(), &mut errors)?;
    Ok(errors)
}

fn bisect(
    exprs: &[PhysicalExprRef],
    rows: &RecordBatch,
    range: Range<usize>,
    errors: &mut RowErrors,
) -> Result<()> {
    let Err(error) = evaluate(exprs, &rows.slice(range.start, range.len())) else {
        return Ok(());
    };
    if error.kind() != ErrorKind::Data || range.is_empty() {
        return Err(error);
    }
    if range.len() == 1 {
        errors.insert(range.start, error);
        return Ok(());
    }
    let middle = range.start.midpoint(range.end);
    bisect(exprs, rows, range.start..middle, errors)?;
    bisect(exprs, rows, middle..range.end, errors)
}

/// Evaluates expressions on rows that are known to pass alone.
///
/// Such rows can still fail together. In `b <> 0 AND a / b > 1`, DataFusion skips the division only
/// if few enough rows of the batch need it. The rows are then evaluated one at a time.
pub(super) fn evaluate_passing_rows(
    exprs: &[PhysicalExprRef],
    rows: &RecordBatch,
) -> Result<Vec<ArrayRef>> {
    if let Ok(columns) = evaluate(exprs, rows) {
        return Ok(columns);
    }
    let mut results = Vec::new();
    for row in 0..rows.num_rows() {
        results.push(evaluate(exprs, &rows.slice(row, 1))?);
    }
    let mut columns = Vec::new();
    for (index, expr) in exprs.iter().enumerate() {
        let values: Vec<&dyn Array> = results.iter().map(|row| row[index].as_ref()).collect();
        columns.push(if values.is_empty() {
            new_empty_array(&expr.data_type(rows.schema_ref()).into_flumen()?)
        } else {
            concat(&values)?
        });
    }
    Ok(columns)
}
