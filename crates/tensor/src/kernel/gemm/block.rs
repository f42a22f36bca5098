//! One thread's share of a product: which kernel computes it, and what is packed for the caches.
//!
//! A slab of `b` stays in the second-level cache while strips of `a`, each in the first, pass over
//! it. Rows of `a` are read where they lie.

#![expect(unsafe_code, reason = "a bounds check would cost as much as the arithmetic")]

use fearless_simd::Simd;
use tensorwood_base::dispatch;
use tensorwood_base::simd::Level;

use super::tile::{self, Panels, ROW_VECTORS, lanes};
use super::view::{Block, View, steps};
use super::{Factor, dots, pack, sparse};

/// The depth of a slab.
pub(super) const DEPTH: usize = 256;
/// The bytes of a slab: half of a small second-level cache.
const SLAB: usize = 256 << 10;
/// The bytes that a factor may span and still be read where it lies, whatever its strides.
const COMPACT: usize = 32 << 10;
/// The rows of `a` that are packed at once, if they are not contiguous.
pub(super) const PACKED_ROWS: usize = 96;

/// Computes a block, with [`dots`] if `by_dots`.
///
/// # Safety
///
/// The block must be valid, with contiguous rows of `out`; and suit [`dots`] if that is asked for.
pub(super) unsafe fn compute<T: Factor>(level: Level, by_dots: bool, block: Block<T>) {
    // SAFETY: the caller's promise.
    dispatch!(level, simd => unsafe {
        if by_dots { dots::compute(simd, block) } else { by_tiles(simd, block) }
    });
}

/// # Safety
///
/// As for [`compute`].
#[inline(never)]
unsafe fn by_tiles<S: Simd, T: Factor>(simd: S, mut block: Block<T>) {
    let Block { m, n, k, .. } = block;
    // SAFETY: all that is computed is part of the block, and the rooms fit the largest slab.
    unsafe {
        let is_sparse = sparse::pays::<S, T>(&block);
        // The dense kernel also takes one number for each row.
        let is_read = |start: &View<T>| start.across == 1 || start.across == 0 && !is_sparse;
        if let Some(start) = block.start.filter(|start| !is_read(start)) {
            for row in 0..m {
                // The sum turns -0 into 0, as kernels do.
                let value = |column| *start.at(row, column) + T::ZERO;
                let out = std::slice::from_raw_parts_mut(block.out.at(row, 0), n);
                match start.across {
                    0 => out.fill(value(0)),
                    _ => out.iter_mut().enumerate().for_each(|(at, out)| *out = value(at)),
                }
            }
            block.start = Some(block.out);
        }
        if m <= 2 * tile::ROWS && block.b.across == 1 && n >= lanes::<S, T>() {
            // Each row of `b` is used once or twice. Hardware prefetches only a few at a time.
            let depth = if is_compact::<T>(k, block.b.down) { DEPTH } else { 16 };
            return steps(k.max(1), depth).for_each(|at| few_rows(simd, block.depths(at, depth)));
        }

        // Slabs of even depths, rather than a last one too shallow for the trips to the output.
        let depth =
            if k <= DEPTH { k.max(1) } else { k.div_ceil(k.div_ceil(DEPTH)).next_multiple_of(64) };
        let unit = sparse::width::<S, T>();
        let most = SLAB / size_of::<T>();
        let width = if n * depth <= most { n } else { n.div_ceil((n * depth).div_ceil(most)) };
        let width = width.next_multiple_of(unit);
        let b_len = (width + unit) * depth;
        pack::with_room(b_len + PACKED_ROWS * (depth + pack::PADDING), |b_room: *mut T| {
            let a_room = b_room.add(b_len);
            for column in steps(n, width) {
                for at in steps(k.max(1), depth) {
                    let mut slab = block.columns(column, width).depths(at, depth);
                    let whole = slab.n / unit * unit;
                    if is_sparse
                        && slab.k >= sparse::DEPTH
                        && whole > 0
                        && sparse::compute(simd, slab.columns(0, whole), a_room, b_room)
                    {
                        slab = slab.columns(whole, unit);
                    }
                    if slab.n > 0 {
                        dense(simd, slab, a_room, b_room);
                    }
                }
            }
        });
    }
}

fn is_compact<T>(rows: usize, stride: usize) -> bool {
    rows * stride * size_of::<T>() <= COMPACT
}

/// Computes a block without packing.
///
/// # Safety
///
/// As for [`strips`], and the rows of `b` must be at least a vector long.
#[inline(always)]
unsafe fn few_rows<S: Simd, T: Factor>(simd: S, mut block: Block<T>) {
    let width = ROW_VECTORS * lanes::<S, T>();
    // SAFETY: the caller's promise; panels lie within the block, which is never left narrower than
    // a vector.
    unsafe {
        let ragged = (1..lanes::<S, T>()).contains(&(block.n % width));
        let count = (block.n / width).saturating_sub(usize::from(ragged));
        if block.m == 1 && count > 0 {
            let panels = Panels { first: 0, count, vectors: ROW_VECTORS, own: [0, width] };
            tile::tiles::<S, T, 1, ROW_VECTORS>(simd, &block, panels, width);
            block = block.columns(count * width, block.n);
        }
        strips(simd, block, None);
    }
}

/// Computes a slab with the dense kernel.
///
/// # Safety
///
/// As for [`strips`], but `b` may lie in any order. The rooms must fit the largest slab.
#[inline(always)]
unsafe fn dense<S: Simd, T: Factor>(simd: S, slab: Block<T>, a_room: *mut T, b_room: *mut T) {
    let Block { n, k, a, b, .. } = slab;
    let in_place = b.across == 1 && n >= lanes::<S, T>() && is_compact::<T>(k, b.down);
    // SAFETY: panels overlap, or stick out, by less than the spare width of `b_room`.
    unsafe {
        if !in_place {
            let mut to = b_room;
            for panels in tile::panels::<S, T>(n) {
                let width = panels.vectors * lanes::<S, T>();
                if width > n {
                    // Left-over subnormal numbers would be slow to multiply.
                    to.write_bytes(0, k * width);
                }
                pack::panels(
                    simd,
                    b.from(0, panels.first),
                    [panels.count, k, width.min(n)],
                    to,
                    width,
                );
                to = to.add(panels.count * k * width);
            }
        }
        let packed = (!in_place).then_some(b_room);
        if a.down != 1 || is_compact::<T>(k, a.across) {
            return strips(simd, slab, packed);
        }
        for first in steps(slab.m, PACKED_ROWS) {
            strips(simd, pack::rows(simd, slab.rows(first, PACKED_ROWS), a_room), packed);
        }
    }
}

/// Runs the dense kernel over a block, whose `b` is at `packed` if that is given.
///
/// # Safety
///
/// The block must be valid, with rows as [`tile::strip`] needs them. `packed` must hold all its
/// panels, one after another.
#[inline(never)]
unsafe fn strips<S: Simd, T: Factor>(simd: S, block: Block<T>, packed: Option<*mut T>) {
    for first in steps(block.m, tile::ROWS) {
        let (mut strip, mut offset) = (block.rows(first, tile::ROWS), 0);
        for panels in tile::panels::<S, T>(block.n) {
            let width = panels.vectors * lanes::<S, T>();
            let step;
            (strip.b, step) = match packed {
                Some(room) => (View::new(room, [width, 1]).skip(offset), width * block.k),
                None => (block.b.from(0, panels.first), width),
            };
            offset += panels.count * step;
            // SAFETY: the caller's promise.
            unsafe { tile::strip(simd, &strip, panels, step) };
        }
    }
}
