//! The loop of each primitive in each lane.

use super::each::each;
use super::{Lane, Loop, Number};
use crate::math::{self, Real};
use crate::meaning::arithmetic;
use crate::primitive::Primitive::{self, *};

/// The loop that computes `primitive`, if that means anything in `lane`.
pub(super) fn find(primitive: Primitive, lane: Lane) -> Option<Loop> {
    match lane {
        Lane::U8 => integer_u8(primitive).or_else(|| ordered::<u8>(primitive)),
        Lane::I32 => integer_i32(primitive).or_else(|| ordered::<i32>(primitive)),
        Lane::I64 => integer_i64(primitive).or_else(|| ordered::<i64>(primitive)),
        Lane::U64 => ordered::<u64>(primitive)
            .or_else(|| find(primitive, Lane::I64).filter(|_| ignores_sign(primitive))),
        Lane::F32 => real::<f32>(primitive),
        Lane::F64 => real::<f64>(primitive),
    }
}

fn ignores_sign(primitive: Primitive) -> bool {
    matches!(primitive, Neg | Add | Sub | Mul | MulAdd | BitAnd | BitOr | BitXor | Shl)
}

/// What needs no more of an integer than an order.
fn ordered<T: Number>(primitive: Primitive) -> Option<Loop> {
    Some(match primitive {
        Copy => each!(T, |x| x),
        Max | Maximum => each!(T, |a, b| math::max(a, b)),
        Min | Minimum => each!(T, |a, b| math::min(a, b)),
        Equal => each!(T, |a, b| T::from(a == b)),
        Unequal => each!(T, |a, b| T::from(a != b)),
        Less => each!(T, |a, b| T::from(a < b)),
        LessOrEqual => each!(T, |a, b| T::from(a <= b)),
        Select => each!(T, |test, a, b| if test == T::zeroed() { b } else { a }),
        _ => return None,
    })
}

fn real<T: Number + Real>(primitive: Primitive) -> Option<Loop> {
    Some(match primitive {
        Copy => each!(T, |x| x),
        LnGamma if T::IS_DOUBLE => each!(T, |x| math::ln_gamma(x)),
        LnGamma => {
            each!(T, |x| T::of(math::ln_gamma_of_positive(x.widen())), if (x > T::of(0.0)) & (x < T::INFINITY), else math::ln_gamma(x))
        }
        Polygamma => {
            each!(T, |x, order| math::digamma_of_positive(x), if (x > T::of(0.0)) & (order == T::of(0.0)), else T::of(math::polygamma(order.widen() as u8, x.widen())))
        }
        _ => arithmetic!(primitive, T, each),
    })
}

/// Whether [`quotient`] is right.
#[inline(always)]
fn are_short(a: i64, b: i64) -> bool {
    (a.wrapping_add(1 << 50) | b.wrapping_add(1 << 50)) as u64 >> 51 == 0
}

/// `a / b`, or zero, by way of floats, as no vector unit divides integers.
#[inline(always)]
fn quotient(a: i64, b: i64) -> i64 {
    // An integer that is added to this float shows in its low bits.
    const SHIFT: f64 = (3_u64 << 51) as f64;
    let x = f64::from_bits(SHIFT.to_bits().wrapping_add(a as u64)) - SHIFT;
    let y = f64::from_bits(SHIFT.to_bits().wrapping_add(b as u64)) - SHIFT;
    let whole = ((x / y).trunc() + SHIFT).to_bits().wrapping_sub(SHIFT.to_bits());
    if b == 0 { 0 } else { whole as i64 }
}

macro_rules! integers {
    ($($name:ident: $T:ident),*) => {$(
        #[allow(unused_comparisons, clippy::absurd_extreme_comparisons, reason = "`u8` has no sign")]
        fn $name(primitive: Primitive) -> Option<Loop> {
            fn pow(mut base: $T, exponent: $T) -> $T {
                if exponent < 0 {
                    let is_unit = base == 1 || base == !0;
                    return if is_unit { pow(base, exponent & 1) } else { 0 };
                }
                let (mut power, mut bits): ($T, _) = (1, exponent);
                while bits > 0 {
                    power = power.wrapping_mul(if bits & 1 == 1 { base } else { 1 });
                    (base, bits) = (base.wrapping_mul(base), bits >> 1);
                }
                power
            }

            /// Whether a shift by `count` leaves any bit.
            #[inline(always)]
            fn leaves_bits(count: $T) -> bool {
                (0..$T::BITS as $T).contains(&count)
            }

            Some(match primitive {
                Floor | Ceil | Trunc | Round => return ordered::<$T>(Copy),
                Neg => each!($T, |x| x.wrapping_neg()),
                Abs => each!($T, |x| if x < 0 { x.wrapping_neg() } else { x }),
                Sign => each!($T, |x| $T::from(x > 0) - $T::from(x < 0)),
                Add => each!($T, |a, b| a.wrapping_add(b)),
                Sub => each!($T, |a, b| a.wrapping_sub(b)),
                Mul => each!($T, |a, b| a.wrapping_mul(b)),
                Div => each!($T, |a, b| quotient(a.into(), b.into()) as $T, if are_short(a.into(), b.into()), else if b == 0 { 0 } else { a.wrapping_div(b) }),
                Rem => each!($T, |a, b| a.wrapping_sub((quotient(a.into(), b.into()) as $T).wrapping_mul(b)), if are_short(a.into(), b.into()), else if b == 0 { a } else { a.wrapping_rem(b) }),
                Pow => each!($T, |a, b| pow(a, b)),
                BitAnd => each!($T, |a, b| a & b),
                BitOr => each!($T, |a, b| a | b),
                BitXor => each!($T, |a, b| a ^ b),
                Shl => each!($T, |a, b| if leaves_bits(b) { a << b } else { 0 }),
                Shr => each!($T, |a, b| if leaves_bits(b) { a >> b } else { a >> ($T::BITS - 1) >> 1 }),
                MulAdd => each!($T, |a, b, c| a.wrapping_mul(b).wrapping_add(c)),
                _ => return None,
            })
        }
    )*};
}

integers!(integer_u8: u8, integer_i32: i32, integer_i64: i64);
