//! Expressions as operations, so that an [`EachExec`](crate::EachExec) can set aside the rows
//! for which they fail. The expressions are the arguments, so the operations have little to do.

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{Fields, Schema};
use flumen_base::Result;
use flumen_graph::{Context, Filter, Function};

pub(super) struct ComputeFunction;

impl Function for ComputeFunction {
    fn results(&self, arguments: &Schema) -> Result<Fields> {
        Ok(arguments.fields().clone())
    }

    fn call(&self, rows: &RecordBatch, _: &mut Context) -> Result<Vec<ArrayRef>> {
        Ok(rows.columns().to_vec())
    }
}

pub(super) struct KeepFilter;

impl Filter for KeepFilter {
    fn keep(&self, rows: &RecordBatch, _: &mut Context) -> Result<BooleanArray> {
        Ok(rows.column(0).as_boolean().clone())
    }
}

pub(super) struct RequireFilter {
    pub(super) why: String,
}

impl Filter for RequireFilter {
    fn keep(&self, rows: &RecordBatch, context: &mut Context) -> Result<BooleanArray> {
        let holds = rows.column(0).as_boolean();
        if holds.true_count() < holds.len() {
            for (row, value) in holds.iter().enumerate() {
                if value != Some(true) {
                    context.reject(row, &self.why);
                }
            }
        }
        Ok(holds.clone())
    }
}
