//! The types of a program's values.
//!
//! ```
//! use tensorwood_jit::types::{ListType, Type};
//!
//! let maybe = Type::Int.unify(&Type::None).unwrap();
//! assert_eq!(maybe, Type::union([Type::None, Type::Int])?);
//! assert!(Type::Int.is_subtype_of(&maybe) && maybe.cast::<ListType>().is_none());
//! # Ok::<(), tensorwood_base::Error>(())
//! ```

mod compound;
mod kinds;
mod lattice;
mod show;
mod tensor;

use std::sync::Arc;

use tensorwood_base::{Result, error};

pub use self::compound::{ClassType, DictType, ListType, TupleType, UnionType};
pub use self::tensor::TensorType;

/// How deeply types, and the values that are shown, compared or saved, may nest.
pub const MAX_DEPTH: usize = 32;

/// An immutable value that compares and hashes by structure.
///
/// A simple type is a bare variant. Compound types come only from factories, such as
/// [`Type::list`] and [`Type::union`], which normalise them and bound their size.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "most are the Python type of that name")]
pub enum Type {
    /// Above every type.
    Any,
    None,
    Bool,
    Int,
    Float,
    Complex,
    /// An int, a float or a complex.
    Number,
    Str,
    DType,
    Generator,
    /// What stands between the brackets of `tensor[...]`.
    Index,
    Tensor(TensorType),
    List(ListType),
    /// Also a `NamedTuple`.
    Tuple(TupleType),
    Dict(DictType),
    /// Also an `Optional`.
    Union(UnionType),
    Class(ClassType),
    /// A class without fields, whose methods are registered operations.
    Opaque(Arc<str>),
}

/// What a [`Type`] can be [cast](Type::cast) to.
pub trait Family {
    /// Its name in an error.
    const NAME: &'static str;

    /// `ty`, if it is of this family.
    fn of(ty: &Type) -> Option<&Self>;
}

macro_rules! families {
    ($($family:ident: $variant:ident),*) => {$(
        impl Family for $family {
            const NAME: &'static str = stringify!($variant);

            fn of(ty: &Type) -> Option<&Self> {
                if let Type::$variant(inner) = ty { Some(inner) } else { None }
            }
        }

        impl From<$family> for Type {
            fn from(inner: $family) -> Self {
                Self::$variant(inner)
            }
        }
    )*};
}

families!(
    TensorType: Tensor, ListType: List, TupleType: Tuple, DictType: Dict, UnionType: Union,
    ClassType: Class
);

impl Type {
    /// A tensor of which nothing is known.
    pub const TENSOR: Self = Self::Tensor(TensorType::ANY);

    /// Its details, if it is of the family `T`.
    pub fn cast<T: Family>(&self) -> Option<&T> {
        T::of(self)
    }

    /// As [`cast`](Self::cast).
    ///
    /// # Errors
    ///
    /// If it is of another family.
    pub fn expect<T: Family>(&self) -> Result<&T> {
        self.cast().ok_or_else(|| error!(Type: "expected {}, but got {self}", T::NAME))
    }

    /// Whether it is a tensor, refined or not.
    pub fn is_tensor(&self) -> bool {
        matches!(self, Self::Tensor(_))
    }

    /// The types that it is made of: a list's element, a dict's key and value, and so on.
    pub fn contained(&self) -> &[Self] {
        self.parts().map_or(&[], |parts| &parts.types)
    }

    /// A union's members, or else itself.
    pub fn members(&self) -> &[Self] {
        if let Self::Union(_) = self { self.contained() } else { std::slice::from_ref(self) }
    }

    /// Whether it, or any type within it, passes `test`.
    pub fn mentions(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.contained().iter().any(|part| part.mentions(test))
    }
}
