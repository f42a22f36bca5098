//! Arrays on a GPU, through `__cuda_array_interface__` and DLPack.
#![expect(unsafe_code, reason = "the boundary with other libraries' device memory")]

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use tensorwood::boost;
use tensorwood::table::DType;

use crate::call;
use crate::dlpack::{Managed, code};

/// CUDA's legacy default stream, which every DLPack producer can order its work before.
const LEGACY_STREAM: usize = 1;

/// An array as both protocols describe it.
struct Description {
    address: u64,
    /// NumPy's letter for the kind of number, and the bytes in one.
    kind: (u8, usize),
    shape: Vec<usize>,
    /// In bytes; none for a row-major array.
    strides: Option<Vec<isize>>,
    /// None if the producer does not say where its work is queued.
    stream: Option<usize>,
}

/// A table on a GPU: another library's array, or a prediction for one to adopt.
#[pyclass(frozen, module = "tensorwood._native")]
pub struct DeviceTable {
    /// Valid only while `_owner` lives, so it is lent out with a shorter lifetime or not at all.
    table: boost::DeviceTable<'static>,
    _owner: Option<Py<PyAny>>,
    is_flat: bool,
}

impl DeviceTable {
    pub fn table(&self) -> &boost::DeviceTable<'_> {
        &self.table
    }

    /// `prediction` as an array of the library that made `like`.
    pub fn export<'py>(
        prediction: boost::DeviceTable<'static>,
        like: &Bound<'py, PyAny>,
        always_2d: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let is_flat = prediction.shape()[1] == 1 && !always_2d;
        let table = Self { table: prediction, _owner: None, is_flat };
        like.py().import("tensorwood._cuda")?.call_method1("adopt", (table, like))
    }

    /// # Safety
    ///
    /// `owner` must keep the described memory allocated, and the stream must be live.
    unsafe fn borrow(owner: &Bound<'_, PyAny>, array: Description) -> PyResult<Self> {
        let Description { address, kind: (letter, size), shape, strides, stream } = array;
        let dtype = DType::of_numpy(letter, size).ok_or_else(|| {
            PyTypeError::new_err("an array on a GPU must hold real numbers or booleans")
        })?;
        // SAFETY: the table is stored with its owner. As with NumPy's arrays, other threads must
        // not write to it during a call.
        let table = call::long(owner.py(), || unsafe {
            boost::DeviceTable::from_interface(address, dtype, &shape, strides.as_deref(), stream)
        })?;
        Ok(Self { table, _owner: Some(owner.clone().unbind()), is_flat: shape.len() == 1 })
    }
}

#[pymethods]
impl DeviceTable {
    /// `interface` is the `__cuda_array_interface__` of `owner`.
    #[staticmethod]
    fn from_interface(owner: &Bound<'_, PyAny>, interface: &Bound<'_, PyAny>) -> PyResult<Self> {
        let get = |key| interface.call_method1("get", (key,));
        let typestr: String = get("typestr")?.extract()?;
        let kind = match typestr.as_bytes() {
            &[b'<' | b'|' | b'=', letter, size @ b'1'..=b'8'] if get("mask")?.is_none() => {
                (letter, usize::from(size - b'0'))
            }
            _ => {
                return Err(PyTypeError::new_err(format!(
                    "cannot read a masked or `{typestr}` array on a GPU; convert it to float32, with NaN for missing"
                )));
            }
        };
        let array = Description {
            address: get("data")?.get_item(0)?.extract()?,
            kind,
            shape: get("shape")?.extract()?,
            strides: get("strides")?.extract()?,
            stream: get("stream")?.extract()?,
        };
        // SAFETY: the protocol promises both for as long as the object lives.
        unsafe { Self::borrow(owner, array) }
    }

    #[staticmethod]
    fn from_dlpack(array: &Bound<'_, PyAny>) -> PyResult<Self> {
        let options = PyDict::new(array.py());
        options.set_item("stream", LEGACY_STREAM)?;
        let capsule = array.call_method("__dlpack__", (), Some(&options))?;
        let managed =
            capsule.cast::<PyCapsule>()?.pointer_checked(Some(Managed::CAPSULE))?.cast::<Managed>();
        // SAFETY: a capsule of this name holds a `DLManagedTensor`, with a size for each dimension
        // and as many strides or none. It is never marked as used, so it frees that when it goes.
        unsafe {
            let tensor = &managed.as_ref().tensor;
            let (shape, strides) = tensor.geometry();
            let letter = match (tensor.type_code, tensor.lanes) {
                (code::INT, 1) => b'i',
                (code::UINT, 1) => b'u',
                (code::FLOAT, 1) => b'f',
                (code::BOOL, 1) => b'b',
                _ => b'?',
            };
            let size = usize::from(tensor.bits / 8);
            let array = Description {
                address: tensor.data as u64 + tensor.byte_offset,
                kind: (letter, size),
                shape: shape.iter().map(|&length| length as usize).collect(),
                strides: strides.map(|strides| {
                    strides.iter().map(|&stride| stride as isize * size as isize).collect()
                }),
                stream: Some(LEGACY_STREAM),
            };
            Self::borrow(&capsule, array)
        }
    }

    /// A copy in the host's memory, as float64.
    fn to_numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let values = numpy::PyArray::from_vec(py, call::long(py, || self.table.to_vec())?);
        values.call_method1("reshape", (self.shape(),))
    }

    /// The number of the GPU that holds it.
    #[getter]
    fn ordinal(&self) -> u32 {
        self.table.ordinal()
    }

    #[getter]
    fn shape(&self) -> Vec<usize> {
        self.table.shape()[..if self.is_flat { 1 } else { 2 }].to_vec()
    }

    /// The address of the first element.
    #[getter]
    fn address(&self) -> u64 {
        self.table.address()
    }
}

/// Compiles every kernel for a compute capability, such as 90, and returns the bytes of code.
#[pyfunction]
pub fn compile_kernels(py: Python<'_>, capability: u32) -> PyResult<usize> {
    call::long(py, || boost::compile_kernels(capability).map(|code| code.len()))
}
