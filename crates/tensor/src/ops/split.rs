//! Cutting a tensor into views.

use tensorwood_base::{Result, ensure, memory};

use crate::autograd::{View, ViewKind};
use crate::{Tensor, op};

/// The most views that one call makes. An empty tensor could otherwise ask for any number.
const MOST_PIECES: usize = 1 << 26;
/// About what one takes, with its object in Python.
const BYTES_A_VIEW: usize = 400;

/// The position and the size of dimension `dim`.
fn measure(op: &str, input: &Tensor, dim: i64) -> Result<(usize, usize)> {
    ensure!(input.ndim() > 0, Index: "{op} needs a tensor with dimensions");
    let dim = input.dim(dim)?;
    Ok((dim, input.shape()[dim]))
}

/// Consecutive views of `lengths` along `dim`, which they keep unless `unbinds`.
fn pieces(
    input: &Tensor,
    dim: usize,
    lengths: impl ExactSizeIterator<Item = usize>,
    unbinds: bool,
) -> Result<Vec<Tensor>> {
    ensure!(
        lengths.len() <= MOST_PIECES,
        "cannot make {} views; the limit is {MOST_PIECES}",
        lengths.len()
    );
    memory::check(lengths.len(), BYTES_A_VIEW, format_args!("{} views", lengths.len()))?;
    let mut offset = input.offset();
    let piece = |length| {
        let mut layout = crate::layout::Layout { offset, ..input.layout().clone() };
        offset += length * layout.strides[dim];
        layout.shape[dim] = length;
        if unbinds {
            layout.shape.remove(dim);
            layout.strides.remove(dim);
        }
        let view = View::of(input, ViewKind::OneOfMany, true);
        Tensor::new(input.storage().clone(), input.dtype(), layout, Some(view))
    };
    let views: Vec<Tensor> = lengths.map(piece).collect();
    let name = if unbinds { "UnbindBackward" } else { "SplitBackward" };
    Tensor::record_views(&views, name, input, move |pass| {
        let grads: Vec<_> =
            (0..pass.grads().len()).map(|at| pass.grad_or_zeros(at)).collect::<Result<_>>()?;
        let join = if unbinds { Tensor::stack } else { Tensor::cat };
        pass.give(0, |_| join(&grads, dim as i64))
    });
    Ok(views)
}

/// Views of `split_size` positions along `dim`. The last may be shorter.
#[op(view)]
fn split(input: &Tensor, split_size: i64, #[or(0)] dim: i64) -> Result<Vec<Tensor>> {
    let (dim, size) = measure("split", input, dim)?;
    ensure!(
        split_size > 0 || split_size == 0 && size == 0,
        "split_size must be positive, not {split_size}"
    );
    let each = (split_size as usize).max(1);
    pieces(input, dim, (0..size.div_ceil(each).max(1)).map(|at| each.min(size - at * each)), false)
}

/// Views of the given lengths along `dim`.
#[op("split", "split_with_sizes", view)]
fn split_with_sizes(
    input: &Tensor,
    split_size_or_sections: &[i64],
    #[or(0)] dim: i64,
) -> Result<Vec<Tensor>> {
    let (dim, size) = measure("split", input, dim)?;
    let lengths = split_size_or_sections;
    let total =
        lengths.iter().try_fold(0_usize, |sum, &length| sum.checked_add(length.try_into().ok()?));
    ensure!(
        total == Some(size),
        "the sizes {lengths:?} must add up to {size}, that of dimension {dim}"
    );
    pieces(input, dim, lengths.iter().map(|&length| length as usize), false)
}

/// At most `chunks` views along `dim`, all of one length but the last.
#[op(view)]
fn chunk(input: &Tensor, chunks: i64, #[or(0)] dim: i64) -> Result<Vec<Tensor>> {
    ensure!(chunks > 0, "chunk needs a positive number of chunks, not {chunks}");
    match measure("chunk", input, dim)? {
        (dim, 0) => pieces(input, dim, (0..chunks as usize).map(|_| 0), false),
        (_, size) => input.split(size.div_ceil(chunks as usize) as i64, dim),
    }
}

/// Exactly `sections` views along `dim`, whose lengths differ by at most 1.
#[op(view)]
fn tensor_split(input: &Tensor, sections: i64, #[or(0)] dim: i64) -> Result<Vec<Tensor>> {
    ensure!(sections > 0, "tensor_split needs a positive number of sections, not {sections}");
    let ((dim, size), count) = (measure("tensor_split", input, dim)?, sections as usize);
    pieces(input, dim, (0..count).map(|at| size / count + usize::from(at < size % count)), false)
}

/// Views between the positions `indices` along `dim`.
#[op("tensor_split", view)]
fn split_at(input: &Tensor, indices: &[i64], #[or(0)] dim: i64) -> Result<Vec<Tensor>> {
    let bounds = || indices.iter().copied().map(Some);
    let (starts, ends) = ([None].into_iter().chain(bounds()), bounds().chain([None]));
    starts.zip(ends).map(|(start, end)| input.slice(dim, start, end, 1)).collect()
}

/// As for a list of positions, which a vector holds.
#[op("tensor_split", view)]
fn split_at_tensor(input: &Tensor, indices: &Tensor, #[or(0)] dim: i64) -> Result<Vec<Tensor>> {
    ensure!(
        indices.dtype().is_integer() && indices.ndim() <= 1,
        "tensor_split needs a number or a vector of integers, not {indices:?}"
    );
    match indices.to_vec()?[..] {
        [sections] if indices.ndim() == 0 => input.tensor_split(sections, dim),
        ref positions => input.split_at(positions, dim),
    }
}

/// A view of each position along `dim`, without that dimension.
#[op(view)]
fn unbind(input: &Tensor, #[or(0)] dim: i64) -> Result<Vec<Tensor>> {
    let (dim, size) = measure("unbind", input, dim)?;
    pieces(input, dim, (0..size).map(|_| 1), true)
}
