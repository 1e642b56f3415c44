//! Runs [`Operation::InTurn`](crate::Operation::InTurn).

use std::slice;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::{filter, filter_record_batch};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use flumen_base::{Error, ErrorKind, Result};
use flumen_graph::Code;
use flumen_tables::{BadRowPolicy, record_batch};

use super::{EachTask, schema_for};
use crate::operations::Turn;
use crate::operators::failing_rows::{RowErrors, evaluate_passing_rows, failing_rows};
use crate::plan::evaluate;

impl EachTask {
    /// Returns the results. A row that fails in one turn is set aside and removed from `rows`, so
    /// that no later turn sees it.
    pub(super) fn take_turns(
        &mut self,
        turns: &[Turn],
        rows: &mut RecordBatch,
    ) -> Result<Vec<ArrayRef>> {
        let looks_for_bad_rows = self.each.bad_row_policy != BadRowPolicy::Fail;
        let mut results = Vec::new();
        for (position, turn) in turns.iter().enumerate() {
            let argument = [Arc::clone(&self.task.exprs[position])];
            let fed = self.with_results(turns, turn, rows, &results)?;
            let values = match evaluate(&argument, &fed) {
                Err(error) if error.kind() == ErrorKind::Data && looks_for_bad_rows => {
                    let errors = failing_rows(&argument, &fed)?;
                    self.drop_rows(turn, &argument[0], errors, rows, &mut results)?;
                    let fed = self.with_results(turns, turn, rows, &results)?;
                    evaluate_passing_rows(&argument, &fed)?
                }
                values => values?,
            };
            let Code::Function(function) = turn.operation.code(&self.task.services().operations)?
            else {
                return Err(Error::internal("a turn is no function"));
            };
            let schema = schema_for(slice::from_ref(&self.each.arguments[position]), &values);
            let values = record_batch(&schema, values, rows.num_rows())?;
            let result = function.call(&values, &mut self.context);
            results.extend(
                result.map_err(|error| error.context(&self.each.step).at(&self.each.location))?,
            );
            let rejected = self.context.take_rejected();
            if !rejected.is_empty() {
                self.drop_rows(turn, &argument[0], rejected, rows, &mut results)?;
            }
        }
        Ok(results)
    }

    /// The rows, with the results that a turn reads in the place of their stand-ins.
    fn with_results(
        &self,
        turns: &[Turn],
        turn: &Turn,
        rows: &RecordBatch,
        results: &[ArrayRef],
    ) -> Result<RecordBatch> {
        if turn.reads.is_empty() {
            return Ok(rows.clone());
        }
        let mut columns = rows.columns().to_vec();
        for &earlier in &turn.reads {
            let stand_in = self.task.exprs[turns.len() + earlier].downcast_ref::<Column>();
            let stand_in = stand_in.ok_or_else(|| Error::internal("a stand-in is no column"))?;
            columns[stand_in.index()] = Arc::clone(&results[earlier]);
        }
        record_batch(rows.schema_ref(), columns, rows.num_rows())
    }

    /// Sets rows aside, with the values that one turn's `argument` reads in their messages.
    fn drop_rows(
        &mut self,
        turn: &Turn,
        argument: &PhysicalExprRef,
        errors: RowErrors,
        rows: &mut RecordBatch,
        results: &mut [ArrayRef],
    ) -> Result<()> {
        let each = Arc::clone(&self.each);
        let read = collect_columns(argument);
        let mut names = Vec::new();
        let mut values = Vec::new();
        let fields = &self.task.exprs[each.arguments.len()..];
        for (name, field) in each.details.values.iter().zip(fields) {
            if let Some(column) = field.downcast_ref::<Column>()
                && read.contains(column)
            {
                names.push(name.clone());
                values.push(Arc::clone(rows.column(column.index())));
            }
        }
        for (position, &earlier) in turn.reads.iter().enumerate() {
            if !turn.reads[..position].contains(&earlier) {
                names.push(each.arguments[earlier].clone());
                values.push(Arc::clone(&results[earlier]));
            }
        }
        let is_good = (0..rows.num_rows()).map(|row| Some(!errors.contains_key(&row)));
        let is_good: BooleanArray = is_good.collect();
        self.set_aside_showing(rows, errors, &names, &values)?;
        *rows = filter_record_batch(rows, &is_good)?;
        for result in results {
            *result = filter(result, &is_good)?;
        }
        Ok(())
    }
}
