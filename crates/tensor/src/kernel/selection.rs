//! Which elements of a table some index tensors select, and where those lie in memory.
//!
//! `gather`, `index_select`, `embedding`, indexing by tensors or masks and all their writing twins
//! differ only in their [`Selection`].

use std::ops::Range;

use smallvec::{SmallVec, smallvec};
use tensorwood_base::{Error, Result, error};

use super::Walk;
use crate::{Buffer, Dims, Tensor, layout};

/// How int64 index tensors, which are passed beside it, select from a table. It holds no strides,
/// so it applies to the table's gradient too.
#[derive(Clone)]
pub(crate) struct Selection {
    /// The op that errors name.
    pub op: &'static str,
    /// The shape of the selected elements.
    pub shape: Dims,
    /// For each dimension of `shape`, the dimension of the table that moves along with it.
    pub follows: SmallVec<[Option<usize>; 4]>,
    /// The dimensions of `shape` to which the indices are broadcast.
    pub block: Range<usize>,
    /// For each index, the dimensions of the table whose elements it counts, in row-major order.
    pub addressed: SmallVec<[Range<usize>; 2]>,
    /// Whether a negative index counts from the end.
    pub wraps: bool,
}

/// The values that one index may take.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    size: usize,
    added_to_negatives: i64,
}

impl Bounds {
    #[inline(always)]
    pub fn place(self, index: i64) -> Option<usize> {
        let place = index.wrapping_add((index >> 63) & self.added_to_negatives) as usize;
        (place < self.size).then_some(place)
    }
}

/// A selection resolved to memory, as rows: runs of elements that share one index value.
pub(super) struct Route {
    /// Visits the rows in row-major order. Its operands are the selected side, the table and
    /// `index`.
    pub walk: Walk,
    pub index: Tensor,
    pub bounds: Bounds,
    /// The table's stride for one step of `index`.
    pub scale: usize,
    /// The length of a row, which spans the selection's dimensions from `row_dim` on.
    pub width: usize,
    pub row_dim: usize,
    pub selected_step: usize,
    pub table_step: usize,
}

impl Selection {
    /// Whole slices of `table`, whose dimensions `dims` give way to those of the index.
    pub fn slices(op: &'static str, table: &[usize], dims: Range<usize>, index: &[usize]) -> Self {
        let (before, after) = (&table[..dims.start], &table[dims.end..]);
        let follows = (0..dims.start).map(Some).chain(index.iter().map(|_| None));
        Self {
            op,
            shape: before.iter().chain(index).chain(after).copied().collect(),
            follows: follows.chain((dims.end..table.len()).map(Some)).collect(),
            block: dims.start..dims.start + index.len(),
            addressed: smallvec![dims],
            wraps: false,
        }
    }

    /// One element of `table` for each of the index, which stands in for coordinate `dim`.
    pub fn elements(op: &'static str, table: &[usize], dim: usize, index: &[usize]) -> Self {
        let dims = dim..table.len().min(dim + 1);
        Self {
            op,
            shape: index.into(),
            follows: (0..index.len()).map(|other| (other != dim).then_some(other)).collect(),
            block: 0..index.len(),
            addressed: smallvec![dims],
            wraps: false,
        }
    }

    /// Lets negative indices count from the end.
    pub fn wrapping(self) -> Self {
        Self { wraps: true, ..self }
    }

    /// Refuses the first index that is out of range.
    pub fn check(&self, table: &[usize], indices: &[Tensor]) -> Result<()> {
        for (index, dims) in indices.iter().zip(&self.addressed) {
            let bounds = self.bounds(&table[dims.clone()]);
            let (walk, values) =
                (Walk::new(index.shape(), &[index.strides()]), index.read::<i64>());
            let mut stray = None;
            walk.runs(0..walk.len(), |offsets, len| {
                let (run, step) = (&values[offsets[0]..], walk.steps()[0]);
                let mut run = (0..if step == 0 { 1 } else { len }).map(|i| run[i * step]);
                stray = stray.or_else(|| run.find(|&value| bounds.place(value).is_none()));
            });
            if let Some(value) = stray {
                return Err(self.out_of_range(value, table, dims));
            }
        }
        Ok(())
    }

    /// The error of a kernel that met an index out of range.
    #[cold]
    pub(super) fn failure(&self, table: &[usize], indices: &[Tensor]) -> Error {
        let changed = || error!(Index: "{}: the index changed while it was in use", self.op);
        self.check(table, indices).err().unwrap_or_else(changed)
    }

    #[cold]
    fn out_of_range(&self, value: i64, table: &[usize], dims: &Range<usize>) -> Error {
        let size: usize = table[dims.clone()].iter().product();
        let place = match dims.len() {
            1 => format!("dimension {} with size {size}", dims.start),
            _ => format!("a tensor of {size} elements"),
        };
        let hint = if value < 0 && !self.wraps { "; it takes no negative indices" } else { "" };
        error!(Index: "{}: index {value} is out of bounds for {place}{hint}", self.op)
    }

    fn bounds(&self, sizes: &[usize]) -> Bounds {
        let size = sizes.iter().product();
        Bounds { size, added_to_negatives: if self.wraps { size as i64 } else { 0 } }
    }

    /// Resolves a selection that is not empty. `selected` holds the strides of the other side.
    pub(super) fn route(
        &self,
        table: &Tensor,
        indices: &[Tensor],
        selected: &[usize],
    ) -> Result<Route> {
        let dims = &self.addressed[0];
        let (index, bounds, scale) = match (indices, single_stride(table, dims)) {
            ([index], Some(scale)) => {
                (index.clone(), self.bounds(&table.shape()[dims.clone()]), scale)
            }
            _ => (self.offsets(table, indices)?, self.bounds(&[i64::MAX as usize]), 1),
        };
        let mut in_index: Dims = smallvec![0; self.shape.len()];
        in_index[self.block.clone()]
            .copy_from_slice(&index.strides_for(&self.shape[self.block.clone()]));
        let in_table: Dims =
            self.follows.iter().map(|dim| dim.map_or(0, |dim| table.strides()[dim])).collect();

        let (mut row_dim, mut width, mut steps) = (self.shape.len(), 1, (1, 1));
        for dim in (0..self.shape.len()).rev() {
            let strides = (selected[dim], in_table[dim]);
            if self.shape[dim] > 1 {
                if in_index[dim] != 0 || width > 1 && strides != (steps.0 * width, steps.1 * width)
                {
                    break;
                }
                steps = if width == 1 { strides } else { steps };
                width *= self.shape[dim];
            }
            row_dim = dim;
        }
        let strides = [selected, &in_table, &in_index].map(|strides| &strides[..row_dim]);
        let walk = Walk::in_order(&self.shape[..row_dim], &strides);
        let (selected_step, table_step) = steps;
        Ok(Route { walk, index, bounds, scale, width, row_dim, selected_step, table_step })
    }

    /// Sums the offsets into `table` that the indices stand for.
    fn offsets(&self, table: &Tensor, indices: &[Tensor]) -> Result<Tensor> {
        let shape = &self.shape[self.block.clone()];
        let mut sums = Buffer::<i64>::zeroed(layout::count(shape)?)?;
        for (index, dims) in indices.iter().zip(&self.addressed) {
            let (sizes, strides) = (&table.shape()[dims.clone()], &table.strides()[dims.clone()]);
            let (bounds, scale) = (self.bounds(sizes), single_stride(table, dims));
            let offset = |mut place: usize| match scale {
                Some(scale) => place * scale,
                None => sizes.iter().zip(strides).rev().fold(0, |offset, (size, stride)| {
                    let coordinate = place % size;
                    place /= size;
                    offset + coordinate * stride
                }),
            };
            let walk = Walk::in_order(shape, &[&index.strides_for(shape)]);
            let (values, step) = (index.read::<i64>(), walk.steps()[0]);
            let (mut done, mut stray) = (0, None);
            walk.runs(0..walk.len(), |offsets, len| {
                for (i, sum) in sums[done..done + len].iter_mut().enumerate() {
                    let value = values[offsets[0] + i * step];
                    match bounds.place(value) {
                        Some(place) => *sum += offset(place) as i64,
                        None => stray = stray.or(Some(value)),
                    }
                }
                done += len;
            });
            if let Some(value) = stray {
                return Err(self.out_of_range(value, table.shape(), dims));
            }
        }
        Ok(sums.into_tensor(shape))
    }
}

/// The stride of the dimensions `dims` taken as one, if they can be.
pub(crate) fn single_stride(tensor: &Tensor, dims: &Range<usize>) -> Option<usize> {
    let (shape, strides) = (tensor.shape(), tensor.strides());
    let mut dims = dims.clone().rev().filter(|&dim| shape[dim] != 1);
    let Some(last) = dims.next() else { return Some(1) };
    let extend = |span, dim: usize| (strides[dim] == span).then(|| span * shape[dim]);
    dims.try_fold(strides[last] * shape[last], extend).map(|_| strides[last])
}
