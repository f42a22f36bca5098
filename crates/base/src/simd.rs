//! Choosing vector instructions at run time.

pub use fearless_simd::Simd;

use crate::Cpu;

/// The instruction set that kernels use. Holding one proves that this CPU has it.
#[derive(Clone, Copy, Debug)]
pub enum Level {
    /// AVX-512, as Ice Lake and Zen 4 have it.
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    /// AVX2 with FMA.
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    /// Arm's NEON.
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
    /// Plain code, for any CPU.
    Scalar(fearless_simd::Fallback),
}

impl Level {
    /// The level of a [`Cpu`] made now, for work that cannot fail. A bad knob gives plain code
    /// here, and its error wherever a `Cpu` is made.
    #[inline]
    pub fn current() -> Self {
        Cpu::new(1).map_or(Self::Scalar(fearless_simd::Fallback::new()), Cpu::level)
    }

    /// The best level that this CPU has, up to the `simd` knob's `limit`.
    pub(crate) fn best(limit: &str) -> Self {
        let scalar = Self::Scalar(fearless_simd::Fallback::new());
        let detected = fearless_simd::Level::new();
        let vector = match limit {
            "scalar" => None,
            #[cfg(target_arch = "x86_64")]
            "auto" if detected.as_avx512().is_some() => detected.as_avx512().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            _ => detected.as_avx2().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            _ => detected.as_neon().map(Self::Neon),
            #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
            _ => None,
        };
        vector.unwrap_or(scalar)
    }

    /// `"avx512"`, `"avx2"`, `"neon"` or `"scalar"`.
    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
            Self::Scalar(_) => "scalar",
        }
    }
}

/// Asks for `items[index]` to be brought into cache. The index may be out of bounds.
#[inline(always)]
pub fn prefetch<T>(items: &[T], index: usize) {
    prefetch_address(items.as_ptr().wrapping_add(index));
}

/// How many bytes ahead of its use an array that is read straight through is asked for.
pub const PREFETCH_LEAD: usize = 4096;

/// Asks for the cache line at any address.
#[inline(always)]
#[cfg_attr(target_arch = "x86_64", expect(unsafe_code, reason = "there is no safe prefetch"))]
pub fn prefetch_address<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault, and every x86-64 CPU has the instruction.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

/// Compiles an expression for every [`Level`], and runs it at the given one with `simd` bound to
/// that level's token. Functions that it calls must be `#[inline(always)]` to share the level.
///
/// ```
/// use tensorwood_base::{Cpu, dispatch};
///
/// let mut values = [1, 2, 3];
/// dispatch!(Cpu::new(0)?.level(), _simd => values.iter_mut().for_each(|value| *value *= 2));
/// assert_eq!(values, [2, 4, 6]);
/// # Ok::<(), tensorwood_base::Error>(())
/// ```
#[macro_export]
macro_rules! dispatch {
    ($level:expr, $simd:ident => $work:expr) => {
        match $level {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Level::Avx512($simd) => $crate::dispatch!(@at $simd, $work),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Level::Avx2($simd) => $crate::dispatch!(@at $simd, $work),
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Level::Neon($simd) => $crate::dispatch!(@at $simd, $work),
            $crate::simd::Level::Scalar($simd) => $crate::dispatch!(@at $simd, $work),
        }
    };
    (@at $simd:ident, $work:expr) => {
        $crate::simd::Simd::vectorize($simd, #[inline(always)] || $work)
    };
}
