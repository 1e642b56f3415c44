//! The functions of structs and maps.

use crate::functions::properties::SyntaxRule::GathersMembers;
use crate::functions::properties::TypeRule::{JoinsMaps, WritesJsonObject};
use crate::functions::properties::{FunctionProperties, HandsOn, native, scalar, shorthand};

pub(super) const STRUCTS: &[FunctionProperties] = &[
    scalar("get_field(struct, name)")
        .aliases(&["struct_extract", "map_extract_value"])
        .gets_a_member()
        .about(
            "`struct.name`, or `map[key]`",
            "struct_extract({'a': 1}, 'a')",
        ),
    scalar("map(keys, values)").about(
        "A map of two lists. `MAP {key: value}` is another",
        "map(['a', 'b'], [1, 2])['b']",
    ),
    native("map_concat(map, …)").rule(JoinsMaps).about(
        "The entries of all the maps. Of a key that repeats, the last value counts",
        "map_concat(MAP {'a': 1, 'b': 2}, MAP {'a': 3})",
    ),
    shorthand("map_contains(map, key)", &["contains(map_keys($0), $1)"]).about(
        "Whether the map has the key",
        "map_contains(MAP {'a': 1}, 'b')",
    ),
    shorthand(
        "map_contains_value(map, value)",
        &["contains(map_values($0), $1)"],
    )
    .about(
        "Whether the map has the value",
        "map_contains_value(MAP {'a': 1}, 1)",
    ),
    scalar("map_entries(map)").about("A struct for each entry", "map_entries(MAP {'a': 1})"),
    shorthand(
        "map_extract(map, key)",
        &["[$0[$1]][1:map_contains($0, $1)::int]"],
    )
    .aliases(&["element_at"])
    .about(
        "A list of the key's value, or an empty list",
        "map_extract(MAP {'a': 1}, 'a')",
    ),
    shorthand(
        "map_from_entries(list)",
        &["map([struct_extract_at(e, 1) FOR e IN $0], [struct_extract_at(e, 2) FOR e IN $0])"],
    )
    .about(
        "A map of a list of pairs",
        "map_from_entries([('a', 1), ('b', 2)])['b']",
    ),
    scalar("map_keys(map)").about("The keys", "map_keys(MAP {'a': 1})"),
    scalar("map_values(map)").about("The values", "map_values(MAP {'a': 1})"),
    scalar("named_struct(name, value, …)")
        .hands_on(HandsOn::NamedMembers)
        .in_json("json_object", WritesJsonObject)
        .about("`{name: value, …}`", "named_struct('a', 1, 'b', 'x')"),
    scalar("struct(value, …)")
        .hands_on(HandsOn::NumberedMembers)
        .aliases(&["row"])
        .about("A struct whose members are numbered", "row(1, 'x').c1"),
    native("struct_concat(struct, …)")
        .aliases(&["struct_insert"])
        .syntax(GathersMembers { first: 1 })
        .about(
            "Adds the members of other structs, or named values",
            "struct_insert({'a': 1}, b := 2)",
        ),
    native("struct_extract_at(struct, position)").about(
        "A member by its position",
        "struct_extract_at(row(7, 8), 2)",
    ),
    native("struct_keys(struct)")
        .about("The names of the members", "struct_keys({'a': 1, 'b': 2})"),
    shorthand("struct_pack(name := value, …)", &["$0"])
        .syntax(GathersMembers { first: 0 })
        .about(
            "A struct of named values, or of fields",
            "struct_pack(a := 1, b := 'x')",
        ),
    native("struct_update(struct, name := value, …)")
        .syntax(GathersMembers { first: 1 })
        .about(
            "Replaces or adds members",
            "struct_update({'a': 1, 'b': 2}, a := 9)",
        ),
];
