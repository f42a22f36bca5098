//! Sharing memory through DLPack, in both directions.
#![expect(unsafe_code, reason = "the boundary with other libraries' memory")]

use std::ffi::c_void;
use std::ptr::NonNull;

use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCapsule};
use tensorwood::tensor::{DType, Dims, Tensor, layout};

use super::{MANY, PyTensor, TensorError, TensorTypeError, exception, placement, run, type_name};
use crate::dlpack::{DlTensor, Managed, Versioned, code};

const CPU: (i32, i32) = (1, 0);

fn type_code(dtype: DType) -> u8 {
    match dtype {
        DType::Bool => code::BOOL,
        DType::BF16 => code::BFLOAT,
        _ if dtype.is_float() => code::FLOAT,
        _ if dtype.is_signed() => code::INT,
        _ => code::UINT,
    }
}

/// Another library's array, which is given back when this is dropped.
enum Loan {
    Managed(NonNull<Managed>),
    Versioned(NonNull<Versioned>),
}

// SAFETY: DLPack lets any thread call the deleter.
unsafe impl Send for Loan {}

impl Loan {
    /// What `capsule` holds, if nobody has taken it. It is the caller's from now on.
    ///
    /// # Safety
    ///
    /// The thread must be attached, and `capsule` must be a capsule that is not yet freed.
    unsafe fn take(capsule: *mut ffi::PyObject) -> Option<Self> {
        // SAFETY: the name is checked first, so no call fails. The new names are static.
        let take = |name: &std::ffi::CStr, used: &'static std::ffi::CStr| unsafe {
            (ffi::PyCapsule_IsValid(capsule, name.as_ptr()) != 0).then_some(())?;
            let pointer = ffi::PyCapsule_GetPointer(capsule, name.as_ptr());
            ffi::PyCapsule_SetName(capsule, used.as_ptr());
            NonNull::new(pointer)
        };
        let versioned = take(Versioned::CAPSULE, Versioned::USED_CAPSULE);
        versioned
            .map(|pointer| Self::Versioned(pointer.cast()))
            .or_else(|| Some(Self::Managed(take(Managed::CAPSULE, Managed::USED_CAPSULE)?.cast())))
    }

    /// The array, and whether it may be written.
    fn array(&self) -> PyResult<(&DlTensor, bool)> {
        // SAFETY: the capsule's name gave the type, and it lives until its deleter is called. Every
        // version starts with its number.
        unsafe {
            match self {
                Self::Managed(managed) => Ok((&managed.as_ref().tensor, true)),
                Self::Versioned(new) if (*new.as_ptr()).version[0] == Versioned::VERSION[0] => {
                    Ok((&new.as_ref().tensor, new.as_ref().flags & Versioned::READ_ONLY == 0))
                }
                Self::Versioned(_) => Err(PyBufferError::new_err("only DLPack 1 can be read")),
            }
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // SAFETY: the loan is given back once. Every version has its deleter in the same place.
        unsafe {
            match *self {
                Self::Managed(it) => (*it.as_ptr()).deleter.map(|delete| delete(it.as_ptr())),
                Self::Versioned(it) => (*it.as_ptr()).deleter.map(|delete| delete(it.as_ptr())),
            };
        }
    }
}

/// A tensor on the memory of a DLPack capsule, or of an object that has `__dlpack__`.
#[pyfunction]
#[pyo3(signature = (ext_tensor, *, device = None, copy = None))]
pub fn from_dlpack(
    ext_tensor: &Bound<'_, PyAny>,
    device: Option<&Bound<'_, PyAny>>,
    copy: Option<bool>,
) -> PyResult<PyTensor> {
    placement::require_cpu(device)?;
    let tensor = borrow(&capsule_of(ext_tensor)?)?;
    match copy {
        Some(true) => run(ext_tensor.py(), tensor.numel() >= MANY, || tensor.duplicate()),
        _ => Ok(tensor),
    }
    .map(PyTensor::from)
}

fn capsule_of<'py>(source: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyCapsule>> {
    let py = source.py();
    if let Ok(capsule) = source.cast::<PyCapsule>() {
        return Ok(capsule.clone());
    }
    let Some(lend) = source.getattr_opt("__dlpack__")? else {
        return Err(TensorTypeError::new_err(format!("{} has no `__dlpack__`", type_name(source))));
    };
    let [major, minor] = Versioned::VERSION;
    let capsule = match lend.call((), Some(&[("max_version", (major, minor))].into_py_dict(py)?)) {
        // The protocol's way to meet a library from before versions.
        Err(error) if error.is_instance_of::<PyTypeError>(py) => lend.call0(),
        outcome => outcome,
    };
    Ok(capsule?.cast_into()?)
}

fn borrow(capsule: &Bound<'_, PyCapsule>) -> PyResult<Tensor> {
    // SAFETY: a `Bound` is live, and proves that the thread is attached.
    let loan = unsafe { Loan::take(capsule.as_ptr()) }.ok_or_else(|| {
        TensorError::new_err("this capsule holds no DLPack array; each can be used only once")
    })?;
    let (array, is_writable) = loan.array()?;
    if array.device[0] != CPU.0 {
        return Err(PyBufferError::new_err("tensors live on the CPU; copy the array there first"));
    }
    let is_same = |dtype: &DType| {
        (type_code(*dtype), 8 * dtype.size(), 1)
            == (array.type_code, array.bits.into(), array.lanes)
    };
    let dtype = DType::ALL.into_iter().find(is_same).ok_or_else(|| {
        TensorTypeError::new_err("a tensor holds bools, integers or floats of up to 64 bits")
    })?;
    // SAFETY: the protocol promises these lists.
    let (shape, strides) = unsafe { array.geometry() };
    let shape = layout::sizes(shape).map_err(exception)?;
    let first = array.data.cast::<u8>().wrapping_add(array.byte_offset as usize);
    let strides: Option<Dims> = match strides {
        Some(strides) if !shape.contains(&0) => (strides.iter().zip(&shape))
            .map(|(&stride, &length)| usize::try_from(stride).ok().or((length == 1).then_some(1)))
            .collect(),
        _ => Some(layout::contiguous_strides(&shape)),
    };
    let strides = strides.filter(|_| first.addr() % dtype.size() == 0).ok_or_else(|| {
        PyBufferError::new_err("a reversed or unaligned array cannot be shared; use `tensor`")
    })?;
    // A deleter may take the GIL. As a Python object, the loan ends only where that is held.
    let owner =
        Box::new(PyCapsule::new_with_value(capsule.py(), loan, c"tensorwood.loan")?.unbind());
    // SAFETY: the lender keeps these aligned elements until the loan ends, which the tensor owns.
    unsafe { Tensor::from_foreign(first, dtype, &shape, &strides, is_writable, owner) }
        .map_err(exception)
}

/// What a borrower's [`DlTensor`] points into.
struct Lent {
    tensor: Tensor,
    shape: Vec<i64>,
    strides: Vec<i64>,
}

fn lend(py: Python<'_>, tensor: Tensor, flags: Option<u64>) -> PyResult<Bound<'_, PyCapsule>> {
    unsafe extern "C" fn delete_managed(managed: *mut Managed) {
        // SAFETY: both were boxed below, and a deleter is called once.
        drop(unsafe { Box::from_raw(Box::from_raw(managed).context.cast::<Lent>()) });
    }
    unsafe extern "C" fn delete_versioned(versioned: *mut Versioned) {
        // SAFETY: as above.
        drop(unsafe { Box::from_raw(Box::from_raw(versioned).context.cast::<Lent>()) });
    }
    unsafe extern "C" fn delete_unless_taken(capsule: *mut ffi::PyObject) {
        // SAFETY: Python calls this while attached, before it frees the capsule.
        drop(unsafe { Loan::take(capsule) });
    }
    fn leak<T>(value: T) -> NonNull<c_void> {
        NonNull::from(Box::leak(Box::new(value))).cast()
    }

    let signed = |list: &[usize]| list.iter().map(|&n| n as i64).collect();
    let lent = Lent { shape: signed(tensor.shape()), strides: signed(tensor.strides()), tensor };
    let tensor = DlTensor {
        data: lent.tensor.data_ptr().cast(),
        device: CPU.into(),
        dimensions: lent.shape.len() as i32,
        type_code: type_code(lent.tensor.dtype()),
        bits: 8 * lent.tensor.dtype().size() as u8,
        lanes: 1,
        shape: lent.shape.as_ptr(),
        strides: lent.strides.as_ptr(),
        byte_offset: 0,
    };
    let context = leak(lent).as_ptr();
    let (pointer, name) = match flags {
        Some(flags) => {
            let (version, deleter) = (Versioned::VERSION, Some(delete_versioned as _));
            (leak(Versioned { version, context, deleter, flags, tensor }), Versioned::CAPSULE)
        }
        None => {
            (leak(Managed { tensor, context, deleter: Some(delete_managed) }), Managed::CAPSULE)
        }
    };
    // SAFETY: the pointer has the type that the name promises, and lives until its deleter runs.
    unsafe {
        PyCapsule::new_with_pointer_and_destructor(py, pointer, name, Some(delete_unless_taken))
    }
}

#[pymethods]
impl PyTensor {
    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<i64>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let tensor = self.observe_values();
        let is_versioned = max_version.is_some_and(|(major, _)| major >= Versioned::VERSION[0]);
        // A borrower that cannot be told that memory is read-only gets a copy.
        let must_copy = !tensor.is_writable() && !is_versioned;
        let refusal = if tensor.requires_grad() {
            "this tensor requires grad; call `detach()` first"
        } else if tensor.dtype() == DType::String {
            "DLPack has no strings; use `to_arrow()` or `numpy()`"
        } else if stream.is_some_and(|stream| stream != -1) || dl_device.is_some_and(|d| d != CPU) {
            "tensors live on the CPU, which has no streams"
        } else if must_copy && copy == Some(false) {
            "read-only memory can be shared only with `max_version=(1, 0)` or later"
        } else if must_copy || copy == Some(true) {
            let copy = run(py, tensor.numel() >= MANY, || tensor.duplicate())?;
            return lend(py, copy, is_versioned.then_some(Versioned::IS_COPIED));
        } else {
            let flags = if tensor.is_writable() { 0 } else { Versioned::READ_ONLY };
            return lend(py, tensor, is_versioned.then_some(flags));
        };
        Err(PyBufferError::new_err(refusal))
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        CPU
    }
}

pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(from_dlpack, module)?)
}
