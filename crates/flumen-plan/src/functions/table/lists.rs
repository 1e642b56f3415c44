//! The functions of lists.

use crate::functions::properties::Implementation::Native;
use crate::functions::properties::SyntaxRule::NamesAggregate;
use crate::functions::properties::TypeRule::{
    EquatesItems, JoinsLists, MayGiveNan, MixesItems, OrdersItems, Resizes, SameType, Steps,
    WritesJsonArray,
};
use crate::functions::properties::{
    FunctionProperties, HandsOn, higher_order, native, scalar, shorthand,
};

pub(super) const LISTS: &[FunctionProperties] = &[
    scalar("array_add(a, b)")
        .rule(MayGiveNan)
        .aliases(&["list_add"])
        .about("The sum of two vectors", "array_add([1, 2], [3, 4])"),
    higher_order("array_any_match(list, lambda)")
        .aliases(&["any_match", "list_any_match"])
        .about(
            "Whether some item meets a condition",
            "array_any_match([1, 5], lambda x: x > 4)",
        ),
    scalar("array_any_value(list)")
        .picks_a_value()
        .aliases(&["list_any_value"])
        .about(
            "The first item that is not null",
            "list_any_value([NULL, 2])",
        ),
    scalar("array_compact(list)")
        .picks_a_value()
        .aliases(&["list_compact"])
        .about("The items that are not null", "array_compact([1, NULL])"),
    scalar("array_concat(list, …)")
        .hands_on(HandsOn::Any)
        .rule(JoinsLists)
        .aliases(&["array_cat", "list_concat", "list_cat"])
        .about(
            "Joins lists, and skips nulls in place of lists",
            "list_concat([1], [2, 3])",
        ),
    scalar("array_dims(list)").aliases(&["list_dims"]).about(
        "The length at each level",
        "array_dims([[1, 2, 3], [4, 5, 6]])",
    ),
    scalar("array_distance(a, b)")
        .rule(MayGiveNan)
        .aliases(&["list_distance"])
        .about(
            "The distance between two points",
            "list_distance([0, 0], [3, 4])",
        ),
    scalar("array_element(list, position)")
        .aliases(&["array_extract", "list_element", "list_extract"])
        .picks_a_value()
        .about(
            "`list[position]`, or null if there is none",
            "['a', 'b'][-1]",
        ),
    scalar("array_except(a, b)")
        .picks_a_value()
        .rule(EquatesItems)
        .aliases(&["list_except"])
        .about(
            "The different items that only the first has",
            "array_except([1, 2], [2])",
        ),
    scalar("array_length(list[, level])")
        .aliases(&["list_length"])
        .about("The number of items", "array_length([1, NULL])"),
    native("array_max(list)")
        .aliases(&["list_max", "list_bool_or"])
        .rule(OrdersItems)
        .about("The greatest item", "list_max([1, 3, 2])"),
    native("array_min(list)")
        .aliases(&["list_min", "list_bool_and"])
        .rule(OrdersItems)
        .about("The least item", "list_min([2, 1, 3])"),
    scalar("array_ndims(list)")
        .aliases(&["list_ndims"])
        .about("The number of levels", "array_ndims([[1]])"),
    scalar("array_normalize(vector)")
        .rule(MayGiveNan)
        .aliases(&["list_normalize"])
        .about("A vector scaled to the length 1", "array_normalize([3, 4])"),
    scalar("array_pop_back(list)")
        .picks_a_value()
        .aliases(&["list_pop_back"])
        .about("All items but the last", "array_pop_back([1, 2, 3])"),
    scalar("array_pop_front(list)")
        .picks_a_value()
        .aliases(&["list_pop_front"])
        .about("All items but the first", "array_pop_front([1, 2, 3])"),
    scalar("array_positions(list, item)")
        .rule(EquatesItems)
        .aliases(&["list_positions"])
        .about("Every position of an item", "array_positions([7, 8, 7], 7)"),
    scalar("array_remove(list, item)")
        .picks_a_value()
        .rule(EquatesItems)
        .aliases(&["list_remove"])
        .about("Removes the first such item", "array_remove([7, 8, 7], 7)"),
    scalar("array_remove_all(list, item)")
        .picks_a_value()
        .rule(EquatesItems)
        .aliases(&["list_remove_all"])
        .about("Removes every such item", "array_remove_all([7, 8, 7], 7)"),
    scalar("array_remove_n(list, item, count)")
        .picks_a_value()
        .rule(EquatesItems)
        .aliases(&["list_remove_n"])
        .about(
            "Removes so many such items",
            "array_remove_n([7, 7, 7], 7, 2)",
        ),
    scalar("array_repeat(item, count)")
        .aliases(&["list_repeat"])
        .about("An item so many times", "array_repeat(0, 3)"),
    scalar("array_replace(list, old, new)")
        .rule(EquatesItems)
        .aliases(&["list_replace"])
        .about(
            "Replaces the first such item",
            "array_replace([7, 7], 7, 0)",
        ),
    scalar("array_replace_all(list, old, new)")
        .rule(EquatesItems)
        .aliases(&["list_replace_all"])
        .about(
            "Replaces every such item",
            "array_replace_all([7, 7], 7, 0)",
        ),
    scalar("array_replace_n(list, old, new, count)")
        .rule(EquatesItems)
        .aliases(&["list_replace_n"])
        .about(
            "Replaces so many such items",
            "array_replace_n([7, 7, 7], 7, 0, 2)",
        ),
    scalar("array_resize(list, length[, fill])")
        .rule(Resizes)
        .aliases(&["list_resize"])
        .about("Cuts or fills to a length", "list_resize([1], 3, 0)"),
    scalar("array_reverse(list)")
        .picks_a_value()
        .aliases(&["list_reverse"])
        .about("The items backwards", "list_reverse([1, 2, 3])"),
    scalar("array_scale(vector, factor)")
        .rule(MayGiveNan)
        .aliases(&["list_scale"])
        .about("A multiple of a vector", "array_scale([1, 2], 3)"),
    scalar("array_subtract(a, b)")
        .rule(MayGiveNan)
        .aliases(&["list_subtract"])
        .about(
            "The difference of two vectors",
            "array_subtract([3, 4], [1, 1])",
        ),
    native("array_to_string(list, separator[, null])")
        .aliases(&["list_to_string", "array_join", "list_join"])
        .about(
            "Joins the items into a text, with those of inner lists. Unless `null` is a text, nulls are skipped, and a list of only nulls gives null",
            "array_to_string([1, NULL, 2], '-')",
        ),
    scalar("array_union(a, b)")
        .hands_on(HandsOn::Any)
        .rule(EquatesItems)
        .aliases(&["list_union"])
        .about("The different items of both", "array_union([1, 2], [2, 3])"),
    shorthand(
        "array_upper(list, level)",
        &["nullif(array_length($0, $1), 0)"],
    )
    .about(
        "The last position, or null if there is none",
        "array_upper([7, 8], 1)",
    ),
    scalar("arrays_zip(list, …)")
        .aliases(&["list_zip", "array_zip"])
        .about(
            "A struct for each position",
            "arrays_zip([1, 2], ['a', 'b'])",
        ),
    scalar("cardinality(value)").about(
        "The number of items at all levels, or of a map's entries",
        "cardinality([[1, 2], [3, 4]])",
    ),
    scalar("cosine_distance(a, b)")
        .rule(MayGiveNan)
        .aliases(&["list_cosine_distance", "array_cosine_distance"])
        .about(
            "1 less the cosine of the angle between two vectors",
            "list_cosine_distance([1, 0], [0, 1])",
        ),
    scalar("empty(list)")
        .aliases(&["array_empty", "list_empty"])
        .about("Whether there are no items", "empty([1])"),
    scalar("flatten(lists)")
        .picks_a_value()
        .about("Joins a list of lists", "flatten([[1], [2, 3]])"),
    native("generate_series([start, ]end[, step])")
        .rule(Steps)
        .about(
            "Ints, dates or timestamps, with the end",
            "generate_series(date '2024-01-01', date '2024-03-01', interval 1 month)",
        ),
    shorthand(
        "generate_subscripts(list, level)",
        &["unnest(generate_series(1, CAST(array_length($0, $1) AS int)))"],
    )
    .about(
        "In `SELECT`, a row for each position",
        "generate_subscripts([7], 1)",
    ),
    scalar("inner_product(a, b)")
        .rule(MayGiveNan)
        .aliases(&[
            "dot_product",
            "list_dot_product",
            "list_inner_product",
            "array_dot_product",
            "array_inner_product",
        ])
        .about(
            "The dot product of two vectors",
            "list_dot_product([1, 2], [3, 4])",
        ),
    shorthand("list_aggregate(list, name)", &[])
        .aliases(&["list_aggr", "array_aggregate", "array_aggr", "aggregate"])
        .syntax(NamesAggregate)
        .about(
            "Calls the function that is `list_` and this name",
            "list_aggregate([1, 2], 'sum')",
        ),
    native("list_append(list, item)").rule(MixesItems)
        .hands_on(HandsOn::Any)
        .aliases(&["array_append", "array_push_back", "list_push_back"])
        .about("Adds an item at the end", "list_append([1], 2)"),
    native("list_avg(list)")
        .aliases(&["array_avg"])
        .about("The average of the items", "list_avg([1, 2, NULL])"),
    native("list_contains(list, item)").rule(MixesItems)
        .aliases(&["list_has", "array_contains", "array_has"])
        .about("Whether the list has the item", "list_contains([1, 2], 2)"),
    native("list_cosine_similarity(a, b)")
        .aliases(&["array_cosine_similarity"])
        .about(
            "The cosine of the angle between two vectors",
            "list_cosine_similarity([1, 2], [2, 4])",
        ),
    shorthand("list_count(list)", &["length(array_compact($0))"]).about(
        "The number of items that are not null",
        "list_count([1, NULL])",
    ),
    native("list_distinct(list)")
        .picks_a_value()
        .aliases(&["array_distinct"])
        .about(
            "The first of each value, without nulls",
            "list_distinct([3, NULL, 3])",
        ),
    higher_order("list_filter(list, lambda)")
        .aliases(&["array_filter", "filter"])
        .computed_by(Native)
        .about(
            "The items that meet a condition",
            "list_filter([1, 5, 9], lambda x: x > 4)",
        ),
    shorthand(
        "list_first(list[, lambda])",
        &[
            "array_element($0, 1)",
            "array_element(list_filter($0, $1), 1)",
        ],
    )
    .aliases(&["array_first"])
    .about(
        "The first item, or the first that meets a condition",
        "list_first([7, 8])",
    ),
    native("list_grade_up(list[, order, nulls])")
        .aliases(&["array_grade_up", "grade_up"])
        .rule(OrdersItems)
        .about(
            "The positions of the items, in sorted order",
            "list_grade_up([30, 10, 20])",
        ),
    native("list_has_all(list, items)").rule(MixesItems)
        .aliases(&["array_has_all"])
        .about(
            "Whether the list has all of the items that are not null",
            "list_has_all([1, 2, 3], [3, 1])",
        ),
    native("list_has_any(list, items)").rule(MixesItems)
        .aliases(&["array_has_any", "arrays_overlap"])
        .about(
            "`list && items`: whether it has one of them",
            "list_has_any([1, 2], [2, 9])",
        ),
    native("list_intersect(a, b)").rule(MixesItems)
        .picks_a_value()
        .aliases(&["array_intersect"])
        .about(
            "The different items that both have, without nulls",
            "list_intersect([1, 2], [2, 3])",
        ),
    shorthand("list_last(list)", &["array_element($0, -1)"])
        .about("The last item", "list_last([7, 8])"),
    native("list_median(list)").about("The median of numbers", "list_median([1, 2, 9])"),
    native("list_mode(list)").picks_a_value().about(
        "The least of the most frequent items",
        "list_mode([1, 2, 2])",
    ),
    native("list_position(list, item[, start])").rule(MixesItems)
        .aliases(&["array_position", "array_indexof", "list_indexof"])
        .about(
            "Where an item first is, or null",
            "list_position(['a', 'b'], 'b')",
        ),
    native("list_prepend(item, list)").rule(MixesItems)
        .hands_on(HandsOn::Any)
        .aliases(&["array_prepend", "array_push_front", "list_push_front"])
        .about("Adds an item at the start", "list_prepend(1, [2])"),
    native("list_product(list)")
        .aliases(&["array_product"])
        .about(
            "The product of the items, as a float",
            "list_product([2, 3])",
        ),
    higher_order("list_reduce(list, lambda[, initial])")
        .aliases(&["array_reduce", "reduce"])
        .computed_by(Native)
        .about(
            "Carries a value from item to item. An empty list gives the initial value, or null",
            "list_reduce([1, 2, 3], lambda total, x: total * 10 + x)",
        ),
    shorthand(
        "list_reverse_sort(list[, nulls])",
        &["list_sort($0, 'DESC')", "list_sort($0, 'DESC', $1)"],
    )
    .aliases(&["array_reverse_sort"])
    .about("Sorts from the greatest", "list_reverse_sort([1, NULL, 2])"),
    native("list_select(list, positions)")
        .picks_a_value()
        .aliases(&["array_select"])
        .about(
            "The items at these positions",
            "list_select(['a', 'b', 'c'], [3, 1])",
        ),
    native("list_slice(list, first, last[, step])")
        .aliases(&["array_slice"])
        .about(
            "`list[first:last:step]`, or `text[first:last]`. A bound may be left out",
            "[1, 2, 3, 4][2:-2]",
        ),
    native("list_sort(list[, order, nulls])")
        .aliases(&["array_sort"])
        .rule(OrdersItems)
        .about(
            "Sorts, by `'ASC'` or `'DESC'`. Nulls are last, or `'NULLS FIRST'`",
            "list_sort([3, NULL, 1])",
        ),
    shorthand("list_stddev_pop(list)", &["sqrt(list_var_pop($0))"]).about(
        "The standard deviation of a population",
        "list_stddev_pop([1, 3])",
    ),
    shorthand("list_stddev_samp(list)", &["sqrt(list_var_samp($0))"])
        .aliases(&["list_stddev"])
        .about(
            "The standard deviation of a sample",
            "list_stddev_samp([1, 3, 5])",
        ),
    native("list_string_agg(list[, separator])").about(
        "Joins the items that are not null, by default with commas",
        "list_string_agg([1, 2])",
    ),
    native("list_sum(list)")
        .aliases(&["array_sum"])
        .about("The sum of the items", "list_sum([1.10, 2.20])"),
    higher_order("list_transform(list, lambda)")
        .aliases(&["array_transform", "list_apply", "array_apply", "apply"])
        .computed_by(Native)
        .about(
            "A value for each item",
            "list_transform([5, 6], lambda x, i: x * i)",
        ),
    shorthand("list_unique(list)", &["length(list_distinct($0))"])
        .aliases(&["array_unique"])
        .about("The number of different items", "list_unique([1, 1, NULL])"),
    native("list_var_pop(list)").about("The variance of a population", "list_var_pop([1, 3])"),
    native("list_var_samp(list)")
        .aliases(&["list_var"])
        .about("The variance of a sample", "list_var_samp([1, 3])"),
    native("list_where(list, mask)")
        .picks_a_value()
        .aliases(&["array_where"])
        .about(
            "The items where a list of bools is true",
            "list_where([1, 2], [false, true])",
        ),
    scalar("make_array(item, …)")
        .hands_on(HandsOn::Any)
        .aliases(&["make_list", "list_value", "list_pack", "array_value"])
        .rule(SameType)
        .in_json("json_array", WritesJsonArray)
        .about("`[item, …]`", "list_value(1, 2)"),
    native("range([start, ]end[, step])")
        .rule(Steps)
        .about("Ints, dates or timestamps, without the end", "range(3)"),
];
