//! Joining tensors.

use std::ops::Range;

use smallvec::SmallVec;
use tensorwood_base::simd::Level;
use tensorwood_base::{Result, bail, ensure, error};

use super::NOTHING;
use crate::kernel::pack::{Axis, pack};
use crate::kernel::rows::{read_ahead, read_ahead_if_short};
use crate::kernel::selection::single_stride;
use crate::kernel::take::copy_row;
use crate::{Buffer, DType, Dims, Element, Tensor, autograd, kernel, layout, op, with_bits};

/// The elements in one job.
const PIECE: usize = 1 << 14;

/// How many inputs are copied together, which bounds the locks that are held.
const GROUP: usize = 32;

/// Joins tensors along an existing dimension, in their promoted dtype. Their other sizes must
/// match, but a tensor of shape `[0]` is skipped.
#[op("cat", "concat", "concatenate", text)]
fn cat(tensors: &[Tensor], #[or(0)] dim: i64) -> Result<Tensor> {
    let dtype = promoted("cat", tensors)?;
    let is_skipped = |tensor: &Tensor| tensor.shape() == [0];
    let model = tensors.iter().find(|tensor| !is_skipped(tensor)).unwrap_or(&tensors[0]);
    ensure!(model.ndim() > 0, "cat: tensors without dimensions cannot be joined; use `stack`");
    let dim = model.dim(dim)?;
    let mut shape = Dims::from(model.shape());
    shape[dim] = 0;
    for (number, tensor) in tensors.iter().enumerate().filter(|(_, tensor)| !is_skipped(tensor)) {
        let mut sizes = tensor.shape().iter().zip(model.shape()).enumerate();
        ensure!(
            tensor.ndim() == model.ndim() && sizes.all(|(other, (a, b))| other == dim || a == b),
            "cat: sizes must match except in dimension {dim}, but tensor {number} has shape {:?} \
             and an earlier one {:?}",
            tensor.shape(),
            model.shape()
        );
        shape[dim] = shape[dim].saturating_add(tensor.shape()[dim]);
    }
    let out = join(tensors, dim, &shape, dtype)?;
    if autograd::tracks(tensors) {
        let sizes: Dims =
            tensors.iter().map(|part| part.shape().get(dim).map_or(0, |&size| size)).collect();
        out.record("CatBackward", tensors, NOTHING, move |pass| {
            let mut start = 0;
            for (number, &size) in sizes.iter().enumerate() {
                pass.give(number, |pass| {
                    let part = pass.grad().narrow(dim as i64, start, size as i64)?;
                    if size == 0 { part.reshape_to(pass.input_shape(number)) } else { Ok(part) }
                })?;
                start += size as i64;
            }
            Ok(())
        })?;
    }
    Ok(out)
}

/// Joins tensors of one shape along a new dimension.
#[op(text)]
fn stack(tensors: &[Tensor], #[or(0)] dim: i64) -> Result<Tensor> {
    let dtype = promoted("stack", tensors)?;
    let mut shape = Dims::from(tensors[0].shape());
    if let Some(number) = tensors.iter().position(|tensor| tensor.shape() != &shape[..]) {
        let other = tensors[number].shape();
        bail!(
            "stack: shapes must be equal, but tensor 0 has {shape:?} and tensor {number} {other:?}"
        );
    }
    let (at, count) = (layout::wrap_dim(dim, shape.len() + 1)?, tensors.len());
    shape.insert(at, count);
    let out = join(tensors, at, &shape, dtype)?;
    out.record("StackBackward", tensors, NOTHING, move |pass| {
        (0..count).try_for_each(|part| pass.give(part, |pass| pass.grad().select(dim, part as i64)))
    })?;
    Ok(out)
}

fn promoted(op: &str, tensors: &[Tensor]) -> Result<DType> {
    let first = tensors.first().ok_or_else(|| error!("{op} needs at least one tensor"))?;
    tensors.iter().try_fold(first.dtype(), |dtype, tensor| dtype.promote(tensor.dtype()))
}

/// An input as a matrix with contiguous rows, and the columns of the result that it fills.
struct Part {
    tensor: Tensor,
    stride: usize,
    columns: Range<usize>,
}

/// Lays the tensors side by side, each as a matrix whose rows are its dimensions before `dim`.
fn join(tensors: &[Tensor], dim: usize, shape: &[usize], dtype: DType) -> Result<Tensor> {
    if dtype == DType::String {
        return crate::text::joined(tensors, |codes| join(codes, dim, shape, DType::I64));
    }
    with_bits!(dtype, T => {
        let mut out = Buffer::<T>::new(layout::count(shape)?)?;
        let mut filled = 0;
        for group in tensors.chunks(GROUP) {
            let parts = parts(group, dim, dtype, &mut filled)?;
            copy_parts(&mut out, shape[dim..].iter().product(), &parts)?;
        }
        Ok(out.into_dtype(dtype, shape))
    })
}

fn parts(
    tensors: &[Tensor],
    dim: usize,
    dtype: DType,
    filled: &mut usize,
) -> Result<SmallVec<[Part; 4]>> {
    let part = |tensor: &Tensor| {
        let width: usize = tensor.shape()[dim..].iter().product();
        let columns = *filled..*filled + width;
        *filled += width;
        let (stride, step) =
            (single_stride(tensor, &(0..dim)), single_stride(tensor, &(dim..tensor.ndim())));
        Ok(match (stride, step) {
            (Some(stride), Some(1)) if tensor.dtype() == dtype => {
                Part { tensor: tensor.clone(), stride, columns }
            }
            _ => Part { tensor: kernel::packed(tensor, dtype)?, stride: width, columns },
        })
    };
    tensors.iter().filter(|tensor| tensor.numel() > 0).map(part).collect()
}

/// Copies piece by piece of the result, so that it stays in cache while narrow parts fill it.
fn copy_parts<T: Element>(out: &mut [T], width: usize, parts: &[Part]) -> Result<()> {
    let ([first, ..], [.., last]) = (parts, parts) else { return Ok(()) };
    let readings: SmallVec<[_; 4]> = parts.iter().map(|part| part.tensor.read::<T>()).collect();
    let sources: SmallVec<[&[T]; 4]> = readings.iter().map(|reading| &**reading).collect();
    let (rows, columns) = (out.len() / width, first.columns.start..last.columns.end);
    let cpu = kernel::cpu(rows * (parts.len() + columns.len() * size_of::<T>() / 16))?;
    if columns.len() <= PIECE {
        let height = PIECE.div_ceil(columns.len());
        let are_columns = parts.iter().all(|part| part.columns.len() == 1 && part.stride == 1);
        return cpu.for_each(out.chunks_mut(height * width).enumerate(), |(piece, out)| {
            let first_row = piece * height;
            if are_columns && out.len() >= 64 * width {
                return transpose_columns(
                    cpu.level(),
                    &mut out[columns.start..],
                    width,
                    &sources,
                    first_row,
                );
            }
            // Wide parts go a row at a time, in the order of the memory.
            let block = if columns.len() >= 16 * parts.len() { 1 } else { height.div_ceil(4) };
            for (out, row) in out.chunks_mut(block * width).zip((first_row..).step_by(block)) {
                for (part, source) in parts.iter().zip(&sources) {
                    copy_part(out, width, part, &source[row * part.stride..]);
                }
            }
        });
    }
    let pieces = out.chunks_mut(width).enumerate().flat_map(|(row, out)| {
        let pieces = out[columns.clone()].chunks_mut(4 * PIECE);
        pieces.zip(columns.clone().step_by(4 * PIECE)).map(move |(out, start)| (row, start, out))
    });
    cpu.for_each(pieces, |(row, start, out)| {
        for (part, source) in parts.iter().zip(&sources) {
            let (from, to) =
                (start.max(part.columns.start), part.columns.end.min(start + out.len()));
            if from < to {
                let source = &source[row * part.stride + from - part.columns.start..];
                copy_row(&mut out[from - start..to - start], source);
            }
        }
    })
}

/// Fills a part's columns of `out`, whose rows are `width` long.
#[inline(always)]
fn copy_part<T: Copy>(out: &mut [T], width: usize, part: &Part, source: &[T]) {
    let (columns, stride) = (part.columns.clone(), part.stride);
    if out.len() == width {
        read_ahead_if_short(&source[..columns.len()]);
        return copy_row(&mut out[columns], source);
    }
    let rows = out.chunks_exact_mut(width).enumerate();
    if columns.len() == 1 {
        rows.for_each(|(row, out)| out[columns.start] = source[row * stride]);
    } else {
        rows.for_each(|(row, out)| copy_row(&mut out[columns.clone()], &source[row * stride..]));
    }
}

/// Starts each row of `out` with an element of each of `columns`, from `first_row` on.
fn transpose_columns<T: Element>(
    level: Level,
    out: &mut [T],
    width: usize,
    columns: &[&[T]],
    first_row: usize,
) {
    const ROWS: usize = 64;

    let mut block = [[T::ZERO; ROWS]; GROUP];
    for (out, row) in out.chunks_mut(ROWS * width).zip((first_row..).step_by(ROWS)) {
        let len = out.len().div_ceil(width);
        for (line, column) in block.iter_mut().zip(columns) {
            read_ahead(column, row, len);
            line[..len].copy_from_slice(&column[row..][..len]);
        }
        let (down, across) = (Axis { len, step: 1 }, Axis { len: columns.len(), step: ROWS });
        pack(level, block.as_flattened(), down, across, out, width);
    }
}

/// `tensor` with at least `rank` dimensions: vectors become rows, and matrices gain a depth.
pub(super) fn at_least(tensor: &Tensor, rank: usize) -> Result<Tensor> {
    (tensor.ndim()..rank)
        .try_fold(tensor.clone(), |tensor, has| tensor.unsqueeze(if has == 2 { 2 } else { 0 }))
}

pub(super) fn all_at_least(tensors: &[Tensor], rank: usize) -> Result<Vec<Tensor>> {
    tensors.iter().map(|tensor| at_least(tensor, rank)).collect()
}

/// Joins vectors end to end, and other tensors along dimension 1.
#[op(text)]
fn hstack(tensors: &[Tensor]) -> Result<Tensor> {
    let is_vector = tensors.first().is_some_and(|first| first.ndim() <= 1);
    Tensor::cat(&all_at_least(tensors, 1)?, i64::from(!is_vector))
}

/// Joins along dimension 0, taking vectors as rows.
#[op("vstack", "row_stack", text)]
fn vstack(tensors: &[Tensor]) -> Result<Tensor> {
    Tensor::cat(&all_at_least(tensors, 2)?, 0)
}

/// Joins along dimension 2, taking vectors as rows and matrices as one layer.
#[op(text)]
fn dstack(tensors: &[Tensor]) -> Result<Tensor> {
    Tensor::cat(&all_at_least(tensors, 3)?, 2)
}

/// Joins along dimension 1, taking vectors as columns.
#[op(text)]
fn column_stack(tensors: &[Tensor]) -> Result<Tensor> {
    let columns = tensors.iter().map(|tensor| match tensor.ndim() {
        0 | 1 => tensor.reshape_to(&[tensor.numel(), 1]),
        _ => Ok(tensor.clone()),
    });
    Tensor::cat(&columns.collect::<Result<Vec<_>>>()?, 1)
}
