//! Money, long numbers, far dates and changes of the clocks, each as one expression and its value.

use crate::project::TestProject;

const ROW: &str = "\
long,price,ratio,far,old,skipped,repeated,instant,word
9007199254740993,20.10,2.675e0,9999-12-31,1650-02-03,2025-03-30 02:15:00,2025-10-26 02:15:00,2025-03-29T02:15:00+01:00,tab
";

fn project(zone: &str, query: &str) -> TestProject {
    let project = TestProject::new();
    let sql = format!("sql: {}", serde_json::json!(query));
    project
        .put("in.csv", ROW)
        .flow(&["read: in.csv", &sql, "write: out.csv"])
        .edit(
            "flumen.yaml",
            "flows:",
            &format!("timezone: {zone}\nflows:"),
        );
    project
}

#[track_caller]
fn assert_values(zone: &str, cases: &[(&str, &str)]) {
    let columns: Vec<String> = (0..)
        .zip(cases)
        .map(|(number, (expr, _))| format!("{expr} AS c{number}"))
        .collect();
    let project = project(zone, &format!("SELECT {} FROM input", columns.join(", ")));
    project.flumen(&["run"]);
    let text = project.text("out.csv");
    let values = text.lines().nth(1).unwrap().split(',');
    let found: Vec<(&str, &str)> = cases.iter().map(|case| case.0).zip(values).collect();
    assert_eq!(found, cases);
}

#[track_caller]
fn assert_refused(expr: &str, status: i32, phrase: &str) {
    project("UTC", &format!("SELECT {expr} AS x FROM input")).refuses(&["run"], status, &[phrase]);
}

#[test]
fn a_float_is_rounded_by_the_digits_that_it_shows() {
    assert_values(
        "UTC",
        &[
            ("round(price * 5 / 100, 2)", "1.01"),
            ("round(ratio, 2)", "2.68"),
            ("round(-ratio, 2)", "-2.68"),
            ("round(ratio * 100, -2)", "300.0"),
            ("round(1e300, 10) = 1e300", "true"),
            ("trunc(0.57e0, 2)", "0.57"),
            ("cast(ratio AS decimal(5, 2))", "2.68"),
            (
                "cast(2.5e9 AS decimal(30, 15))",
                "2500000000.000000000000000",
            ),
            ("try_cast(1e9 AS decimal(5, 2))", ""),
            ("cast(ratio AS decimal(38, 20)) = ratio", "true"),
            ("0.1e0 + 0.2e0 = 0.30000000000000004", "true"),
            ("arrow_cast(2.7, 'Int64')", "3"),
        ],
    );
    assert_refused("cast(ratio * 1e9 AS decimal(5, 2))", 1, "does not fit");
}

#[test]
fn a_default_keeps_the_type_of_its_value() {
    assert_values(
        "UTC",
        &[
            ("ifnull(price + long, 0)", "9007199254741013.10"),
            ("nvl(old, far) + 1", "1650-02-04"),
            ("nvl2(word, price, 0)", "20.10"),
        ],
    );
}

#[test]
fn a_long_whole_number_loses_no_digit_beside_a_float() {
    assert_values(
        "UTC",
        &[
            ("long = 9007199254740992e0", "false"),
            ("long - 1 = 9007199254740992e0", "true"),
            ("long > 9007199254740992e0", "true"),
            ("-long < -9007199254740992e0", "true"),
            ("long IN (9007199254740992, 1e0)", "false"),
            ("long BETWEEN 0e0 AND 9007199254740992e0", "false"),
            ("long * 0 = -0e0", "true"),
            ("trunc(long, 0)", "9007199254740993"),
            ("9223372036854775808 - 1", "9223372036854775807"),
            (
                "(SELECT count(*) FROM (SELECT 9007199254740993 INTERSECT SELECT 9007199254740992e0))",
                "0",
            ),
        ],
    );
    assert_refused("coalesce(long, ratio)", 1, "would lose digits");
    assert_refused("[long, ratio]", 1, "would lose digits");
    assert_refused("coalesce([long], [ratio])", 1, "would lose digits");
    assert_refused("list_concat([long], [ratio])", 1, "would lose digits");
    assert_refused("[{'a': long}, {'a': ratio}]", 1, "would lose digits");
    for mixed in [
        "list_append([long], ratio)",
        "list_prepend(long, [ratio])",
        "list_contains([long], ratio)",
        "contains([ratio], long)",
        "list_has_any([long], [ratio])",
        "array_remove([long], ratio)",
        "list_resize([ratio], 2, long)",
        "[long] > [ratio]",
        "[long::decimal(20, 0)] = [ratio]",
        "coalesce(MAP {'a': long}, MAP {'a': ratio})",
        "map_concat(MAP {'a': long}, MAP {'b': ratio})",
    ] {
        assert_refused(mixed, 1, "would lose digits");
    }
    let values = "(SELECT max(v) FROM (VALUES (9007199254740993), (1e0)) t(v))";
    assert_refused(values, 1, "would lose digits");
}

#[test]
fn far_dates_work_as_any_other() {
    assert_values(
        "UTC",
        &[
            ("far > now() AND old < now()", "true"),
            ("date_trunc('quarter', far)", "9999-10-01T00:00:00"),
            ("date_trunc('week', old)", "1650-01-31T00:00:00"),
            ("date_bin(INTERVAL '1 day', far)", "9999-12-31T00:00:00"),
            ("to_timestamp(253402300799)", "9999-12-31T23:59:59Z"),
            ("far > arrow_cast(skipped, 'Timestamp(ns)')", "true"),
        ],
    );
}

#[test]
fn a_clock_time_that_is_skipped_or_repeated_has_its_place() {
    assert_values(
        "Europe/Paris",
        &[
            ("cast(skipped AS timestamptz)", "2025-03-30T01:15:00Z"),
            ("cast(repeated AS timestamptz)", "2025-10-26T01:15:00Z"),
            ("instant + INTERVAL '1 day'", "2025-03-30T01:15:00Z"),
            ("instant + INTERVAL '2 days'", "2025-03-31T00:15:00Z"),
            ("instant + INTERVAL '48 hours'", "2025-03-31T01:15:00Z"),
            ("instant - INTERVAL '6 months'", "2024-09-29T00:15:00Z"),
            ("instant < '2025-03-30 02:15:00'", "true"),
            ("instant < '2025-03-29T01:16:00Z'", "true"),
            ("extract(epoch FROM skipped - instant)", "86400.0"),
            ("to_timestamp(0)", "1970-01-01T00:00:00Z"),
            ("to_timestamp_millis(1500)", "1970-01-01T00:00:01.500Z"),
            ("instant AT TIME ZONE 'Asia/Tokyo'", "2025-03-29T10:15:00"),
            ("hour(timezone('Asia/Tokyo', skipped))", "18"),
        ],
    );
}

#[test]
fn a_day_with_no_midnight_starts_at_one() {
    assert_values(
        "America/Havana",
        &[
            (
                "cast(date '2025-03-09' AS timestamptz)",
                "2025-03-09T05:00:00Z",
            ),
            ("instant > '2025-03-09'", "true"),
            (
                "date_trunc('day', instant - INTERVAL '19 days')",
                "2025-03-09T05:00:00Z",
            ),
        ],
    );
}

#[test]
fn the_parts_of_a_duration_add_up_to_it() {
    let part = |part| format!("extract({part} FROM repeated - timestamp '2025-10-20 23:00:30')");
    let parts = ["day", "hour", "minute", "second"].map(part);
    let cases: Vec<_> = parts
        .iter()
        .map(String::as_str)
        .zip(["5", "3", "14", "30"])
        .collect();
    assert_values("UTC", &cases);
}

#[test]
fn formats_and_patterns_mean_what_they_do_elsewhere() {
    assert_values(
        "Asia/Kolkata",
        &[
            (
                "strftime(timestamp '2025-01-02 03:04:05.5', '%f %g %%f')",
                "500000 500 %f",
            ),
            ("strftime('%x', far)", "9999-12-31"),
            ("strftime(instant, '%-d %X%z')", "29 06:45:00+05:30"),
            ("word SIMILAR TO 'a'", "false"),
            ("word SIMILAR TO 'x|t.b'", "true"),
            ("regexp_replace(word, 'a', 'CA$H')", "tCA$Hb"),
            (r"regexp_replace(word, '(a)', '$\1$2')", "t$a$2b"),
            ("regexp_replace(word, '(a)', '${1}x')", "taxb"),
            ("regexp_replace(word, 'a', '$' || word)", "t$tabb"),
        ],
    );
    assert_refused("word SIMILAR TO 't%'", 2, "wildcards");
    assert_refused("to_char(far, 'yyyy')", 2, "no `%` code");
    assert_refused("cast(word AS varchar[])", 2, "string_to_array");
}

#[test]
fn the_rules_hold_in_values_and_in_grouping_sets() {
    assert_values(
        "UTC",
        &[
            ("(SELECT v FROM (VALUES (cast(2.5 AS int))) t(v))", "3"),
            (
                "(SELECT sum(k * 10 + g) FROM (SELECT ratio::int AS k, grouping(ratio::int) AS g \
                 FROM input GROUP BY ROLLUP (ratio::int)))",
                "30",
            ),
        ],
    );
}

#[test]
fn a_percentile_weighs_its_two_values_exactly() {
    let query = "SELECT \
        round(percentile_cont(0.5833333333) WITHIN GROUP (ORDER BY v)) AS a, \
        percentile_cont(0.25) WITHIN GROUP (ORDER BY v DESC) AS b, \
        quantile_cont(DISTINCT v, 0.5) AS c \
        FROM (VALUES (0), (0), (3000000)) t(v)";
    assert_eq!(
        TestProject::new().flumen(&["sql", query]),
        "a,b,c\n500000.0,1500000.0,1500000.0\n"
    );
}

#[test]
fn an_argument_is_computed_once() {
    let project = TestProject::new();
    project.put("in.csv", format!("n\n{}", "1\n".repeat(200)));
    let query = "SELECT count(sign(random() - 0.5)) AS n FROM 'in.csv'";
    assert_eq!(project.flumen(&["sql", query]), "n\n200\n");
}

#[test]
fn the_two_zeros_are_one_item_of_a_list() {
    assert_values(
        "UTC",
        &[
            ("list_contains([0e0], -ratio * 0)", "true"),
            ("list_position([1e0, -ratio * 0], 0e0)", "2"),
            ("list_has_any([0e0], [-ratio * 0])", "true"),
            ("list_unique([0e0, -ratio * 0])", "1"),
            ("list_unique([[0e0], [-ratio * 0]])", "1"),
        ],
    );
}

#[test]
fn a_computed_nan_is_above_all_numbers() {
    assert_values(
        "UTC",
        &[
            ("ratio * 0 * 'inf'::float > 1", "true"),
            ("list_sort([1e0, -(ratio * 'nan'::float), 2e0])[1]", "1.0"),
            ("list_median([1e0, -(ratio * 'nan'::float), 2e0])", "2.0"),
            ("list_unique(['nan'::float, -(ratio * 'nan'::float)])", "1"),
        ],
    );
}

#[test]
fn the_step_cast_takes_a_negative_zero_for_zero() {
    let project = TestProject::new();
    project
        .put("in.csv", "x\n1e0\n-0e0\n")
        .flow(&["read: in.csv", "cast: {x: int}", "write: out.csv"])
        .flumen(&["run"]);
    assert_eq!(project.text("out.csv"), "x\n1\n0\n");
}

#[test]
fn a_number_on_a_boundary_is_in_the_bucket_that_starts_there() {
    assert_values(
        "UTC",
        &[
            ("width_bucket(0.29, 0, 1, 100)", "30"),
            ("width_bucket(0.3, 0.1, 0.5, 4)", "3"),
            ("width_bucket(0.71, 1, 0, 100)", "30"),
            ("width_bucket(0.289999999, 0, 1, 100)", "29"),
            ("width_bucket(-0.000001, 0, 1, 100)", "0"),
        ],
    );
}

#[test]
fn a_json_number_is_read_however_it_is_spelled() {
    assert_values(
        "UTC",
        &[
            (r#"from_json('[1.5e-1]', '["decimal(9,2)"]')[1]"#, "0.15"),
            (r#"from_json('[-1E+2]', '["decimal(9,2)"]')[1]"#, "-100.00"),
            (r#"from_json('[1e2]', '["int"]')[1]"#, "100"),
            (r#"from_json('[10.0]', '["int"]')[1]"#, "10"),
            (r#"from_json('[1.50]', '["int"]')[1]"#, ""),
            (r#"from_json('[3600]', '["time"]')[1]"#, ""),
        ],
    );
}

#[test]
fn a_wrong_format_is_a_mistake_if_constant_and_otherwise_a_bad_row() {
    for (expr, phrase) in [
        ("strftime(old, '%Q')", "unknown code"),
        ("strftime('%#z', old)", "unknown code"),
        ("word GLOB '[a'", "not valid"),
    ] {
        let query = format!("SELECT {expr} AS x FROM input");
        project("UTC", &query).refuses(&["check"], 2, &[phrase]);
    }
    assert_refused("strftime(old, '%Q' || word)", 1, "unknown code");
    assert_values(
        "UTC",
        &[("try(strftime(old, '%Q' || word)) IS NULL", "true")],
    );
}

#[test]
fn a_time_of_day_is_not_rounded_up_to_midnight() {
    assert_values(
        "UTC",
        &[("make_time(23, 59, 59.9999999)", "23:59:59.999999")],
    );
}

#[test]
fn a_function_of_a_float_does_not_overflow_to_infinity() {
    for expr in [
        "cosh(ratio * 1000)",
        "sinh(ratio * -1000)",
        "degrees(ratio * 1e307)",
    ] {
        assert_refused(expr, 1, "overflow of a float");
    }
}
