//! The vector loops of a reduction. They take a matrix: some outputs, and some terms of each.

use std::marker::PhantomData;

use smallvec::{SmallVec, smallvec};
use tensorwood_base::dispatch;
use tensorwood_base::simd::Level;

use super::combine::Combine;
use super::row::{BLOCK, LANES, NARROW_LANES, fold_lanes};
use crate::Element;
use crate::kernel::pack::{Axis, pack};
use crate::kernel::rows::read_ahead;

/// Rows of a matrix that are joined before their results are widened.
const BLOCK_ROWS: usize = 64;
/// Rows shorter than this are cheaper to transpose than to reduce one by one.
const SHORT_ROW: usize = 24;
/// Elements packed at a time, which stay in the first-level cache.
const PACKED: usize = 2048;

/// A part of a reduction, over elements that start at the beginning of some slice.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub outputs: Axis,
    pub terms: Axis,
    pub first_output: usize,
    pub first_term: usize,
}

/// The loops of one reduction, behind an interface that keeps their callers few.
pub(super) trait Loops<T, Total>: Sync {
    /// Merges a tile whose terms are adjacent into `totals`.
    fn along(&self, values: &[T], tile: Tile, totals: &mut [Total]);
    /// Merges a tile whose outputs are adjacent into `totals`.
    fn across(&self, values: &[T], tile: Tile, totals: &mut [Total]);
    /// Whether `across` is fast for a dense matrix of few columns.
    fn joins_rows(&self) -> bool;
}

/// Merges any tile into `totals`, packing it first if neither loop suits its layout.
pub(super) fn merge<T: Element, Total>(
    level: Level,
    loops: &dyn Loops<T, Total>,
    values: &[T],
    tile: Tile,
    totals: &mut [Total],
    scratch: &mut Vec<T>,
) {
    let Tile { outputs, terms, .. } = tile;
    let (few, long) = (outputs.len < NARROW_LANES, terms.len >= SHORT_ROW);
    if terms.step == 1 && (long || few) {
        return loops.along(values, tile, totals);
    }
    if outputs.step == 1 && (!few || !long || terms.step == outputs.len && loops.joins_rows()) {
        return loops.across(values, tile, totals);
    }
    let along = few || long && terms.step < outputs.step;
    let depth = terms.len.min(if along { PACKED } else { BLOCK_ROWS.max(PACKED / outputs.len) });
    let width = outputs.len.min(PACKED / depth);
    scratch.resize(scratch.len().max(width * depth), T::ZERO);
    for term in (0..terms.len).step_by(depth) {
        for (totals, output) in totals.chunks_mut(width).zip((0..).step_by(width)) {
            let values = &values[output * outputs.step + term * terms.step..];
            let outputs = Axis { len: totals.len(), ..outputs };
            let terms = Axis { len: depth.min(terms.len - term), ..terms };
            let (first_output, first_term) = (tile.first_output + output, tile.first_term + term);
            if along {
                pack(level, values, outputs, terms, scratch, terms.len);
                let (outputs, terms) = (outputs.by(terms.len), terms.by(1));
                loops.along(scratch, Tile { outputs, terms, first_output, first_term }, totals);
            } else {
                pack(level, values, terms, outputs, scratch, outputs.len);
                let (outputs, terms) = (outputs.by(1), terms.by(outputs.len));
                loops.across(scratch, Tile { outputs, terms, first_output, first_term }, totals);
            }
        }
    }
}

/// Combines `term(value, centre of its output, position)` by `C`.
pub(super) struct Terms<'a, C, Centre, Term> {
    pub level: Level,
    pub centres: &'a [Centre],
    pub term: Term,
    pub combine: PhantomData<fn() -> C>,
}

impl<T, C, Centre, Term> Loops<T, C::Total> for Terms<'_, C, Centre, Term>
where
    T: Element,
    C: Combine,
    Centre: Copy + Sync,
    Term: Fn(T, Centre, u32) -> C::Part + Sync,
{
    fn along(&self, values: &[T], tile: Tile, totals: &mut [C::Total]) {
        let Tile { outputs, terms, first_output, first_term } = tile;
        let centres = &self.centres[first_output..];
        dispatch!(self.level, _simd => {
            for (output, (total, &centre)) in totals.iter_mut().zip(centres).enumerate() {
                let row = &values[output * outputs.step..][..terms.len];
                for (index, block) in row.chunks(BLOCK).enumerate() {
                    let part = fold::<C, T>(block, #[inline(always)] |value, position| {
                        (self.term)(value, centre, position)
                    });
                    *total = C::merge(*total, C::widen(part, first_term + index * BLOCK));
                }
            }
        });
    }

    fn across(&self, values: &[T], tile: Tile, totals: &mut [C::Total]) {
        let Tile { outputs, terms, first_output, first_term } = tile;
        let centres = &self.centres[first_output..][..outputs.len];
        let group = if outputs.len < NARROW_LANES { LANES } else { NARROW_LANES };
        let narrow = outputs.len < 2 * LANES && terms.step == outputs.len;
        if C::POSITIONS || !narrow || terms.len < 8 * group {
            return self.columns(values, terms, first_term, centres, totals);
        }
        // A group of short rows is one row that fills whole vectors.
        let groups = Axis { len: terms.len / group, step: terms.step * group };
        let mut wide = vec![C::widen(C::IDENTITY, 0); groups.step];
        self.columns(values, groups, 0, &centres.repeat(group), &mut wide);
        for row in wide.chunks(outputs.len) {
            totals.iter_mut().zip(row).for_each(|(total, &more)| *total = C::merge(*total, more));
        }
        if let len @ 1.. = terms.len % group {
            let rest = &values[groups.len * groups.step..];
            self.columns(rest, Axis { len, ..terms }, 0, centres, totals);
        }
    }

    fn joins_rows(&self) -> bool {
        !C::POSITIONS
    }
}

impl<C: Combine, Centre: Copy, Term> Terms<'_, C, Centre, Term> {
    fn columns<T: Element>(
        &self,
        values: &[T],
        rows: Axis,
        first_term: usize,
        centres: &[Centre],
        totals: &mut [C::Total],
    ) where
        Term: Fn(T, Centre, u32) -> C::Part,
    {
        let mut parts: SmallVec<[C::Part; 128]> = smallvec![C::IDENTITY; totals.len()];
        dispatch!(self.level, _simd => {
            for start in (0..rows.len).step_by(BLOCK_ROWS) {
                let block = Axis { len: BLOCK_ROWS.min(rows.len - start), ..rows };
                join_rows::<C, _, _>(&mut parts, centres, &values[start * rows.step..], block, &self.term);
                for (total, part) in totals.iter_mut().zip(parts.iter_mut()) {
                    *total = C::merge(*total, C::widen(*part, first_term + start));
                    *part = C::IDENTITY;
                }
            }
        });
    }
}

#[inline(always)]
fn join_rows<C: Combine, T: Copy, Centre: Copy>(
    parts: &mut [C::Part],
    centres: &[Centre],
    values: &[T],
    rows: Axis,
    term: &impl Fn(T, Centre, u32) -> C::Part,
) {
    let width = parts.len();
    let centres = &centres[..width];
    let row = |index: u32| &values[index as usize * rows.step..][..width];
    let (len, rest) = (rows.len as u32, rows.len as u32 % 4);
    // Four rows at a time save loads and stores of the parts.
    for i in (0..len - rest).step_by(4) {
        let (a, b, c, d) = (row(i), row(i + 1), row(i + 2), row(i + 3));
        if rows.step == width && size_of_val(a) <= 1024 {
            read_ahead(a, 0, 4 * width);
        }
        for j in 0..width {
            let upper = C::join(term(a[j], centres[j], i), term(b[j], centres[j], i + 1));
            let lower = C::join(term(c[j], centres[j], i + 2), term(d[j], centres[j], i + 3));
            parts[j] = C::join(parts[j], C::join(upper, lower));
        }
    }
    for i in len - rest..len {
        for ((part, &value), &centre) in parts.iter_mut().zip(row(i)).zip(centres) {
            *part = C::join(*part, term(value, centre, i));
        }
    }
}

#[inline(always)]
fn fold<C: Combine, T: Copy>(block: &[T], term: impl Fn(T, u32) -> C::Part) -> C::Part {
    if C::POSITIONS || C::EXACT && size_of::<T>() < 8 {
        let mut part = C::IDENTITY;
        for (position, &value) in block.iter().enumerate() {
            part = C::join(part, term(value, position as u32));
        }
        return part;
    }
    fold_lanes(
        [block],
        C::IDENTITY,
        C::join,
        #[inline(always)]
        |[value]| term(value, 0),
    )
}
