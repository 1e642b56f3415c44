//! Binary files that are a series of sections, each after its length.

/// The bytes that a section takes besides its own.
pub const LENGTH_BYTES: usize = size_of::<u64>();

/// Appends a section to a file.
pub fn add_section(file: &mut Vec<u8>, section: &[u8]) {
    file.extend((section.len() as u64).to_le_bytes());
    file.extend_from_slice(section);
}

/// The sections of a file, up to any that is cut short.
pub fn sections(mut file: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = file.split_first_chunk()?;
        let (section, rest) = rest.split_at_checked(u64::from_le_bytes(*length) as usize)?;
        file = rest;
        Some(section)
    })
}
