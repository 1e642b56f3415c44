//! Which type a field is inferred to have, and when its type is ambiguous.

use arrow::array::StringArray;
use arrow::datatypes::DataType;
use flumen_schemes::{ConvertOptions, convert, to_text};

use crate::driver::{TestSource, assert_says, csv, file, files};

/// A file whose first field, `x`, has these values.
fn column(values: &[&str]) -> TestSource {
    csv(values
        .iter()
        .fold("x\tn\n".to_string(), |text, value| text + value + "\t1\n"))
}

#[track_caller]
fn check(source: TestSource, data_type: &str, values: &str) {
    let read = source.read();
    assert_eq!(read.table.ambiguities[0], None);
    assert_eq!(
        (read.types(), read.text().replace("|1", "")),
        (format!("x: {data_type}, n: int"), values.into())
    );
}

#[test]
fn numbers() {
    check(
        column(&["1", "-20", "", "\u{2212}3"]),
        "int",
        "1; -20; ∅; -3",
    );
    check(
        column(&["9223372036854775807", "-9223372036854775808"]),
        "int",
        "9223372036854775807; -9223372036854775808",
    );
    check(
        column(&["12345678901234567890123", "2"]),
        "decimal(38,0)",
        "12345678901234567890123; 2",
    );
    check(
        column(&["12.8", "5", ".25", "+1.5"]),
        "decimal(18,2)",
        "12.80; 5.00; 0.25; 1.50",
    );
    check(column(&["1.234", "5.678"]), "decimal(18,3)", "1.234; 5.678");
    check(
        column(&["1.5", "2e3", "NaN", "-inf"]),
        "float",
        "1.5; 2000.0; NaN; -Infinity",
    );
    check(column(&["1,234.50", "2"]), "decimal(18,2)", "1234.50; 2.00");
    check(
        column(&["1.234", "1.234,5"]),
        "decimal(18,1)",
        "1234.0; 1234.5",
    );
    check(
        column(&["1,234", "1,234,567", "12,34,567"]),
        "int",
        "1234; 1234567; 1234567",
    );
    check(
        column(&["1\u{a0}234,5", "1 234", "1'234"]),
        "decimal(18,1)",
        "1234.5; 1234.0; 1234.0",
    );
    check(column(&["true", "FALSE"]), "bool", "true; false");
}

#[test]
fn text_that_looks_like_numbers() {
    for values in [
        ["007", "010"],
        ["+4930123", "+15550100"],
        ["192.168.100.200", "10.100.100.100"],
        ["612 345 678", "698 765 432"],
        ["NA", "DE"],
        ["11002E122", "4410E7"],
        ["09:30", "17:05"],
        ["KLM 12", "BAW 7"],
        ["May Street 5", "March Lane 12"],
        ["1.2.10", "1.2.11"],
        ["Jan", "Mar"],
        ["April", "Tom"],
    ] {
        check(column(&values), "text", &values.join("; "));
    }
    check(column(&["", ""]), "text", "∅; ∅");
}

#[test]
fn dates() {
    check(
        column(&["2014-7-1", "2014/10/12", "1 Jul 2012", "July 4, 2012"]),
        "date",
        "2014-07-01; 2014-10-12; 2012-07-01; 2012-07-04",
    );
    check(
        column(&["03.04.2024", "31.12.2024"]),
        "date",
        "2024-04-03; 2024-12-31",
    );
    check(
        column(&["3/4/2024", "12/31/2024"]),
        "date",
        "2024-03-04; 2024-12-31",
    );
    check(
        column(&["2024-01-02", "1/13/2024 1:05 PM"]),
        "timestamp",
        "2024-01-02T00:00:00; 2024-01-13T13:05:00",
    );
    check(
        column(&["2024-01-01T12:00:00+09:00", "2024-01-01 05:00:00.5Z"]),
        "timestamp",
        "2024-01-01T03:00:00Z; 2024-01-01T05:00:00.500Z",
    );
    check(
        column(&["2024-01-01 00:00:00.1234567"]),
        "timestamp",
        "2024-01-01T00:00:00.123456700",
    );
}

#[test]
fn doubts_name_the_value_its_line_and_the_option() {
    for months in [["Jan", "Feb", "Mar"], ["MARCH", "april", "Sept."]] {
        let words = ["(in.csv, line 2) is a month", "strptime"];
        column(&months).read().ambiguities(0, &words);
    }
    column(&["9", "35", "n/a", "4"])
        .read()
        .ambiguities(0, &["`n/a` (in.csv, line 4)", "nulls"]);
    column(&["2024-01-01", "2024-02-30", "2024-03-01"])
        .read()
        .ambiguities(0, &["2024-02-30", "dates"]);
    column(&["03/04/2024", "05/06/2024"])
        .read()
        .ambiguities(0, &["03/04/2024", "date_format"]);
    column(&["31/12/24"])
        .read()
        .ambiguities(0, &["31/12/24", "date_format"]);
    column(&["31/12/2024", "12/31/2024"])
        .read()
        .ambiguities(0, &["31/12/2024", "12/31/2024", "date_format"]);
    column(&["1,234", "5"])
        .read()
        .ambiguities(0, &["1,234", "decimal"]);
    column(&["1.5", "1,5"])
        .read()
        .ambiguities(0, &["1.5", "1,5", "decimal"]);
    column(&["5¢", "10¢"])
        .read()
        .ambiguities(0, &["is in cents", "{x: text}"]);
    column(&["1.2E+18", "1234567890123456789"])
        .read()
        .ambiguities(0, &["1234567890123456789", "types"]);
    column(&["2024-01-01 10:00", "2024-01-01 10:00Z"])
        .read()
        .ambiguities(0, &["offset", "types"]);
    csv("x;n\n1.234;1\n")
        .read()
        .ambiguities(0, &["1.234", "decimal"]);
}

#[test]
fn options_settle_doubts() {
    check(
        column(&["9", " n/a", "-999"]).with(r#""nulls": ["n/a", "-999"]"#),
        "int",
        "9; ∅; ∅",
    );
    check(
        column(&["1,234", "5"]).with(r#""decimal": ",""#),
        "decimal(18,3)",
        "1.234; 5.000",
    );
    check(
        column(&["1,234", "5"]).with(r#""thousands": ",""#),
        "int",
        "1234; 5",
    );
    check(
        column(&["03/04/2024", "2024-01-02"]).with(r#""date_format": "%m/%d/%Y""#),
        "date",
        "2024-03-04; 2024-01-02",
    );
    check(
        column(&["31/12/24"]).with(r#""date_format": "%d/%m/%y""#),
        "date",
        "2024-12-31",
    );
    check(
        column(&["20240131"]).with(r#""date_format": "%Y%m%d""#),
        "date",
        "2024-01-31",
    );
    check(
        column(&["2024M03"]).with(r#""date_format": "%YM%m""#),
        "date",
        "2024-03-01",
    );
}

#[test]
fn declared_types() {
    let typed = |values: &[&str], data_type: &str| {
        column(values).with(&format!(r#""types": {{"X": "{data_type}"}}"#))
    };
    check(typed(&["007", "12.0", "1e3"], "int"), "int", "7; 12; 1000");
    check(typed(&["1", "2"], "text"), "text", "1; 2");
    check(
        typed(&["1,5", "02"], "decimal"),
        "decimal(18,1)",
        "1.5; 2.0",
    );
    check(typed(&["1.5"], "decimal(5,2)"), "decimal(5,2)", "1.50");
    check(typed(&["yes", "0"], "bool"), "bool", "true; false");
    check(
        typed(&["2024-01-01 10:00", "2024-01-01 10:00+01"], "timestamp"),
        "timestamp",
        "2024-01-01T10:00:00Z; 2024-01-01T09:00:00Z",
    );
    typed(&["1", "x"], "int").refuses(&["line 3", "`x` in the field `x`", "nulls"]);
    typed(&["1.5"], "int").refuses(&["line 2", "does not fit"]);
    typed(&["1.555"], "decimal(5,2)").refuses(&["does not fit"]);
    typed(&["03/04/2024"], "date").refuses(&["03/04/2024", "date_format"]);
    typed(&["1,234"], "float").refuses(&["1,234", "decimal"]);
    let read = typed(&["1", "x", "2.5", "3"], "int").trapping().read();
    assert_eq!((&read.text()[..], read.bad_rows.len()), ("1|1; 3|1", 2));
}

#[test]
fn where_the_evidence_sits_never_changes_the_answer() {
    for (usual, odd, options) in [
        ("1", "0.25", ""),
        ("1", "99999999999999999999", ""),
        ("1.5", "1e3", ""),
        ("1.5e3", "52E104", ""),
        ("1.5", "0.30000000000000004", ""),
        ("0.30000000000000004", "1.00000000000000000001", ""),
        ("90210", "02134", ""),
        ("1.234", "1,5", ""),
        ("1", "1,234", ""),
        ("", "7", ""),
        ("03/04/2024", "25/04/2024", ""),
        ("2024-01-01", "2024-01-01 10:00", ""),
        ("true", "maybe", ""),
        ("1", "0.25", r#""types": {"x": "decimal"}"#),
        ("03/04/2024", "25/04/2024", r#""types": {"x": "date"}"#),
    ] {
        let many = vec![usual; 30_000];
        let early = column(&[&[odd], &many[..]].concat()).with(options).read();
        let late = column(&[&many[..], &[odd]].concat())
            .with(options)
            .cut(3, 1 << 14)
            .read();
        assert_eq!((late.types(), late.passes), (early.types(), 2), "{odd}");
        assert_eq!(late.rows.slice(29_999, 1), early.rows.slice(1, 1), "{odd}");
        assert_eq!(late.rows.slice(30_000, 1), early.rows.slice(0, 1), "{odd}");
        let doubt = early.table.ambiguities[0]
            .as_ref()
            .map(|doubt| doubt.to_string().replace("line 2", "line 30002"));
        assert_eq!(
            late.table.ambiguities[0].as_ref().map(ToString::to_string),
            doubt
        );
        assert!(!late.profiles[0].is_guessed());
    }
}

#[test]
fn text_is_in_doubt_by_all_its_values_and_not_by_its_first() {
    let source = |first: &str, then: &str| {
        column(&[vec![first; 20_000], vec![then; 30_000]].concat()).cut(2, 1 << 16)
    };
    source("x", "1").read().ambiguities(0, &["`x`"]);
    assert_eq!(source("1", "x").read().table.ambiguities[0], None);
}

#[test]
fn convert_lists_what_fails() {
    let check = |values: &[&str],
                 to: DataType,
                 spelling: ConvertOptions,
                 expected: &str,
                 failures: &[usize]| {
        let (array, failed) = convert(&StringArray::from(values.to_vec()), &to, &spelling).unwrap();
        let values = to_text(&array)
            .unwrap()
            .iter()
            .map(|value| value.unwrap_or("∅"))
            .collect::<Vec<_>>()
            .join("; ");
        assert_eq!(
            (array.data_type(), &values[..], &failed[..]),
            (&to, expected, failures)
        );
    };
    let dash = ConvertOptions {
        nulls: vec!["-".into()],
        ..ConvertOptions::default()
    };
    check(
        &["007", "-", "", "1.5", "1,234"],
        DataType::Int64,
        dash,
        "7; ∅; ∅; ∅; ∅",
        &[3, 4],
    );
    check(
        &["1", "300"],
        DataType::Int8,
        ConvertOptions::default(),
        "1; ∅",
        &[1],
    );
    check(
        &["25/04/2024", "03/04/2024"],
        DataType::Date32,
        ConvertOptions::default(),
        "2024-04-25; ∅",
        &[1],
    );
    let log = ConvertOptions {
        date_format: Some("%d/%b/%Y:%H:%M:%S %z".into()),
        ..ConvertOptions::default()
    };
    let timestamp = flumen_graph::FieldType::Timestamp.data_type().unwrap();
    check(
        &["01/Jan/2024:02:00:00 +0100"],
        timestamp,
        log,
        "2024-01-01T01:00:00",
        &[],
    );
}

#[test]
fn a_point_before_three_digits_is_in_doubt_beside_decimal_commas() {
    csv("x\tshare\n1.234\t12,5\n987\t3,25\n")
        .read()
        .ambiguities(0, &["1.234", "decimal"]);
    let unclear = "x\tn\n1.234\t1\n";
    let german = "x\tn\n1.234.567\t1\n";
    check(
        files(&[("a.tsv", unclear), ("b.tsv", german)]),
        "int",
        "1234; 1234567",
    );
}

#[test]
fn numbers_with_signs_and_units_do_not_sort_as_text() {
    for values in [
        ["$9.00", "$10.00"],
        ["9%", "100 %"],
        ["+100", "+25"],
        ["(7.5)", "12"],
        ["CHF 8.20", "CHF 11.00"],
        ["70 kr", "125 kr"],
        ["1.234,50 €", "7,00-"],
    ] {
        column(&values)
            .read()
            .ambiguities(0, &[values[0], "{x: decimal}"]);
    }
    column(&["09", "10", "11"])
        .read()
        .ambiguities(0, &["`09`", "{x: int}"]);
}

#[test]
fn a_date_format_of_few_digits_takes_only_declared_fields() {
    let read = csv("t,n\n1700000000,3\n")
        .with(r#""date_format": "%s", "types": {"t": "timestamp"}"#)
        .read();
    assert_eq!(read.text(), "2023-11-14T22:13:20Z|3");
    csv("t,n\n1700000000,3\n1700000000000,4\n")
        .with(r#""date_format": "%s", "types": {"t": "timestamp"}"#)
        .refuses(&["line 3", "1700000000000"]);
    let read = csv("year,n\n2020,1500\n")
        .with(r#""date_format": "%Y", "types": {"year": "date"}"#)
        .read();
    assert_eq!(read.text(), "2020-01-01|1500");
}

#[test]
fn strftime_codes_mean_what_they_do_elsewhere() {
    let format =
        |value, format: &str| column(&[value]).with(&format!(r#""date_format": "{format}""#));
    check(
        format("02 01 2024 10:00:00,12 h", "%d %m %Y %H:%M:%S,%f h"),
        "timestamp",
        "2024-01-02T10:00:00.120",
    );
    check(format("2024-Q3", "%Y-Q%q"), "date", "2024-07-01");
    format("2024-01-02 10:00 EST", "%Y-%m-%d %H:%M %Z").refuses(&["%Z", "%z"]);
    check(format("01/02/68", "%d/%m/%y"), "date", "2068-02-01");
    check(format("01/02/69", "%d/%m/%y"), "date", "1969-02-01");
    check(format("2025-W01", "%G-W%V"), "date", "2024-12-30");
    check(format("2025-W01", "%Y-W%W"), "date", "2025-01-06");
    check(format("2025-W01", "%Y-W%U"), "date", "2025-01-05");
    check(format("2025-W00", "%Y-W%W"), "date", "2025-01-01");
    check(format("2025-W00", "%Y-W%U"), "date", "2025-01-01");
    format("202403051003", "%Y%m%d%H%m").refuses(&["after the hour", "`%M`"]);
    format("03/2024", "%M/%Y").refuses(&["no hour", "`%m`"]);
    format("2024-03-05 10:03", "%Y-%m-%d %H:%m").refuses(&["after the hour", "`%M`"]);
}

#[test]
fn the_end_of_a_span_of_time_is_no_offset() {
    let slot = "2024-03-05 14:00-15:00";
    check(column(&[slot]), "text", slot);
    check(
        column(&["2024-03-05 14:00-05:00"]),
        "timestamp",
        "2024-03-05T19:00:00Z",
    );
}

#[test]
fn a_null_that_is_a_number_may_have_zeros_after_its_point() {
    check(
        column(&["-999.0", "-999", "1.5"]).with(r#""nulls": ["-999"]"#),
        "decimal(18,1)",
        "∅; ∅; 1.5",
    );
}

#[test]
fn a_declared_number_may_have_a_currency_a_percent_sign_or_brackets() {
    let typed = |values: &[&str]| column(values).with(r#""types": {"x": "decimal"}"#);
    check(
        typed(&[
            "$1,209.00",
            "12%",
            "(7.5)",
            "-$3",
            "$-.25",
            "($4)",
            "USD 2",
            "6-",
        ]),
        "decimal(18,2)",
        "1209.00; 12.00; -7.50; -3.00; -0.25; -4.00; 2.00; -6.00",
    );
    check(
        typed(&["1.234,50 €", "8,5 zł"]),
        "decimal(18,2)",
        "1234.50; 8.50",
    );
    for odd in ["(7.5", "-(3)", "$5%", "5 kg", "5¢", "$"] {
        typed(&["1", odd]).refuses(&["line 3", odd]);
    }
    typed(&["$1,209"]).refuses(&["$1,209", "decimal"]);
    let amounts = StringArray::from(vec!["$9", "9"]);
    let (_, failed) = convert(&amounts, &DataType::Int64, &ConvertOptions::default()).unwrap();
    assert_eq!(failed, [0]);
}

#[test]
fn times_of_day_are_in_doubt_where_text_would_sort_them_wrongly() {
    for values in [["7:45", "12:10"], ["01:00 PM", "11:00 AM"]] {
        column(&values)
            .read()
            .ambiguities(0, &[values[0], "{x: time}"]);
    }
    let typed = |values: &[&str]| column(values).with(r#""types": {"x": "time"}"#);
    check(
        typed(&["7:45", "12:10:30.25", "12:05 am", "1:05PM", ""]),
        "time",
        "07:45:00; 12:10:30.250; 00:05:00; 13:05:00; ∅",
    );
    typed(&["25:00"]).refuses(&["line 2", "not of the type time"]);
}

#[test]
fn months_and_dates_with_names_do_not_sort_as_text() {
    for values in [
        ["Oct 2023", "March 2024"],
        ["Oct-23", "Mar-24"],
        ["10/2023", "3/2024"],
        ["Q4 2023", "Q1 2024"],
        ["Mon Oct  2 08:00:00 EST 2023", "1st March 2024"],
    ] {
        column(&values)
            .read()
            .ambiguities(0, &[values[0], "date_format"]);
    }
    check(
        column(&["Oct 2023", "Mar 2024"]).with(r#""date_format": "%b %Y""#),
        "date",
        "2023-10-01; 2024-03-01",
    );
    check(
        column(&[
            "Mon, 2 Oct 2023 08:00:00 +0200 (CEST)",
            "Fri, 01 Mar 2024 23:10:00 GMT",
        ]),
        "timestamp",
        "2023-10-02T06:00:00Z; 2024-03-01T23:10:00Z",
    );
}

#[test]
fn a_few_numbers_among_many_placeholders_are_in_doubt() {
    column(&["-", "-", "8", "-", "15", "-"])
        .read()
        .ambiguities(0, &["`-`", "nulls"]);
}

#[test]
fn numbers_in_json_strings_are_in_doubt_unless_all_are_digits_of_one_width() {
    let read = file(
        "in.jsonl",
        r#"{"fee": "4.10", "id": "7", "zip": "02134", "tax": {"due": "8"}}
           {"fee": "2.75", "id": "12", "zip": "90210", "tax": {"due": "10"}}"#,
    )
    .read();
    read.ambiguities(0, &["`4.10`", "{fee: decimal}"]);
    read.ambiguities(1, &["`7`"]);
    assert_eq!(read.table.ambiguities[2], None);
    let member = read.table.ambiguous_members[3].first();
    assert_says(member.map(|(_, error)| error), &["`tax.due`", "`8`"]);
}

#[test]
fn floats_that_a_program_printed_are_floats() {
    check(column(&["7.125e-02", "0.5"]), "float", "0.07125; 0.5");
    check(
        column(&["0.7999999999999999", "2.5"]),
        "float",
        "0.7999999999999999; 2.5",
    );
    check(
        column(&["1.000000000000000001", "2"]),
        "decimal(38,18)",
        "1.000000000000000001; 2.000000000000000000",
    );
}

#[test]
fn timestamps_reach_far_years() {
    let far = ["1650-06-01 12:00:00", "9999-12-31 23:59:59.999999"];
    check(
        column(&far),
        "timestamp",
        "1650-06-01T12:00:00; 9999-12-31T23:59:59.999999",
    );
    let mut late = vec!["2024-01-01 00:00:00.123456789"; 5000];
    late.push(far[0]);
    column(&late).read().ambiguities(0, &[far[0], "types"]);
}

#[test]
fn a_member_that_is_text_for_want_of_a_type_is_in_doubt() {
    for (one, other) in [
        ("12345678901234567", "2.5e3"),
        ("1234567890123456789012345678901234567890", "9"),
        (r#""2024-01-01T10:00:00+09:00""#, r#""2024-01-01T05:00:00""#),
        (r#""2024-01-01T00:00:00.000000001""#, r#""9999-12-31""#),
        (r#""Jan""#, r#""Feb""#),
        (r#""31/12/2023""#, r#""NA""#),
        ("10", "false"),
        ("10", r#""2024-01-01""#),
    ] {
        let lines = [one, other].map(|value| format!(r#"{{"a": {{"x": {value}}}}}"#));
        let read = file("in.jsonl", lines.join("\n")).read();
        let member = read.table.ambiguous_members[0].first();
        assert_says(
            member.map(|(_, error)| error),
            &["`a.x`", one.trim_matches('"')],
        );
    }
}

#[test]
fn a_member_with_words_is_in_doubt_if_most_of_its_values_have_an_order() {
    let doubt = |shape: &str, first: &str, then: &str| {
        let line = |value: &str| shape.replace('X', value) + "\n";
        let lines = line(first).repeat(8_000) + &line(then).repeat(12_000);
        let table = file("in.jsonl", lines).cut(2, 1 << 16).read().table;
        let member = table.ambiguous_members[0].first();
        let of_member = member.map(|(_, error)| error.clone());
        of_member.or_else(|| table.ambiguities[0].clone())
    };
    for (shape, value) in [
        (r#"{"a": {"x": "X"}}"#, "31/12/2024"),
        (r#"{"a": {"x": "X"}}"#, "$9.50"),
        (r#"{"a": ["X"]}"#, "2024-12-31"),
    ] {
        assert_says(doubt(shape, "pending", value).as_ref(), &[value]);
        assert_eq!(doubt(shape, value, "pending"), None, "{value}");
    }
}
