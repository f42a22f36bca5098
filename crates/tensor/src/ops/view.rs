//! Views that reorder, repeat or leave out elements.

use std::iter::zip;
use std::slice;

use tensorwood_base::{Result, ensure};

use crate::autograd::{Pass, View, ViewKind};
use crate::layout::{self, Layout};
use crate::{Dims, Tensor, op};

impl Tensor {
    /// A view with `layout`, whose gradient `rule` gives.
    #[inline]
    pub(crate) fn viewed(
        &self,
        name: &'static str,
        layout: Layout,
        rule: impl Fn(&mut Pass<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let view = View::of(self, ViewKind::Plain, true);
        let view = Self::new(self.storage().clone(), self.dtype(), layout, Some(view));
        Self::record_views(slice::from_ref(&view), name, self, rule);
        view
    }

    /// A view of some of the elements, each at most once, which `pick` finds in any layout.
    #[inline]
    pub(crate) fn part(
        &self,
        name: &'static str,
        pick: impl Fn(&mut Layout) + Send + Sync + 'static,
    ) -> Self {
        let mut layout = self.layout().clone();
        pick(&mut layout);
        self.viewed(name, layout, move |pass| {
            let shape = pass.input_shape(0);
            let mut part = Layout {
                shape: shape.into(),
                strides: layout::contiguous_strides(shape),
                offset: 0,
            };
            pick(&mut part);
            let grad = pass.take_grad();
            pass.set_part(0, part, grad);
            Ok(())
        })
    }

    /// [`permute`](Self::permute), by positions that are known to be right.
    pub(crate) fn permute_to(&self, order: &[usize]) -> Result<Self> {
        let reorder = |values: &[usize]| order.iter().map(|&dim| values[dim]).collect();
        let layout = Layout {
            shape: reorder(self.shape()),
            strides: reorder(self.strides()),
            offset: self.offset(),
        };
        let mut inverse = Dims::from_slice(order);
        order.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
        Ok(self.viewed("PermuteBackward", layout, move |pass| {
            pass.give(0, |pass| pass.grad().permute_to(&inverse))
        }))
    }

    /// [`expand`](Self::expand) to a shape.
    ///
    /// # Errors
    ///
    /// If this tensor does not broadcast to it.
    pub fn expand_to(&self, shape: &[usize]) -> Result<Self> {
        let fits = |(&own, &size): (&usize, &usize)| own == size || own == 1;
        ensure!(
            shape.len() >= self.ndim()
                && zip(self.shape().iter().rev(), shape.iter().rev()).all(fits),
            "cannot expand shape {:?} to {shape:?}: only a dimension of size 1 can grow, and new \
             ones go in front",
            self.shape()
        );
        layout::count(shape)?;
        let mut strides = self.strides_for(shape);
        for (at, stride) in zip((0..self.ndim()).rev(), zip(shape, &mut strides).rev()) {
            if *stride.0 == 1 {
                *stride.1 = self.strides()[at];
            }
        }
        let layout = Layout { shape: shape.into(), strides, offset: self.offset() };
        Ok(self.viewed("ExpandBackward", layout, pass_through))
    }

    fn require_dim(&self, op: &str, dim: i64) -> Result<usize> {
        ensure!(self.ndim() > 0, Index: "{op} needs a tensor with dimensions; for its value, use `item()`");
        self.dim(dim)
    }
}

/// The rule of an operation whose input gets the output's gradient, summed down and cast.
pub(crate) fn pass_through(pass: &mut Pass<'_>) -> Result<()> {
    pass.give(0, |pass| Ok(pass.take_grad()))
}

/// The same memory, untracked. It shares the version counter, so backward notices its changes.
#[op("detach", view)]
fn detached(input: &Tensor) -> Result<Tensor> {
    Ok(input.detach())
}

impl Tensor {
    /// The same memory, untracked.
    #[inline]
    pub fn detach(&self) -> Self {
        Self::new(self.storage().clone(), self.dtype(), self.layout().clone(), None)
    }
}

/// A view of the whole tensor.
#[op(view)]
fn alias(input: &Tensor) -> Result<Tensor> {
    Ok(input.viewed("AliasBackward", input.layout().clone(), pass_through))
}

/// A view with the dimensions in the order of `dims`.
#[op(view)]
fn permute(input: &Tensor, #[spread] dims: &[i64]) -> Result<Tensor> {
    ensure!(
        dims.len() == input.ndim(),
        "permute needs each dimension of shape {:?} once, not {dims:?}",
        input.shape()
    );
    input.permute_to(&input.dims(dims)?)
}

/// A view with two dimensions swapped.
#[op("transpose", "swapaxes", "swapdims", view)]
fn transpose(input: &Tensor, dim0: i64, dim1: i64) -> Result<Tensor> {
    let (a, b) = (input.dim(dim0)?, input.dim(dim1)?);
    let mut order: Dims = (0..input.ndim()).collect();
    if a != b {
        order.swap(a, b);
    }
    input.permute_to(&order)
}

/// A matrix transposed, or a view of a vector or a number.
#[op(view)]
fn t(input: &Tensor) -> Result<Tensor> {
    let shape = input.shape();
    ensure!(
        shape.len() <= 2,
        "t() takes at most 2 dimensions, not shape {shape:?}; use `transpose`"
    );
    input.transpose(0, -1)
}

/// A view with the dimensions at `source` moved to `destination`.
#[op("movedim", "moveaxis", view)]
fn movedim(input: &Tensor, source: &[i64], destination: &[i64]) -> Result<Tensor> {
    ensure!(
        source.len() == destination.len(),
        "movedim needs a destination for each source, but got {source:?} and {destination:?}"
    );
    let (from, to) = (input.dims(source)?, input.dims(destination)?);
    let mut others = (0..input.ndim()).filter(|dim| !from.contains(dim));
    let pick =
        |dim| to.iter().position(|&at| at == dim).map(|at| from[at]).or_else(|| others.next());
    input.permute_to(&(0..input.ndim()).filter_map(pick).collect::<Dims>())
}

/// A view in which dimensions of size 1 are repeated, without copying. A size of -1 is kept.
#[op("Tensor.expand", "broadcast_to", view)]
fn expand(input: &Tensor, #[spread] size: &[i64]) -> Result<Tensor> {
    let mut wanted = smallvec::SmallVec::<[i64; 4]>::from_slice(size);
    for (size, &own) in zip(wanted.iter_mut().rev(), input.shape().iter().rev()) {
        if *size == -1 {
            *size = own as i64;
        }
    }
    input.expand_to(&layout::sizes(&wanted)?)
}

/// [`expand`](Self::expand) to the shape of `other`.
#[op("Tensor.expand_as", view)]
fn expand_as(input: &Tensor, other: &Tensor) -> Result<Tensor> {
    input.expand_to(other.shape())
}

/// The position in dimension `dim` that `index` stands for.
#[inline]
pub(super) fn position(shape: &[usize], dim: usize, index: i64) -> Result<usize> {
    let size = shape[dim] as i64;
    ensure!(
        (-size..size).contains(&index),
        Index: "index {index} is out of bounds for dimension {dim} with size {size}"
    );
    Ok(if index < 0 { index + size } else { index } as usize)
}

/// The first position, the length and the step of a slice of `size` positions.
#[inline]
pub(super) fn clip_slice(
    size: usize,
    start: Option<i64>,
    end: Option<i64>,
    step: i64,
) -> Result<(usize, usize, usize)> {
    ensure!(
        step > 0,
        "a slice's step must be greater than zero, not {step}; to reverse, use `flip`"
    );
    let clip =
        |at: i64| (if at < 0 { at + size as i64 } else { at }).clamp(0, size as i64) as usize;
    let (start, end) = (start.map_or(0, clip), end.map_or(size, clip));
    let step = (step as usize).min(size.max(1));
    Ok((start, end.saturating_sub(start).div_ceil(step), step))
}

/// A view of position `index` in dimension `dim`, without that dimension.
#[op(view)]
fn select(input: &Tensor, dim: i64, index: i64) -> Result<Tensor> {
    let dim = input.require_dim("select", dim)?;
    let index = position(input.shape(), dim, index)?;
    Ok(input.part("SelectBackward", move |layout| {
        layout.shape.remove(dim);
        layout.offset += index * layout.strides.remove(dim);
    }))
}

/// A view of every `step`th position from `start` up to `end`, which are clipped as in Python.
#[op("Tensor.slice", view)]
fn slice(
    input: &Tensor,
    #[or(0)] dim: i64,
    start: Option<i64>,
    end: Option<i64>,
    #[or(1)] step: i64,
) -> Result<Tensor> {
    let dim = input.require_dim("a slice", dim)?;
    let (start, len, step) = clip_slice(input.shape()[dim], start, end, step)?;
    if len == input.shape()[dim] {
        return input.alias();
    }
    Ok(input.part("SliceBackward", move |layout| {
        layout.offset += start * layout.strides[dim];
        layout.shape[dim] = len;
        layout.strides[dim] *= step;
    }))
}

/// A view of `length` positions from `start`.
#[op(view)]
fn narrow(input: &Tensor, dim: i64, start: i64, length: i64) -> Result<Tensor> {
    let size = input.shape()[input.require_dim("narrow", dim)?] as i64;
    let first = if start < 0 { start + size } else { start };
    ensure!(
        (0..=size).contains(&first) && (0..=size - first).contains(&length),
        Index: "narrow cannot take {length} positions from {start} in a dimension of size {size}"
    );
    input.slice(dim, Some(first), Some(first + length), 1)
}

/// A view of a diagonal of two dimensions, as the last one. A positive `offset` is above the main.
#[op(view)]
fn diagonal(
    input: &Tensor,
    #[or(0)] offset: i64,
    #[or(0)] dim1: i64,
    #[or(1)] dim2: i64,
) -> Result<Tensor> {
    let dims = input.dims(&[dim1, dim2])?;
    let (row, column) = (dims[0], dims[1]);
    let skipped = [offset.min(0), offset.max(0)].map(|skip| skip.unsigned_abs() as usize);
    let len = zip(dims, skipped).map(|(dim, skip)| input.shape()[dim].saturating_sub(skip)).min();
    let len = len.unwrap_or(0);
    Ok(input.part("DiagonalBackward", move |layout| {
        let (down, across) = (layout.strides[row], layout.strides[column]);
        if len > 0 {
            layout.offset += skipped[0] * down + skipped[1] * across;
        }
        for dim in [row.max(column), row.min(column)] {
            layout.shape.remove(dim);
            layout.strides.remove(dim);
        }
        layout.shape.push(len);
        layout.strides.push(down + across);
    }))
}
