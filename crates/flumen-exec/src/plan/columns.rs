//! Small helpers for columns. Operators name columns by index, since indices serialise, whereas
//! DataFusion wants expressions.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use flumen_base::Result;
use flumen_tables::record_batch;

use super::aliases::ExecutionPlanRef;
use crate::error::IntoFlumenResult;

pub(super) fn column_expr(schema: &Schema, index: usize) -> PhysicalExprRef {
    Arc::new(Column::new(schema.field(index).name(), index))
}

/// An expression for each of these columns.
pub fn column_exprs(schema: &Schema, indices: &[usize]) -> Vec<PhysicalExprRef> {
    indices
        .iter()
        .map(|&index| column_expr(schema, index))
        .collect()
}

/// The index of each expression's column, or `None` if any expression is more than a column.
pub fn column_indices(exprs: &[PhysicalExprRef]) -> Option<Vec<usize>> {
    exprs
        .iter()
        .map(|expr| expr.downcast_ref::<Column>().map(Column::index))
        .collect()
}

/// Whether a plan's rows are partitioned by the hash of exactly these keys, or of columns that are
/// known to equal them.
pub fn is_hashed_by(plan: &ExecutionPlanRef, keys: &[PhysicalExprRef]) -> bool {
    let Partitioning::Hash(exprs, _) = plan.output_partitioning() else {
        return false;
    };
    let equivalences = plan.equivalence_properties().eq_group();
    exprs.len() == keys.len()
        && exprs
            .iter()
            .zip(keys)
            .all(|(expr, key)| equivalences.exprs_equal(expr, key))
}

/// A column for each expression.
pub fn evaluate(exprs: &[PhysicalExprRef], rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    exprs
        .iter()
        .map(|expr| expr.evaluate(rows)?.into_array(rows.num_rows()))
        .collect::<Result<_, _>>()
        .into_flumen()
}

/// The first columns of `rows`, as many as `schema` has fields, under those fields' names.
pub(crate) fn leading_columns(schema: &SchemaRef, rows: &RecordBatch) -> Result<RecordBatch> {
    let columns = rows.columns()[..schema.fields().len()].to_vec();
    record_batch(schema, columns, rows.num_rows())
}
