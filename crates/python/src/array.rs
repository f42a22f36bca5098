//! NumPy's memory as a [`Matrix`].
#![expect(unsafe_code, reason = "the boundary with NumPy")]

use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use tensorwood::table::{ByteOrder, DType, Matrix, TimeUnit};

use crate::call::exception;

/// The memory of `object`, if it is a plain array of plain numbers in one or two dimensions.
pub fn if_plain<'a>(object: &'a Bound<'_, PyAny>) -> Option<PyResult<Matrix<'a>>> {
    let array = object.cast_exact::<PyUntypedArray>().ok()?;
    let dtype = array.dtype();
    // SAFETY: `object` keeps the array alive for `'a`.
    unsafe { borrow(array, DType::of_numpy(dtype.kind(), dtype.itemsize())?, &dtype) }
}

/// Keeps alive the arrays that it lends out.
#[derive(Default)]
pub struct Lender(Vec<Py<PyUntypedArray>>);

impl Lender {
    /// The memory of an array of numbers or times, in one or two dimensions.
    ///
    /// # Safety
    ///
    /// The matrix must not be used after this lender is dropped.
    pub unsafe fn lend(&mut self, array: &Bound<'_, PyAny>) -> PyResult<Matrix<'static>> {
        let array = array.cast::<PyUntypedArray>()?;
        let dtype = array.dtype();
        let kind = DType::of_numpy(dtype.kind(), dtype.itemsize()).or_else(|| time_type(&dtype));
        self.0.push(array.clone().unbind());
        // SAFETY: `self` now keeps the array alive, for as long as the caller uses the matrix.
        kind.and_then(|kind| unsafe { borrow(array, kind, &dtype) }).unwrap_or_else(|| {
            Err(PyTypeError::new_err(format!("cannot read an array of {dtype} as real numbers")))
        })
    }
}

/// # Safety
///
/// The array must stay alive for `'a`, and `kind` must have the size of `dtype`.
unsafe fn borrow<'a>(
    array: &Bound<'_, PyUntypedArray>,
    kind: DType,
    dtype: &Bound<'_, PyArrayDescr>,
) -> Option<PyResult<Matrix<'a>>> {
    let (shape, strides) = match (array.shape(), array.strides()) {
        (&[rows], &[stride]) => ([rows, 1], [stride, kind.size() as isize]),
        (&[rows, columns], &[down, across]) => ([rows, columns], [down, across]),
        _ => return None,
    };
    let order = match dtype.byteorder() {
        b'<' => ByteOrder::Little,
        b'>' => ByteOrder::Big,
        _ => ByteOrder::NATIVE,
    };
    // SAFETY: NumPy keeps an array's values in one allocation for as long as the array lives. As
    // with NumPy's own functions, other threads must not write to it during a call.
    let matrix = unsafe {
        let first = (*array.as_array_ptr()).fields.data.cast::<u8>();
        Matrix::from_raw_parts(first, kind, order, shape, strides)
    };
    Some(matrix.map_err(exception))
}

fn time_type(dtype: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    let text = dtype.getattr("str").ok()?.to_string();
    Some(DType::Time64(match text[1..].strip_prefix(['m', 'M'])? {
        "8[D]" => TimeUnit::Day,
        "8[h]" => TimeUnit::Hour,
        "8[m]" => TimeUnit::Minute,
        "8[s]" => TimeUnit::Second,
        "8[ms]" => TimeUnit::Millisecond,
        "8[us]" => TimeUnit::Microsecond,
        "8[ns]" => TimeUnit::Nanosecond,
        _ => return None,
    }))
}
