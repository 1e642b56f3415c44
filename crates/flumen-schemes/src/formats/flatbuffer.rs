//! Reads tables in the FlatBuffers encoding, for metadata that no library describes. The
//! `flatbuffers` crate does that only through generated code or `unsafe`.
//!
//! A table starts with the distance back to its *vtable*, which has the place of each field within
//! the table. A field that is absent has its default, which is zero for all that are read here.

use flumen_base::{Error, Result};

/// A table, whose fields are numbered from 0 in the order of its schema.
#[derive(Clone, Copy)]
pub(super) struct FlatTable<'a> {
    buffer: &'a [u8],
    start: usize,
}

impl<'a> FlatTable<'a> {
    pub fn root(buffer: &'a [u8]) -> Result<Self> {
        let start = follow(buffer, 0)?;
        Ok(Self { buffer, start })
    }

    /// The little-endian bytes of a scalar field.
    pub fn scalar<const N: usize>(&self, field: usize) -> Result<[u8; N]> {
        match self.place_of(field)? {
            Some(place) => bytes_at(self.buffer, place),
            None => Ok([0; N]),
        }
    }

    /// The bytes of a string field.
    pub fn string(&self, field: usize) -> Result<&'a [u8]> {
        let Some((start, len)) = self.vector(field)? else {
            return Ok(&[]);
        };
        self.buffer.get(start..start + len).ok_or_else(damaged)
    }

    /// A field that is a table, and must be present.
    pub fn table(&self, field: usize) -> Result<Self> {
        let start = follow(self.buffer, self.place_of(field)?.ok_or_else(damaged)?)?;
        Ok(Self { start, ..*self })
    }

    /// A field that is a vector of tables.
    pub fn tables(&self, field: usize) -> Result<Vec<Self>> {
        let (first, len) = self.vector(field)?.unwrap_or_default();
        let table = |index| {
            let start = follow(self.buffer, first + size_of::<u32>() * index)?;
            Ok(Self { start, ..*self })
        };
        (0..len).map(table).collect()
    }

    /// Where a vector's elements start, and how many they are.
    fn vector(&self, field: usize) -> Result<Option<(usize, usize)>> {
        let Some(place) = self.place_of(field)? else {
            return Ok(None);
        };
        let start = follow(self.buffer, place)?;
        let len = u32::from_le_bytes(bytes_at(self.buffer, start)?);
        Ok(Some((start + size_of::<u32>(), len as usize)))
    }

    fn place_of(&self, field: usize) -> Result<Option<usize>> {
        let distance = i32::from_le_bytes(bytes_at(self.buffer, self.start)?);
        let vtable = self.start.checked_add_signed(-(distance as isize));
        let vtable = vtable.ok_or_else(damaged)?;
        let entry = |at| bytes_at(self.buffer, vtable + at).map(u16::from_le_bytes);
        // The vtable starts with its own size and the table's.
        let at = size_of::<u16>() * (2 + field);
        if at >= usize::from(entry(0)?) {
            return Ok(None);
        }
        let offset = usize::from(entry(at)?);
        Ok((offset > 0).then_some(self.start + offset))
    }
}

/// The place that the relative offset at `place` leads to.
fn follow(buffer: &[u8], place: usize) -> Result<usize> {
    Ok(place + u32::from_le_bytes(bytes_at(buffer, place)?) as usize)
}

fn bytes_at<const N: usize>(buffer: &[u8], place: usize) -> Result<[u8; N]> {
    let bytes = buffer.get(place..).and_then(<[u8]>::first_chunk);
    bytes.copied().ok_or_else(damaged)
}

fn damaged() -> Error {
    Error::data("its metadata points outside itself")
}
