//! The loops of softmax, its logarithm and their derivatives.

use tensorwood_expr::math;

use super::lines::{LineKernel, WIDTH};
use super::reduce::{fold_lanes, greater, sum_rows};
use super::rows::Rows;
use crate::Float;

/// Rows of a panel that are added before their sums are widened.
const BLOCK_ROWS: usize = 128;

/// Softmax, or its logarithm.
pub(crate) struct Softmax {
    pub log: bool,
}

impl<T: Float> LineKernel<T, 1> for Softmax {
    const LONG: usize = 64;
    const PICOSECONDS: usize = 200 * size_of::<T>();

    #[inline(always)]
    fn line(&self, [line]: [&[T]; 1], out: &mut [T]) {
        // A NaN may be passed over here, as it reaches every result through the sum.
        let most = fold_lanes([line], -T::INFINITY, |a, b| greater(a, b), |[x]| x);
        exponentials(line, most, out);
        let sum = sum_rows([out], |[x]| x);
        if self.log {
            let shift = math::ln(T::of(sum));
            out.iter_mut().zip(line).for_each(|(out, &x)| *out = x - most - shift);
        } else {
            let scale = T::of(1.0 / sum);
            out.iter_mut().for_each(|out| *out *= scale);
        }
    }

    #[inline(always)]
    fn panel(&self, [panel]: [&mut [T]; 1], width: usize) {
        let columns = &mut [-T::INFINITY; WIDTH][..width];
        // Adding zero keeps the compiler from masked stores, which are very slow on AMD's CPUs.
        for row in panel.chunks_exact(width) {
            columns.iter_mut().zip(row).for_each(|(most, &x)| *most = greater(x, *most) + T::ZERO);
        }
        update(panel, columns, |x, most| x - most);
        if self.log {
            sum_columns(
                [panel],
                columns,
                #[inline(always)]
                |[x]| math::exp(x),
            );
            for sum in columns.iter_mut() {
                *sum = math::ln(*sum);
            }
            update(panel, columns, |x, shift| x - shift);
        } else {
            for x in panel.iter_mut() {
                *x = math::exp(*x);
            }
            sum_columns([panel], columns, |[x]| x);
            columns.iter_mut().for_each(|sum| *sum = T::of(1.0) / *sum);
            update(panel, columns, |x, scale| x * scale);
        }
    }
}

/// The gradient of softmax's input, from that of its result and the result.
pub(crate) struct SoftmaxSlope;

impl<T: Float> LineKernel<T, 2> for SoftmaxSlope {
    const LONG: usize = 32;
    const PICOSECONDS: usize = 100 * size_of::<T>();

    #[inline(always)]
    fn line(&self, [grad, result]: [&[T]; 2], out: &mut [T]) {
        let mean = T::of(sum_rows([grad, result], |[g, y]| g * y));
        for ((out, &g), &y) in out.iter_mut().zip(grad).zip(result) {
            *out = y * (g - mean);
        }
    }

    #[inline(always)]
    fn panel(&self, [grad, result]: [&mut [T]; 2], width: usize) {
        let means = &mut [T::ZERO; WIDTH][..width];
        sum_columns([grad, result], means, |[g, y]| g * y);
        update_with(grad, result, means, |g, y, mean| y * (g - mean));
    }
}

/// The same for the logarithm of softmax.
pub(crate) struct LogSoftmaxSlope;

impl<T: Float> LineKernel<T, 2> for LogSoftmaxSlope {
    const LONG: usize = 64;
    const PICOSECONDS: usize = 200 * size_of::<T>();

    #[inline(always)]
    fn line(&self, [grad, result]: [&[T]; 2], out: &mut [T]) {
        let sum = T::of(sum_rows([grad], |[g]| g));
        exponentials(result, T::ZERO, out);
        out.iter_mut().zip(grad).for_each(|(out, &g)| *out = g - *out * sum);
    }

    #[inline(always)]
    fn panel(&self, [grad, result]: [&mut [T]; 2], width: usize) {
        let sums = &mut [T::ZERO; WIDTH][..width];
        sum_columns([grad], sums, |[g]| g);
        for y in result.iter_mut() {
            *y = math::exp(*y);
        }
        update_with(grad, result, sums, |g, y, sum| g - y * sum);
    }
}

/// Sets `out` to `exp(line - shift)`. A ragged end is done as a vector that overlaps the one before.
#[inline(always)]
pub(crate) fn exponentials<T: Float>(line: &[T], shift: T, out: &mut [T]) {
    const VECTOR: usize = 8;
    let len = line.len();
    let whole = if len < VECTOR { len } else { len - len % VECTOR };
    for part in [0..whole, if whole < len { len - VECTOR..len } else { 0..0 }] {
        for (out, &x) in out[part.clone()].iter_mut().zip(&line[part]) {
            *out = math::exp(x - shift);
        }
    }
}

/// Sets `sums` to the sum, in each column, of the terms that `term` makes of the panels.
#[inline(always)]
fn sum_columns<T: Float, const N: usize>(
    panels: [&[T]; N],
    sums: &mut [T],
    term: impl Fn([T; N]) -> T,
) {
    let (width, len) = (sums.len(), panels[0].len());
    let block = BLOCK_ROWS * width;
    let mut totals = vec![0.0; if len > block { width } else { 0 }];
    for first in (0..len).step_by(block) {
        sums.fill(T::ZERO);
        for start in (first..len.min(first + block)).step_by(width) {
            let rows = Rows::new(panels, start, width);
            for (j, sum) in sums.iter_mut().enumerate() {
                *sum += term(rows.at(j));
            }
        }
        totals.iter_mut().zip(&*sums).for_each(|(total, sum)| *total += sum.widen());
    }
    sums.iter_mut().zip(totals).for_each(|(sum, total)| *sum = T::of(total));
}

#[inline(always)]
fn update<T: Copy>(panel: &mut [T], columns: &[T], new: impl Fn(T, T) -> T) {
    for row in panel.chunks_exact_mut(columns.len()) {
        row.iter_mut().zip(columns).for_each(|(x, &column)| *x = new(*x, column));
    }
}

#[inline(always)]
fn update_with<T: Copy>(panel: &mut [T], other: &[T], columns: &[T], new: impl Fn(T, T, T) -> T) {
    let width = columns.len();
    for (row, other) in panel.chunks_exact_mut(width).zip(other.chunks_exact(width)) {
        for ((x, &y), &column) in row.iter_mut().zip(other).zip(columns) {
            *x = new(*x, y, column);
        }
    }
}
