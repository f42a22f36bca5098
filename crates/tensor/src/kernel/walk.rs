//! Visiting the elements of strided operands together.

use std::iter::zip;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::{Dims, layout};

/// An order in which to visit a shape, with as few dimensions as the operands' strides allow.
#[derive(Clone, Debug)]
pub struct Walk {
    /// Outermost first, and never empty.
    sizes: Dims,
    /// For each of `sizes`, every operand's stride.
    strides: SmallVec<[usize; 16]>,
    operands: usize,
}

impl Walk {
    /// Follows the first operand's memory.
    pub fn new(shape: &[usize], operands: &[&[usize]]) -> Self {
        Self::along(layout::by_stride(shape, operands[0]), shape, operands)
    }

    /// Follows row-major order.
    pub fn in_order(shape: &[usize], operands: &[&[usize]]) -> Self {
        Self::along((0..shape.len()).filter(|&dim| shape[dim] != 1), shape, operands)
    }

    fn along(
        dims: impl IntoIterator<Item = usize>,
        shape: &[usize],
        operands: &[&[usize]],
    ) -> Self {
        let mut walk =
            Self { sizes: Dims::new(), strides: SmallVec::new(), operands: operands.len() };
        for dim in dims {
            let strides = operands.iter().map(|strides| strides[dim]);
            let mut size = shape[dim];
            let continues = |(outer, inner): (&usize, usize)| *outer == inner * size;
            if !walk.sizes.is_empty() && zip(walk.steps(), strides.clone()).all(continues) {
                size *= walk.sizes.pop().unwrap_or(1);
                walk.strides.truncate(walk.strides.len() - operands.len());
            }
            walk.sizes.push(size);
            walk.strides.extend(strides);
        }
        if walk.sizes.is_empty() {
            (walk.sizes, walk.strides) = (smallvec![1], smallvec![1; operands.len()]);
        }
        walk
    }

    /// The number of positions.
    #[inline]
    pub fn len(&self) -> usize {
        self.sizes.iter().product()
    }

    /// The sizes of the merged dimensions, outermost first.
    #[inline]
    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    /// Each operand's stride in one of [`sizes`](Self::sizes).
    #[inline]
    pub fn strides(&self, dim: usize) -> &[usize] {
        &self.strides[dim * self.operands..][..self.operands]
    }

    /// The length of the innermost dimension.
    #[inline]
    pub fn run(&self) -> usize {
        self.sizes[self.sizes.len() - 1]
    }

    /// Each operand's stride in the innermost dimension.
    #[inline]
    pub fn steps(&self) -> &[usize] {
        self.strides(self.sizes.len() - 1)
    }

    /// Calls `visit` with each operand's offset and the length of every innermost run, or part of
    /// one, in `positions`.
    #[inline(always)]
    pub fn runs(&self, positions: Range<usize>, mut visit: impl FnMut(&[usize], usize)) {
        let mut left = positions.len();
        if left == 0 {
            return;
        }
        let (mut index, mut offsets) = self.locate(positions.start);
        let (index, offsets) = (&mut index[..], &mut offsets[..]);
        let (sizes, strides) = (&self.sizes[..], &self.strides[..]);
        let inner = sizes.len() - 1;
        loop {
            let len = left.min(sizes[inner] - index[inner]);
            visit(offsets, len);
            left -= len;
            if left == 0 {
                return;
            }
            let mut dim = inner;
            loop {
                let behind = std::mem::take(&mut index[dim]);
                let (outer, own) = strides[(dim - 1) * offsets.len()..].split_at(offsets.len());
                for (offset, (outer, own)) in zip(&mut *offsets, zip(outer, own)) {
                    *offset = *offset + outer - behind * own;
                }
                dim -= 1;
                index[dim] += 1;
                if index[dim] < sizes[dim] {
                    break;
                }
            }
        }
    }

    /// The index of a position, and each operand's offset there.
    pub fn locate(&self, mut position: usize) -> (Dims, SmallVec<[usize; 8]>) {
        let mut index: Dims = smallvec![0; self.sizes.len()];
        let mut offsets: SmallVec<[usize; 8]> = smallvec![0; self.operands];
        for dim in (0..self.sizes.len()).rev() {
            if position == 0 {
                break;
            }
            (position, index[dim]) = (position / self.sizes[dim], position % self.sizes[dim]);
            for (offset, stride) in zip(&mut offsets, self.strides(dim)) {
                *offset += index[dim] * stride;
            }
        }
        (index, offsets)
    }

    /// Cuts the walk into ranges of `size` positions, each with the part of the first operand that
    /// it covers and that part's offset. The walk must follow that operand's memory.
    pub fn pieces<'a, T>(
        &'a self,
        mut rest: &'a mut [T],
        size: usize,
    ) -> impl ExactSizeIterator<Item = (Range<usize>, usize, &'a mut [T])> {
        let (len, mut offset) = (self.len(), 0);
        (0..len).step_by(size.max(1)).map(move |start| {
            let end = len.min(start + size.max(1));
            let reach = if end == len { rest.len() } else { self.locate(end).1[0] - offset };
            let piece;
            (piece, rest) = std::mem::take(&mut rest).split_at_mut(reach);
            offset += reach;
            (start..end, offset - reach, piece)
        })
    }
}
