//! Copying selected elements out of a table.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tensorwood_base::Result;
use tensorwood_base::simd::prefetch;

use super::rows::read_ahead_if_short;
use super::selection::{Route, Selection};
use crate::{Buffer, Element, Tensor, kernel, layout, with_bits};

/// The elements in one job.
const PIECE: usize = 1 << 14;

/// How many rows ahead memory is asked for.
pub(crate) const AHEAD: usize = 16;

/// The selected elements of `table`, contiguous and untracked.
pub(crate) fn take(table: &Tensor, selection: &Selection, indices: &[Tensor]) -> Result<Tensor> {
    with_bits!(table.dtype(), T => take_bits::<T>(table, selection, indices))
}

fn take_bits<T: Element>(
    table: &Tensor,
    selection: &Selection,
    indices: &[Tensor],
) -> Result<Tensor> {
    let mut out = Buffer::<T>::new(layout::count(&selection.shape)?)?;
    let strides = layout::contiguous_strides(&selection.shape);
    if out.is_empty() {
        selection.check(table.shape(), indices)?;
    } else {
        let route = selection.route(table, indices, &strides)?;
        let (rows, strayed) = (PIECE.div_ceil(route.width), AtomicBool::new(false));
        let cpu = kernel::cpu(route.walk.len() + out.len() / 4)?;
        let (elements, index) = (table.read::<T>(), route.index.read::<i64>());
        let (elements, index) = (&*elements, &*index);
        cpu.for_each(out.chunks_mut(rows * route.width).enumerate(), |(piece, out)| {
            let first = piece * rows;
            route.walk.runs(first..first + out.len() / route.width, |offsets, len| {
                let out = &mut out[offsets[0] - first * route.width..][..len * route.width];
                let table = elements.get(offsets[1]..).unwrap_or_default();
                if take_run(&route, out, table, &index[offsets[2]..]).is_none() {
                    strayed.store(true, Relaxed);
                }
            });
        })?;
        if strayed.into_inner() {
            return Err(selection.failure(table.shape(), indices));
        }
    }
    Ok(out.into_dtype(table.dtype(), &selection.shape).moved_from(table))
}

/// Fills `out` with rows, unless an index is out of range.
#[inline]
fn take_run<T: Copy>(route: &Route, out: &mut [T], table: &[T], index: &[i64]) -> Option<()> {
    let &Route { bounds, scale, width, table_step, is_far, .. } = route;
    let (row_step, index_step) = (route.walk.steps()[1], route.walk.steps()[2]);
    if (width, index_step, row_step, scale) == (1, 1, 0, 1) {
        let lane = table.get(..bounds.size)?;
        read_ahead_if_short(lane);
        for (out, &index) in out.iter_mut().zip(index) {
            *out = lane[bounds.place(index)?];
        }
        return Some(());
    }
    if (width, index_step) == (1, 1) {
        for (i, (out, &index)) in out.iter_mut().zip(index).enumerate() {
            *out = table[i * row_step + bounds.place(index)? * scale];
        }
        return Some(());
    }
    for (i, row) in out.chunks_exact_mut(width).enumerate() {
        if is_far && let Some(&coming) = index.get((i + AHEAD) * index_step) {
            prefetch_row(table, (coming as usize).wrapping_mul(scale), width);
        }
        let source = &table[i * row_step + bounds.place(index[i * index_step])? * scale..];
        if table_step == 1 {
            copy_row(row, source);
        } else {
            row.iter_mut().enumerate().for_each(|(j, out)| *out = source[j * table_step]);
        }
    }
    Some(())
}

/// Asks for the start of a row; the hardware follows the rest.
#[inline(always)]
pub(crate) fn prefetch_row<T>(table: &[T], start: usize, width: usize) {
    let line = 64 / size_of::<T>();
    let last = (width - 1).min(12 * line);
    (0..last.div_ceil(line)).for_each(|i| prefetch(table, start.wrapping_add(i * line)));
    prefetch(table, start.wrapping_add(last));
}

/// Fills `row` from the start of `source`. A short row takes two overlapping moves, which cost less
/// than a call to `memcpy`.
#[inline(always)]
pub(crate) fn copy_row<T: Copy>(row: &mut [T], source: &[T]) {
    #[inline(always)]
    fn both_ends<T: Copy, const N: usize>(row: &mut [T], source: &[T]) {
        let tail = row.len() - N;
        row[..N].copy_from_slice(&source[..N]);
        row[tail..][..N].copy_from_slice(&source[tail..][..N]);
    }

    let source = &source[..row.len()];
    match row.len() {
        1 => row[0] = source[0],
        2..4 => both_ends::<T, 2>(row, source),
        4..8 => both_ends::<T, 4>(row, source),
        8..=16 => both_ends::<T, 8>(row, source),
        _ => row.copy_from_slice(source),
    }
}
