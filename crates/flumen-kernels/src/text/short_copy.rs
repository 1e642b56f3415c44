//! Copies a string that is usually short, without calling `memcpy`.
//!
//! A copy of a constant `SHORT` bytes compiles to one or two vector moves. It also writes bytes
//! past the string's end, which the caller overwrites with the next string or cuts off. A longer
//! string, or one too near the end of its source, gets an ordinary copy.
#![allow(unsafe_code)]

/// Copies the first `len` bytes of `source` to the start of `target`, and may overwrite the rest
/// of its first `SHORT` bytes. Panics if `target` is too short for either.
#[inline(always)]
pub(crate) fn copy_short<const SHORT: usize>(target: &mut [u8], source: &[u8], len: usize) {
    // SAFETY: the slicing checks the length, and `target` is borrowed exclusively.
    unsafe { copy_short_raw::<SHORT>(|count| target[..count].as_mut_ptr(), source, len) }
}

/// [`copy_short`] for a target that may be uninitialised. `target` is told how many bytes will be
/// written, so that a caller who must check the bounds pays for only one check.
///
/// # Safety
///
/// `target` must return a pointer that is valid for writes of that many bytes, which is `SHORT` or
/// `len`. They must not overlap `source`.
#[inline(always)]
pub(crate) unsafe fn copy_short_raw<const SHORT: usize>(
    target: impl FnOnce(usize) -> *mut u8,
    source: &[u8],
    len: usize,
) {
    match source.first_chunk::<SHORT>() {
        // SAFETY: the caller guarantees room for `SHORT` bytes.
        Some(short) if len <= SHORT => unsafe { target(SHORT).cast::<[u8; SHORT]>().write(*short) },
        // SAFETY: the caller guarantees room for `len` bytes.
        _ => unsafe { copy_exact(target(len), &source[..len]) },
    }
}

/// Copies all of `text`. If this were inlined, the compiler would merge it with the short copy
/// into one call of `memcpy`.
///
/// # Safety
///
/// `target` must be valid for writes of `text.len()` bytes, which must not overlap `text`.
#[inline(never)]
unsafe fn copy_exact(target: *mut u8, text: &[u8]) {
    // SAFETY: the caller guarantees both conditions.
    unsafe { target.copy_from_nonoverlapping(text.as_ptr(), text.len()) }
}
