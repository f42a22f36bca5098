//! Types that are made of others, and their factories.

use std::sync::Arc;

use tensorwood_base::{Result, ensure};

use super::{MAX_DEPTH, Type};

/// How many types one type may mention. Sharing alone would let `(x, x)` double it at each step.
const MAX_SIZE: usize = 1 << 16;

type Names = (Box<str>, Box<[Box<str>]>);

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Parts {
    depth: usize,
    size: usize,
    pub(super) types: Box<[Type]>,
    /// The name of a class or a `NamedTuple`, and those of its fields.
    names: Option<Names>,
}

impl Parts {
    fn new(types: Vec<Type>, names: Option<Names>) -> Result<Arc<Self>> {
        let inner = types.iter().filter_map(Type::parts);
        let depth = 1 + inner.clone().map(|parts| parts.depth).max().unwrap_or(0);
        let size = types.len() + inner.map(|parts| parts.size).sum::<usize>();
        ensure!(
            depth <= MAX_DEPTH && size <= MAX_SIZE,
            Type: "a type may nest {MAX_DEPTH} deep and mention {MAX_SIZE} others; use a flatter one"
        );
        Ok(Arc::new(Self { depth, size, types: types.into(), names }))
    }

    fn named<S: AsRef<str>>(
        name: &str,
        fields: impl IntoIterator<Item = (S, Type)>,
    ) -> Result<Arc<Self>> {
        let (names, types): (Vec<Box<str>>, _) =
            fields.into_iter().map(|(name, ty)| (name.as_ref().into(), ty)).unzip();
        Self::new(types, Some((name.into(), names.into())))
    }

    fn field_names(&self) -> &[Box<str>] {
        self.names.as_ref().map_or(&[], |(_, fields)| fields)
    }

    fn field(&self, name: &str) -> Option<usize> {
        self.field_names().iter().position(|field| **field == *name)
    }
}

/// `List[T]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ListType(Arc<Parts>);

/// `Tuple[...]`, or a `NamedTuple`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TupleType(Arc<Parts>);

/// `Dict[K, V]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DictType(Arc<Parts>);

/// `Union[...]` of two or more types, in a fixed order, of which none is below another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UnionType(Arc<Parts>);

/// A class, whose instances have mutable fields.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClassType(Arc<Parts>);

/// Each factory fails if the type would be nested more than [`MAX_DEPTH`] deep, or be huge.
impl Type {
    /// `List[element]`.
    pub fn list(element: Self) -> Result<Self> {
        Ok(ListType(Parts::new(vec![element], None)?).into())
    }

    /// `Tuple[*items]`.
    pub fn tuple(items: impl IntoIterator<Item = Self>) -> Result<Self> {
        Ok(TupleType(Parts::new(items.into_iter().collect(), None)?).into())
    }

    /// A `NamedTuple`.
    pub fn named_tuple<S: AsRef<str>>(
        name: &str,
        fields: impl IntoIterator<Item = (S, Self)>,
    ) -> Result<Self> {
        Ok(TupleType(Parts::named(name, fields)?).into())
    }

    /// A class.
    pub fn class<S: AsRef<str>>(
        name: &str,
        fields: impl IntoIterator<Item = (S, Self)>,
    ) -> Result<Self> {
        Ok(ClassType(Parts::named(name, fields)?).into())
    }

    /// `Dict[key, value]`. It also fails for a `key` that cannot be hashed.
    pub fn dict(key: Self, value: Self) -> Result<Self> {
        use Type::*;
        ensure!(
            matches!(key, Bool | Int | Float | Complex | Str | Tensor(_)),
            Type: "a Dict's keys are bool, int, float, complex, str or Tensor, not {key}"
        );
        Ok(DictType(Parts::new(vec![key, value], Option::None)?).into())
    }

    /// `Optional[inner]`, which is `Union[inner, None]`.
    pub fn optional(inner: Self) -> Result<Self> {
        Self::union([inner, Self::None])
    }

    /// The least type above all of `members`, which need not be a union. It also fails for none.
    pub fn union(members: impl IntoIterator<Item = Self>) -> Result<Self> {
        const MAX_MEMBERS: usize = 256;

        let mut all: Vec<_> = members.into_iter().flat_map(|ty| ty.members().to_vec()).collect();
        if [Self::Int, Self::Float, Self::Complex].iter().all(|number| all.contains(number)) {
            all.push(Self::Number);
        }
        all.sort_by_cached_key(|ty| (*ty == Self::None, format!("{ty:#}")));
        all.dedup();
        ensure!(
            (1..=MAX_MEMBERS).contains(&all.len()),
            Type: "a Union has from 1 to {MAX_MEMBERS} members, not {}", all.len()
        );
        let is_absorbed =
            |ty: &Self| all.iter().any(|other| ty != other && ty.is_subtype_of(other));
        let mut kept: Vec<_> = all.iter().filter(|ty| !is_absorbed(ty)).cloned().collect();
        Ok(if kept.len() == 1 { kept.remove(0) } else { UnionType(Parts::new(kept, None)?).into() })
    }

    pub(super) fn parts(&self) -> Option<&Parts> {
        match self {
            Self::List(ListType(parts))
            | Self::Tuple(TupleType(parts))
            | Self::Dict(DictType(parts))
            | Self::Union(UnionType(parts))
            | Self::Class(ClassType(parts)) => Some(parts),
            _ => None,
        }
    }
}

impl ListType {
    /// The type of its items.
    pub fn element(&self) -> &Type {
        &self.0.types[0]
    }
}

impl TupleType {
    /// The types of its items.
    pub fn items(&self) -> &[Type] {
        &self.0.types
    }

    /// A `NamedTuple`'s name.
    pub fn name(&self) -> Option<&str> {
        self.0.names.as_ref().map(|(name, _)| &**name)
    }

    /// The names of a `NamedTuple`'s items.
    pub fn field_names(&self) -> &[Box<str>] {
        self.0.field_names()
    }

    /// The position of the item with this name.
    pub fn field(&self, name: &str) -> Option<usize> {
        self.0.field(name)
    }

    /// A tuple of other items, with the same names.
    pub(super) fn with_items(&self, items: Vec<Type>) -> Result<Type> {
        Ok(Self(Parts::new(items, self.0.names.clone())?).into())
    }

    pub(crate) fn has_names_of(&self, other: &Self) -> bool {
        self.0.names == other.0.names
    }
}

impl DictType {
    /// The type of its keys.
    pub fn key(&self) -> &Type {
        &self.0.types[0]
    }

    /// The type of its values.
    pub fn value(&self) -> &Type {
        &self.0.types[1]
    }
}

impl UnionType {
    /// Its members. `None`, if it is one, is the last.
    pub fn members(&self) -> &[Type] {
        &self.0.types
    }
}

impl ClassType {
    /// Its name.
    pub fn name(&self) -> &str {
        self.0.names.as_ref().map_or("", |(name, _)| name)
    }

    /// The types of its fields.
    pub fn fields(&self) -> &[Type] {
        &self.0.types
    }

    /// The names of its fields.
    pub fn field_names(&self) -> &[Box<str>] {
        self.0.field_names()
    }

    /// The position of the field with this name.
    pub fn field(&self, name: &str) -> Option<usize> {
        self.0.field(name)
    }
}
