//! A mapping from tensors to tensors.

use std::fmt::{self, Debug};
use std::sync::{Arc, Mutex};

use hashbrown::HashTable;
use tensorwood_base::{Error, Result, ensure, error, lock};

use super::TensorKey;
use crate::Tensor;
use crate::registry::Class;

/// A mapping from [`TensorKey`]s to tensors, in the order of insertion, for any number of threads.
///
/// It keeps the tensors that it is given, not copies, so gradients flow through them. A clone is
/// another map, which shares its memory until either is changed.
#[derive(Default)]
pub struct TensorMap(Mutex<Arc<Entries>>);

#[derive(Clone, Default)]
struct Entries {
    /// In order, with a hole for each that was erased. The last is never a hole.
    list: Vec<Option<(TensorKey, Tensor)>>,
    /// Positions in `list`, each with its key's hash.
    positions: HashTable<(u64, usize)>,
}

impl Entries {
    fn position(&self, key: &TensorKey) -> Option<usize> {
        let is_it =
            |&(_, at): &(u64, usize)| self.list[at].as_ref().is_some_and(|(other, _)| other == key);
        self.positions.find(key.fingerprint(), is_it).map(|&(_, at)| at)
    }

    fn push(&mut self, key: TensorKey, value: Tensor) {
        let hash = key.fingerprint();
        self.positions.insert_unique(hash, (hash, self.list.len()), |&(hash, _)| hash);
        self.list.push(Some((key, value)));
    }

    fn remove(&mut self, at: usize) -> Option<(TensorKey, Tensor)> {
        let (key, value) = self.list[at].take()?;
        self.positions.find_entry(key.fingerprint(), |&(_, other)| other == at).ok()?.remove();
        while self.list.pop_if(|entry| entry.is_none()).is_some() {}
        if self.list.len() > 2 * self.positions.len() + 8 {
            std::mem::take(self)
                .list
                .into_iter()
                .flatten()
                .for_each(|(key, value)| self.push(key, value));
        }
        Some((key, value))
    }
}

#[cold]
fn missing(key: &TensorKey) -> Error {
    error!(Name: "the map has no key {key}; keys match in dtype, shape and every bit")
}

impl TensorMap {
    /// Maps `key` to `value`, and returns the value that it had. A known key keeps its place.
    pub fn insert(&self, key: TensorKey, value: Tensor) -> Option<Tensor> {
        let mut entries = lock(&self.0);
        let entries = Arc::make_mut(&mut entries);
        let Some(at) = entries.position(&key) else {
            entries.push(key, value);
            return None;
        };
        entries.list[at].replace((key, value)).map(|(_, old)| old)
    }

    /// The value of `key`, if it has one.
    pub fn get(&self, key: &TensorKey) -> Option<Tensor> {
        let entries = lock(&self.0);
        entries.list[entries.position(key)?].as_ref().map(|(_, value)| value.clone())
    }

    /// The value of `key`.
    ///
    /// # Errors
    ///
    /// If it has none.
    pub fn lookup(&self, key: &TensorKey) -> Result<Tensor> {
        self.get(key).ok_or_else(|| missing(key))
    }

    /// Removes `key`, and returns its value.
    ///
    /// # Errors
    ///
    /// If it has none.
    pub fn erase(&self, key: &TensorKey) -> Result<Tensor> {
        let mut entries = lock(&self.0);
        let removed = entries.position(key).and_then(|at| Arc::make_mut(&mut entries).remove(at));
        removed.map(|(_, value)| value).ok_or_else(|| missing(key))
    }

    /// Removes the newest entry.
    pub fn pop_last(&self) -> Option<(TensorKey, Tensor)> {
        let mut entries = lock(&self.0);
        let last = entries.list.len().checked_sub(1)?;
        Arc::make_mut(&mut entries).remove(last)
    }

    /// Removes every entry.
    pub fn clear(&self) {
        let _dropped_unlocked = std::mem::take(&mut *lock(&self.0));
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        lock(&self.0).positions.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The entries as they are now, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (TensorKey, Tensor)> + use<> {
        let entries = lock(&self.0).clone();
        (0..entries.list.len()).filter_map(move |at| entries.list[at].clone())
    }

    /// The keys along a new first dimension.
    ///
    /// # Errors
    ///
    /// If there are none, or they differ in dtype or shape.
    pub fn stack_keys(&self) -> Result<Tensor> {
        let keys: Vec<_> = self.iter().map(|(key, _)| key.to_tensor()).collect::<Result<_>>()?;
        let first = keys.first().ok_or_else(|| error!("an empty map has no keys to stack"))?;
        let odd =
            keys.iter().find(|key| (key.dtype(), key.shape()) != (first.dtype(), first.shape()));
        if let Some(odd) = odd {
            return Err(error!("keys stack only if they are alike, unlike {first:?} and {odd:?}"));
        }
        Tensor::stack(&keys, 0)
    }
}

impl Clone for TensorMap {
    fn clone(&self) -> Self {
        Self(Mutex::new(lock(&self.0).clone()))
    }
}

impl Debug for TensorMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Class for TensorMap {
    const NAME: &'static str = "TensorMap";

    fn to_tensors(&self) -> Result<Vec<Tensor>> {
        self.iter().flat_map(|(key, value)| [key.to_tensor(), Ok(value)]).collect()
    }

    fn from_tensors(tensors: Vec<Tensor>) -> Result<Self> {
        let (map, (pairs, odd)) = (Self::default(), tensors.as_chunks());
        ensure!(odd.is_empty(), "a key has no value");
        for [key, value] in pairs {
            map.insert(TensorKey::new(key)?, value.clone());
        }
        Ok(map)
    }
}
