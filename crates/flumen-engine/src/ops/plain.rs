//! Expressions as operations, so that their bad rows can be set aside.

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{Fields, Schema};
use flumen_graph::{Context, Filter, Function, Result};

pub(super) struct Compute;

impl Function for Compute {
    fn results(&self, arguments: &Schema) -> Result<Fields> {
        Ok(arguments.fields().clone())
    }

    fn call(&self, rows: &RecordBatch, _: &mut Context) -> Result<Vec<ArrayRef>> {
        Ok(rows.columns().to_vec())
    }
}

pub(super) struct Keep;

impl Filter for Keep {
    fn keep(&self, rows: &RecordBatch, _: &mut Context) -> Result<BooleanArray> {
        Ok(rows.column(0).as_boolean().clone())
    }
}

pub(super) struct Require(pub(super) String);

impl Filter for Require {
    fn keep(&self, rows: &RecordBatch, context: &mut Context) -> Result<BooleanArray> {
        let holds = rows.column(0).as_boolean();
        if holds.true_count() < holds.len() {
            holds
                .iter()
                .enumerate()
                .filter(|(_, holds)| *holds != Some(true))
                .for_each(|(row, _)| context.reject(row, &self.0));
        }
        Ok(holds.clone())
    }
}
