//! Python's strings into and out of tensors. `tensorwood._text` takes containers apart.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};
use tensorwood::tensor::{DType, StringsBuilder, Tensor};

use super::{PyTensor, TensorTypeError, exception, run, type_name};

/// `data` as a tensor of strings. Unless that is the `dtype`, it may turn out to hold none.
pub fn read(data: &Bound<'_, PyAny>, dtype: Option<DType>) -> PyResult<Option<Tensor>> {
    let text = data.py().import(intern!(data.py(), "tensorwood._text"))?;
    let found =
        text.call_method1(intern!(data.py(), "read"), (data, dtype == Some(DType::String)))?;
    Ok(found.extract::<Option<PyRef<'_, PyTensor>>>()?.map(|tensor| tensor.tensor()))
}

/// Whether `data` is known to be numbers, or else nested lists whose first element is no string.
pub fn is_ruled_out(data: &Bound<'_, PyAny>) -> PyResult<bool> {
    let mut first = data.clone();
    for _ in 0..=tensorwood::tensor::layout::MAX_DIMS {
        if first.is_instance_of::<PyString>() || first.is_instance_of::<PyBytes>() {
            return Ok(false);
        } else if let Ok(array) = first.cast::<numpy::PyUntypedArray>() {
            use numpy::{PyArrayDescrMethods, PyUntypedArrayMethods};
            return Ok(!b"OSTU".contains(&array.dtype().kind()));
        } else if first.is_instance_of::<PyList>() || first.is_instance_of::<pyo3::types::PyTuple>()
        {
            let Ok(next) = first.get_item(0) else { break };
            first = next;
        } else {
            let is_number = first.is_instance_of::<pyo3::types::PyFloat>()
                || first.is_instance_of::<pyo3::types::PyInt>();
            return Ok(is_number
                || !first.is(data)
                || !data.hasattr(intern!(data.py(), "__array__"))?);
        }
    }
    Ok(true)
}

/// A NumPy array of objects, with a copy of each string: a `str`, or `bytes` if it is not UTF-8.
pub fn to_array<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Bound<'py, PyAny>> {
    // A copy, since making objects can run code that writes to the tensor.
    let copy = run(py, false, || tensor.duplicate())?;
    let object = |string| match str::from_utf8(string) {
        Ok(text) => PyString::new(py, text).into_any().unbind(),
        Err(_) => PyBytes::new(py, string).into_any().unbind(),
    };
    let strings = copy.strings().map_err(exception)?;
    let array = numpy::PyArray1::from_iter(py, strings.iter().map(object));
    array.call_method1(intern!(py, "reshape"), (tensor.shape(),))
}

/// A tensor of `shape`, from `str` or `bytes` objects in row-major order.
#[pyfunction]
fn strings_from_list(items: &Bound<'_, PyList>, shape: Vec<usize>) -> PyResult<PyTensor> {
    let mut builder = StringsBuilder::default();
    for (at, item) in items.iter().enumerate() {
        let string = if let Ok(text) = item.cast::<PyString>() {
            text.to_str()?.as_bytes()
        } else if let Ok(bytes) = item.cast::<PyBytes>() {
            bytes.as_bytes()
        } else {
            return Err(TensorTypeError::new_err(format!(
                "element {at} is a {}, not a string; make rows equally long, and fill in missing \
                 values, as with `fillna(\"\")`",
                type_name(&item)
            )));
        };
        builder.push(string).map_err(exception)?;
    }
    builder.finish(&shape).map(PyTensor::from).map_err(exception)
}

/// A vector of strings on Arrow's buffers.
#[pyfunction]
fn strings_from_offsets(
    py: Python<'_>,
    offsets: &PyTensor,
    bytes: &PyTensor,
) -> PyResult<PyTensor> {
    run(py, true, || Tensor::from_offsets(&offsets.tensor(), &bytes.tensor())).map(PyTensor::from)
}

/// Arrow's buffers for a tensor of strings.
#[pyfunction]
fn strings_to_offsets(py: Python<'_>, tensor: &PyTensor) -> PyResult<(PyTensor, PyTensor)> {
    let tensor = tensor.observe_values();
    run(py, true, || tensor.to_offsets()).map(|(offsets, bytes)| (offsets.into(), bytes.into()))
}

#[pymethods]
impl PyTensor {
    /// A vector of strings as a pyarrow array, which shares their bytes if they lie in order.
    fn to_arrow<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("tensorwood._text")?.call_method1("to_arrow", (this,))
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_array__<'py>(
        this: &Bound<'py, Self>,
        requested_schema: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        Self::to_arrow(this)?.call_method1("__arrow_c_array__", (requested_schema,))
    }
}

pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(strings_from_list, module)?)?;
    module.add_function(wrap_pyfunction!(strings_from_offsets, module)?)?;
    module.add_function(wrap_pyfunction!(strings_to_offsets, module)?)
}
