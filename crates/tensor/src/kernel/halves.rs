//! Converting between `f16` and `f32` at vector speed.

#![cfg_attr(target_arch = "x86_64", expect(unsafe_code, reason = "no portable library has F16C"))]

use half::f16;
use half::slice::HalfFloatSliceExt;

/// Fills `to` from `from`, which is as long.
pub(super) fn widen(to: &mut [f32], from: &[f16]) {
    let mut done = 0;
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("f16c") {
        // SAFETY: this CPU has F16C.
        done += unsafe { f16c::widen(to, from) };
    }
    from[done..].convert_to_f32_slice(&mut to[done..]);
}

/// Fills `to` from `from`, which is as long.
pub(super) fn narrow(to: &mut [f16], from: &[f32]) {
    let mut done = 0;
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("f16c") {
        // SAFETY: this CPU has F16C.
        done += unsafe { f16c::narrow(to, from) };
    }
    to[done..].convert_from_f32_slice(&from[done..]);
}

/// `half` has these instructions too, but makes a call for each vector. Each gives the number of
/// elements that it has done.
#[cfg(target_arch = "x86_64")]
mod f16c {
    use std::arch::x86_64::{_MM_FROUND_TO_NEAREST_INT, _mm256_cvtph_ps, _mm256_cvtps_ph};
    use std::iter::zip;

    use bytemuck::cast;
    use half::f16;

    #[target_feature(enable = "f16c")]
    pub fn widen(to: &mut [f32], from: &[f16]) -> usize {
        for (to, &from) in zip(to.as_chunks_mut::<8>().0, from.as_chunks::<8>().0) {
            *to = cast(_mm256_cvtph_ps(cast(from)));
        }
        from.len() / 8 * 8
    }

    #[target_feature(enable = "f16c")]
    pub fn narrow(to: &mut [f16], from: &[f32]) -> usize {
        for (to, &from) in zip(to.as_chunks_mut::<8>().0, from.as_chunks::<8>().0) {
            *to = cast(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(from)));
        }
        from.len() / 8 * 8
    }
}
