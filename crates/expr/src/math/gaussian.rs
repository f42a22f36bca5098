//! The error function and its kin.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::exponential::{exp_corrected, power_and_growth};
use super::polynomials::{ERF, ERF_INVERSE, ERFC, LN_ERFC};
use super::real::{either, min};
use super::{Arithmetic, Truth, exp, ln};

/// From here on, erf x rounds to one.
#[inline(always)]
fn saturation<T: Arithmetic>() -> T {
    either(4.0, 6.0)
}

/// erfc |x| as p (1 + g). It has the digits that erf x needs, and no more.
#[inline(always)]
fn rough_tail<T: Arithmetic>(x: T) -> (T, T) {
    let size = min(x.abs(), saturation());
    power_and_growth(size.mul_add(LN_ERFC.at(size), -size))
}

/// The error function, within 2.5 ulp.
#[inline(always)]
pub fn erf<T: Arithmetic>(x: T) -> T {
    let (power, growth) = rough_tail(x);
    growth.mul_add(power, power - T::of(1.0)).copysign(x)
}

/// The chance that a standard normal variable is below `x`, within an ulp of one. Far to the left
/// that leaves few digits, which [`erfc`] has.
#[inline(always)]
pub fn normal_cdf<T: Arithmetic>(x: T) -> T {
    let scaled = x * T::of(FRAC_1_SQRT_2);
    let (power, growth) = rough_tail(scaled);
    let (half, signed) = (T::of(0.5), T::of(0.5).copysign(x));
    let chance = growth.mul_add(power, power).mul_add(-signed, half + signed);
    scaled.is_below(-saturation::<T>()).select(T::of(0.0), chance)
}

/// 1 − erf x, within 8 ulp however small that is.
#[inline(always)]
pub fn erfc<T: Arithmetic>(x: T) -> T {
    // Beyond the bound, the tail is zero anyway.
    let (one, two, size) = (T::of(1.0), T::of(2.0), min(x.abs(), T::of(28.0)));
    let decay = exp_corrected(-size * size, Some((-size).mul_add(size, size * size)));
    let rest = two / (size + two);
    let tail = decay * (rest * (one - rest).mul_add(ERFC.at(T::of(0.5) - rest), one));
    x.is_below(T::of(0.0)).select(two - tail, tail)
}

/// The inverse of [`erf`], within 12 ulp.
#[inline(always)]
pub fn erf_inverse<T: Arithmetic>(y: T) -> T {
    let (one, three, size) = (T::of(1.0), T::of(3.0), y.abs());
    let mut x = size * ERF_INVERSE.at((three - ln((-y).mul_add(y, one))).sqrt() - three);
    if T::IS_DOUBLE {
        // A step of Halley's method triples the digits.
        let (near, far) = (x.mul_add(ERF.at(x * x), x - size), (one - size) - erfc(x));
        let excess = x.is_below(one).select(near, far);
        x = x - excess / x.mul_add(excess, T::of(FRAC_2_SQRT_PI) * exp(-x * x));
    }
    size.equals(one).select(T::INFINITY, x).copysign(y)
}
