//! Exact, path-dependent TreeSHAP values.
//!
//! A Shapley value is the integral, over `t` from 0 to 1, of what knowing a feature adds when every
//! other is known with chance `t`. For a tree with at most `d` distinct features on a path, that is
//! a polynomial of degree below `d`, which Gauss–Legendre quadrature integrates exactly.
//!
//! At a given `t`, a branch sends a row to its light child, the one with less cover, with chance
//!
//! ```text
//! chance = share + pull * known
//! ```
//!
//! - `share` is the light child's share of the cover.
//! - `pull` is `1 - share` if the row's value leads to that child and `-share` if not, but 0 if the
//!   value strays from the path at an earlier split on the same feature.
//! - `known = t / (t + z (1 - t))` is the chance that the feature is known, given that those
//!   earlier splits, whose shares multiply to `z`, were passed.
//!
//! The branch's feature is credited with `pull * reach * (light - heavy)`, integrated over `known`.
//! There `reach` is the chance of getting to the branch, and `light` and `heavy` are the expected
//! leaves below its children. One depth-first pass carries `reach` down and the expected leaves up.
//! It takes the same steps for every row, so a [`Plan`] lists them and rows fill the vector lanes.
//!
//! # The same bits everywhere
//!
//! A branch's credit is computed in `f32` exactly as [`plan`] spells out, with no fused
//! multiply-add and no flushing of subnormals. It is then rounded, ties to even, to a whole number
//! of its output's unit. Credits are added only as 64-bit integers, so any order and any division
//! of the trees gives the same sums. A value is `(sum as f64 * unit) as f32`.

mod kernel;
pub(crate) mod plan;
mod quadrature;

use std::ops::Range;

use bytemuck::Zeroable;
use kernel::{LANES, Scratch};
pub(crate) use plan::Plan;
use plan::Root;
use tensorwood_base::{Cpu, Result, error};
use tensorwood_table::View;

/// Vectors of rows that take each step together, when there are enough to go round.
const VECTORS: usize = 2;
/// About how many nanoseconds one vector takes for one step.
const STEP_COST: usize = 12;

/// Writes what the `chosen` trees credit to each feature that they use. For each row and output,
/// `values` has a place for each column and then one for the bias, which is left alone.
pub(crate) fn credit(
    cpu: Cpu,
    plan: &Plan,
    chosen: Range<usize>,
    view: &View,
    values: &mut [f32],
) -> Result<()> {
    let mut roots = plan.roots[chosen].to_vec();
    roots.sort_by_key(|root| root.output);
    let steps: usize = roots.iter().map(|root| root.steps().len()).sum();
    let cpu = cpu.for_work(view.rows().div_ceil(LANES) * (steps + plan.features.len()) * STEP_COST);
    if view.rows() <= LANES * cpu.threads() {
        credit_blocks::<1>(cpu, plan, &roots, view, values)
    } else {
        credit_blocks::<VECTORS>(cpu, plan, &roots, view, values)
    }
}

fn credit_blocks<const N: usize>(
    cpu: Cpu,
    plan: &Plan,
    roots: &[Root],
    view: &View,
    values: &mut [f32],
) -> Result<()> {
    let (block, per_output) = (N * LANES, view.columns() + 1);
    let per_row = plan.units.len() * per_output;
    let threads = cpu.threads().min(view.rows().div_ceil(block)).max(1);
    let scratch: Result<Vec<_>> = (0..threads).map(|_| Scratch::<N>::new(plan)).collect();
    let blocks = values.chunks_mut(block * per_row).enumerate();
    cpu.for_each_with(&mut scratch?, blocks, |scratch, (index, values)| {
        let rows = index * block..index * block + values.len() / per_row;
        view.read_columns(cpu.level(), &plan.features, rows, scratch.columns_mut(), block);
        for roots in roots.chunk_by(|a, b| a.output == b.output) {
            let output = roots[0].output as usize;
            let (sums, unit) = (scratch.run(cpu.level(), plan, roots), plan.units[output]);
            for (&feature, sums) in plan.features.iter().zip(sums) {
                let column = values[output * per_output + feature as usize..].iter_mut();
                for (value, &sum) in column.step_by(per_row).zip(sums.as_flattened()) {
                    *value = (sum as f64 * unit) as f32;
                }
            }
        }
    })
}

/// Zeros, or an error where `vec!` would end the process.
pub(crate) fn zeros<T: Zeroable>(count: usize, advice: &str) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(count).map_err(|()| {
        let gigabytes = count as f64 * size_of::<T>() as f64 / 1e9;
        error!("these SHAP values need {gigabytes:.1} GB of memory, which is not there; {advice}")
    })
}
