//! Plans the operators whose meaning depends on the types of their operands, and the syntax for
//! which DataFusion would call its own function in place of Flumen's. That happens while SQL is
//! being read, so that whatever uses a result sees its true type.

use arrow::datatypes::{DataType, IntervalUnit};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions_nested::expr_fn::{array_element, map_extract, map_keys, map_values};
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr,
};
use datafusion::logical_expr::{Expr, ExprSchemable, GetFieldAccess, Operator, cast, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use flumen_exec::types::{canonical, common};
use flumen_exec::{Arithmetic, NativeFunction, to_datafusion};

use super::casts::{ends_with_unit, literal_text};
use super::json::holds_json;

#[derive(Debug)]
pub(super) struct OperatorPlanner;

fn planned<T>(function: &str, arguments: Vec<Expr>) -> Result<PlannerResult<T>> {
    let call = NativeFunction::call(function, arguments).map_err(to_datafusion)?;
    Ok(PlannerResult::Planned(call))
}

/// The interval that a literal such as `'2 days'` spells. A bare number has no unit, and is none.
fn spelled_interval(value: &Expr) -> Option<Expr> {
    let text = literal_text(value).filter(|text| ends_with_unit(text))?;
    let interval = DataType::Interval(IntervalUnit::MonthDayNano);
    ScalarValue::from(text).cast_to(&interval).ok().map(lit)
}

/// Whether `key` is a number or a time that the type of the map's keys may not hold.
fn is_wider_than_keys(key: &Expr, map: &Expr, schema: &DFSchema) -> bool {
    if let (Ok(given), Ok(DataType::Map(entry, _))) = (key.get_type(schema), map.get_type(schema))
        && (given.is_numeric() || given.is_temporal())
        && let DataType::Struct(pair) = entry.data_type()
    {
        let keys = canonical(pair[0].data_type());
        common(&given, &keys).is_some_and(|both| both != keys)
    } else {
        false
    }
}

impl ExprPlanner for OperatorPlanner {
    fn plan_binary_op(
        &self,
        mut raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let operator = match raw.op {
            BinaryOperator::Plus => Operator::Plus,
            BinaryOperator::Minus => Operator::Minus,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            BinaryOperator::Modulo => Operator::Modulo,
            _ => return Ok(PlannerResult::Original(raw)),
        };
        let (Ok(left), Ok(right)) = (raw.left.get_type(schema), raw.right.get_type(schema)) else {
            return Ok(PlannerResult::Original(raw));
        };
        if let Some(function) = Arithmetic::replacing(operator, &left, &right) {
            return Ok(PlannerResult::Planned(
                function.call(vec![raw.left, raw.right]),
            ));
        }
        if left.is_temporal()
            && let Some(interval) = spelled_interval(&raw.right)
        {
            raw.right = interval;
            return Ok(PlannerResult::Original(raw));
        }
        let is_interval = |side| matches!(side, &DataType::Interval(_) | &DataType::Duration(_));
        match operator {
            Operator::Multiply if is_interval(&left) => {
                planned("multiply_interval", vec![raw.left, raw.right])
            }
            Operator::Multiply if is_interval(&right) => {
                planned("multiply_interval", vec![raw.right, raw.left])
            }
            Operator::Divide if is_interval(&left) => {
                planned("divide_interval", vec![raw.left, raw.right])
            }
            _ => Ok(PlannerResult::Original(raw)),
        }
    }

    fn plan_field_access(
        &self,
        raw: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        let is_json = holds_json(&raw.expr) && raw.expr.get_type(schema)?.is_string();
        match raw.field_access {
            GetFieldAccess::NamedStructField { name } if is_json => {
                planned("json_extract", vec![raw.expr, lit(name)])
            }
            GetFieldAccess::ListIndex { key } if is_json => {
                planned("json_extract", vec![raw.expr, *key])
            }
            // DataFusion would take only a constant for the key.
            GetFieldAccess::ListIndex { key }
                if matches!(raw.expr.get_type(schema)?, DataType::Map(..)) =>
            {
                // `map_extract` would cut 1.4 to the type of the map's keys, and find the key 1.
                if is_wider_than_keys(&key, &raw.expr, schema) {
                    let arguments = vec![map_keys(raw.expr.clone()), *key];
                    let position =
                        NativeFunction::call("list_position", arguments).map_err(to_datafusion)?;
                    let value = array_element(map_values(raw.expr), position);
                    return Ok(PlannerResult::Planned(value));
                }
                let values = map_extract(raw.expr, *key);
                Ok(PlannerResult::Planned(array_element(values, lit(1i64))))
            }
            GetFieldAccess::ListRange {
                start,
                stop,
                stride,
            } => {
                let mut arguments = vec![raw.expr, *start, *stop];
                if *stride != lit(1i64) {
                    arguments.push(*stride);
                }
                planned("list_slice", arguments)
            }
            GetFieldAccess::ListIndex { key } if raw.expr.get_type(schema)?.is_string() => {
                planned("list_slice", vec![raw.expr, *key.clone(), *key])
            }
            // DataFusion would make `nth_value` of `array_agg(x)[n]`, which ignores `DISTINCT`.
            GetFieldAccess::ListIndex { key } if raw.expr.get_type(schema)?.is_list() => {
                // A rank is unsigned, which `array_element` would refuse.
                let key = match key.get_type(schema)? {
                    int if int.is_integer() && key.as_literal().is_none() => {
                        cast(*key, DataType::Int64)
                    }
                    _ => *key,
                };
                Ok(PlannerResult::Planned(array_element(raw.expr, key)))
            }
            _ => Ok(PlannerResult::Original(raw)),
        }
    }

    fn plan_extract(&self, arguments: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        planned("date_part", arguments)
    }

    fn plan_substring(&self, arguments: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        planned("substr", arguments)
    }
}
