//! The linear booster: a weight for each column and output, and a bias. Missing values count as 0.

mod descent;

pub(crate) use descent::Descent;
use tensorwood_base::{Cpu, Result};
use tensorwood_table::View;

/// Rows are read about this many values at a time.
const BLOCK_VALUES: usize = 1 << 13;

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
    let stored = if view.is_sparse() { view.entries() / view.rows().max(1) } else { columns };
    let block = (BLOCK_VALUES / stored.max(1)).max(1);
    let add_product = |margins: &mut [f32], column: usize, value: f32| {
        let value = if value.is_nan() { 0.0 } else { value };
        let weights = &weights[column * outputs..][..outputs];
        margins.iter_mut().zip(weights).for_each(|(margin, weight)| *margin += value * weight);
    };
    let add_block = |values: &mut Vec<f32>, (index, margins): (usize, &mut [f32])| {
        let rows = index * block..index * block + margins.len() / outputs;
        margins.chunks_exact_mut(outputs).for_each(|margins| add_product(margins, columns, 1.0));
        if view.is_sparse() {
            for (row, margins) in rows.zip(margins.chunks_exact_mut(outputs)) {
                view.for_each_entry(row, |column, value| {
                    add_product(margins, column as usize, value)
                });
            }
        } else {
            values.resize(rows.len() * columns, 0.0);
            view.read_rows(rows, values);
            // Across the rows, so that no sum waits for the one before.
            for column in 0..columns {
                let cells = values[column..].iter().step_by(columns);
                for (margins, &value) in margins.chunks_exact_mut(outputs).zip(cells) {
                    add_product(margins, column, value);
                }
            }
        }
        finish(margins);
    };
    let cpu = cpu.for_work(margins.len() * stored);
    let blocks = margins.chunks_mut(block * outputs).enumerate();
    cpu.for_each_with(&mut vec![Vec::new(); cpu.threads()], blocks, add_block)
}
