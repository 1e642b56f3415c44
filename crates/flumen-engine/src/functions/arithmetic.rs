//! `+`, `-`, `*`, `/` and `%` on numbers: exact where both sides are, and an error in place of a wrong value.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use flumen_graph::Error;
use serde::{Deserialize, Serialize};

use crate::error::to_datafusion;
use crate::types::{MAX_DIGITS, canonical, digits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Sign {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

const SIGNS: [(Sign, Operator, &str); 5] = [
    (Sign::Add, Operator::Plus, "add"),
    (Sign::Subtract, Operator::Minus, "subtract"),
    (Sign::Multiply, Operator::Multiply, "multiply"),
    (Sign::Divide, Operator::Divide, "divide"),
    (Sign::Remainder, Operator::Modulo, "remainder"),
];

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Arithmetic {
    pub(super) sign: Sign,
    signature: Signature,
}

impl Arithmetic {
    pub(super) fn new(sign: Sign) -> Self {
        Self {
            sign,
            signature: Signature::user_defined(Volatility::Immutable),
        }
    }

    /// The function that stands for an operator between these types, if they are numbers.
    pub(crate) fn replacing(
        operator: Operator,
        left: &DataType,
        right: &DataType,
    ) -> Option<ScalarUDF> {
        let (sign, ..) = SIGNS.iter().find(|(_, known, _)| *known == operator)?;
        [left, right]
            .iter()
            .all(|side| side.is_numeric() || side.is_null())
            .then(|| Self::new(*sign).into())
    }
}

impl ScalarUDFImpl for Arithmetic {
    fn name(&self) -> &str {
        SIGNS[self.sign as usize].2
    }

    fn schema_name(&self, sides: &[Expr]) -> Result<String> {
        let names: Vec<String> = sides
            .iter()
            .map(|side| side.schema_name().to_string())
            .collect();
        Ok(format!(
            "({})",
            names.join(&format!(" {} ", SIGNS[self.sign as usize].1))
        ))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, sides: &[DataType]) -> Result<Vec<DataType>> {
        let sides = sides.iter().map(|side| {
            if side.is_null() {
                DataType::Int64
            } else {
                canonical(side)
            }
        });
        let exact: Option<Vec<(u8, i8)>> = sides.clone().map(|side| digits(&side)).collect();
        Ok(match exact {
            Some(_) if sides.clone().all(|side| side == DataType::Int64) => sides.collect(),
            Some(exact) => exact
                .into_iter()
                .map(|(precision, scale)| DataType::Decimal128(precision, scale))
                .collect(),
            None => sides.map(|_| DataType::Float64).collect(),
        })
    }

    fn return_type(&self, sides: &[DataType]) -> Result<DataType> {
        let [
            DataType::Decimal128(left_digits, left_scale),
            DataType::Decimal128(right_digits, right_scale),
        ] = *sides
        else {
            return Ok(if self.sign == Sign::Divide {
                DataType::Float64
            } else {
                sides[0].clone()
            });
        };
        let (left_whole, right_whole) = (
            left_digits as i16 - left_scale as i16,
            right_digits as i16 - right_scale as i16,
        );
        let (whole, scale) = match self.sign {
            Sign::Divide => return Ok(DataType::Float64),
            Sign::Multiply => (left_whole + right_whole, left_scale + right_scale),
            _ => (left_whole.max(right_whole) + 1, left_scale.max(right_scale)),
        };
        if scale > MAX_DIGITS as i8 {
            return plan_err!(
                "the product would have {scale} digits after the point; round a factor, or cast it to float"
            );
        }
        Ok(DataType::Decimal128(
            (whole + scale as i16).clamp(1, MAX_DIGITS.into()) as u8,
            scale,
        ))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let constant = call
            .args
            .iter()
            .all(|side| matches!(side, ColumnarValue::Scalar(_)));
        let (left, right) = (call.args[0].to_array(1)?, call.args[1].to_array(1)?);
        let sides = Sides {
            left: &left,
            right: &right,
            rows: if constant { 1 } else { call.number_rows },
        };
        let result = sides
            .compute(self.sign, call.return_type())
            .map_err(to_datafusion)?;
        Ok(if constant {
            ScalarValue::try_from_array(&result, 0)?.into()
        } else {
            result.into()
        })
    }
}

/// Two operands of one type. Each has a value for every row, or one for all.
struct Sides<'a> {
    left: &'a ArrayRef,
    right: &'a ArrayRef,
    rows: usize,
}

impl Sides<'_> {
    fn compute(&self, sign: Sign, result: &DataType) -> flumen_graph::Result<ArrayRef> {
        match (self.left.data_type(), self.right.data_type()) {
            (DataType::Decimal128(_, left), DataType::Decimal128(_, right)) => {
                self.decimals(sign, *left, *right, result)
            }
            (DataType::Int64, _) => match sign {
                Sign::Add => self.map::<Int64Type, Int64Type>(sign, result, i64::checked_add),
                Sign::Subtract => self.map::<Int64Type, Int64Type>(sign, result, i64::checked_sub),
                Sign::Multiply => self.map::<Int64Type, Int64Type>(sign, result, i64::checked_mul),
                Sign::Divide => self.map::<Int64Type, Float64Type>(sign, result, |a, b| {
                    (b != 0).then(|| a as f64 / b as f64)
                }),
                Sign::Remainder => self.map::<Int64Type, Int64Type>(sign, result, |a, b| {
                    (b != 0).then(|| a.wrapping_rem(b))
                }),
            },
            _ => self.map::<Float64Type, Float64Type>(sign, result, |a, b| {
                let value = match sign {
                    Sign::Add => a + b,
                    Sign::Subtract => a - b,
                    Sign::Multiply => a * b,
                    Sign::Divide | Sign::Remainder if b == 0.0 => return None,
                    Sign::Divide => a / b,
                    Sign::Remainder => a % b,
                };
                (value.is_finite() || !a.is_finite() || !b.is_finite()).then_some(value)
            }),
        }
    }

    fn decimals(
        &self,
        sign: Sign,
        left_scale: i8,
        right_scale: i8,
        result: &DataType,
    ) -> flumen_graph::Result<ArrayRef> {
        let factor =
            |scale: i8| 10i128.saturating_pow((left_scale.max(right_scale) - scale) as u32);
        let (left_factor, right_factor) = (factor(left_scale), factor(right_scale));
        let aligned =
            |a: i128, b: i128| Some((product(a, left_factor)?, product(b, right_factor)?));
        let exact = |compute: fn(i128, i128) -> Option<i128>| {
            move |a, b| aligned(a, b).and_then(|(a, b)| compute(a, b)).filter(fits)
        };
        match sign {
            Sign::Add => {
                self.map::<Decimal128Type, Decimal128Type>(sign, result, exact(i128::checked_add))
            }
            Sign::Subtract => {
                self.map::<Decimal128Type, Decimal128Type>(sign, result, exact(i128::checked_sub))
            }
            Sign::Remainder => {
                self.map::<Decimal128Type, Decimal128Type>(sign, result, exact(i128::checked_rem))
            }
            Sign::Multiply => self.map::<Decimal128Type, Decimal128Type>(sign, result, |a, b| {
                product(a, b).filter(fits)
            }),
            // At one scale both are whole numbers, so the quotient is rounded once: 0.3 / 0.1 is 3.
            Sign::Divide => self.map::<Decimal128Type, Float64Type>(sign, result, |a, b| {
                (b != 0).then(|| (a as f64 * left_factor as f64) / (b as f64 * right_factor as f64))
            }),
        }
    }

    fn map<In: ArrowPrimitiveType, Out: ArrowPrimitiveType>(
        &self,
        sign: Sign,
        result: &DataType,
        compute: impl Fn(In::Native, In::Native) -> Option<Out::Native>,
    ) -> flumen_graph::Result<ArrayRef> {
        let (left, right) = (
            self.left.as_primitive::<In>().values(),
            self.right.as_primitive::<In>().values(),
        );
        let (left_step, right_step) = (
            usize::from(left.len() == self.rows),
            usize::from(right.len() == self.rows),
        );
        let operands = |row: usize| (left[row * left_step], right[row * right_step]);
        let nulls = NullBuffer::union(
            self.nulls(self.left).as_ref(),
            self.nulls(self.right).as_ref(),
        );

        // Slots under a null hold anything, so a failure only counts once it is found in a row that has values.
        let mut failed = false;
        let values = (0..self.rows).map(operands).map(|(a, b)| {
            let value = compute(a, b);
            failed |= value.is_none();
            value.unwrap_or_default()
        });
        let values: Vec<Out::Native> = values.collect();
        let valid =
            (0..self.rows).filter(|&row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
        match failed
            .then(|| valid.map(operands).find(|&(a, b)| compute(a, b).is_none()))
            .flatten()
        {
            None => Ok(Arc::new(
                PrimitiveArray::<Out>::new(values.into(), nulls).with_data_type(result.clone()),
            )),
            Some((_, b))
                if b == In::Native::default() && matches!(sign, Sign::Divide | Sign::Remainder) =>
            {
                Err(Error::data("division by zero")
                    .with_hint("`nullif(divisor, 0)` gives null instead"))
            }
            Some(_) => Err(overflow(result)),
        }
    }

    fn nulls(&self, side: &ArrayRef) -> Option<NullBuffer> {
        if side.len() == self.rows {
            side.nulls().cloned()
        } else {
            side.is_null(0).then(|| NullBuffer::new_null(self.rows))
        }
    }
}

/// Factors of 64 bits, as nearly all are, need no check.
fn product(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}

pub(super) fn fits(decimal: &i128) -> bool {
    decimal.unsigned_abs() < 10u128.pow(MAX_DIGITS as u32)
}

pub(super) fn overflow(result: &DataType) -> Error {
    match result {
        DataType::Int64 => Error::data("overflow of a 64-bit int")
            .with_hint("`cast` the field to decimal or float"),
        DataType::Decimal128(..) => {
            Error::data("overflow of a decimal's 38 digits").with_hint("`cast` the field to float")
        }
        _ => Error::data("overflow of a float"),
    }
}
