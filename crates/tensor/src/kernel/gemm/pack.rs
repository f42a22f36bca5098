//! Copies parts of factors into the order in which kernels read them.

#![expect(unsafe_code, reason = "a bounds check would cost as much as the copy")]

use std::cell::RefCell;

use fearless_simd::{Simd, SimdBase};

use super::Factor;
use super::view::{Block, View, load, prefetch, steps, store};

/// Added to packed rows, whose lengths would otherwise map them to the same cache sets.
pub(super) const PADDING: usize = 16;

/// Lends `work` room for `len` elements, aligned to a cache line. Each thread keeps its room, which
/// is then still in its cache at the next product.
#[inline(always)]
pub(super) fn with_room<T, R>(len: usize, work: impl FnOnce(*mut T) -> R) -> R {
    #[derive(Clone, Copy)]
    #[repr(align(64))]
    struct Line(#[expect(dead_code, reason = "read through pointers")] [u8; 64]);

    thread_local! {
        static ROOM: RefCell<Vec<Line>> = const { RefCell::new(Vec::new()) };
    }

    ROOM.with_borrow_mut(|room| {
        let lines = (len * size_of::<T>()).div_ceil(size_of::<Line>());
        if room.len() < lines {
            *room = vec![Line([0; 64]); lines];
        }
        work(room.as_mut_ptr().cast())
    })
}

/// The same block, with the rows of `a` made contiguous in `room`.
///
/// # Safety
///
/// The block must be valid, and `room` hold its rows with [`PADDING`] more elements in each.
#[inline(always)]
pub(super) unsafe fn rows<S: Simd, T: Factor>(simd: S, block: Block<T>, room: *mut T) -> Block<T> {
    let pitch = block.k + PADDING;
    // SAFETY: the caller's promise.
    unsafe { panels(simd, block.a, [1, block.m, block.k], room, pitch) };
    Block { a: View::new(room, [pitch, 1]), ..block }
}

/// Copies `count` panels that lie side by side in `from`, each `rows` by `width`, to follow one
/// another at `to`, with contiguous rows `pitch` apart.
///
/// # Safety
///
/// `from` must hold `rows` by `count * width` elements, and `to` have room for
/// `count * rows * pitch`. `width` must not exceed `pitch`.
#[inline(never)]
pub(super) unsafe fn panels<S: Simd, T: Factor>(
    simd: S,
    from: View<T>,
    [count, rows, width]: [usize; 3],
    to: *mut T,
    pitch: usize,
) {
    simd.vectorize(
        #[inline(always)]
        // SAFETY: every branch stays within `rows` and `width` of each panel.
        move || unsafe {
            let lanes = <T::Native<S>>::LEN;
            if from.across == 1 && width >= lanes {
                // A few rows at a time, so that both sides are walked in runs.
                for first in steps(rows, 8) {
                    for panel in 0..count {
                        for row in first..rows.min(first + 8) {
                            let source = from.at(row, panel * width);
                            let target = to.add((panel * rows + row) * pitch);
                            for at in steps(width, lanes) {
                                let at = at.min(width - lanes);
                                prefetch(source.wrapping_add(8 * from.down + at));
                                store(
                                    load::<S, T::Native<S>>(simd, source.add(at)),
                                    target.add(at),
                                );
                            }
                        }
                    }
                }
                return;
            }
            for panel in 0..count {
                let from = from.from(0, panel * width);
                let to = View::new(to.add(panel * rows * pitch), [pitch, 1]);
                if from.down == 1 && rows.min(width) >= 16 / size_of::<T>() {
                    transpose::<S, T, <T::Native<S> as SimdBase<S>>::Block>(
                        simd,
                        from,
                        [rows, width],
                        to,
                    );
                } else {
                    copy(from, [rows, width], to);
                }
            }
        },
    );
}

/// # Safety
///
/// Both must hold `rows` by `columns` elements.
#[inline(always)]
pub(super) unsafe fn copy<T: Copy>(from: View<T>, [rows, columns]: [usize; 2], to: View<T>) {
    for row in 0..rows {
        for column in 0..columns {
            // SAFETY: the caller's promise.
            unsafe { *to.at(row, column) = *from.at(row, column) };
        }
    }
}

/// As [`copy`], from contiguous columns to contiguous rows, in squares of 16-byte vectors. There
/// must be room for one square; those at the edges overlap their neighbours.
///
/// # Safety
///
/// As for [`copy`].
#[inline(always)]
unsafe fn transpose<S: Simd, T: Factor, V: SimdBase<S, Element = T>>(
    simd: S,
    from: View<T>,
    [rows, columns]: [usize; 2],
    to: View<T>,
) {
    let side = V::LEN;
    for column in steps(columns, side) {
        let column = column.min(columns - side);
        for row in steps(rows, side) {
            let row = row.min(rows - side);
            // SAFETY: the square is within the matrix.
            unsafe {
                let (source, target) = (from.at(0, column).add(row), to.at(row, 0).add(column));
                let (step, pitch) = (from.across, to.down);
                prefetch(source.wrapping_add((2 * side + row / side % side) * step));
                let (first, second) =
                    (load::<S, V>(simd, source), load::<S, V>(simd, source.add(step)));
                if side == 2 {
                    let (top, bottom) = first.interleave(second);
                    store(top, target);
                    store(bottom, target.add(pitch));
                } else {
                    let even = first.interleave(load::<S, V>(simd, source.add(2 * step)));
                    let odd = second.interleave(load::<S, V>(simd, source.add(3 * step)));
                    let (top, bottom) = (even.0.interleave(odd.0), even.1.interleave(odd.1));
                    store(top.0, target);
                    store(top.1, target.add(pitch));
                    store(bottom.0, target.add(2 * pitch));
                    store(bottom.1, target.add(3 * pitch));
                }
            }
        }
    }
}
