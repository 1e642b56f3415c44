//! The functions of numbers.

use flumen_exec::{FunctionKey, Scalar};

use crate::functions::properties::Implementation::Flumen;
use crate::functions::properties::TypeRule::{
    MayGiveNan, MayOverflow, Rounds, RoundsToWhole, Truncates,
};
use crate::functions::properties::{FunctionProperties, native, scalar, shorthand};

pub(super) const NUMBERS: &[FunctionProperties] = &[
    scalar("abs(x)").about("The distance from zero", "abs(-2.5)"),
    scalar("acos(x)")
        .rule(MayGiveNan)
        .about("The arc cosine", "acos(1)"),
    scalar("acosh(x)")
        .rule(MayGiveNan)
        .about("The inverse hyperbolic cosine", "acosh(1)"),
    shorthand("add(a, b)", &["$0 + $1"]).about("`a + b`", "add(1, 2)"),
    scalar("asin(x)")
        .rule(MayGiveNan)
        .about("The arc sine", "asin(0)"),
    scalar("asinh(x)").about("The inverse hyperbolic sine", "asinh(0)"),
    scalar("atan(x)").about("The arc tangent", "atan(0)"),
    scalar("atan2(y, x)").about("The angle of a point", "degrees(atan2(1, 1))"),
    scalar("atanh(x)")
        .rule(MayGiveNan)
        .about("The inverse hyperbolic tangent", "atanh(0)"),
    native("bit_count(int)").about("How many of the 64 bits are set", "bit_count(7)"),
    scalar("cbrt(x)").about("The cube root", "cbrt(8)"),
    scalar("ceil(x)")
        .aliases(&["ceiling"])
        .rule(RoundsToWhole)
        .about("Rounds up", "ceil(1.2)"),
    scalar("cos(x)")
        .rule(MayGiveNan)
        .about("The cosine", "cos(0)"),
    scalar("cosh(x)")
        .rule(MayOverflow)
        .about("The hyperbolic cosine", "cosh(0)"),
    scalar("cot(x)")
        .rule(MayGiveNan)
        .about("The cotangent", "round(cot(1), 3)"),
    scalar("degrees(radians)")
        .rule(MayOverflow)
        .about("An angle in degrees", "degrees(pi())"),
    native("div(a, b)").aliases(&["divide"]).about(
        "`a // b`: of two ints the quotient toward zero, and otherwise `a / b`",
        "-7 // 2",
    ),
    shorthand("even(x)", &["sign($0) * ceil(abs($0) / 2) * 2"])
        .about("Rounds away from zero, to an even number", "even(2.1)"),
    scalar("exp(x)")
        .rule(MayOverflow)
        .about("e to this power", "exp(0)"),
    scalar("factorial(int)").about("The product of the ints up to this one", "factorial(5)"),
    shorthand("fdiv(a, b)", &["floor($0 / $1)"]).about("The quotient, rounded down", "fdiv(-7, 2)"),
    scalar("floor(x)")
        .rule(RoundsToWhole)
        .about("Rounds down", "floor(-1.2)"),
    shorthand("fmod(a, b)", &["$0 - $1 * floor($0 / $1)"])
        .about("The remainder, with the sign of `b`", "fmod(-7, 2)"),
    native("gamma(x)")
        .rule(MayOverflow)
        .about("The gamma function: `(x - 1)!`", "gamma(5)"),
    scalar("gcd(a, b)")
        .aliases(&["greatest_common_divisor"])
        .about("The greatest common divisor", "gcd(12, 18)"),
    native("isfinite(x)").about(
        "Whether a number or a time is neither infinite nor NaN",
        "isfinite(1e0)",
    ),
    native("isinf(x)").about(
        "Whether a number or a time is infinite",
        "isinf('inf'::float)",
    ),
    scalar("isnan(x)").about("Whether it is NaN", "isnan('nan'::double)"),
    scalar("iszero(x)").about("Whether it is zero", "iszero(0.0)"),
    scalar("lcm(a, b)")
        .aliases(&["least_common_multiple"])
        .about("The least common multiple", "lcm(4, 6)"),
    native("lgamma(x)")
        .rule(MayOverflow)
        .about("The logarithm of the gamma function", "round(lgamma(5), 3)"),
    scalar("ln(x)")
        .rule(MayGiveNan)
        .about("The natural logarithm", "ln(1)"),
    shorthand("log([base, ]x)", &["log10($0)", "log10($1) / log10($0)"])
        .about("The logarithm, by default to the base 10", "log(2, 8)"),
    scalar("log10(x)")
        .rule(MayGiveNan)
        .about("The logarithm to the base 10", "log10(1000)"),
    scalar("log2(x)")
        .rule(MayGiveNan)
        .about("The logarithm to the base 2", "log2(8)"),
    shorthand("mod(a, b)", &["$0 % $1"])
        .about("`a % b`: the remainder, with the sign of `a`", "mod(-7, 3)"),
    shorthand("multiply(a, b)", &["$0 * $1"]).about("`a * b`", "multiply(2, 3)"),
    scalar("nanvl(x, otherwise)").about("The number, unless it is NaN", "nanvl('nan'::float, 0)"),
    scalar("pi()").about("π", "pi()"),
    scalar("power(x, exponent)")
        .aliases(&["pow"])
        .rule(MayOverflow)
        .about("`x ^ exponent`, or `x ** exponent`", "2 ^ 10"),
    scalar("radians(degrees)").about("An angle in radians", "radians(180)"),
    scalar("random()")
        .aliases(&["rand"])
        .volatile()
        .about("A float from 0 up to 1", "random() < 1"),
    scalar("round(x[, digits])")
        .rule(Rounds)
        .about("Rounds a half away from zero", "round(2.675, 2)"),
    native("round_even(x[, digits])")
        .aliases(&["roundbankers"])
        .about("Rounds a half to the even digit", "round_even(2.45, 1)"),
    native("shift_left(int, count)").about("`int << count`. Losing a bit is an overflow", "1 << 4"),
    native("shift_right(int, count)").about("`int >> count`", "20 >> 2"),
    scalar("sign(x)")
        .computed_by(Flumen(&FunctionKey::Scalar(Scalar::Sign)))
        .about("-1, 0 or 1", "sign(-2.5)"),
    native("signbit(x)").about("Whether the sign is a minus", "signbit(-2.5)"),
    scalar("signum(x)").about("The sign, as a float", "signum(-2.5)"),
    scalar("sin(x)")
        .rule(MayGiveNan)
        .about("The sine", "sin(0)"),
    scalar("sinh(x)")
        .rule(MayOverflow)
        .about("The hyperbolic sine", "sinh(0)"),
    scalar("sqrt(x)").about("The square root", "sqrt(16)"),
    shorthand("subtract(a, b)", &["$0 - $1"]).about("`a - b`", "subtract(3, 1)"),
    scalar("tan(x)")
        .rule(MayGiveNan)
        .about("The tangent", "tan(0)"),
    scalar("tanh(x)").about("The hyperbolic tangent", "tanh(0)"),
    scalar("trunc(x[, digits])")
        .rule(Truncates)
        .about("Rounds toward zero", "trunc(-1.7)"),
    native("width_bucket(x, low, high, count)").about(
        "Which of so many equal ranges holds `x`. Outside them it is 0, or `count + 1`",
        "width_bucket(35, 0, 100, 10)",
    ),
    native("xor(a, b)").about("The bits that are set in just one of two ints", "xor(5, 3)"),
];
