//! Which elements of a table some index tensors select, and where those lie in memory.
//!
//! `gather`, `index_select`, `embedding`, indexing by tensors or masks and all their writing twins
//! differ only in their [`Selection`].

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smallvec::{SmallVec, smallvec};
use tensorwood_base::{Error, Result, dispatch, error};

use super::Walk;
use super::reduce::fold_lanes;
use crate::{Buffer, Dims, Tensor, kernel, layout};

/// The indices in one job.
const PIECE: usize = 1 << 13;

/// The memory that stays in cache however it is visited.
const CACHED_BYTES: usize = 1 << 18;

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
    pub size: usize,
    added_to_negatives: i64,
}

impl Bounds {
    #[inline(always)]
    pub fn place(self, index: i64) -> Option<usize> {
        if (index as usize) < self.size {
            return Some(index as usize);
        }
        std::hint::cold_path();
        let place = index.wrapping_add(self.added_to_negatives) as usize;
        (index < 0 && place < self.size).then_some(place)
    }

    /// A number that is negative unless `index` has a place. Many are tested at once by their `|`.
    #[inline(always)]
    fn margin(self, index: i64) -> i64 {
        index.wrapping_add(self.added_to_negatives) | (self.size as i64 - 1).wrapping_sub(index)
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
    /// Whether the rows are contiguous, and scattered over more memory than the cache holds.
    pub is_far: bool,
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

    /// Refuses an index that is out of range.
    pub fn check(&self, table: &[usize], indices: &[Tensor]) -> Result<()> {
        if self.shape[self.block.clone()].contains(&0) {
            return Ok(());
        }
        for (index, dims) in indices.iter().zip(&self.addressed) {
            let bounds = self.bounds(&table[dims.clone()]);
            let walk = Walk::new(index.shape(), &[index.strides()]);
            let (values, step, stray) = (index.read::<i64>(), walk.steps()[0], OnceLock::new());
            let (values, all) = (&*values, walk.len());
            let cpu = kernel::cpu(all / 4)?;
            let margin = |run: &[i64]| {
                dispatch!(cpu.level(), _simd => {
                    fold_lanes([run], 0, |a, b| a | b, #[inline(always)] |[value]| bounds.margin(value))
                })
            };
            cpu.for_each((0..all).step_by(PIECE), |first| {
                walk.runs(first..all.min(first + PIECE), |offsets, len| {
                    let run = &values[offsets[0]..][..(len - 1) * step + 1];
                    if step > 1 || margin(run) < 0 {
                        let mut run = run.iter().step_by(step.max(1));
                        if let Some(&value) = run.find(|&&value| bounds.place(value).is_none()) {
                            stray.get_or_init(|| value);
                        }
                    }
                });
            })?;
            if let Some(value) = stray.into_inner() {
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
            _ => {
                let offsets = self.offsets(table, indices)?;
                let dims = self.addressed.iter().cloned().flatten();
                let last: usize =
                    dims.map(|dim| (table.shape()[dim] - 1) * table.strides()[dim]).sum();
                (offsets, self.bounds(&[last + 1]), 1)
            }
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
        let is_far = bounds.size * scale * table.dtype().size() > CACHED_BYTES && table_step == 1;
        Ok(Route { walk, index, bounds, scale, width, row_dim, selected_step, table_step, is_far })
    }

    /// Sums the offsets into `table` that the indices stand for.
    fn offsets(&self, table: &Tensor, indices: &[Tensor]) -> Result<Tensor> {
        let shape = &self.shape[self.block.clone()];
        let mut sums = Buffer::<i64>::new(layout::count(shape)?)?;
        let readings: SmallVec<[_; 2]> = indices.iter().map(Tensor::read::<i64>).collect();
        let terms = indices.iter().zip(&readings).zip(&self.addressed);
        let terms = terms.map(|((index, values), dims)| Term {
            walk: Walk::in_order(shape, &[&index.strides_for(shape)]),
            values,
            bounds: self.bounds(&table.shape()[dims.clone()]),
            sizes: &table.shape()[dims.clone()],
            strides: &table.strides()[dims.clone()],
            scale: single_stride(table, dims),
        });
        let (terms, strayed) = (terms.collect::<Vec<_>>(), AtomicBool::new(false));
        let cpu = kernel::cpu(sums.len() * terms.len())?;
        cpu.for_each(sums.chunks_mut(PIECE).enumerate(), |(piece, sums)| {
            sums.fill(0);
            for term in &terms {
                let mut rest = &mut *sums;
                term.walk.runs(piece * PIECE..piece * PIECE + rest.len(), |offsets, len| {
                    if term.add_run(kernel::carve(&mut rest, len), offsets[0]).is_none() {
                        strayed.store(true, Relaxed);
                    }
                });
            }
        })?;
        if strayed.into_inner() {
            return Err(self.failure(table.shape(), indices));
        }
        Ok(sums.into_tensor(shape))
    }
}

/// One index's part in a sum of offsets.
struct Term<'a> {
    walk: Walk,
    values: &'a [i64],
    bounds: Bounds,
    /// Of the dimensions that it addresses, with their [`single_stride`].
    sizes: &'a [usize],
    strides: &'a [usize],
    scale: Option<usize>,
}

impl Term<'_> {
    fn add_run(&self, sums: &mut [i64], start: usize) -> Option<()> {
        let (values, step, bounds) = (&self.values[start..], self.walk.steps()[0], self.bounds);
        match (self.scale, step) {
            (Some(scale), 0) => {
                let offset = bounds.place(values[0])? * scale;
                sums.iter_mut().for_each(|sum| *sum += offset as i64);
            }
            (Some(scale), 1) => {
                for (sum, &value) in sums.iter_mut().zip(values) {
                    *sum += (bounds.place(value)? * scale) as i64;
                }
            }
            _ => {
                for (i, sum) in sums.iter_mut().enumerate() {
                    let mut rest = bounds.place(values[i * step])?;
                    for (size, stride) in self.sizes.iter().zip(self.strides).skip(1).rev() {
                        *sum += (rest % size * stride) as i64;
                        rest /= size;
                    }
                    *sum += self.strides.first().map_or(0, |stride| rest * stride) as i64;
                }
            }
        }
        Some(())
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
