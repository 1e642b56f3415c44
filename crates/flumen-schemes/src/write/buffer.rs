//! The buffering that encoders share.

use std::io::Write;

use flumen_base::Result;

/// An encoder writes its text out once it has this much, while the text is still in the cache.
pub(crate) const FLUSH_BYTES: usize = 256 << 10;

/// Writes out the contents of a buffer, and empties it.
pub(crate) fn drain(bytes: &mut Vec<u8>, out: &mut (dyn Write + Send)) -> Result<()> {
    out.write_all(bytes)?;
    bytes.clear();
    Ok(())
}
