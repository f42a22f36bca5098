//! What an expression stands for while it is checked.

use std::cell::{Cell, RefCell};
use std::iter::zip;
use std::rc::Rc;

use super::lazy::Lazy;
use super::{Handle, Site, State};
use crate::ir::{BlockId, ValueId};
use crate::{Datum, Type};

/// A value, or as much of one as is known before the program runs.
#[derive(Clone)]
pub enum Term {
    /// `None`, a bool, a number, a str or a dtype.
    Constant(Datum),
    /// Known only at run time.
    Value(ValueId),
    /// An attribute of the program that has not been read yet.
    State(Rc<State>),
    /// A tuple.
    Tuple(Vec<Self>),
    /// A list or a dict that need not exist at run time.
    Container(Rc<Container>),
    /// One of the host's objects, such as a module, a function or a class.
    Object(Handle),
    /// A function of the host's, and its first argument.
    Method(Handle, Box<Self>),
    /// A built-in method, and its owner.
    Builtin(Rc<str>, Box<Self>),
    /// What `super()` gives in a method of this class, for this owner.
    Super(Handle, Box<Self>),
    /// The instance, of this class, whose fields the frame at this depth is setting. A custom
    /// function's context has no class.
    Unfinished(usize, Option<Handle>),
    /// The one of these options that a run-time key equals, each a tuple of a key and a value.
    Choice(ValueId, Vec<Self>),
    /// `range(start, stop, step)`
    Range(Box<[Self; 3]>),
    /// An iterator or a view, which no variable or container holds.
    Lazy(Rc<Lazy>),
    /// `start:end:step`
    Slice(Box<[Self; 3]>),
    /// `...`
    Ellipsis,
    /// `no_grad()` or `enable_grad()`
    GradMode(bool),
    /// An exception's class and its message.
    Exception(Rc<str>, Box<Self>),
    /// A variable on a path that never reads it.
    Unset,
    /// A variable that cannot be read, why, and a loop whose unrolling may help.
    Invalid(Rc<str>, Option<Site>),
}

/// A list or a dict whose length and keys are known.
pub struct Container {
    /// A dict's are tuples of a key and a value.
    pub(super) items: RefCell<Vec<Term>>,
    pub(super) is_dict: bool,
    /// Where the script made it, and the only block in which it can change. The host's have none.
    pub(super) origin: Option<(Site, Cell<BlockId>)>,
}

impl Term {
    pub(super) const NONE: Self = Self::Constant(Datum::None);

    /// A constant.
    pub fn of(datum: impl Into<Datum>) -> Self {
        Self::Constant(datum.into())
    }

    /// One of the host's lists, or one of its dicts if each item is a tuple of a key and a value.
    pub fn captured(items: Vec<Self>, is_dict: bool) -> Self {
        Self::Container(Rc::new(Container { items: items.into(), is_dict, origin: None }))
    }

    /// Whether it is a dict whose keys are known.
    pub fn is_dict(&self) -> bool {
        matches!(self, Self::Container(container) if container.is_dict)
    }

    /// The items of a tuple or a container. Anything else has none.
    pub fn parts(&self) -> Vec<Self> {
        match self {
            Self::Tuple(items) => items.clone(),
            Self::Container(container) => container.items.borrow().clone(),
            _ => Vec::new(),
        }
    }

    /// Whether it is a tuple or a list whose length is known.
    pub(super) fn is_sequence(&self) -> bool {
        matches!(self, Self::Tuple(_) | Self::Container(_)) && !self.is_dict()
    }

    pub(super) fn is_none(&self) -> bool {
        matches!(self, Self::Constant(Datum::None))
    }

    pub(super) fn as_bool(&self) -> Option<bool> {
        if let Self::Constant(Datum::Bool(flag)) = self { Some(*flag) } else { None }
    }

    pub(super) fn as_int(&self) -> Option<i64> {
        if let Self::Constant(datum) = self { datum.get().ok() } else { None }
    }

    pub(super) fn as_str(&self) -> Option<&str> {
        if let Self::Constant(Datum::Str(text)) = self { Some(text) } else { None }
    }

    /// Whether the host can be told all of it.
    pub(super) fn is_known(&self) -> bool {
        match self {
            Self::Constant(_) | Self::Object(_) | Self::Ellipsis => true,
            Self::Slice(parts) | Self::Range(parts) => parts.iter().all(Self::is_known),
            Self::Tuple(_) | Self::Container(_) => self.parts().iter().all(Self::is_known),
            _ => false,
        }
    }

    /// It as a run-time value, if it is made of constants and has no dict.
    pub(super) fn datum(&self) -> Option<Datum> {
        let items = || self.parts().iter().map(Self::datum).collect::<Option<Vec<_>>>();
        match self {
            Self::Constant(datum) => Some(datum.clone()),
            Self::Tuple(_) => Some(Datum::tuple(items()?)),
            Self::Container(list) if !list.is_dict => {
                let items = items()?;
                let first = items.first().map_or(Type::TENSOR, Datum::ty);
                let element = items.iter().try_fold(first, |ty, item| ty.unify(&item.ty()))?;
                Datum::list(element, items).ok()
            }
            _ => None,
        }
    }

    /// Whether the two are certain to be the same at run time.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        let all =
            |a: &[Self], b: &[Self]| a.len() == b.len() && zip(a, b).all(|(a, b)| a.is_same(b));
        match (self, other) {
            (Self::Constant(Datum::Float(a)), Self::Constant(Datum::Float(b))) => {
                a.to_bits() == b.to_bits()
            }
            (Self::Constant(a), Self::Constant(b)) => {
                a.ty() == b.ty() && a.equals(b).unwrap_or(false)
            }
            (Self::Value(a), Self::Value(b)) => a == b,
            (Self::State(a), Self::State(b)) => a.name == b.name,
            (Self::Container(a), Self::Container(b)) => Rc::ptr_eq(a, b),
            (Self::Object(a), Self::Object(b)) => a == b,
            (Self::Tuple(a), Self::Tuple(b)) => all(a, b),
            (Self::Range(a), Self::Range(b)) | (Self::Slice(a), Self::Slice(b)) => all(&**a, &**b),
            (Self::Method(f, a), Self::Method(g, b)) | (Self::Super(f, a), Self::Super(g, b)) => {
                f == g && a.is_same(b)
            }
            (Self::Builtin(f, a), Self::Builtin(g, b))
            | (Self::Exception(f, a), Self::Exception(g, b)) => f == g && a.is_same(b),
            (Self::Unfinished(a, _), Self::Unfinished(b, _)) => a == b,
            (Self::Choice(i, a), Self::Choice(j, b)) => i == j && all(a, b),
            (Self::GradMode(a), Self::GradMode(b)) => a == b,
            (Self::Ellipsis, Self::Ellipsis) | (Self::Unset, Self::Unset) => true,
            _ => false,
        }
    }
}
