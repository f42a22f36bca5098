//! What an object of the class `Tensor` holds, and the quickest ways to make one and to read it.
#![expect(unsafe_code, reason = "every operation pays for a lock here, or for PyO3's constructor")]

use std::cell::UnsafeCell;
use std::sync::{Mutex, MutexGuard};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyType, PyWeakrefReference};
use pyo3::{PyTypeInfo, ffi, intern};
use tensorwood::lock;
use tensorwood::tensor::{DType, Tensor};

use crate::jit::tracing::noted;

/// An array of numbers that can record how it was computed, and so be differentiated.
///
/// `Tensor(data)` copies `data` into the default dtype, and `Tensor(2, 3)` is `zeros(2, 3)`.
#[pyclass(subclass, dict, weakref, frozen, name = "Tensor", module = "tensorwood")]
pub struct PyTensor {
    /// Replaced under both the GIL and the lock of `links`, so that either is enough to read it.
    tensor: UnsafeCell<Tensor>,
    /// Locked only to read or swap a field: never while Python code could run.
    links: Mutex<Links>,
    /// Python 3.11 can collect garbage while PyO3 is making an object, which is still all zeros.
    pub(super) is_made: bool,
}

// SAFETY: see `tensor`. The module declares that it needs the GIL.
unsafe impl Sync for PyTensor {}

/// The objects that a tensor's object knows.
#[derive(Default)]
pub struct Links {
    /// The object that `grad` last gave or was given, so that `p.grad is p.grad`.
    pub grad: Option<Py<PyTensor>>,
    /// The object whose `grad` this is, which must hear of `p.grad.data = x`.
    pub grad_of: Option<Py<PyWeakrefReference>>,
}

impl From<Tensor> for PyTensor {
    #[inline]
    fn from(tensor: Tensor) -> Self {
        Self { tensor: UnsafeCell::new(tensor), links: Mutex::default(), is_made: true }
    }
}

impl PyTensor {
    /// The tensor that this object stands for now.
    #[inline]
    pub fn tensor(&self) -> Tensor {
        noted(self.peek(Tensor::clone))
    }

    /// Looks at the tensor without taking a handle. `look` must be brief, and not call Python.
    #[inline]
    pub fn peek<T>(&self, look: impl FnOnce(&Tensor) -> T) -> T {
        let _locked = self.links();
        // SAFETY: the lock is held.
        look(unsafe { &*self.tensor.get() })
    }

    /// [`tensor`](Self::tensor), without its lock.
    #[inline]
    pub fn tensor_attached(&self, _py: Python<'_>) -> Tensor {
        // SAFETY: the GIL is held, and cloning does not release it.
        noted(unsafe { &*self.tensor.get() }.clone())
    }

    /// Whether this object stands for that very tensor.
    #[inline]
    pub(super) fn stands_for(&self, _py: Python<'_>, tensor: &Tensor) -> bool {
        // SAFETY: the GIL is held, and comparing does not release it.
        unsafe { &*self.tensor.get() }.is(tensor)
    }

    /// Makes this object stand for `tensor`, and gives the old one.
    pub(super) fn swap(&self, _py: Python<'_>, tensor: Tensor) -> Tensor {
        let _locked = self.links();
        // SAFETY: both the GIL and the lock are held.
        unsafe { self.tensor.get().replace(tensor) }
    }

    #[inline]
    pub(super) fn links(&self) -> MutexGuard<'_, Links> {
        lock(&self.links)
    }
}

/// A new object of the class `Tensor`.
///
/// `Bound::new` goes through `object.__new__`, which also makes a `__dict__` that few tensors use.
#[inline]
pub fn wrap(py: Python<'_>, tensor: Tensor) -> PyResult<Bound<'_, PyTensor>> {
    static OFFSET: PyOnceLock<usize> = PyOnceLock::new();
    let offset = *OFFSET.get_or_try_init(py, || {
        let sample = Tensor::filled(&[0], 0, DType::U8).map_err(super::exception)?;
        let sample = Bound::new(py, PyTensor::from(sample))?;
        PyResult::Ok(std::ptr::from_ref(sample.get()).addr() - sample.as_ptr().addr())
    })?;
    // SAFETY: every object of the class has its `PyTensor` at `offset`. As the class is frozen and
    // `Send`, the only other fields are Python's for attributes and weak references, which start as
    // the zeros that the allocator leaves. The collector cannot run before the write.
    unsafe {
        let object = ffi::PyType_GenericAlloc(PyTensor::type_object_raw(py), 0);
        if object.is_null() {
            return Err(PyErr::fetch(py));
        }
        object.byte_add(offset).cast::<PyTensor>().write(tensor.into());
        Ok(Bound::from_owned_ptr(py, object).cast_into_unchecked())
    }
}

/// A new object of a subclass, whose own `__new__` and `__init__` are not run.
pub fn wrap_as<'py>(class: &Bound<'py, PyType>, tensor: Tensor) -> PyResult<Bound<'py, PyTensor>> {
    let py = class.py();
    let object = py.get_type::<PyTensor>().call_method1(intern!(py, "__new__"), (class,))?;
    let object = object.cast_into::<PyTensor>()?;
    object.get().swap(py, tensor);
    Ok(object)
}
