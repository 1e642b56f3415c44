//! The numbers of the rows that have been deleted from a file.

use flumen_base::{Error, Result};
use flumen_taps::{Address, Taps};
use roaring::RoaringTreemap;
use uuid::Uuid;

use super::actions::{VectorDescriptor, resolve};

/// What a bitmap in the portable format starts with.
const MAGIC: [u8; 4] = 1_681_511_377_u32.to_le_bytes();
/// The length of a UUID in Z85.
const UUID_CHARS: usize = 20;

pub(super) fn deleted_rows(
    vector: &VectorDescriptor,
    table: &Address,
    taps: &Taps,
) -> Result<RoaringTreemap> {
    let text = &vector.path_or_inline_dv;
    let bytes = match vector.storage_type.as_str() {
        "i" => z85::decode(text).map_err(|_| damaged())?,
        "p" => read_stored(vector, &resolve(table, text)?, taps)?,
        "u" => {
            let split = text.split_at_checked(text.len().saturating_sub(UUID_CHARS));
            let (folder, uuid) = split.ok_or_else(damaged)?;
            let uuid = z85::decode(uuid)
                .ok()
                .and_then(|bytes| Uuid::from_slice(&bytes).ok());
            let name = format!("deletion_vector_{}.bin", uuid.ok_or_else(damaged)?);
            read_stored(
                vector,
                &resolve(table, &format!("./{folder}/{name}"))?,
                taps,
            )?
        }
        _ => return Err(damaged()),
    };
    let bitmap = bytes.strip_prefix(&MAGIC).ok_or_else(damaged)?;
    match RoaringTreemap::deserialize_from(bitmap) {
        Ok(rows) if rows.len() == vector.cardinality => Ok(rows),
        _ => Err(damaged()),
    }
}

/// In its file, a vector lies between its size and its checksum.
fn read_stored(vector: &VectorDescriptor, file: &Address, taps: &Taps) -> Result<Vec<u8>> {
    let missing = || Error::io(format!("its deletion vector `{}` is missing", file.name()));
    let listed = taps.stat(file)?.ok_or_else(missing)?;
    let start = vector.offset.unwrap_or(1);
    let length = u64::from(vector.size_in_bytes) + 8;
    if start.saturating_add(length) > listed.size {
        return Err(damaged());
    }
    let mut bytes = vec![0; length as usize];
    taps.open(&listed)?.read_at(start, &mut bytes)?;
    let (bitmap, checksum) = bytes[4..].split_at(vector.size_in_bytes as usize);
    if checksum != crc32fast::hash(bitmap).to_be_bytes() {
        return Err(damaged());
    }
    Ok(bitmap.to_vec())
}

fn damaged() -> Error {
    Error::data("its deletion vector is damaged")
}
