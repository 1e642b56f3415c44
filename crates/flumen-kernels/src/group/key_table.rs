//! Assigns a dense group id to each distinct row of some key columns.
//!
//! Each column becomes one or two integers, its *parts*: a number its own bits, and a text its id in
//! a table of that column's texts. [`PackedKeys`] then numbers the tuples of parts.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BooleanArray, UInt32Array, make_array, new_empty_array,
};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Float64Type, UInt64Type};
use arrow::error::Result;

use super::packed_keys::PackedKeys;
use super::shared_keys::SharedGroupKeys;
use crate::select::take_rows;

type KeyPart = ScalarBuffer<u64>;

/// How a column's values become parts.
#[derive(Debug)]
enum KeyEncoding {
    Text(SharedGroupKeys),
    Boolean,
    Float,
    /// The bits of any type of this many bytes. A value of 16 bytes has a part for each half.
    Bits(usize),
}

#[derive(Debug)]
struct KeyColumn {
    data_type: DataType,
    encoding: KeyEncoding,
    /// Set once the column has had a null. A null text has an id like any other.
    nulls: Option<NullEncoding>,
}

#[derive(Debug)]
struct NullEncoding {
    /// The index of the part that is 1 for a null, among the parts that follow all values.
    flag: usize,
    /// What a null has in the parts of its value. It is a value of the column where there is one,
    /// so that those parts need no more bits.
    fillers: Vec<u64>,
}

/// Assigns an id to each distinct key, counting up from 0. Nulls are equal, and so are the two
/// zeros of floats. With no columns, all rows have the same key.
#[derive(Debug)]
pub struct KeyTable {
    columns: Vec<KeyColumn>,
    tuples: PackedKeys,
}

impl KeyTable {
    /// A table for keys of these types, or `None` if one is nested or otherwise unusual.
    pub fn new(types: impl IntoIterator<Item = DataType>) -> Option<Self> {
        Some(Self {
            columns: types
                .into_iter()
                .map(KeyColumn::new)
                .collect::<Option<_>>()?,
            tuples: PackedKeys::default(),
        })
    }

    /// The table of a text column's own values. [`number`](Self::number) takes `UInt64` ids from it
    /// in place of that column's texts, and must be given every id that it assigns.
    pub fn texts(&self, column: usize) -> Option<&SharedGroupKeys> {
        match &self.columns[column].encoding {
            KeyEncoding::Text(texts) => Some(texts),
            _ => None,
        }
    }

    /// A single text column needs no tuples, since the ids of its texts are those of the keys.
    fn only_texts(&self) -> Option<&SharedGroupKeys> {
        (self.columns.len() == 1).then(|| self.texts(0))?
    }

    fn all_texts(&self) -> impl Iterator<Item = &SharedGroupKeys> {
        (0..self.columns.len()).filter_map(|column| self.texts(column))
    }

    /// The number of distinct keys.
    pub fn count(&self) -> usize {
        match self.only_texts() {
            Some(texts) => texts.lock().texts.count(),
            None => self.tuples.count(),
        }
    }

    /// The memory that the table takes. [`take`](Self::take) needs it to be under 2 GiB.
    pub fn bytes(&self) -> usize {
        let texts = self.all_texts().map(|texts| texts.lock().texts.bytes());
        self.tuples.bytes() + texts.sum::<usize>()
    }

    /// Replaces `ids` by the id of each of `rows` keys. New keys get ids in the order in which they
    /// occur.
    pub fn number(&mut self, keys: &[ArrayRef], rows: usize, ids: &mut Vec<usize>) {
        if let Some(texts) = self.only_texts() {
            return number_texts(texts, &keys[0], ids);
        }
        let mut parts = Vec::new();
        let nullable = self.columns.iter().filter(|column| column.nulls.is_some());
        let mut null_flags = vec![KeyPart::default(); nullable.count()];
        for (column, values) in self.columns.iter_mut().zip(keys) {
            let mut own = column.parts(values);
            column.mark_nulls(values, &mut own, &mut null_flags);
            parts.extend(own);
        }
        parts.extend(null_flags);
        self.tuples.number(&parts, rows, ids);
    }

    /// Takes out the keys, in the order of their ids. New ids start from 0 again.
    pub fn take(&mut self) -> Result<Vec<ArrayRef>> {
        if let Some(texts) = self.only_texts() {
            return Ok(vec![Arc::new(texts.lock().take())]);
        }
        let mut parts = std::mem::take(&mut self.tuples).into_parts();
        if parts.is_empty() {
            let types = self.columns.iter().map(|column| &column.data_type);
            return Ok(types.map(new_empty_array).collect());
        }
        let null_flags = parts.split_off(self.columns.iter().map(KeyColumn::part_count).sum());
        let mut keys = Vec::new();
        for column in &mut self.columns {
            let own = parts.drain(..column.part_count()).collect();
            let nulls = column.nulls.take().map(|nulls| &null_flags[nulls.flag]);
            let nulls = nulls.map(|flags| flags.iter().map(|&flag| flag == 0).collect());
            keys.push(column.array(own, nulls)?);
        }
        Ok(keys)
    }
}

impl KeyColumn {
    fn new(data_type: DataType) -> Option<Self> {
        let encoding = match &data_type {
            DataType::Utf8 => KeyEncoding::Text(SharedGroupKeys::default()),
            DataType::Boolean => KeyEncoding::Boolean,
            DataType::Float64 => KeyEncoding::Float,
            // An interval is a struct, which need not be aligned as an integer is.
            DataType::Float16 | DataType::Float32 | DataType::Interval(_) => return None,
            other => KeyEncoding::Bits(other.primitive_width().filter(|&bytes| bytes <= 16)?),
        };
        Some(Self {
            data_type,
            encoding,
            nulls: None,
        })
    }

    fn part_count(&self) -> usize {
        match self.encoding {
            KeyEncoding::Bits(16) => 2,
            _ => 1,
        }
    }

    fn parts(&self, values: &ArrayRef) -> Vec<KeyPart> {
        let part = match &self.encoding {
            KeyEncoding::Text(_) if let Some(ids) = values.as_primitive_opt::<UInt64Type>() => {
                ids.values().clone()
            }
            KeyEncoding::Text(texts) => {
                let mut ids = Vec::new();
                number_texts(texts, values, &mut ids);
                Vec::from_iter(ids.into_iter().map(|id| id as u64)).into()
            }
            KeyEncoding::Boolean => values.as_boolean().values().iter().map(u64::from).collect(),
            KeyEncoding::Float => {
                let floats = values.as_primitive::<Float64Type>().values().iter();
                let bits = |&float: &f64| if float == 0.0 { 0 } else { float.to_bits() };
                floats.map(bits).collect()
            }
            KeyEncoding::Bits(1) => to_part(values, |value: i8| value as u64),
            KeyEncoding::Bits(2) => to_part(values, |value: i16| value as u64),
            KeyEncoding::Bits(4) => to_part(values, |value: i32| value as u64),
            KeyEncoding::Bits(8) => {
                let data = values.to_data();
                KeyPart::new(data.buffers()[0].clone(), data.offset(), data.len())
            }
            KeyEncoding::Bits(_) => {
                let low = to_part(values, |value: i128| value as u64);
                let high = to_part(values, |value: i128| (value >> u64::BITS) as u64);
                return vec![low, high];
            }
        };
        vec![part]
    }

    /// Sets the column's entry of `null_flags` if it has ever had a null, and gives all nulls the
    /// same `parts`.
    fn mark_nulls(&mut self, values: &ArrayRef, parts: &mut [KeyPart], flags: &mut Vec<KeyPart>) {
        if matches!(self.encoding, KeyEncoding::Text(_)) {
            return;
        }
        let Some(nulls) = values.nulls().filter(|nulls| nulls.null_count() > 0) else {
            if let Some(encoding) = &self.nulls {
                flags[encoding.flag] = vec![0; values.len()].into();
            }
            return;
        };
        let encoding = self.nulls.get_or_insert_with(|| {
            let row = nulls.valid_indices().next().unwrap_or(0);
            flags.push(KeyPart::default());
            NullEncoding {
                flag: flags.len() - 1,
                fillers: parts.iter().map(|part| part[row]).collect(),
            }
        });
        let is_null: KeyPart = nulls.iter().map(|is_valid| u64::from(!is_valid)).collect();
        for (part, &filler) in parts.iter_mut().zip(&encoding.fillers) {
            let fill = |(&value, &is_null): (&u64, &u64)| if is_null == 0 { value } else { filler };
            *part = part.iter().zip(is_null.iter()).map(fill).collect();
        }
        flags[encoding.flag] = is_null;
    }

    /// The inverse of [`parts`](Self::parts).
    fn array(&self, mut parts: Vec<Vec<u64>>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let low = parts.remove(0);
        let rows = low.len();
        let values = match &self.encoding {
            KeyEncoding::Text(texts) => {
                let texts: ArrayRef = Arc::new(texts.lock().take());
                let ids = UInt32Array::from_iter_values(low.iter().map(|&id| id as u32));
                return take_rows(&texts, &ids);
            }
            KeyEncoding::Boolean => {
                let values = low.iter().map(|&value| value != 0).collect();
                return Ok(Arc::new(BooleanArray::new(values, nulls)));
            }
            KeyEncoding::Bits(1) => Buffer::from_iter(low.iter().map(|&value| value as u8)),
            KeyEncoding::Bits(2) => Buffer::from_iter(low.iter().map(|&value| value as u16)),
            KeyEncoding::Bits(4) => Buffer::from_iter(low.iter().map(|&value| value as u32)),
            KeyEncoding::Float | KeyEncoding::Bits(8) => low.into(),
            KeyEncoding::Bits(_) => {
                let join = |(&low, &high)| i128::from(high) << u64::BITS | i128::from(low);
                let halves = low.iter().zip(&parts[0]);
                Vec::from_iter(halves.map::<i128, _>(join)).into()
            }
        };
        let array = ArrayData::builder(self.data_type.clone())
            .len(rows)
            .add_buffer(values)
            .nulls(nulls);
        Ok(make_array(array.build()?))
    }
}

fn to_part<T: ArrowNativeType>(values: &ArrayRef, part: impl Fn(T) -> u64) -> KeyPart {
    let data = values.to_data();
    let values = &data.buffer::<T>(0)[..data.len()];
    values.iter().map(|&value| part(value)).collect()
}

/// The ids of a column that holds either texts, or their ids already.
fn number_texts(texts: &SharedGroupKeys, values: &ArrayRef, ids: &mut Vec<usize>) {
    match values.as_primitive_opt::<UInt64Type>() {
        Some(known) => {
            ids.clear();
            ids.extend(known.values().iter().map(|&id| id as usize));
        }
        None => texts.lock().texts.number(values.as_string(), ids),
    }
}
