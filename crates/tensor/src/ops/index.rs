//! `tensor[...]`, for reading and assigning.
//!
//! Integers, slices, `None` and the ellipsis make one view. Tensors and masks then select from that
//! view together, broadcast to one shape, which takes their place if they are neighbours and comes
//! first if not.

use std::iter::zip;
use std::ops::Range;

use smallvec::SmallVec;
use tensorwood_base::{Result, ensure, error};

use super::scatter::{changed, written};
use super::selected::{Indices, integers};
use super::view::{clip_slice, position};
use crate::kernel::positions::positions;
use crate::kernel::put::Combine;
use crate::kernel::selection::Selection;
use crate::layout::Layout;
use crate::{DType, Dims, Index, Operand, Tensor, layout, op};

const OP: &str = "indexing";

/// The tensors of an index, and the dimensions of the view that each addresses.
#[derive(Default)]
struct Advanced {
    indices: Indices,
    addressed: SmallVec<[Range<usize>; 2]>,
}

fn is_mask(tensor: &Tensor) -> bool {
    matches!(tensor.dtype(), DType::Bool | DType::U8)
}

/// How many dimensions of the tensor `index` uses.
fn consumed(index: &Index) -> usize {
    match index {
        Index::Tensor(mask) if is_mask(mask) => mask.ndim(),
        Index::Int(_) | Index::Slice { .. } | Index::Tensor(_) => 1,
        Index::Ellipsis | Index::NewAxis | Index::Bool(_) => 0,
    }
}

/// What the basic parts of an index leave of a tensor, whatever its strides.
#[derive(Default)]
struct Cut {
    shape: Dims,
    /// For each of `shape`, the tensor's dimension and the step in it.
    moves: SmallVec<[(usize, usize); 4]>,
    /// The first position in each dimension of the tensor.
    starts: Dims,
}

impl Cut {
    fn push(&mut self, len: usize, dim: usize, step: usize) {
        self.shape.push(len);
        self.moves.push((dim, step));
    }

    /// Keeps the tensor's next `count` dimensions whole.
    fn keep(&mut self, shape: &[usize], count: usize) {
        for (dim, &size) in shape.iter().enumerate().skip(self.starts.len()).take(count) {
            self.push(size, dim, 1);
            self.starts.push(0);
        }
    }

    fn apply(&self, layout: &mut Layout) {
        let strides = &layout.strides[..];
        layout.offset += zip(&self.starts, strides).map(|(at, stride)| at * stride).sum::<usize>();
        let stride =
            |&(dim, step): &(usize, usize)| strides.get(dim).map_or(1, |stride| stride * step);
        layout.strides = self.moves.iter().map(stride).collect();
        layout.shape.clone_from(&self.shape);
    }
}

/// The view that the basic parts of `indices` make, and what is left to select from it.
fn split(input: &Tensor, indices: &[Index]) -> Result<(Tensor, Advanced)> {
    let shape = input.shape();
    let used: usize = indices.iter().map(consumed).sum();
    ensure!(used <= shape.len(), Index: "too many indices, {used}, for a tensor of shape {shape:?}");
    let (mut cut, mut advanced) = (Cut::default(), Advanced::default());
    let mut spare = Some(shape.len() - used);
    for index in indices {
        let (dim, next) = (cut.starts.len(), cut.shape.len());
        match index {
            &Index::Int(place) => cut.starts.push(position(shape, dim, place)?),
            Index::Tensor(place) if place.ndim() == 0 && !is_mask(place) => {
                cut.starts.push(position(shape, dim, integers(OP, place)?.item()?.to_i64())?);
            }
            &Index::Slice { start, end, step } => {
                let (start, len, step) = clip_slice(shape[dim], start, end, step)?;
                cut.starts.push(start);
                cut.push(len, dim, step);
            }
            Index::NewAxis => cut.push(1, dim, shape.get(dim).map_or(1, |&size| size)),
            Index::Ellipsis => {
                let once = || error!(Index: "an index can have only one `...`");
                cut.keep(shape, spare.take().ok_or_else(once)?);
            }
            &Index::Bool(flag) => advanced.push(next, 0, Tensor::range(flag.into())?),
            Index::Tensor(mask) if is_mask(mask) => {
                ensure!(
                    shape[dim..].starts_with(mask.shape()),
                    Index: "a mask of shape {:?} does not match shape {shape:?} at dimension {dim}",
                    mask.shape()
                );
                advanced.push(next, mask.ndim(), positions(mask)?);
                cut.keep(shape, mask.ndim());
            }
            Index::Tensor(places) => {
                advanced.push(next, 1, integers(OP, places)?);
                cut.keep(shape, 1);
            }
        }
    }
    cut.keep(shape, shape.len());
    let view = if &cut.shape[..] == shape {
        if advanced.indices.is_empty() { input.alias()? } else { input.clone() }
    } else if layout::count(&cut.shape)? == input.numel() {
        input.reshape_to(&cut.shape)?
    } else {
        input.part("SliceBackward", move |layout| cut.apply(layout))
    };
    Ok((view, advanced))
}

impl Advanced {
    fn push(&mut self, dim: usize, dims: usize, index: Tensor) {
        self.addressed.push(dim..dim + dims);
        self.indices.push(index);
    }

    /// What the indices, of which there are some, select from a view of shape `table`.
    fn selection(&self, table: &[usize]) -> Result<Selection> {
        let widen = |shape: Dims, index: &Tensor| layout::broadcast(&shape, index.shape());
        let block = self.indices.iter().try_fold(Dims::new(), widen).map_err(|_| {
            let shapes: Vec<_> = self.indices.iter().map(Tensor::shape).collect();
            error!(Index: "indices of shapes {shapes:?} do not broadcast together")
        })?;
        let addressed = self.addressed.clone();
        let are_neighbours = addressed.windows(2).all(|pair| pair[0].end == pair[1].start);
        let start = if are_neighbours { addressed[0].start } else { 0 };
        let others =
            (0..table.len()).filter(|dim| !addressed.iter().any(|dims| dims.contains(dim)));
        let mut shape: Dims = others.clone().map(|dim| table[dim]).collect();
        let mut follows: SmallVec<_> = others.map(Some).collect();
        shape.insert_from_slice(start, &block);
        follows.insert_many(start, block.iter().map(|_| None));
        let block = start..start + block.len();
        Ok(Selection { op: OP, shape, follows, block, addressed, wraps: true })
    }
}

/// `input[indices]`: a view, unless an index is a bool, a mask or a tensor with dimensions.
#[op("Tensor.__getitem__", view)]
fn index(input: &Tensor, indices: &[Index]) -> Result<Tensor> {
    if let (&[Index::Int(row)], [_, ..]) = (indices, input.shape()) {
        return input.select(0, row);
    }
    let (view, advanced) = split(input, indices)?;
    if advanced.indices.is_empty() {
        return Ok(view);
    }
    advanced.selection(view.shape())?.read(&view, &advanced.indices)
}

/// `input[indices] = value`, which is broadcast and cast. Of several writes to one place, the last
/// stays.
#[op("Tensor.__setitem__", mutates, text)]
fn assign(input: &Tensor, indices: &[Index], value: Operand<'_>) -> Result<()> {
    if let ([Index::Tensor(mask)], Operand::Scalar(_)) = (indices, value)
        && (mask.dtype(), mask.shape()) == (DType::Bool, input.shape())
    {
        return input.masked_fill_(mask, value);
    }
    let (view, advanced) = split(input, indices)?;
    if advanced.indices.is_empty() {
        return match value {
            Operand::Tensor(value) => view.copy_(&trimmed(value, view.ndim())?),
            number => view.fill_(number),
        };
    }
    let selection = advanced.selection(view.shape())?;
    let value = trimmed(&written(value, input)?, selection.shape.len())?.to(input.dtype())?;
    selection.write(&view, &advanced.indices, &value, Combine::Replace)
}

/// `value` without the leading dimensions of size 1 that it has beyond `rank`.
fn trimmed(value: &Tensor, rank: usize) -> Result<Tensor> {
    match value.shape().split_at(value.ndim().saturating_sub(rank)) {
        (surplus @ [_, ..], rest) if surplus.iter().all(|&size| size == 1) => {
            value.reshape_to(rest)
        }
        _ => Ok(value.clone()),
    }
}

/// `input[indices] = values`, or with `accumulate`, adds the values, once for each time that a
/// place is named.
#[op("Tensor.index_put_", "index_put_")]
fn index_put_(
    input: &Tensor,
    indices: &[Tensor],
    values: &Tensor,
    #[or(false)] accumulate: bool,
) -> Result<()> {
    ensure!(!indices.is_empty(), Index: "index_put needs at least one index");
    let indices: SmallVec<[_; 2]> = indices.iter().cloned().map(Index::Tensor).collect();
    let (view, mut advanced) = split(input, &indices)?;
    if advanced.indices.is_empty() {
        advanced.push(0, 0, Tensor::scalar(0, DType::I64)?);
    }
    let selection = advanced.selection(view.shape())?;
    let combine = if accumulate { Combine::Add } else { Combine::Replace };
    selection.write(&view, &advanced.indices, &trimmed(values, selection.shape.len())?, combine)
}

/// A copy of `input` after `index_put_`.
#[op]
fn index_put(
    input: &Tensor,
    indices: &[Tensor],
    values: &Tensor,
    #[or(false)] accumulate: bool,
) -> Result<Tensor> {
    changed(input, |out| out.index_put_(indices, values, accumulate))
}
