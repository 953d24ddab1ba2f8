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

/// The same for bytes that begin a line.
#[inline(always)]
pub fn claim_all(bytes: *const [u8]) {
    (0..bytes.len())
        .step_by(LINE)
        .for_each(|offset| claim(bytes.cast::<u8>().wrapping_add(offset)));
}

/// Keeps the processor from running ahead of this point, as it would even to a [`claim`].
#[inline(always)]
pub fn hold_back() {
    // SAFETY: every such processor has SSE2.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_lfence();
    }
    // SAFETY: it changes no state.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("isb", options(nostack, preserves_flags));
    }
}

/// `memmove`, for more than a few lines.
///
/// The C library may choose badly between vectors and the string instruction, above all for lines
/// that another core has. For a very long copy it has better ways than either.
///
/// # Safety
/// As for [`std::ptr::copy`].
#[inline]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if x86::LENGTHS.contains(&len) && from.addr().abs_diff(to.addr()) >= len {
        // SAFETY: the caller's promise, and they do not overlap.
        return unsafe { x86::copy_apart(from, to, len) };
    }
    // SAFETY: the caller's promise.
    unsafe { std::ptr::copy(from, to, len) }
}

/// Whether [`copy`] is very fast, but slow to start and unable to overlap with what comes before.
pub fn is_copying_by_string() -> bool {
    #[cfg(target_arch = "x86_64")]
    return *x86::MEANS == x86::Means::String;
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Whether a core reads another's lines more slowly from a few pages that are used over and over than
/// from many in turn. On Sapphire Rapids that takes up to 1.6 times as long.
pub fn prefers_pages_in_turn() -> bool {
    #[cfg(target_arch = "x86_64")]
    return *x86::MEANS == x86::Means::ClaimingVectors;
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// [`copy`] for slices of one length.
#[inline(always)]
pub fn copy_through(to: &mut [u8], from: &[u8]) {
    assert_eq!(to.len(), from.len());
    #[cfg(target_arch = "x86_64")]
    if x86::LENGTHS.contains(&to.len()) {
        // SAFETY: both have that many bytes, and one is borrowed uniquely.
        return unsafe { x86::copy_apart(from.as_ptr(), to.as_mut_ptr(), to.len()) };
    }
    to.copy_from_slice(from);
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__cpuid, __m256i};
    use std::mem::MaybeUninit;
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    pub const LENGTHS: std::ops::RangeInclusive<usize> = 2 << 10..=1 << 20;
    const STEP: usize = 2 * super::LINE;
    const CLAIMED_BYTES: usize = 4 * STEP;

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Means {
        Library,
        Vectors,
        /// They ask ahead for the lines that they will write, without which they lose to the string
        /// instruction on Intel's processors wherever those lines are in no near cache.
        ClaimingVectors,
        String,
    }

    pub static MEANS: LazyLock<Means> = LazyLock::new(|| {
        match is_x86_feature_detected!("avx2").then(|| __cpuid(0).ebx.to_le_bytes()).as_ref() {
            Some(b"Auth") => means_for_amd(__cpuid(1).eax),
            // Sapphire Rapids is the first to have it.
            Some(b"Genu") if is_x86_feature_detected!("avx512fp16") => Means::ClaimingVectors,
            _ => Means::Library,
        }
    });

    /// On Zen 3 the string instruction is a quarter slower than vectors when the data is in no near
    /// cache. On Zen 5 it is faster, and four times so where another chiplet has read the lines.
    fn means_for_amd(signature: u32) -> Means {
        const ZEN_5: u32 = 0x1a;
        let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
        if family >= ZEN_5 { Means::String } else { Means::Vectors }
    }

    /// # Safety
    /// As for [`std::ptr::copy_nonoverlapping`], with at least a few lines.
    #[inline(always)]
    pub unsafe fn copy_apart(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match IS_BY_STRING.load(Relaxed) {
                true => by_string(from, to, len),
                false => by_any_means(from, to, len),
            }
        }
    }

    /// Once that is known. Nothing overlaps with the string instruction, so each one around it counts.
    static IS_BY_STRING: AtomicBool = AtomicBool::new(false);

    #[inline(never)]
    unsafe fn by_any_means(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the caller's promise, and the processor has been asked.
        unsafe {
            match *MEANS {
                Means::Library => std::ptr::copy_nonoverlapping(from, to, len),
                Means::Vectors => by_vectors::<0>(from, to, len),
                Means::ClaimingVectors => by_vectors::<CLAIMED_BYTES>(from, to, len),
                Means::String => {
                    IS_BY_STRING.store(true, Relaxed);
                    by_string(from, to, len);
                }
            }
        }
    }

    /// Its stores come in any order, but all before any later one.
    #[inline(always)]
    unsafe fn by_string(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: it touches `len` bytes of each, and the direction flag is clear in Rust code.
        unsafe {
            std::arch::asm!(
                "rep movsb",
                inout("rsi") from => _, inout("rdi") to => _, inout("rcx") len => _,
                options(nostack, preserves_flags),
            );
        }
    }

    /// The two ends are copied apart, so that the rest is stored in whole lines.
    ///
    /// The processor fetches only so far ahead in each run of addresses, which is too little for
    /// lines from another chiplet. So three thirds are copied abreast. On Zen 3, halves and quarters
    /// gain as much, but are slower than one run between cores that share a cache.
    ///
    /// Unless `AHEAD` is 0, lines are claimed so many bytes before they are written.
    #[target_feature(enable = "avx2")]
    unsafe fn by_vectors<const AHEAD: usize>(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: every step lies within `len`.
        let step = |at: usize| unsafe {
            let vectors = from.add(at).cast::<[MaybeUninit<__m256i>; 4]>().read_unaligned();
            for (index, vector) in vectors.into_iter().enumerate() {
                to.add(at).cast::<MaybeUninit<__m256i>>().add(index).write_unaligned(vector);
                // Or the compiler would turn the stores round, or make the loop a call to `memcpy`.
                std::arch::asm!("", options(nostack, preserves_flags));
            }
        };
        let mut at = to.align_offset(super::LINE);
        if at != 0 {
            step(0);
        }
        let third = (len - at) / (3 * STEP) * STEP;
        let end = at + third;
        for at in (at..end).step_by(STEP) {
            if AHEAD != 0 && at + AHEAD < end {
                for run in [0, third, 2 * third] {
                    super::claim(to.wrapping_add(at + run + AHEAD));
                    super::claim(to.wrapping_add(at + run + AHEAD + super::LINE));
                }
            }
            step(at);
            step(at + third);
            step(at + 2 * third);
        }
        at += 3 * third;
        while at + STEP < len {
            step(at);
            at += STEP;
        }
        step(len - STEP);
    }

    #[test]
    fn the_means_follow_the_family() {
        let (zen_2, zen_3, zen_5) = (0x0083_0f10, 0x00a0_0f11, 0x00b0_0f21);
        let expected = [Means::Vectors, Means::Vectors, Means::String];
        assert_eq!([zen_2, zen_3, zen_5].map(means_for_amd), expected);
    }

    #[test]
    fn all_means_are_exact_on_any_processor_that_has_them() {
        use std::io::Write;
        if !is_x86_feature_detected!("avx2") {
            assert!(std::env::var_os("CI").is_none(), "this test needs AVX2");
            return writeln!(std::io::stderr(), "SKIPPED a test that needs AVX2").unwrap();
        }
        let from: Vec<u8> = (1..=251).cycle().take(1300).collect();
        for (start, len) in (0..70).flat_map(|start| (300..1230).map(move |len| (start, len))) {
            let expected = [&vec![0; start], &from[..len], &vec![0; 1300 - start - len]].concat();
            for copy in [by_vectors::<0>, by_vectors::<STEP>, by_string] {
                let mut to = vec![0; 1300];
                // SAFETY: both are long enough.
                unsafe { copy(from.as_ptr(), to[start..].as_mut_ptr(), len) };
                assert_eq!(to, expected, "{len} bytes to {start}");
            }
        }
    }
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
    fn a_long_copy_is_exact_at_any_alignment_and_overlap() {
        let original: Vec<u8> = (0..251).cycle().take(12_000).collect();
        for (to, len) in (0..70).chain(3990..4010).chain(8000..8070).zip(2040..) {
            for len in [len, len + 1500] {
                let (mut bytes, mut expected) = (original.clone(), original.clone());
                let start = bytes.as_mut_ptr();
                // SAFETY: both lie within the vector.
                unsafe { copy(start.add(4000), start.add(to), len) };
                expected.copy_within(4000..4000 + len, to);
                assert_eq!(bytes, expected, "{len} bytes to {to}");
            }
        }
    }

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
