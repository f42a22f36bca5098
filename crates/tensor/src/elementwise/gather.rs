//! Moving a tile between an array and a flat buffer.

#![expect(unsafe_code, reason = "other threads use the elements between a tile's own")]

use std::slice;

use bytemuck::Pod;
use smallvec::SmallVec;
use tensorwood_base::simd::Level;

use crate::kernel::pack::{self, pack};
use crate::{DType, Dims, with_bits};

/// The bytes past a tile's end that [`gather`] may write.
pub(super) const OVERRUN: usize = 32;

/// Rows that are shorter than this are moved a column at a time.
const SHORT_ROW: usize = 8;

/// Where a tile's elements are.
pub(super) struct Place {
    pub start: *mut u8,
    pub strides: Dims,
}

/// One dimension of a move, with its stride at each end.
#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    to: usize,
    from: usize,
}

/// # Safety
///
/// The tile must be readable at `from`, and `flat` have room for it and [`OVERRUN`], apart from it.
pub(super) unsafe fn gather(level: Level, dtype: DType, extents: &[usize], flat: *mut u8, from: &Place) {
    let axes = axes(extents, &from.strides, |len, to, from| Axis { len, to, from });
    // SAFETY: the caller vouches for both ends.
    with_bits!(dtype, T => unsafe { copy::<T>(level, &axes, flat.cast(), from.start.cast()) });
}

/// # Safety
///
/// The tile must be writable at `to`, and readable at `flat`, apart from it.
pub(super) unsafe fn scatter(level: Level, dtype: DType, extents: &[usize], to: &Place, flat: *mut u8) {
    let axes = axes(extents, &to.strides, |len, from, to| Axis { len, to, from });
    // SAFETY: the caller vouches for both ends. No flat stride is zero, so nothing overruns.
    with_bits!(dtype, T => unsafe { copy::<T>(level, &axes, to.start.cast(), flat.cast()) });
}

/// At least two axes, innermost first, each from its length, its flat stride and its other stride.
fn axes(
    extents: &[usize],
    strides: &[usize],
    axis: fn(usize, usize, usize) -> Axis,
) -> SmallVec<[Axis; 4]> {
    let (mut axes, mut flat) = (SmallVec::new(), 1);
    for (&len, &stride) in extents.iter().zip(strides).rev().filter(|(len, _)| **len > 1) {
        axes.push(axis(len, flat, stride));
        flat *= len;
    }
    axes.resize(axes.len().max(2), Axis { len: 1, to: 1, from: 1 });
    axes
}

/// # Safety
///
/// Every element that `axes` reach must be valid at each end. If the innermost has a `from` of
/// zero, `to` must be flat, and have room for [`OVERRUN`].
unsafe fn copy<T: Pod>(level: Level, axes: &[Axis], to: *mut T, from: *const T) {
    // SAFETY: every offset is one that the axes reach, or in the overrun.
    unsafe {
        let &[columns, rows] = axes else {
            let (outer, inner) = (axes[axes.len() - 1], &axes[..axes.len() - 1]);
            return (0..outer.len)
                .for_each(|at| copy(level, inner, to.add(at * outer.to), from.add(at * outer.from)));
        };
        let starts = (0..rows.len).map(|row| (to.add(row * rows.to), from.add(row * rows.from)));
        if columns.from == 0 {
            // Whole vectors: what spills over a row's end, the next row overwrites.
            let width = OVERRUN / size_of::<T>();
            for (to, from) in starts {
                let value = from.read();
                for column in (0..columns.len).step_by(width) {
                    (0..width).for_each(|lane| to.add(column + lane).write(value));
                }
            }
        } else if columns.len >= SHORT_ROW && columns.to == 1 && columns.from == 1 {
            starts.for_each(|(to, from)| to.copy_from_nonoverlapping(from, columns.len));
        } else if rows.len > 1 && rows.from == 1 && columns.from > 1 {
            // A transposed operand. It is not the one that is overwritten, so nobody writes its gaps.
            let source = slice::from_raw_parts(from, (columns.len - 1) * columns.from + rows.len);
            let target = slice::from_raw_parts_mut(to, (rows.len - 1) * rows.to + columns.len);
            let [down, across] = [rows, columns].map(|axis| pack::Axis { len: axis.len, step: axis.from });
            pack(level, source, down, across, target, rows.to);
        } else {
            // Along the source's memory, unless that would make the inner loop short.
            let goes_down =
                rows.len >= SHORT_ROW && (columns.len < SHORT_ROW || rows.from < columns.from);
            let (outer, inner) = if goes_down { (columns, rows) } else { (rows, columns) };
            for line in 0..outer.len {
                let (to, from) = (to.add(line * outer.to), from.add(line * outer.from));
                (0..inner.len)
                    .for_each(|at| to.add(at * inner.to).write(from.add(at * inner.from).read()));
            }
        }
    }
}
