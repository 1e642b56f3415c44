//! A `CASE` of cheap branches, each of which is computed for all rows. DataFusion filters the batch
//! for each branch and merges the results, which costs more than such arithmetic does.

use std::hint::select_unpredictable;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, RecordBatch, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::physical_expr::expressions::CaseExpr;
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef};

use super::cost::is_cheap_for_all_rows;

/// With more, each row takes so few of the branches that filtering wins.
const MAX_BRANCHES: usize = 8;

pub(super) fn is_cheap(case: &CaseExpr) -> bool {
    case.expr().is_none()
        && case.when_then_expr().len() <= MAX_BRANCHES
        && case.children().into_iter().all(is_cheap_for_all_rows)
}

/// Declines a result that is no number, and a batch in which any branch fails: the rows that fail
/// may not be among those that take it.
pub(super) fn evaluate(case: &CaseExpr, rows: &RecordBatch) -> Option<ArrayRef> {
    let data_type = case.data_type(rows.schema_ref()).ok()?;
    match data_type {
        DataType::Int64 => choose::<Int64Type>(case, rows, data_type),
        DataType::Float64 => choose::<Float64Type>(case, rows, data_type),
        DataType::Decimal128(..) => choose::<Decimal128Type>(case, rows, data_type),
        _ => None,
    }
}

fn choose<T: ArrowPrimitiveType>(
    case: &CaseExpr,
    rows: &RecordBatch,
    data_type: DataType,
) -> Option<ArrayRef> {
    let len = rows.num_rows();
    let array = |expr: &PhysicalExprRef| expr.evaluate(rows).ok()?.into_array(len).ok();
    let branch = |expr| array(expr).filter(|values| *values.data_type() == data_type);
    let validity = |values: &ArrayRef| match values.nulls() {
        Some(nulls) => nulls.inner().clone(),
        None => BooleanBuffer::new_set(len),
    };
    let otherwise = match case.else_expr() {
        Some(expr) => branch(expr)?,
        None => new_null_array(&data_type, len),
    };
    let mut values = otherwise.as_primitive::<T>().values().to_vec();
    let mut valid = validity(&otherwise);
    // Each branch overwrites the later ones.
    for (when, then) in case.when_then_expr().iter().rev() {
        let when = array(when)?;
        let taken = when.as_boolean_opt()?.values() & &validity(&when);
        let then = branch(then)?;
        let pairs = values
            .chunks_mut(64)
            .zip(then.as_primitive::<T>().values().chunks(64));
        for ((values, then), bits) in pairs.zip(taken.bit_chunks().iter_padded()) {
            for (lane, (value, then)) in values.iter_mut().zip(then).enumerate() {
                *value = *select_unpredictable(bits >> lane & 1 == 1, then, &*value);
            }
        }
        valid = &(&taken & &validity(&then)) | &(&!&taken & &valid);
    }
    let nulls = Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0);
    Some(Arc::new(
        PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type),
    ))
}
