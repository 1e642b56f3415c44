//! Version 1 of Feather, which R and pandas wrote until 2020. Version 2 is Arrow's IPC file.
//!
//! Each column is one array with Arrow's buffers end to end: the null bits if any, then the offsets
//! if it is text, and then the values. A footer, described by `feather.fbs` in Apache Arrow, says
//! where they are. The wanted columns are therefore held in memory whole.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, RecordBatch, RecordBatchOptions, make_array};
use arrow::buffer::Buffer;
use arrow::compute::{TakeOptions, take};
use arrow::datatypes::{DataType, Schema, TimeUnit};
use flumen_base::{Error, Result};

use super::flatbuffer::FlatTable;
use crate::input::{Input, read_range};
use crate::types::field;

/// The bytes that a file starts and ends with.
pub(super) const FEATHER_MAGIC: &[u8; 4] = b"FEA1";

/// The footer of a file.
pub(super) struct FeatherFile {
    rows: usize,
    columns: Vec<FeatherColumn>,
    /// What the length of each buffer is rounded up to.
    alignment: usize,
}

struct FeatherColumn {
    name: String,
    values: FeatherArray,
    /// For a categorical column, the values that its own are indexes into.
    levels: Option<FeatherArray>,
}

struct FeatherArray {
    data_type: DataType,
    offset: u64,
    len: usize,
    has_nulls: bool,
    bytes: usize,
}

impl FeatherFile {
    pub fn open(file: &dyn Input) -> Result<Self> {
        let end = file.size().saturating_sub(8);
        let trailer = read_range(file, end, 8)?;
        let Some(len) = trailer
            .first_chunk()
            .filter(|_| trailer.ends_with(FEATHER_MAGIC))
        else {
            return Err(Error::data("its footer is missing"));
        };
        let len = u32::from_le_bytes(*len);
        let footer = read_range(file, end.wrapping_sub(len.into()), len as usize)?;
        let table = FlatTable::root(&footer)?;
        let columns = table.tables(2)?.into_iter().map(FeatherColumn::new);
        let version = i32::from_le_bytes(table.scalar(3)?);
        Ok(Self {
            rows: u64::from_le_bytes(table.scalar(1)?) as usize,
            columns: columns.collect::<Result<_>>()?,
            alignment: if version < 2 { 1 } else { 8 },
        })
    }

    pub fn schema(&self) -> Schema {
        let fields = self.columns.iter().map(|column| {
            let values = column.levels.as_ref().unwrap_or(&column.values);
            field(&column.name, values.data_type.clone())
        });
        Schema::new(fields.collect::<Vec<_>>())
    }

    /// Reads all the rows of the `wanted` columns.
    pub fn read(&self, file: &dyn Input, wanted: &[usize]) -> Result<RecordBatch> {
        let mut arrays = Vec::new();
        for column in wanted.iter().map(|column| &self.columns[*column]) {
            let mut array = column.values.read(file, self.alignment)?;
            if let Some(levels) = &column.levels {
                let checked = Some(TakeOptions { check_bounds: true });
                array = take(&levels.read(file, self.alignment)?, &array, checked)?;
            }
            arrays.push(array);
        }
        let schema = Arc::new(self.schema().project(wanted)?);
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        Ok(RecordBatch::try_new_with_options(schema, arrays, &options)?)
    }
}

impl FeatherColumn {
    fn new(column: FlatTable<'_>) -> Result<Self> {
        const CATEGORY: u8 = 1;
        const TIMESTAMP: u8 = 2;
        const DATE: u8 = 3;
        const TIME: u8 = 4;
        let mut values = FeatherArray::new(column.table(1)?)?;
        let mut levels = None;
        // A union takes two fields: the kind of its value, and the value.
        let [kind] = column.scalar(2)?;
        let details = column.table(3);
        match kind {
            CATEGORY => levels = Some(FeatherArray::new(details?.table(0)?)?),
            TIMESTAMP => {
                let details = details?;
                let zone = (!details.string(1)?.is_empty()).then(|| "UTC".into());
                values.data_type = DataType::Timestamp(time_unit(details)?, zone);
            }
            DATE => values.data_type = DataType::Date32,
            TIME if values.data_type == DataType::Int32 => {
                values.data_type = DataType::Time32(time_unit(details?)?);
            }
            TIME => values.data_type = DataType::Time64(time_unit(details?)?),
            _ => {}
        }
        Ok(Self {
            name: String::from_utf8_lossy(column.string(0)?).into(),
            values,
            levels,
        })
    }
}

fn time_unit(details: FlatTable<'_>) -> Result<TimeUnit> {
    match details.scalar(0)? {
        [0] => Ok(TimeUnit::Second),
        [1] => Ok(TimeUnit::Millisecond),
        [2] => Ok(TimeUnit::Microsecond),
        [3] => Ok(TimeUnit::Nanosecond),
        [other] => Err(Error::data(format!("a column has the time unit {other}"))),
    }
}

impl FeatherArray {
    fn new(array: FlatTable<'_>) -> Result<Self> {
        let data_type = match array.scalar(0)? {
            [0] => DataType::Boolean,
            [1] => DataType::Int8,
            [2] => DataType::Int16,
            [3] => DataType::Int32,
            [4] => DataType::Int64,
            [5] => DataType::UInt8,
            [6] => DataType::UInt16,
            [7] => DataType::UInt32,
            [8] => DataType::UInt64,
            [9] => DataType::Float32,
            [10] => DataType::Float64,
            [11] => DataType::Utf8,
            [12] => DataType::Binary,
            [17] => DataType::LargeUtf8,
            [18] => DataType::LargeBinary,
            [other] => return Err(Error::data(format!("a column has the type {other}"))),
        };
        let number = |field| array.scalar(field).map(u64::from_le_bytes);
        Ok(Self {
            data_type,
            offset: number(2)?,
            len: number(3)? as usize,
            has_nulls: number(4)? > 0,
            bytes: number(5)? as usize,
        })
    }

    fn read(&self, file: &dyn Input, alignment: usize) -> Result<ArrayRef> {
        let mut rest = Buffer::from(read_range(file, self.offset, self.bytes)?);
        let mut next_buffer = |len: usize| {
            let padded = len.checked_next_multiple_of(alignment);
            let padded = padded.filter(|padded| *padded <= rest.len());
            let padded = padded.ok_or_else(|| Error::data("a column is cut short"))?;
            let buffer = rest.slice_with_length(0, len);
            rest.advance(padded);
            Ok::<_, Error>(buffer)
        };
        let mut array = ArrayData::builder(self.data_type.clone()).len(self.len);
        if self.has_nulls {
            array = array.null_bit_buffer(Some(next_buffer(self.len.div_ceil(8))?));
        }
        let offset_width = match self.data_type {
            DataType::Utf8 | DataType::Binary => Some(size_of::<i32>()),
            DataType::LargeUtf8 | DataType::LargeBinary => Some(size_of::<i64>()),
            _ => None,
        };
        if let Some(width) = offset_width {
            let offsets = self.len.saturating_add(1).saturating_mul(width);
            array = array.add_buffer(next_buffer(offsets)?);
        }
        Ok(make_array(
            array.add_buffer(rest).align_buffers(true).build()?,
        ))
    }
}
