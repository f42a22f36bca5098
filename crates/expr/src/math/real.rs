//! What `f32` and `f64` have in common, with each other and with the symbols that stand for them.

use std::num::Wrapping;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

/// The outcome of a comparison of `T`s.
pub trait Truth<T>:
    Copy + BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self>
{
    /// `then` if it holds, and else `otherwise`.
    fn select(self, then: T, otherwise: T) -> T;
}

impl<T> Truth<T> for bool {
    #[inline(always)]
    fn select(self, then: T, otherwise: T) -> T {
        if self { then } else { otherwise }
    }
}

/// What the functions here are written in: floats, or symbols that record what is done to them.
/// Machine code and CUDA are printed from that record.
pub trait Arithmetic:
    Copy
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    /// The unsigned integer of the same size.
    type Bits: Copy
        + Add<Output = Self::Bits>
        + Sub<Output = Self::Bits>
        + BitAnd<Output = Self::Bits>
        + BitOr<Output = Self::Bits>
        + BitXor<Output = Self::Bits>
        + Shl<usize, Output = Self::Bits>
        + Shr<usize, Output = Self::Bits>;
    /// What comparisons give.
    type Truth: Truth<Self>;

    /// Whether this is `f64`.
    const IS_DOUBLE: bool;
    /// The number of bits below the exponent.
    const FRACTION_BITS: usize = if Self::IS_DOUBLE { 52 } else { 23 };
    /// Positive infinity.
    const INFINITY: Self;
    /// The greatest angle that [`sin_cos`](super::sin_cos) takes.
    const TURN_LIMIT: Self;

    /// The nearest value to `value`.
    fn of(value: f64) -> Self;
    /// The bits, with wrapping arithmetic.
    fn bits(self) -> Self::Bits;
    /// The inverse of [`bits`](Self::bits).
    fn of_bits(bits: Self::Bits) -> Self;
    /// `self * factor + term`, rounded once.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    /// The magnitude.
    fn abs(self) -> Self;
    /// The square root.
    fn sqrt(self) -> Self;
    /// This magnitude with the sign of `sign`.
    fn copysign(self, sign: Self) -> Self;
    /// Rounds down.
    fn floor(self) -> Self;
    /// Rounds up.
    fn ceil(self) -> Self;
    /// Rounds towards zero.
    fn trunc(self) -> Self;
    /// Rounds to the nearest integer, and a tie to the even one.
    fn round_ties_even(self) -> Self;
    /// Whether this is NaN.
    fn is_nan(self) -> Self::Truth;
    /// `self < other`.
    fn is_below(self, other: Self) -> Self::Truth;
    /// `self <= other`.
    fn is_at_most(self, other: Self) -> Self::Truth;
    /// `self == other`.
    fn equals(self, other: Self) -> Self::Truth;

    /// `self > other`.
    #[inline(always)]
    fn is_above(self, other: Self) -> Self::Truth {
        other.is_below(self)
    }
}

/// `f32` or `f64`.
pub trait Real: Arithmetic<Truth = bool> + PartialOrd + Into<f64> {
    /// The same value as an `f64`.
    #[inline(always)]
    fn widen(self) -> f64 {
        self.into()
    }

    /// See [`exp`](super::exp).
    #[inline(always)]
    fn exp(self) -> Self {
        super::exp(self)
    }

    /// See [`ln`](super::ln).
    #[inline(always)]
    fn ln(self) -> Self {
        super::ln(self)
    }

    /// See [`ln_1p`](super::ln_1p).
    #[inline(always)]
    fn ln_1p(self) -> Self {
        super::ln_1p(self)
    }

    /// See [`tanh`](super::tanh).
    #[inline(always)]
    fn tanh(self) -> Self {
        super::tanh(self)
    }
}

macro_rules! real {
    ($($Float:ident, $Bits:ident, $turn_limit:expr;)*) => {$(
        impl Real for $Float {}

        impl Arithmetic for $Float {
            type Bits = Wrapping<$Bits>;
            type Truth = bool;
            const IS_DOUBLE: bool = size_of::<Self>() == 8;
            const INFINITY: Self = $Float::INFINITY;
            const TURN_LIMIT: Self = $turn_limit;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn bits(self) -> Self::Bits {
                Wrapping(self.to_bits())
            }

            #[inline(always)]
            fn of_bits(bits: Self::Bits) -> Self {
                Self::from_bits(bits.0)
            }

            real!(@compare is_below <, is_at_most <=, equals ==);
            real!(@inherent $Float: mul_add(factor, term) -> Self, abs() -> Self, sqrt() -> Self,
                copysign(sign) -> Self, floor() -> Self, ceil() -> Self, trunc() -> Self,
                round_ties_even() -> Self, is_nan() -> bool);
        }
    )*};
    (@compare $($method:ident $operator:tt),*) => {$(
        #[inline(always)]
        fn $method(self, other: Self) -> bool {
            self $operator other
        }
    )*};
    (@inherent $Float:ident: $($method:ident($($argument:ident),*) -> $Result:ty),*) => {$(
        #[inline(always)]
        fn $method(self, $($argument: Self),*) -> $Result {
            $Float::$method(self, $($argument),*)
        }
    )*};
}

real! {
    f32, u32, 1e5;
    f64, u64, 1e9;
}

/// The first value for `f32`, and the second for `f64`.
#[inline(always)]
pub(super) fn either<T: Arithmetic>(single: f64, double: f64) -> T {
    T::of(if T::IS_DOUBLE { double } else { single })
}

/// Adding this rounds a small number to an integer, and leaves that integer in the low bits.
#[inline(always)]
pub(super) fn rounder<T: Arithmetic>() -> T {
    T::of((3_u64 << (T::FRACTION_BITS - 1)) as f64)
}

/// The exponent field of one.
#[inline(always)]
pub(super) fn bias<T: Arithmetic>() -> T {
    either(127.0, 1023.0)
}

/// ln 2, and what rounding it lost.
#[inline(always)]
pub(super) fn ln_2<T: Arithmetic>() -> [T; 2] {
    [T::of(std::f64::consts::LN_2), either(-1.9046542121259336e-9, 2.3190468138462996e-17)]
}

/// [`math::min`](super::min), for symbols too.
#[inline(always)]
pub(crate) fn min<T: Arithmetic>(a: T, b: T) -> T {
    b.is_below(a).select(b, a)
}

/// [`math::max`](super::max), for symbols too.
#[inline(always)]
pub(crate) fn max<T: Arithmetic>(a: T, b: T) -> T {
    b.is_above(a).select(b, a)
}
