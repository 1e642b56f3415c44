//! The parts of a scan's filter that a database can apply: comparisons of a field with constants.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, InListExpr, Literal};
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use flumen_schemes::FieldComparison;

/// A column of the filter, compared with any of some constants.
struct ColumnComparison {
    column: usize,
    operator: Operator,
    values: Vec<ScalarValue>,
}

/// The comparisons that `condition` implies. Its columns stand for these `fields` of the table.
pub(super) fn comparisons(condition: &PhysicalExprRef, fields: &[usize]) -> Vec<FieldComparison> {
    let of_field = |part: &PhysicalExprRef| {
        let comparison = column_comparison(part)?;
        Some(FieldComparison {
            field: fields[comparison.column],
            operator: match comparison.operator {
                Operator::Eq => "=",
                Operator::NotEq => "<>",
                Operator::Lt => "<",
                Operator::LtEq => "<=",
                Operator::Gt => ">",
                Operator::GtEq => ">=",
                _ => return None,
            },
            values: ScalarValue::iter_to_array(comparison.values).ok()?,
        })
    };
    split_conjunction(condition)
        .into_iter()
        .filter_map(of_field)
        .collect()
}

fn column_comparison(condition: &PhysicalExprRef) -> Option<ColumnComparison> {
    if let Some(list) = condition.downcast_ref::<InListExpr>() {
        return compare(list.expr(), Operator::Eq, list.list()).filter(|_| !list.negated());
    }
    let binary = condition.downcast_ref::<BinaryExpr>()?;
    let (left, right) = (binary.left(), binary.right());
    if *binary.op() != Operator::Or {
        return compare(left, *binary.op(), &[Arc::clone(right)])
            .or_else(|| compare(right, binary.op().swap()?, &[Arc::clone(left)]));
    }
    // The optimiser spells a short `IN` list with `OR`.
    let mut either = column_comparison(left)?;
    let other = column_comparison(right)?;
    either.values.extend(other.values);
    (either.column == other.column && either.operator == other.operator).then_some(either)
}

fn compare(
    column: &PhysicalExprRef,
    operator: Operator,
    constants: &[PhysicalExprRef],
) -> Option<ColumnComparison> {
    let value = |constant: &PhysicalExprRef| {
        let value = constant.downcast_ref::<Literal>()?.value();
        (!value.is_null()).then(|| value.clone())
    };
    Some(ColumnComparison {
        column: column.downcast_ref::<Column>()?.index(),
        operator,
        values: constants.iter().map(value).collect::<Option<_>>()?,
    })
}
