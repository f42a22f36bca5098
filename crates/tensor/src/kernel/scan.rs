//! Running totals along a dimension. Every loop takes a line's steps in order, so they all agree.

use std::marker::PhantomData;

use tensorwood_base::Result;

use super::lines::{LineKernel, NARROW, WIDTH, map_lines};
use super::reduce::Combine;
use crate::{Buffer, Element, Tensor, kernel};

/// Elements in one thread's piece of work.
const PIECE: usize = 1 << 14;
/// Lines that take their steps in turn, since each step waits for the one before it.
const TOGETHER: usize = 4;
/// Shorter lines go through panels.
const SHORT: usize = 12;

/// Running totals by `C`, which are kept in its precision.
pub(crate) struct Scan<C> {
    backwards: bool,
    combine: PhantomData<fn() -> C>,
}

impl<C: Combine<Part: Element>> Scan<C> {
    pub fn new(backwards: bool) -> Self {
        Self { backwards, combine: PhantomData }
    }

    /// The untracked totals of `input`, as `T`.
    pub fn along<T: Element>(&self, input: &Tensor, dim: usize) -> Result<Tensor> {
        let (outer, len, inner) = kernel::lanes(input.shape(), dim);
        if inner >= NARROW || len < SHORT || outer * inner <= 1 {
            return map_lines::<T, _, 1>(self, [input], dim);
        }
        let (values, mut out) = (input.values::<T>()?, Buffer::new(input.numel())?);
        let matrix = len * inner;
        let size = matrix * (PIECE / matrix).max(1).next_multiple_of(TOGETHER.div_ceil(inner));
        let pieces = values.chunks(size).zip(out.chunks_mut(size));
        kernel::cpu(values.len() / 2)?.for_each(pieces, |(values, out)| {
            let lines = values.len() / len;
            let start =
                |line| if inner == 1 { line * len } else { line / inner * matrix + line % inner };
            for first in (0..lines).step_by(TOGETHER) {
                // The last line stands in for any that are missing.
                let starts = std::array::from_fn(|index| start((first + index).min(lines - 1)));
                self.together(values, out, starts, len, inner);
            }
        })?;
        Ok(out.into_tensor(input.shape()))
    }

    #[inline(always)]
    fn together<T: Element>(
        &self,
        values: &[T],
        out: &mut [T],
        starts: [usize; TOGETHER],
        len: usize,
        step: usize,
    ) {
        let (mut totals, out) = ([C::IDENTITY; TOGETHER], &mut out[..values.len()]);
        let advance = |index: usize| {
            for (total, start) in totals.iter_mut().zip(starts) {
                let at = start + index * step;
                out[at] = Self::advance(total, values[at]);
            }
        };
        if self.backwards { (0..len).rev().for_each(advance) } else { (0..len).for_each(advance) }
    }

    #[inline(always)]
    fn advance<T: Element>(total: &mut C::Part, value: T) -> T {
        *total = C::join(*total, value.cast());
        total.cast()
    }
}

impl<T: Element, C: Combine<Part: Element>> LineKernel<T, 1> for Scan<C> {
    const LONG: usize = SHORT;
    const PICOSECONDS: usize = 700;

    #[inline(always)]
    fn line(&self, [line]: [&[T]; 1], out: &mut [T]) {
        let (mut total, pairs) = (C::IDENTITY, out.iter_mut().zip(line));
        let step = |(out, &value): (&mut T, &T)| *out = Self::advance(&mut total, value);
        if self.backwards { pairs.rev().for_each(step) } else { pairs.for_each(step) }
    }

    #[inline(always)]
    fn panel(&self, [panel]: [&mut [T]; 1], width: usize) {
        let (totals, len) = (&mut [C::IDENTITY; WIDTH][..width], panel.len() / width);
        for index in 0..len {
            let index = if self.backwards { len - 1 - index } else { index };
            for (value, total) in panel[index * width..][..width].iter_mut().zip(&mut *totals) {
                *value = Self::advance(total, *value);
            }
        }
    }
}
