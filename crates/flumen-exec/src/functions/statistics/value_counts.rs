//! Statistics that follow from how often each value occurs. Values of any type are counted as bytes
//! that sort as they do.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Float64Array, Int64Array, MapArray, RecordBatch,
    StructArray, UInt64Array, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields, Float64Type, Int64Type, Schema, UInt64Type};
use arrow::row::{OwnedRow, RowConverter};
use datafusion::common::{self as df, ScalarValue};
use datafusion::logical_expr::Accumulator;
use flumen_base::Result;
use flumen_graph::{Aggregator, Partials};

use super::percentile::{Fraction, interpolate};
use crate::error::to_datafusion;
use crate::functions::comparable::comparable_converter;
use crate::functions::equal_floats::normalize_floats;
use crate::functions::infinite_times::{infinite_time_error, infinite_times};
use crate::functions::list_array::list_array;
use crate::functions::scalar::decimal_difference;

/// About what an entry takes beside its value's bytes: its place in a tree, and an allocation.
const BYTES_PER_ENTRY: usize = 64;

type Counts = BTreeMap<Box<[u8]>, u64>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Frequency {
    FromLeast(Fraction),
    FromGreatest(Fraction),
    Interpolated(Fraction),
    Mode,
    Histogram,
    Entropy,
    MedianDeviation,
}

fn histogram_members(values: &DataType) -> Fields {
    Fields::from(vec![
        Field::new("key", values.clone(), false),
        Field::new("value", DataType::Int64, true),
    ])
}

fn histogram_entries(values: &DataType) -> Arc<Field> {
    Arc::new(Field::new_struct(
        "entries",
        histogram_members(values),
        false,
    ))
}

impl Aggregator for Frequency {
    fn result(&self, arguments: &Schema) -> Result<DataType> {
        let values = arguments.field(0).data_type();
        Ok(match self {
            Self::Histogram => DataType::Map(histogram_entries(values), false),
            Self::Entropy => DataType::Float64,
            _ => values.clone(),
        })
    }

    fn state(&self, _: &Schema) -> Result<Vec<DataType>> {
        let list_of = |item| DataType::new_list(item, true);
        Ok(vec![list_of(DataType::Binary), list_of(DataType::UInt64)])
    }

    fn start(self: Arc<Self>, arguments: &Schema) -> Result<Box<dyn Partials>> {
        Ok(Box::new(GroupCounts::new(
            *self,
            arguments.field(0).data_type(),
        )?))
    }
}

/// The counts of each group. As an [`Accumulator`] it has one group, from which rows can be taken
/// out again.
#[derive(Debug)]
pub(super) struct GroupCounts {
    frequency: Frequency,
    data_type: DataType,
    converter: RowConverter,
    null: OwnedRow,
    groups: Vec<Counts>,
    entry_bytes: usize,
}

impl GroupCounts {
    pub(super) fn new(frequency: Frequency, data_type: &DataType) -> Result<Self> {
        let converter = comparable_converter(data_type)?;
        let null = converter.convert_columns(&[new_null_array(data_type, 1)])?;
        Ok(Self {
            frequency,
            data_type: data_type.clone(),
            null: null.row(0).owned(),
            converter,
            groups: Vec::new(),
            entry_bytes: 0,
        })
    }

    /// Visits the bytes of each value that is not null, with its row.
    fn for_each_value(
        &mut self,
        values: &ArrayRef,
        mut visit: impl FnMut(&mut Self, usize, &[u8]),
    ) -> Result<()> {
        let nulls = values.logical_nulls();
        let values = normalize_floats(values);
        for (row, value) in self
            .converter
            .convert_columns(&[values])?
            .iter()
            .enumerate()
        {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                visit(self, row, value.data());
            }
        }
        Ok(())
    }

    fn add(&mut self, group: usize, value: &[u8], count: u64) {
        if let Some(known) = self.groups[group].get_mut(value) {
            *known += count;
        } else {
            self.groups[group].insert(value.into(), count);
            self.entry_bytes += value.len() + BYTES_PER_ENTRY;
        }
    }

    fn remove_one(&mut self, value: &[u8]) {
        match self.groups[0].get_mut(value) {
            Some(count @ 2..) => *count -= 1,
            _ => {
                self.groups[0].remove(value);
                self.entry_bytes -= value.len() + BYTES_PER_ENTRY;
            }
        }
    }

    fn take(&mut self, count: usize) -> Vec<Counts> {
        let taken: Vec<Counts> = self.groups.drain(..count).collect();
        let values = taken.iter().flat_map(Counts::keys);
        self.entry_bytes -= values
            .map(|value| value.len() + BYTES_PER_ENTRY)
            .sum::<usize>();
        taken
    }

    fn decode<'a>(&'a self, values: impl Iterator<Item = Option<&'a [u8]>>) -> Result<ArrayRef> {
        let parser = self.converter.parser();
        let rows = values.map(|value| value.map_or(self.null.row(), |bytes| parser.parse(bytes)));
        Ok(self.converter.convert_rows(rows)?.swap_remove(0))
    }

    fn results(&self, groups: &[Counts]) -> Result<ArrayRef> {
        let each = groups.iter();
        match self.frequency {
            Frequency::FromLeast(fraction) => self.decode(
                each.map(|counts| value_at(entries(counts), fraction.discrete_rank(total(counts)))),
            ),
            Frequency::FromGreatest(fraction) => self.decode(each.map(|counts| {
                value_at(entries(counts).rev(), fraction.discrete_rank(total(counts)))
            })),
            // Of several greatest, `max_by_key` takes the last.
            Frequency::Mode => self.decode(each.map(|counts| {
                let most_frequent = entries(counts).rev().max_by_key(|&(_, count)| count);
                most_frequent.map(|(value, _)| value)
            })),
            Frequency::Interpolated(fraction) => self.interpolated(groups, fraction),
            Frequency::Histogram => self.histograms(groups),
            Frequency::Entropy => Ok(Arc::new(Float64Array::from_iter_values(each.map(entropy)))),
            Frequency::MedianDeviation => {
                let deviations = each.map(|counts| self.median_deviation(counts));
                Ok(Arc::new(deviations.collect::<Result<Float64Array>>()?))
            }
        }
    }

    fn interpolated(&self, groups: &[Counts], fraction: Fraction) -> Result<ArrayRef> {
        let ranks = groups
            .iter()
            .map(|counts| fraction.continuous_rank(total(counts)));
        let ranks: Vec<(u64, f64)> = ranks.map(Option::unwrap_or_default).collect();
        let neighbours = |beyond: u64| {
            let values = groups.iter().zip(&ranks);
            self.decode(values.map(|(counts, (rank, _))| value_at(entries(counts), rank + beyond)))
        };
        let (lower, upper) = (neighbours(0)?, neighbours(1)?);
        if self.data_type == DataType::Float64 {
            let pairs = lower
                .as_primitive::<Float64Type>()
                .iter()
                .zip(upper.as_primitive::<Float64Type>());
            let floats = pairs.zip(&ranks).map(|((lower, upper), &(_, weight))| {
                Some(interpolate(lower?, upper.or(lower)?, weight))
            });
            return Ok(Arc::new(floats.collect::<Float64Array>()));
        }
        // No time lies part of the way to infinity.
        let infinite = &infinite_times(&lower)? | &infinite_times(&upper)?;
        if infinite.set_indices().any(|group| ranks[group].1 > 0.0) {
            return Err(infinite_time_error());
        }
        let lower = cast(&lower, &DataType::Int64)?;
        let upper = cast(&upper, &DataType::Int64)?;
        let pairs = lower
            .as_primitive::<Int64Type>()
            .iter()
            .zip(upper.as_primitive::<Int64Type>());
        let ticks = pairs.zip(&ranks).map(|((lower, upper), &(_, weight))| {
            let distance = upper.or(lower)?.abs_diff(lower?) as f64;
            Some(lower?.saturating_add_unsigned((distance * weight).round() as u64))
        });
        Ok(cast(&ticks.collect::<Int64Array>(), &self.data_type)?)
    }

    fn histograms(&self, groups: &[Counts]) -> Result<ArrayRef> {
        let all = || groups.iter().flat_map(entries);
        let columns = vec![
            self.decode(all().map(|(value, _)| Some(value)))?,
            Arc::new(Int64Array::from_iter_values(
                all().map(|(_, count)| count as i64),
            )),
        ];
        Ok(Arc::new(MapArray::try_new(
            histogram_entries(&self.data_type),
            OffsetBuffer::from_lengths(groups.iter().map(Counts::len)),
            StructArray::try_new(histogram_members(&self.data_type), columns, None)?,
            Some(NullBuffer::from_iter(
                groups.iter().map(|counts| !counts.is_empty()),
            )),
            false,
        )?))
    }

    fn median_deviation(&self, counts: &Counts) -> Result<Option<f64>> {
        let median = |sorted: &[(f64, u64)]| {
            let (rank, weight) = Fraction::HALF.continuous_rank(total(counts))?;
            let lower = value_at(sorted.iter().copied(), rank)?;
            let upper = value_at(sorted.iter().copied(), rank + 1);
            Some(interpolate(lower, upper.unwrap_or(lower), weight))
        };
        let floats = self.decode(entries(counts).map(|(value, _)| Some(value)))?;
        let floats = floats
            .as_primitive::<Float64Type>()
            .values()
            .iter()
            .copied();
        let mut counted: Vec<(f64, u64)> = floats.zip(counts.values().copied()).collect();
        let Some(middle) = median(&counted) else {
            return Ok(None);
        };
        for (value, _) in &mut counted {
            *value = decimal_difference(*value, middle)
                .unwrap_or(*value - middle)
                .abs();
        }
        counted.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        Ok(median(&counted))
    }
}

fn entries(counts: &Counts) -> impl DoubleEndedIterator<Item = (&[u8], u64)> {
    counts.iter().map(|(value, &count)| (&**value, count))
}

fn total(counts: &Counts) -> u64 {
    counts.values().sum()
}

/// The value at an index, if each were repeated as often as it is counted.
fn value_at<V>(mut counted: impl Iterator<Item = (V, u64)>, index: u64) -> Option<V> {
    let mut passed = 0;
    let (value, _) = counted.find(|(_, count)| {
        passed += count;
        passed > index
    })?;
    Some(value)
}

fn entropy(counts: &Counts) -> f64 {
    let total = total(counts) as f64;
    let bits = counts
        .values()
        .map(|&count| count as f64 / total * (total / count as f64).log2());
    bits.fold(0.0, |sum, bits| sum + bits)
}

fn saved_state(groups: &[Counts]) -> Result<Vec<ArrayRef>> {
    let values = BinaryArray::from_iter(groups.iter().flat_map(Counts::keys).map(Some));
    let counts = UInt64Array::from_iter_values(groups.iter().flat_map(Counts::values).copied());
    let lengths = || groups.iter().map(Counts::len);
    Ok(vec![
        list_array(Arc::new(values), lengths(), None)?,
        list_array(Arc::new(counts), lengths(), None)?,
    ])
}

impl Partials for GroupCounts {
    fn grow(&mut self, count: usize) {
        self.groups.resize_with(count, Counts::new);
    }

    fn partial(&mut self, rows: &RecordBatch, groups: &[usize]) -> Result<()> {
        self.for_each_value(rows.column(0), |counts, row, value| {
            counts.add(groups[row], value, 1)
        })
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> Result<()> {
        let lists = states[0]
            .as_list::<i32>()
            .iter()
            .zip(states[1].as_list::<i32>().iter());
        for (lists, &group) in lists.zip(groups) {
            if let (Some(values), Some(counts)) = lists {
                let counts = counts.as_primitive::<UInt64Type>().values();
                for (value, &count) in values.as_binary::<i32>().iter().flatten().zip(counts) {
                    self.add(group, value, count);
                }
            }
        }
        Ok(())
    }

    fn save(&mut self, count: usize) -> Result<Vec<ArrayRef>> {
        saved_state(&self.take(count))
    }

    fn finish(&mut self, count: usize) -> Result<ArrayRef> {
        let groups = self.take(count);
        self.results(&groups)
    }

    fn bytes(&self) -> usize {
        self.groups.capacity() * size_of::<Counts>() + self.entry_bytes
    }
}

impl Accumulator for GroupCounts {
    fn update_batch(&mut self, values: &[ArrayRef]) -> df::Result<()> {
        self.for_each_value(&values[0], |counts, _, value| counts.add(0, value, 1))
            .map_err(to_datafusion)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> df::Result<()> {
        self.for_each_value(&values[0], |counts, _, value| counts.remove_one(value))
            .map_err(to_datafusion)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> df::Result<()> {
        self.merge(states, &vec![0; states[0].len()])
            .map_err(to_datafusion)
    }

    fn state(&mut self) -> df::Result<Vec<ScalarValue>> {
        let columns = saved_state(&self.groups).map_err(to_datafusion)?;
        columns
            .iter()
            .map(|column| ScalarValue::try_from_array(column, 0))
            .collect()
    }

    fn evaluate(&mut self) -> df::Result<ScalarValue> {
        ScalarValue::try_from_array(&self.results(&self.groups).map_err(to_datafusion)?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.bytes()
    }
}
