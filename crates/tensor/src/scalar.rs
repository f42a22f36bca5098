//! Plain numbers beside tensors.

use std::fmt::{self, Display};

use tensorwood_base::{Result, ensure};

use crate::{DType, Element, Tensor, with_element};

/// A number that has a kind but no width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    /// True or false.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// A float.
    Float(f64),
}

impl Scalar {
    /// Its value as a float.
    #[inline]
    pub fn to_f64(self) -> f64 {
        f64::from_scalar(self)
    }

    /// Its value as an integer, truncated.
    #[inline]
    pub fn to_i64(self) -> i64 {
        i64::from_scalar(self)
    }

    /// The type of a tensor that is made from it.
    #[inline]
    pub fn dtype(self) -> DType {
        match self {
            Self::Bool(_) => DType::Bool,
            Self::Int(_) => DType::I64,
            Self::Float(_) => DType::default_float(),
        }
    }

    /// Refuses a number that would wrap or become infinite in `dtype`.
    pub fn check_fits(self, dtype: DType) -> Result<()> {
        ensure!(dtype != DType::String, Type: "{self} is not a string; see `strings.as_string`");
        let stored = with_element!(dtype, T => T::from_scalar(self).to_f64());
        let fits = match dtype.category() {
            0 => true,
            1 => stored == self.to_f64().trunc(),
            _ => stored.is_finite() || !self.to_f64().is_finite(),
        };
        ensure!(fits, "{self} cannot be converted to {dtype} without overflow; use a wider dtype");
        Ok(())
    }
}

impl Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => f.write_str(if *value { "True" } else { "False" }),
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

/// A tensor or a number.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    /// A tensor.
    Tensor(&'a Tensor),
    /// A number, which broadcasts to any shape.
    Scalar(Scalar),
}

impl<'a> Operand<'a> {
    /// The tensor, if it is one.
    #[inline]
    pub fn tensor(self) -> Option<&'a Tensor> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            Self::Scalar(_) => None,
        }
    }

    /// Its shape, which is empty for a number.
    #[inline]
    pub fn shape(self) -> &'a [usize] {
        self.tensor().map_or(&[], Tensor::shape)
    }

    /// Its type on its own.
    #[inline]
    pub fn dtype(self) -> DType {
        match self {
            Self::Tensor(tensor) => tensor.dtype(),
            Self::Scalar(scalar) => scalar.dtype(),
        }
    }
}

impl<'a> From<&'a Tensor> for Operand<'a> {
    #[inline]
    fn from(tensor: &'a Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl From<Scalar> for Operand<'_> {
    #[inline]
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}

macro_rules! numbers {
    ($($T:ty => $kind:ident),*) => {$(
        impl From<$T> for Scalar {
            #[inline]
            fn from(value: $T) -> Self {
                Self::$kind(value.into())
            }
        }

        impl From<$T> for Operand<'_> {
            #[inline]
            fn from(value: $T) -> Self {
                Self::Scalar(value.into())
            }
        }
    )*};
}

numbers!(bool => Bool, i32 => Int, i64 => Int, f32 => Float, f64 => Float);

/// The type that operands are promoted to. Tensors with dimensions decide; those without, and then
/// numbers, count only if they are of a higher category.
///
/// # Errors
///
/// As [`DType::promote`].
#[inline]
pub fn result_type(operands: &[Operand<'_>]) -> Result<DType> {
    let mut ranks: [Option<DType>; 3] = [None; 3];
    for operand in operands {
        let rank = &mut ranks[operand.tensor().map_or(2, |tensor| usize::from(tensor.ndim() == 0))];
        *rank = Some(rank.map_or(Ok(operand.dtype()), |seen| seen.promote(operand.dtype()))?);
    }
    let outrank = |best: DType, next: DType| if next.can_cast_to(best) { best } else { next };
    Ok(ranks.into_iter().flatten().reduce(outrank).unwrap_or(DType::Bool))
}
