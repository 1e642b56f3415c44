//! Values as the readers and writers parse and print them, fast paths included, against the
//! standard library, chrono and Arrow.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Date32Array, Decimal128Array, RecordBatch, StringArray, StringViewArray,
    TimestampNanosecondArray,
};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, TimeUnit, TimestampMicrosecondType,
};
use arrow::ipc::writer::FileWriter;
use chrono::{DateTime, NaiveDate, NaiveDateTime};
use flumen_schemes::{ConvertOptions, convert, to_text};
use rand::prelude::*;

use crate::driver::{csv, file};

/// Sometimes changes, adds or removes a character.
fn mutate(random: &mut StdRng, mut text: String) -> String {
    let at = random.random_range(0..text.len());
    let character = *b"0123456789-.,:/x".choose(random).unwrap() as char;
    match random.random_range(0..8) {
        0 => text.replace_range(at..=at, &character.to_string()),
        1 => text.insert(at, character),
        2 if text.len() > 1 => {
            text.remove(at);
        }
        _ => {}
    }
    text
}

fn random_number(random: &mut StdRng, whole: usize, fraction: usize) -> String {
    let sign = if random.random() { "-" } else { "" };
    let whole = random.random_range(1..=whole);
    let fraction = random.random_range(0..=fraction);
    let number = random.random_range(0..10u64.pow(whole as u32));
    let digits: String = (0..fraction)
        .map(|_| char::from(random.random_range(b'0'..=b'9')))
        .collect();
    format!(
        "{sign}{number}{}{digits}",
        if fraction > 0 { "." } else { "" }
    )
}

/// The unscaled value of a decimal, computed with string operations.
fn reference_unscaled(text: &str, scale: usize) -> Option<i128> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = format!("{whole}{fraction}");
    let fraction = fraction.trim_end_matches('0');
    (!digits.is_empty()
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && fraction.len() <= scale)
        .then_some(())?;
    let units: i128 = format!("0{whole}{fraction:0<scale$}").parse().ok()?;
    Some(if unsigned == text { units } else { -units })
}

fn converted(texts: &[String], to: DataType) -> ArrayRef {
    convert(
        &StringArray::from_iter_values(texts),
        &to,
        &ConvertOptions::default(),
    )
    .unwrap()
    .0
}

#[test]
fn numbers_parse_as_the_standard_library_parses_them() {
    let mut random = StdRng::seed_from_u64(4);
    for (whole, scale) in [
        (3, 1),
        (7, 0),
        (4, 4),
        (12, 0),
        (11, 6),
        (19, 0),
        (2, 16),
        (19, 19),
    ] {
        let mut text = || {
            let number = random_number(&mut random, whole, scale);
            mutate(&mut random, number)
        };
        let texts: Vec<String> = (0..4000).map(|_| text()).collect();
        let decimals = converted(&texts, DataType::Decimal128(38, scale as i8));
        let ints = converted(&texts, DataType::Int64);
        let floats = converted(&texts, DataType::Float64);
        let ints = ints.as_primitive::<arrow::datatypes::Int64Type>();
        let parsed = decimals
            .as_primitive::<Decimal128Type>()
            .iter()
            .zip(ints)
            .zip(floats.as_primitive::<Float64Type>());
        for (text, ((decimal, int), float)) in texts.iter().zip(parsed) {
            assert_eq!(
                decimal,
                reference_unscaled(text, scale).filter(|units| units.abs() < 10i128.pow(38)),
                "{text}"
            );
            assert_eq!(
                int,
                reference_unscaled(text, 0).and_then(|units| units.try_into().ok()),
                "{text}"
            );
            assert_eq!(
                float.map(f64::to_bits),
                text.parse().ok().map(f64::to_bits),
                "{text}"
            );
        }
    }
}

#[test]
fn floats_read_back_to_the_bit() {
    let mut random = StdRng::seed_from_u64(5);
    let floats = (0..5000).map(|n| {
        if n % 2 == 0 {
            f64::from_bits(random.random())
        } else {
            random.random()
        }
    });
    let floats: ArrayRef = Arc::new(
        floats
            .filter(|float| float.is_finite())
            .collect::<arrow::array::Float64Array>(),
    );
    assert_eq!(
        &convert(
            &to_text(&floats).unwrap(),
            &DataType::Float64,
            &ConvertOptions::default()
        )
        .unwrap()
        .0,
        &floats
    );
}

/// A space before a value makes the kernels refuse it, so the same values take the slow path.
#[test]
fn kernels_change_neither_values_nor_guessed_types() {
    let mut random = StdRng::seed_from_u64(6);
    let oddities = [
        "007",
        "1,5",
        "1.234",
        "1,234",
        "1e3",
        "2024-02-30",
        "03/04/2024",
        "2024-01-01T00:00:00Z",
        "0.00",
        "x",
        "",
    ];
    for _ in 0..600 {
        let style = random.random_range(0..6);
        let whole = random.random_range(1..20);
        let fraction = *[0, 1, 2, 3, 9, 21].choose(&mut random).unwrap();
        let value = |_| {
            let datetime = random_datetime(&mut random);
            let text = match style {
                _ if random.random_ratio(1, 40) => {
                    return oddities.choose(&mut random).unwrap().to_string();
                }
                0 => random_number(&mut random, whole, fraction),
                1 => random_number(&mut random, whole, fraction).replace('.', ","),
                2 => datetime.format("%F").to_string(),
                3 => datetime.format("%d/%m/%Y").to_string(),
                4 => format!("{:.3}", random.random_range(-99.0..-1.0)),
                _ => datetime.format("%F %T%.3f").to_string(),
            };
            if random.random_ratio(1, 20) {
                mutate(&mut random, text)
            } else {
                text
            }
        };
        let values: Vec<String> = (0..40).map(value).collect();
        let read = |space: &str| {
            let rows: String = values
                .iter()
                .map(|value| format!("{space}{value}\tend of the row\n"))
                .collect();
            let read = csv(format!("a\tb\n{rows}")).read();
            let cells = read
                .cells()
                .into_iter()
                .map(|row| row[0].as_deref().unwrap_or("").trim().to_string());
            (
                read.types(),
                cells.collect::<Vec<_>>(),
                read.table.ambiguities[0].is_some(),
            )
        };
        assert_eq!(read(""), read(" "), "{values:?}");
    }
}

fn random_datetime(random: &mut StdRng) -> NaiveDateTime {
    DateTime::from_timestamp_micros(random.random_range(-3 << 50..7 << 50))
        .unwrap()
        .naive_utc()
}

#[test]
fn dates_and_times_parse_as_chrono_parses_them() {
    let mut random = StdRng::seed_from_u64(7);
    let mut texts = |format: &str| -> Vec<String> {
        let mut text = || {
            let text = random_datetime(&mut random).format(format).to_string();
            Some(mutate(&mut random, text.clone()))
                .filter(|changed| changed.len() == text.len())
                .unwrap_or(text)
        };
        (0..10_000).map(|_| text()).collect()
    };
    let days = texts("%F");
    for (text, day) in days
        .iter()
        .zip(converted(&days, DataType::Date32).as_primitive::<Date32Type>())
    {
        if text.split('-').map(str::len).eq([4, 2, 2]) {
            assert_eq!(
                day,
                NaiveDate::parse_from_str(text, "%F")
                    .ok()
                    .map(Date32Type::from_naive_date),
                "{text}"
            );
        }
    }
    for format in ["%FT%TZ", "%F %T%.6f+05:30", "%FT%T%.3f-08:00"] {
        let times = texts(format);
        let parsed = converted(
            &times,
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        );
        for (text, micros) in times
            .iter()
            .zip(parsed.as_primitive::<TimestampMicrosecondType>())
        {
            let reference = DateTime::parse_from_rfc3339(text)
                .ok()
                .map(|datetime| datetime.timestamp_micros());
            // chrono has leap seconds, and no decimal comma or zoneless time.
            if text[17..19] != *"60"
                && !text.contains(',')
                && !text[19..].ends_with(|c: char| c != 'Z' && format.ends_with('Z'))
            {
                assert!(
                    micros == reference || (reference.is_none() && text[..10].contains(['.', '/'])),
                    "{text}"
                );
            }
        }
    }
}

#[test]
fn values_print_as_arrow_and_chrono_print_them() {
    let mut random = StdRng::seed_from_u64(8);
    let printed = |array: ArrayRef| {
        to_text(&array)
            .unwrap()
            .iter()
            .flatten()
            .map(String::from)
            .collect::<Vec<_>>()
    };
    for scale in [0, 1, 2, 7, 8, 20, 38] {
        let units = (0..3000).map(|_| random.random::<i128>() >> random.random_range(2..128));
        let decimals = units
            .collect::<Decimal128Array>()
            .with_precision_and_scale(38, scale)
            .unwrap();
        let reference: Vec<_> = (0..decimals.len())
            .map(|row| decimals.value_as_string(row))
            .collect();
        assert_eq!(printed(Arc::new(decimals)), reference);
    }
    let days: Date32Array = (0..5000)
        .map(|_| random.random_range(-1_000_000..4_000_000))
        .collect::<Vec<_>>()
        .into();
    let reference: Vec<_> = (0..days.len())
        .map(|row| days.value_as_date(row).unwrap().to_string())
        .collect();
    assert_eq!(printed(Arc::new(days)), reference);
    let nanos = (0..5000).map(|n| random.random::<i64>() / 1000i64.pow(n % 4) * 1000i64.pow(n % 4));
    let times = TimestampNanosecondArray::from_iter_values(nanos);
    let reference: Vec<_> = (0..times.len())
        .map(|row| format!("{:?}", times.value_as_datetime(row).unwrap()))
        .collect();
    assert_eq!(printed(Arc::new(times)), reference);
}

#[test]
fn views_become_the_texts_that_arrow_makes_of_them() {
    let random = &mut StdRng::seed_from_u64(0);
    let mut text = |_| {
        random
            .random_bool(0.9)
            .then(|| "aé".repeat(random.random_range(0..15)))
    };
    let views: ArrayRef = Arc::new(
        (0..2000)
            .map(&mut text)
            .collect::<StringViewArray>()
            .slice(7, 1900),
    );
    let rows = RecordBatch::try_from_iter([("x", views.clone())]).unwrap();
    let mut writer = FileWriter::try_new(Vec::new(), &rows.schema()).unwrap();
    writer.write(&rows).unwrap();
    let read = file("x.arrow", writer.into_inner().unwrap()).read();
    assert_eq!(read.rows.column(0), &cast(&views, &DataType::Utf8).unwrap());
}
