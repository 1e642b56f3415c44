//! Open files, which are read by offset.

use std::io::{self, Write};

use flumen_base::{Error, Result};

/// An open file, which any number of threads may read at once.
pub trait Source: Send + Sync {
    /// The length in bytes.
    fn size(&self) -> u64;

    /// Fills `buffer` with the bytes from `offset` on. Reading past [`size`](Self::size) is an
    /// error.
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

/// Writes the whole of `source`.
pub(crate) fn copy_to(source: &dyn Source, writer: &mut impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 20];
    for offset in (0..source.size()).step_by(buffer.len()) {
        buffer.truncate((source.size() - offset) as usize);
        source.read_at(offset, &mut buffer)?;
        writer.write_all(&buffer)?;
    }
    Ok(())
}

/// Fails if a read would go past the end of a file.
pub(crate) fn check_range(offset: u64, length: usize, size: u64) -> Result<()> {
    let end = offset.checked_add(length as u64);
    if end.is_none_or(|end| end > size) {
        return Err(Error::data(format!(
            "{length} bytes at offset {offset} lie past its end, at {size}"
        )));
    }
    Ok(())
}

/// The error for a file that is no longer as it was listed. `how` is a verb such as "shrank".
pub(crate) fn changed_error(how: &str) -> Error {
    Error::io(format!("it {how} during the run"))
        .with_hint("run again; `settle` leaves out files that are still arriving")
}
