//! Moving a tile between an array and a flat buffer.

#![expect(unsafe_code, reason = "other threads use the elements between a tile's own")]

use std::slice;

use bytemuck::Pod;
use smallvec::SmallVec;
use tensorwood_base::dispatch;
use tensorwood_base::simd::{Level, PREFETCH_LEAD, prefetch_address};

use crate::kernel::pack::{self, pack};
use crate::{DType, Walk, with_bits};

/// The bytes past a tile's end that [`gather`] may write.
pub(super) const OVERRUN: usize = VECTOR;

/// The bytes that are moved at a time.
const VECTOR: usize = 32;

/// Rows that are shorter than this are moved a column at a time.
const SHORT_ROW: usize = 8;

/// Where a tile's elements are, in the walk's operand number `array`.
pub(super) struct Place<'a> {
    pub start: *mut u8,
    pub extents: &'a [usize],
    pub walk: &'a Walk,
    pub array: usize,
}

impl Place<'_> {
    /// At least two axes, innermost first, each from its length, its flat stride and its own.
    #[inline(always)]
    fn axes(&self, axis: impl Fn(usize, usize, usize) -> Axis) -> SmallVec<[Axis; 4]> {
        let (mut axes, mut flat) = (SmallVec::new(), 1);
        for (dim, &len) in self.extents.iter().enumerate().rev().filter(|(_, len)| **len > 1) {
            axes.push(axis(len, flat, self.walk.strides(dim)[self.array]));
            flat *= len;
        }
        while axes.len() < 2 {
            axes.push(Axis { len: 1, to: 1, from: 1 });
        }
        axes
    }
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
pub(super) unsafe fn gather(level: Level, dtype: DType, flat: *mut u8, from: &Place<'_>) {
    let axes = from.axes(|len, to, from| Axis { len, to, from });
    // SAFETY: the caller vouches for both ends.
    with_bits!(dtype, T => unsafe { copy::<T>(level, &axes, flat.cast(), from.start.cast()) });
}

/// # Safety
///
/// The tile must be writable at `to`, and readable at `flat`, apart from it.
pub(super) unsafe fn scatter(level: Level, dtype: DType, to: &Place<'_>, flat: *mut u8) {
    let axes = to.axes(|len, from, to| Axis { len, to, from });
    // SAFETY: the caller vouches for both ends. No flat stride is zero, so nothing overruns.
    with_bits!(dtype, T => unsafe { copy::<T>(level, &axes, to.start.cast(), flat.cast()) });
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
            return (0..outer.len).for_each(|at| {
                copy(level, inner, to.add(at * outer.to), from.add(at * outer.from))
            });
        };
        let bytes = columns.len * size_of::<T>();
        if columns.from == 0 {
            dispatch!(level, _simd => repeat_rows(columns, rows, to, from));
        } else if bytes >= VECTOR && columns.to == 1 && columns.from == 1 {
            dispatch!(level, _simd => copy_rows(bytes, rows, to, from));
        } else if columns.len >= SHORT_ROW && columns.to == 1 && columns.from == 2 {
            dispatch!(level, _simd => thin_rows(columns, rows, to, from));
        } else if rows.len > 1 && rows.from == 1 && columns.from > 1 {
            // A transposed operand. It is not the one that is overwritten, so nobody writes its gaps.
            let source = slice::from_raw_parts(from, (columns.len - 1) * columns.from + rows.len);
            let target = slice::from_raw_parts_mut(to, (rows.len - 1) * rows.to + columns.len);
            let [down, across] =
                [rows, columns].map(|axis| pack::Axis { len: axis.len, step: axis.from });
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

/// Fills each row with one element, in whole vectors: what spills over, the next row overwrites.
///
/// # Safety
///
/// As for [`copy`], with a `columns.from` of zero.
#[inline(always)]
unsafe fn repeat_rows<T: Pod>(columns: Axis, rows: Axis, to: *mut T, from: *const T) {
    for row in 0..rows.len {
        // SAFETY: as for `copy`.
        unsafe {
            let mut vector = [0_u64; VECTOR / 8];
            bytemuck::cast_slice_mut(&mut vector).fill(from.add(row * rows.from).read());
            let (mut to, end) = (to.add(row * rows.to), to.add(row * rows.to + columns.len));
            while to < end {
                to.cast::<[u64; VECTOR / 8]>().write_unaligned(vector);
                to = to.byte_add(VECTOR);
                // Unrolling would cost a short row more than it saves.
                std::hint::black_box(());
            }
        }
    }
}

/// Copies rows of at least a vector, each of whose last overlaps the one before. A call of `memcpy`
/// would take longer than a short row.
///
/// # Safety
///
/// As for [`copy`], with rows of `bytes` contiguous bytes at each end.
#[inline(always)]
unsafe fn copy_rows<T>(bytes: usize, rows: Axis, to: *mut T, from: *const T) {
    // The array's rows are fetched about a page ahead. The flat end is in cache.
    let (gathers, pitch) = (rows.from > rows.to, rows.from.max(rows.to) * size_of::<T>());
    let lead = PREFETCH_LEAD.next_multiple_of(pitch);
    for row in 0..rows.len {
        // SAFETY: as for `copy`; every vector lies within the row.
        unsafe {
            let (to, from) =
                (to.add(row * rows.to).cast::<u8>(), from.add(row * rows.from).cast::<u8>());
            let (mut at, last) = (0, bytes - VECTOR);
            for line in 0..bytes.div_ceil(64) {
                prefetch_address(if gathers { from } else { to }.wrapping_add(lead + line * 64));
            }
            while at < last {
                to.add(at).copy_from_nonoverlapping(from.add(at), VECTOR);
                at += VECTOR;
                // Keeps the compiler from turning this back into that call.
                std::hint::black_box(());
            }
            to.add(last).copy_from_nonoverlapping(from.add(last), VECTOR);
        }
    }
}

/// Copies every other element of each row.
///
/// # Safety
///
/// As for [`copy`], with a `columns.from` of 2 and a `columns.to` of 1.
#[inline(always)]
unsafe fn thin_rows<T: Copy>(columns: Axis, rows: Axis, to: *mut T, from: *const T) {
    /// The bytes that are written between prefetches. Twice as many are read.
    const STRETCH: usize = 256;
    let stretch = STRETCH / size_of::<T>();
    let whole = columns.len / stretch * stretch;
    for row in 0..rows.len {
        // SAFETY: as for `copy`.
        unsafe {
            let (to, from) = (to.add(row * rows.to), from.add(row * rows.from));
            let take = |at: usize| to.add(at).write(from.add(2 * at).read());
            for first in (0..whole).step_by(stretch) {
                for line in (0..2 * STRETCH).step_by(64) {
                    prefetch_address(from.add(2 * first).wrapping_byte_add(PREFETCH_LEAD + line));
                }
                (first..first + stretch).for_each(take);
            }
            (whole..columns.len).for_each(take);
        }
    }
}
