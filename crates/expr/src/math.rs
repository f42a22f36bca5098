//! Elementary functions that give the same bits on every CPU and at every SIMD level.
//!
//! They use only operations that IEEE 754 rounds exactly, fuse none of them, and choose between
//! values rather than branch, so a loop over them vectorises under `dispatch!`.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

/// ln 2 in two parts. The first has nine bits, so its product with any exponent is exact.
const LN_2: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];

/// Adding this rounds a small number to an integer, and leaves that integer in the low bits.
const ROUNDER: f32 = (3 << 22) as f32;

/// eˣ, within 1.1 ulp.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Beyond these bounds the result is zero or infinity anyway.
    let x = x.clamp(-105.0, 89.0);
    let rounded = x * LOG2_E + ROUNDER;
    let n = rounded - ROUNDER;
    let r = x - n * LN_2[0] - n * LN_2[1];
    let square = r * r;
    // Taylor's series, in pairs of terms to shorten the chain of dependent operations.
    let high = (1.0 / 24.0 + r * (1.0 / 120.0)) + square * (1.0 / 720.0 + r * (1.0 / 5040.0));
    let series = 1.0 + (r + square * ((0.5 + r * (1.0 / 6.0)) + square * high));
    // 2ⁿ itself may be out of range, but its two halves are not.
    let n = rounded.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
    series * power_of_two(n >> 1) * power_of_two(n - (n >> 1))
}

#[inline(always)]
fn power_of_two(n: i32) -> f32 {
    f32::from_bits(((n + 127) as u32) << 23)
}

/// The natural logarithm, within 1.1 ulp.
#[inline(always)]
pub fn ln(x: f32) -> f32 {
    let (normal, shift) = if x < f32::MIN_POSITIVE { (x * power_of_two(23), 23) } else { (x, 0) };
    // normal = 2ⁿ (1 + f), with 1 + f from √½ to √2.
    let n = normal.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32 >> 23;
    let f = f32::from_bits(normal.to_bits().wrapping_sub((n as u32) << 23)) - 1.0;
    let n = (n - shift) as f32;
    // ln(1 + f) = 2 atanh(s), arranged so that rounding touches only the small terms.
    let s = f / (2.0 + f);
    let z = s * s;
    let series = z * (2.0 / 3.0 + z * (2.0 / 5.0 + z * (2.0 / 7.0 + z * (2.0 / 9.0))));
    let half_square = 0.5 * f * f;
    let result = s * (half_square + series) + n * LN_2[1] - half_square + f + n * LN_2[0];
    let at_edge = if x == 0.0 { f32::NEG_INFINITY } else { x };
    let result = if x > 0.0 && x < f32::INFINITY { result } else { at_edge };
    if x < 0.0 { f32::NAN } else { result }
}

/// ln(1 + x), within 1.6 ulp however small `x` is.
#[inline(always)]
pub fn ln_1p(x: f32) -> f32 {
    let sum = 1.0 + x;
    let lost = (x - (sum - 1.0)) / sum;
    ln(sum) + if lost.is_nan() { 0.0 } else { lost }
}

/// 1 / (1 + e⁻ˣ), within 3 ulp where that is a normal number.
#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// ln(1 + eˣ), within 3 ulp.
#[inline(always)]
pub fn softplus(x: f32) -> f32 {
    max(x, 0.0) + ln_1p(exp(-x.abs()))
}

/// The hyperbolic tangent, within 4 ulp.
#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    let z = x * x;
    let high = 17.0 / 315.0 - z * (62.0 / 2835.0 - z * (1382.0 / 155925.0));
    let series = x - x * z * (1.0 / 3.0 - z * (2.0 / 15.0 - z * high));
    // Beyond the bound, the result is 1 anyway.
    let decay = exp(-2.0 * min(x.abs(), 10.0));
    if z < 0.125 { series } else { ((1.0 - decay) / (1.0 + decay)).copysign(x) }
}

/// The lesser of two numbers, or `a` if either is NaN; see [`max`].
#[inline(always)]
pub fn min(a: f32, b: f32) -> f32 {
    if b < a { b } else { a }
}

/// The greater of two numbers, or `a` if either is NaN. Unlike [`f32::max`], it is one
/// instruction, and settles which zero comes back.
#[inline(always)]
pub fn max(a: f32, b: f32) -> f32 {
    if b > a { b } else { a }
}
