//! The aggregates and the window functions. Their examples read the manual's table `sales`.

use flumen_exec::{ArgExtreme, Fraction, FunctionKey, Moment, Statistic};

use crate::functions::properties::Implementation::{FirstNonNull, Flumen, Unavailable};
use crate::functions::properties::SyntaxRule::MapsOverList;
use crate::functions::properties::TypeRule::{
    AddsUp, MayGiveNan, OrdersRows, PicksByKey, TakesDefault, TakesFraction, TakesMedian,
};
use crate::functions::properties::{
    FunctionProperties, aggregate, aggregate_and_window, aggregate_shorthand, window,
};

pub(super) const AGGREGATES: &[FunctionProperties] = &[
    aggregate("any_value(value)").computed_by(FirstNonNull).order_sensitive().picks_a_value().about("The first value that is not null", "any_value(shop)"),
    aggregate_shorthand("approx_count_distinct(value)", &["count(DISTINCT $0)"]).about("The exact number of different values", "approx_count_distinct(shop)"),
    aggregate("approx_distinct(value)").about("An estimate of that number, in little memory", "approx_distinct(shop)"),
    aggregate("approx_percentile_cont_with_weight()").computed_by(Unavailable),
    aggregate("arg_max(value, key[, count])").shorthands(&["(array_agg($0 ORDER BY $1 DESC) FILTER (WHERE $0 IS NOT NULL AND $1 IS NOT NULL))[1:$2]"]).aliases(&["max_by", "argmax"]).computed_by(Flumen(&FunctionKey::ArgExtreme(ArgExtreme { is_max: true, skips_nulls: true }))).rule(PicksByKey).order_sensitive().picks_a_value().about("The value of the row with the greatest key, or a list of so many. Rows with a null are skipped", "arg_max(shop, amount)"),
    aggregate("arg_max_null(value, key)").computed_by(Flumen(&FunctionKey::ArgExtreme(ArgExtreme { is_max: true, skips_nulls: false }))).rule(PicksByKey).order_sensitive().picks_a_value().about("`arg_max`, but the value may be null", "arg_max_null(amount, id)"),
    aggregate("arg_min(value, key[, count])").shorthands(&["(array_agg($0 ORDER BY $1) FILTER (WHERE $0 IS NOT NULL AND $1 IS NOT NULL))[1:$2]"]).aliases(&["min_by", "argmin"]).computed_by(Flumen(&FunctionKey::ArgExtreme(ArgExtreme { is_max: false, skips_nulls: true }))).rule(PicksByKey).order_sensitive().picks_a_value().about("The value of the row with the least key, or a list of so many", "arg_min(id, amount, 2)"),
    aggregate("arg_min_null(value, key)").computed_by(Flumen(&FunctionKey::ArgExtreme(ArgExtreme { is_max: false, skips_nulls: false }))).rule(PicksByKey).order_sensitive().picks_a_value().about("`arg_min`, but the value may be null", "arg_min_null(amount, -id)"),
    aggregate("array_agg(value)").aliases(&["list"]).order_sensitive().picks_a_value().about("A list of the values, with nulls", "list(amount ORDER BY id DESC)"),
    aggregate("avg(x)").aliases(&["mean", "favg"]).computed_by(Flumen(&FunctionKey::Average)).rule(AddsUp).about("The average of numbers, intervals or times. That of dates is a timestamp", "avg(amount)"),
    aggregate("bit_and(int)").about("The bits that all values have", "bit_and(amount)"),
    aggregate("bit_or(int)").about("The bits that some value has", "bit_or(amount)"),
    aggregate("bit_xor(int)").computed_by(Flumen(&FunctionKey::BitXor)).about("The bits that an odd number of values have", "bit_xor(amount)"),
    aggregate("bool_and(condition)").aliases(&["every"]).about("Whether it always holds", "bool_and(amount > 10)"),
    aggregate("bool_or(condition)").about("Whether it ever holds", "bool_or(amount > 10)"),
    aggregate("corr(y, x)").computed_by(Flumen(&FunctionKey::Correlation)).refuses_distinct().about("The correlation, or null unless both vary", "round(corr(amount, id), 3)"),
    aggregate("count([value])").shorthands(&["count(*)"]).aliases(&["count_star"]).about("The number of rows, or of values that are not null", "count(amount)"),
    aggregate_shorthand("count_if(condition)", &["sum(CASE WHEN $0 THEN 1 WHEN $0 IS NOT NULL THEN 0 END)"]).aliases(&["countif"]).about("How often it holds", "count_if(amount > 10)"),
    aggregate("covar_pop(y, x)").rule(MayGiveNan).refuses_distinct().about("The covariance of a population", "round(covar_pop(amount, id), 3)"),
    aggregate("covar_samp(y, x)").rule(MayGiveNan).aliases(&["covar"]).refuses_distinct().about("The covariance of a sample", "round(covar_samp(amount, id), 3)"),
    aggregate("entropy(value)").computed_by(Flumen(&FunctionKey::Statistic(Statistic::Entropy))).about("The entropy of the values, in bits", "entropy(amount)"),
    aggregate_and_window("first_value(value)").aliases(&["first", "arbitrary"]).order_sensitive().tie_sensitive().picks_a_value().about("The value of the first row", "first(shop ORDER BY id DESC)"),
    aggregate_shorthand("geomean(x)", &["exp(avg(ln($0)))"]).aliases(&["geometric_mean"]).about("The geometric mean", "round(geomean(amount), 3)"),
    aggregate("grouping(key, …)").aliases(&["grouping_id"]).identifies_grouping_set().about("Under `ROLLUP` or `CUBE`, a bit for each key that the row totals over", "grouping(shop) FROM sales GROUP BY ROLLUP (shop)"),
    aggregate("histogram(value)").computed_by(Flumen(&FunctionKey::Statistic(Statistic::Histogram))).about("A map from each value to its count", "histogram(shop)"),
    aggregate_shorthand("json_group_array(value)", &["json('[' || string_agg(coalesce(to_json($0), 'null')) || ']')"]).aliases(&["json_agg", "jsonb_agg"]).about("A JSON array of the values", "json_group_array(amount)"),
    aggregate_shorthand("json_group_object(key, value)", &["json('{' || string_agg(json_object(CAST($0 AS text), $1)[2:-2]) || '}')"]).aliases(&["json_object_agg", "jsonb_object_agg"]).about("A JSON object of the pairs", "json_group_object(id, shop) FILTER (WHERE id < 3)"),
    aggregate("kurtosis(x)").computed_by(Flumen(&FunctionKey::Statistic(Statistic::Moment(Moment::SampleKurtosis)))).about("The excess kurtosis of a sample", "round(kurtosis(amount), 3)"),
    aggregate("kurtosis_pop(x)").computed_by(Flumen(&FunctionKey::Statistic(Statistic::Moment(Moment::PopulationKurtosis)))).about("The excess kurtosis of a population", "round(kurtosis_pop(amount), 3)"),
    aggregate_and_window("last_value(value)").aliases(&["last"]).order_sensitive().picks_a_value().about("The value of the last row", "last(shop ORDER BY id)"),
    aggregate("mad(x)").computed_by(Flumen(&FunctionKey::Statistic(Statistic::MedianDeviation))).about("The median distance from the median", "mad(amount)"),
    aggregate("max(value[, count])").shorthands(&["list_reverse_sort(array_agg($0) FILTER (WHERE $0 IS NOT NULL))[1:$1]"]).rule(OrdersRows { is_max: true }).about("The greatest value, or a list of so many", "max(amount, 2)"),
    aggregate("median(value)").aliases(&["approx_median"]).computed_by(Flumen(&FunctionKey::Statistic(Statistic::Median))).rule(TakesMedian).about("The middle value. Between two numbers or times, it is halfway", "median(amount)"),
    aggregate("min(value[, count])").shorthands(&["list_sort(array_agg($0) FILTER (WHERE $0 IS NOT NULL))[1:$1]"]).rule(OrdersRows { is_max: false }).about("The least value, or a list of so many", "min(shop)"),
    aggregate("mode(value)").computed_by(Flumen(&FunctionKey::Statistic(Statistic::Mode))).picks_a_value().about("The least of the most frequent values", "mode(amount)"),
    aggregate_and_window("nth_value(value, position)").order_sensitive().picks_a_value().refuses_distinct().about("The value of that row", "nth_value(amount, 2 ORDER BY id)"),
    aggregate("product(x)").computed_by(Flumen(&FunctionKey::Statistic(Statistic::Moment(Moment::Product)))).about("The product, as a float", "product(id)"),
    aggregate("quantile_cont(value, fraction)").aliases(&["percentile_cont", "approx_percentile_cont"]).computed_by(Flumen(&FunctionKey::Statistic(Statistic::Continuous(Fraction::HALF)))).syntax(MapsOverList).rule(TakesFraction).about("A percentile, between two values if need be. A list of fractions gives a list", "percentile_cont(0.25) WITHIN GROUP (ORDER BY id)"),
    aggregate("quantile_disc(value, fraction)").aliases(&["percentile_disc", "quantile", "approx_quantile", "reservoir_quantile"]).computed_by(Flumen(&FunctionKey::Statistic(Statistic::Discrete { fraction: Fraction::HALF, is_descending: false }))).syntax(MapsOverList).rule(TakesFraction).about("The first value at which that share of the values is reached", "quantile_disc(amount, [0.5, 0.9])"),
    aggregate("regr_avgx(y, x)").rule(MayGiveNan).refuses_distinct().about("The average `x` of the pairs that have no null", "regr_avgx(amount, id)"),
    aggregate("regr_avgy(y, x)").rule(MayGiveNan).refuses_distinct().about("Their average `y`", "regr_avgy(amount, id)"),
    aggregate("regr_count(y, x)").refuses_distinct().about("Their number", "regr_count(amount, id)"),
    aggregate("regr_intercept(y, x)").rule(MayGiveNan).refuses_distinct().about("Where the line of least squares meets the y axis", "round(regr_intercept(amount, id), 3)"),
    // A level line explains a constant `y` in full: the last `corr` is 1 if `x` varies.
    aggregate_shorthand("regr_r2(y, x)", &["coalesce(power(corr($0, $1), 2), corr($1, $1) FILTER (WHERE $0 IS NOT NULL))"]).refuses_distinct().about("The share of the variance that the line explains", "round(regr_r2(amount, id), 3)"),
    aggregate("regr_slope(y, x)").rule(MayGiveNan).refuses_distinct().about("The slope of the line", "round(regr_slope(amount, id), 3)"),
    aggregate("regr_sxx(y, x)").rule(MayGiveNan).refuses_distinct().about("The sum of the squared distances of `x` from its average", "round(regr_sxx(amount, id), 3)"),
    aggregate("regr_sxy(y, x)").rule(MayGiveNan).refuses_distinct().about("The sum of the products of both distances", "round(regr_sxy(amount, id), 3)"),
    aggregate("regr_syy(y, x)").rule(MayGiveNan).refuses_distinct().about("The sum of the squared distances of `y` from its average", "round(regr_syy(amount, id), 3)"),
    aggregate_shorthand("sem(x)", &["stddev_pop($0) / sqrt(count($0))"]).about("The standard error of the mean", "round(sem(amount), 3)"),
    aggregate("skewness(x)").computed_by(Flumen(&FunctionKey::Statistic(Statistic::Moment(Moment::Skewness)))).about("The skewness of a sample", "round(skewness(amount), 3)"),
    aggregate("stddev(x)").rule(MayGiveNan).aliases(&["stddev_samp"]).about("The standard deviation of a sample", "round(stddev(amount), 3)"),
    aggregate("stddev_pop(x)").rule(MayGiveNan).about("The standard deviation of a population", "round(stddev_pop(amount), 3)"),
    aggregate_shorthand("string_agg(value[, separator])", &["list_string_agg(array_agg($0))", "list_string_agg(array_agg($0), coalesce($1, ''))"]).aliases(&["group_concat", "listagg"]).about("Joins the values into a text, by default with commas", "string_agg(DISTINCT shop, '+' ORDER BY shop)"),
    aggregate("sum(x)").computed_by(Flumen(&FunctionKey::Sum)).rule(AddsUp).about("The sum of numbers or intervals. A bool counts as 0 or 1", "sum(amount)"),
    aggregate("var(x)").rule(MayGiveNan).aliases(&["variance", "var_samp", "var_sample"]).about("The variance of a sample", "round(variance(amount), 3)"),
    aggregate("var_pop(x)").rule(MayGiveNan).aliases(&["var_population"]).about("The variance of a population", "round(var_pop(amount), 3)"),
    aggregate_shorthand("weighted_avg(x, weight)", &["sum($0 * $1) / sum($1) FILTER (WHERE $0 IS NOT NULL)"]).aliases(&["wavg"]).refuses_distinct().about("The average, with weights", "weighted_avg(amount, id)"),
];

pub(super) const WINDOWS: &[FunctionProperties] = &[
    window("cume_dist()").about(
        "The share of the rows up to this one and its ties",
        "cume_dist() OVER (ORDER BY amount)",
    ),
    window("dense_rank()").aliases(&["rank_dense"]).about(
        "The rank, with no gaps after ties",
        "dense_rank() OVER (ORDER BY amount)",
    ),
    window("lag(value[, offset, default])")
        .rule(TakesDefault)
        .picks_a_value()
        .tie_sensitive()
        .about(
            "The value of an earlier row",
            "lag(amount) OVER (ORDER BY id)",
        ),
    window("lead(value[, offset, default])")
        .rule(TakesDefault)
        .picks_a_value()
        .tie_sensitive()
        .about(
            "The value of a later row",
            "lead(id, 2, 0) OVER (ORDER BY id)",
        ),
    window("ntile(count)").tie_sensitive().about(
        "Which of so many equal shares the row is in",
        "ntile(2) OVER (ORDER BY id)",
    ),
    window("percent_rank()").about(
        "The rank, from 0 to 1",
        "percent_rank() OVER (ORDER BY amount)",
    ),
    window("rank()").about(
        "1 more than the number of rows before the ties",
        "rank() OVER (ORDER BY amount)",
    ),
    window("row_number()").tie_sensitive().about(
        "The number of the row, from 1",
        "row_number() OVER (PARTITION BY shop ORDER BY id)",
    ),
];
