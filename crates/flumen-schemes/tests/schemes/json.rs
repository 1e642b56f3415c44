//! JSON Lines and JSON documents.

use rand::prelude::*;
use serde_json::{Value, json};

use crate::driver::{TestSource, file};

fn lines(text: impl AsRef<[u8]>) -> TestSource {
    file("in.jsonl", text)
}

#[test]
fn types_come_from_json_and_strings_stay_text_unless_they_are_dates() {
    let read = lines(
        r#"{"n": 1, "s": "12", "d": "2024-01-02", "x": 1.50, "f": NaN, "b": true, "z": null}
        {"x": 2, "s": "caf\u00e9 \ud83d\ude00\n", "n": -2, "e": ""}"#,
    )
    .read();
    assert_eq!(
        read.types(),
        "n: int, s: text, d: date, x: decimal(18,2), f: float, b: bool, z: text, e: text"
    );
    assert_eq!(
        read.text(),
        "1|12|2024-01-02|1.50|NaN|true|∅|∅; -2|café 😀\n|∅|2.00|∅|∅|∅|"
    );
    assert_eq!(
        lines(r#"{"n": "007"}"#)
            .with(r#""types": {"n": "int"}"#)
            .read()
            .text(),
        "7"
    );
    lines("{\"n\": 1}\n{\"n\": 2}\n{\"n\": \"n/a\"}\n")
        .read()
        .ambiguities(0, &["n/a", "line 3"]);
}

#[test]
fn nested_values_are_lists_and_structs() {
    let read = lines(
        r#"{"tags": ["a", null], "at": {"x": 1, "in": [{"k": 1.5}]}, "any": [1]}
        {"tags": [], "at": {"y": "2024-01-02"}, "any": {"a": 1}}"#,
    )
    .read();
    assert_eq!(read.types(), "tags: list of text, at: struct, any: text");
    assert_eq!(
        read.text(),
        concat!(
            r#"["a",null]|{"x":1,"in":[{"k":1.5}],"y":null}|[1]; "#,
            r#"[]|{"x":null,"in":null,"y":"2024-01-02"}|{"a": 1}"#
        )
    );
}

#[test]
fn a_late_key_or_a_late_nested_value_costs_one_more_pass() {
    let usual = "{\"a\": 1, \"in\": {\"n\": [1]}}\n".repeat(10_000);
    for (late, last) in [
        (r#"{"a": 2, "b": "x"}"#, "2|∅|x"),
        (r#"{"in": {"m": true}}"#, r#"∅|{"n":null,"m":true}"#),
        (r#"{"in": {"n": [0.5]}}"#, r#"∅|{"n":[0.5]}"#),
        (r#"{"in": 7}"#, "∅|7"),
    ] {
        let read = lines(format!("{usual}{late}\n")).cut(3, 1 << 14).read();
        assert_eq!(
            (read.text().rsplit("; ").next(), read.passes),
            (Some(last), 2)
        );
        assert!(!read.profiles[0].may_gain_fields());
    }
}

#[test]
fn objects_used_as_maps_and_very_deep_values_stay_text() {
    let maps: String = (0..20_000)
        .map(|id| format!("{{\"by_id\": {{\"{}\": 1}}}}\n", id / 10))
        .collect();
    assert_eq!(lines(maps).cut(4, 1 << 14).read().types(), "by_id: text");
    let nested = |depth: usize| {
        format!(
            "{{\"a\":{}1{}}}",
            "{\"a\":".repeat(depth - 1),
            "}".repeat(depth - 1)
        )
    };
    assert_eq!(lines(nested(128)).read().types(), "a: struct");
    lines(nested(129)).refuses(&["128"]);
}

#[test]
fn a_bad_line_is_a_bad_row() {
    let source = lines(
        "{\"a\": 1}\n{\"a\": 2}\n{\"a\": 3,}\n\n[4]\n{\"a\": 5} x\n{\"a\": \"\\ud83d\"}\n{\"a\": 6",
    );
    source.refuses(&["line 3", "expected a key"]);
    let read = source.trapping().read();
    assert_eq!(
        (
            &read.text()[..],
            read.bad_rows.iter().map(|bad| bad.line).collect()
        ),
        ("1; 2", vec![3, 5, 6, 7, 8])
    );
}

#[test]
fn documents_are_read_under_either_extension() {
    for text in [
        "[{\"a\": 1}, {\"a\": 2}]",
        "\u{feff}[\n{\"a\": 1},\n{\"a\": 2}\n]\n",
        "{\n \"a\": 1\n}\n{\n \"a\": 2\n}",
        "{\"a\": 1}\r\n{\"a\": 2}\r\n",
    ] {
        for name in ["in.json", "in.ndjson", "-"] {
            assert_eq!(
                file(name, text).cut(2, 3).read().text(),
                "1; 2",
                "{name}: {text}"
            );
        }
    }
    let read = file("in.json", "[\n{\n\"a\": 1},\n\n{\"a\": 2}]")
        .with(r#""line_field": "line""#)
        .read();
    assert_eq!(read.text(), "1|2; 2|5");
    file("in.json", "[{\"a\": 1},\n{\"a\": 2}").refuses(&["cut off"]);
    file("in.json", "[{\"a\": 1},\n{\"a\": 2},\n]").refuses(&["line 3", "expected an object"]);
    file("in.json", "[{\"a\": 1}\n{\"a\": 2}]").refuses(&["line 2", "expected `,`"]);
}

fn random_value(random: &mut StdRng, depth: usize) -> Value {
    match random.random_range(0..if depth == 0 { 5 } else { 7 }) {
        0 => Value::Null,
        1 => json!(random.random::<bool>()),
        2 => json!(random.random_range(-1000..1000)),
        3 => json!(random.random::<f64>() * 1e20),
        4 => json!(["", "a\"b\\", "é\u{1}\n", "eight by eight bytes 😀"].choose(random)),
        5 => (0..random.random_range(0..3))
            .map(|_| random_value(random, depth - 1))
            .collect(),
        _ => Value::Object(
            (0..random.random_range(0..3))
                .map(|key| (format!("k{key}"), random_value(random, depth - 1)))
                .collect(),
        ),
    }
}

#[test]
fn the_scanner_takes_just_what_serde_json_takes() {
    let mut random = StdRng::seed_from_u64(9);
    let mut texts = vec!["{\"v\":1}".to_string(); 2];
    for _ in 0..4000 {
        let mut text: Vec<char> = json!({"v": random_value(&mut random, 3)})
            .to_string()
            .chars()
            .collect();
        let at = random.random_range(5..text.len());
        match random.random_range(0..3) {
            0 => {
                text[at] = *[
                    '"', '\\', ',', ':', '[', ']', '{', '}', '0', '-', '.', ' ', 'x',
                ]
                .choose(&mut random)
                .unwrap()
            }
            1 => {
                text.remove(at);
            }
            _ => {}
        }
        texts.push(text.into_iter().collect());
    }
    let read = lines(texts.join("\n"))
        .with(r#""types": {"v": "text"}"#)
        .trapping()
        .cut(5, 999)
        .read();
    let is_bad = |line: &u64| {
        serde_json::from_str::<serde::de::IgnoredAny>(&texts[*line as usize - 1]).is_err()
    };
    let bad: Vec<u64> = (1..=texts.len() as u64).filter(is_bad).collect();
    assert_eq!(
        read.bad_rows.iter().map(|bad| bad.line).collect::<Vec<_>>(),
        bad
    );
}

#[test]
fn nested_types_do_not_depend_on_which_records_come_first() {
    let mut random = StdRng::seed_from_u64(10);
    let filler = format!("{{\"v\":null,\"pad\":\"{}\"}}\n", "x".repeat(70_000));
    for _ in 0..300 {
        let records: Vec<String> = (0..3)
            .map(|_| format!("{}\n", json!({"v": random_value(&mut random, 3)})))
            .collect();
        let early = lines(records.concat() + &filler).read();
        let late = lines([&records[0][..], &filler, &records[1], &records[2]].concat())
            .cut(2, 1 << 16)
            .read();
        assert_eq!(late.table.schema, early.table.schema, "{records:?}");
        assert_eq!(late.rows.slice(2, 2), early.rows.slice(1, 2), "{records:?}");
    }
}

#[test]
fn many_keys_that_each_record_has_few_of() {
    let read = lines(
        (0..6000)
            .map(|id| format!("{{\"k{}\": {id}}}\n", id % 600))
            .collect::<String>(),
    )
    .read();
    assert_eq!(
        (
            read.rows.num_rows(),
            read.rows.num_columns(),
            read.rows.column(599).null_count()
        ),
        (6000, 600, 5990)
    );
    lines(Value::Object((0..50_001).map(|id| (id.to_string(), json!(1))).collect()).to_string())
        .refuses(&["50,000"]);
}
