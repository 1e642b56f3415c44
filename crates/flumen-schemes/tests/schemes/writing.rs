//! The exact bytes that the text formats write.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float32Array, NullArray, RecordBatch,
    StringViewArray, TimestampSecondArray, UInt64Array,
};
use flumen_schemes::Schemes;
use rand::prelude::*;

use crate::random_rows::random_rows;
use crate::writer::write;

fn sample() -> RecordBatch {
    let decimals = Decimal128Array::from(vec![160, -5])
        .with_precision_and_scale(9, 1)
        .unwrap();
    let columns: [(&str, ArrayRef); 8] = [
        (
            "a,b",
            Arc::new(StringViewArray::from(vec!["say \"hi\"\n", ""])),
        ),
        ("n", Arc::new(UInt64Array::from(vec![Some(u64::MAX), None]))),
        ("d", Arc::new(decimals)),
        ("f", Arc::new(Float32Array::from(vec![0.1, f32::NAN]))),
        ("b", Arc::new(BooleanArray::from(vec![true, false]))),
        ("day", Arc::new(Date32Array::from(vec![0, -1]))),
        (
            "at",
            Arc::new(TimestampSecondArray::from(vec![0, 61]).with_timezone("+09:00")),
        ),
        ("none", Arc::new(NullArray::new(2))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

#[track_caller]
fn text(name: &str, rows: &RecordBatch) -> String {
    let (whole, _) = write(&Schemes::default(), name, rows, None).unwrap();
    let (joined, _) = write(
        &Schemes::default(),
        name,
        rows,
        Some(&[0, rows.num_rows() / 2]),
    )
    .unwrap();
    assert_eq!(whole, joined);
    String::from_utf8(whole).unwrap()
}

#[test]
fn csv_has_the_fewest_quotes() {
    let expected = "\"a,b\",n,d,f,b,day,at,none\n\
        \"say \"\"hi\"\"\n\",18446744073709551615,16.0,0.1,true,1970-01-01,1970-01-01T00:00:00Z,\n\
        \"\",,-0.5,NaN,false,1969-12-31,1970-01-01T00:01:01Z,\n";
    assert_eq!(text("x.csv", &sample()), expected);
    assert_eq!(
        text("x.tsv", &sample().slice(0, 0)),
        "a,b\tn\td\tf\tb\tday\tat\tnone\n"
    );
}

#[test]
fn json_keeps_order_and_nulls() {
    let rows = sample().project(&[0, 2, 3, 7]).unwrap();
    let first = r#"{"a,b":"say \"hi\"\n","d":16.0,"f":0.1,"none":null}"#;
    let second = r#"{"a,b":"","d":-0.5,"f":"NaN","none":null}"#;
    assert_eq!(text("x.jsonl", &rows), format!("{first}\n{second}\n"));
    assert_eq!(text("x.json", &rows), format!("[\n{first},\n{second}\n]\n"));
    assert_eq!(text("x.json", &rows.slice(0, 0)), "[\n]\n");
}

/// JSON Lines of flat values are printed by columns, and an array of JSON by rows.
#[test]
fn json_lines_have_the_objects_of_a_json_array() {
    let random = &mut StdRng::seed_from_u64(0);
    for _ in 0..50 {
        let rows = random_rows(random, 300);
        let mut columns = Vec::from_iter(0..rows.num_columns());
        columns.shuffle(random);
        let rows = rows.project(&columns[..random.random_range(1..6)]).unwrap();
        let lines = text("x.jsonl", &rows);
        let objects = Vec::from_iter(lines.lines()).join(",\n");
        assert_eq!(text("x.json", &rows), format!("[\n{objects}\n]\n"));
    }
}
