//! The linear booster: a weight for each column and output, and a bias. Missing values count as 0.

mod descent;

use std::ops::Range;

pub(crate) use descent::Descent;
use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result, dispatch};
use tensorwood_table::View;

use crate::margins::transposed;

/// Dense rows are read this many at a time, and this many of their columns.
const TILE: (usize, usize) = (256, 16);

/// Adds to the row-major `margins` the bias, and then each column's product in turn, as XGBoost
/// does. `finish` then sees each block while it is in cache.
pub(crate) fn add(
    cpu: Cpu,
    weights: &[f32],
    view: &View,
    margins: &mut [f32],
    finish: impl Fn(&mut [f32]) + Sync,
) -> Result<()> {
    let columns = view.columns();
    let outputs = weights.len() / (columns + 1);
    let add_product = |margins: &mut [f32], column: usize, value: f32| {
        let weights = &weights[column * outputs..][..outputs];
        margins
            .iter_mut()
            .zip(weights)
            .for_each(|(margin, weight)| *margin += or_zero(value) * weight);
    };
    let add_block = |(index, margins): (usize, &mut [f32])| {
        let rows = index * TILE.0..index * TILE.0 + margins.len() / outputs;
        margins.chunks_exact_mut(outputs).for_each(|margins| add_product(margins, columns, 1.0));
        if view.is_sparse() {
            for (row, margins) in rows.zip(margins.chunks_exact_mut(outputs)) {
                view.for_each_entry(row, |column, value| {
                    add_product(margins, column as usize, value)
                });
            }
        } else {
            add_dense(cpu.level(), weights, view, rows, margins);
        }
        finish(margins);
    };
    let cells = if view.is_sparse() { view.entries() } else { view.rows() * columns };
    cpu.for_work(cells * outputs / 2)
        .for_each(margins.chunks_mut(TILE.0 * outputs).enumerate(), add_block)
}

/// Rows fill the vector lanes, so that each one's sum keeps its order.
fn add_dense(level: Level, weights: &[f32], view: &View, rows: Range<usize>, margins: &mut [f32]) {
    let (len, outputs) = (rows.len(), margins.len() / rows.len());
    let (mut tile, mut sums) = (vec![0.0; len * TILE.1], transposed(margins, outputs));
    for first in (0..view.columns()).step_by(TILE.1) {
        let columns: [u32; TILE.1] = std::array::from_fn(|k| (first + k) as u32);
        let columns = &columns[..TILE.1.min(view.columns() - first)];
        view.read_columns(level, columns, rows.clone(), &mut tile, len);
        let weights = weights[first * outputs..].chunks(outputs).take(columns.len());
        dispatch!(level, _simd => for (values, weights) in tile.chunks(len).zip(weights) {
            for (sums, weight) in sums.chunks_mut(len).zip(weights) {
                sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += or_zero(value) * weight);
            }
        });
    }
    margins.copy_from_slice(&transposed(&sums, len));
}

#[inline(always)]
fn or_zero(value: f32) -> f32 {
    if value.is_nan() { 0.0 } else { value }
}
