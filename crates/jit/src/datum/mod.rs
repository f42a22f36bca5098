//! The values that a running program holds.

mod compare;
mod containers;
mod convert;
mod show;

use std::sync::Arc;

use tensorwood_base::{Error, Result, error};
use tensorwood_tensor::registry::Object;
use tensorwood_tensor::{DType, Generator, Index, Tensor};

pub use self::compare::Key;
pub use self::containers::{Dict, Instance, List, Tuple};
pub use self::convert::FromDatum;
use crate::Type;

/// A value at run time. A clone is another reference to the same list, dict, instance or tensor.
#[derive(Clone, Default)]
#[expect(missing_docs, reason = "each is a value of the `Type` of that name")]
pub enum Datum {
    #[default]
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// The real part, then the imaginary.
    Complex(f64, f64),
    DType(DType),
    Str(Arc<str>),
    Generator(Generator),
    Index(Arc<[Index]>),
    Tensor(Tensor),
    List(List),
    Tuple(Tuple),
    Dict(Dict),
    Instance(Instance),
    Opaque(Arc<dyn Object>),
}

impl Datum {
    /// A plain tuple.
    pub fn tuple(items: impl IntoIterator<Item = Self>) -> Self {
        Self::Tuple(Tuple::new(items.into_iter().collect(), None))
    }

    /// A new `List[element]`. The caller vouches for the items.
    ///
    /// # Errors
    ///
    /// If that type would nest too deeply.
    pub fn list(element: Type, items: impl IntoIterator<Item = Self>) -> Result<Self> {
        Ok(Self::List(List::new(Type::list(element)?.expect()?, items.into_iter().collect())))
    }

    /// Its type, with tensors unrefined. That of a tuple that nests too deeply mentions `Any`.
    pub fn ty(&self) -> Type {
        self.type_within(crate::types::MAX_DEPTH)
    }

    fn type_within(&self, depth: usize) -> Type {
        match self {
            Self::None => Type::None,
            Self::Bool(_) => Type::Bool,
            Self::Int(_) => Type::Int,
            Self::Float(_) => Type::Float,
            Self::Complex(..) => Type::Complex,
            Self::DType(_) => Type::DType,
            Self::Str(_) => Type::Str,
            Self::Generator(_) => Type::Generator,
            Self::Index(_) => Type::Index,
            Self::Tensor(_) => Type::TENSOR,
            Self::List(list) => list.ty().clone().into(),
            Self::Dict(dict) => dict.ty().clone().into(),
            Self::Instance(instance) => instance.class().clone().into(),
            Self::Opaque(object) => Type::Opaque(object.class().into()),
            Self::Tuple(tuple) => match tuple.named() {
                Some(named) => named.clone().into(),
                None if depth == 0 => Type::Any,
                None => Type::tuple(tuple.iter().map(|item| item.type_within(depth - 1)))
                    .unwrap_or(Type::Any),
            },
        }
    }

    /// Whether it is a value of `ty`, as `isinstance` asks.
    #[inline]
    pub fn is_instance(&self, ty: &Type) -> bool {
        match (self, ty) {
            (Self::Tensor(tensor), Type::Tensor(ty)) => ty.admits(tensor),
            _ => self.is_other_instance(ty),
        }
    }

    fn is_other_instance(&self, ty: &Type) -> bool {
        match (self, ty) {
            (_, Type::Any) => true,
            (_, Type::Union(union)) => union.members().iter().any(|ty| self.is_instance(ty)),
            (Self::Tuple(tuple), Type::Tuple(ty)) => {
                (ty.name().is_none() || tuple.named().is_some_and(|own| own.has_names_of(ty)))
                    && tuple.len() == ty.items().len()
                    && tuple.iter().zip(ty.items()).all(|(item, ty)| item.is_instance(ty))
            }
            (Self::Opaque(object), Type::Opaque(class)) => object.class() == &**class,
            (Self::Tuple(_), _) => false,
            _ => self.ty().is_subtype_of(ty),
        }
    }

    /// It as an argument of the type `ty`. An int may stand for a float, as in Python.
    #[inline]
    pub fn coerced(&self, ty: &Type) -> Option<Self> {
        match *self {
            _ if self.is_instance(ty) => Some(self.clone()),
            Self::Int(number) if Type::Float.is_subtype_of(ty) => Some(Self::Float(number as f64)),
            _ => None,
        }
    }

    /// It as a Rust type, such as `i64`, `&str` or `&Tensor`.
    ///
    /// # Errors
    ///
    /// If it is of another type.
    #[inline]
    pub fn get<'a, T: FromDatum<'a>>(&'a self) -> Result<T> {
        T::from_datum(self).ok_or_else(|| self.is_not(T::NAME))
    }

    /// The items that a list or a tuple has now.
    ///
    /// # Errors
    ///
    /// If it is neither.
    pub fn items(&self) -> Result<Vec<Self>> {
        match self {
            Self::List(list) => Ok(list.to_vec()),
            Self::Tuple(tuple) => Ok(tuple.to_vec()),
            _ => Err(self.is_not("a list or a tuple")),
        }
    }

    #[cold]
    pub(crate) fn is_not(&self, expected: impl std::fmt::Display) -> Error {
        error!(Type: "expected {expected}, but got {}", self.ty())
    }
}
