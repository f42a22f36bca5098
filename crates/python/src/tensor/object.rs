//! The base of Python's classes for the registry's objects, such as `TensorMap`.

use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyType;
use tensorwood::tensor::registry::{self, Object};

use super::{PyTensor, run};

/// An object that lives in Rust. It pickles as tensors.
#[pyclass(subclass, frozen, weakref, name = "Object", module = "tensorwood._native")]
pub struct PyOpaque(pub Arc<dyn Object>);

/// `object` as an instance of Python's class of its name.
pub fn wrap_object(py: Python<'_>, object: Arc<dyn Object>) -> PyResult<Bound<'_, PyAny>> {
    let classes = py.import(intern!(py, "tensorwood._objects"))?;
    let class = classes.call_method1(intern!(py, "class_named"), (object.class(),))?;
    if let Some(booster) = crate::trees::as_booster(&class, &object)? {
        return Ok(booster);
    }
    py.get_type::<PyOpaque>().call_method1(intern!(py, "__new__"), (class, PyOpaque(object)))
}

#[pymethods]
impl PyOpaque {
    #[new]
    fn new(other: &Self) -> Self {
        Self(other.0.clone())
    }

    /// The name of its class, and the tensors that `_restore` takes.
    fn _state(&self, py: Python<'_>) -> PyResult<(&'static str, Vec<PyTensor>)> {
        let tensors = run(py, true, || self.0.to_tensors())?;
        Ok((self.0.class(), tensors.into_iter().map(PyTensor::from).collect()))
    }

    /// The object that gave this `_state`.
    #[classmethod]
    fn _restore<'py>(
        base: &Bound<'py, PyType>,
        class: &str,
        tensors: Vec<PyRef<'py, PyTensor>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let tensors = tensors.iter().map(|tensor| tensor.tensor()).collect();
        wrap_object(base.py(), run(base.py(), true, || registry::restore(class, tensors))?)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<impl IntoPyObject<'py> + use<'py>> {
        Ok((py.get_type::<Self>().getattr(intern!(py, "_restore"))?, self._state(py)?))
    }
}
