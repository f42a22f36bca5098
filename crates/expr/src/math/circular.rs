//! Sine, cosine and the angle of a point.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, PI};

use super::polynomials::{ATAN, COS, SIN};
use super::real::{either, rounder};
use super::{Arithmetic, Truth};

/// The sine and the cosine, within 2 ulp, of an angle no greater in magnitude than
/// [`Arithmetic::TURN_LIMIT`]. A formula's [`sin`](crate::Expr::sin) takes any angle.
#[inline(always)]
pub fn sin_cos<T: Arithmetic>(x: T) -> (T, T) {
    let rounded = x.mul_add(T::of(FRAC_2_PI), rounder());
    let quarters = rounded - rounder();
    // π/2 in three parts, as nearly all of its digits may cancel.
    let r = quarters.mul_add(T::of(-FRAC_PI_2), x);
    let r = quarters.mul_add(either(4.371138828673793e-8, -6.123233995736766e-17), r);
    let r = quarters.mul_add(either(1.7151245100058819e-15, 1.4973849048591698e-33), r);
    let z = r * r;
    let (sin, cos) = ((r * z).mul_add(SIN.at(z), r), z.mul_add(COS.at(z), T::of(1.0)));
    // The low two bits of the quarter turns, each moved to the sign.
    let (sign, top) = (T::of(-0.0).bits(), if T::IS_DOUBLE { 63 } else { 31 });
    let (odd, far) = (rounded.bits() << top, (rounded.bits() << (top - 1)) & sign);
    let is_odd = T::of_bits(odd | T::of(1.0).bits()).is_below(T::of(0.0));
    let (sin, cos) = (is_odd.select(cos, sin), is_odd.select(sin, cos));
    let sin = x.equals(T::of(0.0)).select(x, T::of_bits(sin.bits() ^ far));
    (sin, T::of_bits(cos.bits() ^ far ^ odd))
}

/// The angle of the point (x, y), within 2.5 ulp, with C's special cases.
#[inline(always)]
pub fn atan2<T: Arithmetic>(y: T, x: T) -> T {
    let (zero, one, height, width) = (T::of(0.0), T::of(1.0), y.abs(), x.abs());
    let is_steep = height.is_above(width);
    let (lesser, greater) = (is_steep.select(width, height), is_steep.select(height, width));
    let on_diagonal = greater.equals(zero).select(zero, one);
    let r = lesser.equals(greater).select(on_diagonal, lesser / greater);
    let angle = (r * r * r).mul_add(ATAN.at(r * r), r);
    let angle = is_steep.select(T::of(FRAC_PI_2) - angle, angle);
    one.copysign(x).is_below(zero).select(T::of(PI) - angle, angle).copysign(y)
}
