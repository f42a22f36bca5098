//! Arguments and results whose types are known only at run time.

use std::borrow::Cow;
use std::slice;
use std::sync::Arc;

use smallvec::SmallVec;
use tensorwood_base::{Error, Result, error};

use super::Object;
use crate::{DType, Generator, Operand, Scalar, Tensor};

/// An argument or a result.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "each holds what it is named for")]
pub enum Value {
    #[default]
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(Cow<'static, str>),
    DType(DType),
    Tensor(Tensor),
    /// Also any empty list.
    Ints(SmallVec<[i64; 4]>),
    Floats(Vec<f64>),
    Tensors(Vec<Tensor>),
    /// Several results, or a list of mixed values.
    Tuple(Vec<Value>),
    Generator(Generator),
    Index(Vec<Index>),
    Object(Arc<dyn Object>),
}

/// One item between the brackets of `x[...]`.
#[derive(Clone, Debug)]
pub enum Index {
    /// One position, which drops the dimension.
    Int(i64),
    /// Every `step`th position from `start` up to `end`.
    #[expect(missing_docs, reason = "as in Python")]
    Slice { start: Option<i64>, end: Option<i64>, step: i64 },
    /// All the dimensions that are not otherwise indexed.
    Ellipsis,
    /// A new dimension of size 1.
    NewAxis,
    /// A new dimension of size 1 or 0.
    Bool(bool),
    /// Positions, or a mask.
    Tensor(Tensor),
}

/// The type of a parameter or a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "most are the `Value` of that name")]
pub enum Kind {
    None,
    Bool,
    Int,
    Float,
    /// A bool, an int or a float.
    Scalar,
    Str,
    DType,
    Tensor,
    /// A tensor or a scalar.
    Operand,
    /// As a parameter, also a single int.
    Ints,
    Floats,
    Tensors,
    /// So many tensors.
    Tuple(usize),
    Generator,
    Index,
    /// An instance of the [`Class`](super::Class) of this name.
    Object(&'static str),
    Any,
}

impl Kind {
    /// Whether a parameter of this kind takes a value of the kind `given` as it is.
    #[inline]
    pub fn accepts(self, given: Self) -> bool {
        use Kind::*;
        self == given
            || matches!(
                (self, given),
                (Operand, Tensor | Float | Int | Bool | Scalar)
                    | (Scalar, Float | Int | Bool)
                    | (Float | Ints, Int)
                    | (Any, _)
            )
    }

    /// Its name in a Python signature.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "None",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Float => "float",
            Self::Scalar => "number",
            Self::Str => "str",
            Self::DType => "dtype",
            Self::Tensor => "Tensor",
            Self::Operand => "Tensor | number",
            Self::Ints => "ints",
            Self::Floats => "floats",
            Self::Tensors => "Tensors",
            Self::Tuple(_) => "tuple",
            Self::Generator => "Generator",
            Self::Index => "index",
            Self::Object(class) => class,
            Self::Any => "object",
        }
    }
}

impl Value {
    /// Its type.
    #[inline]
    pub fn kind(&self) -> Kind {
        match self {
            Self::None => Kind::None,
            Self::Bool(_) => Kind::Bool,
            Self::Int(_) => Kind::Int,
            Self::Float(_) => Kind::Float,
            Self::Str(_) => Kind::Str,
            Self::DType(_) => Kind::DType,
            Self::Tensor(_) => Kind::Tensor,
            Self::Ints(_) => Kind::Ints,
            Self::Floats(_) => Kind::Floats,
            Self::Tensors(_) => Kind::Tensors,
            Self::Tuple(items) => Kind::Tuple(items.len()),
            Self::Generator(_) => Kind::Generator,
            Self::Index(_) => Kind::Index,
            Self::Object(object) => Kind::Object(object.class()),
        }
    }

    #[cold]
    pub(super) fn is_not(&self, kind: Kind) -> Error {
        error!(Type: "expected {}, but got {}", kind.name(), self.kind().name())
    }
}

/// The Rust type of a parameter.
pub trait Argument<'a>: Sized {
    /// The values that it takes.
    const KIND: Kind;

    /// Borrows from a value.
    ///
    /// # Errors
    ///
    /// If the value is of another kind.
    fn from_value(value: &'a Value) -> Result<Self>;
}

macro_rules! arguments {
    ($a:lifetime; $($T:ty: $kind:ident { $($pattern:pat => $found:expr),* })*) => {$(
        impl<$a> Argument<$a> for $T {
            const KIND: Kind = Kind::$kind;

            #[inline]
            fn from_value(value: &$a Value) -> Result<Self> {
                match value {
                    $($pattern => Ok($found),)*
                    _ => Err(value.is_not(Self::KIND)),
                }
            }
        }
    )*};
}

arguments! { 'a;
    bool: Bool { Value::Bool(x) => *x }
    i64: Int { Value::Int(x) => *x }
    f64: Float { Value::Float(x) => *x, Value::Int(x) => *x as f64 }
    Scalar: Scalar { Value::Float(x) => (*x).into(), Value::Int(x) => (*x).into(), Value::Bool(x) => (*x).into() }
    &'a str: Str { Value::Str(x) => x }
    DType: DType { Value::DType(x) => *x }
    &'a Tensor: Tensor { Value::Tensor(x) => x }
    &'a [i64]: Ints { Value::Ints(x) => x, Value::Int(x) => slice::from_ref(x) }
    &'a [f64]: Floats { Value::Floats(x) => x }
    &'a [Tensor]: Tensors { Value::Tensors(x) => x }
    &'a Generator: Generator { Value::Generator(x) => x }
    &'a [Index]: Index { Value::Index(x) => x }
}

impl<'a> Argument<'a> for Operand<'a> {
    const KIND: Kind = Kind::Operand;

    #[inline]
    fn from_value(value: &'a Value) -> Result<Self> {
        match value {
            Value::Tensor(tensor) => Ok(Self::Tensor(tensor)),
            _ => Argument::from_value(value).map(Self::Scalar),
        }
    }
}

impl<'a> Argument<'a> for &'a Value {
    const KIND: Kind = Kind::Any;

    fn from_value(value: &'a Value) -> Result<Self> {
        Ok(value)
    }
}

impl<'a, T: Argument<'a>> Argument<'a> for Option<T> {
    const KIND: Kind = T::KIND;

    #[inline]
    fn from_value(value: &'a Value) -> Result<Self> {
        if matches!(value, Value::None) { Ok(None) } else { T::from_value(value).map(Some) }
    }
}

/// The Rust type of a result.
pub trait Outcome {
    /// The values that it gives.
    const KIND: Kind;
}

macro_rules! outcomes {
    ($($T:ty: $kind:expr, |$x:pat_param| $value:expr;)*) => {$(
        impl From<$T> for Value {
            #[inline]
            fn from($x: $T) -> Self {
                $value
            }
        }

        impl Outcome for Result<$T> {
            const KIND: Kind = $kind;
        }
    )*};
}

outcomes! {
    (): Kind::None, |()| Self::None;
    bool: Kind::Bool, |x| Self::Bool(x);
    i32: Kind::Int, |x| Self::Int(x.into());
    i64: Kind::Int, |x| Self::Int(x);
    f64: Kind::Float, |x| Self::Float(x);
    &'static str: Kind::Str, |x| Self::Str(x.into());
    DType: Kind::DType, |x| Self::DType(x);
    Tensor: Kind::Tensor, |x| Self::Tensor(x);
    Vec<i64>: Kind::Ints, |x| Self::Ints(x.into());
    Vec<Tensor>: Kind::Tensors, |x| Self::Tensors(x);
    (Tensor, Tensor): Kind::Tuple(2), |(a, b)| Self::Tuple(vec![a.into(), b.into()]);
    (Tensor, Tensor, Tensor): Kind::Tuple(3), |(a, b, c)| Self::Tuple(vec![a.into(), b.into(), c.into()]);
    Scalar: Kind::Scalar, |x| match x {
        Scalar::Bool(x) => Self::Bool(x),
        Scalar::Int(x) => Self::Int(x),
        Scalar::Float(x) => Self::Float(x),
    };
}

impl Outcome for Result<Value> {
    const KIND: Kind = Kind::Any;
}

impl<const N: usize> From<&[i64; N]> for Value {
    fn from(list: &[i64; N]) -> Self {
        Self::Ints(SmallVec::from_slice(list))
    }
}
