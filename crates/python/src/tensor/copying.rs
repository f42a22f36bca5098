//! Pickling and copying. The class and the attributes survive both.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyType};
use pyo3::{IntoPyObjectExt, intern};
use tensorwood::tensor::{Buffer, DType, Tensor, layout, with_bits};
use tensorwood::{Result, ensure};

use super::dtype::{self, Given};
use super::holder::wrap_as;
use super::{MANY, PyTensor, TensorError, exception, run};

/// The view with one element in place of each dimension that only repeats it.
fn without_repeats(tensor: &Tensor) -> Result<Tensor> {
    let mut repeats = (0..).zip(tensor.strides()).filter(|&(_, &stride)| stride == 0);
    repeats.try_fold(tensor.detach(), |view, (dim, _)| view.slice(dim, None, Some(1), 1))
}

/// What unpickling calls. Pickles name it, so its name and parameters must stay.
#[pyfunction]
fn rebuild_tensor<'py>(
    class: &Bound<'py, PyType>,
    bytes: &[u8],
    dtype: Given,
    stored_shape: Vec<usize>,
    shape: Vec<usize>,
    requires_grad: bool,
) -> PyResult<Bound<'py, PyTensor>> {
    let Given(dtype) = dtype;
    let tensor = run(class.py(), bytes.len() >= MANY, || {
        let stored = match dtype {
            DType::String => Tensor::from_packed_strings(bytes)?,
            _ => from_bytes(bytes, dtype, &stored_shape)?,
        };
        let tensor =
            if shape == stored_shape { stored } else { stored.expand_to(&shape)?.detach() };
        tensor.set_requires_grad(requires_grad)?;
        Ok(tensor)
    })?;
    wrap_as(class, tensor)
}

fn from_bytes(bytes: &[u8], dtype: DType, stored_shape: &[usize]) -> Result<Tensor> {
    let count = layout::count(stored_shape)?;
    ensure!(
        count.checked_mul(dtype.size()) == Some(bytes.len()),
        "the pickle is damaged: {} bytes are not {dtype} of shape {stored_shape:?}",
        bytes.len()
    );
    Ok(with_bits!(dtype, T => {
        let mut buffer = Buffer::<T>::new(count)?;
        bytemuck::cast_slice_mut(&mut buffer).copy_from_slice(bytes);
        buffer.into_dtype(dtype, stored_shape)
    }))
}

#[pymethods]
impl PyTensor {
    /// Writes only the elements that this view can reach, and no gradient or history.
    fn __reduce_ex__<'py>(this: &Bound<'py, Self>, _protocol: i32) -> PyResult<Bound<'py, PyAny>> {
        let (py, tensor) = (this.py(), this.get().observe_values());
        let stored = run(py, tensor.numel() >= MANY, || without_repeats(&tensor)?.contiguous())?;
        let dtype = tensor.dtype();
        let bytes = if dtype == DType::String {
            PyBytes::new(py, &run(py, true, || stored.packed_strings())?)
        } else {
            PyBytes::new_with(py, stored.numel() * dtype.size(), |bytes| {
                with_bits!(dtype, T => bytes.copy_from_slice(bytemuck::cast_slice(&stored.read::<T>())));
                Ok(())
            })?
        };
        let (dtype, requires_grad) = (dtype::object(py, dtype)?, tensor.requires_grad());
        let args = (this.get_type(), bytes, dtype, stored.shape(), tensor.shape(), requires_grad);
        let rebuild = py.import("tensorwood._native")?.getattr("rebuild_tensor")?;
        (rebuild, args, this.call_method0(intern!(py, "__getstate__"))?).into_bound_py_any(py)
    }

    /// A new leaf on the same memory.
    fn __copy__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        let tensor = this.get().tensor();
        let copy = leaf_like(this, tensor.detach())?;
        attributes(&copy)?.update(attributes(this)?.as_mapping())?;
        Ok(copy)
    }

    fn __deepcopy__<'py>(
        this: &Bound<'py, Self>,
        memo: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, Self>> {
        let (py, tensor) = (this.py(), this.get().tensor());
        if !tensor.is_leaf() {
            return Err(TensorError::new_err(
                "only a leaf can be deep-copied, as a history cannot be; use `detach().clone()`",
            ));
        }
        let copy =
            leaf_like(this, run(py, tensor.numel() >= MANY, || tensor.detach().duplicate())?)?;
        // An attribute may lead back here.
        memo.set_item(this.as_ptr().addr(), &copy)?;
        let deepcopy = |object: &Bound<'py, PyAny>| {
            py.import(intern!(py, "copy"))?.call_method1(intern!(py, "deepcopy"), (object, memo))
        };
        if let Some(grad) = Self::get_grad(this)? {
            Self::set_grad(&copy, Some(deepcopy(&grad)?.cast()?))?;
        }
        let attributes_now = attributes(this)?;
        if !attributes_now.is_empty() {
            attributes(&copy)?.update(deepcopy(&attributes_now)?.cast()?)?;
        }
        Ok(copy)
    }
}

/// `leaf`, with the class and the `requires_grad` of `like`.
fn leaf_like<'py>(like: &Bound<'py, PyTensor>, leaf: Tensor) -> PyResult<Bound<'py, PyTensor>> {
    leaf.set_requires_grad(like.get().peek(Tensor::requires_grad)).map_err(exception)?;
    wrap_as(&like.get_type(), leaf)
}

fn attributes<'py>(object: &Bound<'py, PyTensor>) -> PyResult<Bound<'py, PyDict>> {
    Ok(object.getattr(intern!(object.py(), "__dict__"))?.cast_into()?)
}

pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(rebuild_tensor, module)?)
}
