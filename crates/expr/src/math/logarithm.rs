//! Logarithms and powers.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E, LOG10_2, LOG10_E};

use super::exponential::exp_corrected;
use super::polynomials::{LN, LN_PRECISE};
use super::real::{bias, either, ln_2};
use super::{Arithmetic, Truth};

/// Writes a positive x as 2ⁿ (1 + f), with 1 + f from √½ to √2, and gives n and f.
#[inline(always)]
fn reduce<T: Arithmetic>(x: T) -> (T, T) {
    let (one, root) = (T::of(1.0), T::of(FRAC_1_SQRT_2));
    let lift = T::of((1_u64 << T::FRACTION_BITS) as f64);
    let is_tiny = x.is_below(either(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE));
    let normal = is_tiny.select(x * lift, x).bits();
    let field = (normal + (one.bits() - root.bits())) >> T::FRACTION_BITS;
    let f = T::of_bits(normal - (field << T::FRACTION_BITS) + one.bits()) - one;
    // AVX2 cannot convert a 64-bit integer, so the field goes in the low bits of a float.
    let zero = lift + bias();
    let zero = is_tiny.select(zero + T::of(T::FRACTION_BITS as f64), zero);
    (T::of_bits(field | lift.bits()) - zero, f)
}

/// `logarithm` if `x` is positive and finite, and otherwise the logarithm of `x`.
#[inline(always)]
fn with_edges<T: Arithmetic>(x: T, logarithm: T) -> T {
    let at_edge = x.equals(T::of(0.0)).select(-T::INFINITY, T::of(f64::NAN));
    let inside = x.equals(T::INFINITY).select(x, logarithm);
    x.is_above(T::of(0.0)).select(inside, at_edge)
}

/// ln(1 + f) − f + `term`, for an f from [`reduce`].
#[inline(always)]
fn bend<T: Arithmetic>(f: T, term: T) -> T {
    // ln(1 + f) = 2 atanh(s), arranged so that rounding touches only the small terms.
    let s = f / (T::of(2.0) + f);
    let z = s * s;
    (-s).mul_add((-z).mul_add(LN.at(z), f), term)
}

/// The natural logarithm, within 1.1 ulp.
#[inline(always)]
pub fn ln<T: Arithmetic>(x: T) -> T {
    let ((n, f), [high, low]) = (reduce(x), ln_2());
    with_edges(x, n.mul_add(high, f + bend(f, n * low)))
}

/// The logarithm to base 2, within 2 ulp, and exact for a power of two.
#[inline(always)]
pub fn log2<T: Arithmetic>(x: T) -> T {
    let (n, f) = reduce(x);
    with_edges(x, bend(f, f).mul_add(T::of(LOG2_E), n))
}

/// The logarithm to base 10, within 2.5 ulp, and exact for a power of ten.
#[inline(always)]
pub fn log10<T: Arithmetic>(x: T) -> T {
    let ((n, f), low) = (reduce(x), either(-1.4320988897559699e-08, -2.8037281277851704e-18));
    with_edges(x, n.mul_add(T::of(LOG10_2), bend(f, f).mul_add(T::of(LOG10_E), n * low)))
}

/// ln(1 + x), within 1.6 ulp however small `x` is.
#[inline(always)]
pub fn ln_1p<T: Arithmetic>(x: T) -> T {
    let sum = T::of(1.0) + x;
    let lost = (x - (sum - T::of(1.0))) / sum;
    (ln(sum) + lost.is_nan().select(T::of(0.0), lost)).copysign(x)
}

/// The logarithm of a positive, finite `x`, and what rounding it lost.
#[inline(always)]
fn ln_in_two_parts<T: Arithmetic>(x: T) -> [T; 2] {
    let (n, f) = reduce(x);
    let (two, divisor) = (T::of(2.0), T::of(2.0) + f);
    let inverse = T::of(1.0) / divisor;
    let s = f * inverse;
    let s_lost = (-s).mul_add(f - (divisor - two), (-s).mul_add(divisor, f)) * inverse;
    let square = product([s, s_lost], [s, s_lost]);
    let two_thirds = [T::of(2.0 / 3.0), either(-1.9868215517249155e-8, 3.700743415417188e-17)];
    let series = sum(two_thirds, [square[0] * LN_PRECISE.at(square[0]), T::of(-0.0)]);
    let fraction = product([s, s_lost], sum([two, T::of(-0.0)], product(square, series)));
    sum(product([n, T::of(0.0)], ln_2()), fraction)
}

#[inline(always)]
fn product<T: Arithmetic>([a, a_lost]: [T; 2], [b, b_lost]: [T; 2]) -> [T; 2] {
    [a * b, a_lost.mul_add(b, a.mul_add(b_lost, a.mul_add(b, -(a * b))))]
}

/// `a` must be zero, or the greater in magnitude.
#[inline(always)]
fn sum<T: Arithmetic>([a, a_lost]: [T; 2], [b, b_lost]: [T; 2]) -> [T; 2] {
    [a + b, (a - (a + b)) + b + (a_lost + b_lost)]
}

/// xʸ, within 2 ulp, with C's special cases.
#[inline(always)]
pub fn pow<T: Arithmetic>(x: T, y: T) -> T {
    let (zero, one, size) = (T::of(0.0), T::of(1.0), x.abs());
    let [logarithm, lost] = ln_in_two_parts(size);
    let [exponent, lost] = product([with_edges(size, logarithm), lost], [y, zero]);
    let power = exp_corrected(exponent, Some(lost));
    let power =
        (y.equals(zero) | size.equals(one) & !y.is_nan() | x.equals(one)).select(one, power);
    let (is_whole, half) = (y.trunc().equals(y), y * T::of(0.5));
    let power = (is_whole & !half.trunc().equals(half)).select(power.copysign(x), power);
    (x.is_below(zero) & size.is_below(T::INFINITY) & !is_whole).select(T::of(f64::NAN), power)
}
