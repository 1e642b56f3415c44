//! Checks the CRC-32 that a writer may give each page.
//!
//! The library reads a page's header and then its bytes, and is built without its own check.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use parquet::errors::{ParquetError, Result};

/// The checksums of the pages whose headers have been read and whose bytes have not.
#[derive(Default)]
pub(super) struct PageChecksums(Mutex<BTreeMap<u64, PageChecksum>>);

struct PageChecksum {
    len: usize,
    crc: u32,
}

impl PageChecksums {
    /// Remembers the checksum in the page header at `offset`, if it has one.
    pub fn note_header(&self, offset: u64, header: &[u8]) {
        let mut pending = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        pending.extend(parse(header).map(|checksum| (offset, checksum)));
    }

    /// Checks the bytes of the page at `offset` against the header before them.
    pub fn check(&self, offset: u64, page: &[u8]) -> Result<()> {
        let mut pending = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Some((&header, expected)) = pending.range(..offset).next_back() else {
            return Ok(());
        };
        if expected.len != page.len() {
            return Ok(());
        }
        let mut crc = flate2::Crc::new();
        crc.update(page);
        if crc.sum() != expected.crc {
            return Err(ParquetError::General("a page fails its checksum".into()));
        }
        pending.remove(&header);
        Ok(())
    }
}

/// A header starts with the page's type, its two sizes and its checksum. In Thrift's compact
/// protocol each is the byte 0x15, for "the next field, an i32", and then a zigzag varint.
fn parse(header: &[u8]) -> Option<PageChecksum> {
    let mut bytes = header.iter();
    let mut next_field = || {
        if *bytes.next()? != 0x15 {
            return None;
        }
        let mut zigzag = 0u32;
        for shift in (0..32).step_by(7) {
            let byte = bytes.next()?;
            zigzag |= u32::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                return Some((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
            }
        }
        None
    };
    let _page_type = next_field()?;
    let _uncompressed_len = next_field()?;
    Some(PageChecksum {
        len: next_field()? as usize,
        crc: next_field()?,
    })
}
