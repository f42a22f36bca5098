//! The memory that results are returned in.
//!
//! A booster, a matrix or a program owns one [`Entry`] for each thread that has asked it for a result. A
//! thread finds its own through weak references, with no lock that another thread takes, and hands
//! them back when it ends.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, Weak};

use tensorwood::boost::{DeviceTable, Prediction};
use tensorwood::lock;

use crate::booster::Request;
use crate::call::c_string;
use crate::program::Outputs;

/// One thread's results from one owner. Each kind has its own slot, and leaves the others alone.
#[derive(Default)]
pub struct Entry {
    pub prediction: Prediction,
    pub on_device: Option<DeviceTable<'static>>,
    pub shape: Vec<u64>,
    /// The last prediction's `config` and its meaning. A server sends the same one every time.
    pub request: Option<(Vec<u8>, Request)>,
    pub floats: Vec<f32>,
    pub cuts: Vec<f32>,
    pub counts: Vec<u64>,
    pub bytes: Vec<u8>,
    pub outputs: Outputs,
    text: CString,
    /// One after another, each with its NUL.
    texts: Vec<u8>,
    /// Atomic only so that it can be freed by another thread; C sees plain pointers.
    pointers: Vec<AtomicPtr<c_char>>,
}

impl Entry {
    pub fn keep_text(&mut self, text: &str) -> *const c_char {
        self.text = c_string(text);
        self.text.as_ptr()
    }

    /// Their number, and the array that points to them.
    pub fn keep_texts(&mut self, texts: &[impl AsRef<str>]) -> (u64, *mut *const c_char) {
        self.texts.clear();
        let mut starts = Vec::with_capacity(texts.len());
        for text in texts.iter().map(AsRef::as_ref) {
            starts.push(self.texts.len());
            match text.contains('\0') {
                true => self.texts.extend_from_slice(c_string(text).as_bytes()),
                false => self.texts.extend_from_slice(text.as_bytes()),
            }
            self.texts.push(0);
        }
        let first = self.texts.as_mut_ptr().cast::<c_char>();
        self.pointers = starts.into_iter().map(|start| first.wrapping_add(start).into()).collect();
        (texts.len() as u64, self.pointers.as_mut_ptr().cast())
    }

    /// One of those that [`keep_texts`](Self::keep_texts) kept.
    pub fn kept_text(&self, index: usize) -> *const c_char {
        self.pointers[index].load(Ordering::Relaxed)
    }
}

type Slots = Mutex<Vec<Arc<Mutex<Entry>>>>;

/// The entries of one owner.
#[derive(Default)]
pub struct Entries(Arc<Slots>);

/// A thread's claim on an entry, which ends the entry when it goes.
struct Claim {
    owner: Weak<Slots>,
    entry: Weak<Mutex<Entry>>,
}

#[derive(Default)]
struct Claims {
    /// By the address of the owner's slots, which the weak reference keeps from being reused.
    by_owner: BTreeMap<*const Slots, Claim>,
    /// How many were left the last time that those of freed owners were dropped.
    after_sweep: usize,
}

thread_local! {
    static CLAIMS: RefCell<Claims> = RefCell::default();
}

impl Entries {
    /// Lends `work` this thread's entry.
    #[inline]
    pub fn with<R>(&self, work: impl FnOnce(&mut Entry) -> R) -> R {
        let key = Arc::as_ptr(&self.0);
        let known = CLAIMS.try_with(|claims| claims.borrow().by_owner.get(&key)?.entry.upgrade());
        let entry = known.ok().flatten().unwrap_or_else(|| self.add());
        work(&mut lock(&entry))
    }

    #[cold]
    fn add(&self) -> Arc<Mutex<Entry>> {
        let entry = Arc::default();
        lock(&self.0).push(Arc::clone(&entry));
        // A thread that calls from its destructors has no claims; its entry goes with the owner.
        let _ = CLAIMS.try_with(|claims| {
            let Claims { by_owner, after_sweep } = &mut *claims.borrow_mut();
            if by_owner.len() >= 2 * *after_sweep {
                by_owner.retain(|_, claim| claim.owner.strong_count() > 0);
                *after_sweep = by_owner.len();
            }
            let claim = Claim { owner: Arc::downgrade(&self.0), entry: Arc::downgrade(&entry) };
            by_owner.insert(Arc::as_ptr(&self.0), claim);
        });
        entry
    }

    /// Frees this thread's entry.
    pub fn release(&self) {
        let _ =
            CLAIMS.try_with(|claims| claims.borrow_mut().by_owner.remove(&Arc::as_ptr(&self.0)));
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(slots) = self.owner.upgrade() {
            lock(&slots).retain(|entry| Arc::as_ptr(entry) != self.entry.as_ptr());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    fn count(entries: &Entries) -> usize {
        lock(&entries.0).len()
    }

    #[test]
    fn an_entry_ends_with_its_thread() {
        let entries = Arc::new(Entries::default());
        entries.with(|entry| entry.bytes.push(1));
        for _ in 0..20 {
            let shared = entries.clone();
            let visit = move || (shared.with(|entry| entry.bytes.len()), count(&shared));
            assert_eq!(thread::spawn(visit).join().unwrap(), (0, 2));
        }
        assert_eq!((count(&entries), entries.with(|entry| entry.bytes.clone())), (1, vec![1]));
        entries.release();
        assert_eq!(count(&entries), 0);
    }

    #[test]
    fn an_entry_ends_with_its_owner_and_claims_do_not_pile_up() {
        for _ in 0..1000 {
            let entries = Entries::default();
            assert!(entries.with(|entry| std::mem::replace(&mut entry.bytes, vec![1])).is_empty());
            let entry = Arc::downgrade(&lock(&entries.0)[0]);
            drop(entries);
            assert_eq!(entry.strong_count(), 0);
        }
        assert_eq!(CLAIMS.with_borrow(|claims| claims.by_owner.len()), 1);
    }
}
