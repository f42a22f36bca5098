//! Writing to selected elements of a table.
//!
//! Each thread owns a part of the table, and applies that part's updates in row-major order. So
//! sums do not depend on the thread count, and of several writes to one place the last stays.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tensorwood_base::Result;

use super::rows::read_ahead_if_short;
use super::selection::{Bounds, Route, Selection};
use super::take::{AHEAD, prefetch_row};
use crate::{DType, Element, Tensor, kernel, layout, with_bits};

/// The narrowest row that pays for a thread's skipping the rows of the others.
const WORTH_SKIPPING: usize = 16;

/// What becomes of an element and the value that is put there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Combine {
    Replace,
    Add,
    Multiply,
    Max,
    Min,
}

/// Combines `source`, which has the table's dtype and broadcasts to the selection, into `table`.
/// An index out of range is an error that may leave part of the work done.
pub(crate) fn put(
    table: &Tensor,
    selection: &Selection,
    indices: &[Tensor],
    source: &Tensor,
    combine: Combine,
) -> Result<()> {
    let source = &source.movable_into(table)?;
    let job = Job { table, selection, indices, source };
    match (combine, table.dtype()) {
        (Combine::Replace, dtype) => with_bits!(dtype, T => job.run(|_, new: T| new)),
        (Combine::Add, DType::F32) => job.run(|old: f32, new| old + new),
        (Combine::Add, DType::F64) => job.run(|old: f64, new| old + new),
        (Combine::Add, DType::I64) => job.run(i64::wrapping_add),
        (Combine::Multiply, DType::F64) => job.run(|old: f64, new| old * new),
        (Combine::Multiply, DType::I64) => job.run(i64::wrapping_mul),
        (Combine::Max, DType::F32) => job.run(greater::<f32>),
        (Combine::Max, DType::F64) => job.run(greater::<f64>),
        (Combine::Max, DType::I64) => job.run(i64::max),
        (Combine::Min, DType::F32) => job.run(lesser::<f32>),
        (Combine::Min, DType::F64) => job.run(lesser::<f64>),
        (Combine::Min, DType::I64) => job.run(i64::min),
        (_, dtype) => {
            let wide = if dtype.is_float() { DType::F64 } else { DType::I64 };
            let (table, source) = (table.detach(), source.detach().to(wide)?);
            let result = table.to(wide)?;
            put(&result, selection, indices, &source, combine)?;
            table.copy_(&result)
        }
    }
}

fn greater<T: PartialOrd>(old: T, new: T) -> T {
    select_unpredictable((new > old) | new.partial_cmp(&new).is_none(), new, old)
}

fn lesser<T: PartialOrd>(old: T, new: T) -> T {
    select_unpredictable((new < old) | new.partial_cmp(&new).is_none(), new, old)
}

struct Job<'a> {
    table: &'a Tensor,
    selection: &'a Selection,
    indices: &'a [Tensor],
    source: &'a Tensor,
}

/// How the table's memory is cut among threads.
struct Cut {
    /// The elements in each part.
    len: usize,
    /// The rows that go to each part, if they are consecutive.
    rows: Option<usize>,
}

impl Job<'_> {
    fn run<T: Element>(&self, combine: impl Fn(T, T) -> T + Sync) -> Result<()> {
        let &Self { table, selection, indices, source } = self;
        let count = layout::count(&selection.shape)?;
        if count == 0 || table.numel() == 0 {
            return selection.check(table.shape(), indices);
        }
        let source = source.apart_from(table)?;
        let mut route = selection.route(table, indices, &source.strides_for(&selection.shape))?;
        route.index = route.index.apart_from(table)?;
        let cpu = kernel::cpu(route.walk.len() + count / 4)?;
        let (cut, strayed) = (self.cut(&route, cpu.threads()), AtomicBool::new(false));
        {
            let mut elements = table.write::<T>(&[&source, &route.index])?;
            let (source, index) = (source.read::<T>(), route.index.read::<i64>());
            let (source, index, all) = (&*source, &*index, route.walk.len());
            cpu.for_each(elements.chunks_mut(cut.len).enumerate(), |(number, part)| {
                let own = |rows| number * rows..all.min((number + 1) * rows);
                let rows: Range<usize> = cut.rows.map_or(0..all, own);
                route.walk.runs(rows, |offsets, len| {
                    let (source, index) = (&source[offsets[0]..], &index[offsets[2]..]);
                    let start = offsets[1].wrapping_sub(number * cut.len);
                    if put_run(&route, part, start, source, index, len, &combine).is_none() {
                        strayed.store(true, Relaxed);
                    }
                });
            })?;
        }
        if strayed.into_inner() { Err(selection.failure(table.shape(), indices)) } else { Ok(()) }
    }

    /// Cuts across the table's outermost dimension, where that lets threads share the work.
    fn cut(&self, route: &Route, threads: usize) -> Cut {
        let whole = Cut { len: usize::MAX, rows: None };
        let (shape, strides, selection) =
            (self.table.shape(), self.table.strides(), self.selection);
        let dims = (0..shape.len()).filter(|&dim| shape[dim] > 1);
        let Some(outer) = dims.clone().max_by_key(|&dim| strides[dim]).filter(|_| threads > 1)
        else {
            return whole;
        };
        let reach = dims.filter(|&dim| dim != outer).map(|dim| (shape[dim] - 1) * strides[dim]);
        let follower = selection.follows.iter().position(|&dim| dim == Some(outer));
        if reach.sum::<usize>() >= strides[outer] || follower >= Some(route.row_dim) {
            return whole;
        }
        match follower {
            Some(dim) if selection.shape[..dim].iter().all(|&size| size == 1) => {
                let slices = selection.shape[dim].div_ceil(4 * threads);
                let rows = route.walk.len() / selection.shape[dim] * slices;
                Cut { len: slices * strides[outer], rows: Some(rows) }
            }
            _ if route.width < WORTH_SKIPPING => whole,
            _ => Cut { len: shape[outer].div_ceil(threads) * strides[outer], rows: None },
        }
    }
}

/// Applies those of `len` rows that fall in `part`, unless an index is out of range. `start` is
/// relative to the part, and wraps below it.
#[inline]
fn put_run<T: Copy>(
    route: &Route,
    part: &mut [T],
    start: usize,
    source: &[T],
    index: &[i64],
    len: usize,
    combine: &impl Fn(T, T) -> T,
) -> Option<()> {
    let &Route { bounds, scale, width, selected_step, table_step, is_far, .. } = route;
    let steps = route.walk.steps();
    let (source_step, row_step, index_step) = (steps[0], steps[1], steps[2]);
    if (width, index_step, row_step, scale, source_step) == (1, 1, 0, 1, 1) {
        let lane = &mut part[start..][..bounds.size];
        read_ahead_if_short(lane);
        return put_in_lane(lane, bounds, &index[..len], source, combine);
    }
    if (width, index_step) == (1, 1) {
        for (i, &index) in index[..len].iter().enumerate() {
            let cell = &mut part[start + i * row_step + bounds.place(index)? * scale];
            *cell = combine(*cell, source[i * source_step]);
        }
        return Some(());
    }
    for i in 0..len {
        if is_far && let Some(&coming) = index.get((i + AHEAD) * index_step) {
            let offset = start.wrapping_add((coming as usize).wrapping_mul(scale));
            if offset < part.len() {
                prefetch_row(part, offset, width);
                prefetch_row(source, (i + AHEAD) * source_step, width);
            }
        }
        let offset = i * row_step + bounds.place(index[i * index_step])? * scale;
        let Some(row @ [_, ..]) = part.get_mut(start.wrapping_add(offset)..) else { continue };
        let source = &source[i * source_step..];
        match (width, table_step, selected_step) {
            (1, ..) => row[0] = combine(row[0], source[0]),
            (_, 1, 1) => {
                let pairs = row[..width].iter_mut().zip(source);
                pairs.for_each(|(cell, &new)| *cell = combine(*cell, new));
            }
            (_, 1, 0) => row[..width].iter_mut().for_each(|cell| *cell = combine(*cell, source[0])),
            _ => (0..width).for_each(|j| {
                row[j * table_step] = combine(row[j * table_step], source[j * selected_step]);
            }),
        }
    }
    Some(())
}

/// A function of its own, so that this tight loop keeps its variables in registers.
#[inline(never)]
fn put_in_lane<T: Copy>(
    lane: &mut [T],
    bounds: Bounds,
    index: &[i64],
    source: &[T],
    combine: &impl Fn(T, T) -> T,
) -> Option<()> {
    let lane = &mut lane[..bounds.size];
    for (&index, &new) in index.iter().zip(source) {
        let cell = &mut lane[bounds.place(index)?];
        *cell = combine(*cell, new);
    }
    Some(())
}
