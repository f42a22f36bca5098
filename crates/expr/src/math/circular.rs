//! Sine, cosine and the angle of a point.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, PI};

use super::Real;
use super::polynomials::{ATAN, COS, SIN};
use super::real::{either, rounder};

/// The sine and the cosine, within 2 ulp, of an angle no greater in magnitude than
/// [`Real::TURN_LIMIT`]. A formula's [`sin`](crate::Expr::sin) takes any angle.
#[inline(always)]
pub fn sin_cos<T: Real>(x: T) -> (T, T) {
    let rounded = x.mul_add(T::of(FRAC_2_PI), rounder());
    let quarters = rounded - rounder();
    // π/2 in three parts, as nearly all of its digits may cancel.
    let r = quarters.mul_add(T::of(-FRAC_PI_2), x);
    let r = quarters.mul_add(either(4.371138828673793e-8, -6.123233995736766e-17), r);
    let r = quarters.mul_add(either(1.7151245100058819e-15, 1.4973849048591698e-33), r);
    let z = r * r;
    let (sin, cos) = ((r * z).mul_add(SIN.at(z), r), z.mul_add(COS.at(z), T::of(1.0)));
    // The low two bits of the quarter turns, each moved to the sign.
    let (sign, top) = (T::of(-0.0).bits(), 8 * size_of::<T>() - 1);
    let (odd, far) = (rounded.bits() << top, (rounded.bits() << (top - 1)) & sign);
    let (sin, cos) = if odd == sign { (cos, sin) } else { (sin, cos) };
    let sin = if x == T::of(0.0) { x } else { T::of_bits(sin.bits() ^ far) };
    (sin, T::of_bits(cos.bits() ^ far ^ odd))
}

/// The angle of the point (x, y), within 2.5 ulp, with C's special cases.
#[inline(always)]
pub fn atan2<T: Real>(y: T, x: T) -> T {
    let (zero, one, height, width) = (T::of(0.0), T::of(1.0), y.abs(), x.abs());
    let is_steep = height > width;
    let (lesser, greater) = if is_steep { (width, height) } else { (height, width) };
    let on_diagonal = if greater == zero { zero } else { one };
    let r = if lesser == greater { on_diagonal } else { lesser / greater };
    let angle = (r * r * r).mul_add(ATAN.at(r * r), r);
    let angle = if is_steep { T::of(FRAC_PI_2) - angle } else { angle };
    if one.copysign(x) < zero { T::of(PI) - angle } else { angle }.copysign(y)
}
