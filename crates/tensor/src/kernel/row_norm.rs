//! Normalising each row of a matrix, then scaling and shifting each column.

use tensorwood_base::{Result, dispatch};

use super::reduce::sum_rows;
use crate::{Buffer, Float, kernel};

/// Elements in one thread's piece of work.
const PIECE: usize = 1 << 14;
/// Rows whose statistics are found together, so that their latencies overlap.
const BATCH: usize = 8;

/// Layer normalisation if rows are `centred`, or else RMS normalisation. No slice is empty.
pub(crate) struct RowNorm<'a, T> {
    pub input: &'a [T],
    /// One for each column.
    pub weight: &'a [T],
    pub centred: bool,
}

impl<T: Float> RowNorm<'_, T> {
    /// The result, and for each row its centre and the reciprocal of its deviation.
    pub fn forward(&self, bias: &[T], eps: f64) -> Result<(Buffer<T>, Buffer<T>)> {
        let width = self.weight.len();
        let mut out = Buffer::new(self.input.len())?;
        let mut statistics = Buffer::new(2 * (self.input.len() / width))?;
        let (cpu, rows) = (kernel::cpu(self.input.len() / 3)?, PIECE.div_ceil(width));
        let pieces = self.input.chunks(rows * width).zip(out.chunks_mut(rows * width));
        cpu.for_each(pieces.zip(statistics.chunks_mut(2 * rows)), |((input, out), statistics)| {
            dispatch!(cpu.level(), _simd => {
                let batches = input.chunks(BATCH * width).zip(out.chunks_mut(BATCH * width));
                for ((input, out), statistics) in batches.zip(statistics.chunks_mut(2 * BATCH)) {
                    self.normalize(input, bias, eps, out, statistics.as_chunks_mut().0);
                }
            });
        })?;
        Ok((out, statistics))
    }

    #[inline(always)]
    fn normalize(
        &self,
        input: &[T],
        bias: &[T],
        eps: f64,
        out: &mut [T],
        statistics: &mut [[T; 2]],
    ) {
        let width = self.weight.len();
        let (share, row) = (1.0 / width as f64, |index: usize| &input[index * width..][..width]);
        for (index, [centre, _]) in statistics.iter_mut().enumerate() {
            let sum = if self.centred { sum_rows([row(index)], |[x]| x) } else { 0.0 };
            *centre = T::of(sum * share);
        }
        for (index, &mut [centre, ref mut scale]) in statistics.iter_mut().enumerate() {
            let squares = sum_rows([row(index)], |[x]| (x - centre) * (x - centre));
            *scale = T::of(1.0 / (squares * share + eps).sqrt());
        }
        for (index, &[centre, scale]) in statistics.iter().enumerate() {
            let (row, out) = (row(index), &mut out[index * width..][..width]);
            for ((out, &x), (&weight, &bias)) in
                out.iter_mut().zip(row).zip(self.weight.iter().zip(bias))
            {
                *out = ((x - centre) * scale).mul_add(weight, bias);
            }
        }
    }

    /// The gradients of the input, the weight and the bias.
    pub fn backward(&self, grad: &[T], statistics: &[T]) -> Result<[Buffer<T>; 3]> {
        let (width, statistics) = (self.weight.len(), statistics.as_chunks::<2>().0);
        let (cpu, rows) = (kernel::cpu(self.input.len() / 2)?, (PIECE / width).clamp(32, 256));
        let mut out = Buffer::new(self.input.len())?;
        let mut parts = Buffer::<T>::zeroed(statistics.len().div_ceil(rows) * 2 * width)?;
        let pieces = out.chunks_mut(rows * width).zip(parts.chunks_mut(2 * width)).enumerate();
        cpu.for_each(pieces, |(piece, (out, parts))| {
            let (weights, biases) = parts.split_at_mut(width);
            dispatch!(cpu.level(), _simd => {
                for (batch, out) in out.chunks_mut(BATCH * width).enumerate() {
                    let first = piece * rows + batch * BATCH;
                    let (input, grad) = (&self.input[first * width..], &grad[first * width..]);
                    self.differentiate(input, grad, &statistics[first..], out, weights, biases);
                }
            });
        })?;
        let mut totals = Buffer::<f64>::zeroed(2 * width)?;
        for part in parts.chunks(2 * width) {
            totals.iter_mut().zip(part).for_each(|(total, part)| *total += part.widen());
        }
        let (mut weights, mut biases) = (Buffer::new(width)?, Buffer::new(width)?);
        let results = weights.iter_mut().chain(biases.iter_mut());
        results.zip(totals.iter()).for_each(|(result, &total)| *result = T::of(total));
        Ok([out, weights, biases])
    }

    #[inline(always)]
    fn differentiate(
        &self,
        input: &[T],
        grad: &[T],
        statistics: &[[T; 2]],
        out: &mut [T],
        weights: &mut [T],
        biases: &mut [T],
    ) {
        let (weight, width) = (self.weight, self.weight.len());
        let (share, count) = (1.0 / width as f64, out.len() / width);
        let rows =
            |index: usize| [&input[index * width..][..width], &grad[index * width..][..width]];
        // How the gradient of the normalised row moves with a constant, and with that row.
        let mut trends = [[T::ZERO; 2]; BATCH];
        for (index, (trend, &[centre, scale])) in
            trends[..count].iter_mut().zip(statistics).enumerate()
        {
            let [x, g] = rows(index);
            let level = if self.centred { sum_rows([g, weight], |[g, w]| g * w) } else { 0.0 };
            let slope = sum_rows([x, g, weight], |[x, g, w]| g * w * (x - centre));
            *trend = [T::of(level * share), T::of(slope * share) * scale];
        }
        let (weights, biases) = (&mut weights[..width], &mut biases[..width]);
        for (index, (&[level, slope], &[centre, scale])) in
            trends[..count].iter().zip(statistics).enumerate()
        {
            let ([x, g], out) = (rows(index), &mut out[index * width..][..width]);
            for j in 0..width {
                let (normal, g) = ((x[j] - centre) * scale, g[j]);
                out[j] = (g * weight[j] - normal.mul_add(slope, level)) * scale;
                weights[j] = g.mul_add(normal, weights[j]);
                biases[j] += g;
            }
        }
    }
}
