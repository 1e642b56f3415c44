//! Columns that are held for a while, with each number in as few bytes as its column's range needs.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::interleave;
use arrow::datatypes::{ArrowNativeType, DataType};
use arrow::error::Result;

use crate::pick_texts;

const WORD: usize = size_of::<u64>();

/// One of several columns, and one of its rows.
pub type Place = (usize, usize);

pub(crate) enum Packed {
    /// Of any type of 4, 8 or 16 bytes. The last has a lane for each half.
    Numbers {
        data_type: DataType,
        lanes: Vec<Lane>,
        nulls: Option<NullBuffer>,
    },
    Plain(ArrayRef),
}

/// Integers as their distances from the least.
pub(crate) struct Lane {
    least: i64,
    width: usize,
    /// The bits of a word that `width` bytes fill.
    filled: u64,
    /// With room after the last distance, so that each can be written and read as a word.
    bytes: Vec<u8>,
}

impl Lane {
    fn new(values: impl ExactSizeIterator<Item = i64> + Clone) -> Self {
        let (least, most) =
            values.clone().fold((i64::MAX, i64::MIN), |(least, most), value| (least.min(value), most.max(value)));
        let width = WORD - most.abs_diff(least).leading_zeros() as usize / 8;
        let mut bytes = vec![0; values.len() * width + WORD];
        for (row, value) in values.enumerate() {
            bytes[row * width..][..WORD].copy_from_slice(&value.wrapping_sub(least).to_le_bytes());
        }
        Self { least, width, filled: !u64::MAX.unbounded_shl(8 * width as u32), bytes }
    }

    #[inline(always)]
    fn value(&self, row: usize) -> i64 {
        let word = self.bytes[row * self.width..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
        self.least.wrapping_add_unsigned(word & self.filled)
    }
}

impl Packed {
    /// These rows of a column, in this order.
    pub fn new(column: &ArrayRef, rows: &[Place]) -> Result<Self> {
        let picked = pick_plain(&[column.as_ref()], rows)?;
        let data = picked.to_data();
        // An interval is a struct, which need not be aligned as an integer is.
        let width = data.data_type().primitive_width().filter(|_| !matches!(data.data_type(), DataType::Interval(_)));
        let lanes = match width {
            Some(4) => vec![Lane::new(words::<i32>(&data).iter().map(|&value| value.into()))],
            Some(8) => vec![Lane::new(words::<i64>(&data).iter().copied())],
            Some(16) => {
                let pairs = words::<i64>(&data).as_chunks::<2>().0;
                [0, 1].map(|half| Lane::new(pairs.iter().map(move |pair| pair[half]))).into()
            }
            _ => return Ok(Self::Plain(picked)),
        };
        Ok(Self::Numbers { data_type: data.data_type().clone(), lanes, nulls: data.nulls().cloned() })
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Numbers { lanes, nulls, .. } => {
                lanes.iter().map(|lane| lane.bytes.len()).chain(nulls.iter().map(|nulls| nulls.len() / 8)).sum()
            }
            Self::Plain(column) => column.get_array_memory_size(),
        }
    }

    /// The values at `places`, of columns that were all of one type.
    pub fn pick(columns: &[&Self], places: &[Place]) -> Result<ArrayRef> {
        let (mut plain, mut lanes, mut nulls) = (Vec::new(), Vec::new(), Vec::new());
        for column in columns {
            match column {
                Self::Plain(column) => plain.push(column.as_ref()),
                Self::Numbers { lanes: own, nulls: valid, .. } => {
                    lanes.push(&own[..]);
                    nulls.push(valid.as_ref());
                }
            }
        }
        let Some(Self::Numbers { data_type, .. }) = columns.first() else { return pick_plain(&plain, places) };
        let values = match data_type.primitive_width() {
            Some(4) => gather(places, |column, row| lanes[column][0].value(row) as i32),
            Some(8) => gather(places, |column, row| lanes[column][0].value(row)),
            _ => gather(places, |column, row| {
                let halves = [0, 1].map(|half| lanes[column][half].value(row).to_ne_bytes());
                i128::from_ne_bytes(std::array::from_fn(|byte| halves[byte / WORD][byte % WORD]))
            }),
        };
        let is_valid = |&(column, row): &Place| nulls[column].is_none_or(|nulls| nulls.is_valid(row));
        let nulls = nulls.iter().any(Option::is_some).then(|| places.iter().map(is_valid).collect());
        Ok(make_array(ArrayData::builder(data_type.clone()).len(places.len()).add_buffer(values).nulls(nulls).build()?))
    }
}

/// The bytes of a new array of numbers, as integers.
fn words<T: ArrowNativeType>(numbers: &ArrayData) -> &[T] {
    numbers.buffers()[0].typed_data()
}

#[inline(never)]
fn gather<T: ArrowNativeType>(places: &[Place], value: impl Fn(usize, usize) -> T) -> Buffer {
    places.iter().map(|&(column, row)| value(column, row)).collect::<Vec<T>>().into()
}

fn pick_plain(columns: &[&dyn Array], places: &[Place]) -> Result<ArrayRef> {
    let texts: Option<Vec<_>> = columns.iter().map(|column| column.as_string_opt()).collect();
    match texts.and_then(|texts| pick_texts(&texts, places)) {
        Some(texts) => Ok(Arc::new(texts)),
        None => interleave(columns, places),
    }
}
