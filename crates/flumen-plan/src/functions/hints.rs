//! What to say when a function is unknown, or is called wrongly.

use flumen_graph::{Error, unknown_name};

use super::lookup::{all_functions, find_function};

/// The names that other engines have, each with what to write instead.
const FOREIGN_NAMES: &[(&[&str], &str)] = &[
    (
        &[
            "add_months",
            "dateadd",
            "timestampadd",
            "timestamp_add",
            "adddate",
            "datetime_add",
        ],
        "time + count * INTERVAL '1 month'",
    ),
    (
        &["approx_top_k", "top_k", "most_frequent"],
        "mode(value)` or `histogram(value)",
    ),
    (
        &[
            "array_size",
            "size",
            "str_len",
            "string_length",
            "datalength",
        ],
        "length(value)",
    ),
    (&["average"], "avg(x)"),
    (
        &["charindex", "locate", "index_of", "indexof", "find"],
        "strpos(text, part)",
    ),
    (&["collect_list", "group_array"], "list(value)"),
    (&["collect_set"], "list(DISTINCT value)"),
    (
        &[
            "count_distinct",
            "countdistinct",
            "nunique",
            "n_unique",
            "uniq",
        ],
        "count(DISTINCT value)",
    ),
    (
        &["cumsum", "cum_sum", "running_sum"],
        "sum(x) OVER (ORDER BY …)",
    ),
    (
        &[
            "curdate",
            "getdate",
            "sysdate",
            "getutcdate",
            "utc_timestamp",
        ],
        "now()` or `current_date",
    ),
    (
        &[
            "int",
            "float",
            "str",
            "text",
            "to_number",
            "to_string",
            "to_varchar",
            "tostring",
        ],
        "CAST(value AS type)",
    ),
    (
        &["date_from_parts", "datefromparts"],
        "make_date(year, month, day)",
    ),
    (&["div0", "safe_divide", "try_divide"], "a / nullif(b, 0)"),
    (&["eomonth", "end_of_month"], "last_day(time)"),
    (&["explode"], "unnest(list)` or `unnest(json -> '$[*]')"),
    (&["json_each", "jsonb_each"], "FROM t, json_each(json)"),
    (
        &["fillna", "fill_null", "isnull", "zeroifnull"],
        "coalesce(value, otherwise)",
    ),
    (
        &["format_date", "format_timestamp", "format_datetime"],
        "strftime(time, '%Y-%m-%d')",
    ),
    (&["fsum", "kahan_sum", "sumkahan", "total"], "sum(x)"),
    (
        &[
            "get_json_object",
            "json_extract_scalar",
            "json_get",
            "json_query",
        ],
        "json ->> '$.path'",
    ),
    (&["make_interval"], "count * INTERVAL '1 day'"),
    (
        &[
            "months_between",
            "timestampdiff",
            "timestamp_diff",
            "datetime_diff",
        ],
        "date_diff('month', start, end)",
    ),
    (
        &[
            "parse_date",
            "parse_timestamp",
            "parse_datetime",
            "str_to_date",
            "date_parse",
            "to_datetime",
        ],
        "strptime(text, '%d/%m/%Y')",
    ),
    (
        &["parse_json", "json_parse"],
        "json ->> '$.path'` or `from_json(json, structure)",
    ),
    (
        &["percentile", "percentile_approx", "approx_percentile"],
        "quantile_cont(x, 0.95)",
    ),
    (
        &["regexp_contains", "rlike"],
        "regexp_matches(text, pattern)",
    ),
    (&["regexp_substr"], "regexp_extract(text, pattern)"),
    (
        &["safe_cast", "try_to_number", "try_to_date"],
        "try_cast(value AS type)",
    ),
    (&["std", "stdev"], "stddev(x)"),
    (&["strip"], "trim(text)"),
    (&["sum_if", "sumif"], "sum(x) FILTER (WHERE …)"),
    (&["title", "capitalize", "proper"], "initcap(text)"),
    (
        &["timestamp_trunc", "datetime_trunc", "start_of_month"],
        "date_trunc('month', time)",
    ),
    (
        &["unix_timestamp", "unix_seconds", "unixepoch"],
        "epoch(time)",
    ),
    (&["zfill"], "lpad(text, length, '0')"),
];

/// The error for a call of a function that does not exist. The hint goes by what the name means in
/// other engines, and failing that by its spelling.
pub(crate) fn unknown_function<'a>(name: &str, operations: impl Iterator<Item = &'a str>) -> Error {
    let mut known: Vec<&str> = operations.collect();
    for function in all_functions().filter(|function| function.is_available()) {
        known.extend(function.names().map(|name| -> &str { name }));
    }
    let error = unknown_name("function", name, known);
    let lower_case = name.to_lowercase();
    let meaning = FOREIGN_NAMES
        .iter()
        .find(|(names, _)| names.contains(&lower_case.as_str()));
    match meaning {
        Some((_, instead)) => error.with_hint(format!("write `{instead}`")),
        None if error
            .hint()
            .is_some_and(|hint| hint.starts_with("did you mean")) =>
        {
            error
        }
        None => error.with_hint("the manual lists the functions in `docs/functions.md`"),
    }
}

/// Adds how a function is called to an error which says that it cannot take its arguments.
pub(crate) fn with_usage(error: Error) -> Error {
    let refusal = error
        .message()
        .strip_prefix('`')
        .and_then(|rest| rest.split_once("` cannot take "));
    match refusal {
        Some((name, what))
            if (what.starts_with('(') || what.starts_with("arguments"))
                && let Some(function) = find_function(name) =>
        {
            error.with_hint(function.usage_hint())
        }
        _ => error,
    }
}
