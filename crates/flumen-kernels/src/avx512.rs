//! Detection of the AVX-512 instructions that permute and compress bytes.

/// A token that exists only if the processor has AVX-512 F, BW, VL, VBMI and VBMI2, with BMI1,
/// PCLMULQDQ and POPCNT. The processors that slow down for wide vectors lack VBMI2.
#[derive(Clone, Copy)]
pub(crate) struct Avx512(());

impl Avx512 {
    #[inline]
    pub fn detect() -> Option<Self> {
        let supported = crate::avx2::Avx2::detect().is_some()
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vbmi")
            && is_x86_feature_detected!("avx512vbmi2");
        supported.then_some(Self(()))
    }
}

/// The index of each of a vector's bytes.
pub(crate) const BYTE_INDICES: [u8; 64] = {
    let mut indices = [0; 64];
    let mut index = 0;
    while index < indices.len() {
        indices[index] = index as u8;
        index += 1;
    }
    indices
};

/// Loads 64 bytes.
#[inline]
#[target_feature(enable = "avx512f")]
#[allow(unsafe_code)]
pub(crate) fn load(bytes: &[u8; 64]) -> std::arch::x86_64::__m512i {
    // SAFETY: the array has 64 bytes, and this load needs no alignment.
    unsafe { std::arch::x86_64::_mm512_loadu_si512(bytes.as_ptr().cast()) }
}
