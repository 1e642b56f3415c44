//! Sums and averages of ints and decimals, in 128 bits.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array, RecordBatch,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Field, Int64Type, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Accumulator;
use flumen_base::Result;
use flumen_graph::{Aggregator, Partials};
use flumen_kernels::fold_frames;

use super::overflow::{fits_decimal, overflow};
use super::scalar::nearest_quotient;
use crate::error::to_datafusion;
use crate::types::{MAX_DIGITS, digits};

/// The type of a total in a partial state, whatever is being summed.
const TOTAL_TYPE: DataType = DataType::Decimal128(MAX_DIGITS, 0);

/// The aggregator, which keeps a total and a count for each group, for a sum and an average alike.
pub(crate) struct ExactSum {
    pub(crate) is_average: bool,
}

impl ExactSum {
    pub(super) fn sums(&self, values: &Schema) -> Result<GroupSums> {
        let scale = digits(values.field(0).data_type()).map_or(0, |(_, scale)| scale);
        Ok(GroupSums {
            result: self.result(values)?,
            scale,
            groups: Vec::new(),
        })
    }

    /// The result for each of the frames of a window.
    pub(crate) fn over_frames(&self, values: &ArrayRef, frames: &[Range<u32>]) -> Result<ArrayRef> {
        let sums = match values.data_type() {
            DataType::Int64 => frame_sums::<Int64Type>(values, frames)?,
            _ => frame_sums::<Decimal128Type>(values, frames)?,
        };
        let field = Field::new("value", values.data_type().clone(), true);
        self.sums(&Schema::new(vec![field]))?.values(&sums)
    }
}

/// The average of values of this `scale`, whose stored digits add up to `total`.
pub(super) fn exact_mean(total: i128, count: i64, scale: i8) -> f64 {
    let divisor = u32::try_from(scale)
        .ok()
        .and_then(|scale| 10i128.checked_pow(scale)?.checked_mul(count.into()));
    match divisor {
        Some(divisor @ 1..) => nearest_quotient(total, divisor),
        _ => total as f64 / (count as f64 * 10f64.powi(scale.into())),
    }
}

fn frame_sums<T: ArrowPrimitiveType<Native: Into<i128>>>(
    values: &ArrayRef,
    frames: &[Range<u32>],
) -> Result<Vec<GroupSum>> {
    let values = values.as_primitive::<T>();
    let of_row = |row| match values.is_valid(row) {
        true => GroupSum {
            total: values.value(row).into(),
            count: 1,
        },
        false => GroupSum::default(),
    };
    let mut overflowed = false;
    let add = |sum: GroupSum, addition| sum.plus(addition, &mut overflowed);
    let sums = fold_frames(frames, GroupSum::default(), of_row, add);
    if overflowed {
        return Err(overflow(&TOTAL_TYPE));
    }
    Ok(sums)
}

impl Aggregator for ExactSum {
    fn result(&self, values: &Schema) -> Result<DataType> {
        Ok(match values.field(0).data_type() {
            _ if self.is_average => DataType::Float64,
            DataType::Decimal128(_, scale) => DataType::Decimal128(MAX_DIGITS, *scale),
            _ => DataType::Int64,
        })
    }

    fn state(&self, _: &Schema) -> Result<Vec<DataType>> {
        Ok(vec![TOTAL_TYPE, DataType::Int64])
    }

    fn start(self: Arc<Self>, values: &Schema) -> Result<Box<dyn Partials>> {
        Ok(Box::new(self.sums(values)?))
    }
}

/// The sums of all groups.
#[derive(Debug)]
pub(super) struct GroupSums {
    result: DataType,
    /// How many of the stored digits lie after the point.
    scale: i8,
    groups: Vec<GroupSum>,
}

/// The sum of one group. The struct is packed, since padding would take a quarter of its size.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, packed(8))]
struct GroupSum {
    total: i128,
    count: i64,
}

impl GroupSum {
    /// Overflow is only noted, to be checked once at the end. That keeps a branch out of loops.
    #[inline(always)]
    fn plus(self, addition: Self, overflowed: &mut bool) -> Self {
        let (total, wrapped) = { self.total }.overflowing_add(addition.total);
        *overflowed |= wrapped;
        Self {
            total,
            count: self.count + addition.count,
        }
    }
}

impl GroupSums {
    fn add(&mut self, additions: impl Iterator<Item = (usize, GroupSum)>) -> Result<()> {
        let mut overflowed = false;
        let groups = &mut self.groups[..];
        for (group, addition) in additions {
            groups[group] = groups[group].plus(addition, &mut overflowed);
        }
        if overflowed {
            Err(overflow(&TOTAL_TYPE))
        } else {
            Ok(())
        }
    }

    /// `SIGN` is 1 to add the values, and -1 to take them back.
    fn add_values<const SIGN: i64>(
        &mut self,
        values: &ArrayRef,
        groups: impl Iterator<Item = usize>,
    ) -> Result<()> {
        match values.data_type() {
            DataType::Int64 => self.add_typed::<Int64Type, SIGN>(values, groups),
            _ => self.add_typed::<Decimal128Type, SIGN>(values, groups),
        }
    }

    fn add_typed<T: ArrowPrimitiveType<Native: Into<i128>>, const SIGN: i64>(
        &mut self,
        values: &ArrayRef,
        groups: impl Iterator<Item = usize>,
    ) -> Result<()> {
        let one = |value: T::Native| GroupSum {
            total: value.into() * i128::from(SIGN),
            count: SIGN,
        };
        let values = values.as_primitive::<T>();
        match values.null_count() {
            0 => self.add(groups.zip(values.values().iter().copied().map(one))),
            _ => self.add(
                groups
                    .zip(values)
                    .filter_map(|(group, value)| Some((group, one(value?)))),
            ),
        }
    }

    /// Removes the first `count` groups.
    fn take(&mut self, count: usize) -> Vec<GroupSum> {
        let rest = self.groups.split_off(count);
        std::mem::replace(&mut self.groups, rest)
    }

    fn states(sums: &[GroupSum]) -> Vec<ArrayRef> {
        let totals = Decimal128Array::from_iter_values(sums.iter().map(|sum| sum.total))
            .with_data_type(TOTAL_TYPE);
        let counts = Int64Array::from_iter_values(sums.iter().map(|sum| sum.count));
        vec![Arc::new(totals), Arc::new(counts)]
    }

    /// The result of each group, which is null if the group had no value.
    fn values(&self, sums: &[GroupSum]) -> Result<ArrayRef> {
        let has_values = BooleanBuffer::collect_bool(sums.len(), |group| sums[group].count > 0);
        let nulls = Some(NullBuffer::new(has_values)).filter(|nulls| nulls.null_count() > 0);
        let totals = sums.iter().map(|sum| sum.total);
        Ok(match self.result {
            DataType::Float64 => {
                let average = |sum: &GroupSum| exact_mean(sum.total, sum.count, self.scale);
                Arc::new(Float64Array::new(sums.iter().map(average).collect(), nulls))
            }
            DataType::Int64 if totals.clone().all(|total| i64::try_from(total).is_ok()) => {
                Arc::new(Int64Array::new(
                    totals.map(|total| total as i64).collect(),
                    nulls,
                ))
            }
            DataType::Decimal128(..) if totals.clone().all(|total| fits_decimal(&total)) => {
                let totals = Decimal128Array::new(totals.collect(), nulls);
                Arc::new(totals.with_data_type(self.result.clone()))
            }
            _ => return Err(overflow(&self.result)),
        })
    }
}

impl Partials for GroupSums {
    fn grow(&mut self, count: usize) {
        self.groups.resize(count, GroupSum::default());
    }

    fn partial(&mut self, rows: &RecordBatch, groups: &[usize]) -> Result<()> {
        self.add_values::<1>(rows.column(0), groups.iter().copied())
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> Result<()> {
        let totals = states[0].as_primitive::<Decimal128Type>();
        let counts = states[1].as_primitive::<Int64Type>();
        let sums = totals
            .values()
            .iter()
            .zip(counts.values())
            .map(|(&total, &count)| GroupSum { total, count });
        self.add(groups.iter().copied().zip(sums))
    }

    fn save(&mut self, count: usize) -> Result<Vec<ArrayRef>> {
        Ok(Self::states(&self.take(count)))
    }

    fn finish(&mut self, count: usize) -> Result<ArrayRef> {
        let sums = self.take(count);
        self.values(&sums)
    }

    fn bytes(&self) -> usize {
        self.groups.capacity() * size_of::<GroupSum>()
    }
}

/// The sums as a single group that rows can leave again, for a window that slides.
impl Accumulator for GroupSums {
    fn update_batch(&mut self, values: &[ArrayRef]) -> datafusion::common::Result<()> {
        self.add_values::<1>(&values[0], std::iter::repeat(0))
            .map_err(to_datafusion)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> datafusion::common::Result<()> {
        self.add_values::<-1>(&values[0], std::iter::repeat(0))
            .map_err(to_datafusion)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> datafusion::common::Result<()> {
        self.merge(states, &vec![0; states[0].len()])
            .map_err(to_datafusion)
    }

    fn state(&mut self) -> datafusion::common::Result<Vec<ScalarValue>> {
        Self::states(&self.groups)
            .iter()
            .map(|column| ScalarValue::try_from_array(column, 0))
            .collect()
    }

    fn evaluate(&mut self) -> datafusion::common::Result<ScalarValue> {
        ScalarValue::try_from_array(&self.values(&self.groups).map_err(to_datafusion)?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.bytes()
    }
}
