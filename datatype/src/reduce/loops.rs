//! One element-wise loop, compiled once for each instruction set.

use std::mem::MaybeUninit;

/// `(left, right, out, bytes)`. All three are valid for the bytes, which must be whole elements.
pub(super) type Loop = unsafe fn(*const u8, *const u8, *mut u8, usize);

/// What a loop does to two elements.
pub(super) trait Combine<T> {
    fn combine(left: T, right: T) -> T;
}

/// Ascending: a CPU that has one has those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Isa {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Isa {
    pub const ALL: &[Isa] = &[
        Isa::Portable,
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2,
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512,
    ];

    #[inline]
    pub fn best() -> Isa {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") {
                return Isa::Avx512;
            } else if has!("avx2") {
                return Isa::Avx2;
            }
        }
        Isa::Portable
    }

    pub const fn vectorised<T: Copy, C: Combine<T>>(self) -> Loop {
        match self {
            Isa::Portable => portable::<T, C>,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => avx2::<T, C>,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => avx512::<T, C>,
        }
    }
}

/// For elements that no vector unit handles.
#[inline(always)]
pub(super) unsafe fn plain<T: Copy, C: Combine<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    assert!(bytes.is_multiple_of(size_of::<T>()), "an operand ends inside an element");
    for i in 0..bytes / size_of::<T>() {
        // SAFETY: each has that many elements, and any bits are a valid `T`.
        unsafe {
            let result = C::combine(left.add(i).read_unaligned(), right.add(i).read_unaligned());
            out.add(i).write_unaligned(result);
        }
    }
}

/// The compiler vectorises a loop only if it can tell that the stores miss the loads, and an
/// operation in place defeats that. So results gather in a local batch, which becomes registers.
#[inline(always)]
unsafe fn portable<T: Copy, C: Combine<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) {
    const BATCH: usize = 128;
    if bytes == size_of::<T>() {
        // SAFETY: the same contract. The usual short vector is spared the set-up of two loops.
        return unsafe { plain::<T, C>(left, right, out, size_of::<T>()) };
    }
    let whole = bytes - bytes % BATCH;
    // SAFETY: each batch, and the rest, lie within `bytes`.
    unsafe {
        for at in (0..whole).step_by(BATCH) {
            let mut batch = MaybeUninit::<[u8; BATCH]>::uninit();
            plain::<T, C>(left.add(at), right.add(at), batch.as_mut_ptr().cast(), BATCH);
            out.add(at).cast::<MaybeUninit<[u8; BATCH]>>().write(batch);
            // Or the compiler would vectorise across batches, with gathers, where `out` is apart.
            std::arch::asm!("", options(nostack, preserves_flags));
        }
        plain::<T, C>(left.add(whole), right.add(whole), out.add(whole), bytes - whole);
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn avx2<T: Copy, C: Combine<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) {
    // SAFETY: the same contract.
    unsafe { portable::<T, C>(left, right, out, bytes) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
unsafe fn avx512<T: Copy, C: Combine<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) {
    // SAFETY: the same contract.
    unsafe { portable::<T, C>(left, right, out, bytes) }
}
