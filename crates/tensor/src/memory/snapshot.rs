//! Copies of storage that are made only if it is about to change.

#![expect(unsafe_code, reason = "a writer copies bytes that no guard lends it yet")]

use std::mem::take;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use tensorwood_base::lock;

use super::{Storage, cache};
use crate::Tensor;

/// While anyone holds it, the next write to a storage first leaves here its version and a copy.
#[derive(Default)]
pub struct Snapshot(OnceLock<(u64, Arc<Storage>)>);

/// The snapshot that a storage's next writer must fill.
pub(super) type Owed = OnceLock<Box<Mutex<Weak<Snapshot>>>>;

impl Snapshot {
    pub fn of(tensor: &Tensor) -> Arc<Self> {
        let mut owed = lock(tensor.storage().owed.get_or_init(Box::default));
        owed.upgrade().unwrap_or_else(|| {
            let snapshot = Arc::default();
            *owed = Arc::downgrade(&snapshot);
            snapshot
        })
    }

    /// `tensor` as it was at `version`, if that was copied.
    pub fn restore(&self, tensor: &Tensor, version: u64) -> Option<Tensor> {
        let (_, copy) = self.0.get().filter(|(copied, _)| *copied == version)?;
        Some(Tensor::new(copy.clone(), tensor.dtype(), tensor.layout().clone(), None))
    }

    /// Fills the one that `storage` owes, if there is memory for that.
    ///
    /// # Safety
    ///
    /// The caller must hold the storage's lock.
    #[inline]
    pub(super) unsafe fn fill(storage: &Storage) {
        if let Some(snapshot) = storage.owed.get().and_then(|owed| take(&mut *lock(owed)).upgrade())
            && let Some((block, _)) = cache::take(storage.size)
        {
            // SAFETY: both have `size` bytes, the block is new, and the lock keeps writers out.
            unsafe { block.as_ptr().copy_from_nonoverlapping(storage.start, storage.size) };
            _ = snapshot.0.set((storage.version(), Storage::owned(block, storage.size).into()));
        }
    }
}
