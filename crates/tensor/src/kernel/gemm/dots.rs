//! Products with a very few rows and contiguous columns of `b`, which packing would not pay for.
//! Depth lies in the vector lanes, of which there are as many at every SIMD level.

#![expect(unsafe_code, reason = "a bounds check would cost as much as the arithmetic")]

use fearless_simd::{Select, Simd, SimdBase, SimdFloat, SimdMask};
use tensorwood_base::simd::{PREFETCH_LEAD, prefetch_address};

use super::view::{Block, View, load};
use super::{Factor, pack};

/// Whether a product with these rows and this depth, before it is cut into tasks, belongs here.
pub(super) fn suits<T>(block: &Block<T>) -> bool {
    block.m <= 4 && block.b.down == 1 && block.k * size_of::<T>() >= 64
}

/// # Safety
///
/// The block must be valid, and one that [`suits`] accepts.
#[inline(never)]
pub(super) unsafe fn compute<S: Simd, T: Factor>(simd: S, block: Block<T>) {
    let run = |block: Block<T>| {
        simd.vectorize(
            #[inline(always)]
            // SAFETY: the columns are the block's.
            || unsafe {
                // One from each quarter makes four steady streams, which the processor fetches ahead.
                let quarter = block.n / 4;
                (0..quarter).for_each(
                    #[inline(always)]
                    |first| columns::<S, T, 4>(simd, &block, first, quarter),
                );
                for column in 4 * quarter..block.n {
                    columns::<S, T, 1>(simd, &block, column, 0);
                }
            },
        );
    };
    if block.a.across == 1 {
        return run(block);
    }
    pack::with_room(block.m * block.k, |room| {
        let a = View::new(room, [block.k, 1]);
        // SAFETY: the room is the size of `a`.
        unsafe { pack::copy(block.a, [block.m, block.k], a) };
        run(Block { a, ..block });
    });
}

/// Computes `N` columns from `first` on, so far `apart`.
///
/// # Safety
///
/// The block must be valid, with contiguous rows of `a` and columns of `b`, and all `N` columns
/// within it.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "the loops must unroll, to stay in registers")]
unsafe fn columns<S: Simd, T: Factor, const N: usize>(
    simd: S,
    block: &Block<T>,
    first: usize,
    apart: usize,
) {
    let lanes = <T::Line<S>>::LEN;
    let (lines, rest) = (block.k / lanes, block.k % lanes);
    for row in 0..block.m {
        let (a, b) = (block.a.at(row, 0), block.b.from(0, first));
        let mut sums = [<T::Line<S>>::splat(simd, T::ZERO); N];
        // SAFETY: no line passes depth `k`, which is at least one line.
        unsafe {
            for line in 0..lines {
                if N == 1 {
                    // A lone chain waits too long on itself to keep memory busy.
                    prefetch_address(a.add(line * lanes).wrapping_byte_add(PREFETCH_LEAD));
                    prefetch_address(b.at(0, 0).add(line * lanes).wrapping_byte_add(PREFETCH_LEAD));
                }
                let factor: T::Line<S> = load(simd, a.add(line * lanes));
                for j in 0..N {
                    let other: T::Line<S> = load(simd, b.at(0, j * apart).add(line * lanes));
                    sums[j] = factor.mul_add_precise(other, sums[j]);
                }
            }
            if rest > 0 {
                // The last line overlaps the one before, and counts only in its new lanes.
                let new =
                    <T::Line<S> as SimdBase<S>>::Mask::from_bitmask(simd, !0 << (lanes - rest));
                let factor: T::Line<S> = load(simd, a.add(block.k - lanes));
                for j in 0..N {
                    let other: T::Line<S> = load(simd, b.at(0, j * apart).add(block.k - lanes));
                    sums[j] = new.select(factor.mul_add_precise(other, sums[j]), sums[j]);
                }
            }
            for j in 0..N {
                let column = first + j * apart;
                let start = block.start.map_or(T::ZERO, |start| *start.at(row, column));
                *block.out.at(row, column) = start + sums[j].reduce_sum();
            }
        }
    }
}
