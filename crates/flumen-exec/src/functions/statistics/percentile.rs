//! The rank of a percentile, and the interpolated percentile of floats. DataFusion's own function
//! is not used, because it truncates the interpolation weight to six digits.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Float64Builder, ListBuilder, RecordBatch};
use arrow::datatypes::{DataType, Float64Type, Schema};
use flumen_base::Result;
use flumen_graph::{Aggregator, Partials};
use flumen_schemes::with_one_nan;
use serde::{Deserialize, Serialize};

use crate::functions::scalar::decimal_interpolation;

/// A number from 0 to 1, with 15 exact digits after the point. As a float, 0.07 of 100 values would
/// be a little more than 7.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fraction(u64);

impl Fraction {
    const WHOLE: u64 = 1_000_000_000_000_000;
    /// The fraction of the median.
    pub const HALF: Self = Self(Self::WHOLE / 2);

    /// `None` unless the number is from 0 to 1.
    pub fn new(number: f64) -> Option<Self> {
        let parts = (number * Self::WHOLE as f64).round() as u64;
        (0.0..=1.0).contains(&number).then_some(Self(parts))
    }

    /// 1 less the fraction.
    pub fn complement(self) -> Self {
        Self(Self::WHOLE - self.0)
    }

    /// Among `count` sorted values, the index of the first that the fraction does not go beyond.
    pub(super) fn discrete_rank(self, count: u64) -> u64 {
        let reached = (u128::from(self.0) * u128::from(count)).div_ceil(Self::WHOLE.into());
        (reached as u64).saturating_sub(1)
    }

    /// Among `count` sorted values, the index of the one at or below the fraction, and how far the
    /// fraction lies towards the next.
    pub(super) fn continuous_rank(self, count: u64) -> Option<(u64, f64)> {
        let parts = u128::from(self.0) * u128::from(count.checked_sub(1)?);
        let whole = u128::from(Self::WHOLE);
        Some((
            (parts / whole) as u64,
            (parts % whole) as f64 / whole as f64,
        ))
    }
}

/// The value below which a fraction of a group's floats lie, interpolated between two of them.
pub(super) struct Percentile(pub(super) Fraction);

impl Aggregator for Percentile {
    fn result(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state(&self, _: &Schema) -> Result<Vec<DataType>> {
        Ok(vec![DataType::new_list(DataType::Float64, true)])
    }

    fn start(self: Arc<Self>, _: &Schema) -> Result<Box<dyn Partials>> {
        Ok(Box::new(GroupValues {
            fraction: self.0,
            groups: Vec::new(),
            value_count: 0,
        }))
    }
}

/// All the values of each group.
struct GroupValues {
    fraction: Fraction,
    groups: Vec<Vec<f64>>,
    value_count: usize,
}

impl GroupValues {
    fn take(&mut self, count: usize) -> Vec<Vec<f64>> {
        let taken: Vec<Vec<f64>> = self.groups.drain(..count).collect();
        self.value_count -= taken.iter().map(Vec::len).sum::<usize>();
        taken
    }
}

impl Partials for GroupValues {
    fn grow(&mut self, count: usize) {
        self.groups.resize_with(count, Vec::new);
    }

    fn partial(&mut self, rows: &RecordBatch, groups: &[usize]) -> Result<()> {
        let values = rows.column(0).as_primitive::<Float64Type>();
        for (value, &group) in values.iter().zip(groups) {
            self.groups[group].extend(value.map(with_one_nan));
            self.value_count += usize::from(value.is_some());
        }
        Ok(())
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> Result<()> {
        for (values, &group) in states[0].as_list::<i32>().iter().zip(groups) {
            if let Some(values) = values {
                let values = values.as_primitive::<Float64Type>().values();
                self.groups[group].extend_from_slice(values);
                self.value_count += values.len();
            }
        }
        Ok(())
    }

    fn save(&mut self, count: usize) -> Result<Vec<ArrayRef>> {
        let mut lists = ListBuilder::new(Float64Builder::new());
        for values in self.take(count) {
            lists.values().append_slice(&values);
            lists.append(true);
        }
        Ok(vec![Arc::new(lists.finish())])
    }

    fn finish(&mut self, count: usize) -> Result<ArrayRef> {
        let groups = self.take(count).into_iter();
        let results = groups.map(|mut values| percentile(&mut values, self.fraction));
        Ok(Arc::new(results.collect::<Float64Array>()))
    }

    fn bytes(&self) -> usize {
        // A vector that has grown by doubling is half full at the least.
        self.groups.capacity() * size_of::<Vec<f64>>() + 2 * self.value_count * size_of::<f64>()
    }
}

fn percentile(values: &mut [f64], fraction: Fraction) -> Option<f64> {
    let (rank, weight) = fraction.continuous_rank(values.len() as u64)?;
    let (_, &mut lower, above) = values.select_nth_unstable_by(rank as usize, f64::total_cmp);
    let upper = above.iter().copied().min_by(f64::total_cmp);
    Some(interpolate(lower, upper.unwrap_or(lower), weight))
}

/// Decimals are interpolated by their digits, so that half a cent is still half a cent for `round`.
pub(super) fn interpolate(lower: f64, upper: f64, weight: f64) -> f64 {
    if weight > 0.0 && upper != lower {
        decimal_interpolation(lower, upper, weight)
            .unwrap_or_else(|| with_one_nan(lower * (1.0 - weight) + upper * weight))
    } else {
        lower
    }
}
