//! The tracer that each thread may have. While no thread has one, asking costs one load.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tensorwood::tensor::{Tensor, registry};

use crate::tensor::{PyTensor, TensorError, call_function};

static TRACERS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static TRACER: RefCell<Option<Py<PyAny>>> = const { RefCell::new(None) };
    /// The tensors that native code has taken while this thread was recording.
    static TAKEN: RefCell<Vec<Tensor>> = const { RefCell::new(Vec::new()) };
}

/// This thread's tracer, or None.
#[pyfunction]
#[inline]
pub fn recording(py: Python<'_>) -> Option<Bound<'_, PyAny>> {
    if TRACERS.load(Relaxed) == 0 {
        return None;
    }
    TRACER.with_borrow(|tracer| tracer.as_ref().map(|tracer| tracer.bind(py).clone()))
}

/// Notes that native code is about to use `tensor`. A tracer steps aside for each use that it records,
/// so it learns here of those that it does not.
#[inline]
pub fn noted(tensor: Tensor) -> Tensor {
    #[cold]
    fn note(tensor: &Tensor) {
        if TRACER.with_borrow(Option::is_some) {
            TAKEN.with_borrow_mut(|taken| taken.push(tensor.clone()));
        }
    }
    if TRACERS.load(Relaxed) != 0 {
        note(&tensor);
    }
    tensor
}

/// Sets this thread's tracer, and returns the one before.
#[pyfunction]
fn swap_tracer(tracer: Option<Py<PyAny>>) -> Option<Py<PyAny>> {
    TRACERS.fetch_add(tracer.is_some().into(), Relaxed);
    let old = TRACER.replace(tracer);
    TRACERS.fetch_sub(old.is_some().into(), Relaxed);
    old
}

/// The `tensor_id` of each tensor that was used unrecorded since the last call.
#[pyfunction]
fn unrecorded_uses() -> Vec<usize> {
    TAKEN.take().iter().map(Tensor::id).collect()
}

/// A number that two objects share if they stand for the same tensor.
#[pyfunction]
fn tensor_id(tensor: &PyTensor) -> usize {
    tensor.peek(Tensor::id)
}

/// Calls the operation of this name.
#[pyfunction]
fn run_operation<'py>(
    name: &str,
    args: &Bound<'py, PyTuple>,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyAny>> {
    let function = registry::function(name)
        .ok_or_else(|| TensorError::new_err(format!("no operation is named `{name}`")))?;
    call_function(function, args, keywords)
}

pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(recording, module)?)?;
    module.add_function(wrap_pyfunction!(run_operation, module)?)?;
    module.add_function(wrap_pyfunction!(swap_tracer, module)?)?;
    module.add_function(wrap_pyfunction!(tensor_id, module)?)?;
    module.add_function(wrap_pyfunction!(unrecorded_uses, module)?)
}
