//! Aggregates of the items of each list, by the code that aggregates the rows of a group.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Field, Float64Type, Schema};
use flumen_base::{Error, Result};
use flumen_graph::{Aggregator, type_name};

use crate::functions::exact_sum::ExactSum;
use crate::functions::native::call::NativeCall;
use crate::functions::native::casts::lists_as_text;
use crate::functions::native::overload::Takes::{Floats, List, Text};
use crate::functions::native::overload::{CallTypes, Gives, Overload, overload};
use crate::functions::statistics::{Moment, Statistic};
use crate::types::digits;

pub(in crate::functions::native) const OVERLOADS: &[Overload] = &[
    overload("list_sum", &[List], Gives::Computed(sum_type), |call| {
        sum(call, false)
    }),
    overload("list_avg", &[List], Gives::Float, |call| sum(call, true))
        .checked_by(|call| sum_type(call).map(drop)),
    overload("list_product", &[Floats], Gives::Float, |call| {
        moment(call, Moment::Product)
    }),
    overload("list_var_pop", &[Floats], Gives::Float, |call| {
        moment(call, Moment::PopulationVariance)
    }),
    overload("list_var_samp", &[Floats], Gives::Float, |call| {
        moment(call, Moment::SampleVariance)
    }),
    overload("list_median", &[Floats], Gives::Float, |call| {
        statistic(call, Statistic::Median)
    }),
    overload("list_mode", &[List], Gives::Item, |call| {
        statistic(call, Statistic::Mode)
    }),
    overload("list_string_agg", &[List, Text], Gives::Text, join).optional(1),
    overload(
        "array_to_string",
        &[List, Text, Text],
        Gives::Text,
        join_innermost,
    )
    .optional(1),
    overload(
        "list_cosine_similarity",
        &[Floats, Floats],
        Gives::Float,
        cosine_similarity,
    ),
];

/// The items of the first argument's lists that are not null, and the row of each.
fn items_by_row(call: &NativeCall<'_>) -> Result<(ArrayRef, Vec<usize>)> {
    let lists = call.lists(0);
    let mut indices = Vec::new();
    let mut rows = Vec::new();
    for row in (0..call.rows).filter(|&row| call.is_valid(row)) {
        indices.extend(lists.range(row).map(|index| index as u32));
        rows.resize(indices.len(), row);
    }
    Ok((
        take(lists.items(), &UInt32Array::from(indices), None)?,
        rows,
    ))
}

fn schema_of(values: &DataType) -> Schema {
    Schema::new(vec![Field::new("value", values.clone(), true)])
}

/// Aggregates each list as a group, whose values are given the type `values`.
fn aggregate(
    call: &NativeCall<'_>,
    aggregator: Arc<dyn Aggregator>,
    values: &DataType,
) -> Result<ArrayRef> {
    let (items, rows) = items_by_row(call)?;
    let items = RecordBatch::try_new(Arc::new(schema_of(values)), vec![cast(&items, values)?])?;
    let mut groups = aggregator.start(items.schema_ref())?;
    groups.grow(call.rows);
    groups.partial(&items, &rows)?;
    groups.finish(call.rows)
}

/// The type in which items are added up. A bool counts as 0 or 1.
fn summand_type(items: &DataType) -> Result<DataType> {
    match items {
        DataType::Null | DataType::Boolean => Ok(DataType::Int64),
        number if number.is_numeric() => Ok(number.clone()),
        other => Err(Error::mistake(format!(
            "a list of {} cannot be added up",
            type_name(other)
        ))),
    }
}

fn sum_type(call: &CallTypes<'_>) -> Result<DataType> {
    match summand_type(call.item_type(0))? {
        DataType::Float64 => Ok(DataType::Float64),
        exact => ExactSum { is_average: false }.result(&schema_of(&exact)),
    }
}

fn sum(call: &NativeCall<'_>, is_average: bool) -> Result<ArrayRef> {
    let values = summand_type(call.lists(0).items().data_type())?;
    match digits(&values) {
        Some(_) => aggregate(call, Arc::new(ExactSum { is_average }), &values),
        None if is_average => moment(call, Moment::Mean),
        None => moment(call, Moment::Sum),
    }
}

fn moment(call: &NativeCall<'_>, moment: Moment) -> Result<ArrayRef> {
    statistic(call, Statistic::Moment(moment))
}

fn statistic(call: &NativeCall<'_>, statistic: Statistic) -> Result<ArrayRef> {
    let values = call.lists(0).items().data_type().clone();
    aggregate(call, statistic.aggregator(&values), &values)
}

/// Joins the items that are not null. With none the result is null, as that of any aggregate.
fn join(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let lists = call.lists(0);
    let separators = call.has(1).then(|| call.texts(1));
    let items = match lists.items().data_type() {
        DataType::List(_) => lists_as_text(lists.items())?,
        _ => cast(lists.items(), &DataType::Utf8)?,
    };
    let items = items.as_string::<i32>();
    call.map_optional::<StringArray, _>(|row| {
        let separator = separators.map_or(",", |separators| separators.at(row));
        let indices = lists.range(row).filter(|&index| items.is_valid(index));
        let mut texts = indices.map(|index| items.value(index));
        Ok(texts.next().map(|first| {
            let mut joined = String::from(first);
            joined.extend(texts.flat_map(|text| [separator, text]));
            joined
        }))
    })
}

/// Joins the items at the deepest level of each list. An empty list gives empty text, and a list of
/// nulls gives null, unless the third argument is a text for them.
fn join_innermost(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let lists = call.lists(0);
    let separators = call.texts(1);
    let null_texts = call.has(2).then(|| call.texts(2));
    let mut inner_levels = Vec::new();
    let mut items = lists.items();
    while let Some(level) = items.as_list_opt::<i32>() {
        inner_levels.push(level);
        items = level.values();
    }
    let items = cast(items, &DataType::Utf8)?;
    let items = items.as_string::<i32>();
    let mut indices: Vec<usize> = Vec::new();
    let mut texts: Vec<&str> = Vec::new();
    // Unlike the first two arguments, a third one that is null does not make the result null.
    let joined = (0..call.rows).map(|row| {
        let separator = separators.get(row)?;
        if lists.array.is_null(lists.index(row)) {
            return None;
        }
        let null_text = null_texts.and_then(|null_texts| null_texts.get(row));
        indices.clear();
        indices.extend(lists.range(row));
        for level in &inner_levels {
            let offsets = level.value_offsets();
            indices = indices
                .iter()
                .filter(|&&index| level.is_valid(index))
                .flat_map(|&index| offsets[index] as usize..offsets[index + 1] as usize)
                .collect();
        }
        texts.clear();
        for &index in &indices {
            if items.is_valid(index) {
                texts.push(items.value(index));
            } else if let Some(null_text) = null_text {
                texts.push(null_text);
            }
        }
        let has_result = indices.is_empty() || !texts.is_empty();
        has_result.then(|| texts.join(separator))
    });
    Ok(Arc::new(joined.collect::<StringArray>()))
}

fn cosine_similarity(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let sides = [call.lists(0), call.lists(1)];
    call.map::<Float64Type>(|row| {
        let [left, right] = sides.map(|lists| lists.at(row));
        if left.len() != right.len() || left.null_count() + right.null_count() > 0 {
            return Err(Error::data(
                "two vectors must have the same length, and no nulls",
            ));
        }
        let [left, right] =
            [&left, &right].map(|side| &side.as_primitive::<Float64Type>().values()[..]);
        let dot = |a: &[f64], b: &[f64]| std::iter::zip(a, b).map(|(a, b)| a * b).sum::<f64>();
        match (dot(left, left) * dot(right, right)).sqrt() {
            0.0 => Err(Error::data("a vector of zeros has no direction")),
            lengths => Ok((dot(left, right) / lengths).clamp(-1.0, 1.0)),
        }
    })
}
