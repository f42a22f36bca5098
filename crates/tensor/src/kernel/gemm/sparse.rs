//! The kernel for a left factor with many zeros, as activations and their gradients have after
//! ReLU or dropout.
//!
//! A row of the output visits only the rows of `b` that its non-zero factors select. That takes a
//! load for each multiply-add, which the first-level cache can just supply, so `b` is cut into
//! panels that fit there. The result is exactly the dense kernel's, since `b` is checked to hold
//! no infinity or NaN for a zero to meet.

#![expect(unsafe_code, reason = "a bounds check would cost as much as the arithmetic")]

use fearless_simd::{Simd, SimdBase, SimdFloat, SimdMask};

use super::tile::{ROW_VECTORS, lanes};
use super::view::{Block, View, load, prefetch, steps, store};
use super::{Factor, pack};

/// The depth of a panel: one bit of a mask for each.
pub(super) const DEPTH: usize = u64::BITS as usize;
/// The rows that use a panel before the next is loaded.
const ROWS: usize = super::block::PACKED_ROWS;

/// The columns of a panel.
pub(super) const fn width<S: Simd, T: Factor>() -> usize {
    ROW_VECTORS * lanes::<S, T>()
}

/// Whether a sample of `a` has enough zeros for skipping them to pay.
///
/// # Safety
///
/// The block must be valid.
pub(super) unsafe fn pays<S: Simd, T: Factor>(block: &Block<T>) -> bool {
    const SAMPLES: usize = 128;

    if block.m < 32 || block.k < DEPTH || block.n < width::<S, T>() {
        return false;
    }
    let mut zeros = 0;
    for i in 0..SAMPLES {
        // Evenly down, and by the golden ratio across.
        let (row, depth) = (i * block.m / SAMPLES, (i * 40_503 % 65_536 * block.k) >> 16);
        // SAFETY: both are fractions of their sizes.
        zeros += usize::from(unsafe { *block.a.at(row, depth) } == T::ZERO);
        if i == 15 && zeros == 0 {
            break;
        }
    }
    3 * zeros >= SAMPLES
}

/// Computes a block whose columns are whole panels, unless `b` is not finite. Returns whether it
/// did.
///
/// # Safety
///
/// The block must be valid, with contiguous rows of `start` and `out`. `b_room` must hold `b`, and
/// `a_room` [`ROWS`] rows of `a`, each with [`pack::PADDING`] more elements.
#[inline(never)]
pub(super) unsafe fn compute<S: Simd, T: Factor>(
    simd: S,
    block: Block<T>,
    a_room: *mut T,
    b_room: *mut T,
) -> bool {
    let width = width::<S, T>();
    // SAFETY: the caller's promise. Packed, `b` is `n / width` panels of `k` rows.
    unsafe {
        pack::panels(simd, block.b, [block.n / width, block.k, width], b_room, width);
        if !is_finite(simd, b_room, block.n * block.k) {
            return false;
        }
        for first in steps(block.m, ROWS) {
            let mut block = block.rows(first, ROWS);
            if block.a.across != 1 {
                block = pack::rows(simd, block, a_room);
            }
            let mut masks = [[0; ROWS]; super::block::DEPTH / DEPTH];
            find_non_zeros(simd, &block, &mut masks);
            for column in steps(block.n, width) {
                for (depth, masks) in steps(block.k, DEPTH).zip(&masks) {
                    let b = View::new(b_room.add(column * block.k + depth * width), [width, 1]);
                    let part = block.columns(column, width).depths(depth, DEPTH);
                    panel(simd, &Block { b, ..part }, &masks[..block.m]);
                }
            }
        }
    }
    true
}

/// # Safety
///
/// `values` must lead to `len` elements, a multiple of a panel's width.
#[inline(always)]
unsafe fn is_finite<S: Simd, T: Factor>(simd: S, values: *const T, len: usize) -> bool {
    simd.vectorize(
        #[inline(always)]
        || {
            let zero = <T::Native<S>>::splat(simd, T::ZERO);
            let mut sums = [zero; ROW_VECTORS];
            for row in steps(len, width::<S, T>()) {
                for (j, sum) in sums.iter_mut().enumerate() {
                    // SAFETY: the caller's promise.
                    let value: T::Native<S> =
                        unsafe { load(simd, values.add(row + j * lanes::<S, T>())) };
                    *sum = value.mul_add(zero, *sum);
                }
            }
            let mut total = zero;
            for sum in sums {
                total += sum;
            }
            total.simd_eq(zero).all_true()
        },
    )
}

/// Sets `masks[depth / DEPTH][row]`.
///
/// # Safety
///
/// The block must be valid, with contiguous rows of `a`.
#[inline(always)]
unsafe fn find_non_zeros<S: Simd, T: Factor>(simd: S, block: &Block<T>, masks: &mut [[u64; ROWS]]) {
    simd.vectorize(
        #[inline(always)]
        || {
            for row in 0..block.m {
                for (depth, masks) in steps(block.k, DEPTH).zip(&mut *masks) {
                    let (a, len) = (block.a.at(row, depth), DEPTH.min(block.k - depth));
                    let mut mask = 0;
                    if len == DEPTH {
                        for at in steps(DEPTH, lanes::<S, T>()) {
                            prefetch(a.wrapping_add(4 * block.a.down + at));
                            // SAFETY: the vector is within the `len` elements.
                            let values: T::Native<S> = unsafe { load(simd, a.add(at)) };
                            mask |= values.simd_eq(T::ZERO).to_bitmask() << at;
                        }
                        mask = !mask;
                    } else {
                        for at in 0..len {
                            // SAFETY: as above.
                            mask |= u64::from(unsafe { *a.add(at) } != T::ZERO) << at;
                        }
                    }
                    masks[row] = mask;
                }
            }
        },
    );
}

/// Computes a block that is one packed panel, given a mask for each row.
///
/// # Safety
///
/// The block must be valid, with contiguous rows of `start` and `out`, and a whole panel at `b`.
/// The masks may have bits only for its depths.
#[inline(never)]
unsafe fn panel<S: Simd, T: Factor>(simd: S, block: &Block<T>, masks: &[u64]) {
    const AHEAD: usize = 2;

    simd.vectorize(
        #[inline(always)]
        // SAFETY: masks have bits only for the block's depths.
        || unsafe {
            let (lanes, width, block) = (lanes::<S, T>(), width::<S, T>(), *block);
            let continues = block.start.is_some_and(|start| start.first == block.out.first);
            let zero = <T::Native<S>>::splat(simd, T::ZERO);
            for (row, mut mask) in masks.iter().copied().enumerate() {
                if mask == 0 && continues {
                    continue;
                }
                let (a, out) = (block.a.at(row, 0), block.out.at(row, 0));
                for at in steps(DEPTH, 64 / size_of::<T>()) {
                    prefetch(a.wrapping_add(AHEAD * block.a.down + at));
                }
                for at in steps(width, 64 / size_of::<T>()) {
                    prefetch(out.wrapping_add(AHEAD * block.out.down + at));
                }
                let mut sums = [zero; ROW_VECTORS];
                if let Some(start) = block.start {
                    for (j, sum) in sums.iter_mut().enumerate() {
                        *sum = load(simd, start.at(row, 0).add(j * lanes));
                    }
                }
                while mask != 0 {
                    let depth = mask.trailing_zeros() as usize;
                    mask &= mask - 1;
                    let factor = <T::Native<S>>::splat(simd, *a.add(depth));
                    let b = block.b.first.add(depth * width);
                    for (j, sum) in sums.iter_mut().enumerate() {
                        *sum = factor
                            .mul_add_precise(load::<S, T::Native<S>>(simd, b.add(j * lanes)), *sum);
                    }
                }
                for (j, sum) in sums.into_iter().enumerate() {
                    store(sum + zero, out.add(j * lanes));
                }
            }
        },
    );
}
