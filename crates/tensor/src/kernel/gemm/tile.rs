//! The dense kernel: a tile of the output stays in registers while its sums run.

#![expect(unsafe_code, reason = "a bounds check would cost as much as the arithmetic")]

use fearless_simd::{Simd, SimdBase, SimdFloat};

use super::Factor;
use super::view::{Block, load, prefetch, store};

/// The rows of a whole tile.
pub(super) const ROWS: usize = 6;
/// The vectors across a tile of one row: enough independent sums to hide their latency.
pub(super) const ROW_VECTORS: usize = 8;

#[inline(always)]
pub(super) const fn lanes<S: Simd, T: Factor>() -> usize {
    <T::Native<S>>::LEN
}

/// The vectors across a whole tile: 4 where there are 32 registers, and 2 where there are 16.
#[inline(always)]
pub(super) const fn vectors<S: Simd>() -> usize {
    if cfg!(target_arch = "aarch64") || lanes::<S, f32>() == 16 { 4 } else { 2 }
}

/// Some columns of a block, as panels of `vectors` vectors side by side.
#[derive(Clone, Copy)]
pub(super) struct Panels {
    pub first: usize,
    pub count: usize,
    pub vectors: usize,
    /// The columns of a panel that are its own. The last may overlap the one before it, to end at
    /// the edge of the output, or stick out of an output that is narrower than a vector.
    pub own: [usize; 2],
}

/// Covers `n` columns with the widest panels that fit.
#[inline(always)]
pub(super) fn panels<S: Simd, T: Factor>(n: usize) -> impl Iterator<Item = Panels> {
    let (lanes, mut done) = (lanes::<S, T>(), 0);
    std::iter::from_fn(move || {
        let (left, mut vectors) = (n - done, vectors::<S>());
        let count = (left / (vectors * lanes)).max(1);
        while vectors > 1 && (vectors * lanes > n || vectors / 2 * lanes >= left) {
            vectors /= 2;
        }
        let width = vectors * lanes;
        let first = done.min(n.saturating_sub(width));
        let own = [done - first, width.min(n)];
        done = n.min(first + count * width);
        (left > 0).then_some(Panels { first, count, vectors, own })
    })
}

/// Computes `panels` of a block of at most [`ROWS`] rows. Their rows of `b` start at `block.b`, and
/// each panel is `step` elements after the last.
///
/// # Safety
///
/// The block must be valid but for `b`, which must hold the whole panels. Rows of `b` and `out`
/// must be contiguous, and those of `start` contiguous or constant.
#[inline(always)]
pub(super) unsafe fn strip<S: Simd, T: Factor>(
    simd: S,
    block: &Block<T>,
    panels: Panels,
    step: usize,
) {
    // A tile of fewer than four rows would only wait for its sums.
    let run = match (block.m > 4, panels.vectors) {
        (true, 4) if const { vectors::<S>() == 4 } => tiles::<S, T, ROWS, 4>,
        (false, 4) if const { vectors::<S>() == 4 } => tiles::<S, T, 4, 4>,
        (true, 2) => tiles::<S, T, ROWS, 2>,
        (false, 2) => tiles::<S, T, 4, 2>,
        _ => tiles::<S, T, ROWS, 1>,
    };
    // SAFETY: the caller's promise.
    unsafe { run(simd, block, panels, step) }
}

/// As [`strip`], with tiles of `M` rows, which is no fewer than the block has, and `V` vectors.
///
/// # Safety
///
/// As for [`strip`].
#[inline(never)]
pub(super) unsafe fn tiles<S: Simd, T: Factor, const M: usize, const V: usize>(
    simd: S,
    block: &Block<T>,
    panels: Panels,
    step: usize,
) {
    simd.vectorize(
        #[inline(always)]
        move || {
            // A copy, which stores to the output are known not to change.
            let block = &{ *block };
            for i in 0..panels.count {
                let column = panels.first + i * V * lanes::<S, T>();
                if M == ROWS && block.k >= 64 {
                    // The next tile's output, and a share of the next strip's factor.
                    for row in 0..M {
                        prefetch(block.out.at(row, column + 2 * V * lanes::<S, T>() - 1));
                        prefetch(block.a.at(M + row, i * 64 / size_of::<T>()));
                    }
                }
                let b = block.b.skip(i * step).first;
                // SAFETY: the caller's promise.
                unsafe { tile::<S, T, M, V>(simd, block, b, column, panels.own) };
            }
        },
    );
}

/// # Safety
///
/// As for [`strip`], with `b` at the panel that starts at `column`.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "the loops must unroll, to stay in registers")]
unsafe fn tile<S: Simd, T: Factor, const M: usize, const V: usize>(
    simd: S,
    block: &Block<T>,
    mut b: *const T,
    column: usize,
    [from, to]: [usize; 2],
) {
    let lanes = lanes::<S, T>();
    let zero = <T::Native<S>>::splat(simd, T::ZERO);
    // Rows that the block lacks repeat its last, and are not stored.
    let last = block.m - 1;
    let mut a = [block.a.first; M];
    let mut sums = [[zero; V]; M];
    for i in 0..M {
        a[i] = block.a.at(i.min(last), 0);
    }

    // SAFETY: rows stop at `last` and depths at `k`. Only a panel of one vector can stick out of
    // `start` and `out`, and then just its first `to` columns are touched.
    unsafe {
        if let Some(start) = block.start.filter(|start| start.across == 0) {
            for i in 0..M {
                sums[i] = [<T::Native<S>>::splat(simd, *start.at(i.min(last), 0)); V];
            }
        } else if let Some(start) = block.start {
            for i in 0..M {
                let row = start.at(i.min(last), 0).add(column);
                for j in 0..V {
                    sums[i][j] = if V == 1 && to < lanes {
                        let mut part = zero;
                        row.copy_to_nonoverlapping(part.as_mut_slice().as_mut_ptr(), to);
                        part
                    } else {
                        load(simd, row.add(j * lanes))
                    };
                }
            }
        }

        let mut depth = 0;
        for _ in 0..block.k {
            let mut row = [zero; V];
            for j in 0..V {
                row[j] = load(simd, b.add(j * lanes));
            }
            for i in 0..M {
                let factor = <T::Native<S>>::splat(simd, *a[i].add(depth));
                for j in 0..V {
                    sums[i][j] = factor.mul_add_precise(row[j], sums[i][j]);
                }
            }
            depth += block.a.across;
            b = b.wrapping_add(block.b.down);
        }

        // Where panels overlap they compute the same values, unless the first changed the start.
        let continues = block.start.is_some_and(|start| start.first == block.out.first);
        let whole = to == V * lanes && (from == 0 || !continues);
        for i in 0..M {
            let (out, mut row) = (block.out.at(i, 0).wrapping_add(column), sums[i]);
            for j in 0..V {
                // Turns -0 into 0, the only trace that skipping zero terms could leave.
                row[j] += zero;
            }
            if i <= last && whole {
                for j in 0..V {
                    store(row[j], out.add(j * lanes));
                }
            } else if i <= last {
                let copy = row;
                out.add(from)
                    .copy_from_nonoverlapping(copy.as_ptr().cast::<T>().add(from), to - from);
            }
        }
    }
}
