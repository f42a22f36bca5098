//! Where a tensor's values and sizes leave for Python.

use std::sync::Mutex;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use tensorwood::lock;
use tensorwood::tensor::{DType, Dims, PrintOptions, Scalar, Tensor};

use super::size::size;
use super::{MANY, PyTensor, TensorError, TensorTypeError, construct, exception, numpy, run};

static PRINT_OPTIONS: Mutex<PrintOptions> = Mutex::new(PrintOptions::DEFAULT);

impl PyTensor {
    /// The tensor, for Python to see its values. Every such reading passes through here.
    pub fn observe_values(&self) -> Tensor {
        self.tensor()
    }

    /// The shape, for Python to see. Every such reading passes through here.
    fn observe_shape(&self) -> Dims {
        self.peek(|tensor| tensor.shape().into())
    }

    fn number<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match self.scalar(py)? {
            Scalar::Bool(truth) => truth.into_bound_py_any(py),
            Scalar::Int(bits) if self.peek(Tensor::dtype) == DType::U64 => {
                bits.cast_unsigned().into_bound_py_any(py)
            }
            Scalar::Int(number) => number.into_bound_py_any(py),
            Scalar::Float(number) => number.into_bound_py_any(py),
        }
    }

    fn scalar(&self, py: Python<'_>) -> PyResult<Scalar> {
        let tensor = self.observe_values();
        run(py, false, || tensor.item())
    }
}

#[pymethods]
impl PyTensor {
    /// The size of each dimension.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        size(py, &self.observe_shape())
    }

    /// The size of one dimension, or of each.
    #[pyo3(signature = (dim = None))]
    fn size<'py>(&self, py: Python<'py>, dim: Option<i64>) -> PyResult<Bound<'py, PyAny>> {
        let shape = self.observe_shape();
        match dim {
            Some(dim) => self.along(&shape, dim)?.into_bound_py_any(py),
            None => size(py, &shape),
        }
    }

    /// The step in memory, in elements, along one dimension or along each.
    #[pyo3(signature = (dim = None))]
    fn stride<'py>(&self, py: Python<'py>, dim: Option<i64>) -> PyResult<Bound<'py, PyAny>> {
        let tensor = self.tensor();
        match dim {
            Some(dim) => self.along(tensor.strides(), dim)?.into_bound_py_any(py),
            None => PyTuple::new(py, tensor.strides()).map(Bound::into_any),
        }
    }

    /// The number of elements.
    fn numel(&self) -> usize {
        self.observe_shape().iter().fold(1, |count, &size| count.wrapping_mul(size))
    }

    /// The number of elements.
    fn nelement(&self) -> usize {
        self.numel()
    }

    /// The bytes that the elements would take side by side.
    #[getter]
    fn nbytes(&self) -> u128 {
        self.numel() as u128 * self.peek(Tensor::dtype).size() as u128
    }

    fn __len__(&self) -> PyResult<usize> {
        let length = self.observe_shape().first().copied();
        length.ok_or_else(|| TensorTypeError::new_err("a 0-d tensor has no length; use `item()`"))
    }

    /// The one element, as a Python number.
    fn item<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if self.peek(|tensor| tensor.dtype() == DType::String && tensor.numel() == 1) {
            return self.numpy(py, false)?.call_method0(intern!(py, "item"));
        }
        self.number(py)
    }

    fn __bool__(&self, py: Python<'_>) -> PyResult<bool> {
        match self.peek(Tensor::numel) {
            1 => Ok(self.scalar(py)?.to_f64() != 0.0),
            count => Err(TensorError::new_err(format!(
                "the truth of a tensor of {count} elements is ambiguous; use `any()` or `all()`"
            ))),
        }
    }

    fn __float__(&self, py: Python<'_>) -> PyResult<f64> {
        self.number(py)?.extract()
    }

    fn __int__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.get_type::<PyInt>().call1((self.number(py)?,))
    }

    fn __index__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if self.peek(|tensor| tensor.dtype().is_float() || tensor.numel() != 1) {
            return Err(TensorTypeError::new_err("only a tensor of one integer can be an index"));
        }
        self.__int__(py)
    }

    /// The elements as nested lists, or as a number if there are no dimensions.
    fn tolist<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let mut tensor = self.observe_values().detach();
        if tensor.dtype() == DType::BF16 {
            tensor = run(py, tensor.numel() >= MANY, || tensor.to(DType::F32))?;
        }
        numpy::lend(py, tensor)?.call_method0(intern!(py, "tolist"))
    }

    /// A NumPy array on the same memory. `force=True` detaches a tensor that requires grad.
    ///
    /// Autograd does not see writes through the array; see `from_numpy`.
    #[pyo3(signature = (*, force = false))]
    fn numpy<'py>(&self, py: Python<'py>, force: bool) -> PyResult<Bound<'py, PyAny>> {
        let tensor = self.observe_values();
        if !force && tensorwood::tensor::autograd::tracks([&tensor]) {
            return Err(TensorError::new_err(
                "this tensor requires grad, which NumPy cannot track; use `detach().numpy()`",
            ));
        }
        numpy::lend(py, if tensor.requires_grad() { tensor.detach() } else { tensor })
    }

    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<&Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let shared = self.numpy(py, false)?;
        if dtype.is_none() && copy != Some(true) {
            return Ok(shared);
        }
        let maker = if copy == Some(true) { "array" } else { "asarray" };
        let array = py.import("numpy")?.call_method1(maker, (&shared, dtype))?;
        if copy == Some(false) && !array.is(&shared) {
            return Err(PyValueError::new_err(
                "another dtype needs a copy; leave out `copy=False`",
            ));
        }
        Ok(array)
    }

    /// Makes NumPy leave `array + tensor` to the tensor.
    #[classattr]
    fn __array_priority__() -> i32 {
        1000
    }

    /// Makes the result of a NumPy function of a tensor a tensor.
    #[pyo3(signature = (array, _context = None, _return_scalar = false, /))]
    fn __array_wrap__(
        &self,
        array: &Bound<'_, PyAny>,
        _context: Option<&Bound<'_, PyAny>>,
        _return_scalar: bool,
    ) -> PyResult<Self> {
        construct::convert(array, None, None).map(Self::from)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let (tensor, options) = (self.tensor(), *print_options());
        run(py, false, || Ok(tensor.format(&options)))
    }

    fn __format__<'py>(this: &Bound<'py, Self>, spec: &str) -> PyResult<Bound<'py, PyAny>> {
        let py = this.py();
        if this.get().peek(Tensor::ndim) == 0 {
            this.get().item(py)?.call_method1(intern!(py, "__format__"), (spec,))
        } else if spec.is_empty() {
            this.str().map(Bound::<PyString>::into_any)
        } else {
            let message = format!("only a 0-d tensor takes the format `{spec}`; use `item()`");
            Err(TensorTypeError::new_err(message))
        }
    }
}

impl PyTensor {
    /// The entry for `dim` in a list that has one for each dimension.
    fn along(&self, list: &[usize], dim: i64) -> PyResult<usize> {
        let entry = list.get(self.peek(|tensor| tensor.dim(dim)).map_err(exception)?).copied();
        entry.ok_or_else(|| super::TensorIndexError::new_err("a 0-d tensor has no dimensions"))
    }
}

fn print_options() -> std::sync::MutexGuard<'static, PrintOptions> {
    lock(&PRINT_OPTIONS)
}

/// Sets how tensors print. `profile` ("default", "short" or "full") sets all the others first.
#[pyfunction]
#[pyo3(signature = (
    precision = None, threshold = None, edgeitems = None, linewidth = None, profile = None, sci_mode = None
))]
fn set_printoptions(
    precision: Option<u8>,
    threshold: Option<f64>,
    edgeitems: Option<usize>,
    linewidth: Option<usize>,
    profile: Option<&str>,
    sci_mode: Option<bool>,
) -> PyResult<()> {
    let mut options = print_options();
    let old = match profile {
        None => *options,
        Some("default") => PrintOptions::DEFAULT,
        Some("short") => PrintOptions { precision: 2, edge_items: 2, ..PrintOptions::DEFAULT },
        Some("full") => PrintOptions { threshold: usize::MAX, ..PrintOptions::DEFAULT },
        Some(other) => {
            let message = format!("a profile is \"default\", \"short\" or \"full\", not {other:?}");
            return Err(TensorError::new_err(message));
        }
    };
    *options = PrintOptions {
        precision: precision.map_or(old.precision, usize::from),
        threshold: threshold.map_or(old.threshold, |count| count as usize),
        edge_items: edgeitems.unwrap_or(old.edge_items),
        line_width: linewidth.unwrap_or(old.line_width),
        scientific: sci_mode,
    };
    Ok(())
}

pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(set_printoptions, module)?)
}
