//! `+`, `-`, `*`, `/` and `%` on numbers. A result is exact where both operands are, and is an
//! error where DataFusion's operators would wrap or give an infinity.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use flumen_schemes::with_one_nan;
use serde::{Deserialize, Serialize};

use super::overflow::{division_by_zero, fits_decimal, overflow};
use super::scalar::nearest_quotient;
use crate::error::to_datafusion;
use crate::types::{MAX_DIGITS, canonical, digits};

/// An arithmetic operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ArithmeticOp {
    /// `+`
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
    /// `/`, which always gives a float.
    Divide,
    /// `%`
    Remainder,
}

impl ArithmeticOp {
    fn of(operator: Operator) -> Option<Self> {
        match operator {
            Operator::Plus => Some(Self::Add),
            Operator::Minus => Some(Self::Subtract),
            Operator::Multiply => Some(Self::Multiply),
            Operator::Divide => Some(Self::Divide),
            Operator::Modulo => Some(Self::Remainder),
            _ => None,
        }
    }

    fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        }
    }
}

/// The function that the binder puts in place of an operator between numbers.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Arithmetic {
    pub(super) op: ArithmeticOp,
    signature: Signature,
}

impl Arithmetic {
    pub(super) fn new(op: ArithmeticOp) -> Self {
        Self {
            op,
            signature: Signature::user_defined(Volatility::Immutable),
        }
    }

    /// The function that stands for an operator between these types, if they are numbers.
    pub fn replacing(operator: Operator, left: &DataType, right: &DataType) -> Option<ScalarUDF> {
        let op = ArithmeticOp::of(operator)?;
        let is_number = |side: &DataType| side.is_numeric() || side.is_null();
        (is_number(left) && is_number(right)).then(|| Self::new(op).into())
    }
}

impl ScalarUDFImpl for Arithmetic {
    fn name(&self) -> &str {
        match self.op {
            ArithmeticOp::Add => "add",
            ArithmeticOp::Subtract => "subtract",
            ArithmeticOp::Multiply => "multiply",
            ArithmeticOp::Divide => "divide",
            ArithmeticOp::Remainder => "remainder",
        }
    }

    /// Names a result column as the user wrote it, such as `(a + b)`.
    fn schema_name(&self, sides: &[Expr]) -> Result<String> {
        let names: Vec<String> = sides
            .iter()
            .map(|side| side.schema_name().to_string())
            .collect();
        let operator = format!(" {} ", self.op.symbol());
        Ok(format!("({})", names.join(&operator)))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Both sides become ints if both are, decimals if both are exact, and otherwise floats.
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
            return Ok(if self.op == ArithmeticOp::Divide {
                DataType::Float64
            } else {
                sides[0].clone()
            });
        };
        let left_whole = left_digits as i16 - left_scale as i16;
        let right_whole = right_digits as i16 - right_scale as i16;
        let (whole, scale) = match self.op {
            ArithmeticOp::Divide => return Ok(DataType::Float64),
            ArithmeticOp::Multiply => (left_whole + right_whole, left_scale + right_scale),
            _ => (left_whole.max(right_whole) + 1, left_scale.max(right_scale)),
        };
        if scale > MAX_DIGITS as i8 {
            return plan_err!(
                "the product would have {scale} digits after the point; \
                 round a factor, or cast it to float"
            );
        }
        Ok(DataType::Decimal128(
            (whole + scale as i16).clamp(1, MAX_DIGITS.into()) as u8,
            scale,
        ))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let is_constant = call
            .args
            .iter()
            .all(|side| matches!(side, ColumnarValue::Scalar(_)));
        let left = call.args[0].to_array(1)?;
        let right = call.args[1].to_array(1)?;
        let operands = Operands {
            left: &left,
            right: &right,
            rows: if is_constant { 1 } else { call.number_rows },
        };
        let result = operands
            .compute(self.op, call.return_type())
            .map_err(to_datafusion)?;
        Ok(if is_constant {
            ScalarValue::try_from_array(&result, 0)?.into()
        } else {
            result.into()
        })
    }
}

/// Two operands of one type. Each has a value for every row, or one for all.
struct Operands<'a> {
    left: &'a ArrayRef,
    right: &'a ArrayRef,
    rows: usize,
}

impl Operands<'_> {
    fn compute(&self, op: ArithmeticOp, result: &DataType) -> flumen_base::Result<ArrayRef> {
        match (self.left.data_type(), self.right.data_type()) {
            (DataType::Decimal128(_, left), DataType::Decimal128(_, right)) => {
                self.decimals(op, *left, *right, result)
            }
            (DataType::Int64, _) => match op {
                ArithmeticOp::Add => self.map::<Int64Type, Int64Type>(op, result, i64::checked_add),
                ArithmeticOp::Subtract => {
                    self.map::<Int64Type, Int64Type>(op, result, i64::checked_sub)
                }
                ArithmeticOp::Multiply => {
                    self.map::<Int64Type, Int64Type>(op, result, i64::checked_mul)
                }
                ArithmeticOp::Divide => self.map::<Int64Type, Float64Type>(op, result, |a, b| {
                    (b != 0).then(|| a as f64 / b as f64)
                }),
                ArithmeticOp::Remainder => self.map::<Int64Type, Int64Type>(op, result, |a, b| {
                    (b != 0).then(|| a.wrapping_rem(b))
                }),
            },
            _ => self.map::<Float64Type, Float64Type>(op, result, |a, b| {
                let value = match op {
                    ArithmeticOp::Add => a + b,
                    ArithmeticOp::Subtract => a - b,
                    ArithmeticOp::Multiply => a * b,
                    ArithmeticOp::Divide | ArithmeticOp::Remainder if b == 0.0 => return None,
                    ArithmeticOp::Divide => a / b,
                    ArithmeticOp::Remainder => a % b,
                };
                (value.is_finite() || !a.is_finite() || !b.is_finite())
                    .then_some(with_one_nan(value))
            }),
        }
    }

    fn decimals(
        &self,
        op: ArithmeticOp,
        left_scale: i8,
        right_scale: i8,
        result: &DataType,
    ) -> flumen_base::Result<ArrayRef> {
        // Multiplying each side by its factor brings both to the larger scale.
        let factor =
            |scale: i8| 10i128.saturating_pow((left_scale.max(right_scale) - scale) as u32);
        let left_factor = factor(left_scale);
        let right_factor = factor(right_scale);
        let aligned =
            |a: i128, b: i128| Some((product(a, left_factor)?, product(b, right_factor)?));
        let exact = |compute: fn(i128, i128) -> Option<i128>| {
            move |a, b| {
                aligned(a, b)
                    .and_then(|(a, b)| compute(a, b))
                    .filter(fits_decimal)
            }
        };
        match op {
            ArithmeticOp::Add => {
                self.map::<Decimal128Type, Decimal128Type>(op, result, exact(i128::checked_add))
            }
            ArithmeticOp::Subtract => {
                self.map::<Decimal128Type, Decimal128Type>(op, result, exact(i128::checked_sub))
            }
            ArithmeticOp::Remainder => {
                self.map::<Decimal128Type, Decimal128Type>(op, result, exact(i128::checked_rem))
            }
            ArithmeticOp::Multiply => {
                self.map::<Decimal128Type, Decimal128Type>(op, result, |a, b| {
                    product(a, b).filter(fits_decimal)
                })
            }
            // At one scale both are whole numbers, so the quotient is rounded once: 0.3 / 0.1 is 3.
            ArithmeticOp::Divide => self.map::<Decimal128Type, Float64Type>(op, result, |a, b| {
                (b != 0).then(|| match aligned(a, b) {
                    Some((a, b)) => nearest_quotient(a, b),
                    None => (a as f64 * left_factor as f64) / (b as f64 * right_factor as f64),
                })
            }),
        }
    }

    /// Applies `compute` to each row. A result of `None` is an error, unless the row is null.
    fn map<In: ArrowPrimitiveType, Out: ArrowPrimitiveType>(
        &self,
        op: ArithmeticOp,
        result: &DataType,
        compute: impl Fn(In::Native, In::Native) -> Option<Out::Native>,
    ) -> flumen_base::Result<ArrayRef> {
        let left = self.left.as_primitive::<In>().values();
        let right = self.right.as_primitive::<In>().values();
        // A step of 0 reads a constant's one value for every row, with no branch in the loop.
        let left_step = usize::from(left.len() == self.rows);
        let right_step = usize::from(right.len() == self.rows);
        let operands = |row: usize| (left[row * left_step], right[row * right_step]);
        let nulls = NullBuffer::union(
            self.nulls(self.left).as_ref(),
            self.nulls(self.right).as_ref(),
        );

        // Slots under a null hold anything, so the first pass only notes that something failed.
        // A failure counts once a second pass finds it in a row that has values.
        let mut failed = false;
        let values = (0..self.rows).map(operands).map(|(a, b)| {
            let value = compute(a, b);
            failed |= value.is_none();
            value.unwrap_or_default()
        });
        let values: Vec<Out::Native> = values.collect();
        if failed {
            let has_values = |row: &usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row));
            let mut valid = (0..self.rows).filter(has_values).map(operands);
            if let Some((_, b)) = valid.find(|&(a, b)| compute(a, b).is_none()) {
                let divides = matches!(op, ArithmeticOp::Divide | ArithmeticOp::Remainder);
                return Err(if divides && b == In::Native::default() {
                    division_by_zero()
                } else {
                    overflow(result)
                });
            }
        }
        let values = PrimitiveArray::<Out>::new(values.into(), nulls);
        Ok(Arc::new(values.with_data_type(result.clone())))
    }

    fn nulls(&self, side: &ArrayRef) -> Option<NullBuffer> {
        if side.len() == self.rows {
            side.nulls().cloned()
        } else {
            side.is_null(0).then(|| NullBuffer::new_null(self.rows))
        }
    }
}

/// A checked product. Factors of 64 bits, as nearly all are, cannot overflow and skip the check.
fn product(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}
