//! Exact, path-dependent TreeSHAP values, and [`approximate`] ones.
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
//! The same pass gives interactions: see [`pairs`].
//!
//! # The same bits everywhere
//!
//! A branch's credit is computed in `f32` exactly as [`plan`] spells out, with no fused
//! multiply-add and no flushing of subnormals. It is then rounded, ties to even, to a whole number
//! of its output's unit. Credits are added only as 64-bit integers, so any order and any division
//! of the trees gives the same sums. A value is `(sum as f64 * unit) as f32`.

mod approximate;
mod compile;
mod kernel;
pub(crate) mod linear;
mod pairs;
pub(crate) mod plan;
mod quadrature;
mod single;

use std::ops::Range;

pub(crate) use approximate::Climber;
use bytemuck::Zeroable;
use kernel::{Block, LANES};
pub(crate) use pairs::Pairs;
pub(crate) use plan::Plan;
use plan::Root;
use single::Single;
use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result, interrupt, memory};
use tensorwood_table::View;

/// Vectors of rows that take each step together, when there are enough to go round.
const VECTORS: usize = 2;
/// About how many nanoseconds one vector takes for one step, and for one of its partners.
const STEP_COST: usize = 12;
const PARTNER_COST: usize = 4;
/// About how many rows on their own take as long as one vector.
const SINGLES_PER_VECTOR: usize = 2;
/// A tree with this many steps takes far longer than asking whether to stop.
const STEPS_WORTH_POLLING: usize = 1000;

/// A way to run a [`Plan`] for a few rows at a time.
trait Kernel: Send + Sized {
    const ROWS: usize;

    /// With room for this many `sums`.
    fn new(plan: &Plan, sums: usize) -> Result<Self>;

    /// A run of `ROWS` values for each of the plan's features.
    fn columns_mut(&mut self) -> &mut [f32];

    /// A run of `ROWS` counts of units for each of the plan's features, and then for each pair.
    fn sums_mut(&mut self) -> &mut [i64];

    /// Adds a tree's credits to the sums.
    fn run(&mut self, level: Level, plan: &Plan, pairs: Option<&Pairs>, root: &Root);
}

/// Writes what the `chosen` among the plan's roots credit to each feature that they use. For each
/// row and output, `values` has a place for each column and then one for the bias, which is left
/// alone. With `pairs`, it has a square of such places, for interactions.
pub(crate) fn credit(
    cpu: Cpu,
    plan: &Plan,
    pairs: Option<&Pairs>,
    chosen: Range<usize>,
    view: &View,
    values: &mut [f32],
) -> Result<()> {
    let mut roots = plan.roots[chosen].to_vec();
    roots.sort_by_key(|root| root.output);
    let steps: usize = roots.iter().map(|root| root.steps().len()).sum();
    let partners = pairs.map_or(0, Pairs::size) * roots.len() / plan.roots.len().max(1);
    let cost = (steps + plan.features.len()) * STEP_COST + partners * PARTNER_COST;

    let singles = cpu.for_work(view.rows() * cost / SINGLES_PER_VECTOR);
    let vectors = cpu.for_work(view.rows().div_ceil(LANES) * cost + values.len() / 4);
    let job = Job { plan, pairs, roots: &roots, view };
    if view.rows() <= (SINGLES_PER_VECTOR * singles.threads()).min(LANES)
        && roots.iter().all(|root| root.points as usize <= single::MOST_POINTS)
    {
        job.run::<Single>(singles, values)
    } else if view.rows() <= LANES * vectors.threads() {
        job.run::<Block<1>>(vectors, values)
    } else {
        job.run::<Block<VECTORS>>(vectors, values)
    }
}

struct Job<'a> {
    plan: &'a Plan,
    pairs: Option<&'a Pairs>,
    /// In the order of their outputs.
    roots: &'a [Root],
    view: &'a View<'a>,
}

impl Job<'_> {
    fn run<K: Kernel>(&self, cpu: Cpu, values: &mut [f32]) -> Result<()> {
        let Self { plan, pairs, roots, view } = *self;
        let Some(per_row) = values.len().checked_div(view.rows()) else { return Ok(()) };
        let sums_of = |output| plan.features.len() + self.pairs_of(output).len();
        let most_sums = (0..plan.units.len()).map(sums_of).max().unwrap_or(0);
        let threads = cpu.threads().min(view.rows().div_ceil(K::ROWS));
        let kernels: Result<Vec<_>> = (0..threads).map(|_| K::new(plan, most_sums)).collect();
        let blocks = values.chunks_mut(K::ROWS * per_row).enumerate();
        cpu.for_each_with(&mut kernels?, blocks, |kernel, (index, values)| {
            let rows = index * K::ROWS..index * K::ROWS + values.len() / per_row;
            view.read_columns(cpu.level(), &plan.features, rows, kernel.columns_mut(), K::ROWS);
            for roots in roots.chunk_by(|a, b| a.output == b.output) {
                let output = roots[0].output as usize;
                kernel.sums_mut()[..sums_of(output) * K::ROWS].fill(0);
                for root in roots {
                    kernel.run(cpu.level(), plan, pairs, root);
                    // One block of a large model is too long to wait for. The caller polls again.
                    if root.steps().len() >= STEPS_WORTH_POLLING && interrupt::poll().is_err() {
                        return;
                    }
                }
                self.write::<K>(output, kernel.sums_mut(), values, per_row);
            }
        })
    }

    fn pairs_of(&self, output: usize) -> &[[u32; 2]] {
        self.pairs.map_or(&[], |pairs| &pairs.features[output])
    }

    /// Turns an output's `sums` into `values`.
    fn write<K: Kernel>(
        &self,
        output: usize,
        sums: &mut [i64],
        values: &mut [f32],
        per_row: usize,
    ) {
        let Plan { features, units, .. } = self.plan;
        let (unit, first) = (units[output], output * (per_row / units.len()));
        // Without pairs, every row of the square lies on the first.
        let pitch = self.pairs.map_or(0, |_| self.view.columns() + 1);
        let mut put = |[row, column]: [u32; 2], sums: &[i64]| {
            let place =
                features[row as usize] as usize * pitch + features[column as usize] as usize;
            for (values, &sum) in values.chunks_exact_mut(per_row).zip(sums) {
                values[first + place] = (sum as f64 * unit) as f32;
            }
        };
        let (own, shared) = sums.split_at_mut(features.len() * K::ROWS);
        for (&[one, other], shared) in
            self.pairs_of(output).iter().zip(shared.chunks_exact(K::ROWS))
        {
            for pair in [[one, other], [other, one]] {
                put(pair, shared);
                // A feature keeps on the diagonal what it does not share.
                let own = &mut own[pair[0] as usize * K::ROWS..][..K::ROWS];
                own.iter_mut().zip(shared).for_each(|(own, &sum)| *own = own.wrapping_sub(sum));
            }
        }
        own.chunks_exact(K::ROWS).zip(0..).for_each(|(sums, feature)| put([feature; 2], sums));
    }
}

/// Zeros, or an error where `vec!` would end the process.
pub(crate) fn zeros<T: Zeroable>(count: usize) -> Result<Vec<T>> {
    memory::zeros(count, "explaining")
}
