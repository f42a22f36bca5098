//! Which types are below which.

use std::iter::zip;

use super::Type;

impl Type {
    /// Whether each of its values is one of `other`'s too.
    ///
    /// An int is not a float, nor a bool an int. Lists and dicts are invariant, because they change.
    pub fn is_subtype_of(&self, other: &Self) -> bool {
        match (self, other) {
            (_, Self::Any) | (Self::Int | Self::Float | Self::Complex, Self::Number) => true,
            (Self::Union(ours), _) => ours.members().iter().all(|ty| ty.is_subtype_of(other)),
            (_, Self::Union(theirs)) => theirs.members().iter().any(|ty| self.is_subtype_of(ty)),
            (Self::Tensor(ours), Self::Tensor(theirs)) => ours.refines(theirs),
            (Self::Tuple(ours), Self::Tuple(theirs)) => {
                (theirs.name().is_none() || ours.has_names_of(theirs))
                    && ours.items().len() == theirs.items().len()
                    && zip(ours.items(), theirs.items()).all(|(a, b)| a.is_subtype_of(b))
            }
            _ => self == other,
        }
    }

    /// The type of a variable that may hold either, if that needs no declared `Union`.
    ///
    /// A subtype merges into its supertype, `None` makes the other optional, tuples merge by item,
    /// and tensors keep what both know.
    pub fn unify(&self, other: &Self) -> Option<Self> {
        if self.is_subtype_of(other) {
            return Some(other.clone());
        }
        if other.is_subtype_of(self) {
            return Some(self.clone());
        }
        match (self, other) {
            (Self::Tensor(a), Self::Tensor(b)) => Some(a.merge(b).into()),
            (Self::Tuple(a), Self::Tuple(b)) if a.items().len() == b.items().len() => {
                let items = zip(a.items(), b.items()).map(|(a, b)| a.unify(b));
                let items = items.collect::<Option<Vec<_>>>()?;
                if a.has_names_of(b) { a.with_items(items) } else { Self::tuple(items) }.ok()
            }
            _ if self.members().contains(&Self::None) || other.members().contains(&Self::None) => {
                let inner = match (self.without(&Self::None), other.without(&Self::None)) {
                    (Some(a), Some(b)) => a.unify(&b)?,
                    (a, b) => a.or(b)?,
                };
                Self::optional(inner).ok()
            }
            _ => None,
        }
    }

    /// What is left of it where `isinstance(x, other)` is false, unless nothing is.
    pub fn without(&self, other: &Self) -> Option<Self> {
        Self::union(self.alternatives().filter(|ty| !ty.is_subtype_of(other)).cloned()).ok()
    }

    /// What is left of it where `isinstance(x, other)` is true, unless nothing is.
    pub fn within(&self, other: &Self) -> Option<Self> {
        let ours = self.alternatives().filter(|ty| ty.is_subtype_of(other));
        let theirs = other.alternatives().filter(|ty| ty.is_subtype_of(self));
        Self::union(ours.chain(theirs).cloned()).ok()
    }

    /// It, with what it knows of tensors forgotten, except within lists, dicts and classes.
    #[must_use]
    pub fn unrefined(&self) -> Self {
        let parts = || self.contained().iter().map(Self::unrefined);
        let forgotten = match self {
            Self::Tensor(_) => return Self::TENSOR,
            Self::Tuple(tuple) => tuple.with_items(parts().collect()),
            Self::Union(_) => Self::union(parts()),
            _ => return self.clone(),
        };
        forgotten.expect("it is no larger than it was")
    }

    /// Its members, with `Number` spelt out.
    fn alternatives(&self) -> impl Iterator<Item = &Self> {
        static NUMBERS: [Type; 3] = [Type::Int, Type::Float, Type::Complex];
        let spelt = |ty| if ty == &Self::Number { &NUMBERS[..] } else { std::slice::from_ref(ty) };
        self.members().iter().flat_map(spelt)
    }
}
