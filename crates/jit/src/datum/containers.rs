//! Lists, tuples, dicts and instances: shared references that know their types.
//!
//! Nothing holds one container's lock while it takes another's, so threads cannot deadlock.

use std::mem::take;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexMap;
use smallvec::{SmallVec, smallvec};
use tensorwood_base::lock;

use super::{Datum, Key};
use crate::types::{ClassType, DictType, ListType, TupleType};

struct Shared<Type, Items: Contents> {
    ty: Type,
    items: Items,
}

/// A list.
#[derive(Clone)]
pub struct List(Arc<Shared<ListType, Mutex<Vec<Datum>>>>);

/// A tuple, which derefs to its items.
#[derive(Clone)]
pub struct Tuple(Arc<Shared<Option<TupleType>, Vec<Datum>>>);

/// A dict, in the order of insertion.
#[derive(Clone)]
pub struct Dict(Arc<Shared<DictType, Mutex<IndexMap<Key, Datum>>>>);

/// An instance of a class.
#[derive(Clone)]
pub struct Instance(Arc<Shared<ClassType, Mutex<Vec<Datum>>>>);

impl List {
    /// A new list. The caller vouches for the items.
    pub fn new(ty: &ListType, items: Vec<Datum>) -> Self {
        Self(Arc::new(Shared { ty: ty.clone(), items: items.into() }))
    }

    /// Its type.
    pub fn ty(&self) -> &ListType {
        &self.0.ty
    }

    /// Its items. Lock no other container meanwhile.
    pub fn lock(&self) -> MutexGuard<'_, Vec<Datum>> {
        lock(&self.0.items)
    }

    /// The items that it has now.
    pub fn to_vec(&self) -> Vec<Datum> {
        self.lock().clone()
    }
}

impl Tuple {
    /// A tuple, or a value of the `NamedTuple` type `named`. A type without a name is ignored.
    pub fn new(items: Vec<Datum>, named: Option<&TupleType>) -> Self {
        Self(Arc::new(Shared { ty: named.filter(|ty| ty.name().is_some()).cloned(), items }))
    }

    /// Its type, if it is a `NamedTuple`.
    pub fn named(&self) -> Option<&TupleType> {
        self.0.ty.as_ref()
    }
}

impl Deref for Tuple {
    type Target = [Datum];

    fn deref(&self) -> &[Datum] {
        &self.0.items
    }
}

impl Dict {
    /// A new dict. The caller vouches for the entries.
    pub fn new(ty: &DictType, entries: impl IntoIterator<Item = (Datum, Datum)>) -> Self {
        let items = entries.into_iter().map(|(key, value)| (Key(key), value)).collect();
        Self(Arc::new(Shared { ty: ty.clone(), items: Mutex::new(items) }))
    }

    /// Its type.
    pub fn ty(&self) -> &DictType {
        &self.0.ty
    }

    /// Its entries. Lock no other container meanwhile.
    pub fn lock(&self) -> MutexGuard<'_, IndexMap<Key, Datum>> {
        lock(&self.0.items)
    }

    /// The entries that it has now.
    pub fn to_vec(&self) -> Vec<(Datum, Datum)> {
        self.lock().iter().map(|(key, value)| (key.0.clone(), value.clone())).collect()
    }
}

impl Instance {
    /// A new instance. The caller vouches for the fields; any that are left out are `None`.
    pub fn new(class: &ClassType, mut fields: Vec<Datum>) -> Self {
        fields.resize(class.fields().len(), Datum::None);
        Self(Arc::new(Shared { ty: class.clone(), items: fields.into() }))
    }

    /// Its type.
    pub fn class(&self) -> &ClassType {
        &self.0.ty
    }

    /// Its fields. Lock no other container meanwhile.
    pub fn lock(&self) -> MutexGuard<'_, Vec<Datum>> {
        lock(&self.0.items)
    }

    /// The values that its fields have now.
    pub fn to_vec(&self) -> Vec<Datum> {
        self.lock().clone()
    }
}

impl Datum {
    /// What identifies a container, for `is`.
    pub fn address(&self) -> Option<usize> {
        Some(match self {
            Self::List(list) => Arc::as_ptr(&list.0).addr(),
            Self::Tuple(tuple) => Arc::as_ptr(&tuple.0).addr(),
            Self::Dict(dict) => Arc::as_ptr(&dict.0).addr(),
            Self::Instance(instance) => Arc::as_ptr(&instance.0).addr(),
            Self::Opaque(object) => Arc::as_ptr(object).addr(),
            _ => return None,
        })
    }
}

trait Contents {
    fn take_all(&mut self) -> Vec<Datum>;
}

impl Contents for Vec<Datum> {
    fn take_all(&mut self) -> Vec<Datum> {
        take(self)
    }
}

impl Contents for IndexMap<Key, Datum> {
    fn take_all(&mut self) -> Vec<Datum> {
        take(self).into_values().collect()
    }
}

impl<T: Contents> Contents for Mutex<T> {
    fn take_all(&mut self) -> Vec<Datum> {
        self.get_mut().unwrap_or_else(PoisonError::into_inner).take_all()
    }
}

/// Through `Any`, a loop can nest containers without limit, so they are freed without recursion.
impl<Type, Items: Contents> Drop for Shared<Type, Items> {
    fn drop(&mut self) {
        fn if_last<Type, Items: Contents>(shared: Arc<Shared<Type, Items>>) -> Vec<Datum> {
            Arc::into_inner(shared).map_or_else(Vec::new, |mut last| last.items.take_all())
        }

        // Items stay in their own buffers, since memory may just have run out.
        let mut pending: SmallVec<[Vec<Datum>; 4]> = smallvec![self.items.take_all()];
        while let Some(items) = pending.last_mut() {
            match items.pop() {
                Some(Datum::List(list)) => pending.push(if_last(list.0)),
                Some(Datum::Tuple(tuple)) => pending.push(if_last(tuple.0)),
                Some(Datum::Dict(dict)) => pending.push(if_last(dict.0)),
                Some(Datum::Instance(instance)) => pending.push(if_last(instance.0)),
                Some(_) => {}
                None => drop(pending.pop()),
            }
        }
    }
}
