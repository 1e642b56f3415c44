//! `unnest`, `generate_series` and the other functions after `FROM`.

use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Expr, lit};
use datafusion::sql::sqlparser::ast::{FunctionArg, FunctionArgExpr, TableFactor};
use flumen_exec::Operation;
use flumen_graph::Error;

use super::context::QueryBinder;
use super::scope::{BoundTable, Surroundings};
use super::state::{Clause, SelectState};
use crate::bind::binder::Binder;
use crate::bind::expr::{check_expr, constant_of, fields_of_table_function};
use crate::bind::order::{OrderGuarantee, RowOrder};
use crate::bind::primitives::{each, filter, project, project_checked, unnest};
use crate::bind::relation::Relation;
use crate::restart::AttemptResult;

/// A longer series of whole numbers is not made as one list, which would have to fit in memory.
const MAX_LISTED_SERIES: i64 = 1 << 16;
/// How many rows each stage of a long series makes of one.
const SERIES_FAN_OUT: i64 = 64;

impl QueryBinder<'_, '_, '_> {
    /// By now the arguments of every table function are lists to unnest.
    pub(super) fn bind_table_function(
        &mut self,
        table: &TableFactor,
        around: &Surroundings,
    ) -> AttemptResult<BoundTable> {
        let (name, written, has_position, alias) = match table {
            TableFactor::Table {
                name,
                args: Some(call),
                with_ordinality,
                alias,
                ..
            } => (name, &call.args, *with_ordinality, alias),
            _ => return Err(Error::internal("a table that is refused was bound").into()),
        };
        let mut select = SelectState::new(BoundTable::one_row()?, around, Clause::Plain("FROM"));
        let mut lists = Vec::new();
        for argument in written {
            let FunctionArg::Unnamed(FunctionArgExpr::Expr(list)) = argument else {
                return Err(
                    Error::mistake(format!("`{name}` cannot take `{argument}` here")).into(),
                );
            };
            lists.push(self.bind_value(&mut select, list)?);
        }
        let mut names = fields_of_table_function(&name.to_string(), lists.len());
        let width = select.rows.fields.len();
        let mut rows = match &lists[..] {
            [] => return Err(Error::mistake(format!("`{name}` takes a list")).into()),
            [list] if let Some(series) = WholeSeries::of(self.binder, &select.rows, list)? => {
                self.without_traps(|this| series.rows(this.binder, select.rows))?
            }
            _ => unnest(self.binder, select.rows, lists, false)?,
        };
        rows.fields.drain(..width);
        if has_position {
            names.push("ordinality".into());
        } else {
            rows.fields.pop();
        }
        let mut table = BoundTable::new(rows, names, select.lineage)?;
        self.apply_alias(&mut table, alias.as_ref())?;
        let mut table = table.with_new_columns(self.binder)?;
        match alias {
            // In `unnest(tags) AS tag`, the table's name also names its field.
            Some(alias) if alias.columns.is_empty() => {
                let field = table.scope.fields[0].clone();
                table
                    .scope
                    .add_second_name(&field, alias.name.value.clone());
            }
            Some(_) => {}
            None => {
                for field in &mut table.scope.fields {
                    field.table = Some(name.to_string());
                }
            }
        }
        Ok(table)
    }
}

/// A long series of whole numbers that is known in advance.
struct WholeSeries {
    start: i64,
    step: i64,
    length: i64,
}

impl WholeSeries {
    fn of(binder: &mut Binder, rows: &Relation, list: &Expr) -> AttemptResult<Option<Self>> {
        let Expr::ScalarFunction(call) = list else {
            return Ok(None);
        };
        let has_end = match call.name() {
            "generate_series" => true,
            "range" => false,
            _ => return Ok(None),
        };
        let mut numbers = Vec::new();
        for argument in &call.args {
            let argument = check_expr(binder, rows, argument.clone())?;
            match constant_of(binder, &argument)? {
                Some(ScalarValue::Int64(Some(number))) => numbers.push(number),
                _ => return Ok(None),
            }
        }
        let (start, end, step) = match numbers[..] {
            [end] => (0, end, 1),
            [start, end] => (start, end, 1),
            [start, end, step] if step != 0 => (start, end, step),
            _ => return Ok(None),
        };
        let span = (i128::from(end) - i128::from(start)) * i128::from(step.signum());
        let span = if has_end { span } else { span - 1 };
        let length = span.div_euclid(i128::from(step).abs()) + 1;
        let length = i64::try_from(length).unwrap_or(i64::MAX);
        Ok((length > MAX_LISTED_SERIES).then_some(Self {
            start,
            step,
            length,
        }))
    }

    /// The value and the position, from 1. The rows are counted digit by digit, so that no stage
    /// holds many more than one batch.
    fn rows(&self, binder: &mut Binder, mut rows: Relation) -> AttemptResult<Relation> {
        let digits: Vec<_> = (0..SERIES_FAN_OUT).map(ScalarValue::from).collect();
        let digits = ScalarValue::new_list_nullable(&digits, &digits[0].data_type());
        let mut index = lit(0i64);
        for power in (0..=self.length.ilog(SERIES_FAN_OUT)).rev() {
            let list = vec![("digit".into(), lit(ScalarValue::List(digits.clone())))];
            let (exploded, mut results) = each(binder, rows, Operation::Explode, list)?;
            let (_, digit) = results.remove(0);
            let column = Column::new_unqualified(binder.hidden_names.fresh());
            let next = index + digit * lit(SERIES_FAN_OUT.pow(power));
            rows = project_checked(binder, exploded, vec![next.alias(&column.name)])?;
            rows.order = RowOrder::ascending([column.clone()], OrderGuarantee::AlreadyInOrder);
            index = column.into();
            rows = filter(binder, rows, index.clone().lt(lit(self.length)))?;
        }
        let value = lit(self.start) + index.clone() * lit(self.step);
        let exprs = [value, index + lit(1i64)].map(|expr| expr.alias(binder.hidden_names.fresh()));
        project(binder, rows, exprs.into())
    }
}
