//! The loss over several classes.

use std::iter::zip;
use std::ops::Range;

use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result, dispatch};
use tensorwood_expr::math;

use super::elementwise::LEAST_HESSIAN;
use crate::sum::TILE;
use crate::{GradientPair, Targets};

/// The margins that a thread takes at a time, if that makes at least a tile of rows.
const BLOCK_MARGINS: usize = 16_384;

/// The softmax of at most [`TILE`] rows of output-major margins. Rows fill the vectors' lanes.
pub(crate) struct Softmax {
    rows: usize,
    /// A run of `rows` for each class: e to the power of margin minus the row's greatest.
    powers: Vec<f32>,
    /// Each row's sum of them.
    totals: [f32; TILE],
}

impl Softmax {
    #[inline(always)]
    pub(crate) fn new(margins: &[f32], all_rows: usize, at: Range<usize>) -> Self {
        let rows = at.len();
        let mut greatest = [f32::NEG_INFINITY; TILE];
        for margins in margins.chunks_exact(all_rows) {
            for (greatest, &margin) in zip(&mut greatest, &margins[at.clone()]) {
                *greatest = math::max(*greatest, margin);
            }
        }
        let mut powers = vec![0.0; margins.len() / all_rows * rows];
        let mut totals = [0.0; TILE];
        for (powers, margins) in zip(powers.chunks_exact_mut(rows), margins.chunks_exact(all_rows))
        {
            let shifted = zip(&margins[at.clone()], &greatest);
            for ((power, total), (margin, greatest)) in zip(zip(powers, &mut totals), shifted) {
                *power = math::exp(margin - greatest);
                *total += *power;
            }
        }
        Self { rows, powers, totals }
    }

    /// Each row's probability of `class`.
    #[inline(always)]
    pub(crate) fn of_class(&self, class: usize) -> impl Iterator<Item = f32> {
        let powers = &self.powers[class * self.rows..][..self.rows];
        zip(powers, &self.totals).map(|(power, total)| power / total)
    }

    /// One row's probability of `class`, or zero if there is no such class.
    #[inline(always)]
    pub(crate) fn of(&self, row: usize, class: u32) -> f32 {
        self.powers
            .get(class as usize * self.rows + row)
            .map_or(0.0, |power| power / self.totals[row])
    }
}

/// Calls `work` on each tile of rows, with each class's part of the output-major `out`.
pub(crate) fn for_each_tile<T: Send>(
    cpu: Cpu,
    rows: usize,
    out: &mut [T],
    work: impl Fn(Range<usize>, &mut dyn Iterator<Item = &mut [T]>) + Sync,
) -> Result<()> {
    let cpu = cpu.for_work(out.len());
    let block = (BLOCK_MARGINS / (out.len() / rows)).max(1).next_multiple_of(TILE);
    let mut classes: Vec<_> = out.chunks_mut(rows).map(|run| run.chunks_mut(block)).collect();
    let blocks = (0..rows)
        .step_by(block)
        .map(|start| (start, classes.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>()));
    cpu.for_each(blocks, |(start, mut parts)| {
        let len = parts[0].len();
        for tile in tensorwood_base::blocks(0..len, TILE) {
            let at = start + tile.start..start + tile.end;
            work(at, &mut parts.iter_mut().map(|part| &mut part[tile.clone()]));
        }
    })
}

/// `x` without its last three bits, so that its product with a whole weight up to 8 is exact. Such
/// a weight then breaks ties between splits as repeating the row would.
#[inline(always)]
fn shorten(x: f32) -> f32 {
    f32::from_bits(x.to_bits() & !7)
}

pub(super) fn gradients(
    cpu: Cpu,
    margins: &[f32],
    targets: &Targets<'_>,
    out: &mut [GradientPair],
) -> Result<()> {
    for_each_tile(cpu, targets.rows, out, |at, classes| {
        let labels = &targets.labels[at.clone()];
        let weights = targets.tile_weights(at.clone());
        dispatch!(cpu.level(), _simd => {
            let softmax = Softmax::new(margins, targets.rows, at);
            for (class, out) in classes.enumerate() {
                let rows = zip(softmax.of_class(class), zip(labels, weights));
                for (pair, (p, (&label, weight))) in zip(out, rows) {
                    pair.gradient = shorten(p - f32::from(label == class as f32)) * weight;
                    pair.hessian = shorten(math::max(2.0 * p * (1.0 - p), LEAST_HESSIAN)) * weight;
                }
            }
        });
    })
}

/// Turns row-major margins into probabilities, with the same bits as [`Softmax`] gives.
pub(super) fn probabilities(level: Level, values: &mut [f32], classes: usize) {
    dispatch!(level, _simd => for tile in values.chunks_mut(classes * 64) {
        for row in tile.chunks_exact_mut(classes) {
            let greatest = row.iter().copied().fold(f32::NEG_INFINITY, math::max);
            row.iter_mut().for_each(|margin| *margin -= greatest);
        }
        for value in &mut *tile {
            *value = math::exp(*value);
        }
        for row in tile.chunks_exact_mut(classes) {
            let total: f32 = row.iter().sum();
            row.iter_mut().for_each(|power| *power /= total);
        }
    });
}

/// Puts the class of each row's first greatest margin at the front of `values`.
pub(super) fn pack_likeliest(values: &mut [f32], classes: usize) {
    for row in 0..values.len() / classes {
        let margins = values[row * classes..][..classes].iter().copied().enumerate();
        let likeliest = margins.reduce(|best, next| if next.1 > best.1 { next } else { best });
        values[row] = likeliest.map_or(0.0, |(class, _)| class as f32);
    }
}
