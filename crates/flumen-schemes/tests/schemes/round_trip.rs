//! Every format reads back what it writes, and no input makes a reader panic or hang.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, Field, IntervalMonthDayNano, Schema};
use flumen_schemes::{Schemes, Written};
use rand::prelude::*;

use crate::driver::{csv, file};
use crate::writer::write;

const NAMES: [&str; 9] = [
    "x.csv",
    "x.tsv",
    "x.jsonl",
    "x.json",
    "x.parquet",
    "x.arrow",
    "x.xlsx",
    "x.csv.gz",
    "x.json.zst",
];
const TEXTS: [&str; 16] = [
    "",
    " ",
    " a ",
    "12",
    "007",
    "1,5",
    "true",
    "2024-01-01",
    "NULL",
    "\"",
    "a\"b,c;d\te",
    "two\r\nlines\n",
    "\u{feff}é😀",
    "=1+1",
    "#x",
    "_x000D_\u{1}\\",
];

fn random_array(random: &mut StdRng, rows: usize, depth: usize) -> ArrayRef {
    let mut numbers = |bits: u32| -> Vec<i64> {
        (0..rows)
            .map(|_| random.random::<i64>() >> random.random_range(64 - bits..64))
            .collect()
    };
    let big = numbers(64);
    let small = numbers(19);
    let micros = numbers(55);
    let array: ArrayRef = match random.random_range(0..if depth == 0 { 14 } else { 16 }) {
        0 => Arc::new(Int64Array::from(big)),
        1 => Arc::new(Int32Array::from_iter_values(
            small.iter().map(|value| *value as i32),
        )),
        2 => Arc::new(Float64Array::from_iter_values(big.iter().map(
            |bits| match bits % 5 {
                0 => f64::INFINITY,
                1 => f64::from_bits(bits.swap_bytes() as u64 >> 2),
                _ => *bits as f64 / 7.0,
            },
        ))),
        3 => {
            let units =
                Decimal128Array::from_iter_values(big.iter().map(|value| i128::from(*value) * 10));
            Arc::new(
                units
                    .with_precision_and_scale(30, random.random_range(0..9))
                    .unwrap(),
            )
        }
        4 => Arc::new(BooleanArray::from_iter(
            big.iter().map(|value| Some(value % 2 == 0)),
        )),
        5 => Arc::new(Date32Array::from_iter_values(
            small.iter().map(|value| *value as i32),
        )),
        6 => Arc::new(TimestampMicrosecondArray::from_iter_values(
            micros.iter().map(|value| value - value % 1000),
        )),
        7 => Arc::new(TimestampNanosecondArray::from(big).with_timezone("UTC")),
        8 => Arc::new(DurationMicrosecondArray::from(micros)),
        9 => Arc::new(Time64MicrosecondArray::from_iter_values(
            micros.iter().map(|value| value.rem_euclid(86_400_000_000)),
        )),
        10 => Arc::new(IntervalMonthDayNanoArray::from_iter_values(
            small.iter().map(|value| {
                IntervalMonthDayNano::new(*value as i32 % 30, *value as i32 % 7, value * 1_000_000)
            }),
        )),
        11 => {
            Arc::new(BinaryArray::from_iter_values(big.iter().map(|value| {
                value.to_le_bytes()[..*value as usize % 8].to_vec()
            })))
        }
        12 => Arc::new(StringViewArray::from_iter_values(
            (0..rows).map(|_| TEXTS.choose(random).unwrap()),
        )),
        13 => Arc::new(StringArray::from_iter_values(
            (0..rows).map(|_| TEXTS.choose(random).unwrap()),
        )),
        14 => {
            let lengths: Vec<usize> = (0..rows).map(|_| random.random_range(0..3)).collect();
            let items = random_array(random, lengths.iter().sum(), depth - 1);
            let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
            Arc::new(ListArray::new(
                item,
                OffsetBuffer::from_lengths(lengths),
                items,
                None,
            ))
        }
        _ => {
            let members =
                ["a", "b \"c\""].map(|name| (name, random_array(random, rows, depth - 1)));
            let fields = members
                .iter()
                .map(|(name, array)| Field::new(*name, array.data_type().clone(), true))
                .collect();
            Arc::new(StructArray::new(
                fields,
                members.map(|(_, array)| array).into(),
                None::<NullBuffer>,
            ))
        }
    };
    nullif(
        &array,
        &(0..rows).map(|_| Some(random.random_ratio(1, 3))).collect(),
    )
    .unwrap()
}

fn random_rows(random: &mut StdRng) -> RecordBatch {
    let rows = random.random_range(0..12);
    let width = random.random_range(1..4);
    let names: Vec<_> = TEXTS.choose_multiple(random, width).collect();
    RecordBatch::try_from_iter(
        names
            .into_iter()
            .map(|name| (name, random_array(random, rows, 2))),
    )
    .unwrap()
}

#[test]
fn what_is_written_reads_back_with_its_rows_and_types() {
    let mut random = StdRng::seed_from_u64(11);
    for _ in 0..150 {
        let rows = random_rows(&mut random);
        let cuts = [random.random_range(0..=rows.num_rows())];
        for name in NAMES {
            let (bytes, written) = write(
                &Schemes::default(),
                name,
                &rows,
                random.random::<bool>().then_some(&cuts),
            )
            .unwrap();
            let mut source =
                file(name, bytes).cut(random.random_range(1..4), random.random_range(1..99));
            source.written = Some(written);
            let read = source
                .try_read()
                .unwrap_or_else(|error| panic!("{name}: {error}\n{rows:?}"));
            assert_eq!((read.passes, read.notes()), (1, String::new()), "{name}");
            assert_eq!(
                read.rows.num_columns(),
                rows.num_columns(),
                "{name}: {rows:?}"
            );
            for (field, column) in rows.schema().fields().iter().zip(0..) {
                let back = read.rows.column(column);
                let back_field = read.table.schema.field(column);
                assert_eq!(back_field.name(), field.name(), "{name}");
                let narrow = format!("{}", field.data_type())
                    .replace("Int32", "Int64")
                    .replace("Utf8View", "Utf8");
                assert_eq!(back.data_type().to_string(), narrow, "{name}");
                assert_eq!(
                    &cast(back, field.data_type()).unwrap(),
                    rows.column(column),
                    "{name}"
                );
            }
        }
    }
}

#[test]
fn partition_fields_keep_their_written_types_and_order() {
    let (bytes, Written { format, .. }) = write(
        &Schemes::default(),
        "x.csv",
        &csv("n\n1\n").read().rows,
        None,
    )
    .unwrap();
    let schema = Schema::new(vec![
        Field::new("zip", DataType::Utf8View, true),
        Field::new("n", DataType::Int64, true),
    ]);
    let mut source = file("zip=12/x.csv", bytes);
    source.written = Some(Written {
        format,
        schema: Arc::new(schema),
    });
    assert_eq!(source.read().types(), "zip: text, n: int");
}

#[test]
fn no_text_makes_a_parser_panic_or_hang() {
    let mut random = StdRng::seed_from_u64(12);
    let pieces: Vec<&[u8]> = "\"|\"\"|,|;|\t|\n|\n|\r|\r\n\
        | |#|\\|a|é|1|0|-|.|e9|1,234|2024-01-02|3/4/24| 10:00|Z|{|}|[|]|:|{\"a\":|\"b\":|null|\
        \\u00|sep=|\u{feff}|99999999999999999999"
        .split('|')
        .map(str::as_bytes)
        .chain([&b"\xff"[..], b"\xff\xfe", b"\0", b"\xc3"])
        .collect();
    let options = [
        "",
        r#""skip": 1, "footer": 1"#,
        r##""comment": "#", "escape": "\\""##,
        r#""delimiter": ", ", "fields": ["a", "b"], "types": {"a": "decimal", "b": "timestamp"}"#,
        r#""encoding": "utf-16le""#,
        r#""widths": [2, 3], "date_format": "%Y%m%d", "nulls": ["a"], "decimal": ",""#,
    ];
    let mut read = 0;
    for _ in 0..4000 {
        let some: Vec<_> = pieces
            .choose_multiple(&mut random, 9)
            .copied()
            .chain([&b"\n"[..]])
            .collect();
        let bytes: Vec<u8> = (0..random.random_range(0..50))
            .flat_map(|_| some.choose(&mut random).unwrap().to_vec())
            .collect();
        let name = ["x.csv", "x.csv", "x.jsonl", "x.json", "x.txt", "-"]
            .choose(&mut random)
            .unwrap();
        let source = file(name, &bytes)
            .with(options.choose(&mut random).unwrap())
            .trapping();
        let outcome = |source: crate::driver::TestSource| {
            source
                .try_read()
                .map(|read| (read.text(), read.bad_rows.len()))
        };
        let whole = outcome(source.clone());
        assert_eq!(
            outcome(source.cut(random.random_range(2..6), random.random_range(1..20))),
            whole,
            "{name}: {:?}",
            bytes.escape_ascii().to_string()
        );
        read += usize::from(whole.is_ok());
    }
    assert!(read > 2000);
}

#[test]
fn a_damaged_binary_file_is_an_error_about_the_data() {
    let mut random = StdRng::seed_from_u64(13);
    let rows = csv("n,s,d\n1,a,0.5\n2,,7\n").read().rows;
    for name in [
        "x.parquet",
        "x.arrow",
        "x.avro",
        "x.xlsx",
        "x.csv.gz",
        "x.csv.xz",
    ] {
        let (whole, _) = write(&Schemes::default(), name, &rows, None).unwrap();
        for _ in 0..300 {
            let mut bytes = whole.clone();
            let at = random.random_range(1..whole.len());
            if random.random() {
                bytes[at] = random.random()
            } else {
                bytes.truncate(at)
            }
            if let Err(error) = file(name, bytes).try_read() {
                assert_eq!(
                    error.kind(),
                    flumen_graph::ErrorKind::Data,
                    "{name}: {error}"
                );
            }
        }
    }
}
