//! The form in which a table's values wait for tasks: each is a tag, and then its bytes.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryBuilder, BooleanBuilder, Float64Builder, Int64Builder, StringArray,
};
use flumen_base::{Error, Result};
use flumen_taps::{StoredFile, Taps};
use rusqlite::types::ValueRef;
use serde::{Deserialize, Serialize};

use crate::connector::{SegmentBatch, SegmentBatches};

const NULL: u8 = 0;
const INTEGER: u8 = 1;
const REAL: u8 = 2;
const TEXT: u8 = 3;
const BLOB: u8 = 4;

/// Appends a value.
pub(super) fn push_value(out: &mut Vec<u8>, value: ValueRef<'_>) {
    let mut push = |tag: u8, head: &[u8], rest: &[u8]| {
        out.push(tag);
        out.extend_from_slice(head);
        out.extend_from_slice(rest);
    };
    match value {
        ValueRef::Null => push(NULL, &[], &[]),
        ValueRef::Integer(int) => push(INTEGER, &int.to_le_bytes(), &[]),
        ValueRef::Real(float) => push(REAL, &float.to_le_bytes(), &[]),
        // SQLite has no value of 2 GiB or more.
        ValueRef::Text(text) => push(TEXT, &(text.len() as u32).to_le_bytes(), text),
        ValueRef::Blob(bytes) => push(BLOB, &(bytes.len() as u32).to_le_bytes(), bytes),
    }
}

/// Takes the first value off `bytes`.
fn take_value<'a>(bytes: &mut &'a [u8]) -> Option<ValueRef<'a>> {
    fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
        bytes.split_off(..N)?.try_into().ok()
    }
    Some(match *bytes.split_off_first()? {
        NULL => ValueRef::Null,
        INTEGER => ValueRef::Integer(i64::from_le_bytes(take(bytes)?)),
        REAL => ValueRef::Real(f64::from_le_bytes(take(bytes)?)),
        tag => {
            let length = u32::from_le_bytes(take(bytes)?) as usize;
            let value = bytes.split_off(..length)?;
            if tag == TEXT {
                ValueRef::Text(value)
            } else {
                ValueRef::Blob(value)
            }
        }
    })
}

/// The kind of array that a column's values go into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Storage {
    Int,
    Bool,
    Float,
    Bytes,
    /// Any value can be spelled as text.
    Text,
}

/// How a task reads one segment.
#[derive(Serialize, Deserialize)]
pub(super) struct SpoolPlan {
    pub(super) file: StoredFile,
    /// The offsets at which the segment's batches start, and then its end.
    pub(super) cuts: Vec<u64>,
    pub(super) columns: Vec<Storage>,
}

impl SpoolPlan {
    /// The batches of these `fields`, which ascend and have these `names`.
    pub(super) fn read(
        self,
        taps: &Taps,
        fields: Vec<usize>,
        names: Vec<String>,
    ) -> Result<SegmentBatches> {
        let file = taps.open_stored(&self.file)?;
        Ok(Box::new((1..self.cuts.len()).map(move |end| {
            let start = self.cuts[end - 1];
            let mut bytes = vec![0; (self.cuts[end] - start) as usize];
            file.read_at(start, &mut bytes)?;
            self.decode(&bytes, &fields, &names)
        })))
    }

    fn decode(&self, mut bytes: &[u8], fields: &[usize], names: &[String]) -> Result<SegmentBatch> {
        let size = bytes.len() as u64;
        let mut builders: Vec<Option<ValueBuilder>> = self.columns.iter().map(|_| None).collect();
        for &field in fields {
            builders[field] = Some(ValueBuilder::new(self.columns[field]));
        }
        let mut rows = 0;
        while !bytes.is_empty() {
            for builder in &mut builders {
                let value = take_value(&mut bytes)
                    .ok_or_else(|| Error::io("its temporary copy is damaged"))?;
                if let Some(builder) = builder {
                    builder.push(value)?;
                }
            }
            rows += 1;
        }
        let columns = builders.into_iter().flatten().zip(names);
        Ok(SegmentBatch {
            columns: columns
                .map(|(builder, name)| builder.finish(name))
                .collect::<Result<_>>()?,
            rows,
            bytes: size,
            numbers: None,
        })
    }
}

enum ValueBuilder {
    Int(Int64Builder),
    Bool(BooleanBuilder),
    Float(Float64Builder),
    Bytes(BinaryBuilder),
    Text(BinaryBuilder),
}

impl ValueBuilder {
    fn new(storage: Storage) -> Self {
        match storage {
            Storage::Int => Self::Int(Int64Builder::new()),
            Storage::Bool => Self::Bool(BooleanBuilder::new()),
            Storage::Float => Self::Float(Float64Builder::new()),
            Storage::Bytes => Self::Bytes(BinaryBuilder::new()),
            Storage::Text => Self::Text(BinaryBuilder::new()),
        }
    }

    /// The column's storage was chosen to hold all its values, so only a null matches no arm.
    fn push(&mut self, value: ValueRef<'_>) -> Result<()> {
        use ValueRef::{Blob, Integer, Real, Text};
        match (self, value) {
            (Self::Int(ints), Integer(int)) => ints.append_value(int),
            (Self::Int(ints), _) => ints.append_null(),
            (Self::Bool(bools), Integer(int)) => bools.append_value(int != 0),
            (Self::Bool(bools), _) => bools.append_null(),
            (Self::Float(floats), Real(float)) => floats.append_value(float),
            (Self::Float(floats), Integer(int)) => floats.append_value(int as f64),
            (Self::Float(floats), _) => floats.append_null(),
            (Self::Bytes(out) | Self::Text(out), Text(bytes) | Blob(bytes)) => {
                out.append_value(bytes)
            }
            (Self::Text(out), Integer(int)) => {
                write!(out, "{int}")?;
                out.append_value([]);
            }
            (Self::Text(out), Real(float)) => {
                write!(out, "{float}")?;
                out.append_value([]);
            }
            (Self::Bytes(out) | Self::Text(out), _) => out.append_null(),
        }
        Ok(())
    }

    fn finish(self, name: &str) -> Result<ArrayRef> {
        Ok(match self {
            Self::Int(mut ints) => Arc::new(ints.finish()),
            Self::Bool(mut bools) => Arc::new(bools.finish()),
            Self::Float(mut floats) => Arc::new(floats.finish()),
            Self::Bytes(mut bytes) => Arc::new(bytes.finish()),
            Self::Text(mut text) => {
                Arc::new(StringArray::try_from_binary(text.finish()).map_err(|_| {
                    Error::data(format!(
                        "the column `{name}` has a value that is not UTF-8 text"
                    ))
                    .with_hint("read it as bytes, with a `query` that casts it to `BLOB`")
                })?)
            }
        })
    }
}
