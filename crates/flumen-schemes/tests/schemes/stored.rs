//! The JSON of `Written` is that of version 1 of `_flumen.json`.
//!
//! Users' folders hold this text, so a change that fails these tests needs a new version.

use std::sync::Arc;

use arrow::datatypes::{
    DataType, Field, FieldRef, IntervalUnit, Schema, TimeUnit, UnionFields, UnionMode,
};
use flumen_graph::WriteOptions;
use flumen_schemes::{Schemes, Written};

const CSV: &str =
    r#"{"name":"csv","extension":"csv","compression":null,"delimiter":null,"sheet":null}"#;
const NO_FIELDS: &str = r#"{"fields":[],"metadata":{}}"#;

fn written(file: &str, options: &WriteOptions, schema: Schema) -> Written {
    Written {
        format: Schemes::default().format(file, options).unwrap(),
        schema: Arc::new(schema),
    }
}

/// Checks both directions. Arrow's equality ignores parts of a field, so the value that was read
/// is also written again.
#[track_caller]
fn assert_stored_as(written: &Written, format: &str, schema: &str) {
    let json = format!(r#"{{"format":{format},"schema":{schema}}}"#);
    assert_eq!(serde_json::to_string(written).unwrap(), json);
    let read: Written = serde_json::from_str(&json).unwrap();
    assert_eq!(read, *written);
    assert_eq!(serde_json::to_string(&read).unwrap(), json);
}

fn field_json(data_type: &str) -> String {
    let rest = r#""nullable":true,"dict_id":0,"dict_is_ordered":false,"metadata":{}"#;
    format!(r#"{{"name":"x","data_type":{data_type},{rest}}}"#)
}

fn schema_json(field: &str) -> String {
    format!(r#"{{"fields":[{field}],"metadata":{{}}}}"#)
}

fn child() -> FieldRef {
    Arc::new(Field::new("x", DataType::Int32, true))
}

fn union(mode: UnionMode) -> DataType {
    DataType::Union(UnionFields::try_new([5], [child()]).unwrap(), mode)
}

fn dictionary() -> DataType {
    DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())
}

#[test]
fn every_type_has_the_json_of_version_1() {
    let cases = [
        (DataType::Null, r#""Null""#),
        (DataType::Boolean, r#""Boolean""#),
        (DataType::Int8, r#""Int8""#),
        (DataType::Int16, r#""Int16""#),
        (DataType::Int32, r#""Int32""#),
        (DataType::Int64, r#""Int64""#),
        (DataType::UInt8, r#""UInt8""#),
        (DataType::UInt16, r#""UInt16""#),
        (DataType::UInt32, r#""UInt32""#),
        (DataType::UInt64, r#""UInt64""#),
        (DataType::Float16, r#""Float16""#),
        (DataType::Float32, r#""Float32""#),
        (DataType::Float64, r#""Float64""#),
        (DataType::Date32, r#""Date32""#),
        (DataType::Date64, r#""Date64""#),
        (DataType::Binary, r#""Binary""#),
        (DataType::LargeBinary, r#""LargeBinary""#),
        (DataType::BinaryView, r#""BinaryView""#),
        (DataType::Utf8, r#""Utf8""#),
        (DataType::LargeUtf8, r#""LargeUtf8""#),
        (DataType::Utf8View, r#""Utf8View""#),
        (
            DataType::Timestamp(TimeUnit::Microsecond, None),
            r#"{"Timestamp":["Microsecond",null]}"#,
        ),
        (
            DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
            r#"{"Timestamp":["Nanosecond","UTC"]}"#,
        ),
        (DataType::Time32(TimeUnit::Second), r#"{"Time32":"Second"}"#),
        (
            DataType::Time64(TimeUnit::Nanosecond),
            r#"{"Time64":"Nanosecond"}"#,
        ),
        (
            DataType::Duration(TimeUnit::Millisecond),
            r#"{"Duration":"Millisecond"}"#,
        ),
        (
            DataType::Interval(IntervalUnit::YearMonth),
            r#"{"Interval":"YearMonth"}"#,
        ),
        (
            DataType::Interval(IntervalUnit::DayTime),
            r#"{"Interval":"DayTime"}"#,
        ),
        (
            DataType::Interval(IntervalUnit::MonthDayNano),
            r#"{"Interval":"MonthDayNano"}"#,
        ),
        (DataType::FixedSizeBinary(16), r#"{"FixedSizeBinary":16}"#),
        (DataType::Decimal32(9, 1), r#"{"Decimal32":[9,1]}"#),
        (DataType::Decimal64(18, 2), r#"{"Decimal64":[18,2]}"#),
        (DataType::Decimal128(38, -3), r#"{"Decimal128":[38,-3]}"#),
        (DataType::Decimal256(76, 4), r#"{"Decimal256":[76,4]}"#),
        (DataType::List(child()), r#"{"List":CHILD}"#),
        (DataType::ListView(child()), r#"{"ListView":CHILD}"#),
        (DataType::LargeList(child()), r#"{"LargeList":CHILD}"#),
        (
            DataType::LargeListView(child()),
            r#"{"LargeListView":CHILD}"#,
        ),
        (
            DataType::FixedSizeList(child(), 3),
            r#"{"FixedSizeList":[CHILD,3]}"#,
        ),
        (
            DataType::Struct([child(), child()].into()),
            r#"{"Struct":[CHILD,CHILD]}"#,
        ),
        (
            union(UnionMode::Sparse),
            r#"{"Union":[[[5,CHILD]],"Sparse"]}"#,
        ),
        (
            union(UnionMode::Dense),
            r#"{"Union":[[[5,CHILD]],"Dense"]}"#,
        ),
        (dictionary(), r#"{"Dictionary":["Int32","Utf8"]}"#),
        (DataType::Map(child(), true), r#"{"Map":[CHILD,true]}"#),
        (
            DataType::RunEndEncoded(child(), child()),
            r#"{"RunEndEncoded":[CHILD,CHILD]}"#,
        ),
    ];
    for (data_type, json) in cases {
        let json = json.replace("CHILD", &field_json(r#""Int32""#));
        let schema = Schema::new(vec![Field::new("x", data_type, true)]);
        let written = written("x.csv", &WriteOptions::default(), schema);
        assert_stored_as(&written, CSV, &schema_json(&field_json(&json)));
    }
}

#[test]
fn nullability_dictionaries_and_metadata_are_kept() {
    #[expect(deprecated, reason = "version 1 stores the dictionary's id")]
    let field = Field::new_dict("shop", dictionary(), false, 7, true);
    let field = field.with_metadata([("a".into(), "b".into())].into());
    let schema = Schema::new_with_metadata(vec![field], [("c".into(), "d".into())].into());
    let json = concat!(
        r#"{"fields":[{"name":"shop","data_type":{"Dictionary":["Int32","Utf8"]},"#,
        r#""nullable":false,"dict_id":7,"dict_is_ordered":true,"metadata":{"a":"b"}}],"#,
        r#""metadata":{"c":"d"}}"#,
    );
    assert_stored_as(
        &written("x.csv", &WriteOptions::default(), schema),
        CSV,
        json,
    );
}

#[test]
fn every_compression_and_option_has_the_json_of_version_1() {
    let options = WriteOptions {
        delimiter: Some(";".into()),
        sheet: Some("Sales".into()),
        ..WriteOptions::default()
    };
    for (extension, compression) in [
        ("gz", "gzip"),
        ("zst", "zstd"),
        ("bz2", "bzip2"),
        ("xz", "xz"),
    ] {
        let json = concat!(
            r#"{"name":"csv","extension":"csv.EXTENSION","compression":"COMPRESSION","#,
            r#""delimiter":";","sheet":"Sales"}"#,
        );
        let json = json
            .replace("EXTENSION", extension)
            .replace("COMPRESSION", compression);
        let written = written(&format!("x.csv.{extension}"), &options, Schema::empty());
        assert_stored_as(&written, &json, NO_FIELDS);
    }
}

#[test]
fn an_unknown_or_invalid_type_is_an_error() {
    let child = field_json(r#""Int32""#);
    let repeated_id = format!(r#"{{"Union":[[[1,{child}],[1,{child}]],"Dense"]}}"#);
    for (data_type, reason) in [(r#""Int128""#, "Int128"), (&repeated_id, "duplicate")] {
        let schema = schema_json(&field_json(data_type));
        let json = format!(r#"{{"format":{CSV},"schema":{schema}}}"#);
        let error = serde_json::from_str::<Written>(&json).unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
    }
}
