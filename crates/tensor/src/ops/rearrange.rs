//! Reversing, rotating and repeating elements, and broadcasting several tensors.

use tensorwood_base::{Result, bail, dispatch, ensure};

use super::NOTHING;
use super::join::{all_at_least, at_least};
use super::ranges::tabulate;
use super::selected::integers;
use crate::kernel::Walk;
use crate::kernel::rows::read_ahead_if_short;
use crate::{Buffer, Dims, Element, Tensor, Value, kernel, layout, op, with_bits};

/// A copy with the order along each of `dims` reversed.
#[op(text)]
fn flip(input: &Tensor, #[spread] dims: &[i64]) -> Result<Tensor> {
    let flipped = input.dims(dims)?;
    let out = with_bits!(input.dtype(), T => reverse::<T>(input, &flipped))?;
    let dims = dims.to_vec();
    out.record("FlipBackward", [input], NOTHING, move |pass| {
        pass.give(0, |pass| pass.grad().flip(&dims))
    })?;
    Ok(out)
}

fn reverse<T: Element>(input: &Tensor, flipped: &[usize]) -> Result<Tensor> {
    let shape = input.shape();
    let strides = layout::dense_strides_like(shape, &[input.strides()]);
    // Strides are never negative, so the way forward and the way back are walked apart.
    let only = |is_flipped: bool| -> Dims {
        let strides = input.strides().iter().enumerate();
        strides
            .map(|(dim, &stride)| if flipped.contains(&dim) == is_flipped { stride } else { 0 })
            .collect()
    };
    let (forward, back) = (only(false), only(true));
    let end: usize =
        shape.iter().zip(&back).map(|(size, stride)| size.saturating_sub(1) * stride).sum();
    let walk = Walk::new(shape, &[&strides, &forward, &back]);
    let (source, mut out) = (input.read::<T>(), Buffer::<T>::new(input.numel())?);
    let (source, steps) = (&*source, walk.steps());
    let cpu = kernel::cpu(out.len() / 4)?;
    cpu.for_each(walk.pieces(&mut out, 1 << 15), |(range, first, out)| {
        dispatch!(cpu.level(), _simd => walk.runs(range, #[inline(always)] |offsets, len| {
            let out = &mut out[offsets[0] - first..][..len];
            let start = offsets[1] + end - offsets[2];
            match (steps[1], steps[2]) {
                (1, 0) => out.copy_from_slice(&source[start..][..len]),
                (0, 1) => {
                    let row = &source[start + 1 - len..=start];
                    read_ahead_if_short(row);
                    out.iter_mut().zip(row.iter().rev()).for_each(|(out, &x)| *out = x);
                }
                (on, back) => (0..len).for_each(|i| out[i] = source[start + i * on - i * back]),
            }
        }));
    })?;
    Ok(out.into_strided(input.dtype(), shape, &strides).moved_from(input))
}

/// A copy with its columns in reverse order.
#[op]
fn fliplr(input: &Tensor) -> Result<Tensor> {
    input.flip(&[1])
}

/// A copy with its rows in reverse order.
#[op]
fn flipud(input: &Tensor) -> Result<Tensor> {
    ensure!(input.ndim() > 0, "flipud needs a tensor with at least one dimension");
    input.flip(&[0])
}

/// Moves elements `shifts` places along `dims`, or in row-major order; those that leave at one end
/// come back at the other.
#[op(text)]
fn roll(input: &Tensor, shifts: &[i64], dims: Option<&[i64]>) -> Result<Tensor> {
    let dims = dims.unwrap_or_default();
    if dims.is_empty() && shifts.len() == 1 {
        return input
            .reshape_to(&[input.numel()])?
            .roll(shifts, Some(&[0]))?
            .reshape_to(input.shape());
    }
    ensure!(
        shifts.len() == dims.len() && !dims.is_empty(),
        "roll needs one shift for each dimension, but got shifts {shifts:?} and dims {dims:?}"
    );
    shifts.iter().zip(dims).try_fold(input.clone(), |input, (&shift, &dim)| {
        let size = input.shape().get(input.dim(dim)?).map_or(0, |&size| size as i64);
        let Some(moved @ 1..) = shift.checked_rem_euclid(size) else { return input.duplicate() };
        let kept = size - moved;
        Tensor::cat(&[input.narrow(dim, kept, moved)?, input.narrow(dim, 0, kept)?], dim)
    })
}

/// A copy of `input`, seen with shape `spaced`, broadcast to `expanded`, and then given `shape`.
fn copies(input: &Tensor, spaced: &[usize], expanded: &[usize], shape: &[usize]) -> Result<Tensor> {
    let view = input.reshape_to(spaced)?.expand_to(expanded)?;
    let out = if view.is_contiguous() { view.duplicate()? } else { view.contiguous()? };
    out.reshape_to(shape)
}

/// Lays copies of the tensor side by side, `repeats[d]` of them along dimension `d`. Surplus counts
/// add leading dimensions.
#[op("Tensor.repeat", text)]
fn repeat(input: &Tensor, #[spread] repeats: &[i64]) -> Result<Tensor> {
    let Some(added) = repeats.len().checked_sub(input.ndim()) else {
        bail!("repeat needs a count for each dimension of {:?}, but got {repeats:?}", input.shape())
    };
    let counts = layout::sizes(repeats).map_err(|error| error.context("repeat"))?;
    let sizes = std::iter::repeat_n(1, added).chain(input.shape().iter().copied());
    let spaced: Dims = sizes.clone().flat_map(|size| [1, size]).collect();
    let expanded: Dims = counts.into_iter().zip(sizes).flat_map(<[usize; 2]>::from).collect();
    let shape: Dims = expanded.chunks(2).map(layout::count).collect::<Result<_>>()?;
    copies(input, &spaced, &expanded, &shape)
}

/// As `repeat`, but leading dimensions without a count stay as they are.
#[op(text)]
fn tile(input: &Tensor, #[spread] dims: &[i64]) -> Result<Tensor> {
    let ones = std::iter::repeat_n(&1, input.ndim().saturating_sub(dims.len()));
    input.repeat(&ones.chain(dims).copied().collect::<Vec<_>>())
}

fn check_output_size(size: usize, expected: Option<i64>) -> Result<()> {
    match expected {
        Some(expected) if expected != size as i64 => {
            bail!(
                "repeat_interleave: `output_size` is {expected}, but the repeats add up to {size}"
            )
        }
        _ => Ok(()),
    }
}

fn flat_unless(input: &Tensor, dim: Option<i64>) -> Result<(Tensor, usize)> {
    match dim {
        Some(dim) => Ok((at_least(input, 1)?, input.dim(dim)?)),
        None => Ok((input.reshape_to(&[input.numel()])?, 0)),
    }
}

/// Repeats each slice along `dim`, or each element, `repeats` times in a row; `repeats` is a number
/// or holds one for each. Given `repeats` alone, it repeats their positions.
#[op("repeat_interleave", text)]
fn repeat_each(
    input: &Tensor,
    repeats: &Tensor,
    dim: Option<i64>,
    #[keyword] output_size: Option<i64>,
) -> Result<Tensor> {
    let (input, dim) = flat_unless(input, dim)?;
    let size = input.shape()[dim];
    ensure!(
        repeats.ndim() <= 1 && [1, size].contains(&repeats.numel()),
        "repeat_interleave needs one count or {size}, but `repeats` has shape {:?}",
        repeats.shape()
    );
    input.index_select(dim as i64, &repeats.expand_to(&[size])?.repeat_positions(output_size)?)
}

/// With one count for all.
#[op(text)]
fn repeat_interleave(
    input: &Tensor,
    repeats: i64,
    dim: Option<i64>,
    #[keyword] output_size: Option<i64>,
) -> Result<Tensor> {
    ensure!(repeats >= 0, "repeat_interleave: cannot repeat {repeats} times");
    let (input, dim) = flat_unless(input, dim)?;
    let (mut shape, mut spaced) = (Dims::from(input.shape()), Dims::from(input.shape()));
    spaced.insert(dim + 1, 1);
    let mut expanded = spaced.clone();
    expanded[dim + 1] = repeats as usize;
    shape[dim] = layout::count(&expanded[dim..dim + 2])?;
    check_output_size(shape[dim], output_size)?;
    // Broadcasting would copy in runs of a few elements.
    if repeats < 16 && shape[dim + 1..].iter().all(|&size| size == 1) {
        return input.index_select(dim as i64, &tabulate(shape[dim], |i| i / repeats)?);
    }
    copies(&input, &spaced, &expanded, &shape)
}

/// Each position in `repeats`, as many times as it says.
#[op("repeat_interleave")]
fn repeat_positions(repeats: &Tensor, #[keyword] output_size: Option<i64>) -> Result<Tensor> {
    let shape = repeats.shape();
    ensure!(
        shape.len() == 1,
        "repeat_interleave: `repeats` must be a vector, not of shape {shape:?}"
    );
    let counts = integers("repeat_interleave", repeats)?;
    let counts = counts.values::<i64>()?;
    if let Some(count) = counts.iter().find(|&&count| count < 0) {
        bail!("repeat_interleave: cannot repeat {count} times");
    }
    let total = counts.iter().fold(0, |total: usize, &count| total.saturating_add(count as usize));
    check_output_size(total, output_size)?;
    let mut out = Buffer::<i64>::new(total)?;
    let mut rest = &mut out[..];
    for (position, &count) in counts.iter().enumerate() {
        kernel::carve(&mut rest, count as usize).fill(position as i64);
    }
    out.into_tensor(&[total]).to(repeats.dtype())
}

/// Views of the tensors, all broadcast to one shape.
#[op(view)]
fn broadcast_tensors(#[spread] tensors: &[Tensor]) -> Result<Vec<Tensor>> {
    let widen = |shape: Dims, tensor: &Tensor| layout::broadcast(&shape, tensor.shape());
    let shape = tensors.iter().try_fold(Dims::new(), widen)?;
    tensors.iter().map(|tensor| tensor.expand_to(&shape)).collect()
}

/// Views of the vectors as coordinates of a grid, in which vector `i` varies along dimension `i`.
/// With `indexing="xy"`, the first two dimensions are swapped.
#[op(view)]
fn meshgrid(
    #[spread] tensors: &[Tensor],
    #[keyword] indexing: Option<&str>,
) -> Result<Vec<Tensor>> {
    let swaps = match indexing {
        None | Some("ij") => false,
        Some("xy") => tensors.len() > 1,
        Some(other) => bail!("meshgrid: `indexing` must be \"ij\" or \"xy\", not {other:?}"),
    };
    ensure!(!tensors.is_empty(), "meshgrid needs at least one tensor");
    let axis = |(number, tensor): (usize, &Tensor)| {
        ensure!(
            tensor.ndim() <= 1 && tensor.dtype() == tensors[0].dtype(),
            "meshgrid needs vectors of one dtype, but tensor {number} is {} of shape {:?}",
            tensor.dtype(),
            tensor.shape()
        );
        let mut shape = Dims::from_elem(1, tensors.len());
        shape[if swaps && number < 2 { 1 - number } else { number }] = tensor.numel();
        tensor.reshape_to(&shape)
    };
    Tensor::broadcast_tensors(&tensors.iter().enumerate().map(axis).collect::<Result<Vec<_>>>()?)
}

fn each_at_least(tensors: &[Tensor], rank: usize) -> Result<Value> {
    Ok(match tensors {
        [one] => Value::Tensor(at_least(one, rank)?),
        _ => Value::Tensors(all_at_least(tensors, rank)?),
    })
}

/// A view of each tensor with at least one dimension.
#[op(view)]
fn atleast_1d(#[spread] tensors: &[Tensor]) -> Result<Value> {
    each_at_least(tensors, 1)
}

/// A view of each tensor with at least two dimensions; a vector becomes a row.
#[op(view)]
fn atleast_2d(#[spread] tensors: &[Tensor]) -> Result<Value> {
    each_at_least(tensors, 2)
}

/// A view of each tensor with at least three dimensions; a matrix gains a depth of one.
#[op(view)]
fn atleast_3d(#[spread] tensors: &[Tensor]) -> Result<Value> {
    each_at_least(tensors, 3)
}
