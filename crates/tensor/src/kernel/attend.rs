//! Attention without its whole matrix of weights, which are made for a few queries at a time, and
//! made again for the gradients.
//!
//! Weights have a row for each key and a column for each query. So the softmax has a query in each
//! vector lane, and needs no sums across lanes.

use tensorwood_base::{Cpu, Result, dispatch};

use super::gemm::{Factor, Matrices, Product, Start};
use super::lines::LineKernel;
use super::pack::{Axis, pack};
use super::softmax::{Softmax, SoftmaxSlope};
use crate::{Buffer, layout};

/// The queries whose weights are held at once.
pub const QUERIES: usize = 64;

/// One head of attention.
pub struct Head<'a, T> {
    /// `queries` by `features`.
    pub query: Matrices<'a, T>,
    /// `keys` by `features`.
    pub key: Matrices<'a, T>,
    /// `keys` by `outputs`.
    pub value: Matrices<'a, T>,
    /// `queries` by `keys`, added to the scores.
    pub mask: Option<Matrices<'a, T>>,
    /// `[queries, keys, features, outputs]`, none of them 0.
    pub sizes: [usize; 4],
    /// What the products of queries and keys are multiplied by.
    pub scale: T,
    /// Whether a query sees only the keys up to its own position.
    pub causal: bool,
}

/// A matrix that starts somewhere in memory, and its strides.
type Part<'a, T> = (&'a [T], [usize; 2]);

fn rows_from<T>(matrix: Matrices<'_, T>, first: usize) -> Part<'_, T> {
    (&matrix.values[first * matrix.strides[0]..], [matrix.strides[0], matrix.strides[1]])
}

fn transposed<T>((values, [down, across]): Part<'_, T>) -> Part<'_, T> {
    (values, [across, down])
}

/// Writes `start + a @ b`, of sizes `[m, k, n]`, in rows `pitch` apart.
fn multiply<T: Factor>(
    cpu: Cpu,
    [m, depth, n]: [usize; 3],
    [a, b]: [Part<T>; 2],
    start: Start<T>,
    (out, pitch): (&mut [T], usize),
) -> Result<()> {
    let (a, b) = (Matrices::new(a.0, &a.1), Matrices::new(b.0, &b.1));
    Product { shape: &[m, n], depth, a, b, start }.write(cpu, out, &[pitch, 1])
}

/// The length of a row of weights, in whole vectors.
fn pitch(queries: usize) -> usize {
    queries.next_multiple_of(8)
}

/// Room for rows with a column for each query, then zeros.
fn room<T: Factor>(rows: usize, queries: usize) -> Result<Buffer<T>> {
    let len = layout::count(&[rows, pitch(queries)])?;
    if pitch(queries) == queries { Buffer::new(len) } else { Buffer::zeroed(len) }
}

impl<T: Factor> Head<'_, T> {
    /// Writes the contiguous outputs of up to [`QUERIES`] queries, from `first` on.
    pub fn output(&self, cpu: Cpu, first: usize, out: &mut [T]) -> Result<()> {
        let (weights, [keys, queries]) = self.weights(cpu, first)?;
        let factors = [(&*weights, [1, pitch(queries)]), rows_from(self.value, 0)];
        multiply(cpu, [queries, keys, self.sizes[3]], factors, Start::Zero, (out, self.sizes[3]))
    }

    /// Writes the contiguous gradients of the query, key and value, given that of the output.
    pub fn gradients(
        &self,
        cpu: Cpu,
        grad: Matrices<T>,
        [query, key, value]: [&mut [T]; 3],
    ) -> Result<()> {
        let [_, _, features, outputs] = self.sizes;
        key.fill(T::ZERO);
        value.fill(T::ZERO);
        for (block, query) in query.chunks_mut(QUERIES * features).enumerate() {
            let first = block * QUERIES;
            let (mut weights, [keys, queries]) = self.weights(cpu, first)?;
            let (grad, pitch) = (rows_from(grad, first), pitch(queries));
            let factors = [(&*weights, [pitch, 1]), grad];
            multiply(cpu, [keys, queries, outputs], factors, Start::Output, (value, outputs))?;

            let mut slopes = room(keys, queries)?;
            let factors = [rows_from(self.value, 0), transposed(grad)];
            multiply(cpu, [keys, outputs, queries], factors, Start::Zero, (&mut slopes, pitch))?;
            dispatch!(cpu.level(), _simd => SoftmaxSlope.panel([&mut slopes, &mut weights], pitch));

            let slopes = (&*slopes, [pitch, 1]);
            let factors = [transposed(slopes), rows_from(self.key, 0)];
            multiply(cpu, [queries, keys, features], factors, Start::Zero, (query, features))?;
            let factors = [slopes, rows_from(self.query, first)];
            multiply(cpu, [keys, queries, features], factors, Start::Output, (key, features))?;
        }
        self.rescale(query);
        self.rescale(key);
        Ok(())
    }

    fn rescale(&self, values: &mut [T]) {
        values.iter_mut().for_each(|value| *value *= self.scale);
    }

    /// The attention that queries from `first` on pay to the keys that they may see, and its shape.
    fn weights(&self, cpu: Cpu, first: usize) -> Result<(Buffer<T>, [usize; 2])> {
        let [queries, keys, features, _] = self.sizes;
        let queries = QUERIES.min(queries - first);
        let keys = if self.causal { keys.min(first + queries) } else { keys };
        let pitch = pitch(queries);
        let columns = |matrix: Matrices<T>, len: usize| -> Result<Buffer<T>> {
            let (values, [down, across]) = rows_from(matrix, first);
            let mut columns = room(len, queries)?;
            let axes = [Axis { len, step: across }, Axis { len: queries, step: down }];
            pack(cpu.level(), values, axes[0], axes[1], &mut columns, pitch);
            Ok(columns)
        };

        let mut query = columns(self.query, features)?;
        self.rescale(&mut query);
        let (mut scores, start) = match self.mask {
            Some(mask) => (columns(mask, keys)?, Start::Output),
            None => (Buffer::new(layout::count(&[keys, pitch])?)?, Start::Zero),
        };
        let factors = [rows_from(self.key, 0), (&*query, [pitch, 1])];
        multiply(cpu, [keys, features, pitch], factors, start, (&mut scores, pitch))?;
        if self.causal {
            for (hidden, row) in scores.chunks_mut(pitch).skip(first).enumerate() {
                row[..hidden].fill(-T::INFINITY);
            }
        }

        // A query that sees no key pays no attention, where the softmax would be NaN.
        let is_blind =
            |&query: &usize| scores[query..].iter().step_by(pitch).all(|&x| x == -T::INFINITY);
        let blind: Vec<usize> = self.mask.map_or(0..0, |_| 0..queries).filter(is_blind).collect();
        dispatch!(cpu.level(), _simd => Softmax { log: false }.panel([&mut scores], pitch));
        for query in blind {
            scores[query..].iter_mut().step_by(pitch).for_each(|weight| *weight = T::ZERO);
        }
        Ok((scores, [keys, queries]))
    }
}
