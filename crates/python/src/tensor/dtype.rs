//! The class `dtype`, with one object for each type of element.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt, PyType};
use tensorwood::tensor::DType;

use super::value::exactly;
use super::{TensorTypeError, exception};

/// The type of a tensor's elements.
#[pyclass(frozen, name = "dtype", module = "tensorwood")]
pub struct PyDType(DType);

/// The one object that stands for `dtype`.
pub fn object(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyDType>> {
    static OBJECTS: [PyOnceLock<Py<PyDType>>; DType::ALL.len()] =
        [const { PyOnceLock::new() }; DType::ALL.len()];
    let object = OBJECTS[dtype as usize].get_or_try_init(py, || Py::new(py, PyDType(dtype)))?;
    Ok(object.bind(py).clone())
}

/// What `object` stands for, if it is a dtype or one of Python's `float`, `int` and `bool`.
pub fn if_dtype(object: &Bound<'_, PyAny>) -> Option<DType> {
    let py = object.py();
    if let Some(dtype) = exactly::<PyDType>(object) {
        Some(dtype.get().0)
    } else if !object.is_exact_instance_of::<PyType>() {
        None
    } else if object.is(py.get_type::<PyFloat>()) {
        Some(DType::F64)
    } else if object.is(py.get_type::<PyInt>()) {
        Some(DType::I64)
    } else {
        object.is(py.get_type::<PyBool>()).then_some(DType::Bool)
    }
}

/// A parameter that takes a dtype.
#[derive(Clone, Copy)]
pub struct Given(pub DType);

impl FromPyObject<'_, '_> for Given {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if_dtype(&object).map(Self).ok_or_else(|| {
            TensorTypeError::new_err(format!(
                "expected a dtype such as `tensorwood.float32`, not {:?}",
                &*object
            ))
        })
    }
}

#[pymethods]
impl PyDType {
    /// Programs take the name from this text, so it is PyTorch's.
    fn __repr__(&self) -> String {
        format!("torch.{}", self.0)
    }

    fn __reduce__(&self) -> &'static str {
        self.0.name()
    }

    #[getter]
    fn is_floating_point(&self) -> bool {
        self.0.is_float()
    }

    #[getter]
    fn is_signed(&self) -> bool {
        self.0.is_signed()
    }

    #[getter]
    fn is_complex(&self) -> bool {
        false
    }

    /// The bytes in one element.
    #[getter]
    fn itemsize(&self) -> usize {
        self.0.size()
    }
}

/// The dtype that Python's floats become.
#[pyfunction]
fn get_default_dtype(py: Python<'_>) -> PyResult<Bound<'_, PyDType>> {
    object(py, DType::default_float())
}

/// Sets the dtype that Python's floats become, for the whole process.
#[pyfunction]
fn set_default_dtype(d: Given) -> PyResult<()> {
    DType::set_default_float(d.0).map_err(exception)
}

pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyDType>()?;
    for dtype in DType::ALL {
        module.add(dtype.name().replace("bool", "bool_"), object(module.py(), dtype)?)?;
    }
    module.add_function(wrap_pyfunction!(get_default_dtype, module)?)?;
    module.add_function(wrap_pyfunction!(set_default_dtype, module)?)
}
