//! The class `Tensor`: its attributes, and the methods that rebind it.

use std::iter::once;

use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType, PyWeakrefReference};
use pyo3::{PyTraverseError, PyVisit};
use tensorwood::tensor::{Tensor, Value, autograd};

use super::dtype::{self, PyDType};
use super::holder::{PyTensor, wrap, wrap_as};
use super::invoke::named;
use super::placement::{self, Device, Layout, MemoryFormat};
use super::{construct, exception, run};

impl PyTensor {
    /// Drops the remembered object of the gradient, which would keep its memory in use. Call it
    /// after clearing a gradient from Rust.
    pub fn forget_grad(&self) {
        let _dropped_unlocked = self.links().grad.take();
    }

    /// Makes `this` stand for what `change` makes of its tensor, whose layout cannot change.
    fn rebind<'py>(
        this: Bound<'py, Self>,
        change: impl FnOnce(&Tensor) -> tensorwood::Result<Tensor> + Send,
    ) -> PyResult<Bound<'py, Self>> {
        let (py, old) = (this.py(), this.get().tensor());
        let grad_of = this.get().links().grad_of.as_ref().map(|owner| owner.bind(py).clone());
        let owner = grad_of.and_then(|owner| owner.upgrade_as::<Self>().ok()?);
        let owner = owner.map(|owner| owner.get().tensor());
        let new = run(py, false, || {
            let new = change(&old)?;
            if let Some(owner) = owner.filter(|owner| owner.grad().is_some_and(|g| g.is(&old))) {
                owner.set_grad(Some(&new))?;
            }
            Ok(new)
        })?;
        this.get().swap(py, new);
        Ok(this)
    }

    /// As [`rebind`](Self::rebind), to the view that `op` makes with `dims`. A tracked leaf stays
    /// one, with its gradient and hooks.
    fn reshape_in_place<'py>(
        this: Bound<'py, Self>,
        op: &str,
        dims: &[i64],
    ) -> PyResult<Bound<'py, Self>> {
        let view = |tensor: Tensor| {
            let dims = dims.iter().map(|&dim| Value::Int(dim));
            named(op, &mut once(tensor.into()).chain(dims).collect::<Vec<_>>())
        };
        Self::rebind(this, |tensor| {
            if !(tensor.is_leaf() && tensor.requires_grad()) {
                let _keeps_history = autograd::enable_grad();
                let new = view(tensor.clone())?;
                if tensor.retains_grad() {
                    new.retain_grad()?;
                }
                return Ok(new);
            }
            tensorwood::ensure!(
                !autograd::tracks([tensor]),
                "{op}_ cannot change a leaf that requires grad; call it under `no_grad()`"
            );
            tensor.with_data(&view(tensor.detach())?)
        })
    }

    fn remember_grad(this: &Bound<'_, Self>, grad: &Bound<'_, Self>) -> PyResult<()> {
        let owner = PyWeakrefReference::new(this)?.unbind();
        let _old_owner = grad.get().links().grad_of.replace(owner);
        let _old_grad = this.get().links().grad.replace(grad.clone().unbind());
        Ok(())
    }
}

#[pymethods]
impl PyTensor {
    #[new]
    #[pyo3(signature = (*args, device = None))]
    fn new(args: &Bound<'_, PyTuple>, device: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        placement::require_cpu(device)?;
        construct::legacy(args, None).map(Self::from)
    }

    /// A leaf of the class `cls` that shares the memory of `data`.
    #[staticmethod]
    #[pyo3(signature = (cls, data, require_grad = false))]
    fn _make_subclass<'py>(
        cls: &Bound<'py, PyType>,
        data: &Self,
        require_grad: bool,
    ) -> PyResult<Bound<'py, Self>> {
        let leaf = data.tensor().detach();
        leaf.set_requires_grad(require_grad).map_err(exception)?;
        wrap_as(cls, leaf)
    }

    /// The same tensor, with its history, as an object of the class `cls`.
    fn as_subclass<'py>(&self, cls: &Bound<'py, PyType>) -> PyResult<Bound<'py, Self>> {
        wrap_as(cls, self.tensor())
    }

    fn __hash__(this: &Bound<'_, Self>) -> usize {
        this.as_ptr().addr() >> 4
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        if !self.is_made {
            return Ok(());
        }
        self.peek(|tensor| crate::autograd::traverse(tensor, &visit))?;
        let links = self.links();
        visit.call(&links.grad)?;
        visit.call(&links.grad_of)
    }

    fn __clear__(&self) {
        self.forget_grad();
    }

    /// The type of the elements.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDType>> {
        dtype::object(py, self.peek(Tensor::dtype))
    }

    /// Always the CPU.
    #[getter]
    fn device<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, Device>> {
        placement::cpu(py)
    }

    /// Always `strided`.
    #[getter]
    fn layout(&self) -> Layout {
        Layout::STRIDED
    }

    /// The number of dimensions.
    #[getter]
    fn ndim(&self) -> usize {
        self.peek(Tensor::ndim)
    }

    /// The number of dimensions.
    fn dim(&self) -> usize {
        self.ndim()
    }

    /// The number of dimensions.
    fn ndimension(&self) -> usize {
        self.ndim()
    }

    /// The bytes in one element.
    #[getter]
    fn itemsize(&self) -> usize {
        self.peek(Tensor::dtype).size()
    }

    /// The bytes in one element.
    fn element_size(&self) -> usize {
        self.itemsize()
    }

    /// Whether the elements lie in row-major order, with no gaps.
    #[pyo3(signature = (memory_format = None))]
    fn is_contiguous(&self, memory_format: Option<&MemoryFormat>) -> PyResult<bool> {
        memory_format.map(MemoryFormat::require_row_major).transpose()?;
        Ok(self.peek(Tensor::is_contiguous))
    }

    /// How many elements of the storage come before the first.
    fn storage_offset(&self) -> usize {
        self.peek(Tensor::offset)
    }

    /// The address of the first element.
    fn data_ptr(&self) -> usize {
        self.peek(|tensor| tensor.data_ptr().addr())
    }

    /// Whether operations on this tensor are recorded for `backward`.
    #[getter]
    fn get_requires_grad(&self) -> bool {
        self.peek(Tensor::requires_grad)
    }

    #[setter]
    fn set_requires_grad(&self, requires_grad: bool) -> PyResult<()> {
        self.tensor().set_requires_grad(requires_grad).map_err(exception)
    }

    /// Sets `requires_grad`, and returns the tensor.
    #[pyo3(signature = (requires_grad = true))]
    fn requires_grad_(this: Bound<'_, Self>, requires_grad: bool) -> PyResult<Bound<'_, Self>> {
        this.get().set_requires_grad(requires_grad)?;
        Ok(this)
    }

    /// The sum of the gradients that `backward` has brought to this tensor, or None.
    #[getter]
    pub fn get_grad<'py>(this: &Bound<'py, Self>) -> PyResult<Option<Bound<'py, Self>>> {
        let (py, tensor) = (this.py(), this.get().tensor());
        // Only a tensor that is not a leaf can warn.
        let grad =
            if tensor.is_leaf() { tensor.grad() } else { run(py, false, || Ok(tensor.grad()))? };
        let Some(grad) = grad else {
            this.get().forget_grad();
            return Ok(None);
        };
        let known = this.get().links().grad.as_ref().map(|known| known.bind(py).clone());
        if let Some(known) = known.filter(|known| known.get().stands_for(py, &grad)) {
            return Ok(Some(known));
        }
        let grad = wrap(py, grad)?;
        Self::remember_grad(this, &grad)?;
        Ok(Some(grad))
    }

    #[setter]
    pub fn set_grad(this: &Bound<'_, Self>, grad: Option<&Bound<'_, Self>>) -> PyResult<()> {
        let new = grad.map(|grad| grad.get().tensor());
        this.get().tensor().set_grad(new.as_ref()).map_err(exception)?;
        this.get().forget_grad();
        grad.map_or(Ok(()), |grad| Self::remember_grad(this, grad))
    }

    #[deleter]
    fn delete_grad(this: &Bound<'_, Self>) -> PyResult<()> {
        Self::set_grad(this, None)
    }

    /// Makes `backward` fill in `grad`, though this tensor is not a leaf.
    fn retain_grad(&self) -> PyResult<()> {
        self.tensor().retain_grad().map_err(exception)
    }

    /// Whether `retain_grad` has been called.
    #[getter]
    fn retains_grad(&self) -> bool {
        self.tensor().retains_grad()
    }

    /// Whether this tensor has no history.
    #[getter]
    fn is_leaf(&self) -> bool {
        self.tensor().is_leaf()
    }

    /// Whether this tensor was made in inference mode.
    fn is_inference(&self) -> bool {
        self.peek(Tensor::is_inference)
    }

    /// The tensor that this is a view of, or None.
    #[getter]
    fn _base(&self) -> Option<Self> {
        self.tensor().base().map(|base| Self::from(base.clone()))
    }

    /// How many times the memory has been changed in place.
    #[getter]
    fn _version(&self) -> u64 {
        self.peek(Tensor::version)
    }

    /// The same as `detach()`. Assigning to it replaces the values, and keeps gradient and hooks.
    #[getter]
    fn get_data(&self) -> PyResult<Self> {
        named("detach", &mut [self.tensor().into()]).map(Self::from).map_err(exception)
    }

    #[setter]
    fn set_data(this: Bound<'_, Self>, data: &Self) -> PyResult<()> {
        let data = data.tensor();
        Self::rebind(this, |tensor| tensor.with_data(&data)).map(drop)
    }

    /// Forgets the history, so that this tensor is a leaf that does not require grad.
    fn detach_(this: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        Self::rebind(this, |tensor| {
            if !tensor.is_leaf() {
                return named("detach", &mut [tensor.clone().into()]);
            }
            tensor.set_requires_grad(false)?;
            Ok(tensor.clone())
        })
    }

    /// `unsqueeze`, in place.
    fn unsqueeze_(this: Bound<'_, Self>, dim: i64) -> PyResult<Bound<'_, Self>> {
        Self::reshape_in_place(this, "unsqueeze", &[dim])
    }

    /// `squeeze`, in place.
    #[pyo3(signature = (dim = None))]
    fn squeeze_(this: Bound<'_, Self>, dim: Option<i64>) -> PyResult<Bound<'_, Self>> {
        Self::reshape_in_place(this, "squeeze", dim.as_slice())
    }

    /// `transpose`, in place.
    fn transpose_(this: Bound<'_, Self>, dim0: i64, dim1: i64) -> PyResult<Bound<'_, Self>> {
        Self::reshape_in_place(this, "transpose", &[dim0, dim1])
    }

    /// `t`, in place.
    fn t_(this: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        Self::reshape_in_place(this, "t", &[])
    }
}
