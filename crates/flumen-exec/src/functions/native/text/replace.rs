//! Replaces one text by another.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;
use datafusion::functions::string;
use flumen_base::{Error, Result};

use crate::functions::native::call::NativeCall;
use crate::functions::native::overload::Takes::Text;
use crate::functions::native::overload::{Gives, Overload, overload};
use crate::occurrences::Occurrences;

pub(in crate::functions::native) const OVERLOADS: &[Overload] = &[overload(
    "replace",
    &[Text, Text, Text],
    Gives::Text,
    replace,
)];

/// With two constants, all that lies between two occurrences is copied at once, whatever its rows.
fn replace(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let texts = call.texts(0).array;
    let old = call.constant_text(1);
    let new = call.constant_text(2);
    if call.arguments[1].len() != 1 || call.arguments[2].len() != 1 || old.is_empty() {
        return call.delegate(&string::replace(), DataType::Utf8);
    }
    let offsets = texts.value_offsets();
    let all = texts.value_data();
    let end = offsets[texts.len()] as usize;
    let mut copied = offsets[0] as usize;
    let mut bytes = Vec::with_capacity(end - copied);
    let mut starts = Vec::with_capacity(offsets.len());
    // Copies the bytes before `stop`, and notes where the rows up to `row` start.
    let mut copy = |bytes: &mut Vec<u8>, from: usize, stop: usize, row: usize| {
        let shift = (bytes.len() as i32).wrapping_sub(from as i32);
        let pending = offsets[starts.len()..row + 1].iter();
        starts.extend(pending.map(|start| start.wrapping_add(shift)));
        bytes.extend_from_slice(&all[from..stop]);
    };
    let too_long = || Error::data("`replace` makes more than 2 GiB of text for one batch");
    for occurrence in Occurrences::new(texts, old) {
        copy(&mut bytes, copied, occurrence.start, occurrence.row);
        bytes.extend_from_slice(new.as_bytes());
        copied = occurrence.start + old.len();
        if bytes.len() + (end - copied) > i32::MAX as usize {
            return Err(too_long());
        }
    }
    copy(&mut bytes, copied, end, texts.len());
    let starts = OffsetBuffer::new(starts.into());
    Ok(Arc::new(StringArray::try_new(
        starts,
        bytes.into(),
        call.nulls.clone(),
    )?))
}
