//! Decodes the columns that a Python worker has written into Arrow arrays.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array,
    DurationMicrosecondArray, Float64Array, Int64Array, ListArray, RecordBatch, StringArray,
    StructArray, Time64NanosecondArray, TimestampMicrosecondArray, UInt32Array, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::kernels::cast_utils::parse_decimal;
use arrow::compute::{filter, interleave, take};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Decimal128Type, Field};
use flumen_base::{Error, Result};
use flumen_graph::FieldType;
use flumen_schemes::{decimal_type, widen_array};

use super::format::{BodySpan, ColumnPart, EPOCH_ORDINAL, EncodedColumn, EncodedFields, NULL_PICK};
use crate::types::{batch_of, conform_column, field_type, normal_type};

/// Decodes `count` rows from the fields, as JSON, and the body of a `BodyWriter` in Python.
pub fn decode_rows(fields: &str, body: &[u8], count: usize) -> Result<RecordBatch> {
    let decoder = BodyDecoder {
        body,
        declared: &BTreeMap::new(),
        given: None,
    };
    decoder.rows(
        &serde_json::from_str(fields).map_err(Error::internal)?,
        count,
    )
}

pub(crate) struct BodyDecoder<'a> {
    pub(crate) body: &'a [u8],
    /// The step's `types`.
    pub(crate) declared: &'a BTreeMap<String, FieldType>,
    /// The rows that the function was given, and the one that each result came from.
    pub(crate) given: Option<(&'a RecordBatch, &'a UInt32Array)>,
}

impl BodyDecoder<'_> {
    pub(crate) fn rows(&self, encoded: &EncodedFields, count: usize) -> Result<RecordBatch> {
        let mut fields = Vec::new();
        let mut columns = Vec::new();
        for (name, column) in encoded {
            let is_text = self.declared.get(name) == Some(&FieldType::Text);
            let column = self.column(name, column, is_text)?;
            fields.push(Field::new(name, column.data_type().clone(), true));
            columns.push(column);
        }
        batch_of(fields.into(), columns, count)
    }

    /// With `is_text`, each number becomes text by itself. If the numbers first met in one type,
    /// their text would depend on which others share their batch.
    fn column(&self, name: &str, column: &EncodedColumn, is_text: bool) -> Result<ArrayRef> {
        let convert = |values: ArrayRef| {
            if is_text && values.data_type().is_numeric() {
                return widen_array(&values, &DataType::Utf8);
            }
            Ok(values)
        };
        match column {
            EncodedColumn::Values { parts, picks } => {
                let mut arrays = Vec::new();
                for part in parts {
                    arrays.push(match part {
                        ColumnPart::Decimal { data, separator } if is_text => {
                            self.texts(*data, *separator)?
                        }
                        _ => convert(self.part(name, part)?)?,
                    });
                }
                match picks {
                    Some(picks) => self.mixed(name, arrays, span_of(self.body, *picks)?),
                    None => arrays.pop().ok_or_else(garbled),
                }
            }
            EncodedColumn::Unchanged { unchanged } => convert(self.of_parents(*unchanged)?),
            EncodedColumn::PartlyChanged {
                given,
                changed,
                is_given,
            } => {
                let picks = span_of(self.body, *is_given)?;
                let is_given: BooleanArray = picks.iter().map(|&pick| Some(pick == 1)).collect();
                let given = convert(filter(&self.of_parents(*given)?, &is_given)?)?;
                let changed = self.column(name, changed, is_text)?;
                self.mixed(name, vec![changed, given], picks)
            }
        }
    }

    /// For each result, its parent's value in the given column at this position.
    fn of_parents(&self, position: usize) -> Result<ArrayRef> {
        let (rows, parents) = self.given.ok_or_else(garbled)?;
        let values = take(rows.column(position), parents, None)?;
        widen_array(&values, &normal_type(values.data_type()))
    }

    /// The values that `picks` choose from `parts`, in the type that holds them all.
    fn mixed(&self, name: &str, mut parts: Vec<ArrayRef>, picks: &[u8]) -> Result<ArrayRef> {
        if parts.is_empty() {
            return Ok(new_null_array(&DataType::Null, picks.len()));
        }
        let is_declared = self.declared.contains_key(name);
        let mut data_type = DataType::Null;
        for part in &parts {
            data_type = field_type(name, &data_type, part.data_type(), is_declared)?;
        }
        for part in &mut parts {
            *part = conform_column(name, part, &data_type)?;
        }
        pick_values(parts, picks)
    }

    fn part(&self, name: &str, part: &ColumnPart) -> Result<ArrayRef> {
        let ints = |span: &BodySpan| decode_ints(self.body, *span);
        let offsets = |lengths: &BodySpan| -> Result<OffsetBuffer<i32>> {
            Ok(OffsetBuffer::from_lengths(
                ints(lengths)?.map(|length| length as usize),
            ))
        };
        Ok(match part {
            ColumnPart::Bool { data } => {
                let bytes = span_of(self.body, *data)?.iter();
                Arc::new(bytes.map(|&byte| Some(byte != 0)).collect::<BooleanArray>())
            }
            ColumnPart::Int { data } => Arc::new(Int64Array::from_iter_values(ints(data)?)),
            ColumnPart::Float { data } => {
                let floats = ints(data)?.map(|bits| f64::from_bits(bits as u64));
                Arc::new(Float64Array::from_iter_values(floats))
            }
            ColumnPart::Text { data, separator } => self.texts(*data, *separator)?,
            ColumnPart::Decimal { data, separator } => {
                let texts: Vec<&str> = self.text(*data)?.split(*separator).collect();
                decimals(name, &texts)?
            }
            ColumnPart::Bytes { data, lengths } => {
                let bytes = span_of(self.body, *data)?;
                Arc::new(BinaryArray::try_new(offsets(lengths)?, bytes.into(), None)?)
            }
            ColumnPart::Date { data } => {
                let days = ints(data)?.map(|ordinal| (ordinal - EPOCH_ORDINAL) as i32);
                Arc::new(Date32Array::from_iter_values(days))
            }
            ColumnPart::Timestamp { data, zone } => {
                let times = TimestampMicrosecondArray::from_iter_values(ints(data)?);
                Arc::new(times.with_timezone_opt(zone.as_deref()))
            }
            ColumnPart::Time { data } => {
                let nanoseconds = ints(data)?.map(|microseconds| microseconds * 1000);
                Arc::new(Time64NanosecondArray::from_iter_values(nanoseconds))
            }
            ColumnPart::Duration { data } => {
                Arc::new(DurationMicrosecondArray::from_iter_values(ints(data)?))
            }
            ColumnPart::List { items, lengths } => {
                let items = self.column(name, items, false)?;
                let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
                Arc::new(ListArray::try_new(item, offsets(lengths)?, items, None)?)
            }
            ColumnPart::Struct { fields, count } => {
                // `types` does not apply to a member that has the name of a field.
                let members = BodyDecoder {
                    body: self.body,
                    declared: &BTreeMap::new(),
                    given: None,
                };
                Arc::new(StructArray::from(members.rows(fields, *count)?))
            }
        })
    }

    fn texts(&self, span: BodySpan, separator: char) -> Result<ArrayRef> {
        let texts: Vec<&str> = self.text(span)?.split(separator).collect();
        Ok(Arc::new(StringArray::from(texts)))
    }

    fn text(&self, span: BodySpan) -> Result<&str> {
        str::from_utf8(span_of(self.body, span)?).map_err(|_| garbled())
    }
}

/// For each pick, the next value of the part that it names, or a null. The parts have one type.
fn pick_values(mut parts: Vec<ArrayRef>, picks: &[u8]) -> Result<ArrayRef> {
    let null_part = parts.len();
    parts.push(new_null_array(parts[0].data_type(), 1));
    let mut taken = vec![0; null_part];
    let mut positions = Vec::with_capacity(picks.len());
    for &pick in picks {
        if pick == NULL_PICK {
            positions.push((null_part, 0));
        } else {
            let part = usize::from(pick);
            positions.push((part, taken[part]));
            taken[part] += 1;
        }
    }
    let parts: Vec<&dyn Array> = parts.iter().map(AsRef::as_ref).collect();
    Ok(interleave(&parts, &positions)?)
}

/// Decimals with as many places as the one that has the most.
fn decimals(name: &str, texts: &[&str]) -> Result<ArrayRef> {
    let mut whole_digits = 0;
    let mut places = 0;
    let mut fewest_places = usize::MAX;
    for text in texts {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        whole_digits = whole_digits.max(whole.trim_start_matches(['-', '0']).len());
        places = places.max(fraction.len());
        fewest_places = fewest_places.min(fraction.len());
    }
    // Two batches with different places meet in the longest type. The type must be the same if
    // those values fall into one batch.
    if fewest_places < places {
        whole_digits =
            whole_digits.max(usize::from(DECIMAL128_MAX_PRECISION).saturating_sub(places));
    }
    let Some(DataType::Decimal128(precision, scale)) = decimal_type(whole_digits, places) else {
        let message = format!(
            "the numbers of the field `{name}` need more than {DECIMAL128_MAX_PRECISION} digits"
        );
        return Err(Error::operation(message).with_hint("round them, or return floats"));
    };
    let mut values = Vec::with_capacity(texts.len());
    for text in texts {
        let value = parse_decimal::<Decimal128Type>(text, precision, scale).map_err(|_| {
            Error::operation(format!("the field `{name}` holds the decimal `{text}`"))
                .with_hint("return None for it, or floats")
        })?;
        values.push(value);
    }
    let decimals = Decimal128Array::from(values);
    Ok(Arc::new(
        decimals.with_precision_and_scale(precision, scale)?,
    ))
}

pub(crate) fn span_of(body: &[u8], BodySpan(start, end): BodySpan) -> Result<&[u8]> {
    body.get(start..end).ok_or_else(garbled)
}

pub(crate) fn decode_ints(body: &[u8], span: BodySpan) -> Result<impl Iterator<Item = i64>> {
    let (words, _) = span_of(body, span)?.as_chunks();
    Ok(words.iter().map(|word| i64::from_ne_bytes(*word)))
}

fn garbled() -> Error {
    Error::internal("rows from Python are garbled")
}
