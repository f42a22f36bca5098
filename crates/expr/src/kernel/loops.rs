//! The loop of each primitive in each lane.

use super::each::each;
use super::{Lane, Loop, Number};
use crate::math::{self, Real};
use crate::primitive::Primitive::{self, *};

/// The loop that computes `primitive`, if that means anything in `lane`.
pub(super) fn find(primitive: Primitive, lane: Lane) -> Option<Loop> {
    match lane {
        Lane::U8 => integer_u8(primitive).or_else(|| ordered::<u8>(primitive)),
        Lane::I32 => integer_i32(primitive).or_else(|| ordered::<i32>(primitive)),
        Lane::I64 => integer_i64(primitive).or_else(|| ordered::<i64>(primitive)),
        Lane::U64 => ordered::<u64>(primitive)
            .or_else(|| find(primitive, Lane::I64).filter(|_| ignores_sign(primitive))),
        Lane::F32 => real::<f32>(primitive).or_else(|| ordered::<f32>(primitive)),
        Lane::F64 => real::<f64>(primitive).or_else(|| ordered::<f64>(primitive)),
    }
}

fn ignores_sign(primitive: Primitive) -> bool {
    matches!(primitive, Neg | Add | Sub | Mul | MulAdd | BitAnd | BitOr | BitXor | Shl)
}

/// One loop for a few steps, if there is one. It rounds as they would, and takes an operand for each
/// `_`, from the left. The parts of a sum or a product are in the order of their spelling.
pub(super) fn find_compound(shape: &str, lane: Lane) -> Option<Loop> {
    match lane {
        Lane::F32 => compound::<f32>(shape),
        Lane::F64 => compound::<f64>(shape),
        _ => None,
    }
}

fn compound<T: Number + Real>(shape: &str) -> Option<Loop> {
    Some(match shape {
        "Add(Add(_,_),_)" => each!(T, |a, b, c| (a + b) + c),
        "Add(Sub(_,_),_)" => each!(T, |a, b, c| (a - b) + c),
        "Add(Mul(_,_),_)" => each!(T, |a, b, c| a * b + c),
        "Add(Div(_,_),_)" => each!(T, |a, b, c| a / b + c),
        "Add(Neg(_),_)" => each!(T, |a, b| b - a),
        "Add(Mul(_,_),Mul(_,_))" => each!(T, |a, b, c, d| a * b + c * d),
        "Add(Add(Mul(_,_),_),_)" => each!(T, |a, b, c, d| (a * b + c) + d),
        "Add(Mul(Mul(_,_),_),_)" => each!(T, |a, b, c, d| a * b * c + d),
        "Add(Mul(Sub(_,_),_),_)" => each!(T, |a, b, c, d| (a - b) * c + d),
        "Add(Sqrt(_),_)" => each!(T, |a, b| a.sqrt() + b),
        "Add(Tanh(_),_)" => each!(T, |a, b| math::tanh(a) + b),
        "Sub(Mul(_,_),_)" => each!(T, |a, b, c| a * b - c),
        "Sub(_,Mul(_,_))" => each!(T, |a, b, c| a - b * c),
        "Sub(_,Div(_,_))" => each!(T, |a, b, c| a - b / c),
        "Sub(_,Add(Mul(_,_),_))" => each!(T, |a, b, c, d| a - (b * c + d)),
        "Sub(_,Div(Mul(_,_),_))" => each!(T, |a, b, c, d| a - b * c / d),
        "Mul(Add(_,_),_)" => each!(T, |a, b, c| (a + b) * c),
        "Mul(Sub(_,_),_)" => each!(T, |a, b, c| (a - b) * c),
        "Mul(Mul(_,_),_)" => each!(T, |a, b, c| a * b * c),
        "Mul(Div(_,_),_)" => each!(T, |a, b, c| a / b * c),
        "Mul(Neg(_),_)" => each!(T, |a, b| -a * b),
        "Mul(Sub(_,_),Sub(_,_))" => each!(T, |a, b, c, d| (a - b) * (c - d)),
        "Mul(Add(Mul(_,_),_),_)" => each!(T, |a, b, c, d| (a * b + c) * d),
        "Mul(Mul(Mul(_,_),_),_)" => each!(T, |a, b, c, d| a * b * c * d),
        "Mul(Mul(Sub(_,_),_),_)" => each!(T, |a, b, c, d| (a - b) * c * d),
        "Mul(Sub(_,Mul(_,_)),_)" => each!(T, |a, b, c, d| (a - b * c) * d),
        "Mul(Neg(Mul(_,_)),_)" => each!(T, |a, b, c| -(a * b) * c),
        "Mul(Exp(_),_)" => each!(T, |a, b| math::exp(a) * b),
        "Mul(Ln(_),_)" => each!(T, |a, b| math::ln(a) * b),
        "Mul(Sigmoid(_),_)" => each!(T, |a, b| math::sigmoid(a) * b),
        "Mul(Tanh(_),_)" => each!(T, |a, b| math::tanh(a) * b),
        "Div(Mul(_,_),_)" => each!(T, |a, b, c| a * b / c),
        "Neg(Mul(_,_))" => each!(T, |a, b| -(a * b)),
        "Exp(Neg(_))" => each!(T, |a| math::exp(-a)),
        "Max(Add(_,_),_)" => each!(T, |a, b, c| math::max(a + b, c)),
        "Max(Add(Mul(_,_),_),_)" => each!(T, |a, b, c, d| math::max(a * b + c, d)),
        "Min(Max(_,_),_)" => each!(T, |a, b, c| math::min(math::max(a, b), c)),
        "Select(Equal(_,_),_,_)" => each!(T, |a, b, c, d| if a == b { c } else { d }),
        "Select(Unequal(_,_),_,_)" => each!(T, |a, b, c, d| if a != b { c } else { d }),
        "Select(Less(_,_),_,_)" => each!(T, |a, b, c, d| if a < b { c } else { d }),
        "Select(LessOrEqual(_,_),_,_)" => each!(T, |a, b, c, d| if a <= b { c } else { d }),
        _ => return None,
    })
}

/// What needs no more than an order.
fn ordered<T: Number>(primitive: Primitive) -> Option<Loop> {
    Some(match primitive {
        Copy => each!(T, |x| x),
        Max | Maximum => each!(T, |a, b| math::max(a, b)),
        Min | Minimum => each!(T, |a, b| math::min(a, b)),
        Equal => each!(T, |a, b| truth(a == b)),
        Unequal => each!(T, |a, b| truth(a != b)),
        Less => each!(T, |a, b| truth(a < b)),
        LessOrEqual => each!(T, |a, b| truth(a <= b)),
        Select => each!(T, |test, a, b| if test == T::zeroed() { b } else { a }),
        _ => return None,
    })
}

#[inline(always)]
fn truth<T: Number>(holds: bool) -> T {
    if holds { true.into() } else { false.into() }
}

fn real<T: Number + Real>(primitive: Primitive) -> Option<Loop> {
    Some(match primitive {
        Neg => each!(T, |x| -x),
        Abs => each!(T, |x| x.abs()),
        Sign => each!(T, |x| truth::<T>(x > T::of(0.0)) - truth(x < T::of(0.0))),
        Floor => each!(T, |x| x.floor()),
        Ceil => each!(T, |x| x.ceil()),
        Trunc => each!(T, |x| x.trunc()),
        Round => each!(T, |x| x.round_ties_even()),
        Sqrt => each!(T, |x| x.sqrt()),
        Exp => each!(T, |x| math::exp(x)),
        ExpM1 => each!(T, |x| math::exp_m1(x)),
        Ln => each!(T, |x| math::ln(x)),
        Ln1p => each!(T, |x| math::ln_1p(x)),
        Exp2 => each!(T, |x| math::exp2(x)),
        Log2 => each!(T, |x| math::log2(x)),
        Log10 => each!(T, |x| math::log10(x)),
        Sigmoid => each!(T, |x| math::sigmoid(x)),
        Tanh => each!(T, |x| math::tanh(x)),
        Sin => {
            each!(T, |x| math::sin_cos(x).0, if x.abs() <= T::TURN_LIMIT, else T::of(libm::sin(x.widen())))
        }
        Cos => {
            each!(T, |x| math::sin_cos(x).1, if x.abs() <= T::TURN_LIMIT, else T::of(libm::cos(x.widen())))
        }
        Erf => each!(T, |x| math::erf(x)),
        Erfc => each!(T, |x| math::erfc(x)),
        ErfInverse => each!(T, |x| math::erf_inverse(x)),
        NormalCdf => each!(T, |x| math::normal_cdf(x)),
        LnGamma if T::IS_DOUBLE => each!(T, |x| math::ln_gamma(x)),
        LnGamma => {
            each!(T, |x| T::of(math::ln_gamma_of_positive(x.widen())), if (x > T::of(0.0)) & (x < T::INFINITY), else math::ln_gamma(x))
        }
        Polygamma => {
            each!(T, |x, order| math::digamma_of_positive(x), if (x > T::of(0.0)) & (order == T::of(0.0)), else T::of(math::polygamma(order.widen() as u8, x.widen())))
        }
        Add => each!(T, |a, b| a + b),
        Sub => each!(T, |a, b| a - b),
        Mul => each!(T, |a, b| a * b),
        Div => each!(T, |a, b| a / b),
        Rem => {
            each!(T, |a, b| remainder(a, b), if has_exact_quotient(a, b), else T::of(libm::fmod(a.widen(), b.widen())))
        }
        Pow => each!(T, |a, b| math::pow(a, b)),
        Atan2 => each!(T, |a, b| math::atan2(a, b)),
        Copysign => each!(T, |a, b| a.copysign(b)),
        Maximum => each!(T, |a, b| if b.is_nan() { b } else { math::max(a, b) }),
        Minimum => each!(T, |a, b| if b.is_nan() { b } else { math::min(a, b) }),
        MulAdd => each!(T, |a, b, c| a.mul_add(b, c)),
        _ => return None,
    })
}

/// Whether [`remainder`] is right. It is too for 0 / 0, which pads a ragged line.
#[inline(always)]
fn has_exact_quotient<T: Real>(a: T, b: T) -> bool {
    (a.abs() <= b.abs() * T::of((1_u64 << T::FRACTION_BITS) as f64)) & (b.abs() < T::INFINITY)
}

#[inline(always)]
fn remainder<T: Real>(a: T, b: T) -> T {
    let (size, unit) = (a.abs(), b.abs());
    let rest = (-(size / unit).trunc()).mul_add(unit, size);
    // The quotient may have been rounded up to a whole number.
    if rest < T::of(0.0) { rest + unit } else { rest }.copysign(a)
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
