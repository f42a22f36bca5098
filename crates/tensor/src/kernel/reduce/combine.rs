//! The ways in which a reduction combines its terms.

use std::marker::PhantomData;

use crate::Element;

/// An associative operation at two precisions: a quick one for the parts of a block, and a wide one
/// for the totals of blocks.
pub(crate) trait Combine {
    type Part: Copy;
    type Total: Element;

    /// The result for no terms.
    const IDENTITY: Self::Part;
    /// Whether every order gives the same bits, so that the compiler may choose one.
    const EXACT: bool;
    /// Whether parts are positions within their block.
    const POSITIONS: bool = false;

    fn join(a: Self::Part, b: Self::Part) -> Self::Part;
    /// The total of a block that starts at position `start`.
    fn widen(part: Self::Part, start: usize) -> Self::Total;
    fn merge(a: Self::Total, b: Self::Total) -> Self::Total;
}

/// Addition, which wraps for integers.
pub(crate) struct Sum<T>(PhantomData<T>);
/// Multiplication, which wraps for integers.
pub(crate) struct Product<T>(PhantomData<T>);
/// The greatest term, or NaN if there is one.
pub(crate) struct Greatest<T>(PhantomData<T>);
/// The least term, or NaN if there is one.
pub(crate) struct Least<T>(PhantomData<T>);

macro_rules! combine {
    ($name:ident<$part:ty> -> $total:ty, $identity:expr, |$a:ident, $b:ident| $join:expr) => {
        impl Combine for $name<$part> {
            type Part = $part;
            type Total = $total;

            const IDENTITY: $part = $identity;
            const EXACT: bool = matches!(<$total>::DTYPE, crate::DType::I64);

            #[inline(always)]
            fn join($a: $part, $b: $part) -> $part {
                $join
            }

            #[inline(always)]
            fn widen(part: $part, _: usize) -> $total {
                part.into()
            }

            #[inline(always)]
            fn merge($a: $total, $b: $total) -> $total {
                $join
            }
        }
    };
}

combine!(Sum<f32> -> f64, 0.0, |a, b| a + b);
combine!(Sum<f64> -> f64, 0.0, |a, b| a + b);
combine!(Sum<u32> -> i64, 0, |a, b| a.wrapping_add(b));
combine!(Sum<i64> -> i64, 0, |a, b| a.wrapping_add(b));
combine!(Product<f64> -> f64, 1.0, |a, b| a * b);
combine!(Product<i64> -> i64, 1, |a, b| a.wrapping_mul(b));
combine!(Greatest<f32> -> f64, f32::NEG_INFINITY, |a, b| unless_nan(b, greater(b, a)));
combine!(Greatest<f64> -> f64, f64::NEG_INFINITY, |a, b| unless_nan(b, greater(b, a)));
combine!(Greatest<u8> -> i64, u8::MIN, |a, b| a.max(b));
combine!(Greatest<i32> -> i64, i32::MIN, |a, b| a.max(b));
combine!(Greatest<i64> -> i64, i64::MIN, |a, b| a.max(b));
combine!(Least<f32> -> f64, f32::INFINITY, |a, b| unless_nan(b, lesser(b, a)));
combine!(Least<f64> -> f64, f64::INFINITY, |a, b| unless_nan(b, lesser(b, a)));
combine!(Least<u8> -> i64, u8::MAX, |a, b| a.min(b));
combine!(Least<i32> -> i64, i32::MAX, |a, b| a.min(b));
combine!(Least<i64> -> i64, i64::MAX, |a, b| a.min(b));

/// The greater number, or `b` if either is NaN: one instruction.
#[inline(always)]
pub(crate) fn greater<T: PartialOrd>(a: T, b: T) -> T {
    if a > b { a } else { b }
}

#[inline(always)]
fn lesser<T: PartialOrd>(a: T, b: T) -> T {
    if a < b { a } else { b }
}

/// Whether `x` is NaN, for any type of element.
#[inline(always)]
#[expect(clippy::eq_op, reason = "only NaN differs from itself")]
pub(crate) fn is_nan<T: PartialEq>(x: &T) -> bool {
    x != x
}

#[inline(always)]
fn unless_nan<T: PartialEq>(x: T, otherwise: T) -> T {
    if is_nan(&x) { x } else { otherwise }
}

/// The first of the positions given as terms; the identity stands for none.
pub(crate) struct First;

impl Combine for First {
    type Part = u32;
    type Total = i64;

    const IDENTITY: u32 = u32::MAX;
    const EXACT: bool = true;
    const POSITIONS: bool = true;

    #[inline(always)]
    fn join(a: u32, b: u32) -> u32 {
        a.min(b)
    }

    #[inline(always)]
    fn widen(part: u32, start: usize) -> i64 {
        if part == Self::IDENTITY { i64::MAX } else { start as i64 + i64::from(part) }
    }

    #[inline(always)]
    fn merge(a: i64, b: i64) -> i64 {
        a.min(b)
    }
}
