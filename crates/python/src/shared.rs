//! A value that Python's threads share.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{
    PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, TryLockError, TryLockResult,
};

use pyo3::prelude::*;
use tensorwood::{Error, ErrorKind, Result};

use crate::call;

/// A lock that cannot deadlock with the GIL. Its holder may need the GIL, to look for Ctrl-C, so no
/// thread waits for it while holding the GIL.
#[derive(Default)]
pub struct Shared<T>(RwLock<T>, AtomicU64);

impl<T: Send + Sync> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(RwLock::new(value), AtomicU64::new(0))
    }

    /// How many times it has been lent to be written.
    pub fn changes(&self) -> u64 {
        self.1.load(Ordering::Acquire)
    }

    /// Waits to read. Only for use within [`call::long`].
    pub fn read(&self) -> Result<RwLockReadGuard<'_, T>> {
        if call::in_signal_handler() {
            return if_free(self.0.try_read()).ok_or_else(in_use);
        }
        Ok(self.0.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// Waits to write. Only for use within [`call::long`].
    pub fn write(&self) -> Result<RwLockWriteGuard<'_, T>> {
        let value = if call::in_signal_handler() {
            if_free(self.0.try_write()).ok_or_else(in_use)?
        } else {
            self.0.write().unwrap_or_else(PoisonError::into_inner)
        };
        self.1.fetch_add(1, Ordering::Release);
        Ok(value)
    }

    /// Runs `work`, keeping the GIL if the value is free and `is_brief` says so of it. Among busy
    /// threads, getting the GIL back takes milliseconds.
    pub fn with_if<R: Send>(
        &self,
        py: Python<'_>,
        is_brief: impl FnOnce(&T) -> bool,
        work: impl FnOnce(&T) -> Result<R> + Send,
    ) -> PyResult<R> {
        match if_free(self.0.try_read()).filter(|value| is_brief(value)) {
            Some(value) => call::brief(py, move || work(&value)),
            None => call::long(py, || work(&*self.read()?)),
        }
    }

    /// Runs `work`, which may be long.
    pub fn with<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&T) -> Result<R> + Send,
    ) -> PyResult<R> {
        self.with_if(py, |_| false, work)
    }

    /// Reads a small fact.
    pub fn get<R: Send>(&self, py: Python<'_>, fact: impl FnOnce(&T) -> R + Send) -> PyResult<R> {
        self.with_if(py, |_| true, |value| Ok(fact(value)))
    }

    /// Runs `work`, which may be long, while no other thread sees the value.
    pub fn change<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut T) -> Result<R> + Send,
    ) -> PyResult<R> {
        call::long(py, || work(&mut *self.write()?))
    }
}

fn if_free<G>(attempt: TryLockResult<G>) -> Option<G> {
    match attempt {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(guard)) => Some(guard.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// The interrupted call may be the lock's holder, and a handler that waited would wait for ever.
fn in_use() -> Error {
    let message = "a signal handler cannot use a model or data that is in use; set a flag in the \
                   handler, and act on it afterwards or in a callback";
    Error::new(ErrorKind::Value, message)
}
