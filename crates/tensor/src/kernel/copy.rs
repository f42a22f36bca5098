//! Copying and casting between any two layouts.

use std::iter::zip;
use std::ops::Range;

use bytemuck::Pod;
use tensorwood_base::simd::Level;
use tensorwood_base::{Result, dispatch, ensure};

use super::Walk;
use crate::{Bool, Buffer, DType, Element, Scalar, Tensor, bf16, layout};
use crate::{with_bits, with_element};

/// The elements that a thread takes at a time.
const PIECE: usize = 1 << 14;

/// The side of the squares in which a transposition stays in cache.
const TILE: usize = 32;

/// A contiguous copy of `source` as `dtype`.
pub fn packed(source: &Tensor, dtype: DType) -> Result<Tensor> {
    copied(source, dtype, &layout::contiguous_strides(source.shape()))
}

/// A copy of `source` as `dtype`, laid out by `strides`, which leave no gaps.
pub fn copied(source: &Tensor, dtype: DType, strides: &[usize]) -> Result<Tensor> {
    let shape = source.shape();
    let walk = Walk::new(shape, &[strides, source.strides()]);
    if dtype == source.dtype() {
        return with_bits!(dtype, T => {
            let mut out = Buffer::<T>::new(source.numel())?;
            transfer(&walk, &mut out, &source.read())?;
            Ok(out.into_strided(dtype, shape, strides).moved_from(source))
        });
    }
    ensure!(
        dtype != DType::String && source.dtype() != DType::String,
        Type: "cannot convert {} to {dtype}; see `strings.to_number` and `strings.as_string`",
        source.dtype()
    );
    if source.numel() > 1 && (walk.sizes().len() > 1 || walk.steps() != [1, 1]) {
        return copied(&copied(source, source.dtype(), strides)?, dtype, strides);
    }
    with_bits!(dtype, T => {
        let mut out = Buffer::<T>::new(source.numel())?;
        with_bits!(source.dtype(), S => {
            let from = source.read::<S>();
            cast((dtype, bytemuck::cast_slice_mut(&mut out)), (source.dtype(), bytemuck::cast_slice(&from)))?;
        });
        Ok(out.into_strided(dtype, shape, strides))
    })
}

/// Overwrites `target` with `source`, which must broadcast to its shape.
pub fn copy(target: &Tensor, source: &Tensor) -> Result<()> {
    let source = if source.dtype() == target.dtype() {
        source.movable_into(target)?.apart_from(target)?
    } else {
        packed(source, target.dtype())?
    };
    let walk = Walk::new(target.shape(), &[target.strides(), &source.strides_for(target.shape())]);
    with_bits!(target.dtype(), T => transfer(&walk, &mut target.write::<T>(&[&source])?, &source.read()))
}

/// Sets every element of `target`.
pub fn fill(target: &Tensor, value: Scalar) -> Result<()> {
    let mut bytes = [0_u64];
    with_element!(target.dtype(), T => bytemuck::cast_slice_mut(&mut bytes)[0] = T::from_scalar(value));
    let everywhere: crate::Dims = smallvec::smallvec![0; target.ndim()];
    let walk = Walk::new(target.shape(), &[target.strides(), &everywhere]);
    with_bits!(target.dtype(), T => transfer(&walk, &mut target.write::<T>(&[])?, bytemuck::cast_slice(&bytes)))
}

fn transfer<T: Pod + Send + Sync>(walk: &Walk, to: &mut [T], from: &[T]) -> Result<()> {
    let (run, rows) = (walk.run(), walk.sizes().len().checked_sub(2));
    let transposes = walk.steps()[1] > 1 && rows.is_some_and(|rows| walk.strides(rows)[1] == 1);
    let cost = if walk.steps() == [1, 1] && run >= 16 { size_of::<T>() } else { 16 };
    let cpu = super::cpu(walk.len() / 32 * cost)?;
    let size = if transposes { PIECE.next_multiple_of((TILE * run).max(1)) } else { PIECE };
    // Few long rows would leave the other threads idle.
    let size =
        if transposes && size > walk.len() / 2 { PIECE.next_multiple_of(run.max(1)) } else { size };
    let size = if cpu.threads() == 1 { walk.len() } else { size };
    cpu.for_each(walk.pieces(to, size), |(positions, first, to)| {
        if transposes {
            transpose(walk, positions, first, to, from);
        } else {
            copy_runs(walk, positions, first, to, from);
        }
    })
}

fn copy_runs<T: Copy>(
    walk: &Walk,
    positions: Range<usize>,
    first: usize,
    to: &mut [T],
    from: &[T],
) {
    match *walk.steps() {
        [1, 1] if walk.run() > 4 => walk.runs(positions, |at, len| {
            to[at[0] - first..][..len].copy_from_slice(&from[at[1]..][..len]);
        }),
        [1, 0] => walk.runs(positions, |at, len| to[at[0] - first..][..len].fill(from[at[1]])),
        [1, step] => walk.runs(positions, |at, len| {
            let from = &from[at[1]..][..(len - 1) * step + 1];
            for (i, out) in to[at[0] - first..][..len].iter_mut().enumerate() {
                *out = from[i * step];
            }
        }),
        [to_step, step] => walk.runs(positions, |at, len| {
            for i in 0..len {
                to[at[0] - first + i * to_step] = from[at[1] + i * step];
            }
        }),
        _ => unreachable!("a copy has two operands"),
    }
}

/// Copies whole rows whose neighbours lie side by side in `from`, a square at a time.
fn transpose<T: Copy>(
    walk: &Walk,
    positions: Range<usize>,
    first: usize,
    to: &mut [T],
    from: &[T],
) {
    let (columns, dim) = (walk.run(), walk.sizes().len() - 2);
    let (row_stride, to_step, step) = (walk.strides(dim)[0], walk.steps()[0], walk.steps()[1]);
    let mut position = positions.start;
    while position < positions.end {
        let (index, at) = walk.locate(position);
        let rows =
            TILE.min(walk.sizes()[dim] - index[dim]).min((positions.end - position) / columns);
        let (to, from) = (&mut to[at[0] - first..], &from[at[1]..]);
        for left in (0..columns).step_by(TILE) {
            let width = TILE.min(columns - left);
            // Through a square of our own, since rows a power of two apart evict each other.
            let mut square = [[from[0]; TILE]; TILE];
            for (column, line) in square[..width].iter_mut().enumerate() {
                let from = &from[(left + column) * step..];
                match from.first_chunk() {
                    Some(whole) => *line = *whole,
                    None => line[..rows].copy_from_slice(&from[..rows]),
                }
            }
            for row in 0..rows {
                let to = &mut to[row * row_stride + left * to_step..];
                if to_step == 1 {
                    zip(&mut to[..width], &square).for_each(|(out, line)| *out = line[row]);
                } else {
                    (0..width).for_each(|column| to[column * to_step] = square[column][row]);
                }
            }
        }
        position += rows * columns;
    }
}

/// Casts the elements in the bytes of `from` into the bytes of `to`.
fn cast(to: (DType, &mut [u8]), from: (DType, &[u8])) -> Result<()> {
    let cpu = super::cpu((to.1.len() + from.1.len()) / 32)?;
    let pieces = zip(to.1.chunks_mut(PIECE * to.0.size()), from.1.chunks(PIECE * from.0.size()));
    cpu.for_each(pieces, |(out, values)| cast_piece(cpu.level(), (to.0, out), (from.0, values)))
}

/// As [`cast`], on this thread.
pub fn cast_piece(level: Level, to: (DType, &mut [u8]), from: (DType, &[u8])) {
    use bytemuck::{cast_slice, cast_slice_mut};

    #[inline(always)]
    fn each<S: Element, T: Element>(from: &[u8], to: &mut [u8]) {
        for (out, value) in zip(cast_slice_mut::<_, T>(to), cast_slice::<_, S>(from)) {
            *out = value.cast();
        }
    }
    /// The pairs that tables meet get loops of their own, at vector width.
    macro_rules! common {
        ($($S:ty => $($T:ty),*;)*) => {$($(
            if (from.0, to.0) == (<$S>::DTYPE, <$T>::DTYPE) {
                return dispatch!(level, _simd => each::<$S, $T>(from.1, to.1));
            }
        )*)*};
    }
    common! {
        f32 => f64, i64, i32, Bool, bf16;
        f64 => f32, i64, Bool;
        i64 => f32, f64, i32, Bool;
        i32 => f32, f64, i64, Bool;
        u8 => f32, i64, Bool;
        Bool => f32, f64, i64, i32, u8;
        bf16 => f32;
    }
    match (from.0, to.0) {
        (DType::F32, DType::F16) => {
            super::halves::narrow(level, cast_slice_mut(to.1), cast_slice(from.1))
        }
        (DType::F16, DType::F32) => {
            super::halves::widen(level, cast_slice_mut(to.1), cast_slice(from.1))
        }
        _ => with_element!(from.0, S => with_element!(to.0, T => each::<S, T>(from.1, to.1))),
    }
}
