//! The linear booster's SHAP values, as XGBoost has them: each column's value times its weight.

use tensorwood_base::{Cpu, Result, dispatch};
use tensorwood_table::View;

use crate::transposed;

/// A thread takes rows with about this many values at a time.
const BLOCK_VALUES: usize = 1 << 14;
/// Or this many rows, since a frame's columns are read one by one.
const FEWEST_ROWS: usize = 32;

/// As [`credit`](super::credit), for a model that has these `weights`.
pub(crate) fn credit(cpu: Cpu, weights: &[f32], view: &View, values: &mut [f32]) -> Result<()> {
    let (columns, per_row) = (view.columns(), weights.len());
    let (outputs, block) = (per_row / (columns + 1), (BLOCK_VALUES / per_row).max(FEWEST_ROWS));
    let by_output = transposed(weights, outputs);
    let product = |value: f32, weight: f32| {
        std::hint::select_unpredictable(value.is_nan(), 0.0, value * weight)
    };
    let credit_block = |cells: &mut Vec<f32>, (index, values): (usize, &mut [f32])| {
        let rows = index * block..index * block + values.len() / per_row;
        if view.is_sparse() {
            for (row, values) in rows.zip(values.chunks_exact_mut(per_row)) {
                view.for_each_entry(row, |column, value| {
                    let places = values[column as usize..].iter_mut().step_by(columns + 1);
                    let weights = &weights[column as usize * outputs..][..outputs];
                    places.zip(weights).for_each(|(place, &w)| *place = product(value, w));
                });
            }
            return;
        }
        cells.resize(rows.len() * columns, 0.0);
        view.read_rows(rows, cells);
        dispatch!(cpu.level(), _simd => for (index, values) in values.chunks_exact_mut(columns + 1).enumerate() {
            let row = &cells[index / outputs * columns..][..columns];
            let weights = &by_output[index % outputs * (columns + 1)..];
            for ((place, &value), &weight) in values.iter_mut().zip(row).zip(weights) {
                *place = product(value, weight);
            }
        });
    };
    let cpu = cpu.for_work(values.len());
    let blocks = values.chunks_mut(block * per_row).enumerate();
    cpu.for_each_with(&mut vec![Vec::new(); cpu.threads()], blocks, credit_block)
}
