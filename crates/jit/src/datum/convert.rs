//! Data to and from Rust's types, and the values that tensor operations take.

use std::sync::Arc;

use tensorwood_base::Result;
use tensorwood_tensor::registry::Kind;
use tensorwood_tensor::{DType, Scalar, Tensor, Value};

use super::{Datum, Dict, Instance, List, Tuple};
use crate::Type;
use crate::types::{ListType, MAX_DEPTH};

/// A Rust type that can be read from a [`Datum`].
pub trait FromDatum<'a>: Sized {
    /// Its name in an error.
    const NAME: &'static str;

    /// `datum`, if it is of this type.
    fn from_datum(datum: &'a Datum) -> Option<Self>;
}

macro_rules! readable {
    ($a:lifetime; $($T:ty: $name:literal { $($pattern:pat => $found:expr),* })*) => {$(
        impl<$a> FromDatum<$a> for $T {
            const NAME: &'static str = $name;

            #[inline]
            #[allow(unreachable_patterns, reason = "`&Datum` takes anything")]
            fn from_datum(datum: &$a Datum) -> Option<Self> {
                match datum {
                    $($pattern => Some($found),)*
                    _ => None,
                }
            }
        }
    )*};
}

readable! { 'a;
    &'a Datum: "Any" { x => x }
    bool: "bool" { Datum::Bool(x) => *x }
    i64: "int" { Datum::Int(x) => *x, Datum::Bool(x) => i64::from(*x) }
    f64: "float" { Datum::Float(x) => *x, Datum::Int(x) => *x as f64, Datum::Bool(x) => f64::from(*x) }
    Scalar: "a real number" { Datum::Float(x) => (*x).into(), Datum::Int(x) => (*x).into(), Datum::Bool(x) => (*x).into() }
    DType: "dtype" { Datum::DType(x) => *x }
    &'a str: "str" { Datum::Str(x) => x }
    &'a Tensor: "Tensor" { Datum::Tensor(x) => x }
    &'a List: "List" { Datum::List(x) => x }
    &'a Tuple: "Tuple" { Datum::Tuple(x) => x }
    &'a Dict: "Dict" { Datum::Dict(x) => x }
    &'a Instance: "an instance of a class" { Datum::Instance(x) => x }
}

impl<'a, T: FromDatum<'a>> FromDatum<'a> for Option<T> {
    const NAME: &'static str = T::NAME;

    fn from_datum(datum: &'a Datum) -> Option<Self> {
        if let Datum::None = datum { Some(None) } else { T::from_datum(datum).map(Some) }
    }
}

macro_rules! writable {
    ($($T:ty: |$x:pat_param| $datum:expr;)*) => {$(
        impl From<$T> for Datum {
            #[inline]
            fn from($x: $T) -> Self {
                $datum
            }
        }
    )*};
}

writable! {
    (): |()| Self::None;
    bool: |x| Self::Bool(x);
    i32: |x| Self::Int(x.into());
    i64: |x| Self::Int(x);
    usize: |x| Self::Int(x as i64);
    f64: |x| Self::Float(x);
    DType: |x| Self::DType(x);
    &str: |x| Self::Str(x.into());
    String: |x| Self::Str(x.into());
    Tensor: |x| Self::Tensor(x);
    List: |x| Self::List(x);
    Dict: |x| Self::Dict(x);
    Scalar: |x| match x {
        Scalar::Bool(x) => Self::Bool(x),
        Scalar::Int(x) => Self::Int(x),
        Scalar::Float(x) => Self::Float(x),
    };
}

impl Datum {
    /// What an operation returned. `ty` is the type that is expected, or `Any`.
    #[inline]
    pub fn from_value(value: Value, ty: &Type) -> Self {
        match value {
            Value::Tensor(tensor) => Self::Tensor(tensor),
            other => Self::from_other_value(other, ty),
        }
    }

    fn from_other_value(value: Value, ty: &Type) -> Self {
        let list = |element: Type, items: Vec<Self>| match ty.cast::<ListType>() {
            Some(ty) if *ty.element() == element => Self::List(List::new(ty, items)),
            _ => Self::list(element, items).expect("a list of a simple type is small"),
        };
        match value {
            Value::None => Self::None,
            Value::Bool(flag) => flag.into(),
            Value::Int(number) => number.into(),
            Value::Float(number) => number.into(),
            Value::Str(text) => Self::Str(Arc::from(&*text)),
            Value::DType(dtype) => dtype.into(),
            Value::Tensor(tensor) => tensor.into(),
            Value::Generator(generator) => Self::Generator(generator),
            Value::Object(object) => Self::Opaque(object),
            Value::Index(items) => Self::Index(items.into()),
            Value::Ints(items) => list(Type::Int, items.into_iter().map(Self::Int).collect()),
            Value::Floats(items) => list(Type::Float, items.into_iter().map(Self::Float).collect()),
            Value::Tensors(items) => {
                list(Type::TENSOR, items.into_iter().map(Self::Tensor).collect())
            }
            Value::Tuple(items) => {
                let items = items.into_iter().map(|item| Self::from_value(item, &Type::Any));
                Self::Tuple(Tuple::new(items.collect(), ty.cast()))
            }
        }
    }

    /// It as an argument for a parameter of `kind`.
    ///
    /// # Errors
    ///
    /// If no operation takes such a value.
    #[inline]
    pub fn to_value(&self, kind: Kind) -> Result<Value> {
        match self {
            Self::Tensor(tensor) => Ok(Value::Tensor(tensor.clone())),
            _ => self.to_value_within(kind, MAX_DEPTH),
        }
    }

    fn to_value_within(&self, kind: Kind, depth: usize) -> Result<Value> {
        Ok(match self {
            Self::None => Value::None,
            Self::Bool(flag) => Value::Bool(*flag),
            Self::Int(number) => Value::Int(*number),
            Self::Float(number) => Value::Float(*number),
            Self::DType(dtype) => Value::DType(*dtype),
            Self::Str(text) if kind == Kind::Operand => {
                Tensor::from_strings([&**text], &[])?.into()
            }
            Self::Str(text) => Value::Str(text.to_string().into()),
            Self::Generator(generator) => Value::Generator(generator.clone()),
            Self::Opaque(object) => Value::Object(object.clone()),
            Self::Index(items) => Value::Index(items.to_vec()),
            Self::Tensor(tensor) => Value::Tensor(tensor.clone()),
            Self::List(list) if kind != Kind::Any => sequence(&list.lock(), kind, 0)?,
            Self::List(list) if depth > 0 => sequence(&list.to_vec(), kind, depth - 1)?,
            Self::Tuple(tuple) if depth > 0 => sequence(tuple, kind, depth - 1)?,
            _ => return Err(self.is_not(kind.name())),
        })
    }
}

fn sequence(items: &[Datum], kind: Kind, depth: usize) -> Result<Value> {
    let all = |test: fn(&Datum) -> bool| kind == Kind::Any && items.iter().all(test);
    let each = items.iter();
    if kind == Kind::Ints || all(|item| matches!(item, Datum::Int(_))) {
        each.map(Datum::get::<i64>).collect::<Result<_>>().map(Value::Ints)
    } else if kind == Kind::Floats || all(|item| matches!(item, Datum::Float(_))) {
        each.map(Datum::get::<f64>).collect::<Result<_>>().map(Value::Floats)
    } else if kind == Kind::Tensors || all(|item| matches!(item, Datum::Tensor(_))) {
        each.map(|item| item.get::<&Tensor>().cloned()).collect::<Result<_>>().map(Value::Tensors)
    } else {
        each.map(|item| item.to_value_within(kind, depth)).collect::<Result<_>>().map(Value::Tuple)
    }
}
