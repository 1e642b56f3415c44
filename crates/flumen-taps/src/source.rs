//! Bytes that can be read at any offset.

use flumen_base::{Error, Result};

/// An open file, which any number of threads may read at once.
pub trait Source: Send + Sync {
    /// Its length in bytes.
    fn size(&self) -> u64;

    /// Fills `buffer` with the bytes from `offset` on. Reading past [`size`](Self::size) is an error.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()>;
}

impl Source for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        check_range(offset, buffer.len(), self.size())?;
        buffer.copy_from_slice(&self[offset as usize..][..buffer.len()]);
        Ok(())
    }
}

pub(crate) fn check_range(offset: u64, length: usize, size: u64) -> Result<()> {
    if offset
        .checked_add(length as u64)
        .is_none_or(|end| end > size)
    {
        return Err(Error::data(format!(
            "{length} bytes at offset {offset} lie past its end, at {size}"
        )));
    }
    Ok(())
}

/// The error for a file that is no longer the one that was listed.
pub(crate) fn changed(how: &str) -> Error {
    Error::io(format!("it {how} during the run"))
        .with_hint("run again; `settle` leaves out files that are still arriving")
}
