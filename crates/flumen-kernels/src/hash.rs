//! What the hashes of integers share.

/// 2⁶⁴ divided by the golden ratio. As a multiplier, it spreads consecutive numbers evenly.
pub(crate) const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;

/// The two halves of the whole product, mixed, so that every bit depends on all bits of both.
#[inline(always)]
pub(crate) fn folded_product(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> u64::BITS) as u64
}
