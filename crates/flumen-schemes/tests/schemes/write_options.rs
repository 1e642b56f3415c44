//! The options of `write`: `codec`, `decimal`, `encoding` and `spreadsheet`.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Date32Array, RecordBatch, Time64MicrosecondArray, TimestampMicrosecondArray,
};
use bytes::Bytes;
use flumen_graph::Result;
use flumen_schemes::{Schemes, Written};
use parquet::basic::Compression;
use parquet::file::metadata::ParquetMetaDataReader;

use crate::driver::{TestSource, assert_says, csv, file};
use crate::writer::write_with;

/// Writes the rows whole and in fragments, which for text must give the same bytes.
fn write(name: &str, options: &str, rows: &RecordBatch) -> Result<(Vec<u8>, Written)> {
    let options = serde_json::from_str(&format!("{{{options}}}")).unwrap();
    let whole = write_with(&Schemes::default(), name, &options, rows, None)?;
    let joined = write_with(&Schemes::default(), name, &options, rows, Some(&[1]))?;
    assert!(name.ends_with("parquet") || whole.0 == joined.0);
    Ok(joined)
}

fn read_back(name: &str, (bytes, written): (Vec<u8>, Written)) -> String {
    let written = serde_json::from_str(&serde_json::to_string(&written).unwrap()).unwrap();
    TestSource {
        written: Some(written),
        ..file(name, bytes)
    }
    .read()
    .text()
}

fn prices() -> RecordBatch {
    csv("dish,price\ncrêpe no. 1,4.50\ntarte,-0.25\n")
        .read()
        .rows
}

#[test]
fn text_is_written_with_a_decimal_comma_or_in_an_encoding() {
    let text = "dish,price\ncrêpe no. 1,4.50\ntarte,-0.25\n";
    let utf16 = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_be_bytes)
        .collect();
    for (options, expected) in [
        (
            r#""decimal": ",""#,
            "dish;price\ncrêpe no. 1;4,50\ntarte;-0,25\n".into(),
        ),
        (
            r#""decimal": ",", "delimiter": ",""#,
            "dish,price\ncrêpe no. 1,\"4,50\"\ntarte,\"-0,25\"\n".into(),
        ),
        (
            r#""encoding": "latin1""#,
            text.chars().map(|letter| letter as u8).collect::<Vec<u8>>(),
        ),
        (r#""encoding": "utf-16be""#, utf16),
    ] {
        let written = write("x.csv", options, &prices()).unwrap();
        assert_eq!(written.0, expected, "{options}");
        assert_eq!(read_back("x.csv", written), "crêpe no. 1|4.50; tarte|-0.25");
    }
    let lacking = write("x.csv", r#""encoding": "koi8-r""#, &prices());
    assert_says(lacking.err().as_ref(), &["KOI8-R has no `ê`"]);
}

#[test]
fn an_encoding_does_not_swap_a_character_for_a_like_one() {
    let shift_jis = r#""encoding": "shift_jis""#;
    let written = write("x.csv", shift_jis, &csv("item\n緑茶\n").read().rows).unwrap();
    assert_eq!(read_back("x.csv", written), "緑茶");
    for character in ["¥", "‾", "−"] {
        let rows = csv(format!("item\n緑茶{character}\n")).read().rows;
        let lacking = write("x.csv", shift_jis, &rows);
        assert_says(lacking.err().as_ref(), &[&format!("has no `{character}`")]);
    }
}

#[test]
fn ascii_and_latin_1_lack_what_windows_adds_to_them() {
    let rows = csv("item\ncafé €\n").read().rows;
    let written = |label: &str| write("x.csv", &format!(r#""encoding": "{label}""#), &rows);
    assert_eq!(written("cp1252").unwrap().0, b"item\ncaf\xe9 \x80\n");
    for (label, message) in [
        ("ascii", "ASCII has no `é`"),
        ("iso-8859-1", "ISO-8859-1 has no `€`"),
        ("latin5", "LATIN5 has no `€`"),
    ] {
        assert_says(written(label).err().as_ref(), &[message]);
    }
}

#[test]
fn infinite_dates_and_the_end_of_the_day_are_printed_and_read_back() {
    let days = Date32Array::from(vec![i32::MAX, -i32::MAX]);
    let stamps = TimestampMicrosecondArray::from(vec![i64::MAX, -i64::MAX]);
    let times = Time64MicrosecondArray::from(vec![86_400_000_000, 500_000]);
    let columns: [(&str, ArrayRef); 3] = [
        ("day", Arc::new(days)),
        ("stamp", Arc::new(stamps)),
        ("time", Arc::new(times)),
    ];
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    for name in ["x.csv", "x.jsonl", "x.parquet"] {
        assert_eq!(
            read_back(name, write(name, "", &rows).unwrap()),
            "infinity|infinity|24:00:00; -infinity|-infinity|00:00:00.500",
            "{name}"
        );
    }
}

#[test]
fn no_text_for_a_spreadsheet_is_a_formula() {
    let rows = csv("=name,n\n=A1,-1\n\"\t@b\",2\n+c,3\n-d,4\ne=f,5\n")
        .read()
        .rows;
    let (bytes, _) = write("x.csv", r#""spreadsheet": true"#, &rows).unwrap();
    let expected = "\u{feff}'=name,n\n'=A1,-1\n'\t@b,2\n'+c,3\n'-d,4\ne=f,5\n";
    assert_eq!(String::from_utf8(bytes).unwrap(), expected);
}

#[test]
fn binary_formats_take_a_codec() {
    let (bytes, _) = write("x.parquet", r#""codec": "lz4""#, &prices()).unwrap();
    let footer = ParquetMetaDataReader::new()
        .parse_and_finish(&Bytes::from(bytes))
        .unwrap();
    assert_eq!(
        footer.row_group(0).column(0).compression(),
        Compression::LZ4_RAW
    );
    for (name, codecs) in [
        ("x.parquet", &["none", "zstd", "gzip", "lz4", "brotli"][..]),
        ("x.avro", &["none", "zstd", "gzip"]),
        ("x.arrow", &["zstd", "lz4"]),
    ] {
        let usual = write(name, "", &prices()).unwrap().0;
        for codec in codecs {
            let written = write(name, &format!(r#""codec": "{codec}""#), &prices()).unwrap();
            assert_ne!(written.0, usual, "{name} {codec}");
            assert_eq!(read_back(name, written), "crêpe no. 1|4.50; tarte|-0.25");
        }
    }
}

#[test]
fn an_option_of_another_format_is_a_mistake() {
    for (name, options, said) in [
        ("x.csv", r#""codec": "zstd""#, ".csv.gz"),
        ("x.parquet", r#""codec": "zst""#, "did you mean `zstd`"),
        ("x.avro", r#""codec": "lz4""#, "`snappy`"),
        ("x.jsonl", r#""decimal": ",""#, "`decimal` does not apply"),
        (
            "x.xlsx",
            r#""spreadsheet": true"#,
            "`spreadsheet` does not apply",
        ),
        ("x.ods", "", "`xlsx`"),
    ] {
        assert_says(write(name, options, &prices()).err().as_ref(), &[said]);
    }
}

#[test]
fn lines_read_back_under_the_name_that_they_were_written_from() {
    let rows = csv("count,tag\n4,a\n,b\n")
        .read()
        .rows
        .project(&[0])
        .unwrap();
    let (bytes, written) = write("x.txt", "", &rows).unwrap();
    let read = TestSource {
        written: Some(written),
        ..file("x.txt", bytes)
    }
    .read();
    assert_eq!(
        (read.types(), read.text()),
        ("count: int".into(), "4; ∅".into())
    );
}

#[test]
fn text_for_another_program_reads_back_with_its_rows_and_types() {
    let rows = csv(
        "-code,price,rate,note\n12,1.234,1e-7,=A1\n13,,-2.5,'=B\n14,-5.000,NaN,\"1,5\"\n\
         Total,1.000,0,\"\"\n",
    )
    .with(r#""footer": 0, "types": {"-code": "text", "note": "text"}"#)
    .read();
    for options in [
        r#""decimal": ",""#,
        r#""spreadsheet": true"#,
        r#""encoding": "utf-16le""#,
        r#""decimal": ",", "delimiter": ",", "spreadsheet": true"#,
    ] {
        let (bytes, written) = write("x.csv", options, &rows.rows).unwrap();
        let source = TestSource {
            written: Some(written),
            ..file("x.csv", bytes)
        };
        let read = source.cut(3, 16).read();
        assert_eq!(read.types(), rows.types(), "{options}");
        assert_eq!(read.text(), rows.text(), "{options}");
    }
}
