//! Sums and maps with parameters for each channel: the middle dimension of contiguous values.

use std::borrow::Cow;

use tensorwood_base::{Cpu, Result, dispatch};

use super::reduce::sum_rows;
use super::rows::Rows;
use crate::{Buffer, Float, kernel};

/// Elements in one thread's piece of work.
const PIECE: usize = 1 << 15;
/// A channel's run of fewer elements than this is treated as so many columns.
const SHORT_RUN: usize = 16;
/// Rows that are added before their sums are widened.
const BLOCK_ROWS: usize = 128;

/// The shape `[outer, count, inner]` of values that are not empty.
#[derive(Clone, Copy)]
pub(crate) struct Channels {
    pub outer: usize,
    pub count: usize,
    pub inner: usize,
}

impl Channels {
    fn cpu(self) -> Result<Cpu> {
        kernel::cpu(self.outer * self.count * self.inner / 6)
    }

    fn by_columns(self) -> bool {
        self.inner == 1 || self.inner < SHORT_RUN && self.outer > 1
    }

    /// A parameter of each channel, for each of its columns.
    fn for_columns<T: Copy>(self, values: &[T]) -> Cow<'_, [T]> {
        if self.inner == 1 {
            return values.into();
        }
        values.iter().flat_map(|&value| std::iter::repeat_n(value, self.inner)).collect()
    }

    /// Two sums for each channel, of the `terms` of the inputs' elements and the channel's centre.
    pub fn sums<T: Float, const N: usize>(
        self,
        inputs: [&[T]; N],
        centres: &[T],
        terms: impl Fn([T; N], T) -> [T; 2] + Sync,
    ) -> Result<Buffer<f64>> {
        let (cpu, Self { outer, count, inner }) = (self.cpu()?, self);
        let mut totals = Buffer::<f64>::zeroed(2 * count)?;
        let (pairs, _) = totals.as_chunks_mut::<2>();
        if self.by_columns() {
            let (centres, width) = (self.for_columns(centres), count * inner);
            let mut parts = Buffer::<T>::zeroed(outer.div_ceil(BLOCK_ROWS) * 2 * width)?;
            let blocks = PIECE.div_ceil(BLOCK_ROWS * width);
            cpu.for_each(parts.chunks_mut(blocks * 2 * width).enumerate(), |(piece, parts)| {
                dispatch!(cpu.level(), _simd => {
                    for (block, parts) in parts.chunks_mut(2 * width).enumerate() {
                        let first = (piece * blocks + block) * BLOCK_ROWS;
                        let (rows, (a, b)) = (first..outer.min(first + BLOCK_ROWS), parts.split_at_mut(width));
                        add_rows(inputs, rows, &centres, a, b, &terms);
                    }
                });
            })?;
            for (index, part) in parts.chunks(width).enumerate() {
                for column in 0..inner {
                    for (pair, part) in pairs.iter_mut().zip(part[column..].iter().step_by(inner)) {
                        pair[index % 2] += part.widen();
                    }
                }
            }
            return Ok(totals);
        }
        let (mut parts, runs) = (Buffer::<f64>::new(2 * outer * count)?, PIECE.div_ceil(inner));
        cpu.for_each(parts.as_chunks_mut::<2>().0.chunks_mut(runs).enumerate(), |(piece, parts)| {
            dispatch!(cpu.level(), _simd => {
                for (run, part) in (piece * runs..).zip(parts) {
                    let (rows, centre) = (inputs.map(|input| &input[run * inner..][..inner]), centres[run % count]);
                    *part = [sum_rows(rows, |x| terms(x, centre)[0]), sum_rows(rows, |x| terms(x, centre)[1])];
                }
            });
        })?;
        for part in parts.chunks(2 * count) {
            totals.iter_mut().zip(part).for_each(|(total, part)| *total += part);
        }
        Ok(totals)
    }

    /// What `result` makes of the inputs' elements and of their channel's parameters.
    pub fn map<T: Float, const N: usize, const P: usize>(
        self,
        inputs: [&[T]; N],
        parameters: [&[T]; P],
        result: impl Fn([T; N], [T; P]) -> T + Sync,
    ) -> Result<Buffer<T>> {
        let (cpu, Self { count, inner, .. }) = (self.cpu()?, self);
        let mut out = Buffer::new(inputs[0].len())?;
        let columns = self.by_columns().then(|| parameters.map(|values| self.for_columns(values)));
        let columns = columns.as_ref().map(|columns| columns.each_ref().map(|values| &**values));
        let len = if columns.is_some() { count * inner } else { inner };
        let runs = PIECE.div_ceil(len);
        cpu.for_each(out.chunks_mut(runs * len).enumerate(), |(piece, out)| {
            dispatch!(cpu.level(), _simd => {
                for (run, out) in (piece * runs..).zip(out.chunks_exact_mut(len)) {
                    let rows = Rows::new(inputs, run * len, len);
                    if let Some(columns) = columns {
                        let columns = Rows::new(columns, 0, len);
                        for (j, out) in (0..len).zip(&mut out[..len]) {
                            *out = result(rows.at(j), columns.at(j));
                        }
                    } else {
                        let parameters = parameters.map(|values| values[run % count]);
                        for (j, out) in (0..len).zip(&mut out[..len]) {
                            *out = result(rows.at(j), parameters);
                        }
                    }
                }
            });
        })?;
        Ok(out)
    }
}

#[inline(always)]
fn add_rows<T: Float, const N: usize>(
    inputs: [&[T]; N],
    rows: std::ops::Range<usize>,
    centres: &[T],
    firsts: &mut [T],
    seconds: &mut [T],
    terms: &impl Fn([T; N], T) -> [T; 2],
) {
    let width = centres.len();
    let (firsts, seconds) = (&mut firsts[..width], &mut seconds[..width]);
    let add = |[a, b]: [T; 2], [c, d]: [T; 2]| [a + c, b + d];
    let rest = rows.end - rows.len() % 4;
    for row in (rows.start..rest).step_by(4) {
        let (a, b) =
            (Rows::new(inputs, row * width, width), Rows::new(inputs, (row + 1) * width, width));
        let (c, d) = (
            Rows::new(inputs, (row + 2) * width, width),
            Rows::new(inputs, (row + 3) * width, width),
        );
        for j in 0..width {
            let upper = add(terms(a.at(j), centres[j]), terms(b.at(j), centres[j]));
            let lower = add(terms(c.at(j), centres[j]), terms(d.at(j), centres[j]));
            [firsts[j], seconds[j]] = add([firsts[j], seconds[j]], add(upper, lower));
        }
    }
    for row in rest..rows.end {
        let row = Rows::new(inputs, row * width, width);
        for j in 0..width {
            [firsts[j], seconds[j]] = add([firsts[j], seconds[j]], terms(row.at(j), centres[j]));
        }
    }
}
