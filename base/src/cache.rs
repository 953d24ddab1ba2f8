//! Steering a processor's caches. Each instruction for it has a portable twin.

use std::sync::LazyLock;

pub const LINE: usize = 64;

/// Whether so many bytes would push most of what else is there out of the largest cache.
#[inline]
pub fn would_be_flooded(bytes: usize) -> bool {
    /// No question about less is worth reading a file for.
    const LEAST_BYTES: usize = 1 << 20;
    static LARGEST_BYTES: LazyLock<Option<usize>> = LazyLock::new(|| {
        let size = |index| {
            let path = format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size");
            let kibibytes = std::fs::read_to_string(path).ok()?;
            Some(kibibytes.trim_end().strip_suffix('K')?.parse::<usize>().ok()? << 10)
        };
        (0..).map_while(size).max()
    });
    bytes >= LEAST_BYTES && LARGEST_BYTES.is_some_and(|largest| bytes > largest / 2)
}

/// Starts to fetch a line for writing. Any address will do.
#[inline(always)]
pub fn claim(address: *const u8) {
    // SAFETY: a prefetch changes no state that a program can see, and never faults.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Copies to memory without bringing `to` into any cache. Later stores are ordered after it.
pub fn copy_past(to: &mut [u8], from: &[u8]) {
    assert_eq!(to.len(), from.len());
    let before = to.as_ptr().align_offset(LINE).min(to.len());
    let (head, rest) = to.split_at_mut(before);
    let (lines, tail) = rest.as_chunks_mut::<LINE>();
    let (source, source_tail) = from[before..].as_chunks::<LINE>();
    head.copy_from_slice(&from[..before]);
    tail.copy_from_slice(source_tail);
    #[cfg(not(target_arch = "x86_64"))]
    lines.copy_from_slice(source);
    // SAFETY: each move is within one line of each side, and `lines` is aligned. The fence comes
    // before anything else can touch them.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};
        for (line, source) in lines.iter_mut().zip(source) {
            let quarters = source.as_ptr().cast::<[__m128i; 4]>().read_unaligned();
            for (index, quarter) in quarters.into_iter().enumerate() {
                _mm_stream_si128(line.as_mut_ptr().cast::<__m128i>().add(index), quarter);
            }
        }
        _mm_sfence();
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_copy_past_the_caches_is_exact_at_any_alignment() {
        let from: Vec<u8> = (1..=255).cycle().take(400).collect();
        for (offset, len) in (0..70).flat_map(|offset| (0..260).map(move |len| (offset, len))) {
            let (mut to, mut expected) = ([0; 400], [0; 400]);
            copy_past(&mut to[offset..][..len], &from[3..][..len]);
            expected[offset..][..len].copy_from_slice(&from[3..][..len]);
            assert_eq!(to, expected);
        }
    }
}
