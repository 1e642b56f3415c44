//! Parquet, Arrow, xlsx, fixed width and compression.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{
    ArrayRef, DictionaryArray, Float32Array, Int32Array, Int64Array, RecordBatch, StringArray,
};
use arrow::datatypes::{DataType, Int8Type};
use bytes::Bytes;
use flumen_graph::{Error, ErrorKind, Result};
use flumen_schemes::{Input, Schemes, SplitMode};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::data_type::FixedLenByteArrayType;
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use rand::prelude::*;
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};

use crate::driver::{assert_says, csv, file, files};
use crate::filter::MinimumFilter;
use crate::writer::write;

fn written(name: &str, rows: &RecordBatch, cuts: &[usize]) -> Vec<u8> {
    write(&Schemes::default(), name, rows, Some(cuts))
        .unwrap()
        .0
}

fn numbered(rows: i64) -> RecordBatch {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows));
    let names: ArrayRef = Arc::new(StringArray::from_iter_values(
        (0..rows).map(|id| format!("name {id}")),
    ));
    RecordBatch::try_from_iter([("id", ids), ("name", names)]).unwrap()
}

/// An input that counts the bytes that are read, and fails once they pass a limit.
struct MeteredInput {
    bytes: Vec<u8>,
    read: AtomicU64,
    limit: u64,
}

impl Input for MeteredInput {
    fn size(&self) -> u64 {
        self.bytes.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        if self.read.fetch_add(buffer.len() as u64, Ordering::Relaxed) > self.limit {
            return Err(Error::io("the network is down"));
        }
        self.bytes.read_at(offset, buffer)
    }
}

#[test]
fn binary_files_are_cut_at_their_groups() {
    let rows = numbered(30_000);
    for name in ["x.parquet", "x.arrow"] {
        let mut source = file(name, written(name, &rows, &[10_000, 10_000, 20_000]))
            .with(r#""line_field": "row""#);
        source.request.offsets = true;
        source.request.records = true;
        let read = source.cut(3, 1 << 16).read();
        assert!(matches!(read.profiles[0].split_mode(), SplitMode::At(cuts) if cuts.len() >= 2));
        assert_eq!(read.rows.columns()[..2], *rows.columns());
        assert!(
            read.text()
                .ends_with(r#"29999|name 29999|30000|29999|{"id":29999,"name":"name 29999"}"#)
        );
    }
}

#[test]
fn row_groups_that_the_filter_rules_out_are_not_fetched() {
    let bytes = written("x.parquet", &numbered(100_000), &[30_000, 60_000, 90_000]);
    let input = Arc::new(MeteredInput {
        bytes,
        read: AtomicU64::new(0),
        limit: u64::MAX,
    });
    let mut source = file("x.parquet", "").with(r#""line_field": "row""#);
    source.files[0].1 = input.clone();
    source.request.filter = Some(Arc::new(MinimumFilter(99_999)));
    assert_eq!(source.read().text(), "99999|name 99999|100000");
    assert!(input.read.load(Ordering::Relaxed) < input.size() / 4);
}

#[test]
fn text_is_read_once_after_its_sample() {
    let input = Arc::new(MeteredInput {
        bytes: written("x.csv", &numbered(100_000), &[]),
        read: AtomicU64::new(0),
        limit: u64::MAX,
    });
    let mut source = csv("").cut(4, 1 << 18);
    source.files[0].1 = input.clone();
    source.read();
    assert!(input.read.load(Ordering::Relaxed) < input.size() + (96 << 10));
}

#[test]
fn a_failure_to_fetch_is_not_a_fault_of_the_file() {
    for name in ["x.csv", "x.csv.gz", "x.parquet", "x.arrow", "x.xlsx"] {
        let bytes = written(
            name,
            &numbered(if name == "x.xlsx" { 8000 } else { 50_000 }),
            &[],
        );
        let mut source = file(name, "");
        source.files[0].1 = Arc::new(MeteredInput {
            limit: bytes.size() / 2,
            bytes,
            read: AtomicU64::new(0),
        });
        assert_eq!(
            source.try_read().err().map(|error| error.kind()),
            Some(ErrorKind::Io),
            "{name}"
        );
    }
}

#[test]
fn times_in_different_units_make_one_field() {
    let times = |name, array: ArrayRef| {
        let rows = RecordBatch::try_from_iter([("opens", array)]).unwrap();
        (name, written(name, &rows, &[]))
    };
    let millis = arrow::array::Time32MillisecondArray::from(vec![60_000]);
    let micros = arrow::array::Time64MicrosecondArray::from(vec![1_500_000]);
    let read = files(&[
        times("a.parquet", Arc::new(millis)),
        times("b.parquet", Arc::new(micros)),
    ])
    .read();
    assert_eq!(read.types(), "opens: time");
    assert_eq!(read.text(), "00:01:00; 00:00:01.500");
}

#[test]
fn typed_files_are_widened_and_matched_by_name() {
    let narrow: [(&str, ArrayRef); 3] = [
        ("n", Arc::new(Int32Array::from(vec![7]))),
        ("f", Arc::new(Float32Array::from(vec![0.5]))),
        (
            "s",
            Arc::new(DictionaryArray::<Int8Type>::from_iter(["12"])),
        ),
    ];
    let narrow = RecordBatch::try_from_iter(narrow).unwrap();
    let mut stream = Vec::new();
    let mut writer =
        arrow::ipc::writer::StreamWriter::try_new(&mut stream, &narrow.schema()).unwrap();
    writer
        .write(&narrow)
        .and_then(|()| writer.finish())
        .unwrap();
    let parquet = written("x.parquet", &narrow, &[]);

    let read = files(&[
        ("a", &stream[..]),
        ("b.parquet", &parquet),
        ("c.csv", b"s,f,n\nx,1,0.5\n"),
    ])
    .read();
    assert_eq!(read.types(), "n: decimal(38,1), f: float, s: text");
    assert_eq!(read.text(), "7.0|0.5|12; 7.0|0.5|12; 0.5|1.0|x");
    files(&[("b.parquet", &parquet[..]), ("c.csv", b"n,f,s\n1,1,1\n")])
        .read()
        .ambiguities(2, &["c.csv", "b.parquet", "types"]);
    assert_eq!(
        file("b.parquet", &parquet)
            .with(r#""types": {"s": "int", "n": "text"}"#)
            .read()
            .types(),
        "n: text, f: float, s: int"
    );
    file("b.parquet", &parquet)
        .with(r#""types": {"f": "int"}"#)
        .refuses(&["line 1", "`0.5`"]);
}

#[test]
fn compressed_files_may_have_several_members_but_may_not_be_cut_off() {
    let rows = numbered(20_000);
    for name in [
        "x.csv.gz",
        "x.jsonl.zst",
        "X.TSV.BZ2",
        "x.json.xz",
        "x.parquet.gz",
    ] {
        let bytes = written(name, &rows, &[0, 5, 5, 9000]);
        assert_eq!(
            file(name, &bytes).read().rows.columns(),
            rows.columns(),
            "{name}"
        );
        file(name, &bytes[..bytes.len() - 9]).refuses(&[name, "cut off"]);
    }
    let with_footer = file("x.csv.gz", written("x.csv.gz", &rows, &[])).with(r#""footer": 3"#);
    assert_eq!(with_footer.read().rows.num_rows(), 19_997);
    assert_eq!(
        file("x.csv.gz", written("x.csv.gz", &rows.slice(0, 0), &[]))
            .read()
            .types(),
        "id: text, name: text"
    );
    assert_eq!(
        written("x.jsonl.gz", &rows.slice(0, 0), &[])[..2],
        [0x1f, 0x8b]
    );
}

#[test]
fn fixed_width() {
    let source = file(
        "in.txt",
        "name  n  day\r\nZoë     71 Jul 2012\r\n\r\nAl\r\n",
    )
    .with(r#""widths": [6, 3, 10]"#);
    let read = source.cut(3, 5).read();
    assert_eq!(
        (&read.types()[..], &read.text()[..]),
        ("name: text, n: int, day: date", "Zoë|7|2012-07-01; Al|∅|∅")
    );
    let dos = file("in.txt", "name n\r\nAl   7\r\n\x1a").with(r#""widths": [5, 1]"#);
    assert_eq!(dos.read().text(), "Al|7");
    let padded = file("in.txt", "name n\r\nAl   7\r\n\x1a\x1a\x1a").with(r#""widths": [5, 1]"#);
    assert_eq!(padded.read().text(), "Al|7");
    let headless = file("in.txt", "ab1\ncd2!\n")
        .with(r#""format": "fixed", "widths": [2, 1], "fields": ["s", "n"]"#);
    headless.refuses(&["line 2", "`!`", "widths"]);
    let headed = |more: &str| {
        let options = r#""format": "fixed", "widths": [5, 1], "fields": ["name", "n"]"#;
        file("in.txt", "NAME N\nAl   7\n").with(&format!("{options}{more}"))
    };
    headed("").refuses(&["line 1", "same names as `fields`", "`skip: 1`"]);
    assert_eq!(headed(r#", "skip": 1"#).read().text(), "Al|7");
    file("in.txt", "")
        .with(r#""format": "fixed""#)
        .refuses(&["widths"]);
}

#[test]
fn a_sheet_is_read_as_delimited_text_is() {
    let mut workbook = Workbook::new();
    workbook.add_worksheet().set_name("Blank").unwrap();
    workbook
        .add_worksheet()
        .set_name("Read me")
        .unwrap()
        .write(0, 0, "Exported today")
        .unwrap();
    let sheet = workbook.add_worksheet().set_name("Sales").unwrap();
    sheet
        .write(1, 1, "Sales by person")
        .unwrap()
        .write_row(3, 1, ["name", "amount", "day", "zip"])
        .unwrap();
    let day = ExcelDateTime::from_ymd(2024, 3, 4).unwrap();
    let format = Format::new().set_num_format("dd/mm/yy");
    sheet
        .write(4, 1, "Zoë")
        .unwrap()
        .write(4, 2, 1.234)
        .unwrap()
        .write_with_format(4, 3, &day, &format)
        .unwrap();
    sheet
        .write_row(6, 1, ["Al", "2", "2024-03-05", "007"])
        .unwrap()
        .write(8, 0, "Source: us")
        .unwrap();
    workbook
        .add_worksheet()
        .set_name("Other")
        .unwrap()
        .write_column(0, 0, ["x", "y"])
        .unwrap();
    let source = file("in.xlsx", workbook.save_to_buffer().unwrap());

    let read = source
        .clone()
        .with(r#""footer": 2, "line_field": "line""#)
        .read();
    assert_eq!(
        read.types(),
        "name: text, amount: decimal(18,3), day: date, zip: text, line: int"
    );
    assert_eq!(
        read.text(),
        "Zoë|1.234|2024-03-04|∅|5; Al|2.000|2024-03-05|007|7"
    );
    assert!(
        ["`Sales`", "`Other`", "1 title row", "1 empty row"]
            .iter()
            .all(|word| read.notes().contains(word)),
        "{}",
        read.notes()
    );
    assert_eq!(
        source.clone().with(r#""sheet": ["other"]"#).read().text(),
        "y"
    );
    source
        .with(r#""sheet": ["Sale"]"#)
        .refuses(&["did you mean `Sales`"]);
    file("in.xlsx", "a,b\n").refuses(&["in.xlsx", "format"]);
}

#[test]
fn a_sheet_loses_no_digit_and_has_no_formula() {
    use calamine::{Data, Reader};

    let rows = csv("s,n\n=1+1,1234567890123456789\n@x,12\n").read().rows;
    let bytes = written("x.xlsx", &rows, &[]);
    assert_eq!(bytes, written("x.xlsx", &rows, &[1]));
    let mut workbook = calamine::Xlsx::new(std::io::Cursor::new(bytes)).unwrap();
    assert!(workbook.worksheet_formula("Sheet1").unwrap().is_empty());
    let cells: Vec<_> = workbook
        .worksheet_range("Sheet1")
        .unwrap()
        .rows()
        .skip(1)
        .flatten()
        .cloned()
        .collect();
    assert_eq!(
        cells,
        [
            "=1+1".into(),
            "1234567890123456789".into(),
            "@x".into(),
            Data::Float(12.0)
        ]
    );

    let long = csv(format!("s\n{}\n", "x".repeat(40_000))).read().rows;
    assert_says(
        write(&Schemes::default(), "x.xlsx", &long, None)
            .err()
            .as_ref(),
        &["32,767"],
    );
    assert_says(
        write(&Schemes::default(), "x.xlsx", &numbered(1 << 20), None)
            .err()
            .as_ref(),
        &["1,048,575"],
    );
}

/// Compares Flumen's page encoder with the library's writer. The library reads both files.
#[test]
fn parquet_pages_hold_the_values_and_bounds_that_the_library_would_write() {
    let mut random = StdRng::seed_from_u64(14);
    for rows in [1, 2, 9, 100, 1000, 1001, 4000, 70_000] {
        let mut numbers = || -> Int64Array {
            let distinct = 1 << random.random_range(0..18);
            let nulls = *[0.0, 0.0, 0.3, 1.0].choose(&mut random).unwrap();
            (0..rows)
                .map(|_| (!random.random_bool(nulls)).then(|| random.random_range(0..distinct) - 9))
                .collect()
        };
        let text = |number: i64| {
            "é\0".repeat(number as usize % 5)
                + &"7".repeat(number as usize % 3)
                + &(number / 15).to_string()
        };
        let mut columns: Vec<ArrayRef> = vec![Arc::new(
            numbers()
                .iter()
                .map(|number| number.map(text))
                .collect::<StringArray>(),
        )];
        let types = [
            DataType::Int64,
            DataType::Float64,
            DataType::Decimal128(18, 2),
            DataType::Date32,
            DataType::Utf8,
        ];
        columns.extend(
            types
                .iter()
                .map(|data_type| arrow::compute::cast(&numbers(), data_type).unwrap()),
        );
        let names = ["a", "b", "c", "d", "e", "f"]
            .into_iter()
            .zip(columns)
            .map(|(name, array)| (name, array, true));
        let rows = RecordBatch::try_from_iter_with_nullable(names).unwrap();

        let mut reference = ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
        reference.write(&rows).unwrap();
        let [ours, reference] = [
            written("x.parquet", &rows, &[]),
            reference.into_inner().unwrap(),
        ]
        .map(|bytes| {
            let reader = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(bytes)).unwrap();
            let bounds = |own: &Statistics| {
                (
                    own.min_bytes_opt().map(Vec::from),
                    own.max_bytes_opt().map(Vec::from),
                    own.null_count_opt(),
                )
            };
            let bounds: Vec<_> = reader
                .metadata()
                .row_group(0)
                .columns()
                .iter()
                .map(|column| column.statistics().map(bounds))
                .collect();
            (
                bounds,
                reader
                    .build()
                    .unwrap()
                    .collect::<Result<Vec<_>, _>>()
                    .unwrap(),
            )
        });
        assert_eq!(ours, reference);
    }
}

#[test]
fn parquet_keeps_a_dictionary_for_values_that_repeat_only_after_many_rows() {
    let random = &mut StdRng::seed_from_u64(15);
    let cycle: Vec<i64> = (0..9000).map(|_| random.random()).collect();
    let numbers: ArrayRef = Arc::new(Int64Array::from(cycle.repeat(10)));
    for values in [
        arrow::compute::cast(&numbers, &DataType::Utf8).unwrap(),
        numbers,
    ] {
        let bytes = written(
            "x.parquet",
            &RecordBatch::try_from_iter([("x", values)]).unwrap(),
            &[],
        );
        assert!(bytes.len() < 400_000, "{}", bytes.len());
    }
}

fn parquet_of(values: ArrayRef) -> Vec<u8> {
    written(
        "x.parquet",
        &RecordBatch::try_from_iter([("x", values)]).unwrap(),
        &[],
    )
}

#[test]
fn floats_in_one_file_round_no_id_in_another() {
    let floats = parquet_of(Arc::new(Float32Array::from(vec![1.5])));
    let ints = |int: i64| parquet_of(Arc::new(Int64Array::from(vec![int])));
    assert_eq!(
        files(&[("a.parquet", &floats), ("b.parquet", &ints(7))])
            .read()
            .text(),
        "1.5; 7.0"
    );
    files(&[
        ("a.parquet", &floats),
        ("b.parquet", &ints(9_007_199_254_740_993)),
    ])
    .refuses(&["9007199254740993"]);
    files(&[
        ("a.parquet", floats),
        ("b.csv", "x\n9007199254740993\n".into()),
    ])
    .read()
    .ambiguities(0, &["b.csv"]);
}

#[test]
fn nulls_apply_to_typed_files_too() {
    let bytes = parquet_of(Arc::new(Int64Array::from(vec![-999, 1])));
    assert_eq!(
        file("x.parquet", bytes)
            .with(r#""nulls": ["-999"]"#)
            .read()
            .text(),
        "∅; 1"
    );
}

#[test]
fn a_uuid_is_text_and_an_interval_is_refused() {
    let file_of = |field: &str, value: Vec<u8>| {
        let schema =
            Arc::new(parse_message_type(&format!("message m {{ required {field}; }}")).unwrap());
        let mut writer = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        column
            .typed::<FixedLenByteArrayType>()
            .write_batch(&[value.into()], None, None)
            .unwrap();
        column.close().unwrap();
        group.close().unwrap();
        file("x.parquet", writer.into_inner().unwrap())
    };
    let uuid = file_of("fixed_len_byte_array(16) x (UUID)", (0..16).collect());
    assert_eq!(uuid.read().text(), "00010203-0405-0607-0809-0a0b0c0d0e0f");
    file_of("fixed_len_byte_array(12) x (INTERVAL)", vec![1; 12]).refuses(&["`x`", "months"]);
}

#[test]
fn a_long_compressed_file_is_read_whole_or_found_cut_off() {
    let rows = numbered(150_000);
    let bytes = written("x.csv.gz", &rows, &[]);
    assert_eq!(
        file("x.csv.gz", &bytes).read().rows.columns(),
        rows.columns()
    );
    file("x.csv.gz", &bytes[..bytes.len() - 100]).refuses(&["cut off"]);
}
