//! The Rust type behind each [`DType`].

use std::cmp::Ordering;
use std::fmt::Debug;
use std::iter::Sum;
use std::ops::{AddAssign, DivAssign, MulAssign, SubAssign};

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};
use tensorwood_expr::math::Real;

use crate::{DType, Scalar};

/// A type that tensors hold. Casts truncate towards zero and wrap, as PyTorch's do.
pub trait Element: Pod + PartialOrd + Debug + Send + Sync {
    /// Its name at run time.
    const DTYPE: DType;
    /// Zero, or false.
    const ZERO: Self;

    /// Casts from a float.
    fn from_f64(value: f64) -> Self;
    /// Casts from an integer.
    fn from_i64(value: i64) -> Self;
    /// Casts to a float.
    fn to_f64(self) -> f64;
    /// Casts to an integer.
    fn to_i64(self) -> i64;

    /// Casts to any other type.
    #[inline(always)]
    fn cast<U: Element>(self) -> U {
        if Self::DTYPE.is_float() || (Self::DTYPE == DType::U64 && U::DTYPE.is_float()) {
            U::from_f64(self.to_f64())
        } else {
            U::from_i64(self.to_i64())
        }
    }

    /// Casts from a number of any kind.
    #[inline]
    fn from_scalar(value: Scalar) -> Self {
        match value {
            Scalar::Bool(value) => Self::from_i64(value.into()),
            Scalar::Int(value) => Self::from_i64(value),
            Scalar::Float(value) => Self::from_f64(value),
        }
    }

    /// Itself as a number of its kind.
    #[inline]
    fn to_scalar(self) -> Scalar {
        match Self::DTYPE.category() {
            0 => Scalar::Bool(self.to_i64() != 0),
            1 => Scalar::Int(self.to_i64()),
            _ => Scalar::Float(self.to_f64()),
        }
    }
}

/// `f32` or `f64`.
pub trait Float: Element + Real + AddAssign + SubAssign + MulAssign + DivAssign + Sum {}

impl Float for f32 {}
impl Float for f64 {}

/// An element of a tensor of booleans. Foreign memory may hold any byte, so all but zero are true.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(transparent)]
pub struct Bool(pub u8);

impl From<bool> for Bool {
    #[inline(always)]
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl From<Bool> for bool {
    #[inline(always)]
    fn from(value: Bool) -> Self {
        value.0 != 0
    }
}

impl PartialEq for Bool {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        bool::from(*self) == bool::from(*other)
    }
}

impl PartialOrd for Bool {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        bool::from(*self).partial_cmp(&bool::from(*other))
    }
}

macro_rules! element {
    ($T:ty, $dtype:ident, $zero:expr, |$x:ident| $from_f64:expr, $from_i64:expr, $to_f64:expr, $to_i64:expr) => {
        impl Element for $T {
            const DTYPE: DType = DType::$dtype;
            const ZERO: Self = $zero;

            #[inline(always)]
            fn from_f64($x: f64) -> Self {
                $from_f64
            }

            #[inline(always)]
            fn from_i64($x: i64) -> Self {
                $from_i64
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                let $x = self;
                $to_f64
            }

            #[inline(always)]
            fn to_i64(self) -> i64 {
                let $x = self;
                $to_i64
            }
        }
    };
}

element!(
    Bool,
    Bool,
    Bool(0),
    |x| (x != 0.0).into(),
    (x != 0).into(),
    x.to_i64() as f64,
    (x.0 != 0).into()
);
element!(u8, U8, 0, |x| x as i64 as u8, x as u8, x.into(), x.into());
element!(i8, I8, 0, |x| x as i64 as i8, x as i8, x.into(), x.into());
element!(i16, I16, 0, |x| x as i64 as i16, x as i16, x.into(), x.into());
element!(i32, I32, 0, |x| x as i32, x as i32, x.into(), x.into());
element!(i64, I64, 0, |x| x as i64, x, x as f64, x);
element!(u16, U16, 0, |x| x as i64 as u16, x as u16, x.into(), x.into());
element!(u32, U32, 0, |x| x as i64 as u32, x as u32, x.into(), x.into());
element!(u64, U64, 0, |x| x as u64, x as u64, x as f64, x as i64);
element!(
    f16,
    F16,
    f16::ZERO,
    |x| f16::from_f32(x as f32),
    f16::from_f32(x as f32),
    x.to_f32().into(),
    x.to_f32() as i64
);
element!(
    bf16,
    BF16,
    bf16::ZERO,
    |x| bf16::from_f32(x as f32),
    bf16::from_f32(x as f32),
    x.to_f32().into(),
    x.to_f32() as i64
);
element!(f32, F32, 0.0, |x| x as f32, x as f32, x.into(), x as i64);
element!(f64, F64, 0.0, |x| x, x as f64, x, x as i64);

/// Runs an expression with `T` standing for the [`Element`] of a [`DType`]. Strings have none:
/// they get the numbers that they are stored as.
#[macro_export]
macro_rules! with_element {
    ($dtype:expr, $T:ident => $work:expr) => {
        $crate::with_element!(@match $dtype, $T, $work,
            Bool: $crate::Bool, U8: u8, I8: i8, I16: i16, I32: i32, I64: i64, U16: u16, U32: u32,
            U64: u64, F16: $crate::f16, BF16: $crate::bf16, F32: f32, F64: f64, String: u64)
    };
    (@match $dtype:expr, $T:ident, $work:expr, $($variant:ident: $type:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $type;
                $work
            })*
        }
    };
}

/// Runs an expression with `T` standing for `f64` if that is the [`DType`], and else for `f32`.
#[macro_export]
macro_rules! with_float {
    ($dtype:expr, $T:ident => $work:expr) => {
        if $dtype == $crate::DType::F64 {
            type $T = f64;
            $work
        } else {
            type $T = f32;
            $work
        }
    };
}

/// Runs an expression with `T` standing for the unsigned integer that has a [`DType`]'s size.
#[macro_export]
macro_rules! with_bits {
    ($dtype:expr, $T:ident => $work:expr) => {
        match $dtype.size() {
            1 => {
                type $T = u8;
                $work
            }
            2 => {
                type $T = u16;
                $work
            }
            4 => {
                type $T = u32;
                $work
            }
            _ => {
                type $T = u64;
                $work
            }
        }
    };
}
