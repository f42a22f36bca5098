//! Cutting a shape into tiles, each of which a kernel takes as one flat run.
//!
//! A tile is a box. It holds as many short rows as fit, so that they too run at vector speed, and
//! is squarish if an operand is transposed, so that whole cache lines of it are used.

use std::iter::zip;

use smallvec::{SmallVec, smallvec};

use crate::{Dims, Walk, layout};

/// The width of a tile that crosses a transposed operand's rows.
const CROSSING_WIDTH: usize = 64;

/// How an array's elements lie within a tile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lie {
    /// In the tile's own order, without gaps.
    Flat,
    /// They are all one element.
    Single,
    Scattered,
}

/// Tiles over a walk's dimensions. All lists here are outermost first.
pub(super) struct Tiling {
    pub walk: Walk,
    /// The sizes of a tile that is not at a far edge.
    pub extents: Dims,
    /// The innermost dimension that a tile does not span, if any.
    cut: usize,
}

/// One tile of a [`Tiling`].
pub(super) struct Tile {
    corner: Dims,
    pub extents: Dims,
    /// For each array, where the tile's first element is.
    pub offsets: SmallVec<[usize; 8]>,
}

impl Tiling {
    /// Tiles of at most `room` elements. Unless they `may_cross`, each is a range of the walk.
    #[inline(always)]
    pub fn new(walk: Walk, room: usize, may_cross: bool) -> Self {
        let (sizes, inner) = (walk.sizes(), walk.sizes().len() - 1);
        let mut owned = layout::owned(sizes);
        let extents = &mut owned[..];
        extents.fill(1);
        let is_transposed = |dim: &usize| {
            zip(walk.steps(), walk.strides(*dim))
                .any(|(&step, &stride)| stride != 0 && stride < step)
        };
        if let Some(across) = (0..inner).rev().find(is_transposed).filter(|_| may_cross) {
            extents[across] = sizes[across].min(room / sizes[inner].min(CROSSING_WIDTH));
        }
        for dim in (0..=inner).rev() {
            let others = extents.iter().product::<usize>() / extents[dim];
            let most = room / others;
            // Whole vectors, so that the kernel meets no ragged end but the last.
            let unit = CROSSING_WIDTH >> others.trailing_zeros().min(CROSSING_WIDTH.ilog2());
            let rounded = if most >= unit { most / unit * unit } else { most };
            extents[dim] = if sizes[dim] <= most { sizes[dim] } else { rounded.max(extents[dim]) };
        }
        let cut = zip(&*extents, sizes).rposition(|(extent, size)| extent < size).unwrap_or(0);
        Self { walk, extents: owned, cut }
    }

    /// The number of tiles.
    pub fn count(&self) -> usize {
        zip(self.walk.sizes(), &self.extents).map(|(size, &extent)| size.div_ceil(extent)).product()
    }

    /// The elements in a whole tile.
    pub fn room(&self) -> usize {
        self.extents.iter().product()
    }

    /// How the walk's operand number `array` lies within every tile.
    pub fn lie(&self, array: usize) -> Lie {
        let (mut is_flat, mut is_single, mut has_edge, mut run) = (true, true, false, 1);
        for (dim, &extent) in self.extents.iter().enumerate().rev() {
            let stride = self.walk.strides(dim)[array];
            if extent > 1 {
                is_flat &= stride == run && !has_edge;
                is_single &= stride == 0;
            }
            has_edge |= extent < self.walk.sizes()[dim];
            run *= extent;
        }
        if is_flat {
            Lie::Flat
        } else if is_single {
            Lie::Single
        } else {
            Lie::Scattered
        }
    }

    /// The tile at `index`, in row-major order.
    #[inline(always)]
    pub fn tile(&self, mut index: usize) -> Tile {
        let mut corner = layout::owned(&self.extents);
        for (dim, &extent) in self.extents.iter().enumerate().rev() {
            let count = self.walk.sizes()[dim].div_ceil(extent);
            (index, corner[dim]) = (index / count, index % count * extent);
        }
        let mut tile = Tile {
            corner,
            extents: layout::owned(&self.extents),
            offsets: smallvec![0; self.walk.steps().len()],
        };
        self.place(&mut tile);
        tile
    }

    /// Makes `tile` the next one.
    #[inline]
    pub fn advance(&self, tile: &mut Tile) {
        // Mostly that is a step along the innermost dimension that is cut, to another whole tile.
        let (dim, extent) = (self.cut, self.extents[self.cut]);
        if tile.corner[dim] + 2 * extent <= self.walk.sizes()[dim] {
            tile.corner[dim] += extent;
            return zip(&mut tile.offsets, self.walk.strides(dim))
                .for_each(|(offset, stride)| *offset += extent * stride);
        }
        for (corner, (extent, size)) in
            zip(&mut tile.corner, zip(&self.extents, self.walk.sizes())).rev()
        {
            *corner += extent;
            if *corner < *size {
                break;
            }
            *corner = 0;
        }
        self.place(tile);
    }

    fn place(&self, Tile { corner, extents, offsets }: &mut Tile) {
        offsets.fill(0);
        for (dim, (&corner, extent)) in zip(&*corner, extents).enumerate() {
            *extent = self.extents[dim].min(self.walk.sizes()[dim] - corner);
            zip(&mut *offsets, self.walk.strides(dim))
                .for_each(|(offset, stride)| *offset += corner * stride);
        }
    }
}
