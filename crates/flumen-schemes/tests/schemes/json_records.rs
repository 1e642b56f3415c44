//! JSON as services send it: records inside a wrapper, GeoJSON, and rows that are arrays.

use crate::driver::{file, files};

#[test]
fn a_plain_wrapper_is_asked_about() {
    for (json, list) in [
        (r#"{"trams": [{"n": 1}]}"#, "trams"),
        (r#"{"request_id": "x", "stops": [{"n": 1}]}"#, "stops"),
        (
            r#"{"nextPageToken": "x", "kind": "y", "items": [{"n": 1}]}"#,
            "items",
        ),
        (
            r#"{"took": 3, "hits": {"max": 1, "hits": [{"n": 1}]}}"#,
            "hits.hits",
        ),
        (r#"{"data": [{"n": 1}], "included": [{"m": 2}]}"#, "data"),
    ] {
        let source = file("in.json", json);
        source.refuses(&[&format!("`records: {list}`")]);
        let selected = source.clone().with(&format!(r#""records": "{list}""#));
        assert_eq!(selected.read().text(), "1");
        assert_eq!(source.with(r#""records": ".""#).read().rows.num_rows(), 1);
    }
}

#[test]
fn an_object_with_an_id_is_a_record() {
    let order = r#"{"orderId": 7, "total": 5, "items": [{"n": 1}, {"n": 2}]}"#;
    assert_eq!(file("in.json", order).read().rows.num_rows(), 1);
}

#[test]
fn records_are_found_in_every_page_at_any_block_size() {
    let pages = [
        r#"{"skip": {"rows": [{"n": 9}]}, "a.b": {"rows": [{"n": 1}, {"n": 2}], "z": 10}}"#,
        r#"{"a.b": {"rows": []}}"#,
        r#"{"a.b": {"rows": null}}"#,
        r#"{"a": {"b": {"rows": {"n": 3}}}, "last": true}"#,
    ];
    for json in [pages.join("\n"), format!("[{}]", pages.join(",\n"))] {
        for block_size in [1, 7, 4096] {
            let source = file("in.jsonl", &json).with(r#""records": "a.b.rows""#);
            assert_eq!(source.cut(1, block_size).read().text(), "1; 2; 3");
        }
    }
}

#[test]
fn a_page_without_the_key_or_its_end_is_refused() {
    let read = |json| file("in.json", json).with(r#""records": "rows""#);
    read(r#"{"lines": [{"n": 1}]}"#).refuses(&["did you mean `records: lines`"]);
    read(r#"{"rows": [{"n": 1}]} {"error": "slow down"}"#).refuses(&["lacks the key"]);
    read(r#"{"rows": [{"n": 1}]"#).refuses(&["cut off"]);
}

#[test]
fn the_properties_of_features_are_fields() {
    let json = r#"{"type": "FeatureCollection", "features": [
        {"type": "Feature", "geometry": {"coordinates":[4,5]}, "properties": {"well": "A"}, "id": 1},
        {"type": "Feature", "properties": null, "geometry": {"coordinates":[[4,5],[6,7]]}},
        {"type": "Feature", "properties": {"well": "B", "type": "dry"}, "geometry": null}]}"#;
    let read = file("in.geojson", json).read();
    assert_eq!(
        read.types(),
        "id: int, well: text, geometry: text, type: text"
    );
    assert_eq!(
        read.text(),
        r#"1|A|{"coordinates":[4,5]}|∅; ∅|∅|{"coordinates":[[4,5],[6,7]]}|∅; ∅|B|∅|dry"#
    );
}

#[test]
fn a_property_named_id_or_geometry_loses_nothing() {
    let json = r#"{"type": "FeatureCollection", "features": [
        {"type": "Feature", "id": 1, "properties": {"id": "A", "geometry": "round"}, "geometry": {"x":4}},
        {"type": "Feature", "id": 2, "properties": {"geometry": "flat", "id": "B"}, "geometry": null}]}"#;
    let read = file("in.geojson", json).read();
    assert_eq!(
        read.types(),
        "feature_id: int, id: text, geometry_property: text, geometry: text"
    );
    assert_eq!(read.text(), r#"1|A|round|{"x":4}; 2|B|flat|∅"#);
}

#[test]
fn each_member_of_a_feature_keeps_a_field_of_its_own() {
    let read = |first: &str, second: &str| {
        let json = format!(
            r#"{{"type": "FeatureCollection", "features": [
                {{"type": "Feature", "id": 1, "properties": {{{first}}}}},
                {{"type": "Feature", "id": 2, "properties": {{{second}}}}}]}}"#
        );
        let read = file("in.geojson", json).read();
        format!("{} = {}", read.types(), read.text())
    };
    assert_eq!(
        read(r#""id": "A", "feature_id": "B""#, ""),
        "feature_id_2: int, id: text, feature_id: text = 1|A|B; 2|∅|∅"
    );
    assert_eq!(
        read(r#""id": "A""#, r#""feature_id": "B""#),
        "feature_id: int, id: text, feature_id_property: text = 1|A|∅; 2|∅|B"
    );
    assert_eq!(
        read("", r#""id": "A""#),
        "id: int, id_property: text = 1|∅; 2|A"
    );
    assert_eq!(
        read(r#""geometry": "A", "geometry_property": "B""#, ""),
        "id: int, geometry_property_2: text, geometry_property: text = 1|A|B; 2|∅|∅"
    );
}

#[test]
fn rows_that_are_arrays_take_their_names_from_a_header_a_sibling_or_fields() {
    let rows = r#"["El\u0062e", 12], ["Oder", null]"#;
    for (json, options) in [
        (format!(r#"[["river", "km"], {rows}]"#), ""),
        (
            format!(r#"{{"columns": ["river", "km"], "data": [{rows}]}}"#),
            r#""records": "data""#,
        ),
        (
            "[\"river\", \"km\"]\n[\"Elbe\", 12]\n[\"Oder\", null]".into(),
            "",
        ),
        (format!("[{rows}]"), r#""fields": ["river", "km"]"#),
    ] {
        let read = file("in.json", json).with(options).read();
        assert_eq!(read.types(), "river: text, km: int");
        assert_eq!(read.text(), "Elbe|12; Oder|∅");
    }
    file("in.json", format!("[{rows}]")).refuses(&["`fields`"]);
    let ragged = file("in.json", r#"[["a", "b"], [1], [2, 3]]"#)
        .trapping()
        .read();
    assert_eq!((ragged.text(), ragged.bad_rows.len()), ("2|3".into(), 1));
}

#[test]
fn an_empty_page_has_no_row() {
    let source = file("in.json", r#"{"count": 0, "results": []}"#);
    source.refuses(&["`records: results`"]);
    assert_eq!(
        source
            .with(r#""records": "results""#)
            .read()
            .rows
            .num_rows(),
        0
    );
}

#[test]
fn a_collection_is_known_though_its_type_comes_last() {
    let features = vec![r#"{"properties": {"n": 1}, "type": "Feature"}"#; 3000].join(",");
    let json = format!(r#"{{"features": [{features}], "type": "FeatureCollection"}}"#);
    let read = file("in.json", json).read();
    assert_eq!(
        (read.types(), read.rows.num_rows()),
        ("n: int".into(), 3000)
    );
}

#[test]
fn a_list_after_an_object_of_metadata_is_selected_by_its_position() {
    let page = r#"[{"page": 1, "of": [2]}, [{"n": 1}, {"n": 2}], "end"]"#;
    file("in.json", page).refuses(&["`records: '[1]'`"]);
    let read = |json: &str, records: &str| {
        file("in.json", json).with(&format!(r#""records": "{records}""#))
    };
    for block_size in [1, 4096] {
        let pages = format!("{page}\n[{{}}, null]\n{page}");
        let source = read(&pages, "[1]").cut(1, block_size);
        assert_eq!(source.read().text(), "1; 2; 1; 2");
    }
    let nested = r#"[0, {"rows": [{"n": 3}]}]"#;
    assert_eq!(read(nested, "[1].rows").read().text(), "3");
    read(r#"[{"message": "no such series"}]"#, "[1]").refuses(&["`records`"]);
    read(r#"{"rows": []}"#, "[1]").refuses(&["`records`"]);
}

#[test]
fn an_error_message_among_files_of_records_is_asked_about() {
    let source = |other| files(&[("a.json", r#"[{"n": 1}, {"n": 2}]"#), ("b.json", other)]);
    let refusals = |other| source(other).read().table.refusals;
    assert!(refusals(r#"{"error": "slow down"}"#)[0].is_some());
    assert!(refusals(r#"{"n": 3, "late": true}"#)[0].is_none());
}

#[test]
fn a_table_in_one_object_is_not_taken_for_one_row() {
    let by_row_number: Vec<_> = (0..20_000).map(|row| format!(r#""{row}": 1"#)).collect();
    for json in [
        r#"{"stop": ["a", "b", "c"], "n": [1, 2, 3]}"#,
        r#"{"x1": {"n": 1, "m": 2}, "x2": {"n": 3, "m": 4}, "x3": {"n": 5, "m": 6}}"#,
        &format!(r#"{{"n": {{{}}}}}"#, by_row_number.join(",")),
    ] {
        let source = file("in.json", json);
        source.refuses(&["each column or record", "`records: .`"]);
        assert_eq!(source.with(r#""records": ".""#).read().rows.num_rows(), 1);
    }
    for record in [
        r#"{"from": {"x": 1, "y": 2}, "to": {"x": 3, "y": 4}}"#,
        r#"{"line": 4, "stops": ["a", "b", "c"], "waits": [1, 2, 3]}"#,
    ] {
        assert_eq!(file("in.json", record).read().rows.num_rows(), 1);
    }
}

#[test]
fn a_wrapper_is_asked_about_in_a_file_with_no_extension() {
    let source = file("download", r#"{"data":[{"n":1},{"n":2}],"next":null}"#);
    source.refuses(&["`records: data`"]);
    assert_eq!(source.with(r#""records": "data""#).read().text(), "1; 2");
    let long_line = format!(r#"{{"data":[{{"n":1}}],"pad":"{}"}}"#, "x".repeat(600));
    let lines = file("download", format!("{long_line}\n{long_line}\n"));
    assert_eq!(lines.read().rows.num_rows(), 2);
}

#[test]
fn half_a_surrogate_pair_is_not_called_a_cut() {
    file("in.jsonl", "{\"a\":\"b\"}\n{\"a\":\"\\ud83d\"}\n").refuses(&["a valid escape"]);
}
