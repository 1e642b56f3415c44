//! `format` and `printf`, which put values into the holes of a text.

use std::fmt::Write;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{can_cast_types, cast};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use flumen_base::{Error, Result};
use flumen_graph::type_name;

use super::format_spec::{FormatSpec, FormatValue};
use crate::functions::native::call::{LastParsed, NativeCall};
use crate::functions::native::overload::Takes::{Any, Int, Text};
use crate::functions::native::overload::{CallTypes, Gives, Overload, overload};

type TemplateParser = fn(&str) -> Option<Vec<TemplatePiece<'_>>>;

pub(in crate::functions::native) const OVERLOADS: &[Overload] = &[
    overload("format", &[Text, Any], Gives::Text, |call| {
        fill(call, parse_braces)
    })
    .variadic()
    .checked_by(|call| check(call, parse_braces)),
    overload("printf", &[Text, Any], Gives::Text, |call| {
        fill(call, parse_percents)
    })
    .variadic()
    .checked_by(|call| check(call, parse_percents)),
    overload("format_bytes", &[Int], Gives::Text, format_bytes),
];

enum TemplatePiece<'a> {
    Text(&'a str),
    /// A hole for the value at this position, from 0.
    Hole(usize, FormatSpec),
}

fn parse_braces(mut rest: &str) -> Option<Vec<TemplatePiece<'_>>> {
    let mut pieces = Vec::new();
    let mut positions = 0..;
    while let Some(brace) = rest.find(['{', '}']) {
        if rest[brace..].starts_with("{{") || rest[brace..].starts_with("}}") {
            pieces.push(TemplatePiece::Text(&rest[..=brace]));
            rest = &rest[brace + 2..];
            continue;
        }
        pieces.push(TemplatePiece::Text(&rest[..brace]));
        let (hole, after) = rest[brace..].strip_prefix('{')?.split_once('}')?;
        let (position, spec) = hole.split_once(':').unwrap_or((hole, ""));
        let position = match position {
            "" => positions.next()?,
            number => number.parse().ok()?,
        };
        pieces.push(TemplatePiece::Hole(position, FormatSpec::of_braces(spec)?));
        rest = after;
    }
    pieces.push(TemplatePiece::Text(rest));
    Some(pieces)
}

fn parse_percents(mut rest: &str) -> Option<Vec<TemplatePiece<'_>>> {
    let mut pieces = Vec::new();
    let mut positions = 0..;
    while let Some((before, after)) = rest.split_once('%') {
        pieces.push(TemplatePiece::Text(before));
        rest = after;
        if let Some(after) = rest.strip_prefix('%') {
            pieces.push(TemplatePiece::Text("%"));
            rest = after;
            continue;
        }
        // `%2$s` is a hole for the second value.
        let position = match rest.split_once('$') {
            Some((number, after)) if let Ok(number @ 1..) = number.parse::<usize>() => {
                rest = after;
                number - 1
            }
            _ => positions.next()?,
        };
        pieces.push(TemplatePiece::Hole(
            position,
            FormatSpec::of_percent(&mut rest)?,
        ));
    }
    pieces.push(TemplatePiece::Text(rest));
    Some(pieces)
}

/// Parses a template that is to be filled with `count` values.
fn parse(template: &str, count: usize, parser: TemplateParser) -> Result<Vec<TemplatePiece<'_>>> {
    let hint = "`format` has holes such as `{}` and `{:.2f}`, and `printf` such as `%s` and `%.2f`";
    let refuse =
        |why: &str| Err(Error::data(format!("the format '{template}' {why}")).with_hint(hint));
    let Some(pieces) = parser(template) else {
        return refuse("cannot be read");
    };
    let needed = pieces.iter().map(|piece| match piece {
        TemplatePiece::Hole(position, _) => position.saturating_add(1),
        TemplatePiece::Text(_) => 0,
    });
    match needed.max().unwrap_or_default() {
        needed if needed > count => refuse("has more holes than there are values"),
        0 if count > 0 => refuse("has no holes"),
        _ => Ok(pieces),
    }
}

fn check(call: &CallTypes<'_>, parser: TemplateParser) -> Result<()> {
    let mut types = call.types.iter();
    if let Some(other) = types.find(|it| !can_cast_types(it, &DataType::Utf8)) {
        let message = format!("`{}` cannot take ({})", call.name, type_name(other));
        return Err(Error::mistake(message));
    }
    match call.constant_text(0) {
        Some(template) => parse(template, call.types.len() - 1, parser).map(drop),
        None => Ok(()),
    }
}

fn fill(call: &NativeCall<'_>, parser: TemplateParser) -> Result<ArrayRef> {
    let templates = call.texts(0);
    let mut columns = Vec::new();
    for (position, values) in call.arguments.iter().enumerate().skip(1) {
        let values = match values.data_type() {
            DataType::Int64 | DataType::Float64 | DataType::Decimal128(_, 0..) => values.clone(),
            _ => cast(values, &DataType::Utf8)?,
        };
        columns.push(call.values(position, values));
    }
    let mut last = LastParsed::new();
    let mut scratch = String::new();
    call.map_texts(|row, text| {
        for piece in last.get(templates.at(row), |template| {
            parse(template, columns.len(), parser)
        })? {
            match piece {
                TemplatePiece::Text(piece) => text.push_str(piece),
                TemplatePiece::Hole(position, spec) => {
                    let column = &columns[*position];
                    spec.write(
                        value_at(&column.array, column.index(row)),
                        &mut scratch,
                        text,
                    )?;
                }
            }
        }
        Ok(())
    })
}

fn value_at(values: &ArrayRef, index: usize) -> FormatValue<'_> {
    match values.data_type() {
        DataType::Int64 => FormatValue::Exact {
            digits: values.as_primitive::<Int64Type>().value(index).into(),
            scale: 0,
        },
        DataType::Decimal128(_, scale) => FormatValue::Exact {
            digits: values.as_primitive::<Decimal128Type>().value(index),
            scale: *scale as usize,
        },
        DataType::Float64 => FormatValue::Float(values.as_primitive::<Float64Type>().value(index)),
        _ => FormatValue::Text(values.as_string::<i32>().value(index)),
    }
}

fn format_bytes(call: &NativeCall<'_>) -> Result<ArrayRef> {
    const UNITS: [&str; 6] = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB"];
    let sizes = call.ints(0);
    call.map_texts(|row, text| {
        let size = sizes.at(row);
        let magnitude = u128::from(size.unsigned_abs());
        let power = (magnitude.max(1).ilog(1024) as usize).min(UNITS.len() - 1);
        let tenths = (magnitude * 10) >> (10 * power);
        let sign = if size < 0 { "-" } else { "" };
        match (magnitude, power) {
            (1, _) => write!(text, "{size} byte"),
            (_, 0) => write!(text, "{size} bytes"),
            _ => write!(
                text,
                "{sign}{}.{} {}",
                tenths / 10,
                tenths % 10,
                UNITS[power]
            ),
        }
        .map_err(Error::internal)
    })
}
