//! Compresses the columns of a sorted run or a bucket, with each number in as few bytes as its column's range
//! needs (frame-of-reference encoding).

use std::ops::Range;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, NullBufferBuilder, UInt32Array, make_array,
};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use arrow::error::Result;

use crate::bounds::bounds;
use crate::select::{concat_arrays, take_rows};

const WORD: usize = size_of::<u64>();

/// A column that is held for long, and then read a slice at a time.
pub enum PackedColumn {
    /// Values of a fixed width.
    Integers(PackedIntegers),
    /// Any other values, as they are.
    Plain(ArrayRef),
}

/// A column of any type whose values take 4, 8 or 16 bytes, treated as integers. Values of 16 bytes
/// have a lane for each half.
pub struct PackedIntegers {
    data_type: DataType,
    lanes: Vec<PackedLane>,
    nulls: Option<NullBuffer>,
}

/// Integers, stored as their distances from the smallest.
struct PackedLane {
    min: i64,
    /// The bytes that each distance takes, from 0 to 8.
    width: usize,
    /// The distances, and a spare word after them, so that each can be written and read as a word.
    bytes: Vec<u8>,
}

impl PackedLane {
    #[inline(never)]
    fn new<T: ArrowNativeType>(column: &ArrayData, rows: &[u32], lane: impl Fn(T) -> i64) -> Self {
        let values = &column.buffer::<T>(0)[..column.len()];
        let (min, max) = bounds(values.iter().map(|value| lane(*value))).unwrap_or_default();
        let width = WORD - max.abs_diff(min).leading_zeros() as usize / 8;
        let mut bytes = vec![0; rows.len() * width + WORD];
        if width > 0 {
            for (index, &row) in rows.iter().enumerate() {
                let distance = lane(values[row as usize]).wrapping_sub(min);
                bytes[index * width..index * width + WORD].copy_from_slice(&distance.to_le_bytes());
            }
        }
        Self { min, width, bytes }
    }

    #[inline(always)]
    fn values(&self, rows: Range<usize>) -> impl Iterator<Item = i64> {
        let min = self.min;
        let width = self.width;
        let bytes = &self.bytes[..];
        let filled = !u64::MAX.unbounded_shl(8 * width as u32);
        rows.map(move |row| {
            let word = bytes[row * width..]
                .first_chunk()
                .map_or(0, |word| u64::from_le_bytes(*word));
            min.wrapping_add_unsigned(word & filled)
        })
    }
}

impl PackedColumn {
    /// Packs the given rows of a column, in the given order.
    pub fn new(column: &ArrayRef, rows: &UInt32Array) -> Result<Self> {
        let data = column.to_data();
        let order = rows.values();
        // An interval is a struct, which need not be aligned as an integer is.
        let width = match data.data_type() {
            DataType::Interval(_) => None,
            other => other.primitive_width(),
        };
        let lanes = match width {
            Some(4) => vec![PackedLane::new::<i32>(&data, order, i64::from)],
            Some(8) => vec![PackedLane::new::<i64>(&data, order, i64::from)],
            Some(16) => vec![
                PackedLane::new(&data, order, |value: i128| value as i64),
                PackedLane::new(&data, order, |value: i128| (value >> i64::BITS) as i64),
            ],
            _ => return Ok(Self::Plain(take_rows(column, rows)?)),
        };
        let nulls = data.nulls().map(|nulls| {
            order
                .iter()
                .map(|&row| nulls.is_valid(row as usize))
                .collect()
        });
        Ok(Self::Integers(PackedIntegers {
            data_type: data.data_type().clone(),
            lanes,
            nulls,
        }))
    }

    /// The memory that the column takes.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Integers(PackedIntegers { lanes, nulls, .. }) => {
                let values: usize = lanes.iter().map(|lane| lane.bytes.len()).sum();
                values + nulls.as_ref().map_or(0, |nulls| nulls.len() / 8)
            }
            Self::Plain(column) => column.get_array_memory_size(),
        }
    }

    /// Estimates the size of each row of `columns` once it is unpacked.
    pub(super) fn row_bytes(columns: &[Self], rows: usize) -> Vec<usize> {
        let mut fixed_bytes = 0;
        let mut bytes = vec![0; rows];
        for column in columns {
            match column {
                Self::Integers(numbers) => {
                    fixed_bytes += numbers.data_type.primitive_width().unwrap_or_default()
                }
                Self::Plain(column) if let Some(texts) = column.as_string_opt::<i32>() => {
                    fixed_bytes += size_of::<i32>();
                    for (bytes, length) in bytes.iter_mut().zip(texts.offsets().lengths()) {
                        *bytes += length;
                    }
                }
                Self::Plain(column) => {
                    fixed_bytes += column.get_array_memory_size().div_ceil(rows.max(1))
                }
            }
        }
        for bytes in bytes.iter_mut() {
            *bytes += fixed_bytes;
        }
        bytes
    }

    /// Unpacks slices of columns of one type into a single array.
    pub fn unpack<'a>(slices: impl Iterator<Item = (&'a Self, Range<usize>)>) -> Result<ArrayRef> {
        let mut plain = Vec::new();
        let mut numbers = Vec::new();
        for (column, rows) in slices {
            match column {
                Self::Plain(column) => plain.push(column.slice(rows.start, rows.len())),
                Self::Integers(column) => numbers.push((column, rows)),
            }
        }
        let Some((PackedIntegers { data_type, .. }, _)) = numbers.first() else {
            return concat_arrays(&plain);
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
    slices: &[(&'a PackedIntegers, Range<usize>)],
    values: impl Fn(&'a [PackedLane], Range<usize>) -> I,
) -> Buffer {
    let mut all = Vec::with_capacity(slices.iter().map(|(_, rows)| rows.len()).sum());
    for (column, rows) in slices.iter() {
        all.extend(values(&column.lanes, rows.clone()));
    }
    all.into()
}
