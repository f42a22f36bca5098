//! Converting between `f16` and `f32` at vector speed.

#![cfg_attr(target_arch = "x86_64", expect(unsafe_code, reason = "no portable library has F16C"))]

use half::f16;
use half::slice::HalfFloatSliceExt;
use tensorwood_base::simd::Level;

/// Fills `to` from `from`, which is as long.
pub(super) fn widen(level: Level, to: &mut [f32], from: &[f16]) {
    let done = match level {
        // SAFETY: the level proves AVX-512.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(_) => unsafe { x86::widen_512(to, from) },
        // SAFETY: this CPU has F16C.
        #[cfg(target_arch = "x86_64")]
        _ if is_x86_feature_detected!("f16c") => unsafe { x86::widen_256(to, from) },
        _ => 0,
    };
    from[done..].convert_to_f32_slice(&mut to[done..]);
}

/// Fills `to` from `from`, which is as long.
pub(super) fn narrow(level: Level, to: &mut [f16], from: &[f32]) {
    let done = match level {
        // SAFETY: the level proves AVX-512.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(_) => unsafe { x86::narrow_512(to, from) },
        // SAFETY: this CPU has F16C.
        #[cfg(target_arch = "x86_64")]
        _ if is_x86_feature_detected!("f16c") => unsafe { x86::narrow_256(to, from) },
        _ => 0,
    };
    to[done..].convert_from_f32_slice(&from[done..]);
}

/// `half` has these instructions too, but makes a call for each vector. Each gives the number of
/// elements that it has done.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{
        __m256, __m512, _MM_FROUND_TO_NEAREST_INT as NEAREST, _mm256_cvtph_ps, _mm256_cvtps_ph,
        _mm512_cvtph_ps, _mm512_cvtps_ph,
    };
    use std::iter::zip;
    use std::mem::transmute;

    use bytemuck::cast;
    use half::f16;

    use crate::kernel::rows::read_ahead;

    macro_rules! conversions {
        ($($feature:literal, $lanes:literal in $Vector:ty: $widen:ident by $up:ident, $narrow:ident by $down:ident;)*) => {$(
            #[target_feature(enable = $feature)]
            pub fn $widen(to: &mut [f32], from: &[f16]) -> usize {
                for (to, from) in zip(to.as_chunks_mut::<$lanes>().0, from.as_chunks::<$lanes>().0) {
                    read_ahead(from, 0, 1);
                    // SAFETY: the vector is as large as the array, and any bits are numbers.
                    *to = unsafe { transmute::<$Vector, [f32; $lanes]>($up(cast(*from))) };
                }
                from.len() / $lanes * $lanes
            }

            #[target_feature(enable = $feature)]
            pub fn $narrow(to: &mut [f16], from: &[f32]) -> usize {
                for (to, from) in zip(to.as_chunks_mut::<$lanes>().0, from.as_chunks::<$lanes>().0) {
                    read_ahead(to, 0, 1);
                    // SAFETY: as above.
                    *to = cast($down::<NEAREST>(unsafe { transmute::<[f32; $lanes], $Vector>(*from) }));
                }
                from.len() / $lanes * $lanes
            }
        )*};
    }

    conversions! {
        "f16c", 8 in __m256: widen_256 by _mm256_cvtph_ps, narrow_256 by _mm256_cvtps_ph;
        "avx512f", 16 in __m512: widen_512 by _mm512_cvtph_ps, narrow_512 by _mm512_cvtps_ph;
    }
}
