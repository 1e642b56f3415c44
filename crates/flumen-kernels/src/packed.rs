//! Columns that are held for a while, with each number in as few bytes as its column's range needs.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, NullBufferBuilder, UInt32Array, make_array,
};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::{concat, take};
use arrow::datatypes::{ArrowNativeType, DataType};
use arrow::error::Result;

use crate::take_texts;

const WORD: usize = size_of::<u64>();

pub(crate) enum Packed {
    Numbers(Numbers),
    Plain(ArrayRef),
}

/// Of any type of 4, 8 or 16 bytes, as integers. The last has a lane for each half.
pub(crate) struct Numbers {
    data_type: DataType,
    lanes: Vec<Lane>,
    nulls: Option<NullBuffer>,
}

/// Integers as their distances from the least.
struct Lane {
    least: i64,
    width: usize,
    /// With room after the last distance, so that each can be written and read as a word.
    bytes: Vec<u8>,
}

impl Lane {
    #[inline(never)]
    fn new<T: ArrowNativeType>(column: &ArrayData, rows: &[u32], lane: impl Fn(T) -> i64) -> Self {
        let values = &column.buffer::<T>(0)[..column.len()];
        let (least, most) = bounds(values.iter().map(|value| lane(*value))).unwrap_or_default();
        let width = WORD - most.abs_diff(least).leading_zeros() as usize / 8;
        let mut bytes = vec![0; rows.len() * width + WORD];
        for (place, &row) in rows.iter().enumerate().take_while(|_| width > 0) {
            let distance = lane(values[row as usize]).wrapping_sub(least);
            bytes[place * width..place * width + WORD].copy_from_slice(&distance.to_le_bytes());
        }
        Self {
            least,
            width,
            bytes,
        }
    }

    #[inline(always)]
    fn values(&self, rows: Range<usize>) -> impl Iterator<Item = i64> {
        let (least, width, bytes) = (self.least, self.width, &self.bytes[..]);
        let filled = !u64::MAX.unbounded_shl(8 * width as u32);
        rows.map(move |row| {
            let word = bytes[row * width..]
                .first_chunk()
                .map_or(0, |word| u64::from_le_bytes(*word));
            least.wrapping_add_unsigned(word & filled)
        })
    }
}

impl Packed {
    /// These rows of a column, in this order.
    pub fn new(column: &ArrayRef, rows: &UInt32Array) -> Result<Self> {
        let (data, order) = (column.to_data(), rows.values());
        // An interval is a struct, which need not be aligned as an integer is.
        let width = data
            .data_type()
            .primitive_width()
            .filter(|_| !matches!(data.data_type(), DataType::Interval(_)));
        let lanes = match width {
            Some(4) => vec![Lane::new::<i32>(&data, order, i64::from)],
            Some(8) => vec![Lane::new::<i64>(&data, order, i64::from)],
            Some(16) => vec![
                Lane::new(&data, order, |value: i128| value as i64),
                Lane::new(&data, order, |value: i128| (value >> i64::BITS) as i64),
            ],
            _ => return Ok(Self::Plain(take_rows(column, rows)?)),
        };
        let nulls = data.nulls().map(|nulls| {
            order
                .iter()
                .map(|&row| nulls.is_valid(row as usize))
                .collect()
        });
        Ok(Self::Numbers(Numbers {
            data_type: data.data_type().clone(),
            lanes,
            nulls,
        }))
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Numbers(Numbers { lanes, nulls, .. }) => lanes
                .iter()
                .map(|lane| lane.bytes.len())
                .chain(nulls.iter().map(|nulls| nulls.len() / 8))
                .sum(),
            Self::Plain(column) => column.get_array_memory_size(),
        }
    }

    /// About what each row of some columns takes unpacked.
    pub fn row_bytes(columns: &[Self], rows: usize) -> Vec<usize> {
        let (mut alike, mut bytes) = (0, vec![0; rows]);
        for column in columns {
            match column {
                Self::Numbers(numbers) => {
                    alike += numbers.data_type.primitive_width().unwrap_or_default()
                }
                Self::Plain(column) if let Some(texts) = column.as_string_opt::<i32>() => {
                    alike += size_of::<i32>();
                    bytes
                        .iter_mut()
                        .zip(texts.offsets().lengths())
                        .for_each(|(bytes, length)| *bytes += length);
                }
                Self::Plain(column) => {
                    alike += column.get_array_memory_size().div_ceil(rows.max(1))
                }
            }
        }
        bytes.iter_mut().for_each(|bytes| *bytes += alike);
        bytes
    }

    /// One array of slices of columns, which were all of one type.
    pub fn unpack<'a>(slices: impl Iterator<Item = (&'a Self, Range<usize>)>) -> Result<ArrayRef> {
        let (mut plain, mut numbers) = (Vec::new(), Vec::new());
        for (column, rows) in slices {
            match column {
                Self::Plain(column) => plain.push(column.slice(rows.start, rows.len())),
                Self::Numbers(column) => numbers.push((column, rows)),
            }
        }
        let Some((Numbers { data_type, .. }, _)) = numbers.first() else {
            return joined(&plain);
        };
        let values = match data_type.primitive_width() {
            Some(4) => unpack_lanes(&numbers, |lanes, rows| {
                lanes[0].values(rows).map(|value| value as i32)
            }),
            Some(8) => unpack_lanes(&numbers, |lanes, rows| lanes[0].values(rows)),
            _ => unpack_lanes(&numbers, |lanes, rows| {
                let halves = lanes[0].values(rows.clone()).zip(lanes[1].values(rows));
                halves.map(|(low, high)| i128::from(high) << i64::BITS | i128::from(low as u64))
            }),
        };
        let mut nulls = NullBufferBuilder::new(0);
        for (column, rows) in &numbers {
            match &column.nulls {
                Some(own) => nulls.append_buffer(&own.slice(rows.start, rows.len())),
                None => nulls.append_n_non_nulls(rows.len()),
            }
        }
        let array = ArrayData::builder(data_type.clone())
            .len(nulls.len())
            .add_buffer(values)
            .nulls(nulls.finish());
        Ok(make_array(array.build()?))
    }
}

#[inline(never)]
fn unpack_lanes<'a, T: ArrowNativeType, I: Iterator<Item = T>>(
    slices: &[(&'a Numbers, Range<usize>)],
    values: impl Fn(&'a [Lane], Range<usize>) -> I,
) -> Buffer {
    let mut all = Vec::with_capacity(slices.iter().map(|(_, rows)| rows.len()).sum());
    slices
        .iter()
        .for_each(|(column, rows)| all.extend(values(&column.lanes, rows.clone())));
    all.into()
}

/// The least and the greatest.
#[inline(always)]
pub fn bounds<T: Copy + Ord>(mut values: impl Iterator<Item = T>) -> Option<(T, T)> {
    let first = values.next()?;
    Some(values.fold((first, first), |(least, most), value| {
        (least.min(value), most.max(value))
    }))
}

pub(crate) fn joined<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>) -> Result<ArrayRef> {
    concat(
        &columns
            .into_iter()
            .map(AsRef::as_ref)
            .collect::<Vec<&dyn Array>>(),
    )
}

pub(crate) fn take_rows(column: &ArrayRef, rows: &UInt32Array) -> Result<ArrayRef> {
    match column
        .as_string_opt()
        .and_then(|texts| take_texts(texts, rows.values()))
    {
        Some(texts) => Ok(Arc::new(texts)),
        None => take(column, rows, None),
    }
}
