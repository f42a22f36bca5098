//! The error function and its kin.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, PI};

use super::exponential::exp_corrected;
use super::polynomials::{ERF, ERFC};
use super::{Real, exp, ln_1p, min};

/// erfc(√`share` |x|). The square is exact for a `share` of one or a half, so the tail keeps its
/// digits.
#[inline(always)]
fn tail<T: Real>(x: T, share: f64, root_of_share: f64) -> T {
    // Beyond the bound, the result is zero anyway.
    let size = min(x.abs(), T::of(28.0 / root_of_share));
    let scaled = size * T::of(-share);
    let decay = exp_corrected(scaled * size, Some(scaled.mul_add(size, -(scaled * size))));
    let pivot = T::of(2.0 / root_of_share);
    let rest = pivot / (size + pivot);
    let series = (T::of(1.0) - rest).mul_add(ERFC.at(T::of(0.5) - rest), T::of(1.0));
    decay * (rest * series)
}

/// The error function, within 2 ulp.
#[inline(always)]
pub fn erf<T: Real>(x: T) -> T {
    let (near, far) = (x.mul_add(ERF.at(x * x), x), T::of(1.0) - tail(x, 1.0, 1.0));
    if x.abs() < T::of(1.0) { near } else { far.copysign(x) }
}

/// 1 − erf(x), within 8 ulp however small that is.
#[inline(always)]
pub fn erfc<T: Real>(x: T) -> T {
    let tail = tail(x, 1.0, 1.0);
    if x < T::of(0.0) { T::of(2.0) - tail } else { tail }
}

/// The chance that a standard normal variable is below `x`, within 8 ulp.
#[inline(always)]
pub fn normal_cdf<T: Real>(x: T) -> T {
    let tail = T::of(0.5) * tail(x, 0.5, FRAC_1_SQRT_2);
    if x < T::of(0.0) { tail } else { T::of(1.0) - tail }
}

/// The inverse of [`erf`], within 5 ulp.
#[inline(always)]
pub fn erf_inverse<T: Real>(y: T) -> T {
    /// Of Winitzki's approximation, which is good to 0.2%.
    const SHAPE: f64 = 0.147;

    let (one, size) = (T::of(1.0), y.abs());
    let depth = -ln_1p(-size * size);
    let (middle, area) = (T::of(2.0 / (PI * SHAPE)) - depth * T::of(0.5), depth / T::of(SHAPE));
    let guess = (area / (middle.mul_add(middle, area).sqrt() + middle)).sqrt();
    let x = halley(guess, size);
    let x = halley(if T::IS_DOUBLE { halley(x, size) } else { x }, size);
    if size == one { T::INFINITY } else { x }.copysign(y)
}

/// A step of Halley's method towards the x whose error function is `y`.
#[inline(always)]
fn halley<T: Real>(x: T, y: T) -> T {
    let one = T::of(1.0);
    let (near, far) = (x.mul_add(ERF.at(x * x), x - y), (one - y) - tail(x, 1.0, 1.0));
    let excess = if x < one { near } else { far };
    x - excess / x.mul_add(excess, T::of(FRAC_2_SQRT_PI) * exp(-x * x))
}
