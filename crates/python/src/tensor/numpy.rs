//! Sharing memory with NumPy, in both directions.
#![expect(unsafe_code, reason = "the boundary with NumPy")]

use std::ptr::null_mut;

use numpy::npyffi::{self, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyCapsule;
use pyo3::{ffi, intern};
use smallvec::SmallVec;
use tensorwood::tensor::{DType, Dims, Tensor};

use super::{TensorError, TensorTypeError, exception};

/// NumPy's letter for the kind of number, for each dtype that it has.
fn letter(dtype: DType) -> Option<u8> {
    match dtype {
        DType::BF16 | DType::String => None,
        DType::Bool => Some(b'b'),
        _ if dtype.is_float() => Some(b'f'),
        _ if dtype.is_signed() => Some(b'i'),
        _ => Some(b'u'),
    }
}

fn dtype_of(descr: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    let (kind, size) = (descr.kind(), descr.itemsize());
    DType::ALL.into_iter().find(|&dtype| dtype.size() == size && letter(dtype) == Some(kind))
}

fn descr_of(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    static DESCRS: [PyOnceLock<Py<PyArrayDescr>>; DType::ALL.len()] =
        [const { PyOnceLock::new() }; DType::ALL.len()];
    if letter(dtype).is_none() {
        return Err(TensorTypeError::new_err(format!(
            "NumPy has no {dtype}; call `float()` first"
        )));
    }
    let descr = DESCRS[dtype as usize]
        .get_or_try_init(py, || PyArrayDescr::new(py, dtype.name()).map(Bound::unbind))?;
    Ok(descr.bind(py).clone())
}

pub fn is_array(object: &Bound<'_, PyAny>) -> bool {
    object.is_instance_of::<PyUntypedArray>()
}

/// The dtype of `object`, if it is one of NumPy's scalars and tensors have its type.
pub fn scalar_dtype(object: &Bound<'_, PyAny>) -> PyResult<Option<DType>> {
    let py = object.py();
    // SAFETY: the thread is attached, and both objects are live.
    let is_scalar = unsafe {
        let scalars = npyffi::get_type_object(py, NpyTypes::PyGenericArrType_Type);
        ffi::PyObject_TypeCheck(object.as_ptr(), scalars) != 0
    };
    if !is_scalar {
        return Ok(None);
    }
    Ok(dtype_of(object.getattr(intern!(py, "dtype"))?.cast()?))
}

/// `object` as an array, if it is one or has `__array__`.
pub fn as_array<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyUntypedArray>>> {
    let py = object.py();
    if let Ok(array) = object.cast_exact::<PyUntypedArray>() {
        return Ok(Some(array.clone()));
    }
    if !object.hasattr(intern!(py, "__array__"))? {
        return Ok(None);
    }
    if is_array(object)
        && py.import("numpy.ma")?.call_method1("is_masked", (object,))?.is_truthy()?
    {
        return Err(TensorError::new_err("a tensor has no mask; call the array's `filled` first"));
    }
    Ok(Some(py.import("numpy")?.call_method1("asarray", (object,))?.cast_into()?))
}

/// A tensor on the memory of `array`, unless that is reversed, unaligned or byte-swapped.
pub fn share(array: &Bound<'_, PyUntypedArray>) -> PyResult<Option<Tensor>> {
    let descr = array.dtype();
    let dtype = require_dtype(&descr)?;
    // SAFETY: `array` is a live array.
    let fields = unsafe { &(*array.as_array_ptr()).fields };
    let (size, is_empty) = (dtype.size(), array.is_empty());
    let strides = array.shape().iter().zip(array.strides()).map(|(&length, &stride)| {
        let whole = usize::try_from(stride).ok().filter(|stride| stride % size == 0);
        whole.map(|stride| stride / size).or((length == 1 || is_empty).then_some(1))
    });
    let is_plain = fields.data.addr() % size == 0 && descr.is_native_byteorder() != Some(false);
    let Some(strides) = strides.collect::<Option<Dims>>().filter(|_| is_plain) else {
        return Ok(None);
    };
    let is_writable = fields.flags & npyffi::NPY_ARRAY_WRITEABLE != 0;
    let owner = Box::new(array.clone().unbind());
    // SAFETY: NumPy keeps these aligned elements for as long as the array lives, and the tensor
    // owns the array. As between two arrays, threads must not race on the memory.
    let tensor = unsafe {
        Tensor::from_foreign(fields.data.cast(), dtype, array.shape(), &strides, is_writable, owner)
    };
    tensor.map(Some).map_err(exception)
}

/// A tensor on a new copy of `array`, however that lies.
pub fn copy(array: &Bound<'_, PyUntypedArray>) -> PyResult<Tensor> {
    let py = array.py();
    let native = descr_of(py, require_dtype(&array.dtype())?)?;
    let copy = array.call_method1(intern!(py, "astype"), (native, intern!(py, "C")))?;
    share(copy.cast()?)?.ok_or_else(|| TensorError::new_err("NumPy made an unaligned array"))
}

fn require_dtype(descr: &Bound<'_, PyArrayDescr>) -> PyResult<DType> {
    dtype_of(descr).ok_or_else(|| {
        TensorTypeError::new_err(format!(
            "a tensor holds bools, integers or floats of up to 64 bits, not {descr}; convert the \
             data first, as with `astype(\"float32\")`"
        ))
    })
}

/// An array on the memory of `tensor`, which is read-only if the tensor is. Strings are copied.
pub fn lend(py: Python<'_>, tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
    if tensor.dtype() == DType::String {
        return super::strings::to_array(py, &tensor);
    }
    let descr = descr_of(py, tensor.dtype())?;
    let size = tensor.dtype().size();
    let mut shape: SmallVec<[isize; 4]> = tensor.shape().iter().map(|&n| n as isize).collect();
    let mut strides: SmallVec<[isize; 4]> =
        tensor.strides().iter().map(|&stride| stride.wrapping_mul(size) as isize).collect();
    let flags = if tensor.is_writable() { npyffi::NPY_ARRAY_WRITEABLE } else { 0 };
    let data = tensor.data_ptr().cast();
    // Not a `Tensor` object, which could be rebound to other memory.
    let owner = PyCapsule::new_with_value(py, tensor, c"tensorwood.storage")?;
    // SAFETY: shape and strides describe the tensor's memory, which `owner` keeps where it is for
    // as long as the array lives. Each call takes over the one reference that it is given.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            descr.into_dtype_ptr(),
            shape.len() as _,
            shape.as_mut_ptr(),
            strides.as_mut_ptr(),
            data,
            flags,
            null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}
