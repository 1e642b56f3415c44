//! Rounding of floats, and their conversion to and from decimals.
//!
//! The float that is printed as `1.005` lies a little below 1.005, so binary arithmetic rounds it
//! down to `1.00`. These functions go by a float's *shortest decimal form*: the fewest digits that
//! are read back as the same float, which are also the digits that every output shows.

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array};
use arrow::compute::binary;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use flumen_base::{Error, Result};
use flumen_graph::type_name;
use serde::{Deserialize, Serialize};

/// The largest power of ten that a float holds exactly.
const MAX_EXACT_POWER: i64 = 22;
/// Up to here, a float holds every whole number.
const MAX_EXACT_WHOLE: u128 = 1 << f64::MANTISSA_DIGITS;
/// No two numbers of this many digits are read as the same float.
const MAX_SHORT_DIGITS: i64 = 15;
/// Below this, a scaled float is off its scaled shortest form by much less than [`MARGIN`].
const MAX_QUICK_SCALED: f64 = 1e12;
const MARGIN: f64 = 1e-3;
/// No float has a digit this far from the point, on either side.
const MAX_SCALE: i64 = 400;

/// What becomes of the digits that are cut off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Rounding {
    /// As `round` does.
    HalfAwayFromZero,
    /// As `trunc` does.
    TowardZero,
    /// As `round_even` does.
    HalfToEven,
}

impl Rounding {
    /// A quotient as a whole number. The divisor must be positive.
    pub(in crate::functions) fn divide(self, dividend: i128, divisor: i128) -> i128 {
        let quotient = dividend / divisor;
        let twice_the_rest = (dividend % divisor).unsigned_abs() * 2;
        let goes_outward = match self {
            Self::HalfAwayFromZero => twice_the_rest >= divisor as u128,
            Self::TowardZero => false,
            Self::HalfToEven => twice_the_rest + quotient.unsigned_abs() % 2 > divisor as u128,
        };
        quotient + dividend.signum() * i128::from(goes_outward)
    }
}

/// The number `digits × 10^exponent`.
#[derive(Clone, Copy)]
struct DecimalForm {
    digits: i128,
    exponent: i64,
}

impl DecimalForm {
    /// The shortest form of a float, unless that is NaN or infinite.
    fn of(value: f64) -> Option<Self> {
        let text = format!("{value:e}");
        let (mantissa, exponent) = text.split_once('e')?;
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        Some(Self {
            digits: format!("{whole}{fraction}").parse().ok()?,
            exponent: exponent.parse::<i64>().ok()? - fraction.len() as i64,
        })
    }

    /// The shortest form of a float, if that has at most 15 digits, with at most 15 after the
    /// point. This is much quicker than [`Self::of`].
    fn of_short(value: f64) -> Option<Self> {
        let limit = power_of_ten(MAX_SHORT_DIGITS);
        (0..=MAX_SHORT_DIGITS).find_map(|scale| {
            let unit = power_of_ten(scale);
            let digits = (value * unit).round();
            (digits.abs() < limit && digits / unit == value).then_some(Self {
                digits: i128::from(digits as i64),
                exponent: -scale,
            })
        })
    }

    fn negated(self) -> Self {
        Self {
            digits: -self.digits,
            ..self
        }
    }

    /// The exact sum, unless 128 bits are too few.
    fn plus(self, other: Self) -> Option<Self> {
        let exponent = self.exponent.min(other.exponent);
        let scaled = |form: Self| {
            let zeros = u32::try_from(form.exponent - exponent).ok()?;
            form.digits.checked_mul(10i128.checked_pow(zeros)?)
        };
        let digits = scaled(self)?.checked_add(scaled(other)?)?;
        Some(Self { digits, exponent })
    }

    /// The number with at most `scale` digits after the point.
    fn rounded(self, scale: i64, rounding: Rounding) -> Self {
        let Ok(cut_digits @ 1..) = u32::try_from(-scale - self.exponent) else {
            return self;
        };
        Self {
            digits: rounding.divide(self.digits, 10i128.saturating_pow(cut_digits)),
            exponent: -scale,
        }
    }

    /// The nearest float.
    fn to_float(self) -> f64 {
        // A quotient of two exact floats is rounded once, and so is the nearest.
        if self.digits.unsigned_abs() <= MAX_EXACT_WHOLE
            && (-MAX_EXACT_POWER..=0).contains(&self.exponent)
        {
            return self.digits as i64 as f64 / power_of_ten(-self.exponent);
        }
        let text = format!("{}e{}", self.digits, self.exponent);
        text.parse().unwrap_or(f64::NAN)
    }
}

/// For exponents from 0 to [`MAX_EXACT_POWER`].
fn power_of_ten(exponent: i64) -> f64 {
    const POWERS: [f64; MAX_EXACT_POWER as usize + 1] = {
        let mut powers = [1.0; MAX_EXACT_POWER as usize + 1];
        let mut exponent = 1;
        while exponent < powers.len() {
            powers[exponent] = powers[exponent - 1] * 10.0;
            exponent += 1;
        }
        powers
    };
    POWERS[exponent as usize]
}

/// A float's shortest form with at most `scale` digits after the point.
fn round(value: f64, scale: i64, rounding: Rounding) -> Option<DecimalForm> {
    // Most values are so far from where the result changes that binary arithmetic agrees.
    if (0..=MAX_EXACT_POWER).contains(&scale) {
        let scaled = value * power_of_ten(scale);
        let shifted = match rounding {
            Rounding::HalfAwayFromZero | Rounding::HalfToEven => scaled + 0.5f64.copysign(scaled),
            Rounding::TowardZero => scaled,
        };
        let whole = shifted as i64;
        let fraction = (shifted - whole as f64).abs();
        if scaled.abs() < MAX_QUICK_SCALED && (MARGIN..1.0 - MARGIN).contains(&fraction) {
            return Some(DecimalForm {
                digits: whole.into(),
                exponent: -scale,
            });
        }
    }
    Some(DecimalForm::of(value)?.rounded(scale, rounding))
}

pub(super) fn round_floats(
    values: &Float64Array,
    scales: &Int64Array,
    rounding: Rounding,
) -> Result<Float64Array> {
    Ok(binary(values, scales, |value, scale| {
        round_float(value, scale, rounding)
    })?)
}

pub(in crate::functions) fn round_float(value: f64, scale: i64, rounding: Rounding) -> f64 {
    let scale = scale.clamp(-MAX_SCALE, MAX_SCALE);
    round(value, scale, rounding).map_or(value, DecimalForm::to_float)
}

/// Rounds floats to a decimal type. One that is too large, infinite or NaN gives null.
pub(crate) fn floats_to_decimals(
    values: &Float64Array,
    precision: u8,
    scale: i8,
) -> Decimal128Array {
    let limit = 10u128.pow(precision.into());
    let decimals = values.unary_opt::<_, Decimal128Type>(|value| {
        let form = round(value, scale.into(), Rounding::HalfAwayFromZero)?;
        let zeros = u32::try_from(form.exponent + i64::from(scale)).ok()?;
        let unscaled = form.digits.checked_mul(10i128.checked_pow(zeros)?)?;
        (unscaled.unsigned_abs() < limit).then_some(unscaled)
    });
    decimals.with_data_type(DataType::Decimal128(precision, scale))
}

/// Fails if [`floats_to_decimals`] has made a null of a value.
pub(super) fn check_all_fit(values: &Float64Array, decimals: &Decimal128Array) -> Result<()> {
    if decimals.null_count() == values.null_count() {
        return Ok(());
    }
    let to = type_name(decimals.data_type());
    Err(Error::data(format!("a float does not fit {to}"))
        .with_hint("cast to a wider decimal, or use `try_cast` for a null"))
}

/// The nearest float to each decimal. Arrow's cast rounds twice once a decimal has 16 digits.
pub(crate) fn decimals_to_floats(decimals: &Decimal128Array) -> Float64Array {
    let exponent = -i64::from(decimals.scale());
    decimals.unary(|digits| DecimalForm { digits, exponent }.to_float())
}

/// The float nearest to the quotient of two whole numbers. The divisor must not be zero.
#[inline]
pub(in crate::functions) fn nearest_quotient(dividend: i128, divisor: i128) -> f64 {
    // A quotient of two exact floats is rounded once, and so is the nearest.
    if dividend.unsigned_abs().max(divisor.unsigned_abs()) <= MAX_EXACT_WHOLE {
        return dividend as i64 as f64 / divisor as i64 as f64;
    }
    let size = divide_in_binary(dividend.unsigned_abs(), divisor.unsigned_abs());
    if (dividend < 0) == (divisor < 0) {
        size
    } else {
        -size
    }
}

/// Long division, until the quotient is exact or has enough bits beyond a float's to round by.
fn divide_in_binary(dividend: u128, divisor: u128) -> f64 {
    let mut quotient = dividend / divisor;
    let mut rest = dividend % divisor;
    let mut fraction_bits = 0;
    while rest != 0 && quotient < 4 * MAX_EXACT_WHOLE {
        let bits = rest.leading_zeros().min(u64::BITS);
        rest <<= bits;
        quotient = (quotient << bits) | (rest / divisor);
        rest %= divisor;
        fraction_bits += bits as i32;
    }
    // The last bit stands for the rest, so that a little more than a half is not rounded as a tie.
    (quotient | u128::from(rest != 0)) as f64 / 2f64.powi(fraction_bits)
}

/// -1, 0 or 1 for each number. NaN, which sorts above all numbers, gives 1.
pub(super) fn signs(numbers: &ArrayRef) -> Result<Int64Array> {
    Ok(match numbers.data_type() {
        DataType::Int64 => numbers.as_primitive::<Int64Type>().unary(i64::signum),
        DataType::Decimal128(..) => numbers
            .as_primitive::<Decimal128Type>()
            .unary(|decimal| decimal.signum() as i64),
        _ => arrow::compute::cast(numbers, &DataType::Float64)?
            .as_primitive::<Float64Type>()
            .unary(|float| float.partial_cmp(&0.0).map_or(1, |order| order as i64)),
    })
}

/// The number that lies `weight` of the way from `lower` to `upper`, computed in decimal. Returns
/// `None` if one of the three has more than 15 digits, and so is not known to stand for a decimal.
pub(in crate::functions) fn decimal_interpolation(
    lower: f64,
    upper: f64,
    weight: f64,
) -> Option<f64> {
    let lower = DecimalForm::of_short(lower)?;
    let distance = DecimalForm::of_short(upper)?.plus(lower.negated())?;
    let weight = DecimalForm::of_short(weight)?;
    let step = DecimalForm {
        digits: distance.digits.checked_mul(weight.digits)?,
        exponent: distance.exponent + weight.exponent,
    };
    Some(lower.plus(step)?.to_float())
}

/// `a - b`, computed in decimal. Returns `None` if either has more than 15 digits.
pub(in crate::functions) fn decimal_difference(a: f64, b: f64) -> Option<f64> {
    let difference = DecimalForm::of_short(a)?.plus(DecimalForm::of_short(b)?.negated())?;
    Some(difference.to_float())
}

/// The shortest forms of some floats, as whole multiples of one power of ten. Returns `None` if a
/// float is not finite, or if 128 bits are too few.
pub(in crate::functions) fn at_one_scale<const N: usize>(values: [f64; N]) -> Option<[i128; N]> {
    let forms = values.into_iter().map(DecimalForm::of);
    let forms = forms.collect::<Option<Vec<_>>>()?;
    let finest = forms.iter().map(|form| form.exponent).min()?;
    let mut multiples = [0; N];
    for (multiple, form) in multiples.iter_mut().zip(forms) {
        let zeros = u32::try_from(form.exponent - finest).ok()?;
        *multiple = form.digits.checked_mul(10i128.checked_pow(zeros)?)?;
    }
    Some(multiples)
}
