//! Casts, and the operands that DataFusion would convert with a loss.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{Result, ScalarValue};
use datafusion::functions::expr_fn::{abs, round, to_local_time};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::logical_expr::{Cast, Expr, Operator, TryCast, lit};
use datafusion::sql::sqlparser::ast::{self, TimezoneInfo};
use flumen_graph::{Error, type_name};

use super::Relation;
use crate::functions::{Arithmetic, Required};
use crate::run::Outcome;
use crate::types::{MAX_DIGITS, digits};

const PLAIN_TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
const MICROSECONDS_PER_DAY: i64 = 86_400_000_000;

/// Makes `int`, `float` and `timestamp` mean in SQL what they do in a step. It holds the engine's zone.
#[derive(Debug)]
pub(super) struct TypeNames(pub(super) Option<String>);

impl TypePlanner for TypeNames {
    fn plan_type_field(&self, name: &ast::DataType) -> Result<Option<FieldRef>> {
        let data_type = match name {
            ast::DataType::Int(_) | ast::DataType::Integer(_) => DataType::Int64,
            ast::DataType::Float(_) | ast::DataType::Real => DataType::Float64,
            ast::DataType::Timestamp(None, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                PLAIN_TIMESTAMP
            }
            ast::DataType::Timestamp(None, _) => {
                DataType::Timestamp(TimeUnit::Microsecond, self.0.as_deref().map(Into::into))
            }
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", data_type, true))))
    }
}

impl Relation {
    /// Leaves a cast nothing to lose, since the optimiser drops casts from comparisons.
    pub(super) fn lossless(&self, mut node: Expr) -> Outcome<Expr> {
        let (Expr::Cast(Cast { expr: value, field })
        | Expr::TryCast(TryCast { expr: value, field })) = &mut node
        else {
            return Ok(node);
        };
        let (from, to) = (self.type_of(value)?, field.data_type().clone());
        let is_moment =
            |found: &DataType| matches!(found, DataType::Date32 | DataType::Timestamp(..));
        if from.is_numeric() && is_moment(&to) || is_moment(&from) && to.is_numeric() {
            return Err(Error::mistake(format!(
                "{} cannot be cast to {}",
                type_name(&from),
                type_name(&to)
            ))
            .with_hint("`to_unixtime` and `from_unixtime` convert to and from seconds since 1970")
            .into());
        }
        match (&from, &to, digits(&to)) {
            (DataType::Timestamp(unit, zone), DataType::Timestamp(_, to_zone), _) => {
                if zone.is_some() && to_zone.is_none() {
                    **value = to_local_time(vec![*value.clone()]);
                }
                Arc::make_mut(field).set_data_type(DataType::Timestamp(*unit, to_zone.clone()));
            }
            (DataType::Date32, DataType::Timestamp(unit, Some(_)), _) => {
                **value = self.cast(*value.clone(), &DataType::Timestamp(*unit, None))?
            }
            (_, _, Some((_, scale)))
                if digits(&from)
                    .map_or(from.is_floating() && to.is_integer(), |own| own.1 > scale) =>
            {
                **value = round(vec![*value.clone(), lit(i32::from(scale))])
            }
            _ => {}
        }
        Ok(node)
    }

    /// A field as the type in which it meets others. A whole number that would lose digits as a float is an error.
    pub(super) fn as_common(&self, field: &super::Field, common: &DataType) -> Outcome<Expr> {
        let is_whole = matches!(digits(&self.type_of(&field.expr())?), Some((_, 0)));
        let value = self.cast(field.expr(), common)?;
        if !(is_whole && common.is_floating()) {
            return Ok(value);
        }
        let is_exact = abs(value.clone()).lt(lit((1u64 << f64::MANTISSA_DIGITS) as f64));
        let why = format!(
            "`{}` needs a `cast`: a long whole number would lose digits among floats",
            field.name()
        );
        Ok(Required::expr(value, is_exact, &why))
    }

    /// A date as the timestamp of its midnight, where the days are those of that timestamp's zone.
    pub(super) fn midnight(&self, date: Expr, timestamp: &DataType) -> Outcome<Expr> {
        let DataType::Timestamp(unit, _) = timestamp else {
            return Ok(date);
        };
        self.cast(
            self.cast(date, &DataType::Timestamp(*unit, None))?,
            timestamp,
        )
    }

    /// Makes a date a timestamp if `span` may be a part of a day.
    pub(super) fn make_room_for(&self, date: &mut Expr, span: &Expr) -> Outcome<()> {
        let is_whole_days = matches!(span, Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(span)), _) if span.nanoseconds == 0);
        let is_span = matches!(
            self.type_of(span)?,
            DataType::Interval(_) | DataType::Duration(_)
        );
        if self.type_of(date)? == DataType::Date32 && is_span && !is_whole_days {
            *date = self.cast(date.clone(), &PLAIN_TIMESTAMP)?;
        }
        Ok(())
    }

    /// Makes an interval that is compared a length of time. Arrow would compare its months, then its days, then the rest.
    pub(super) fn measure(&self, value: &mut Expr) -> Outcome<()> {
        if !matches!(self.type_of(value)?, DataType::Interval(_)) {
            return Ok(());
        }
        let length = match value {
            Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(span)), _) if span.months == 0 => {
                i64::from(span.days)
                    .checked_mul(MICROSECONDS_PER_DAY)
                    .and_then(|days| days.checked_add(span.nanoseconds / 1000))
            }
            _ => None,
        };
        let unfixed = || {
            Error::mistake("this interval has no fixed length, so it cannot be compared")
                .with_hint("add it to one of the dates, as in `b > a + interval '1 month'`")
        };
        *value = lit(ScalarValue::DurationMicrosecond(Some(
            length.ok_or_else(unfixed)?,
        )));
        Ok(())
    }

    /// A float key with one zero, since some operators tell `-0.0` from `0.0`.
    pub(super) fn with_one_zero(&self, key: &mut Expr) -> Outcome<()> {
        let found = self.type_of(key)?;
        if let Some(add) =
            Arithmetic::replacing(Operator::Plus, &found, &found).filter(|_| found.is_floating())
        {
            *key = add.call(vec![self.canonical(key.clone())?, lit(0.0)]);
        }
        Ok(())
    }

    /// A call of a numeric function, with no digit lost and no infinity in place of an overflow.
    pub(super) fn exact_call(&self, mut call: ScalarFunction) -> Outcome<Expr> {
        let first = call
            .args
            .first()
            .map(|first| self.type_of(first))
            .transpose()?;
        match (call.func.name(), first, &mut call.args[..]) {
            ("ceil" | "floor" | "trunc", Some(int), [value]) if int.is_integer() => {
                return Ok(value.clone());
            }
            ("ceil" | "floor", Some(DataType::Decimal128(precision, scale)), [value]) => {
                *value = self.cast(
                    value.clone(),
                    &DataType::Decimal128(MAX_DIGITS.min(precision + 1), scale),
                )?
            }
            _ => {}
        }
        Ok(Expr::ScalarFunction(call))
    }

    /// A float that is a bad row where it is infinite.
    pub(super) fn finite(&self, value: Expr) -> Outcome<Expr> {
        if self.type_of(&value)? != DataType::Float64 {
            return Ok(value);
        }
        Ok(Required::expr(
            value.clone(),
            abs(value).not_eq(lit(f64::INFINITY)),
            "overflow of a float",
        ))
    }
}
