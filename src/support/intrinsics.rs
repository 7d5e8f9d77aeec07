//! CPU instructions for the audit's hot path that stable Rust has no portable function for.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{
    _MM_HINT_T0, _mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_or_si128, _mm_prefetch,
    _mm_set1_epi8,
};

const CACHE_LINE_BYTES: usize = 64;

/// Starts loading `line_count` cache lines from `address`, which need not be valid.
#[inline(always)]
pub fn prefetch_lines<T>(address: *const T, line_count: usize) {
    for index in 0..line_count {
        let _line = address.wrapping_byte_add(index * CACHE_LINE_BYTES);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: x86-64 always has SSE, and a prefetch never faults.
        unsafe {
            _mm_prefetch::<_MM_HINT_T0>(_line.cast());
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a prefetch never faults, and changes no register or memory.
        unsafe {
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) _line.addr(), options(nomem, nostack, preserves_flags));
        }
    }
}

/// Returns the index of the first byte of `chunk` that is one of `needles`.
#[inline(always)]
pub fn find_in_chunk(chunk: &[u8; 16], needles: [u8; 2]) -> Option<usize> {
    #[cfg(target_arch = "x86_64")]
    {
        // SAFETY: x86-64 always has SSE2, and the unaligned load reads the 16 bytes of `chunk`.
        let mask = unsafe {
            let bytes = _mm_loadu_si128(chunk.as_ptr().cast());
            let first = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(needles[0] as i8));
            let second = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(needles[1] as i8));
            _mm_movemask_epi8(_mm_or_si128(first, second))
        };
        (mask != 0).then_some(mask.trailing_zeros() as usize)
    }
    #[cfg(not(target_arch = "x86_64"))]
    find_in_chunk_portably(chunk, needles)
}

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn find_in_chunk_portably(chunk: &[u8; 16], needles: [u8; 2]) -> Option<usize> {
    const ONES: u128 = u128::from_le_bytes([1; 16]);
    let match_byte = |needle: u8| {
        let differences = u128::from_le_bytes(*chunk) ^ (ONES * u128::from(needle));
        differences.wrapping_sub(ONES) & !differences
    };
    let mask = (match_byte(needles[0]) | match_byte(needles[1])) & (ONES << 7);
    (mask != 0).then_some(mask.trailing_zeros() as usize / 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunk_search_matches_linear_search() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let chunk: [u8; 16] = std::array::from_fn(|_| random.u8(..) & 0b1100_0111);
            let needles = [(); 2].map(|()| random.u8(..) & 0b1100_0111);
            let expected = chunk.iter().position(|byte| needles.contains(byte));
            assert_eq!(find_in_chunk(&chunk, needles), expected);
            assert_eq!(find_in_chunk_portably(&chunk, needles), expected);
        }
    }
}
