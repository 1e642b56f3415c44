//! The functions of JSON, which is text.

use crate::functions::properties::SyntaxRule::MapsOverList;
use crate::functions::properties::TypeRule::{
    ReadsJson, WritesJson, WritesJsonArray, WritesJsonObject,
};
use crate::functions::properties::{FunctionProperties, native, shorthand};

pub(super) const JSON: &[FunctionProperties] = &[
    native("from_json(json, structure)")
        .aliases(&["json_transform"])
        .rule(ReadsJson)
        .about(
            "Reads into structs and lists. A value that is not of its type is null",
            r#"from_json('{"n": [1, "x"]}', '{"n": ["int"]}')"#,
        ),
    native("from_json_strict(json, structure)")
        .aliases(&["json_transform_strict"])
        .rule(ReadsJson)
        .about(
            "The same, but such a value makes a bad row",
            r#"from_json_strict('{"n": "7"}', '{"n": "int"}')"#,
        ),
    native("json(text)").gives_json().about(
        "`text::json`: checks JSON, and takes its spaces out",
        r#"json('{ "a": 1 }')"#,
    ),
    native("json_array(value, …)")
        .aliases(&["json_build_array", "jsonb_build_array"])
        .rule(WritesJsonArray)
        .gives_json()
        .about("An array of the values", "json_array(1, 'a', NULL)"),
    shorthand("json_array_elements(json)", &["unnest(json_extract($0, '$[*]'))"]).aliases(&["jsonb_array_elements"]).about("A row for each item of an array, as JSON", r#"json_array_elements('["a"]')"#),
    shorthand("json_array_elements_text(json)", &["unnest(json_extract_string($0, '$[*]'))"]).aliases(&["jsonb_array_elements_text"]).about("The same, as text", r#"json_array_elements_text('["a"]')"#),
    native("json_array_length(json[, path])")
        .aliases(&["jsonb_array_length"])
        .rule(ReadsJson)
        .about(
            "The number of an array's items, or 0 for any other value",
            "json_array_length('[1, 2]')",
        ),
    native("json_contains(json, part)").rule(ReadsJson).about(
        "Whether some value within has all that the part has",
        r#"json_contains('{"a": [1, 2]}', '[2]')"#,
    ),
    native("json_exists(json, path)").rule(ReadsJson).about(
        "Whether there is a value at the path",
        r#"json_exists('{"a": null}', 'a')"#,
    ),
    native("json_extract(json, path)")
        .shorthands(&[
            "json_extract(json_extract($0, $1), $2)",
            "json_extract(json_extract($0, $1, $2), $3)",
        ])
        .aliases(&["json_extract_path", "jsonb_extract_path"])
        .syntax(MapsOverList)
        .rule(ReadsJson)
        .gives_json()
        .about(
            "`json -> path`: the value at a path, as JSON",
            r#"'{"a": ["x", "y"]}' -> '$.a[1]'"#,
        ),
    native("json_extract_string(json, path)")
        .shorthands(&[
            "json_extract_string(json_extract($0, $1), $2)",
            "json_extract_string(json_extract($0, $1, $2), $3)",
        ])
        .aliases(&["json_extract_path_text", "jsonb_extract_path_text"])
        .syntax(MapsOverList)
        .rule(ReadsJson)
        .about(
            "`json ->> path`: the value at a path, as text",
            r#"'{"a": ["x", "y"]}' ->> '$.a[1]'"#,
        ),
    native("json_insert(json, path, json)").rule(ReadsJson).gives_json().about("`json_set`, unless the path has a value", "json_insert('[1]', '$[#]', 2)"),
    native("json_keys(json[, path])")
        .rule(ReadsJson)
        .about("The keys of an object", r#"json_keys('{"a": 1, "b": 2}')"#),
    native("json_merge_patch(json, patch)")
        .rule(ReadsJson)
        .gives_json()
        .about(
            "Sets the members that the patch has, and removes those that it has as null",
            r#"json_merge_patch('{"a": 1, "b": 2}', '{"a": null, "c": 3}')"#,
        ),
    native("json_object(key, value, …)")
        .aliases(&["json_build_object", "jsonb_build_object"])
        .rule(WritesJsonObject)
        .gives_json()
        .about(
            "An object of the pairs",
            "json_object('id', 1, 'tags', ['a'])",
        ),
    native("json_pretty(json)").rule(ReadsJson).about(
        "JSON with a line for each value",
        "length(string_split(json_pretty('[1, 2]'), chr(10)))",
    ),
    native("json_remove(json, path)").rule(ReadsJson).gives_json().about("Removes the value at a path", r#"json_remove('{"a": 1, "b": 2}', 'a')"#),
    native("json_replace(json, path, json)").rule(ReadsJson).gives_json().about("`json_set`, if the path has a value", "json_replace('[1]', '$[0]', 2)"),
    native("json_set(json, path, json)").rule(ReadsJson).gives_json().about("Puts a value at a path, and makes the objects that lead there", "json_set('{}', '$.a.b', to_json('x'))"),
    native("json_strip_nulls(json)")
        .aliases(&["jsonb_strip_nulls"])
        .rule(ReadsJson)
        .gives_json()
        .about(
            "Removes the members that are null",
            r#"json_strip_nulls('{"a": null, "b": 1}')"#,
        ),
    native("json_type(json[, path])").rule(ReadsJson).about(
        "`OBJECT`, `ARRAY`, `VARCHAR`, `UBIGINT`, `BIGINT`, `DOUBLE`, `BOOLEAN` or `NULL`",
        r#"json_type('{"a": [1]}', 'a')"#,
    ),
    shorthand("json_typeof(json)", &["CASE WHEN json_type($0) IN ('UBIGINT', 'BIGINT', 'DOUBLE') THEN 'number' ELSE replace(lower(json_type($0)), 'varchar', 'string') END"]).aliases(&["jsonb_typeof"]).about("`object`, `array`, `string`, `number`, `boolean` or `null`", "json_typeof('1.5')"),
    native("json_valid(text)").about("Whether the text is JSON", r#"json_valid('{"a": }')"#),
    native("json_value(json, path)")
        .rule(ReadsJson)
        .gives_json()
        .about(
            "The string, number or bool at a path, as JSON",
            r#"json_value('{"a": 1}', '$.a')"#,
        ),
    native("to_json(value)")
        .aliases(&["to_jsonb", "json_quote", "array_to_json", "row_to_json"])
        .rule(WritesJson)
        .gives_json()
        .about(
            "Any value as JSON",
            "to_json({'id': 1, 'day': date '2024-03-17'})",
        ),
];
