//! The same elements in the same order, in another shape.

use tensorwood_base::{Result, ensure, error};

use crate::layout::{self, Layout};
use crate::{DType, Dims, Tensor, op};

impl Tensor {
    /// [`reshape`](Self::reshape) to a shape.
    ///
    /// # Errors
    ///
    /// If that has another number of elements.
    pub fn reshape_to(&self, shape: &[usize]) -> Result<Self> {
        ensure!(
            layout::count(shape)? == self.numel(),
            "shape {shape:?} is invalid for input of size {}",
            self.numel()
        );
        match self.layout().strides_as(shape) {
            Some(strides) => Ok(self.reshaped(shape.into(), strides)),
            None => {
                Ok(self.contiguous()?.reshaped(shape.into(), layout::contiguous_strides(shape)))
            }
        }
    }

    fn view_to(&self, shape: Dims) -> Result<Self> {
        let strides = self.layout().strides_as(&shape).ok_or_else(|| {
            error!(
                "view size {shape:?} is not compatible with input tensor's size {:?} and stride \
                 {:?}; use `reshape`, which copies when it must",
                self.shape(),
                self.strides()
            )
        })?;
        Ok(self.reshaped(shape, strides))
    }

    fn reshaped(&self, shape: Dims, strides: Dims) -> Self {
        self.viewed("ViewBackward", Layout { shape, strides, offset: self.offset() }, |pass| {
            pass.give(0, |pass| pass.grad().reshape_to(pass.input_shape(0)))
        })
    }
}

/// The shape that `sizes` give `count` elements. One of them may be -1.
fn infer(sizes: &[i64], count: usize) -> Result<Dims> {
    let unknown = sizes.iter().position(|&size| size == -1);
    let mut known = smallvec::SmallVec::<[i64; 4]>::from_slice(sizes);
    unknown.into_iter().for_each(|at| known[at] = 1);
    ensure!(!known.contains(&-1), "only one dimension can be inferred, unlike in {sizes:?}");
    let mut shape = layout::sizes(&known)?;
    let given: usize = shape.iter().product();
    if let Some(at) = unknown {
        ensure!(
            given > 0 || count > 0,
            "-1 could be any size in {sizes:?}, as there are no elements; give it"
        );
        shape[at] = count / given.max(1);
    }
    ensure!(
        shape.iter().product::<usize>() == count,
        "shape {sizes:?} is invalid for input of size {count}"
    );
    Ok(shape)
}

/// A view in another shape, of which one size may be -1. It fails if that needs a copy.
#[op("Tensor.view", view)]
fn view(input: &Tensor, #[spread] size: &[i64]) -> Result<Tensor> {
    input.view_to(infer(size, input.numel())?)
}

/// The same bits as another type of the same size, untracked.
#[op("Tensor.view", view)]
fn view_bits(input: &Tensor, dtype: DType) -> Result<Tensor> {
    let own = input.dtype();
    ensure!(
        own.size() == dtype.size(),
        "cannot view {own} as {dtype}, whose size differs; use `to`"
    );
    if own == dtype {
        return input.alias();
    }
    ensure!(own != DType::String && dtype != DType::String, Type: "strings have no bits to view");
    Ok(Tensor::new(input.storage().clone(), dtype, input.layout().clone(), None))
}

/// [`view`](Self::view) in the shape of `other`.
#[op("Tensor.view_as", view)]
fn view_as(input: &Tensor, other: &Tensor) -> Result<Tensor> {
    input.view(&other.shape().iter().map(|&size| size as i64).collect::<Vec<_>>())
}

/// The elements in another shape, of which one size may be -1: a view if possible, else a copy.
#[op(view)]
fn reshape(input: &Tensor, #[spread] shape: &[i64]) -> Result<Tensor> {
    input.reshape_to(&infer(shape, input.numel())?)
}

/// [`reshape`](Self::reshape) to the shape of `other`.
#[op("Tensor.reshape_as", view)]
fn reshape_as(input: &Tensor, other: &Tensor) -> Result<Tensor> {
    input.reshape_to(other.shape())
}

/// Merges the dimensions from `start_dim` to `end_dim`, inclusive.
#[op(view)]
fn flatten(input: &Tensor, #[or(0)] start_dim: i64, #[or(-1)] end_dim: i64) -> Result<Tensor> {
    let (start, end) = (input.dim(start_dim)?, input.dim(end_dim)?);
    ensure!(
        start <= end,
        "flatten's start_dim {start_dim} cannot come after its end_dim {end_dim}"
    );
    match input.shape() {
        [] => input.reshape_to(&[1]),
        _ if start == end => Ok(input.clone()),
        shape => {
            let mut merged = Dims::from_slice(shape);
            merged[end] = shape[start..=end].iter().product();
            merged.drain(start..end);
            input.reshape_to(&merged)
        }
    }
}

/// The elements as a contiguous vector.
#[op(view)]
fn ravel(input: &Tensor) -> Result<Tensor> {
    input.contiguous()?.reshape_to(&[input.numel()])
}

/// A view with dimension `dim` split into `sizes`, of which one may be -1.
#[op(view)]
fn unflatten(input: &Tensor, dim: i64, sizes: &[i64]) -> Result<Tensor> {
    ensure!(
        input.ndim() > 0 && !sizes.is_empty(),
        "unflatten needs a dimension, and sizes to split it into"
    );
    let dim = input.dim(dim)?;
    let mut shape = Dims::from_slice(input.shape());
    let split = infer(sizes, shape.remove(dim))?;
    shape.insert_from_slice(dim, &split);
    input.reshape_to(&shape)
}

/// A view without the dimensions of size 1.
#[op(view)]
fn squeeze(input: &Tensor) -> Result<Tensor> {
    Ok(squeezed(input, |_| true))
}

/// A view without those of the dimensions `dim` that have size 1.
#[op("squeeze", view)]
fn squeeze_dims(input: &Tensor, #[spread] dim: &[i64]) -> Result<Tensor> {
    let dims = input.dims(dim)?;
    Ok(squeezed(input, |dim| dims.contains(&dim)))
}

fn squeezed(input: &Tensor, may_go: impl Fn(usize) -> bool) -> Tensor {
    let kept = (0..input.ndim()).filter(|&dim| input.shape()[dim] != 1 || !may_go(dim));
    let (shape, strides) = kept.map(|dim| (input.shape()[dim], input.strides()[dim])).unzip();
    input.reshaped(shape, strides)
}

/// A view with a new dimension of size 1 at `dim`.
#[op(view)]
fn unsqueeze(input: &Tensor, dim: i64) -> Result<Tensor> {
    let dim = layout::wrap_dim(dim, input.ndim() + 1)?;
    let Layout { mut shape, mut strides, .. } = input.layout().clone();
    strides.insert(dim, shape.get(dim).map_or(1, |size| size * strides[dim]));
    shape.insert(dim, 1);
    layout::count(&shape)?;
    Ok(input.reshaped(shape, strides))
}
