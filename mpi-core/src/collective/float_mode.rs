//! The floating-point controls of a thread: rounding, and what becomes of tiny numbers.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use std::arch::asm;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode(u64);

#[cfg(target_arch = "x86_64")]
pub fn current() -> Mode {
    /// The rest of MXCSR records exceptions that have happened.
    const CONTROLS: u32 = !0x3f;
    let (mut sse, mut x87) = (0u32, 0u16);
    // SAFETY: each instruction stores one register in a variable of its size.
    unsafe {
        asm!("stmxcsr [{}]", "fnstcw [{}]", in(reg) &raw mut sse, in(reg) &raw mut x87, options(nostack))
    };
    Mode(u64::from(sse & CONTROLS) | u64::from(x87) << 32)
}

#[cfg(target_arch = "x86_64")]
fn set(mode: Mode) {
    let (sse, x87) = (mode.0 as u32, (mode.0 >> 32) as u16);
    // SAFETY: the values were read from these registers. Only reduction kernels do floating-point
    // arithmetic under them, and those are meant to follow the program's mode.
    unsafe {
        asm!("ldmxcsr [{}]", "fldcw [{}]", in(reg) &raw const sse, in(reg) &raw const x87, options(nostack))
    };
}

#[cfg(target_arch = "aarch64")]
pub fn current() -> Mode {
    let controls;
    // SAFETY: it reads a register.
    unsafe { asm!("mrs {}, fpcr", out(reg) controls, options(nomem, nostack)) };
    Mode(controls)
}

#[cfg(target_arch = "aarch64")]
fn set(mode: Mode) {
    // SAFETY: as on x86-64.
    unsafe { asm!("msr fpcr, {}", in(reg) mode.0, options(nostack)) };
}

/// Elsewhere the service thread keeps the mode that the program had at `MPI_Init`.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub fn current() -> Mode {
    Mode(0)
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn set(_: Mode) {}

/// Runs `work` in `mode`, if one is given.
#[inline]
pub fn with<R>(mode: Option<Mode>, work: impl FnOnce() -> R) -> R {
    let Some((mode, own)) = mode.map(|mode| (mode, current())).filter(|(mode, own)| mode != own)
    else {
        return work();
    };
    set(mode);
    let result = work();
    set(own);
    result
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[test]
    fn work_runs_in_the_given_mode_and_the_threads_own_comes_back() {
        const FLUSH_TO_ZERO: u64 = 1 << 15;
        let halve = || black_box(black_box(f64::MIN_POSITIVE) * black_box(0.5)).to_bits();
        assert_eq!(with(Some(Mode(current().0 | FLUSH_TO_ZERO)), halve), 0);
        assert_ne!(halve(), 0);
    }
}
