//! Flumen's rules for expressions, applied before DataFusion's looser ones can.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRewriter};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, lit};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use flumen_graph::{Error, FieldType, Value, type_name};

use super::{Binder, Relation};
use crate::functions::Arithmetic;
use crate::run::Outcome;
use crate::types::{MAX_DIGITS, common};

const DATE_LENGTH: usize = "2024-12-31".len();

impl Binder<'_, '_> {
    /// Checks an expression and settles its types. It keeps its name.
    pub(super) fn prepare(&mut self, rows: &Relation, expr: Expr) -> Outcome<Expr> {
        if rows.column_of(&expr).is_some() {
            return Ok(expr);
        }
        let name = NamePreserver::new_for_projection().save(&expr);
        let checked = expr.transform_up(|node| Ok(Transformed::yes(self.check(rows, node)?)))?;
        Ok(name.restore(checked.data))
    }

    fn check(&mut self, rows: &Relation, node: Expr) -> Outcome<Expr> {
        let mut node = rows.lossless(self.lift_subquery(node)?)?;
        match &mut node {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.is_numerical_operators() => {
                rows.make_room_for(left, right)?;
                rows.make_room_for(right, left)?;
                let (left_type, right_type) = (rows.type_of(left)?, rows.type_of(right)?);
                if let Some(function) = Arithmetic::replacing(*op, &left_type, &right_type) {
                    node = function.call(vec![*left.clone(), *right.clone()]);
                } else if let Some(text) = [(left, left_type), (right, right_type)]
                    .iter()
                    .find(|(side, found)| is_text_field(side, found))
                {
                    return Err(not_text(text.0, &format!("`{op}` takes numbers")).into());
                }
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => {
                    self.ordered(rows, vec![left, right])?
                }
                Operator::Eq
                | Operator::NotEq
                | Operator::IsDistinctFrom
                | Operator::IsNotDistinctFrom => compared(rows, vec![left, right])?,
                _ => {}
            },
            Expr::Negative(value) if rows.type_of(value)?.is_integer() => {
                return self.check(rows, lit(0i64) - *value.clone());
            }
            Expr::Between(between) => self.ordered(
                rows,
                vec![&mut between.expr, &mut between.low, &mut between.high],
            )?,
            Expr::InList(list) => {
                compared(
                    rows,
                    [&mut *list.expr]
                        .into_iter()
                        .chain(&mut list.list)
                        .collect(),
                )?;
                rows.with_one_zero(&mut list.expr)?;
            }
            Expr::InSubquery(test) => {
                let mut member = Expr::ScalarSubquery(test.subquery.clone());
                alike(rows, vec![&mut test.expr, &mut member])?;
            }
            Expr::Case(case) => {
                let (whens, thens): (Vec<_>, Vec<_>) = case
                    .when_then_expr
                    .iter_mut()
                    .map(|(when, then)| (&mut **when, &mut **then))
                    .unzip();
                alike(
                    rows,
                    thens
                        .into_iter()
                        .chain(case.else_expr.as_deref_mut())
                        .collect(),
                )?;
                if let Some(tested) = &mut case.expr {
                    alike(rows, whens.into_iter().chain([&mut **tested]).collect())?;
                }
            }
            Expr::ScalarFunction(call) => match call.func.name() {
                "coalesce" | "nvl" | "nullif" => alike(rows, call.args.iter_mut().collect())?,
                "date_part" | "date_trunc" if let Some(moment) = call.args.last_mut() => {
                    *moment = rows.typed(moment.clone(), &DataType::Date32)?
                }
                "date_bin"
                    if call.args.len() == 2
                        && self.attempt.engine.settings().timezone.is_some() =>
                {
                    if let DataType::Timestamp(_, Some(_)) = rows.type_of(&call.args[1])? {
                        let error = Error::mistake(
                            "`date_bin` counts from midnight in UTC, and not in `timezone`",
                        );
                        return Err(error
                            .with_hint("use `date_trunc`, or bin `cast(… as timestamp)`")
                            .into());
                    }
                }
                "ceil" | "floor" | "trunc" => node = rows.exact_call(call.clone())?,
                "power" | "exp" => return rows.finite(coerce(rows, node)?),
                "greatest" | "least" => self.ordered(rows, call.args.iter_mut().collect())?,
                _ => {}
            },
            Expr::AggregateFunction(call) => {
                unrounded(rows, call.func.name(), &mut call.params.args)?;
                let compared = call
                    .params
                    .args
                    .iter()
                    .filter(|_| matches!(call.func.name(), "min" | "max"));
                self.order_by_all(
                    rows,
                    compared.chain(call.params.order_by.iter().map(|key| &key.expr)),
                )?;
            }
            Expr::WindowFunction(call) => {
                unrounded(rows, call.fun.name(), &mut call.params.args)?;
                if let ("lag" | "lead", [value, _, default]) =
                    (call.fun.name(), &mut call.params.args[..])
                {
                    alike(rows, vec![value, default])?;
                    if let Some(met) = common(&rows.type_of(value)?, &rows.type_of(default)?) {
                        *value = rows.cast(value.clone(), &met)?;
                    }
                }
                let compared = call
                    .params
                    .args
                    .iter()
                    .filter(|_| matches!(call.fun.name(), "min" | "max"));
                self.order_by_all(
                    rows,
                    compared.chain(call.params.order_by.iter().map(|key| &key.expr)),
                )?;
            }
            _ => {}
        }
        coerce(rows, node)
    }

    fn ordered(&mut self, rows: &Relation, values: Vec<&mut Expr>) -> Outcome<()> {
        self.order_by_all(rows, values.iter().map(|value| &**value))?;
        compared(rows, values)
    }

    pub(super) fn order_by_all<'e>(
        &mut self,
        rows: &Relation,
        values: impl IntoIterator<Item = &'e Expr>,
    ) -> Outcome<()> {
        values
            .into_iter()
            .try_for_each(|value| self.order_by(&rows.traces_of(value)))
    }
}

/// Lets DataFusion cast a node's operands, but never a text field to anything else.
fn coerce(rows: &Relation, node: Expr) -> Outcome<Expr> {
    let arguments = |node: &Expr| match node {
        Expr::ScalarFunction(call) => Some((call.func.name().to_owned(), call.args.clone())),
        Expr::AggregateFunction(call) => {
            Some((call.func.name().to_owned(), call.params.args.clone()))
        }
        _ => None,
    };
    let given = arguments(&node);
    let node = TypeCoercionRewriter::new(rows.plan.schema())
        .f_up(node)?
        .data;
    // A literal can decide a type, as the digits of `round` do, so it must not hide in a cast until later.
    let node = node
        .map_children(|operand| {
            Ok(cast_number(&operand).map_or(Transformed::no(operand), Transformed::yes))
        })?
        .data;
    for ((function, given), (_, coerced)) in given.into_iter().zip(arguments(&node)) {
        for (given, coerced) in given.iter().zip(&coerced) {
            let wanted = rows.type_of(coerced)?;
            if (wanted.is_numeric() || wanted.is_temporal())
                && is_text_field(given, &rows.type_of(given)?)
            {
                return Err(
                    not_text(given, &format!("`{function}` takes {}", type_name(&wanted))).into(),
                );
            }
        }
    }
    Ok(node)
}

/// A median may lie between two decimals, and would be cut to their scale. Like an average, it is a float.
fn unrounded(rows: &Relation, function: &str, arguments: &mut [Expr]) -> Outcome<()> {
    if let ("median" | "percentile_cont", [value, ..]) = (function, arguments)
        && rows.type_of(value)?.is_decimal()
    {
        *value = rows.cast(value.clone(), &DataType::Float64)?;
    }
    Ok(())
}

/// The value of a cast of a literal number.
fn cast_number(expr: &Expr) -> Option<Expr> {
    let Expr::Cast(cast) = expr else { return None };
    let number = cast
        .expr
        .as_literal()
        .filter(|value| value.data_type().is_numeric())?;
    number.cast_to(cast.field.data_type()).ok().map(lit)
}

fn compared(rows: &Relation, mut values: Vec<&mut Expr>) -> Outcome<()> {
    values
        .iter_mut()
        .try_for_each(|value| rows.measure(value))?;
    alike(rows, values)
}

/// Makes values that meet comparable: a literal is read as the others' type, and decimals beside a float are floats.
fn alike(rows: &Relation, mut values: Vec<&mut Expr>) -> Outcome<()> {
    let types = values
        .iter()
        .map(|value| rows.type_of(value))
        .collect::<Outcome<Vec<_>>>()?;
    let Some(typed) = types
        .iter()
        .position(|found| found.is_numeric() || found.is_temporal())
    else {
        return Ok(());
    };
    let (model, model_type, has_float) = (
        spelling(values[typed]),
        &types[typed],
        types.iter().any(DataType::is_floating),
    );
    for (value, found) in values.iter_mut().zip(&types) {
        let beside = || format!("{model} is {}", type_name(model_type));
        if let Expr::Literal(ScalarValue::Utf8(Some(text)), _) = value {
            let misfit = || {
                Error::mistake(format!(
                    "'{text}' cannot be read as {}, though {}",
                    type_name(model_type),
                    beside()
                ))
            };
            **value = lit(read_literal(text, model_type).ok_or_else(misfit)?);
        } else if is_text_field(value, found) {
            return Err(not_text(value, &beside()).into());
        } else if found.is_numeric() && model_type.is_temporal()
            || found.is_temporal() && model_type.is_numeric()
        {
            let clash = Error::mistake(format!(
                "{} is {}, but {}",
                spelling(value),
                type_name(found),
                beside()
            ));
            return Err(clash
                .with_hint("write a date in single quotes, as in '2024-12-31'")
                .into());
        }
        if let Some(timestamp) = types
            .iter()
            .find(|other| matches!(other, DataType::Timestamp(..)))
            && rows.type_of(value)? == DataType::Date32
        {
            **value = rows.midnight(value.clone(), timestamp)?;
        }
        if has_float && rows.type_of(value)?.is_decimal() {
            **value = rows.cast(value.clone(), &DataType::Float64)?;
        }
    }
    Ok(())
}

/// `'007'` is not a number, and a time beside a date is not cut off.
fn read_literal(text: &str, like: &DataType) -> Option<ScalarValue> {
    let to = match (like, Value::guess(text).field_type()) {
        (DataType::Date32, _) if text.len() > DATE_LENGTH => {
            DataType::Timestamp(TimeUnit::Microsecond, None)
        }
        (DataType::Date32 | DataType::Timestamp(..), FieldType::Int) => return None,
        (temporal, _) if temporal.is_temporal() => temporal.clone(),
        (_, FieldType::Int) => DataType::Int64,
        (_, FieldType::Decimal) => DataType::Decimal128(
            MAX_DIGITS,
            text.split_once('.')
                .map_or(0, |(_, fraction)| fraction.len() as i8),
        ),
        (_, FieldType::Float) => DataType::Float64,
        _ => return None,
    };
    ScalarValue::from(text).cast_to(&to).ok()
}

fn is_text_field(value: &Expr, found: &DataType) -> bool {
    found.is_string() && !matches!(value, Expr::Literal(..))
}

fn not_text(value: &Expr, but: &str) -> Error {
    Error::mistake(format!("{} is text, but {but}", spelling(value)))
        .with_hint("quote the other side, or give the field a type with `types` or `cast`")
}

fn spelling(value: &Expr) -> String {
    match value {
        Expr::Column(column) => format!("`{}`", column.name),
        Expr::Literal(value, _) => value.to_string(),
        _ => "a computed value".into(),
    }
}

/// Whether an expression can fail for some row.
pub(super) fn is_fallible(expr: &Expr) -> bool {
    let can_fail = |node: &Expr| match node {
        Expr::ScalarFunction(_)
        | Expr::Cast(_)
        | Expr::HigherOrderFunction(_)
        | Expr::Like(_)
        | Expr::SimilarTo(_) => true,
        Expr::BinaryExpr(binary) => !binary.op.is_logic_operator() && binary.op.swap().is_none(),
        _ => false,
    };
    let has_subquery = |node: &Expr| {
        matches!(
            node,
            Expr::ScalarSubquery(_)
                | Expr::InSubquery(_)
                | Expr::Exists(_)
                | Expr::SetComparison(_)
        )
    };
    let holds =
        |test: &dyn Fn(&Expr) -> bool| expr.exists(|node| Ok(test(node))).unwrap_or_default();
    holds(&|node| can_fail(node) && node.any_column_refs()) && !holds(&has_subquery)
}
