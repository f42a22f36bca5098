//! The exponential, and functions made of it.

use std::f64::consts::{LN_2, LOG2_E};

use super::polynomials::EXP;
use super::real::{bias, either, ln_2, max, min, rounder};
use super::{Arithmetic, Truth, ln_1p};

/// Writes x as n ln 2 + r. Gives n + `offset` in the low bits of an integer, and r.
#[inline(always)]
fn reduce<T: Arithmetic>(x: T, offset: T) -> (T::Bits, T) {
    let shift = rounder::<T>() + offset;
    let rounded = x.mul_add(T::of(LOG2_E), shift);
    let (n, [high, low]) = (rounded - shift, ln_2::<T>());
    (rounded.bits(), n.mul_add(-low, n.mul_add(-high, x)))
}

/// eʳ − 1, for an r from [`reduce`].
#[inline(always)]
fn growth<T: Arithmetic>(r: T) -> T {
    (r * r).mul_add(EXP.at(r), r)
}

#[inline(always)]
fn with_exponent_field<T: Arithmetic>(field: T::Bits) -> T {
    T::of_bits(field << T::FRACTION_BITS)
}

/// eˣ as p (1 + g), where p is a power of two, for an `x` whose exponential is a normal number.
#[inline(always)]
pub(super) fn power_and_growth<T: Arithmetic>(x: T) -> (T, T) {
    let (field, r) = reduce(x, bias());
    (with_exponent_field(field), growth(r))
}

/// The exponential of `x + correction`, a number that has more digits than a float.
#[inline(always)]
pub(super) fn exp_corrected<T: Arithmetic>(x: T, correction: Option<T>) -> T {
    // Beyond these bounds the result is zero or infinity anyway.
    let bounded = min(max(x, either(-105.0, -746.0)), either(89.0, 710.0));
    let (fields, r) = reduce(bounded, bias::<T>() + bias());
    let r = match correction {
        Some(correction) => r + bounded.equals(x).select(correction, T::of(0.0)),
        None => r,
    };
    scaled(r, fields)
}

/// 2ⁿ eʳ, given n plus twice the bias. 2ⁿ itself may be out of range, but its two halves are not.
#[inline(always)]
fn scaled<T: Arithmetic>(r: T, fields: T::Bits) -> T {
    let half: T = with_exponent_field(fields >> 1);
    growth(r).mul_add(half, half) * with_exponent_field(fields - (fields >> 1))
}

/// 2ˣ, within 1.5 ulp, and exact for a whole number.
#[inline(always)]
pub fn exp2<T: Arithmetic>(x: T) -> T {
    let bounded = min(max(x, either(-152.0, -1077.0)), either(129.0, 1025.0));
    let shift = rounder::<T>() + bias() + bias();
    let rounded = bounded + shift;
    scaled((bounded - (rounded - shift)) * T::of(LN_2), rounded.bits())
}

/// eˣ, within 1.1 ulp.
#[inline(always)]
pub fn exp<T: Arithmetic>(x: T) -> T {
    exp_corrected(x, None)
}

/// eˣ − 1, within 2 ulp however small `x` is.
#[inline(always)]
pub fn exp_m1<T: Arithmetic>(x: T) -> T {
    let bounded = min(max(x, T::of(-40.0)), either(89.0, 710.0));
    // Half of 2ⁿ is always in range.
    let (field, r) = reduce(bounded, bias::<T>() - T::of(1.0));
    let half: T = with_exponent_field(field);
    let result = growth(r).mul_add(half, half - T::of(0.5));
    x.abs().is_below(T::of(1e-20)).select(x, result + result)
}

/// 1 / (1 + e⁻ˣ), within 3 ulp where that is a normal number.
#[inline(always)]
pub fn sigmoid<T: Arithmetic>(x: T) -> T {
    // At the upper bound the power is infinite, and the result zero.
    let (power, growth) = power_and_growth(min(max(-x, T::of(-40.0)), either(89.0, 710.0)));
    let one = T::of(1.0);
    one / (growth + one).mul_add(power, one)
}

/// ln(1 + eˣ), within 3 ulp.
#[inline(always)]
pub fn softplus<T: Arithmetic>(x: T) -> T {
    max(x, T::of(0.0)) + ln_1p(exp(-x.abs()))
}

/// The hyperbolic tangent, within 3.5 ulp.
#[inline(always)]
pub fn tanh<T: Arithmetic>(x: T) -> T {
    // Beyond the bound, the result is 1 anyway.
    let (power, growth) = power_and_growth(min((x + x).abs(), T::of(40.0)));
    let excess = growth.mul_add(power, power - T::of(1.0));
    (excess / (excess + T::of(2.0))).copysign(x)
}
