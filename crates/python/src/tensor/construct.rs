//! Tensors from Python's data, and from other tensors by `to`.

use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tensorwood::tensor::{DType, Scalar, Tensor};

use super::dtype::{self, Given};
use super::invoke::named;
use super::placement::{self, Layout, MemoryFormat};
use super::value::{as_tensor as if_tensor, to_scalar};
use super::{
    MANY, PyTensor, TensorError, TensorTypeError, exception, nested, run, type_name, wrap,
};

/// A tensor with the values of `array`, and whether it shares the array's memory.
pub fn from_array(array: &Bound<'_, PyUntypedArray>) -> PyResult<(Tensor, bool)> {
    match super::numpy::share(array)? {
        Some(tensor) => Ok((tensor, true)),
        None => Ok((super::numpy::copy(array)?, false)),
    }
}

/// Any data as a tensor. It is copied always, never or only if it must be, as `copy` says.
pub fn convert(
    data: &Bound<'_, PyAny>,
    dtype: Option<DType>,
    copy: Option<bool>,
) -> PyResult<Tensor> {
    let (source, is_shared) = if let Some(tensor) = if_tensor(data) {
        (tensor.get().tensor(), true)
    } else if (dtype == Some(DType::String) || !super::strings::is_ruled_out(data)?)
        && let Some(strings) = super::strings::read(data, dtype)?
    {
        (strings, false)
    } else if !nested::is_plain(data)?
        && let Some(array) = super::numpy::as_array(data)?
    {
        from_array(&array)?
    } else {
        (nested::read(data, dtype)?, false)
    };
    let dtype = dtype.unwrap_or(source.dtype());
    let is_shared = is_shared && dtype == source.dtype();
    let (py, is_large) = (data.py(), source.numel() >= MANY);
    match copy {
        Some(false) if !is_shared => Err(TensorError::new_err(format!(
            "this {} cannot become a tensor of {dtype} without a copy; leave out `copy=False`",
            type_name(data)
        ))),
        Some(true) if is_shared => run(py, is_large, || named("clone", &mut [source.into()])),
        _ if dtype == source.dtype() => Ok(source),
        _ => run(py, is_large, || named("Tensor.to", &mut [source.into(), dtype.into()])),
    }
}

/// What this thread's tracer, if it has one, makes of a call of the constructor `name`.
fn traced(name: &str, data: &Bound<'_, PyAny>, dtype: Option<DType>) -> PyResult<Option<Tensor>> {
    let Some(tracer) = crate::jit::tracing::recording(data.py()) else { return Ok(None) };
    let dtype = dtype.map(|dtype| dtype::object(data.py(), dtype)).transpose()?;
    let made = tracer.call_method1("construct", (name, data, dtype))?;
    Ok(Some(made.cast::<PyTensor>()?.get().peek(Tensor::clone)))
}

/// `tensor` as an object: `source` itself, if that already stands for it.
fn same_or_new<'py>(source: &Bound<'py, PyAny>, tensor: Tensor) -> PyResult<Bound<'py, PyTensor>> {
    match if_tensor(source) {
        Some(source) if source.get().stands_for(source.py(), &tensor) => Ok(source.clone()),
        _ => wrap(source.py(), tensor),
    }
}

/// A new leaf with a copy of `data`: a number, nested lists, an array or a tensor.
///
/// Without `dtype`, Python's floats become the default dtype and its integers int64. An array keeps
/// its own.
#[pyfunction]
#[pyo3(signature = (data, *, dtype = None, device = None, requires_grad = false, pin_memory = false))]
fn tensor(
    data: &Bound<'_, PyAny>,
    dtype: Option<Given>,
    device: Option<&Bound<'_, PyAny>>,
    requires_grad: bool,
    pin_memory: bool,
) -> PyResult<PyTensor> {
    placement::require_cpu(device)?;
    placement::require_unpinned(pin_memory)?;
    let _untracked = tensorwood::tensor::autograd::no_grad();
    let dtype = dtype.map(|dtype| dtype.0);
    let tensor =
        traced("tensor", data, dtype)?.map_or_else(|| convert(data, dtype, Some(true)), Ok)?;
    if requires_grad {
        tensor.set_requires_grad(true).map_err(exception)?;
    }
    Ok(tensor.into())
}

/// `data` as a tensor, sharing its memory and history where it can. See `from_numpy`.
#[pyfunction]
#[pyo3(signature = (data, dtype = None, device = None))]
fn as_tensor<'py>(
    data: &Bound<'py, PyAny>,
    dtype: Option<Given>,
    device: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyTensor>> {
    asarray(data, dtype, device, None, None)
}

/// As `as_tensor`. `copy=True` always copies, and `copy=False` raises an error rather than copy.
#[pyfunction]
#[pyo3(signature = (obj, *, dtype = None, device = None, copy = None, requires_grad = None))]
fn asarray<'py>(
    obj: &Bound<'py, PyAny>,
    dtype: Option<Given>,
    device: Option<&Bound<'py, PyAny>>,
    copy: Option<bool>,
    requires_grad: Option<bool>,
) -> PyResult<Bound<'py, PyTensor>> {
    placement::require_cpu(device)?;
    let (dtype, is_plain) = (dtype.map(|dtype| dtype.0), copy.is_none() && requires_grad.is_none());
    let recorded = if is_plain { traced("as_tensor", obj, dtype)? } else { None };
    let mut tensor = recorded.map_or_else(|| convert(obj, dtype, copy), Ok)?;
    if let Some(wanted) = requires_grad.filter(|&wanted| wanted != tensor.requires_grad()) {
        tensor = tensor.detach();
        tensor.set_requires_grad(wanted).map_err(exception)?;
    }
    same_or_new(obj, tensor)
}

/// A tensor on the memory of a NumPy array. It is read-only if the array is.
///
/// A write through the array is seen by the tensor, but not by autograd: if it changes values that
/// were saved for `backward`, the gradients are wrong and nothing is raised.
#[pyfunction]
fn from_numpy(ndarray: &Bound<'_, PyAny>) -> PyResult<PyTensor> {
    let array =
        if super::numpy::is_array(ndarray) { super::numpy::as_array(ndarray)? } else { None };
    let array = array.ok_or_else(|| {
        let kind = type_name(ndarray);
        TensorTypeError::new_err(format!("from_numpy takes an array, not {kind}; use `as_tensor`"))
    })?;
    super::numpy::share(&array)?.map(PyTensor::from).ok_or_else(|| {
        TensorError::new_err(
            "the memory of a reversed, unaligned or byte-swapped array cannot be shared; use \
             `as_tensor`, which copies it",
        )
    })
}

/// `Tensor(...)`, or `LongTensor(...)` and its kin, whose integers are sizes and all else data.
pub fn legacy(args: &Bound<'_, PyTuple>, dtype: Option<DType>) -> PyResult<Tensor> {
    if let Some(tensor) = traced("legacy", args, dtype)? {
        return Ok(tensor);
    }
    let mut args = args.clone();
    if args.len() == 1 {
        let data = args.get_item(0)?;
        if let Some(tensor) = if_tensor(&data) {
            return convert(&data, dtype.or(Some(tensor.get().peek(Tensor::dtype))), None);
        } else if super::size::is_size(&data)? {
            args = data.cast_into()?;
        } else if to_scalar(&data)?.is_none() {
            return convert(&data, dtype.or(Some(DType::default_float())), Some(true));
        }
    }
    let sizes = args.iter().map(|size| match to_scalar(&size)? {
        Some(Scalar::Int(size)) => Ok(size),
        _ => Err(TensorTypeError::new_err(format!(
            "this constructor takes sizes or one sequence, not {size:?}; use `tensor`"
        ))),
    });
    let sizes = if args.is_empty() { vec![0] } else { sizes.collect::<PyResult<_>>()? };
    let dtype = dtype.unwrap_or_else(DType::default_float);
    run(args.py(), false, || Tensor::zeros(&sizes, Some(dtype)))
}

#[pyfunction]
fn construct_as(dtype: Given, args: &Bound<'_, PyTuple>) -> PyResult<PyTensor> {
    legacy(args, Some(dtype.0)).map(PyTensor::from)
}

#[pymethods]
impl PyTensor {
    /// As `tensor`, but with this tensor's dtype unless another is given.
    #[pyo3(signature = (
        data, *, dtype = None, device = None, requires_grad = false, layout = None, pin_memory = false
    ))]
    fn new_tensor(
        &self,
        data: &Bound<'_, PyAny>,
        dtype: Option<Given>,
        device: Option<&Bound<'_, PyAny>>,
        requires_grad: bool,
        layout: Option<&Layout>,
        pin_memory: bool,
    ) -> PyResult<Self> {
        layout.map(Layout::require_strided).transpose()?;
        let dtype = dtype.or(Some(Given(self.peek(Tensor::dtype))));
        tensor(data, dtype, device, requires_grad, pin_memory)
    }

    /// As `Tensor(...)`, but with this tensor's dtype.
    #[pyo3(name = "new", signature = (*args, device = None))]
    fn new_like(
        &self,
        args: &Bound<'_, PyTuple>,
        device: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        placement::require_cpu(device)?;
        legacy(args, Some(self.peek(Tensor::dtype))).map(Self::from)
    }

    /// The tensor in another dtype, or itself if nothing need change.
    ///
    /// The forms are `to(dtype)`, `to(device, dtype=None)` and `to(other)`. Each may be followed by
    /// `non_blocking`, which means nothing on the CPU, and `copy`.
    #[pyo3(signature = (
        *args, device = None, dtype = None, non_blocking = false, copy = false, memory_format = None
    ))]
    fn to<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        device: Option<&Bound<'py, PyAny>>,
        dtype: Option<Given>,
        #[expect(unused_variables, reason = "no copy on the CPU is asynchronous")]
        non_blocking: bool,
        copy: bool,
        memory_format: Option<&MemoryFormat>,
    ) -> PyResult<Bound<'py, Self>> {
        placement::require_cpu(device)?;
        let (mut dtype, mut flags) = (dtype.map(|dtype| dtype.0), 0);
        let mut copy = copy;
        for (place, arg) in args.iter().enumerate().filter(|(_, arg)| !arg.is_none()) {
            let named = if_tensor(&arg).map(|other| other.get().peek(Tensor::dtype));
            if let Some(named) = named.or_else(|| dtype::if_dtype(&arg)).filter(|_| dtype.is_none())
            {
                dtype = Some(named);
            } else if place == 0 {
                placement::require_cpu(Some(&arg))?;
            } else if let Some(flag) = arg.extract::<bool>().ok().filter(|_| flags < 2) {
                copy |= flag && flags == 1;
                flags += 1;
            } else {
                return Err(TensorTypeError::new_err(format!(
                    "to() takes a device, a dtype, `non_blocking` and `copy`, but got {args}"
                )));
            }
        }
        let is_row_major = memory_format.map_or(Ok(false), MemoryFormat::require_row_major)?;
        let mut tensor = convert(this, dtype, copy.then_some(true))?;
        if is_row_major {
            let is_large = tensor.numel() >= MANY;
            tensor = run(this.py(), is_large, || named("Tensor.contiguous", &mut [tensor.into()]))?;
        }
        same_or_new(this, tensor)
    }

    /// The tensor itself, which is always on the CPU.
    fn cpu(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    /// With a dtype, a class such as `LongTensor` or its name: `to`. With nothing: that name.
    #[pyo3(name = "type", signature = (dtype = None, non_blocking = false))]
    fn type_of<'py>(
        this: &Bound<'py, Self>,
        dtype: Option<&Bound<'py, PyAny>>,
        #[expect(unused_variables, reason = "as in `to`")] non_blocking: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("tensorwood._typed")?.call_method1("_type", (this, dtype))
    }
}

pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(tensor, module)?)?;
    module.add_function(wrap_pyfunction!(as_tensor, module)?)?;
    module.add_function(wrap_pyfunction!(asarray, module)?)?;
    module.add_function(wrap_pyfunction!(from_numpy, module)?)?;
    module.add_function(wrap_pyfunction!(construct_as, module)?)
}
