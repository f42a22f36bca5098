//! Python functions that hear of gradients and of saved tensors.

use std::any::Any;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyWeakrefReference};
use pyo3::{PyTraverseError, PyVisit};
use tensorwood::tensor::Tensor;
use tensorwood::tensor::autograd::{self, Hook, Packed, Packer};
use tensorwood::{Result, lock};

use super::callback;
use super::function::PyRule;
use crate::tensor::{PyTensor, exception};

struct PyHook {
    function: Py<PyAny>,
    /// The leaf that it is called with, instead of the gradient.
    leaf: Option<Py<PyWeakrefReference>>,
}

impl Hook for PyHook {
    fn call(&self, grad: &Tensor) -> Result<Option<Tensor>> {
        let grad = super::writable(grad)?;
        callback(|py| {
            let function = self.function.bind(py);
            if let Some(leaf) = &self.leaf {
                leaf.bind(py).upgrade().map(|leaf| function.call1((leaf,))).transpose()?;
                return Ok(None);
            }
            let new = function.call1((PyTensor::from(grad.clone()),))?;
            Ok(Some(new.extract::<Option<PyRef<'_, PyTensor>>>()?.map_or(grad, |new| new.tensor())))
        })
    }
}

/// Shows the garbage collector the Python objects that only `tensor` keeps alive.
pub fn traverse(tensor: &Tensor, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
    let mut outcome = Ok(());
    tensor.visit_callbacks(&mut |owner: &dyn Any| {
        let context = owner.downcast_ref::<PyRule>().map(|rule| &rule.context);
        if outcome.is_ok() {
            outcome =
                visit.call(context.or(owner.downcast_ref::<PyHook>().map(|hook| &hook.function)));
        }
    });
    outcome
}

/// Removes a hook, by `remove` or at the end of a `with` block.
#[pyclass(frozen, module = "tensorwood.autograd.graph")]
pub struct HookHandle(autograd::HookHandle);

#[pymethods]
impl HookHandle {
    /// The hook is not called again.
    fn remove(&self) {
        self.0.remove();
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) {
        self.remove();
    }
}

#[pymethods]
impl PyTensor {
    /// Calls `hook(grad)` on this tensor's summed gradient. What it returns replaces that.
    fn register_hook(&self, hook: Py<PyAny>) -> PyResult<HookHandle> {
        let hook = PyHook { function: hook, leaf: None };
        self.tensor().register_hook(hook).map(HookHandle).map_err(exception)
    }

    /// Calls `hook(leaf)` each time that this leaf's `grad` has been added to.
    fn register_post_accumulate_grad_hook(
        this: &Bound<'_, Self>,
        hook: Py<PyAny>,
    ) -> PyResult<HookHandle> {
        let hook = PyHook { function: hook, leaf: Some(PyWeakrefReference::new(this)?.unbind()) };
        this.get()
            .tensor()
            .register_post_accumulate_grad_hook(hook)
            .map(HookHandle)
            .map_err(exception)
    }
}

struct PyPacker {
    pack: Py<PyAny>,
    unpack: Py<PyAny>,
}

struct PyPacked {
    packed: Py<PyAny>,
    unpack: Py<PyAny>,
}

impl Packer for PyPacker {
    fn pack(&self, tensor: Tensor) -> Result<Arc<dyn Packed>> {
        callback(|py| {
            let packed = self.pack.call1(py, (PyTensor::from(tensor),))?;
            Ok(Arc::new(PyPacked { packed, unpack: self.unpack.clone_ref(py) }) as _)
        })
    }
}

impl Packed for PyPacked {
    fn unpack(&self) -> Result<Tensor> {
        callback(|py| {
            Ok(self.unpack.bind(py).call1((&self.packed,))?.cast::<PyTensor>()?.get().tensor())
        })
    }
}

/// Within it, nodes keep `pack_hook(tensor)` for each tensor that they save, and get the tensor
/// back from `unpack_hook` in backward.
#[pyclass(frozen, subclass, name = "saved_tensors_hooks", module = "tensorwood.autograd.graph")]
pub struct Packing {
    packer: Arc<dyn Packer>,
    outer: Mutex<Vec<Option<Arc<dyn Packer>>>>,
}

#[pymethods]
impl Packing {
    #[new]
    fn new(pack_hook: Py<PyAny>, unpack_hook: Py<PyAny>) -> Self {
        Self {
            packer: Arc::new(PyPacker { pack: pack_hook, unpack: unpack_hook }),
            outer: Mutex::default(),
        }
    }

    fn __enter__(&self) {
        let outer = autograd::set_packer(Some(self.packer.clone()));
        lock(&self.outer).push(outer);
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) {
        let outer = lock(&self.outer).pop();
        autograd::set_packer(outer.flatten());
    }
}
