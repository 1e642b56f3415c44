//! How one value is written by `format` or `printf`: its digits, its sign and its padding.

use std::fmt::Write;

use flumen_base::{Error, Result};

/// The largest width or precision.
const MAX_WIDTH: usize = 10_000;
/// A float holds every decimal of up to 15 digits.
const MAX_EXACT_DECIMAL: u128 = 1_000_000_000_000_000;
const DEFAULT_PRECISION: usize = 6;

#[derive(Clone, Default)]
pub(super) struct FormatSpec {
    fill: Option<char>,
    /// `<`, `^` or `>`.
    align: Option<char>,
    /// What stands before a number that is not negative.
    sign: Option<char>,
    pads_with_zeros: bool,
    width: usize,
    thousands_separator: Option<char>,
    precision: Option<usize>,
    /// The letter that says how, such as `d` or `f`.
    code: Option<char>,
}

#[derive(Clone, Copy)]
pub(super) enum FormatValue<'a> {
    /// `digits × 10^-scale`. An int has the scale 0.
    Exact {
        digits: i128,
        scale: usize,
    },
    Float(f64),
    Text(&'a str),
}

fn take_one_of(rest: &mut &str, choices: &str) -> Option<char> {
    let first = rest
        .chars()
        .next()
        .filter(|first| choices.contains(*first))?;
    *rest = &rest[first.len_utf8()..];
    Some(first)
}

/// Takes the digits at the start of `rest`, which are 0 if there are none.
fn take_number(rest: &mut &str) -> Option<usize> {
    let mut number = 0;
    while let Some(digit) = take_one_of(rest, "0123456789") {
        number = number * 10 + digit.to_digit(10)? as usize;
        if number > MAX_WIDTH {
            return None;
        }
    }
    Some(number)
}

impl FormatSpec {
    /// Reads what follows the colon in `{:>8.2f}`.
    pub(super) fn of_braces(mut rest: &str) -> Option<Self> {
        let mut spec = Self::default();
        let mut characters = rest.chars();
        if let (Some(fill), Some('<' | '^' | '>')) = (characters.next(), characters.next()) {
            spec.fill = Some(fill);
            rest = &rest[fill.len_utf8()..];
        }
        let rest = &mut rest;
        spec.align = take_one_of(rest, "<^>");
        spec.sign = take_one_of(rest, "+- ").filter(|&sign| sign != '-');
        spec.pads_with_zeros = take_one_of(rest, "0").is_some();
        spec.width = take_number(rest)?;
        spec.thousands_separator = take_one_of(rest, ",_'");
        spec.take_precision(rest)?;
        spec.code = take_one_of(rest, "bcdeEfFgGosxX%");
        rest.is_empty().then_some(spec)
    }

    /// Takes what follows the percent sign in `%8.2f` off the start of `rest`.
    pub(super) fn of_percent(rest: &mut &str) -> Option<Self> {
        let mut spec = Self {
            align: Some('>'),
            ..Self::default()
        };
        while let Some(flag) = take_one_of(rest, "-+ 0,_'") {
            match flag {
                '-' => spec.align = Some('<'),
                '+' | ' ' => spec.sign = Some(flag),
                '0' => spec.pads_with_zeros = true,
                _ => spec.thousands_separator = Some(flag),
            }
        }
        spec.pads_with_zeros &= spec.align == Some('>');
        spec.width = take_number(rest)?;
        spec.take_precision(rest)?;
        *rest = rest.trim_start_matches(['h', 'l']);
        spec.code = match take_one_of(rest, "bcdeEfFgGiosuxX")? {
            'i' | 'u' => Some('d'),
            code => Some(code),
        };
        Some(spec)
    }

    fn take_precision(&mut self, rest: &mut &str) -> Option<()> {
        if take_one_of(rest, ".").is_some() {
            self.precision = Some(take_number(rest)?);
        }
        Some(())
    }

    /// Appends a value to `text`. `scratch` is memory to use again.
    pub(super) fn write(
        &self,
        value: FormatValue<'_>,
        scratch: &mut String,
        text: &mut String,
    ) -> Result<()> {
        scratch.clear();
        let is_negative = match (value, self.code) {
            (FormatValue::Text(value), None | Some('s')) => {
                scratch.extend(value.chars().take(self.precision.unwrap_or(usize::MAX)));
                self.pad("", scratch, '<', text);
                return Ok(());
            }
            (FormatValue::Exact { digits, scale: 0 }, Some('c')) => {
                let character = u32::try_from(digits).ok().and_then(char::from_u32);
                scratch.push(character.ok_or_else(|| self.mismatch("that number"))?);
                self.pad("", scratch, '<', text);
                return Ok(());
            }
            (FormatValue::Text(_), _) => return Err(self.mismatch("text")),
            (FormatValue::Exact { digits, scale }, _) => {
                self.write_exact(digits.unsigned_abs(), scale, scratch)?;
                digits < 0
            }
            (FormatValue::Float(float), _) => {
                self.write_float(float.abs(), scratch)?;
                float.is_sign_negative() && !float.is_nan()
            }
        };
        if matches!(self.code, Some('E' | 'F' | 'G' | 'X')) {
            scratch.make_ascii_uppercase();
        }
        if let Some(separator) = self.thousands_separator {
            let whole_digits = scratch.bytes().take_while(u8::is_ascii_digit).count();
            for position in (1..whole_digits).rev().skip(2).step_by(3) {
                scratch.insert(position, separator);
            }
        }
        let sign = match self.sign {
            _ if is_negative => "-",
            Some('+') => "+",
            Some(_) => " ",
            None => "",
        };
        self.pad(sign, scratch, '>', text);
        Ok(())
    }

    fn mismatch(&self, what: &str) -> Error {
        let code = self.code.unwrap_or_default();
        Error::data(format!("the code `{code}` of a format cannot write {what}"))
            .with_hint("`s` writes any value, `d` an int, and `f` any number")
    }

    fn write_exact(&self, digits: u128, scale: usize, text: &mut String) -> Result<()> {
        let written = match (self.code, self.precision) {
            (Some('d'), least) if scale == 0 => write!(text, "{digits:00$}", least.unwrap_or(0)),
            (Some('x' | 'X'), _) if scale == 0 => write!(text, "{digits:x}"),
            (Some('o'), _) if scale == 0 => write!(text, "{digits:o}"),
            (Some('b'), _) if scale == 0 => write!(text, "{digits:b}"),
            (None | Some('s'), None) => {
                let zeros =
                    (1..scale).take_while(|&zeros| digits.is_multiple_of(10u128.pow(zeros as u32)));
                write_decimal(digits, scale, scale - zeros.count(), text)
            }
            // A short decimal is rounded as the float that it would be in C and DuckDB.
            (Some('f' | 'F'), precision)
                if digits >= MAX_EXACT_DECIMAL
                    || precision.unwrap_or(DEFAULT_PRECISION) >= scale =>
            {
                write_decimal(digits, scale, precision.unwrap_or(DEFAULT_PRECISION), text)
            }
            _ => return self.write_float(digits as f64 / 10f64.powi(scale as i32), text),
        };
        written.map_err(Error::internal)
    }

    fn write_float(&self, float: f64, text: &mut String) -> Result<()> {
        let precision = self.precision.unwrap_or(DEFAULT_PRECISION);
        let written = match self.code {
            Some('b' | 'c' | 'd' | 'o' | 'x' | 'X') => {
                return Err(self.mismatch("a decimal or a float"));
            }
            _ if float.is_nan() => text.write_str("nan"),
            _ if float.is_infinite() => text.write_str("inf"),
            Some('f' | 'F') => write!(text, "{float:.precision$}"),
            Some('%') => write!(text, "{:.precision$}%", float * 100.0),
            Some('e' | 'E') => write_exponent_form(&format!("{float:.precision$e}"), text),
            None | Some('s') if self.precision.is_none() => {
                write_exponent_form(&format!("{float:?}"), text)
            }
            _ => write_general(float, precision.max(1), text),
        };
        written.map_err(Error::internal)
    }

    fn pad(&self, sign: &str, body: &str, default_align: char, text: &mut String) {
        let padding = self.width.saturating_sub(sign.len() + body.chars().count());
        let repeated = |count| std::iter::repeat_n(self.fill.unwrap_or(' '), count);
        if self.pads_with_zeros && default_align == '>' {
            text.push_str(sign);
            text.extend(std::iter::repeat_n('0', padding));
            text.push_str(body);
            return;
        }
        let before = match self.align.unwrap_or(default_align) {
            '<' => 0,
            '^' => padding / 2,
            _ => padding,
        };
        text.extend(repeated(before));
        text.extend([sign, body]);
        text.extend(repeated(padding - before));
    }
}

/// Writes a decimal with `precision` digits after the point. A half goes to the even digit.
fn write_decimal(
    mut digits: u128,
    scale: usize,
    precision: usize,
    text: &mut String,
) -> std::fmt::Result {
    let kept = scale.min(precision);
    let divisor = 10u128.pow((scale - kept) as u32);
    let twice_the_rest = digits % divisor * 2;
    digits /= divisor;
    digits += u128::from(twice_the_rest + digits % 2 > divisor);
    let unit = 10u128.pow(kept as u32);
    write!(text, "{}", digits / unit)?;
    text.extend((precision > 0).then_some('.'));
    if kept > 0 {
        write!(text, "{:0kept$}", digits % unit)?;
    }
    text.extend(std::iter::repeat_n('0', precision - kept));
    Ok(())
}

/// Writes a number that Rust has printed, with any exponent as C has it: `1e5` becomes `1e+05`.
fn write_exponent_form(printed: &str, text: &mut String) -> std::fmt::Result {
    match split_exponent(printed) {
        Some((mantissa, exponent)) => write!(text, "{mantissa}e{exponent:+03}"),
        None => text.write_str(printed),
    }
}

fn split_exponent(printed: &str) -> Option<(&str, i64)> {
    let (mantissa, exponent) = printed.split_once('e')?;
    Some((mantissa, exponent.parse().ok()?))
}

/// C's `%g`: so many significant digits, with an exponent only if the number is large or small.
fn write_general(float: f64, digits: usize, text: &mut String) -> std::fmt::Result {
    fn without_zeros(number: &str) -> &str {
        if number.contains('.') {
            number.trim_end_matches('0').trim_end_matches('.')
        } else {
            number
        }
    }
    let scientific = format!("{float:.0$e}", digits - 1);
    let (mantissa, exponent) = split_exponent(&scientific).ok_or(std::fmt::Error)?;
    if (-4..digits as i64).contains(&exponent) {
        let precision = (digits as i64 - 1 - exponent) as usize;
        text.write_str(without_zeros(&format!("{float:.precision$}")))
    } else {
        write!(text, "{}e{exponent:+03}", without_zeros(mantissa))
    }
}
