//! What each thread records.

use std::cell::Cell;
use std::marker::PhantomData;

#[derive(Clone, Copy)]
pub(super) struct Modes {
    pub grad: bool,
    pub inference: bool,
    pub partial_pass: bool,
}

thread_local! {
    static MODES: Cell<Modes> =
        const { Cell::new(Modes { grad: true, inference: false, partial_pass: false }) };
}

/// Restores this thread's modes when it is dropped.
#[must_use = "the mode ends when its guard is dropped"]
pub struct Guard(Modes, PhantomData<*const ()>);

impl Drop for Guard {
    #[inline]
    fn drop(&mut self) {
        MODES.set(self.0);
    }
}

impl Modes {
    #[inline]
    pub fn get() -> Self {
        MODES.get()
    }

    #[inline]
    pub fn enter(self) -> Guard {
        Guard(MODES.replace(self), PhantomData)
    }

    #[inline]
    pub fn records(self) -> bool {
        self.grad && !self.inference
    }
}

/// Stops recording on this thread.
#[inline]
pub fn no_grad() -> Guard {
    Modes { grad: false, ..Modes::get() }.enter()
}

/// Resumes recording on this thread.
pub fn enable_grad() -> Guard {
    Modes { grad: true, ..Modes::get() }.enter()
}

/// As [`no_grad`], and tensors that are made meanwhile can never be saved for backward.
pub fn inference_mode() -> Guard {
    Modes { grad: false, inference: true, ..Modes::get() }.enter()
}

/// Whether this thread records. Every thread starts out doing so.
#[inline]
pub fn is_grad_enabled() -> bool {
    Modes::get().grad
}

/// Whether this thread is in [`inference_mode`].
#[inline]
pub fn is_inference_mode() -> bool {
    Modes::get().inference
}

/// Whether this thread is in a backward pass that wants the gradients of chosen inputs only.
pub fn is_partial_pass() -> bool {
    Modes::get().partial_pass
}

/// Sets the mode without a guard, and returns the one before.
pub fn set_grad_enabled(grad: bool) -> bool {
    MODES.replace(Modes { grad, ..Modes::get() }).grad
}

/// Sets the mode without a guard, and returns the one before.
pub fn set_inference_mode(inference: bool) -> bool {
    MODES.replace(Modes { inference, ..Modes::get() }).inference
}
