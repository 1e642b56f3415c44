//! The rows of `VALUES`.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use flumen_graph::Error;

use super::project::unqualify;
use crate::bind::binder::Binder;
use crate::bind::expr::{check_expr, may_be_long_whole};
use crate::bind::relation::Relation;
use crate::restart::AttemptResult;

/// Rows of constants, which keep the order in which they are written. DataFusion has already cast
/// the values of each column to one type.
pub(crate) fn values(binder: &mut Binder, rows: &[Vec<Expr>]) -> AttemptResult<Relation> {
    let no_fields = Relation::unordered(LogicalPlanBuilder::empty(true).build()?);
    let mut numbered = Vec::new();
    for (number, row) in (0i64..).zip(rows) {
        let mut checked = Vec::new();
        for value in row {
            check_keeps_its_digits(value)?;
            checked.push(check_expr(binder, &no_fields, value.clone())?.unalias());
        }
        checked.push(lit(number));
        numbered.push(checked);
    }
    let plan = LogicalPlanBuilder::values(numbered)?.build()?;
    unqualify(binder, Relation::numbered(plan))
}

fn check_keeps_its_digits(value: &Expr) -> Result<(), Error> {
    if let Expr::Cast(cast) = value
        && cast.field.data_type().is_floating()
        && let Some(number) = cast.expr.as_literal()
        && may_be_long_whole(&cast.expr, &ScalarValue::data_type(number))
    {
        return Err(
            Error::mistake(format!("{number} would lose digits among floats"))
                .with_hint("write the column's other values without an exponent"),
        );
    }
    Ok(())
}
