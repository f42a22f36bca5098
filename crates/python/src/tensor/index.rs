//! What stands between square brackets, as the registry's index.
#![expect(unsafe_code, reason = "PyO3 reads a slice only for a known length")]

use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PyInt, PyList, PyRange, PySlice, PyTuple};
use pyo3::{ffi, intern};
use tensorwood::tensor::registry::Index;
use tensorwood::tensor::{DType, Scalar};

use super::value::{as_a, as_tensor, exactly, to_scalar};
use super::{TensorIndexError, construct, exception, numpy, type_name};

pub fn parse(key: &Bound<'_, PyAny>) -> PyResult<Vec<Index>> {
    if let Some(parts) = as_a::<PyTuple>(key) {
        parts.iter_borrowed().map(|part| parse_part(&part)).collect()
    } else if let Some(parts) = as_a::<PyList>(key).filter(|list| stands_for_tuple(list)) {
        let advice = "a list of sequences or slices is read as one index for each dimension; \
                      write `x[tuple(index)]` for that, or `x[tensor(index)]` for one dimension";
        crate::call::warn(key.py(), vec![advice.to_owned()])?;
        parts.iter().map(|part| parse_part(&part)).collect()
    } else {
        Ok(vec![parse_part(key)?])
    }
}

/// PyTorch keeps this old rule of NumPy's, so results would differ without it.
fn stands_for_tuple(list: &Bound<'_, PyList>) -> bool {
    let is_whole_index = |item: Bound<'_, PyAny>| {
        !item.is_exact_instance_of::<PyInt>()
            && to_scalar(&item).is_ok_and(|scalar| scalar.is_none())
            && as_tensor(&item).is_none_or(|tensor| tensor.get().peek(|tensor| tensor.ndim() > 0))
    };
    list.len() < 32 && list.iter().any(is_whole_index)
}

fn parse_part(part: &Bound<'_, PyAny>) -> PyResult<Index> {
    if part.is_exact_instance_of::<PyInt>() {
        position(part)
    } else if let Some(slice) = exactly::<PySlice>(part) {
        parse_slice(slice)
    } else if let Some(tensor) = as_tensor(part) {
        Ok(Index::Tensor(tensor.get().tensor()))
    } else if part.is_none() {
        Ok(Index::NewAxis)
    } else if part.is_exact_instance_of::<PyEllipsis>() {
        Ok(Index::Ellipsis)
    } else if let Some(Scalar::Bool(truth)) = to_scalar(part)? {
        Ok(Index::Bool(truth))
    } else if !numpy::is_array(part) && part.hasattr(intern!(part.py(), "__index__"))? {
        position(part)
    } else if part.is_instance_of::<PyList>()
        || part.is_instance_of::<PyTuple>()
        || part.is_instance_of::<PyRange>()
        || part.hasattr(intern!(part.py(), "__array__"))?
    {
        // A copy, since the index may be saved for `backward` while its source changes.
        let tensor = construct::convert(part, None, Some(true))?;
        let is_positions = match tensor.dtype() {
            DType::Bool | DType::U8 => false,
            dtype => !dtype.is_float() || tensor.numel() == 0,
        };
        Ok(Index::Tensor(if is_positions {
            tensor.to(DType::I64).map_err(exception)?
        } else {
            tensor
        }))
    } else {
        Err(TensorIndexError::new_err(format!(
            "an index is made of integers, slices, `...`, None, and lists or tensors of integers \
             or bools, not {}",
            type_name(part)
        )))
    }
}

fn position(integer: &Bound<'_, PyAny>) -> PyResult<Index> {
    let position = integer.extract().map(Index::Int);
    position
        .map_err(|_: PyErr| TensorIndexError::new_err(format!("index {integer} is out of range")))
}

fn parse_slice(slice: &Bound<'_, PySlice>) -> PyResult<Index> {
    let (mut start, mut end, mut step) = (0, 0, 0);
    // SAFETY: `slice` is a live slice, and the thread is attached.
    if unsafe { ffi::PySlice_Unpack(slice.as_ptr(), &mut start, &mut end, &mut step) } < 0 {
        return Err(PyErr::fetch(slice.py()));
    }
    let (no_start, no_end) = if step > 0 { (0, isize::MAX) } else { (isize::MAX, isize::MIN) };
    let given = |bound: isize, absent: isize| (bound != absent).then_some(bound as i64);
    Ok(Index::Slice { start: given(start, no_start), end: given(end, no_end), step: step as i64 })
}
