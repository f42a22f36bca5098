//! The loop of each primitive in each lane.

use tensorwood_base::dispatch;

use super::{LINE, Lane, Loop, Number, Register};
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

/// A [`Loop`] that gives each element `$value`. With a condition, a line that fails it anywhere
/// takes `$otherwise` at those elements, one at a time.
macro_rules! each {
    ($T:ty, |$($operand:ident),+| $value:expr $(, if $is_usual:expr, else $otherwise:expr)?) => {
        each!(@ $T, [$($operand),+, ..], $value $(, $is_usual, $otherwise)?)
    };
    (@ $T:ty, $operands:pat, $value:expr) => {
        each!(@ $T, $operands, $value, true, $value)
    };
    (@ $T:ty, $operands:pat, $value:expr, $is_usual:expr, $otherwise:expr) => {
        |level, operands, result, lines| {
            // SAFETY: the caller of a `Loop` vouches for the operands and the result.
            dispatch!(level, _simd => unsafe {
                each_line::<$T>(
                    operands,
                    result,
                    lines,
                    #[inline(always)] |$operands| $value,
                    #[allow(unused_variables)] #[inline(always)] |$operands| $is_usual,
                    |$operands| $otherwise,
                )
            })
        }
    };
}

/// # Safety
///
/// As for a [`Loop`].
#[inline(always)]
unsafe fn each_line<T: Number>(
    [&a, &b, &c]: [&Register; 3],
    result: *mut u8,
    lines: usize,
    value: impl Fn([T; 3]) -> T,
    is_usual: impl Fn([T; 3]) -> bool,
    otherwise: impl Fn([T; 3]) -> T,
) {
    for line in 0..lines {
        // SAFETY: the caller vouches for this line of each operand.
        let [a, b, c] = unsafe { [a.read::<T>(line), b.read::<T>(line), c.read::<T>(line)] };
        // Copies of whole lines, so the compiler need not fear that the result is an operand.
        let mut values = a;
        let (a, b, c) = (a.as_ref(), b.as_ref(), c.as_ref());
        let mut is_plain = true;
        for at in 0..a.len() {
            values.as_mut()[at] = value([a[at], b[at], c[at]]);
            is_plain &= is_usual([a[at], b[at], c[at]]);
        }
        if !is_plain {
            values = mend::<T>(values, [a, b, c], &is_usual, &otherwise);
        }
        // SAFETY: the caller vouches for this line of the result.
        unsafe { result.add(line * LINE).cast::<T::Line>().write_unaligned(values) };
    }
}

#[cold]
#[inline(never)]
fn mend<T: Number>(
    mut values: T::Line,
    [a, b, c]: [&[T]; 3],
    is_usual: impl Fn([T; 3]) -> bool,
    otherwise: impl Fn([T; 3]) -> T,
) -> T::Line {
    for (at, value) in values.as_mut().iter_mut().enumerate() {
        if !is_usual([a[at], b[at], c[at]]) {
            *value = otherwise([a[at], b[at], c[at]]);
        }
    }
    values
}

impl Register {
    /// # Safety
    ///
    /// The line must be readable.
    #[inline(always)]
    unsafe fn read<T: Number>(self, line: usize) -> T::Line {
        // SAFETY: the caller vouches for the line, and any bits are numbers.
        unsafe { self.start.add(line * self.step).cast::<T::Line>().read_unaligned() }
    }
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
        LnGamma => each!(T, |x| T::of(libm::lgamma(x.widen()))),
        Polygamma => each!(T, |x, order| T::of(math::polygamma(order.widen() as u8, x.widen()))),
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
            fn is_short(count: $T) -> bool {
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
                Div => each!($T, |a, b| if b == 0 { 0 } else { a.wrapping_div(b) }),
                Rem => each!($T, |a, b| if b == 0 { 0 } else { a.wrapping_rem(b) }),
                Pow => each!($T, |a, b| pow(a, b)),
                BitAnd => each!($T, |a, b| a & b),
                BitOr => each!($T, |a, b| a | b),
                BitXor => each!($T, |a, b| a ^ b),
                Shl => each!($T, |a, b| if is_short(b) { a << b } else { 0 }),
                Shr => each!($T, |a, b| if is_short(b) { a >> b } else { a >> ($T::BITS - 1) >> 1 }),
                MulAdd => each!($T, |a, b, c| a.wrapping_mul(b).wrapping_add(c)),
                _ => return None,
            })
        }
    )*};
}

integers!(integer_u8: u8, integer_i32: i32, integer_i64: i64);
